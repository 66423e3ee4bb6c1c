"""Every cost, built in or composed, obeys the laws that it claims."""

import pickle

import pytest
from hypothesis import given

import koopspace as ks
from koopspace import testing as kt
from tests.testing.budget import share

TOLERANCE = 1e-10

# Each cost, with the laws that it does not claim.
UNCLAIMED = {
    ks.ProjectorDistance(): {"separates_eigenvalues"},
    ks.Chordal(): {"separates_eigenvalues"},
    ks.Geodesic(): {"separates_eigenvalues"},
    ks.Procrustes(): {"separates_eigenvalues"},
    ks.Martin(): {"separates_eigenvalues", "triangle_inequality"},
    ks.EigenvalueDistance(): {"separates_projectors", "separates_nilpotents"},
}


def test_the_default_cost_is_a_metric_on_atoms():
    report = kt.check_ground_cost(ks.SGOT().cost, tolerance=TOLERANCE)
    print(report)
    assert not report.skipped
    assert not report.refused


@pytest.mark.parametrize("cost", UNCLAIMED, ids=repr)
def test_a_built_in_cost_obeys_its_laws(cost):
    report = kt.check_ground_cost(cost, tolerance=TOLERANCE, examples=share(25, least=15))
    assert set(report.skipped) == UNCLAIMED[cost]
    assert not report.refused


@pytest.mark.parametrize(
    "cost", [ks.ModalAssurance(), ks.Coupling(), ks.Shear(), ks.ValueDistribution()], ids=repr
)
def test_a_cost_on_fitted_values_obeys_its_laws(cost):
    report = kt.check_ground_cost(cost, tolerance=TOLERANCE, examples=share(25, least=15))
    assert set(report.skipped.values()) == {"not claimed"}
    assert "triangle_inequality" in report.passed
    assert not report.refused


@given(kt.cost_expressions(), kt.triples(stable=False, negative=True))
def test_a_random_expression_obeys_the_laws_that_it_derives(cost, triple):
    kt.check_ground_cost(cost, systems=triple, tolerance=TOLERANCE)


def test_rounding_under_a_root_is_no_false_alarm():
    cost = ks.WeightedNorm([ks.Chordal(), ks.EigenvalueDistance()], order=0.5)
    systems = tuple(
        kt.KnownSystem((kt.Mode(-x),), dim=1, dt=0.25, basis=1) for x in (0.25, 0.5, 0.75)
    )
    report = kt.check_ground_cost(cost, systems=systems, tolerance=TOLERANCE)
    assert "invariant_to_eigenvector_scaling" in report.passed


def test_the_rounding_of_shifted_eigenvalues_is_no_false_alarm():
    modes = (kt.Mode(-0.26 + turn * 1j) for turn in (1.04, 1.039873046875, 1.03974609375))
    systems = tuple(kt.KnownSystem([mode], dim=1, dt=0.25, real=False) for mode in modes)
    report = kt.check_ground_cost(ks.EigenvalueDistance(), systems=systems)
    assert "has_its_symmetries" in report.passed


@given(kt.cost_expressions(max_leaves=8))
def test_an_expression_is_a_value_whose_repr_evaluates_back(cost):
    for copy in eval(repr(cost), vars(ks)), pickle.loads(pickle.dumps(cost)):
        assert (copy, hash(copy), copy.laws) == (cost, hash(cost), cost.laws)


@pytest.mark.parametrize(
    "cost",
    [ks.Martin(), ks.Chordal() ** 1.25, ks.WeightedNorm([ks.Chordal(), ks.SOT().cost], order=0.5)],
    ids=["Martin", "power above 1", "order below 1"],
)
def test_a_cost_that_disclaims_the_triangle_inequality_does_break_it(cost):
    class Boastful(ks.GroundCost):
        laws = ks.Law.TRIANGLE

        def evaluate(self, pairs):
            return cost(pairs)

    assert ks.Law.TRIANGLE not in cost.laws
    with pytest.raises(kt.LawViolationError, match="is more than the sum of"):
        kt.check_ground_cost(Boastful(), law="triangle_inequality", examples=100)
