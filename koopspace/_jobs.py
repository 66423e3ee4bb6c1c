"""Parallel jobs, and their progress bar."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import cache
from itertools import starmap
from typing import TypeVar

import numpy as np

from koopspace._blas import one_blas_thread
from koopspace._checks import count
from koopspace._extras import needs_extra
from koopspace.errors import InvalidValueError

T = TypeVar("T")

_MAX_ATTEMPTS = 3


def job_count(value: object, name: str) -> int:
    """Check an `n_jobs` argument, which follows joblib: -1 is every core, -2 all but one."""
    jobs = count(value, name, minimum=-sys.maxsize)
    if jobs == 0:
        raise InvalidValueError(f"{name} must not be 0: pass 1 for one core, or -1 for all")
    return jobs


@cache
def _keep_freed_memory() -> None:
    """Stop glibc from handing each tile's temporary arrays back to the operating system.

    Taking them again for the next tile makes a matrix of 300 systems nearly three times slower.
    glibc keeps freed memory up to twice the largest block freed so far, so free one large block.
    It is never touched, and so costs no memory.
    """
    np.empty(30_000_000, np.uint8)


def with_progress(items: Iterable[T], *, total: int, label: str, show: bool) -> Iterable[T]:
    """`items`, under a progress bar if `show`."""
    if not show:
        return items
    with needs_extra("progress"):
        from tqdm.auto import tqdm
    return tqdm(items, total=total, desc=label)


def run_jobs(
    function: Callable[..., T],
    arguments: Iterable[tuple[object, ...]],
    *,
    n_jobs: int,
    shared: Sequence[object] = (),
) -> Iterator[T]:
    """Yield `function(*args)` for each tuple, in order, computed on the active joblib back end.

    Threads are used unless the caller has chosen another back end with `joblib.parallel_config`.
    `shared` lists the arguments that many jobs use. A Dask cluster is sent them once, and every
    worker keeps a copy, so that none is lost with a worker that dies.
    """
    _keep_freed_memory()
    with one_blas_thread():
        if n_jobs == 1:
            yield from starmap(function, arguments)
            return
        pending, failures = deque(arguments), 0
        while pending:
            try:
                for result in _submit(function, list(pending), n_jobs, shared):
                    yield result
                    pending.popleft()
                    failures = 0
            except CancelledError:  # how Dask reports work that was lost with a worker
                if (failures := failures + 1) == _MAX_ATTEMPTS:
                    raise


def _submit(
    function: Callable[..., T],
    jobs: list[tuple[object, ...]],
    n_jobs: int,
    shared: Sequence[object],
) -> Iterator[T]:
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    backend, _ = get_active_backend(prefer="threads")
    workers = backend.effective_n_jobs(n_jobs)
    # Workers may run only so far ahead of the caller, who may be waiting for a disk.
    if getattr(backend, "uses_threads", False):
        # joblib's own threads poll every 10 ms, longer than many jobs take.
        pool, running = ThreadPoolExecutor(workers), deque[Future[T]]()
        try:
            for args in jobs:
                running.append(pool.submit(function, *args))
                if len(running) > 8 * workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
        return
    if shared and hasattr(backend, "client"):
        backend = type(backend)(
            client=backend.client, scatter=list(shared), **backend.submit_kwargs
        )
    with Parallel(n_jobs=n_jobs, backend=backend, return_as="generator", batch_size=1) as run:
        for start in range(0, len(jobs), step := 32 * workers):
            yield from run(delayed(function)(*args) for args in jobs[start : start + step])
