"""The weighted mean of dynamical systems under a transport metric."""

from collections.abc import Callable, Iterable
from typing import Final

import attrs

from koopspace import _checks as check
from koopspace._blas import one_blas_thread
from koopspace.barycenters._inputs import Inputs, is_real_system, problem_for
from koopspace.barycenters._result import Barycenter, mean_of_one, result_of
from koopspace.barycenters._search import MultiStart, Progress, best_of_each, perturbed
from koopspace.barycenters._starts import start_at, structure
from koopspace.errors import InvalidValueError
from koopspace.gradients import Modes, Problem
from koopspace.metrics import SGOT, System, TransportMetric
from koopspace.operators import Operator
from koopspace.spectra import (
    SpectralMeasure,
)
from koopspace.typing import ArrayLike, Seed

DEFAULT_METRIC: Final[TransportMetric] = SGOT(p=2, q=2)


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
    if is_alone and (itself := mean_of_one(inputs, origins[0])) is not None:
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
