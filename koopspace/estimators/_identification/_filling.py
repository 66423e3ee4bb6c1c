"""Short holes in a driven signal, filled with values that it could have had.

A straight line across a hole is a distortion, which shows as faint false modes and shrinks the fast
ones. Each hole is instead drawn from an autoregression, given the samples around it, and the
autoregression is fitted again to the result. This is stochastic EM (Celeux and Diebolt, 1985).
"""

import attrs
import numpy as np
import scipy.linalg

from koopspace.data import interpolated
from koopspace.estimators._identification._autoregression import autoregression, innovation
from koopspace.estimators._identification._signal import Signal
from koopspace.typing import Array, IntArray

# A hole has up to so many rows, or this share of its trial. Clipping makes its longest holes in the
# largest swings, so cutting there would add damping.
_LONGEST_HOLE, _LONGEST_SHARE = 128, 0.01
_ROUNDS, _MAX_MEMORY = 6, 64
# Up to so many holes, or one in so many rows and this share of all, cutting loses little.
_FEW, _FAR_APART, _SLIGHT = 8, 500, 0.05
# With a larger share of the rows missing, the draws would mostly confirm themselves.
_TOO_MANY = 0.4
_MAX_ENTRIES = 2**23


def filled(signal: Signal) -> Signal | None:
    """`signal` with its short holes filled; or None if its clock is uneven, or has too few."""
    trials, holes = [], []
    for times, values in signal.observed or ():
        ticks = (times - times[0]) / signal.dt
        if not np.allclose(ticks, rows := np.rint(ticks).astype(np.intp), rtol=0, atol=1e-6):
            return None
        ends = np.flatnonzero(np.diff(rows) > max(_LONGEST_HOLE, _LONGEST_SHARE * rows[-1]) + 1) + 1
        for known, samples in zip(np.split(rows, ends), np.split(values, ends), strict=True):
            grid = np.arange(known[0], known[-1] + 1.0)
            trials.append(interpolated(known + 0.0, samples, grid))
            holes.append(np.delete(np.arange(len(grid)), known - known[0]))
    count, total = sum(map(len, holes)), sum(map(len, trials))
    separate = sum(np.count_nonzero(np.diff(missing, prepend=-1) > 1) for missing in holes)
    is_slight = separate <= total / _FAR_APART and count < _SLIGHT * total
    if separate <= _FEW or is_slight or count > _TOO_MANY * total:
        return None
    mean, rng = np.concatenate(trials).mean(axis=0), np.random.default_rng(0)
    trials = [rows - mean for rows in trials]
    whole = signal.holding(trials)
    for _ in range(_ROUNDS):
        memory = autoregression(whole, _MAX_MEMORY, center=True).order
        if count * memory * signal.width**2 > _MAX_ENTRIES:
            return None
        taps = innovation(whole, memory).reshape(memory + 1, signal.width, -1)
        for rows, missing in zip(trials, holes, strict=True):
            # Those near an end lack a whole memory, and keep their lines.
            _draw(rows, missing[(missing >= memory) & (missing < len(rows) - memory)], taps, rng)
    return attrs.evolve(signal.holding([rows + mean for rows in trials]), observed=signal.observed)


def _draw(rows: Array, holes: IntArray, taps: Array, rng: np.random.Generator) -> None:
    """Redraw the `holes` of `rows`, given that `taps` turn each window into unit white noise."""
    if not len(holes):
        return
    span, width = taps.shape[:2]
    count, adjoints = len(rows) - span + 1, taps.conj().mT
    noise = rng.normal(size=(count, width))
    if rows.dtype.kind == "c":
        noise = (noise + 1j * rng.normal(size=noise.shape)) / 2**0.5
    # The values whose innovations are nearest to fresh noise are a draw from the conditional law.
    misses = sum((rows[k : k + count] @ taps[k] for k in range(span)), start=-noise)
    slopes = np.sum([misses[holes - k] @ adjoints[k] for k in range(span)], axis=0)
    # The precision between two rows depends only on their distance, and vanishes beyond a span.
    blocks = np.array([(taps[: span - k] @ adjoints[k:]).sum(axis=0) for k in range(span + 1)])
    reach = (np.searchsorted(holes, holes + span) - np.arange(len(holes))).max()
    first = np.arange(len(holes) * width)
    second = np.minimum(first + np.arange(reach * width)[:, None], first[-1])
    lags = np.minimum(holes[second // width] - holes[first // width], span)
    band = blocks[lags, first % width, second % width]
    rows[holes] -= scipy.linalg.solveh_banded(band, slopes.ravel(), lower=True).reshape(-1, width)
