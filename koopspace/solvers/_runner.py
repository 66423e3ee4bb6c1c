"""The two ways to run the kernel, interpreted and compiled, and the choice between them."""

from collections.abc import Callable

import numpy as np

from koopspace._numba import compile_kernel, given, interpreting, worth_loading
from koopspace.solvers import _kernel
from koopspace.typing import BoolArray, FloatArray, IntArray

_OFFSETS, _MASSES = given("intp", 1), given("float64", 1)
_REALS, _INDICES = "float64[:, ::1]", "uint32[:, ::1]"
_TILE = given("float64", 2), _OFFSETS, _OFFSETS, _MASSES, _MASSES, given("boolean", 2)
_SCRATCH = _REALS, _REALS, _INDICES, _REALS, _INDICES
_SIGNATURE = ", ".join([*_TILE, "float64", _REALS, _REALS, *_SCRATCH])


def worth_compiling(problems: float, rows: float, columns: float) -> bool:
    """Whether a job of `problems` problems of about `rows` × `columns` should run compiled."""
    return worth_loading(problems * (5e-6 + rows * columns * (1e-6 + 3.5e-8 * (rows + columns))))


def run_kernel(
    tile: tuple[FloatArray, IntArray, IntArray, FloatArray, FloatArray, BoolArray],
    fraction: float,
    values: FloatArray,
    plans: FloatArray,
    *,
    largest: tuple[int, int],
    compiled: bool,
) -> FloatArray:
    """Call `solve_tile` on blocks no larger than `largest`.

    Returns the potentials of the last block's shorter side; of its columns, if it is square.
    """
    n, m = min(largest) + 1, max(largest) + 1
    vectors = _kernel.VECTORS, m
    # Unsigned indices spare compiled code the test for counting from the end.
    scratch = (
        np.empty((m, n)),
        np.empty((n, m)),
        np.empty((n, m), np.uint32),
        reals := np.empty(vectors),
        np.empty(vectors, np.uint32),
    )
    if compiled:
        compile_kernel(_kernel.solve_tile, _SIGNATURE)(*tile, fraction, values, plans, *scratch)
        return reals[_kernel.POTENTIAL, : min(largest)]
    interpreted: Callable[..., None] = _kernel.solve_tile
    with interpreting():
        lists = [array.tolist() for array in scratch]
        interpreted(*[array.tolist() for array in tile], fraction, values, plans, *lists)
    return np.array(lists[3][_kernel.POTENTIAL][: min(largest)])
