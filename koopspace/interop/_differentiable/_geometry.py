"""The angles and gaps between two batches of spectra, with finite slopes where they are zero."""

import math
from functools import cached_property
from typing import final

import numpy as np

from koopspace._arrays import power
from koopspace._frozen import read_only
from koopspace.interop._differentiable._backend import AnyArray, Backend, adjoint, may_hold, squared
from koopspace.interop._differentiable._spectra import Spectra, orthonormal
from koopspace.spectra import AtomArray, AtomPairs, Quantity

# Results within this many rounding units of zero are zero.
_ROUNDING = 32
_ONE = read_only(np.ones(1, np.intp))


def pairs_of(backend: Backend, a: Spectra, b: Spectra, *, with_sizes: bool) -> AtomPairs:
    """Each column of `a` with each column of `b`, in arrays of shape (..., m, n).

    The built-in costs read neither multiplicities nor steps, which come only `with_sizes`.
    """

    def side(spectra: Spectra, index: tuple[object, ...]) -> AtomArray:
        if not with_sizes:
            return AtomArray(spectra.eigenvalues[index], _ONE)
        steps = None if spectra.steps is None else spectra.steps[index]
        sizes = spectra.multiplicities(backend.xp)
        return AtomArray(spectra.eigenvalues[index], sizes[index], step=steps)

    return AtomPairs(
        side(a, np.s_[..., None]), side(b, np.s_[..., None, :]), _Geometry(backend, a, b)
    )


@final
class _Geometry:
    """A `Geometry`. `AtomPairs` documents its quantities."""

    def __init__(self, backend: Backend, a: Spectra, b: Spectra) -> None:
        self.backend, self.a, self.b = backend, a, b
        batch = a.batch if a.batch == b.batch else np.broadcast_shapes(a.batch, b.batch)
        self.is_crossed = math.prod(batch) > max(math.prod(a.batch), math.prod(b.batch))

    def __getitem__(self, quantity: Quantity, /) -> AnyArray:
        return getattr(self, quantity)

    @property
    def has_nilpotents(self) -> bool:
        return self.a.core is not None or self.b.core is not None

    @property
    def sine(self) -> AnyArray:
        return self._angle[0]

    @property
    def cosine(self) -> AnyArray:
        return self._angle[1]

    @cached_property
    def right_cosine(self) -> AnyArray:
        return self._one_sided(self._right_gram)

    @cached_property
    def left_cosine(self) -> AnyArray:
        bases = (
            side.line if side.same is None else orthonormal(self.backend, side.left, side.same)[0]
            for side in (self.a, self.b)
        )
        return self._one_sided(self._gram(*bases))

    @cached_property
    def nilpotent_gap(self) -> AnyArray:
        xp, lefts, sizes = self.backend.xp, [], []
        for side in self.a, self.b:
            left = 0 * side.left if side.core is None else side.left @ adjoint(side.core)
            lefts.append(left / xp.sqrt(side.multiplicities(xp))[..., None, :])
            sizes.append(side.over_atoms(squared(lefts[-1]).sum(-2)))
        size = sizes[0][..., None] + sizes[1][..., None, :]
        squares = size - 2 * self._over_atoms((self._right_gram * self._gram(*lefts).conj()).real)
        return power(xp.where(squares <= _ROUNDING * self.backend.eps * size, 0, squares), 0.5)

    def _gram(self, source: AnyArray, target: AnyArray) -> AnyArray:
        if self.is_crossed:  # one large product, where `@` would copy the vectors for every pair
            return self.backend.xp.einsum("...di,...dj->...ij", source.conj(), target)
        return adjoint(source) @ target

    @cached_property
    def _right_gram(self) -> AnyArray:
        return self._gram(self.a.right, self.b.right)

    def _over_atoms(self, entries: AnyArray) -> AnyArray:
        """For each pair of columns, the sum of `entries` over their pair of atoms."""
        if self.a.same is not None:
            entries = self.backend.asarray(self.a.same, entries.dtype) @ entries
        if self.b.same is not None:
            entries = entries @ self.backend.asarray(self.b.same, entries.dtype)
        return entries

    @cached_property
    def _angle(self) -> tuple[AnyArray, AnyArray]:
        """The sine and the cosine."""
        backend, xp = self.backend, self.backend.xp
        left = self._gram(self.a.line, self.b.line)
        # One entry has the same modulus with or without the conjugate.
        is_simple = self.a.same is None and self.b.same is None
        cosine = abs(self._over_atoms(self._right_gram * (left if is_simple else left.conj())))
        squares = 1 - cosine * cosine
        near = squares < backend.eps**0.5
        if not may_hold(near):
            return xp.sqrt(squares), cosine
        # Here 1 − cos² θ has lost half its digits, though its derivative has not.
        known, floor = backend.constant(squares), _ROUNDING * backend.eps
        is_zero = known <= floor
        if not self.is_crossed:
            is_refined, refined = self._from_residuals(near)
            known = xp.where(is_refined, refined, known)
            is_zero = xp.where(is_refined, known <= floor**2, is_zero)
        squares = xp.where(is_zero, 0, known + backend.variation(squares))
        return power(squares, 0.5), xp.where(near, xp.sqrt(1 - squares * near), cosine)

    def _from_residuals(self, near: AnyArray) -> tuple[AnyArray, AnyArray]:
        """Where two atoms are `near` each other and no third, and sin² θ there to all its digits.

        That is what remains of the target's shape beside the source's, inside the source's range
        and outside it.
        """
        xp = self.backend.xp
        a, b = (side.mapped(self.backend.constant) for side in (self.a, self.b))
        alone = near & (near.sum(-1)[..., None] == b.multiplicities(xp)[..., None, :])
        alone = alone & (near.sum(-2)[..., None, :] == a.multiplicities(xp)[..., None])
        overlap = self.backend.constant(self._right_gram) * alone
        inside, outside = b.line @ adjoint(overlap), b.right - a.right @ overlap
        inside = inside - a.line * a.over_atoms((a.line.conj() * inside).sum(-2))[..., None, :]
        if b.same is None:
            beyond = squared(outside).sum(-2)
        else:
            terms = (adjoint(outside) @ outside) * (adjoint(b.line) @ b.line).conj()
            beyond = abs(b.over_atoms((b.same * terms.real).sum(-1)))
        return alone, a.over_atoms(squared(inside).sum(-2))[..., None] + beyond[..., None, :]

    def _one_sided(self, gram: AnyArray) -> AnyArray:
        xp = self.backend.xp
        sizes = self.a.multiplicities(xp)[..., None] * self.b.multiplicities(xp)[..., None, :]
        cosine = power(self._over_atoms(squared(gram)) / xp.sqrt(sizes), 0.5)
        return xp.where((cosine > 1) | (self.sine == 0), 1, cosine)
