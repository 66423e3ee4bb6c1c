"""Small pieces of linear algebra that several packages share."""

from collections.abc import Callable
from typing import final

import numpy as np
import scipy.linalg

from koopspace.errors import InvalidValueError
from koopspace.typing import Array, BoolArray, FloatArray, IntArray

REAL_WITHIN = 1e-12
"""The share of an array that may be imaginary by rounding, times a modest condition number."""


@final
class PivotedCholesky:
    """F with Fᵀ F ≈ G, for a positive semi-definite (n, n) matrix G that is read a row at a time.

    The caller chooses the pivots. F reproduces the rows and columns of G at those exactly.

    Parameters
    ----------
    diagonal
        The diagonal of G.
    entries
        Takes positions of rows, and positions or a slice of columns, and gives that block of G.
    capacity
        The most pivots that will be taken.

    Attributes
    ----------
    residuals
        The diagonal of G − Fᵀ F: how much of each column the pivots fail to represent. It is
        updated in place.
    pivots
        The positions taken so far, in order.
    """

    def __init__(
        self,
        diagonal: FloatArray,
        entries: Callable[[IntArray, IntArray | slice], FloatArray],
        capacity: int,
    ) -> None:
        self.residuals: FloatArray = diagonal.copy()
        self.pivots: IntArray = np.empty(0, np.intp)
        self._entries, self._rows = entries, np.empty((capacity, len(diagonal)))

    @property
    def factor(self) -> FloatArray:
        """F, with a row for each pivot. Its columns at the pivots are upper triangular."""
        return self._rows[: len(self.pivots)]

    def extend(self, candidates: IntArray, *, floor: float) -> FloatArray:
        """Take distinct `candidates` as pivots, largest residual first, and give F's new rows.

        The first is always taken, and the others while their residuals stay above `floor`.
        Offering many at once turns the updates into matrix products.
        """
        known = self.factor
        shared = known[:, candidates]
        block = self._entries(candidates, candidates) - shared.T @ shared
        np.fill_diagonal(block, self.residuals[candidates])
        root, order, taken, _ = scipy.linalg.lapack.dpstrf(block, tol=floor, lower=True)
        order = order[:taken] - 1
        remainder = self._entries(candidates[order], slice(None)) - shared[:, order].T @ known
        # Solving from the right works on the transpose in place, and so copies nothing.
        rows: FloatArray = scipy.linalg.blas.dtrsm(
            1.0, root[:taken, :taken], remainder.T, side=1, lower=1, trans_a=1, overwrite_b=True
        ).T
        self._rows[len(known) : len(known) + taken] = rows
        self.pivots = np.append(self.pivots, candidates[order])
        self.residuals -= np.einsum("ij,ij->j", rows, rows)
        self.residuals[self.pivots] = 0
        return rows


def real_basis(columns: Array) -> tuple[FloatArray, float]:
    """As many real orthonormal vectors as `columns`, with the span that is nearest to theirs.

    The second result is the relative size of what that span leaves out. It is rounding if the span
    of `columns` is closed under conjugation.
    """
    parts = np.hstack([columns.real, columns.imag]) if columns.dtype.kind == "c" else columns
    basis, lengths, _ = np.linalg.svd(parts, full_matrices=False)
    count = columns.shape[1]
    misfit = lengths[count] / (lengths[0] or 1) if len(lengths) > count else 0.0
    return np.ascontiguousarray(basis[:, :count], float), float(misfit)


def real_form(matrix: Array | complex) -> FloatArray:
    """Multiplication by a complex matrix or number, on real parts stacked over imaginary ones."""
    return np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])


def least_norm_weights(columns: FloatArray) -> FloatArray:
    """The weights w, non-negative and summing to 1, that minimise ‖columns · w‖."""
    from scipy.optimize import nnls

    # With a row of ones beneath, non-negative least squares finds them up to a factor.
    matrix, target = np.ones((len(columns) + 1, columns.shape[1])), np.zeros(len(columns) + 1)
    matrix[:-1], target[-1] = columns / (np.abs(columns).max() or 1.0), 1
    solution = nnls(matrix, target, maxiter=100 * columns.shape[1])[0]
    return np.asarray(solution / solution.sum())


def slowest_first(eigenvalues: Array) -> IntArray:
    """The order by decay rate and then frequency, with the upper of two conjugates first."""
    return np.lexsort((-eigenvalues.imag, np.abs(eigenvalues.imag), -eigenvalues.real))


def components(linked: BoolArray) -> IntArray:
    """For each node of the graph with these links, the lowest node that it is connected to."""
    # SciPy's connected_components is seven times slower on the few eigenvalues of a usual system.
    linked, labels = linked | linked.T, np.arange(len(linked))
    while True:
        lowest = np.where(linked, labels, labels[:, None]).min(axis=1, initial=len(labels))
        if (lowest == labels).all():
            return labels
        np.minimum.at(lowest, labels, lowest.copy())
        labels = lowest[lowest]


def exponential(generator: Array, time: float) -> Array:
    """exp(generator · time), or an error if that is past floating point."""
    with np.errstate(over="ignore", invalid="ignore"):
        if is_diagonal(generator):
            result: Array = np.diag(np.exp(generator.diagonal() * time))
        else:
            result = scipy.linalg.expm(generator * time)
    if not np.isfinite(result).all():
        raise InvalidValueError(
            f"the system grows past floating point in {time:g} s: use a shorter time or dt"
        )
    return result


def real_if_close(matrix: Array) -> Array:
    """The real part of `matrix`, if its imaginary part is only rounding."""
    size = np.abs(matrix).max(initial=0)
    return matrix.real.copy() if (np.abs(matrix.imag) <= REAL_WITHIN * size).all() else matrix


def frobenius_norm(matrix: Array) -> float:
    """The root of the sum of squares. Unlike NumPy's, it neither overflows nor underflows."""
    return float(scipy.linalg.norm(matrix.ravel(), check_finite=False))


def is_diagonal(matrix: Array) -> bool:
    """Whether every entry off the diagonal is zero."""
    return bool(np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()))
