"""Systems rewritten once in the span of their vectors, for many barycenters."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np
from attrs import frozen

from koopspace.barycenters._inputs import is_real_system
from koopspace.gradients._problem import is_exact
from koopspace.gradients._scalar import ScalarCost
from koopspace.gradients._span import Span
from koopspace.metrics import System, TransportMetric, check_transport_metric
from koopspace.operators import Operator
from koopspace.spaces import Vectors
from koopspace.spectra import SpectralMeasure
from koopspace.spectra._stack import MapStack


@final
@frozen(eq=False)
class Frame:
    """Systems in the span of their vectors, where a barycenter is quick whatever their space.

    Attributes
    ----------
    span
        Orthonormal coordinates, which every barycenter of the systems stays within.
    systems
        The systems in those coordinates, or as given if user code might tell the difference.
    is_reduced
        Which of the two.
    """

    span: Span
    systems: tuple[System, ...]
    is_reduced: bool

    @staticmethod
    def of(systems: Sequence[System], metric: TransportMetric, name: str) -> "Frame":
        """Check `systems`, which errors call `name`, and find their span."""
        check_transport_metric(metric, "metric")
        seen = [metric._measure(system, f"{name}[{i}]") for i, system in enumerate(systems)]
        for index, measure in enumerate(seen):
            seen[0].space.require_same(measure.space, f"{name}[0] and {name}[{index}]")
        if all(system.dt is None for system in systems):
            # A barycenter needs a step, and this one neither aliases nor underflows.
            step = 1 / (max(float(np.abs(each.eigenvalues).max()) for each in seen) or 1.0)
            systems = [attrs.evolve(_spectrum(system), dt=step) for system in systems]
        measures = [_spectrum(system) for system in systems]
        span = Span.of(
            [measure.table for measure in measures],
            real=all(map(is_real_system, systems)),
            whole=ScalarCost.of(metric.cost, metric.p, seen[0].table, swapped=False) is None,
        )
        if span.basis is None or not is_exact(metric):
            return Frame(span, tuple(systems), is_reduced=False)
        pairs = zip(measures, span.tables, strict=True)
        return Frame(span, tuple(attrs.evolve(m, table=t) for m, t in pairs), is_reduced=True)

    def lift(self, operator: Operator) -> Operator:
        """An operator from the space of `systems`, in the space that they were given in."""
        if not self.is_reduced:
            return operator
        measure = operator.spectrum()
        stack = measure.table.directions
        right, left = self.span.lift(stack.right.array), self.span.lift(stack.left.array)
        table = attrs.evolve(measure.table, directions=MapStack(right, left, stack.ranks))
        return Operator.from_spectrum(attrs.evolve(measure, table=table), dt=operator.dt)

    def in_span(self, vectors: Vectors) -> Vectors:
        """Vectors from the space of `systems`, with their coordinates in `span` as their array."""
        if self.is_reduced or self.span.basis is None:
            return vectors
        return self.span.tables[0].directions.right.with_array(self.span.basis.inner(vectors))


def _spectrum(system: System) -> SpectralMeasure:
    return system.spectrum() if isinstance(system, Operator) else system
