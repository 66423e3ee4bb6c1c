"""Small inputs whose right modes are known, of the kinds that plain regression gets wrong."""

import gc
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose

import koopspace as ks
from tests.estimators.reference import (
    BAND,
    assert_eigenvalues,
    assert_within_errors,
    with_conjugates,
)
from tests.estimators.structures import FLAWED, Structure, flawed_record

FIT, DISTANCE = ks.ReducedRank(4, features=BAND), ks.SGOT()


def two_tones(first=0.5, **options):
    return ks.datasets.Oscillators(
        [first, 1.2], decay_rates=[0.1, 0.2], **{"channels": 1, **options}
    )


def ringing(seed, first=0.5, dt=0.01, **options):
    return two_tones(first, **options).sample(20, dt=dt, noise=0.01, rng=seed)


TRUE = two_tones().eigenvalues()


def shift():
    return DISTANCE(FIT(ringing(0), dt=0.01), FIT(ringing(0, 0.6), dt=0.01))


@pytest.mark.parametrize("rate", [10, 50, 500])
@pytest.mark.parametrize("noise", [0, 0.01, 0.3])
def test_a_driven_oscillator_has_its_damping_at_any_rate(rate, noise):
    system = ks.datasets.Oscillators([0.7], decay_rates=0.3, diffusion=1.0, channels=1)
    x = system.sample(800, dt=1 / rate, noise=noise, rng=rate)
    model = ks.ReducedRank(2, features=BAND).fit(x, dt=1 / rate)
    assert_within_errors(model, system.eigenvalues())
    # With the whole state in view, the least error would be √(decay / duration).
    assert_allclose(model.standard_errors.real, np.sqrt(0.3 / 800), rtol=0.6)


def test_sensor_noise_is_not_damping_without_features():
    x = ks.datasets.OrnsteinUhlenbeck(0.1).sample(20_000, dt=0.01)
    x += 0.1 * x.std() * np.random.default_rng(1).normal(size=x.shape)
    assert_eigenvalues(ks.ReducedRank()(x, dt=0.01), [-0.1], 0.01)


def test_a_ring_down_and_an_ambient_record_of_one_system_are_close():
    ambient = two_tones(diffusion=1.0).sample(3000, dt=0.01, noise=0.01)
    assert DISTANCE(FIT(ringing(1), dt=0.01), FIT(ambient, dt=0.01)) < 0.1 * shift()


@pytest.mark.parametrize("strength", [0.003, 0.03, 0.3])
def test_a_ring_down_on_top_of_ambient_motion_gives_the_same_modes(strength):
    ambient = two_tones(diffusion=strength).sample(200, dt=0.01, noise=0.01)
    x = ambient + two_tones().sample(200, dt=0.01, rng=1)
    assert_within_errors(FIT.fit(x, dt=0.01), TRUE)


def test_oversampled_channels_need_no_delay():
    spectrum = ks.ReducedRank(4)(ringing(0, dt=1e-4, channels=4), dt=1e-4).spectrum()
    assert_allclose(spectrum.decay_rates, [0.1, 0.1, 0.2, 0.2], rtol=0.005)


@pytest.mark.parametrize("rank", [5, 6, 8, 12, "auto"])
def test_spare_rank_adds_no_mode(rank):
    a, b = ks.fit_many(ks.ReducedRank(rank, features=BAND), [ringing(1), ringing(2)], dt=0.01)
    assert_eigenvalues(a, TRUE, 0.005)
    assert DISTANCE(a, b) < 0.05 * shift()


@pytest.mark.parametrize(("rank", "drift"), [(1, 0), (2, 0), (3, 0), (4, 0.05), (5, 0.05)])
@pytest.mark.parametrize("diffusion", [0, 1])
def test_too_small_a_rank_returns_true_modes(rank, drift, diffusion):
    duration = 2000 if diffusion else 20
    x = two_tones(diffusion=diffusion).sample(duration, dt=0.01, noise=0.01)
    x += drift * np.linspace(0, 20, len(x))[:, None]
    found = ks.ReducedRank(rank, features=BAND)(x, dt=0.01).spectrum().eigenvalues
    assert max(rank - 1, 2) <= len(found) <= max(rank, 2)
    true = np.append(TRUE, [0] * (drift > 0))
    assert np.abs(found[:, None] - true).min(axis=1).max() < (0.04 if diffusion else 0.01)


@pytest.mark.parametrize("features", [BAND, ks.Delay(0.5)])
def test_units_hide_no_tone(features):
    parts = [
        ks.datasets.Oscillators([f], decay_rates=g, channels=1).sample(
            20, dt=0.01, noise=0.01, rng=i
        )
        for i, (f, g) in enumerate([(0.5, 0.1), (1.2, 0.2)])
    ]
    fit = ks.ReducedRank(4, features=features)
    operator = fit(np.hstack(parts) * [1, 1000], dt=0.01)
    assert_eigenvalues(operator, TRUE, 0.005)
    assert_eigenvalues(operator, fit(np.hstack(parts), dt=0.01).spectrum().eigenvalues, 1e-9)


@pytest.mark.parametrize("lag", [1, 5, 20, 50])
def test_a_rank_of_one_gives_the_slow_relaxation_at_any_lag(lag):
    # The second row of the readout gives the fast relaxation as much variance as the slow one.
    mixing = np.array([[1, 0.7], [-0.5, 1]]) * [1, np.sqrt(20)]
    system = ks.datasets.LinearSystem(np.diag([-0.01, -0.2]), readout=mixing, diffusion=1.0)
    operator = ks.ReducedRank(1, lag=lag)(system.sample(500_000, dt=1), dt=1)
    assert operator.dt == lag
    assert_allclose(1 / operator.spectrum().decay_rates, [100], rtol=0.1)


def test_a_repeated_eigenvalue_is_one_atom_whose_estimate_converges():
    system, distances = ks.datasets.LinearSystem(-np.eye(3), diffusion=1.0), []
    for length in (1000, 100_000):
        series = [system.sample(length, dt=0.1, rng=seed) for seed in range(4)]
        operators = ks.fit_many(ks.ReducedRank(3), series, dt=0.1)
        assert {op.spectrum().atoms[0].jordan_blocks for op in operators} == {(1, 1, 1)}
        distances.append(DISTANCE.pairwise(operators).max())
    assert distances[1] < distances[0] / 3 < 0.05


@pytest.mark.parametrize("diffusion", [0, 1])
def test_critical_damping_is_one_jordan_block_under_noise(diffusion):
    system = ks.datasets.LinearSystem([[0, 1], [-4, -4]], diffusion=diffusion)
    x = system.sample(5000 if diffusion else 8, dt=0.02, noise=0.005, start=[1, 2])
    model = ks.ReducedRank().fit(x, dt=0.02)
    assert [atom.jordan_blocks for atom in model.operator.spectrum().atoms] == [(2,)]
    assert_within_errors(model, [-2, -2])


@pytest.mark.parametrize("lag", [0.3, 0.5, 1 / 1.2, 1.0, 2.0])
@pytest.mark.parametrize("diffusion", [0, 1])
def test_a_long_lag_aliases_nothing(lag, diffusion):
    x = two_tones(diffusion=diffusion).sample(1000 if diffusion else 20, dt=0.01, noise=0.01)
    model = ks.ReducedRank(4, features=BAND, lag=lag).fit(x, dt=0.01)
    assert model.operator.is_real
    assert model.operator.dt == pytest.approx(round(lag, 2))
    assert_within_errors(model, TRUE)


@pytest.mark.parametrize("features", [None, BAND, ks.Delay(0.2), ks.Polynomial(2)])
def test_white_noise_supports_no_mode(features, rng):
    x = rng.normal(size=(2000, 2))
    with pytest.warns(ks.KoopspaceWarning) as caught:
        ks.ReducedRank(2, features=features)(x, dt=0.01)
    assert "the data support no mode" in str(caught.pop(ks.RankWarning).message)
    with pytest.raises(ks.EmptySpectrumError, match="none stands out from noise"):
        ks.ReducedRank(features=features)(x, dt=0.01)


def test_a_recording_as_short_as_its_window_supports_no_mode():
    with pytest.warns(ks.RankWarning, match="support no mode.* only 5 samples longer"):
        FIT(ringing(0)[:105], dt=0.01)


def test_auto_says_when_it_reaches_its_cap():
    x = ks.datasets.Oscillators(np.arange(1.0, 19)).sample(40, dt=0.02, noise=0.01)
    with pytest.warns(ks.RankWarning, match="stops at 32, and the data support 36"):
        assert ks.ReducedRank()(x, dt=0.02).rank == 32
    assert ks.ReducedRank(40)(x, dt=0.02).rank == 36


def test_auto_says_when_the_features_cannot_hold_the_state():
    with pytest.warns(ks.RankWarning, match="rank of 4.* no room.*from_data"):
        ks.ReducedRank()(ringing(0, channels=2), dt=0.01)
    with pytest.warns(ks.RankWarning, match="rank of 4.* no room"):
        operator = ks.ReducedRank(features=ks.Delay(0.03))(ringing(0), dt=0.01)
    assert_eigenvalues(operator, TRUE[:2], 0.005)


@pytest.mark.parametrize("band", [200, 500])
@pytest.mark.parametrize("hum", [0, 0.3])
def test_audio_under_a_long_window_takes_little_memory(band, hum):
    dt, system = 1 / 44_100, ks.datasets.Oscillators([50, 120], decay_rates=0.2, channels=1)
    x = system.sample(10, dt=dt, noise=0.01)
    x += hum * np.sin(2 * np.pi * 9000 * dt * np.arange(len(x)))[:, None] / 2
    estimator = ks.ReducedRank(4, features=ks.Delay(1.0, max_frequency=band))
    tracemalloc.start()
    eigenvalues = estimator.fit(x, dt=dt).eigenvalues
    gc.collect()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_allclose(np.sort(eigenvalues.imag), np.sort(system.eigenvalues().imag), atol=0.01)
    assert_allclose(eigenvalues.real, -0.2, atol=0.01)
    assert peak < 150e6
    assert held < 2e6


def sum_of(times, poles, rng):
    return np.exp(np.outer(times, poles) + 6j * rng.random(len(poles))).real.sum(axis=1)


TIMES, POLES = np.arange(2000) * 0.01, np.array([-0.3 + 12j, -0.5 + 31j])
FLAWS = {
    "coloured noise": lambda x, noise: x + 0.03 * scipy.signal.lfilter([1], [1, -0.5], noise),
    "noise that follows the signal": lambda x, noise: x * (1 + 0.05 * noise),
    "eight bits": lambda x, _: np.round(64 * x) / 64,
    "a quiet lead-in": lambda x, noise: np.append(np.zeros(50), x[:-50]) + 0.01 * noise,
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flawed_ring_down_is_still_fitted_by_least_squares(flaw, rng):
    x = FLAWS[flaw](sum_of(TIMES, POLES, rng), rng.normal(size=len(TIMES)))
    settles = pytest.warns(ks.errors.GlitchWarning, match="last digit")
    with settles if flaw == "eight bits" else nullcontext():
        model = ks.ReducedRank(features=ks.Delay(0.5)).fit(x, dt=0.01)
    assert_within_errors(model, with_conjugates(POLES))
    assert np.abs(model.standard_errors).max() < 0.03


@pytest.mark.parametrize("noise", [0.1, 0.3])
def test_a_brief_mode_is_kept_beside_lasting_ones_in_many_channels(noise, rng):
    poles = np.array([-0.25 + 26j, -0.45 + 50j, -2.5 + 88j])
    for _ in range(8):
        x = Structure(poles, rng.normal(size=(3, 8))).ring_down(rng, 1000, 0.02, noise).values
        model = ks.ReducedRank.from_data([x], dt=0.02).fit(x, dt=0.02)
        assert_within_errors(model, with_conjugates(poles))


@pytest.mark.parametrize("noise", [0, 0.001])
def test_a_fast_mode_does_not_blend_slow_ones(noise, rng):
    poles = 2j * np.pi * np.array([0.2, 0.35, 0.5, 30]) - [0.02, 0.02, 0.03, 0.1]
    x = sum_of(np.arange(4000) * 0.01, poles, rng) + noise * rng.normal(size=4000)
    operator = ks.ReducedRank(features=ks.Delay(5.0))(x, dt=0.01)
    assert_eigenvalues(operator, with_conjugates(poles), 1e-4)


@pytest.mark.parametrize("samples", [12, 16, 20])
def test_a_few_clean_samples_are_enough(samples, rng):
    operator = ks.ReducedRank(features=ks.Delay(0.05))(sum_of(TIMES[:samples], POLES, rng), dt=0.01)
    assert_eigenvalues(operator, with_conjugates(POLES), 1e-6)


@pytest.mark.parametrize(("shape", "noise"), [((150, 500), 0), ((60, 500), 1e-3), ((50, 20), 0)])
def test_a_short_clean_table_keeps_all_its_states(shape, noise, rng):
    poles = 20j * np.arange(1, 11) - 0.1
    paths = np.exp(np.outer(TIMES[: shape[0]], poles))
    x = np.hstack([paths.real, paths.imag]) @ rng.normal(size=(20, shape[1]))
    operator = ks.ReducedRank()(x + noise * rng.normal(size=shape), dt=0.01)
    assert_eigenvalues(operator, with_conjugates(poles), 1e-8 + noise)


@pytest.mark.parametrize("seed", range(10))
def test_modes_that_merge_in_one_channel_are_not_lost(seed):
    system = ks.datasets.Oscillators([2, 2.2, 5], decay_rates=0.2, channels=1, diffusion=1.0)
    x = system.sample(100, dt=0.01, noise=0.1, rng=seed)
    found = ks.ReducedRank.from_data([x], dt=0.01)(x, dt=0.01).spectrum().frequencies
    assert np.abs(found[:, None] - system.frequencies).min(axis=0).max() < 0.2


def test_mains_hum_does_not_hide_a_faint_relaxation():
    x = ks.datasets.OrnsteinUhlenbeck(1.0).sample(200, dt=0.01, noise=0.01)[:, 0]
    x += 20 * np.cos(100 * 0.01 * np.arange(len(x)))
    assert_within_errors(ks.ReducedRank(features=ks.Delay(0.5)).fit(x, dt=0.01), [-1, 100j, -100j])


def test_channels_that_blend_two_resonances_give_a_true_one_and_a_warning():
    x = two_tones(channels=2, diffusion=1.0).sample(1000, dt=0.05, noise=0.1)
    with pytest.warns(ks.RankWarning, match="rank of 4.* no room"):
        model = ks.ReducedRank(2).fit(x, dt=0.05)
    assert_within_errors(model, TRUE[:2])


@pytest.mark.parametrize("flaw", FLAWED)
def test_uneven_noise_and_a_short_record_add_no_mode(flaw, rng):
    for _ in range(4):
        record = flawed_record(flaw, rng)
        model = ks.ReducedRank(features=ks.Delay(0.5)).fit(record.values, dt=0.02)
        poles = record.structure.poles
        assert_within_errors(model, with_conjugates(poles), 4)


def test_counted_photons_give_their_lifetimes_as_well_as_the_poisson_likelihood(rng):
    times, rates, sizes = 0.01 * np.arange(1500), np.array([0.5, 3.0]), np.array([3e3, 1e4])
    terms = sizes * np.exp(-np.outer(times, rates))
    means = terms.sum(axis=1) + 5
    slopes = np.column_stack([times[:, None] * terms, terms, np.ones(len(times))])
    bound = np.sqrt(np.linalg.inv(slopes.T / means @ slopes).diagonal()[:2])
    for _ in range(4):
        model = ks.ReducedRank(features=ks.Delay(0.5)).fit(rng.poisson(means), dt=0.01)
        assert_within_errors(model, -rates)
        assert_allclose(np.sort(model.standard_errors.real), bound, rtol=0.2)


def test_a_very_short_driven_record_is_seldom_taken_for_several_ring_downs(rng):
    records = (Structure.draw(rng, 1, 1).ambient(rng, 100, 0.02, 0.1).values for _ in range(60))
    fit = ks.ReducedRank(features=ks.Delay(0.3))
    assert np.mean([fit(x, dt=0.02).rank == 2 for x in records]) > 0.92


def test_a_few_cycles_of_a_slow_driven_mode_are_not_taken_for_a_drift(rng):
    system = ks.datasets.Oscillators([0.6, 1.7, 3.1], decay_rates=0.2, channels=3, diffusion=0.3)
    fit = ks.ReducedRank(features=ks.Delay(0.7))
    records = (system.sample(10, dt=1 / 60, noise=0.02, rng=rng) for _ in range(20))
    slowest = [np.abs(fit(x, dt=1 / 60).spectrum().frequencies).min() for x in records]
    assert np.mean(np.abs(np.subtract(slowest, 0.6)) < 0.12) >= 0.9


@pytest.mark.parametrize("commotion", [0, 0.4])
def test_rare_jumps_between_two_states_are_not_taken_for_bursts(commotion, rng):
    flips = rng.random(30_000) < 0.001
    x = np.cumsum(flips) % 2 + scipy.signal.lfilter([0.02], [1, 0, 0.3], rng.normal(size=30_000))
    x += commotion * np.convolve(flips, np.ones(20), "same") * rng.normal(size=30_000)
    rate = ks.ReducedRank(features=ks.Delay(20))(x, dt=1).spectrum().decay_rates.min()
    assert rate == pytest.approx(2 * flips.mean(), rel=0.3)


def test_many_pairs_of_snapshots_are_not_trimmed_as_bursts(rng):
    pairs = rng.normal(size=(600, 2, 1))
    pairs[:, 1] += 0.25 * pairs[:, 0]
    before, after = (pairs - pairs.mean(axis=0))[..., 0].T
    multiplier = np.exp(ks.ReducedRank()(list(pairs), dt=1).spectrum().eigenvalues)
    assert_allclose(multiplier, before @ after / (before @ before), rtol=1e-6)


def red_noise(rng, samples, channels=1, memory=0.92):
    return scipy.signal.lfilter([1], [1, -memory], rng.normal(size=(samples, channels)), axis=0)


@pytest.mark.parametrize(
    ("samples", "channels", "trials"), [(800, 1, 1), (2000, 2, 1), (900, 1, 3)]
)
@pytest.mark.parametrize("is_complex", [False, True])
def test_a_steady_tone_is_found_on_a_red_background(samples, channels, trials, is_complex, rng):
    """Its line is 35 times the background, where a short past and future see nothing of it."""
    angle = 2 * np.pi / 41
    size = np.sqrt(140 / (1 + is_complex) / samples / channels / trials) / abs(
        1 - 0.92 * np.exp(1j * angle)
    )

    def trial():
        phases = angle * np.arange(samples)[:, None] + rng.uniform(0, 7, channels)
        parts = [red_noise(rng, samples, channels) + size * f(phases) for f in (np.cos, np.sin)]
        return parts[0] + 1j * parts[1] if is_complex else parts[0]

    errors = []
    for _ in range(3):
        recording = ks.Recording([trial() for _ in range(trials)], dt=1)
        model = ks.ReducedRank.from_data([recording]).fit(recording)
        nearest = np.abs(model.eigenvalues - 1j * angle).argmin()
        errors.append(abs(model.standard_errors[nearest]))
        assert abs(model.eigenvalues[nearest] - 1j * angle) < min(3 * errors[-1], angle / 5)
    # The Cramér–Rao bound is 0.6 / samples.
    assert np.median(errors) < 1 / samples


def test_a_red_background_alone_seldom_shows_a_tone(rng):
    fit = ks.ReducedRank(features=ks.Delay(40))
    spectra = (fit(red_noise(rng, 600), dt=1).spectrum() for _ in range(100))
    assert sum(spectrum.decay_rates.min() < 5 / 600 for spectrum in spectra) <= 1


def test_a_lightly_damped_driven_mode_is_not_split_into_tones(rng):
    system = ks.datasets.Oscillators([0.6, 1.7, 3.1], decay_rates=0.2, channels=3, diffusion=0.3)
    fit = ks.ReducedRank(features=ks.Delay(0.7, max_frequency=5))
    records = (system.sample(17, dt=1 / 60, noise=0.02, rng=rng) for _ in range(20))
    assert {len(fit(x, dt=1 / 60).spectrum()) for x in records} == {6}


def test_the_coherent_line_of_a_chaotic_flow_is_found_beside_its_broad_peak():
    flow = ks.datasets.Lorenz(rho=75)
    hertz, power = scipy.signal.welch(flow.sample(600, dt=0.02, rng=9)[:, 2], 50, nperseg=4096)
    fit = ks.ReducedRank(features=ks.Delay(0.5))
    spectra = [
        fit(flow.sample(100, dt=0.02, noise=1.0, rng=k), dt=0.02).spectrum() for k in range(5)
    ]
    lines = [min(spectrum.atoms, key=lambda atom: atom.decay_rate) for spectrum in spectra]
    assert_allclose([abs(line.frequency) for line in lines], hertz[power.argmax()], rtol=0.02)
    assert np.median([line.decay_rate for line in lines]) < 0.1


@pytest.mark.parametrize("holes", [[5], [3000, 3006]])
def test_a_short_run_does_not_hide_a_tone(holes, rng):
    background = red_noise(rng, 6000).ravel()
    x = background / background.std() + 0.6 * np.sin(2 * np.pi * np.arange(6000) / 100)
    x[holes] = np.nan
    eigenvalues = ks.ReducedRank.from_data([x], dt=0.01).fit(x, dt=0.01).eigenvalues
    assert np.abs(eigenvalues - 2j * np.pi).min() < 0.05


def test_many_driven_trials_of_one_cycle_each_give_their_modes(rng):
    system = ks.datasets.Oscillators([2, 5], decay_rates=[0.5, 1], diffusion=1, channels=1)
    for _ in range(5):
        x = system.sample(120, dt=0.01, rng=rng)
        trials = (x + rng.normal(0, 0.05 * x.std(), x.shape)).reshape(120, 100, 1)[:, :50]
        operator = ks.ReducedRank.from_data([trials], dt=0.01)(trials, dt=0.01)
        assert_eigenvalues(operator, system.eigenvalues(), 1.5)


def test_a_ring_down_at_random_times_survives_a_first_guess_that_is_pruned_away():
    rng = np.random.default_rng(20270104)
    for _ in range(23):  # the last draw is such a record
        poles, times = Structure.draw(rng, 2, 6).poles, rng.exponential(0.02, 1000).cumsum()
        x = (np.exp(np.outer(times, poles)) @ (rng.normal(size=(2, 6, 2)) @ [1, 1j])).real
        x += 0.01 * x.std() * rng.normal(size=x.shape)
    recording = ks.Recording(x, times=times)
    operator = ks.ReducedRank.from_data([recording])(recording)
    assert_eigenvalues(operator, with_conjugates(poles), 0.01)


def test_a_trial_shorter_than_the_memory_of_the_background_is_no_obstacle_to_a_tone():
    rng = np.random.default_rng(337)
    structure = Structure.draw(rng, 3, 1, damping=(0.005, 0.02))
    x = structure.ambient(rng, 3000, 0.02, 0.3).values + 0.5 * np.sin(0.3 * np.c_[:3000])
    model = ks.ReducedRank(features=ks.Delay(0.5)).fit([x[90:], x[:90]], dt=0.02)
    poles = np.append(structure.poles, 15j)
    assert_within_errors(model, with_conjugates(poles))


def test_a_mode_may_grow_past_all_precision_within_the_delay(rng):
    t = np.arange(1500.0)
    x = np.sin(0.2 * t) + 0.5 * np.exp(0.1 * (t - t[-1])) + 0.01 * rng.normal(size=len(t))
    model = ks.ReducedRank(features=ks.Delay(500)).fit(x, dt=1)
    assert_within_errors(model, [0.1, 0.2j, -0.2j])
