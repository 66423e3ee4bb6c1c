"""Principal components of channels that have each been scaled to one size."""

import math
from typing import NamedTuple

import attrs
import numpy as np

from koopspace._checks import ROUNDING
from koopspace.estimators import _leading
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._whitening import cholesky
from koopspace.estimators._linear import constant_error
from koopspace.estimators._moments import Moments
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
_CLIFF, _CLEAN = 1e3, 1e-2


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
        moments = Moments.total(Moments.of(x / peaks, center=center) for x in given.chunks())
        mean, variances = moments.mean, moments.xx.diagonal().real
    # Each column is measured in its own floor, so that one floor serves them all.
    floor = _FLOOR if is_linear else _NONLINEAR_FLOOR
    squares = variances + max(precision, ROUNDING) ** 2 / floor * (variances + np.abs(mean) ** 2)
    sizes = np.sqrt(np.where(squares > 0 if has_units else False, squares, squares.max() or 1.0))
    if is_wide:
        table /= sizes
        gram = table @ table.conj().T / rows
    else:
        gram = moments.xx / np.outer(sizes, sizes)
    strengths, directions = _leading.of_matrix(gram, min(len(gram), 2 * MAX_COMPONENTS))
    floor *= max(strengths[0], 1 + given.width / rows)
    if not (kept := _supported(strengths, floor, rows)):
        raise constant_error()
    # The channels of a short table are all kept if they are a state with little noise.
    is_full = len(strengths) == given.width <= MAX_COMPONENTS and strengths[-1] > floor
    directions = directions if is_full else directions[:, :kept]
    if is_wide:
        directions = (directions.conj().T @ table).conj().T / np.sqrt(rows * strengths[:kept])
    origin, units = mean * peaks, sizes * peaks
    signal = given.mapped(lambda x: (x - origin) @ (directions / units[:, None]), len(directions.T))
    signal = attrs.evolve(signal, floor=floor)
    if kept < signal.width and not _is_state(signal, center=center):
        signal = _leading_columns(signal, kept)
    if not is_linear:
        signal = _leading_columns(signal, _before_spikes(signal, strengths[: signal.width]))
    return Components(signal, directions.conj().T[: signal.width] * units)


def _leading_columns(signal: Signal, count: int) -> Signal:
    if count == signal.width:
        return signal
    return signal.mapped(lambda rows: np.ascontiguousarray(rows[:, :count]), count)


def _before_spikes(signal: Signal, variances: FloatArray) -> int:
    """How many columns come before the first weak one that a few samples make up."""
    fourths = sum(np.sum((rows * rows.conj()).real ** 2, axis=0) for rows in signal.chunks())
    kurtoses = fourths / variances**2 / signal.count()
    limit = np.clip(signal.count() / _FEW_SAMPLES, *np.multiply(_SPIKY, kurtoses[0]))
    is_spiky = (kurtoses > limit) & (variances < _WEAK * variances[0])
    return int(np.argmax(np.append(is_spiky, True)))


def _supported(variances: FloatArray, floor: float, rows: int) -> int:
    """How many components to keep. In a short table, too many would all correlate by chance."""
    count = int(np.count_nonzero(variances > floor))
    if count <= min(max(rows / 8, 2), MAX_COMPONENTS):
        return count
    # Whatever lies above a cliff in the variances is signal, however short the table.
    levels = np.maximum(variances[: min(rows - 2, MAX_COMPONENTS + 1)], floor)
    above_cliff = int(np.flatnonzero(levels[:-1] > _CLIFF * levels[1:]).max(initial=-1)) + 1
    clear = int(np.count_nonzero(variances > _ABOVE_MEDIAN * np.median(variances[:count])))
    usual = min(max(clear, math.ceil(rows / 16), 2), max(rows // 4, 1), MAX_COMPONENTS, count)
    return max(usual, above_cliff)


def _is_state(signal: Signal, *, center: bool) -> bool:
    """Whether each row determines the next almost exactly, with rows to spare."""
    if (spare := signal.count(2) - signal.width - center) < 2:
        return False
    gram, width = signal.moments(2, center=center).covariance, signal.width
    root = cholesky(gram, signal.floor)
    shares = np.abs(root.diagonal()[width:]) ** 2 / gram.diagonal()[width:].real
    return bool(shares.max() < _CLEAN * spare / signal.count(2))
