"""The paper's estimator on many short series at once, which saves the interpreter's share.

Only the plain case is fitted here. Whatever needs care, a warning or an error is left to the
estimator itself.
"""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from koopspace._blas import one_blas_thread
from koopspace._checks import EPS
from koopspace._frozen import read_only
from koopspace.data import Recording
from koopspace.errors import InvalidValueError
from koopspace.estimators._leading import WHOLE_UP_TO
from koopspace.estimators._linear import from_moments
from koopspace.estimators._low_rank import MIN_KEPT_VARIANCE, PrincipalComponents, ReducedRank
from koopspace.estimators._paper import CORE_PRECISION, around_core
from koopspace.features import Delay
from koopspace.operators import Operator, biorthogonal_together
from koopspace.typing import Array

STACK = 64
"""The most series in a stack. It is then large enough to hide the cost of setting it up."""

_FEWEST = 4
_MOST_ENTRIES = 2**16  # in the features of one series
# Entries in the features of the series that are regressed together. More would leave the cache,
# and the allocator would hand their memory back to the system after each stack.
_AT_ONCE = 45_000


def can_stack(estimator: object) -> TypeGuard[ReducedRank | PrincipalComponents]:
    """Whether this is plain regression at a given rank, on channels or their delays."""
    return (
        isinstance(estimator, ReducedRank | PrincipalComponents)
        and not (estimator.debias or estimator.rank == "auto" or estimator.kernel is not None)
        and isinstance(estimator.features, Delay | None)
    )


def stacked_fits(
    estimator: ReducedRank | PrincipalComponents, jobs: Sequence[tuple[int, object, float | None]]
) -> dict[int, Operator]:
    """By index, the operators of those (index, series, dt) that can be fitted with others."""
    alike: dict[tuple[tuple[int, ...], float], dict[int, Array]] = {}
    for index, x, dt in jobs:
        if type(x) is not np.ndarray or x.dtype != np.float64 or x.ndim not in {1, 2}:
            continue
        if dt and x.size and np.isfinite(x).all():
            alike.setdefault((x.shape, dt), {})[index] = x
    fits: dict[int, Operator] = {}
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        for (_, dt), series in alike.items():
            if len(series) >= _FEWEST:
                fits.update(zip(series, _fit(estimator, [*series.values()], dt), strict=False))
    return fits


def _fit(
    estimator: ReducedRank | PrincipalComponents, series: Sequence[Array], dt: float
) -> list[Operator]:
    """An operator for every series, or for none."""
    # Glitches and delays are a matter of each channel alone, so the series go side by side.
    notices, wide = [], np.column_stack(series)
    try:
        first, _ = (
            Recording.read(x, dt, notify=lambda *notice: notices.append(notice))
            for x in (series[0], wide)
        )
        transitions, space = estimator._transitions(first)
    except InvalidValueError:
        return []
    count, dim = transitions.count, transitions.dim
    if notices or dim > min(count - 1, WHOLE_UP_TO) or count * dim > _MOST_ENTRIES:
        return []
    assert estimator.rank != "auto"
    problem, parts = estimator._regression(transitions, estimator.rank), []
    step = first.channels * max(1, _AT_ONCE // (count * dim))
    for start in range(0, wide.shape[1], step):
        some = wide[:, start : start + step].reshape(len(wide), -1, first.channels)
        moments = _moments(estimator, some, dt, transitions.lag)
        if moments is None or (factors := from_moments(*moments, problem, EPS)) is None:
            return []
        parts.append(factors)
    right, left = (np.concatenate(side) for side in zip(*parts, strict=True))
    if (around := around_core(right, left)) is None:
        return []
    right, cores, left = map(read_only, (right, *around))  # once, and not for each operator
    return biorthogonal_together(
        right, cores, left, space, dt=transitions.step, precision=CORE_PRECISION
    )


def _moments(
    estimator: ReducedRank | PrincipalComponents, series: Array, dt: float, lag: int
) -> tuple[Array, Array, Array] | None:
    """The covariances and the mean of each of (time, series, channels), or None for a warning."""
    delay, (length, size, channels) = estimator.features, series.shape
    rows = series if delay is None else delay(series.reshape(length, -1), dt=dt)
    rows = np.moveaxis(rows.reshape(len(rows), -1, size, channels), 2, 0)
    rows = np.ascontiguousarray(rows).reshape(size, rows.shape[1], -1)
    if isinstance(delay, Delay) and delay.max_frequency is not None:
        for index, own in enumerate(rows):
            kept, seen = delay.energies(series[:, index], own, dt=dt)
            if not kept >= MIN_KEPT_VARIANCE * seen:
                return None
    x, y, mean = rows[:, :-lag], rows[:, lag:], np.zeros((size, rows.shape[2]))
    count = x.shape[1]
    if estimator.center:
        mean, later = (np.ones(count) @ side / count for side in (x, y))
        x, y = x - mean[:, None], y - later[:, None]
    return x.mT @ x / count, x.mT @ y / count, mean
