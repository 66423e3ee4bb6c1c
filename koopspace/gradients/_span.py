"""Euclidean coordinates on the span of some systems' vectors.

No built-in cost gains from leaving that span, so the size and kind of the space drop out.
"""

from collections.abc import Sequence
from typing import final

import numpy as np
from attrs import frozen

from koopspace.spaces import CoordinateSpace, Space, Vectors
from koopspace.spectra import Atoms
from koopspace.typing import Array


@final
@frozen(eq=False)
class Span:
    """Part of a space, with coordinates in a real orthonormal basis if the systems are real.

    Attributes
    ----------
    space
        The whole space.
    basis
        None if the coordinates are those of the whole space.
    tables
        The atoms of each system, in these coordinates.
    free_dim
        If given, modes must be zero past this many coordinates: see `beside`.
    """

    space: Space
    basis: Vectors | None
    tables: tuple[Atoms, ...]
    free_dim: int | None = None

    @staticmethod
    def of(
        tables: Sequence[Atoms],
        *,
        real: bool,
        whole: bool = False,
        extra: Sequence[Vectors] = (),
    ) -> "Span":
        """The span of the vectors of `tables` and `extra`; or if `whole`, all the coordinates."""
        sides = _sides(tables)
        space, count = sides[0].space, sum(map(len, sides))
        if space.has_coordinates and (whole or sides[0].input_dim <= count):
            basis, arrays = None, [side.array for side in sides]
        else:
            splits = [_real_columns(side) if real else (side, None) for side in sides]
            # The right and left vectors of one system usually share their points.
            systems = [
                Vectors.concatenate([right, left])
                for (right, _), (left, _) in zip(splits[::2], splits[1::2], strict=True)
            ]
            basis, coordinates = space.joint_qr([*systems, *extra])
            blocks = np.split(coordinates, np.cumsum([len(s) for s, _ in splits]), axis=1)
            arrays = [b if m is None else b @ m for b, (_, m) in zip(blocks, splits, strict=False)]
        return Span(space, basis, _rewritten(tables, arrays))

    @staticmethod
    def beside(basis: Vectors, tables: Sequence[Atoms]) -> "Span":
        """Coordinates that start with an orthonormal `basis`, for modes that stay within it.

        Such modes see the rest of each system's vectors only through its Gram matrix, so all
        systems share a few more coordinates for it. Those lift to zero.
        """
        sides = _sides(tables)
        spare, arrays = max(map(len, sides)), []
        for side in sides:
            inside = basis.inner(side)
            squares, directions = np.linalg.eigh(side.inner(side) - inside.conj().T @ inside)
            outside = (directions * np.sqrt(np.maximum(squares, 0))).conj().T
            arrays.append(np.vstack([inside, outside, np.zeros((spare - len(side), len(side)))]))
        padded = basis.with_array(np.pad(basis.array, ((0, 0), (0, spare))))
        return Span(basis.space, padded, _rewritten(tables, arrays), len(basis))

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return len(self.tables[0].right.array)

    def lift_atoms(self, table: Atoms) -> Atoms:
        """The atoms in the whole space that have these coordinates."""
        units = table.directions
        return table.with_directions(self.lift(units.right.array), self.lift(units.left.array))

    def lift(self, coordinates: Array) -> Vectors:
        """The vectors of the whole space that have these columns as coordinates."""
        if self.basis is None:
            return Vectors(self.space, coordinates)
        if self.basis.is_real and coordinates.dtype.kind == "c":
            # NumPy would make a complex copy of the basis.
            interleaved = np.ascontiguousarray(coordinates).view(np.float64)
            return self.basis.with_array((self.basis.array @ interleaved).view(complex))
        return self.basis @ coordinates


def _sides(tables: Sequence[Atoms]) -> Sequence[Vectors]:
    stacks = [table.directions for table in tables]
    return Vectors.all_aligned([side for stack in stacks for side in (stack.right, stack.left)])


def _rewritten(tables: Sequence[Atoms], arrays: Sequence[Array]) -> tuple[Atoms, ...]:
    """`tables` with `arrays` as the Euclidean coordinates of their `_sides`."""
    space = CoordinateSpace(len(arrays[0]))
    return tuple(
        table.with_directions(Vectors(space, right), Vectors(space, left))
        for table, right, left in zip(tables, arrays[0::2], arrays[1::2], strict=True)
    )


def _real_columns(vectors: Vectors) -> tuple[Vectors, Array | None]:
    """Real vectors V and a matrix M with `vectors` = V M. Neighbouring conjugates share columns."""
    if vectors.is_real:
        return vectors, None
    array, count = vectors.array, len(vectors)
    mixing: Array = np.kron(np.eye(count), np.array([[1], [1j]]))
    for column in np.flatnonzero((array[:, 1:] == array[:, :-1].conj()).all(axis=0)):
        mixing[:, column + 1] = mixing[:, column].conj()
    columns = np.ascontiguousarray(array).view(np.float64)
    used = mixing.any(axis=1) & columns.any(axis=0)
    return vectors.with_array(columns[:, used]), mixing[used]
