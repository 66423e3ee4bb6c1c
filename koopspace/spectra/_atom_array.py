"""Atoms arranged in an array of any shape."""

from collections.abc import Sequence
from typing import final

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from koopspace._frozen import HoldsArrays
from koopspace.spectra._atom import damping_ratio, in_hertz
from koopspace.spectra._atoms import Atoms
from koopspace.typing import ComplexArray, FloatArray, IntArray


@final
@frozen(eq=False)
class AtomArray(HoldsArrays):
    """One side of an `AtomPairs`.

    Attributes
    ----------
    eigenvalue
        λ, in 1/s.
    multiplicity
        The rank of the projector.
    tables, position
        Where the atoms come from: `position` counts through the atoms of all `tables`.
    """

    eigenvalue: ComplexArray
    multiplicity: IntArray
    tables: Sequence[Atoms]
    position: IntArray

    @staticmethod
    def of(tables: Sequence[Atoms], position: IntArray) -> "AtomArray":
        """The atoms of `tables`, arranged as the integer array `position` says."""
        eigenvalues = np.concatenate([table.eigenvalues for table in tables])
        multiplicities = np.concatenate([table.directions.ranks for table in tables])
        return AtomArray(eigenvalues[position], multiplicities[position], tables, position)

    def __getitem__(self, index: tuple[slice | None, ...]) -> "AtomArray":
        """The atoms sliced, or given new axes."""
        return AtomArray(
            self.eigenvalue[index], self.multiplicity[index], self.tables, self.position[index]
        )

    @property
    def frequency(self) -> FloatArray:
        """Im λ / 2π, in Hz."""
        return in_hertz(self.eigenvalue.imag)

    @property
    def decay_rate(self) -> FloatArray:
        """−Re λ, in 1/s."""
        return -self.eigenvalue.real

    @property
    def damping_ratio(self) -> FloatArray:
        """−Re λ / |λ|, and 0 at λ = 0."""
        return damping_ratio(self.eigenvalue)

    @property
    def atom(self) -> NDArray[np.object_]:
        """The `SpectralAtom` objects themselves, which are slow to work with."""
        atoms = [atom for table in self.tables for atom in table.atoms]
        return np.array(atoms, dtype=object)[self.position]
