"""A distance that adds up several views of each system."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias, cast, final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked, optional
from koopspace._jobs import with_progress
from koopspace.errors import InvalidTypeError, InvalidValueError, KoopspaceError
from koopspace.metrics._metric import Metric
from koopspace.metrics._neighbors import NeighborIndex, Neighbors
from koopspace.metrics._wasserstein import SGOT, System
from koopspace.operators import Operator
from koopspace.typing import FloatArray

Views: TypeAlias = Iterable[System]
"""One system, as an operator for each view. Transport metrics also take spectral measures."""

_Collection: TypeAlias = Sequence[tuple[Operator, ...]]

_CHUNK_ENTRIES = 2**22

_check_metric = check.instance(Metric, "SGOT()")


def _check_metrics(value: object, name: str) -> tuple[Metric, ...] | None:
    if not isinstance(value, tuple | list) or not value:
        return _check_metric(value, name)
    for index, metric in enumerate(value):
        _check_metric(metric, f"{name}[{index}]")
    return tuple(value)


def _check_weights(value: object, name: str) -> tuple[float, ...]:
    size = len(check.real_array(value, name, ndim=1))
    check.count(size, f"the number of {name}")
    return tuple(check.masses(value, name, size=size, of="views").tolist())


@final
@frozen
class ViewSum:
    """Σ weightᵥ · metricᵥ(aᵥ, bᵥ), over several views of two systems.

    A view is one way to fit a recording, such as one window length. A system is then a sequence
    with one operator for each view, and different views may lie in different spaces.

    Parameters
    ----------
    metric
        One metric for all views, or a sequence with one for each.
    weights
        One non-negative number for each view, used as given. The default is 1.
    """

    metric: Metric | Sequence[Metric] = field(default=SGOT(), validator=checked(_check_metrics))
    weights: Sequence[float] | None = field(
        default=None, kw_only=True, validator=checked(optional(_check_weights))
    )

    def __attrs_post_init__(self) -> None:
        if self.weights is not None and not isinstance(self.metric, Metric):
            check.masses(self.weights, "weights", size=len(self.metric), of="metrics")

    @property
    def is_pseudometric(self) -> bool:
        """Whether every view's metric is one."""
        return all(metric.is_pseudometric for metric in self._metrics)

    @property
    def is_metric(self) -> bool:
        """Whether every view's metric is one, and has a positive weight."""
        return all(metric.is_metric for metric in self._metrics) and all(self.weights or ())

    def __call__(self, a: Views, b: Views, /) -> float:
        """The distance from `a` to `b`."""
        terms = self._terms([_views(a, "a")], [_views(b, "b")])
        return sum(weight * metric(x[0], y[0]) for _, weight, metric, (x, y) in terms)

    def pairwise(
        self, xs: Iterable[Views], ys: Iterable[Views] | None = None, *, n_jobs: int = -1
    ) -> FloatArray:
        """The (n, n) distances within `xs`, or the (n, m) distances from `xs` to `ys`."""
        sides = [_collection(xs, "xs")] + ([] if ys is None else [_collection(ys, "ys")])
        total = np.zeros((len(sides[0]), len(sides[-1])))
        for view, weight, metric, operators in self._terms(*sides) if total.size else ():
            try:
                distances = metric.pairwise(*operators, n_jobs=n_jobs)
            except KoopspaceError as error:
                raise type(error)(f"in view {view}: {error}") from error
            total += np.multiply(distances, weight, out=distances)
        return total

    def index(self, systems: Iterable[Views]) -> NeighborIndex[Views]:
        """`systems`, ready for exact nearest-neighbour search. Every distance is computed."""
        return _Exhaustive(self, _collection(systems, "systems"))

    @property
    def _metrics(self) -> Sequence[Metric]:
        return (self.metric,) if isinstance(self.metric, Metric) else self.metric

    def _terms(
        self, *sides: _Collection
    ) -> Iterator[tuple[int, float, Metric, list[list[Operator]]]]:
        """For each weighted view: its position, weight and metric, and each side's operators."""
        counts = {len(system) for side in sides for system in side}
        if self.weights is not None:
            expected = len(self.weights)
        else:
            expected = min(counts) if isinstance(self.metric, Metric) else len(self.metric)
        if counts != {expected}:
            raise InvalidValueError(
                f"a system has {max(counts - {expected})} views where {expected} are expected: "
                "give every system one operator for each view"
            )
        for view, weight in enumerate(self.weights or (1.0,) * expected):
            if weight:
                metric = self._metrics[view % len(self._metrics)]
                yield view, weight, metric, [[system[view] for system in side] for side in sides]


def _views(system: Views, name: str) -> tuple[Operator, ...]:
    if not isinstance(system, Iterable) or not (views := tuple(system)):
        raise InvalidTypeError(
            f"{name} must be a sequence with one operator for each view, got "
            f"{check.describe(system)}: for a single view, use the metric itself"
        )
    return cast("tuple[Operator, ...]", views)  # each metric checks its own


def _collection(systems: Iterable[Views], name: str) -> _Collection:
    return [_views(system, f"{name}[{i}]") for i, system in enumerate(check.items(systems, name))]


@final
@frozen(eq=False, repr=False)
class _Exhaustive:
    """A `NeighborIndex` that sorts rows of the distance matrix, a few at a time."""

    metric: ViewSum
    systems: _Collection

    def query(
        self, queries: Iterable[Views], *, k: int = 1, n_jobs: int = -1, progress: bool = False
    ) -> Neighbors:
        """See `NeighborIndex.query`."""
        if (k := check.count(k, "k")) > len(self.systems):
            raise InvalidValueError(f"k={k} is more than the {len(self.systems)} systems: lower k")
        rows, size = _collection(queries, "queries"), _CHUNK_ENTRIES // len(self.systems) + 1
        indices, distances = np.empty((len(rows), k), np.intp), np.empty((len(rows), k))
        starts = range(0, len(rows), size)
        for start in with_progress(starts, total=len(starts), label="nearest", show=progress):
            chunk = slice(start, start + size)
            tile = self.metric.pairwise(rows[chunk], self.systems, n_jobs=n_jobs)
            indices[chunk] = tile.argsort(axis=1, kind="stable")[:, :k]
            distances[chunk] = np.take_along_axis(tile, indices[chunk], axis=1)
        return Neighbors(indices, distances)
