import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from koopspace.solvers import solve, solve_partial
from tests.solvers.problems import assert_certified, problems
from tests.systems import linear_program

fractions = st.sampled_from([0.25, 0.5, 1.0]) | st.floats(0.01, 1)


@given(problems(), fractions)
def test_potentials_certify_the_partial_plan(problem, mass):
    assert_certified(solve_partial(*problem, mass=mass), *problem, mass, tolerance=1e-11)


@given(problems(), st.integers(1, 20), st.sampled_from([1e-14, 1.0, 1e16]))
def test_value_is_that_of_the_linear_program_at_any_scale(problem, twentieths, scale):
    cost, *masses = problem
    value = solve_partial(scale * cost, *masses, mass=twentieths / 20).value / scale
    assert value == pytest.approx(linear_program(*problem, twentieths / 20), abs=1e-11)


@given(problems())
def test_moving_everything_is_ordinary_transport(problem):
    assert solve_partial(*problem, mass=1.0).value == pytest.approx(solve(*problem).value, 1e-11)


@given(problems(), st.sampled_from([0.1, 0.3, 0.7]))
def test_spurious_atoms_at_a_huge_cost_stay_unmatched(problem, mass):
    cost, *masses = problem
    padded = np.pad(cost, (0, 1), constant_values=1e16)
    with_spurious = [np.append(mass * w / w.sum(), 1 - mass) for w in masses]
    coupling = solve_partial(padded, *with_spurious, mass=mass)
    assert coupling.value == pytest.approx(mass * linear_program(*problem), abs=1e-11)
    assert not coupling.plan[padded == 1e16].any()


@pytest.mark.parametrize("mass", [1e-3, 1e-12, 1e-200])
def test_a_small_fraction_takes_the_cheapest_route(rng, mass):
    cost = rng.random((5, 7))
    coupling = solve_partial(cost, np.ones(5), np.ones(7), mass=mass)
    np.testing.assert_allclose(coupling.plan, mass * (cost == cost.min()), rtol=1e-13)
    assert coupling.value / mass == pytest.approx(cost.min(), 1e-13)
