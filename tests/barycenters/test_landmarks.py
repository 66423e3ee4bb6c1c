import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace.datasets import VanDerPol
from tests.barycenters.helpers import family, objective

GAUSSIAN = ks.GaussianKernel(1.5)


def oscillators(count, kernel=GAUSSIAN, rank=4):
    fit = ks.ReducedRank(rank, kernel=kernel, debias=False)
    return [
        fit(VanDerPol(mu).sample(8, dt=0.1, noise=0.02, rng=seed), dt=0.1)
        for seed, mu in enumerate(np.linspace(0.3, 0.8, count))
    ]


@pytest.fixture(scope="module")
def systems():
    return oscillators(16)


def points_of(mean):
    return mean.operator.spectrum().right.points


@pytest.mark.parametrize("error", [0.1, 0.01])
def test_the_landmarks_hold_every_eigenvector_within_the_error(systems, error):
    points = points_of(ks.barycenter(systems, span_error=error))
    assert len(points) < 100
    for system in systems:
        for vectors in system.spectrum().right, system.spectrum().left:
            values = vectors.values(points)
            held = np.sum(values.conj() * np.linalg.solve(GAUSSIAN(points, points), values), 0)
            assert (1 - held.real / vectors.norms() ** 2).max() <= error**2


@pytest.mark.parametrize("error", [0.1, 0.01])
@pytest.mark.parametrize("options", [{}, {"rank": 2}, {"restarts": 1}], ids=str)
def test_the_objective_is_exact_and_within_the_squared_error(systems, error, options):
    full, mean = (ks.barycenter(systems, span_error=e, **options) for e in (None, error))
    assert mean.converged
    assert mean.operator.is_real
    assert_allclose(mean.objective, objective(mean.operator, systems, np.ones(16), mean.metric))
    assert 0 < mean.objective - full.objective < error**2


def test_a_start_that_is_filled_up_stays_on_the_landmarks(systems):
    mean = ks.barycenter(systems, rank=4, init=oscillators(1, rank=2)[0], span_error=0.1)
    modes = mean.operator.spectrum()
    assert len(points_of(mean)) < 100
    assert_allclose(modes.left.inner(modes.right), np.eye(4), atol=1e-8)
    assert_allclose(mean.objective, objective(mean.operator, systems, np.ones(16), mean.metric))


def test_the_order_of_the_systems_does_not_matter(systems):
    one, other = (ks.barycenter(some, span_error=0.1) for some in (systems, systems[::-1]))
    assert np.array_equal(points_of(one), points_of(other))
    assert one.objective == other.objective


def test_kernel_evaluations_grow_linearly():
    entries = []

    @attrs.frozen
    class Counted(ks.Kernel):
        def __call__(self, x, y):
            entries.append(len(x) * len(y))
            return GAUSSIAN(x, y)

    def work(systems):
        entries.clear()
        ks.barycenter(systems, span_error=0.1)
        return sum(entries)

    many = [system.spectrum() for system in oscillators(48, Counted())]
    assert work(many) < 5 * work(many[::4])


def test_the_mean_is_exact_where_landmarks_would_not_be_fewer(systems, rng):
    for some, error in (systems[:2], 1e-3), (systems, 1e-12), (family(rng, 6, 4, 3), 0.1):
        assert ks.barycenter(some, span_error=error).objective == ks.barycenter(some).objective


@pytest.mark.parametrize("error", [0, -1, 0.5, np.nan])
def test_an_error_out_of_range_is_refused(systems, error):
    with pytest.raises(ks.InvalidValueError, match="span_error must be"):
        ks.barycenter(systems, span_error=error)
