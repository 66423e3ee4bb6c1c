"""The objective Σ wᵢ metric(T, Tᵢ)², its optimal plans, and its gradient."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import final

import attrs
import numpy as np
from attrs import field, frozen

from koopspace.gradients._modes import Modes, parts
from koopspace.gradients._pull import Pull, differenced, pull_of_gaps
from koopspace.gradients._scalar import Gaps, ScalarCost
from koopspace.gradients._span import Span
from koopspace.metrics import TransportMetric
from koopspace.solvers import optimal_plans, worth_compiling
from koopspace.spaces import Vectors
from koopspace.spectra import AtomArray, AtomPairs, Atoms, SpectralMeasure
from koopspace.spectra._geometry import TableGeometry
from koopspace.typing import BoolArray, FloatArray, IntArray

# A descent solves the plans about this many times, which decides whether compiling pays.
_ROUNDS = 10


def is_exact(metric: TransportMetric) -> bool:
    """Whether the gradient of `metric` needs no differences of user code."""
    return metric.cost._is_builtin and metric.weighting is None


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
    """

    plan: FloatArray
    powers: FloatArray
    value: float
    potentials: FloatArray | None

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
        The step of the moving operator if its masses follow `metric.weighting`, and otherwise None.
    time_unit
        The seconds in the metric's unit of time.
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
    time_unit: float = 1.0
    masses: FloatArray | None = None
    swapped: bool = False
    _last: dict[Modes, TableGeometry] = field(factory=dict, init=False)

    @cached_property
    def fixed(self) -> Atoms:
        """The atoms of all the systems."""
        return Atoms.concatenate(self.span.tables)

    @cached_property
    def offsets(self) -> IntArray:
        """Where each system starts in `fixed`, and where the last ends."""
        return np.cumsum([0, *map(len, self.measures)])

    @cached_property
    def scalar(self) -> ScalarCost | None:
        """The cost as a function of the gaps, or None if it reads whole atoms."""
        return ScalarCost.of(self.metric.cost, self.metric.p, self.fixed, swapped=self.swapped)

    @cached_property
    def unit(self) -> float:
        """The size of the eigenvalues."""
        return float(np.abs(self.fixed.eigenvalues).max()) or 1.0

    @cached_property
    def has_kinks(self) -> bool:
        """Whether the cost has kinks that rounding its gaps removes."""
        return self.scalar is not None and self.scalar.has_kinks(self.fixed)

    @property
    def is_reweighted(self) -> bool:
        """Whether the masses move with the modes, so that no plan can be held fixed."""
        return self.metric.weighting is not None

    def geometry(self, modes: Modes) -> TableGeometry:
        """The angles from `modes` to the fixed atoms, kept because plans and pull share them."""
        if modes not in self._last:
            self._last.clear()
            self._last[modes] = TableGeometry(modes.shapes, self.fixed)
        return self._last[modes]

    def match(self, modes: Modes, rounding: float = 0.0) -> Matching:
        """The optimal plans, under the cost with its gaps rounded by `rounding`."""
        powers, objective = self._powers(modes, rounding), self.metric._objective
        masses, potentials = self._masses(modes), None
        if self.is_reweighted or objective.mass < 1 or len(self.measures) == 1:
            couplings = [
                attrs.evolve(objective, p=1.0).coupling(block, masses, measure.masses)
                for block, measure in zip(self.split(powers), self.measures, strict=True)
            ]
            plan = np.hstack([coupling.plan for coupling in couplings])
            potentials = np.array([coupling.source_potential for coupling in couplings])
        else:
            size = _ROUNDS * len(self.measures), len(masses), len(self.fixed) / len(self.measures)
            plan = optimal_plans(
                powers,
                np.array([0, len(masses)]),
                self.offsets,
                masses,
                self._fixed_masses,
                compiled=worth_compiling(*size),
            )
        value, slopes = self._total(np.arange(len(self.fixed)), (plan * powers).sum(axis=0))
        return Matching(plan, powers, value, None if potentials is None else slopes @ potentials)

    def value_under(self, plan: FloatArray, matching: Matching) -> float:
        """The objective at the modes of `matching`, under another `plan`."""
        return self._total(np.arange(len(self.fixed)), (plan * matching.powers).sum(axis=0))[0]

    def pull(self, modes: Modes, matching: Matching, rounding: float) -> tuple[float, Pull]:
        """The objective and its pull, under the plans of `matching` wherever they can be kept."""
        if self.is_reweighted:
            matching = self.match(modes, rounding)
        pairs = matching.pairs
        flows = matching.plan[pairs]
        if self.scalar is None:
            value, slopes = self._total(pairs[1], flows * self._whole_powers(modes, pairs))
            shares = flows * slopes[self._owner[pairs[1]]]
            membership = np.equal.outer(np.arange(len(matching.plan)), pairs[0])
            pull = differenced(
                lambda moved: membership @ (shares * self._whole_powers(moved, pairs)),
                modes,
                _across_atoms(modes),
                self.unit,
            )
        else:
            geometry = self.geometry(modes)
            gaps = Gaps.between(modes.shapes, self.fixed, geometry, pairs, wanted=self.scalar.reads)
            local = self.scalar.slopes(gaps, rounding)
            value, slopes = self._total(pairs[1], flows * local.powers)
            shares = flows * slopes[self._owner[pairs[1]]]
            pull = pull_of_gaps(modes, geometry, pairs, gaps, local, shares)
        if self.is_reweighted:
            pull = Pull(
                pull.gradient + self._pull_of_masses(modes, matching).gradient, pull.stiffness
            )
        return value, pull

    def split(self, columns: FloatArray) -> list[FloatArray]:
        """A block for each system, from an array with a column for each fixed atom."""
        return [columns[:, start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def table(self, modes: Modes) -> Atoms:
        """The atoms of `modes` in the whole space, in the metric's unit of time."""
        layout, (right, left, core) = modes.layout, modes.dual_form()
        cores = {
            atom: core[layout.span(atom), layout.span(atom)] for atom in range(len(layout.sizes))
        }
        table = Atoms.build(
            modes.eigenvalues,
            layout.sizes,
            Vectors(layout.space, right),
            Vectors(layout.space, left),
            {atom: block for atom, block in cores.items() if block.any()},
            layout.jordan_blocks,
        )
        return self.span.lift_table(table)

    @cached_property
    def _owner(self) -> IntArray:
        return np.repeat(np.arange(len(self.measures)), np.diff(self.offsets))

    @cached_property
    def _fixed_masses(self) -> FloatArray:
        return np.concatenate([measure.masses for measure in self.measures])

    @cached_property
    def _whole_fixed(self) -> Atoms:
        return Atoms.concatenate([measure.table for measure in self.measures])

    def _total(self, atoms: IntArray, terms: FloatArray) -> tuple[float, FloatArray]:
        """The objective from terms of distance^p at fixed `atoms`, and its slope in each sum."""
        sums, exponent = (
            np.bincount(self._owner[atoms], terms, len(self.weights)),
            2 / self.metric.p,
        )
        squares = self.weights * sums**exponent
        if exponent == 1:
            return float(squares.sum()), self.weights
        return float(squares.sum()), exponent * squares / np.where(sums > 0, sums, np.inf)

    def _powers(self, modes: Modes, rounding: float) -> FloatArray:
        shape = len(modes.layout.sizes), len(self.fixed)
        if self.scalar is None:
            return self._whole_powers(modes, None)
        geometry = self.geometry(modes)
        rows, columns = np.indices(shape).reshape(2, -1)
        gaps = Gaps.between(
            modes.shapes, self.fixed, geometry, (rows, columns), wanted=self.scalar.reads
        )
        return self.scalar.powers(gaps, rounding).reshape(shape)

    def _whole_powers(self, modes: Modes, pairs: tuple[IntArray, IntArray] | None) -> FloatArray:
        """cost^p from whole atoms in the whole space, for some `pairs` or as a matrix of all."""
        moving, fixed = self.table(modes), self._whole_fixed
        rows, columns = pairs or np.ix_(np.arange(len(moving)), np.arange(len(fixed)))
        atoms = AtomPairs(
            AtomArray.of((moving,), rows),
            AtomArray.of((fixed,), columns),
            _SomePairs(TableGeometry(moving, fixed), (rows, columns)),
        )
        return self.metric.cost(atoms.swapped() if self.swapped else atoms) ** self.metric.p

    def _masses(self, modes: Modes) -> FloatArray:
        if self.metric.weighting is not None:
            return self._probabilities(self.table(modes))
        return modes.layout.sizes.astype(float) if self.masses is None else self.masses

    def _probabilities(self, table: Atoms) -> FloatArray:
        assert self.metric.weighting is not None
        masses = table.directions.ranks.astype(float) if self.masses is None else self.masses
        measure = SpectralMeasure(table.in_time_unit(1 / self.time_unit), masses, self.dt, None)
        return measure.with_weights(self.metric.weighting(measure)).weights

    def _pull_of_masses(self, modes: Modes, matching: Matching) -> Pull:
        """The pull through `metric.weighting`, which most often reads eigenvalues alone."""
        table, potentials = self.table(modes), matching.potentials
        assert potentials is not None
        entries = _free_entries(modes)
        nudged = modes.array + 1e-3 * entries * np.cos(np.arange(entries.size)).reshape(
            entries.shape
        )
        nudged[-1] = modes.array[-1]
        reads_shapes = not np.array_equal(
            self._masses(Modes(modes.layout, nudged)), self._probabilities(table)
        )
        entries[:-1] &= reads_shapes

        def value(moved: Modes) -> FloatArray:
            atoms = (
                self.table(moved)
                if reads_shapes
                else attrs.evolve(table, eigenvalues=moved.eigenvalues)
            )
            return np.array([potentials @ self._probabilities(atoms)])

        positions = np.arange(entries.size).reshape(entries.shape)
        return differenced(value, modes, (positions == at for at in positions[entries]), self.unit)


def _free_entries(modes: Modes) -> BoolArray:
    """The entries of the array of unknowns that stand for something."""
    entries = np.ones(modes.array.shape, complex)
    _, _, core, eigenvalues = parts(entries)
    core *= modes.layout.same_atom & (modes.layout.sizes[modes.layout.atom] > 1)
    eigenvalues *= np.isin(np.arange(len(eigenvalues)), modes.layout.starts)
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


@final
@frozen(eq=False)
class _SomePairs:
    """The `Geometry` of some pairs of two tables."""

    whole: TableGeometry
    pairs: tuple[IntArray, IntArray]

    @property
    def cosine(self) -> FloatArray:
        return self.whole.cosine[self.pairs]

    @property
    def sine(self) -> FloatArray:
        return self.whole.sine[self.pairs]

    @property
    def right_cosine(self) -> FloatArray:
        return self.whole.right_cosine[self.pairs]

    @property
    def left_cosine(self) -> FloatArray:
        return self.whole.left_cosine[self.pairs]

    @property
    def nilpotent_gap(self) -> FloatArray:
        return self.whole.nilpotent_gap[self.pairs]

    @property
    def has_nilpotents(self) -> bool:
        return self.whole.has_nilpotents
