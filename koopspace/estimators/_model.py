"""A fitted operator together with what the data say about its modes."""

from typing import final

import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays
from koopspace._tables import PrintsAsTable, Table
from koopspace.data import Recording, Series, Trajectory
from koopspace.errors import InvalidValueError
from koopspace.estimators._scores import Spread, evaluate, spread
from koopspace.estimators._transitions import Transitions, steps_of
from koopspace.operators import Operator
from koopspace.spaces import FeatureMap
from koopspace.spectra import in_hertz
from koopspace.typing import Array, ArrayLike, ComplexArray, FloatArray

# A multiplier this close to 1 has no fixed point to be measured from.
_NEUTRAL_WITHIN = 1e-9


@final
@frozen(eq=False)
class _Affine(HoldsArrays):
    """Rows s ↦ s · matrix + offset."""

    matrix: Array
    offset: Array

    def __call__(self, rows: Array) -> Array:
        return rows @ self.matrix + self.offset


@final
@frozen(eq=False, repr=False, kw_only=True)
class FittedModel(HoldsArrays, PrintsAsTable):
    """The result of an estimator's `fit`. Printing it lists the modes.

    Along the recording, x(t) ≈ equilibrium + Σⱼ amplitudes[j] · ψⱼ(t) · modes[j], where each
    eigenfunction ψⱼ has unit variance (unit mean square without centring). Modes come in the order
    of `operator.spectrum()`, and an atom of multiplicity m gives m of them.

    Attributes
    ----------
    operator
        What calling the estimator returns.
    features, dt
        The estimator's feature map, and the seconds between samples.
    eigenvalues
        λ for each mode, in 1/s.
    residuals
        For each mode, the root mean square of ψ(next) − ν ψ(now): the share of the eigenfunction
        that one step fails to carry along (Colbrook and Townsend's residual).
    modes
        (modes, channels) shapes of unit length, each with its largest entry real and positive.
    amplitudes
        The root-mean-square size of each mode's term, in the units of the data.
    equilibrium
        The state at which every eigenfunction vanishes. It is zero without centring.
    """

    operator: Operator
    features: FeatureMap | None
    dt: float
    eigenvalues: ComplexArray
    residuals: FloatArray
    modes: ComplexArray
    amplitudes: FloatArray
    equilibrium: Array
    # These act on scores, the values of the operator's right factor. Unlike eigenfunctions, those
    # stay independent near a Jordan block.
    _next_scores: _Affine
    _next_state: _Affine
    _eigenfunctions: _Affine
    _centered: bool
    _columns: tuple[object, ...]

    def __repr__(self) -> str:
        return f"<FittedModel of {len(self.eigenvalues)} modes on {self.operator.space!r}>"

    def eigenfunctions(self, states: ArrayLike) -> ComplexArray:
        """The (n, modes) values of ψ at the rows of an (n, channels) array.

        With delays the rows must be consecutive samples, and the first `features.memory(dt=dt)`
        get no value.
        """
        return self._eigenfunctions(self._scores(states, "states")).astype(complex)

    def forecast(self, history: ArrayLike, *, steps: int) -> Array:
        """The (steps, channels) expected states after the last row of `history`.

        They are `operator.dt` seconds apart, which is one sample unless the estimator has a `lag`.
        `history` is (time, channels), and at least as long as the window of any delay.
        """
        steps = check.count(steps, "steps")
        scores, leap = self._scores(history, "history", last=True), self._next_scores
        with np.errstate(over="ignore", invalid="ignore"):
            while len(scores) < steps:  # each round doubles the horizon
                scores = np.vstack([scores, leap(scores[: steps - len(scores)])])
                leap = _Affine(leap.matrix @ leap.matrix, leap(leap.offset))
            states = self._next_state(scores)
        if not np.isfinite(states).all():
            raise InvalidValueError(
                f"the model grows past floating point within steps={steps}: forecast fewer steps"
            )
        return states

    def residuals_on(self, trajectory: Trajectory) -> FloatArray:
        """`residuals` for another recording at the same rate, which overfitting cannot lower."""
        lag = round(self.operator.dt / self.dt)
        transitions = self._transitions(Recording.read(trajectory, self.dt), lag)
        transitions.require(1 + self._centered)
        summary = _summary(transitions, self.operator, self._next_scores, center=self._centered)
        return _residuals(summary.xx, self._eigenfunctions.matrix, summary.x_origin)

    def _scores(self, states: ArrayLike, name: str, *, last: bool = False) -> Array:
        memory = 0 if self.features is None else self.features.memory(dt=self.dt)
        labels = tuple(states.keys()) if hasattr(states, "keys") and len(self._columns) > 1 else ()
        if not memory and hasattr(states, "reset_index"):
            states = states.reset_index(drop=True)  # single states need not be evenly spaced
        series = Series.read(states, self.dt, name)
        if len(series) == len(self.equilibrium) > 1 and np.ndim(states) == 1:
            series = Series(series.values.T, self.dt, name, labels)
        series = series.cut(max(len(series) - memory - 1, 0), len(series)) if last else series
        chunks = self._transitions(Recording((series,), self.dt), 0).chunks()
        if len(series) <= memory:
            raise InvalidValueError(
                f"{name} has {len(series)} samples, but the window of {self.features!r} spans "
                f"{memory + 1}: pass at least that many"
            )
        return np.vstack([evaluate(self.operator.factors.right, rows) for rows, _ in chunks])

    def _transitions(self, recording: Recording, lag: int) -> Transitions:
        series, right = recording.trials[0], self.operator.factors.right
        series.require_order(self._columns, "the fitted recording")
        if series.values.shape[1] != len(self.equilibrium):
            raise InvalidValueError(
                f"the model was fitted on {len(self.equilibrium)} channels, but {series.name} has "
                f"{series.values.shape[1]}: pass a (time, channels) array of the same channels"
            )
        return Transitions(recording, steps_of(self.features), right.input_dim, lag)

    def _table(self) -> Table:
        values = self.eigenvalues
        columns = in_hertz(values.imag), -values.real, self.amplitudes, self.residuals
        header = "frequency (Hz)", "decay rate (1/s)", "amplitude", "residual"
        return Table(repr(self)[1:-1], header, list(zip(*columns, strict=True)))


def build_model(
    operator: Operator, transitions: Transitions, features: FeatureMap | None, *, center: bool
) -> FittedModel:
    """Measure the modes of `operator` on the transitions that it was fitted to."""
    factors, spectrum = operator.factors, operator.spectrum()
    step, rank = factors.core @ factors.left.inner(factors.right), len(factors.right)
    summary = _summary(transitions, operator, _Affine(step, np.zeros(rank)), center=center)
    mean, drift = summary.x_origin[:rank], summary.x_origin[rank:]
    covariance = summary.xx[:rank, :rank]
    sizes = np.sqrt(covariance.diagonal().real)[:, None]
    decoder = np.linalg.solve(covariance / sizes / sizes.T, summary.xy[:rank] / sizes) / sizes
    next_scores = _Affine(step, drift)
    next_state = _Affine(decoder, summary.y_origin - mean @ decoder)

    # With T = A Bᴴ and eigenvectors F and G, the multipliers are M = (GᴴA)(BᴴF), and F = A BᴴF M⁻¹.
    unmixing = spectrum.left.inner(factors.right)
    image = factors.core @ factors.left.inner(spectrum.right)
    multipliers = unmixing @ image
    mixing = np.linalg.solve(multipliers.T, image.T).T
    shapes = np.linalg.solve(multipliers, unmixing @ decoder)
    relaxation = scipy.linalg.pinv(np.eye(len(multipliers)) - multipliers, atol=_NEUTRAL_WITHIN)
    fixed_point = mean + (next_scores(mean) - mean) @ mixing @ relaxation @ unmixing
    fixed_point = fixed_point.real if operator.is_real else fixed_point

    deviations = np.sqrt(_mean_squares(covariance, mixing))
    lengths = np.hypot.reduce(np.abs(shapes), axis=1)
    phases = np.exp(1j * np.angle(shapes[np.arange(len(shapes)), np.abs(shapes).argmax(axis=1)]))
    mixing = mixing * (phases / deviations)
    return FittedModel(
        operator=operator,
        features=features,
        dt=transitions.recording.dt,
        eigenvalues=np.repeat(spectrum.eigenvalues, spectrum.multiplicities),
        residuals=_residuals(summary.xx, mixing, np.zeros(2 * rank)),
        modes=shapes / (phases * np.where(lengths > 0, lengths, 1))[:, None],
        amplitudes=lengths * deviations,
        equilibrium=next_state(fixed_point),
        next_scores=next_scores,
        next_state=next_state,
        eigenfunctions=_Affine(mixing, -fixed_point @ mixing),
        centered=center,
        columns=transitions.recording.trials[0].columns,
    )


def _summary(
    transitions: Transitions, operator: Operator, advance: _Affine, *, center: bool
) -> Spread:
    """The moments of x = (scores, their one-step errors) and y = the next state."""
    lag = transitions.lag
    chunks = ((evaluate(operator.factors.right, rows), x) for rows, x in transitions.chunks())
    return spread(
        ((np.hstack([s[:-lag], s[lag:] - advance(s[:-lag])]), x[lag:]) for s, x in chunks),
        center=center,
    )


def _residuals(moments: Array, mixing: Array, means: Array) -> FloatArray:
    """The errors of the functions `mixing` over their spread, from the moments of `_summary`."""
    rank = len(mixing)
    errors = _mean_squares(moments[rank:, rank:], mixing) + np.abs(means[rank:] @ mixing) ** 2
    variances = _mean_squares(moments[:rank, :rank], mixing)
    ratios = np.divide(errors, variances, np.full(len(errors), np.inf), where=variances > 0)
    return np.asarray(np.sqrt(ratios))


def _mean_squares(moments: Array, columns: Array) -> FloatArray:
    return np.asarray(np.abs(np.sum(columns.conj() * (moments @ columns), axis=0)))
