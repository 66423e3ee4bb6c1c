"""From seconds to whole numbers of samples, and from a series to its windows."""

import math
import sys

from numpy.lib.stride_tricks import as_strided

from koopspace.typing import Array


def whole_above(ratio: float) -> int:
    """⌈ratio⌉, where a ratio such as 0.07 / 0.01, whole but for rounding, counts as whole."""
    return math.ceil(min(ratio * (1 - 1e-9), sys.maxsize))


def nearest_whole(ratio: float) -> int:
    """The nearest integer. Halves go up, whichever way the ratio was rounded."""
    return math.floor(min(ratio * (1 + 1e-9) + 0.5, sys.maxsize))


def windows(series: Array, samples: int) -> Array:
    """A read-only (time − samples + 1, samples, channels) view of every stretch of `series`."""
    # `sliding_window_view` takes twice as long, which is 3% of a small fit.
    shape = max(len(series) - samples + 1, 0), samples, series.shape[1]
    return as_strided(series, shape, series.strides[:1] + series.strides, writeable=False)
