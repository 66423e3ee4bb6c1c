"""From seconds to whole numbers of samples, and from runs to their usual length and windows."""

import math
import sys
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from koopspace.typing import Array


def whole_above(ratio: float) -> int:
    """⌈ratio⌉, where a ratio such as 0.07 / 0.01, whole but for rounding, counts as whole."""
    return math.ceil(min(ratio * (1 - 1e-9), sys.maxsize))


def nearest_whole(ratio: float) -> int:
    """The nearest integer. Halves go up, whichever way the ratio was rounded."""
    return math.floor(min(ratio * (1 + 1e-9) + 0.5, sys.maxsize))


def lag_in_samples(lag: float | None, dt: float) -> int:
    """The whole number of steps that is nearest to `lag` seconds, and at least one."""
    return 1 if lag is None else max(1, nearest_whole(lag / dt))


def is_same_step(dt: float, other: float) -> bool:
    """Whether two steps agree to ten digits. One taken from time stamps has lost the others."""
    return math.isclose(dt, other, rel_tol=1e-10)


def typical_length(lengths: Sequence[int]) -> int:
    """The length that half of all samples lie in runs no longer than."""
    ordered = np.sort(lengths)
    return int(ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)])


def windows(series: Array, samples: int) -> Array:
    """A read-only (time − samples + 1, samples, channels) view of every stretch of `series`."""
    # `sliding_window_view` takes twice as long, which is 3% of a small fit.
    shape = max(len(series) - samples + 1, 0), samples, series.shape[1]
    return as_strided(series, shape, series.strides[:1] + series.strides, writeable=False)
