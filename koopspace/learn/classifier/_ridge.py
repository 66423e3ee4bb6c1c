"""Ridge regression from a kernel to one-hot targets, with its leave-one-out predictions."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from koopspace.learn._kernel import signed_spectrum
from koopspace.typing import FloatArray

# The penalty, relative to the variance of a row of features.
_RIDGE = 0.1
# A smaller variance than this, from a kernel of size 1, is rounding.
_ROUNDING = 1e-12


class RidgeFit(NamedTuple):
    """targets ≈ features @ coefficients + intercept; `held_out` predicts each row from the rest."""

    coefficients: FloatArray
    intercept: FloatArray
    held_out: FloatArray


def whitening(kernel: FloatArray) -> FloatArray:
    """W such that rows of kernel values, times W, are Nyström features.

    Their dot products give the kernel with the signs of any negative eigenvalues flipped.
    """
    values, vectors = signed_spectrum(kernel)
    return np.asarray(vectors / np.sqrt(np.abs(values)))


def ridge(features: FloatArray, targets: FloatArray) -> RidgeFit:
    """The fit, with a free intercept."""
    # scikit-learn's RidgeCV gives the same, in two to nine times as long at the sizes searched.
    origin, mean = features.mean(axis=0), targets.mean(axis=0)
    centred = features - origin
    gram = centred.T @ centred
    gram[np.diag_indices_from(gram)] += max(_RIDGE * gram.trace() / len(features), _ROUNDING)
    smoother = centred @ np.linalg.inv(gram)
    coefficients = smoother.T @ (targets - mean)
    leverage = np.einsum("ij,ij->i", smoother, centred) + 1 / len(features)
    residuals = targets - mean - centred @ coefficients
    held_out = targets - residuals / np.maximum(1 - leverage, _ROUNDING)[:, None]
    return RidgeFit(coefficients, mean - origin @ coefficients, held_out)


def held_out_error(kernel: FloatArray, targets: FloatArray) -> float:
    """The mean squared leave-one-out error of a row of targets."""
    predictions = ridge(kernel @ whitening(kernel), targets).held_out
    return float(np.sum((predictions - targets) ** 2) / len(targets))


def calibration(scores: FloatArray, targets: FloatArray) -> float:
    """The c for which softmax(c · scores) is the most likely.

    As in Platt's method, the targets are smoothed so that a perfect record is not certainty.
    """
    count, classes = targets.shape
    smoothed = (count * targets + 1 / classes) / (count + 1)

    def loss(exponent: float) -> float:
        return -float(np.sum(smoothed * log_softmax(np.exp(exponent) * scores, axis=1)))

    return float(np.exp(minimize_scalar(loss, bounds=(-2, 6), method="bounded").x))
