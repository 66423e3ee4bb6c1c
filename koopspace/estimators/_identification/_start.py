"""Where a fit of exponentials starts: the stretch of signal, its rate, and the first guesses."""

import math
from typing import NamedTuple

import numpy as np

from koopspace.estimators._identification._exponentials import Fit, least_squares
from koopspace.estimators._identification._modes import Mode
from koopspace.estimators._identification._screening import is_sharp
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._subspace import Variates
from koopspace.typing import Array, ComplexArray

# Averaging loses 0.1% of the information on a mode that turns by this many radians in a cell.
_FINE_ANGLE = 0.1
# Least squares takes up to this many rows times columns and exponentials, or else just the start.
_MAX_ENTRIES = 2**20
# An impact is the first row with this share of the peak power, after rows with this share of its.
_LOUD, _QUIET, _LATEST_ONSET = 0.1, 0.02, 2**16
# Of many modes, instruments get the faint ones wrong.
_ALWAYS_GUESSED, _GUESSED_FROM = 4, 1e-3
# Noise that fades with the signal lies in few rows, where instruments take it for dozens of modes.
_FEW, _STRONG = 24, 0.05


class Start(NamedTuple):
    """A `fit` of `signal`, which `is_cut` if it is only the beginning of a long one.

    The rates come in order of variance. The `leading` ones are too few to imitate any noise.
    """

    fit: Fit
    signal: Signal
    is_cut: bool
    leading: int


def after_impact(signal: Signal) -> Signal:
    """`signal` without the quiet stretch that any trial starts with."""
    onsets = [] if signal.observed else list(map(_onset, signal.head(_LATEST_ONSET).trials()))
    if not any(onsets):
        return signal
    return signal.cut([(k, onsets[k], length) for k, length in enumerate(signal.lengths)])


def start_from(modes: list[Mode], signal: Signal, found: Variates) -> Start | None:
    """The fit at the eigenvalues of `modes`, or None if the trials are too short for it."""
    modes = _sharpest(modes) if signal.overlap else modes
    guesses, bar = _guesses(modes), _STRONG * max((m.variance for m in modes), default=0)
    if len(guesses) and not signal.observed:
        fastest = max(np.abs(guesses).max() * signal.dt, 1e-12)
        cell = min(round(found.signal.dt / signal.dt), _FINE_ANGLE / fastest)
        signal = signal.averaged(2 ** int(math.log2(max(cell, 1))))
    rates, row = guesses * signal.dt, len(guesses) + signal.width + 1
    rates.imag[np.isclose(rates.imag, math.pi, rtol=1e-12, atol=0)] = math.pi
    samples = max(signal.count(), sum(len(times) for times, _ in signal.observed or ()))
    if is_cut := samples * row > _MAX_ENTRIES:
        signal = signal.head(_MAX_ENTRIES // (8 * row * len(signal.observed or signal.lengths)))
    fit = least_squares(signal, rates, center=found.center)
    strong = sum(mode.rank for mode in modes if mode.variance > bar)
    return fit and Start(fit, signal, is_cut, len(rates) if len(rates) <= _FEW else strong)


def _onset(rows: Array) -> int:
    """The rows before an impact, if the trial starts with a quiet stretch."""
    power = np.sum(np.abs(rows - rows[:1]) ** 2, axis=1)
    onset = int(np.argmax(power > _LOUD * power.max())) if len(rows) else 0
    if onset < 3 or power[:onset].mean() > _QUIET * power[onset : 2 * onset].mean():
        return 0
    # Noise is rough, where the slow start of a motion is smooth.
    quiet = rows[:onset]
    return (
        onset if np.var(np.diff(quiet, axis=0), axis=0).sum() >= quiet.var(axis=0).sum() / 4 else 0
    )


def _guesses(modes: list[Mode]) -> ComplexArray:
    """As many distinct eigenvalues as the rank of each mode that is worth a guess."""
    modes, values = sorted(modes, key=lambda mode: -mode.variance), []
    for place, mode in enumerate(modes):
        if (
            place < _ALWAYS_GUESSED
            or mode.variance > _GUESSED_FROM * modes[0].variance
            or is_sharp(mode)
        ):
            size, spacing = len(mode.shape), max(abs(mode.error), 1e-3 * abs(mode.decay_rate))
            spread = [mode.eigenvalue + spacing * (k - (size - 1) / 2) for k in range(size)]
            values += spread + [value.conjugate() for value in spread if mode.is_paired]
    return np.array(values, complex)


def _sharpest(modes: list[Mode]) -> list[Mode]:
    """The few modes of an interpolated signal that are best known. Its errors add dozens more."""
    simple = [mode for mode in modes if len(mode.shape) == 1] or modes[:1]
    return sorted(simple, key=lambda mode: abs(mode.error))[:_ALWAYS_GUESSED]
