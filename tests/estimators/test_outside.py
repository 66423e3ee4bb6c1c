"""An estimator written with public names only gets features, lags, trials, `fit` and forecasts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from tests.estimators.reference import assert_eigenvalues, oscillating, tones


class TotalLeastSquares(ks.Regressor):
    def regress(self, transitions, space):
        axes = np.linalg.svd(np.hstack(transitions.arrays(center=self.center)), False).Vh
        step = np.linalg.solve(*np.hsplit(axes[: space.dim], 2))
        return ks.Estimate(ks.Operator.from_matrix(step, dt=transitions.step, space=space))


def test_a_regressor_writes_one_method():
    x, estimator = tones([0.5], dt=0.1) + 3, TotalLeastSquares(features=ks.Delay(0.2), lag=0.3)
    model = estimator.fit([x[:70], x[90:150]], dt=0.1)
    assert_eigenvalues(model.operator, oscillating(0.5), 1e-9)
    assert model.operator.space == ks.Delay(0.2).space(1, dt=0.1)
    assert_allclose(model.forecast(x[:100], steps=5)[:, 0], x[102:117:3], atol=1e-9)
    assert np.abs(model.standard_errors).max() < 1e-9
    assert [op.dt for op in ks.fit_many(estimator, [x, x], dt=0.1)] == [pytest.approx(0.3)] * 2
    assert repr(estimator) == "TotalLeastSquares(features=Delay(0.2), lag=0.3)"


def test_a_regressor_may_give_its_own_errors_and_is_told_of_a_wrong_result():
    half = ks.Operator.from_matrix([[0.5]], dt=1)

    def returning(result):
        return type("Fixed", (ks.Regressor,), {"regress": lambda *_: result})()

    model = returning(ks.Estimate(half, standard_errors=[0.25])).fit([8, 4, 2, 1], dt=1)
    assert model.standard_errors.tolist() == [0.25]
    with pytest.raises(ks.InvalidTypeError, match=r"Fixed\.regress must be of type Estimate"):
        returning(half)([8, 4, 2, 1], dt=1)
    with pytest.raises(ks.InvalidValueError, match="amplitudes has 2 entries, and needs 1"):
        ks.Estimate(half, amplitudes=[1, 2])
