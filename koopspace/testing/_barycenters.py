"""The optimality conditions of a barycenter, measured with the metric alone."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import compress
from typing import Final, Literal, TypeAlias, final, get_args

import attrs
import numpy as np
from attrs import frozen
from hypothesis import strategies as st

from koopspace import _checks as check
from koopspace._collections import Many
from koopspace.barycenters import DEFAULT_METRIC, Barycenter, is_real_system
from koopspace.errors import InvalidValueError
from koopspace.metrics import (
    System,
    Transport,
    TransportMetric,
    as_operator,
    check_transport_metric,
    spectrum_of,
)
from koopspace.operators import Operator
from koopspace.spaces import CoordinateSpace, KernelSpace, Vectors
from koopspace.spectra import SpectralAtom, SpectralMeasure, scaled_exponential
from koopspace.testing._fits import is_defective, require_real
from koopspace.testing._report import Report, only_if, require
from koopspace.testing._runner import Search, call
from koopspace.testing._systems import gaussian, seed_number
from koopspace.typing import Array, ArrayLike, ComplexArray, FloatArray, Seed

_TOLERANCE = 1e-3
# Long enough for the change to stand above rounding, and too short for curvature to hide it.
_STEP = 1e-5
# Two computations of one distance agree this well, even through the Gram matrices of a kernel.
_AGREEMENT = 1e-6


@final
@frozen(eq=False)
class _Problem:
    """A proposed mean of `inputs`. No part of the solver, or of its gradient, is used here."""

    result: Barycenter | None
    operator: Operator
    inputs: Sequence[SpectralMeasure]
    weights: FloatArray
    metric: TransportMetric
    real: bool

    @cached_property
    def measures(self) -> list[SpectralMeasure]:
        """The mean's spectrum and then the inputs'. Kernel expansions become coordinates."""
        measures = [self.operator.spectrum(), *self.inputs]
        if not isinstance(self.operator.space, KernelSpace):
            return measures
        basis = _span(measures, real=True)
        space = CoordinateSpace(len(basis))

        def rewritten(atom: SpectralAtom) -> SpectralAtom:
            right, left = (space.vectors(basis.inner(side)) for side in (atom.right, atom.left))
            return attrs.evolve(atom, right=right, left=left)

        return [_with_atoms(measure, map(rewritten, measure.atoms)) for measure in measures]

    @property
    def mean(self) -> SpectralMeasure:
        return self.measures[0]

    @cached_property
    def transports(self) -> list[Transport]:
        return [self.metric.transport(self.mean, measure) for measure in self.measures[1:]]

    @cached_property
    def objective(self) -> float:
        return self.objective_at(self.mean)

    def objective_at(self, measure: SpectralMeasure) -> float:
        distances = [self.metric(measure, other) for other in self.measures[1:]]
        return float(self.weights @ np.square(distances))

    @cached_property
    def is_real(self) -> bool:
        """Whether moves must keep the mean real. The free minimiser can be complex."""
        return self.real and self.operator.is_real

    @cached_property
    def basis(self) -> Vectors:
        """Every direction that matters: a move out of this span has no first-order effect."""
        return _span(self.measures, real=self.is_real)

    @cached_property
    def eigenvalue_step(self) -> float:
        """A length in 1/s that is short beside the moves of the optimal plans."""
        gaps = [
            np.sum(t.plan * np.abs(t.source.eigenvalues[:, None] - t.target.eigenvalues))
            for t in self.transports
        ]
        size = max(self.weights @ gaps, 1e-3 * np.abs(self.mean.eigenvalues).max())
        return _STEP * float(size or 1)

    @cached_property
    def slack(self) -> float:
        """How far two computations of one distance may differ, in whatever unit the metric has.

        Where the inputs agree the objective is no yardstick, so a move of relative size 1 is.
        """
        size = len(self.basis)
        turned = self.turned(_STEP * gaussian(np.random.default_rng(0), size, size, real=True))
        atoms = [attrs.evolve(atom, eigenvalue=(1 - _STEP) * atom.eigenvalue) for atom in turned]
        unit = self.metric(self.mean, _with_atoms(self.mean, atoms)) / _STEP
        return _AGREEMENT * max(unit, float(np.sqrt(self.objective)))

    def turned(self, turn: Array) -> list[SpectralAtom]:
        """The mean's atoms under the similarity I + `turn`, which leaves them an operator's."""
        identity = np.eye(len(turn))
        dual = np.linalg.inv(identity + turn).conj().T - identity
        return [
            SpectralAtom.from_vectors(
                atom.eigenvalue,
                right=_plus(atom.right, self.basis, turn),
                left=_plus(atom.left, self.basis, dual),
                nilpotent=atom.nilpotent_core,
            )
            for atom in self.mean.atoms
        ]

    def descent_direction(self) -> Array:
        """The K for which S + [K, S] turns each shape towards those that it is matched with."""
        total: Array = np.zeros((len(self.basis),) * 2, complex)
        for weight, transport in zip(self.weights, self.transports, strict=True):
            for i, j in np.argwhere(transport.plan).tolist():
                own = self._unit_shape(transport.source.atoms[i])
                other = self._unit_shape(transport.target.atoms[j])
                overlap = np.vdot(other, own)
                gap = weight * transport.plan[i, j] * (overlap * other - abs(overlap) ** 2 * own)
                total = total + gap @ own.conj().T - own.conj().T @ gap
        return total.real if self.is_real else total

    def _unit_shape(self, atom: SpectralAtom) -> Array:
        flow = scaled_exponential(atom.nilpotent_core)
        shape = self.basis.inner(atom.right) @ flow @ atom.left.inner(self.basis)
        unit: Array = shape / np.linalg.norm(shape)
        return unit


def _span(measures: Sequence[SpectralMeasure], *, real: bool) -> Vectors:
    vectors = Vectors.concatenate([side for m in measures for side in (m.right, m.left)])
    array = vectors.array / vectors.norms()
    spanning = vectors.with_array(np.hstack([array.real, array.imag]) if real else array)
    basis, coordinates = spanning.qr()
    directions, lengths, _ = np.linalg.svd(coordinates, full_matrices=False)
    return basis @ directions[:, lengths > 1e-12 * lengths[0]]


def _with_atoms(measure: SpectralMeasure, atoms: Iterable[SpectralAtom]) -> SpectralMeasure:
    return SpectralMeasure.from_atoms(atoms, weights=measure.masses, dt=measure.dt)


@final
@frozen(eq=False)
class _BarycenterTrial:
    """The conditions, along the moves with the seed `direction`."""

    problem: _Problem
    direction: int
    tolerance: float

    def stays_real(self) -> None:
        only_if(self.problem.real, "the inputs are not all real")
        require_real(self.problem.operator)

    def reports_its_objective(self) -> None:
        reported, measured = self._result.objective, self.problem.objective
        require(
            abs(np.sqrt(reported) - np.sqrt(measured)) <= self.problem.slack,
            f"it reports {reported:.9g}, but the metric gives {measured:.9g}",
        )

    def reports_optimal_plans(self) -> None:
        plans, transports = self._result.plans, self.problem.transports
        require(len(plans) == len(transports), f"{len(plans)} plans for {len(transports)} systems")
        for index, (plan, best) in enumerate(zip(plans, transports, strict=True)):
            name, shape = f"plans[{index}]", best.plan.shape
            require(plan.shape == shape, f"{name} has shape {plan.shape}, and not {shape}")
            left_out = (best.unmatched or 0) ** best.p * max(1 - plan.sum() - 1e-15, 0)
            excess = max(
                -plan.min(),
                (plan.sum(axis=1) - best.source.weights).max(),
                (plan.sum(axis=0) - best.target.weights).max(),
                abs(plan.sum() - best.plan.sum()),
            )
            require(excess <= 1e-9, f"{name} misses the weights of the atoms by {excess:.3g}")
            distance = (np.sum(plan * best.cost_matrix**best.p) + left_out) ** (1 / best.p)
            require(
                distance <= best.distance + self.problem.slack,
                f"{name} gives the distance {distance:.9g}, but the best gives {best.distance:.9g}",
            )

    def no_input_is_better(self) -> None:
        problem = self.problem
        rivals = {
            index: measure
            for index, measure in enumerate(problem.measures[1:])
            if measure.multiplicities.sum() == problem.mean.multiplicities.sum()
        }
        only_if(rivals, "no input has the rank of the result")
        for index, rival in rivals.items():
            objective = problem.objective_at(rival)
            require(
                np.sqrt(objective) >= np.sqrt(problem.objective) - problem.slack,
                f"systems[{index}] scores {objective:.9g}, and the result {problem.objective:.9g}",
            )

    def stationary_in_eigenvalues(self) -> None:
        atoms, shifts = self.problem.mean.atoms, self.problem.eigenvalue_step * self._per_atom()
        self._no_descent(
            lambda sign: [
                attrs.evolve(atom, eigenvalue=atom.eigenvalue + sign * shift)
                for atom, shift in zip(atoms, shifts, strict=True)
            ],
            lambda sign: f"adding {np.array2string(sign * shifts, precision=2)} to the eigenvalues",
        )

    def stationary_in_shapes(self) -> None:
        problem, size = self.problem, len(self.problem.basis)
        # Among very many directions a random one is nearly level, so the first is aimed.
        turn = (
            gaussian(self._rng, size, size, real=problem.is_real)
            if self.direction
            else problem.descent_direction()
        )
        only_if(turn.any(), "the shapes already agree")
        turn = turn * (_STEP / np.linalg.norm(turn, 2))

        self._no_descent(
            lambda sign: problem.turned(sign * turn),
            lambda _: f"turning the eigenvectors by {_STEP:g}",
        )

    def stationary_in_jordan_parts(self) -> None:
        atoms, changes = self.problem.mean.atoms, _STEP * self._per_atom()
        only_if(is_defective(self.problem.mean), "the result has no Jordan block")
        self._no_descent(
            lambda sign: [
                attrs.evolve(atom, nilpotent_core=(1 + sign * change) * atom.nilpotent_core)
                for atom, change in zip(atoms, changes, strict=True)
            ],
            lambda _: f"rescaling the Jordan parts by about {_STEP:g}",
        )

    def _no_descent(
        self, move: Callable[[int], list[SpectralAtom]], describe: Callable[[int], str]
    ) -> None:
        """Each way is judged alone, which is also the right condition at a kink."""
        problem = self.problem
        for sign in 1, -1:
            moved = _with_atoms(problem.mean, move(sign))
            length = problem.metric(problem.mean, moved)
            only_if(length > 1e-13, "the metric does not see this move")
            before, after = problem.objective, problem.objective_at(moved)
            slope = (np.sqrt(before) * (1 - 1e-12) - np.sqrt(after)) / length
            require(
                slope <= self.tolerance,
                f"{describe(sign)} lowers the objective from {before:.12g} to {after:.12g}: "
                f"its root falls at a slope of {slope:.3g}, with tolerance={self.tolerance:g}",
            )

    def _per_atom(self) -> ComplexArray:
        """A random number for each atom, conjugate for conjugates if the mean is real."""
        values = self.problem.mean.eigenvalues
        numbers = np.asarray(gaussian(self._rng, len(values), real=False), complex)
        if self.direction % 2:  # one atom alone, since a kink at another could hide its slope
            numbers[np.arange(len(values)) != self._rng.integers(len(values))] = 0
        if not self.problem.is_real:
            return numbers
        # A negative multiplier is its own conjugate, although Im λ is not zero.
        conjugates = self.problem.mean.table.conjugates
        partners = np.where(conjugates < 0, np.arange(len(values)), conjugates)
        numbers += numbers[partners].conj()
        return numbers

    @property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.direction)

    @property
    def _result(self) -> Barycenter:
        only_if(self.problem.result is not None, "the result is a bare operator")
        assert self.problem.result is not None
        return self.problem.result


def _plus(vectors: Vectors, basis: Vectors, change: Array) -> Vectors:
    return vectors.with_array(vectors.array + basis.array @ (change @ basis.inner(vectors)))


def _problem(
    result: Barycenter | Operator,
    systems: Sequence[System],
    weights: ArrayLike | None,
    metric: TransportMetric | None,
) -> _Problem:
    if not systems:
        raise InvalidValueError("systems is empty: pass the systems that were averaged")
    full = result if isinstance(result, Barycenter) else None
    operator = as_operator(result, "result") if full is None else full.operator
    if metric is None:
        metric = DEFAULT_METRIC if full is None else full.metric
    if weights is None:
        weights = np.ones(len(systems)) if full is None else full.weights
    check_transport_metric(metric, "metric")
    masses = check.masses(weights, "weights", size=len(systems), of="systems")
    inputs = []
    for index, system in enumerate(systems):
        name = f"systems[{index}]"
        operator.space.require_same(metric.measure(system, name=name).space, f"result and {name}")
        inputs.append(spectrum_of(system, name))
    return _Problem(
        full,
        operator,
        inputs,
        masses / masses.sum(),
        metric,
        real=all(map(is_real_system, compress(systems, masses.tolist()))),
    )


BarycenterLaw: TypeAlias = Literal[
    "stays_real",
    "reports_its_objective",
    "reports_optimal_plans",
    "no_input_is_better",
    "stationary_in_eigenvalues",
    "stationary_in_shapes",
    "stationary_in_jordan_parts",
]
"""The name of a law that `check_barycenter` tries."""

BARYCENTER_LAWS: Final[tuple[BarycenterLaw, ...]] = get_args(BarycenterLaw)
"""The names of the laws that `check_barycenter` tries."""


def check_barycenter(
    result: Barycenter | Operator,
    systems: Many[System],
    *,
    weights: ArrayLike | None = None,
    metric: TransportMetric | None = None,
    law: BarycenterLaw | None = None,
    skip: Iterable[BarycenterLaw] = (),
    report_all: bool = False,
    direction: int | None = None,
    tolerance: float = _TOLERANCE,
    examples: int | None = None,
    rng: Seed = 0,
) -> Report:
    """Search for a small move of `result` that lowers Σ weightsᵢ · metric(T, systemsᵢ)².

    This tests a local condition at the result's rank and Jordan structure, among real operators if
    the inputs are real. The problem is not convex, so it cannot prove a global optimum. The laws
    are `BARYCENTER_LAWS`. The errors and the other options are those of `check_ground_cost`.

    Parameters
    ----------
    result
        What `barycenter` returned, or the operator from any other solver.
    systems, weights, metric
        The problem. The defaults are those that a `Barycenter` records, or else `barycenter`'s.
    direction
        The seed of a single move to try, as printed by a failure.
    tolerance
        The steepest descent allowed: the fall in the root of the objective over the distance
        moved, which is at most 1 for a metric.

    Returns
    -------
    Report
        The laws that held and those that were skipped.

    Examples
    --------
    >>> from koopspace import testing as kt
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> kt.check_barycenter(ks.barycenter([a, b]), [a, b], law="no_input_is_better")
    <Report on the mean of 2 systems: 1 passed, 0 skipped>
    """
    tolerance = check.positive(tolerance, "tolerance")
    problem = _problem(result, check.items(systems, "systems"), weights, metric)
    options = {
        "weights": None if weights is None else np.asarray(weights).tolist(),
        "metric": None if metric is None else "metric",
        "tolerance": None if tolerance == _TOLERANCE else tolerance,
    }
    search: Search[int] = Search(
        subject=f"the mean of {len(problem.inputs)} systems",
        laws=BARYCENTER_LAWS,
        trial=lambda seed: _BarycenterTrial(problem, seed, tolerance),
        source=lambda name, seed: [
            "from koopspace.testing import check_barycenter",
            call(
                "check_barycenter", "result", "systems", law=repr(name), direction=seed, **options
            ),
        ],
        limits={name: 1 for name in BARYCENTER_LAWS if not name.startswith("stationary")},
    )
    cases = st.integers(0, 10**6) if direction is None else seed_number(direction, "direction")
    return search.run(cases, law=law, skip=skip, report_all=report_all, examples=examples, rng=rng)
