"""Angles and gaps between all the atoms of two tables, each computed on first use."""

from functools import cached_property
from typing import Protocol, final

import numpy as np
from attrs import frozen

from koopspace._checks import largest
from koopspace._frozen import read_only
from koopspace.spectra._atoms import Atoms
from koopspace.spectra._stack import (
    CANCELLATION,
    block_sums,
    cross_gram,
    cross_grams,
    distances,
    refine,
)
from koopspace.typing import Array, FloatArray, IntArray

_NEARLY_ONE = 1 - CANCELLATION / 2


class Geometry(Protocol):
    """What `AtomPairs` knows about projectors and nilpotent parts; it documents each quantity."""

    @property
    def cosine(self) -> FloatArray: ...
    @property
    def sine(self) -> FloatArray: ...
    @property
    def right_cosine(self) -> FloatArray: ...
    @property
    def left_cosine(self) -> FloatArray: ...
    @property
    def nilpotent_gap(self) -> FloatArray: ...
    @property
    def has_nilpotents(self) -> bool: ...


@final
@frozen(eq=False)
class TableGeometry:
    """The `Geometry` of two tables, in arrays of shape (source atoms, target atoms).

    If `mirrored`, each array has a second layer in front for the conjugates of the source atoms.
    """

    source: Atoms
    target: Atoms
    mirrored: bool = False

    @property
    def has_nilpotents(self) -> bool:
        return bool(self.source.defective or self.target.defective)

    @cached_property
    def cosine(self) -> FloatArray:
        overlap, near, sines = self._overlap
        if near:
            overlap = overlap.copy()
            overlap[near] = np.sqrt(1 - sines**2)
        return read_only(overlap)

    @cached_property
    def sine(self) -> FloatArray:
        overlap, near, sines = self._overlap
        squares = np.square(overlap)
        np.subtract(1, squares, out=squares)
        if near:
            squares[near] = sines**2
        return read_only(np.sqrt(squares, out=squares))

    @cached_property
    def right_cosine(self) -> FloatArray:
        return self._one_sided(self._grams[0])

    @cached_property
    def left_cosine(self) -> FloatArray:
        if self._is_simple:
            return self._one_sided(self._grams[1])
        bases = self.source.left_bases, self.target.left_bases
        return self._one_sided(cross_gram(*bases, mirrored=self.mirrored))

    @cached_property
    def nilpotent_gap(self) -> FloatArray:
        if not self.has_nilpotents:
            return np.broadcast_to(0.0, (len(self.source), len(self.target)))
        source, target = self.source.nilpotent_maps, self.target.nilpotent_maps
        left = cross_gram(source.left, target.left, mirrored=self.mirrored)
        return read_only(distances(source, target, (self._grams[0], left)))

    @property
    def _is_simple(self) -> bool:
        return self.source.directions.is_rank_one and self.target.directions.is_rank_one

    @cached_property
    def _grams(self) -> tuple[Array, Array]:
        return cross_grams(self.source.directions, self.target.directions, mirrored=self.mirrored)

    @cached_property
    def _overlap(self) -> tuple[FloatArray, tuple[IntArray, ...], FloatArray]:
        """|⟨P, P'⟩| for unit projectors, the places where it is nearly 1, and the sines there."""
        source, target = self.source.directions, self.target.directions
        right, left = self._grams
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
        source, target = self.source.directions, self.target.directions
        cosine: FloatArray = np.abs(gram)
        if not self._is_simple:
            squares = block_sums(cosine**2, source, target).real
            cosine = np.sqrt(squares / np.sqrt(np.outer(source.ranks, target.ranks)))
        _, near, sines = self._overlap
        if near:
            cosine[near] = np.where(sines == 0, 1, cosine[near])
        return read_only(np.minimum(cosine, 1, out=cosine))
