"""Alternate exact plans with limited-memory BFGS along the constraint."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias, final

import numpy as np
from attrs import define, field, frozen

from koopspace._linalg import least_norm_weights
from koopspace.barycenters._wall import overshoot, stiffness
from koopspace.errors import InvalidCostError
from koopspace.gradients import Matching, Modes, Problem, Tangent
from koopspace.typing import ComplexArray, FloatArray

LONGEST_TURN = 0.5  # of one vector in one step, in radians
_TRIALS = 30  # in one line search

# The plans are solved again once the residual has fallen to this share, or after so many steps.
_ROUND_SHARE, _ROUND_STEPS = 0.03, 30

# BFGS remembers up to so many steps, and so many numbers: it needs many steps to model a kink.
_MEMORY, _MEMORY_ENTRIES = 100, 2**21

# Past this curvature, rounding the unknowns to double precision alone gives a gradient near 1e-10.
_HIGHEST_CURVATURE = 1e6

# Where user code has a kink, the gradients at points this near count as its subgradients.
_REACH = 1e-6

# With differences, a descent ends after so many steps that neither gain this share of the objective
# nor halve the residual.
_PATIENCE, _LEAST_GAIN = 20, 1e-7

# A mean leaves its inputs' range only for this share of the objective, times the squared move.
_WORTH_LEAVING = 0.1

_Memory: TypeAlias = deque[tuple[ComplexArray, ComplexArray, float]]


def rounding_error(value: float) -> float:
    """How far rounding may move an objective of this size."""
    return min(1e-12 * float(np.sqrt(value)), 1e-9 * value) + 1e-14 * value


def _dot(first: ComplexArray, second: ComplexArray) -> float:
    return float(np.vdot(first, second).real)


@final
@frozen(eq=False)
class _State:
    """The objective near some modes.

    Attributes
    ----------
    modes, value
        The point, and the objective there.
    gradient
        The gradient, less its part normal to the constraint.
    curvature, tangent
        An estimate of the Hessian's diagonal, and the tangent space under the norm that it defines.
    discount
        At least 1. Where the curvature is so high that the last digit of an unknown gives a visible
        gradient, that entry is divided by this before it counts as a residual.
    bound
        An upper bound on the residual, which is quicker to find.
    """

    modes: Modes
    value: float
    gradient: ComplexArray
    curvature: FloatArray
    tangent: Tangent
    discount: FloatArray
    bound: float


@final
@frozen(eq=False)
class Outcome:
    """Where a descent starts or ends, the exact plans there, and what to do if it ended early."""

    modes: Modes
    matching: Matching
    residual: float = np.inf
    advice: str = ""


@final
@define(eq=False, kw_only=True)
class Descent:
    """Descents on one problem, which share a budget of steps.

    Attributes
    ----------
    problem
        What is minimised.
    steps_left
        The budget.
    max_condition
        No step leads to a larger `Modes.condition_number`.
    report
        Called with the objective and the residual whenever the plans have been solved again.
    """

    problem: Problem
    steps_left: int
    max_condition: float
    report: Callable[[float, float], None]
    _recent: deque[_State] = field(factory=deque, init=False)
    _idle: int = field(default=0, init=False)
    _last_progress: tuple[float, float] = field(default=(np.inf, np.inf), init=False)
    _stiffness: float = field(default=0.0, init=False)

    def run(self, start: Outcome, smoothings: Sequence[float], tol: float) -> Outcome:
        """Descend under each of `smoothings` in turn, to a residual of `tol` under the last."""
        self._stiffness = stiffness(self.problem, start.matching.value)
        end = self._through(start, smoothings, tol)
        if self._stiffness:
            outside = overshoot(self.problem, end.modes, end.matching)
            if 2 * self._stiffness * np.linalg.norm(outside) > tol:  # the cost itself leads out
                self._stiffness = 0.0
                freed = self._through(end, smoothings[2:] or smoothings, tol)
                move = np.abs(freed.modes.eigenvalues - end.modes.eigenvalues).max()
                gain = 1 - freed.matching.value / (end.matching.value or np.inf)
                if gain >= _WORTH_LEAVING * (move / self.problem.unit) ** 2:
                    return freed
        return end

    def _through(self, start: Outcome, smoothings: Sequence[float], tol: float) -> Outcome:
        for smoothing in smoothings[:-1]:
            # A coarse smoothing can leave the domain of a user's cost.
            with suppress(InvalidCostError):
                start = self._settle(start, smoothing, max(tol, 1e-3))
        return self._settle(start, smoothings[-1], tol)

    def _settle(self, origin: Outcome, smoothing: float, tol: float) -> Outcome:
        problem, modes = self.problem, origin.modes
        length = min(_MEMORY, 8 + _MEMORY_ENTRIES // modes.array.size)
        memory = _Memory(maxlen=length)
        self._recent = deque(maxlen=0 if problem.has_exact_gradient else length)
        matching = problem.match(modes, smoothing) if smoothing else origin.matching
        state, best = self._state(modes, matching, smoothing), matching
        self._idle, self._last_progress = 0, (state.value, state.bound)
        while True:
            start, state = state, self._round(state, matching, smoothing, memory, tol)
            if state is not start:
                best = problem.match(state.modes, smoothing)
            exact = problem.match(state.modes) if smoothing else best
            self.report(exact.value, state.bound)
            gain = problem.value_under(matching.plan, best) - best.value
            if not problem.is_reweighted and gain > rounding_error(best.value):
                self._recent.clear()
                self._idle = 0
                matching, state = best, self._state(state.modes, best, smoothing)
                continue
            is_stuck = state.value >= start.value - rounding_error(start.value) and (
                state.bound >= start.bound / 2
            )
            if (
                is_stuck
                or self._idle >= _PATIENCE
                or not self.steps_left
                or self._is_settled(state, tol)
            ):
                return Outcome(state.modes, exact, self._residual(state), self._advice(state))

    def _is_degenerate(self, state: _State) -> bool:
        return state.modes.condition_number() > self.max_condition / 2

    def _advice(self, state: _State) -> str:
        if self._is_degenerate(state):
            return (
                "the modes are becoming dependent, so no operator of this structure may attain the "
                "minimum; try a lower rank, or another init"
            )
        if not self.steps_left:
            return "raise max_iterations"
        return "no step lowers the objective by more than rounding; raise tol"

    def _round(
        self, state: _State, matching: Matching, smoothing: float, memory: _Memory, tol: float
    ) -> _State:
        """Steps under one set of plans."""
        goal = _ROUND_SHARE * state.bound
        for _ in range(min(self.steps_left, _ROUND_STEPS)):
            if state.bound <= goal or self._is_settled(state, tol) or self._is_degenerate(state):
                break
            stepped = self._step(state, matching, smoothing, memory)
            if stepped is None and memory:
                memory.clear()
                stepped = self._step(state, matching, smoothing, memory)
            if stepped is None:
                break
            state, self.steps_left = stepped, self.steps_left - 1
            if not self.problem.has_exact_gradient and self._has_stalled(state):
                break
        return state

    def _has_stalled(self, state: _State) -> bool:
        """Count a step, and say whether too many in a row have made no progress."""
        value, bound = self._last_progress
        self._idle += 1
        if state.value < (1 - _LEAST_GAIN) * value or state.bound < bound / 2:
            self._idle, self._last_progress = 0, (state.value, min(state.bound, bound))
        return self._idle >= _PATIENCE

    def _state(self, modes: Modes, matching: Matching, smoothing: float) -> _State:
        value, derivatives = self.problem.derivatives(modes, matching, smoothing)
        if self._stiffness:
            outside = overshoot(self.problem, modes, matching)
            value += self._stiffness * _dot(outside, outside)
            derivatives.gradient[-1, modes.layout.starts] += 2 * self._stiffness * outside
        curvature = usable_curvature(derivatives.curvature, modes)
        tangent = Tangent(modes, curvature)
        gradient = curvature * tangent.nearest(
            modes.along_structure(derivatives.gradient) / curvature
        )
        discount = np.maximum(curvature * modes.units(self.problem.unit) / _HIGHEST_CURVATURE, 1)
        bound = float(np.linalg.norm(gradient / discount))
        state = _State(modes, value, gradient, curvature, tangent, discount, bound)
        self._recent.append(state)
        return state

    def _step(
        self, state: _State, matching: Matching, smoothing: float, memory: _Memory
    ) -> _State | None:
        """A step that meets the weak Wolfe conditions, which suit kinks; None if there is none."""
        direction = state.modes.layout.admissible(_direction(state, memory), basis_changes=True)
        slope = _dot(state.gradient, direction)
        if not slope < 0:
            return None
        longest = LONGEST_TURN / max(state.modes.layout.largest_turn(direction), 1e-6)
        low, high, length, found = 0.0, np.inf, min(1.0, longest), None
        for _ in range(_TRIALS):
            trial = self._trial(state, length * direction, matching, smoothing)
            onward = np.inf if trial is None else _dot(trial.gradient, direction)
            rise = np.inf if trial is None else trial.value - state.value
            if abs(rise) <= rounding_error(state.value):  # too small to trust, unlike the slopes
                rise = length * (slope + onward) / 2
            if rise > 1e-4 * length * slope:
                high = length
            else:
                low, found = length, trial
                if onward >= 0.9 * slope or length == longest:
                    break
            if high == np.inf:
                length = min(4 * length, longest)
            else:
                length = (low + high) / 2 if low else high / 4
        if found is None or np.array_equal(found.modes.array, state.modes.array):
            return None
        step, change = low * direction, found.gradient - state.gradient
        if (bend := _dot(step, change)) > 0:
            memory.append((step, change, bend))
        return found

    def _trial(
        self, state: _State, step: ComplexArray, matching: Matching, smoothing: float
    ) -> _State | None:
        try:
            moved = state.modes.moved(step)
            if moved.condition_number() > self.max_condition:
                return None
            if self.problem.rises_above(state.value + rounding_error(state.value), moved, matching):
                return None
            return self._state(moved, matching, smoothing)
        except (np.linalg.LinAlgError, InvalidCostError):
            return None

    def _is_settled(self, state: _State, tol: float) -> bool:
        """Whether the gradient is small, and also small beside an objective that is itself tiny."""
        if state.bound > tol:
            return self._shortest_nearby(state) <= tol
        step = state.gradient / state.curvature
        return _dot(state.gradient, step) <= 100 * tol**2 * state.value or bool(
            np.abs(step / state.modes.units(self.problem.unit)).max() < 1e-14
        )

    def _residual(self, state: _State) -> float:
        weights = state.discount**2
        shortest = state.discount * Tangent(state.modes, weights).nearest(state.gradient / weights)
        return min(float(np.linalg.norm(shortest)), state.bound, self._shortest_nearby(state))

    def _shortest_nearby(self, state: _State) -> float:
        """The shortest mean of the gradients found close by, which is zero at a minimum in a kink.

        This is the test of Lewis and Overton, Nonsmooth optimization via quasi-Newton methods.
        """
        reach = _REACH * state.modes.units(self.problem.unit)
        gradients = [
            (other.gradient / state.discount).ravel().view(np.float64)
            for other in self._recent
            if (np.abs(other.modes.array - state.modes.array) <= reach).all()
        ]
        if len(gradients) < 2 or not state.bound:
            return np.inf
        columns = np.asarray(np.linalg.qr(np.transpose(gradients) / state.bound, "r"))
        return state.bound * float(np.linalg.norm(columns @ least_norm_weights(columns)))


def usable_curvature(curvature: FloatArray, modes: Modes) -> FloatArray:
    """Positive weights, equal for conjugates, and within a range that `Tangent` can resolve."""
    if modes.layout.partners is not None:
        curvature = (curvature + modes.layout.conjugated(curvature)) / 2
    vectors = 2 * modes.layout.dim
    for rows in curvature[:vectors], curvature[vectors:-1], curvature[-1:]:
        largest = rows.max()
        np.maximum(rows, 1e-4 * min(largest, 1) + 1e-12 * largest or 1.0, out=rows)
    return curvature


def _direction(state: _State, memory: _Memory) -> ComplexArray:
    """The two-loop recursion, started from the inverse curvature."""
    direction, shares = -state.gradient, []
    for step, change, bend in reversed(memory):
        shares.append(_dot(step, direction) / bend)
        direction -= shares[-1] * change
    direction /= state.curvature
    for step, change, bend in memory:
        direction += (shares.pop() - _dot(change, direction) / bend) * step
    return state.tangent.nearest(direction)
