"""Two spaces side by side, and the maps that act on each separately."""

from collections.abc import Iterable
from itertools import count

import numpy as np
import scipy.linalg

from koopspace.errors import SizeLimitError, SpaceMismatchError
from koopspace.spaces._coordinates import CoordinateSpace
from koopspace.spaces._factors import MAX_DENSE_DIM, Factors
from koopspace.spaces._kernel import DirectSumKernel
from koopspace.spaces._kernel_space import KernelSpace
from koopspace.spaces._vectors import Space, Vectors
from koopspace.typing import Array


def direct_sum(first: Factors, second: Factors) -> Factors:
    """The map that acts as `first` on its space and as `second` on its own."""
    space = _sum_of_spaces(first.space, second.space, first.right.input_dim)
    return Factors(
        _side_by_side(space, first.right, second.right),
        scipy.linalg.block_diag(first.core, second.core),
        _side_by_side(space, first.left, second.left),
    )


def _sum_of_spaces(one: Space, other: Space, first_inputs: int) -> Space:
    if isinstance(one, CoordinateSpace) and isinstance(other, CoordinateSpace):
        return _sum_of_coordinates(one, other)
    if isinstance(one, KernelSpace) and isinstance(other, KernelSpace):
        domain = None
        if one.domain or other.domain:
            domain = _sum_of_coordinates(*(s.domain or CoordinateSpace(1) for s in (one, other)))
        kernel = DirectSumKernel(one.kernel, other.kernel, first_inputs)
        names = _told_apart([*(one.names or ()), *(other.names or ())])
        return KernelSpace(kernel, domain=domain, names=names or None)
    raise SpaceMismatchError(
        f"a direct sum needs two spaces of one kind, got {one!r} and {other!r}: "
        "fit with Nyström features to turn a kernel into coordinates"
    )


def _sum_of_coordinates(*parts: CoordinateSpace) -> CoordinateSpace:
    dim = sum(part.dim for part in parts)
    grams = [np.ones(part.dim) if part.gram is None else part.gram for part in parts]
    if all(gram.ndim == 1 for gram in grams):
        gram: Array = np.concatenate(grams)
    elif dim > MAX_DENSE_DIM:
        raise SizeLimitError(
            f"this direct sum needs a dense inner product of dimension {dim:,}, above "
            f"{MAX_DENSE_DIM:,}: build both operators in orthonormal coordinates"
        )
    else:
        gram = scipy.linalg.block_diag(*(np.diag(g) if g.ndim == 1 else g for g in grams))
    has_meaning = any(part.features or part.summands for part in parts)
    if has_meaning:
        return CoordinateSpace(dim, gram, summands=parts)
    if not any(part.names for part in parts):
        return CoordinateSpace(dim, gram)
    names = (name for part in parts for name in part.names or map(str, range(part.dim)))
    return CoordinateSpace(dim, gram, names=_told_apart(names))


def _told_apart(names: Iterable[str]) -> tuple[str, ...]:
    """With a prime on each repeat. Without names, channels in two orders would pass for one."""
    distinct: dict[str, None] = {}
    for name in names:
        primed = (name + "′" * primes for primes in count())
        distinct[next(each for each in primed if each not in distinct)] = None
    return tuple(distinct)


def _side_by_side(space: Space, first: Vectors, second: Vectors) -> Vectors:
    array = scipy.linalg.block_diag(first.array, second.array)
    if not isinstance(space, KernelSpace):
        return Vectors(space, array)
    points = space.points_of(first), space.points_of(second)
    tags = np.repeat([0.0, 1.0], [len(side) for side in points])
    return Vectors(space, array, np.column_stack([tags, scipy.linalg.block_diag(*points)]))
