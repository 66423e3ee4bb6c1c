"""Low-rank regression of Y on X in coordinates."""

import math
from collections.abc import Callable
from typing import TypeAlias, final

import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace._checks import EPS
from koopspace._lapack import lapack
from koopspace.errors import InvalidValueError
from koopspace.estimators import _leading
from koopspace.estimators._summaries import moments, triangular_factor
from koopspace.estimators._transitions import Transitions
from koopspace.features import Delay
from koopspace.typing import Array, FloatArray

Lift: TypeAlias = Callable[[Array], Array]

# Covariances square the condition number. They serve while every direction that is kept has at
# least this share of the variance, which leaves it seven digits.
WEAKEST = 1e-9

# Channels within this factor of the largest are taken to be rounded as it is.
_ALIKE_WITHIN = 100


@final
@frozen(kw_only=True)
class Regression:
    """What to solve for: T = A Bᴴ with at most `rank` columns.

    Attributes
    ----------
    principal
        Whether A spans the directions of most variance, and not those that predict Y best.
    shrinkage
        γ / trace(C).
    rounding
        Singular values of X below this share of its norm before centring count as zero.
    """

    rank: int
    principal: bool
    shrinkage: float
    center: bool
    rounding: float


def solve(transitions: Transitions, problem: Regression) -> tuple[Array, Array]:
    """(A, B), with the most important direction first and the columns of X A alike in size."""
    is_wide, precision = transitions.dim > transitions.rows, transitions.recording.precision
    narrow, lift = _row_space(transitions) if is_wide else (transitions, np.asarray)
    factors = None
    if min(problem.rank, narrow.dim) <= narrow.count - problem.center:
        with np.errstate(over="ignore", invalid="ignore"):
            summary = moments(narrow, center=problem.center)
        xy, mean = summary.covariance[:, -narrow.dim :], summary.mean[: narrow.dim]
        factors = from_moments(summary.xx, np.ascontiguousarray(xy), mean, problem, precision)
    if factors is None:
        x, y, norm = triangular_factor(narrow, center=problem.center)
        if precision > EPS:
            x, y = (lift(part.conj().T).conj().T for part in (x, y))
            resolved, back = _above_rounding(transitions, x, precision * norm)
            right, left = _from_factor(x @ resolved @ back, y, norm, problem)
            return resolved @ (back @ right), left
        factors = _from_factor(x, y, norm, problem)
    return (lift(factors[0]), lift(factors[1])) if is_wide else factors


def _above_rounding(transitions: Transitions, x: Array, error: float) -> tuple[Array, Array]:
    """Factors of the projection that rids X of the `error` of storing it in low precision.

    Each channel was rounded at its own size, so a large one must not drown a small one.
    """
    sizes = np.ones(transitions.dim)
    if all(isinstance(step, Delay) for step in transitions.steps):
        norms = np.sqrt(sum(np.sum(np.abs(part) ** 2, axis=0) for _, part in transitions.chunks()))
        if norms.any():
            # Channels of like size stay as they are, which keeps the projection orthogonal.
            scales = np.where(norms > 0, np.minimum(_ALIKE_WITHIN * norms / norms.max(), 1), 1)
            error *= math.hypot(*(norms / scales)) / math.hypot(*norms)
            sizes = np.resize(scales, transitions.dim)
    _, values, axes = np.linalg.svd(x / sizes, full_matrices=False)
    kept = axes[values > error]
    return (kept / sizes).conj().T, kept * sizes


def _row_space(transitions: Transitions) -> tuple[Transitions, Lift]:
    """Wide data in an orthonormal basis of its rows' span, and the way back for coefficients."""
    rows, ends = transitions.stacked()
    geqrt, gemqrt = lapack("geqrt", rows), lapack("gemqrt", rows)
    reflectors, blocks, _ = geqrt(min(32, len(rows)), rows.conj().T)

    def lift(coefficients: Array) -> Array:
        padded = np.zeros((rows.shape[1], coefficients.shape[1]), rows.dtype, order="F")
        padded[: len(rows)] = coefficients
        lifted: Array = gemqrt(reflectors, blocks, padded, overwrite_c=True)[0]
        return lifted

    coordinates = np.triu(reflectors[: len(rows)]).conj().T
    return Transitions.between(np.split(coordinates, ends[:-1]), transitions.lag), lift


def from_moments(
    xx: Array, xy: Array, mean: Array, problem: Regression, precision: float
) -> tuple[Array, Array] | None:
    """The solution from covariances, or None if their rounding errors could show in it.

    Small problems may be stacked. There is then a solution for all, or for none.
    """
    with np.errstate(over="ignore", invalid="ignore"):  # such sums are refused below
        trace = xx.trace(axis1=-2, axis2=-1).real
        energy = trace + np.vecdot(mean, mean).real
    weakest = np.maximum(WEAKEST * trace, 100 * max(problem.rounding, precision) ** 2 * energy)
    is_usable = (np.maximum(weakest, 1e-100) < trace) & (trace < 1e100) & xy.any(axis=(-2, -1))
    if not (is_usable.all() and np.isfinite(xy).all()):
        return None
    rank, ridge = min(problem.rank, xx.shape[-1]), problem.shrinkage * trace
    if problem.principal:
        strengths, right = _leading.of_matrix(xx, rank)
    elif (ridge < weakest).any() and _cholesky(xx, -weakest) is None:
        return None
    else:
        strengths, right = _most_predictive(xx, xy, ridge, rank)
    if (strengths[..., -1] < np.maximum(weakest, WEAKEST * strengths[..., 0])).any():
        return None
    adjoint = right.conj().mT
    normal = adjoint @ (xx @ right + ridge[..., None, None] * right)
    lengths = np.sqrt(normal.diagonal(0, -2, -1).real / trace[..., None])[..., None, :]
    return right / lengths, np.linalg.solve(normal, adjoint @ xy).conj().mT * lengths


def _cholesky(matrix: Array, shift: FloatArray) -> Array | None:
    """L with L Lᴴ = matrix + shift · I, or None unless that is positive definite."""
    if matrix.ndim > 2:
        try:
            return np.linalg.cholesky(matrix + shift[:, None, None] * np.eye(matrix.shape[-1]))
        except np.linalg.LinAlgError:
            return None
    shifted = np.conjugate(matrix, order="C")  # whose transpose is the matrix in Fortran order
    shifted.flat[:: len(matrix) + 1] += shift
    root, failed = lapack("potrf", shifted)(shifted.T, lower=True, clean=False, overwrite_a=True)
    return None if failed else np.asarray(root)


def _most_predictive(
    xx: Array, xy: Array, ridge: FloatArray, rank: int
) -> tuple[FloatArray, Array]:
    """The leading solutions of xy · xyᴴ a = σ² (xx + ridge · I) a."""
    root = _cholesky(xx, ridge)
    if root is not None and root.ndim > 2:  # NumPy has no triangular solver for stacks
        trtri = lapack("trtri", root)
        inverse = np.array([trtri(each, lower=1)[0] for each in root])
        whitened = inverse @ xy
        strengths, directions = _leading.of_matrix(whitened @ whitened.conj().mT, rank)
        return strengths, inverse.conj().mT @ directions
    trsv, trsm = scipy.linalg.get_blas_funcs(("trsv", "trsm"), (xx,))
    if _leading.is_large(len(xx), rank):

        def product(vector: Array) -> Array:
            image = xy @ (trsv(root, vector, lower=1, trans=2).conj() @ xy).conj()
            return np.asarray(trsv(root, image, lower=1))

        strengths, directions = _leading.by_products(product, len(xx), rank, xx.dtype)
    else:
        whitened = trsm(1.0, root, xy, lower=1)
        strengths, directions = _leading.of_matrix(whitened @ whitened.conj().T, rank)
    return strengths, trsm(1.0, root, directions, lower=1, trans_a=2)


def _from_factor(x: Array, y: Array, norm: float, problem: Regression) -> tuple[Array, Array]:
    """The solution from the singular values of X, with the rank capped at the numerical one."""
    scores, values, axes = np.linalg.svd(x, full_matrices=False)
    kept = int(np.count_nonzero(values > problem.rounding * norm))
    if not kept:
        raise constant_error()
    size = math.hypot(*values)
    values, targets = values[:kept, None] / size, scores[:, :kept].conj().T @ y / size
    damping = values / np.sqrt(values**2 + problem.shrinkage)
    if problem.principal:
        directions: Array = np.eye(kept)[:, : problem.rank]
    else:
        directions = np.linalg.svd(damping * targets, full_matrices=False)[0][:, : problem.rank]
    fitted = damping * directions  # the columns of X A, in the basis `scores`
    return axes[:kept].conj().T @ (fitted / values), targets.conj().T @ fitted


class ConstantError(InvalidValueError):
    """Nothing in the data moves, which in one window of a long record is no fault."""


def constant_error() -> ConstantError:
    """The error for such data."""
    return ConstantError(
        "trajectory is constant within rounding, or its features are, so it shows no dynamics: "
        "check the recording, and that the features can see its changes"
    )
