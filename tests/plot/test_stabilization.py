import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace import plot
from koopspace.estimators import stabilization

SYSTEM = ks.datasets.Oscillators([2.0, 5.0], decay_rates=0.2, diffusion=1.0, channels=2)
X = SYSTEM.sample(400, dt=0.05, noise=0.3)


def test_true_modes_are_stable_at_every_order_and_lag_and_others_are_not():
    found = stabilization(X, dt=0.05, max_order=24, lags=[0.05, 0.25])
    is_true = np.abs(found.eigenvalues[:, None] - SYSTEM.eigenvalues()).min(axis=1) < 0.1
    assert np.count_nonzero(is_true & (found.orders >= 6)) == 2 * 19 * 2
    assert found.is_stable[is_true & (found.orders >= 6)].mean() > 0.95
    assert found.is_stable[~is_true].mean() < 0.2
    assert_allclose(np.unique(found.lags), [0.05, 0.25])
    assert_allclose(np.sort(found.supported.imag) / (2 * np.pi), [2, 5], atol=0.01)


def test_the_power_integrates_to_the_variance_of_the_scaled_channels():
    found = stabilization([X[:5000] * [1, 1e4], X[5000:] * [1, 1e4]], dt=0.05, max_order=4)
    assert np.trapezoid(found.power, found.frequencies) == pytest.approx(2, rel=0.15)
    assert abs(found.frequencies[found.power.argmax()] - 3.5) == pytest.approx(1.5, abs=0.05)


def test_the_diagram_marks_the_kept_modes_over_the_spectrum():
    ax = plot.stabilization(X, dt=0.05)
    drawn = {collection.get_label(): collection for collection in ax.collections}
    assert list(drawn) == ["power", "not stable", "lag 0.05 s", "lag 0.1 s", "lag 0.2 s", "kept"]
    assert_allclose(sorted(line[0, 0] for line in drawn["kept"].get_segments()), [2, 5], atol=0.01)


@pytest.mark.parametrize(
    "x",
    [np.cos(np.arange(50.0)), np.exp(0.5j * np.arange(50)), np.random.default_rng(0).random(300)],
    ids=["clean", "complex", "noise"],
)
def test_odd_recordings_are_drawn(x):
    assert plot.stabilization(x, dt=1).has_data()
