"""From the end of a descent to an operator, and the evidence that it is a barycenter."""

from typing import final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays
from koopspace._linalg import slowest_first
from koopspace._warnings import warn
from koopspace.barycenters._inputs import Inputs, lone_eigenvalues
from koopspace.barycenters._search import Candidate, MultiStart
from koopspace.errors import ConvergenceWarning, InvalidValueError
from koopspace.gradients import Modes, Problem
from koopspace.metrics import System, TransportMetric
from koopspace.operators import Operator
from koopspace.spaces import Vectors
from koopspace.spectra import (
    Atoms,
    SpectralMeasure,
    conjugate_positions,
    equal_groups,
    jordan_blocks,
    rounding_radius,
)
from koopspace.typing import ComplexArray, FloatArray, IntArray


@final
@frozen(eq=False, repr=False, kw_only=True)
class Barycenter(HoldsArrays):
    """An operator at which Σ wᵢ metric(T, Tᵢ)² is stationary, and the evidence for that.

    Attributes
    ----------
    operator
        The mean. It is real if the inputs are.
    objective
        Σ wᵢ metric(operator, Tᵢ)², with weights that sum to 1.
    residual
        The norm of the gradient along Gᴴ F = I, at optimal plans and with unit eigenvectors. At a
        kink there is no gradient, and it is that of the cost smoothed very close to the kink.
    converged
        Whether `residual` is at most `tol`.
    plans
        For each input, the optimal plan from the atoms of `metric.measure(operator)` to its own.
    history
        The objective at the best start, then the lowest so far each time the plans were solved.
    iterations
        The number of descent steps, over all starts.
    systems, weights, metric
        What was averaged, and how.
    """

    operator: Operator
    objective: float
    residual: float
    converged: bool
    plans: tuple[FloatArray, ...]
    history: FloatArray
    iterations: int
    systems: tuple[System, ...]
    weights: FloatArray
    metric: TransportMetric

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return (
            f"<Barycenter of {check.counted(len(self.systems), 'system')}: rank "
            f"{self.operator.rank}, objective {self.objective:.6g}, residual {self.residual:.2g}, "
            f"{state}>"
        )


def mean_of_one(inputs: Inputs, system: System) -> Barycenter | None:
    """The mean of one operator, unless the metric puts it at a distance from itself."""
    if not isinstance(system, Operator) or inputs.metric(system, system):
        return None
    step = inputs.step_for(lone_eigenvalues(inputs.measures[inputs.active[0]]), system)
    operator = _at_step(system, step, per_sample=inputs.is_per_sample)
    if operator is not system and inputs.metric.weighting is not None:
        return None  # its weights may follow the step
    return _completed(inputs, operator, {}, np.zeros(1), residual=0.0, tol=0.0, iterations=0)


def result_of(
    best: Candidate, inputs: Inputs, search: MultiStart, origin: System | None
) -> Barycenter:
    """The public form of `best`, which is `origin` itself if it has not moved from there."""
    problem, outcome, metric = best.problem, best.outcome, inputs.metric
    assert problem.dt is not None
    plans: dict[int, FloatArray] = {}
    if best.is_unmoved and isinstance(origin, Operator) and problem.masses is None:
        operator = _at_step(origin, problem.dt, per_sample=inputs.is_per_sample)
    else:
        operator, order = operator_of(problem, outcome.modes)
        _require_unchanged(metric, operator, problem.time_unit)
        plan = outcome.matching.plan
        if metric.unmatched is not None:  # as in `Transport`, a move at the cap is no move
            plan = plan * (outcome.matching.powers < (1 - 1e-15) * metric.unmatched**metric.p)
        plans = dict(zip(inputs.active, problem.split(plan[order]), strict=True))
    history = np.maximum(search.history, best.value)
    history[-1] = best.value
    if outcome.residual > (tol := search.tolerance(problem)):
        warn(
            f"the barycenter stopped at a residual of {outcome.residual:.2g}, above tol="
            f"{tol:g}: {outcome.advice}",
            ConvergenceWarning,
        )
    return _completed(
        inputs,
        operator,
        plans,
        history,
        residual=outcome.residual,
        tol=tol,
        iterations=search.iterations,
    )


def _completed(
    inputs: Inputs,
    operator: Operator,
    plans: dict[int, FloatArray],
    history: FloatArray,
    *,
    residual: float,
    tol: float,
    iterations: int,
) -> Barycenter:
    """The result, with the plans to copies and to systems without weight filled in."""
    metric = inputs.metric
    return Barycenter(
        operator=operator,
        objective=float(history[-1]),
        residual=residual,
        converged=residual <= tol,
        plans=tuple(
            plans[index] if index in plans else metric.transport(operator, system).plan
            for index, system in enumerate(inputs.systems)
        ),
        history=history,
        iterations=iterations,
        systems=inputs.systems,
        weights=inputs.weights,
        metric=metric,
    )


def _at_step(operator: Operator, dt: float, *, per_sample: bool) -> Operator:
    """The operator with step `dt` that the metric cannot tell from `operator`."""
    if operator.dt == dt:
        return operator
    if not per_sample:
        return operator.resample(dt)
    table = operator.spectrum().table.in_time_unit(operator.dt / dt)
    return Operator.from_spectrum(
        SpectralMeasure.from_table(table, weights=operator.spectrum().masses), dt=dt
    )


def operator_of(problem: Problem, modes: Modes) -> tuple[Operator, IntArray]:
    """The operator with these modes, slowest first, and the order that this puts its atoms in."""
    assert problem.dt is not None
    layout, (right, left, core) = modes.layout, modes.dual_form()
    values = _distinct(modes, problem.unit) / problem.time_unit
    order = slowest_first(values)
    columns = np.argsort(np.argsort(order)[layout.atom], kind="stable")
    sides = [Vectors(layout.space, side[:, columns]) for side in (right, left)]
    cores, blocks = {}, [(1,) * size for size in layout.sizes[order].tolist()]
    # A descent resolves a Jordan part only to this share of those that it averages.
    strongest = max((np.abs(n).max() for n in problem.fixed.nilpotent_cores), default=0.0)
    negligible = max(1e-12 * problem.unit, 1e-8 * min(strongest, 1))
    for position, atom in enumerate(order.tolist()):
        block, floor = core[layout.span(atom), layout.span(atom)], 1e-9 * np.abs(core).max()
        if np.abs(block).max() > negligible:
            cores[position] = block / problem.time_unit
            blocks[position] = jordan_blocks(block, noise=floor)
    table = Atoms.build(values[order], layout.sizes[order], sides[0], sides[1], cores, blocks)
    is_real = layout.partners is not None
    table, masses = problem.span.lift_atoms(table), problem.masses
    weights = None if masses is None else masses[order]
    measure = SpectralMeasure.from_table(table, weights=weights, known_real=is_real)
    operator = Operator.from_spectrum(measure, dt=problem.dt)
    if operator.is_real and not is_real:  # a complex descent has ended within rounding of real
        table = table.with_eigenvalues(_exactly_paired(table.eigenvalues))
        measure = SpectralMeasure.from_table(table, weights=weights, known_real=True)
        operator = Operator.from_spectrum(measure, dt=problem.dt)
    return operator, order


def _exactly_paired(values: ComplexArray) -> ComplexArray:
    """Each eigenvalue averaged with the conjugate of its partner, if it has one."""
    partners = conjugate_positions(values, 1e-8)
    return np.where(partners < 0, values, (values + values[partners].conj()) / 2)


def _distinct(modes: Modes, unit: float) -> ComplexArray:
    """The eigenvalues, with those that have met moved just apart, lest their atoms merge."""
    values, partners = modes.eigenvalues, modes.layout.partners
    atoms, gap = np.arange(len(values)), 1e-10 * unit
    if partners is not None:
        is_flat = (partners != atoms) & (np.abs(values.imag) < gap)
        values = np.where(is_flat, values.real + 1j * gap * np.sign(partners - atoms), values)
    labels = equal_groups(values, rounding_radius(values, check.EPS))
    earlier = np.tril(np.equal.outer(labels, labels), -1).sum(axis=1)
    shifts: IntArray = earlier if partners is None else np.maximum(earlier, earlier[partners])
    return (values - gap * shifts).astype(complex)


def _require_unchanged(metric: TransportMetric, operator: Operator, time_unit: float) -> None:
    """Refuse a result that the metric's normalisation would turn into another."""
    if metric.normalization.is_identity:
        return
    meant, seen = operator.spectrum().eigenvalues * time_unit, metric.measure(operator).eigenvalues
    if meant.shape != seen.shape or not np.allclose(meant, seen, rtol=1e-9, atol=0):
        raise InvalidValueError(
            f"{metric.normalization!r} changes the mean of the normalised systems, so no operator "
            "stands for it: average the measures metric.measure(system) under PhysicalTime()"
        )
