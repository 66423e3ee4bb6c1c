"""The two ways to run the kernel, interpreted and compiled, and the choice between them."""

import inspect
import threading
import time
from collections.abc import Callable

import numpy as np

from koopspace.solvers import _kernel
from koopspace.typing import BoolArray, FloatArray, IntArray

# About what it takes to import Numba and read the compiled kernel from its cache.
_LOADING_SECONDS = 0.5

_lock = threading.Lock()
_compiled: Callable[..., None] | None = None
_interpreted_seconds = 0.0


def worth_compiling(problems: int, rows: float, columns: float) -> bool:
    """Whether a job of `problems` problems of about `rows` × `columns` should run compiled.

    It should if the kernel is loaded already, or if interpreting the job would take this process
    past half a second of interpreted solving, which is about the time to load the kernel. So a
    small job never waits for Numba, and a long loop of small jobs does not stay slow.
    """
    seconds_each = 5e-6 + rows * columns * (1e-6 + 3.5e-8 * (rows + columns))
    return (
        _compiled is not None or _interpreted_seconds + problems * seconds_each > _LOADING_SECONDS
    )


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
    global _interpreted_seconds
    n, m = min(largest) + 1, max(largest) + 1
    vectors = _kernel.VECTORS, m
    # Unsigned indices spare compiled code the test for counting from the end.
    scratch = (
        np.empty((m, n)),
        np.empty((n, m)),
        np.empty((n, m), np.uint32),
        reals := np.empty(vectors),
        np.empty(vectors, np.uint32),
        np.empty((values.shape[1] + 1, 4), np.uint32),
    )
    if compiled:
        (_compiled or _compile())(*tile, fraction, values, plans, *scratch)
        return reals[_kernel.POTENTIAL, : min(largest)]
    start = time.thread_time()
    interpreted: Callable[..., None] = _kernel.solve_tile
    lists = [array.tolist() for array in scratch]
    interpreted(*[array.tolist() for array in tile], fraction, values, plans, *lists)
    _interpreted_seconds += time.thread_time() - start
    return np.array(lists[3][_kernel.POTENTIAL][: min(largest)])


def _compile() -> Callable[..., None]:
    global _compiled
    from numba import njit, types
    from numba.extending import register_jitable

    def given(dtype: types.Type, ndim: int) -> types.Array:
        return types.Array(dtype, ndim, "A", readonly=True)  # any array converts to this

    offsets, vector = given(types.intp, 1), given(types.float64, 1)
    reals, indices = types.Array(types.float64, 2, "C"), types.Array(types.uint32, 2, "C")
    tile = (given(types.float64, 2), offsets, offsets, vector, vector, given(types.boolean, 2))
    signature = (*tile, types.float64, reals, reals, reals, reals, indices, reals, indices, indices)
    # The kernel allocates nothing, so it can do without reference counts on its many views.
    # Numba has no public switch for that, and with them the general solver is 2.5 times slower.
    options = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    with _lock:
        if _compiled is None:
            for _, function in inspect.getmembers(_kernel, inspect.isfunction):
                if function.__module__ == _kernel.__name__:
                    register_jitable(forceinline=True, **options)(function)
            try:
                _compiled = njit(signature, nogil=True, cache=True, **options)(_kernel.solve_tile)
            except (RuntimeError, OSError):  # nowhere to keep the cache, or the disk is full
                _compiled = njit(signature, nogil=True, **options)(_kernel.solve_tile)
        return _compiled
