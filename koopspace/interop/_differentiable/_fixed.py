"""Costs between fixed systems, where only the factors of an expression are tensors.

Each term is then a constant that NumPy computes, so it may read anything: fitted values, whole
atoms, or vectors in a kernel's space.
"""

from collections.abc import Sequence

import numpy as np

from koopspace.costs import GroundCost
from koopspace.interop._differentiable._backend import AnyArray, Backend, HostArray
from koopspace.interop._differentiable._costs import combined
from koopspace.spectra import (
    AtomArray,
    AtomPairs,
    Atoms,
    Geometry,
    LazyGeometry,
    ShapeGeometry,
    SpectralMeasure,
    deferred,
)


def fixed_costs(
    backend: Backend,
    cost: GroundCost,
    a: Sequence[SpectralMeasure],
    b: Sequence[SpectralMeasure],
    *,
    is_matched: bool,
) -> tuple[AnyArray, tuple[AnyArray, AnyArray]]:
    """The (len(a), len(b), m, n) costs between the modes, and the masses of either side.

    If `is_matched` each of `a` meets one of `b`, and the second axis has length 1.
    """
    (rows, row_masses), (columns, column_masses) = _modes(a), _modes(b)
    if is_matched:
        members = zip(a, b, rows, columns, strict=True)
        tiles = [_pairs([x], [y], down[None], across[None]) for x, y, down, across in members]
    else:
        tiles = [_pairs(a, b, rows, columns)]
    costs = combined(cost, lambda term: backend.real(np.concatenate(list(map(term, tiles)))))
    masses = row_masses[:, None], column_masses[:, None] if is_matched else column_masses[None]
    return costs, (backend.real(masses[0]), backend.real(masses[1]))


def _modes(measures: Sequence[SpectralMeasure]) -> tuple[HostArray, HostArray]:
    """For each measure, the atom of each of its modes and its mass. Padding repeats the first."""
    shape = len(measures), max(len(measure.right) for measure in measures)
    atoms, masses = np.zeros(shape, np.intp), np.zeros(shape)
    for own, mass, measure in zip(atoms, masses, measures, strict=True):
        atom = np.repeat(np.arange(len(measure)), measure.multiplicities)
        own[: len(atom)] = atom
        mass[: len(atom)] = (measure.masses / measure.multiplicities / measure.masses.max())[atom]
    return atoms, masses


def _pairs(
    a: Sequence[SpectralMeasure], b: Sequence[SpectralMeasure], rows: HostArray, columns: HostArray
) -> AtomPairs:
    """Every mode of `a` with every mode of `b`, over one geometry."""
    tables = [[measure.table for measure in side] for side in (a, b)]
    down = (rows + np.cumsum([0, *map(len, a)])[:-1, None])[:, None, :, None]
    across = (columns + np.cumsum([0, *map(len, b)])[:-1, None])[None, :, None, :]

    def geometry() -> Geometry:
        source, target = map(Atoms.concatenate, tables)
        source.space.require_same(target.space, "a and b")
        whole = ShapeGeometry(source.shapes, target.shapes)
        return LazyGeometry(lambda name: whole[name][down, across], whole.has_nilpotents)

    source, target = AtomArray.of(tables[0], down), AtomArray.of(tables[1], across)
    return AtomPairs(source, target, deferred(geometry, [*tables[0], *tables[1]]))
