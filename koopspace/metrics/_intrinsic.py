"""A distance between systems whose coordinates do not correspond."""

from functools import cached_property
from typing import final

from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked
from koopspace._collections import Many
from koopspace.costs import (
    PSEUDOMETRIC,
    Coupling,
    EigenvalueDistance,
    GroundCost,
    Law,
    Reads,
    Shear,
    Symmetry,
    ValueDistribution,
    WeightedNorm,
)
from koopspace.metrics._metric import as_systems
from koopspace.metrics._normalization import LifetimeWeights, PhysicalTime
from koopspace.metrics._scales import time_scale
from koopspace.metrics._wasserstein import SOT, System, TransportMetric
from koopspace.spectra import AtomPairs
from koopspace.typing import FloatArray

# The plain gap still orders the eigenvalues whose lines do not overlap at all.
_PLAIN_SHARE = 0.25

# In units of time. A mode that lasts longer gains little more weight.
_LONGEST = 30


@final
@frozen
class _LineGap(GroundCost):
    """|λ − λ'| / |λ + λ̄'|, once each decay rate is its modulus plus the `resolution`.

    It is the sine of the angle between exp(λ t) and exp(λ' t) over t > 0, so it measures a gap in
    widths of the two spectral lines, as the error of an estimate does.
    """

    resolution: float

    @property
    def laws(self) -> Law:
        """A pseudometric: the pseudo-hyperbolic distance of the half plane."""
        return PSEUDOMETRIC

    @property
    def reads(self) -> Reads:
        """The eigenvalues."""
        return Reads.EIGENVALUES

    @property
    def symmetries(self) -> Symmetry:
        """Conjugation."""
        return Symmetry.CONJUGATION

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The sine."""
        source, target = pairs.source.eigenvalue, pairs.target.eigenvalue
        a, b = (abs(side.real) + self.resolution for side in (source, target))
        squares = (source.imag - target.imag) ** 2 + (a - b) ** 2
        sines: FloatArray = pairs.xp.sqrt(squares / (squares + 4 * a * b))
        return sines


@final
@frozen(kw_only=True, repr=False)
class IntrinsicDistance(TransportMetric):
    """Transport on what no change of coordinates alters: eigenvalues, couplings, values, shear.

    It compares fitted systems whose sensors, neurons or dimensions do not correspond, exactly and
    with no search for an alignment. Its cost is the Euclidean norm of `Coupling`,
    `ValueDistribution`, `Shear` and two terms for the eigenvalues: their gap in widths of their
    spectral lines, |λ − λ'| / |λ + λ̄'|, and a quarter of `EigenvalueDistance`. Use `from_data` to
    choose the unit of time.

    Parameters
    ----------
    eigenvalue_weight, coupling_weight, value_weight, shear_weight
        The factors on the terms. One that is zero is not read.
    resolution
        The width of the line of an undamped mode, per unit of time. It is added to every width.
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
    shear_weight: float = field(default=1.0, validator=checked(check.non_negative))
    resolution: float = field(default=0.01, validator=checked(check.positive))

    def __attrs_post_init__(self) -> None:
        TransportMetric.__attrs_post_init__(self)
        check.masses(self._weights, "the four weights", size=4, of="costs")

    @staticmethod
    def from_data(systems: Many[System]) -> "IntrinsicDistance":
        """The distance whose unit of time is 1 / |λ| for the median mode of a collection.

        Modes have `LifetimeWeights`, up to thirty such units. No label is used, and no distance
        depends on the unit of `dt`.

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
        unit = time_scale(SOT().measures(as_systems(systems, "systems")))
        weighting = LifetimeWeights(_LONGEST * unit)
        return IntrinsicDistance(normalization=PhysicalTime(unit=unit), weighting=weighting)

    @cached_property
    def cost(self) -> GroundCost:
        """The weighted norm. In a sum, the noise of terms that show nothing would add in full."""
        gaps = _LineGap(self.resolution), EigenvalueDistance()
        terms = *gaps, Coupling(), ValueDistribution(), Shear()
        first, *others = self._weights
        factors = first, _PLAIN_SHARE * first, *others
        return WeightedNorm(terms, weights=tuple(factor**2 for factor in factors), order=2)

    @property
    def _weights(self) -> tuple[float, float, float, float]:
        return self.eigenvalue_weight, self.coupling_weight, self.value_weight, self.shear_weight
