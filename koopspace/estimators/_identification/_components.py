"""Principal components of channels that have each been scaled to one size."""

import math
from typing import NamedTuple

import attrs
import numpy as np

from koopspace._checks import EPS
from koopspace.estimators import _leading
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._linear import constant_error
from koopspace.estimators._scores import spread
from koopspace.typing import Array, FloatArray

MAX_COMPONENTS = 256

# Sums of products leave a direction of this share of the variance four digits.
_FLOOR = 1e-11
# Nonlinear features have no end of ever weaker directions, which would only add vague modes.
_NONLINEAR_FLOOR = 1e-6
# One under this share of the variance only mimics dynamics if it lives on so few extreme samples.
# The limit on its kurtosis stays between these multiples of that of the strongest direction.
_WEAK, _FEW_SAMPLES, _SPIKY = 1e-2, 40, (5, 30)
# Gavish and Donoho (2014): noise stays under this multiple of the median variance.
_ABOVE_MEDIAN = 2.858**2


class Components(NamedTuple):
    """`signal` @ `axes` is the given signal, less its mean and the directions left out."""

    signal: Signal
    axes: Array


def components(
    given: Signal, *, center: bool, precision: float, is_linear: bool, has_units: bool
) -> Components:
    """The directions of `given` that are above rounding, or as many as its length can support.

    `has_units` says that its columns may be in different units, and `is_linear` that they are
    linear in the recorded channels.
    """
    rows, first = given.count(), next(given.chunks())
    peaks = np.maximum(np.abs(first.max(axis=0)), np.abs(first.min(axis=0)))
    peaks = np.where(peaks > 0 if has_units else False, peaks, peaks.max() or 1.0)
    if is_wide := given.width > rows:
        table = np.concatenate(given.trials())
        table /= peaks
        mean = center * table.mean(axis=0)
        table -= mean
        variances = np.einsum("ij,ij->j", table.conj(), table).real / rows
    else:
        moments = spread(((x / peaks, x[:, :0]) for x in given.chunks()), center=center)
        mean, variances = moments.x_origin, moments.xx.diagonal().real
    # Each column is measured in its own floor, so that one floor serves them all.
    floor = _FLOOR if is_linear else _NONLINEAR_FLOOR
    squares = variances + max(precision, 30 * EPS) ** 2 / floor * (variances + np.abs(mean) ** 2)
    sizes = np.sqrt(np.where(squares > 0 if has_units else False, squares, squares.max() or 1.0))
    if is_wide:
        table /= sizes
        gram = table @ table.conj().T / rows
    else:
        gram = moments.xx / np.outer(sizes, sizes)
    strengths, directions = _leading.of_matrix(gram, min(len(gram), 2 * MAX_COMPONENTS))
    floor *= max(strengths[0], 1 + given.width / rows)
    if not (kept := _affordable(strengths[strengths > floor], rows)):
        raise constant_error()
    directions = directions[:, :kept]
    if is_wide:
        directions = (directions.conj().T @ table).conj().T / np.sqrt(rows * strengths[:kept])
    origin, units = mean * peaks, sizes * peaks
    signal = given.mapped(lambda x: (x - origin) @ (directions / units[:, None]), kept)
    if not is_linear and (spread_out := _before_spikes(signal, strengths[:kept])) < kept:
        signal = signal.mapped(lambda x: np.ascontiguousarray(x[:, :spread_out]), spread_out)
    return Components(
        attrs.evolve(signal, floor=floor), directions.conj().T[: signal.width] * units
    )


def _before_spikes(signal: Signal, variances: FloatArray) -> int:
    """How many columns come before the first weak one that a few samples make up."""
    fourths = sum(np.sum((rows * rows.conj()).real ** 2, axis=0) for rows in signal.chunks())
    kurtoses = fourths / variances**2 / signal.count()
    limit = np.clip(signal.count() / _FEW_SAMPLES, *np.multiply(_SPIKY, kurtoses[0]))
    is_spiky = (kurtoses > limit) & (variances < _WEAK * variances[0])
    return int(np.argmax(np.append(is_spiky, True)))


def _affordable(variances: FloatArray, rows: int) -> int:
    """How many of these components to keep. Too many would all correlate by chance."""
    if len(variances) <= min(max(rows / 8, 2), MAX_COMPONENTS) or _is_exact(variances, rows):
        return len(variances)
    clear = int(np.count_nonzero(variances > _ABOVE_MEDIAN * np.median(variances)))
    return min(max(clear, math.ceil(rows / 16), 2), max(rows // 4, 1), MAX_COMPONENTS)


def _is_exact(variances: FloatArray, rows: int) -> bool:
    """Whether so few components are left of a short table that it must be free of noise."""
    return len(variances) <= min(rows - 3, 16)
