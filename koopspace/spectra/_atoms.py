"""Atoms as parallel arrays: the form in which they are compared."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, compress
from typing import final

import attrs
import numpy as np
from attrs import frozen

from koopspace._frozen import HoldsArrays
from koopspace.spaces import Vectors
from koopspace.spectra._atom import SpectralAtom, in_basis
from koopspace.spectra._stack import MapStack, refine
from koopspace.typing import Array, BoolArray, ComplexArray, FloatArray, IntArray

# Two atoms this close to each other's conjugates are treated as exactly so.
_CONJUGATE_WITHIN = 1e-12


@final
@frozen(eq=False)
class Atoms(HoldsArrays):
    """The atoms of one measure, or of many laid end to end.

    Attributes
    ----------
    eigenvalues
        One for each atom, in 1/s.
    directions
        The unit projectors P / ‖P‖.
    norms
        ‖P‖, in the Hilbert–Schmidt norm.
    defective, nilpotent_cores
        The positions of the atoms whose N is not zero, and each one's `nilpotent_core`.
    jordan_blocks
        One tuple for each atom.
    """

    eigenvalues: ComplexArray
    directions: MapStack
    norms: FloatArray
    defective: tuple[int, ...]
    nilpotent_cores: tuple[Array, ...]
    jordan_blocks: tuple[tuple[int, ...], ...]

    @staticmethod
    def build(
        eigenvalues: Array,
        multiplicities: IntArray,
        right: Vectors,
        left: Vectors,
        nilpotents: Mapping[int, Array] | None = None,
        jordan_blocks: Sequence[tuple[int, ...]] | None = None,
    ) -> "Atoms":
        """From trusted columns, grouped by atom, that have leftᴴ right = I within each atom."""
        cores, lengths = dict(nilpotents or {}), right.norms()
        basis, duals = right.array / lengths, left.array * lengths
        starts = np.cumsum(multiplicities) - multiplicities
        if len(multiplicities) < len(right):
            duals = duals.astype(np.result_type(basis, duals))
        for atom in np.flatnonzero(multiplicities > 1).tolist():
            span = slice(starts[atom], starts[atom] + multiplicities[atom])
            orthonormal, coordinates = right.take(span).qr()
            basis[:, span] = orthonormal.array
            duals[:, span] = left.array[:, span] @ coordinates.conj().T
            if atom in cores:
                cores[atom] = in_basis(cores[atom], coordinates)
        norms = np.hypot.reduceat(left.with_array(duals).norms(), starts)
        duals /= np.repeat(norms, multiplicities)
        return Atoms(
            eigenvalues.astype(complex),
            MapStack(right.with_array(basis), left.with_array(duals), multiplicities),
            norms,
            tuple(sorted(cores)),
            tuple(cores[atom] for atom in sorted(cores)),
            tuple(jordan_blocks or [(1,) * size for size in multiplicities.tolist()]),
        )

    @staticmethod
    def concatenate(tables: "Sequence[Atoms]") -> "Atoms":
        """The atoms of all `tables`, in order."""
        if len(tables) == 1:
            return tables[0]
        offsets = np.cumsum([0, *map(len, tables)]).tolist()
        return Atoms(
            np.concatenate([table.eigenvalues for table in tables]),
            MapStack.concatenate([table.directions for table in tables]),
            np.concatenate([table.norms for table in tables]),
            tuple(offsets[i] + atom for i, table in enumerate(tables) for atom in table.defective),
            tuple(chain.from_iterable(table.nilpotent_cores for table in tables)),
            tuple(chain.from_iterable(table.jordan_blocks for table in tables)),
        )

    def __len__(self) -> int:
        return len(self.eigenvalues)

    @property
    def nilpotents(self) -> dict[int, Array]:
        """The nilpotent cores that are not zero, by position."""
        return dict(zip(self.defective, self.nilpotent_cores, strict=True))

    @property
    def left(self) -> Vectors:
        """The left vectors, scaled to be biorthogonal to `directions.right`."""
        units = self.directions.left
        return units.with_array(units.array * np.repeat(self.norms, self.directions.ranks))

    @cached_property
    def nilpotent_maps(self) -> MapStack:
        """N / √m for each atom."""
        units = self.directions.left
        scaled = np.zeros(units.array.shape, np.result_type(units.array, *self.nilpotent_cores))
        for atom, core in self.nilpotents.items():
            span, scale = self.directions.span(atom), self.norms[atom] / np.sqrt(len(core))
            scaled[:, span] = units.array[:, span] @ (scale * core.conj().T)
        return self.directions.with_left(units.with_array(scaled))

    @cached_property
    def left_bases(self) -> Vectors:
        """An orthonormal basis of each atom's left subspace."""
        units = self.directions.left
        bases = units.array.copy()
        for span in map(self.directions.span, np.flatnonzero(self.directions.ranks > 1).tolist()):
            bases[:, span] = units.take(span).qr()[0].array
        return units.with_array(bases)

    @cached_property
    def atoms(self) -> tuple[SpectralAtom, ...]:
        """Each atom as an object."""
        right, left, cores = self.directions.right, self.left, self.nilpotents
        return tuple(
            SpectralAtom(
                complex(self.eigenvalues[atom]),
                right.take(self.directions.span(atom)),
                left.take(self.directions.span(atom)),
                cores.get(atom, np.zeros((size, size))),
                self.jordan_blocks[atom],
            )
            for atom, size in enumerate(self.directions.ranks.tolist())
        )

    def select(self, kept: BoolArray) -> "Atoms":
        """Some of the atoms."""
        position = np.cumsum(kept) - 1
        cores = {int(position[atom]): core for atom, core in self.nilpotents.items() if kept[atom]}
        return Atoms(
            self.eigenvalues[kept],
            self.directions.select(kept),
            self.norms[kept],
            tuple(cores),
            tuple(cores.values()),
            tuple(compress(self.jordan_blocks, kept.tolist())),
        )

    def in_time_unit(self, seconds: float) -> "Atoms":
        """The same atoms with λ and N measured per `seconds`."""
        cores = tuple(seconds * core for core in self.nilpotent_cores)
        return attrs.evolve(self, eigenvalues=seconds * self.eigenvalues, nilpotent_cores=cores)

    def conjugate_partners(self, *, known_real: bool) -> IntArray | None:
        """The position of each atom's conjugate, or None unless every atom has one.

        For a real operator the eigenvalues settle it; otherwise the vectors are compared too.
        """
        values = self.eigenvalues.tolist()
        position = {value: atom for atom, value in enumerate(values)}
        partners = np.array([position.get(value.conjugate(), -1) for value in values], np.intp)
        if len(position) < len(values) or -1 in partners:
            return None
        if known_real or self.are_conjugate(np.arange(len(partners)), partners).all():
            return partners
        return None

    def are_conjugate(self, first: IntArray, second: IntArray) -> BoolArray:
        """Whether these atoms have the conjugate projectors and nilpotent parts of those."""
        pairs, result = (np.ones_like(first), first, second), np.ones(len(first), bool)
        for maps in [self.directions, *([self.nilpotent_maps] if self.defective else [])]:
            gaps = refine(maps, maps, pairs, np.full(len(first), np.inf), to_line=False)
            result &= gaps <= _CONJUGATE_WITHIN * maps.norms[first]
        return result
