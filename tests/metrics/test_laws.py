"""The metric axioms and invariances, over simple, repeated and defective operators."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import koopspace as ks
from koopspace import testing as kt
from tests.testing.budget import share

# Jordan blocks at 200 Hz, in a basis of condition 10, are found to about 1e-9.
TOLERANCE = 1e-8

AXIOMS = {"zero_on_diagonal", "symmetric", "triangle_inequality", "separates_systems"}
RATE, UNIT = "invariant_to_sampling_rate", "invariant_to_time_unit"
SEPARATES = "separates_systems"

# Each metric, with the laws that it does not claim.
VARIANTS = {
    "p=q=2": (ks.SGOT(p=2, q=2), {UNIT}),
    "balanced": (ks.SGOT.balanced(100), {UNIT}),
    "martin": (ks.SGOT(grassmann=ks.Martin()), {"triangle_inequality", SEPARATES, UNIT}),
    "per sample": (ks.SGOT(normalization=ks.PerSample()), {SEPARATES, RATE}),
    "band": (ks.SGOT(normalization=ks.PhysicalTime(max_frequency=0.6)), {SEPARATES, UNIT}),
    "modulus": (ks.SGOT(weighting=ks.ModulusWeights(horizon=1)), {SEPARATES, UNIT}),
    "partial": (ks.SGOT(mass=0.75), {"triangle_inequality", SEPARATES, UNIT}),
    "amplitudes": (ks.SGOT(weighting=ks.AmplitudeWeights()), {SEPARATES, RATE, UNIT}),
    "sensor shapes": (ks.Wasserstein(ks.ModalAssurance()), {SEPARATES, UNIT}),
    "intrinsic": (ks.IntrinsicDistance(), {SEPARATES, UNIT}),
    "SOT": (ks.SOT(), {SEPARATES, UNIT}),
    "GOT": (ks.GOT(), {SEPARATES, UNIT}),
    "HilbertSchmidt": (ks.HilbertSchmidt(), {RATE, UNIT}),
    "OperatorNorm": (ks.OperatorNorm(), {RATE, UNIT}),
}


def test_sgot_is_a_metric_with_every_invariance():
    report = kt.check_metric(ks.SGOT(), tolerance=TOLERANCE)
    print(report)
    assert not report.refused
    assert set(report.skipped) == {UNIT}


@pytest.mark.parametrize("real", [True, False], ids=["real", "complex"])
@pytest.mark.parametrize("structure", ["simple", "repeated", "defective"])
def test_sgot_is_a_metric_on_each_kind_of_operator(structure, real):
    systems = kt.triples(dim=st.integers(2, 8), structure=structure, real=real, stable=False)
    report = kt.check_metric(
        ks.SGOT(), systems=systems, tolerance=TOLERANCE, examples=share(100, least=8)
    )
    assert set(report.skipped) == {UNIT}
    assert not report.refused


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_metric_obeys_what_it_claims(variant):
    metric, unclaimed = VARIANTS[variant]
    report = kt.check_metric(metric, tolerance=TOLERANCE, examples=share(100, least=8))
    assert set(report.skipped) == unclaimed
    assert not report.refused


def test_the_martin_distance_ignores_how_an_operator_is_written():
    report = kt.check_metric(ks.MartinDistance(), examples=share(100, least=8))
    assert set(report.skipped) == AXIOMS | {RATE, UNIT}


@settings(max_examples=share(20, least=20))
@given(kt.cost_expressions(), st.sampled_from([1, 2, 3.5]), kt.triples())
def test_transport_inherits_the_laws_of_any_cost(cost, p, triple):
    kt.check_metric(ks.Wasserstein(cost, p=p), systems=triple, tolerance=TOLERANCE)


@settings(max_examples=share(5, least=40))
@given(st.tuples(*[kt.spectral_measures(dim=4, weighted=True)] * 3), st.sampled_from([1, 2]))
def test_the_axioms_hold_under_any_weights(measures, p):
    metric, (a, b, c) = ks.SGOT(p=p), measures
    assert metric(a, a) == 0
    assert metric(a, b) == pytest.approx(metric(b, a), abs=1e-12)
    assert metric(a, c) <= metric(a, b) + metric(b, c) + 1e-12
    if len(a) > 1:
        assert metric(a, a.with_weights(a.weights * [2, *[1] * (len(a) - 1)])) > 0
