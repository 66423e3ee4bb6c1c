"""A metric that is chosen from a collection, and the unit of time that it sets."""

import attrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import koopspace as ks
from koopspace import learn
from koopspace.storage import MetricSpec
from koopspace.testing import check_metric
from tests.benchmarks.unaligned import accuracy
from tests.systems import flow, mixed_collection, simple_system


def in_unit(system, seconds):
    table = system.spectrum().table.in_time_unit(seconds)
    return ks.SpectralMeasure.from_table(table, dt=system.dt / seconds)


def assert_classes_are_apart(distances, labels):
    for row, label in zip(distances, labels, strict=True):
        assert row[labels == label].max() < row[labels != label].min()


def driven(eigenvalues, sensors, rng, *, samples, dt):
    """The real parts of modes of unit size that noise drives, on noisy sensors."""
    forcing = rng.normal(size=(len(eigenvalues), samples, 2)) @ [1, 1j]
    paths = zip(np.exp(eigenvalues * dt), forcing, strict=True)
    states = np.transpose([lfilter([1], [1, -multiplier], kicks) for multiplier, kicks in paths])
    x = (states / states.std(axis=0) @ sensors).real
    return x + 0.05 * x.std() * rng.normal(size=x.shape)


def front_door(recordings, dt=None):
    return ks.fit_many(ks.ReducedRank.from_data(recordings, dt=dt), recordings, dt=dt, n_jobs=1)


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


def test_sharpness_weights_keep_the_laws_of_a_metric():
    metric = ks.SGOT(weighting=ks.SharpnessWeights(), unmatched=2)
    assert "separates_systems" not in check_metric(metric, examples=30).skipped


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
    systems = front_door(frames)
    distances = ks.SGOT.from_data(systems).pairwise(systems)
    assert distances[0, 1] < distances[:2, 2].min()
    assert learn.KNeighborsClassifier(1).fit(systems[1:], [24, 6]).predict(systems[:1]) == [24]
    for clustering in learn.KMeans(2), learn.KMedoids(2):
        labels = clustering.fit(systems).labels_
        assert labels[0] == labels[1] != labels[2]


def test_a_rhythm_shows_through_a_crowd_of_broad_modes(rng):
    broad = rng.uniform(20, 150, 40) * np.exp(1j * rng.uniform(1.8, np.pi, 40))
    sensors, labels = rng.normal(size=(41, 24)), np.repeat([0, 1, 2], 4)
    recordings = [
        driven(np.append(broad, -2 + 60j + 6j * label), sensors, rng, samples=2000, dt=1 / 128)
        for label in labels
    ]
    systems = front_door(recordings, 1 / 128)
    metric = ks.SGOT.from_data(systems)
    distances = metric.pairwise(systems)
    assert accuracy(distances, labels) == 1
    assert accuracy(attrs.evolve(metric, weighting=None).pairwise(systems), labels) < 0.9
    assert metric.is_metric
    assert MetricSpec.from_object(metric).build() == metric
    assert learn.KMedoids(3).fit(systems).metric_ == metric
    assert learn.NearestBarycenter().fit(systems, np.arange(12)).metric_.weighting is None
    rescaled = [in_unit(system, 3600) for system in systems]
    assert_allclose(ks.SGOT.from_data(rescaled[::-1]).pairwise(rescaled), distances, atol=1e-9)


def test_a_relaxation_that_is_well_determined_keeps_its_say_beside_a_sharp_peak(rng):
    sensors, labels = rng.normal(size=(3, 6, 2)) @ [1, 1j], np.repeat([0, 1], 4)
    sensors[2] = sensors[2].real
    recordings = [
        driven(np.array([-0.1 + 3j, -0.8 + 8j, -3 - 2 * k]), sensors, rng, samples=4000, dt=0.05)
        for k in labels
    ]
    systems = front_door(recordings, 0.05)
    assert_classes_are_apart(ks.SGOT.from_data(systems).pairwise(systems), labels)


def test_a_faint_likeness_of_shapes_is_not_drowned_by_scattered_eigenvalues(rng):
    labels = np.repeat([0, 1, 2], 8)
    bases = rng.normal(size=(3, 40, 8))[labels] + 0.7 * rng.normal(size=(24, 40, 8))
    multipliers = np.exp(-np.arange(1, 9) / 8 * rng.uniform(0.9, 1.1, (24, 1, 8)))
    steps = bases * multipliers @ np.linalg.pinv(bases)
    systems = [ks.Operator.from_matrix(step, dt=1) for step in steps]
    assert accuracy(ks.SGOT.from_data(systems).pairwise(systems), labels) > 0.9


def test_sharpness_weights_follow_the_damping_ratio_and_take_zero_for_a_real_mode():
    measure = flow(np.diag([0, -2, -3 + 4j, 7j])).spectrum()
    by_frequency = {0: 1.02 / 1.04**1.5, 4: 0.62 / 0.4**1.5, 7: 2.5}
    expected = np.array([by_frequency[round(z.imag)] for z in measure.eigenvalues])
    metric = ks.SGOT(weighting=ks.SharpnessWeights(0.2))
    assert_allclose(metric.measure(measure).weights, expected / expected.sum())


def test_setting_a_field_of_the_default_metric_starts_from_the_plain_one():
    assert learn.KMedoids().set_params(metric__eta=0.1).metric == ks.SGOT(eta=0.1)
    assert learn.KMeans().set_params(metric__eta=0.1).metric == ks.SGOT(eta=0.1, p=2, q=2)


def test_quarters_of_one_eeg_record_are_nearer_than_those_of_two(public_data):
    data, dt = public_data("RestingEEG"), 1 / 160
    quarters = [x for name in ("eyes_open", "eyes_closed") for x in np.split(data[name], 4)]
    systems = front_door(quarters, dt)
    distances = ks.SGOT.from_data(systems).pairwise(systems)
    assert_classes_are_apart(distances, np.repeat([0, 1], 4))
