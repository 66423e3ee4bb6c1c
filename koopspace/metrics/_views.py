"""A distance that adds up several views of each system."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import Any, TypeAlias, final

import numpy as np
from attrs import evolve, field, frozen

from koopspace import _checks as check
from koopspace._checks import checked, optional
from koopspace._collections import Many
from koopspace.errors import InvalidTypeError, InvalidValueError, KoopspaceError
from koopspace.metrics._metric import Metric
from koopspace.metrics._wasserstein import SGOT, System
from koopspace.metrics.engine._batch import Batch, Block, between, one_block, there_and_back
from koopspace.operators import Operator
from koopspace.typing import BoolArray, FloatArray

Views: TypeAlias = Many[System]
"""One system, as an operator for each view. Transport metrics also take spectral measures."""


_check_metric = check.instance(Metric, "SGOT()")


def _check_metrics(value: object, name: str) -> tuple[Metric, ...] | None:
    if not isinstance(value, tuple | list) or not value:
        return _check_metric(value, name)
    return check.list_of(_check_metric, "metrics")(value, name)


def _check_weights(value: object, name: str) -> tuple[float, ...]:
    size = len(check.real_array(value, name, ndim=1))
    check.count(size, f"the number of {name}")
    return tuple(check.masses(value, name, size=size, of="views").tolist())


@final
@frozen
class ViewSum(Metric[Views]):
    """Σ weightᵥ · metricᵥ(aᵥ, bᵥ), over several views of two systems.

    A view is one way to fit a recording, such as one window length. A system is then a sequence
    with one operator for each view, and different views may lie in different spaces.

    Parameters
    ----------
    metric
        One metric for all views, or a sequence with one for each.
    weights
        One non-negative number for each view, used as given. The default is 1.

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> ks.ViewSum(ks.SOT(), weights=[1, 10])((a, a), (a, b))
    20.0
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

    @property
    def requires_same_space(self) -> bool:
        """Whether any view's metric does, for that view."""
        return any(metric.requires_same_space for metric in self._metrics)

    def __call__(self, a: Views, b: Views, /) -> float:
        """The distance from `a` to `b`."""
        first, second = self._views(a, "a"), self._views(b, "b")
        _require_equal_views(first, second)
        return sum(
            weight * self._metric_of(view)(first[view], second[view])
            for view, weight in self._terms(len(first))
        )

    def batch(self) -> Batch[Any, Any]:
        """Tiles that add up those of each view's own batch."""
        return _ViewBatch(self, tuple(metric.batch() for metric in self._metrics))

    @property
    def _metrics(self) -> Sequence[Metric]:
        return (self.metric,) if isinstance(self.metric, Metric) else self.metric

    def _metric_of(self, view: int) -> Metric:
        return self._metrics[view % len(self._metrics)]

    def _terms(self, views: int) -> list[tuple[int, float]]:
        """The position and the weight of each view that counts."""
        return [term for term in enumerate(self.weights or (1.0,) * views) if term[1]]

    def _views(self, system: object, name: str) -> tuple[Operator, ...]:
        if not isinstance(system, Iterable) or not (views := tuple(system)):
            raise InvalidTypeError(
                f"{name} must be a sequence with one operator for each view, got "
                f"{check.describe(system)}: for a single view, use the metric itself"
            )
        for listed in self.weights, self.metric:
            if isinstance(listed, Sequence):
                _require_views(len(views), len(listed))
        return views  # each metric checks its own


def _require_views(found: int, expected: int) -> None:
    if found != expected:
        raise InvalidValueError(
            f"a system has {found} views where {expected} are expected: "
            "give every system one operator for each view"
        )


def _require_equal_views(one: Sized, other: Sized) -> None:
    _require_views(max(len(one), len(other)), min(len(one), len(other)))


@contextmanager
def _naming(view: int) -> Iterator[None]:
    try:
        yield
    except KoopspaceError as error:
        raise type(error)(f"in view {view}: {error}") from error


_Item: TypeAlias = dict[int, object]
"""What each view's batch needs of one system, by the position of the view."""

_Panel: TypeAlias = dict[int, Block[object]]
"""Those of many systems. A view may need several panels for them, so each has a block."""


@final
@frozen
class _ViewBatch(Batch[_Item, _Panel]):
    """Tiles for `metric`, from the `batches` of its views. One batch may serve them all."""

    metric: ViewSum
    batches: tuple[Batch[object, object], ...]

    def prepare(self, system: object, name: str) -> _Item:
        views, item = self.metric._views(system, name), {}
        for view, _ in self.metric._terms(len(views)):
            with _naming(view):
                item[view] = self._batch_of(view).prepare(views[view], name)
        return item

    def require_comparable(self, first: _Item, other: _Item, what: str) -> None:
        _require_equal_views(first, other)
        for view in first:
            with _naming(view):
                self._batch_of(view).require_comparable(first[view], other[view], what)

    def width(self, item: _Item) -> int:
        return max(self._batch_of(view).width(part) for view, part in item.items())

    def tuned(self, rows: Sequence[_Item], columns: Sequence[_Item], pairs: int) -> "_ViewBatch":
        if not (rows and columns):
            return self
        batches = [self._batch_of(view) for view in range(max(rows[0]) + 1)]
        for view in rows[0]:
            own, others = ([item[view] for item in side] for side in (rows, columns))
            batches[view] = batches[view].tuned(own, others, pairs * len(rows[0]))
        return evolve(self, batches=tuple(batches))

    def stack(self, items: Sequence[_Item]) -> _Panel:
        return {
            view: one_block(self._batch_of(view), [item[view] for item in items])
            for view in items[0]
        }

    def tile(self, rows: _Panel, columns: _Panel, wanted: BoolArray | None) -> FloatArray:
        return self._sum(rows, lambda batch, view: between(batch, rows[view], columns[view])[0])

    def both_ways(
        self, rows: _Panel, columns: _Panel, wanted: BoolArray | None
    ) -> tuple[FloatArray, FloatArray]:
        def of_view(batch: Batch[object, object], view: int) -> FloatArray:
            others = columns[view] if wanted is None else None
            there, back = there_and_back(batch, rows[view], others)
            return np.array([there, (there if back is None else back).T])

        forward, backward = self._sum(rows, of_view)
        return forward, backward

    def _batch_of(self, view: int) -> Batch[object, object]:
        return self.batches[view % len(self.batches)]

    def _sum(
        self, panel: _Panel, distances: Callable[[Batch[object, object], int], FloatArray]
    ) -> FloatArray:
        total = np.zeros(1)
        for view, weight in self.metric._terms(len(panel)):
            with _naming(view):
                total = total + weight * distances(self._batch_of(view), view)
        return total
