"""Tiles of transport distances."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self, final

import attrs
import numpy as np
from attrs import frozen

from koopspace.costs import NEEDS_ONE_SPACE, GroundCost, Law, Symmetry
from koopspace.errors import SpaceMismatchError
from koopspace.metrics._objective import Objective
from koopspace.metrics._panels import MeasurePanel, Side, Tile
from koopspace.metrics.engine._batch import Batch
from koopspace.spaces import Space
from koopspace.spectra import AtomPairs, SpectralMeasure
from koopspace.typing import BoolArray, FloatArray

# A cost sees this many pairs at a time. Its temporary arrays then stay in cache, and the allocator
# reuses their memory. With whole tiles it went back to the system for each, which doubled the time.
_STRIP = 2**15


def _agree(values: FloatArray, others: FloatArray) -> bool:
    return np.array_equal(values, others) or bool(np.all(np.abs(values - others) <= 1e-14 * values))


def ground_costs(
    costs: Sequence[GroundCost], rows: MeasurePanel, columns: MeasurePanel, *, back: bool = False
) -> tuple[Side, Side, FloatArray]:
    """The sides of a tile, folded if that is exact, and each cost on it over one shared geometry.

    The costs are stacked on a first axis. With `back`, those from `columns` to `rows` follow, in
    the same layout.
    """
    is_invariant = all(Symmetry.CONJUGATION in cost.symmetries for cost in costs)

    def evaluate(pairs: AtomPairs) -> list[FloatArray]:
        directions = (pairs, pairs.swapped()) if back else (pairs,)
        return [cost(direction) for direction in directions for cost in costs]

    def attempt(tile: Tile) -> tuple[Side, Side, FloatArray] | None:
        a, b = tile.sides
        is_sure = is_invariant or not (a.has_conjugates or b.has_conjugates)
        (layers, m), n = a.atoms.eigenvalue.shape, len(b.problems.masses)
        results = np.empty((len(costs) * (1 + back), m, n))
        for span, atoms, conjugates in a.strips(math.ceil(layers * m * n / _STRIP)):
            geometry = tile.geometry(span)
            values = evaluate(AtomPairs(atoms, b.across[0], geometry))
            # Conjugating both atoms of a pair leaves their geometry as it is.
            mirrored = () if is_sure else evaluate(AtomPairs(conjugates, b.across[1], geometry))
            if not all(map(_agree, values, mirrored)):
                return None
            for result, each in zip(results, values, strict=True):
                np.minimum(each[0], each[-1], out=result[span])
        return a, b, results

    can_fold = rows.can_fold and columns.can_fold
    found = attempt(Tile(rows, columns, can_fold)) or attempt(Tile(rows, columns, fold=False))
    assert found is not None
    return found


@frozen
class MeasureBatch(Batch[SpectralMeasure, MeasurePanel]):
    """A batch whose items are the spectral measures that `measure(system, name)` gives."""

    measure: Callable[[object, str], SpectralMeasure]
    sorts: bool = attrs.field(default=True, kw_only=True)

    def prepare(self, system: object, name: str) -> SpectralMeasure:
        return self.measure(system, name)

    def space(self, item: SpectralMeasure) -> Space:
        return item.space

    def width(self, item: SpectralMeasure) -> int:
        return len(item.right)

    def kind(self, item: SpectralMeasure) -> bool:
        """Measures that can be folded have panels of their own, if the batch `sorts` them."""
        return self.sorts and _can_fold(item)

    def tuned(
        self, rows: Sequence[SpectralMeasure], columns: Sequence[SpectralMeasure], pairs: int
    ) -> Self:
        """A minority that can be folded saves less than its narrow panels cost."""
        sorts = all(2 * sum(map(_can_fold, side)) >= len(side) for side in (rows, columns))
        return self if sorts == self.sorts else attrs.evolve(self, sorts=sorts)

    def stack(self, items: Sequence[SpectralMeasure]) -> MeasurePanel:
        return MeasurePanel(items, can_fold=all(map(_can_fold, items)))


def _can_fold(measure: SpectralMeasure) -> bool:
    return measure.is_self_conjugate and measure.space.has_coordinates


@final
@frozen
class TransportBatch(MeasureBatch):
    """Tiles for a `TransportMetric`, of which these are the parts."""

    cost: GroundCost
    objective: Objective
    job: int = 0

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether the cost says that it is."""
        return Law.SYMMETRIC in self.cost.laws

    def require_comparable(self, first: SpectralMeasure, other: SpectralMeasure, what: str) -> None:
        try:
            first.space.require_same(other.space, what)
        except SpaceMismatchError:
            if self.cost.reads_from(first.table) & NEEDS_ONE_SPACE:
                raise

    def tuned(
        self, rows: Sequence[SpectralMeasure], columns: Sequence[SpectralMeasure], pairs: int
    ) -> "TransportBatch":
        return attrs.evolve(super().tuned(rows, columns, pairs), job=pairs)

    def tile(
        self, rows: MeasurePanel, columns: MeasurePanel, wanted: BoolArray | None
    ) -> FloatArray:
        a, b, (costs,) = ground_costs([self.cost], rows, columns)
        return self.solve(costs, a, b, wanted)

    def both_ways(
        self, rows: MeasurePanel, columns: MeasurePanel, wanted: BoolArray | None
    ) -> tuple[FloatArray, FloatArray]:
        a, b, costs = ground_costs([self.cost], rows, columns, back=not self.is_symmetric)
        return self.solve_both_ways(costs, a, b, wanted)

    def solve_both_ways(
        self, costs: FloatArray, a: Side, b: Side, wanted: BoolArray | None
    ) -> tuple[FloatArray, FloatArray]:
        """`solve` for the costs there and, if those follow and differ, for the costs back."""
        forward = self.solve(costs[0], a, b, wanted)
        # Most costs are symmetric, whether or not they say so.
        if len(costs) == 1 or _agree(*costs):
            return forward, forward
        return forward, self.solve(costs[1], a, b, wanted)

    def solve(
        self, costs: FloatArray, rows: Side, columns: Side, wanted: BoolArray | None
    ) -> FloatArray:
        """The distances of a tile, from its ground costs."""
        return self.objective.distances(
            costs, rows.problems, columns.problems, wanted=wanted, job=self.job
        )
