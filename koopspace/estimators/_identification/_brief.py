"""A ring-down of a few dozen samples, in which instruments have too few rows to find the modes.

If it is quiet, the variances of its windows fall off a cliff, and the directions above that are
guesses for least squares to test.
"""

import numpy as np

from koopspace.estimators._identification._finish import finish
from koopspace.estimators._identification._modes import Mode
from koopspace.estimators._identification._subspace import Variates, principal_variates

_MOST_ROWS, _MOST_ENTRIES = 64, 64
# Windows of noise, a third as long as the record, have no such ratio between two variances.
_CLIFF = 50


def brief_ring_down(found: Variates, *, above: int) -> list[Mode]:
    """The modes of the signal in which these were `found`, if it has a rank `above` that."""
    signal = found.signal
    depth = min(signal.count() // (2 + signal.width), max(signal.lengths) // 3)
    is_brief = signal.count() <= _MOST_ROWS and 1 < depth <= _MOST_ENTRIES // signal.width
    if not is_brief or signal.observed:  # interpolation would make a cliff of its own
        return []
    gram = signal.moments(depth + 1, center=found.center).covariance
    variances, axes = np.linalg.eigh(gram[: -signal.width, : -signal.width])
    variances, axes = np.maximum(variances[::-1], signal.floor), axes[:, ::-1]
    # The weakest directions of noise are far apart, so a few must lie below the cliff.
    (cliffs,) = np.nonzero(variances[:-2] > _CLIFF * variances[1:-1])
    if not len(cliffs) or (order := int(cliffs[-1]) + 1) <= above:
        return []
    axes = axes[:, :order] / np.sqrt(variances[:order])
    guessed = principal_variates(signal, found.autoregression, gram, axes, center=found.center)
    modes = finish(signal, guessed, guessed.modes(), is_hidden=True)
    return modes if sum(mode.rank for mode in modes) > above else []
