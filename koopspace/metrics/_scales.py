"""The sizes that are typical of a collection, from which `from_data` builds a metric."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from koopspace.costs import EigenvalueDistance, ProjectorDistance
from koopspace.metrics._normalization import STILL, PhysicalTime, SharpnessWeights
from koopspace.spectra import AtomPairs, SpectralMeasure
from koopspace.typing import FloatArray

_MAX_PAIRS = 400

# Smaller differences are mostly errors of estimation, and are not magnified to count as typical.
_LEAST_GAP, _LEAST_SHAPE, _LEAST_RANGE = 0.02, 0.25, 0.1

# In units of the median |λ|. A stray mode that is farther still does not raise the typical gap.
_FARTHEST_GAP = 4.0

# The gaps between shapes at 45° and at 90°.
_UNLIKE, _ORTHOGONAL = 1.0, math.sqrt(2)

# Gaps in shape range over this many of their standard deviations.
_DEVIATIONS = 3.0

# A spectrum is crowded if this many modes share the line of a typical one.
_CROWDED = 8.0


class Scales(NamedTuple):
    """The options of `SGOT` that are chosen from a collection."""

    eta: float
    normalization: PhysicalTime
    weighting: SharpnessWeights | None
    unmatched: float


def choose_scales(measures: Sequence[SpectralMeasure], q: float) -> Scales:
    """Those that suit `measures`, for a cost that is the `q`-norm of its two terms."""
    normalization, weighting = PhysicalTime(unit=time_scale(measures)), None
    matches = list(_matches([normalization(measure) for measure in measures]))
    gaps, shapes = np.transpose([costs @ source.weights for source, costs in matches])
    # Modes that overlap and do not recur are an arbitrary split of one broad background.
    if shapes.mean() > _UNLIKE and np.mean(list(map(_overlap, measures))) > _CROWDED:
        weighting = SharpnessWeights()
        gaps, shapes = np.transpose(
            [np.average(costs, axis=1, weights=weighting(source)) for source, costs in matches]
        )
    gap, shape = max(float(gaps.mean()), _LEAST_GAP), max(float(shapes.mean()), _LEAST_SHAPE)
    # Between shapes that are all nearly orthogonal, most of the gap is a constant that tells no
    # system from another. Only the rest is set against the gap in eigenvalue.
    spread = max(_ORTHOGONAL - shape, _DEVIATIONS * float(shapes.std()), _LEAST_RANGE)
    # A few systems show little of that spread, and a few modes can be parallel by accident.
    evidence = min(len(measures), float(np.median([measure.rank for measure in measures]))) - 1
    varying = min(shape, max(spread, shape / max(evidence, 1)))
    eta = 1 / (1 + (gap / varying) ** q)
    # A move may cost that constant, and twice what is typical of the rest.
    constant = (1 - eta) * (shape**q - varying**q)
    unmatched = (constant + 2**q * 2 * eta * gap**q) ** (1 / q)
    return Scales(eta, normalization, weighting, unmatched)


def time_scale(measures: Sequence[SpectralMeasure]) -> float:
    """1 / |λ| for the median mode that moves at all, in seconds."""
    sizes = np.abs(np.concatenate([measure.eigenvalues for measure in measures]))
    if sizes.any():
        return 1 / float(np.median(sizes[sizes > STILL * sizes.max()]))
    return min((measure.dt for measure in measures if measure.dt), default=1.0)


def _matches(measures: Sequence[SpectralMeasure]) -> Iterator[tuple[SpectralMeasure, FloatArray]]:
    """Systems, with a row of gaps in eigenvalue and one in shape to the nearest modes of another.

    Modes are taken from the system of lower rank, since the other may have some with no
    counterpart. One system alone gives zeros.
    """
    costs = EigenvalueDistance().capped(_FARTHEST_GAP), ProjectorDistance()
    for a, b in _pairs(measures):
        for source, target in (a, b), (b, a):
            if source.rank <= target.rank:
                pairs = AtomPairs.between(source, target)
                matrices = np.array([cost(pairs) for cost in costs])
                yield source, matrices[:, np.arange(len(source)), matrices[0].argmin(axis=1)]


def _overlap(measure: SpectralMeasure) -> float:
    """How many modes share the spectral line of an average one, which counts itself."""
    widths, centres = np.abs(measure.decay_rates), measure.eigenvalues.imag
    spans = np.hypot(widths[:, None] + widths, centres[:, None] - centres)
    # 4 a b / |λ + λ̄'|² is the squared cosine between exp(λ t) and exp(λ' t) over t > 0.
    shares = np.divide(2 * widths, spans, out=np.ones_like(spans), where=spans > 0)
    return float(measure.weights @ (shares * shares.T) @ measure.multiplicities)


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
