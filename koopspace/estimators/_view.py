"""Between a space of features and the signal in which its modes are sought.

Delays, and the linear maps after them, add nothing that the signal before them lacks. So the modes
are found in that signal, and then put through the rest of the features exactly. That makes them
independent of the window, and leaves no noise in the delayed copies of a mode.
"""

from collections.abc import Callable, Sequence
from typing import final

import attrs
import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace._checks import EPS
from koopspace.data import Recording
from koopspace.estimators import _kernel
from koopspace.estimators._identification import Mode, Search, Signal, components
from koopspace.estimators._transitions import Transitions
from koopspace.features import Delay, Projection, Standardize
from koopspace.kernels import LinearKernel, Nystroem, RandomFourier
from koopspace.spaces import CoordinateSpace, FeatureMap, KernelSpace, Vectors
from koopspace.typing import Array, FloatArray

# More channels than this are taken to share a unit, and their quiet ones to matter little.
_FIELD_FROM = 256
# Up to this many numbers, a recording with gaps or uneven times is also kept at its true times.
_MAX_OBSERVED = 2**24


@final
@frozen(eq=False)
class View:
    """A recording as its features see it.

    Attributes
    ----------
    signal, axes
        The principal components of what comes before the last delay, and the way back from them.
    before, delay, after
        The steps of the features, split at that delay.
    is_linear
        Whether the signal is linear in the channels.
    lift
        Makes right and left vectors of the space from the columns of two arrays of coordinates.
    """

    signal: Signal
    axes: Array
    before: Sequence[FeatureMap]
    delay: Delay | None
    after: Sequence[FeatureMap]
    is_linear: bool
    lift: Callable[[Array, Array], tuple[Vectors, Vectors]]

    @staticmethod
    def of(
        transitions: Transitions, space: CoordinateSpace | KernelSpace, *, center: bool
    ) -> "View":
        """Read `transitions`, which end in `space`."""
        steps, recording = tuple(transitions.steps), transitions.recording
        if isinstance(space, KernelSpace) and not isinstance(space.kernel, LinearKernel):
            parts, lift = _kernel.coordinates(transitions, space)
            given, split, is_linear = (
                Signal.of(parts, recording.dt, transitions.memory + recording.overlap),
                None,
                False,
            )
        else:
            split, lift = _last_delay(steps), _linear_lift(space)
            given = _signal_of(transitions, steps[:split])
            is_linear = all(isinstance(s, Delay | Projection | Standardize) for s in steps[:split])
        # Functions of a kernel share a unit, in which their size says how much they matter.
        has_units = is_linear or not (
            isinstance(space, KernelSpace)
            or any(isinstance(s, Nystroem | RandomFourier) for s in steps)
        )
        signal, axes = components(
            given,
            center=center,
            precision=recording.precision,
            is_linear=is_linear,
            has_units=has_units,
        )
        if recording.input_count:
            signal = _with_inputs(signal, transitions, center=center)
        delay, *after = (None,) if split is None else steps[split:]
        assert isinstance(delay, Delay | None)
        return View(signal, axes, steps[:split], delay, after, is_linear, lift)

    @staticmethod
    def of_channels(recording: Recording) -> "View":
        """Read `recording` with no features."""
        transitions = Transitions.of(recording, None, recording.channels, 1)
        transitions.require(2)
        return View.of(transitions, CoordinateSpace(recording.channels), center=True)

    def search(self, *, lag: int, center: bool) -> Search:
        """Where these features let an estimator look."""
        delay, band = self.delay, None
        if delay is not None and delay.cosines is not None:
            band = delay.cosines / (2 * delay.window), delay.window
        return Search(delay is not None, center, lag, band, self.is_linear)

    def variance(self, mode: Mode) -> float:
        """What `mode` alone explains: in scaled channels, unless they are the points of a field."""
        if self.axes.shape[1] <= _FIELD_FROM:
            return mode.variance
        own = scipy.linalg.norm((mode.shape @ self.axes).ravel()) / np.abs(self.axes).max()
        return mode.variance * float(own / np.linalg.norm(mode.shape)) ** 2

    def features(self, modes: Sequence[Mode]) -> list[Array]:
        """For each mode, the features of its states at the start of a window, in complex rows."""
        dt, times, sizes = self.signal.dt, self._times, [len(mode.shape) for mode in modes]
        paths = np.concatenate([mode.advance(times) @ mode.shape for mode in modes], axis=1)
        if self.delay is not None:
            # A delay treats each column by itself, so all states go through it side by side.
            delayed = self.delay(paths.reshape(len(times), -1), dt=dt)
            paths = delayed.reshape(-1, *paths.shape[1:])
        rows = (paths.transpose(1, 0, 2) @ self.axes).reshape(sum(sizes), -1)
        for step in self.after:
            rows = rows / step.scale if isinstance(step, Standardize) else step(rows, dt=dt)
        return np.split(rows, np.cumsum(sizes)[:-1])

    def channels(self, modes: Sequence[Mode], *, is_driven: bool) -> list[Array] | None:
        """For each mode, the newest sample of those windows, if the signal shows the channels.

        A mode that noise drives keeps its size along the window, and only turns.
        """
        scales = [step.scale for step in self.before if isinstance(step, Standardize)]
        if len(scales) < len(self.before) or not self.is_linear:
            return None
        if is_driven:
            modes = [attrs.evolve(mode, eigenvalue=1j * mode.eigenvalue.imag) for mode in modes]
        axes, span = self.axes * np.prod(scales, axis=0), self._times[-1:]
        return [mode.advance(span)[0] @ mode.shape @ axes for mode in modes]

    @property
    def _times(self) -> FloatArray:
        """The seconds from the start of a window to each of its samples."""
        dt = self.signal.dt
        return np.arange(1 + (self.delay.memory(dt=dt) if self.delay else 0), dtype=np.float64) * dt


def _last_delay(steps: Sequence[FeatureMap]) -> int | None:
    """The position of the delay that only linear maps follow, if there is one."""
    for position, step in reversed(list(enumerate(steps))):
        if not isinstance(step, Projection | Standardize):
            return position if isinstance(step, Delay) else None
    return None


def _signal_of(transitions: Transitions, steps: Sequence[FeatureMap]) -> Signal:
    """The rows that these first `steps` make of the trials."""
    trials, recording = transitions.trials, transitions.recording
    front, width, dt = attrs.evolve(transitions, steps=steps), recording.channels, recording.dt
    for step in steps:
        width = step.space(width, dt=dt).dim

    def read(trial: int, start: int, stop: int) -> Array:
        return front.features(trials[trial].samples(start, stop + front.memory))

    lengths, overlap = (
        [len(trial) - front.memory for trial in trials],
        front.memory + recording.overlap,
    )
    observed = None
    if not front.memory and len(recording) * width <= _MAX_OBSERVED and recording.observed:
        observed = [(times, front.features(values)) for times, values in recording.observed]
    return Signal(read, lengths, width, dt, overlap, observed=observed).held()


def _with_inputs(signal: Signal, transitions: Transitions, *, center: bool) -> Signal:
    """`signal` beside the independent parts of the inputs at its newest samples."""
    trials, recording = transitions.trials, transitions.recording
    skipped = len(trials[0]) - signal.lengths[0]

    def read(trial: int, start: int, stop: int) -> Array:
        return trials[trial].inputs(start + skipped, stop + skipped)

    given = Signal(read, signal.lengths, recording.input_count, signal.dt)
    first = read(0, 0, 1)
    if center and all((rows == first).all() for rows in given.chunks()):
        return signal  # a constant input only moves the equilibrium
    inputs = components(given, center=center, precision=EPS, is_linear=True, has_units=True).signal
    return signal.beside(inputs)


def _linear_lift(
    space: CoordinateSpace | KernelSpace,
) -> Callable[[Array, Array], tuple[Vectors, Vectors]]:
    if isinstance(space, KernelSpace):
        return lambda right, left: _kernel.linear_functions(space, right, left)
    return lambda right, left: (space.vectors(right), space.functionals(left))
