"""Canonical-variate subspace identification (Akaike 1975, Larimore 1990).

The *future* is a window of the signal, and the *past* a window that shares no sample with it. The
directions of the future that the past predicts are the state. Noise in the future, whether it
drives the system or disturbs the sensors, is uncorrelated with the past, so the past's prediction
of the state is an instrument: regressing through it leaves no false damping.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, final

import numpy as np
from attrs import frozen

from koopspace.data import typical_length
from koopspace.estimators._identification._autoregression import (
    Autoregression,
    autoregression,
)
from koopspace.estimators._identification._correlations import canonical_pairs
from koopspace.estimators._identification._influence import Sums, block_sums, solve_pencil
from koopspace.estimators._identification._modes import Mode, modes_of
from koopspace.estimators._identification._realization import Realization
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._whitening import cholesky, is_positive, whiten
from koopspace.estimators._moments import Moments
from koopspace.typing import Array, FloatArray, IntArray

MAX_ORDER = 200
"""The most states of a model."""

ROWS_AN_ENTRY = 8
"""The rows that each number in a past needs. Half as many do where rows overlap."""

# The most rows, and the most numbers, in a past or a future.
_MAX_ROWS, _MAX_ENTRIES = 256, 640
_EXACT_HORIZON = 64
# A direction this far above the floor, with none between, is not the top of some noise.
_EXACT_GAP = 1e3
# A past or a future is this many times the order of an autoregression.
_STRETCH = 1.5
# A past resolves the modes that turn by this angle within it. A short one had no need to.
_RESOLVED, _LONG_PAST = 4 * math.pi, 96
# Between so many rows for each number and each row in it, a past that moves less is lengthened.
_MIN_ROWS, _AMPLE_ROWS, _MOVED = 10, 200, 1.5
_VAGUE = 0.05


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

    def positions(self, signal: Signal) -> tuple[IntArray, IntArray, IntArray]:
        """Where a window has its past, its future, and the inputs that act from the past's end on.

        The past and the future each run outwards from the present.
        """
        entries = np.arange(self.span * signal.width).reshape(self.span, -1)
        outputs, inputs = np.hsplit(entries, [signal.width - signal.inputs])
        future = outputs[self.past + self.gap : -1].ravel()
        past = entries[: self.past][::-1].ravel() if self.past else future
        return past, future, inputs[self.past :].ravel()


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
    forcing
        The regression of a window on the inputs that act within it, if there are any.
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
    forcing: Array | None = None
    predictability: FloatArray
    chance: FloatArray
    order: int
    is_exact: bool = False

    def may_blend(self, mode: Mode) -> bool:
        """Whether `mode` is too slow for even a long past to tell it from slow neighbours."""
        rows = max(self.layout.past, self.layout.future)
        is_slow = abs(mode.eigenvalue) * rows * self.signal.dt < _RESOLVED
        return is_slow and (self.is_exact or rows >= _LONG_PAST)

    def is_hasty(self, modes: list[Mode]) -> bool:
        """Whether a vague mode hardly moves within a past that a lack of data has kept short."""
        past, rows = self.layout.past, self.signal.count()
        vague = [m for m in modes if abs(m.error) > _VAGUE * abs(m.eigenvalue)]
        slowest = min((abs(mode.eigenvalue) for mode in vague), default=math.inf)
        has_room = _MIN_ROWS * past * self.signal.width <= rows < _AMPLE_ROWS * past
        return has_room and slowest * past * self.signal.dt < _MOVED

    def weights(self, order: int) -> Array:
        """What takes a window to the first `order` states, successors and instruments."""
        layout, width = self.layout, self.signal.width
        past, future, inputs = layout.positions(self.signal)
        weights = np.zeros(
            (layout.span * width, 3 * order), np.result_type(self.states, self.instruments)
        )
        now, later, instruments = np.hsplit(weights, 3)
        now[future] = later[future + width] = self.states[:, :order]
        instruments[past] = self.instruments[:, :order]
        if self.forcing is not None:
            weights[inputs] = -self.forcing @ weights
        return weights

    def sums(self, order: int) -> Sums:
        """The products of the first `order` states and instruments, block by block."""
        layout, weights = self.layout, self.weights(order)
        batches = self.signal.windows(layout.span, padding=layout.padding)
        return block_sums(
            (np.hsplit(rows @ weights, 3) for rows in batches),
            self.signal.count(layout.span - layout.padding),
            reach=layout.future + layout.gap,
            center=self.center,
        )

    def paths(self, modes: Sequence[Mode], most: int) -> list[Array] | None:
        """The states of these `modes` as the past predicts them, at up to about `most` times.

        Unlike a function of one window, they smooth nothing and depend on no choice of channels.
        It is None if any mode was found at another rate, or if few runs hold a whole past.
        """
        duals = [m.duals for m in modes if m.duals is not None and m.dt == self.signal.dt]
        tones = [m for m in modes if m.duals is None and len(m.shape) == 1]
        if not duals or len(duals) + len(tones) < len(modes):
            return None
        span, order = self.layout.span, len(duals[0])
        if self.layout.padding and self.signal.count(span) < ROWS_AN_ENTRY * order:
            return None
        reader = self.weights(order)[:, -order:]
        batches = self.signal.windows(span, share=most / self.signal.count(span))
        states = np.concatenate([rows @ reader for rows in batches])
        states = states - self.center * states.mean(axis=0)
        # A tone is steady and unrelated to the rest, so its times need not be those of the windows.
        times = self.signal.dt * np.arange(len(states))[:, None]
        return [
            np.exp(1j * m.eigenvalue.imag * times) if m.duals is None else states @ m.duals
            for m in modes
        ]

    def modes(self, sums: Sums | None = None) -> list[Mode]:
        """The modes of the model at the order that the data support, or at that of `sums`."""
        if not self.order:
            return []
        return modes_of(self._realization(sums or self.sums(min(self.order, MAX_ORDER))))

    def _realization(self, sums: Sums) -> Realization:
        step, multipliers, errors = solve_pencil(sums)
        order = len(step)
        return Realization(
            step=step,
            readout=self.readout[:order],
            dt=self.signal.dt,
            multipliers=multipliers,
            covariance=errors.T @ errors.conj(),
            pseudo_covariance=errors.T @ errors,
            predictability=self.predictability[:order],
            chance=self.chance[:order],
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
    if not signal.inputs and (
        exact := _noise_free(signal, fitted, is_hidden=is_hidden, center=center)
    ):
        return exact
    horizon = max(fitted.order, math.ceil(least / signal.width))
    # Short trials leave the autoregression few windows in which to see how far memory reaches.
    if is_hidden and signal.is_many_trials and 2 * fitted.rows < signal.count():
        horizon = max(horizon, max(signal.lengths) // 3)
    layout = _layout(signal, horizon, lag, is_hidden=is_hidden)
    moments = signal.moments(layout.span, center=center, padding=layout.padding)
    return variates_of(moments, signal, layout, fitted, is_hidden=is_hidden, center=center)


def variates_of(
    moments: Moments,
    signal: Signal,
    layout: Layout,
    fitted: Autoregression,
    *,
    is_hidden: bool,
    center: bool,
) -> Variates:
    """The variates that the `moments` of some windows of `signal` give."""
    gram, count = moments.covariance, moments.count
    (past, future, inputs), forcing = layout.positions(signal), None
    if len(inputs):
        root = cholesky(gram[np.ix_(inputs, inputs)], signal.floor)
        forced = whiten(root, gram[inputs])
        gram, forcing = gram - forced.conj().T @ forced, whiten(root, forced, adjoint=True)
    # With no past, the state is what predicts the next rows, which is reduced-rank regression.
    future = future if layout.past else future + signal.width
    past_root, future_root = (cholesky(gram[np.ix_(x, x)], signal.floor) for x in (past, future))
    cross, outputs = gram[np.ix_(past, future)], signal.width - signal.inputs
    whitened = whiten(past_root, whiten(future_root, cross.conj().T).conj().T)
    redundancy = 1 if is_hidden else _redundancy(signal)
    widths = signal.width if layout.past else outputs, outputs
    pairs, order = canonical_pairs(whitened, widths, count - center - len(inputs), redundancy)
    instruments = whiten(past_root, pairs.past, adjoint=True)
    readout = instruments.conj().T @ cross[:, :outputs]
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
        forcing=forcing,
        predictability=np.arctanh(pairs.correlations),
        chance=pairs.chance,
        order=order,
    )


def _longest(signal: Signal) -> int:
    return min(_MAX_ROWS, _MAX_ENTRIES // signal.width)


def _noise_free(
    signal: Signal, fitted: Autoregression, *, is_hidden: bool, center: bool
) -> Variates | None:
    """The variates of a signal in which one more row shows nothing new, if it is one."""
    is_short = signal.count() < 4 * _EXACT_HORIZON
    if not is_short and fitted.errors[-1] > signal.width * math.log(_EXACT_GAP * signal.floor):
        return None
    depths = range(min(_EXACT_HORIZON, max(256 // signal.width, 2)) if is_hidden else 1, 1, -1)
    # With hardly more windows than entries in each, noise too can lack a direction by chance.
    roomy = (k for k in depths if signal.count(k + 1) >= k * signal.width + 2 * (1 + k // 8))
    depth = next(roomy, 1)
    moments = signal.moments(depth + 1, center=center)
    gram, count = moments.covariance, moments.count
    window, beyond = slice(-signal.width), slice(depth * signal.width + 1)
    if is_positive(gram[beyond, beyond], 2 * signal.floor):  # far quicker than the eigenvalues
        return None
    (variances, axes), whole = np.linalg.eigh(gram[window, window]), np.linalg.eigvalsh(gram)
    # A short signal may show its weakest direction only under the floor.
    for floor, gap in [(signal.floor, _EXACT_GAP), (signal.floor / _EXACT_GAP, 10)][: 1 + is_short]:
        order = int(np.count_nonzero(kept := variances > floor))
        is_clear = depth == 1 or variances[kept].min(initial=np.inf) > gap * floor
        if 0 < order < count - center and is_clear and np.sum(whole > 2 * floor) <= order:
            break
    else:
        return None
    axes = axes[:, kept] / np.sqrt(variances[kept])
    return principal_variates(signal, fitted, gram, axes, center=center)


def principal_variates(
    signal: Signal, fitted: Autoregression, gram: Array, axes: Array, *, center: bool
) -> Variates:
    """Those that take the `axes` of a window for all there is. `gram` is that of one more row."""
    (entries, order), width = axes.shape, signal.width
    readout = axes.conj().T @ gram[:entries]
    return Variates(
        signal=signal,
        layout=Layout(0, 0, entries // width),
        center=center,
        autoregression=fitted,
        states=axes,
        instruments=axes,
        readout=readout[:, :width],
        predictability=np.ones(order),
        chance=np.zeros(order),
        order=order,
        is_exact=True,
    )


def _layout(signal: Signal, horizon: int, lag: int, *, is_hidden: bool) -> Layout:
    """The windows for this `horizon`, cut down to what the trials have room for."""
    longest, width = max(signal.lengths), signal.width
    needed = ROWS_AN_ENTRY // 2 if signal.overlap else ROWS_AN_ENTRY
    most = max(min(signal.count() // (needed * width), _longest(signal)), 1)
    if signal.is_levelled:  # the usual stretch must hold many windows
        most = min(most, max(typical_length(signal.lengths) // 4, 1))
    past = min(math.ceil(_STRETCH * horizon) + is_hidden, max(most, min(2, longest // 8)))
    past = 1 if signal.overlap and not is_hidden else past
    future = max(min(past, longest // 3), 1) if is_hidden else 1
    room = longest - future - 1 - signal.overlap
    if room < 1:
        return Layout(0, 0, 1)
    gap = signal.overlap + min(lag - 1, room // 2)
    past = min(past, longest - future - 1 - gap)
    # A start that would otherwise serve only as a past gets a past of zeros. That predicts it
    # badly, which the stretches between impacts, each nearly free of noise, cannot afford.
    is_early = not signal.is_levelled and signal.is_early(past + gap)
    return Layout(past, gap, future, padding=(past - 1) * is_early)


def _redundancy(signal: Signal) -> float:
    """How many overlapping rows hold as much as one independent row: Bartlett's formula."""
    if not signal.overlap:
        return 1.0
    rows = max(signal.chunks(), key=len)
    rows = np.linalg.qr(rows - rows.mean(axis=0))[0]
    power = np.mean(np.abs(np.fft.fft(rows, 2 * len(rows), axis=0)) ** 2, axis=1)
    return float(1 + 2 * np.sum(np.abs(np.fft.ifft(power)[1 : signal.overlap + 1]) ** 2))
