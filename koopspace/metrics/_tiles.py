"""Tiles of transport distances."""

from collections.abc import Callable, Sequence
from typing import final

import attrs
import numpy as np
from attrs import frozen

from koopspace.costs import NEEDS_ONE_SPACE, GroundCost, Law, Symmetry
from koopspace.errors import SpaceMismatchError
from koopspace.metrics._objective import Objective
from koopspace.metrics._panels import MeasurePanel, Side, geometry_of, sides
from koopspace.metrics.engine._batch import Batch
from koopspace.solvers import worth_compiling
from koopspace.spaces import Space
from koopspace.spectra import AtomPairs, SpectralMeasure
from koopspace.typing import BoolArray, FloatArray


def _folded(costs: FloatArray) -> FloatArray:
    return np.asarray(np.minimum(*costs) if len(costs) > 1 else costs[0])


def _agree(values: FloatArray, others: FloatArray) -> bool:
    return np.array_equal(values, others) or bool(np.all(np.abs(values - others) <= 1e-14 * values))


def ground_costs(
    costs: Sequence[GroundCost], rows: MeasurePanel, columns: MeasurePanel, *, back: bool = False
) -> tuple[Side, Side, list[FloatArray]]:
    """The sides of a tile, folded if that is exact, and each cost on it over one shared geometry.

    With `back`, the costs from `columns` to `rows` follow, in the same layout.
    """
    is_invariant = all(Symmetry.CONJUGATION in cost.symmetries for cost in costs)

    def evaluate(pairs: AtomPairs) -> list[FloatArray]:
        directions = (pairs, pairs.swapped()) if back else (pairs,)
        return [cost(direction) for direction in directions for cost in costs]

    def attempt(*, fold: bool) -> tuple[Side, Side, list[FloatArray]]:
        (a, b), geometry = sides(rows, columns, fold=fold), geometry_of(rows, columns, fold=fold)
        tiles = evaluate(a.pairs(b, geometry))
        is_sure = is_invariant or not (a.has_conjugates or b.has_conjugates)
        if is_sure or all(map(_agree, tiles, evaluate(a.conjugate_pairs(b, geometry)))):
            return a, b, list(map(_folded, tiles))
        return attempt(fold=False)

    return attempt(fold=rows.can_fold and columns.can_fold)


@frozen
class MeasureBatch(Batch[SpectralMeasure, MeasurePanel]):
    """A batch whose items are the spectral measures that `measure(system, name)` gives."""

    measure: Callable[[object, str], SpectralMeasure]

    def prepare(self, system: object, name: str) -> SpectralMeasure:
        return self.measure(system, name)

    def space(self, item: SpectralMeasure) -> Space:
        return item.space

    def width(self, item: SpectralMeasure) -> int:
        return len(item.right)

    def kind(self, item: SpectralMeasure) -> bool:
        """Whether the measure can be folded."""
        return item.is_self_conjugate and item.space.has_coordinates

    def stack(self, items: Sequence[SpectralMeasure]) -> MeasurePanel:
        return MeasurePanel(items, can_fold=self.kind(items[0]))


@final
@frozen
class TransportBatch(MeasureBatch):
    """Tiles for a `TransportMetric`, of which these are the parts."""

    cost: GroundCost
    objective: Objective
    compiled: bool = False

    def require_comparable(self, first: SpectralMeasure, other: SpectralMeasure, what: str) -> None:
        try:
            first.space.require_same(other.space, what)
        except SpaceMismatchError:
            if self.cost.reads_from(first.table) & NEEDS_ONE_SPACE:
                raise

    def tuned(
        self, rows: Sequence[SpectralMeasure], columns: Sequence[SpectralMeasure], pairs: int
    ) -> "TransportBatch":
        sizes = (sum(map(len, side)) / max(len(side), 1) for side in (rows, columns))
        return attrs.evolve(self, compiled=worth_compiling(pairs, *sizes))

    def tile(
        self, rows: MeasurePanel, columns: MeasurePanel, wanted: BoolArray | None
    ) -> FloatArray:
        a, b, (costs,) = ground_costs([self.cost], rows, columns)
        return self.solve(costs, a, b, wanted)

    def both_ways(
        self, rows: MeasurePanel, columns: MeasurePanel, wanted: BoolArray | None
    ) -> tuple[FloatArray, FloatArray]:
        back = Law.SYMMETRIC not in self.cost.laws
        a, b, costs = ground_costs([self.cost], rows, columns, back=back)
        return self.solve_both_ways(costs, a, b, wanted)

    def solve_both_ways(
        self, costs: Sequence[FloatArray], a: Side, b: Side, wanted: BoolArray | None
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
            costs, rows.problems, columns.problems, wanted=wanted, compiled=self.compiled
        )
