"""The table of atoms: the one form in which they are kept, joined and compared."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, compress
from typing import final

import attrs
import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays, read_only
from koopspace.data import channel_order
from koopspace.errors import InvalidValueError
from koopspace.spaces import Space, Vectors
from koopspace.spectra._atom import SpectralAtom, in_basis
from koopspace.spectra._columns import NO_COLUMNS, AtomColumns
from koopspace.spectra._conjugates import conjugate_positions
from koopspace.spectra._geometry import Shapes
from koopspace.spectra._stack import MapStack, refine
from koopspace.typing import Array, ArrayLike, BoolArray, ComplexArray, FloatArray, IntArray

# Two atoms this close to each other's conjugates are treated as exactly so.
_CONJUGATE_WITHIN = 1e-12


@final
@frozen(eq=False, repr=False)
class Atoms(HoldsArrays):
    """The atoms of one measure, or of many laid end to end, as parallel arrays.

    Take one from `measure.table`, derive others with its methods, and turn the result back into a
    measure with `SpectralMeasure.from_table`. Vectors are grouped by atom, in order.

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
    columns
        Further values, by name. Every method but `adjoint` leaves them with their atoms.
    steps
        The `dt` of each atom's measure, which sets it; None unless they all have one.

    Examples
    --------
    >>> atoms = ks.Operator.from_ode(np.diag([-1, -2, -3]), dt=0.1).spectrum().table
    >>> atoms = atoms.with_columns(amplitude=[0.1, 5, 2])
    >>> strong = atoms.select(atoms.columns["amplitude"] > 1)
    >>> strong.eigenvalues, strong.columns["amplitude"]
    (array([-2.+0.j, -3.+0.j]), array([5., 2.]))
    """

    eigenvalues: ComplexArray
    directions: MapStack
    norms: FloatArray
    defective: tuple[int, ...]
    nilpotent_cores: tuple[Array, ...]
    jordan_blocks: tuple[tuple[int, ...], ...]
    columns: AtomColumns = NO_COLUMNS
    steps: FloatArray | None = None

    @staticmethod
    def build(
        eigenvalues: Array,
        multiplicities: IntArray,
        right: Vectors,
        left: Vectors,
        nilpotents: Mapping[int, Array] | None = None,
        jordan_blocks: Sequence[tuple[int, ...]] | None = None,
        columns: AtomColumns = NO_COLUMNS,
    ) -> "Atoms":
        """From vectors that have leftᴴ right = I within each atom, which is not checked."""
        cores, lengths = dict(nilpotents or {}), right.norms()
        basis, duals = right.array / lengths, left.array * lengths
        if len(multiplicities) == len(right):  # every atom is simple
            norms = left.with_array(duals).norms()
            duals /= norms
        else:
            starts = np.cumsum(multiplicities) - multiplicities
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
            columns,
        )

    @staticmethod
    def from_members(members: Sequence[SpectralAtom]) -> "Atoms":
        """The table of at least one `SpectralAtom`.

        Parameters
        ----------
        members
            At least one atom, all in one space.

        Returns
        -------
        Atoms
            With the further columns that they all have.

        Examples
        --------
        >>> atoms = ks.Operator.from_ode(np.diag([-1, -2]), dt=0.1).spectrum().atoms
        >>> ks.Atoms.from_members(atoms[::-1]).eigenvalues
        array([-2.+0.j, -1.+0.j])
        """
        steps = [atom.dt for atom in members]
        right = Vectors.concatenate([atom.right for atom in members])
        table = Atoms.build(
            np.array([atom.eigenvalue for atom in members]),
            np.array([atom.multiplicity for atom in members]),
            right,
            Vectors.concatenate([atom.left for atom in members]),
            {i: atom.nilpotent_core for i, atom in enumerate(members) if atom.nilpotent_core.any()},
            [atom.jordan_blocks for atom in members],
            AtomColumns.concatenate(
                [_columns_on(atom, right.space).take(None) for atom in members]
            ),
        )
        return table if None in steps else attrs.evolve(table, steps=np.array(steps))

    @staticmethod
    def concatenate(tables: "Sequence[Atoms]") -> "Atoms":
        """The atoms of all `tables`, in order, with the further columns that they all have."""
        if len(tables) == 1:
            return tables[0]
        offsets = np.cumsum([0, *map(len, tables)]).tolist()
        steps = [table.steps for table in tables if table.steps is not None]
        joined = MapStack.concatenate([table.directions for table in tables])
        return Atoms(
            np.concatenate([table.eigenvalues for table in tables]),
            joined,
            np.concatenate([table.norms for table in tables]),
            tuple(offsets[i] + atom for i, table in enumerate(tables) for atom in table.defective),
            tuple(chain.from_iterable(table.nilpotent_cores for table in tables)),
            tuple(chain.from_iterable(table.jordan_blocks for table in tables)),
            AtomColumns.concatenate([_columns_on(table, joined.right.space) for table in tables]),
            np.concatenate(steps) if len(steps) == len(tables) else None,
        )

    def __len__(self) -> int:
        return len(self.eigenvalues)

    def __repr__(self) -> str:
        return f"<{check.counted(len(self), 'atom')} on {self.space!r}>"

    @property
    def space(self) -> Space:
        """The space that the projectors act on."""
        return self.directions.right.space

    @property
    def multiplicities(self) -> IntArray:
        """The rank of each atom's projector."""
        return self.directions.ranks

    @property
    def right(self) -> Vectors:
        """The right vectors, orthonormal within each atom."""
        return self.directions.right

    @property
    def left(self) -> Vectors:
        """The left vectors, each atom's biorthogonal to its right ones."""
        units = self.directions.left
        return units.with_array(units.array * np.repeat(self.norms, self.multiplicities))

    @property
    def nilpotents(self) -> dict[int, Array]:
        """The nilpotent cores that are not zero, by position."""
        return dict(zip(self.defective, self.nilpotent_cores, strict=True))

    @cached_property
    def members(self) -> tuple[SpectralAtom, ...]:
        """Each atom as an object."""
        right, left, cores = self.right, self.left, self.nilpotents
        return tuple(
            SpectralAtom(
                complex(self.eigenvalues[atom]),
                right.take(self.directions.span(atom)),
                left.take(self.directions.span(atom)),
                cores.get(atom, np.zeros((size, size))),
                self.jordan_blocks[atom],
                self.columns.take(atom),
                None if self.steps is None else float(self.steps[atom]),
            )
            for atom, size in enumerate(self.multiplicities.tolist())
        )

    @cached_property
    def shapes(self) -> Shapes:
        """The projectors and nilpotent parts, in the form in which they are compared."""
        if not self.defective:
            return Shapes(self.directions)
        units = self.directions.left
        scaled = np.zeros(units.array.shape, np.result_type(units.array, *self.nilpotent_cores))
        for atom, core in self.nilpotents.items():
            span, scale = self.directions.span(atom), self.norms[atom] / np.sqrt(len(core))
            scaled[:, span] = units.array[:, span] @ (scale * core.conj().T)
        return Shapes(self.directions, tuple(self.nilpotents.items()), units.with_array(scaled))

    @cached_property
    def conjugates(self) -> IntArray:
        """For each atom, the position of the one with the conjugate eigenvalue, or −1.

        Eigenvalues need only agree within rounding, and a real one is its own conjugate. That
        settles the pairs of a real operator. For other atoms, confirm them with `are_conjugate`.
        """
        return read_only(conjugate_positions(self.eigenvalues))

    @property
    def is_paired(self) -> BoolArray:
        """Which atoms have a conjugate other than themselves."""
        return np.asarray((self.conjugates >= 0) & (self.conjugates != np.arange(len(self))))

    def are_conjugate(self, first: IntArray, second: IntArray) -> BoolArray:
        """Whether the atoms at `first` have the conjugate λ, P and N of those at `second`."""
        result: BoolArray = self.eigenvalues[first] == self.eigenvalues[second].conj()
        pairs = np.ones_like(first), first, second  # in the layer of conjugated sources
        for maps in [self.directions, *([self.shapes.nilpotents] if self.defective else [])]:
            gaps = refine(maps, maps, pairs, np.full(len(first), np.inf), to_line=False)
            result &= gaps <= _CONJUGATE_WITHIN * maps.norms[first]
        return result

    def equals(self, other: "Atoms") -> bool:
        """Whether the two tables hold the very same numbers."""
        mine, theirs = (
            (table.eigenvalues, table.norms, *table.nilpotent_cores, *table.columns.arrays)
            for table in (self, other)
        )
        return (
            (self.jordan_blocks, self.defective, self.columns.names)
            == (other.jordan_blocks, other.defective, other.columns.names)
            and all(map(np.array_equal, mine, theirs))
            and self.right.equals(other.right)
            and self.directions.left.equals(other.directions.left)
        )

    def select(self, kept: BoolArray) -> "Atoms":
        """The atoms for which `kept` is true."""
        position = np.cumsum(kept) - 1
        cores = {int(position[atom]): core for atom, core in self.nilpotents.items() if kept[atom]}
        return Atoms(
            self.eigenvalues[kept],
            self.directions.select(kept),
            self.norms[kept],
            tuple(cores),
            tuple(cores.values()),
            tuple(compress(self.jordan_blocks, kept.tolist())),
            self.columns.take(kept),
            None if self.steps is None else self.steps[kept],
        )

    def with_columns(self, **columns: ArrayLike) -> "Atoms":
        """The same atoms with further columns: a number, or a row of numbers, for each atom."""
        return attrs.evolve(self, columns=self.columns.updated(columns, atoms=len(self)))

    def with_eigenvalues(self, eigenvalues: Array) -> "Atoms":
        """The same shapes at other eigenvalues, one for each atom."""
        if np.shape(eigenvalues) != (len(self),):
            raise InvalidValueError(
                f"eigenvalues has shape {np.shape(eigenvalues)} for {len(self)} atoms: give one "
                "number each"
            )
        return attrs.evolve(self, eigenvalues=np.array(eigenvalues, complex))

    def with_vectors(self, right: Vectors, left: Vectors) -> "Atoms":
        """The same atoms after a change of basis that takes `right` and `left` to these."""
        return Atoms.build(
            self.eigenvalues,
            self.multiplicities,
            right,
            left,
            self.nilpotents,
            self.jordan_blocks,
            self.columns,
        )

    def with_directions(self, right: Vectors, left: Vectors) -> "Atoms":
        """The same atoms after an isometry that takes the vectors of `directions` to these."""
        return attrs.evolve(self, directions=MapStack(right, left, self.multiplicities))

    def in_time_unit(self, seconds: float) -> "Atoms":
        """The same atoms with λ, N, the errors of λ and the steps measured in `seconds`."""
        cores = tuple(seconds * core for core in self.nilpotent_cores)
        return Atoms(
            seconds * self.eigenvalues,
            self.directions,
            self.norms,
            self.defective,
            cores,
            self.jordan_blocks,
            self.columns.mapped("standard_error", lambda errors: seconds * errors),
            None if self.steps is None else self.steps / seconds,
        )

    def with_step(self, dt: float | None) -> "Atoms":
        """The same atoms in a system with this sampling step. With None they keep their own."""
        if dt is None or (self.steps is not None and self.steps.tolist().count(dt) == len(self)):
            return self
        return attrs.evolve(self, steps=np.full(len(self), dt))

    def adjoint(self) -> "Atoms":
        """The atoms of the adjoint generator: another system's, so without further columns."""
        return Atoms.build(
            self.eigenvalues.conj(),
            self.multiplicities,
            self.left,
            self.right,
            {atom: core.conj().T for atom, core in self.nilpotents.items()},
            self.jordan_blocks,
        )

    def generator(self) -> Array:
        """The matrix of the generator on `right`: a block λI + n for each atom."""
        return block_generator(self.eigenvalues, self.multiplicities, self.nilpotents)


def _columns_on(atoms: Atoms | SpectralAtom, space: Space) -> AtomColumns:
    """The further columns, with sensor shapes in the order of the channels of `space`."""
    order = channel_order(atoms.space.names, space.names, "the two systems")
    if order is None:
        return atoms.columns
    return atoms.columns.mapped("sensor_shape", lambda shapes: shapes[..., order])


def block_generator(
    eigenvalues: Array, multiplicities: IntArray, nilpotents: Mapping[int, Array]
) -> Array:
    """The matrix with a block λI + n for each atom."""
    generator = np.diag(np.repeat(eigenvalues, multiplicities).astype(complex))
    for atom, core in nilpotents.items():
        start = multiplicities[:atom].sum()
        generator[start : start + len(core), start : start + len(core)] += core
    return generator
