"""Canonical-variate subspace identification (Akaike 1975, Larimore 1990).

The *future* is a window of the signal, and the *past* a window that shares no sample with it. The
directions of the future that the past predicts are the state. Noise in the future, whether it
drives the system or disturbs the sensors, is uncorrelated with the past, so the past's prediction
of the state is an instrument: regressing through it leaves no false damping.
"""

import math
from typing import NamedTuple, final

import numpy as np
from attrs import frozen

from koopspace.estimators._identification._autoregression import (
    Autoregression,
    affordable,
    autoregression,
)
from koopspace.estimators._identification._correlations import canonical_pairs
from koopspace.estimators._identification._covariance import cholesky, whiten, window_covariance
from koopspace.estimators._identification._influence import Sums, block_sums, solve_pencil
from koopspace.estimators._identification._realization import Realization
from koopspace.estimators._identification._signal import Signal
from koopspace.typing import Array, FloatArray

# The most rows, and the most numbers, in a past or a future.
_MAX_ROWS, _MAX_ENTRIES = 256, 640
_EXACT_HORIZON = 64
# A direction this far above the floor, with none between, is not the top of some noise.
_EXACT_GAP = 1e3
# The start of a trial gets a past of zeros if it holds this share of the energy.
_PADDED_FROM = 0.2
# A past or a future is this many times the order of an autoregression.
_STRETCH = 1.5


class Layout(NamedTuple):
    """A window: `past` rows, `gap` rows that go unread, `future` rows, and one more for the step.

    With no past, the future is its own instrument. A trial starts with `padding` rows of zeros.
    """

    past: int
    gap: int
    future: int
    padding: int = 0

    @property
    def span(self) -> int:
        """The rows in a window."""
        return self.past + self.gap + self.future + 1


@final
@frozen(eq=False, kw_only=True)
class Variates:
    """Canonical variates: pairs of functions of a window, the most correlated first.

    Attributes
    ----------
    states, instruments
        The coefficients of each pair: on the future, and on the past. Each instrument has unit
        variance, and unit covariance with its state.
    readout
        The covariance of each instrument with the first row of the future.
    predictability, chance
        As in `Realization`.
    order
        How many pairs are more than chance.
    """

    signal: Signal
    layout: Layout
    center: bool
    autoregression: Autoregression
    states: Array
    instruments: Array
    readout: Array
    predictability: FloatArray
    chance: FloatArray
    order: int
    is_exact: bool = False

    def sums(self, order: int) -> Sums:
        """The products of the first `order` states and instruments, block by block."""
        layout, width = self.layout, self.signal.width
        start = (layout.past + layout.gap) * width
        states, instruments = self.states[:, :order], self.instruments[:, :order]

        def scores(rows: Array) -> tuple[Array, Array, Array]:
            now, later = rows[:, start:-width] @ states, rows[:, start + width :] @ states
            return now, later, rows[:, : len(instruments)] @ instruments

        return block_sums(
            map(scores, self.signal.windows(layout.span, padding=layout.padding)),
            self.signal.count(layout.span - layout.padding),
            reach=layout.future + layout.gap,
            center=self.center,
        )

    def realization(self, order: int, sums: Sums | None = None) -> Realization:
        """The model with `order` states. `sums` may be those of a higher order."""
        step, multipliers, errors = solve_pencil((sums or self.sums(order)).leading(order))
        return Realization(
            step=step,
            readout=self.readout[:order],
            dt=self.signal.dt,
            multipliers=multipliers,
            covariance=errors.T @ errors.conj(),
            pseudo_covariance=errors.T @ errors,
            predictability=self.predictability[:order],
            chance=self.chance[:order],
            is_driven=not self.is_exact,
        )


def variates(
    signal: Signal, *, lag: int, is_hidden: bool, center: bool, least: int = 0
) -> Variates:
    """The variates of `signal`, whose past ends at least `lag` rows before its future.

    Unless the state `is_hidden`, it is sought in single rows. There are `least` variates or more,
    if the signal has room for them.
    """
    most = 1 if signal.overlap and not is_hidden else _longest(signal)
    fitted = autoregression(signal, most, center=center)
    if fitted.errors[-1 if is_hidden else 1] < signal.width * math.log(_EXACT_GAP * signal.floor):
        depth = min(_EXACT_HORIZON, max(256 // signal.width, 2)) if is_hidden else 1
        if exact := _exact(signal, affordable(signal, depth), fitted, center=center):
            return exact
    horizon = max(fitted.order, math.ceil(least / signal.width))
    layout = _layout(signal, horizon, lag, is_hidden=is_hidden)
    gram, count = window_covariance(signal, layout.span, layout.padding, center=center)
    width, start = signal.width, (layout.past + layout.gap) * signal.width
    # Both sides are listed outwards from the present. With no past, the state is what predicts the
    # next rows, which is reduced-rank regression.
    past = np.arange((layout.past or layout.future) * width).reshape(-1, width)[::-1].ravel()
    future = slice(start, -width) if layout.past else slice(width, None)
    past_root = cholesky(gram[np.ix_(past, past)], signal.floor)
    future_root, cross = cholesky(gram[future, future], signal.floor), gram[past, future]
    whitened = whiten(past_root, whiten(future_root, cross.conj().T).conj().T)
    redundancy = 1 if is_hidden else _redundancy(signal)
    pairs, order = canonical_pairs(whitened, width, count - center, redundancy)
    instruments = whiten(past_root, pairs.past, adjoint=True)
    readout, instruments = instruments.conj().T @ cross[:, :width], instruments[past]
    states = instruments
    if layout.past:
        states = whiten(future_root, pairs.future, adjoint=True) / pairs.correlations
    return Variates(
        signal=signal,
        layout=layout,
        center=center,
        autoregression=fitted,
        states=states,
        instruments=instruments,
        readout=readout,
        predictability=np.arctanh(pairs.correlations),
        chance=pairs.chance,
        order=order,
    )


def _longest(signal: Signal) -> int:
    return min(_MAX_ROWS, _MAX_ENTRIES // signal.width)


def _exact(signal: Signal, depth: int, fitted: Autoregression, *, center: bool) -> Variates | None:
    """The variates of a signal free of noise, in which one more row shows nothing new."""
    gram, count = window_covariance(signal, depth + 1, 0, center=center)
    window = slice(-signal.width)
    variances, axes = np.linalg.eigh(gram[window, window])
    kept = variances > signal.floor
    order, axes = int(np.count_nonzero(kept)), axes[:, kept] / np.sqrt(variances[kept])
    readout = axes.conj().T @ gram[window]
    last = slice(-signal.width, None)
    left_over = (gram[last, last] - readout[:, last].conj().T @ readout[:, last]).diagonal().real
    is_clear = depth == 1 or variances[kept].min(initial=np.inf) > _EXACT_GAP * signal.floor
    if not (0 < order < count - center and is_clear and left_over.max() <= 2 * signal.floor):
        return None
    return Variates(
        signal=signal,
        layout=Layout(0, 0, depth),
        center=center,
        autoregression=fitted,
        states=axes,
        instruments=axes,
        readout=readout[:, : signal.width],
        predictability=np.ones(order),
        chance=np.zeros(order),
        order=order,
        is_exact=True,
    )


def _layout(signal: Signal, horizon: int, lag: int, *, is_hidden: bool) -> Layout:
    """The windows for this `horizon`, cut down to what the trials have room for."""
    longest, width = max(signal.lengths), signal.width
    most = max(min(signal.count() // (8 * width), _longest(signal)), 1)
    past = min(math.ceil(_STRETCH * horizon) + is_hidden, max(most, min(2, longest // 8)))
    past = 1 if signal.overlap and not is_hidden else past
    future = max(min(past, longest // 3), 1) if is_hidden else 1
    room = longest - future - 1 - signal.overlap
    if room < 1:
        return Layout(0, 0, 1)
    gap = signal.overlap + min(lag - 1, room // 2)
    past = min(past, longest - future - 1 - gap)
    is_early = signal.head(past + gap).energy() > _PADDED_FROM * signal.energy()
    return Layout(past, gap, future, padding=(past - 1) * is_early)


def _redundancy(signal: Signal) -> float:
    """How many overlapping rows hold as much as one independent row: Bartlett's formula."""
    if not signal.overlap:
        return 1.0
    rows = max(signal.chunks(), key=len)
    rows = np.linalg.qr(rows - rows.mean(axis=0))[0]
    power = np.mean(np.abs(np.fft.fft(rows, 2 * len(rows), axis=0)) ** 2, axis=1)
    return float(1 + 2 * np.sum(np.abs(np.fft.ifft(power)[1 : signal.overlap + 1]) ** 2))
