"""Systems rewritten once in the span of their vectors, for many barycenters."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np
from attrs import frozen

from koopspace.barycenters import in_one_space, is_real_system
from koopspace.costs import Reads
from koopspace.gradients import Span
from koopspace.metrics import System, TransportMetric, check_transport_metric, spectrum_of
from koopspace.operators import Operator
from koopspace.spaces import Vectors


@final
@frozen(eq=False)
class ReducedSystems:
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
    def of(systems: Sequence[System], metric: TransportMetric, name: str) -> "ReducedSystems":
        """Check `systems`, which errors call `name`, and find their span."""
        check_transport_metric(metric, "metric")
        seen = in_one_space(metric.measures(systems, name=name), name)
        if all(system.dt is None for system in systems):
            # A barycenter needs a step, and this one neither aliases nor underflows.
            step = 1 / (max(float(np.abs(each.eigenvalues).max()) for each in seen) or 1.0)
            systems = [attrs.evolve(spectrum_of(system, name), dt=step) for system in systems]
        measures = [spectrum_of(system, name) for system in systems]
        span = Span.of(
            [measure.table for measure in measures],
            real=all(map(is_real_system, systems)),
            whole=Reads.ATOMS in metric.cost.reads_from(seen[0].table),
        )
        reads = metric.cost.reads
        may_read_vectors = metric.weighting is not None or reads is None or Reads.ATOMS in reads
        if span.basis is None or may_read_vectors:
            return ReducedSystems(span, tuple(systems), is_reduced=False)
        pairs = zip(measures, span.tables, strict=True)
        return ReducedSystems(
            span, tuple(attrs.evolve(m, table=t) for m, t in pairs), is_reduced=True
        )

    def lift(self, operator: Operator) -> Operator:
        """An operator from the space of `systems`, in the space that they were given in."""
        if not self.is_reduced:
            return operator
        measure = operator.spectrum()
        table = self.span.lift_atoms(measure.table)
        return Operator.from_spectrum(attrs.evolve(measure, table=table), dt=operator.dt)

    def in_span(self, vectors: Vectors) -> Vectors:
        """Vectors from the space of `systems`, with their coordinates in `span` as their array."""
        if self.is_reduced or self.span.basis is None:
            return vectors
        return self.span.tables[0].right.with_array(self.span.basis.inner(vectors))
