"""Angles and gaps between all the atoms of two sides, each computed on first use."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Final, Literal, NamedTuple, Protocol, TypeAlias, final

import numpy as np
from attrs import frozen

from koopspace._checks import largest
from koopspace._frozen import read_only
from koopspace.spaces import Vectors
from koopspace.spectra._cosines import (
    RealParts,
    complex_squared_cosines,
    squared_cosines,
    three_parts,
)
from koopspace.spectra._jordan import scaled_exponential
from koopspace.spectra._stack import (
    CANCELLATION,
    FEW_ENTRIES,
    Grams,
    MapStack,
    block_sums,
    cross_gram,
    cross_grams,
    distances,
    refine,
)
from koopspace.typing import Array, FloatArray, IntArray

_NEARLY_ONE = 1 - CANCELLATION
# Three parts save a quarter of the products, but are a copy: longer vectors need the memory more.
_LONGEST_IN_THREE_PARTS = 1000


Quantity: TypeAlias = Literal["cosine", "sine", "right_cosine", "left_cosine", "nilpotent_gap"]
"""The members of `AtomPairs` that describe shapes. That class documents each."""


@final
@frozen(eq=False)
class Shapes:
    """Atoms without their eigenvalues.

    Attributes
    ----------
    projectors
        The unit projectors, up to a phase each.
    cores
        The position of each atom whose N is not zero, with the matrix n of N = F n Gᴴ.
    nilpotent_left
        The left vectors that give N / √m on the right vectors of `projectors`; None if all N are 0.
    """

    projectors: MapStack
    cores: tuple[tuple[int, Array], ...] = ()
    nilpotent_left: Vectors | None = None

    def __len__(self) -> int:
        return len(self.projectors.ranks)

    @cached_property
    def lines(self) -> MapStack:
        """S = exp(N) P for each atom, at unit norm. Angles are taken between these."""
        stack = self.projectors
        if not self.cores:
            return stack
        left = stack.left.array.astype(
            np.result_type(stack.left.array, *(n for _, n in self.cores))
        )
        for atom, core in self.cores:
            part = stack.left.take(stack.span(atom)) @ scaled_exponential(core).conj().T
            left[:, stack.span(atom)] = part.array / np.linalg.norm(part.norms())
        return MapStack(stack.right, stack.left.with_array(left), stack.ranks)

    @cached_property
    def nilpotents(self) -> MapStack:
        """N / √m for each atom."""
        left = self.nilpotent_left
        if left is None:
            left = self.projectors.left.with_array(np.zeros_like(self.projectors.left.array))
        return MapStack(self.projectors.right, left, self.projectors.ranks)

    @cached_property
    def left_bases(self) -> Vectors:
        """An orthonormal basis of each atom's left subspace."""
        stack = self.projectors
        bases = stack.left.array.copy()
        for span in map(stack.span, np.flatnonzero(stack.ranks > 1).tolist()):
            bases[:, span] = stack.left.take(span).qr()[0].array
        return stack.left.with_array(bases)

    @cached_property
    def real_parts(self) -> RealParts:
        """The vectors as real columns, for simple atoms in a coordinate space."""
        return RealParts.of(self.projectors)

    @cached_property
    def three_parts(self) -> FloatArray:
        """Another real form of them, for complex atoms that meet no conjugates."""
        return three_parts(self.projectors)


class Geometry(Protocol):
    """What `AtomPairs` knows about projectors and nilpotent parts."""

    def __getitem__(self, quantity: Quantity, /) -> FloatArray:
        """One quantity for all the pairs."""

    @property
    def has_nilpotents(self) -> bool:
        """False if every `nilpotent_gap` is sure to be zero."""


@frozen(eq=False)
class _OnFirstUse(ABC):
    """Computes each quantity when it is first read, and keeps it."""

    @abstractmethod
    def compute(self, quantity: Quantity) -> FloatArray:
        """One quantity for all the pairs, anew."""

    def __getitem__(self, quantity: Quantity, /) -> FloatArray:
        if quantity not in self._known:
            self._known[quantity] = read_only(self.compute(quantity))
        return self._known[quantity]

    @cached_property
    def _known(self) -> dict[Quantity, FloatArray]:
        return {}


@final
@frozen(eq=False)
class LazyGeometry(_OnFirstUse):
    """A `Geometry` whose quantities a `formula` gives."""

    formula: Callable[[Quantity], FloatArray]
    has_nilpotents: bool

    def compute(self, quantity: Quantity) -> FloatArray:
        """What the formula gives."""
        return self.formula(quantity)


def _of_equal_shapes(quantity: Quantity) -> FloatArray:
    return np.ones(1) if quantity.endswith("cosine") else np.zeros(1)


EQUAL_SHAPES: Final[Geometry] = LazyGeometry(_of_equal_shapes, has_nilpotents=False)
"""The `Geometry` of atoms that differ in their eigenvalues alone."""


class Overlap(NamedTuple):
    """Squared cosines between shapes, the places where they are nearly 1, and the sines there."""

    squares: FloatArray
    near: tuple[IntArray, ...]
    near_sines: FloatArray

    def angles(self, quantity: Quantity) -> FloatArray:
        """The "cosine" or the "sine" of every angle."""
        if quantity == "cosine":
            return np.sqrt(self.squares)
        squares = np.subtract(1.0, self.squares)
        if self.near:
            squares[self.near] = self.near_sines**2
        return np.sqrt(squares, out=squares)


def _overlap(
    squares: FloatArray,
    source: Shapes,
    target: Shapes,
    as_stacked: Callable[[tuple[IntArray, ...]], tuple[IntArray, ...]] = tuple,
) -> Overlap:
    """Correct `squares` in place. `as_stacked` turns its places into those that `refine` takes."""
    if largest(squares) < _NEARLY_ONE:
        return Overlap(squares, (), squares)
    near = np.unravel_index(np.flatnonzero(squares >= _NEARLY_ONE), squares.shape)
    # 1 − cos² cannot resolve angles below about 1e-8.
    estimates = np.sqrt(np.maximum(1 - squares[near], 0))
    sines = refine(source.lines, target.lines, as_stacked(near), estimates, to_line=True)
    squares[near] = 1 - sines**2
    return Overlap(squares, near, sines)


@final
@frozen(eq=False)
class ShapeGeometry(_OnFirstUse):
    """The `Geometry` between two sets of shapes, in arrays of shape (source atoms, target atoms).

    `with_conjugates` gives each array a first axis: the source atoms, then their conjugates.
    """

    source: Shapes
    target: Shapes
    with_conjugates: bool = False

    @property
    def has_nilpotents(self) -> bool:
        """Whether either side has an N that is not zero."""
        return self.source.nilpotent_left is not None or self.target.nilpotent_left is not None

    def compute(self, quantity: Quantity) -> FloatArray:
        """One quantity for all the pairs, anew."""
        if quantity in {"sine", "cosine"}:
            return self._overlap.angles(quantity)
        if quantity == "nilpotent_gap":
            return self._nilpotent_gap()
        if quantity == "right_cosine":
            return self._one_sided(self.grams.right)
        if self._is_simple:
            return self._one_sided(self.grams.left)
        bases = self.source.left_bases, self.target.left_bases
        return self._one_sided(cross_gram(*bases, with_conjugates=self.with_conjugates))

    def _nilpotent_gap(self) -> FloatArray:
        if not self.has_nilpotents:
            return np.broadcast_to(0.0, (len(self.source), len(self.target)))
        source, target = self.source.nilpotents, self.target.nilpotents
        left = cross_gram(source.left, target.left, with_conjugates=self.with_conjugates)
        return distances(source, target, self.grams.right * left.conj())

    @property
    def _is_simple(self) -> bool:
        return self.source.projectors.is_rank_one and self.target.projectors.is_rank_one

    @cached_property
    def grams(self) -> Grams:
        """The inner products between the right vectors of the two `lines`, and the left ones."""
        return cross_grams(
            self.source.lines, self.target.lines, with_conjugates=self.with_conjugates
        )

    @cached_property
    def _overlap(self) -> Overlap:
        moduli = np.abs(block_sums(self.grams.terms, self.source.lines, self.target.lines))
        return _overlap(np.square(moduli, out=moduli), self.source, self.target)

    def _one_sided(self, gram: Array) -> FloatArray:
        source, target = self.source.projectors, self.target.projectors
        cosine: FloatArray = np.abs(gram)
        if not self._is_simple:
            squares = block_sums(cosine**2, source, target).real
            cosine = np.sqrt(squares / np.sqrt(np.outer(source.ranks, target.ranks)))
        _, near, sines = self._overlap
        if near:
            cosine[near] = np.where(sines == 0, 1, cosine[near])
        return np.minimum(cosine, 1, out=cosine)


@final
@frozen(eq=False)
class SimpleAngles:
    """The angles between many simple atoms on the same coordinates.

    Attributes
    ----------
    source, target
        The shapes of the two sides.
    rows, columns
        The atoms of each side, counting through its shapes and then through their conjugates.
        With no conjugate, they are all the shapes in order.
    squares
        cos² θ, on the axes of `rows` and a last one for `columns`.
    """

    source: Shapes
    target: Shapes
    rows: IntArray
    columns: IntArray
    squares: FloatArray

    @staticmethod
    def suit(source: Shapes, target: Shapes) -> bool:
        """Whether these shapes, which lie in one space, are of that kind."""
        a, b = source.projectors, target.projectors
        return (
            len(a.ranks) * len(b.ranks) >= FEW_ENTRIES
            and (a.is_rank_one and b.is_rank_one)
            and (a.right.space.has_coordinates and a.right.shares_points(b.right))
        )

    @staticmethod
    def between(
        source: Shapes, target: Shapes, rows: IntArray, columns: IntArray
    ) -> "SimpleAngles":
        """The angles between shapes that they `suit`."""
        a, b = source.projectors.right, target.projectors.right
        has_conjugates = rows.size + columns.size > len(source) + len(target)
        if has_conjugates or a.is_real or b.is_real or len(a.array) > _LONGEST_IN_THREE_PARTS:
            squares = squared_cosines(source.real_parts, target.real_parts, rows.ravel(), columns)
        else:
            squares = complex_squared_cosines(source.three_parts, target.three_parts)
        return SimpleAngles(source, target, rows, columns, squares.reshape(*rows.shape, -1))

    def strip(self, span: slice) -> Overlap:
        """Those in a `span` of the last axis of `rows`."""

        def as_stacked(places: tuple[IntArray, ...]) -> tuple[IntArray, ...]:
            row_layers, rows = np.divmod(self.rows[..., span][places[:-1]], len(self.source))
            column_layers, columns = np.divmod(self.columns[places[-1]], len(self.target))
            return (row_layers + column_layers) % 2, rows, columns

        return _overlap(self.squares[..., span, :], self.source, self.target, as_stacked)
