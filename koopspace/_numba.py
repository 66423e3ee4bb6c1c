"""Compilation by Numba, which a small job never waits for."""

import inspect
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# The kernels allocate nothing, so they can do without reference counts on their many views.
# Numba has no public switch for that, and with them the general solver is 2.5 times slower.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# About what it takes to import Numba and read a compiled kernel from its cache.
_LOADING_SECONDS = 0.5

_interpreted_seconds = 0.0
_lock = threading.Lock()
_compiled: dict[Callable[..., None], Callable[..., None]] = {}


def numba_is_loaded() -> bool:
    """Whether this process has compiled code already, so that more of it loads at once."""
    return bool(_compiled)


def worth_loading(seconds: float) -> bool:
    """Whether a job that would take so many `seconds` in the interpreter should run compiled.

    It should if Numba is loaded already, or if the job would take this process's time in
    interpreted kernels past the time to load it. So a small job never waits for Numba, and a long
    loop of small jobs does not stay slow.
    """
    return numba_is_loaded() or _interpreted_seconds + seconds > _LOADING_SECONDS


@contextmanager
def interpreting() -> Iterator[None]:
    """Count the time spent in here towards `worth_loading`."""
    global _interpreted_seconds
    start = time.thread_time()
    yield
    _interpreted_seconds += time.thread_time() - start


def compile_kernel(kernel: Callable[..., None], signature: str) -> Callable[..., None]:
    """`kernel` as machine code that releases the GIL, with the functions of its module inlined.

    It is kept on disk, and Numba trusts that copy for as long as the module's file is unchanged.
    """
    with _lock:
        if kernel not in _compiled:
            from numba import njit
            from numba.extending import register_jitable

            for _, function in inspect.getmembers(inspect.getmodule(kernel), inspect.isfunction):
                if function.__module__ == kernel.__module__:
                    register_jitable(forceinline=True, **_OPTIONS)(function)
            try:
                _compiled[kernel] = njit(signature, nogil=True, cache=True, **_OPTIONS)(kernel)
            except (RuntimeError, OSError):  # nowhere to keep the cache, or the disk is full
                _compiled[kernel] = njit(signature, nogil=True, **_OPTIONS)(kernel)
        return _compiled[kernel]


def given(dtype: str, ndim: int) -> str:
    """In a signature, an array that is only read. Any layout converts to it."""
    return f"Array({dtype}, {ndim}, 'A', readonly=True)"
