"""The sizes that are typical of a collection, from which `from_data` builds a metric."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from koopspace.spectra import SpectralMeasure
from koopspace.typing import FloatArray

_MAX_PAIRS = 400

# Smaller differences are mostly errors of estimation, and are not magnified to count as typical.
LEAST_GAP, LEAST_SHAPE = 0.02, 0.25

# In units of the median |λ|. A stray mode that is farther still does not raise the typical gap.
FARTHEST_GAP = 4.0


def time_scale(measures: Sequence[SpectralMeasure]) -> float:
    """1 / |λ| for the median mode that moves at all, in seconds."""
    sizes = np.abs(np.concatenate([measure.eigenvalues for measure in measures]))
    if sizes.any():
        return 1 / float(np.median(sizes[sizes > 1e-9 * sizes.max()]))
    return min((measure.dt for measure in measures if measure.dt), default=1.0)


def typical_costs(
    measures: Sequence[SpectralMeasure],
    costs: Callable[[SpectralMeasure, SpectralMeasure], Sequence[FloatArray]],
) -> list[float]:
    """The mean of each of `costs` from a mode to its counterpart in another system.

    The counterpart is the nearest under the first cost. Modes are taken from the system of lower
    rank, since the other may have some with no counterpart. One system alone gives zeros.
    """
    means = []
    for a, b in _pairs(measures):
        for source, target in (a, b), (b, a):
            if source.rank <= target.rank:
                matrices = costs(source, target)
                nearest = np.arange(len(source)), matrices[0].argmin(axis=1)
                means.append([source.weights @ matrix[nearest] for matrix in matrices])
    return [float(mean) for mean in np.mean(means, axis=0)]


def _pairs(measures: Sequence[SpectralMeasure]) -> list[tuple[SpectralMeasure, SpectralMeasure]]:
    """All pairs, or a sample of them that does not depend on the order of the collection."""
    count = len(measures)
    if count * (count - 1) <= 2 * _MAX_PAIRS:
        return list(combinations(measures, 2)) or [(measures[0], measures[0])]
    ordered = sorted(measures, key=partial(_place, unit=time_scale(measures)))
    first, ahead = np.random.default_rng(0).integers([0, 1], count, (_MAX_PAIRS, 2)).T
    return [(ordered[i], ordered[j]) for i, j in zip(first, (first + ahead) % count, strict=True)]


def _place(measure: SpectralMeasure, unit: float) -> list[float]:
    """A sort key. It is coarse, so that shapes and not rounding decide between equal spectra."""
    sides = measure.table.directions.right.array, measure.table.directions.left.array
    # Neither the phase of a vector nor the basis of an eigenspace changes the norm of a row.
    shapes = [np.arange(len(side)) @ np.sum(np.abs(side) ** 2, axis=1) for side in sides]
    spectrum = unit * np.abs(measure.eigenvalues).sum(), np.sum(measure.weights**2)
    return [float(np.float32(value)) for value in (*spectrum, *shapes)]
