"""How far the memory of a signal reaches, and how well any linear model can predict it."""

import math
from typing import NamedTuple

import numpy as np

from koopspace.estimators._identification._covariance import cholesky, whiten, window_covariance
from koopspace.estimators._identification._signal import Signal
from koopspace.typing import Array, FloatArray

_FIRST_ORDER, _FIRST_ENTRIES = 32, 128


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

    def beats(self, residual: Array, signal: Signal) -> bool:
        """Whether it clearly leaves less than this `residual` of `signal`, at any higher rate."""
        rows = Signal.of([residual], signal.dt).averaged(round(self.dt / signal.dt)).trials()[0]
        noise = rows.conj().T @ rows / len(rows) + signal.floor * np.eye(signal.width)
        # The two were not measured on quite the same rows.
        scatter = math.sqrt(2 * signal.width * abs(1 / len(rows) - 1 / self.rows))
        return bool(np.linalg.slogdet(noise)[1] > self.criterion + 4 * scatter + 10 / self.rows)


def autoregression(signal: Signal, most: int, *, center: bool) -> Autoregression:
    """The one of order `most` or less. It runs backwards, to predict the start of a ring-down."""
    width = signal.width
    longest = affordable(signal, min(most, _FIRST_ORDER, max(_FIRST_ENTRIES // width, 2)))
    while True:
        gram, count = window_covariance(signal, longest + 1, 0, center=center)
        errors, used = _errors(gram, width, signal.floor), np.arange(longest + 1) * width
        criteria = errors + 2 * used * width / np.maximum(count - used - width - 1, 0.5)
        order, longer = max(int(criteria.argmin()), 1), affordable(signal, min(2 * longest, most))
        if order <= 2 * longest / 3 or longer == longest:
            return Autoregression(order, errors, criteria.min(), count, signal.dt)
        longest = longer


def affordable(signal: Signal, most: int) -> int:
    """The highest order up to `most` that leaves two windows for each coefficient, or else 1."""
    orders = range(min(most, max(signal.lengths)), 1, -1)
    return next((k for k in orders if signal.count(k + 1) >= 2 * k * signal.width), 1)


def _errors(gram: Array, width: int, floor: float) -> FloatArray:
    root = cholesky(gram[width:, width:], floor)
    explained = whiten(root, gram[width:, :width]).reshape(-1, width, width)
    gains = np.cumsum(explained.conj().transpose(0, 2, 1) @ explained, axis=0)
    first = gram[:width, :width] + floor * np.eye(width)
    return np.asarray(np.linalg.slogdet(np.concatenate([first[None], first - gains]))[1], float)
