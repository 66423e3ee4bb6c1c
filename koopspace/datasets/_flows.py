"""Nonlinear differential equations with an attractor."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked
from koopspace.datasets._simulator import Simulator
from koopspace.errors import InvalidValueError
from koopspace.typing import ComplexArray, FloatArray


class Flow(Simulator):
    """Base of the systems dx/dt = v(x), whose whole state is recorded.

    A custom one writes `sizes`, `velocity` and `draw_start`.

    Examples
    --------
    >>> class Logistic(ks.datasets.Flow):
    ...     sizes = 1, 1
    ...     def velocity(self, time, state):
    ...         return state * (1 - state)
    ...     def draw_start(self, random):
    ...         return random.uniform(size=1)
    >>> Logistic().sample(3, dt=1, start=0.5).ravel().round(4)
    array([0.5   , 0.7311, 0.8808])
    """

    __slots__ = ()

    @abstractmethod
    def velocity(self, time: float, state: FloatArray) -> Sequence[float]:
        """v(x) at one `state`, `time` seconds into the recording."""

    def record(
        self, start: FloatArray, samples: int, dt: float, random: np.random.Generator
    ) -> FloatArray:
        """The solution by LSODA, to about ten digits."""
        return self._integrate(start, dt * np.arange(samples, dtype=float))

    def record_at(
        self, start: FloatArray, times: FloatArray, random: np.random.Generator
    ) -> FloatArray:
        """The same solution at any `times`."""
        return self._integrate(start, times)

    def _integrate(self, start: FloatArray, times: FloatArray) -> FloatArray:
        from scipy.integrate import odeint

        # Given its first step, LSODA takes the same steps whatever `times` are, and interpolates.
        states, report = odeint(
            self.velocity,
            start,
            times,
            rtol=1e-10,
            atol=1e-12,
            h0=1e-6,
            mxstep=2**31 - 1,
            tfirst=True,
            full_output=True,
        )
        if len(times) > 1 and report["message"] != "Integration successful.":
            raise InvalidValueError(
                f"{self!r} cannot be integrated from start={start.tolist()}: start nearer to its "
                "attractor"
            )
        return states


@final
@frozen
class VanDerPol(Flow):
    """ẍ = `mu` (1 − x²) ẋ − x, recorded as (x, ẋ), with 0.01 ≤ `mu` ≤ 100.

    Recordings start at a random phase of the limit cycle.

    Parameters
    ----------
    mu
        The strength of the nonlinear damping.

    Examples
    --------
    >>> round(ks.datasets.VanDerPol(1).period, 4)
    6.6633
    """

    mu: float = field(
        default=1.0,
        validator=checked(check.number_where(lambda mu: 0.01 <= mu <= 100, "between 0.01 and 100")),
    )

    @property
    def period(self) -> float:
        """The period of the limit cycle in seconds, to eight digits."""
        return self._cycle[1]

    def eigenvalues(self, count: int = 4) -> ComplexArray:
        """The first `count` of iω, −iω, 2iω, −2iω, … in 1/s, where ω = 2π / `period`.

        They are the spectrum on the limit cycle, besides the constant's 0. Only odd multiples of ω
        appear in x and ẋ themselves.
        """
        index = np.arange(check.count(count, "count"))
        return np.asarray(1j * math.tau / self.period * (index // 2 + 1) * (-1) ** index, complex)

    @cached_property
    def _cycle(self) -> tuple[float, float]:
        """The amplitude and the period."""
        from scipy.integrate import solve_ivp
        from scipy.optimize import brentq

        def speed(time: float, state: FloatArray) -> float:
            return float(state[1]) if time else -1.0  # the start is not the turning point sought

        def half_turn(amplitude: float) -> tuple[float, float]:
            path = solve_ivp(
                self.velocity,
                (0, 1e3),
                [amplitude, 0],
                "LSODA",
                events=speed,
                rtol=1e-12,
                atol=1e-14,
            )
            return -float(path.y[0, -1]), float(path.t[-1])

        vars(speed)["terminal"] = True
        # The cycle is symmetric: half a turn takes (a, 0) to (−a, 0).
        amplitude = brentq(lambda a: half_turn(a)[0] - a, 1.9, 2.1, xtol=1e-10)
        return amplitude, 2 * half_turn(amplitude)[1]

    @property
    def sizes(self) -> tuple[int, int]:
        """The dimension of the state, and the number of channels."""
        return 2, 2

    def velocity(self, time: float, state: FloatArray) -> Sequence[float]:
        """(ẋ, ẍ)."""
        x, speed = state.tolist()
        return speed, self.mu * (1 - x * x) * speed - x

    def draw_start(self, random: np.random.Generator) -> FloatArray:
        """A point of the limit cycle."""
        amplitude, period = self._cycle
        times = np.array([0, random.uniform(0, period)])
        return self._integrate(np.array([amplitude, 0]), times)[1, :]


@final
@frozen(kw_only=True)
class Lorenz(Flow):
    """ẋ = σ (y − x), ẏ = x (ρ − z) − y, ż = x y − β z (Lorenz, 1963).

    Recordings start on the attractor. It is chaotic at the defaults, with no known spectrum.

    Parameters
    ----------
    sigma, rho, beta
        σ, ρ and β, all positive.

    Examples
    --------
    >>> ks.datasets.Lorenz().sample(2, dt=0.01).shape
    (200, 3)
    """

    sigma: float = field(default=10.0, validator=checked(check.positive))
    rho: float = field(default=28.0, validator=checked(check.positive))
    beta: float = field(default=8 / 3, validator=checked(check.positive))

    @property
    def sizes(self) -> tuple[int, int]:
        """The dimension of the state, and the number of channels."""
        return 3, 3

    def velocity(self, time: float, state: FloatArray) -> Sequence[float]:
        """(ẋ, ẏ, ż)."""
        x, y, z = state.tolist()
        return self.sigma * (y - x), x * (self.rho - z) - y, x * y - self.beta * z

    def draw_start(self, random: np.random.Generator) -> FloatArray:
        """A point of the attractor."""
        # Twenty seconds forget the start: errors grow by e¹⁸ in that time at the defaults.
        return self._integrate(random.normal(size=3), np.array([0.0, 20.0]))[1, :]
