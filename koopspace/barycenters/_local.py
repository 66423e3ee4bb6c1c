"""The gradients of the squared distances from one system to others, in any signed combination."""

from collections.abc import Iterator, Sequence
from typing import final

import attrs
import numpy as np
from attrs import frozen

from koopspace._linalg import least_norm_weights
from koopspace.barycenters._descent import LONGEST_TURN, usable_curvature
from koopspace.barycenters._inputs import Inputs, problem_for
from koopspace.barycenters._result import operator_of
from koopspace.barycenters._starts import start_at
from koopspace.gradients import Derivatives, Matching, Modes, Problem, Tangent
from koopspace.metrics import System, TransportMetric
from koopspace.operators import Operator
from koopspace.typing import ComplexArray, FloatArray

_BALANCED_WITHIN = 1e-4  # as a share of the largest gradient


@final
@frozen(eq=False)
class LocalModel:
    """The squared distances from a system to others, to second order, under its optimal plans."""

    problem: Problem
    modes: Modes
    matching: Matching
    smoothing: float

    @staticmethod
    def at_each(
        systems: Sequence[System],
        others: Sequence[System],
        metric: TransportMetric,
        *,
        dt: float,
        smoothing: float = 0.0,
    ) -> "Iterator[LocalModel]":
        """The model at each of `systems`, of its distances to `others`.

        Kinks are smoothed as in `Problem.match`. `dt` stands in for the step if no system has one.
        """
        everything, count = [*others, *systems], len(others)
        has_step = any(system.dt is not None for system in everything)
        inputs = Inputs.of(everything, None, metric, None if has_step else dt)
        # `inputs` would reorder the others and merge copies, which here have weights of their own.
        inputs = attrs.evolve(inputs, active=tuple(range(count)), shares=np.ones(count) / count)
        problem, tables = problem_for(inputs, inputs.measures, None)
        for system, table in zip(systems, tables[count:], strict=True):
            own, modes = start_at(system, table, inputs, problem)
            yield LocalModel(own, modes, own.match(modes, smoothing), smoothing)

    def balance(self) -> FloatArray | None:
        """Weights under which the gradients cancel, as at a barycenter; None if there are none."""
        tangent = Tangent(self.modes, np.ones(self.modes.array.shape))
        gradients = (self._derivatives(w).gradient for w in np.eye(len(self.problem.weights)))
        along = map(tangent.nearest, map(self.modes.layout.admissible, gradients))
        columns = np.transpose([gradient.ravel().view(float) for gradient in along])
        weights = least_norm_weights(columns)
        is_balanced = np.abs(columns @ weights).max() <= _BALANCED_WITHIN * np.abs(columns).max()
        return weights if is_balanced else None

    def step(self, signed: FloatArray, positive: FloatArray) -> ComplexArray:
        """Newton's step for the `signed` weights, with the curvature under the `positive` ones."""
        admissible = self.modes.layout.admissible
        curvature = usable_curvature(self._derivatives(positive).curvature, self.modes)
        free = admissible(-self._derivatives(signed).gradient) / curvature
        step = admissible(Tangent(self.modes, curvature).nearest(free))
        turn = self.modes.layout.largest_turn(step)
        step[:-1] /= max(1.0, turn / LONGEST_TURN)  # the eigenvalues, last, need no such limit
        return step

    def moved(self, step: ComplexArray) -> Operator:
        """The system after `step`."""
        return operator_of(self.problem, self.modes.moved(step))[0]

    def _derivatives(self, weights: FloatArray) -> Derivatives:
        problem = attrs.evolve(self.problem, weights=weights)
        return problem.derivatives(self.modes, self.matching, self.smoothing)[1]
