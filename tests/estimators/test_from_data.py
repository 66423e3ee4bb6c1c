import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from scipy.signal import lfilter

import koopspace as ks
from koopspace.monitor import Baseline
from koopspace.storage import EstimatorSpec
from tests.benchmarks.unaligned import accuracy
from tests.estimators.reference import assert_within_errors, with_conjugates
from tests.estimators.structures import Structure, laboratory_record


def system(first=0.5, channels=1, **options):
    return ks.datasets.Oscillators([first, 1.2], decay_rates=0.1, channels=channels, **options)


def test_the_main_job_needs_no_settings_for_mixed_rates_lengths_and_excitations():
    systems = [system(f, 2, diffusion=d) for f in (0.5, 0.7) for d in (0, 1, 0)]
    steps, units = [0.01, 0.05, 0.1] * 2, [1, 1e4]
    recordings = [
        each.sample(1000 if each.diffusion else 20 + seed, dt=dt, noise=0.02, rng=seed) * units
        for seed, (each, dt) in enumerate(zip(systems, steps, strict=True))
    ]
    fit = ks.ReducedRank.from_data(recordings, dt=steps)
    for each, x, dt in zip(systems, recordings, steps, strict=True):
        assert_within_errors(fit.fit(x, dt=dt), each.eigenvalues())
    distances = ks.SGOT().pairwise(ks.fit_many(fit, recordings, dt=steps))
    assert 5 * max(distances[:3, :3].max(), distances[3:, 3:].max()) < distances[:3, 3:].min()
    assert EstimatorSpec.from_object(fit).build() == fit


@pytest.mark.parametrize("unit", [1e-6, 1e-3, 1e4, 3e10])
def test_the_unit_of_time_only_scales_the_settings(unit):
    x = system().sample(20, dt=0.01, noise=0.05)
    plain, scaled = (ks.ReducedRank.from_data([x], dt=dt) for dt in (0.01, 0.01 * unit))
    assert scaled.rank == plain.rank == 4
    assert scaled.features.window == pytest.approx(plain.features.window * unit, rel=0.1)
    found = scaled(x, dt=0.01 * unit).spectrum().eigenvalues * unit
    assert_allclose(found, plain(x, dt=0.01).spectrum().eigenvalues, rtol=1e-7)


@pytest.mark.parametrize("diffusion", [0, 1])
def test_channels_that_hold_the_state_get_no_delay(diffusion):
    collection = [
        system(f, 6, diffusion=diffusion).sample(99, dt=0.05, noise=0.1) for f in (0.4, 0.6)
    ]
    fit = ks.PrincipalComponents.from_data(collection, dt=0.05)
    assert (type(fit), fit.rank, type(fit.features)) == (ks.PrincipalComponents, 4, ks.Standardize)


def test_standing_waves_get_a_delay_however_many_channels_see_them(rng):
    structure = Structure.draw(rng, 2, 8)
    x = structure.ambient(rng, 5000, 0.02, 0.1).values
    model = ks.ReducedRank.from_data([x], dt=0.02).fit(x, dt=0.02)
    assert_within_errors(model, with_conjugates(structure.poles))


def test_a_field_is_neither_scaled_nor_delayed(rng):
    x = system(channels=4).sample(10, dt=0.1) @ rng.normal(size=(4, 3000))
    x += 0.5 * rng.normal(size=x.shape)
    fit = ks.ReducedRank.from_data([x], dt=0.1)
    assert fit == ks.ReducedRank(4)
    assert_within_errors(fit.fit(x, dt=0.1), system().eigenvalues())


def test_a_field_of_standing_waves_gets_a_delay(rng):
    structure = Structure.draw(rng, 2, 500)
    x = structure.ring_down(rng, 200, 0.02, 0.1).values
    model = ks.ReducedRank.from_data([x], dt=0.02).fit(x, dt=0.02)
    assert_within_errors(model, with_conjugates(structure.poles))


def test_channel_counts_may_differ():
    collection = [system(channels=c).sample(20, dt=0.05, noise=0.02, rng=c) for c in (1, 3, 7)]
    fit = ks.ReducedRank.from_data(collection, dt=0.05)
    for x in collection:
        assert_within_errors(fit.fit(x, dt=0.05), system().eigenvalues())


def test_the_rank_leaves_room_for_the_richest_member_and_adds_nothing_to_the_rest():
    tones = [[0.5], [0.5, 1.2, 3.0], [0.5]]
    collection = [
        ks.datasets.Oscillators(f, channels=1).sample(20, dt=0.05, noise=0.1) for f in tones
    ]
    fit = ks.ReducedRank.from_data(collection, dt=0.05)
    assert [op.rank for op in ks.fit_many(fit, collection, dt=0.05)] == [2, 6, 2]


def test_frames_bring_their_own_clock_and_members_may_be_trials():
    x = system().sample(20, dt=0.05, noise=0.02)
    frame = pd.DataFrame(x, index=pd.to_timedelta(np.arange(len(x)) * 50, "ms"))
    assert ks.ReducedRank.from_data([frame]) == ks.ReducedRank.from_data([x], dt=0.05)
    assert ks.ReducedRank.from_data(iter([[x[:200], x[200:]]]), dt=0.05).rank == 4


def test_the_flaws_of_a_laboratory_test_add_no_modes(rng):
    poles, x = laboratory_record(rng)
    model = ks.ReducedRank.from_data([x], dt=1 / 64).fit(x, dt=1 / 64)
    assert_within_errors(model, with_conjugates(poles), limit=4)


def gestures(rng, kinds=4, repeats=6):
    """Strokes that start and end at rest, each at a pace and with a tremor of its own."""
    knots, times = rng.normal(size=(kinds, 7, 4)), np.linspace(0, 1, 300)
    series = []
    for path in np.repeat(knots, repeats, axis=0):
        phase = np.clip((times - rng.uniform(0.05, 0.15)) / rng.uniform(0.5, 0.7), 0, 1)
        stroke = CubicSpline(np.linspace(0, 1, 7), path + 0.1 * rng.normal(size=(7, 4)))(phase)
        tremor = lfilter([0.01], [1, -0.9], rng.normal(size=stroke.shape), axis=0)
        series.append(np.sin(np.pi * phase)[:, None] * stroke + tremor)
    return series, np.repeat(range(kinds), repeats)


def test_gestures_get_a_regression_under_which_those_of_one_kind_are_nearest(rng):
    series, labels = gestures(rng)
    fit = ks.ReducedRank.from_data(series, dt=0.01)
    assert not fit.debias
    systems = ks.fit_many(fit, series, dt=0.01, n_jobs=1)
    assert accuracy(ks.SGOT.from_data(systems).pairwise(systems), labels) > 0.95
    slower = ks.fit_many(fit, [x[::2] for x in series], dt=0.02, n_jobs=1)
    nearest = ks.SGOT.from_data(systems).pairwise(slower, systems).argmin(axis=1)
    assert nearest.tolist() == list(range(len(series)))


def test_the_user_or_a_baseline_may_decide_what_is_a_gesture(rng):
    series, _ = gestures(rng)
    assert ks.ReducedRank.from_data(series, dt=0.01, debias=True).debias
    assert Baseline.from_data(series, dt=0.01).estimator.debias
    assert not ks.ReducedRank.from_data(series[:2], dt=0.01, debias=False).debias
    with pytest.raises(ks.InvalidTypeError, match="debias"):
        ks.ReducedRank.from_data(series, dt=0.01, debias="no")


@pytest.mark.parametrize("seeds", [range(12), [0] * 12, [1] * 12], ids=["own", "shared", "other"])
@pytest.mark.parametrize("samples", [30, 100])
def test_short_steady_records_are_no_gestures_even_from_one_seed(samples, seeds):
    noises = (np.random.default_rng(seed).normal(size=samples + 200) for seed in seeds)
    pairs = zip(np.linspace(0.8, 0.9, 12), noises, strict=True)
    series = [lfilter([1], np.poly([pole, 0.85]), noise)[200:] for pole, noise in pairs]
    assert ks.ReducedRank.from_data(series, dt=1).debias


def test_short_noisy_ring_downs_are_no_gestures(rng):
    times = np.linspace(0, 1, 40)[:, None]
    clean = np.exp(-5 * times) * np.cos(30 * times + rng.uniform(0, 6, (12, 1, 2)))
    assert ks.ReducedRank.from_data(clean + 0.1 * rng.normal(size=clean.shape), dt=1).debias


def test_an_umpires_signals_need_no_settings(public_data):
    data = public_data("Cricket")
    series, labels = (data[key][: data["n_train"]] for key in "Xy")
    systems = ks.fit_many(ks.ReducedRank.from_data(series, dt=1 / 184), series, dt=1 / 184)
    assert accuracy(ks.SGOT.from_data(systems).pairwise(systems), labels) > 0.95


@pytest.mark.parametrize(
    ("collection", "message"),
    [
        ([], "collection is empty"),
        (np.ones((50, 2)), "must be a list of recordings"),
        ([np.arange(9.0), np.ones(50)], r"collection\[1\]: trajectory is constant"),
        ([[1.0, 2.0]], r"collection\[0\].* too short"),
        ([np.random.default_rng(0).normal(size=500)], "no recording in collection has a mode"),
    ],
)
def test_a_bad_collection_is_named(collection, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        ks.ReducedRank.from_data(collection, dt=1)
