"""An estimator that chooses among the barycenters of known systems."""

from collections.abc import Callable
from functools import cached_property
from typing import final

import numpy as np
from attrs import frozen
from scipy.optimize import LinearConstraint, minimize

from koopspace import _checks as check
from koopspace._checks import EPS
from koopspace._collections import Many
from koopspace.barycenters import DEFAULT_METRIC
from koopspace.data import Recording, Trajectory, lag_in_samples
from koopspace.dictionaries._family import BarycenterFamily
from koopspace.errors import InvalidValueError
from koopspace.estimators import Moments, Transitions
from koopspace.metrics import System, TransportMetric, as_systems
from koopspace.operators import Operator
from koopspace.spaces import Vectors, domain_of
from koopspace.typing import Array, FloatArray

# The table is trusted where it predicts the error within this share of the error's range.
_TRUSTED_WITHIN = 1e-4


@final
@frozen(eq=False, init=False, repr=False)
class BarycentricEstimator:
    """The barycenter of `references` that best predicts the next features of a recording.

    It minimises ‖Y − X T‖² over T = `barycenter(references, w)`, where `ReducedRank` minimises it
    over all operators of a rank. With only w to find, a few transitions are enough. The features,
    kernel and lag are those of the references. The system must lie near their barycenters: the
    result is one of those whatever the recording.

    Parameters
    ----------
    references
        Operators or spectral measures in one space, such as `DictionaryLearning.references_`.
    metric
        The metric of the barycenters.
    center
        Whether to subtract the means of the features before and after a step.

    Examples
    --------
    >>> from koopspace.learn import BarycentricEstimator
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> recording = np.exp(-1.5 * 0.1 * np.arange(10))
    >>> BarycentricEstimator([a, b]).coordinates(recording, dt=0.1).round(3)
    array([0.75, 0.25])
    """

    references: tuple[System, ...]
    metric: TransportMetric
    center: bool

    def __init__(
        self,
        references: Many[System],
        *,
        metric: TransportMetric = DEFAULT_METRIC,
        center: bool = True,
    ) -> None:
        members = as_systems(references, "references")
        self.__attrs_init__(members, metric, check.flag(center, "center"))
        _ = self._family  # checks the references and the metric

    def __repr__(self) -> str:
        count = len(self.references)
        return (
            f"BarycentricEstimator(<{check.counted(count, 'reference')}>, "
            f"metric={self.metric!r}, center={self.center})"
        )

    def __call__(self, trajectory: Trajectory, /, *, dt: float | None = None) -> Operator:
        """The transfer operator of the system behind `trajectory`, read as `ReducedRank` reads it.

        Its step is the whole number of samples that is nearest to the references' step.
        """
        return self._family.reduced.lift(self._estimate(trajectory, dt)[1])

    def coordinates(self, trajectory: Trajectory, /, *, dt: float | None = None) -> FloatArray:
        """The weights of that barycenter, one for each reference."""
        return self._estimate(trajectory, dt)[0]

    @cached_property
    def _family(self) -> BarycenterFamily:
        return BarycenterFamily.of(self.references, self.metric)

    @cached_property
    def _tables(self) -> dict[float, list[tuple[Array, Array]]]:
        """The factors of the tabulated barycenters, for the last step that was asked for."""
        return {}

    def _estimate(self, trajectory: Trajectory, dt: float | None) -> tuple[FloatArray, Operator]:
        transitions, family = self._transitions(Recording.read(trajectory, dt)), self._family
        moments, step = self._moments(transitions), transitions.lag * transitions.recording.dt
        if (table := self._tables.get(step)) is None:
            table = [self._factors(operator, step) for operator in family.table]
            self._tables.clear()
            self._tables[step] = table
        errors = np.array([_error(*factors, moments) for factors in table])
        best, lowest, extent = int(errors.argmin()), errors.min(), np.ptp(errors) or 1.0
        tried = [(0.0, family.lattice.nodes[best], family.table[best])]

        def exact(weights: FloatArray) -> float:
            operator = family.at(weights)
            error = (_error(*self._factors(operator, step), moments) - lowest) / extent
            tried.append((float(error), weights, operator))
            return float(error)

        model = family.lattice.interpolant((errors - lowest) / extent)
        guess = _descend(lambda weights: float(model(weights)), tried[0][1], 1e-7)
        if abs(exact(guess) - model(guess)) > _TRUSTED_WITHIN:
            _descend(exact, min(tried, key=lambda entry: entry[0])[1], 1e-4)
        _, weights, operator = min(tried, key=lambda entry: entry[0])
        return weights.copy(), _at_step(operator, step)

    def _transitions(self, recording: Recording) -> Transitions:
        """The data in the features of the references, of which nothing has been read yet."""
        space, channels, dt = self.references[0].space, recording.channels, recording.dt
        if recording.input_count:
            raise InvalidValueError(
                "trajectory has known inputs, whose effect this estimator would take for the "
                "system's own: fit it with ReducedRank, and project that onto the references"
            )
        recording = recording.unbridged().aligned(space.names, "the references")
        features, dim = None, channels
        if own := domain_of(space):
            features, dim = own.features, own.dim
            if own.summands:
                raise InvalidValueError(
                    f"the references act on a direct sum, {own!r}, so no one feature map reads a "
                    "recording for them: estimate each summand by itself"
                )
            if channels != (own.channels or dim):
                raise InvalidValueError(
                    f"the references act on {own.channels or dim} channels, but trajectory has "
                    f"{channels}: pass a (time, channels) array of the same channels"
                )
            if features is not None:
                own.require_same(features.space(channels, dt=dt), "the references and trajectory")
        lag = lag_in_samples(self._family.dt, dt)
        transitions = Transitions.of(recording, features, dim, lag)
        transitions.require(1 + self.center)
        return transitions

    def _moments(self, transitions: Transitions) -> Moments:
        """Those of orthonormal observables that span the references."""
        span, lag = self._family.reduced.span, transitions.lag
        basis = Vectors(span.space, np.eye(span.dim)) if span.basis is None else span.basis
        scores = (basis.values(rows) for rows, _ in transitions.chunks())
        moments = Moments.of_pairs(
            ((rows[:-lag], rows[lag:]) for rows in scores), center=self.center
        )
        if np.sqrt(moments.xx.trace().real) <= 100 * EPS * np.abs(moments.mean).max():
            raise InvalidValueError(
                "trajectory is constant within rounding along the modes of the references, so it "
                "shows no dynamics: check the recording, and that the features can see its changes"
            )
        return moments

    def _factors(self, operator: Operator, step: float) -> tuple[Array, Array]:
        """(A, B) for a barycenter A Bᴴ over `step` seconds, on the observables of `_moments`."""
        factors, in_span = _at_step(operator, step).factors, self._family.reduced.in_span
        return in_span(factors.right).array @ factors.core, in_span(factors.left).array


def _at_step(operator: Operator, step: float) -> Operator:
    return operator if operator.dt == step else operator.resample(step)


def _error(right: Array, left: Array, moments: Moments) -> float:
    """The mean of ‖y − x T‖² − ‖y‖², for T = right · leftᴴ."""
    gradient = moments.xx @ right @ (left.conj().T @ left) - 2 * moments.xy @ left
    return float(np.vdot(right, gradient).real)


def _descend(value: Callable[[FloatArray], float], start: FloatArray, step: float) -> FloatArray:
    """A local minimum on the simplex, from differences over `step`."""

    def on_simplex(point: FloatArray) -> FloatArray:
        weights = np.maximum(point, 0)
        return np.asarray(weights / weights.sum())

    def objective(point: FloatArray) -> float:
        return value(on_simplex(point))

    found = minimize(
        objective,
        start,
        method="SLSQP",
        bounds=[(0.0, np.inf)] * len(start),
        constraints=LinearConstraint(np.ones(len(start)), 1, 1),
        tol=step**2,
        options={"eps": step, "maxiter": 50},
    )
    return on_simplex(found.x)
