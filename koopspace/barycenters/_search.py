"""Which descents are run, and which result is kept."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, reduce
from typing import final

import numpy as np
from attrs import define, evolve, field, frozen

from koopspace import _checks as check
from koopspace._checks import checked
from koopspace.barycenters._descent import Descent, Outcome, rounding_error
from koopspace.gradients import Modes, Problem, split_unknowns
from koopspace.metrics import Wasserstein
from koopspace.spectra import SpectralMeasure
from koopspace.typing import FloatArray

MAX_SCORED = 128
"""Up to this many inputs are all scored as starts. That takes quadratic time; more are sampled."""

_SAMPLE = 16
_COARSE_TOL = 1e-4
_PERTURBATION = 1e-2

_EXACT_SMOOTHINGS = 1e-2, 1e-3, 3e-5, 1e-6, 3e-8, 1e-9
_DIFFERENCED_SMOOTHINGS = _EXACT_SMOOTHINGS[:4]


@final
@frozen
class Progress:
    """What a barycenter's `callback` is told whenever the plans have been solved again.

    Attributes
    ----------
    iteration
        The number of descent steps so far, over all starts.
    objective
        The lowest objective so far.
    residual
        The norm of the gradient in the current descent.
    """

    iteration: int
    objective: float
    residual: float


@final
@frozen(eq=False)
class Candidate:
    """An operator that competes to be the barycenter.

    `origin` is the position of the system that it came from, which it still is if `is_unmoved`.
    """

    problem: Problem
    outcome: Outcome
    origin: int
    is_unmoved: bool = False

    @property
    def value(self) -> float:
        """The objective."""
        return self.outcome.matching.value

    def beats(self, other: "Candidate") -> bool:
        """Whether the objective is lower by more than rounding."""
        return self.value < other.value - rounding_error(other.value)

    def or_better(self, other: "Candidate") -> "Candidate":
        """`other` if it beats this candidate, and otherwise this one."""
        return other if other.beats(self) else self


@final
@define(eq=False, kw_only=True)
class MultiStart:
    """Descents from several starts, and their common record. The options are `barycenter`'s."""

    tol: float | None = field(validator=checked(check.optional(check.positive)))
    max_iterations: int = field(validator=checked(check.count))
    callback: Callable[[Progress], object] | None = field(
        default=None, validator=checked(check.optional(check.function))
    )
    iterations: int = 0
    history: list[float] = field(factory=list)

    def best_from(self, starts: Sequence[tuple[Problem, Modes, int]]) -> Candidate:
        """The lowest stationary point that is found from `starts`: (problem, modes, origin)."""
        runs = [_Run(self, *start) for start in starts]
        self.history.append(min([run.start.value for run in runs] + self.history[-1:]))
        if len(runs) > 1:
            values = [run.roughly() for run in runs]
            runs = [run for run, v in zip(runs, values, strict=True) if v <= 1.001 * min(values)]
        return reduce(Candidate.or_better, (run.finish() for run in runs))

    def tolerance(self, problem: Problem) -> float:
        """`tol`, or by default what double precision allows: less at kinks and with differences."""
        return self.tol or (1e-8 if problem.has_exact_gradient and not problem.has_kinks else 1e-6)

    def record(self, steps: int, objective: float, residual: float) -> None:
        """Note the objective after `steps` more steps."""
        self.iterations += steps
        self.history.append(min(objective, self.history[-1]))
        if self.callback is not None:
            self.callback(Progress(self.iterations, self.history[-1], residual))


@final
class _Run:
    """The descent from one start."""

    def __init__(self, search: MultiStart, problem: Problem, modes: Modes, origin: int) -> None:
        self.start = Candidate(problem, Outcome(modes, problem.match(modes)), origin, True)
        self._search, self._problem, self._reached = search, problem, self.start.outcome
        self._descent = Descent(
            problem=problem,
            steps_left=search.max_iterations,
            max_condition=10 * max(1e3, problem.fixed.norms.max(), modes.condition_number()),
            report=self._report,
        )
        self._counted = 0

    def roughly(self) -> float:
        """Descend far enough to compare starts, and return the objective."""
        self._reached = self._descent.run(self._reached, self._smoothings[:3], _COARSE_TOL)
        return min(self._reached.matching.value, self.start.value)

    def finish(self) -> Candidate:
        """The end of the descent, or the start if that is as low."""
        start, smoothings, tol = self.start, self._smoothings, self._search.tolerance(self._problem)

        if not start.value:
            return evolve(start, outcome=evolve(start.outcome, residual=0.0))
        remaining = smoothings if self._reached is start.outcome else smoothings[2:] or smoothings
        best = self._descend(self._reached, remaining, tol)
        if not best.beats(start) and len(smoothings) > 1:
            # Coarse smoothing can lead away from a minimum that lies in a kink.
            best = self._descend(start.outcome, smoothings[-2:], tol)
        while self._descent.steps_left and self._may_be_saddle(best.outcome):
            modes = perturbed(
                best.outcome.modes, _PERTURBATION, self._problem.unit, np.random.default_rng(0)
            )
            nearby = Outcome(modes, self._problem.match(modes))
            other = self._descend(nearby, smoothings[1:3] or smoothings, _COARSE_TOL)
            if other.value < best.value * (1 - 1e-8):
                other = self._descend(other.outcome, smoothings[-4:], tol)
            if other.value >= best.value * (1 - 1e-8):
                break
            best = other
        if best.beats(start):
            return best
        outcome = evolve(best.outcome, modes=start.outcome.modes, matching=start.outcome.matching)
        return evolve(start, outcome=outcome)

    @cached_property
    def _smoothings(self) -> Sequence[float]:
        if not self._problem.has_kinks:
            return (0.0,)
        return _EXACT_SMOOTHINGS if self._problem.has_exact_slopes else _DIFFERENCED_SMOOTHINGS

    def _may_be_saddle(self, outcome: Outcome) -> bool:
        """Whether the descent may have stopped on a saddle.

        Only a symmetry of the inputs can hold it there, and that shows as two equal costs or as an
        exact right angle between shapes.
        """
        modes, powers = outcome.modes, outcome.matching.powers
        if modes.layout.partners is not None:  # the equal costs of conjugates are no such sign
            mine, theirs = modes.eigenvalues.imag[:, None], self._problem.fixed.eigenvalues.imag
            powers = powers[(mine > 0) | ((mine == 0) & (theirs >= 0))]
        costs = np.sort(powers, axis=None)
        has_ties = (np.diff(costs) <= 1e-11 * costs[1:]).any()
        return bool(has_ties or self._problem.geometry(modes)["cosine"].min() < 1e-9)

    def _descend(self, start: Outcome, smoothings: Sequence[float], tol: float) -> Candidate:
        return Candidate(
            self._problem, self._descent.run(start, smoothings, tol), self.start.origin
        )

    def _report(self, objective: float, residual: float) -> None:
        taken = self._search.max_iterations - self._descent.steps_left
        self._search.record(taken - self._counted, objective, residual)
        self._counted = taken


def perturbed(modes: Modes, size: float, unit: float, rng: np.random.Generator) -> Modes:
    """`modes` with each vector turned by about `size`, and each eigenvalue moved by less."""
    change = modes.layout.admissible(rng.normal(size=(*modes.array.shape, 2)).view(complex)[..., 0])
    right, left, core, eigenvalues = split_unknowns(change)
    for vectors in right, left:
        vectors *= size / np.linalg.norm(vectors, axis=0)
    # Most of the move is one rotation of everything, which leaves the operator as normal as it was.
    toward, pivots = right.copy(), split_unknowns(modes.array)[0]
    for vectors, own in zip((right, left), split_unknowns(modes.array)[:2], strict=True):
        vectors *= 0.1 / modes.condition_number()
        vectors += toward @ (pivots.conj().T @ own) - pivots @ (toward.conj().T @ own)
    core[:] = 0
    eigenvalues *= 1e-2 * size * unit * modes.layout.is_start
    return modes.moved(change)


def scores(problem: Problem, among: Sequence[int]) -> FloatArray:
    """The objective at some of the problem's own systems."""
    metric, measures = problem.metric, problem.measures
    if problem.gap_cost is not None:
        measures = [
            SpectralMeasure(table, measure.masses, None, None)
            for table, measure in zip(problem.span.tables, measures, strict=True)
        ]
    plain = Wasserstein(metric.cost, p=metric.p, mass=metric.mass, unmatched=metric.unmatched)
    if len(among) == len(measures):
        return plain.pairwise(measures, n_jobs=1)[list(among)] ** 2 @ problem.weights
    return plain.pairwise([measures[i] for i in among], measures, n_jobs=1) ** 2 @ problem.weights


def best_of_each(problem: Problem, structures: Sequence[Hashable]) -> list[int]:
    """For each distinct structure, the system with the lowest objective among those scored."""
    groups: dict[Hashable, list[int]] = {}
    for index, key in enumerate(structures):
        groups.setdefault(key, []).append(index)
    if len(groups) == len(structures):
        return list(range(len(structures)))
    members = list(groups.values())
    if len(structures) > MAX_SCORED:
        members = [group[:: -(-len(structures) // _SAMPLE)] for group in members]
    among = sorted(index for group in members for index in group)
    # Scores are compared in single precision, so that a tie goes to the first system whatever
    # the rounding errors were.
    values = scores(problem, among)
    score = dict(zip(among, (values / (values.max() or 1)).astype(np.float32), strict=True))
    return [min(group, key=score.__getitem__) for group in members]
