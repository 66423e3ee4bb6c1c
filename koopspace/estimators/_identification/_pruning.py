"""Dropping the exponentials that a fit can do without."""

import numpy as np

from koopspace.estimators._identification._exponentials import Fit
from koopspace.estimators._identification._residual import Residual
from koopspace.typing import IntArray

# Two rates within this many errors of each other may be one.
_APART = 3
# A rotation does not show if it turns by fewer radians than this in a lifetime.
_UNSEEN_TURN = 0.25


def pruned(fit: Fit, *, is_trusted: bool) -> Fit:
    """The best fit without the rates that noise could have given."""
    is_settled = False
    while len(fit.rates):
        support = Residual(fit, is_trusted).support()
        if failing := np.count_nonzero(support < 0):
            # Two rates that share one mode both look needless, so the weaker half goes first.
            fit, is_settled = _without(fit, np.argsort(support)[: max(failing // 2, 1)]), False
        elif not is_settled:
            # A rate may only have made up for the error of another, so all are judged again.
            fit, is_settled = fit.descended(), True
        elif (smaller := _merged(fit)) is None:
            break
        else:
            fit, is_settled = smaller, False
    return fit


def _without(fit: Fit, positions: IntArray) -> Fit:
    dropped = np.union1d(positions, fit.trials.partners(fit.rates)[positions])
    # The halves of a rotation that is too slow to show are so alike that each looks needless. Its
    # decay stays, to be judged by itself.
    gone = fit.rates[dropped]
    is_decay = fit.trials.is_real & (gone.imag > 0) & (gone.imag < -_UNSEEN_TURN * gone.real)
    rates = np.append(np.delete(fit.rates, dropped), gone.real[is_decay])
    return fit.trials.fit(rates.astype(complex)).descended(5)


def _merged(fit: Fit) -> Fit | None:
    """The fit without one of two rates that only imitate a slight move of another, if it has such.

    Both have support while the other rates are held, so the loss is measured after they move.
    """
    gaps = np.abs(fit.rates[:, None] - fit.rates) + np.diag(np.full(len(fit.rates), np.inf))
    if not (gaps.min(axis=1) < np.abs(fit.rates.real)).any():
        return None
    distances = gaps.min(axis=1) / np.sqrt(fit.covariance().diagonal().real)
    if distances.min() > _APART:
        return None
    rates, first = fit.rates.copy(), int(distances.argmin())
    if fit.trials.partners(rates)[first] == (second := int(gaps[first].argmin())):
        rates[second] = rates[second].real  # of a slow rotation, only its decay is left
        smaller = fit.trials.fit(np.delete(rates, first)).descended()
    else:
        smaller = _without(fit, np.array([first])).descended()
    # The sum of squares that a rate gains, as `Residual.support` counts it.
    gain = (smaller.misfit - fit.misfit) * (1 + fit.trials.is_lone(rates[[first]]))
    return smaller if Residual(fit).evidence(gain, rates[[first]])[0] < 0 else None
