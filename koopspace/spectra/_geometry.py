"""Angles and gaps between all the atoms of two sides, each computed on first use."""

from collections.abc import Callable
from functools import cached_property
from typing import Final, Literal, Protocol, TypeAlias, final

import numpy as np
from attrs import field, frozen

from koopspace._checks import largest
from koopspace._frozen import read_only
from koopspace.spaces import Vectors
from koopspace.spectra._jordan import scaled_exponential
from koopspace.spectra._stack import (
    CANCELLATION,
    MapStack,
    block_sums,
    cross_gram,
    cross_grams,
    distances,
    refine,
)
from koopspace.typing import Array, FloatArray, IntArray

_NEARLY_ONE = 1 - CANCELLATION / 2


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


class Geometry(Protocol):
    """What `AtomPairs` knows about projectors and nilpotent parts."""

    def __getitem__(self, quantity: Quantity, /) -> FloatArray:
        """One quantity for all the pairs."""

    @property
    def has_nilpotents(self) -> bool:
        """False if every `nilpotent_gap` is sure to be zero."""


@final
@frozen(eq=False)
class LazyGeometry:
    """A `Geometry` whose quantities `compute` gives, each on first use."""

    compute: Callable[[Quantity], FloatArray]
    has_nilpotents: bool
    _known: dict[Quantity, FloatArray] = field(factory=dict, init=False)

    def __getitem__(self, quantity: Quantity, /) -> FloatArray:
        if quantity not in self._known:
            self._known[quantity] = read_only(self.compute(quantity))
        return self._known[quantity]


def _of_equal_shapes(quantity: Quantity) -> FloatArray:
    return np.ones(1) if quantity.endswith("cosine") else np.zeros(1)


EQUAL_SHAPES: Final[Geometry] = LazyGeometry(_of_equal_shapes, has_nilpotents=False)
"""The `Geometry` of atoms that differ in their eigenvalues alone."""


@final
@frozen(eq=False)
class ShapeGeometry:
    """The `Geometry` between two sets of shapes, in arrays of shape (source atoms, target atoms).

    `with_conjugates` gives each array a first axis: the source atoms, then their conjugates.
    """

    source: Shapes
    target: Shapes
    with_conjugates: bool = False

    def __getitem__(self, quantity: Quantity, /) -> FloatArray:
        values: FloatArray = getattr(self, quantity)
        return values

    @property
    def has_nilpotents(self) -> bool:
        """Whether either side has an N that is not zero."""
        return self.source.nilpotent_left is not None or self.target.nilpotent_left is not None

    @cached_property
    def cosine(self) -> FloatArray:
        """See `AtomPairs.cosine`."""
        overlap, near, sines = self._overlap
        if near:
            overlap = overlap.copy()
            overlap[near] = np.sqrt(1 - sines**2)
        return read_only(overlap)

    @cached_property
    def sine(self) -> FloatArray:
        """See `AtomPairs.sine`."""
        overlap, near, sines = self._overlap
        squares = np.square(overlap)
        np.subtract(1, squares, out=squares)
        if near:
            squares[near] = sines**2
        return read_only(np.sqrt(squares, out=squares))

    @cached_property
    def right_cosine(self) -> FloatArray:
        """See `AtomPairs.right_cosine`."""
        return self._one_sided(self.grams[0])

    @cached_property
    def left_cosine(self) -> FloatArray:
        """See `AtomPairs.left_cosine`."""
        if self._is_simple:
            return self._one_sided(self.grams[1])
        bases = self.source.left_bases, self.target.left_bases
        return self._one_sided(cross_gram(*bases, with_conjugates=self.with_conjugates))

    @cached_property
    def nilpotent_gap(self) -> FloatArray:
        """See `AtomPairs.nilpotent_gap`."""
        if not self.has_nilpotents:
            return np.broadcast_to(0.0, (len(self.source), len(self.target)))
        source, target = self.source.nilpotents, self.target.nilpotents
        left = cross_gram(source.left, target.left, with_conjugates=self.with_conjugates)
        return read_only(distances(source, target, (self.grams[0], left)))

    @property
    def _is_simple(self) -> bool:
        return self.source.projectors.is_rank_one and self.target.projectors.is_rank_one

    @cached_property
    def grams(self) -> tuple[Array, Array]:
        """The inner products between the right vectors of the two `lines`, and the left ones."""
        return cross_grams(
            self.source.lines, self.target.lines, with_conjugates=self.with_conjugates
        )

    @cached_property
    def _overlap(self) -> tuple[FloatArray, tuple[IntArray, ...], FloatArray]:
        """|⟨S, S'⟩| for unit shapes, the places where it is nearly 1, and the sines there."""
        source, target = self.source.lines, self.target.lines
        right, left = self.grams
        # One entry has the same modulus with or without the conjugate.
        products = (
            right * left if self._is_simple else block_sums(right * left.conj(), source, target)
        )
        overlap: FloatArray = np.abs(products)
        if largest(overlap) < _NEARLY_ONE:
            return overlap, (), overlap
        near = np.unravel_index(np.flatnonzero(overlap >= _NEARLY_ONE), overlap.shape)
        # 1 − cos² cannot resolve angles below about 1e-8.
        estimates = np.sqrt(np.maximum(1 - overlap[near] ** 2, 0))
        return overlap, near, refine(source, target, near, estimates, to_line=True)

    def _one_sided(self, gram: Array) -> FloatArray:
        source, target = self.source.projectors, self.target.projectors
        cosine: FloatArray = np.abs(gram)
        if not self._is_simple:
            squares = block_sums(cosine**2, source, target).real
            cosine = np.sqrt(squares / np.sqrt(np.outer(source.ranks, target.ranks)))
        _, near, sines = self._overlap
        if near:
            cosine[near] = np.where(sines == 0, 1, cosine[near])
        return read_only(np.minimum(cosine, 1, out=cosine))
