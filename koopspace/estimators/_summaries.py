"""Two summaries of any number of transitions: quick covariances, and an accurate QR factor."""

import attrs
import numpy as np
import scipy.linalg

from koopspace.estimators._moments import Moments
from koopspace.estimators._transitions import Transitions
from koopspace.features import Delay
from koopspace.typing import Array

# With fewer features than this, one product of the delay rows beats the recurrence.
_HANKEL_FROM = 48


def moments(transitions: Transitions, *, center: bool) -> Moments:
    """Those of rows that start with X and end with Y. The two overlap if they are raw delays."""
    lag, dim = transitions.lag, transitions.dim
    last = transitions.steps[-1] if transitions.steps else None
    if isinstance(last, Delay) and not last.cosines and dim >= _HANKEL_FROM:
        samples = last.memory(dt=transitions.recording.dt) + 1
        if lag <= samples:
            source = attrs.evolve(
                transitions, steps=transitions.steps[:-1], dim=dim // samples, lag=lag + samples - 1
            )
            return Moments.total(
                Moments.of_windows(rows, samples + lag, center=center, lag=lag)
                for rows, _ in source.chunks()
            )
    return Moments.total(
        Moments.of(np.hstack(pair), center=center, leading=dim) for pair in transitions.pairs()
    )


def triangular_factor(transitions: Transitions, *, center: bool) -> tuple[Array, Array, float]:
    """Short matrices with the same XᴴX and XᴴY as the (centred) data, and ‖X‖ before centring.

    Nothing is squared, so directions 1e-14 times weaker than the strongest are still resolved.
    """
    dim, lead = transitions.dim, int(center)
    factor: Array = np.empty((0, lead + 2 * dim))
    waiting: list[Array] = []
    seen = 0
    for x, y in transitions.pairs():
        # The column of ones comes first, so that the factorisation itself takes out the means.
        waiting.append(np.hstack([np.ones((len(x), lead)), x, y]))
        seen += len(x)
        if seen == transitions.count or sum(map(len, waiting)) > 4 * dim:
            # Later rows of the factor hold only what X cannot explain.
            factor = np.asarray(np.linalg.qr(np.vstack([factor, *waiting]), "r"))[: lead + dim]
            waiting = []
    x, y = factor[:, lead : lead + dim], factor[:, lead + dim :]
    return x[lead:], y[lead:], float(scipy.linalg.norm(x.ravel(), check_finite=False))
