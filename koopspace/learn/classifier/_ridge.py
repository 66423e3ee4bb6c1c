"""Ridge regression from a kernel to one-hot targets, with its leave-one-out predictions."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from koopspace.learn._kernel import signed_spectrum
from koopspace.typing import FloatArray

# The penalties that are tried, relative to the variance of a row of features.
_RIDGES = 0.003, 0.03, 0.3
# A smaller variance than this, from a kernel of size 1, is rounding.
_ROUNDING = 1e-12


class RidgeFit(NamedTuple):
    """targets ≈ features @ coefficients + intercept; `held_out` predicts each row from the rest."""

    coefficients: FloatArray
    intercept: FloatArray
    held_out: FloatArray


def whitening(kernel: FloatArray) -> FloatArray:
    """W such that rows of kernel values, times W, are Nyström features."""
    values, vectors = signed_spectrum(kernel)
    return np.asarray(vectors / np.sqrt(np.abs(values)))


def ridge(features: FloatArray, targets: FloatArray) -> RidgeFit:
    """The fit with a free intercept, under the penalty whose leave-one-out error is least."""
    origin, mean = features.mean(axis=0), targets.mean(axis=0)
    centred = features - origin
    axes = np.linalg.eigh(centred.T @ centred)[1]
    _, coefficients, held_out = _best_penalty(centred @ axes, targets)
    coefficients = axes @ coefficients
    return RidgeFit(coefficients, mean - origin @ coefficients, held_out)


def held_out_error(kernel: FloatArray, targets: FloatArray) -> float:
    """The mean squared leave-one-out error of `ridge`, on features with these dot products."""
    means = kernel.mean(axis=0)
    values, vectors = np.linalg.eigh(kernel - means - means[:, None] + means.mean())
    return _best_penalty(vectors * np.sqrt(values.clip(0)), targets)[0]


def _best_penalty(scores: FloatArray, targets: FloatArray) -> tuple[float, FloatArray, FloatArray]:
    """The error, coefficients and held-out predictions, for centred orthogonal columns."""
    count, squares, centred = len(scores), scores**2, targets - targets.mean(axis=0)
    variances, moments = squares.sum(axis=0), scores.T @ centred
    fits = []
    for share in _RIDGES:
        gains = 1 / (variances + max(share * variances.sum() / count, _ROUNDING))
        coefficients = gains[:, None] * moments
        leverage = squares @ gains + 1 / count
        residuals = (centred - scores @ coefficients) / np.maximum(1 - leverage, _ROUNDING)[:, None]
        fits.append((float(np.sum(residuals**2) / count), coefficients, targets - residuals))
    return min(fits, key=lambda fit: fit[0])


def calibration(scores: FloatArray, targets: FloatArray) -> float:
    """The c for which softmax(c · scores) is the most likely.

    As in Platt's method, the targets are smoothed so that a perfect record is not certainty.
    """
    count, classes = targets.shape
    smoothed = (count * targets + 1 / classes) / (count + 1)

    def loss(exponent: float) -> float:
        return -float(np.sum(smoothed * log_softmax(np.exp(exponent) * scores, axis=1)))

    return float(np.exp(minimize_scalar(loss, bounds=(-2, 6), method="bounded").x))
