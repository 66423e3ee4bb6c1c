"""Barycenters meet their optimality conditions, as measured by `koopspace.testing`."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import koopspace as ks
from koopspace import testing as kt
from tests.barycenters.helpers import weight_lists
from tests.testing.budget import share

MOVES = 20

# Each problem is searched by a second Hypothesis run, over the moves.
nested = [HealthCheck.nested_given, HealthCheck.too_slow]


@settings(max_examples=share(MOVES), suppress_health_check=nested)
@given(kt.triples(), weight_lists, st.integers(0, 999))
def test_the_default_barycenter_is_stationary(triple, weights, seed):
    systems = [system.operator for system in triple]
    result = ks.barycenter(systems, weights)
    kt.check_barycenter(result, systems, weights=weights, tolerance=1e-5, examples=MOVES, rng=seed)


@pytest.mark.parametrize(
    "metric",
    [
        ks.SGOT(),
        ks.SGOT(eta=0.9, p=2, q=2, grassmann=ks.Geodesic()),
        ks.SGOT(p=2, q=2, normalization=ks.PerSample()),
    ],
    ids=["paper", "geodesic", "per sample"],
)
@settings(max_examples=share(400, least=4), suppress_health_check=nested)
@given(triple=kt.triples(dim=st.integers(2, 4)), weights=weight_lists)
def test_barycenters_under_other_metrics_are_stationary(metric, triple, weights):
    systems = [system.operator for system in triple]
    result = ks.barycenter(systems, weights, metric=metric)
    kt.check_barycenter(result, systems, weights=weights, metric=metric, examples=MOVES)


def test_a_barycenter_in_a_kernel_space_is_stationary():
    fit = ks.ReducedRank(2, kernel=ks.GaussianKernel(1.0))
    truths = [
        kt.KnownSystem([kt.Mode(1j * w)], dim=2, dt=0.1, basis=w, condition=2) for w in (1, 2)
    ]
    systems = [fit(kt.KnownRecording(truth, samples=100).trajectory, dt=0.1) for truth in truths]
    report = kt.check_barycenter(ks.barycenter(systems), systems, examples=MOVES)
    assert list(report.skipped) == ["stationary_in_jordan_parts"]
    with pytest.raises(AssertionError, match="stationary_in_shapes"):
        kt.check_barycenter(systems[0], systems, law="stationary_in_shapes")
