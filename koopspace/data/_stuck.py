"""The rows of a trial in which a sensor is stuck: at a limit, frozen, or within its last digit."""

import numpy as np
from numpy.typing import NDArray

from koopspace._checks import precision
from koopspace.data._series import doubles
from koopspace.typing import BoolArray, FloatArray, IntArray

# A limit holds so many times more samples than each of the next few levels. The peak of a rounded
# sine holds up to 2.4 times more.
_PILED, _LEVELS = 3, 3
# It must also be unlikely, to this level, given the samples at so many levels below it.
_CHANCE, _NEAR_LEVELS = 1e-4, 8
# With a larger share of the rows at a limit, the plateaus are the signal.
_MOST = 0.25
# Values within this share of a channel's range differ only by rounding.
_ALIKE = 1e-6
# All channels are frozen from so many equal rows on, if they otherwise move for four times as long
# at a stretch and repeat in under this share of those rows.
_FROZEN, _REPEATS = 8, 0.05
# A signal that dies away has steps far below its usual ones before it is constant.
_ABRUPT = 1e-3
# A rounded signal has settled if it stays within a count of rest for so many rows, this share of
# all, and so many times its longest pause elsewhere, which one that hops between levels has.
_SETTLED, _LASTING, _PAUSES = 16, 0.1, 6
# Noise that moves every channel in this share of those rows is as large as the rounding was.
_FLICKER = 0.2
# It is rounded if at least so many entries lie within so many counts of rest, all at whole counts.
_FEWEST, _NEAR_COUNTS = 4, 16
_CHUNK_ENTRIES = 2**18


def frozen_rows(values: NDArray[np.generic]) -> IntArray:
    """Those of any padding or dropout: a stretch of equal rows in a signal that is never still."""
    repeats: IntArray = np.flatnonzero(values[1:, 0] == values[:-1, 0])
    if len(repeats) < _FROZEN - 1 or values.dtype.kind == "b":
        return repeats[:0]
    repeats = np.compress((values[repeats] == values[repeats + 1]).all(axis=1), repeats)
    starts = repeats[np.diff(repeats, prepend=-2) > 1]
    stops = repeats[np.diff(repeats, append=len(values) + 1) > 1] + 1
    is_long = stops - starts >= _FROZEN - 1
    starts, stops = starts[is_long], stops[is_long] + 1
    moving = len(values) - (stops - starts).sum()
    others = len(repeats) - (stops - starts - 1).sum()
    if not len(starts) or moving < 4 * _FROZEN * len(starts) or others > _REPEATS * moving:
        return repeats[:0]
    probes = np.setdiff1d(np.linspace(0, len(values) - 2, 64).astype(np.intp), repeats)
    edges = np.clip([starts - 1, stops - 1], 0, len(values) - 2)

    def steps(rows: IntArray) -> FloatArray:
        moves = doubles(values[rows + 1]) - doubles(values[rows])
        return np.asarray(np.abs(moves).max(axis=-1), float)

    is_abrupt = steps(edges).max(axis=0) > _ABRUPT * np.fmax.reduce(steps(probes), initial=0)
    spans = zip(starts[is_abrupt], stops[is_abrupt], strict=True)
    return np.concatenate([repeats[:0], *(np.arange(*span) for span in spans)])


def settled_rows(values: NDArray[np.generic], missing: IntArray) -> IntArray:
    """The end of a rounded signal that has died away, with too little noise to move its last digit.

    Rounding is like white noise only while a signal crosses many levels. After that it is silence,
    beside which any number of modes that imitate the earlier rounding would seem significant.
    """
    none, start = missing[:0], max(len(values) - len(missing) - _SETTLED, 0)
    last = np.delete(values[start:], missing[missing >= start] - start, axis=0)[-_SETTLED:]
    if len(last) < _SETTLED or 2 * np.count_nonzero(last[1:] == last[:-1]) < last.size:
        return none
    rows = np.delete(np.arange(len(values)), missing)
    gaps = np.abs(doubles(values[rows]) - doubles(np.sort(last, axis=0)[_SETTLED // 2]))
    units = gaps.min(axis=0, where=gaps > 0, initial=np.inf)
    # A fit allows for the rounding of floats itself.
    if (units < 10 * precision(values) * (gaps.max(axis=0) + np.abs(doubles(last[-1])))).any():
        return none
    counts = gaps / units
    near = counts[(counts > 0) & (counts < _NEAR_COUNTS)]
    (moving,) = np.nonzero((counts > 1.5).any(axis=1))
    if min(len(near), len(moving)) < _FEWEST or not np.allclose(near, near.round(), atol=0.05):
        return none
    head, tail = counts[moving[0] : moving[-1] + 1], counts[moving[-1] + 1 :]
    pause = _longest_run((head[1:] == head[:-1]).all(axis=1) & head[1:].any(axis=1))
    if len(tail) < max(_SETTLED, _LASTING * len(rows), _PAUSES * pause):
        return none
    flickers = np.mean(tail[len(tail) // 2 :, counts.any(axis=0)] > 0, axis=0)
    return rows[-len(tail) :] if flickers.min() < _FLICKER else none


def clipped_rows(values: NDArray[np.generic]) -> IntArray:
    """Those in which a channel has its highest or lowest value, if samples pile up there."""
    rows: IntArray = np.empty(0, np.intp)
    if values.dtype.kind not in "iuf":
        return rows
    chunks = np.array_split(values, 1 + values.size // _CHUNK_ENTRIES)
    for sign, limits in (1, np.fmax.reduce(values)), (-1, np.fmin.reduce(values)):
        counts = np.sum([np.count_nonzero(chunk == limits, axis=0) for chunk in chunks], axis=0)
        for channel in np.flatnonzero((counts >= _PILED) & (counts < _MOST * len(values))):
            is_at_limit = values[:, channel] == limits[channel]
            others = sign * values[~is_at_limit, channel].astype(float)
            others = others[~np.isnan(others)]
            if _is_piled(int(counts[channel]), others) and not _is_at_rest(is_at_limit, others):
                rows = np.union1d(rows, np.flatnonzero(is_at_limit))
    return rows if len(rows) < _MOST * len(values) else rows[:0]


def _is_piled(count: int, lower: FloatArray) -> bool:
    """Whether `count` samples at the highest level are too many beside the `lower` ones."""
    from scipy.special import pdtrc

    if not len(lower):
        return False
    lower = np.sort(lower)[::-1]
    drops = -np.diff(lower)
    (ends,) = np.nonzero(drops > _ALIKE * np.ptp(lower))
    if count < _PILED * np.diff(np.append(ends, len(drops))[:_LEVELS], prepend=-1).max():
        return False
    if not len(ends):
        return True
    # Whole numbers also tie by chance, as often as the samples near the top fill their levels.
    last = ends[:_NEAR_LEVELS][-1] + 1
    rate = last * drops[ends].min() / (lower[0] - lower[last])
    return bool(pdtrc(count - 2, rate) < _CHANCE)


def _is_at_rest(is_at_limit: BoolArray, others: FloatArray) -> bool:
    """Whether a stay at the limit outlasts every swing of the `others`, as when a pump is off."""
    is_above = others > np.median(others)
    return _longest_run(is_at_limit) > max(_longest_run(is_above), _longest_run(~is_above))


def _longest_run(flags: BoolArray) -> int:
    return int(np.diff(np.flatnonzero(~flags), prepend=-1, append=len(flags)).max()) - 1
