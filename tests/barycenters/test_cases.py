"""Means of collections as they come: of mixed ranks, with weights, and under awkward costs."""

import warnings

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace import testing as kt
from koopspace.learn import KMeans, NearestBarycenter
from tests.barycenters.helpers import family
from tests.systems import flow, spiral


def tones(hertz, dim=None):
    """Each tone in a plane of its own."""
    step = scipy.linalg.expm(0.05 * scipy.linalg.block_diag(*map(spiral, hertz)))
    basis = np.eye(dim or len(step), len(step))
    return ks.Operator.from_factors(basis @ step, basis, dt=0.05)


def distance_to_each(hertz, operator):
    return np.abs(np.subtract.outer(hertz, operator.spectrum().frequencies)).min(axis=1)


MEANS = {
    "barycenter": lambda systems: ks.barycenter(systems).operator,
    "KMeans": lambda systems: KMeans(1).fit(systems).centers_[0],
    "NearestBarycenter": lambda s: NearestBarycenter().fit(s, [0] * len(s)).centers_[0],
}


@pytest.mark.parametrize("mean", MEANS.values(), ids=MEANS)
def test_an_extra_mode_in_some_fits_moves_no_other(mean, rng):
    time = np.arange(600) * 0.05
    signal = np.sin(2 * np.pi * 0.5 * time) + np.sin(2 * np.pi * 1.2 * time)
    records = [signal + extra * np.exp(-0.1 * time) for extra in (0, 0, 0, 2, 2, 2)]
    fit = ks.ReducedRank(features=ks.Delay(2.0), center=False)
    systems = [fit(x + 0.01 * rng.normal(size=len(x)), dt=0.05) for x in records]
    assert [system.rank for system in systems] == [4, 4, 4, 5, 5, 5]
    assert distance_to_each([0.5, 1.2], mean(systems)).max() < 1e-3


@pytest.mark.parametrize("mean", MEANS.values(), ids=MEANS)
def test_shared_modes_stay_at_equal_ranks_too(mean):
    systems = [tones([0.5, 1.2, extra]) for extra in (0.1, 3, 0.12, 3.1)]
    assert (
        distance_to_each(
            [0.5, 1.2], ks.barycenter(systems, metric=ks.SGOT(p=2, q=2)).operator
        ).max()
        > 0.1
    )
    assert distance_to_each([0.5, 1.2], mean(systems)).max() < 1e-6


def test_the_other_modes_still_average():
    result = ks.barycenter([tones([0.5, 2, 4]), tones([0.5, 3, 4.2]), tones([0.5, 2.5], dim=6)])
    assert distance_to_each([0.5, 2.5, 4.1], result.operator).max() < 1e-6
    assert result.metric.unmatched is not None
    kt.check_barycenter(result, result.systems, examples=3)


def weighted(weights):
    measure = tones([1, 2]).spectrum()
    return measure.with_weights(np.where(np.abs(measure.frequencies) < 1.5, *weights))


@pytest.mark.parametrize("metric", [None, ks.SGOT(), ks.SGOT(p=2, weighting=ks.ModulusWeights())])
def test_the_mean_of_copies_keeps_their_weights(metric):
    mu = ks.Operator.from_spectrum(weighted([0.05, 0.45]), dt=0.05).spectrum()
    assert mu.isclose(weighted([0.05, 0.45]))
    assert ks.barycenter([mu, mu], metric=metric).operator.spectrum().isclose(mu)


def test_weights_average_and_their_modes_stay():
    result = ks.barycenter([weighted([0.1, 0.4]), weighted([0.3, 0.2])])
    assert result.operator.spectrum().isclose(weighted([0.2, 0.3]), atol=1e-6)
    kt.check_barycenter(result, result.systems, examples=3)


def test_an_operator_keeps_weights_while_it_is_the_same_system():
    operator = ks.Operator.from_spectrum(weighted([0.05, 0.45]), dt=0.05)
    for same in operator.resample(0.01), operator.change_basis([1, 2, 3, 4]), operator.adjoint():
        assert_allclose(same.spectrum().weights, operator.spectrum().weights)


@pytest.mark.parametrize("seed", range(5))
def test_a_real_mean_of_complex_inputs_has_conjugate_partners(seed):
    (real,) = family(np.random.default_rng(seed), 4, 4, 1)
    measure = real.spectrum()
    shifted = [
        ks.SpectralMeasure.from_table(measure.table.with_eigenvalues(measure.eigenvalues + shift))
        for shift in (0.1j, -0.1j)
    ]
    mean = ks.barycenter([real, *shifted], init=shifted[0]).operator
    assert mean.is_real
    assert mean.spectrum().is_self_conjugate


class Hyperbolic(ks.GroundCost):
    """The distance in the left half plane, which is undefined for growth."""

    def evaluate(self, pairs):
        a, b = pairs.source, pairs.target
        with np.errstate(invalid="ignore"):
            scale = 2 * np.sqrt(a.decay_rate) * np.sqrt(b.decay_rate)
        return 2 * np.arcsinh(np.abs(a.eigenvalue - b.eigenvalue) / scale)


class DampingGap(ks.GroundCost):
    def evaluate(self, pairs):
        return np.abs(pairs.source.damping_ratio - pairs.target.damping_ratio)


def springs(rng):
    omegas, ratios = 2 * np.pi * rng.uniform(0.5, 1.2, 3), rng.uniform(0.005, 0.05, 3)
    return [
        flow([[0, 1], [-w * w, -2 * z * w]], dt=0.05) for w, z in zip(omegas, ratios, strict=True)
    ]


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("cost", [Hyperbolic(), Hyperbolic() + ks.Chordal()], ids=["alone", "sum"])
@pytest.mark.parametrize("seed", range(5))
def test_the_descent_backs_off_where_a_cost_is_undefined(seed, cost, p):
    result = ks.barycenter(springs(np.random.default_rng(seed)), metric=ks.Wasserstein(cost, p=p))
    assert result.converged
    assert (result.operator.spectrum().decay_rates > 0).all()
    assert result.objective < result.history[0]


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("seed", range(5))
def test_the_descent_does_not_wander_where_a_cost_is_flat(seed, p):
    systems = springs(np.random.default_rng(seed))
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = ks.barycenter(systems, metric=ks.Wasserstein(DampingGap() + ks.Chordal(), p=p))
    # The cost has a kink along a ray, where differences cannot always certify a minimum.
    assert len(caught) == (not result.converged)
    assert result.objective < result.history[0]
    hertz = [system.spectrum().frequencies.max() for system in systems]
    assert min(hertz) - 1e-3 <= result.operator.spectrum().frequencies.max() <= max(hertz) + 1e-3


def test_a_descent_that_makes_no_progress_stops():
    calls = []

    def kinked(a, b):
        calls.append(None)
        return abs(a.frequency - b.frequency) + abs(a.decay_rate - b.decay_rate)

    systems = family(np.random.default_rng(0), 3, 2, 3)
    with pytest.warns(ks.ConvergenceWarning, match="no step lowers"):
        result = ks.barycenter(systems, metric=ks.Wasserstein(ks.FunctionCost(kinked)))
    assert result.iterations < 50
    assert len(calls) < 60_000
