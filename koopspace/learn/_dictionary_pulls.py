"""The gradients of the squared distances from one system to others, in any signed combination."""

from collections.abc import Iterator, Sequence
from typing import final

import attrs
import numpy as np
from attrs import frozen

from koopspace._linalg import least_norm_weights
from koopspace.barycenters._barycenter import _operator, _problem
from koopspace.barycenters._descent import _usable
from koopspace.barycenters._inputs import Inputs
from koopspace.barycenters._starts import start_at
from koopspace.gradients._modes import Modes, Tangent
from koopspace.gradients._problem import Matching, Problem
from koopspace.gradients._pull import Pull
from koopspace.metrics import System, TransportMetric
from koopspace.operators import Operator
from koopspace.typing import ComplexArray, FloatArray

_LONGEST_TURN = 0.5  # of one vector in one step, in radians
_BALANCED_WITHIN = 1e-4  # as a share of the largest gradient


@final
@frozen(eq=False)
class Pulls:
    """A system as the unknowns of a barycenter of others, with its optimal plans to them."""

    problem: Problem
    modes: Modes
    matching: Matching
    rounding: float

    @staticmethod
    def on(
        systems: Sequence[System],
        others: Sequence[System],
        metric: TransportMetric,
        *,
        dt: float,
        rounding: float = 0.0,
    ) -> "Iterator[Pulls]":
        """Those of `others` on each of `systems`, with kinks rounded as in `Problem.match`.

        `dt` stands in for the step if no system has one.
        """
        everything, count = [*others, *systems], len(others)
        has_step = any(system.dt is not None for system in everything)
        inputs = Inputs.of(everything, None, metric, None if has_step else dt)
        # `inputs` would reorder the others and merge copies, which here have weights of their own.
        inputs = attrs.evolve(inputs, active=tuple(range(count)), shares=np.ones(count) / count)
        problem, tables = _problem(inputs, inputs.measures, None)
        for system, table in zip(systems, tables[count:], strict=True):
            modes = start_at(table, problem.fixed, real=inputs.is_real, rank=None)
            own = attrs.evolve(problem, dt=inputs.step_for(modes.shapes, system))
            yield Pulls(own, modes, own.match(modes, rounding), rounding)

    def balance(self) -> FloatArray | None:
        """Weights under which the gradients cancel, as at a barycenter; None if there are none."""
        tangent = Tangent(self.modes, np.ones(self.modes.array.shape))
        each = (self._pull(corner) for corner in np.eye(len(self.problem.weights)))
        along = [tangent.nearest(self.modes.layout.admissible(pull.gradient)) for pull in each]
        columns = np.transpose([gradient.ravel().view(float) for gradient in along])
        weights = least_norm_weights(columns)
        is_balanced = np.abs(columns @ weights).max() <= _BALANCED_WITHIN * np.abs(columns).max()
        return weights if is_balanced else None

    def step(self, signed: FloatArray, positive: FloatArray) -> ComplexArray:
        """Newton's step for the `signed` weights, with the curvature under the `positive` ones."""
        admissible = self.modes.layout.admissible
        stiffness = _usable(self._pull(positive).stiffness, self.modes)
        free = admissible(-self._pull(signed).gradient) / stiffness
        step = admissible(Tangent(self.modes, stiffness).nearest(free))
        turn = np.linalg.norm(step[: 2 * self.modes.layout.dim], axis=0).max()
        step[:-1] /= max(1.0, turn / _LONGEST_TURN)  # the eigenvalues, last, need no such limit
        return step

    def moved(self, step: ComplexArray) -> Operator:
        """The system after `step`."""
        return _operator(self.problem, self.modes.moved(step))[0]

    def _pull(self, weights: FloatArray) -> Pull:
        problem = attrs.evolve(self.problem, weights=weights)
        return problem.pull(self.modes, self.matching, self.rounding)[1]
