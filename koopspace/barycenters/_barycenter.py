"""The weighted mean of dynamical systems under a transport metric."""

from collections.abc import Callable
from typing import Final, final

import attrs
import numpy as np

from koopspace import _checks as check
from koopspace._blas import one_blas_thread
from koopspace._collections import Many
from koopspace.barycenters._inputs import Inputs, is_real_system, problem_for
from koopspace.barycenters._result import Barycenter, mean_of_one, result_of
from koopspace.barycenters._search import Candidate, MultiStart, Progress, best_of_each, perturbed
from koopspace.barycenters._shared import SharedModes
from koopspace.barycenters._starts import Starts
from koopspace.errors import InvalidValueError
from koopspace.gradients import Problem
from koopspace.metrics import SGOT, System, TransportMetric
from koopspace.operators import Operator
from koopspace.spectra import SpectralMeasure
from koopspace.typing import ArrayLike, Seed

DEFAULT_METRIC: Final[TransportMetric] = SGOT(p=2, q=2)

_check_span_error = check.optional(
    check.number_where(lambda error: 0 < error <= 0.1, "above 0 and at most 0.1")
)


def barycenter(
    systems: Many[System],
    weights: ArrayLike | None = None,
    *,
    metric: TransportMetric | None = None,
    rank: int | None = None,
    dt: float | None = None,
    tol: float | None = None,
    max_iterations: int = 2000,
    init: System | None = None,
    restarts: int = 0,
    rng: Seed = 0,
    callback: Callable[[Progress], object] | None = None,
    span_error: float | None = None,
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
        Any transport metric. The default is `SGOT(p=2, q=2)`, under which frequencies and decay
        rates average linearly. It gains an `unmatched` if ranks differ, or if a mode on which all
        inputs agree would otherwise move; the result's `metric` is the one that was minimised.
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
    span_error
        In a kernel space, keep the mean on a few of the inputs' points, whose span is this close to
        every unit eigenvector; at most 0.1. Time is then linear in the number of systems, and not
        quadratic. Under the default metric the objective rises by the order of its square.

    Returns
    -------
    Barycenter
        The mean as its `operator`, with the objective, the residual and the plans.

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> mean = ks.barycenter([a, b], weights=[3, 1])
    >>> mean.operator.spectrum().decay_rates.round(6), mean.converged
    (array([1.5]), True)
    """
    solver = _Solver(
        rank=check.optional(check.count)(rank, "rank"),
        search=MultiStart(tol=tol, max_iterations=max_iterations, callback=callback),
        restarts=check.count(restarts, "restarts", minimum=0),
        rng=check.generator(rng, "rng"),
        span_error=_check_span_error(span_error, "span_error"),
    )
    inputs = Inputs.of(systems, weights, DEFAULT_METRIC if metric is None else metric, dt)
    return solver.mean(inputs, init, holds_shared=metric is None)


def shared_mode_barycenter(
    systems: Many[System],
    *,
    metric: TransportMetric,
    rank: int | None = None,
    tol: float | None = None,
    max_iterations: int = 2000,
    init: System | None = None,
) -> Barycenter:
    """`barycenter`, with `metric.unmatched` lowered as the default's is, to hold shared modes."""
    solver = _Solver(
        rank=check.optional(check.count)(rank, "rank"),
        search=MultiStart(tol=tol, max_iterations=max_iterations),
    )
    return solver.mean(Inputs.of(systems, None, metric, None), init, holds_shared=True)


@final
@attrs.frozen(eq=False, kw_only=True)
class _Solver:
    """The options of `barycenter` that stay the same when its metric is changed."""

    rank: int | None
    search: MultiStart
    restarts: int = 0
    rng: np.random.Generator | None = None
    span_error: float | None = None

    def mean(self, inputs: Inputs, init: System | None, *, holds_shared: bool) -> Barycenter:
        """The result. If it `holds_shared` modes, `unmatched` is set and lowered as needed."""
        origins = [inputs.systems[index] for index in inputs.active]
        measures = [inputs.measures[index] for index in inputs.active]
        if init is not None:
            origins.append(init)
            measures.append(_initial_measure(inputs, init))

        is_alone = len(origins) == 1 and self.rank in {None, len(measures[0].right)}
        if is_alone and (itself := mean_of_one(inputs, origins[0])) is not None:
            return itself

        problem, tables = problem_for(inputs, measures, self.rank, self.span_error)
        starts = Starts(inputs, origins, tables, self.rank)
        with one_blas_thread():
            if holds_shared:
                best, search = self._holding_shared(problem, starts)
            else:
                best, search = self._best(problem, starts, starts.has_init)
        is_whole = self.rank in {None, len(measures[best.origin].right)}
        is_whole &= problem.span.free_dim is None  # or the start was only a projection
        inputs = attrs.evolve(inputs, metric=best.problem.metric)
        return result_of(best, inputs, search, origins[best.origin] if is_whole else None)

    def _holding_shared(self, problem: Problem, starts: Starts) -> tuple[Candidate, MultiStart]:
        def capped(cap: float) -> Problem:
            return attrs.evolve(problem, metric=attrs.evolve(problem.metric, unmatched=cap))

        shared, ranks = SharedModes.of(problem), {measure.rank for measure in problem.measures}
        if len(ranks) > 1 and problem.metric.unmatched is None:
            problem = capped(shared.reach)
        first = self._best(problem, starts, starts.has_init)
        if shared.are_held_by(first[0].outcome.modes) or shared.rank > (self.rank or np.inf):
            return first
        for cap in shared.caps_below(problem.metric.unmatched):
            # An `init` that lacks a shared mode feels no pull towards it from beyond a cap.
            other = self._best(capped(cap), starts, from_init=False)
            if shared.are_held_by(other[0].outcome.modes):
                return other
        return first

    def _best(
        self, problem: Problem, starts: Starts, from_init: bool
    ) -> tuple[Candidate, MultiStart]:
        search = attrs.evolve(self.search, history=[])
        origins = (
            [len(starts.tables) - 1] if from_init else best_of_each(problem, starts.structures)
        )
        best = search.best_from(
            [start for origin in origins for start in starts.at(problem, origin)]
        )
        for _ in range(self.restarts):
            assert self.rng is not None
            drawn = self.rng.choice(len(problem.weights), p=problem.weights)
            own, modes, origin = starts.at(problem, drawn)[0]
            other = search.best_from([(own, perturbed(modes, 0.3, own.unit, self.rng), origin)])
            best = best.or_better(attrs.evolve(other, is_unmoved=False))
        return best, search


def interpolate(
    a: System,
    b: System,
    t: float,
    *,
    metric: TransportMetric | None = None,
    rank: int | None = None,
    dt: float | None = None,
    tol: float | None = None,
    max_iterations: int = 2000,
    init: System | None = None,
    restarts: int = 0,
    rng: Seed = 0,
    callback: Callable[[Progress], object] | None = None,
) -> Operator:
    """The system a fraction `t` of the way from `a` to `b`.

    Parameters
    ----------
    a, b
        Operators or spectral measures in one space.
    t
        From 0, which gives `a`, to 1, which gives `b`.
    metric, rank, dt, tol, max_iterations, init, restarts, rng, callback
        As in `barycenter`.

    Returns
    -------
    Operator
        The barycenter of the two under the weights (1 − t, t).

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> ks.interpolate(a, b, 0.5).spectrum().decay_rates.round(6)
    array([2.])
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


def _initial_measure(inputs: Inputs, init: System) -> SpectralMeasure:
    measure = inputs.metric.measure(init, name="init")
    inputs.measures[0].space.require_same(measure.space, "systems and init")
    if inputs.is_real and not is_real_system(init):
        raise InvalidValueError(
            "init is complex, but the mean of real systems is real: start from a real operator"
        )
    return measure
