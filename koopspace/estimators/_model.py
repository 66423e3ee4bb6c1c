"""A fitted operator together with what the data say about its modes."""

from typing import TYPE_CHECKING, Any, final

import attrs
import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays
from koopspace._tables import PrintsAsTable, Table
from koopspace.data import Names, Recording, Trajectory, channel_order, read_states
from koopspace.errors import InvalidValueError
from koopspace.estimators._estimate import Estimate
from koopspace.estimators._forced import ForcedSystem
from koopspace.estimators._identification import block_sums, complex_errors, solve_pencil
from koopspace.estimators._modal_table import HEADINGS, listed_modes, modal_columns, printed_rows
from koopspace.estimators._moments import Moments
from koopspace.estimators._transitions import Transitions
from koopspace.operators import Operator
from koopspace.spaces import FeatureMap
from koopspace.spectra import damping_ratio
from koopspace.typing import Array, ArrayLike, ComplexArray, FloatArray, IntArray

if TYPE_CHECKING:
    import pandas as pd
    from scipy.signal import StateSpace

# A multiplier this close to 1 has no fixed point to be measured from.
_NEUTRAL_WITHIN = 1e-9
_MAX_ROWS = 100


@final
@frozen(eq=False)
class AffineMap(HoldsArrays):
    """Rows s ↦ s · matrix + offset."""

    matrix: Array
    offset: Array

    def __call__(self, rows: Array) -> Array:
        return rows @ self.matrix + self.offset


@final
@frozen(eq=False, repr=False, kw_only=True)
class FittedModel(HoldsArrays, PrintsAsTable):
    """The result of an estimator's `fit`. Printing it gives the modal table.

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
    standard_errors
        Complex: the real and imaginary parts are the standard errors of those of `eigenvalues`.
    residuals
        For each mode, the root mean square of ψ(next) − ν ψ(now): the share of the eigenfunction
        that one step fails to carry along (Colbrook and Townsend's residual).
    modes
        (modes, channels) shapes of unit length, each with its largest entry real and positive.
    amplitudes
        The root-mean-square size of each mode's term, in the units of the data.
    equilibrium
        The state at which every eigenfunction vanishes. It is zero without centring.
    names
        The name of each channel of `modes` and `equilibrium`, if the recording had names.
    left_out
        How many samples were not used: NaN, masked, glitches, or in runs shorter than a window.
    """

    operator: Operator
    features: FeatureMap | None
    dt: float
    eigenvalues: ComplexArray
    standard_errors: ComplexArray
    residuals: FloatArray
    modes: ComplexArray
    amplitudes: FloatArray
    equilibrium: Array
    names: Names
    left_out: int
    # These act on scores, the values of the operator's right factor. Unlike eigenfunctions, those
    # stay independent near a Jordan block.
    _next_scores: AffineMap
    _next_state: AffineMap
    _eigenfunctions: AffineMap
    _centered: bool
    _forced: ForcedSystem | None
    # The labels of the channels in the user's order, and in the order that the features read.
    _columns: Names
    _read_columns: Names

    def __repr__(self) -> str:
        count = len(self.eigenvalues)
        return f"<FittedModel of {check.counted(count, 'mode')} on {self.operator.space!r}>"

    @property
    def damping_ratios(self) -> FloatArray:
        """−Re λ / |λ| for each mode."""
        return damping_ratio(self.eigenvalues)

    def to_frame(self) -> "pd.DataFrame":
        """The modal table as a pandas `DataFrame`: one row for each conjugate pair or other mode.

        The columns are `frequency` in Hz, `damping_ratio` and `decay_rate` in 1/s, each followed
        by its `_error`, then `amplitude` and `residual`. The index is the position of the mode in
        this model's arrays.
        """
        import pandas as pd

        rows, columns = self._modal_table()
        return pd.DataFrame(dict(zip(HEADINGS, columns, strict=True)), pd.Index(rows, name="mode"))

    def eigenfunctions(self, states: Trajectory) -> ComplexArray:
        """The (n, modes) values of ψ at the rows of an (n, channels) array.

        With delays the rows must be consecutive samples, and the first `features.memory(dt=dt)`
        get no value.
        """
        recording = self._read(states, "states")[0]
        if len(recording.trials) > 1 or recording.left_out or recording.overlap:
            raise InvalidValueError(
                "states has gaps or uneven times, so its rows would not match those of the result: "
                "pass each of Recording(states).trials by itself, as trial.samples()"
            )
        return self._eigenfunctions(self._scores(recording, "states")).astype(complex)

    def forecast(
        self, history: Trajectory, *, steps: int, inputs: ArrayLike | None = None
    ) -> Array:
        """The (steps, channels) expected states after the last row of `history`.

        They are `operator.dt` seconds apart, which is one sample unless the estimator has a `lag`.
        `history` is (time, channels), and at least as long as the window of any delay. The result
        has its channels in the same order.

        A model of a forced system needs `history` as a `Recording` with its own inputs, and the
        (samples, inputs) `inputs` to come: one row for each sample up to the last step.
        """
        steps = check.count(steps, "steps")
        if self._forced is not None or inputs is not None:
            return self._forced_forecast(history, steps, inputs)
        recording, labels = self._read(history, "history", last=True)
        scores, leap = self._scores(recording, "history"), self._next_scores
        with np.errstate(over="ignore", invalid="ignore"):
            while len(scores) < steps:  # each round doubles the horizon
                scores = np.vstack([scores, leap(scores[: steps - len(scores)])])
                leap = AffineMap(leap.matrix @ leap.matrix, leap(leap.offset))
            states = self._next_state(scores)
        return self._checked(states, labels)

    def frequency_response(self, frequencies: ArrayLike) -> ComplexArray:
        """The complex (frequencies, channels, inputs) gains of a forced system, at these Hz."""
        hertz = check.real_array(frequencies, "frequencies", ndim=(0, 1)).reshape(-1)
        return self._system("frequency_response").frequency_response(hertz)

    def to_scipy(self) -> "StateSpace[Any]":
        """A forced system as SciPy's discrete `StateSpace`, with the step `dt` of the samples.

        Its outputs are the channels less their values at rest under no input.
        """
        from scipy.signal import StateSpace

        system = self._system("to_scipy")
        return StateSpace(system.a, system.b, system.c, system.d, dt=system.dt)

    def _require_forced(self, purpose: str) -> ForcedSystem:
        if self._forced is None:
            raise InvalidValueError(
                f"{purpose} needs a model with known inputs, and this one was fitted without: fit "
                "a Recording(values, dt, inputs=...)"
            )
        return self._forced

    def _system(self, purpose: str) -> ForcedSystem:
        """The forced system, with its channels in the user's order."""
        system = self._require_forced(purpose)
        c, d, offset = (
            in_order(part.T, self._read_columns, self._columns).T
            for part in (system.c, system.d, system.offset)
        )
        return attrs.evolve(system, c=c, d=d, offset=offset)

    def _forced_forecast(self, history: Trajectory, steps: int, inputs: ArrayLike | None) -> Array:
        system = self._require_forced("inputs=")
        lag, count = self._lag, system.b.shape[1]
        recording = Recording.read(history, self.dt, "history")
        future = None if inputs is None else check.real_array(inputs, "inputs", ndim=(1, 2))
        future = None if future is None else future.reshape(len(future), -1)
        if recording.input_count != count or future is None or future.shape != (steps * lag, count):
            raise InvalidValueError(
                f"the model has {count} inputs, so history must be a Recording with those, and "
                f"inputs must have shape ({steps * lag}, {count}); got {recording.input_count} in "
                f"history, and {'None' if future is None else future.shape}"
            )
        run = self._aligned(recording).latest(len(recording.trials[-1])).trials[0]
        if run.values.size < len(system.a):
            raise InvalidValueError(
                f"history ends in a run of {len(run)} samples, too few to tell "
                f"{len(system.a)} states: pass a longer one"
            )
        with np.errstate(over="ignore", invalid="ignore"):
            states = system.forecast(run, future, window=self._memory + 1)
        return self._checked(states[lag - 1 :: lag], recording.labels)

    def _checked(self, states: Array, labels: Names) -> Array:
        """A forecast, with its channels in the order of the `labels` of its history."""
        if not np.isfinite(states).all():
            raise InvalidValueError(
                f"the model grows past floating point within steps={len(states)}: forecast fewer "
                "steps"
            )
        return in_order(states, self._read_columns, labels or self._columns)

    def residuals_on(self, trajectory: Trajectory) -> FloatArray:
        """`residuals` for another recording at the same rate, which overfitting cannot lower."""
        recording = self._aligned(Recording.read(trajectory, self.dt))
        transitions = self._transitions(recording, self._lag)
        transitions.require(1 + self._centered)
        summary = _summary(transitions, self.operator, self._next_scores, center=self._centered)
        return _residuals(summary.xx, self._eigenfunctions.matrix, summary.mean)

    @property
    def _lag(self) -> int:
        return round(self.operator.dt / self.dt)

    @property
    def _memory(self) -> int:
        return 0 if self.features is None else self.features.memory(dt=self.dt)

    def _read(self, value: object, name: str, *, last: bool = False) -> tuple[Recording, Names]:
        """`value` in the fitted order of channels, and its own labels. `last` keeps one window."""
        window = self._memory + 1
        if window > 1 or isinstance(value, Recording):
            recording = Recording.read(value, self.dt, name, keep_glitches=not last)
        else:  # single states need not be evenly spaced
            recording = read_states(value, self.dt, name, channels=len(self.equilibrium), last=last)
        labels, recording = recording.labels, self._aligned(recording)
        return recording.latest(window) if last else recording, labels

    def _aligned(self, recording: Recording) -> Recording:
        recording = recording.aligned(self._columns, "the fitted recording")
        if recording.channels != len(self.equilibrium):
            raise InvalidValueError(
                f"the model was fitted on {len(self.equilibrium)} channels, but "
                f"{recording.trials[0].name} has {recording.channels}: pass a (time, channels) "
                "array of the same channels"
            )
        return recording.aligned(self._read_columns, "the fitted recording")

    def _scores(self, recording: Recording, name: str) -> Array:
        if (count := len(recording.trials[0])) <= self._memory:
            raise InvalidValueError(
                f"{name} has {count} samples in a row, but the window of {self.features!r} spans "
                f"{self._memory + 1}: pass at least that many"
            )
        chunks = self._transitions(recording, 0).values(self.operator.factors.right)
        return np.vstack([rows for rows, _ in chunks])

    def _transitions(self, recording: Recording, lag: int) -> Transitions:
        return Transitions.of(recording, self.features, self.operator.factors.right.input_dim, lag)

    def _modal_table(self) -> tuple[IntArray, list[FloatArray]]:
        rows = listed_modes(self.eigenvalues, is_real=self.operator.is_real)
        arrays = self.eigenvalues, self.standard_errors, self.amplitudes, self.residuals
        return rows, [column[rows] for column in modal_columns(*arrays)]

    def _table(self) -> Table:
        rows = printed_rows(self._modal_table()[1])
        note = f"; {check.counted(self.left_out, 'sample')} left out"
        title = repr(self)[1:-1] + (note if self.left_out else "")
        return Table(title, list(HEADINGS.values()), rows, max_rows=_MAX_ROWS)


def build_model(
    estimate: Estimate,
    transitions: Transitions,
    features: FeatureMap | None,
    given: Recording,
    *,
    center: bool,
) -> FittedModel:
    """Measure the modes of `estimate` on its transitions, which were made from `given`."""
    read_columns = transitions.recording.labels
    operator = estimate.operator
    factors, spectrum = operator.factors, operator.spectrum()
    step, rank = factors.core @ factors.left.inner(factors.right), len(factors.right)
    summary = _summary(transitions, operator, AffineMap(step, np.zeros(rank)), center=center)
    mean, drift, mean_state = np.split(summary.mean, [rank, 2 * rank])
    covariance = summary.xx[:rank, :rank]
    sizes = np.sqrt(covariance.diagonal().real)[:, None]
    decoder = (
        np.linalg.lstsq(covariance / sizes / sizes.T, summary.xy[:rank] / sizes, 1e-15)[0] / sizes
    )
    next_scores = AffineMap(step, drift)
    next_state = AffineMap(decoder, mean_state - mean @ decoder)

    # With T = A Bᴴ and eigenvectors F and G, the multipliers are M = (GᴴA)(BᴴF), and F = A BᴴF M⁻¹.
    unmixing = spectrum.left.inner(factors.right)
    image = factors.core @ factors.left.inner(spectrum.right)
    multipliers = unmixing @ image
    mixing = np.linalg.solve(multipliers.T, image.T).T
    shapes = estimate.modes
    shapes = np.linalg.solve(multipliers, unmixing @ decoder) if shapes is None else shapes
    relaxation = scipy.linalg.pinv(np.eye(len(multipliers)) - multipliers, atol=_NEUTRAL_WITHIN)
    fixed_point = mean + (next_scores(mean) - mean) @ mixing @ relaxation @ unmixing
    fixed_point = fixed_point.real if operator.is_real else fixed_point

    peaks = np.abs(mixing).max(axis=0, initial=0)
    deviations = peaks * np.sqrt(_mean_squares(covariance, mixing / peaks))
    lengths = np.hypot.reduce(np.abs(shapes), axis=1)
    phases = np.exp(1j * np.angle(shapes[np.arange(len(shapes)), np.abs(shapes).argmax(axis=1)]))
    mixing = mixing * (phases / deviations)
    errors, amplitudes = estimate.standard_errors, estimate.amplitudes
    errors = _scatter(transitions, operator, center=center) if errors is None else errors
    return FittedModel(
        operator=operator,
        features=features,
        dt=transitions.recording.dt,
        eigenvalues=np.repeat(spectrum.eigenvalues, spectrum.multiplicities),
        standard_errors=np.repeat(errors, spectrum.multiplicities).astype(complex),
        residuals=_residuals(summary.xx, mixing, np.zeros(2 * rank)),
        modes=in_order(shapes, read_columns, given.labels)
        / (phases * np.where(lengths > 0, lengths, 1))[:, None],
        amplitudes=lengths * deviations
        if amplitudes is None
        else np.repeat(np.abs(amplitudes), spectrum.multiplicities),
        equilibrium=in_order(next_state(fixed_point), read_columns, given.labels),
        names=given.names,
        left_out=transitions.recording.left_out + transitions.unused,
        next_scores=next_scores,
        next_state=next_state,
        eigenfunctions=AffineMap(mixing, -fixed_point @ mixing),
        centered=center,
        forced=ForcedSystem.of(spectrum, transitions.recording, center=center)
        if transitions.recording.input_count and len(spectrum)
        else None,
        columns=given.labels,
        read_columns=read_columns,
    )


def in_order(values: Array, names: Names, wanted: Names) -> Array:
    """`values`, whose last axis has the channels `names`, with them in the order `wanted`."""
    order = channel_order(names, wanted, "the model and its data")
    return values if order is None else values[..., order]


def _summary(
    transitions: Transitions, operator: Operator, advance: AffineMap, *, center: bool
) -> Moments:
    """The moments of x = (scores, their one-step errors) and y = the next state."""
    lag, chunks = transitions.lag, transitions.values(operator.factors.right)
    return Moments.of_pairs(
        ((np.hstack([s[:-lag], s[lag:] - advance(s[:-lag])]), x[lag:]) for s, x in chunks),
        center=center,
    )


def _scatter(transitions: Transitions, operator: Operator, *, center: bool) -> ComplexArray:
    """For each atom, the standard error of least squares on the operator's own observables."""
    if transitions.count <= 2 * len(operator.factors.right):  # so few can be matched by chance
        return np.full(len(operator.spectrum()), complex(np.inf, np.inf))
    lag, chunks = transitions.lag, transitions.values(operator.factors.right)
    scores = ((s[:-lag], s[lag:], s[:-lag]) for s, _ in chunks)
    sums = block_sums(scores, transitions.count, reach=transitions.memory + lag, center=center)
    _, found, moves = solve_pencil(sums)
    multipliers = np.exp(operator.spectrum().eigenvalues * operator.dt)
    moves = moves[:, np.abs(multipliers[:, None] - found).argmin(axis=1)] / multipliers
    return (
        complex_errors(np.sum(np.abs(moves) ** 2, axis=0), np.sum(moves**2, axis=0)) / operator.dt
    )


def _residuals(moments: Array, mixing: Array, means: Array) -> FloatArray:
    """The errors of the functions `mixing` over their spread, from the moments of `_summary`."""
    rank = len(mixing)
    errors = (
        _mean_squares(moments[rank:, rank:], mixing) + np.abs(means[rank : 2 * rank] @ mixing) ** 2
    )
    variances = _mean_squares(moments[:rank, :rank], mixing)
    ratios = np.divide(errors, variances, np.full(len(errors), np.inf), where=variances > 0)
    return np.asarray(np.sqrt(ratios))


def _mean_squares(moments: Array, columns: Array) -> FloatArray:
    return np.asarray(np.abs(np.sum(columns.conj() * (moments @ columns), axis=0)))
