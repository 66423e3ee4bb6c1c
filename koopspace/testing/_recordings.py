"""Recordings of known systems, and a strategy for them."""

import math
from functools import cache
from typing import Final, final

import attrs
import numpy as np
from attrs import field, frozen
from hypothesis import strategies as st

from koopspace import _checks as check
from koopspace._checks import checked, optional
from koopspace.operators import Operator
from koopspace.testing._strategies import (
    Structure,
    given_option,
    known_systems,
    seeds,
    smallest_dim,
)
from koopspace.testing._systems import (
    KnownSystem,
    Mode,
    ShortRepr,
    check_system,
    gaussian,
    seed_number,
)
from koopspace.typing import Array

_HIGHEST: Final = 0.9  # of the Nyquist frequency


@final
@frozen(repr=False)
class KnownRecording(ShortRepr):
    """A recording of x[k+1] = Tᵀ x[k] + noise · √dt · ξ[k], with its true operator T.

    Parameters
    ----------
    truth
        The system.
    samples
        The length of the recording.
    noise
        Process noise: the size of the standard normal forcing ξ, per √s.
    sensor_noise
        White noise that is added to each channel afterwards, as a share of the signal's size.
    scale
        The unit of the data: it multiplies the signal and both kinds of noise.
    last_amplitude
        A factor on the initial amplitude of the last mode.
    seed
        Chooses the noise and the initial state, which gives every mode an amplitude from ½ to 1.

    Examples
    --------
    >>> from koopspace import testing as kt
    >>> truth = kt.KnownSystem([kt.Mode(-0.5 + 2j)], dim=2, dt=0.1)
    >>> kt.KnownRecording(truth, samples=50).trajectory.shape
    (50, 2)
    """

    truth: KnownSystem = field(validator=checked(check_system))
    samples: int = field(kw_only=True, validator=checked(check.count))
    noise: float = field(default=0.0, kw_only=True, validator=checked(check.non_negative))
    sensor_noise: float = field(default=0.0, kw_only=True, validator=checked(check.non_negative))
    scale: float = field(default=1.0, kw_only=True, validator=checked(check.positive))
    last_amplitude: float = field(default=1.0, kw_only=True, validator=checked(check.positive))
    seed: int = field(default=0, kw_only=True, validator=checked(seed_number))

    @property
    def dt(self) -> float:
        """The sampling step, in seconds."""
        return self.truth.dt

    @property
    def operator(self) -> Operator:
        """The true operator, on linear observables."""
        return self.truth.operator

    @property
    def is_clean(self) -> bool:
        """Whether there is no noise of either kind."""
        return not (self.noise or self.sensor_noise)

    @property
    def trajectory(self) -> Array:
        """The (samples, dim) recording, as a fresh array."""
        truth, rng = self.truth, np.random.default_rng(self.seed)
        amplitudes = rng.uniform(0.5, 1, truth.rank) * rng.choice([-1, 1], truth.rank)
        amplitudes[-attrs.evolve(truth, modes=truth.modes[-1:]).rank :] *= self.last_amplitude
        forcing = self.noise * math.sqrt(self.dt)
        states = forcing * gaussian(rng, self.samples, truth.dim, real=truth.real)
        states[0] = truth.state(amplitudes)
        # A prefix sum by doubling: after the round for `lag`, row k holds its last 2 · lag inputs.
        step, lag = truth.matrix, 1
        while lag < self.samples:
            states[lag:] = states[lag:] + states[:-lag] @ step
            step, lag = step @ step, 2 * lag
        if self.sensor_noise:
            errors = gaussian(rng, self.samples, truth.dim, real=truth.real)
            states += self.sensor_noise * np.linalg.norm(states) / np.linalg.norm(errors) * errors
        return self.scale * states


def highest_angular(dt: float, max_frequency: float | None) -> float:
    """The fastest oscillation to draw, in rad/s."""
    return min(_HIGHEST * math.pi / dt, math.tau * (max_frequency or math.inf))


def rounded(value: float) -> float:
    """`value` to four digits, which keeps a printed example short."""
    return float(f"{value:.4g}")


def linear_systems(
    *,
    dim: int | st.SearchStrategy[int] | None = None,
    rank: int | st.SearchStrategy[int] | None = None,
    real: bool | st.SearchStrategy[bool] | None = True,
    structure: Structure | st.SearchStrategy[Structure] | None = "simple",
    dt: float | st.SearchStrategy[float] | None = None,
    stable: bool = True,
    max_condition: float = 3.0,
    max_frequency: float | None = None,
    duration: float = 12.0,
    samples: int | st.SearchStrategy[int] | None = None,
    noise: float = 0.0,
    sensor_noise: float = 0.0,
    scale: float | st.SearchStrategy[float] = 1.0,
) -> st.SearchStrategy[KnownRecording]:
    """Recordings with their true operators.

    The defaults are such that one recording determines the operator well: `rank` is `dim`, which is
    2 to 4, and the rate is 10, 20 or 40 Hz. Simple modes last through much of the recording, and
    have distinct frequencies up to 0.9 of the Nyquist frequency. Without process noise, a recording
    shows only one Jordan block of a repeated eigenvalue.

    Parameters
    ----------
    dim, rank, real, structure, dt, stable, max_condition
        As in `known_systems`.
    max_frequency
        The highest frequency of a simple mode in Hz, where that is less.
    duration
        The length of each recording, in seconds.
    samples
        The length in samples instead: a value or a strategy.
    noise, sensor_noise, scale
        As in `KnownRecording`. `scale` may be a strategy.

    Returns
    -------
    SearchStrategy
        Of `KnownRecording`.

    Examples
    --------
    >>> from hypothesis import find
    >>> from koopspace import testing as kt
    >>> find(kt.linear_systems(dim=2, dt=0.1), lambda recording: True).trajectory.shape
    (120, 2)
    """
    duration, noise = check.positive(duration, "duration"), check.non_negative(noise, "noise")
    sensor_noise = check.non_negative(sensor_noise, "sensor_noise")
    max_frequency = optional(check.positive)(max_frequency, "max_frequency")
    least = smallest_dim(dim, rank, structure)
    dims = st.integers(max(2, least), max(4, least)) if dim is None else dim

    @cache
    def systems(size: int | None) -> st.SearchStrategy[KnownSystem]:
        return known_systems(
            dim=size,
            rank=size if rank is None else rank,
            real=real,
            structure=structure,
            dt=st.sampled_from([0.1, 0.05, 0.025]) if dt is None else dt,
            stable=stable,
            max_condition=max_condition,
        )

    sizes = given_option(dims, check.count, "dim")
    lengths = given_option(samples, check.count, "samples")
    units = given_option(scale, check.positive, "scale")
    systems(least)  # refuses bad options now, and not at the first draw

    @st.composite
    def recordings(draw: st.DrawFn) -> KnownRecording:
        truth = draw(systems(draw(sizes)))
        length = draw(lengths) or max(2, round(duration / truth.dt))
        if all(mode.blocks == (1,) for mode in truth.modes):
            highest = highest_angular(truth.dt, max_frequency)
            tones = _draw_tones(draw, truth, highest, length * truth.dt, stable=stable)
            truth = attrs.evolve(truth, modes=tones)
        return KnownRecording(
            truth,
            samples=length,
            noise=noise,
            sensor_noise=sensor_noise,
            scale=draw(units) or 1,
            seed=draw(seeds),
        )

    return recordings()


def _draw_tones(
    draw: st.DrawFn, like: KnownSystem, highest: float, duration: float, *, stable: bool
) -> tuple[Mode, ...]:
    """Simple modes at distinct frequencies: decays alone look too alike in a recording."""
    pairs, single = divmod(like.rank, 2) if like.real else (like.rank, 0)
    slots = max(9, pairs)
    # The offset keeps apart the squares of the multipliers too, which some methods go through.
    free = [rounded(highest * (slot + 0.4) / (slots - 0.6)) for slot in range(slots)]
    free += [] if like.real else [-angular for angular in free]
    angulars = [free.pop(draw(st.integers(0, len(free) - 1))) for _ in range(pairs)] + [0] * single
    decays = [rounded(x / duration) for x in [3, 1.5, 6] + ([] if stable else [-1.5])]
    # A mode that neither turns nor decays could not be told from an offset.
    kinds = [st.sampled_from(decays + [0] * (not stable and angular != 0)) for angular in angulars]
    return tuple(
        Mode(complex(-draw(kind), angular)) for kind, angular in zip(kinds, angulars, strict=True)
    )
