"""The set of changes: split wherever it is promising, then drop the weakest until all hold."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from koopspace.typing import Array, FloatArray, IntArray

BLOCKS = 12
"""The two sides of a split must differ by more than so many blocks within them do."""

# The level of a test at one place. A longer recording, with more places to try, gets 1 / rows;
# and past so many rows 1 / rows², as a false segment can have both its ends anywhere.
_LEVEL, _LONG = 2e-4, 30_000
# A stretch of more rows is searched in halves whatever it shows: many changes hide each other.
_ALWAYS_SEARCHED = 1500
# Evidence from only the nearer parts of two segments must be this much stronger.
_NEARBY = 1.5
# Splits within so many rows are one.
_SAME = 64
_DITHER, _ROUNDING = 1e-3, 1e-10


class Split(NamedTuple):
    """A change at `step` is accepted if its `evidence` is above 1.

    `promise` is the evidence that there might be, were further changes on either side removed.
    A stretch `is_mixed` if its sides differ far more than they could without any change.
    """

    evidence: float
    promise: float
    is_mixed: bool
    step: float


class Description(Protocol):
    """Rows that describe a recording."""

    @property
    def steps(self) -> FloatArray:
        """The time of each row, in steps from the start."""

    def split(self, start: float, stop: float, level: float) -> Split | None:
        """The best between two steps, if there is room, for a test at `level` at a fixed place."""


_Best: TypeAlias = Callable[[float, float], Split | None]


def search(
    descriptions: Sequence[Description], *, is_linear: bool, known: Sequence[float] = ()
) -> list[float]:
    """The steps at which any of `descriptions` changes. The last is the most exact in time.

    Only if the record `is_linear` does any part of a segment show the same law as the whole.
    Changes that are `known` are kept, and take the place of any that only repeat them.
    """
    steps, nearby = descriptions[0].steps, _NEARBY if is_linear else math.inf
    level, stop = level_for(len(steps)), max([float(steps[-1]), *known]) + 1

    @cache
    def best(start: float, stop: float) -> Split | None:
        if not (splits := [x for each in descriptions if (x := each.split(start, stop, level))]):
            return None
        promise, is_mixed = max(x.promise for x in splits), any(x.is_mixed for x in splits)
        evidence, *_, step = max(splits)
        is_same = np.ptp(np.searchsorted(steps, [step, splits[-1].step])) < _SAME
        return Split(evidence, promise, is_mixed, splits[-1].step if is_same else step)

    cuts = _pruned(best, [0, *_proposed(best, steps, 0, stop, has_credit=True), stop], nearby)
    # Each change moves to the best place between its neighbours, which may weaken those.
    for index in range(1, len(cuts) - 1):
        if (found := best(cuts[index - 1], cuts[index + 1])) and found.evidence >= 1:
            cuts[index] = found.step
    return _pruned(best, sorted({*cuts, *known}), nearby, known)[1:-1]


def level_for(rows: int) -> float:
    """That of a test at one place, among so many `rows`."""
    return min(_LEVEL, 1 / rows, _LONG / rows**2)


def _proposed(
    best: _Best, steps: FloatArray, start: float, stop: float, *, has_credit: bool
) -> list[float]:
    """Binary segmentation. With credit, it looks one level past a split that has no promise."""
    if (found := best(start, stop)) is None:
        return []
    first, last = np.searchsorted(steps, [start, stop]).tolist()
    step, is_promising = found.step, found.promise > 1
    may_hide = found.is_mixed or last - first > _ALWAYS_SEARCHED
    if may_hide and not is_promising:
        step = float(steps[(first + last) // 2])
    elif not (is_promising or has_credit):
        return []
    before, after = (
        _proposed(best, steps, *ends, has_credit=is_promising or may_hide)
        for ends in pairwise([start, step, stop])
    )
    return [*before, step, *after] if is_promising or before or after else []


def _pruned(
    best: _Best, cuts: list[float], nearby: float, known: Sequence[float] = ()
) -> list[float]:
    """`cuts`, which include both ends, without those that fail between their neighbours."""

    def evidence(start: float, stop: float) -> float:
        return found.evidence if (found := best(start, stop)) else 0.0

    cuts, excused = list(cuts), set[tuple[float, ...]]()
    while failing := [
        (weight, places)
        for places in zip(cuts, cuts[1:], cuts[2:], strict=False)
        if places[1] not in known
        and places not in excused
        and (weight := evidence(*places[::2])) < 1
    ]:
        # A change also fails if its longer side holds another. Dropping it would make its neighbour
        # fail in turn, so it is tried on the nearer part of that side alone.
        start, step, stop = places = min(failing)[1]
        side = min(step - start, stop - step)
        if nearby < math.inf and evidence(step - side, step + side) >= nearby:
            excused.add(places)
        else:
            cuts.remove(step)
    return cuts


def block_edges(place: int, count: int) -> tuple[IntArray, int]:
    """Those of `BLOCKS` blocks of `count` rows, and how many of them lie before `place`."""
    before = min(max(round(BLOCKS * place / count), 2), BLOCKS - 2)
    parts = np.linspace(0, place, before + 1)[:-1], np.linspace(place, count, BLOCKS - before + 1)
    return np.concatenate(parts).astype(np.intp), before


def delayed(
    series: FloatArray, steps: FloatArray, cell: int, span: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The windows of `span` rows that hold no gap, the row after each, and the step at its middle.

    The rows of `series` are at these `steps`, which are a `cell` apart but for gaps.
    """
    # With no noise at all, rounding would choose among equal windows, and the few that straddle a
    # change would outweigh all the others.
    series = series + np.random.default_rng(0).normal(0, _DITHER * series.std(), series.shape)
    (starts,) = np.nonzero(steps[span:] - steps[:-span] < (span + 0.5) * cell)
    rows = series[starts[:, None] + np.arange(span)].reshape(len(starts), span * series.shape[1])
    return rows, series[starts + span], steps[starts + span // 2]


def whitened(rows: Array, power: float = 1) -> FloatArray:
    """Real principal components, the largest first, each divided by a `power` of its size."""
    real = np.hstack([rows.real, rows.imag]) if np.iscomplexobj(rows) else rows.real
    real = real - real.mean(axis=0)
    variances, axes = np.linalg.eigh(real.T @ real / len(real))
    (kept,) = np.nonzero(variances > _ROUNDING * variances.max(initial=0))
    return np.asarray(real @ (axes[:, kept] / variances[kept] ** (power / 2))[:, ::-1])
