import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace.storage import EstimatorSpec
from tests.estimators.reference import assert_within_errors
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
    assert_within_errors(model, np.append(structure.poles, structure.poles.conj()))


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
    assert_within_errors(model, np.append(structure.poles, structure.poles.conj()))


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
    assert_within_errors(model, np.append(poles, poles.conj()), limit=4)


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
