"""A metric that is chosen from a collection, and the unit of time that it sets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace import learn
from tests.systems import flow, mixed_collection, simple_system


def in_unit(system, seconds):
    table = system.spectrum().table.in_time_unit(seconds)
    return ks.SpectralMeasure.from_table(table, dt=system.dt / seconds)


def test_a_unit_multiplies_eigenvalues_and_jordan_parts():
    a, b = np.array([[-0.2, 1], [0, -0.2]]), np.array([[-0.3, 3], [0, -0.3]])
    metric = ks.SGOT(normalization=ks.PhysicalTime(unit=7))
    assert_allclose(metric(flow(a), flow(b)), ks.SGOT()(flow(7 * a), flow(7 * b)), rtol=1e-12)
    assert metric.is_metric
    (move,) = metric.transport(flow(a), flow(b)).moves
    assert_allclose([move.source.decay_rate, move.eigenvalue_share * move.cost], [0.2, 0.35])


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("seconds", [1e-6, 3600])
def test_distances_do_not_depend_on_the_unit_of_time_or_the_order(seconds, copies, rng):
    systems = mixed_collection(rng, copies=copies)
    rescaled = [in_unit(system, seconds) for system in systems]
    expected = ks.SGOT.from_data(systems).pairwise(systems)
    assert_allclose(ks.SGOT.from_data(rescaled[::-1]).pairwise(rescaled), expected, atol=1e-9)


def test_the_order_does_not_matter_among_systems_with_one_spectrum(rng):
    bases = np.eye(3) + 0.3 * rng.normal(size=(40, 3, 3))
    systems = [flow(basis @ np.diag([-1, -2, -4]) @ np.linalg.inv(basis)) for basis in bases]
    others = [in_unit(system, 3600) for system in systems]
    expected = ks.SGOT.from_data(systems).pairwise(systems)
    assert_allclose(ks.SGOT.from_data(others[::-1]).pairwise(others), expected, atol=1e-9)


@pytest.mark.parametrize("rates", [[-1.0], [0.0], [-1.0, -1.0]])
def test_a_collection_with_no_spread_still_gives_a_metric(rates):
    metric = ks.SGOT.from_data([flow([[rate]]) for rate in rates])
    assert metric.is_metric
    assert metric(flow([[-1.0]]), flow([[-1.01]])) > 0


def test_a_bad_collection_is_refused(rng):
    with pytest.raises(ks.InvalidValueError, match="systems is empty"):
        ks.SGOT.from_data([])
    with pytest.raises(ks.SpaceMismatchError, match=r"systems\[0\] and systems\[1\]"):
        ks.SGOT.from_data([simple_system(rng, dim, 2) for dim in (3, 4)])


@pytest.mark.parametrize("seed", range(10))
def test_hourly_frames_with_one_cycle_are_nearest(seed):
    rng, hours = np.random.default_rng(seed), np.arange(24 * 20)
    index = pd.date_range("2020-01-01", periods=len(hours), freq="h")

    def frame(period):
        values = np.sin(2 * np.pi * hours[:, None] / period + rng.uniform(0, 2 * np.pi, 3))
        return pd.DataFrame(values + 0.1 * rng.normal(size=values.shape), index)

    frames = [frame(period) for period in (24, 24, 6)]
    systems = ks.fit_many(ks.ReducedRank.from_data(frames), frames, n_jobs=1)
    distances = ks.SGOT.from_data(systems).pairwise(systems)
    assert distances[0, 1] < distances[:2, 2].min()
    assert learn.KNeighborsClassifier(1).fit(systems[1:], [24, 6]).predict(systems[:1]) == [24]
    for clustering in learn.KMeans(2), learn.KMedoids(2):
        labels = clustering.fit(systems).labels_
        assert labels[0] == labels[1] != labels[2]


def test_setting_a_field_of_the_default_metric_starts_from_the_plain_one():
    assert learn.KMedoids().set_params(metric__eta=0.1).metric == ks.SGOT(eta=0.1)
    assert learn.KMeans().set_params(metric__eta=0.1).metric == ks.SGOT(eta=0.1, p=2, q=2)


def test_quarters_of_one_eeg_record_are_nearer_than_those_of_two(public_data):
    data, dt = public_data("RestingEEG"), 1 / 160
    quarters = [x for name in ("eyes_open", "eyes_closed") for x in np.split(data[name], 4)]
    systems = ks.fit_many(ks.ReducedRank.from_data(quarters, dt=dt), quarters, dt=dt, n_jobs=1)
    distances = ks.SGOT.from_data(systems).pairwise(systems)
    for own in distances[:4, :4], distances[4:, 4:]:
        assert own.sum() / 12 < distances[:4, 4:].mean()
