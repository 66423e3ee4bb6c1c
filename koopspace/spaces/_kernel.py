"""The extension point for kernels, and checked values of a kernel that may be a user's own."""

import math
from abc import ABC, abstractmethod
from typing import Final, final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._linalg import PivotedCholesky
from koopspace.errors import InvalidValueError
from koopspace.typing import FloatArray

_DIAGONAL_BLOCK = 64


class Kernel(ABC):
    """A real positive-definite kernel k(x, y) on points of ℝᵈ.

    A custom kernel writes `__call__`. Kernel spaces are equal when their kernels are, so make the
    class a frozen dataclass or attrs class.

    Examples
    --------
    >>> class Cauchy(ks.Kernel):
    ...     def __call__(self, x, y):
    ...         return 1 / (1 + ((x[:, None] - y) ** 2).sum(axis=2))
    >>> ks.KernelSpace(Cauchy()).vectors([1, -1], points=[0, 1]).norms()
    array([1.])
    """

    __slots__ = ()

    @abstractmethod
    def __call__(self, x: FloatArray, y: FloatArray, /) -> FloatArray:
        """The (n, m) matrix of k(xᵢ, yⱼ), for points in the rows of (n, d) `x` and (m, d) `y`."""

    def dimension(self, inputs: int) -> int | None:
        """The dimension of its space on points of `inputs` coordinates, or None if infinite."""
        return None

    @property
    def treats_coordinates_alike(self) -> bool:
        """Whether k(x, y) stays the same when the coordinates of both points change places.

        Operators on the same named channels in two orders can then be compared.
        """
        return False


check_kernel: Final[check.Check[None]] = check.instance(Kernel, "GaussianKernel(1.0)")


@final
@frozen
class DirectSumKernel(Kernel):
    """The kernel of H₁ ⊕ H₂, on the disjoint union of the two domains.

    A point is (0, x, 0…) in the first domain and (1, 0…, y) in the second, where x has `split`
    coordinates.
    """

    first: Kernel
    second: Kernel
    split: int

    def __call__(self, x: FloatArray, y: FloatArray, /) -> FloatArray:
        gram = np.zeros((len(x), len(y)))
        parts = (self.first, slice(1, 1 + self.split)), (self.second, slice(1 + self.split, None))
        for tag, (kernel, columns) in enumerate(parts):
            rows, others = x[:, 0] == tag, y[:, 0] == tag
            if rows.any() and others.any():
                gram[np.ix_(rows, others)] = kernel(x[rows, columns], y[others, columns])
        return gram


def gram_matrix(kernel: Kernel, x: FloatArray, y: FloatArray) -> FloatArray:
    """The finite (n, m) matrix of k(xᵢ, yⱼ)."""
    gram = np.asarray(kernel(x, y), float)
    if gram.shape != (len(x), len(y)) or not math.isfinite(gram.sum()):
        raise InvalidValueError(
            f"kernel {kernel!r} must return a finite ({len(x)}, {len(y)}) matrix here, got shape "
            f"{gram.shape} with sum {gram.sum()}: check the kernel, or rescale the data"
        )
    return gram


def _gram_diagonal(kernel: Kernel, points: FloatArray) -> FloatArray:
    """k(x, x) for each point, in time and memory proportional to their number."""
    blocks = np.array_split(points, math.ceil(len(points) / _DIAGONAL_BLOCK))
    return np.concatenate([gram_matrix(kernel, block, block).diagonal() for block in blocks])


def gram_cholesky(kernel: Kernel, points: FloatArray, capacity: int) -> PivotedCholesky:
    """A factorisation of the Gram matrix of `points`, with room for `capacity` pivots."""
    return PivotedCholesky(
        _gram_diagonal(kernel, points),
        lambda rows, columns: gram_matrix(kernel, points[rows], points[columns]),
        capacity,
    )
