"""Gusts and bursts: stretches of a driven signal in which the noise is far louder than elsewhere.

Unweighted, those few rows would decide the fit, and their accidents would pass for modes. A stretch
divided by a constant is still a trial of the same system, so each is brought to the usual level.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import compress, pairwise

import attrs
import numpy as np

from koopspace.estimators._identification._autoregression import innovation, innovations
from koopspace.estimators._identification._modes import Mode, nearest, total_variance
from koopspace.estimators._identification._screening import (
    FAINT,
    is_clear,
    is_sharp,
    screened,
)
from koopspace.estimators._identification._signal import Signal
from koopspace.typing import Array, FloatArray

# The level is measured in blocks of at least this many rows, and in at most this many blocks.
_BLOCK_ROWS, _MAX_BLOCKS = 48, 2**13
_MAX_MEMORY, _BRIEF, _ROUNDS = 32, 5, 3
# A stretch ends where the variance changes by this factor.
_STEP = 3.0
# Levels are left alone until they cost this factor in the effective number of rows.
_UNEVEN = 2.0
_APART = 3
# The peaks that a burst leaves by accident err by more than this share of their half-widths.
_PRECISE = 0.05


def levelled(signal: Signal, memory: int) -> Signal | None:
    """`signal` cut into stretches of one level of noise, or None if it has about one level anyway.

    The noise is what so many rows of `memory` do not predict.
    """
    even = None
    # Loud bursts spoil that prediction, and so hide faint ones until they are out of the way.
    for _ in range(_ROUNDS):
        if not (better := _levelled_once(even or signal, min(memory, _MAX_MEMORY))):
            break
        even = better
    return even


def _levelled_once(signal: Signal, memory: int) -> Signal | None:
    size = max(_BLOCK_ROWS, signal.count() // _MAX_BLOCKS)
    # The level of a short trial is mere chance.
    if sum(length for length in signal.lengths if length < memory + size) > signal.count() / 10:
        return None
    columns = innovation(signal, memory)
    stretches, levels = [], []
    for trial, length in enumerate(signal.lengths):
        if length > memory:
            variances = _variances(innovations(signal, trial, columns), size)
            edges = [0, *(memory + size * np.arange(1, len(variances))).tolist(), length]
            for first, last in pairwise(_breaks(variances)):
                stretches.append((trial, edges[first], edges[last]))
                levels.append(variances[first:last].mean())
    rows = [stop - start for _, start, stop in stretches]
    mean, mean_square = np.average([levels, np.square(levels)], axis=1, weights=rows)
    if mean_square < _UNEVEN * mean**2:
        return None
    # Quiet stretches are not raised, since they may be no more than a sensor that was off.
    usual = np.quantile(levels, 0.5, weights=rows, method="inverted_cdf")
    # A brief burst would still stand out wherever the spectrum is low, and little is lost with it.
    is_kept = (np.array(rows) > _BRIEF * size) | (np.array(levels) < _STEP * usual)
    gains = 1 / np.sqrt(np.maximum(levels, usual))[is_kept]
    pieces = attrs.evolve(signal.cut(list(compress(stretches, is_kept))), is_levelled=True)

    def scaled(factor: float) -> Signal:
        return attrs.evolve(pieces, read=lambda k, *span: factor * gains[k] * pieces.read(k, *span))

    return scaled(math.sqrt(pieces.energy() / scaled(1).energy())).held()


def _variances(batches: Iterable[Array], size: int) -> FloatArray:
    """A high quantile of the squared innovations in each block of `size` rows, or its neighbours.

    A mean would also rise at a jump between two states, which belongs to the dynamics.
    """
    squares = np.concatenate([np.mean(np.abs(rows) ** 2, axis=1) for rows in batches])
    size = min(size, len(squares))
    blocks = squares[: len(squares) // size * size].reshape(-1, size)
    highs = np.partition(blocks, 7 * size // 8)[:, 7 * size // 8]
    # A burst at the very end, such as the edge of a filter, is in too few windows for a quantile.
    highs[-1] = max(highs[-1], squares[blocks.size - size // 8 - 1 :].mean())
    highs = np.pad(highs, 1, constant_values=1e-12)
    return np.asarray(np.maximum(np.maximum(highs[:-2], highs[2:]), highs[1:-1] + 1e-12))


def _breaks(variances: FloatArray) -> list[int]:
    """The block at which each stretch starts, and then the number of blocks."""
    breaks, total = [0], 0.0
    for block, variance in enumerate(variances.tolist()):
        count = block - breaks[-1]
        if count and not total / _STEP <= variance * count <= total * _STEP:
            breaks.append(block)
            total = 0.0
        total += variance
    return [*breaks, len(variances)]


def confirmed(modes: Sequence[Mode], before: Sequence[Mode], duration: float) -> list[Mode]:
    """The `modes` of a levelled signal, or none unless they hold each sharp one from `before`.

    If not, the level followed the state, as in a nonlinear system, and is part of the dynamics. Or
    the mode was over within the bursts that were left out.
    """
    # The quiet also uncovers traces: a filter's ringing, and the error of the mean times each gain.
    trace = FAINT**2 * total_variance(modes)
    kept = [m for m in modes if m.variance > trace or any(_holds(m, old) for old in before)]
    kept = [_as_loud(mode, before) for mode in kept]
    new, old = (screened(each, duration=duration, is_hidden=True) for each in (kept, before))
    is_whole = kept and all(any(_holds(x, m) for x in new) for m in filter(_is_beyond_doubt, old))
    return kept if is_whole else []


def _is_beyond_doubt(mode: Mode) -> bool:
    """Whether `mode` is sharp, and either outlasts a burst or is a well-measured peak."""
    is_peak = not mode.is_broad and abs(mode.error) < _PRECISE * mode.decay_rate
    return is_sharp(mode) and (is_peak or mode.decay_rate * mode.dt * _BLOCK_ROWS < 1)


def _as_loud(mode: Mode, before: Sequence[Mode]) -> Mode:
    """`mode` at the size that it had `before`, since a brief one loses most with the bursts."""
    old = nearest(before or [mode], mode)
    if not (_holds(mode, old) and is_clear(old) and old.rank == mode.rank):
        return mode
    gain = math.sqrt(old.whole_variance / mode.whole_variance)
    return attrs.evolve(mode, shape=gain * mode.shape, variance=gain**2 * mode.variance)


def _holds(new: Mode, old: Mode) -> bool:
    """Whether `new` agrees with `old`, and is not far vaguer."""
    gap, reach = abs(new.eigenvalue - old.eigenvalue), _APART * abs(old.error)
    # A few impacts make the error of a peak too small. A far sharper one need only overlap it.
    if _APART * abs(new.error) < abs(old.error) and not old.is_broad:
        reach = np.clip(2 * new.decay_rate, reach, _APART * reach)
    return bool(gap < reach) and abs(new.error) < _APART * abs(old.error)
