"""Whether anything but white noise is left in a band of frequencies."""

import math

import attrs
import numpy as np

from koopspace.estimators._identification._fourier import periodogram
from koopspace.estimators._identification._signal import Signal
from koopspace.typing import Array, FloatArray

# White noise is taken for something else at most this often.
_FALSE_ALARMS = 1e-4
# Averaging stops while a stretch still has this many rows.
_LEAST_ROWS = 256
_DIFFERENCES = 3


def surprise(ratio: FloatArray | float, bins: FloatArray | int) -> FloatArray:
    """−log of the chance that `bins` bins of white noise average `ratio` times their mean.

    It is Chernoff's bound, and zero for a ratio under 1.
    """
    excess = np.maximum(ratio, 1)
    return np.asarray(bins * (excess - 1 - np.log(excess)))


def is_white(power: FloatArray, level: FloatArray) -> bool:
    """Whether no run of 1, 2, 4, … bins of `power` is above `level` by more than an accident."""
    ratios, width = power / level, 1
    while len(ratios) >= 2:
        if surprise(ratios.max(), width) > math.log(2 * power.size / _FALSE_ALARMS):
            return False
        ratios, width = (ratios[:-1:2] + ratios[1::2]) / 2, 2 * width
    return True


def white_cell(signal: Signal) -> int:
    """How many rows can be averaged into one while only white noise is lost: a power of two."""
    longest = max(signal.lengths)
    cell = longest
    # Far shorter trials would stop the averaging, though they hold little.
    lengths = [length * (4 * length >= longest) for length in signal.lengths]
    for rows in attrs.evolve(signal, lengths=lengths).chunks():
        if (cell := _white_cell(rows, signal, cell)) == 1:
            break
    return cell


def _white_cell(rows: Array, signal: Signal, most: int) -> int:
    cell = 1
    while cell < most and len(rows) >= 2 * _LEAST_ROWS:
        # Differencing keeps strong slow modes from leaking into the band. A taper would also
        # hide the fast transients at the start.
        angles, power = periodogram(np.diff(rows, _DIFFERENCES, axis=0))
        band = np.abs(angles) >= math.pi / 4
        power = power[band] / (2 * np.sin(angles[band, None] / 2)) ** (2 * _DIFFERENCES)
        if not is_white(power, power.mean(axis=0) + signal.floor):
            break
        if signal.inputs and _is_excited(rows, signal.inputs):
            break
        rows, cell = (rows[:-1:2] + rows[1::2]) / 2, 2 * cell
    return cell


def _is_excited(rows: Array, inputs: int) -> bool:
    """Whether the outputs follow the last columns at high frequencies, however white both are."""
    lines = np.fft.fft(np.diff(rows, _DIFFERENCES, axis=0), axis=0)[
        len(rows) // 8 : -len(rows) // 8
    ]
    phases = lines / (np.abs(lines) + 1e-300)
    phases = phases if rows.dtype.kind == "c" else phases[: len(phases) // 2]
    for pushes in phases[:, -inputs:].T:
        power = np.abs(np.fft.ifft(phases[:, :-inputs] * pushes.conj()[:, None], axis=0)) ** 2
        if not is_white(power, power.mean(axis=0) + 1e-300):
            return True
    return False
