"""Many low-rank maps side by side, compared in the Hilbert–Schmidt inner product.

Projectors, nilpotent parts and whole operators are all compared here, in every kind of space.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, final

import numpy as np
from attrs import frozen

from koopspace._frozen import HoldsArrays
from koopspace.spaces import Vectors
from koopspace.typing import Array, BoolArray, FloatArray, IntArray

CANCELLATION = 1e-6
"""A squared distance this far below the squared norms has lost six digits, and is recomputed."""

FEW_ENTRIES = 2**11
"""With fewer entries than this, the time for a matrix goes on calls and not on arithmetic."""

_CHUNK_ENTRIES = 2**14


@final
@frozen(eq=False)
class MapStack(HoldsArrays):
    """Maps Fⱼ Hⱼᴴ, where Fⱼ is the next `ranks[j]` vectors of `right`, and is orthonormal."""

    right: Vectors
    left: Vectors
    ranks: IntArray

    @staticmethod
    def concatenate(stacks: "Sequence[MapStack]") -> "MapStack":
        """The maps of all `stacks`, in order."""
        return MapStack(
            Vectors.concatenate([stack.right for stack in stacks]),
            Vectors.concatenate([stack.left for stack in stacks]),
            np.concatenate([stack.ranks for stack in stacks]),
        )

    @cached_property
    def is_rank_one(self) -> bool:
        """Whether each map is one column."""
        return len(self.ranks) == len(self.right)

    @cached_property
    def starts(self) -> IntArray:
        """The first column of each map."""
        return np.cumsum(self.ranks) - self.ranks

    @cached_property
    def norms(self) -> FloatArray:
        """The Hilbert–Schmidt norm of each map."""
        return np.hypot.reduceat(self.left.norms(), self.starts)

    def span(self, index: int) -> slice:
        """The columns of one map."""
        return slice(self.starts[index], self.starts[index] + self.ranks[index])

    def select(self, kept: BoolArray) -> "MapStack":
        """Some of the maps."""
        columns = np.repeat(kept, self.ranks)
        return MapStack(self.right.take(columns), self.left.take(columns), self.ranks[kept])


class Grams(NamedTuple):
    """The inner products between the columns of two stacks of maps."""

    right: Array
    left: Array
    terms: Array
    """right · conj(left), whose `block_sums` are the inner products between the maps."""


def cross_gram(source: Vectors, target: Vectors, *, with_conjugates: bool = False) -> Array:
    """The matrix of ⟨sourceᵢ, targetⱼ⟩; `with_conjugates` stacks it on ⟨conj sourceᵢ, targetⱼ⟩.

    Callers have already checked that the spaces agree.
    """
    if not with_conjugates:
        return source.space.inner(source, target)
    layers, scratch = np.empty((2, 2, len(source), len(target)), complex)
    _write_layers(source, target, layers, scratch)
    return np.asarray(layers)


def cross_grams(source: MapStack, target: MapStack, *, with_conjugates: bool = False) -> Grams:
    """`cross_gram` of the right vectors, and of the left ones."""
    us, vs = (source.right, source.left), (target.right, target.left)
    shape, space = (us[0].array.shape[1], vs[0].array.shape[1]), source.right.space
    if not with_conjugates and (shape[0] * shape[1] < FEW_ENTRIES or not space.has_coordinates):
        right, left = space.inner_twice(us, vs)
        return Grams(right, left, right * left.conj())
    # With one array for all three, and no temporary, each tile reuses the memory of the last.
    if with_conjugates:
        grams = Grams(*np.empty((3, 2, *shape), complex))
    else:
        grams = Grams(*np.empty((3, *shape), np.result_type(*(v.array for v in us + vs))))
    for u, v, out in zip(us, vs, grams, strict=False):
        if with_conjugates:
            _write_layers(u, v, out, scratch=grams.terms)
        else:
            np.matmul(u.array.conj().T, v.aligned(space).array, out=out)
    np.multiply(np.conjugate(grams.left, out=grams.terms), grams.right, out=grams.terms)
    return grams


def _write_layers(source: Vectors, target: Vectors, out: Array, scratch: Array) -> None:
    """Both layers come from one real product, for the price of one complex one."""
    rows, columns = as_real(source), as_real(target.aligned(source.space))
    parts = scratch.reshape(-1, len(target))
    np.matmul(rows.T, columns, out=parts.view(np.float64))
    from_real, from_imaginary = parts[0::2], parts[1::2]
    np.multiply(from_imaginary, 1j, out=from_imaginary)
    np.subtract(from_real, from_imaginary, out=out[0])
    np.add(from_real, from_imaginary, out=out[1])


def as_real(vectors: Vectors) -> FloatArray:
    """The array with each column's real part and then its imaginary part: if possible, a view."""
    return np.ascontiguousarray(vectors.array, dtype=complex).view(np.float64)


def block_sums(entries: Array, source: MapStack, target: MapStack) -> Array:
    """Reduce an array over pairs of columns to one over pairs of maps."""
    if not target.is_rank_one:
        entries = np.add.reduceat(entries, target.starts, axis=-1)
    if not source.is_rank_one:
        entries = np.add.reduceat(entries, source.starts, axis=-2)
    return entries


def distances(source: MapStack, target: MapStack, terms: Array) -> FloatArray:
    """‖A − B‖ in the Hilbert–Schmidt norm for every pair, given their `Grams.terms`."""
    size = source.norms[:, None] ** 2 + target.norms**2
    squares = size - 2 * block_sums(terms.real, source, target).real
    result: FloatArray = np.sqrt(np.abs(squares))
    near = np.nonzero(squares < CANCELLATION * size)
    result[near] = refine(source, target, near, result[near], to_line=False)
    return result


def refine(
    source: MapStack,
    target: MapStack,
    pairs: tuple[IntArray, ...],
    estimates: FloatArray,
    *,
    to_line: bool,
) -> FloatArray:
    """Recompute small `estimates` of ‖B − A‖ from residuals, which do not cancel.

    `pairs` indexes an array shaped as by `cross_gram`. With `to_line` the distance is from B to the
    line through a unit A. Identical maps come out exactly 0. A kernel expansion has no residual
    apart from its Gram matrix, so there the other estimates stand.
    """
    if source is target and (pairs[-2] == pairs[-1]).all() and not np.any(pairs[:-2]):
        return np.zeros_like(estimates)  # the diagonal of a matrix
    refined, space = estimates.copy(), source.right.space
    if target.right.space.names != space.names:
        target = MapStack(target.right.aligned(space), target.left.aligned(space), target.ranks)
    in_coordinates = space.has_coordinates
    if not (source.right.shares_points(target.right) and source.left.shares_points(target.left)):
        return refined
    for chunk in _chunks(source.ranks[pairs[-2]], target.ranks[pairs[-1]], len(source.right.array)):
        f, h = _gather(source, pairs[-2][chunk])
        f2, h2 = _gather(target, pairs[-1][chunk])
        if len(pairs) == 3:
            flip = pairs[0][chunk, None, None] == 1
            f, h = np.where(flip, f.conj(), f), np.where(flip, h.conj(), h)
        same = np.zeros(len(chunk), bool)
        if f.shape == f2.shape:
            same = (f == f2).all(axis=(1, 2)) & (h == h2).all(axis=(1, 2))
        if in_coordinates and not same.all():
            refined[chunk] = _residual_norms(f, h, f2, h2, to_line=to_line)
        refined[chunk[same]] = 0
    return refined


def _chunks(ranks: IntArray, other_ranks: IntArray, dim: int) -> Iterator[IntArray]:
    """Positions of pairs with equal shapes, few enough at a time to bound memory."""
    shapes = ranks * (other_ranks.max(initial=0) + 1) + other_ranks
    for shape in set(shapes.tolist()):
        group = np.flatnonzero(shapes == shape)
        step = max(1, _CHUNK_ENTRIES // (dim * int(ranks[group[0]] + other_ranks[group[0]])))
        yield from (group[start : start + step] for start in range(0, len(group), step))


def _gather(stack: MapStack, maps: IntArray) -> tuple[Array, Array]:
    """Both factors of maps of one rank, each (maps, rank, dim)."""
    columns = stack.starts[maps, None] + np.arange(stack.ranks[maps[0]])
    return stack.right.array.T[columns], stack.left.array.T[columns]


def _residual_norms(f: Array, h: Array, f2: Array, h2: Array, *, to_line: bool) -> FloatArray:
    """‖F₂ H₂ᴴ − c F Hᴴ‖, from its parts inside and outside the range of F. Vectors are in rows."""
    overlap = f2 @ f.conj().mT
    outside, inside = f2 - overlap @ f, overlap.conj().mT @ h2
    factor = np.sum(h.conj() * inside, axis=(1, 2), keepdims=True) if to_line else 1.0
    outside_squares = np.sum((outside.conj() @ outside.mT) * (h2 @ h2.conj().mT), axis=(1, 2))
    inside_norms = np.linalg.norm(inside - factor * h, axis=(1, 2))
    return np.asarray(np.sqrt(inside_norms**2 + np.abs(outside_squares)))
