"""What every simulated system offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from koopspace import _checks as check
from koopspace.data import Recording
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.typing import ArrayLike, FloatArray, Seed

MAX_VALUES = 250_000_000
"""The most numbers in one recording: 2 GB."""

# With no exact method, uneven times are read off a path this much finer than their mean step.
_REFINEMENT = 32


class Simulator(ABC):
    """A dynamical system in continuous time, which can be recorded at any rate.

    A custom one writes `sizes`, `draw_start` and `record`, and inherits `sample` and `sample_at`
    with their checks and measurement noise. For a differential equation, subclass `Flow`.

    Examples
    --------
    >>> class Leak(ks.datasets.Simulator):
    ...     sizes = 1, 1
    ...     def draw_start(self, random):
    ...         return random.normal(size=1)
    ...     def record(self, start, samples, dt, random):
    ...         return start * 0.5 ** (dt * np.arange(samples))[:, None]
    >>> Leak().sample(3, dt=1, start=8).ravel()
    array([8., 4., 2.])
    """

    __slots__ = ()

    def sample(
        self,
        duration: float,
        *,
        dt: float,
        noise: float = 0.0,
        start: ArrayLike | None = None,
        rng: Seed = 0,
    ) -> FloatArray:
        """A (time, channels) recording of duration / dt samples, at times 0, dt, 2 dt, ….

        Parameters
        ----------
        duration, dt
            In seconds. The accuracy of the simulation does not depend on `dt`.
        noise
            The standard deviation of independent Gaussian errors on the measurements. They do not
            act on the system: one seed gives the same path at every level of noise.
        start
            The first state. By default it is drawn at random, from the system's long-run
            behaviour if it has one.
        rng
            The seed. Without `diffusion`, one seed gives the same path at every `dt`.

        Returns
        -------
        FloatArray
            The recording.

        Examples
        --------
        >>> ks.datasets.VanDerPol().sample(10, dt=0.1, noise=0.01).shape
        (100, 2)
        """
        duration, dt = check.positive(duration, "duration"), check.positive(dt, "dt")
        if duration / dt * max(self.sizes) > MAX_VALUES:
            raise SizeLimitError(
                f"duration={duration:g} at dt={dt:g} needs more than {MAX_VALUES:,} numbers: "
                "record several shorter trials"
            )
        if duration < dt:
            raise InvalidValueError(
                f"duration={duration:g} is shorter than dt={dt:g}: both are in seconds, and dt is "
                "1 / sampling rate"
            )
        samples = round(duration / dt)
        return self._measured(
            lambda state, random: self.record(state, samples, dt, random),
            samples,
            duration,
            noise=noise,
            start=start,
            rng=rng,
        )

    def sample_at(
        self, times: ArrayLike, *, noise: float = 0.0, start: ArrayLike | None = None, rng: Seed = 0
    ) -> Recording:
        """A recording on a clock that may jitter, skip samples or be wholly uneven.

        Parameters
        ----------
        times
            Increasing seconds, from zero or later. The system is at `start` at time zero.
        noise, start, rng
            As for `sample`.

        Returns
        -------
        Recording
            With those times. Its `observed` has the samples themselves if they are not even.

        Examples
        --------
        >>> times = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.08, 400))
        >>> ks.datasets.Oscillators([0.8]).sample_at(times, noise=0.01)
        <Recording of 400 samples of 2 channels, dt=0.052, interpolated>
        """
        clock = check.real_array(times, "times", ndim=1)
        if len(clock) < 2 or clock[0] < 0 or np.diff(clock).min() <= 0:
            raise InvalidValueError(
                f"times must be two or more increasing seconds from zero on, got "
                f"{check.describe(times)}: sort them, and subtract the first"
            )
        path = np.union1d(0, clock)
        values = self._measured(
            lambda state, random: self.record_at(state, path, random)[len(path) - len(clock) :],
            len(clock),
            float(clock[-1]),
            noise=noise,
            start=start,
            rng=rng,
        )
        return Recording(values, times=clock, keep_glitches=True)

    def _measured(
        self,
        record: Callable[[FloatArray, np.random.Generator], FloatArray],
        samples: int,
        duration: float,
        *,
        noise: float,
        start: ArrayLike | None,
        rng: Seed,
    ) -> FloatArray:
        """What `record` makes of a first state and a generator, checked and with noise added."""
        noise, random = check.non_negative(noise, "noise"), check.generator(rng, "rng")
        state = self.draw_start(random) if start is None else self._given_start(start)
        with np.errstate(over="ignore", invalid="ignore"):
            recording = np.asarray(record(state, random), float)
        if np.shape(recording) != (samples, self.sizes[1]):
            raise InvalidValueError(
                f"{type(self).__name__}.record returned shape {np.shape(recording)}: it must give "
                f"{samples} samples of the {self.sizes[1]} channels that sizes declares"
            )
        if not np.isfinite(recording).all():
            raise InvalidValueError(
                f"{self!r} grows past floating point within duration={duration:g}: shorten it"
            )
        if noise:
            recording += random.normal(scale=noise, size=recording.shape)
        return recording

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, int]:
        """The dimension of the state, and the number of channels."""

    @abstractmethod
    def draw_start(self, random: np.random.Generator) -> FloatArray:
        """A typical state, for a recording that is given no `start`."""

    @abstractmethod
    def record(
        self, start: FloatArray, samples: int, dt: float, random: np.random.Generator
    ) -> FloatArray:
        """A new (samples, channels) array of the path from `start`, without measurement noise."""

    def record_at(
        self, start: FloatArray, times: FloatArray, random: np.random.Generator
    ) -> FloatArray:
        """As `record`, at increasing `times` of which the first is zero.

        By default it interpolates a path that is 32 times finer than their mean step.
        """
        steps = _REFINEMENT * (len(times) - 1)
        if steps * max(self.sizes) > MAX_VALUES:
            raise SizeLimitError(
                f"{len(times):,} times need more than {MAX_VALUES:,} numbers: record several "
                "shorter trials"
            )
        grid, step = np.linspace(0, times[-1], steps + 1, retstep=True)
        path = self.record(start, steps + 1, float(step), random)
        return np.column_stack([np.interp(times, grid, channel) for channel in np.transpose(path)])

    def _given_start(self, start: ArrayLike) -> FloatArray:
        state = check.real_array(start, "start", ndim=(0, 1)).reshape(-1)
        if len(state) != self.sizes[0]:
            raise InvalidValueError(
                f"start has {len(state)} entries, but the state of {self!r} has {self.sizes[0]}"
            )
        return state
