"""The systems to be averaged: checked, in an order that is their own, and as a `Problem`."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Final, TypeVar, final

import attrs
import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace.barycenters._landmarks import landmark_span
from koopspace.costs import Reads
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.gradients import Problem, Span, seconds_in
from koopspace.metrics import PerSample, System, TransportMetric, check_transport_metric
from koopspace.operators import Operator
from koopspace.spaces import CoordinateSpace, Vectors
from koopspace.spectra import Atoms, SpectralMeasure, unit_vectors
from koopspace.typing import ArrayLike, ComplexArray, FloatArray

T = TypeVar("T")
S = TypeVar("S", bound=System)

MAX_RANK: Final = 200
"""The largest rank of a barycenter. A step takes time like rank⁴ and memory like rank³."""

# A cost that reads whole atoms may favour some coordinates, so it is differenced in all of them.
# Past this many that takes too long, and it is minimised within the span like any other.
_MAX_WHOLE_DIM = 100


def weighted(systems: Iterable[T], weights: ArrayLike | None) -> tuple[tuple[T, ...], FloatArray]:
    """At least one system, and weights that sum to 1."""
    members = check.items(systems, "systems")
    if not members:
        raise InvalidValueError("systems is empty: there is nothing to average")
    given = np.ones(len(members)) if weights is None else weights
    shares = check.masses(given, "weights", size=len(members), of="systems")
    shares = shares / shares.max()
    return members, shares / math.fsum(shares)


@final
@frozen(eq=False)
class Inputs:
    """What is averaged.

    Attributes
    ----------
    metric
        The metric.
    systems, weights, measures
        As given, and as the metric transports them.
    active, shares
        The positions of the distinct systems with weight, in an order that does not depend on the
        given one, and the total weight of each with its copies.
    dt
        The step of the result.
    is_dt_fixed
        Whether the caller chose that step.
    is_real
        Whether the result is to be real.
    """

    metric: TransportMetric
    systems: tuple[System, ...]
    weights: FloatArray
    measures: tuple[SpectralMeasure, ...]
    active: tuple[int, ...]
    shares: FloatArray
    dt: float
    is_dt_fixed: bool
    is_real: bool

    @staticmethod
    def of(
        systems: Iterable[System],
        weights: ArrayLike | None,
        metric: TransportMetric,
        dt: float | None,
    ) -> "Inputs":
        """Check the arguments of `barycenter` that have these names."""
        check_transport_metric(metric, "metric")
        members, shares = weighted(systems, weights)
        measures = tuple(in_one_space(metric.measures(members), "systems"))
        totals = _merged(measures, shares)
        active = tuple(sorted(totals, key=lambda i: _order(measures[i], totals[i])))
        step = smallest_step(members) if dt is None else check.positive(dt, "dt")
        is_real = all(is_real_system(members[i]) for i in active)
        if is_real and dt is not None:
            per_unit = step / seconds_in(metric, step)
            is_real = all(is_real_at(lone_eigenvalues(measures[i]), per_unit) for i in active)
        merged = np.array([totals[index] for index in active])
        return Inputs(
            metric, members, shares, measures, active, merged, step, dt is not None, is_real
        )

    @property
    def is_per_sample(self) -> bool:
        """Whether the metric's unit of time is each system's own step."""
        return isinstance(self.metric.normalization, PerSample)

    @cached_property
    def unweighted(self) -> TransportMetric:
        """The metric without its `weighting`, which a mean gets only when it is compared."""
        return attrs.evolve(self.metric, weighting=None)

    def step_for(self, lone: ComplexArray, origin: System) -> float:
        """The step of a result that starts from `origin`, with these `lone_eigenvalues`.

        A negative multiplier has no real counterpart at a shorter step, so it keeps its own.
        """
        if self.is_dt_fixed or self.is_per_sample or not self.is_real or origin.dt is None:
            return self.dt
        per_unit = self.dt / seconds_in(self.metric, self.dt)
        return self.dt if is_real_at(lone, per_unit) else origin.dt


def in_one_space(systems: list[S], name: str) -> list[S]:
    """`systems`, which errors call `name`. A mean has vectors, whatever its metric reads."""
    for index, system in enumerate(systems):
        systems[0].space.require_same(system.space, f"{name}[0] and {name}[{index}]")
    return systems


def smallest_step(systems: Sequence[System]) -> float:
    """The default step of an average."""
    steps = [system.dt for system in systems if system.dt is not None]
    if not steps:
        raise InvalidValueError("dt is needed, as no system has a step of its own: pass dt=")
    return min(steps)


def is_real_system(system: System) -> bool:
    """Whether `system` is a real operator, or the spectrum of one."""
    if isinstance(system, Operator):
        return system.is_real
    if system.partners is not None:
        return True
    if system.dt is None or not is_real_at(lone_eigenvalues(system), system.dt):
        return False
    return Operator.from_spectrum(system, dt=system.dt).is_real


def is_real_at(eigenvalues: ComplexArray, dt: float) -> bool:
    """Whether every exp(λ dt) is real."""
    half_turns = eigenvalues.imag * dt / np.pi
    return bool((np.abs(half_turns - half_turns.round()) < 1e-13 * (1 + abs(half_turns))).all())


def lone_eigenvalues(measure: SpectralMeasure) -> ComplexArray:
    """Those that are not one of a conjugate pair. In a real system, their projectors are real."""
    return measure.eigenvalues[~measure.table.is_paired]


def _merged(measures: Sequence[SpectralMeasure], weights: FloatArray) -> dict[int, float]:
    """The total weight of each distinct measure that has any, by the position of one copy."""
    seen: dict[bytes, list[int]] = {}
    copies: dict[int, list[float]] = {}
    for index in np.flatnonzero(weights).tolist():
        measure = measures[index]
        alike = seen.setdefault(measure.eigenvalues.tobytes() + _sample(measure), [])
        first = next((other for other in alike if _are_copies(measures[other], measure)), index)
        if first == index:
            alike.append(index)
        copies.setdefault(first, []).append(weights[index])
    return {index: math.fsum(shares) for index, shares in copies.items()}


def _are_copies(one: SpectralMeasure, other: SpectralMeasure) -> bool:
    is_weighted_alike = one.dt == other.dt and np.array_equal(one.masses, other.masses)
    return is_weighted_alike and one.table.equals(other.table)


def _sample(measure: SpectralMeasure) -> bytes:
    """A few rows of the vectors, which tell most systems with equal eigenvalues apart."""
    stack = measure.table.directions
    rows = slice(None, None, 1 + len(stack.right.array) // 16)
    return stack.right.array[rows].tobytes() + stack.left.array[rows].tobytes()


def _order(measure: SpectralMeasure, weight: float) -> tuple[float, list[float], bytes, bytes]:
    """Heaviest first. Rounded eigenvalues come next, as a change of basis leaves them alone."""
    rates = np.sort(measure.eigenvalues.astype(np.complex64)).view(np.float32).tolist()
    return -weight, rates, measure.eigenvalues.tobytes(), _sample(measure)


def problem_for(
    inputs: Inputs,
    measures: Sequence[SpectralMeasure],
    rank: int | None,
    span_error: float | None = None,
) -> tuple[Problem, Sequence[Atoms]]:
    """The problem for the active inputs, and in its coordinates the atoms of all `measures`."""
    metric = inputs.metric
    largest = max(len(measure.right) for measure in measures)
    if (rank or largest) > MAX_RANK:
        raise SizeLimitError(
            f"a barycenter's rank is at most {MAX_RANK}, and would be {rank or largest}: "
            "pass a lower rank=, or truncate the systems"
        )
    extra: list[Vectors] = []
    if rank is not None and rank > largest:
        like = measures[0].right
        spare = like.with_array(np.random.default_rng(0).normal(size=(len(like.array), rank)))
        extra = [unit_vectors(spare, "rank")]
    space, tables = measures[0].space, [measure.table for measure in measures]
    whole = (
        isinstance(space, CoordinateSpace)
        and space.dim <= _MAX_WHOLE_DIM
        and Reads.ATOMS in metric.cost.reads_from(tables[0])
    )
    span = None if span_error is None or extra else landmark_span(tables, span_error)
    span = span or Span.of(tables, real=inputs.is_real, whole=whole, extra=extra)
    if rank is not None and rank > span.dim:
        raise InvalidValueError(
            f"rank must be at most {span.dim}, the dimension that these systems act on; got {rank}"
        )
    return problem_in(span, inputs), span.tables


def problem_in(span: Span, inputs: Inputs) -> Problem:
    """The problem for the active inputs, whose atoms come first in `span`."""
    return Problem(
        metric=inputs.metric,
        span=attrs.evolve(span, tables=span.tables[: len(inputs.active)]),
        measures=[inputs.measures[index] for index in inputs.active],
        weights=inputs.shares,
        dt=inputs.dt,
    )
