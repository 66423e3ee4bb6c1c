import copy
import pickle
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.linalg import block_diag

from koopspace.solvers import optimal_plans, optimal_value, optimal_values, solve, solve_partial
from koopspace.solvers._simplex import network_simplex
from tests.solvers.problems import (
    COSTS,
    MASSES,
    assert_certified,
    can_be_improved,
    generators,
    one_block,
    problems,
)
from tests.systems import linear_program


def every_value(*problem):
    """The optimal value through each entry point."""
    tile = one_block(*problem)
    tiled = [optimal_values(*tile, compiled=compiled).item() for compiled in (False, True)]
    return np.array([solve(*problem).value, optimal_value(*problem), *tiled])


@given(problems())
def test_value_is_that_of_the_linear_program(problem):
    np.testing.assert_allclose(every_value(*problem), linear_program(*problem), atol=1e-12)


@given(problems(largest=30))
def test_potentials_certify_the_plan(problem):
    assert_certified(solve(*problem), *problem)


@given(st.data(), st.integers(1, 6), st.integers(1, 6))
def test_any_floats_get_an_optimal_plan(data, m, n):
    cost = data.draw(arrays(float, (m, n), elements=st.floats(0, 1)))
    source, target = (data.draw(arrays(float, k, elements=st.floats(0, 1))) for k in (m, n))
    source[0], target[-1] = source[0] or 1.0, target[-1] or 1.0
    coupling = solve(cost, source, target)
    assert_certified(coupling, cost, source, target)
    np.testing.assert_allclose(every_value(cost, source, target), coupling.value, atol=1e-12)


@given(generators, st.integers(1, 6), st.sampled_from(list(COSTS)))
def test_equal_masses_give_the_best_permutation(rng, n, kind):
    cost = COSTS[kind](rng, n, n)
    best = min(cost[range(n), order].mean() for order in permutations(range(n)))
    np.testing.assert_allclose(every_value(cost, np.ones(n), np.ones(n)), best, rtol=1e-14)


@pytest.mark.parametrize("source", [[2, 3], [4, 6, 5], [0.5, 0.75], [0.5, 1.5, 0], [1, 1, 2]])
@pytest.mark.parametrize("target", [[1, 1], [3, 2], [1, 3, 1]])
def test_masses_in_simple_ratios_are_moved_exactly(rng, source, target):
    cost = rng.random((len(source), len(target)))
    problem = cost, np.array(source, float), np.array(target, float)
    np.testing.assert_allclose(every_value(*problem), linear_program(*problem), rtol=1e-12)


@pytest.mark.parametrize("scale", [1e-14, 1.0, 1e16])
@pytest.mark.parametrize("total", [1e-300, 1.0, 1e308])
def test_an_ordinary_problem_is_not_solved_twice(rng, scale, total):
    """A plan from the network simplex that failed its check would be silently solved again."""
    cost, source, target = COSTS["tied"](rng, 20, 30), rng.random(20), rng.random(30)
    cost += rng.random(cost.shape)
    coupling = network_simplex(scale * cost, total * source, total * target)
    assert coupling.value / scale == pytest.approx(linear_program(cost, source, target), 1e-11)


@pytest.mark.parametrize(
    "shape", [(292, 2), (2, 292), (60, 3), (3, 60), (60, 45), (130, 140), (140, 140)]
)
@pytest.mark.parametrize("masses", ["equal", "with zeros", "real"])
def test_larger_problems_agree_with_pot(rng, shape, masses):
    import ot

    cost = rng.random(shape)
    source, target = (MASSES[masses](rng, size) for size in shape)
    expected = ot.emd2(source / source.sum(), target / target.sum(), cost)
    np.testing.assert_allclose(every_value(cost, source, target), expected, rtol=1e-11)
    assert_certified(solve(cost, source, target), cost, source, target, tolerance=1e-11)


@given(problems(), st.sampled_from([1e-300, 1e-14, 1e16, 1e300]))
def test_value_scales_with_the_cost(problem, scale):
    cost, *masses = problem
    expected = solve(*problem).value
    np.testing.assert_allclose(every_value(scale * cost, *masses) / scale, expected, rtol=1e-12)
    assert not can_be_improved(solve(scale * cost, *masses).plan, cost)


@given(problems(), *2 * [st.sampled_from([1e-300, 1e-9, 3.0, 1e200, 5e307])])
def test_value_ignores_the_total_mass(problem, first, second):
    cost, source, target = problem
    values = every_value(cost, first * source, second * target)
    np.testing.assert_allclose(values, solve(*problem).value, rtol=1e-12)


@given(problems(), problems(), generators)
def test_rounding_never_crosses_a_huge_cost(first, second, rng):
    # Two problems side by side. Their masses balance only up to rounding.
    share = rng.uniform(0.1, 0.9)
    cost = block_diag(first[0], second[0])
    cost[block_diag(np.ones_like(first[0]), np.ones_like(second[0])) == 0] = 1e16
    source, target = (
        np.concatenate([share * a / a.sum(), (1 - share) * b / b.sum()])
        for a, b in zip(first[1:], second[1:], strict=True)
    )
    rows, columns = rng.permutation(len(source)), rng.permutation(len(target))
    expected = share * linear_program(*first) + (1 - share) * linear_program(*second)
    values = every_value(cost[rows][:, columns], source[rows], target[columns])
    np.testing.assert_allclose(values, expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(100, 2), (140, 130)])
def test_rounding_never_crosses_a_huge_cost_in_a_larger_problem(rng, shape):
    source, target = (rng.random((2, size // 2)) for size in shape)
    source, target = (w / w.sum(axis=1, keepdims=True) for w in (source, target))
    halves = rng.random((2, source.shape[1], target.shape[1]))
    cost = block_diag(*halves)
    cost[cost == 0] = 1e16
    expected = np.mean([linear_program(*half) for half in zip(halves, source, target, strict=True)])
    values = every_value(cost, source.ravel(), target.ravel())
    np.testing.assert_allclose(values, expected, rtol=1e-11)


@given(problems(), generators, st.booleans())
def test_plan_is_optimal_even_where_a_huge_cost_must_be_paid(problem, rng, compiled):
    cost, source, target = problem
    cost[: rng.integers(len(source)) + 1, : rng.integers(len(target)) + 1] = 1e16
    for plan in solve(*problem).plan, optimal_plans(*one_block(*problem), compiled=compiled):
        np.testing.assert_allclose(plan.sum(axis=1), source / source.sum(), atol=1e-13)
        np.testing.assert_allclose(plan.sum(axis=0), target / target.sum(), atol=1e-13)
        assert not can_be_improved(plan, cost)


@pytest.mark.parametrize("huge", [1e8, 1e11, 1e13, 1e16])
@pytest.mark.parametrize("unit", [1e-12, 1.0])
def test_a_dear_atom_does_not_blur_the_cheap_part_of_the_plan(rng, huge, unit):
    cost, source, target = unit * rng.random((12, 10)), rng.random(12), rng.random(10)
    cost[0] = cost[:, 0] = 0.0
    expected = solve(cost, source, target).plan[1:, 1:]
    cost[0] += unit * huge  # a constant added to a row changes no optimal plan
    for coupling in solve(cost, source, target), solve_partial(cost, source, target, mass=1.0):
        found = np.vdot(coupling.plan[1:, 1:], cost[1:, 1:])
        np.testing.assert_allclose(found, np.vdot(expected, cost[1:, 1:]), rtol=1e-9)


def test_a_large_plan_is_optimal_where_a_huge_cost_must_be_paid(rng):
    cost, source, target = rng.random((130, 128)), rng.random(130), rng.random(128)
    cost[0] = 0.0
    expected = solve(cost, source, target).plan
    cost[0] = 1e16  # a constant added to a row changes no optimal plan
    np.testing.assert_allclose(solve(cost, source, target).plan, expected, atol=1e-13)


@given(generators, st.integers(1, 12), st.sampled_from(list(COSTS)), st.sampled_from(list(MASSES)))
def test_a_measure_is_exactly_zero_from_itself_in_any_order(rng, n, costs, masses):
    cost, mass, order = COSTS[costs](rng, n, n), MASSES[masses](rng, n), rng.permutation(n)
    np.fill_diagonal(cost, 0.0)
    assert every_value(cost, mass, mass).tolist() == [0.0] * 4
    assert every_value(cost[:, order], mass, mass[order]).tolist() == [0.0] * 4


def test_a_large_measure_is_exactly_zero_from_itself(rng):
    cost, mass = rng.random((130, 130)), rng.random(130)
    np.fill_diagonal(cost, 0.0)
    assert every_value(cost, mass, mass).tolist() == [0.0] * 4


def test_masses_of_every_magnitude_are_placed(rng):
    cost, mass = COSTS["tied"](rng, 70, 70), 0.5 ** np.arange(70)
    problem = cost, rng.permutation(mass), rng.permutation(mass)
    assert_certified(solve(*problem), *problem)


@given(problems())
def test_read_only_strided_input_gives_the_same_values(problem):
    views = [np.repeat(array.T, 2, axis=0)[::2].T for array in problem]
    for view in views:
        view.setflags(write=False)
    assert every_value(*views).tolist() == every_value(*problem).tolist()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_coupling_stays_immutable_when_copied(rng, clone):
    coupling = solve(rng.random((2, 3)), np.ones(2), np.ones(3))
    np.testing.assert_array_equal(clone(coupling).plan, coupling.plan)
    assert not coupling.plan.flags.writeable
    assert not clone(coupling).plan.flags.writeable


def test_the_judge_of_plans_sees_a_small_saving_beside_a_huge_cost():
    cost = np.array([[1e16, 1e16], [1.0, 1.001]])
    assert can_be_improved(np.eye(2), cost)
    assert not can_be_improved(1 - np.eye(2), cost)
