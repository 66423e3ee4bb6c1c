"""Spectral measures laid end to end, using the symmetry of real systems twice.

Conjugate atoms have conjugate vectors, so a panel holds the vectors of only one of each pair. That
leaves a quarter of the matrix products, whatever the cost.

If all atoms are in conjugate pairs of equal weight, and the cost is unchanged when both its atoms
are conjugated, then some optimal plan is too. The problem *folds*: each pair becomes one atom with
both masses, and moves to the nearer member of another pair. That is exact, and leaves half the cost
evaluations and a transport problem of half the size.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import final

import numpy as np
from attrs import field, frozen

from koopspace.metrics._padding import Problems
from koopspace.spectra import (
    AtomArray,
    Atoms,
    Geometry,
    LazyGeometry,
    MapStack,
    Quantity,
    ShapeGeometry,
    Shapes,
    SimpleAngles,
    SpectralMeasure,
)
from koopspace.typing import FloatArray, IntArray


@final
@frozen(eq=False)
class Side:
    """The rows, or the columns, of a tile, with their atoms.

    Where pairs have been folded, `atoms` has a second row for the conjugates.
    """

    problems: Problems
    atoms: AtomArray
    _strips: dict[int, list[tuple[slice, AtomArray, AtomArray]]] = field(factory=dict, init=False)

    @property
    def has_conjugates(self) -> bool:
        """Whether some atoms stand for a pair."""
        return len(self.atoms.eigenvalue) > 1

    # These are kept, and with them whatever a cost derives from one side alone.

    @cached_property
    def across(self) -> tuple[AtomArray, AtomArray]:
        """The atoms as the columns of (layers, rows, columns) pairs, and their conjugates."""
        return self.atoms[:1, None, :], self.atoms[-1:, None, :]

    def strips(self, count: int) -> list[tuple[slice, AtomArray, AtomArray]]:
        """The atoms as rows, cut into `count` spans: each with its atoms and their conjugates."""
        if count not in self._strips:
            step = math.ceil((size := len(self.problems.masses)) / count)
            spans = (slice(start, start + step) for start in range(0, size, step))
            self._strips[count] = [
                (span, self.atoms[:, span, None], self.atoms[::-1, span, None]) for span in spans
            ]
        return self._strips[count]


@final
@frozen(eq=False)
class MeasurePanel:
    """Stacked measures. Each part is built on first use, as a cost may need no vectors."""

    measures: Sequence[SpectralMeasure]
    can_fold: bool

    @cached_property
    def whole(self) -> Side:
        """Every atom."""
        return Side(self._problems, AtomArray.of(self._tables, self._positions[None]))

    @cached_property
    def folded(self) -> Side:
        """One atom for each conjugate pair, if the panel `can_fold`."""
        whole, pairs = self._problems, self.pairs
        masses = whole.masses[pairs[0]] * (1 + (pairs[0] != pairs[-1]))
        problems = Problems(pairs[0].searchsorted(whole.offsets), masses, whole.ranks)
        return Side(problems, AtomArray.of(self._tables, pairs))

    @cached_property
    def pairs(self) -> IntArray:
        """The positions of the atoms in `shapes` and, if any is in a pair, of their conjugates."""
        conjugates = self._conjugates
        (kept,) = (conjugates >= self._positions).nonzero()
        return np.array([kept] if len(kept) == len(conjugates) else [kept, conjugates[kept]])

    @cached_property
    def has_nilpotents(self) -> bool:
        """Whether some atom's N is not zero."""
        return any(table.defective for table in self._tables)

    @cached_property
    def shapes(self) -> Shapes:
        """Those of the first atom of each pair, and of the atoms in none."""
        kept = self._conjugates >= self._positions
        if self.has_nilpotents:
            return Atoms.concatenate(self._tables).select(kept).shapes
        joined = MapStack.concatenate([table.directions for table in self._tables])
        return Shapes(joined.select(kept) if len(self.pairs) > 1 else joined)

    @cached_property
    def lookup(self) -> IntArray:
        """For every atom, its place among those of `shapes` followed by their conjugates."""
        places, count = np.empty_like(self._positions), self.pairs.shape[1]
        places[self.pairs[-1]] = np.arange(count, 2 * count)
        places[self.pairs[0]] = np.arange(count)
        return places

    @cached_property
    def _tables(self) -> list[Atoms]:
        return [measure.table for measure in self.measures]

    @cached_property
    def _problems(self) -> Problems:
        masses = [measure.masses for measure in self.measures]
        offsets, joined = np.array([0, *accumulate(map(len, masses))]), np.concatenate(masses)
        modes = np.concatenate([table.multiplicities for table in self._tables]) * (joined > 0)
        return Problems(offsets, joined, np.add.reduceat(modes, offsets[:-1]))

    @cached_property
    def _positions(self) -> IntArray:
        return np.arange(len(self._problems.masses))

    @cached_property
    def _conjugates(self) -> IntArray:
        """The position of each atom's conjugate, or its own."""
        offsets, own = self._problems.offsets, self._positions
        within = np.concatenate(
            [m.table.conjugates if m.partners is None else m.partners for m in self.measures]
        )
        candidates: IntArray = within + offsets[:-1].repeat(offsets[1:] - offsets[:-1])
        if self.can_fold:
            return candidates
        # A negative multiplier or unequal weights can leave some pairs.
        (first,), conjugates = ((candidates > own) & (within >= 0)).nonzero(), own.copy()
        if len(first) and self._tables[0].space.has_coordinates:
            first = first[Atoms.concatenate(self._tables).are_conjugate(first, candidates[first])]
            conjugates[first], conjugates[candidates[first]] = candidates[first], first
        return conjugates


@final
@frozen(eq=False)
class Tile:
    """The atoms of two panels against each other. Until shapes are read, spaces may differ."""

    rows: MeasurePanel
    columns: MeasurePanel
    fold: bool
    _known: dict[Quantity, FloatArray] = field(factory=dict, init=False)

    @property
    def sides(self) -> tuple[Side, Side]:
        """The rows and the columns."""
        rows, columns = self.rows, self.columns
        return (rows.folded, columns.folded) if self.fold else (rows.whole, columns.whole)

    def geometry(self, span: slice) -> Geometry:
        """That between a `span` of the rows and all the columns."""
        strip = None

        def compute(quantity: Quantity) -> FloatArray:
            nonlocal strip
            if quantity in {"sine", "cosine"} and self._angles is not None:
                strip = strip or self._angles.strip(span)
                return strip.angles(quantity)
            if quantity not in self._known:
                self._known[quantity] = self._for_all_atoms(self._stored.compute(quantity))
            return self._known[quantity][..., span, :]

        return LazyGeometry(compute, self.rows.has_nilpotents or self.columns.has_nilpotents)

    def _for_all_atoms(self, values: FloatArray) -> FloatArray:
        if self.fold or not self._stored.with_conjugates:
            return values
        # Conjugating the target has the effect of conjugating the source; both, of neither.
        layers = np.broadcast_to(values, (2, *map(len, self._shapes)))
        wide = np.concatenate([layers, layers[::-1]], axis=2).take(self.columns.lookup, axis=2)
        return wide.reshape(-1, wide.shape[2])[self.rows.lookup]

    @cached_property
    def _shapes(self) -> tuple[Shapes, Shapes]:
        self.rows.measures[0].space.require_same(self.columns.measures[0].space, "the two systems")
        return self.rows.shapes, self.columns.shapes

    @cached_property
    def _angles(self) -> SimpleAngles | None:
        """A quicker way to the angles than `_stored`, if the atoms allow it."""
        if not SimpleAngles.suit(*self._shapes):
            return None
        rows, columns = self.rows.lookup, self.columns.lookup
        if self.fold:
            rows, columns = rows[self.rows.pairs], columns[self.columns.pairs[0]]
        return SimpleAngles.between(*self._shapes, rows, columns)

    @cached_property
    def _stored(self) -> ShapeGeometry:
        panels = (self.rows,) if self.fold else (self.rows, self.columns)
        has_pairs = any(len(panel.pairs) > 1 for panel in panels)
        return ShapeGeometry(*self._shapes, with_conjugates=has_pairs)
