"""The objective Σ wᵢ metric(T, Tᵢ)², its optimal plans, and its gradient."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import final

import numpy as np
from attrs import field, frozen

from koopspace.gradients._chain_rule import Derivatives, differenced, through_gaps
from koopspace.gradients._gap_cost import GapCost, Gaps
from koopspace.gradients._modes import Modes, split_unknowns
from koopspace.gradients._span import Span
from koopspace.metrics import (
    BareMasses,
    Objective,
    PerSample,
    PhysicalTime,
    Problems,
    TransportMetric,
)
from koopspace.solvers import worth_compiling
from koopspace.spectra import (
    AtomArray,
    AtomPairs,
    Atoms,
    LazyGeometry,
    ShapeGeometry,
    SpectralMeasure,
)
from koopspace.typing import BoolArray, FloatArray, IntArray

# A descent solves the plans about this many times, which decides whether compiling pays.
_ROUNDS = 10


def seconds_in(metric: TransportMetric, dt: float | None) -> float:
    """The metric's unit of time, for a system with the step `dt`."""
    if isinstance(metric.normalization, PerSample):
        assert dt is not None
        return dt
    return metric.normalization.unit if isinstance(metric.normalization, PhysicalTime) else 1.0


@final
@frozen(eq=False)
class Matching:
    """Optimal plans at some modes.

    Attributes
    ----------
    plan
        The plans side by side: (atoms of the modes, atoms of all the systems).
    powers
        cost^p, in the same shape.
    value
        The objective.
    potentials
        Under a `weighting`, the derivative of the objective in each atom's probability.
    penalties
        For each system, what the difference in rank adds to distance^p under `unmatched`.
    """

    plan: FloatArray
    powers: FloatArray
    value: float
    potentials: FloatArray | None
    penalties: FloatArray | float = 0.0

    @cached_property
    def pairs(self) -> tuple[IntArray, IntArray]:
        """Where mass moves."""
        rows, columns = np.nonzero(self.plan)
        return rows, columns


@final
@frozen(eq=False, kw_only=True)
class Problem:
    """Fixed systems, and the metric from moving modes to them.

    Attributes
    ----------
    metric
        The metric.
    span
        Coordinates, and the atoms of the systems in them.
    measures, weights
        The systems as the metric transports them, and their weights.
    dt
        The step of the moving operator in seconds, if it has one.
    masses
        The masses of the moving atoms, if not their multiplicities.
    swapped
        Whether the distance is from the fixed systems to the modes.
    """

    metric: TransportMetric
    span: Span
    measures: Sequence[SpectralMeasure]
    weights: FloatArray
    dt: float | None = None
    masses: FloatArray | None = None
    swapped: bool = False
    _last: dict[Modes, ShapeGeometry] = field(factory=dict, init=False)

    @property
    def time_unit(self) -> float:
        """The seconds in the metric's unit of time."""
        return seconds_in(self.metric, self.dt)

    @cached_property
    def fixed(self) -> Atoms:
        """The atoms of all the systems."""
        return Atoms.concatenate(self.span.tables)

    @cached_property
    def offsets(self) -> IntArray:
        """Where each system starts in `fixed`, and where the last ends."""
        return np.cumsum([0, *map(len, self.measures)])

    @cached_property
    def gap_cost(self) -> GapCost | None:
        """The cost as a function of the gaps, or None if it reads whole atoms."""
        cost, p = self.metric.capped_cost, self.metric.p
        return GapCost.of(cost, p, self.fixed, unit=self.unit, swapped=self.swapped)

    @cached_property
    def unit(self) -> float:
        """The size of the eigenvalues."""
        return float(np.abs(self.fixed.eigenvalues).max()) or 1.0

    @cached_property
    def has_kinks(self) -> bool:
        """Whether the cost has kinks that smoothing its gaps removes."""
        return self.gap_cost is not None and self.gap_cost.has_kinks(self.fixed)

    @property
    def has_exact_slopes(self) -> bool:
        """Whether the cost gives its own derivatives."""
        return self.gap_cost is not None and self.gap_cost.is_exact

    @property
    def has_exact_gradient(self) -> bool:
        """Whether the gradient needs no finite differences at all."""
        return self.has_exact_slopes and not self.is_reweighted

    @property
    def is_reweighted(self) -> bool:
        """Whether the masses move with the modes, so that no plan can be held fixed."""
        return self.metric.weighting is not None

    def geometry(self, modes: Modes) -> ShapeGeometry:
        """The angles from `modes` to the fixed atoms, kept for both plans and derivatives."""
        if modes not in self._last:
            self._last.clear()
            self._last[modes] = ShapeGeometry(modes.shapes, self.fixed.shapes)
        return self._last[modes]

    def match(self, modes: Modes, smoothing: float = 0.0) -> Matching:
        """The optimal plans, under the cost with its gaps smoothed by `smoothing`."""
        metric, powers, masses = self.metric, self._powers(modes, smoothing), self._masses(modes)
        penalty = None if metric.unmatched is None else metric.unmatched**metric.p
        objective, fixed = Objective(1.0, metric.mass, penalty), self._fixed_side
        moving, potentials = BareMasses(masses, int(modes.layout.sizes @ (masses > 0))), None
        larger = moving.rank if penalty is None else np.maximum(fixed.ranks, moving.rank)
        if self.is_reweighted or objective.mass < 1 or len(self.measures) == 1:
            couplings = [
                objective.coupling(block, moving, measure)
                for block, measure in zip(self.split(powers), self.measures, strict=True)
            ]
            plan = np.hstack([coupling.plan for coupling in couplings])
            potentials = np.array([coupling.source_potential for coupling in couplings])
        else:
            size = _ROUNDS * len(self.measures), len(masses), len(self.fixed) / len(self.measures)
            plan = objective.plans(
                powers, Problems.one(*moving), fixed, compiled=worth_compiling(*size)
            )
        penalties = 0.0 if penalty is None else penalty * np.abs(fixed.ranks - moving.rank) / larger
        value, slopes = self._under_plan(plan, powers, penalties)
        if potentials is not None:
            potentials = (slopes * (moving.rank / larger)) @ potentials
        return Matching(plan, powers, value, potentials, penalties)

    def value_under(self, plan: FloatArray, matching: Matching) -> float:
        """The objective at the modes of `matching`, under another `plan`."""
        return self._under_plan(plan, matching.powers, matching.penalties)[0]

    def rises_above(self, ceiling: float, modes: Modes, matching: Matching) -> bool:
        """Whether the objective is seen to, where that is far cheaper than `derivatives`."""
        if self.gap_cost is not None or self.is_reweighted:
            return False
        return self._at_pairs(matching, self._whole_powers(modes, matching.pairs))[0] > ceiling

    def derivatives(
        self, modes: Modes, matching: Matching, smoothing: float
    ) -> tuple[float, Derivatives]:
        """The objective and its derivatives, under the plans of `matching` if they can be kept."""
        if self.is_reweighted:
            matching = self.match(modes, smoothing)
        pairs = matching.pairs
        if self.gap_cost is None:
            value, shares = self._at_pairs(matching, self._whole_powers(modes, pairs))
            membership = np.equal.outer(np.arange(len(matching.plan)), pairs[0])
            derivatives = differenced(
                lambda moved: membership @ (shares * self._whole_powers(moved, pairs)),
                modes,
                _across_atoms(modes),
                self.unit,
            )
        else:
            geometry = self.geometry(modes)
            gaps = Gaps.between(modes, self.fixed, geometry, pairs, wanted=self.gap_cost.reads)
            local = self.gap_cost.derivatives(gaps, smoothing)
            value, shares = self._at_pairs(matching, local.powers)
            derivatives = through_gaps(modes, geometry, pairs, gaps, local, shares)
        if self.is_reweighted:
            derivatives = Derivatives(
                derivatives.gradient + self._through_masses(modes, matching).gradient,
                derivatives.curvature,
            )
        return value, derivatives

    def split(self, columns: FloatArray) -> list[FloatArray]:
        """A block for each system, from an array with a column for each fixed atom."""
        return [columns[:, start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def atoms(self, modes: Modes) -> Atoms:
        """The atoms of `modes` in the whole space, in the metric's unit of time."""
        step = None if self.dt is None else self.dt / self.time_unit
        return self.span.lift_atoms(modes.to_atoms()).with_step(step)

    @cached_property
    def _owner(self) -> IntArray:
        return np.repeat(np.arange(len(self.measures)), np.diff(self.offsets))

    @cached_property
    def _fixed_side(self) -> Problems:
        masses = np.concatenate([measure.masses for measure in self.measures])
        return Problems(self.offsets, masses, np.array([measure.rank for measure in self.measures]))

    @cached_property
    def _whole_fixed(self) -> Atoms:
        return Atoms.concatenate([measure.table for measure in self.measures])

    def _under_plan(
        self, plan: FloatArray, powers: FloatArray, penalties: FloatArray | float
    ) -> tuple[float, FloatArray]:
        """`_total` from cost^p for all pairs."""
        return self._total(self._owner, (plan * powers).sum(axis=0), penalties)

    def _at_pairs(self, matching: Matching, powers: FloatArray) -> tuple[float, FloatArray]:
        """The objective from cost^p where `matching` moves mass, and its slope in each of those."""
        flows, owners = matching.plan[matching.pairs], self._owner[matching.pairs[1]]
        value, slopes = self._total(owners, flows * powers, matching.penalties)
        return value, flows * slopes[owners]

    def _total(
        self, owners: IntArray, terms: FloatArray, penalties: FloatArray | float
    ) -> tuple[float, FloatArray]:
        """The objective from terms of distance^p to their `owners`, and its slope in each sum."""
        sums = np.bincount(owners, terms, len(self.weights)) + penalties
        exponent = 2 / self.metric.p
        squares = self.weights * sums**exponent
        if exponent == 1:
            return float(squares.sum()), self.weights
        return float(squares.sum()), exponent * squares / np.where(sums > 0, sums, np.inf)

    def _powers(self, modes: Modes, smoothing: float) -> FloatArray:
        shape = len(modes.layout.sizes), len(self.fixed)
        if self.gap_cost is None:
            return self._whole_powers(modes, None)
        geometry = self.geometry(modes)
        rows, columns = np.indices(shape).reshape(2, -1)
        gaps = Gaps.between(
            modes, self.fixed, geometry, (rows, columns), wanted=self.gap_cost.reads
        )
        return self.gap_cost.powers(gaps, smoothing).reshape(shape)

    def _whole_powers(self, modes: Modes, pairs: tuple[IntArray, IntArray] | None) -> FloatArray:
        """cost^p from whole atoms in the whole space, for some `pairs` or as a matrix of all."""
        moving, fixed = self.atoms(modes), self._whole_fixed
        rows, columns = pairs or np.ix_(np.arange(len(moving)), np.arange(len(fixed)))
        whole = ShapeGeometry(moving.shapes, fixed.shapes)
        atoms = AtomPairs(
            AtomArray.of((moving,), rows),
            AtomArray.of((fixed,), columns),
            LazyGeometry(lambda quantity: whole[quantity][rows, columns], whole.has_nilpotents),
        )
        return self.metric.capped_cost(atoms.swapped() if self.swapped else atoms) ** self.metric.p

    def _masses(self, modes: Modes) -> FloatArray:
        if self.metric.weighting is not None:
            return self._probabilities(self.atoms(modes))
        return modes.layout.sizes.astype(float) if self.masses is None else self.masses

    def _probabilities(self, table: Atoms) -> FloatArray:
        assert self.metric.weighting is not None
        masses = table.multiplicities.astype(float) if self.masses is None else self.masses
        measure = SpectralMeasure(table.in_time_unit(1 / self.time_unit), masses, self.dt, None)
        return measure.with_weights(self.metric.weighting(measure)).weights

    def _through_masses(self, modes: Modes, matching: Matching) -> Derivatives:
        """The derivatives through `metric.weighting`, which mostly reads eigenvalues alone."""
        table, potentials = self.atoms(modes), matching.potentials
        assert potentials is not None
        entries = _free_entries(modes)
        # One arbitrary move of all the vectors shows whether they need differencing at all.
        pattern = np.cos(np.arange(entries.size)).reshape(entries.shape)
        nudged = modes.array + 1e-3 * entries * pattern
        nudged[-1] = modes.array[-1]
        reads_shapes = not np.array_equal(
            self._masses(Modes(modes.layout, nudged)), self._probabilities(table)
        )
        entries[:-1] &= reads_shapes

        def value(moved: Modes) -> FloatArray:
            atoms = self.atoms(moved) if reads_shapes else table.with_eigenvalues(moved.eigenvalues)
            return np.array([potentials @ self._probabilities(atoms)])

        positions = np.arange(entries.size).reshape(entries.shape)
        return differenced(value, modes, (positions == at for at in positions[entries]), self.unit)


def _free_entries(modes: Modes) -> BoolArray:
    """The entries of the array of unknowns that stand for something."""
    entries = np.ones(modes.array.shape, complex)
    _, _, core, eigenvalues = split_unknowns(entries)
    core *= modes.layout.same_atom & (modes.layout.sizes[modes.layout.atom] > 1)
    eigenvalues *= modes.layout.is_start
    return entries.astype(bool)


def _across_atoms(modes: Modes) -> Iterator[BoolArray]:
    """Groups of entries of one kind, at most one from each atom, that cover the unknowns."""
    layout, entries = modes.layout, _free_entries(modes)
    within = np.arange(len(layout.atom)) - layout.starts[layout.atom]
    vector_rows = 2 * layout.dim
    labels = np.concatenate([np.arange(vector_rows), vector_rows + within, [len(entries)]])
    for label in np.unique(labels):
        for column in range(layout.sizes.max()):
            if (group := entries & np.outer(labels == label, within == column)).any():
                yield group
