"""How far the memory of a signal reaches, and how well any linear model can predict it."""

from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np

from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._whitening import cholesky, whiten
from koopspace.typing import Array, FloatArray

_FIRST_ORDER, _FIRST_ENTRIES = 32, 128
# A fit cuts notches into coloured noise, which an autoregression then counts as a gain. So each
# parameter costs more than Akaike's 2.
_PENALTY = 6


class Autoregression(NamedTuple):
    """The best by Akaike's corrected criterion, on so many `rows`, `dt` seconds apart.

    Attributes
    ----------
    errors
        The log-determinant of the covariance that 0, 1, 2, … neighbouring rows leave unexplained.
    criterion
        What that would be for new data, at the best `order`.
    """

    order: int
    errors: FloatArray
    criterion: float
    rows: int
    dt: float

    def of(self, other: Signal) -> "Autoregression":
        """The best of the same orders for an `other` signal of the same shape."""
        return _best(other, len(self.errors) - 1, center=True)

    def beats(self, residual: Signal, parameters: int, *, is_white: bool) -> bool:
        """Whether it predicts better than a model that leaves `residual`, less its `parameters`.

        The residual may be at a higher rate. Unless it `is_white`, it gets its own autoregression.
        """
        residual = residual.averaged(round(self.dt / residual.dt))
        longest = _highest_order(residual, 1 if is_white else len(self.errors) - 1)
        # Both predict the same rows: those that have a whole memory after them.
        unread = len(self.errors) - 1 - longest
        same = attrs.evolve(residual, lengths=[max(n - unread, 0) for n in residual.lengths])
        other = _best(same if same.count(longest + 1) else residual, longest, center=True)
        cost = (
            other.errors[0] if is_white else other.criterion
        ) + _PENALTY * parameters / other.rows
        return bool(cost > self.criterion + 10 / self.rows)


def autoregression(signal: Signal, most: int, *, center: bool) -> Autoregression:
    """The one of order `most` or less. It runs backwards, to predict the start of a ring-down."""
    longest = _highest_order(
        signal, min(most, _FIRST_ORDER, max(_FIRST_ENTRIES // signal.width, 2))
    )
    while True:
        best, longer = (
            _best(signal, longest, center=center),
            _highest_order(signal, min(2 * longest, most)),
        )
        if best.order <= 2 * longest / 3 or longer == longest:
            return best
        longest = longer


def innovation(signal: Signal, memory: int) -> Array:
    """The columns that give the part of a window's last row that is new, at unit variance."""
    root = cholesky(signal.moments(memory + 1, center=True).covariance, signal.floor)
    return whiten(root, np.eye(len(root))[:, -signal.width :], adjoint=True)


def innovations(signal: Signal, trial: int, columns: Array) -> Iterator[Array]:
    """What these `columns` of `innovation` leave of each window of one trial, in batches."""
    alone = signal.cut([(trial, 0, signal.lengths[trial])])
    return (rows @ columns for rows in alone.windows(len(columns) // signal.width))


def _best(signal: Signal, longest: int, *, center: bool) -> Autoregression:
    moments, width = signal.moments(longest + 1, center=center), signal.width
    gram, count = moments.covariance, moments.count
    errors, used = _errors(gram, width, signal.floor), np.arange(longest + 1) * width
    criteria = errors + 2 * used * width / np.maximum(count - used - width - 1, 0.5)
    return Autoregression(max(int(criteria.argmin()), 1), errors, criteria.min(), count, signal.dt)


def _highest_order(signal: Signal, most: int) -> int:
    """The highest order up to `most` that leaves two windows for each coefficient, or else 1."""
    orders = range(min(most, max(signal.lengths)), 1, -1)
    return next((k for k in orders if signal.count(k + 1) >= 2 * k * signal.width), 1)


def _errors(gram: Array, width: int, floor: float) -> FloatArray:
    root = cholesky(gram[width:, width:], floor)
    explained = whiten(root, gram[width:, :width]).reshape(-1, width, width)
    gains = np.cumsum(explained.conj().transpose(0, 2, 1) @ explained, axis=0)
    first = gram[:width, :width] + floor * np.eye(width)
    return np.asarray(np.linalg.slogdet(np.concatenate([first[None], first - gains]))[1], float)
