"""Atoms arranged in an array of any shape."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar, cast, final

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from koopspace._arrays import namespace
from koopspace._frozen import HoldsArrays, read_only
from koopspace.errors import InvalidValueError
from koopspace.spectra._atom import damping_ratio, in_hertz, no_step
from koopspace.spectra._atoms import Atoms
from koopspace.spectra._fitted import FittedValues
from koopspace.typing import Array, ComplexArray, FloatArray, IntArray

Entry = TypeVar("Entry", bound=np.generic)


def _shared(values: NDArray[Entry]) -> NDArray[Entry]:
    """Values that every tile of a panel reads, so that no cost may write to them."""
    return read_only(values) if isinstance(values, np.ndarray) else values


@final
@frozen(eq=False)
class AtomArray(HoldsArrays, FittedValues):
    """One side of an `AtomPairs`.

    Attributes
    ----------
    eigenvalue
        λ, in 1/s.
    multiplicity
        The rank of the projector.
    tables, position
        Where the atoms come from: `position` counts through the atoms of all `tables`. Atoms
        that are known only by their numbers have no tables.
    step
        The `dt` of atoms that have no tables, if they have one.
    """

    eigenvalue: ComplexArray
    multiplicity: IntArray
    tables: Sequence[Atoms] = ()
    position: IntArray | None = None
    step: FloatArray | None = None

    @staticmethod
    def of(tables: Sequence[Atoms], position: IntArray) -> "AtomArray":
        """The atoms of `tables`, arranged as the integer array `position` says."""
        eigenvalues = np.concatenate([table.eigenvalues for table in tables])
        multiplicities = np.concatenate([table.multiplicities for table in tables])
        return AtomArray(eigenvalues[position], multiplicities[position], tables, position)

    def __getitem__(self, index: tuple[slice | None, ...]) -> "AtomArray":
        """The atoms sliced, or given new axes."""
        position = None if self.position is None else self.position[index]
        step = None if self.step is None else self.step[index]
        return AtomArray(
            self.eigenvalue[index], self.multiplicity[index], self.tables, position, step
        )

    @property
    def frequency(self) -> FloatArray:
        """Im λ / 2π, in Hz."""
        return in_hertz(self.eigenvalue.imag)

    @property
    def decay_rate(self) -> FloatArray:
        """−Re λ, in 1/s."""
        return -self.eigenvalue.real

    @cached_property
    def damping_ratio(self) -> FloatArray:
        """−Re λ / |λ|, and 0 at λ = 0."""
        return _shared(damping_ratio(self.eigenvalue))

    @cached_property
    def dt(self) -> FloatArray:
        """The sampling step of each atom's system, in the metric's unit of time."""
        if self.step is not None:
            return self.step
        steps = [table.steps for table in self.tables if table.steps is not None]
        if len(steps) < len(self.tables):
            raise no_step()
        return read_only(np.real(self.arranged(steps)))

    @cached_property
    def multiplier(self) -> ComplexArray:
        """ν = exp(λ dt)."""
        exponent = self.eigenvalue * self.dt
        return _shared(cast("ComplexArray", namespace(exponent).exp(exponent)))

    @property
    def atom(self) -> NDArray[np.object_]:
        """The `SpectralAtom` objects themselves, which are slow to work with."""
        atoms = [atom for table in self.tables for atom in table.members]
        return np.array(atoms, dtype=object)[self._positions]

    def column(self, name: str) -> Array:
        """A further column of the atoms. If it has a row for each, that is on a last axis."""
        if name not in self._columns:
            parts = [table.columns[name] for table in self.tables]
            if len(shapes := {part.shape[1:] for part in parts}) > 1:
                raise InvalidValueError(
                    f"the column {name!r} has rows of shapes {sorted(shapes)}: give every system "
                    "rows of one length"
                )
            self._columns[name] = _shared(self.arranged(parts))
        return self._columns[name]

    def arranged(self, parts: Sequence[NDArray[Entry]]) -> NDArray[Entry]:
        """Arrays with an entry or a row for each atom of each of `tables`, in this layout."""
        positions = self._positions
        return np.concatenate(parts)[positions]

    @cached_property
    def _columns(self) -> dict[str, Array]:
        return {}

    @property
    def _positions(self) -> IntArray:
        if self.position is None:
            raise InvalidValueError(
                "these atoms are known only by their eigenvalues and angles: a cost that reads "
                "more must have Reads.COLUMNS or Reads.ATOMS in its `reads`, or declare none"
            )
        return self.position
