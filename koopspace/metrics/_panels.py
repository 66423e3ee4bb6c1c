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

from koopspace._frozen import read_only
from koopspace.spectra import AtomArray, AtomPairs, Atoms, SpectralMeasure
from koopspace.spectra._geometry import Geometry, TableGeometry
from koopspace.typing import BoolArray, FloatArray, IntArray


@final
@frozen(eq=False)
class Side:
    """The rows, or the columns, of a tile of transport problems.

    Problem i has the atoms from `offsets[i]` to `offsets[i + 1]`. Where pairs have been folded,
    `atoms` has a second row for the conjugates.
    """

    offsets: IntArray
    masses: FloatArray
    atoms: AtomArray

    @property
    def has_conjugates(self) -> bool:
        """Whether some atoms stand for a pair."""
        return len(self.atoms.position) > 1

    def pairs(self, columns: "Side", geometry: Geometry) -> AtomPairs:
        """Each of these atoms with each of `columns`, shaped (layers, rows, columns)."""
        return AtomPairs(self.atoms[:, :, None], columns.atoms[:1, None, :], geometry)

    def conjugate_pairs(self, columns: "Side", geometry: Geometry) -> AtomPairs:
        """`pairs` with both atoms conjugated, which leaves their geometry as it is."""
        return AtomPairs(self.atoms[::-1, :, None], columns.atoms[-1:, None, :], geometry)


@final
@frozen(eq=False)
class MeasurePanel:
    """Stacked measures. Each part is built on first use, as a search may need no vectors."""

    measures: Sequence[SpectralMeasure]
    can_fold: bool

    @cached_property
    def whole(self) -> Side:
        """Every atom."""
        masses = np.concatenate([measure.masses for measure in self.measures])
        atoms = AtomArray.of([m.table for m in self.measures], np.arange(len(masses))[None])
        return Side(np.cumsum([0, *map(len, self.measures)]), masses, atoms)

    @cached_property
    def folded(self) -> Side:
        """One atom for each conjugate pair, if the panel `can_fold`."""
        whole, kept, twins = self.whole, self._kept, self._twins
        if kept.all():
            return whole
        position = np.stack([np.flatnonzero(kept), twins[kept]])
        return Side(
            np.concatenate([[0], np.cumsum(kept)])[whole.offsets],
            whole.masses[kept] * (1 + (position[0] != position[1])),
            AtomArray.of(whole.atoms.tables, position),
        )

    @cached_property
    def table(self) -> Atoms:
        """The vectors of the first atom of each pair, and of those in none."""
        table = Atoms.concatenate(self.whole.atoms.tables)
        return table if self._kept.all() else table.select(self._kept)

    @cached_property
    def lookup(self) -> IntArray:
        """For every atom, its place among those of `table` followed by their conjugates."""
        place, kept = np.cumsum(self._kept) - 1, self._kept
        return np.where(kept, place, place[self._twins] + np.count_nonzero(kept))

    @cached_property
    def _twins(self) -> IntArray:
        """The position of each atom's conjugate, or its own."""
        offsets, (values,) = self.whole.offsets, self.whole.atoms.eigenvalue
        if self.can_fold:
            partners = [m.partners for m in self.measures if m.partners is not None]
            return np.concatenate(partners) + np.repeat(offsets[:-1], np.diff(offsets))
        # A negative multiplier, or unequal weights, stop a real system from folding.
        twins = np.arange(len(values))
        first = np.flatnonzero((values[:-1].imag > 0) & (values[1:] == values[:-1].conj()))
        if len(first) and self.measures[0].space.has_coordinates:
            first = first[
                Atoms.concatenate(self.whole.atoms.tables).are_conjugate(first, first + 1)
            ]
            twins[first], twins[first + 1] = first + 1, first
        return twins

    @cached_property
    def _kept(self) -> BoolArray:
        return self._twins >= np.arange(len(self._twins))


def sides(rows: MeasurePanel, columns: MeasurePanel, *, fold: bool) -> tuple[Side, Side]:
    """The two sides of a tile."""
    return (rows.folded, columns.folded) if fold else (rows.whole, columns.whole)


def geometry_of(rows: MeasurePanel, columns: MeasurePanel, *, fold: bool) -> Geometry:
    """The geometry between those `sides`."""
    if fold:
        return TableGeometry(rows.table, columns.table, mirrored=rows.folded.has_conjugates)
    has_pairs = len(rows.table) + len(columns.table) < len(rows.lookup) + len(columns.lookup)
    geometry = TableGeometry(rows.table, columns.table, mirrored=has_pairs)
    return _Unfolded(geometry, rows.lookup, columns.lookup) if has_pairs else geometry


@final
@frozen(eq=False)
class _Unfolded:
    """The `Geometry` of all atoms, read from a mirrored one through two panels' `lookup`."""

    mirrored: TableGeometry
    rows: IntArray
    columns: IntArray

    @property
    def has_nilpotents(self) -> bool:
        return self.mirrored.has_nilpotents

    @cached_property
    def cosine(self) -> FloatArray:
        return self._expanded(self.mirrored.cosine)

    @cached_property
    def sine(self) -> FloatArray:
        return self._expanded(self.mirrored.sine)

    @cached_property
    def right_cosine(self) -> FloatArray:
        return self._expanded(self.mirrored.right_cosine)

    @cached_property
    def left_cosine(self) -> FloatArray:
        return self._expanded(self.mirrored.left_cosine)

    @cached_property
    def nilpotent_gap(self) -> FloatArray:
        return self._expanded(self.mirrored.nilpotent_gap)

    def _expanded(self, layers: FloatArray) -> FloatArray:
        # Conjugating the target has the effect of conjugating the source; both, of neither.
        layers = np.broadcast_to(layers, (2, *layers.shape[-2:]))
        wide = np.concatenate([layers, layers[::-1]], axis=2).take(self.columns, axis=2)
        return read_only(wide.reshape(-1, len(self.columns))[self.rows])
