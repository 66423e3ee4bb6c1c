"""Jumps in the level of a record, as when a sensor is moved or zeroed again.

The variance of a large one swamps all else, so that a record with it passes for nonlinear, or for
evenly driven. A jump is abrupt, lasts, and has no like on either side: trends, blows and the edges
of a waveform are none.
"""

from itertools import pairwise

import numpy as np
from attrs import evolve

from koopspace.data import Recording, Series
from koopspace.estimators import States
from koopspace.monitor._records import between
from koopspace.monitor._search import whitened
from koopspace.typing import Array, FloatArray

# The level after a jump lasts for so many rows, and differs by so many standard deviations.
_LASTING, _LARGE = 100, 2.0
# The means of so many rows before and after it differ by this much more than anywhere else.
_WIDTHS, _UNIQUE = (1, 4, 16, 48), 1.5
# So many rows on each side of a jump may hold its rise, or the ringing of a filter.
_SETTLING = 32
# Jumps are a waveform if they are more than a few, and more than one in so many rows.
_FEW, _RARE = 4, 800
# Running sums leave a constant stretch about this share of the variance.
_ROUNDING = 1e-12


def without_jumps(record: Recording, found: States) -> tuple[Recording, list[float]]:
    """`record` at one level, with a gap around each jump in what was `found`; and their steps."""
    if record.input_count or not (rows := _jumps(found)):
        return record, []  # known inputs move the level too
    # These two differ if the level jumped during a gap.
    stops = found.steps[np.subtract(rows, 1)] + found.cell
    starts = np.maximum(found.steps[rows] - found.reach, stops)
    runs, margin = [], _SETTLING * found.cell
    for ends in zip([-np.inf, *starts + margin], [*stops - margin, np.inf], strict=True):
        if part := between(record, *ends):
            level = sum(run.samples().sum(axis=0) for run in part.trials) / len(part)
            runs += [_lowered(run, np.asarray(level)) for run in part.trials]
    return Recording.of_runs(runs, like=record), starts.tolist()


def _lowered(run: Series, level: Array) -> Series:
    times, values = run.observed()
    recorded = run.recorded and (times, values - level)
    return evolve(run.with_samples(run.samples() - level), recorded=recorded)


def _jumps(found: States) -> list[int]:
    """The first row of each new level."""
    series, places = whitened(found.components, 0), found.steps / found.cell
    rows = _candidates(series)
    # Those that fail lengthen the sides of the others, which may then fail in turn.
    while True:
        trios = zip([0, *rows], rows, [*rows[1:], len(series)], strict=False)
        kept = [row for a, row, b in trios if _is_jump(series[a:b], places[a:b], row - a)]
        if kept == rows:
            return rows if len(rows) <= max(_FEW, len(series) / _RARE) else []
        rows = kept


def _means(series: FloatArray, width: int) -> FloatArray:
    """Those of every `width` consecutive rows."""
    sums = np.cumsum(np.pad(series, ((1, 0), (0, 0))), axis=0)
    return np.asarray((sums[width:] - sums[:-width]) / width)


def _candidates(series: FloatArray) -> list[int]:
    """The rows at which the level moves far, and further than at any other nearby."""
    means = _means(series, _LASTING)
    variances = np.maximum(_means(series**2, _LASTING) - means**2, _ROUNDING * series.var())
    moves = (means[_LASTING:] - means[:-_LASTING]) ** 2
    scores = np.max(moves / (variances[_LASTING:] + variances[:-_LASTING]), axis=1, initial=0)
    rows = [
        row + _LASTING
        for row in np.flatnonzero(scores > _LARGE**2 / 2).tolist()
        if scores[row] == scores[max(row - _LASTING, 0) : row + _LASTING].max()
    ]
    return [row for last, row in pairwise([0, *rows]) if row - last >= _LASTING]


def _is_jump(series: FloatArray, places: FloatArray, row: int) -> bool:
    """Whether there is one at `row`, and no other. But for gaps, `places` count the rows."""
    sides = series[: row - _SETTLING], series[row + _SETTLING :]
    bar = _LARGE * np.max([side.std(axis=0) for side in sides], axis=0)
    is_lasting = np.abs(sides[1].mean(axis=0) - sides[0].mean(axis=0)) > bar
    for width in _WIDTHS:
        near = slice(row - 2 * width, row + 2 * width)
        own = _largest_moves(series[near], width, width)
        # During a gap, a level that drifts has had longer to do so.
        lag = width + round(np.sum(np.diff(places[near]) - 1))
        others = np.maximum(*(_largest_moves(side, width, lag) for side in sides))
        if np.any(is_lasting & (own > bar) & (own > _UNIQUE * others)):
            return True
    return False


def _largest_moves(series: FloatArray, width: int, lag: int) -> FloatArray:
    """For each column, how far the mean of `width` rows ever moves in `lag` rows."""
    means = _means(series, width)
    if lag >= len(means):
        return np.asarray(np.ptp(means, axis=0))
    return np.asarray(np.abs(means[lag:] - means[:-lag]).max(axis=0))
