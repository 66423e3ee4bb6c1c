"""A distance between systems whose coordinates do not correspond."""

from functools import cached_property
from typing import final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked
from koopspace._collections import Many
from koopspace.costs import (
    Coupling,
    EigenvalueDistance,
    GroundCost,
    ValueDistribution,
    WeightedNorm,
)
from koopspace.metrics._metric import as_systems
from koopspace.metrics._normalization import ModulusWeights, PhysicalTime
from koopspace.metrics._scales import FARTHEST_GAP, LEAST_GAP, time_scale, typical_costs
from koopspace.metrics._wasserstein import SOT, System, TransportMetric
from koopspace.spectra import AtomPairs, SpectralMeasure
from koopspace.typing import FloatArray

_TERMS = EigenvalueDistance(), Coupling(), ValueDistribution()

# In units of 1 / |λ|. Beside undamped modes, lightly damped ones still count.
_LONGEST_HORIZON = 20


@final
@frozen(kw_only=True, repr=False)
class IntrinsicDistance(TransportMetric):
    """Transport on what no change of coordinates alters: eigenvalues, couplings and values.

    It compares fitted systems whose sensors, neurons or dimensions do not correspond, exactly and
    with no search for an alignment. Its cost is a weighted sum of `EigenvalueDistance`, `Coupling`
    and `ValueDistribution`. Use `from_data` to choose the weights.

    Parameters
    ----------
    eigenvalue_weight, coupling_weight, value_weight
        The factors on the three costs. One that is zero is not read.
    detail_weight
        A further factor on the eigenvalue gap, whose term is capped at 1. It tells slow modes apart
        although their gaps are small beside those of fast ones.
    p, normalization, weighting, mass, unmatched
        As in `TransportMetric`.

    Examples
    --------
    >>> x = ks.datasets.LinearSystem([[-1, 3], [-3, -1]], diffusion=1.0).sample(100, dt=0.1)
    >>> a, b = ks.fit_many(ks.ReducedRank(2), [x, x @ [[1, 2, 0], [0, 5, 3]]], dt=0.1)
    >>> ks.IntrinsicDistance()(a, b) < 1e-6
    True
    """

    eigenvalue_weight: float = field(default=1.0, validator=checked(check.non_negative))
    coupling_weight: float = field(default=1.0, validator=checked(check.non_negative))
    value_weight: float = field(default=1.0, validator=checked(check.non_negative))
    detail_weight: float = field(default=0.0, validator=checked(check.non_negative))

    def __attrs_post_init__(self) -> None:
        TransportMetric.__attrs_post_init__(self)
        check.masses(self._weights, "the three weights", size=3, of="costs")

    @staticmethod
    def from_data(systems: Many[System]) -> "IntrinsicDistance":
        """The distance in which each cost is divided by its typical size in a collection.

        Modes are weighted by what is left of them after half the lifetime of a typical system's
        slowest mode, since fleeting ones differ most between two fits of one system. No label is
        used, and no distance depends on the unit of `dt`.

        Parameters
        ----------
        systems
            Fitted operators or their spectra, in any spaces.

        Returns
        -------
        IntrinsicDistance
            A plain metric, which keeps nothing of the systems.

        Examples
        --------
        >>> settings = [(1, 3), (1, 8), (2, 5)]
        >>> sources = [ks.datasets.Oscillators([hertz], channels=n) for hertz, n in settings]
        >>> recordings = [source.sample(10, dt=0.05, noise=0.01) for source in sources]
        >>> systems = ks.fit_many(ks.ReducedRank(), recordings, dt=0.05)
        >>> distances = ks.IntrinsicDistance.from_data(systems).pairwise(systems)
        >>> bool(distances[0, 1] < distances[0, 2])
        True
        """
        measures = SOT().measures(as_systems(systems, "systems"))
        unit = time_scale(measures)
        slowest = float(np.median([np.abs(measure.decay_rates).min() for measure in measures]))
        horizon = 1 / max(2 * slowest, 1 / (_LONGEST_HORIZON * unit))
        plain = SOT(
            normalization=PhysicalTime(unit=unit), weighting=ModulusWeights(horizon=horizon)
        )

        def costs(a: SpectralMeasure, b: SpectralMeasure) -> list[FloatArray]:
            pairs = AtomPairs.between(a, b, across_spaces=True)
            return [cost(pairs) for cost in (_TERMS[0].capped(FARTHEST_GAP), *_TERMS[1:])]

        sizes = typical_costs(plain.measures(measures), costs)
        eigenvalue, coupling, value = (1 / max(size, LEAST_GAP) for size in sizes)
        return IntrinsicDistance(
            eigenvalue_weight=eigenvalue,
            coupling_weight=coupling,
            value_weight=value,
            detail_weight=3 * eigenvalue,
            normalization=plain.normalization,
            weighting=plain.weighting,
        )

    @cached_property
    def cost(self) -> GroundCost:
        """The weighted sum."""
        total = WeightedNorm(_TERMS, weights=self._weights, order=1)
        return total + (self.detail_weight * _TERMS[0]).capped(1) if self.detail_weight else total

    @property
    def _weights(self) -> tuple[float, float, float]:
        return self.eigenvalue_weight, self.coupling_weight, self.value_weight
