import pickle

import attrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace.monitor import change_points
from tests.monitor import studies
from tests.monitor.studies import DT, ambient


def in_turn(rng, hertz, samples=1500, shapes=((1, 0.5),)):
    return np.vstack([ambient(rng, samples, [f], 0.03, shapes) for f in hertz])


@pytest.mark.parametrize("kind", studies.UNCHANGING)
def test_a_stationary_record_has_none(kind, rng):
    counts = [len(change_points(studies.UNCHANGING[kind](rng), dt=DT)) for _ in range(4)]
    assert np.count_nonzero(counts) <= 1


@pytest.mark.parametrize("kind", ["frequency", "damping", "shape"])
def test_a_change_of_one_mode_in_many_channels_is_found_and_explained(kind, rng):
    draws = [studies.changing(kind, rng) for _ in range(5)]
    results = [(change_points(x, dt=DT), row) for x, row in draws]
    hits = [found for found, row in results if not studies.errors(found.indices, [row], 300)]
    assert len(hits) >= 3
    found = hits[0]
    assert_allclose(found.times, found.indices * DT)
    move = max(found.transports[0].moves, key=lambda move: move.cost)
    assert abs(move.source.frequency) == pytest.approx(5, abs=0.1)
    assert (move.shape_share > 0.5) == (kind == "shape")


def test_many_changes_do_not_hide_each_other(rng):
    found = change_points(in_turn(rng, [2, 5] * 10, 400, [[1]]), dt=DT)
    assert studies.errors(found.indices, 400 * np.arange(1, 20), tolerance=40) <= 1


def test_changes_of_waveform_are_found(rng):
    draws = [studies.waveforms(rng, 4) for _ in range(5)]
    scores = [studies.covering(rows, change_points(x, dt=1).indices, len(x)) for x, rows in draws]
    assert np.mean(scores) > 0.9


def test_a_change_of_a_chaotic_system_is_found(rng):
    x = np.vstack(
        [ks.datasets.Lorenz(rho=rho).sample(80, dt=DT, noise=0.1, rng=rng) for rho in (28, 35)]
    )
    assert_allclose(change_points(x, dt=DT).indices, [4000], atol=50)


def test_waveforms_that_differ_only_in_the_phases_of_their_harmonics_are_told_apart(rng):
    angles = np.cumsum(rng.normal(0.02, 0.002, 40_000))  # oversampled, and never quite periodic
    x = np.sin(angles) + 0.4 * np.sin(3 * angles + (np.arange(40_000) >= 15_000))
    assert_allclose(
        change_points(x + 1e-3 * rng.normal(size=len(x)), dt=1).indices, [15_000], atol=300
    )


def test_slight_changes_among_gross_ones_are_left_to_the_linear_law(rng):
    x = np.vstack([ambient(rng, 3000, [f], 0.005, [[1]], noise=0.01) for f in (2, 5, 5.15, 3)])
    assert not studies.errors(change_points(x, dt=DT).indices, [3000, 6000, 9000], tolerance=300)


def test_blinks_and_bursts_are_no_change(rng):
    found = change_points(studies.brain(rng, [0.25, 1], samples=4800, channels=32), dt=1 / 160)
    assert_allclose(found.indices, [4800], atol=160)


def test_a_louder_record_is_no_change(rng):
    x = in_turn(rng, [2], 4000)
    x[2000:] *= 3
    assert not len(change_points(x, dt=DT))


@pytest.mark.parametrize("force", studies.FORCES)
def test_a_change_of_the_structure_is_found_under_an_uneven_force(force, rng):
    def stiffer(structure):
        return attrs.evolve(structure, poles=1.2 * structure.poles)

    draws = [change_points(studies.forced(force, rng, later=stiffer), dt=DT) for _ in range(3)]
    assert sum(studies.errors(found.indices, [3000], 300) for found in draws) <= 1


def test_a_long_silence_under_gusts_is_a_change(rng):
    x = studies.forced("gusts", rng, samples=24_000)
    x[10_000:12_500] = 0.01 * x.std() * rng.normal(size=x[:2500].shape)
    assert_allclose(change_points(x, dt=DT).indices, [10_000, 12_500], atol=100)


def test_a_machine_that_is_switched_on_and_off_changes_each_time(rng):
    is_on = np.c_[:8000] // 800 % 2
    x = ambient(rng, 8000, studies.HERTZ, 0.02, studies.SHAPES, noise=0) * is_on
    found = change_points(x + 0.05 * rng.normal(size=x.shape), dt=DT)
    assert_allclose(found.indices, 800 * np.arange(1, 10), atol=20)


def test_a_segment_that_is_constant_within_rounding_is_a_change(rng):
    x = studies.forced("gusts", rng)
    x[4000:] = 1 + 3e-16 * rng.normal(size=x[4000:].shape)
    found = change_points(x, dt=DT)
    assert_allclose(found.indices, [4000], atol=60)


@pytest.mark.parametrize("kind", ["a mode with 0.2% damping", "three modes under gusts"])
@pytest.mark.parametrize("size", [10, 10_000])
def test_a_jump_in_offset_is_one_change(kind, size, rng):
    for _ in range(2):
        x = studies.UNCHANGING[kind](rng)
        x[2000:] += size * x.std()
        assert_allclose(change_points(x, dt=DT).indices, [2000], atol=10)


@pytest.mark.parametrize(("row", "expected"), [(700, [700, 1500]), (1500, [1500])])
def test_a_jump_in_offset_neither_hides_nor_repeats_a_change(row, expected, rng):
    x = in_turn(rng, [2, 4])
    x[row:, 1] += 100
    assert_allclose(change_points(x, dt=DT).indices, expected, atol=30)


def test_steps_are_jumps_unless_they_recur_or_a_drift_explains_them(rng):
    rows = np.arange(4500)
    assert_allclose(change_points(rows // 1500, dt=DT).indices, [1500, 3000], atol=10)
    assert not len(change_points(rows // 300 % 2 + 0.05 * rng.normal(size=4500), dt=DT))
    drifting = rows / 100 + in_turn(rng, [2], 4500, [[1]])[:, 0]
    drifting[1500:3000] = np.nan
    assert not len(change_points(drifting, dt=DT))


@pytest.mark.parametrize(("start", "stop"), [(0, 3000), (3000, 6000), (2000, 4000), (2700, 6000)])
def test_a_change_is_found_where_dropouts_leave_short_runs(start, stop, rng):
    x = in_turn(rng, [2, 4], 3000, [[1]])
    x[start:stop][np.arange(stop - start) % 23 >= 18] = np.nan
    assert_allclose(change_points(x, dt=DT).indices, [3000], atol=100)


@pytest.mark.parametrize("kind", ["three driven modes, 1 channel", "three modes under gusts"])
def test_dropouts_are_no_change(kind, rng):
    for _ in range(3):
        x = studies.UNCHANGING[kind](rng)
        x[:2000][rng.random(2000) < 0.1] = np.nan
        assert not len(change_points(x, dt=DT))


def test_a_steel_frame_that_is_struck_again_and_again_does_not_change(public_data):
    data = public_data("WeimarFrame")
    assert not any(len(change_points(x, dt=float(data["dt"]))) for x in data["X"])


def test_a_side_with_no_mode_has_no_transport(rng):
    found = change_points(np.vstack([rng.normal(size=(1500, 2)), in_turn(rng, [2])]), dt=DT)
    assert_allclose(found.indices, [1500], atol=30)
    assert found.transports == (None,)
    assert "no mode" in str(found)


def test_a_dead_sensor_and_a_noise_free_record_are_read(rng):
    dead = np.append(in_turn(rng, [2], shapes=[[1]]), np.zeros(1500))
    assert_allclose(change_points(dead, dt=DT).indices, [1500], atol=60)
    t = np.arange(3000) * DT
    assert not len(change_points(np.sin(7 * t), dt=DT))
    assert_allclose(
        change_points(np.sin(np.where(t < 40, 7, 9) * t), dt=DT).indices, [2000], atol=20
    )
    turning = np.exp(1j * np.where(t < 40, 7, -7) * t) + 0.1 * rng.normal(size=3000)
    assert_allclose(change_points(turning, dt=DT).indices, [2000], atol=20)


def test_an_oversampled_record_is_searched_at_a_lower_rate(rng):
    x = np.vstack([ambient(rng, 100_000, [f], 0.01, [[1]], dt=5e-4, noise=1) for f in (2, 3)])
    assert_allclose(change_points(x, dt=5e-4).times, [50], atol=2)


def test_indices_are_rows_of_what_was_given(rng):
    x = in_turn(rng, [2, 4])
    expected = change_points(x, dt=DT).indices
    assert_allclose(expected, [1500], atol=30)
    assert_allclose(change_points(x * [1e6, 1e-6] + [1e7, 0], dt=7).indices, expected, atol=2)
    frame = pd.DataFrame(x, pd.to_timedelta(np.arange(3000) * 20, "ms"))
    frame.iloc[200:300] = np.nan
    found = change_points(frame.drop(frame.index[700:1000]))
    assert_allclose(found.indices, expected - 300, atol=10)
    assert_allclose(found.times, expected * DT, atol=0.2)
    times = np.cumsum(rng.uniform(0.01, 0.03, 3000))
    uneven = np.sin(np.where(times < times[1800], 7, 11) * times) + 0.1 * rng.normal(size=3000)
    assert_allclose(change_points(ks.Recording(uneven, times=times)).indices, [1800], atol=30)


def test_a_change_of_the_known_input_is_not_one_of_the_system(rng):
    force = np.append(rng.normal(size=2000), studies.slowly_varying(rng, 2000, 5))

    def response(hertz):
        system = ks.datasets.Oscillators([hertz], decay_rates=2, channels=1, diffusion=0.02)
        return system.sample_forced(force, dt=DT, noise=0.01, rng=rng).trials[0].values

    assert not len(change_points(ks.Recording(response(2), DT, inputs=force)))
    joined = np.vstack([response(2)[:1000], response(3)[1000:]])
    assert_allclose(change_points(ks.Recording(joined, DT, inputs=force)).indices, [1000], atol=50)


def test_the_estimator_and_the_metric_explain(rng):
    x, fit = in_turn(rng, [2, 4]), ks.ReducedRank(2, features=ks.Delay(0.5))
    found = pickle.loads(pickle.dumps(change_points(x, dt=DT, estimator=fit, metric=ks.SGOT())))
    before, after = (fit(part, dt=DT) for part in np.split(x, found.indices))
    assert found.transports[0].distance == pytest.approx(ks.SGOT()(before, after))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.arange(100.0), {}, "100 samples"),
        ([np.arange(300.0)] * 2, {}, "2 trials"),
        (np.ones(1000), {}, "constant"),
        (np.r_[4, -3, 2, -1, np.zeros(600)], {}, "moves only in the first"),
        (np.arange(300.0), {"metric": "sgot"}, "metric must be"),
        (np.broadcast_to(np.float32(1), 3_000_000), {}, "stops at 2,000,000"),
    ],
)
def test_bad_arguments_are_named(x, options, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        change_points(x, dt=DT, **options)


def test_the_array_may_be_reused_before_the_segments_are_fitted(rng):
    x = in_turn(rng, [2, 5])
    found = change_points(x, dt=DT)
    x[:] = in_turn(rng, [8, 9])
    assert_allclose([fit.spectrum().frequencies[0] for fit in found.operators], [2, 5], atol=0.1)


def test_a_learnt_estimator_finds_its_channels_by_name(rng):
    frame = pd.DataFrame(in_turn(rng, [2, 5]) * [1, 30], columns=["a", "b"])
    estimator = ks.ReducedRank.from_data([frame], dt=DT)
    given, swapped = (
        change_points(x, dt=DT, estimator=estimator).operators[0]
        for x in (frame, frame[["b", "a"]])
    )
    assert_allclose(swapped.to_matrix(), given.to_matrix(), atol=1e-9)
