"""Spectral measures laid end to end, using the symmetry of real systems twice.

Conjugate atoms have conjugate vectors, so a panel holds the vectors of only one of each pair. That
leaves a quarter of the matrix products, whatever the cost.

If all atoms are in conjugate pairs of equal weight, and the cost is unchanged when both its atoms
are conjugated, then some optimal plan is too. The problem *folds*: each pair becomes one atom with
both masses, and moves to the nearer member of another pair. That is exact, and leaves half the cost
evaluations and a transport problem of half the size.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import final

import numpy as np
from attrs import frozen

from koopspace.metrics._padding import Problems
from koopspace.spectra import (
    AtomArray,
    AtomPairs,
    Atoms,
    Geometry,
    LazyGeometry,
    Quantity,
    ShapeGeometry,
    Shapes,
    SpectralMeasure,
    deferred,
)
from koopspace.typing import BoolArray, FloatArray, IntArray


@final
@frozen(eq=False)
class Side:
    """The rows, or the columns, of a tile, with their atoms.

    Where pairs have been folded, `atoms` has a second row for the conjugates.
    """

    problems: Problems
    atoms: AtomArray

    @property
    def has_conjugates(self) -> bool:
        """Whether some atoms stand for a pair."""
        return len(self.atoms.eigenvalue) > 1

    def pairs(self, columns: "Side", geometry: Geometry) -> AtomPairs:
        """Each of these atoms with each of `columns`, shaped (layers, rows, columns)."""
        return AtomPairs(self._down[0], columns._across[0], geometry)

    def conjugate_pairs(self, columns: "Side", geometry: Geometry) -> AtomPairs:
        """`pairs` with both atoms conjugated, which leaves their geometry as it is."""
        return AtomPairs(self._down[1], columns._across[1], geometry)

    # These are kept, and with them whatever a cost derives from one side alone.

    @cached_property
    def _down(self) -> tuple[AtomArray, AtomArray]:
        return self.atoms[:, :, None], self.atoms[::-1, :, None]

    @cached_property
    def _across(self) -> tuple[AtomArray, AtomArray]:
        return self.atoms[:1, None, :], self.atoms[-1:, None, :]


@final
@frozen(eq=False)
class MeasurePanel:
    """Stacked measures. Each part is built on first use, as a cost may need no vectors."""

    measures: Sequence[SpectralMeasure]
    can_fold: bool

    @cached_property
    def whole(self) -> Side:
        """Every atom."""
        masses = np.concatenate([measure.masses for measure in self.measures])
        atoms = AtomArray.of([m.table for m in self.measures], np.arange(len(masses))[None])
        offsets = np.cumsum([0, *map(len, self.measures)])
        ranks = np.add.reduceat(atoms.multiplicity[0] * (masses > 0), offsets[:-1])
        return Side(Problems(offsets, masses, ranks), atoms)

    @cached_property
    def folded(self) -> Side:
        """One atom for each conjugate pair, if the panel `can_fold`."""
        whole, kept = self.whole, self._kept
        if kept.all():
            return whole
        position = np.stack([np.flatnonzero(kept), self._conjugates[kept]])
        problems = Problems(
            np.concatenate([[0], np.cumsum(kept)])[whole.problems.offsets],
            whole.problems.masses[kept] * (1 + (position[0] != position[1])),
            whole.problems.ranks,
        )
        return Side(problems, AtomArray.of(whole.atoms.tables, position))

    @property
    def shapes(self) -> Shapes:
        """Those of the first atom of each pair, and of the atoms in none."""
        return self._stored[0].shapes

    @cached_property
    def lookup(self) -> IntArray:
        """For every atom, its place among those of `shapes` followed by their conjugates."""
        place, kept = np.cumsum(self._kept) - 1, self._kept
        return np.where(kept, place, place[self._conjugates] + np.count_nonzero(kept))

    @cached_property
    def _stored(self) -> tuple[Atoms, IntArray]:
        """The atoms whose vectors are held, and the position of every atom's conjugate or its own.

        One pass gives both, so that the vectors of all the atoms are joined once and not kept.
        """
        joined, conjugates = Atoms.concatenate(self.whole.atoms.tables), self._candidates
        own = np.arange(len(joined))
        if not self.can_fold:  # a negative multiplier or unequal weights can leave some pairs
            first = np.flatnonzero((conjugates > own) & joined.space.has_coordinates)
            first = first[joined.are_conjugate(first, conjugates[first])]
            second, conjugates = conjugates[first], own.copy()
            conjugates[first], conjugates[second] = second, first
        kept = conjugates >= own
        return joined if kept.all() else joined.select(kept), conjugates

    @cached_property
    def _candidates(self) -> IntArray:
        """The position of each atom's conjugate by eigenvalue, or its own."""
        offsets = self.whole.problems.offsets
        within = np.concatenate(
            [m.table.conjugates if m.partners is None else m.partners for m in self.measures]
        )
        positions = within + np.repeat(offsets[:-1], np.diff(offsets))
        return np.where(within < 0, np.arange(len(within)), positions)

    @property
    def _conjugates(self) -> IntArray:
        return self._candidates if self.can_fold else self._stored[1]

    @cached_property
    def _kept(self) -> BoolArray:
        return self._conjugates >= np.arange(len(self._conjugates))


def sides(rows: MeasurePanel, columns: MeasurePanel, *, fold: bool) -> tuple[Side, Side]:
    """The two sides of a tile."""
    return (rows.folded, columns.folded) if fold else (rows.whole, columns.whole)


def geometry_of(rows: MeasurePanel, columns: MeasurePanel, *, fold: bool) -> Geometry:
    """The geometry between those `sides`. Until it is read, they may lie in any spaces."""
    tables = *rows.whole.atoms.tables, *columns.whole.atoms.tables
    return deferred(lambda: _geometry(rows, columns, fold=fold), tables)


def _geometry(rows: MeasurePanel, columns: MeasurePanel, *, fold: bool) -> Geometry:
    rows.measures[0].space.require_same(columns.measures[0].space, "the two systems")
    if fold:
        return ShapeGeometry(
            rows.shapes, columns.shapes, with_conjugates=rows.folded.has_conjugates
        )
    has_pairs = len(rows.shapes) + len(columns.shapes) < len(rows.lookup) + len(columns.lookup)
    stored = ShapeGeometry(rows.shapes, columns.shapes, with_conjugates=has_pairs)

    def for_all_atoms(quantity: Quantity) -> FloatArray:
        # Conjugating the target has the effect of conjugating the source; both, of neither.
        layers = np.broadcast_to(stored[quantity], (2, len(rows.shapes), len(columns.shapes)))
        wide = np.concatenate([layers, layers[::-1]], axis=2).take(columns.lookup, axis=2)
        return wide.reshape(-1, len(columns.lookup))[rows.lookup]

    return LazyGeometry(for_all_atoms, stored.has_nilpotents) if has_pairs else stored
