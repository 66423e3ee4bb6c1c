"""The rows of a trial that a fit must leave out: those with NaN, and lone wild samples."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from koopspace._frozen import read_only
from koopspace.data._series import doubles
from koopspace.errors import InvalidValueError
from koopspace.typing import FloatArray, IntArray

# A glitch is this many times further from both its neighbours than the signal otherwise moves.
_WILD = 8.0
# That is judged on so many steps to either side, and on groups of steps from all along the trial.
_NEARBY = 16
_GROUPS, _GROUP_STEPS = 4, 8
# A channel with spikes in more than this share of its rows, and more than a few, is made of them.
_RARE, _FEW = 0.004, 4

_CHUNK_ENTRIES = 2**15
_NONE = read_only(np.empty(0, np.intp))


def bad_rows(
    values: NDArray[np.generic], name: str, *, glitches: bool
) -> tuple[IntArray, IntArray]:
    """The rows that hold a NaN, and the other rows that hold a glitch if those are sought."""
    if not glitches or len(values) < 2 * _NEARBY:
        return _nan_rows(values, name), _NONE
    size = max(_CHUNK_ENTRIES // values.shape[1], 8)
    found, is_finite = [], True
    with np.errstate(over="ignore", invalid="ignore"):
        usual = _usual_steps(values)
        # A flat comparison is several times quicker than one that broadcasts over short rows.
        bounds = (-(_WILD**2) * usual * usual)[None].repeat(min(size, len(values)), axis=0).ravel()
        for start in range(0, len(values) - 2, size):
            rows = _reals(values[start : start + size + 2])
            steps = rows[1:] - rows[:-1]
            turns = (steps[1:] * steps[:-1]).ravel()
            if (turns > bounds[: len(turns)]).all():  # which no NaN or infinity is
                continue
            is_finite = is_finite and bool(np.isfinite(rows).all())
            places, columns = np.divmod(np.flatnonzero(turns < bounds[: len(turns)]), len(usual))
            found.append(_wild(values, start + 1 + places, columns, usual))
    # An infinite first or last sample makes no turn.
    is_finite = is_finite and bool(np.isfinite(values[:: len(values) - 1]).all())
    missing = _NONE if is_finite else _nan_rows(values, name)
    if not found:
        return missing, _NONE
    places, columns = np.concatenate(found, axis=1)
    is_rare = np.bincount(columns)[columns] <= max(_RARE * len(values), _FEW)
    return missing, np.setdiff1d(places[is_rare], missing)


def _reals(rows: NDArray[np.generic]) -> FloatArray:
    """Doubles, with the parts of a complex channel side by side."""
    return doubles(rows).view(np.float64)


def _usual_steps(values: NDArray[np.generic]) -> FloatArray:
    """For each channel, a large ordinary step. It is infinite where most steps are zero."""
    pairs = _reals(values[_probes(len(values))])
    steps = np.abs(pairs[1] - pairs[0])
    # A glitch spoils only the group that it falls in.
    usual = np.fmin.reduce(np.fmax.reduce(steps.reshape(_GROUP_STEPS, _GROUPS, -1)))
    return np.where(usual > 0, usual, np.inf)


@lru_cache(maxsize=64)
def _probes(rows: int) -> IntArray:
    """The rows before and after steps from all along a trial."""
    count = _GROUPS * _GROUP_STEPS
    return np.add.outer([0, 1], np.arange(count) * (rows - 2) // (count - 1))


def _wild(
    values: NDArray[np.generic], rows: IntArray, columns: IntArray, usual: FloatArray
) -> IntArray:
    """The (2, n) rows and columns of those sharp turns that nothing near them accounts for."""
    around = _around(values, rows, columns, 2)
    steps = np.abs(np.diff(around))
    jumps = steps[:, 1:3].min(axis=1) / _WILD
    beside = np.fmax(np.fmax(steps[:, 0], steps[:, 3]), np.abs(around[:, 3] - around[:, 1]))
    is_lone = jumps > np.fmax(beside, usual[columns])
    rows, columns, jumps = rows[is_lone], columns[is_lone], jumps[is_lone]
    steps = np.abs(np.diff(_around(values, rows, columns, _NEARBY)))
    # Two of the steps are its own, and two more may be another glitch's.
    is_wild = np.count_nonzero(steps > jumps[:, None], axis=1) <= 4
    return np.array([rows[is_wild], columns[is_wild]])


def _around(
    values: NDArray[np.generic], rows: IntArray, columns: IntArray, reach: int
) -> FloatArray:
    """For each of these entries of `_reals(values)`, its column from `reach` before to after."""
    near = (rows[:, None] + np.arange(-reach, reach + 1)).clip(0, len(values) - 1)
    if values.dtype.kind != "c":
        return np.asarray(values[near, columns[:, None]], np.float64)
    entries = values[near, columns[:, None] // 2].astype(np.complex128)
    return np.asarray(np.where(columns[:, None] % 2, entries.imag, entries.real))


def _nan_rows(values: NDArray[np.generic], name: str) -> IntArray:
    """The rows with a NaN. Infinity is no sign for a gap, and is refused."""
    size, found = max(8 * _CHUNK_ENTRIES // values.shape[1], 1), [_NONE]
    for start in range(0, len(values), size):
        rows = values[start : start + size]
        if (is_finite := np.isfinite(rows)).all():
            continue
        if (is_infinite := np.isinf(rows)).any():
            row, channel = np.argwhere(is_infinite)[0]
            raise InvalidValueError(
                f"{name} must be finite, got {rows[row, channel]} at sample {start + row} of "
                f"channel {channel}: replace it with NaN to leave that sample out"
            )
        found.append(start + np.flatnonzero(~is_finite.all(axis=1)))
    return np.concatenate(found)
