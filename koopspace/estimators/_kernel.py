"""Low-rank regression in a reproducing-kernel Hilbert space.

A Gram matrix of low numerical rank is factored, which gives the points coordinates, and the
result is expanded on the pivots alone. Any other is solved in its dual form.
"""

import math
from collections.abc import Callable

import attrs
import numpy as np
import scipy.linalg
from scipy.linalg.blas import dsymv, dtrsv
from scipy.linalg.lapack import dpotrf

from koopspace._checks import EPS
from koopspace._linalg import PivotedCholesky
from koopspace.data import real_rows
from koopspace.errors import InvalidValueError
from koopspace.estimators import _leading, _linear
from koopspace.estimators._linear import WEAKEST, Regression
from koopspace.estimators._transitions import Transitions
from koopspace.kernels import LinearKernel
from koopspace.spaces import Kernel, KernelSpace, Vectors, gram_cholesky, gram_matrix
from koopspace.typing import Array, FloatArray, IntArray

_CANDIDATES = 64
# Factoring pays up to this many pivots, or a quarter of the points if that is more.
_PIVOTS = 400
# Modes are sought in the span of samples that leave this share of the squared length of the rest.
_SPANNED_WITHIN = 1e-10


def solve(
    transitions: Transitions, space: KernelSpace, problem: Regression
) -> tuple[Vectors, Vectors]:
    """The factors of T f = right ⟨left, f⟩, on one set of points."""
    if isinstance(space.kernel, LinearKernel):
        return linear_functions(space, *_linear.solve(transitions, problem))
    return _halves(space, *_on_samples(transitions, space.kernel, problem))


def linear_functions(space: KernelSpace, right: Array, left: Array) -> tuple[Vectors, Vectors]:
    """The functions a · x = k(a, x). A Gram matrix would lose an offset's digits twice over."""
    points = real_rows(np.hstack([right, left]).T, "a kernel's points")
    return _halves(space, np.eye(len(points)), points)


def coordinates(
    transitions: Transitions, space: KernelSpace
) -> tuple[list[Array], Callable[[Array, Array], tuple[Vectors, Vectors]]]:
    """Each trial in orthonormal coordinates of the span of some samples, and the way back."""
    rows, ends = transitions.stacked()
    points = real_rows(rows, "a kernel's points")
    cholesky = _factored(
        space.kernel, points, _PIVOTS, _SPANNED_WITHIN, lambda taken, _: taken >= _PIVOTS
    )[0]
    factor, pivots = cholesky.factor, cholesky.pivots

    def lift(right: Array, left: Array) -> tuple[Vectors, Vectors]:
        both = scipy.linalg.solve_triangular(factor[:, pivots], np.hstack([right, left]))
        return _halves(space, both, points[pivots])

    return list(np.split(np.ascontiguousarray(factor.T), ends[:-1])), lift


def _halves(space: KernelSpace, both: Array, points: FloatArray) -> tuple[Vectors, Vectors]:
    vectors, rank = space.vectors(both, points), both.shape[1] // 2
    return vectors.take(slice(rank)), vectors.take(slice(rank, None))


def _on_samples(
    transitions: Transitions, kernel: Kernel, problem: Regression
) -> tuple[Array, FloatArray]:
    """The coefficients of both factors, side by side, and the samples that they weight."""
    rows, ends = transitions.stacked()
    points, lag = real_rows(rows, "a kernel's points"), transitions.lag
    few = max(_PIVOTS, 4 * problem.rank)
    limit = len(points) if transitions.count <= few else max(few, len(points) // 4)
    if (factored := _pivoted_cholesky(kernel, points, limit)) is not None:
        coordinates, kept = factored
        rounding = max(transitions.recording.precision, math.sqrt(len(points) * EPS))
        factors = _linear.solve(
            Transitions.between(np.split(coordinates, ends[:-1]), lag),
            attrs.evolve(problem, rounding=rounding),
        )
        both = scipy.linalg.solve_triangular(coordinates[kept].T, np.hstack(factors))
    else:
        # The points that start a transition go first, so that their Gram matrix is one block.
        is_start = np.ones(len(points), bool)
        is_start[np.array(ends)[:, None] - 1 - np.arange(lag)] = False
        kept = np.argsort(~is_start, kind="stable")
        successors = np.argsort(kept)[kept[: transitions.count] + lag]
        both = np.hstack(_dual(kernel, points[kept], successors, problem))
    return both, points[kept]


def _indefinite(kernel: Kernel) -> InvalidValueError:
    return InvalidValueError(
        f"kernel {kernel!r} is not positive definite on these points, or is zero on all of them: "
        "choose another kernel"
    )


def _pivoted_cholesky(
    kernel: Kernel, points: FloatArray, limit: int
) -> tuple[FloatArray, IntArray] | None:
    """F with F Fᵀ = the Gram matrix to rounding, and the pivots, whose rows of F are triangular.

    Only the pivots' columns of the Gram matrix are evaluated. None means that it would take
    more than `limit` pivots.
    """
    size = len(points)

    # Give up early if the digits gained so far fall well behind the pivots spent.
    def is_hopeless(taken: int, progress: float) -> bool:
        return limit < size and taken >= limit * min(1, progress + 0.25)

    cholesky, is_complete = _factored(kernel, points, limit, size * EPS, is_hopeless)
    return (np.ascontiguousarray(cholesky.factor.T), cholesky.pivots) if is_complete else None


def _factored(
    kernel: Kernel,
    points: FloatArray,
    limit: int,
    within: float,
    gives_up: Callable[[int, float], bool],
) -> tuple[PivotedCholesky, bool]:
    """The Gram matrix, factored `within` a share of its diagonal, and whether it got that far.

    `gives_up` takes the pivots so far and the share of the digits gained, and is true by `limit`.
    """
    size = len(points)
    cholesky = gram_cholesky(kernel, points, min(size, limit) + _CANDIDATES)
    residuals = cholesky.residuals
    scale = residuals.max()
    tolerance = within * scale
    # Neighbours in time are nearly dependent, so each stretch of time offers one candidate.
    grid = np.arange(_CANDIDATES * math.ceil(size / _CANDIDATES)).reshape(_CANDIDATES, -1)
    grid = np.minimum(grid, size - 1)
    while (largest := residuals.max()) > max(tolerance, 0):
        if gives_up(len(cholesky.pivots), math.log(largest / scale) / math.log(within)):
            break
        offered = np.unique(grid[np.arange(_CANDIDATES), residuals[grid].argmax(axis=1)])
        # A pivot far below the largest residual would magnify rounding errors.
        cholesky.extend(offered, floor=max(tolerance, largest / 20))
    if not len(cholesky.pivots) or residuals.min() < -1e-6 * scale:
        raise _indefinite(kernel)
    return cholesky, bool(largest <= tolerance)


def _dual(
    kernel: Kernel, points: FloatArray, successors: IntArray, problem: Regression
) -> tuple[Array, Array]:
    """Both factors as coefficients on `points`, where point i goes to point `successors[i]`."""
    count, gram = len(successors), gram_matrix(kernel, points, points).T
    block = gram[:count, :count]
    trace = block.trace() - problem.center * block.sum() / count
    ridge = problem.shrinkage * trace

    def centred(values: Array) -> Array:
        return values - values.mean(axis=0) if problem.center else values

    def expansion(coefficients: Array, on: IntArray | slice) -> Array:
        full = np.zeros((len(points), *coefficients.shape[1:]))
        full[on] = coefficients
        return full

    def covariance(coefficients: Array, on: IntArray | slice) -> Array:
        """The product with the centred Gram matrix of the points `on`, over its trace."""
        return centred(dsymv(1 / trace, gram, expansion(centred(coefficients), on))[on])

    if problem.principal:
        strengths, right = _leading.by_products(
            lambda weights: covariance(weights, slice(count)), count, problem.rank, gram.dtype
        )
    else:
        shift = max(ridge, count * EPS * block.trace())
        root = np.array(block, order="F")
        root[np.diag_indices(count)] += shift
        root, failed = dpotrf(root, lower=True, clean=False, overwrite_a=True)
        if failed:
            raise _indefinite(kernel)

        def inverse(target: Array) -> Array:
            return np.asarray(dtrsv(root, dtrsv(root, target, lower=1), lower=1, trans=1))

        of_ones = inverse(np.ones(count))

        def regress(target: Array) -> Array:
            """The weights of a ridge regression. An intercept stands in for centring the matrix."""
            weights = inverse(target)
            intercept = problem.center * weights.sum() / of_ones.sum()
            return np.asarray(weights - intercept * of_ones)

        strengths, targets = _leading.by_products(
            lambda y: covariance(y - shift * regress(y), successors),
            count,
            problem.rank,
            gram.dtype,
            hermitian=False,
        )
        right = np.column_stack([regress(target) for target in targets.T])
    weights = centred(right[:, strengths > WEAKEST * strengths[0]])
    scores = centred(block @ weights)
    lengths = np.linalg.norm(scores, axis=0)
    weights, scores = weights / lengths, scores / lengths
    normal = scores.T @ (scores + ridge * weights)
    left = np.linalg.solve(normal, scores.T).T
    return expansion(weights, slice(count)), expansion(left, successors)
