"""What every simulated system offers."""

from abc import ABC, abstractmethod

import numpy as np

from koopspace import _checks as check
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.typing import ArrayLike, FloatArray, Seed

MAX_VALUES = 250_000_000
"""The most numbers in one recording: 2 GB."""


class Simulator(ABC):
    """A dynamical system in continuous time, which can be recorded at any rate.

    A custom one writes `sizes`, `draw_start` and `record`, and inherits `sample` with its checks
    and its measurement noise. For a differential equation, subclass `Flow`.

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
        noise, random = check.non_negative(noise, "noise"), check.generator(rng, "rng")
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
        state = self.draw_start(random) if start is None else self._given_start(start)
        samples = round(duration / dt)
        with np.errstate(over="ignore", invalid="ignore"):
            recording = np.asarray(self.record(state, samples, dt, random), float)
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

    def _given_start(self, start: ArrayLike) -> FloatArray:
        state = check.real_array(start, "start", ndim=(0, 1)).reshape(-1)
        if len(state) != self.sizes[0]:
            raise InvalidValueError(
                f"start has {len(state)} entries, but the state of {self!r} has {self.sizes[0]}"
            )
        return state
