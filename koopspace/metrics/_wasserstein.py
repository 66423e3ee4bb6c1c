"""Optimal transport between spectral measures."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Final, TypeAlias, final

import attrs
import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked, optional
from koopspace._collections import Many
from koopspace.costs import (
    NEEDS_ONE_SPACE,
    EigenvalueDistance,
    GroundCost,
    ProjectorDistance,
    WeightedNorm,
    as_field,
    check_cost,
    complement,
    or_tensor,
)
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.metrics._metric import Metric, as_systems
from koopspace.metrics._normalization import Normalization, PhysicalTime, SharpnessWeights, in_unit
from koopspace.metrics._objective import Objective
from koopspace.metrics._scales import choose_scales
from koopspace.metrics._tiles import TransportBatch
from koopspace.metrics._transport import Transport
from koopspace.metrics.engine._batch import prepare
from koopspace.operators import Operator
from koopspace.spectra import SpectralMeasure, require_atoms
from koopspace.typing import ArrayLike

System: TypeAlias = Operator | SpectralMeasure
"""What a transport metric compares."""


def spectrum_of(system: object, name: str) -> SpectralMeasure:
    """The spectrum of a `System`, which errors call `name`. It must have an atom."""
    measure = system.spectrum() if isinstance(system, Operator) else system
    if not isinstance(measure, SpectralMeasure):
        raise InvalidTypeError(
            f"{name} must be an Operator or a SpectralMeasure, got {check.describe(system)}: "
            "fit a recording with ReducedRank, or wrap a matrix with Operator.from_matrix"
        )
    require_atoms(measure, name)
    return measure


@frozen(kw_only=True, repr=False)
class TransportMetric(Metric[System]):
    """(min over couplings of Σ cost^p · plan)^(1/p) between two spectral measures, solved exactly.

    Parameters
    ----------
    p
        The exponent, at least 1.
    normalization
        How sampling rates are reconciled: `PhysicalTime` or `PerSample`.
    weighting
        A function that gives a measure's atoms new weights, such as `ModulusWeights()`. The default
        keeps the measure's own, which for an operator are the multiplicities.
    mass
        The fraction of the mass that must move. Below 1 this is partial transport: the costliest
        remainder, such as a spurious mode, is left unmatched.
    unmatched
        The cost of a mode that has no counterpart. Every move is capped at this, and the system of
        lower rank is padded with modes that cost this much to reach: the OSPA metric of
        Schuhmacher, Vo and Vo (2008). One extra mode then drags no other, and it is still a metric.

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode(np.diag([-1, rate]), dt=0.1) for rate in (-9, -2))
    >>> ks.SOT()(a, b), ks.SOT(mass=0.5)(a, b)
    (3.5, 0.0)
    >>> ks.SOT(unmatched=3)(a, a.truncate(1))
    1.5
    """

    p: float = field(default=1.0, validator=checked(check.at_least_one))
    normalization: Normalization = field(
        default=PhysicalTime(), validator=checked(check.instance(Normalization, "PerSample()"))
    )
    weighting: Callable[[SpectralMeasure], ArrayLike] | None = field(
        default=None, validator=checked(optional(check.function))
    )
    mass: float = field(
        default=1.0,
        validator=checked(check.number_where(lambda x: 0 < x <= 1, "above 0 and at most 1")),
    )
    unmatched: float | None = field(default=None, validator=checked(optional(check.positive)))

    def __attrs_post_init__(self) -> None:
        if self.unmatched is not None and self.mass < 1:
            raise InvalidValueError(
                f"unmatched={self.unmatched:g} and mass={self.mass:g} are two ways to leave modes "
                "out: pass only one. unmatched= keeps the triangle inequality"
            )

    def __repr__(self) -> str:
        """The call that builds this metric, with its own options first and no defaults."""
        options = sorted(attrs.fields(type(self)), key=lambda option: option.inherited)
        shown = (
            f"{option.name}={value!r}" if option.kw_only else repr(value)
            for option in options
            if (value := getattr(self, option.name)) != option.default
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    @property
    @abstractmethod
    def cost(self) -> GroundCost:
        """The ground cost between atoms."""

    @cached_property
    def capped_cost(self) -> GroundCost:
        """What a move costs: `cost`, up to `unmatched`."""
        return self.cost if self.unmatched is None else self.cost.capped(self.unmatched)

    @property
    def is_pseudometric(self) -> bool:
        """Whether the cost is one, and all the mass moves."""
        return self.cost.is_pseudometric and self.mass == 1

    @property
    def requires_same_space(self) -> bool:
        """Whether the cost reads shapes or whole atoms. One that does not say is watched."""
        return (reads := self.cost.reads) is None or bool(reads & NEEDS_ONE_SPACE)

    @property
    def is_metric(self) -> bool:
        """Whether it is a metric on spectral measures: it must also see every atom as it is."""
        keeps_weights = isinstance(self.weighting, SharpnessWeights | None)
        sees_all = self.normalization.is_lossless and keeps_weights
        return self.is_pseudometric and self.cost.is_metric and sees_all

    def __call__(self, a: System, b: System, /) -> float:
        """The distance from `a` to `b`, each an operator or a spectral measure."""
        source, target = self._measure(a, "a"), self._measure(b, "b")
        costs = self.capped_cost(self.cost.atom_pairs(source, target))
        return self.objective.distance(costs, source, target)

    def transport(self, a: System, b: System, /) -> Transport:
        """The distance from `a` to `b`, with the plan that achieves it.

        Parameters
        ----------
        a, b
            Operators or spectral measures.

        Returns
        -------
        Transport
            The distance, the plan, the costs and each move.

        Examples
        --------
        >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
        >>> print(ks.SGOT().transport(a, b))
        Transport from 1 to 1 atoms, distance 1
        from Hz  decay/s  to Hz  decay/s  mass  cost  eigenvalue  shape
              0        1      0        3     1     1        100%     0%
        """
        source, target = self._measure(a, "a"), self._measure(b, "b")
        costs = self.capped_cost.matrix(source, target)
        coupling = self.objective.coupling(costs, source, target)
        unit = self.normalization.unit if isinstance(self.normalization, PhysicalTime) else 1.0
        return Transport(
            distance=float(coupling.value ** (1 / self.p)),
            plan=np.where(costs < (self.unmatched or math.inf), coupling.plan, 0),
            cost_matrix=costs,
            source_potential=coupling.source_potential,
            target_potential=coupling.target_potential,
            source=in_unit(source, 1 / unit),
            target=in_unit(target, 1 / unit),
            cost=self.cost,
            p=self.p,
            unmatched=self.unmatched,
            unit=unit,
            time_unit=self.normalization.time_unit,
        )

    def measure(self, system: System, *, name: str = "system") -> SpectralMeasure:
        """The measure that is transported for `system`: its spectrum, weighted and normalised.

        `name` is what an error calls the system.
        """
        return self._measure(system, name)

    def measures(self, systems: Many[System], *, name: str = "systems") -> list[SpectralMeasure]:
        """`measure` for each of `systems`, which the cost must be able to compare."""
        return prepare(self.batch(), {name: systems})[0]

    def batch(self) -> TransportBatch:
        """Tiles of transport problems."""
        return TransportBatch(self._measure, self.capped_cost, self.objective)

    @cached_property
    def objective(self) -> Objective:
        """What turns capped costs into a distance: `p`, `mass` and `unmatched`."""
        return Objective(self.p, self.mass, self.unmatched)

    def _measure(self, system: object, name: str) -> SpectralMeasure:
        measure = spectrum_of(system, name)
        try:
            if self.weighting is not None:
                measure = measure.with_weights(self.weighting(measure))
            return self.normalization(measure)
        except InvalidValueError as error:
            raise type(error)(f"{name}: {error}") from error


check_transport_metric: Final[check.Check[None]] = check.instance(TransportMetric, "SGOT(p=2, q=2)")


@final
@frozen(repr=False)
class Wasserstein(TransportMetric):
    """Optimal transport under any ground `cost`.

    Parameters
    ----------
    cost
        The cost of moving unit mass between two atoms.
    p, normalization, weighting, mass, unmatched
        As in `TransportMetric`.

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> ks.Wasserstein(ks.EigenvalueDistance() + ks.Geodesic(), p=2)(a, b)
    2.0
    """

    cost: GroundCost = field(validator=checked(check_cost))


@final
@frozen(kw_only=True, repr=False)
class SGOT(TransportMetric):
    """The spectral-Grassmann Wasserstein metric of Germain et al., arXiv:2509.24920.

    Its cost is (η · eigenvalue^q + (1 − η) · grassmann^q)^(1/q). The other options are those of
    `TransportMetric`.

    Parameters
    ----------
    eta
        η, from 0 (shapes only) to 1 (eigenvalues only). It may be a tensor with no axes, which
        `spectral_loss` differentiates in.
    q
        At least 1. The paper's definition is q = 1.
    grassmann, eigenvalue
        The two costs.

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> ks.SGOT()(a, b), ks.SGOT(eta=0.25)(a, b)
    (1.0, 0.5)
    """

    eta: float = field(
        default=0.5, converter=as_field, validator=checked(or_tensor(check.fraction))
    )
    q: float = field(default=1.0, validator=checked(check.at_least_one))
    grassmann: GroundCost = field(default=ProjectorDistance(), validator=checked(check_cost))
    eigenvalue: GroundCost = field(default=EigenvalueDistance(), validator=checked(check_cost))

    @staticmethod
    def from_data(systems: Many[System], *, p: float = 1.0, q: float = 1.0) -> "SGOT":
        """The metric whose unit of time, η, `unmatched` and weights suit a collection.

        The unit is 1 / |λ| for the median mode. η gives equal say to the typical gap in eigenvalue
        and the typical gap in shape, between a mode and the nearest mode of another system.
        `unmatched` is twice the cost of such a move. Where those shapes are all but orthogonal,
        only the part of their gap that can vary counts. If many modes also overlap, as in an EEG,
        they get `SharpnessWeights`. No label is used, and no distance depends on the unit of `dt`.

        Parameters
        ----------
        systems
            Operators or spectral measures in one space.
        p, q
            As in `SGOT`.

        Returns
        -------
        SGOT
            A plain metric, which keeps nothing of the systems.

        Examples
        --------
        >>> days = [ks.Operator.from_ode([[-1 / (t * 86400)]], dt=3600) for t in (1, 2, 4)]
        >>> metric = ks.SGOT.from_data(days)
        >>> round(metric.normalization.unit / 86400), round(metric(days[0], days[1]), 3)
        (2, 0.2)
        """
        plain = SGOT(p=p, q=q)
        scales = choose_scales(plain.measures(as_systems(systems, "systems")), plain.q)
        return attrs.evolve(plain, **scales._asdict())

    @staticmethod
    def balanced(sampling_rate: float, *, p: float = 1.0, q: float = 1.0) -> "SGOT":
        """The paper's default trade-off, η = 1 / (1 + rate / 2√2), with frequencies in Hz.

        A shift by the Nyquist frequency then costs as much as an orthogonal shape. One
        `sampling_rate`, in Hz, serves a whole collection.

        Parameters
        ----------
        sampling_rate
            In Hz.
        p, q
            As in `SGOT`.

        Returns
        -------
        SGOT
            With that η, and eigenvalues whose imaginary parts count in Hz.

        Examples
        --------
        >>> round(ks.SGOT.balanced(100).eta, 4)
        0.0275
        """
        eta = 1 / (1 + check.positive(sampling_rate, "sampling_rate") / (2 * math.sqrt(2)))
        return SGOT(eta=eta, p=p, q=q, eigenvalue=EigenvalueDistance(imag_scale=1 / math.tau))

    @cached_property
    def cost(self) -> GroundCost:
        """The weighted norm of the two costs."""
        weights = self.eta, complement(self.eta)
        return WeightedNorm((self.eigenvalue, self.grassmann), weights=weights, order=self.q)


@final
@frozen(kw_only=True, repr=False)
class SOT(TransportMetric):
    """Transport on eigenvalues only, which no change of basis alters.

    Parameters
    ----------
    p, normalization, weighting, mass, unmatched
        As in `TransportMetric`.

    Examples
    --------
    >>> a = ks.Operator.from_factors([0.5, 0], [1, 0], dt=1)
    >>> b = ks.Operator.from_factors([0.25, 0.25], [1, 1], dt=1)  # the same λ, with θ = 60°
    >>> round(ks.SOT()(a, b), 9)
    0.0
    """

    cost: GroundCost = field(default=EigenvalueDistance(), init=False)


@final
@frozen(kw_only=True, repr=False)
class GOT(TransportMetric):
    """Transport on eigenspaces only, under the cost `grassmann`: a baseline.

    Parameters
    ----------
    grassmann
        The cost between shapes.
    p, normalization, weighting, mass, unmatched
        As in `TransportMetric`.

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> ks.GOT()(a, b)
    0.0
    """

    grassmann: GroundCost = field(default=ProjectorDistance(), validator=checked(check_cost))

    @property
    def cost(self) -> GroundCost:
        """`grassmann`."""
        return self.grassmann
