"""The conditions that hold at a barycenter, for systems of every structure."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace import testing as kt
from tests.barycenters.helpers import (
    DEFAULT,
    METRICS,
    READ_WHOLE_ATOMS,
    assert_local_minimum,
    family,
    objective,
    weight_lists,
)
from tests.systems import flow, from_eigenpairs, jordan_system, rotation, simple_system, unitary
from tests.testing.budget import share

seeds = st.integers(0, 2**32 - 1)
triples = kt.triples().map(lambda triple: [system.operator for system in triple])
some = settings(max_examples=share(20, least=15))


@st.composite
def families(draw):
    """Generic systems, whose mean is unique and well conditioned."""
    rng, rank = np.random.default_rng(draw(seeds)), draw(st.integers(1, 4))
    return family(rng, rank + draw(st.integers(1, 30)), rank, 3, real=draw(st.booleans()))


@some
@given(triples, weight_lists)
def test_each_eigenvalue_is_the_mean_of_those_that_it_is_matched_with(systems, weights):
    result = ks.barycenter(systems, weights)
    mean = result.operator.spectrum()
    terms = zip(systems, result.weights, result.plans, strict=True)
    flows = [(w * plan, s.spectrum().eigenvalues) for s, w, plan in terms]
    moved = sum(flow.sum(axis=1) for flow, _ in flows)
    pull = sum(flow @ values for flow, values in flows) - moved * mean.eigenvalues
    expected = mean.eigenvalues + pull / mean.weights
    if result.operator.is_real:  # the plans of a real problem may be mirrored at no cost
        expected = (expected + expected[mean.partners].conj()) / 2
    assert_allclose(mean.eigenvalues, expected, atol=1e-7)


@some
@given(triples, weight_lists)
def test_the_result_is_an_operator_no_higher_than_any_input(systems, weights):
    result = ks.barycenter(systems, weights)
    mean = result.operator.spectrum()
    assert_allclose(mean.left.inner(mean.right), np.eye(len(mean.right)), atol=1e-10)
    assert result.operator.is_real or not all(system.is_real for system in systems)
    best_input = min(objective(system, systems, weights, result.metric) for system in systems)
    assert_allclose(result.history[0], best_input, rtol=1e-6, atol=1e-20)
    assert result.history[-1] == result.objective
    measured = objective(result.operator, systems, weights, result.metric)
    assert_allclose(result.objective, measured, atol=1e-12)
    assert measured <= best_input + 1e-12


@pytest.mark.filterwarnings("ignore::koopspace.errors.ConvergenceWarning")
@pytest.mark.parametrize("name", ["default", "martin", "partial", "modulus"])
def test_every_step_lowers_the_objective_as_the_metric_measures_it(name, rng):
    systems, metric = family(rng, 6, 4, 3, spread=0.8), METRICS[name]
    results = [ks.barycenter(systems, metric=metric, max_iterations=n) for n in range(1, 7)]
    measured = [objective(result.operator, systems, metric=metric) for result in results]
    assert (np.diff([results[0].history[0], *measured]) < 0).all()
    assert_allclose([result.history[-1] for result in results], measured, rtol=1e-11)


@some
@given(families(), weight_lists)
def test_the_public_gradient_vanishes_along_the_constraint(systems, weights):
    result = ks.barycenter(systems, weights)
    mean = result.operator.spectrum()
    gradients = [ks.distance_gradient(mean, system, metric=DEFAULT) for system in systems]
    shares = 2 * result.weights * [gradient.distance for gradient in gradients]
    values = shares @ [gradient.eigenvalues for gradient in gradients]
    right = np.tensordot(shares, [gradient.right.array for gradient in gradients], 1)
    left = np.tensordot(shares, [gradient.left.array for gradient in gradients], 1)
    # Every feasible move is F → (I + K) F and G → (I − Kᴴ) G, for some matrix K.
    on_turns = right @ mean.right.array.conj().T - mean.left.array @ left.conj().T
    if result.operator.is_real:
        values, on_turns = values + values[mean.partners].conj(), on_turns.real
    assert max(np.abs(values).max(), np.abs(on_turns).max()) < 1e-7


@some
@given(triples, weight_lists, st.permutations(range(3)))
def test_the_order_of_the_inputs_does_not_matter(systems, weights, order):
    one = ks.barycenter(systems, weights)
    other = ks.barycenter([systems[i] for i in order], [weights[i] for i in order])
    assert DEFAULT(one.operator, other.operator) <= 1e-12
    assert one.objective == other.objective


@some
@given(families(), weight_lists, seeds)
def test_the_result_follows_a_unitary_change_and_ignores_sampling_rates(systems, weights, seed):
    rng = np.random.default_rng(seed)
    turn = unitary(rng, systems[0].space.dim, systems[0].is_real)

    def turned(system):
        modes = system.spectrum()
        vectors = turn @ modes.right.array, turn @ modes.left.array
        return from_eigenpairs(modes.eigenvalues, *vectors, dt=rng.uniform(0.01, 0.2))

    inputs = list(map(turned, systems))
    mean = ks.barycenter(inputs, weights).operator
    assert DEFAULT(mean, turned(ks.barycenter(systems, weights).operator)) < 1e-6
    assert mean.dt == min(system.dt for system in inputs)


@some
@given(triples, st.integers(1, 4), st.sampled_from(["default", "paper", "lopsided"]))
def test_copies_of_one_system_or_all_weight_on_one_return_it(systems, copies, name):
    metric, first = METRICS[name], systems[0]
    assert ks.barycenter([first] * copies, metric=metric).operator is first
    result = ks.barycenter(systems, [1, 0, 0], metric=metric)
    assert metric(result.operator, first) == result.objective == result.residual == 0
    assert [plan.shape[1] for plan in result.plans] == [len(s.spectrum()) for s in systems]


def collection(kind, rng):
    if kind == "one structure":
        return family(rng, 6, 4, 3)
    if kind == "mixed ranks":
        return [simple_system(rng, 5, rank, real=False) for rank in (1, 2, 3)]
    return [jordan_system(rng, 5, [(2,), (1, 1)])[0] for _ in range(2)]


@pytest.mark.parametrize("kind", ["one structure", "mixed ranks", "defective"])
@pytest.mark.parametrize("name", METRICS)
def test_no_small_move_lowers_the_metric_that_was_given(name, kind, rng):
    systems = collection(kind, rng)
    weights = 2 + np.arange(len(systems))
    result = ks.barycenter(systems, weights, metric=METRICS[name])
    assert_local_minimum(result, rng, slack=1e-7)
    assert result.objective <= min(objective(s, systems, weights, METRICS[name]) for s in systems)


@pytest.mark.parametrize("name", READ_WHOLE_ATOMS)
def test_user_code_that_reads_the_vectors_is_minimised_too(name, rng):
    systems, metric = family(rng, 3, 2, 2, real=False), READ_WHOLE_ATOMS[name]
    result = ks.barycenter(systems, [2, 3], metric=metric)
    assert_local_minimum(result, rng, slack=1e-7)
    assert result.objective < 0.9 * min(objective(s, systems, [2, 3], metric) for s in systems)


@pytest.mark.parametrize("name", ["default", "paper", "lopsided"])
def test_stopping_early_warns_and_says_how_far_off_it_is(name, rng):
    systems, metric = family(rng, 6, 4, 3), METRICS[name]
    with pytest.warns(ks.ConvergenceWarning, match="raise max_iterations"):
        early = ks.barycenter(systems, metric=metric, max_iterations=1)
    assert not early.converged
    assert early.residual > 1e-4
    assert_allclose(early.objective, objective(early.operator, systems, metric=metric))
    assert early.objective > ks.barycenter(systems, metric=metric).objective


def test_the_residual_is_the_norm_of_the_gradient_at_unit_vectors(rng):
    systems = family(rng, 4, 1, 3, real=False)  # one mode has no constraint
    result = ks.barycenter(systems, tol=1e-3)
    mean, total = result.operator.spectrum(), 0
    for system in systems:
        found = ks.distance_gradient(mean, system, metric=DEFAULT)
        parts = found.eigenvalues, found.right.array, found.left.array * mean.left.norms()
        total = total + 2 * found.distance * np.concatenate(parts, axis=None) / 3
    assert result.residual > 1e-9
    assert_allclose(result.residual, np.linalg.norm(total), rtol=1e-5)


def test_a_jordan_chain_still_turns_while_its_projector_is_held_in_a_kink():
    chain = np.array([[-0.3, 0.5], [0, -0.3]])
    systems = [flow(rotation(angle) @ chain @ rotation(-angle)) for angle in (0, 0.875, 1)]
    result = ks.barycenter(systems, [2, 1, 1], metric=ks.SGOT())
    kt.check_barycenter(result, systems, tolerance=1e-5, examples=10)


def test_a_minimum_that_no_operator_attains_is_reported_as_such():
    # The best real right and left vectors for an elliptic rotation are orthogonal to each other.
    systems = [flow([[-0.1, 4], [-1, -0.1]]), flow([[-0.3, 3], [-1, -0.3]])]
    with pytest.warns(ks.ConvergenceWarning, match="no operator of this structure"):
        result = ks.barycenter(systems, rank=1)
    assert not result.converged
    assert_allclose(result.objective, objective(result.operator, systems), rtol=1e-12)
