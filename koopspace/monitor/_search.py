"""The set of changes: split wherever it is promising, then drop the weakest until all hold."""

import math
from bisect import insort
from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise
from typing import final

import numpy as np

from koopspace.monitor._descriptions import Description
from koopspace.monitor._splits import Split, best_split

# The level of a test at one place. A longer recording, with more places to try, gets 1 / rows;
# and past so many rows 1 / rows², as a false segment can have both its ends anywhere.
_LEVEL, _LONG = 2e-4, 30_000
# A stretch of more rows is searched in halves whatever it shows: many changes hide each other.
_ALWAYS_SEARCHED = 1500
# Evidence from only the nearer parts of two segments must be this much stronger.
_NEARBY = 1.5


def search(descriptions: Sequence[Description]) -> list[float]:
    """The steps at which any of `descriptions` changes."""
    splits = _Splits(descriptions)
    first, last = descriptions[0].steps[[0, -1]].tolist()
    start, stop = first - descriptions[0].reach, last + 1
    cuts = _pruned(splits, [start, *_proposed(splits, start, stop, has_credit=True), stop])
    # Each change moves to the best place between its neighbours, which may weaken those.
    for index in range(1, len(cuts) - 1):
        if (found := splits.best(cuts[index - 1], cuts[index + 1])) and found.evidence >= 1:
            cuts[index] = found.step
    return _pruned(splits, cuts)[1:-1]


@final
class _Splits:
    """The best split of any stretch, which is worked out once."""

    def __init__(self, descriptions: Sequence[Description]) -> None:
        self.steps = descriptions[0].steps
        level = min(_LEVEL, 1 / len(self.steps), _LONG / len(self.steps) ** 2)
        self._finders = [
            cache(partial(best_split, each, level=level)) for each in descriptions[::-1]
        ]

    def best(self, start: float, stop: float, *, enough: float = math.inf) -> Split | None:
        """That with the most evidence under any description, or the first that has `enough`."""
        splits = []
        for find in self._finders:
            if found := find(start, stop):
                splits.append(found)
                if found.evidence >= enough:
                    break
        if not splits:
            return None
        promise, is_mixed = max(x.promise for x in splits), any(x.is_mixed for x in splits)
        return max(splits)._replace(promise=promise, is_mixed=is_mixed)

    def evidence(self, start: float, stop: float, *, enough: float = 1) -> float:
        """That of such a split."""
        found = self.best(start, stop, enough=enough)
        return 0.0 if found is None else found.evidence


def _proposed(splits: _Splits, start: float, stop: float, *, has_credit: bool) -> list[float]:
    """Binary segmentation. With credit, it looks one level past a split that has no promise."""
    if (found := splits.best(start, stop, enough=1)) is None:
        return []
    first, last = np.searchsorted(splits.steps, [start, stop]).tolist()
    step, is_promising = found.step, found.promise > 1
    may_hide = found.is_mixed or last - first > _ALWAYS_SEARCHED
    if may_hide and not is_promising:
        step = float(splits.steps[(first + last) // 2])
    elif not (is_promising or has_credit):
        return []
    before, after = (
        _proposed(splits, *ends, has_credit=is_promising or may_hide)
        for ends in pairwise([start, step, stop])
    )
    return [*before, step, *after] if is_promising or before or after else []


def _pruned(splits: _Splits, cuts: list[float]) -> list[float]:
    """`cuts`, which include both ends, without those that fail between their neighbours."""
    cuts, tried, excused = list(cuts), set[tuple[float, ...]](), set[tuple[float, ...]]()
    while failing := [
        (evidence, places)
        for places in zip(cuts, cuts[1:], cuts[2:], strict=False)
        if (evidence := splits.evidence(*places[::2])) < 1 and places not in excused
    ]:
        # A change also fails if its longer side holds another. Dropping it would make its neighbour
        # fail in turn, so look for that other one, and then at the nearer part of that side alone.
        start, step, stop = places = min(failing)[1]
        side = min(step - start, stop - step)
        near = (
            (step, min(step + 2 * side, stop))
            if stop > step + side
            else (max(step - 2 * side, start), step)
        )
        other = None if near in tried else splits.best(*near, enough=1)
        tried.add(near)
        if other and other.evidence >= 1:
            insort(cuts, other.step)
        elif splits.evidence(step - side, step + side, enough=_NEARBY) >= _NEARBY:
            excused.add(places)
        else:
            cuts.remove(step)
    return cuts
