import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from tests.estimators import studies
from tests.estimators.reference import BAND, assert_eigenvalues, oscillating, tones


@pytest.mark.parametrize("setting", studies.AUTO_RANK_SETTINGS)
@pytest.mark.parametrize("rank", [2, 4, 6])
def test_auto_finds_the_true_rank_under_noise(setting, rank, rng):
    assert studies.auto_rank_success(setting, rank, 30, rng) >= 0.9


@pytest.mark.parametrize(
    "estimator",
    [
        ks.ReducedRank("auto", features=BAND),
        ks.PrincipalComponents("auto", features=ks.Delay(2.5)),
        ks.ReducedRank("auto", features=BAND, kernel=ks.LinearKernel()),
    ],
)
def test_auto_finds_the_true_rank_without_noise(estimator):
    assert_eigenvalues(estimator(tones([0.5, 1.2]), dt=0.01), oscillating(0.5, 1.2), 1e-6)


def test_auto_keeps_modes_that_noise_drives_and_drops_white_channels(rng):
    x = ks.datasets.Oscillators([1.0], decay_rates=0.5, diffusion=1.0).sample(200, dt=0.05)
    assert ks.ReducedRank("auto")(np.hstack([x, rng.normal(size=(4000, 5))]), dt=0.05).rank == 2


def test_auto_says_when_the_recording_is_too_short_to_judge(rng):
    with pytest.raises(ks.EmptySpectrumError, match="only 30 samples longer than a window of 100"):
        ks.ReducedRank(features=BAND)(tones([1], duration=1.3, noise=0.1, rng=rng), dt=0.01)


def test_auto_also_chooses_the_rank_of_the_papers_estimator(rng):
    x, options = tones([0.5, 1.2], noise=0.1, rng=rng), {"features": BAND, "debias": False}
    auto, four = (ks.ReducedRank(rank, **options)(x, dt=0.01) for rank in ("auto", 4))
    assert_allclose(auto.to_matrix(), four.to_matrix())


def test_the_error_of_the_distance_falls_faster_than_the_papers_bound(rng):
    errors, slope = studies.distance_errors([250, 1000, 4000, 16_000], 20, rng)
    assert errors == sorted(errors, reverse=True)
    assert slope < -0.35


@pytest.mark.parametrize("setting", studies.NOISE_FLOOR_SETTINGS)
def test_the_noise_floor_passes_one_system_and_flags_another(setting, rng):
    assert studies.significant_share(setting, 0.0, 40, rng) <= 0.05
    assert studies.significant_share(setting, 0.2, 10, rng) >= 0.9


def mean_as_operator(trajectory, /, *, dt):
    return ks.Operator.from_matrix([[np.mean(trajectory)]], dt=dt)


def trace_gap(a, b):
    return abs(a.trace() - b.trace())


@pytest.mark.parametrize("blocks", [None, 4, 8, 16])
def test_for_a_sample_mean_the_floor_is_the_standard_error_of_block_means(blocks, rng):
    x, count = rng.normal(size=160), blocks or 2
    floor = ks.noise_floor(mean_as_operator, x, metric=trace_gap, dt=1, blocks=blocks)
    error = x.reshape(count, -1).mean(axis=1).std(ddof=1) / np.sqrt(count)
    assert_allclose(floor.value, np.sqrt(2) * error)
    quantile = {2: 12.706, 4: 3.182, 8: 2.365, 16: 2.131}[count]
    assert_allclose(
        pickle.loads(pickle.dumps(floor)).threshold(), quantile * floor.value, rtol=1e-3
    )


def test_whole_trials_are_dealt_out_when_there_are_enough():
    trials = [np.full((5, 1), value) for value in (1.0, 3.0)]
    floor = ks.noise_floor(mean_as_operator, trials, metric=trace_gap, dt=1)
    assert_allclose(floor.distances, [2])


@pytest.mark.parametrize(("duration", "splits"), [(20, 7), (10, 3), (4, 1)])
def test_a_short_recording_is_cut_into_fewer_blocks(duration, splits, rng):
    x = tones([1.0], duration=duration, noise=0.01, rng=rng)
    estimator = ks.ReducedRank(2, features=BAND, debias=False)
    floor = ks.noise_floor(estimator, x, metric=ks.SGOT(), dt=0.01)
    assert len(floor.distances) == splits


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (tones([1.0], duration=1.5), {"blocks": 2}, "half of the recording.* too short"),
        (np.append(tones([1.0]), np.inf), {}, "sample 2000"),
        (tones([1.0]), {"blocks": 3}, "blocks must be"),
        (tones([1.0]), {"metric": "sgot"}, "metric must be"),
        (tones([1.0]), {"metric": lambda a, b: np.nan}, "the metric's result"),
    ],
)
def test_bad_arguments_are_named(x, options, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        ks.noise_floor(
            ks.ReducedRank(2, features=BAND), x, dt=0.01, **{"metric": ks.SGOT(), **options}
        )


@pytest.mark.parametrize("features", [None, ks.Delay(0.5)])
def test_the_noise_floor_of_a_fading_signal_follows_the_scatter_of_its_fits(features):
    estimator, metric = ks.ReducedRank(2, features=features), ks.SGOT()
    system = ks.datasets.Oscillators([0.4], decay_rates=0.3)
    series = [system.sample(35, dt=0.05, noise=0.02, rng=seed) for seed in range(6)]
    scatter = metric.pairwise(ks.fit_many(estimator, series, dt=0.05))[0, 1:].mean()
    floor = ks.noise_floor(estimator, series[0], metric=metric, dt=0.05)
    assert scatter / 2 < floor.value < 2 * scatter


def test_the_noise_floor_of_short_trials_at_uneven_times_follows_the_scatter_of_their_fits(rng):
    system = ks.datasets.Oscillators([0.5, 1.2], decay_rates=[0.1, 0.2], channels=1)
    estimator, metric = ks.ReducedRank(4, features=BAND), ks.SGOT()

    def two_trials():
        times = list(np.cumsum(rng.uniform(0.02, 0.08, (2, 100)), axis=1))
        clean = [system.record_at(system.draw_start(rng), t, rng) for t in times]
        return ks.Recording([x + 0.02 * rng.normal(size=x.shape) for x in clean], 0.05, times)

    series = [two_trials() for _ in range(6)]
    scatter = metric.pairwise(ks.fit_many(estimator, series))[0, 1:].mean()
    assert scatter / 2 < ks.noise_floor(estimator, series[0], metric=metric).value < 2 * scatter


@pytest.mark.parametrize(
    "metric", [ks.Wasserstein(ks.ModalAssurance()), ks.SGOT(weighting=ks.AmplitudeWeights())]
)
def test_halves_carry_fitted_values_for_a_metric_that_reads_them(metric, rng):
    x = ks.datasets.Oscillators([1.0]).sample(10, dt=0.05, noise=0.05, rng=rng)
    assert 0 < ks.noise_floor(ks.ReducedRank(2), x, metric=metric, dt=0.05).value < 0.1


def test_rounding_errors_are_never_significant():
    estimator, metric = ks.ReducedRank(2), ks.SGOT()
    x = ks.datasets.Oscillators([0.4]).sample(35, dt=0.05)
    floor = ks.noise_floor(estimator, [x, *[x[:1]] * 8], metric=metric, dt=0.05)
    assert not floor.is_significant(metric(estimator(x, dt=0.05), estimator(3 * x[99:], dt=0.05)))
    assert floor.is_significant(1e-6)
