"""How a metric compares many systems at once.

Systems of one kind are stacked into *panels*, and two panels give a *tile* of distances. A *block*
is a run of consecutive systems, a few panels long; two blocks make one job for a worker.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Generic, TypeVar, final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._jobs import stop_if_abandoned
from koopspace.spaces import Space
from koopspace.typing import BoolArray, FloatArray, IntArray

Item = TypeVar("Item")
Panel = TypeVar("Panel")

PANEL_WIDTH = 352
"""Vectors in a panel. The arrays of a tile then stay in cache, yet outweigh Python's overhead."""

_MAX_BLOCK_PANELS = 8
_MIN_BLOCKS = 10


class Batch(ABC, Generic[Item, Panel]):
    """One metric's way to compare many systems at once, which `Metric.batch` returns.

    An `Item` is what the metric needs of one system, and a `Panel` holds many in whatever arrays
    suit it. A custom batch writes `prepare`, `stack` and `tile`. Threads, clusters, files and
    neighbour search then come from the engine. See `BatchedMetric` for an example.
    """

    __slots__ = ()

    @abstractmethod
    def prepare(self, system: object, name: str) -> Item:
        """Check one system, which errors call `name`, and do the work that needs no other."""

    def space(self, item: Item) -> Space | None:
        """The space that the item acts on, or None if the metric compares across spaces."""
        return None

    def require_comparable(self, first: Item, other: Item, what: str) -> None:
        """Refuse two items, which errors call `what`. By default, unless their spaces agree."""
        one, two = self.space(first), self.space(other)
        if one is not None and two is not None:
            one.require_same(two, what)

    @property
    def layers(self) -> tuple[int, ...]:
        """The leading axes of a tile, for a batch that computes several metrics at once."""
        return ()

    def width(self, item: Item) -> int:
        """How much of a panel the item fills, out of `PANEL_WIDTH`: say, its rank."""
        return 1

    def kind(self, item: Item) -> Hashable:
        """Only items of one kind share a panel."""
        return None

    def tuned(
        self, rows: Sequence[Item], columns: Sequence[Item], pairs: int
    ) -> "Batch[Item, Panel]":
        """The same batch, set up for a job of that many `pairs` among these items."""
        return self

    @abstractmethod
    def stack(self, items: Sequence[Item]) -> Panel:
        """A panel of `items`."""

    @abstractmethod
    def tile(self, rows: Panel, columns: Panel, wanted: BoolArray | None) -> FloatArray:
        """The (rows, columns) distances; those that are not `wanted` may be anything."""

    def both_ways(
        self, rows: Panel, columns: Panel, wanted: BoolArray | None
    ) -> tuple[FloatArray, FloatArray]:
        """`tile`, and in the same layout the distances back: by default the same ones.

        Override it for a metric that is not symmetric. `wanted` is None unless the two panels are
        one, and is then the upper triangle.
        """
        forward = self.tile(rows, columns, wanted)
        return forward, forward


@final
@frozen(eq=False)
class Block(Generic[Panel]):
    """The systems `start` to `stop` of a collection. `members` are positions within the block."""

    start: int
    stop: int
    panels: tuple[Panel, ...]
    members: tuple[IntArray, ...]

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def span(self) -> slice:
        """The block's place in the collection."""
        return slice(self.start, self.stop)


def prepare(
    batch: Batch[Item, Panel], collections: Mapping[str, Iterable[object]]
) -> list[list[Item]]:
    """The items of each named collection, checked to be comparable with the very first."""
    prepared, first = [], None
    for label, systems in collections.items():
        items = []
        for index, system in enumerate(check.items(systems, label)):
            items.append(batch.prepare(system, name := f"{label}[{index}]"))
            first = first or (name, items[0])
            batch.require_comparable(first[1], items[-1], f"{first[0]} and {name}")
        prepared.append(items)
    return prepared


def split(
    batch: Batch[Item, Panel], items: Sequence[Item], *, against: Sequence[Item] | None = None
) -> list[Block[Panel]]:
    """Blocks of `items`, to be compared among themselves or `against` others.

    The split depends on the items alone, so no result depends on the number of workers.
    """
    width, widths = PANEL_WIDTH, _widths(batch, items)
    if against is not None:  # few rows still make a tile of the usual area, with more columns
        width *= min(max(PANEL_WIDTH // max(sum(_widths(batch, against)), 1), 1), 8)
    panels = min(max(sum(widths) // (_MIN_BLOCKS * width), 1), _MAX_BLOCK_PANELS)
    return _blocks(batch, items, widths, width, panels * width)


def split_at(batch: Batch[Item, Panel], items: Sequence[Item], width: int) -> list[Block[Panel]]:
    """Blocks of `items` with this `width`, in as few panels as their kinds allow."""
    return _blocks(batch, items, _widths(batch, items), width, width)


def _blocks(
    batch: Batch[Item, Panel],
    items: Sequence[Item],
    widths: Sequence[int],
    panel_width: int,
    block_width: int,
) -> list[Block[Panel]]:
    blocks, alone = [], _in_kernel_space(batch, items)
    for run in _runs(range(len(items)), widths, block_width):
        kinds: dict[Hashable, list[int]] = {}
        for index in run:
            kinds.setdefault(index if alone else batch.kind(items[index]), []).append(index)
        groups = [group for same in kinds.values() for group in _runs(same, widths, panel_width)]
        stacked = tuple(batch.stack([items[index] for index in group]) for group in groups)
        members = tuple(np.array(group) - run[0] for group in groups)
        blocks.append(Block(run[0], run[-1] + 1, stacked, members))
    return blocks


def one_block(batch: Batch[Item, Panel], items: Sequence[Item]) -> Block[Panel]:
    """At least one item in a single block, with as few panels as their kinds allow."""
    return split_at(batch, items, sys.maxsize)[0]


def _in_kernel_space(batch: Batch[Item, Panel], items: Sequence[Item]) -> bool:
    """Kernel expansions on different points cannot share an array, so each is a panel."""
    space = batch.space(items[0]) if items else None
    return space is not None and not space.has_coordinates


def _widths(batch: Batch[Item, Panel], items: Sequence[Item]) -> list[int]:
    if _in_kernel_space(batch, items):
        return [PANEL_WIDTH // 2] * len(items)
    return list(map(batch.width, items))


def _runs(indices: Iterable[int], widths: Sequence[int], limit: int) -> Iterable[list[int]]:
    """Cut `indices` into runs whose widths add up to about `limit`."""
    runs: dict[int, list[int]] = {}
    total = 0
    for index in indices:
        total += widths[index]
        runs.setdefault((total - 1) // limit, []).append(index)
    return runs.values()


def between(
    batch: Batch[Item, Panel], rows: Block[Panel], columns: Block[Panel]
) -> tuple[FloatArray, None]:
    """The distances from one block to another, and none back."""
    result = np.empty((*batch.layers, len(rows), len(columns)))
    for row_panel, row_members in zip(rows.panels, rows.members, strict=True):
        for panel, members in zip(columns.panels, columns.members, strict=True):
            stop_if_abandoned()
            result[..., *_area(row_members, members)] = batch.tile(row_panel, panel, None)
    return result, None


def there_and_back(
    batch: Batch[Item, Panel], rows: Block[Panel], columns: Block[Panel] | None
) -> tuple[FloatArray, FloatArray | None]:
    """The distances from one block to another, and those back; or with None, among its own."""
    is_diagonal, columns = columns is None, rows if columns is None else columns
    forward = np.empty((*batch.layers, len(rows), len(columns)))
    backward = forward if is_diagonal else np.empty((*batch.layers, len(columns), len(rows)))
    for i, row_members in enumerate(rows.members):
        for j in range(i if is_diagonal else 0, len(columns.members)):
            stop_if_abandoned()
            members = columns.members[j]
            upper = members[:, None] <= members if is_diagonal and i == j else None
            there, back = batch.both_ways(rows.panels[i], columns.panels[j], upper)
            backward[..., *_area(members, row_members)] = back.mT
            forward[..., *_area(row_members, members)] = (
                there if upper is None else np.where(upper, there, back.mT)
            )
    return forward, None if is_diagonal else backward


def _area(rows: IntArray, columns: IntArray) -> tuple[slice, slice] | tuple[IntArray, ...]:
    if rows[-1] - rows[0] < len(rows) and columns[-1] - columns[0] < len(columns):
        return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    return np.ix_(rows, columns)
