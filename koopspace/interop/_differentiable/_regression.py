"""The closed-form estimators on tensors: features, covariances and a low-rank regression.

`estimators` solves the same problem, but picks a LAPACK routine and a rank from the values, which
a tracer cannot follow. Here every shape is fixed, and a direction that is dropped is masked.
"""

import numpy as np

from koopspace import _checks as check
from koopspace.data import lag_in_samples
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.estimators import PrincipalComponents, ReducedRank, steps_of
from koopspace.features import Delay, Projection, Standardize
from koopspace.interop._differentiable._backend import (
    AnyArray,
    Backend,
    adjoint,
    backend_of,
    may_hold,
    shape_of,
)
from koopspace.spaces import CoordinateSpace, FeatureMap

# Sums over many samples leave more rounding in a fitted matrix than one operation does.
_SUMS_LOSE = 5e3
# Features whose variances are within this factor share one ridge, which gives the least-norm fit.
_ALIKE_WITHIN = 1e6


def regress(
    trajectories: AnyArray, estimator: ReducedRank | PrincipalComponents, dt: float, *, trials: bool
) -> tuple[AnyArray, AnyArray, float, CoordinateSpace, float]:
    """The factors of T = right · leftᴴ, then its step, its space and its relative error."""
    rank, shape = _rank_of(estimator), shape_of(trajectories, "trajectories")
    if len(shape) < 2 + trials:
        raise InvalidValueError(
            f"trajectories must have shape (..., {'trials, ' * trials}time, channels), got "
            f"{shape}: give a single channel an axis of its own"
        )
    features, (time, channels) = estimator.features, shape[-2:]
    space = CoordinateSpace(channels) if features is None else features.space(channels, dt=dt)
    lag = lag_in_samples(estimator.lag, dt)
    least = lag + 1 + estimator.center + (0 if features is None else features.memory(dt=dt))
    if time < least:
        raise InvalidValueError(
            f"trajectories have {time} samples, and {estimator!r} needs {least} at dt={dt:g}: "
            "shorten the window or the lag, and put time on the axis before the channels"
        )
    backend = backend_of(trajectories)
    xp, precision = backend.xp, backend.precision(trajectories)
    rows = backend.working(trajectories)
    if not may_hold(xp.all(xp.isfinite(rows))):
        raise InvalidValueError("trajectories must be finite: cut them at their gaps")
    for step in steps_of(features):
        rows = _features(backend, step, rows, dt)
    x, y = rows[..., :-lag, :], rows[..., lag:, :]
    if trials:
        x, y = (xp.reshape(part, (*shape[:-3], -1, space.dim)) for part in (x, y))
    energy = xp.linalg.vector_norm(backend.constant(x), axis=(-2, -1)) ** 2
    if estimator.center:
        x, y = (part - xp.mean(part, axis=-2, keepdims=True) for part in (x, y))
    # Without units, as a derivative squares the variance, which can leave single precision.
    xx, xy = (adjoint(x) @ part / energy[..., None, None] for part in (x, y))
    variance = xp.sum(xp.linalg.diagonal(xx).real, axis=-1)
    if not may_hold(xp.all(variance > 100 * precision**2)):
        raise InvalidValueError(
            "one of the trajectories is constant within rounding, or its features are, so it shows "
            "no dynamics: start the model away from rest, or drive it with noise"
        )
    xx, xy = xx / variance[..., None, None], xy / variance[..., None, None]
    identity, rank = backend.asarray(np.eye(space.dim), xx.dtype), min(rank, space.dim)
    # A direction with less of the variance is rounding, in these sums or in the samples.
    weakest = (10 * backend.eps + 10 * precision**2 / backend.constant(variance))[..., None, None]
    # The least ridge keeps the factorisation defined where the features depend on each other. It
    # is smaller for a far smaller feature, which it would otherwise drown.
    least_ridge, share = _SUMS_LOSE * backend.eps, 1 / space.dim
    sizes = xp.clip(_ALIKE_WITHIN * (backend.constant(xx).real + weakest), max=share)
    covariance = xx + identity * xp.clip(least_ridge * sizes, min=estimator.ridge * share)
    if isinstance(estimator, PrincipalComponents):
        right, kept = _leading(backend, xx, rank, weakest)
        # At unit variance, so that the matrix on these observables is well conditioned.
        variances = xp.sum(right.conj() * (covariance @ right), axis=-2, keepdims=True).real
        right = right / xp.sqrt(backend.constant(variances))
    else:
        whitener = xp.linalg.inv(xp.linalg.cholesky(covariance))
        floor = weakest / xp.sqrt(max(estimator.ridge, least_ridge) * share + weakest)
        right, kept = _leading(backend, whitener @ xy, rank, floor)
        right = adjoint(whitener) @ right
    right = right * kept
    normal = adjoint(right) @ covariance @ right + identity[:rank, :rank] * ~kept
    left = adjoint(xp.linalg.inv(normal) @ (adjoint(right) @ xy))
    error = min(max(_SUMS_LOSE * backend.eps, precision), check.SINGLE_EPS)
    return right, left, lag * dt, space, error


def _rank_of(estimator: object) -> int:
    example = "ReducedRank(4, features=Delay(1.0), debias=False)"
    if not isinstance(estimator, ReducedRank | PrincipalComponents):
        raise InvalidTypeError(
            f"estimator must be a ReducedRank or a PrincipalComponents, such as {example}; got "
            f"{check.describe(estimator)}"
        )
    if estimator.debias or estimator.rank == "auto" or estimator.kernel is not None:
        raise InvalidValueError(
            f"{estimator!r} has no gradient: give it debias=False, a rank and no kernel, as in "
            f"{example}, and fit the other side of the loss in the same way"
        )
    return estimator.rank


def _features(backend: Backend, step: FeatureMap, rows: AnyArray, dt: float) -> AnyArray:
    """`step` on a batch. Its coefficients come from the NumPy map, so its formula is not here."""
    if isinstance(step, Delay):
        return _delayed(backend, step, rows, dt)
    if isinstance(step, Standardize):
        return (rows - backend.working(step.offset)) / backend.real(step.scale)
    if not isinstance(step, Projection):
        raise InvalidValueError(
            f"the features {step!r} run in NumPy only: apply such a map to the tensors yourself, "
            "and keep Delay, Standardize and Projection in the estimator"
        )
    matrix = backend.working(step.matrix)
    return rows * matrix if matrix.ndim == 1 else backend.xp.matmul(rows, matrix)


def _delayed(backend: Backend, delay: Delay, rows: AnyArray, dt: float) -> AnyArray:
    xp, memory, time = backend.xp, delay.memory(dt=dt), rows.shape[-2]
    if delay.cosines is None:
        return xp.concat([rows[..., k : time - memory + k, :] for k in range(memory + 1)], axis=-1)
    impulse = np.zeros(2 * memory + 1)
    impulse[memory] = 1
    is_real = rows.dtype == backend.real_dtype
    forth, back = (xp.fft.rfft, xp.fft.irfft) if is_real else (xp.fft.fft, xp.fft.ifft)
    size = 2 ** (time - 1).bit_length()  # what wraps around falls in the rows without a full window
    responses = forth(backend.asarray(delay(impulse, dt=dt).T, rows.dtype), n=size)
    filtered = back(forth(rows.mT, n=size)[..., None, :, :] * responses[:, None, :], n=size)
    return xp.reshape(filtered[..., memory:time], (*rows.shape[:-2], -1, time - memory)).mT


def _leading(
    backend: Backend, matrices: AnyArray, rank: int, floor: AnyArray
) -> tuple[AnyArray, AnyArray]:
    """The `rank` leading left singular vectors, and which have a singular value above `floor`.

    Only the span of those matters, so they turn towards the others and not among themselves. The
    frameworks' own derivative does both, and is infinite wherever two singular values are equal.
    """
    xp = backend.xp
    vectors, values, sources = xp.linalg.svd(backend.constant(matrices))
    values = values[..., None, :]
    kept = (values > floor) & backend.asarray(np.arange(values.shape[-1]) < rank, xp.bool)
    own, others = values[..., :rank], values.mT
    turns = kept[..., :rank] & ~kept.mT & (own - others > 10 * backend.eps * own)
    change = adjoint(vectors) @ backend.variation(matrices) @ adjoint(sources)
    coupling = own * change[..., :rank] + others * adjoint(change)[..., :rank]
    gaps = xp.where(turns, (own - others) * (own + others), xp.inf)
    return vectors[..., :rank] + vectors @ (coupling / gaps), kept[..., :rank]
