"""Noise that follows the signal, as that of a gain or of counted photons does."""

import attrs
import numpy as np

from koopspace.estimators._identification._exponentials import Fit
from koopspace.typing import FloatArray

_PASSES = 6


def reweighted(fit: Fit) -> Fit:
    """`fit`, with each time weighted by its noise.

    The variance is taken to be a + b E + c E², where E is the envelope of the exponentials.
    """
    if not len(fit.rates):  # pruning has left nothing for the noise to follow
        return fit
    trials = fit.trials
    envelopes = [
        np.sqrt(np.abs(b.unweighted) ** 2 @ np.sum(np.abs(b.amplitudes) ** 2, axis=(1, 2)))
        / np.sqrt(b.residual.shape[1])
        for b in fit.batches
    ]
    squares = [
        np.mean(np.abs(batch.residual.reshape(len(group.times), -1) / group.weights) ** 2, axis=1)
        for group, batch in zip(trials.groups, fit.batches, strict=True)
    ]
    variances = _variances(np.concatenate(envelopes), np.concatenate(squares) + trials.floor)
    ends = np.cumsum([len(envelope) for envelope in envelopes])[:-1]
    weights = np.split(np.sqrt(variances.max() / variances)[:, None], ends)
    groups = [g._replace(weights=w) for g, w in zip(trials.groups, weights, strict=True)]
    return attrs.evolve(trials, groups=groups).fit(fit.rates)


def _variances(envelope: FloatArray, squares: FloatArray) -> FloatArray:
    """The most likely variances for these `squares`, by iteratively reweighted least squares."""
    from scipy.optimize import nnls  # which would double the time of `import koopspace`

    terms = np.vander(envelope / envelope.max(), 3)
    variances = np.asarray(terms @ [1, 0, 1e-3], float)
    for _ in range(_PASSES):
        scaled = terms / variances[:, None]
        sizes = np.linalg.norm(scaled, axis=0)
        factors = nnls(scaled / sizes, squares / variances)[0] / sizes
        variances = np.maximum(terms @ factors, squares.min())
    return np.asarray(variances, float)
