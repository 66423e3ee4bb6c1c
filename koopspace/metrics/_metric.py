"""The base of every distance between dynamical systems."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Generic, cast, final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._collections import Many
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.metrics.engine._batch import PANEL_WIDTH, Batch
from koopspace.metrics.engine._neighbors import NeighborIndex, StackedIndex
from koopspace.metrics.engine._pairwise import pairwise
from koopspace.operators import Operator, check_operator
from koopspace.spaces import Space
from koopspace.typing import BoolArray, FloatArray

if TYPE_CHECKING:  # a default for a type variable needs Python 3.13, or this
    from typing_extensions import TypeVar

    Compared_contra = TypeVar("Compared_contra", contravariant=True, default=Operator)
else:
    from typing import TypeVar

    Compared_contra = TypeVar("Compared_contra", contravariant=True)


class Metric(ABC, Generic[Compared_contra]):
    """A distance between systems. A custom one writes `__call__`, and inherits the rest.

    The type parameter says what it compares, and is `Operator` unless given. To compare many
    systems at once, or anything but operators, subclass `BatchedMetric`.

    Examples
    --------
    >>> class TraceGap(ks.Metric):
    ...     def __call__(self, a, b):
    ...         return abs(a.trace() - b.trace())
    >>> TraceGap().pairwise([ks.Operator.from_matrix([[x]], dt=1) for x in (0.25, 1)])
    array([[0.  , 0.75],
           [0.75, 0.  ]])
    """

    __slots__ = ()

    @abstractmethod
    def __call__(self, a: Compared_contra, b: Compared_contra, /) -> float:
        """The distance from `a` to `b`."""

    @property
    def is_pseudometric(self) -> bool:
        """Whether it is symmetric, zero on the diagonal, and obeys the triangle inequality."""
        return self.is_metric

    @property
    def is_metric(self) -> bool:
        """Whether it is a pseudometric that is also positive between different systems."""
        return False

    @property
    def requires_same_space(self) -> bool:
        """Whether `pairwise` and `index` refuse systems in different spaces before any distance."""
        return False

    def pairwise(
        self,
        xs: Many[Compared_contra],
        ys: Many[Compared_contra] | None = None,
        *,
        out: str | PathLike[str] | FloatArray | None = None,
        n_jobs: int | None = -1,
        progress: bool = False,
    ) -> FloatArray:
        """The (n, n) distances within `xs`, or the (n, m) distances from `xs` to `ys`.

        Parameters
        ----------
        xs, ys
            Systems of any mix of ranks and sampling rates, in one space if the metric needs that.
        out
            A path, to build the matrix in a memory-mapped `.npy` file. Repeating an interrupted
            call resumes it, and a file left by other systems or another metric is refused. Or an
            array to fill.
        n_jobs
            The number of workers on the active joblib back end; -1 is every core. The result does
            not depend on it.
        progress
            Whether to show a progress bar.

        Returns
        -------
        FloatArray
            The matrix; with a path as `out`, mapped read-only from that file.

        Examples
        --------
        >>> systems = [ks.Operator.from_ode([[-rate]], dt=0.1) for rate in (1, 2, 8, 9)]
        >>> ks.SOT().pairwise(systems[:2], systems)
        array([[0., 1., 7., 8.],
               [1., 0., 6., 7.]])
        """
        return pairwise(self.batch(), xs, ys, out=out, n_jobs=n_jobs, progress=progress)

    def index(self, systems: Many[Compared_contra]) -> NeighborIndex[Compared_contra]:
        """`systems`, stacked for exact nearest-neighbour search by its `query` method.

        Parameters
        ----------
        systems
            The collection to search.

        Returns
        -------
        NeighborIndex
            Keep it to search again.

        Examples
        --------
        >>> systems = [ks.Operator.from_ode([[-rate]], dt=0.1) for rate in (1, 2, 8, 9)]
        >>> ks.SOT().index(systems).query(systems[3:], k=2).indices
        array([[3, 2]])
        """
        return StackedIndex.of(self.batch(), systems)

    def batch(self) -> Batch[Any, Any]:
        """How `pairwise` and `index` compute distances. The default takes operators two by two."""
        return _OneByOne(self)


class BatchedMetric(Metric[Compared_contra]):
    """A metric that is written once, as a `Batch`. A single distance is a tile of one.

    Examples
    --------
    >>> class Traces(ks.metrics.Batch):
    ...     def prepare(self, system, name):
    ...         return system.trace()
    ...     def stack(self, items):
    ...         return np.array(items)
    ...     def tile(self, rows, columns, wanted):
    ...         return np.abs(rows[:, None] - columns)
    >>> class TraceGap(ks.metrics.BatchedMetric):
    ...     def batch(self):
    ...         return Traces()
    >>> systems = [ks.Operator.from_matrix([[x]], dt=1) for x in (0.25, 0.5, 1)]
    >>> TraceGap()(systems[0], systems[2])
    0.75
    >>> TraceGap().index(systems).query(systems[2:], k=2).indices
    array([[2, 1]])
    """

    __slots__ = ()

    @abstractmethod
    def batch(self) -> Batch[Any, Any]:
        """The metric's way to compare many systems at once."""

    def __call__(self, a: Compared_contra, b: Compared_contra, /) -> float:
        """The distance from `a` to `b`."""
        batch = self.batch()
        row, column = batch.prepare(a, "a"), batch.prepare(b, "b")
        batch.require_comparable(row, column, "the two systems")
        return float(batch.tile(batch.stack([row]), batch.stack([column]), None)[0, 0])


@final
@frozen
class _OneByOne(Batch[Operator, Sequence[Operator]]):
    """Tiles for a metric that only knows how to compare two operators."""

    metric: Metric[Any]

    def prepare(self, system: object, name: str) -> Operator:
        return as_operator(system, name)

    def space(self, item: Operator) -> Space | None:
        return item.space if self.metric.requires_same_space else None

    def width(self, item: Operator) -> int:
        return PANEL_WIDTH // 8

    def stack(self, items: Sequence[Operator]) -> Sequence[Operator]:
        return items

    def tile(
        self, rows: Sequence[Operator], columns: Sequence[Operator], wanted: BoolArray | None
    ) -> FloatArray:
        result = np.zeros((len(rows), len(columns)))
        for i, j in np.ndindex(result.shape):
            if wanted is None or wanted[i, j]:
                distance = self.metric(rows[i], columns[j])
                result[i, j] = check.non_negative(
                    distance, f"each result of {type(self.metric).__name__}"
                )
        return result

    def both_ways(
        self, rows: Sequence[Operator], columns: Sequence[Operator], wanted: BoolArray | None
    ) -> tuple[FloatArray, FloatArray]:
        forward = self.tile(rows, columns, wanted)
        if self.metric.is_pseudometric:
            return forward, forward
        return forward, self.tile(columns, rows, None if wanted is None else wanted.T).T


def as_operator(system: object, name: str) -> Operator:
    """`system`, if it is an operator."""
    check_operator(system, name)
    return cast("Operator", system)


def as_systems(systems: Iterable[object], name: str = "X") -> tuple[Operator, ...]:
    """The members of a collection that is not empty. The metric checks each of them."""
    members = check.items(systems, name)
    if not members:
        raise InvalidValueError(f"{name} is empty: it needs at least one system")
    if isinstance(first := members[0], np.ndarray) and first.dtype != object:
        raise InvalidTypeError(
            f"{name} must hold operators, got arrays of shape {first.shape}: put an "
            "OperatorTransformer before this step, or use SpectralClassifier on raw series"
        )
    return cast("tuple[Operator, ...]", members)
