"""`fit_many` on stacks of short series, against the estimator called on each."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import koopspace as ks
from koopspace import storage

DT = 0.05
DELAYED = ks.ReducedRank(4, features=ks.Delay(0.2), debias=False)


def ringing(count, samples=60):
    system = ks.datasets.Oscillators([0.7, 1.6], decay_rates=0.3, diffusion=1.0, channels=3)
    return [3 + system.sample(samples * DT, dt=DT, noise=0.1, rng=seed) for seed in range(count)]


def were_stacked(estimator, series, dt=DT):
    """Which fits came with their spectra, once all are known to equal those of a loop."""
    fits = ks.fit_many(estimator, series, dt=dt)
    for fit, x, step in zip(fits, series, np.broadcast_to(dt, len(series)), strict=True):
        alone = estimator(x, dt=step)
        assert (fit.space, fit.dt, fit.precision) == (alone.space, alone.dt, alone.precision)
        assert_allclose(fit.to_matrix(), alone.to_matrix(), atol=1e-9)
        ours, expected = fit.spectrum(), alone.spectrum()
        assert_allclose(ours.eigenvalues, expected.eigenvalues, rtol=1e-7, atol=1e-7)
        assert_allclose(ours.table.norms, expected.table.norms, rtol=1e-7)
        assert_array_equal(ours.partners, expected.partners)
        assert ours.right.is_real == expected.right.is_real
        assert ks.GOT()(ours, expected) < 1e-7
        rebuilt = ks.Operator.from_spectrum(ours, dt=fit.dt)
        assert_allclose(rebuilt.to_matrix(), alone.to_matrix(), atol=1e-7)
    return [fit.given_spectrum is not None for fit in fits]


@pytest.mark.parametrize("kind", [ks.ReducedRank, ks.PrincipalComponents])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"features": ks.Delay(0.3), "center": False},
        {"features": ks.Delay(0.15), "lag": 0.15, "ridge": 0},
        {"features": ks.Delay(0.5, max_frequency=3.0)},
    ],
    ids=str,
)
def test_a_stack_equals_a_loop(kind, options):
    assert all(were_stacked(kind(5, debias=False, **options), ringing(8)))


def test_real_and_negative_multipliers_and_single_channels(rng):
    assert all(were_stacked(DELAYED, list(rng.normal(size=(70, 40)))))
    assert all(were_stacked(ks.ReducedRank(2, debias=False), rng.normal(size=(12, 40, 2))))


def test_only_clean_series_of_one_shape_and_step_share_a_stack():
    series = ringing(12) + ringing(5, samples=50)
    series[0][20], series[1], series[2] = np.nan, series[1].astype(np.float32), 1j * series[2]
    steps = [DT] * 11 + [2 * DT] + [DT] * 5
    assert were_stacked(DELAYED, series, steps) == [False] * 3 + [True] * 8 + [False] + [True] * 5


def test_a_glitch_is_left_out_and_named():
    series = ringing(6)
    series[4][30, 1] += 1e3
    with pytest.warns(ks.GlitchWarning, match=r"in 1 of 6 series, first in series\[4\]"):
        ks.fit_many(DELAYED, series, dt=DT)
    with warnings.catch_warnings(action="ignore"):
        were_stacked(DELAYED, series)


def test_a_series_outside_the_band_is_named(rng):
    estimator = ks.ReducedRank(4, features=ks.Delay(0.5, max_frequency=3.0), debias=False)
    with pytest.warns(ks.FilteredModesWarning, match=r"in 1 of 6 series, first in series\[5\]"):
        ks.fit_many(estimator, [*ringing(5), rng.normal(size=(60, 3))], dt=DT)


def test_exact_data_keep_their_numerical_rank_and_their_jordan_blocks():
    steps = np.arange(30.0)
    series = [np.c_[0.9**steps * (steps + k), 0.9**steps] for k in range(5)]
    for rank, features in (2, None), (4, ks.Delay(0.2)):
        fit = ks.ReducedRank(rank, features=features, ridge=0, center=False, debias=False)
        for operator in ks.fit_many(fit, series, dt=DT):
            assert operator.spectrum().table.jordan_blocks == ((2,),)


def test_an_error_names_its_series():
    with pytest.raises(ks.InvalidValueError, match=r"series\[5\].*constant"):
        ks.fit_many(DELAYED, [*ringing(5), np.ones((60, 3))], dt=DT)
    with pytest.raises(ks.InvalidValueError, match=r"series\[0\].*too short"):
        ks.fit_many(DELAYED, ringing(5, samples=4), dt=DT)


def test_stacked_fits_are_read_only_and_survive_a_file(tmp_path):
    fits = ks.fit_many(DELAYED, ringing(5), dt=DT)
    assert not fits[0].spectrum().right.array.flags.writeable
    storage.save(tmp_path / "fits.npz", fits)
    loaded = storage.load(tmp_path / "fits.npz")
    assert_array_equal(ks.SGOT().pairwise(loaded), ks.SGOT().pairwise(fits))
