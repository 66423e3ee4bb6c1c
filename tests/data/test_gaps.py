"""Gaps and glitches cost only the windows that touch them."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import koopspace as ks
from koopspace import learn
from tests.data.records import (
    FIT,
    REGRESSION,
    TIMES,
    assert_same_operator,
    assert_two_tones,
    two_tones,
)
from tests.estimators.reference import assert_within_errors

X = two_tones()


def holed(rows, value=np.nan):
    x = X.copy()
    x[rows, 1] = value
    return x


def test_clean_data_is_one_run_that_is_not_copied():
    recording = ks.Recording(X, 0.01)
    assert (recording.observed, recording.overlap, recording.left_out) == (None, 0, 0)
    assert np.shares_memory(recording.trials[0].samples(), X)
    assert recording.bridged() is recording


def test_a_model_says_how_many_samples_it_left_out():
    rows = [0, *range(700, 750), 780, 1999]
    nulls = pl.DataFrame(holed(rows)).fill_nan(None)
    for held in holed(rows), np.ma.masked_equal(holed(rows, 7), 7), nulls:
        assert_two_tones(FIT.fit(held, dt=0.01))
        model = REGRESSION.fit(held, dt=0.01)
        assert_same_operator(model.operator, REGRESSION([X[1:700], X[781:1999]], dt=0.01))
        assert model.left_out == 53 + 30  # the run from 750 to 780 holds no window
        assert "83 samples left out" in str(model)
    ((times, values),) = ks.Recording(holed(rows), 0.01).observed
    assert_allclose(times, np.delete(TIMES, rows))
    assert_array_equal(values, np.delete(X, rows, axis=0))


def test_frequent_holes_are_bridged_on_the_grid_of_the_recording(rng):
    rows = 1 + np.flatnonzero(rng.random(1998) < 0.2)
    recording, kept = ks.Recording(holed(rows), 0.01), np.delete(np.arange(2000), rows)
    run = recording.trials[0]
    assert len(run) > 1000
    assert_allclose(run.samples()[:, 0], np.interp(np.arange(len(run)), kept, X[kept, 0]))
    assert recording.unbridged().overlap == 0 < recording.overlap
    assert_two_tones(FIT.fit(recording))


def test_a_fit_bridges_holes_that_leave_no_room_for_its_window():
    recording = ks.Recording(holed(slice(140, None, 140)), 0.01)
    assert recording.overlap == 0
    assert_two_tones(ks.ReducedRank(4, features=ks.Delay(2.0, max_frequency=3)).fit(recording))


def test_a_forecast_starts_from_the_end_of_a_history_with_gaps():
    model = FIT.fit(X, dt=0.01)
    expected = model.forecast(X, steps=50)
    assert_allclose(model.forecast(holed(slice(500, 900)), steps=50), expected)
    assert_allclose(model.forecast(holed([1950, 1980]), steps=50), expected, atol=0.002)
    with pytest.raises(ks.InvalidValueError, match="ends in a gap"):
        model.forecast(holed(-1), steps=1)
    with pytest.raises(ks.InvalidValueError, match="50 samples in a row"):
        model.forecast(holed(slice(1800, 1950)), steps=1)
    with pytest.raises(ks.InvalidValueError, match="states has gaps"):
        model.eigenfunctions(holed(500))


def test_infinity_is_refused_wherever_it_is():
    for row in range(40):
        for rest in np.cos(np.arange(40)), np.arange(40) // 30 * np.arange(40.0):
            with pytest.raises(ks.InvalidValueError, match=f"got inf at sample {row} "):
                ks.Recording(np.where(np.arange(40) == row, np.inf, rest), 1)


def test_an_estimator_from_elsewhere_gets_only_recorded_samples(rng):
    def counting(trials, *, dt):
        return ks.Operator.from_matrix([[sum(map(len, trials))]], dt=dt)

    rows = np.flatnonzero(rng.random(2000) < 0.2)
    assert ks.fit_many(counting, [holed(rows)], dt=1)[0].trace() == pytest.approx(2000 - len(rows))


def test_a_dead_channel_is_named():
    with pytest.raises(ks.InvalidValueError, match=r"NaN throughout the channels \(u\)"):
        FIT(pd.DataFrame(holed(slice(None)), columns=["v", "u"]), dt=0.01)


def test_a_memory_map_with_gaps_is_read_a_stretch_at_a_time(tmp_path, rng):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (10**6, 4))
    x[:] = rng.normal(size=x.shape)
    x[1000::100_000] = np.nan
    tracemalloc.start()
    recording = ks.Recording(x, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(recording.trials) == 11
    assert peak < x.nbytes / 5


@pytest.mark.parametrize("kind", [float, np.float32, complex])
def test_glitches_are_gaps_with_a_warning_that_gives_their_rows(kind):
    x = holed([300, 306, 1500], [40, -1e6, 3]).astype(kind) * (1j if kind is complex else 1)
    with pytest.warns(ks.GlitchWarning, match=r"3 lone samples .* rows \(300, 306, 1500\)"):
        operator = FIT(x, dt=0.01)
    assert ks.Recording(x, 0.01, keep_glitches=True).left_out == 0
    x[[300, 306, 1500]] = np.nan
    assert_same_operator(operator, FIT(x, dt=0.01))


def test_a_collection_warns_of_glitches_once():
    series = [X, holed(300, 40), holed(400, 40)]
    for fit in (
        lambda: ks.fit_many(FIT, series, dt=0.01),
        lambda: learn.OperatorTransformer(FIT, dt=0.01).fit_transform(series),
        lambda: ks.ReducedRank.from_data(series, dt=0.01),
    ):
        with pytest.warns(ks.GlitchWarning, match=r"2 of 3 series.*\(300\)") as caught:
            fit()
        assert len(caught) == 1


def heartbeat(rate, rng):
    """P, Q, R, S and T waves, whose R is 25 ms wide at half its height."""
    phase = np.arange(60 * rate) / rate % 0.83
    waves = [(0.15, 0.2, 0.025), (-0.1, 0.33, 0.01), (1, 0.36, 0.0106), (-0.2, 0.39, 0.01)]
    beat = sum(
        a * np.exp(-0.5 * ((phase - at) / w) ** 2) for a, at, w in [*waves, (0.3, 0.6, 0.04)]
    )
    return beat + 0.005 * rng.normal(size=len(beat))


def test_sharp_signals_are_left_alone(rng):
    steps, quiet = np.arange(2000), 1e-3 * rng.normal(size=2000)
    since = np.maximum(steps - 200, 0)
    signals = [
        *(heartbeat(rate, rng) for rate in (30, 50, 128, 500)),
        *((steps >= 200) * pole**since + quiet for pole in (0.99, 0.5, -0.9, 0.9j, 0.2)),
        (steps % 100 == 50) + quiet,
        (steps == 700).astype(float),
        rng.poisson(0.01, 2000),
        np.sign(np.sin(steps / 30)) + quiet,
        rng.normal(size=(100_000, 4)),
        rng.laplace(size=(100_000, 4)),
    ]
    assert [ks.Recording(x, 1).left_out for x in signals] == [0] * len(signals)


def test_the_eye_state_record_has_the_modes_of_the_cleaned_one(public_data):
    x, rows = public_data("EyeStateEEG")["X"], [898, 10386, 11509, 13179]
    estimator = ks.ReducedRank(6, features=ks.Delay(0.5, max_frequency=20))
    cleaned = x.copy()
    cleaned[rows] = np.nan
    with pytest.warns(ks.GlitchWarning, match=r"rows \(898, 10386, 11509, 13179\)"):
        operator = estimator(x, dt=1 / 128)
    assert_same_operator(operator, estimator(cleaned, dt=1 / 128))


@pytest.mark.parametrize("diffusion", [0, 1])
@pytest.mark.parametrize("as_counts", [False, True])
def test_clipped_samples_are_left_out_and_add_no_mode(diffusion, as_counts):
    system = ks.datasets.Oscillators([2, 5], decay_rates=0.3, diffusion=diffusion, channels=2)
    x = system.sample(100 if diffusion else 10, dt=0.02, noise=0.02)
    x = (1000 * x).astype(np.int16) if as_counts else x
    low, high = np.quantile(x, [0.03, 0.97], method="lower")
    clipped = x.clip(low, high)
    with pytest.warns(ks.errors.GlitchWarning, match="seem clipped"):
        model = ks.ReducedRank.from_data([clipped], dt=0.02).fit(clipped, dt=0.02)
    assert model.left_out == ((x <= low) | (x >= high)).any(axis=1).sum()
    assert_within_errors(model, system.eigenvalues())
    trusted = ks.Recording(clipped, 0.02, keep_glitches=True)
    assert len(ks.ReducedRank(features=ks.Delay(0.5)).fit(trusted).eigenvalues) > 4


@pytest.mark.parametrize(
    "values",
    [
        np.cos(2 * np.pi * np.arange(2000) / 50),
        np.cos(2 * np.pi * np.arange(2000) / 50).astype(np.float32),
        np.round(20 * np.cos(np.arange(2000) / 30)),
        np.round(20.49 * np.cos(np.arange(2000) / 30)),
        np.arange(2000) % 50 < 5,
        np.arange(2000) % 50,
        np.random.default_rng(0).poisson(3, 2000),
        np.maximum(np.cos(np.arange(2000) / 7), 0),
        np.repeat(np.random.default_rng(0).normal(size=100), 20),
        np.column_stack([1 - 0.5 ** np.arange(200), 2 + 0.4 ** np.arange(200)]),
        np.append(np.zeros(400), np.random.default_rng(0).normal(5, 1, 1600))[:, None]
        + [0, 1] * np.sin(np.arange(2000))[:, None],  # a pump that starts late
        np.random.default_rng(0).normal(0, 30, (2000, 500)).round(),  # ties by chance
    ],
)
def test_a_repeated_value_is_not_always_a_stuck_sensor(values):
    recording = ks.Recording(values, 1)
    assert recording.unstuck() is recording


@pytest.mark.parametrize("mode", ["edge", "constant"])
@pytest.mark.parametrize("pads", [(0, 300), (40, 0), (200, 5000)])
def test_padding_is_left_out(mode, pads):
    x = ks.datasets.Oscillators([2, 5], decay_rates=1, diffusion=1).sample(4, dt=0.02, noise=0.05)
    fit = ks.ReducedRank(features=ks.Delay(0.3))
    with pytest.warns(ks.errors.GlitchWarning, match="frozen as in padding"):
        model = fit.fit(np.pad(x, [pads, (0, 0)], mode), dt=0.02)
    # The sample that is repeated goes with its copies.
    start, stop = (int(mode == "edge" and pad > 0) for pad in pads)
    assert model.left_out == sum(pads) + start + stop
    assert_same_operator(model.operator, fit(x[start : len(x) - stop], dt=0.02))


@pytest.mark.parametrize("noise", [0, 0.15])
@pytest.mark.parametrize(
    "stored",
    [
        lambda counts: (counts + 30_000).astype(np.uint16),
        lambda counts: (3.05e-4 * counts + 0.7).astype(np.float32),
        lambda counts: np.pad(counts, [(0, 50), (0, 0)], constant_values=np.nan),
    ],
    ids=["counts", "volts", "padded"],
)
def test_a_ring_down_that_ends_below_the_last_digit_has_no_further_modes(stored, noise, rng):
    poles = np.array([-0.02 + 0.4j, -0.03 + 1.3j])
    x = 300 * (np.exp(np.arange(2000)[:, None] * poles) @ [[1, 0.5j], [0.7, -1]]).real
    x = stored(np.round(x + rng.normal(0, noise, x.shape)))
    with pytest.warns(ks.errors.GlitchWarning, match="last digit"):
        model = ks.ReducedRank.from_data([x], dt=1).fit(x, dt=1)
    assert_allclose(np.sort(model.eigenvalues), np.sort([*poles, *poles.conj()]), atol=2e-4)


def test_a_last_stay_among_many_is_no_decay(rng):
    x = np.repeat([*rng.integers(0, 6, 30), 2], [*rng.integers(10, 80, 30), 200])
    assert ks.Recording(x, 1).unstuck().left_out == 0


@pytest.mark.parametrize("window", [None, 0.6])
def test_a_tone_that_is_clipped_in_every_cycle_is_still_fitted(window, rng):
    x = np.minimum(
        np.sin(2 * np.pi * 2.13 * np.arange(2000) / 100) + rng.normal(0, 0.01, 2000), 0.8
    )
    chosen = ks.ReducedRank.from_data([x], dt=0.01)
    fit = ks.ReducedRank(2, features=ks.Delay(window)) if window else chosen
    with pytest.warns(ks.errors.GlitchWarning, match="kept" if window else "left out"):
        assert_allclose(fit(x, dt=0.01).spectrum().frequencies, [2.13, -2.13], atol=1e-3)


@pytest.mark.filterwarnings("ignore::koopspace.errors.GlitchWarning")
def test_heavy_clipping_of_an_oversampled_channel_adds_no_damping():
    system = ks.datasets.Oscillators([2], decay_rates=0.5, diffusion=1, channels=1)
    x = system.sample(60, dt=0.002, noise=0.01)
    fit, limit = ks.ReducedRank(2, features=ks.Delay(0.3)), 1.3 * x.std()
    whole, clipped = (fit(y, dt=0.002).spectrum().decay_rates for y in (x, x.clip(-limit, limit)))
    assert_allclose(clipped, whole, rtol=0.15)
