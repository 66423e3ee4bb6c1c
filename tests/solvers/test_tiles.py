from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from koopspace.solvers import optimal_plans, optimal_values, solve, solve_partial
from tests.solvers.problems import COSTS, MASSES, generators
from tests.systems import linear_program


def tile_of(rng, heights, widths, costs, masses):
    offsets = [np.cumsum([0, *sizes]) for sizes in (heights, widths)]
    mass = [np.concatenate([MASSES[masses](rng, k) for k in sizes]) for sizes in (heights, widths)]
    return COSTS[costs](rng, sum(heights), sum(widths)), *offsets, *mass


def blocks(cost, row_offsets, column_offsets, row_mass, column_mass):
    for i, rows in enumerate(slice(*ends) for ends in pairwise(row_offsets)):
        for j, columns in enumerate(slice(*ends) for ends in pairwise(column_offsets)):
            problem = cost[rows, columns], row_mass[rows], column_mass[columns]
            yield (i, j), (rows, columns), problem


sizes = st.lists(st.integers(1, 8), min_size=1, max_size=4)
kinds = st.sampled_from(list(COSTS)), st.sampled_from(list(MASSES))
tiles = st.builds(tile_of, generators, sizes, sizes, *kinds)


@given(tiles)
def test_each_block_gets_its_own_optimum(tile):
    values, plans = optimal_values(*tile, compiled=True), optimal_plans(*tile, compiled=True)
    for index, block, (cost, source, target) in blocks(*tile):
        expected = linear_program(cost, source, target)
        assert values[index] == pytest.approx(expected, abs=1e-12)
        assert np.vdot(plans[block], cost) == pytest.approx(expected, abs=1e-12)
        np.testing.assert_allclose(plans[block].sum(axis=1), source / source.sum(), atol=1e-13)
        np.testing.assert_allclose(plans[block].sum(axis=0), target / target.sum(), atol=1e-13)


@given(tiles, st.sampled_from([optimal_values, optimal_plans]))
def test_compiling_changes_no_bit(tile, function):
    np.testing.assert_array_equal(function(*tile, compiled=True), function(*tile, compiled=False))


@given(tiles, generators, st.booleans())
def test_unwanted_blocks_are_zero(tile, rng, compiled):
    everything = optimal_values(*tile, compiled=compiled)
    wanted = rng.random(everything.shape) < 0.5
    values = optimal_values(*tile, wanted=wanted, compiled=compiled)
    np.testing.assert_array_equal(values, everything * wanted)


@pytest.mark.parametrize("compiled", [False, True])
def test_each_block_has_its_own_scale_of_mass(rng, compiled):
    cost, *offsets, rows, columns = tile_of(rng, [3] * 3, [2] * 3, "random", "real")
    rows[::3] = columns[::2] = 0
    scales = np.array([1e-300, 1e300, 1.0])
    np.testing.assert_allclose(
        optimal_values(
            cost, *offsets, rows * scales.repeat(3), columns * scales.repeat(2), compiled=compiled
        ),
        optimal_values(cost, *offsets, rows, columns, compiled=compiled),
    )


def test_large_and_small_blocks_share_a_tile(rng):
    tile = tile_of(rng, [3, 130, 128], [135, 4], "random", "real")
    wanted = np.array([[True, True], [True, True], [False, True]])
    wanted.setflags(write=False)
    values = optimal_values(*tile, wanted=wanted, compiled=True)
    plans = optimal_plans(*tile, compiled=True)
    for index, block, problem in blocks(*tile):
        alone = solve(*problem)
        assert values[index] == pytest.approx(alone.value * wanted[index], rel=1e-14)
        np.testing.assert_array_equal(plans[block], alone.plan)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_tile_may_have_no_blocks(compiled):
    tile = np.empty((0, 3)), np.array([0]), np.array([0, 3]), np.empty(0), np.ones(3)
    assert optimal_values(*tile, compiled=compiled).shape == (0, 1)
    assert optimal_plans(*tile, compiled=compiled).shape == (0, 3)


fractions = st.sampled_from([1e-12, 0.25, 0.5, 0.8, 1 - 2.0**-53, 1.0])


@given(tiles, fractions, st.sampled_from([1e-14, 1.0, 1e16]))
def test_partial_values_are_those_of_single_problems(tile, mass, scale):
    cost, *layout = tile
    values = optimal_values(scale * cost, *layout, mass=mass, compiled=True)
    interpreted = optimal_values(scale * cost, *layout, mass=mass, compiled=False)
    np.testing.assert_array_equal(values, interpreted)
    for index, _, problem in blocks(*tile):
        expected = solve_partial(*problem, mass=mass).value
        assert values[index] / scale == pytest.approx(expected, abs=1e-11 * mass)


@pytest.mark.parametrize("units", range(1, 10))
def test_masses_in_equal_units_match_like_an_assignment(rng, units):
    """Each system holds its units in its own atoms, and 400 problems overflow one table."""
    holders = [np.sort(rng.integers(units, size=units)) for _ in range(40)]
    masses = [np.bincount(atoms) * 0.375 for atoms in holders]
    sides = masses[:20], masses[20:]
    offsets = [np.cumsum([0, *map(len, side)]) for side in sides]
    cost = rng.lognormal(0, 5, (offsets[0][-1], offsets[1][-1]))
    tile = cost, *offsets, *map(np.concatenate, sides)
    values = optimal_values(*tile, compiled=True)
    np.testing.assert_array_equal(values, optimal_values(*tile, compiled=False))
    for (i, j), _, (block, _, _) in blocks(*tile):
        square = block[np.ix_(holders[i], holders[20 + j])]
        expected = square[linear_sum_assignment(square)].mean()
        assert values[i, j] == pytest.approx(expected, rel=1e-13)
