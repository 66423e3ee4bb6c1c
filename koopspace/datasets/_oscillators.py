"""Damped tones that travel across the channels."""

import math
from functools import cached_property
from typing import final

import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace import _checks as check
from koopspace._linalg import real_form
from koopspace.data import Recording
from koopspace.datasets._linear import LinearSystem
from koopspace.datasets._simulator import Simulator
from koopspace.errors import InvalidValueError
from koopspace.operators import Operator
from koopspace.spaces import FeatureMap
from koopspace.typing import Array, ArrayLike, ComplexArray, FloatArray, Seed


@final
@frozen(init=False)
class Oscillators(Simulator):
    """A sum of damped tones, each of which travels across the channels as a wave.

    With k tones, channel c records Σⱼ aⱼ exp(−γⱼ t) cos(2π fⱼ t + φⱼ − π c (j + ½) / k), where the
    phases φⱼ are random. A tone's shape depends on its position j in the list alone, so changing a
    frequency or a decay rate changes nothing else.

    Parameters
    ----------
    frequencies
        The fⱼ, in Hz.
    decay_rates, amplitudes
        The γⱼ in 1/s and the aⱼ: one number for all tones, or one for each.
    channels
        The default, two for each tone, is the fewest that show the whole state without delays.
    diffusion
        The strength of white noise that drives the tones, and so keeps damped ones ringing.

    Examples
    --------
    >>> tones = ks.datasets.Oscillators([0.5, 2], decay_rates=0.1)
    >>> tones.sample(5, dt=0.1).shape, tones.operator(dt=0.1).rank
    ((50, 4), 4)
    """

    frequencies: tuple[float, ...]
    decay_rates: tuple[float, ...]
    amplitudes: tuple[float, ...]
    channels: int
    diffusion: float

    def __init__(
        self,
        frequencies: ArrayLike,
        *,
        decay_rates: ArrayLike = 0.0,
        amplitudes: ArrayLike = 1.0,
        channels: int | None = None,
        diffusion: float = 0.0,
    ) -> None:
        tones = check.count(
            check.array(frequencies, "frequencies").size, "the number of frequencies"
        )
        self.__attrs_init__(
            _for_each_tone(frequencies, "frequencies", tones, check.positive),
            _for_each_tone(decay_rates, "decay_rates", tones, check.finite),
            _for_each_tone(amplitudes, "amplitudes", tones, check.positive),
            2 * tones if channels is None else check.count(channels, "channels"),
            check.non_negative(diffusion, "diffusion"),
        )

    def eigenvalues(self) -> ComplexArray:
        """−γⱼ ± 2πi fⱼ in 1/s, in the order of the tones."""
        return np.column_stack([self._poles, self._poles.conj()]).ravel()

    def operator(self, *, dt: float, features: FeatureMap | None = None) -> Operator:
        """The true operator on the channels or on linear `features`, as for a `LinearSystem`."""
        return self._system.operator(dt=dt, features=features)

    @property
    def _poles(self) -> ComplexArray:
        return np.asarray(1j * math.tau * np.array(self.frequencies) - self.decay_rates, complex)

    @cached_property
    def _system(self) -> LinearSystem:
        tones = len(self.frequencies)
        lags = np.outer(np.arange(self.channels), np.arange(tones) + 0.5) * (math.pi / tones)
        return LinearSystem(
            scipy.linalg.block_diag(*map(real_form, self._poles)),
            readout=_real_and_imaginary(np.exp(1j * lags) * self.amplitudes),
            diffusion=self.diffusion,
        )

    @property
    def sizes(self) -> tuple[int, int]:
        """The dimension of the state, and the number of channels."""
        return 2 * len(self.frequencies), self.channels

    def draw_start(self, random: np.random.Generator) -> FloatArray:
        """Random phases, or under `diffusion` a draw from the stationary distribution."""
        if self.diffusion:
            return self._system.draw_start(random)
        return _real_and_imaginary(np.exp(1j * random.uniform(0, math.tau, len(self.frequencies))))

    def record(
        self, start: FloatArray, samples: int, dt: float, random: np.random.Generator
    ) -> FloatArray:
        """The exact path."""
        return self._system.record(start, samples, dt, random)

    def record_at(
        self, start: FloatArray, times: FloatArray, random: np.random.Generator
    ) -> FloatArray:
        """The exact path at any `times`."""
        return self._system.record_at(start, times, random)

    def sample_forced(
        self,
        inputs: ArrayLike,
        *,
        dt: float,
        input_matrix: ArrayLike | None = None,
        noise: float = 0.0,
        start: ArrayLike | None = None,
        rng: Seed = 0,
    ) -> Recording:
        """The response to known `inputs`, as for a `LinearSystem`. Each tone has two states."""
        return self._system.sample_forced(
            inputs, dt=dt, input_matrix=input_matrix, noise=noise, start=start, rng=rng
        )


def _for_each_tone(
    value: ArrayLike, name: str, tones: int, valid: check.Check[float]
) -> tuple[float, ...]:
    numbers = check.real_array(value, name, ndim=(0, 1))
    if numbers.size not in {1, tones}:
        raise InvalidValueError(
            f"{name} has {numbers.size} entries for {tones} frequencies: give one, or one each"
        )
    return tuple(valid(number, name) for number in np.broadcast_to(numbers, tones))


def _real_and_imaginary(values: Array) -> FloatArray:
    """Each complex entry as two real ones, side by side."""
    return values.view(np.float64)
