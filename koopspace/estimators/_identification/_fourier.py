"""Spectra of rows at even or uneven times, and of the times themselves."""

import math

import numpy as np

from koopspace.typing import Array, FloatArray

# A line in the spectrum of a clock has this many times the power that random holes would give.
_LINE, _CLOCK_ROWS = 25, 2**15


def periodogram(rows: Array, size: int | None = None) -> tuple[FloatArray, FloatArray]:
    """Angles in radians a row, in rising order, and each column's power there.

    White noise has its variance as its power. Real rows have only angles from 0 to π. A `size`
    above the number of rows gives finer angles.
    """
    size = size or len(rows)
    if rows.dtype.kind == "c":
        turns, lines = np.fft.fftfreq(size), np.fft.fft(rows, size, axis=0)
        turns, lines = np.fft.fftshift(turns), np.fft.fftshift(lines, axes=0)
    else:
        turns, lines = np.fft.rfftfreq(size), np.fft.rfft(rows, size, axis=0)
    return math.tau * np.asarray(turns, float), (lines.real**2 + lines.imag**2) / len(rows)


def transform(times: FloatArray, rows: Array, size: int) -> Array:
    """Σ rows · exp(−i ω t), at the angles ω of a discrete Fourier transform of this `size`."""
    if times[-1] == len(times) - 1 and not (times % 1).any():
        return np.fft.fft(rows, size, axis=0)
    # Each row goes to the nearest of four slots, which moves no phase by more than π / 8.
    slots = np.zeros((4 * size, rows.shape[1]), rows.dtype)
    np.add.at(slots, np.rint(4 * times).astype(np.intp) % len(slots), rows)
    return np.asarray(np.fft.fft(slots, axis=0)[np.fft.fftfreq(size, 1 / size).round().astype(int)])


def clock_lines(times: FloatArray, dt: float) -> tuple[FloatArray, FloatArray]:
    """The angles, in radians a step of `dt`, at which samples go missing regularly; and shares."""
    rows = (times[:_CLOCK_ROWS] - times[0]) / dt
    rows = rows[rows < 2 * _CLOCK_ROWS]
    size = 2 * (math.ceil(rows[-1]) + 1)
    # The taper keeps the line at zero, which every clock has, from leaking.
    taper = np.sin(math.pi * (rows + 1) / (rows[-1] + 2))[:, None] ** 2
    sizes = np.abs(transform(rows.round(9), taper, size)[:, 0]) / taper.sum()
    angles = math.tau * np.fft.fftfreq(size)
    sizes[np.abs(angles) <= 8 * math.tau / size] = 0
    is_line = sizes**2 > _LINE * np.mean(sizes**2)
    return angles[is_line], sizes[is_line]
