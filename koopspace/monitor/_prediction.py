"""How surprising one more estimate is, given earlier ones whose true values also vary.

This is the prediction interval of a random-effects model. An estimate is the common value, plus a
variation of variance τ² from record to record, plus its own error. Few records say little about τ,
so the chance is averaged over its posterior. Everything is written in squared distances between
estimates, which any ground cost supplies.
"""

from typing import NamedTuple

import numpy as np

from koopspace.typing import FloatArray

# The values of τ, in typical errors. The prior is even in log τ, but for its weight on the least.
_VARIATIONS = np.geomspace(1e-3, 1e4, 50)
_PRIOR = np.append(100.0, np.ones(len(_VARIATIONS) - 1))[:, None]
# Modes vary alike: the log τ of each is a common value, give or take a Student's t with 3 degrees.
_ALIKE = (1 + np.subtract.outer(*[np.log(_VARIATIONS) / 0.5] * 2) ** 2 / 3) ** -2.0
_ALIKE /= _ALIKE.sum(axis=1, keepdims=True)


class Estimates(NamedTuple):
    """One quantity of several modes, in several records.

    Attributes
    ----------
    squares
        The (modes, records, records) squared distances.
    variances
        The (modes, records) mean square errors. They are infinite where a record lacks the mode.
    freedom
        For each of those, as how many independent squares it was measured.
    dimension
        In how many directions an estimate can err.
    """

    squares: FloatArray
    variances: FloatArray
    freedom: FloatArray
    dimension: int = 1

    def of(self, records: slice) -> "Estimates":
        """Those of some records."""
        parts = self.squares[:, records, records], self.variances[:, records]
        return Estimates(*parts, self.freedom[:, records], self.dimension)


def chances(estimates: Estimates, varied: Estimates) -> FloatArray:
    """For each mode, the chance that the last record lies so far from the mean of the others.

    `varied` are the records that show τ. Each mode must be in the last record and in another.
    """
    from scipy.special import fdtrc

    earlier, own = estimates.of(slice(-1)), estimates.variances[:, -1]
    variations = _VARIATIONS[:, None] ** 2 * np.median(earlier.variances.min(axis=1))
    shown = np.isfinite(varied.variances).sum(axis=1) > 1
    posterior = _posterior(varied, variations)
    variations = variations * shown  # a single record can only be taken at its word
    weights = 1 / (earlier.variances + variations[..., None])
    shares = weights / weights.sum(axis=-1, keepdims=True)
    variance = own + variations + 1 / weights.sum(axis=-1)
    # Welch and Satterthwaite: how well that variance is itself known.
    errors = shares**2 * np.where(weights > 0, earlier.variances, 0)
    doubt = own**2 / estimates.freedom[:, -1] + np.sum(errors**2 / earlier.freedom, axis=-1)
    size = estimates.dimension
    freedom = np.minimum(size * variance**2 / doubt, 1e4)
    return np.asarray(
        np.sum(posterior * fdtrc(size, freedom, _from_mean(estimates, shares) / variance), axis=0)
    )


def distance_from_mean(estimates: Estimates) -> FloatArray:
    """For each mode, how far the last record is from the mean of the others."""
    is_found = np.isfinite(estimates.variances[:, :-1])
    return np.sqrt(_from_mean(estimates, is_found / is_found.sum(axis=1, keepdims=True)))


def _from_mean(estimates: Estimates, shares: FloatArray) -> FloatArray:
    """The square of that, where the others have these `shares` in the mean."""
    ahead, among = estimates.squares[:, -1, :-1], estimates.squares[:, :-1, :-1]
    return np.asarray(np.maximum(np.vecdot(shares, ahead) - _scatter(shares, among), 0))


def _scatter(shares: FloatArray, squares: FloatArray) -> FloatArray:
    """The weighted mean square distance from the weighted mean."""
    return np.asarray(np.vecdot((shares[..., None, :] @ squares)[..., 0, :], shares) / 2)


def _posterior(estimates: Estimates, variations: FloatArray) -> FloatArray:
    """The (variations, modes) probabilities, by restricted likelihood."""
    weights = 1 / (estimates.variances + variations[..., None])
    total = weights.sum(axis=-1)
    total[total == 0] = 1
    misfit = total * _scatter(weights / total[..., None], estimates.squares)
    logs = np.log(np.where(weights > 0, weights, 1)).sum(axis=-1) - np.log(total) - misfit
    own = _normalised(estimates.dimension / 2 * logs)
    common = np.log(_ALIKE @ own)
    others = _PRIOR * _normalised(common.sum(axis=1, keepdims=True) - common)
    posterior = own * (_ALIKE.T @ others)
    return np.asarray(posterior / posterior.sum(axis=0))


def _normalised(logs: FloatArray) -> FloatArray:
    values = np.exp(logs - logs.max(axis=0))
    return np.asarray(values / values.sum(axis=0))
