import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace.estimators import _linear, _transitions
from tests.benchmarks.harness import peak_megabytes
from tests.estimators import studies
from tests.estimators.reference import (
    BAND,
    assert_eigenvalues,
    coloured_noise,
    dense_estimate,
    driven,
    oscillating,
    tones,
)

both_estimators = pytest.mark.parametrize("kind", [ks.ReducedRank, ks.PrincipalComponents])

# Channels, features, trial lengths and lag: each reaches another way through the solver.
LAYOUTS = {
    "plain": (5, None, [200], 1),
    "trials": (3, ks.Delay.with_cosines(7.5, 5), [90, 9, 61], 3),
    "hankel": (4, ks.Delay(13), [150, 70], 2),
    "chained hankel": (2, ks.Polynomial(2) >> ks.Delay(12), [260], 1),
    "lag past the window": (12, ks.Delay(4), [150], 6),
    "krylov": (7, ks.Delay(30), [500], 1),
    "wide": (60, None, [14, 11], 2),
}


@pytest.mark.filterwarnings("ignore::koopspace.FilteredModesWarning")
@both_estimators
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("route", ["covariances", "chunks", "qr"])
def test_the_papers_operator_is_that_of_its_formula(
    kind, layout, is_complex, route, rng, monkeypatch
):
    channels, features, lengths, lag = LAYOUTS[layout]
    if route != "covariances":
        monkeypatch.setattr(_transitions, "_CHUNK_ENTRIES", 1)
        monkeypatch.setattr(_transitions, "_CHUNK_ROWS", 37)
    monkeypatch.setattr(
        _linear, "from_moments" if route == "qr" else "_from_factor", lambda *_: None
    )
    trials = [coloured_noise(rng, n, channels, is_complex=is_complex) for n in lengths]
    parts = [x if features is None else features(x, dt=1) for x in trials]
    for center in (True, False):
        estimator = kind(3, features=features, lag=lag, center=center, debias=False)
        expected = dense_estimate(estimator, parts, lag)
        assert_allclose(estimator(trials, dt=1).to_matrix(), expected, atol=1e-8)


@both_estimators
def test_a_geometric_series_gives_its_rate(kind):
    assert_eigenvalues(kind(1)(0.9 ** np.arange(50), dt=0.1), [np.log(0.9) / 0.1], 1e-12)


def test_no_transition_joins_two_trials():
    trials = [c * 0.9 ** np.arange(n) for c, n in [(1, 20), (-1, 13), (1, 31)]]
    assert_allclose(ks.ReducedRank(1)(trials, dt=1).to_matrix(), [[0.9]], atol=1e-14)


@pytest.mark.parametrize("features", [ks.Delay(0.2), ks.Delay(3.0), BAND])
@pytest.mark.parametrize("scale", [1, 1e-6, 1e6, 1e-170, 1e170, 1j, 1 + 0j, 2 - 3j])
def test_delays_reveal_an_oscillation_at_any_scale(features, scale):
    x = np.outer(np.cos(2 * 0.1 * np.arange(200)), [1, 2]) * scale
    assert_eigenvalues(ks.ReducedRank(2, features=features)(x, dt=0.1), [2j, -2j], 1e-9)


@pytest.mark.parametrize("offset", [0, 1, 1000])
def test_an_offset_moves_no_frequency(offset):
    operator = ks.ReducedRank(4, features=BAND)(tones([0.53, 1.1]) + offset, dt=0.01)
    assert_eigenvalues(operator, oscillating(0.53, 1.1), 1e-8)


@both_estimators
@pytest.mark.parametrize("features", [BAND, ks.Delay(0.6), ks.Delay(2.5)])
@pytest.mark.parametrize(("dtype", "offset"), [(float, 0), (float, 1e3), (np.float32, 3)])
def test_a_rank_above_the_true_one_invents_no_mode(kind, features, dtype, offset):
    x = (tones([0.53, 1.1]) + offset).astype(dtype)
    assert_eigenvalues(kind(8, features=features)(x, dt=0.01), oscillating(0.53, 1.1), 1e-5)


def test_directions_too_weak_for_covariances_are_still_resolved():
    x = tones([0.5, 1, 2], duration=5, dt=0.002)
    operator = ks.ReducedRank(6, features=ks.Delay(0.04))(x, dt=0.002)
    assert np.linalg.cond(ks.Delay(0.04)(x, dt=0.002)[:, ::3][:, :6]) > 1e7
    assert_eigenvalues(operator, oscillating(0.5, 1, 2), 1e-5)


def test_channels_of_very_different_sizes_keep_their_modes():
    x = ks.datasets.Oscillators([0.5, 1.0]).sample(9, dt=0.01) * [1e5, 1, 1e-5, 1]
    assert_eigenvalues(ks.ReducedRank(4)(x, dt=0.01), oscillating(0.5, 1.0), 1e-7)


@pytest.mark.parametrize("features", [None, BAND])
def test_noise_free_data_shows_its_jordan_blocks(features):
    system = ks.datasets.LinearSystem.from_jordan_blocks([(-0.2, 2), (-0.1 + 2j, 2)])
    operator = ks.ReducedRank(8, features=features)(system.sample(15, dt=0.01), dt=0.01)
    assert [atom.jordan_blocks for atom in operator.spectrum().atoms] == [(2,)] * 3


@pytest.mark.parametrize("samples", [1, 250])
def test_a_state_that_vanishes_at_once_has_no_mode(samples):
    estimator = ks.ReducedRank(3, features=ks.Delay(samples), center=False)
    with pytest.warns(ks.RankWarning, match="support no mode"):
        assert len(estimator(np.eye(900)[0], dt=1).spectrum()) == 0


@pytest.mark.parametrize("debias", [True, False])
def test_no_ridge_is_allowed_on_dependent_channels(debias, rng):
    x = driven(rng, 300, 3)
    estimator = ks.ReducedRank(2, ridge=0, debias=debias)
    expected = estimator(x, dt=1).spectrum().eigenvalues
    copies = np.hstack([x, x]) / np.sqrt(2)
    assert_eigenvalues(estimator(copies, dt=1), expected, 1e-9)


@both_estimators
def test_krylov_iteration_keeps_directions_of_exactly_equal_strength(kind):
    # Whole periods make the two directions of each tone tie.
    x = tones([1, 2, 3], duration=12.5, dt=0.01) + 1e-3 * tones(range(4, 40), duration=12.5)
    operator = kind(6, features=ks.Delay(2.5), ridge=0, debias=False)(x, dt=0.01)
    assert_eigenvalues(operator, oscillating(1, 2, 3), 1e-3)


def test_an_odd_rank_keeps_the_spectrum_closed_under_conjugation(rng):
    operator = ks.ReducedRank(3, features=BAND)(tones([0.5, 1.2], noise=0.1, rng=rng), dt=0.01)
    assert operator.is_real
    assert_eigenvalues(operator, operator.spectrum().eigenvalues.conj(), 0)


def test_one_system_at_four_rates_is_far_closer_than_a_shifted_one(rng):
    assert studies.spread_across_rates(rng) < 0.03


def test_a_band_above_the_nyquist_frequency_keeps_the_space_and_the_modes():
    estimator = ks.ReducedRank(4, features=ks.Delay(2.0, max_frequency=20.0))
    slow, fast, shifted = (
        estimator(tones([f, 1.1], dt=dt), dt=dt) for f, dt in [(0.5, 0.1), (0.5, 0.01), (0.6, 0.01)]
    )
    assert_eigenvalues(slow, oscillating(0.5, 1.1), 1e-9)
    assert ks.SGOT()(slow, fast) < 0.1 * ks.SGOT()(shifted, fast)


@pytest.mark.parametrize(
    ("lag", "step"), [(0.07, 0.07), (0.034, 0.03), (0.036, 0.04), (1e-5, 0.01)]
)
def test_the_lag_is_rounded_to_whole_samples_and_the_operator_knows(lag, step):
    operator = ks.ReducedRank(2, features=BAND, lag=lag)(tones([0.7]), dt=0.01)
    assert operator.dt == pytest.approx(step)
    assert_eigenvalues(operator, oscillating(0.7), 1e-9)


def test_filtering_out_most_of_the_signal_warns():
    x = tones([0.5]) + 2 * tones([11.0])
    with pytest.warns(ks.FilteredModesWarning, match="keeps only 2.%") as caught:
        ks.ReducedRank(2, features=BAND)(x, dt=0.01)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_transient_inside_the_band_does_not_warn():
    operator = ks.ReducedRank(1, features=BAND)(50 + np.exp(-4 * np.arange(500) * 0.01), dt=0.01)
    assert_eigenvalues(operator, [-4], 1e-6)


def test_few_samples_cap_the_rank(rng):
    estimator = ks.ReducedRank(8, features=ks.Delay.with_cosines(3, 8), center=False, debias=False)
    assert estimator(rng.normal(size=(7, 12)).cumsum(axis=0), dt=1).rank == 4


def test_wide_data_needs_no_square_matrix(rng):
    x = ks.datasets.Oscillators([1.0]).sample(3, dt=0.1) @ rng.normal(size=(2, 50_000))
    assert peak_megabytes(lambda: ks.ReducedRank(2)(x, dt=0.1)) < 3 * x.nbytes / 1e6
    assert_eigenvalues(ks.ReducedRank(2)(x, dt=0.1), oscillating(1.0), 1e-9)


@pytest.mark.parametrize("features", [BAND, ks.Delay(1.0)])
@pytest.mark.parametrize("length", [10**6, pytest.param(10**7, marks=pytest.mark.slow)])
def test_a_memory_map_is_read_in_chunks(features, length, tmp_path, rng):
    np.save(
        tmp_path / "x", tones([0.5, 1.1], duration=length / 100, noise=0.1, rng=rng).astype("f")
    )
    x, fits = np.load(tmp_path / "x.npy", mmap_mode="r"), []
    estimator = ks.ReducedRank(4, features=features)
    assert peak_megabytes(lambda: fits.append(estimator(x, dt=0.01))) < 30
    assert_eigenvalues(fits[0], oscillating(0.5, 1.1), 0.01)


def test_a_covariance_past_the_limit_is_refused():
    with pytest.raises(ks.SizeLimitError, match="30,000"):
        ks.ReducedRank(2, features=ks.Delay(30_000))(np.broadcast_to(1.0, 10**6), dt=1)


@both_estimators
@pytest.mark.parametrize("features", [None, ks.Delay(0.2), BAND])
@pytest.mark.parametrize("copies", [1, 60])
def test_single_precision_rounds_each_channel_at_its_own_size(kind, features, copies):
    phases = np.outer(np.arange(200) * 0.05, [0.53, 0.53, 1.1, 1.1]) - [0, 0.25, 0, 0.25]
    x = np.cos(2 * np.pi * phases) * [1e-3, 1e-3, 1e3, 1e3] + [0, 0, 1e5, 1e5]
    x = (np.tile(x, copies) * np.linspace(1, 2, 4 * copies)).astype(np.float32)
    operator = kind(8, features=features)(x, dt=0.05)
    assert_eigenvalues(operator, oscillating(0.53, 1.1), 1e-3)


@pytest.mark.parametrize("size", [2, 3])
def test_single_precision_data_shows_its_jordan_block(size):
    x = ks.datasets.LinearSystem.from_jordan_blocks([(-0.2, size)]).sample(20, dt=0.1)
    (atom,) = ks.ReducedRank(size)(x.astype(np.float32), dt=0.1).spectrum().atoms
    assert atom.jordan_blocks == (size,)


def test_single_precision_keeps_close_modes_apart_at_a_high_rate():
    x = ks.datasets.Oscillators([0.5, 0.6]).sample(10, dt=1e-4).astype(np.float32)
    assert_eigenvalues(ks.ReducedRank(4)(x, dt=1e-4), oscillating(0.5, 0.6), 1e-4)


@both_estimators
@pytest.mark.parametrize("features", [BAND, ks.Delay(0.6)])
def test_without_a_ridge_the_papers_estimator_is_exact_on_clean_data(kind, features):
    x = (tones([0.53, 1.1]) + 3).astype(np.float32)
    operator = kind(8, features=features, ridge=0, debias=False)(x, dt=0.01)
    assert_eigenvalues(operator, oscillating(0.53, 1.1), 1e-5)
