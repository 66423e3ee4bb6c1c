"""Canonical correlations between past and future, and how many are more than chance."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from koopspace.typing import Array, FloatArray

# Leaving out a true direction biases every mode, and a false one only adds a mode to screen out.
_DOUBTFUL = 0.9
_BEYOND_OVERLAP = math.atanh(0.999)


class Pairs(NamedTuple):
    """Orthonormal directions of the past and of the future, a pair in each column.

    `chance` is the most that noise would give for artanh of each correlation.
    """

    past: Array
    future: Array
    correlations: FloatArray
    chance: FloatArray

    def take(self, start: int, stop: int | None) -> "Pairs":
        """The pairs from `start` to `stop`."""
        part = slice(start, stop)
        return Pairs(
            self.past[:, part], self.future[:, part], self.correlations[part], self.chance[part]
        )

    def count_above(self, bar: float) -> int:
        """How many pairs come before the first that is not above `bar` times chance."""
        return int(np.argmin(np.append(np.arctanh(self.correlations) > bar * self.chance, False)))


def canonical_pairs(
    whitened: Array, widths: tuple[int, int], count: int, redundancy: float
) -> tuple[Pairs, int]:
    """The pairs of a `whitened` cross-covariance from `count` windows, and how many to fit.

    Its rows and columns each run outwards from the present, `widths` entries to a sample. It takes
    `redundancy` windows to hold as much as one independent window.
    """
    pairs = _pairs(whitened, min(np.floor_divide(whitened.shape, widths)), count, redundancy)
    order = pairs.count_above(_DOUBTFUL) if pairs.count_above(1) else 0
    extra = _fleeting(whitened, pairs.take(0, order), widths, count - order, redundancy)
    total = order + len(extra.chance)
    parts = zip(pairs.take(0, order), extra, pairs.take(total, None), strict=True)
    past, future, correlations, chance = (np.concatenate(part, axis=-1) for part in parts)
    return Pairs(past, future, correlations.real, chance.real), total


def _fleeting(
    whitened: Array, known: Pairs, widths: tuple[int, int], count: int, redundancy: float
) -> Pairs:
    """Further pairs that show only near the present, and that long windows drown in chance."""
    best, order = known.take(0, 0), len(known.chance)
    longest = min(len(whitened) / 2, len(whitened) - order) if order < whitened.shape[1] else 0
    if not (depths := [2**k for k in range(int(longest // widths[0]).bit_length())]):
        return best
    # The directions for each depth are the first of those for the greatest.
    sides = zip((known.past, known.future), widths, strict=True)
    past, future = (_near(side, depths[-1] * width) for side, width in sides)
    near = past.conj().T @ whitened @ future
    for depth in depths:
        part = near[: depth * widths[0], : depth * widths[1]]
        corner = _pairs(part, min(depth, whitened.shape[1] // widths[1]), count, redundancy)
        if (extra := corner.count_above(1)) > len(best.chance):
            corner = corner.take(0, extra)
            best = corner._replace(
                past=past[:, : len(part)] @ corner.past,
                future=future[:, : part.shape[1]] @ corner.future,
            )
    return best


def _near(known: Array, size: int) -> Array:
    """Orthonormal directions for what the first `size` coordinates add to those `known`."""
    rest = np.eye(len(known), min(size, len(known) - known.shape[1]))
    return np.asarray(np.linalg.qr(np.hstack([known, rest])).Q[:, known.shape[1] :])


def _pairs(whitened: Array, depth: int, count: int, redundancy: float) -> Pairs:
    past, values, future = np.linalg.svd(whitened, full_matrices=False)
    correlations = np.clip(values, 1e-150, 1 - 1e-15).astype(float)
    chance = _chance(whitened.shape, depth, count, redundancy)
    return Pairs(past, future.conj().T, correlations, chance)


@lru_cache(maxsize=64)  # recordings of one length ask for the same levels
def _chance(shape: tuple[int, ...], depth: int, count: int, redundancy: float) -> FloatArray:
    """The level that each correlation of `count` windows of noise stays under, on Fisher's scale.

    The bulk of the correlations ends at the sine of `edge` (Wachter, 1980). The rest allows for
    their scatter, which is wider for windows of `depth` samples, as those repeat their entries. It
    is set so that white noise passes in about one recording in a thousand.
    """
    taken, spread = np.arange(min(shape)), 0.8 * math.sqrt(depth - 1) + 2

    def level(windows: float) -> FloatArray:
        left = np.maximum(windows - taken, 1)
        edge = sum(np.arcsin(np.sqrt(np.minimum((size - taken) / left, 1))) for size in shape)
        angle = np.minimum(edge + spread / np.sqrt(left), math.pi / 2)
        # With few windows to spare that is 1, but a correlation very near it is still no accident.
        spare = np.maximum(left - sum(shape) + 2 * taken + 1, 0.1)
        shortfall = 1e-3 ** (2 / spare) * (spare / left) ** 2 / 16
        return np.asarray(np.arctanh(np.minimum(np.sin(angle), 1 - np.maximum(shortfall, 1e-15))))

    if redundancy == 1:
        return level(count)
    # Overlapping windows are never quite as few as they seem, so noise never fits them perfectly.
    return np.clip(level(count / redundancy), None, np.maximum(level(count), _BEYOND_OVERLAP))
