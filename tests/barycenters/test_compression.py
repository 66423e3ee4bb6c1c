import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace.datasets import VanDerPol
from tests.barycenters.helpers import objective
from tests.systems import step


@pytest.fixture(scope="module")
def systems():
    fit = ks.ReducedRank(4, kernel=ks.GaussianKernel(1.5))
    return [fit(VanDerPol(mu).sample(20, dt=0.1), dt=0.1) for mu in (0.3, 0.8, 1.3)]


@pytest.mark.parametrize("metric", [ks.SGOT(p=2, q=2), ks.SGOT()], ids=["default", "paper"])
def test_the_cost_of_compression_is_what_the_metric_measures(systems, metric):
    mean = ks.barycenter(systems, [1, 2, 1], metric=metric)
    small = ks.compress(mean, points=12)
    modes = small.operator.spectrum()
    assert small.operator.is_real
    assert small.points.shape == (12, 2)
    assert np.array_equal(modes.right.points, small.points)
    assert np.array_equal(modes.left.points, small.points)
    # An inner product sums kernel values of up to 1, times coefficients in the hundreds.
    terms = np.outer(*(np.abs(side.array).sum(axis=0) for side in (modes.left, modes.right)))
    assert_allclose(modes.left.inner(modes.right), np.eye(4), atol=4 * np.spacing(1) * terms.max())
    assert_allclose(small.objective, objective(small.operator, systems, [1, 2, 1], metric))
    assert_allclose(small.excess, small.objective - mean.objective)
    assert small.distance == metric(small.operator, mean.operator) > 0


def test_more_points_and_moving_them_both_lower_the_cost(systems):
    mean = ks.barycenter(systems)
    few, more, plenty = (ks.compress(mean, points=m).excess for m in (8, 20, 10_000))
    assert few > more > plenty > -1e-9
    assert plenty < 1e-6
    assert more < 0.5 * ks.compress(mean, points=20, moves=0).excess


def test_what_cannot_be_compressed_is_refused(systems):
    with pytest.raises(ks.InvalidValueError, match="points must be at least 4"):
        ks.compress(ks.barycenter(systems), points=3)
    with pytest.raises(ks.InvalidValueError, match="no points to compress"):
        ks.compress(ks.barycenter([step([[0.5]])]), points=3)
    with pytest.raises(ks.InvalidTypeError, match="mean must be of type Barycenter"):
        ks.compress(systems[0], points=8)
