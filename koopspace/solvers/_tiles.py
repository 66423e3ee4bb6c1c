"""Many transport problems at once, given as the blocks of one cost matrix."""

import numpy as np

from koopspace.solvers._exact import LARGE, solve_if_large
from koopspace.solvers._matching import match_units
from koopspace.solvers._runner import run_kernel, worth_compiling
from koopspace.typing import BoolArray, FloatArray, IntArray


def optimal_values(
    cost: FloatArray,
    row_offsets: IntArray,
    column_offsets: IntArray,
    row_mass: FloatArray,
    column_mass: FloatArray,
    *,
    wanted: BoolArray | None = None,
    mass: float = 1.0,
    compiled: bool | None = None,
    job: int = 0,
) -> FloatArray:
    """The optimal value of every block of `cost`, each a problem as in `solve`.

    Parameters
    ----------
    cost
        Shape (M, N).
    row_offsets, column_offsets
        Increasing, of lengths r + 1 and c + 1. Block (i, j) has the rows from `row_offsets[i]` up
        to `row_offsets[i + 1]`, and likewise the columns.
    row_mass, column_mass
        Shapes (M,) and (N,). Each block's slice is scaled to a total of 1.
    wanted
        Shape (r, c): which blocks to solve. The default is all; the others get 0.
    mass
        The fraction of the mass to move, in (0, 1], as in `solve_partial`.
    compiled
        Whether to use Numba, which releases the GIL. The results are the same to the last bit. By
        default it is used if that is quicker, the time to load it included.
    job
        For that choice, the number of problems in all the tiles that are to come.

    Returns
    -------
    FloatArray
        Shape (r, c).
    """
    tile = cost, row_offsets, column_offsets, row_mass, column_mass
    return _solve_blocks(*tile, wanted, mass, np.empty((0, 0)), compiled=compiled, job=job)


def optimal_plans(
    cost: FloatArray,
    row_offsets: IntArray,
    column_offsets: IntArray,
    row_mass: FloatArray,
    column_mass: FloatArray,
    *,
    compiled: bool,
) -> FloatArray:
    """Every block's optimal plan, in an array shaped like `cost`. See `optimal_values`."""
    plans = np.zeros(cost.shape)
    tile = cost, row_offsets, column_offsets, row_mass, column_mass
    _solve_blocks(*tile, None, 1.0, plans, compiled=compiled)
    return plans


def _solve_blocks(
    cost: FloatArray,
    row_offsets: IntArray,
    column_offsets: IntArray,
    row_mass: FloatArray,
    column_mass: FloatArray,
    wanted: BoolArray | None,
    fraction: float,
    plans: FloatArray,
    *,
    compiled: bool | None,
    job: int = 0,
) -> FloatArray:
    heights, widths = row_offsets[1:] - row_offsets[:-1], column_offsets[1:] - column_offsets[:-1]
    largest = int(heights.max(initial=0)), int(widths.max(initial=0))
    values = np.zeros((len(heights), len(widths)))
    pending = np.ones(values.shape, dtype=bool) if wanted is None else wanted.copy()
    repeats = max(1, job / max(1, int(np.count_nonzero(pending))))
    if fraction == 1 and values.size and not plans.size:
        sides = (row_offsets, row_mass), (column_offsets, column_mass)
        match_units(cost, *sides, pending, values, compiled=compiled, repeats=repeats)
    if min(largest) >= LARGE and fraction == 1:
        for i, j in np.argwhere(pending & np.outer(heights >= LARGE, widths >= LARGE)):
            rows, columns = slice(*row_offsets[i : i + 2]), slice(*column_offsets[j : j + 2])
            coupling = solve_if_large(cost[rows, columns], row_mass[rows], column_mass[columns])
            if coupling:
                values[i, j], pending[i, j] = coupling.value, False
                if plans.size:
                    plans[rows, columns] = coupling.plan
    tile = cost, row_offsets, column_offsets, row_mass, column_mass, pending
    if left := np.count_nonzero(pending):
        if compiled is None:
            sizes = len(cost) / len(heights), cost.shape[1] / len(widths)
            compiled = worth_compiling(repeats * left, *sizes)
        run_kernel(tile, float(fraction), values, plans, largest=largest, compiled=compiled)
    return values
