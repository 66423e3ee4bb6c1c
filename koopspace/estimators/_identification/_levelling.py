"""Gusts and bursts: stretches of a driven signal in which the noise is far louder than elsewhere.

Unweighted, those few rows would decide the fit, and their accidents would pass for modes. A stretch
divided by a constant is still a trial of the same system, so each is brought to the usual level.
"""

import math
from collections.abc import Sequence
from itertools import compress, pairwise

import attrs
import numpy as np

from koopspace.estimators._identification._autoregression import innovation
from koopspace.estimators._identification._modes import Mode
from koopspace.estimators._identification._screening import is_sharp
from koopspace.estimators._identification._signal import Signal
from koopspace.typing import Array, FloatArray

# The level is measured in blocks of at least this many rows, and in at most this many blocks.
_BLOCK_ROWS, _MAX_BLOCKS = 48, 2**13
_MAX_MEMORY, _BRIEF = 32, 5
# A stretch ends where the variance changes by this factor.
_STEP = 3.0
# Levels are left alone until they cost this factor in the effective number of rows.
_UNEVEN = 2.0
_APART = 3


def levelled(signal: Signal, memory: int) -> Signal | None:
    """`signal` cut into stretches of one level of noise, or None if it has about one level anyway.

    The noise is what so many rows of `memory` do not predict.
    """
    size = max(_BLOCK_ROWS, signal.count() // _MAX_BLOCKS)
    memory = min(memory, _MAX_MEMORY)
    # The level of a short trial is mere chance.
    if sum(length for length in signal.lengths if length < memory + size) > signal.count() / 10:
        return None
    columns = innovation(signal, memory)
    stretches, levels = [], []
    for trial, length in enumerate(signal.lengths):
        if length > memory:
            variances = _variances(signal.cut([(trial, 0, length)]), columns, size)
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
    pieces = signal.cut(list(compress(stretches, is_kept)))

    def scaled(factor: float) -> Signal:
        return attrs.evolve(pieces, read=lambda k, *span: factor * gains[k] * pieces.read(k, *span))

    return scaled(math.sqrt(pieces.energy() / scaled(1).energy())).held()


def _variances(trial: Signal, columns: Array, size: int) -> FloatArray:
    """A high quantile of the squared innovations in each block of `size` rows, or its neighbours.

    A mean would also rise at a jump between two states, which belongs to the dynamics.
    """
    batches = trial.windows(len(columns) // trial.width)
    squares = np.concatenate([np.mean(np.abs(rows @ columns) ** 2, axis=1) for rows in batches])
    size = min(size, len(squares))
    blocks = squares[: len(squares) // size * size].reshape(-1, size)
    highs = np.pad(np.partition(blocks, 7 * size // 8)[:, 7 * size // 8], 1, constant_values=1e-12)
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


def keeps(modes: Sequence[Mode], before: Sequence[Mode]) -> bool:
    """Whether the `modes` of a levelled signal hold each sharp and lasting one from `before`.

    If not, the level followed the state, as in a nonlinear system, and is part of the dynamics.
    """
    values = np.array([mode.eigenvalue for mode in modes])
    return len(modes) > 0 and all(
        np.abs(values - old.eigenvalue).min() < _APART * abs(old.error)
        for old in before
        if is_sharp(old) and old.decay_rate * old.dt * _BLOCK_ROWS < 1
    )
