"""Calendars, jitter, restarts and uneven times."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import koopspace as ks
from tests.data.records import (
    FIT,
    REGRESSION,
    TIMES,
    assert_same_operator,
    assert_two_tones,
    two_tones,
)

DAY = 86_400
MONTH = 365.25 / 12 * DAY
CYCLE = np.cos(np.arange(240)[:, None] * np.pi / 6 + [0, 1])


def dates(frequency, **options):
    return pd.date_range("2001-01-01", periods=240, freq=frequency, **options)


@pytest.mark.parametrize(
    ("index", "step"),
    [
        (pd.period_range("2001-01", periods=240, freq="M"), MONTH),
        (pd.period_range("2001-01", periods=240, freq="Q"), 3 * MONTH),
        (dates("MS"), MONTH),
        (dates("ME", tz="America/New_York"), MONTH),
        (dates("BME"), MONTH),
        (dates("MS").date, MONTH),
        (dates("QS"), 3 * MONTH),
        (dates("YS"), 12 * MONTH),
        (dates("30D"), 30 * DAY),
        (dates("B"), 7 * DAY / 5),
        (dates("B", tz="Europe/Paris"), 7 * DAY / 5),
        (dates("D", tz="Europe/Paris"), DAY),
        (dates("W", tz="Europe/Paris"), 7 * DAY),
        (dates("h", tz="Europe/Paris"), 3600),
    ],
)
def test_a_calendar_has_its_mean_step_with_or_without_missing_rows(index, step):
    frame = pd.DataFrame(CYCLE, index)
    for held, runs in (frame, 1), (frame.drop(frame.index[100:103]), 2):
        recording = ks.Recording(held)
        assert (recording.dt, len(recording.trials)) == (step, runs)
        assert ks.ReducedRank(2)(held).spectrum().frequencies.max() == pytest.approx(
            1 / (12 * step)
        )


def test_a_column_of_dates_is_a_calendar_too():
    for column in dates("MS").date, dates("MS").to_period():
        assert ks.Recording(pd.DataFrame({"month": column, "x": CYCLE[:, 0]})).dt == MONTH
    assert (
        ks.Recording(pl.DataFrame({"month": list(dates("MS").date), "x": CYCLE[:, 0]})).dt == MONTH
    )


@pytest.mark.parametrize(("frequency", "step"), [("YS", 12 * MONTH), ("100D", 100 * DAY)])
def test_nanoseconds_may_span_more_than_an_integer_holds(frequency, step):
    index = pd.date_range("1700", "2020", freq=frequency, unit="s").as_unit("ns")
    assert ks.Recording(pd.Series(np.cos(np.arange(len(index))), index)).dt == step


def test_jitter_is_read_as_the_bare_array(rng):
    times = np.arange(4000) * 0.005
    x, stamps = two_tones(times), times + rng.uniform(-80e-6, 80e-6, len(times))
    for index in stamps, pd.to_datetime(1.7e9 + stamps, unit="s"):
        assert_same_operator(FIT(pd.DataFrame(x, index)), FIT(x, dt=0.005))
        holed = pd.DataFrame(x, index).drop(index[1500:1600])
        assert_same_operator(REGRESSION(holed), REGRESSION([x[:1500], x[1600:]], dt=0.005))


def test_a_clock_may_start_again_off_its_grid():
    times = TIMES + np.repeat([0, 0.5437, 3.2511], [700, 700, 600])
    recording = ks.Recording(x := two_tones(times), times=times)
    assert_same_operator(REGRESSION(recording), REGRESSION(np.split(x, [700, 1400]), dt=0.01))
    assert_allclose(recording.observed[0][0], times, atol=1e-9)


def test_uneven_times_are_kept_as_they_are_and_put_on_a_grid(rng):
    times = np.cumsum(rng.uniform(0.02, 0.08, 400))
    recording = ks.Recording(x := two_tones(times), times=times, inputs=3 * times)
    ((found, values),), (run,) = recording.observed, recording.trials
    assert_allclose(found, times - times[0], atol=1e-12)
    assert_array_equal(values, x)
    assert 0.05 <= recording.dt <= 0.065
    grid = times[0] + (run.offset + np.arange(len(run))) * recording.dt
    assert grid[-1] == pytest.approx(times[-1])
    assert_allclose(run.inputs()[:, 0], 3 * grid)
    assert_two_tones(FIT.fit(recording), within=0.02)
    assert ks.Recording(x, 0.05, times).dt == 0.05
    with pytest.raises(ks.InvalidValueError, match=f"dt=50 contradicts .* about {recording.dt}"):
        ks.Recording(x, 50, times)


def test_a_row_of_the_grid_is_the_mean_of_the_interpolant_over_its_cell(rng):
    times = np.cumsum(rng.uniform(0.1, 1.9, 60))
    x = rng.normal(size=60) + 1j * rng.normal(size=60)
    (run,) = ks.Recording(x, 2, times).trials
    cells = times[0] + 2 * (run.offset + np.arange(len(run))[:, None]) + np.linspace(-1, 1, 4001)
    means = np.trapezoid(np.interp(cells, times, x), dx=1 / 4000)
    assert_allclose(run.samples()[1:-1, 0], means[1:-1], atol=1e-5)
    assert run.samples()[-1, 0] == pytest.approx(x[-1])


@pytest.mark.parametrize("is_uneven", [False, True])
def test_the_overlap_is_how_far_one_sample_reaches(rng, is_uneven):
    times = np.cumsum(rng.uniform(0.5, 2.5, 200) if is_uneven else rng.choice([1.0, 1, 2, 3], 200))
    recording = ks.Recording(np.eye(200), times=times, keep_glitches=True)
    reached = np.count_nonzero(np.abs(recording.trials[0].samples()) > 1e-9, axis=0)
    assert recording.overlap == reached.max() - 1 > 0


def test_steps_that_grow_a_hundredfold_stay_one_run_and_a_pause_ends_it(rng):
    times = np.cumsum(np.geomspace(8, 1000, 3000) * rng.uniform(0.7, 1.3, 3000))
    assert len(ks.Recording(np.sin(times / 5000), times=times).trials) == 1
    times[2000:] += 1e6
    recording = ks.Recording(np.sin(times / 5000), times=times)
    assert len(recording.trials) == 2
    assert recording.dt == pytest.approx((np.ptp(times) - 1e6) / 2999, rel=0.05)


def test_the_ice_core_keeps_its_old_half(public_data):
    climate = public_data("Climate")
    ages, deuterium = climate["edc_age_yr"], climate["edc_deuterium"]
    with pytest.raises(ks.InvalidValueError, match=r"reverse the rows, and negate .* ages"):
        ks.Recording(deuterium[::-1], times=ages[::-1])
    recording = ks.Recording(deuterium[::-1], times=-ages[::-1])
    assert recording.left_out == 3
    assert len(recording.trials[0]) * recording.dt == pytest.approx(np.ptp(ages), rel=0.001)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ([0.0, 1, 1, 2], "from 1.0 to 1.0 at row 1"),
        ([0.0, 1, np.nan, 3], "is missing in row 2"),
        (pd.to_datetime(["2001", "2002", None, "2004"]), "is missing in row 2"),
        ([3.0, 2, 1, 0], "reverse the rows"),
        ([0, 10, 27, 61], "could be row numbers or times"),
    ],
)
def test_a_bad_clock_is_named(index, message):
    with pytest.raises(ks.InvalidValueError, match=message):
        ks.Recording(pd.Series([1.0, 2, 4, 3], index))
