"""Exact nearest neighbours, without the matrix of all distances."""

from collections.abc import Iterable, Sequence
from typing import Generic, Protocol, TypeVar, final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._collections import Many
from koopspace._frozen import HoldsArrays
from koopspace._jobs import job_count, run_jobs, stop_if_abandoned, with_progress
from koopspace.errors import InvalidValueError
from koopspace.metrics.engine._batch import (
    PANEL_WIDTH,
    Batch,
    Block,
    Item,
    Panel,
    prepare,
    split_at,
)
from koopspace.typing import FloatArray, IntArray

Query_contra = TypeVar("Query_contra", contravariant=True)

# Each block of queries is one job, so it is narrow. Wide candidates keep a tile at its usual area.
_QUERY_WIDTH, _CANDIDATE_WIDTH = PANEL_WIDTH // 4, PANEL_WIDTH * 4


@final
@frozen(eq=False)
class Neighbors(HoldsArrays):
    """For each query, its k nearest systems: nearest first, and in a tie the earlier one.

    Attributes
    ----------
    indices
        (queries, k) positions in the collection.
    distances
        (queries, k) distances from the query to those systems.
    """

    indices: IntArray
    distances: FloatArray


class NeighborIndex(Protocol[Query_contra]):
    """A collection that is stacked for repeated searches. `Metric.index` builds one."""

    def query(
        self,
        queries: Many[Query_contra],
        *,
        k: int = 1,
        n_jobs: int | None = -1,
        progress: bool = False,
    ) -> Neighbors:
        """The `k` nearest systems to each of `queries`, as `pairwise` and a sort would give.

        Parameters
        ----------
        queries
            Systems in the space of the collection.
        k
            The number of neighbours of each.
        n_jobs
            The number of workers, as in joblib; -1 is every core.
        progress
            Whether to show a progress bar.

        Returns
        -------
        Neighbors
            Their positions in the collection, and their distances.
        """


@final
@frozen(eq=False, repr=False)
class StackedIndex(Generic[Item, Panel]):
    """The `NeighborIndex` of any `Batch`."""

    batch: Batch[Item, Panel]
    items: Sequence[Item]
    blocks: Sequence[Block[Panel]]

    @staticmethod
    def of(batch: Batch[Item, Panel], systems: Iterable[object]) -> "StackedIndex[Item, Panel]":
        """Stack `systems`."""
        (items,) = prepare(batch, {"systems": systems})
        return StackedIndex(batch, items, split_at(batch, items, _CANDIDATE_WIDTH))

    def __repr__(self) -> str:
        return f"<NeighborIndex of {len(self.items)} systems>"

    def query(
        self,
        queries: Iterable[object],
        *,
        k: int = 1,
        n_jobs: int | None = -1,
        progress: bool = False,
    ) -> Neighbors:
        """See `NeighborIndex.query`."""
        k, n_jobs = check.count(k, "k"), job_count(n_jobs, "n_jobs")
        if k > len(self.items):
            raise InvalidValueError(f"k={k} is more than the {len(self.items)} systems: lower k")
        batch = self.batch
        (items,) = prepare(batch, {"queries": queries})
        if items:
            batch.require_comparable(items[0], self.items[0], "queries and systems")
        batch = batch.tuned(items, self.items, len(items) * len(self.items))
        blocks = split_at(batch, items, _QUERY_WIDTH)
        indices, distances = np.empty((len(items), k), np.intp), np.empty((len(items), k))
        with run_jobs(
            _search,
            ((batch, block, k, *self.blocks) for block in blocks),
            n_jobs=n_jobs if len(blocks) > 1 and len(self.blocks) > 1 else 1,
            shared=self.blocks,
        ) as found:
            shown = with_progress(found, total=len(blocks), label="nearest", show=progress)
            for best, block in zip(shown, blocks, strict=True):
                indices[block.span], distances[block.span] = best
        return Neighbors(indices, distances)


def _search(
    batch: Batch[Item, Panel], queries: Block[Panel], k: int, *blocks: Block[Panel]
) -> tuple[IntArray, FloatArray]:
    """Scan the collection, holding each query's k best so far."""
    indices, distances = np.zeros((len(queries), k), np.intp), np.full((len(queries), k), np.inf)
    candidates = [
        (panel, block.start + members)
        for block in blocks
        for panel, members in zip(block.panels, block.members, strict=True)
    ]
    for rows, members in zip(queries.panels, queries.members, strict=True):
        for columns, positions in candidates:
            stop_if_abandoned()
            tile = batch.tile(rows, columns, None)
            near = (tile <= distances[members, -1:]).any(axis=0)
            challengers = np.broadcast_to(positions[near], (len(members), near.sum()))
            pooled = (
                np.hstack([indices[members], challengers]),
                np.hstack([distances[members], tile[:, near]]),
            )
            best = np.lexsort(pooled)[:, :k]
            indices[members], distances[members] = (np.take_along_axis(p, best, 1) for p in pooled)
    return indices, distances
