"""The unknowns of a moving operator, and the constraint that makes them one operator.

All unknowns are one complex array with a column for each mode, and in its rows

    F    right vectors, orthonormal within each atom
    H    left vectors, scaled so that each atom's F Hᴴ is its unit projector, up to a phase
    K    nilpotent parts, block diagonal, with N / √m = F K Hᴴ
    λ    eigenvalues, in the first column of each atom

These belong to an operator when Hᴴ F is a multiple of the identity on each atom and zero elsewhere.
Unlike Gᴴ F = I, this form keeps every entry bounded however far the operator is from normal.

K is strictly upper triangular. In a change of the unknowns, the entries X below its diagonal stand
for a *change of basis* I + X within an atom, which moves N and leaves P alone. Changing F and H
together could do the same. But where the cost has a kink in P, their steps must be tiny, and N
would hardly move.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import final

import numpy as np
import scipy.linalg
from attrs import frozen
from numpy.typing import NDArray

from koopspace._frozen import Scalar
from koopspace.spaces import CoordinateSpace, Vectors
from koopspace.spectra import NO_COLUMNS, AtomColumns, Atoms, MapStack, Shapes
from koopspace.typing import Array, BoolArray, ComplexArray, FloatArray, IntArray


@final
@frozen(eq=False)
class Layout:
    """The structure of an operator, which stays fixed while its modes move.

    Attributes
    ----------
    space
        Euclidean coordinates for the vectors.
    jordan_blocks
        One tuple for each atom.
    partners
        For a real operator, the position of each atom's conjugate. An atom that is its own partner
        has real vectors, and keeps its frequency: zero, or Nyquist for a negative multiplier.
    free_dim
        If given, the vectors are zero past this many coordinates.
    columns
        The further columns of the atoms.
    """

    space: CoordinateSpace
    jordan_blocks: tuple[tuple[int, ...], ...]
    partners: IntArray | None = None
    free_dim: int | None = None
    columns: AtomColumns = NO_COLUMNS

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return self.space.dim

    @cached_property
    def sizes(self) -> IntArray:
        """The multiplicity of each atom."""
        return np.array([sum(blocks) for blocks in self.jordan_blocks])

    @cached_property
    def starts(self) -> IntArray:
        """The first column of each atom."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def is_start(self) -> BoolArray:
        """Which columns are the first of their atom, and so hold its eigenvalue."""
        return np.isin(np.arange(len(self.atom)), self.starts)

    @cached_property
    def atom(self) -> IntArray:
        """The atom of each column."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def is_simple(self) -> bool:
        """Whether each atom is one column."""
        return len(self.atom) == len(self.sizes)

    @cached_property
    def repeated(self) -> list[int]:
        """The atoms of more than one column."""
        return [atom for atom, size in enumerate(self.sizes.tolist()) if size > 1]

    @cached_property
    def defective(self) -> tuple[int, ...]:
        """The atoms that may have a nilpotent part."""
        return tuple(atom for atom, blocks in enumerate(self.jordan_blocks) if blocks[0] > 1)

    @cached_property
    def same_atom(self) -> BoolArray:
        """Which pairs of columns share an atom."""
        return np.equal.outer(self.atom, self.atom)

    @cached_property
    def staircase(self) -> BoolArray:
        """Where K may be non-zero, to have these Jordan blocks or be a limit of such."""
        steps = [step for blocks in self.jordan_blocks for step in kernel_steps(blocks)]
        level = np.repeat(np.arange(len(steps)), steps)
        return np.asarray(self.same_atom & np.less.outer(level, level))

    @cached_property
    def conjugate_columns(self) -> IntArray:
        """The conjugate of each column of a real operator."""
        assert self.partners is not None
        return np.arange(len(self.atom)) + (self.starts[self.partners] - self.starts)[self.atom]

    def span(self, atom: int) -> slice:
        """The columns of one atom."""
        return slice(self.starts[atom], self.starts[atom] + self.sizes[atom])

    def per_atom(self, values: Array) -> Array:
        """Sums over the columns of each atom, which are on the first axis."""
        return values if self.is_simple else np.add.reduceat(values, self.starts)

    def largest_turn(self, change: ComplexArray) -> float:
        """About the largest angle by which a `change` in the unknowns turns a mode's vectors."""
        return float(_lengths(change[: 2 * self.dim]).max())

    def conjugated(self, array: NDArray[Scalar]) -> NDArray[Scalar]:
        """An array shaped like the unknowns, with each atom's entries from its conjugate."""
        image = array[:, self.conjugate_columns].conj()
        if self.defective:
            image[2 * self.dim : -1] = image[2 * self.dim + self.conjugate_columns]
        return image

    def admissible(self, change: ComplexArray, *, basis_changes: bool = False) -> ComplexArray:
        """The part of a `change` in the unknowns that keeps the structure."""
        change = change.copy() if self.partners is None else (change + self.conjugated(change)) / 2
        right, left, core, _ = split_unknowns(change)
        core[~(self.staircase | (basis_changes & self.staircase.T))] = 0
        if self.free_dim is not None:
            right[self.free_dim :] = left[self.free_dim :] = 0
        return change


def kernel_steps(blocks: Sequence[int]) -> list[int]:
    """By how much the kernel grows with each power of a nilpotent map with these Jordan blocks."""
    return [sum(size > power for size in blocks) for power in range(blocks[0])]


def split_unknowns(
    array: ComplexArray,
) -> tuple[ComplexArray, ComplexArray, ComplexArray, ComplexArray]:
    """Views of F, H, K and λ in an array of unknowns, or of changes in them."""
    dim = (len(array) - array.shape[1] - 1) // 2
    return array[:dim], array[dim : 2 * dim], array[2 * dim : -1], array[-1]


@final
@frozen(eq=False)
class Modes:
    """Values of the unknowns."""

    layout: Layout
    array: ComplexArray

    @staticmethod
    def of(table: Atoms, partners: IntArray | None = None) -> "Modes":
        """The atoms of a table in Euclidean coordinates, exactly as they are."""
        right, left = table.right, table.directions.left
        assert isinstance(right.space, CoordinateSpace)
        layout = Layout(right.space, table.jordan_blocks, partners, columns=table.columns)
        array = np.zeros((2 * len(right.array) + len(right) + 1, len(right)), complex)
        f, h, k, eigenvalues = split_unknowns(array)
        f[:], h[:], eigenvalues[layout.starts] = right.array, left.array, table.eigenvalues
        for atom, core in table.nilpotents.items():
            k[layout.span(atom), layout.span(atom)] = core * table.norms[atom] / np.sqrt(len(core))
        return Modes(layout, array)

    @property
    def eigenvalues(self) -> ComplexArray:
        """λ for each atom."""
        return split_unknowns(self.array)[3][self.layout.starts]

    @property
    def lone_eigenvalues(self) -> ComplexArray:
        """λ for each atom that is not one of a conjugate pair."""
        partners, values = self.layout.partners, self.eigenvalues
        return values if partners is None else values[partners == np.arange(len(values))]

    @cached_property
    def shapes(self) -> Shapes:
        """The projectors and nilpotent parts, in the form in which they are compared."""
        layout, (right, left, core, _) = self.layout, split_unknowns(self.array)
        stack = MapStack(Vectors(layout.space, right), Vectors(layout.space, left), layout.sizes)
        if not core.any():
            return Shapes(stack)
        blocks = {atom: core[layout.span(atom), layout.span(atom)] for atom in layout.repeated}
        cores = tuple((atom, self.core_scales[atom] * k) for atom, k in blocks.items() if k.any())
        return Shapes(stack, cores, Vectors(layout.space, left @ core.conj().T))

    @cached_property
    def core_scales(self) -> Array:
        """For each atom, tr(Hᴴ F) / √m: the factor that turns its K into the n of N = F n Gᴴ."""
        layout, (right, left, _, _) = self.layout, split_unknowns(self.array)
        return layout.per_atom(np.einsum("ij,ij->j", left.conj(), right)) / np.sqrt(layout.sizes)

    def to_atoms(self) -> Atoms:
        """The atoms that these unknowns stand for, in their coordinates."""
        layout, (right, left, core) = self.layout, self.dual_form()
        blocks = (core[layout.span(atom), layout.span(atom)] for atom in range(len(layout.sizes)))
        return Atoms.build(
            self.eigenvalues,
            layout.sizes,
            Vectors(layout.space, right),
            Vectors(layout.space, left),
            {atom: block for atom, block in enumerate(blocks) if block.any()},
            layout.jordan_blocks,
            layout.columns,
        )

    def units(self, rate: float) -> FloatArray:
        """A column with the natural size of each row: 1 for vectors, and `rate` for K and λ."""
        sizes = np.ones((len(self.array), 1))
        sizes[2 * self.layout.dim :] = rate
        return sizes

    def dual_form(self) -> tuple[ComplexArray, ComplexArray, ComplexArray]:
        """F, G and n, with Gᴴ F = I on each atom and N = F n Gᴴ."""
        layout, (right, left, core, _) = self.layout, split_unknowns(self.array)
        pairing = layout.same_atom * (left.conj().T @ right)
        duals = left @ np.linalg.inv(pairing).conj().T
        return right, duals, np.sqrt(layout.sizes)[layout.atom] * (core @ pairing)

    def condition_number(self) -> float:
        """The largest ‖P‖ / √m."""
        right, left, _, _ = split_unknowns(self.array)
        pairing = np.abs(np.einsum("ij,ij->j", left.conj(), right))
        return float(1 / (pairing * np.sqrt(self.layout.sizes)[self.layout.atom]).min())

    def along_structure(self, gradient: ComplexArray) -> ComplexArray:
        """The gradient in admissible changes, those of basis too, from that in all the entries."""
        if self.layout.defective:
            gradient, adjoint = gradient.copy(), split_unknowns(self.array)[2].conj().T
            on_core, below = split_unknowns(gradient)[2], self.layout.staircase.T
            on_core[below] = (on_core @ adjoint - adjoint @ on_core)[below]
        return self.layout.admissible(gradient, basis_changes=True)

    def moved(self, change: ComplexArray) -> "Modes":
        """The operator near `array + change`: its left vectors give way to meet the constraint."""
        layout, array = self.layout, self.array + change
        right, left, core, _ = split_unknowns(array)
        if layout.defective:
            basis = np.eye(len(core)) + layout.staircase.T * core
            right[:], left[:] = right @ basis, left @ np.linalg.inv(basis).conj().T
            core *= layout.staircase
        pairing = right.conj().T @ left
        scales = (layout.per_atom(pairing.diagonal()) / layout.sizes)[layout.atom]
        left[:] = left @ (np.linalg.inv(pairing) * scales)
        if layout.is_simple:
            right /= _lengths(right)
        else:
            # A triangular change of basis keeps the staircase, and is continuous.
            factor = scipy.linalg.cholesky(layout.same_atom * (right.conj().T @ right))
            inverse = np.linalg.inv(factor)
            right[:], left[:] = right @ inverse, left @ factor.conj().T
            core[:] = layout.staircase * (factor @ core @ inverse)
        norms = np.sqrt(layout.per_atom(_lengths(left) ** 2))[layout.atom]
        left /= norms
        core *= norms
        if layout.partners is None:
            return Modes(layout, array)
        symmetric = layout.admissible(array)
        symmetric[-1] = array[-1]  # a negative multiplier is not its own conjugate in λ
        return Modes(layout, symmetric)


def _lengths(columns: ComplexArray) -> FloatArray:
    return np.asarray(np.linalg.norm(columns, axis=0))


@final
class Tangent:
    """The changes that keep the constraint to first order, under a weighted norm.

    Finding the nearest one is a Sylvester equation for the Lagrange multipliers M,

        Hᴴ H M / c_F + M Fᴴ F / c_H = defect − Δ,

    where Δ is the free multiple of the identity on each atom, and M has no trace there.

    Parameters
    ----------
    modes
        Where the changes start.
    weights
        Positive, with the shape of the unknowns, and equal down each column of F and of H.
    """

    def __init__(self, modes: Modes, weights: FloatArray) -> None:
        self._layout, self._weights = modes.layout, weights
        self._right, self._left, _, _ = split_unknowns(modes.array)
        self._right_weights, self._left_weights = weights[0], weights[len(self._right)]
        sides = (self._left, self._left_weights), (self._right, self._right_weights)
        roots = np.sqrt([side_weights for _, side_weights in sides])
        grams = np.array([vectors.conj().T @ vectors for vectors, _ in sides])
        values, bases = np.linalg.eigh(roots[:, :, None] * grams * roots[:, None, :])
        self._rows, self._columns = roots[:, :, None] * bases
        sums = values[0, :, None] + values[1]
        self._divisors = np.maximum(sums, 1e-16 * sums.max()).ravel()
        identities = self._rows.conj()[:, :, None] * self._columns[:, None, :]
        self._free = self._layout.per_atom(identities).reshape(len(self._layout.sizes), -1)
        self._traces = self._free.conj() / self._divisors
        self._inverse = np.linalg.inv(self._traces @ self._free.T)

    def nearest(self, change: ComplexArray) -> ComplexArray:
        """The tangent change that is nearest to `change`."""
        tangent = change.copy()
        right, left, _, _ = split_unknowns(tangent)
        defect = self._left.conj().T @ right + left.conj().T @ self._right
        rotated = (self._rows.conj().T @ defect @ self._columns).ravel()
        rotated -= self._inverse @ (self._traces @ rotated) @ self._free
        solution = (rotated / self._divisors).reshape(defect.shape)
        multipliers = self._rows @ solution @ self._columns.conj().T
        right -= self._left @ (multipliers / self._right_weights)
        left -= self._right @ (multipliers.conj().T / self._left_weights)
        return tangent
