"""Modes as engineers list them: one row for each conjugate pair, from the lowest frequency up."""

import math

import numpy as np

from koopspace.spectra import damping_ratio, in_hertz
from koopspace.typing import ComplexArray, FloatArray, IntArray

_MAX_DIGITS = 7

HEADINGS = {
    "frequency": "frequency (Hz)",
    "frequency_error": "±",
    "damping_ratio": "damping ratio",
    "damping_ratio_error": "±",
    "decay_rate": "decay rate (1/s)",
    "decay_rate_error": "±",
    "amplitude": "amplitude",
    "residual": "residual",
}
"""The name of each column in a data frame, and in print."""


def listed_modes(eigenvalues: ComplexArray, *, is_real: bool) -> IntArray:
    """The position of the mode in each row."""
    order = np.lexsort((-eigenvalues.real, eigenvalues.imag))
    return order[eigenvalues.imag[order] >= 0] if is_real else order


def modal_columns(
    eigenvalues: ComplexArray, errors: ComplexArray, amplitudes: FloatArray, residuals: FloatArray
) -> list[FloatArray]:
    """The columns under `HEADINGS`."""
    sizes = np.where(eigenvalues == 0, 1, np.abs(eigenvalues))
    # The damping ratio is −cos θ, for the angle θ of the eigenvalue.
    directions = eigenvalues / sizes
    finite = np.where(np.isfinite(errors), errors, 0)
    turns = np.hypot(directions.imag * finite.real, directions.real * finite.imag) / sizes
    return [
        in_hertz(eigenvalues.imag),
        in_hertz(errors.imag),
        damping_ratio(eigenvalues),
        np.where(np.isfinite(errors), np.abs(directions.imag) * turns, np.inf),
        -eigenvalues.real,
        errors.real,
        amplitudes,
        residuals,
    ]


def printed_rows(columns: list[FloatArray]) -> list[list[str]]:
    """The cells of each row. A value shows the digits that its error leaves."""
    rows = []
    for *measured, amplitude, residual in zip(*columns, strict=True):
        cells = []
        for value, error in zip(measured[::2], measured[1::2], strict=True):
            digits = (
                math.log10(abs(value) / error) + 2 if 0 < error < abs(value) else 4 * (error == 0)
            )
            cells += [f"{value + 0:.{min(max(int(digits), 2), _MAX_DIGITS)}g}", f"{error:.2g}"]
        rows.append([*cells, f"{amplitude:.3g}", f"{residual:.2g}"])
    return rows
