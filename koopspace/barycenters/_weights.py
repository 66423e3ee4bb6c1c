"""The weights of a mean's atoms, where those of its inputs are not their multiplicities."""

from collections.abc import Sequence

import attrs
import numpy as np

from koopspace.gradients import Modes, Problem
from koopspace.spectra import SpectralMeasure
from koopspace.typing import FloatArray


def own_masses(modes: Modes, measure: SpectralMeasure) -> FloatArray | None:
    """The masses of `modes` that start from `measure`; None for their multiplicities."""
    if not _is_weighted(measure):
        return None
    gaps = np.abs(modes.eigenvalues[:, None] - measure.eigenvalues)
    return _or_none(modes.layout.sizes * _per_mode(measure)[gaps.argmin(axis=1)])


def mean_masses(
    problem: Problem, modes: Modes, measures: Sequence[SpectralMeasure]
) -> FloatArray | None:
    """For each atom of `modes`, the mean weight of its counterparts in the problem's `measures`.

    Counterparts are found without weights, since unequal weights force mass onto other modes.
    """
    if not any(map(_is_weighted, measures)):
        return None
    plain = attrs.evolve(
        problem,
        metric=attrs.evolve(problem.metric, weighting=None, mass=1.0),
        measures=[measure.with_weights(measure.multiplicities) for measure in measures],
        masses=None,
    )
    flows = plain.match(modes).plan * np.repeat(problem.weights, np.diff(problem.offsets))
    totals, weighted = flows.sum(axis=1), flows @ np.concatenate(list(map(_per_mode, measures)))
    means = np.divide(weighted, totals, np.ones(len(totals)), where=totals > 0)
    return _or_none(modes.layout.sizes * means)


def _is_weighted(measure: SpectralMeasure) -> bool:
    return bool(np.ptp(measure.masses / measure.multiplicities))


def _per_mode(measure: SpectralMeasure) -> FloatArray:
    """The weight of one mode of each atom, on a scale where the average is 1."""
    return np.asarray(measure.weights * measure.rank / measure.multiplicities)


def _or_none(masses: FloatArray) -> FloatArray | None:
    return masses if masses.any() else None
