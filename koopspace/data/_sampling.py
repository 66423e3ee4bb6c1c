"""From seconds to whole numbers of samples, and from a series to its windows."""

import math
import sys

from numpy.lib.stride_tricks import sliding_window_view

from koopspace.typing import Array


def whole_above(ratio: float) -> int:
    """⌈ratio⌉, where a ratio such as 0.07 / 0.01, whole but for rounding, counts as whole."""
    return math.ceil(min(ratio * (1 - 1e-9), sys.maxsize))


def nearest_whole(ratio: float) -> int:
    """The nearest integer. Halves go up, whichever way the ratio was rounded."""
    return math.floor(min(ratio * (1 + 1e-9) + 0.5, sys.maxsize))


def windows(series: Array, samples: int) -> Array:
    """A read-only (time − samples + 1, samples, channels) view of every stretch of `series`."""
    return sliding_window_view(series, samples, axis=0).swapaxes(1, 2)
