import functools
import operator
import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace.monitor import Tracker, _track, track
from koopspace.monitor._records import fit_or_none
from tests.monitor.studies import DT, HERTZ, SHAPES, ambient


def chirp(rng, first, last, samples):
    """A tone whose frequency moves evenly, with a random phase, and that frequency."""
    hertz = np.linspace(first, last, samples)
    return np.cos(2 * np.pi * (np.cumsum(hertz) * DT + rng.random())), hertz


@pytest.mark.parametrize(
    "estimator",
    [
        ks.ReducedRank(6, features=ks.Delay(0.5, max_frequency=12)),
        ks.ReducedRank(4, features=ks.Delay(0.4)),
    ],
)
def test_shared_moments_give_what_a_fit_to_each_window_gives(estimator, rng, monkeypatch):
    x = ambient(rng, 12_000, HERTZ, 0.02, SHAPES[:, :2], gain=np.array([3, 2, 0.5]))
    x[5000:5200] = np.nan
    monkeypatch.setattr(_track, "fit_or_none", lambda *_: pytest.fail("a window was fitted alone"))
    tracks = track(x, dt=DT, window=80, estimator=estimator)
    assert_allclose(tracks.times, 40 + 8 * np.arange(21))
    for index in (0, 7, 20):
        ours = tracks.operators[index].spectrum()
        direct = estimator(x[400 * index :][:4000], dt=DT).spectrum()
        for move in ks.SGOT().transport(ours, direct).moves:
            a, b = move.source, move.target
            assert abs(a.eigenvalue - b.eigenvalue) < abs(b.standard_error)
            assert abs(a.standard_error) == pytest.approx(abs(b.standard_error), rel=0.5)
            assert a.amplitude == pytest.approx(b.amplitude, rel=0.1)
            assert_allclose(a.sensor_shape, b.sensor_shape, atol=0.05)


def test_the_error_bands_hold_the_truth(rng):
    x = ambient(rng, 120_000, HERTZ, 0.02, SHAPES[:, :1])
    table = track(x, dt=DT, window=60, overlap=2 / 3).to_frame()
    assert (table["mode"].value_counts() == 118).all()
    for name, truth in [("frequency", HERTZ[table["mode"]]), ("damping_ratio", 0.02)]:
        assert 0.9 < np.mean(abs(table[name] - truth) < 1.96 * table[f"{name}_error"]) < 0.99


def test_modes_that_cross_keep_their_numbers(rng):
    (up, rising), (down, falling) = chirp(rng, 4, 5, 20_000), chirp(rng, 5, 4, 20_000)
    x = np.outer(up, [1, 1]) + np.outer(down, [1, -1]) + 0.5 * rng.normal(size=(20_000, 2))
    table = track(x, dt=DT, window=10, overlap=0.75).to_frame()
    for mode, truth in enumerate([rising, falling]):
        own = table[table["mode"] == mode]
        assert own["time"].max() > 390
        assert_allclose(own["frequency"], truth[(own["time"] / DT).astype(int)], atol=0.05)


def test_births_and_deaths_are_dated(rng):
    seconds = np.arange(20_000) * DT
    gains = np.column_stack([seconds < 150, seconds >= 0, seconds > 250])
    tracks = track(ambient(rng, 20_000, HERTZ, 0.02, SHAPES, gain=gains), dt=DT, window=40)
    assert_allclose(list(tracks.lives.values()), [(20, 165), (20, 380), (235, 380)], atol=12)
    assert len(str(tracks).splitlines()) == 5


def test_windows_with_nothing_in_them_have_no_operator(rng):
    x = ambient(rng, 12_000, [2.0], 0.02, [[1]])
    x[:2500], x[5000:9500], x[10_800:] = rng.normal(size=(2500, 1)), np.nan, 0
    with pytest.warns(ks.GlitchWarning, match="frozen"):
        tracks = track(x, dt=DT, window=20, overlap=0.8)
    is_fitted = np.array([fit is not None for fit in tracks.operators])
    for start, stop, expected in [
        (10, 38, False),
        (62, 90, True),
        (112, 178, False),
        (228, 230, False),
    ]:
        assert (is_fitted[(tracks.times >= start) & (tracks.times <= stop)] == expected).all()
    assert track(rng.normal(size=3000), dt=DT).to_frame().empty


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": ks.ReducedRank(2, debias=False)},
        {"estimator": ks.ReducedRank()},
        {"estimator": ks.ReducedRank(2, features=ks.Polynomial(1))},
        {"estimator": ks.ReducedRank(features=ks.Delay(0.2), lag=0.06), "metric": ks.SGOT()},
        {"overlap": 0},
        {"metric": ks.Wasserstein(ks.EigenvalueDistance() + ks.Coupling())},
    ],
)
def test_any_regressor_and_metric_serve(options, rng):
    x = ks.datasets.Oscillators([2.0], decay_rates=1, diffusion=1).sample(100, dt=DT, rng=rng)
    table = track(x, dt=DT, window=40, **{"overlap": 0.75, **options}).to_frame()
    assert set(table["mode"]) == {0}
    assert_allclose(table["frequency"], 2, atol=0.1)


def test_noise_free_complex_and_forced_records_are_followed(rng):
    def followed(name, recording, **options):
        tracks = track(recording, overlap=0.7, **options)
        assert tracks.lives == {0: (tracks.times[0], tracks.times[-1])}
        return tracks.columns()[name]

    t = np.arange(2000) * DT
    assert_allclose(followed("frequency", np.sin(2 * np.pi * t), dt=DT), 1)
    turning = np.exp(-2j * np.pi * t) + 0.1 * rng.normal(size=(2000, 2)) @ [1, 1j]
    assert_allclose(followed("frequency", turning, dt=DT), -1, atol=0.01)
    system = ks.datasets.Oscillators([2.0], decay_rates=1, channels=1)
    forced = system.sample_forced(rng.normal(size=3000).cumsum(), dt=DT, noise=0.01, rng=rng)
    assert_allclose(followed("decay_rate", forced, window=20), 1, atol=0.1)


def test_a_stretch_that_is_constant_in_single_precision_has_no_operator(rng):
    x = ambient(rng, 3000, [2], 0.03, [[1]]).astype(np.float32)
    x[1000:2000, 0] = 1 + np.finfo(np.float32).eps * rng.integers(2, size=1000)
    tracks = track(x, dt=DT, window=10, overlap=0)
    assert [fit is None for fit in tracks.operators] == [False, False, True, True, False, False]


def test_a_frame_is_read_by_its_clock(rng):
    x = ambient(rng, 6000, [2.0], 0.02, [[1, 0.5]])
    frame = pd.DataFrame(x, pd.date_range("2020", periods=6000, freq="20ms"), ["a", "b"])
    x[2000:2300] = np.nan
    expected = track(x, dt=DT, window=40, overlap=0.75).to_frame()
    found = track(frame.drop(frame.index[2000:2300]), window=40, overlap=0.75)
    assert_allclose(found.to_frame(), expected)


def test_chunks_give_the_same_result_at_any_moment(rng):
    x = ambient(rng, 15_000, HERTZ[:2], 0.02, SHAPES[:2, :2])
    x[3000:8500] = np.nan
    tracker, settled, given = Tracker(dt=DT, window=20, overlap=0.8), [], 0
    for stop in [1, 1, 700, 2500, 3801, 9000, 9001, 15_000]:
        chunk = np.ma.masked_invalid(x[given:stop])
        settled.append(tracker.update(chunk))
        chunk.data[:], given, tracker = 0, stop, pickle.loads(pickle.dumps(tracker))
        if stop in (2500, 15_000):
            ours = functools.reduce(operator.add, settled) + tracker.pending()
            whole = track(x[:stop], dt=DT, window=20, overlap=0.8)
            assert_allclose(ours.times, whole.times)
            assert_allclose(ours.to_frame(), whole.to_frame(), rtol=1e-7)


def test_a_tracker_holds_no_more_as_the_record_grows(rng):
    tracker, sizes = Tracker(dt=DT, window=20, overlap=0.7), []
    for _ in range(8):
        tracker.update(ambient(rng, 2997, [2.0], 0.02, [[1]]))
        sizes.append(len(pickle.dumps(tracker)))
    assert max(sizes[4:]) < 1.2 * max(sizes[:4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 100}, "longer than recording"),
        ({"window": 0.1}, "give it in seconds"),
        ({"overlap": 90}, "overlap must be"),
        ({"estimator": len}, "estimator must be"),
        ({"window": 2, "estimator": ks.ReducedRank(features=ks.Delay(1.5))}, "at least twice"),
    ],
)
def test_bad_arguments_are_named(options, message, rng):
    with pytest.raises(ks.KoopspaceError, match=message):
        track(rng.normal(size=1000), dt=DT, **options)


def test_a_bad_chunk_is_refused_and_not_taken(rng):
    tracker = Tracker(dt=DT, window=10, overlap=0)
    tracker.update(ambient(rng, 999, [2.0], 0.02, [[1, 1]]))
    for chunk, message in [
        (np.ones(2), "earlier ones had 2"),
        (np.full((1, 2), np.inf), "infinite"),
        (ks.Recording(np.eye(2), DT), "must be an array or a frame"),
        ([["a", "b"]], "array of numbers"),
        ([[1, 2], [3]], "array of numbers"),
    ]:
        with pytest.raises(ks.KoopspaceError, match=message):
            tracker.update(chunk)
    assert len(tracker.pending()) == 1


def test_an_empty_chunk_changes_nothing(rng):
    x, tracker = ambient(rng, 999, [2.0], 0.02, [[1, 1]]), Tracker(dt=DT, window=10, overlap=0)
    assert [len(tracker.update(chunk)) for chunk in ([], x, [])] == [0, 0, 0]
    assert_allclose(tracker.pending().to_frame(), track(x, dt=DT, window=10, overlap=0).to_frame())


@pytest.mark.filterwarnings("ignore::koopspace.GlitchWarning")
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("hiss", [0, 1e-3])
def test_windows_across_the_start_or_end_of_a_signal_show_only_true_modes(hiss, direction, rng):
    x = ambient(rng, 5000, HERTZ[:2], 0.02, SHAPES[:2, :2])
    x[:2300] = hiss * rng.normal(size=(2300, 2))
    table = track(x[::direction], dt=DT, window=20).to_frame()
    assert np.ptp(table["time"]) >= 48
    assert (
        np.abs(np.subtract.outer(table["frequency"].to_numpy(), HERTZ[:2])).min(axis=1).max() < 0.3
    )


@pytest.mark.parametrize("clock", ["dates", "row numbers", "column"])
def test_a_tracker_reads_frames_by_their_names_and_clocks(clock, rng):
    frame = pd.DataFrame(ambient(rng, 4500, [2.0], 0.02, [[1, 0.5]]) * [1, 30], columns=["a", "b"])
    if clock != "row numbers":
        frame.index = pd.date_range("2020", periods=4500, freq="20ms", name="when")
    frame = frame.drop(frame.index[np.r_[700:900, 2000:2100]])
    whole = track(frame, dt=DT, window=20, overlap=0.75)
    tracker, settled = Tracker(dt=DT, window=20, overlap=0.75), []
    for start, stop in pairwise([0, 1, 2, 700, 700, 2500, 4200]):  # one gap lies between chunks
        chunk = frame.iloc[start:stop, :: -1 if start else 1]
        settled.append(
            tracker.update(pl.from_pandas(chunk.reset_index()) if clock == "column" else chunk)
        )
    ours = functools.reduce(operator.add, settled) + tracker.pending()
    assert ours.operators[0].space.names == ("a", "b")
    assert_allclose(ours.to_frame(), whole.to_frame(), rtol=1e-7)


def test_frames_that_do_not_continue_the_stream_are_refused(rng):
    def frame(start, step="20ms", columns="ab"):
        index = pd.date_range(start, periods=100, freq=step)
        return pd.DataFrame(rng.normal(size=(100, 2)), index, list(columns))

    tracker, later = Tracker(dt=DT, window=10), "2020-01-01 00:00:02"
    tracker.update(frame("2020"))
    for chunk, message in [
        (frame("2020"), "each row once"),
        (frame(later, "40ms"), "contradicts the clock"),
        (frame(later, columns="ac"), "not in both"),
        (frame("2021"), "so long a pause"),
    ]:
        with pytest.raises(ks.KoopspaceError, match=message):
            tracker.update(chunk)


@pytest.mark.filterwarnings("ignore::koopspace.GlitchWarning")
def test_a_silent_start_does_not_set_the_units(rng):
    x = ambient(rng, 5000, HERTZ[:2], 0.02, SHAPES[:2, :2])
    x[:3000] = 0
    plain, scaled = (track(x * units, dt=DT, window=20, overlap=0) for units in (1, [1e-9, 1e9]))
    for ours, theirs in zip(scaled.operators[3:], plain.operators[3:], strict=True):
        assert_allclose(ours.to_matrix(), theirs.to_matrix(), atol=1e-9)


@pytest.mark.parametrize("overlap", [0, 0.75])
def test_a_learnt_estimator_finds_its_channels_by_name(overlap, rng):
    frame = pd.DataFrame(ambient(rng, 2000, [2.0], 0.02, [[1, 1]]) * [1, 30], columns=["a", "b"])
    estimator = ks.ReducedRank.from_data([frame], dt=DT)
    given, swapped = (
        track(x, dt=DT, window=20, overlap=overlap, estimator=estimator).operators[0]
        for x in (frame, frame[["b", "a"]])
    )
    assert swapped.space.names == ("a", "b")
    assert_allclose(swapped.to_matrix(), given.to_matrix(), atol=1e-9)


@pytest.mark.parametrize(
    ("prepared", "dt", "rows"),
    [
        (lambda f: f.set_axis(2 * np.arange(len(f))), DT, 100),
        (lambda f: f.set_axis(["a", "b"], axis=1).assign(time=DT * np.arange(len(f))), DT, 1),
        (lambda f: f.set_axis(pd.bdate_range("2020", periods=len(f))), 120_960, 5),
        (lambda f: f[[1, 0]], DT, 100),
    ],
    ids=["strided", "single rows", "business days", "shuffled numbers"],
)
def test_a_tracker_reads_a_frame_as_track_does(prepared, dt, rows, rng):
    frame = prepared(pd.DataFrame(ambient(rng, 1200, [2.0], 0.03, [[1, 0.3]])))
    tracker = Tracker(dt=dt, window=600 * dt)
    for start in range(0, len(frame), rows):
        assert not len(tracker.update(frame.iloc[start : start + rows]))
    found, expected = tracker.pending(), track(frame, dt=dt, window=600 * dt)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    shapes = (tracks.operators[-1].spectrum().atoms[0].sensor_shape for tracks in (found, expected))
    assert_allclose(*shapes)


def test_a_tracker_refuses_a_counter_as_a_channel_and_a_row_as_a_series(rng):
    frame = pd.DataFrame({"a": rng.normal(size=3000), "time_ms": 20 * np.arange(3000)})
    with pytest.raises(ValueError, match="'time_ms' of the chunks looks like a clock"):
        Tracker(dt=DT, window=600 * DT).update(frame)
    with pytest.raises(TypeError, match="double brackets"):
        Tracker(dt=DT, window=600 * DT).update(frame.iloc[0])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_signal_may_die_away_past_the_smallest_square():
    x = np.exp((-0.005 + 1j) * np.arange(2000)).real
    x[1000:] *= 4e-160
    found = track(x, dt=1, window=200, overlap=0)
    assert_allclose(
        found.operators[0].spectrum().eigenvalues, [-0.005 + 1j, -0.005 - 1j], atol=1e-6
    )


def test_a_constant_stretch_has_no_mode_even_without_centring():
    still = ks.Recording(np.full((200, 2), 3.0), 1)
    assert fit_or_none(ks.ReducedRank(2, center=False), still) is None
