"""One estimator over a collection of series."""

import math
import threading
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import chain
from typing import cast

from koopspace import _checks as check
from koopspace._jobs import job_count, run_jobs, stop_if_abandoned, with_progress
from koopspace.data import Names, Recording, Trajectory, labels_of, with_steps
from koopspace.errors import InvalidValueError
from koopspace.estimators._low_rank import LowRankRegressor
from koopspace.estimators._notices import Notices, blaming, held_back, report
from koopspace.estimators._regressor import Estimator, Regressor
from koopspace.estimators._stacked import STACK, can_stack, stacked_fits
from koopspace.estimators._transitions import steps_of
from koopspace.features import Delay
from koopspace.operators import Operator, check_operator
from koopspace.typing import ArrayLike, FloatArray

# Enough batches to balance the workers and move a progress bar, and few enough to cost nothing.
_BATCHES = 64

# Threads that make many tiny NumPy calls lose more in handing the GIL back and forth than they
# gain, so they take turns. Workers in other processes have their own lock, and do not wait.
_ONE_AT_A_TIME = threading.Lock()
_QUICK_ENTRIES = 4096


def fit_many(
    estimator: Estimator,
    series: Iterable[Trajectory],
    *,
    dt: ArrayLike | None = None,
    n_jobs: int | None = -1,
    progress: bool = False,
) -> list[Operator]:
    """One operator for each series, in order.

    With `debias=False` at a given rank, short arrays of one shape are fitted together, spectra
    included. That changes the results only by rounding.

    Parameters
    ----------
    estimator
        Any `Estimator`.
    series
        A list of recordings of any lengths, or a (series, time, channels) array.
    dt
        The seconds between samples: one number, or one for each series. It may be left out for
        recordings that carry a clock.
    n_jobs
        The number of workers, as in joblib, whose active back end is used. -1 is every core.
    progress
        Whether to show a progress bar, which needs the extra `koopspace[progress]`.

    Returns
    -------
    list of Operator
        An error names the series that caused it, and each kind of warning is given once.

    Examples
    --------
    >>> operators = ks.fit_many(ks.ReducedRank(), [[8, 4, 2, 1], [27, 9, 3, 1]], dt=1)
    >>> [round(operator.trace().real, 2) for operator in operators]
    [0.5, 0.33]
    """
    check.function(estimator, "estimator")
    n_jobs, progress = job_count(n_jobs, "n_jobs"), check.flag(progress, "progress")
    jobs = [(index, *member) for index, member in enumerate(with_steps(series, dt, "series"))]
    columns = next(filter(None, (labels_of(job[1]) for job in jobs)), None)
    stacks = can_stack(estimator) and _is_quick(estimator, [job[1] for job in jobs])
    size = STACK if stacks else len(jobs) // _BATCHES + 1
    batches = [
        (estimator, columns, jobs[start : start + size], stacks)
        for start in range(0, len(jobs), size)
    ]
    with run_jobs(_fit_batch, batches, n_jobs=n_jobs) as fitted:
        finished = chain.from_iterable(fitted)
        results = list(with_progress(finished, total=len(jobs), label="fitting", show=progress))
    for kind in dict.fromkeys(kind for _, notices in results for kind in notices):
        warned = [index for index, (_, notices) in enumerate(results) if kind in notices]
        where = f"in {len(warned)} of {len(jobs)} series, first in series[{warned[0]}]"
        report(f"{where}: {results[warned[0]][1][kind]}", kind)
    return [operator for operator, _ in results]


def _fit_batch(
    estimator: Estimator,
    columns: Names,
    jobs: Sequence[tuple[int, Trajectory, float | None]],
    stacks: bool,
) -> list[tuple[Operator, Notices]]:
    fits = stacked_fits(estimator, jobs) if stacks and can_stack(estimator) else {}
    results: dict[int, tuple[Operator, Notices]] = {index: (fits[index], {}) for index in fits}
    rest = [job for job in jobs if job[0] not in fits]
    with _ONE_AT_A_TIME if _is_quick(estimator, [job[1] for job in rest]) else nullcontext():
        for index, trajectory, dt in rest:
            stop_if_abandoned()
            with blaming(f"series[{index}]"), held_back() as notices:
                recording = Recording.read(trajectory, dt, notify=report)
                if columns and set(columns) == set(recording.labels or ()):
                    recording = recording.aligned(columns, "the first named series")
                results[index] = estimate(estimator, recording), notices
    return [results[job[0]] for job in jobs]


def _is_quick(estimator: Estimator, series: Sequence[Trajectory]) -> bool:
    """Whether these fits would spend most of their time in the interpreter."""
    return (
        isinstance(estimator, LowRankRegressor)
        and estimator.kernel is None
        and all(isinstance(step, Delay) for step in steps_of(estimator.features))
        and all(_size(member) < _QUICK_ENTRIES for member in series)
    )


def _size(series: Trajectory) -> int:
    if isinstance(series, Recording):
        return len(series) * series.channels
    if isinstance(series, list | tuple):  # trials, or rows that are all alike
        return len(series) and len(series) * _size(cast("Trajectory", series[0]))
    return math.prod(getattr(series, "shape", ()))


def estimate(estimator: Estimator, recording: Recording) -> Operator:
    """Call any estimator. One from elsewhere gets clean copies: an array, or a list of runs."""
    if isinstance(estimator, Regressor):
        return estimator._operator(recording)
    if recording.input_count:
        raise InvalidValueError(
            f"estimator {check.describe(estimator)} takes bare arrays, so it would not see the "
            "inputs: use a Regressor, or leave inputs= out"
        )
    trials = [trial.samples().copy() for trial in recording.unbridged().trials]
    given = cast("FloatArray", trials[0] if len(trials) == 1 else trials)
    operator = estimator(given, dt=recording.dt)
    check_operator(operator, "the estimator's result")
    return operator
