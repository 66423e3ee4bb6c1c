"""Parallel jobs, and their progress bar."""

import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice, starmap
from typing import Any, TypeVar

from koopspace._blas import one_blas_thread
from koopspace._checks import count
from koopspace._extras import needs_extra
from koopspace.errors import InvalidValueError

T = TypeVar("T")
Jobs = Iterable[tuple[object, ...]]

_this_worker = threading.local()


def job_count(value: object, name: str) -> int:
    """Check an `n_jobs` argument, and fill in what `joblib.parallel_config` has to say.

    As in joblib, None is the configured number or else 1, -1 is every core and -2 all but one.
    Since -1 is our default, a configured number replaces that too.
    """
    jobs = None if value is None else count(value, name, minimum=-sys.maxsize)
    if jobs == 0:
        raise InvalidValueError(f"{name} must not be 0: pass 1 for one core, or -1 for all")
    if jobs in (None, -1) and "joblib" in sys.modules:  # small jobs do not pay for its import
        from joblib.parallel import get_active_backend

        backend, configured = get_active_backend()
        jobs = configured or jobs or getattr(backend, "default_n_jobs", 1)
    return jobs or 1


def with_progress(items: Iterable[T], *, total: int, label: str, show: bool) -> Iterable[T]:
    """`items`, under a progress bar if `show`."""
    if not show:
        return items
    with needs_extra("progress"):
        from tqdm.auto import tqdm
    return tqdm(items, total=total, desc=label)


def stop_if_abandoned() -> None:
    """End a long job early once its caller has left, after Ctrl-C or another job's error."""
    if (abandoned := getattr(_this_worker, "abandoned", None)) and abandoned.is_set():
        raise CancelledError


@contextmanager
def run_jobs(
    function: Callable[..., T], jobs: Jobs, *, n_jobs: int, shared: Sequence[object] = ()
) -> Iterator[Iterator[T]]:
    """The results of `function(*job)`, in order, computed on the active joblib back end.

    Threads are used unless the caller has chosen another back end with `joblib.parallel_config`.
    `shared` lists the arguments that many jobs use, which a Dask cluster is sent once. Leaving
    the context stops the workers.
    """
    with one_blas_thread():
        if n_jobs == 1:
            yield starmap(function, jobs)
            return
        from joblib.parallel import get_active_backend

        backend, _ = get_active_backend(prefer="threads")
        if getattr(backend, "uses_threads", False):
            results = _on_threads(function, jobs, backend.effective_n_jobs(n_jobs))
        elif hasattr(backend, "client"):
            results = _on_dask(function, jobs, backend, shared)
        else:
            results = _on_processes(function, jobs, backend, n_jobs)
        try:
            yield results
        finally:
            results.close()


def _in_order(submit: Callable[..., Future[T]], jobs: Jobs, ahead: int) -> Iterator[T]:
    """Workers run only so far `ahead` of the caller, who may be waiting for a disk."""
    running = deque[Future[T]]()
    try:
        for job in jobs:
            running.append(submit(*job))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def _on_threads(function: Callable[..., T], jobs: Jobs, workers: int) -> Generator[T, None, None]:
    """Joblib's own threads poll every 10 ms, longer than many jobs take."""
    if workers == 1:
        yield from starmap(function, jobs)
        return
    abandoned = threading.Event()
    enlist = partial(setattr, _this_worker, "abandoned", abandoned)
    with ThreadPoolExecutor(workers, initializer=enlist) as pool:
        try:
            yield from _in_order(partial(pool.submit, function), jobs, 8 * workers)
        finally:
            abandoned.set()


def _on_dask(
    function: Callable[..., T],
    jobs: Jobs,
    backend: Any,  # noqa: ANN401
    shared: Sequence[object],
) -> Generator[T, None, None]:
    """Shared arguments are tasks, which the scheduler can run again when a worker dies.

    joblib scatters them instead. They then live on workers alone, and a death while they are sent
    ends in an error or a hang.
    """
    client, options = backend.client, {"pure": False, **backend.submit_kwargs}
    workers = max(backend.effective_n_jobs(-1), 1)
    sent: dict[int, object] = {}

    def submit(task: Callable[..., object], *job: object) -> Any:  # noqa: ANN401
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # its advice is to scatter
            return client.submit(task, *(sent.get(id(part), part) for part in job), **options)

    try:
        sent.update((id(part), submit(_itself, part)) for part in shared)
        with backend.retrieval_context():  # a task that waits for tasks must give up its thread
            yield from _in_order(partial(submit, function), jobs, 32 * workers)
    finally:
        client.cancel(list(sent.values()))


def _itself(value: T) -> T:
    return value


def _on_processes(
    function: Callable[..., T],
    jobs: Jobs,
    backend: Any,  # noqa: ANN401
    n_jobs: int,
) -> Generator[T, None, None]:
    from joblib import Parallel, delayed

    calls, ahead = starmap(delayed(function), jobs), 32 * backend.effective_n_jobs(n_jobs)
    form = "generator" if backend.supports_return_generator else "list"
    with Parallel(n_jobs=n_jobs, backend=backend, return_as=form, batch_size=1) as run:
        while some := list(islice(calls, ahead)):
            yield from run(some)
