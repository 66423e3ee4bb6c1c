"""The weighted mean of dynamical systems under a transport metric."""

from collections.abc import Callable, Iterable, Sequence
from typing import Final, final

import attrs
import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._blas import one_blas_thread
from koopspace._frozen import HoldsArrays
from koopspace._warnings import warn
from koopspace.barycenters._inputs import Inputs, is_real_system, lone_eigenvalues
from koopspace.barycenters._search import Candidate, MultiStart, Progress, best_of_each, perturbed
from koopspace.barycenters._starts import start_at, structure
from koopspace.costs import Reads
from koopspace.errors import ConvergenceWarning, InvalidValueError, SizeLimitError
from koopspace.gradients import Modes, Problem, Span
from koopspace.metrics import SGOT, System, TransportMetric
from koopspace.operators import Operator
from koopspace.spaces import CoordinateSpace, Vectors
from koopspace.spectra import (
    Atoms,
    SpectralMeasure,
    equal_groups,
    jordan_blocks,
    rounding_radius,
    unit_vectors,
)
from koopspace.typing import ArrayLike, ComplexArray, FloatArray, IntArray, Seed

DEFAULT_METRIC: Final[TransportMetric] = SGOT(p=2, q=2)

MAX_RANK: Final = 200
"""The largest rank of a barycenter. A step takes time like rank⁴ and memory like rank³."""

# A cost that reads whole atoms may favour some coordinates, so it is differenced in all of them.
# Past this many that takes too long, and it is minimised within the span like any other.
_MAX_WHOLE_DIM = 100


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
            f"<Barycenter of {len(self.systems)} system{'s' * (len(self.systems) != 1)}: rank "
            f"{self.operator.rank}, objective {self.objective:.6g}, residual {self.residual:.2g}, "
            f"{state}>"
        )


def barycenter(
    systems: Iterable[System],
    weights: ArrayLike | None = None,
    *,
    metric: TransportMetric = DEFAULT_METRIC,
    rank: int | None = None,
    dt: float | None = None,
    tol: float | None = None,
    max_iterations: int = 2000,
    init: System | None = None,
    restarts: int = 0,
    rng: Seed = 0,
    callback: Callable[[Progress], object] | None = None,
) -> Barycenter:
    """Minimise Σ wᵢ metric(T, Tᵢ)² over operators T.

    The problem is not convex. The result is a stationary point that is no higher than its start,
    which is the best input of each structure.

    Parameters
    ----------
    systems
        Operators or spectral measures in one space, of any mix of ranks and sampling rates.
    weights
        One non-negative number for each system, normalised here. The default is equal weights.
    metric
        Any transport metric. Under the default, frequencies and decay rates average linearly.
    rank
        The rank of the result. The default tries each structure among the inputs (rank, real modes,
        multiplicities and Jordan blocks) and keeps the lowest objective.
    dt
        The step of the result, in seconds. The default is the smallest input's, unless the result
        has a negative multiplier, which is real only at the step that it came with.
    tol
        The residual to reach. The default is 1e-8, or 1e-6 if the cost has kinks or the metric
        runs user code.
    max_iterations
        The most descent steps from each start. Stopping early gives a `ConvergenceWarning`.
    init
        The only start, in place of the inputs.
    restarts, rng
        A number of further starts, each a random input with its vectors turned at random.
    callback
        Called with a `Progress` whenever the plans have been solved again.
    """
    inputs = Inputs.of(systems, weights, metric, dt)
    rank = check.optional(check.count)(rank, "rank")
    search = MultiStart(tol=tol, max_iterations=max_iterations, callback=callback)
    restarts, generator = check.count(restarts, "restarts", minimum=0), check.generator(rng, "rng")
    origins = [inputs.systems[index] for index in inputs.active]
    measures = [inputs.measures[index] for index in inputs.active]
    if init is not None:
        origins.append(init)
        measures.append(_initial_measure(inputs, init))

    is_alone = len(origins) == 1 and rank in {None, len(measures[0].right)}
    if is_alone and (itself := _itself(inputs, origins[0])) is not None:
        return itself

    problem, tables = problem_for(inputs, measures, rank)
    with one_blas_thread():

        def start(origin: int) -> tuple[Problem, Modes, int]:
            modes = start_at(tables[origin], problem.fixed, real=inputs.is_real, rank=rank)
            step = inputs.step_for(modes.lone_eigenvalues, origins[origin])
            return problem if step == problem.dt else attrs.evolve(problem, dt=step), modes, origin

        if init is None:
            structures = [structure(table, real=inputs.is_real) for table in tables]
            starts = [start(origin) for origin in best_of_each(problem, structures)]
        else:
            starts = [start(len(tables) - 1)]
        best = search.best_from(starts)
        for _ in range(restarts):
            own, modes, origin = start(generator.choice(len(problem.weights), p=problem.weights))
            other = search.best_from([(own, perturbed(modes, 0.3, own.unit, generator), origin)])
            best = best.or_better(attrs.evolve(other, is_unmoved=False))
    is_whole = rank in {None, len(measures[best.origin].right)}
    return result_of(best, inputs, search, origins[best.origin] if is_whole else None)


def interpolate(
    a: System,
    b: System,
    t: float,
    *,
    metric: TransportMetric = DEFAULT_METRIC,
    rank: int | None = None,
    dt: float | None = None,
    tol: float | None = None,
    max_iterations: int = 2000,
    init: System | None = None,
    restarts: int = 0,
    rng: Seed = 0,
    callback: Callable[[Progress], object] | None = None,
) -> Operator:
    """The system a fraction `t` of the way from `a` to `b`: their barycenter at weights (1 − t, t).

    The options are those of `barycenter`.
    """
    t = check.fraction(t, "t")
    return barycenter(
        [a, b],
        [1 - t, t],
        metric=metric,
        rank=rank,
        dt=dt,
        tol=tol,
        max_iterations=max_iterations,
        init=init,
        restarts=restarts,
        rng=rng,
        callback=callback,
    ).operator


def _itself(inputs: Inputs, system: System) -> Barycenter | None:
    """The mean of one operator, unless the metric puts it at a distance from itself."""
    if not isinstance(system, Operator) or inputs.metric(system, system):
        return None
    step = inputs.step_for(lone_eigenvalues(inputs.measures[inputs.active[0]]), system)
    operator = _at_step(system, step, per_sample=inputs.is_per_sample)
    if operator is not system and inputs.metric.weighting is not None:
        return None  # its weights may follow the step
    return _completed(inputs, operator, {}, np.zeros(1), residual=0.0, tol=0.0, iterations=0)


def _initial_measure(inputs: Inputs, init: System) -> SpectralMeasure:
    measure = inputs.metric.measure(init, name="init")
    inputs.measures[0].space.require_same(measure.space, "systems and init")
    if inputs.is_real and not is_real_system(init):
        raise InvalidValueError(
            "init is complex, but the mean of real systems is real: start from a real operator"
        )
    return measure


def problem_for(
    inputs: Inputs, measures: Sequence[SpectralMeasure], rank: int | None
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
    span = Span.of(tables, real=inputs.is_real, whole=whole, extra=extra)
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
        time_unit=inputs.dt if inputs.is_per_sample else 1.0,
    )


def result_of(
    best: Candidate, inputs: Inputs, search: MultiStart, origin: System | None
) -> Barycenter:
    """The public form of `best`, which is `origin` itself if it has not moved from there."""
    problem, outcome, metric = best.problem, best.outcome, inputs.metric
    assert problem.dt is not None
    plans: dict[int, FloatArray] = {}
    if best.is_unmoved and isinstance(origin, Operator):
        operator = _at_step(origin, problem.dt, per_sample=inputs.is_per_sample)
    else:
        operator, order = operator_of(problem, outcome.modes)
        _require_unchanged(metric, operator, problem.time_unit)
        plans = dict(zip(inputs.active, problem.split(outcome.matching.plan[order]), strict=True))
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
    return Operator.from_spectrum(SpectralMeasure.from_table(table), dt=dt)


def operator_of(problem: Problem, modes: Modes) -> tuple[Operator, IntArray]:
    """The operator with these modes, slowest first, and the order that this puts its atoms in."""
    assert problem.dt is not None
    layout, (right, left, core) = modes.layout, modes.dual_form()
    values = _distinct(modes, problem.unit) / problem.time_unit
    order = np.lexsort((-values.imag, np.abs(values.imag), -values.real))
    columns = np.argsort(np.argsort(order)[layout.atom], kind="stable")
    sides = [Vectors(layout.space, side[:, columns]) for side in (right, left)]
    cores, blocks = {}, [(1,) * size for size in layout.sizes[order].tolist()]
    for position, atom in enumerate(order.tolist()):
        block, floor = core[layout.span(atom), layout.span(atom)], 1e-9 * np.abs(core).max()
        if np.abs(block).max() > 1e-12 * problem.unit:
            cores[position] = block / problem.time_unit
            blocks[position] = jordan_blocks(block, noise=floor)
    table = Atoms.build(values[order], layout.sizes[order], sides[0], sides[1], cores, blocks)
    is_real = layout.partners is not None
    measure = SpectralMeasure.from_table(problem.span.lift_atoms(table), known_real=is_real)
    return Operator.from_spectrum(measure, dt=problem.dt), order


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
