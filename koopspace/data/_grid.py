"""Samples at uneven times as rows of an even grid. Times are in steps of that grid."""

import math

import numpy as np

from koopspace.typing import Array, FloatArray, IntArray

_ROUNDING = 1e-6
# A step is bridged up to so many steps of the grid, so many times the median of the steps near it,
# or so many times a length that nine steps in ten stay within.
_GRID_STEPS, _MEDIANS, _NEAR, _DECILES = 4.0, 4.0, 8, 2.5


def pauses(ticks: FloatArray, bridged: float) -> IntArray:
    """The samples after which comes a step that is exceptionally long, and above `bridged`."""
    steps = np.diff(ticks)
    usual = float(np.quantile(steps, 0.9, method="lower")) if len(steps) else 1.0
    long = np.flatnonzero(steps > max(_GRID_STEPS, _DECILES * usual, bridged))
    if not len(long):
        return long
    near = np.pad(steps, _NEAR, "reflect")[long[:, None] + np.arange(2 * _NEAR + 1)]
    return np.asarray(long[steps[long] > _MEDIANS * np.median(near, axis=1)])


def grid_of(ticks: FloatArray) -> FloatArray:
    """Times one step apart within `ticks`. They end at the last, from which a forecast starts."""
    return np.asarray(ticks[-1] - np.arange(math.floor(ticks[-1] - ticks[0] + _ROUNDING), -1, -1))


def interpolated(ticks: FloatArray, values: Array, at: FloatArray) -> Array:
    """The piecewise-linear interpolant of (times, channels) `values`, which ends flat."""
    if len(ticks) == 1:
        return np.repeat(values, len(at), axis=0)
    below = (np.searchsorted(ticks, at, "right") - 1).clip(0, len(ticks) - 2)
    shares = ((at - ticks[below]) / (ticks[below + 1] - ticks[below])).clip(0, 1)[:, None]
    return np.asarray((1 - shares) * values[below] + shares * values[below + 1])


def cell_means(ticks: FloatArray, values: Array, grid: FloatArray) -> Array:
    """The interpolant's mean over the step around each grid point, or its value at either end.

    A mean uses every sample where they are dense, and lets little of what is fast there alias.
    """
    if len(grid) < 3:
        return interpolated(ticks, values, grid)
    moved, edges = values - (level := values.mean(axis=0)), grid[:-1] + 0.5
    areas = np.zeros_like(moved)
    np.cumsum(np.diff(ticks)[:, None] * (moved[1:] + moved[:-1]) / 2, axis=0, out=areas[1:])
    below = np.searchsorted(ticks, edges, "right") - 1
    heights = (moved[below] + interpolated(ticks, moved, edges)) / 2
    means = np.diff(areas[below] + (edges - ticks[below])[:, None] * heights, axis=0) + level
    first, last = interpolated(ticks, values, grid[[0, -1]])
    return np.vstack([first, means, last])


def shared_rows(ticks: FloatArray, grid: FloatArray, *, cell: float) -> int:
    """The most earlier rows that share a sample with a row, if each reads a `cell` so wide."""
    padded, margin = np.concatenate([ticks[:1] - 1, ticks, ticks[-1:] + 1]), cell / 2 - _ROUNDING
    reached = np.searchsorted(grid, padded[2:] + margin) - np.searchsorted(
        grid, padded[:-2] - margin
    )
    return max(int(reached.max()) - 1, 0)
