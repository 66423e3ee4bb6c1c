"""Squared distances between two sets of points, at the speed of one matrix product."""

import math
from typing import Literal

import numpy as np

from koopspace.errors import InvalidValueError
from koopspace.typing import FloatArray

# ‖x‖² + ‖y‖² − 2 x·y is off by a few ε ‖x‖². Below this share of ‖x‖², 3 digits are lost.
_CANCELLED = 1e-3
_REPAIR_ENTRIES = 2**16
# Up to this many differences, taking them all is faster than preparing the product.
_DIRECT_ENTRIES = 2**14


def squared_distances(x: FloatArray, y: FloatArray, *, unit: float, smooth: bool) -> FloatArray:
    """The (n, m) matrix of ‖xᵢ − yⱼ‖² / unit², to about 12 digits in every entry.

    If `smooth`, the caller's function has a bounded slope at zero. An absolute error of 1e-12 is
    then enough, and entries may be negative by that much.
    """
    scale = 1 / unit / unit
    if x.size * len(y) <= _DIRECT_ENTRIES:
        differences = np.subtract(x.T[:, :, None], y.T[:, None, :], order="C")
        squares: FloatArray = np.einsum("kij,kij->ij", differences, differences)
        _require_finite(float(squares.sum()) * scale)
        squares *= scale
        return squares
    # Distances do not depend on the origin, and rounding errors grow with the distance from it.
    origin = (x if len(x) <= len(y) else y).mean(axis=0)
    left, right = _augmented(x, origin), _augmented(y, origin)
    _require_finite(float(left[:, -1].max() + right[:, -1].max()) * scale)
    reach = left[:, -1] * scale
    left[:, :-2] *= -2 * scale
    left[:, -2], left[:, -1] = reach, scale
    squares = left @ right.T
    if not smooth or reach.max() * _CANCELLED > 1:
        cancelled = np.flatnonzero(squares <= _CANCELLED * reach[:, None])
        step = max(1, _REPAIR_ENTRIES // x.shape[1])
        for start in range(0, len(cancelled), step):
            rows, columns = np.divmod(cancelled[start : start + step], len(y))
            gaps = (x.take(rows, axis=0) - y.take(columns, axis=0)) / unit
            squares[rows, columns] = np.einsum("ij,ij->i", gaps, gaps)
    return squares


def _require_finite(square: float) -> None:
    if not math.isfinite(square):
        raise InvalidValueError(
            "the points are too many length scales apart for floating point: rescale the data"
        )


def _augmented(points: FloatArray, origin: FloatArray) -> FloatArray:
    """The rows (p, 1, ‖p‖²), where p is a point's offset from `origin`."""
    # NumPy's loops are slow over short rows, so with few coordinates they run down the columns.
    order: Literal["C", "F"] = "F" if points.shape[1] < 16 else "C"
    augmented = np.empty((len(points), points.shape[1] + 2), order=order)
    offsets = np.subtract(points, origin, out=augmented[:, :-2], order=order)
    augmented[:, -2], augmented[:, -1] = 1, np.einsum("ij,ij->i", offsets, offsets)
    return augmented
