"""The laws of a metric."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Final, Literal, TypeAlias, cast, final, get_args

import attrs
import numpy as np
from attrs import frozen
from hypothesis import strategies as st

from koopspace import _checks as check
from koopspace.costs import ALL_LAWS, NO_LAWS, PSEUDOMETRIC, Law
from koopspace.errors import EmptySpectrumError, InvalidCostError
from koopspace.metrics import (
    Metric,
    ModulusWeights,
    PerSample,
    PhysicalTime,
    SharpnessWeights,
    System,
    TransportMetric,
)
from koopspace.operators import Operator
from koopspace.spectra import SpectralAtom, SpectralMeasure
from koopspace.testing import _axioms
from koopspace.testing._axioms import TOLERANCE, Distances, claimed
from koopspace.testing._report import NotApplicableError, Report, only_if, refusals, require
from koopspace.testing._runner import Search
from koopspace.testing._strategies import Triple
from koopspace.testing._systems import KnownSystem, conditioned
from koopspace.typing import Array, FloatArray, Seed


@final
@frozen(eq=False)
class _MetricTrial:
    """The laws of `metric`, on three systems."""

    metric: Metric
    systems: Triple
    tolerance: float
    rate_invariant: bool

    def finite_and_non_negative(self) -> None:
        self._table.finite_and_non_negative()

    def repeatable(self) -> None:
        self._table.repeated_by(self._between(self._operators, self._operators))

    def zero_on_diagonal(self) -> None:
        claimed(Law.ZERO_ON_DIAGONAL, self._claims)
        self._table.zero_on_diagonal()

    def symmetric(self) -> None:
        claimed(Law.SYMMETRIC, self._claims)
        self._table.symmetric()

    def triangle_inequality(self) -> None:
        claimed(Law.TRIANGLE, self._claims)
        self._table.triangle_inequality()

    def separates_systems(self) -> None:
        only_if(self.metric.is_metric, "not claimed")
        a = self.systems[0]
        pairs = {
            f"two systems of one atom that {difference}": [self._of([x], a.dt) for x in atoms]
            for law in ALL_LAWS & ~PSEUDOMETRIC
            for difference, atoms in _axioms.lookalikes(a, law).items()
        }
        for index, mode in enumerate(a.modes):
            # A step much shorter than the spacing of the eigenvalues cannot land on another one.
            damped = attrs.evolve(mode, eigenvalue=mode.eigenvalue - min(0.1, 0.025 / a.dt))
            other = attrs.evolve(a, modes=(*a.modes[:index], damped, *a.modes[index + 1 :]))
            pairs[f"a and its copy with {damped!r} for {mode!r}"] = [a.operator, other.operator]
        values = [self._distance(*pair) for pair in pairs.values()]
        for description, value in zip(pairs, values, strict=True):
            require(
                value > self.tolerance * max(values),
                f"the distance is {value:.3g} between {description}",
            )

    def pairwise_matches_single_calls(self) -> None:
        table, operators = self._table, self._operators
        table.same(self.metric.pairwise(operators, n_jobs=1), "in pairwise([a, b, c])")
        rectangle = self.metric.pairwise(operators[::-1], operators[1:], n_jobs=1)[::-1]
        table.same(np.hstack([table.values[:, :1], rectangle]), "in pairwise([c, b, a], [b, c])")

    def invariant_to_permutation(self) -> None:
        def reordered(system: KnownSystem) -> System:
            return self._of(system.spectrum.atoms[::-1], system.dt)

        self._unchanged_by(reordered, "with the atoms of the first in reverse order")

    def invariant_to_eigenvector_scaling(self) -> None:
        def rescaled(system: KnownSystem) -> System:
            atoms = system.spectrum.atoms
            return self._of(list(map(_axioms.rescaled, atoms, range(len(atoms)))), system.dt)

        self._unchanged_by(rescaled, "with the eigenvectors of the first rescaled")

    def invariant_to_basis(self) -> None:
        only_if(not self.systems[0].kernel, "a kernel's space has no coordinates to change")
        basis = self._basis(condition=10)
        changed = [operator.change_basis(basis) for operator in self._operators]
        self._table.same(self._between(changed, changed), "after one change_basis of both")

    def invariant_to_rotation(self) -> None:
        # Systems on different points would each be turned by another map of the kernel's space.
        shared = not self.systems[0].kernel or len({system.basis for system in self.systems}) == 1
        only_if(shared, "the systems are expansions on different points")
        rotation = self._basis(condition=1)
        rotated = [
            system.operator_of(rotation @ system.matrix @ rotation.conj().T, dt=system.dt)
            for system in self.systems
        ]
        self._table.same(self._between(rotated, rotated), "after one unitary map of both")

    def invariant_to_sampling_rate(self) -> None:
        only_if(self.rate_invariant, "not claimed")

        def faster(system: KnownSystem) -> System:
            if system.alternates or system.fitted:  # then its recipe depends on dt
                return system.operator.resample(system.dt / 3)
            return attrs.evolve(system, dt=system.dt / 3).operator

        self._unchanged_by(faster, "with the first sampled three times as fast")

    def invariant_to_time_unit(self) -> None:
        metric = self.metric
        per_sample = isinstance(metric, TransportMetric) and metric.normalization == PerSample()
        only_if(per_sample and _weights_ignore(metric, seconds=True), "not claimed")
        self._unchanged_by(
            lambda system: system.operator_of(system.matrix, dt=system.dt * 3),
            "with the matrix of the first given three times its dt",
        )

    def _unchanged_by(self, change: Callable[[KnownSystem], System], circumstance: str) -> None:
        changed = [change(system) for system in self.systems]
        self._table.same(self._between(changed, self._operators), circumstance)

    def _of(self, atoms: Sequence[SpectralAtom], dt: float) -> System:
        """The system with these atoms, as a measure if the metric takes one."""
        measure = SpectralMeasure.from_atoms(atoms, dt=dt)
        if isinstance(self.metric, TransportMetric):
            return measure
        return Operator.from_spectrum(measure, dt=dt)

    def _basis(self, *, condition: float) -> Array:
        a, real = self.systems[0], all(system.real for system in self.systems)
        return conditioned(a.dim, condition, seed=a.basis + 1, real=real)

    def _distance(self, first: System, second: System) -> float:
        metric = self.metric
        try:
            with refusals(faults=(InvalidCostError, EmptySpectrumError)):
                return cast("Callable[[System, System], float]", metric)(first, second)
        except EmptySpectrumError as error:
            if isinstance(metric, TransportMetric) and not metric.normalization.is_identity:
                raise NotApplicableError("the normalization leaves no atom") from error
            raise
        except InvalidCostError:
            if isinstance(metric, TransportMetric):
                sides = (_axioms.in_domain(metric.cost, metric.measure(x)) for x in (first, second))
                only_if(all(map(np.all, sides)), "the atoms are outside the domain of its cost")
            raise

    def _between(self, sources: Sequence[System], targets: Sequence[System]) -> FloatArray:
        return np.array([[self._distance(x, y) for y in targets] for x in sources])

    @property
    def _operators(self) -> list[Operator]:
        return [system.operator for system in self.systems]

    @property
    def _claims(self) -> Law:
        if self.metric.is_pseudometric or self.metric.is_metric:
            return PSEUDOMETRIC
        if isinstance(self.metric, TransportMetric):
            return self.metric.cost.laws & ~Law.TRIANGLE
        return NO_LAWS

    @cached_property
    def _table(self) -> Distances:
        values = self._between(self._operators, self._operators)
        return Distances("metric", "abc", values, self._sensitivity)

    def _sensitivity(self) -> float:
        step, change = _axioms.resolution(self.tolerance, self.systems), 0.0
        for systems in self.systems, [_axioms.probe(self.systems[0])]:
            nudged = [
                s.moved(decay=step, frequency=step, turn=step, coupling=step) for s in systems
            ]
            before, after = ([system.operator for system in group] for group in (systems, nudged))
            gaps = np.abs(self._between(after, before) - self._between(before, before))
            change = max(change, gaps.max())
        return float(change)


def _weights_ignore(metric: Metric, *, seconds: bool) -> bool:
    """Whether the weights are known to ignore the unit of time, or else the sampling rate."""
    weighting = getattr(metric, "weighting", None)
    if isinstance(weighting, ModulusWeights):
        return (weighting.horizon is None) == seconds
    return isinstance(weighting, SharpnessWeights | None)


def _claims_rate_invariance(metric: Metric) -> bool:
    if not isinstance(metric, TransportMetric):
        return False
    physical = isinstance(metric.normalization, PhysicalTime) or metric.normalization.is_identity
    return physical and _weights_ignore(metric, seconds=False)


MetricLaw: TypeAlias = Literal[
    "finite_and_non_negative",
    "repeatable",
    "zero_on_diagonal",
    "symmetric",
    "triangle_inequality",
    "separates_systems",
    "pairwise_matches_single_calls",
    "invariant_to_permutation",
    "invariant_to_eigenvector_scaling",
    "invariant_to_basis",
    "invariant_to_rotation",
    "invariant_to_sampling_rate",
    "invariant_to_time_unit",
]
"""The name of a law that `check_metric` tries."""

METRIC_LAWS: Final[tuple[MetricLaw, ...]] = get_args(MetricLaw)
"""The names of the laws that `check_metric` tries."""


def check_metric(
    metric: Metric,
    *,
    law: MetricLaw | None = None,
    skip: Iterable[MetricLaw] = (),
    report_all: bool = False,
    systems: st.SearchStrategy[Triple] | Triple | None = None,
    rate_invariant: bool | None = None,
    tolerance: float = TOLERANCE,
    examples: int | None = None,
    rng: Seed = 0,
) -> Report:
    """Search for systems on which `metric` breaks an axiom or an invariance that it claims.

    The axioms follow `is_pseudometric`, `is_metric` and the laws of a transport metric's cost. No
    metric may depend on how an operator is written down. The laws are `METRIC_LAWS`.

    Parameters
    ----------
    metric
        A metric between operators.
    law, skip, report_all, systems, tolerance, examples, rng
        As in `check_ground_cost`, whose errors this raises too.
    rate_invariant
        Whether the distance claims not to depend on the sampling rate. By default a transport
        metric in `PhysicalTime` claims it, unless its `weighting` may read `dt`.

    Returns
    -------
    Report
        The laws that held and those that were skipped.

    Examples
    --------
    >>> from koopspace import testing as kt
    >>> kt.check_metric(ks.SGOT(), law="symmetric", examples=3)
    <Report on SGOT(): 1 passed, 0 skipped>
    """
    check.instance(Metric, "SGOT()")(metric, "metric")
    tolerance = check.positive(tolerance, "tolerance")
    stated = check.optional(check.flag)(rate_invariant, "rate_invariant")
    invariant = _claims_rate_invariance(metric) if stated is None else stated
    cases, corners = _axioms.as_triples(
        systems, lambda a: metric(a.operator, a.moved(turn=1).operator)
    )
    search: Search[Triple] = Search(
        subject=repr(metric),
        laws=METRIC_LAWS,
        trial=lambda triple: _MetricTrial(metric, triple, tolerance, invariant),
        source=lambda name, triple: _axioms.source_lines(
            "check_metric", "metric", name, triple, tolerance=tolerance, rate_invariant=stated
        ),
        corners=corners,
    )
    return search.run(cases, law=law, skip=skip, report_all=report_all, examples=examples, rng=rng)
