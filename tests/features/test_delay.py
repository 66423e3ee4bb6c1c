import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad

import koopspace as ks


def cosine(order, window):
    return lambda s: np.sqrt((2 if order else 1) / window) * np.cos(np.pi * order * s / window)


def test_raw_rows_hold_the_last_samples_oldest_first():
    x = np.arange(10).reshape(5, 2)
    assert_array_equal(ks.Delay(0.3)(x, dt=0.1), [range(6), range(2, 8), range(4, 10)])


@pytest.mark.parametrize(("window", "length"), [(0.1, 30), (0.137, 30), (1.234, 200), (1.5, 3000)])
def test_each_sample_is_weighted_by_the_integral_over_its_cell(window, length, rng):
    delay, dt = ks.Delay.with_cosines(window, 5), 0.01
    x = rng.normal(size=(length, 2)) + 1j * rng.normal(size=(length, 2))
    ages = range(delay.memory(dt=dt) + 1)
    weights = [
        [quad(cosine(k, window), age * dt, min(window, (age + 1) * dt))[0] for age in ages]
        for k in range(5)
    ]
    expected = [(weights @ x[now - np.array(ages)]).ravel() for now in range(ages[-1], length)]
    assert_allclose(delay(x, dt=dt), expected, atol=1e-12)


@pytest.mark.parametrize("rate", [44.1, 300, 2000])
def test_coefficients_converge_to_those_of_the_continuous_signal(rate):
    delay, dt = ks.Delay(1.0, max_frequency=3.0), 1 / rate
    times = np.arange(round(2 * rate)) * dt
    now = times[-1] + dt / 2  # a sample stands for the cell around it
    exact = [
        quad(lambda s, k=k: np.sin(7 * (now - s)) * cosine(k, 1)(s), 0, 1)[0] for k in range(8)
    ]
    assert_allclose(delay(np.sin(7 * times), dt=dt)[-1], exact, atol=20 * dt**2)


def test_cosines_above_the_nyquist_frequency_are_zero_and_lose_nothing(rng):
    x = rng.normal(size=(20, 1))
    rows, raw = ks.Delay(1.0, max_frequency=10.0)(x, dt=0.25), ks.Delay(1.0)(x, dt=0.25)
    assert rows.shape == (17, 22)
    assert not rows[:, 4:].any()
    assert_allclose(rows @ np.linalg.lstsq(rows, raw)[0], raw, atol=1e-12)


def test_the_number_of_cosines_is_not_moved_by_rounding(rng):
    assert ks.Delay(0.07, max_frequency=100).cosines == 16  # 2 · 0.07 · 100 rounds above 14
    assert ks.Delay(1.0, max_frequency=3.001).cosines == 9
    assert ks.Delay(0.07, max_frequency=100).memory(dt=0.01) == 6
    for window in rng.lognormal(0, 3, 200):
        assert ks.Delay.with_cosines(window, 8).cosines == 8


def test_only_cosines_share_a_space_across_rates():
    band, raw = ks.Delay(1.0, max_frequency=3.0), ks.Delay(1.0)
    assert band.space(2, dt=0.01) == band.space(2, dt=1 / 300)
    assert band.space(2, dt=0.01).dim == 16
    assert raw.space(2, dt=0.01) != ks.Delay(2.0).space(2, dt=0.02)
    assert ks.Delay(3 * 0.1).space(1, dt=0.1) == ks.Delay(0.31).space(1, dt=0.1)


def test_energies_are_those_of_the_features_and_of_the_windows(rng):
    delay, x = ks.Delay.with_cosines(0.55, 4), 100 + rng.normal(size=(40, 2)).cumsum(axis=0)
    rows, cells = delay(x, dt=0.1), np.repeat([0.05, 0.1, 0.1, 0.1, 0.1, 0.1], 2)
    expected = rows.var(axis=0).sum(), ks.Delay(0.6)(x, dt=0.1).var(axis=0) @ cells
    assert_allclose(delay.energies(x, rows, dt=0.1), np.multiply(expected, len(rows)))


def test_a_delay_is_a_value():
    delay = ks.Delay(1, max_frequency=3)
    assert eval(repr(delay), {"Delay": ks.Delay}) == pickle.loads(pickle.dumps(delay)) == delay


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ks.Delay(0), "window must be positive"),
        (lambda: ks.Delay(1, max_frequency=np.nan), "max_frequency must be finite"),
        (lambda: ks.Delay.with_cosines(1, 2), "cosines must be at least 3"),
        (lambda: ks.Delay(500, max_frequency=100), "100,002 cosines"),
        (lambda: ks.Delay(0.01)(np.ones(9), dt=1), "holds no sample"),
        (lambda: ks.Delay(10)(np.ones(9), dt=1), "spans 10 samples.* has 9"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ks.InvalidValueError, match=message):
        call()


@pytest.mark.parametrize("delay", [ks.Delay(0.9), ks.Delay(0.1), ks.Delay(0.955, max_frequency=7)])
@pytest.mark.parametrize("unit", [1, 1 + 2j])
@pytest.mark.parametrize("block", [200, 2**19])
def test_combinations_and_blocks_of_cosines_change_no_feature(delay, unit, block, rng, monkeypatch):
    series = rng.normal(size=(1000, 2)) * unit
    rows = delay(series, dt=0.01)
    monkeypatch.setattr("koopspace.features._cosines._BLOCK_ENTRIES", block)
    assert_allclose(delay(series, dt=0.01), rows, atol=1e-12)
    assert_allclose(delay(series[: delay.memory(dt=0.01) + 1], dt=0.01), rows[:1], atol=1e-12)
    weights = rng.normal(size=(rows.shape[1], 3))
    assert_allclose(delay.combination(weights, dt=0.01)(series), rows @ weights, atol=1e-11)
