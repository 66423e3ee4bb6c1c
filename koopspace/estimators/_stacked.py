"""The paper's estimator on many short series at once, which saves the interpreter's share.

Only the plain case is fitted here. Whatever needs care, a warning or an error is left to the
estimator itself.
"""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from koopspace._blas import one_blas_thread
from koopspace._checks import EPS
from koopspace.data import Recording
from koopspace.errors import InvalidValueError
from koopspace.estimators._leading import WHOLE_UP_TO
from koopspace.estimators._linear import from_moments
from koopspace.estimators._low_rank import _MIN_KEPT_VARIANCE, PrincipalComponents, ReducedRank
from koopspace.estimators._paper import CORE_PRECISION, around_core
from koopspace.features import Delay
from koopspace.operators import Operator, biorthogonal_together
from koopspace.typing import Array

STACK = 64
"""The most series in a stack. It is then large enough to hide the cost of setting it up."""

_FEWEST = 4
_MOST_ENTRIES = 2**16  # in the features of one series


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
    count, dim, lag = transitions.count, transitions.dim, transitions.lag
    if notices or dim > min(count - 1, WHOLE_UP_TO) or count * dim > _MOST_ENTRIES:
        return []
    delay = estimator.features
    rows = wide if delay is None else delay(wide, dt=dt)
    rows = np.moveaxis(rows.reshape(len(rows), -1, len(series), first.channels), 2, 0)
    rows = np.ascontiguousarray(rows).reshape(len(series), -1, dim)
    if isinstance(delay, Delay) and delay.max_frequency is not None:
        for x, own in zip(series, rows, strict=True):
            kept, seen = delay.energies(x.reshape(len(x), -1), own, dt=dt)
            if not kept >= _MIN_KEPT_VARIANCE * seen:
                return []
    x, y, mean = rows[:, :-lag], rows[:, lag:], np.zeros((len(series), dim))
    if estimator.center:
        mean, later = (np.ones(count) @ side / count for side in (x, y))
        x, y = x - mean[:, None], y - later[:, None]
    assert estimator.rank != "auto"
    problem = estimator._regression(transitions, estimator.rank)
    factors = from_moments(x.mT @ x / count, x.mT @ y / count, mean, problem, EPS)
    if factors is None or (around := around_core(*factors)) is None:
        return []
    return biorthogonal_together(
        factors[0], *around, space, dt=transitions.step, precision=CORE_PRECISION
    )
