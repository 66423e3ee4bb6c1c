"""Diffusions on the line, whose transfer operators have real spectra."""

import math
from collections.abc import Callable
from typing import cast, final

import numpy as np
import scipy.linalg
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked
from koopspace._numba import compile_kernel, interpreting, worth_loading
from koopspace.datasets._linear import LinearSystem
from koopspace.datasets._simulator import Simulator
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.operators import Operator
from koopspace.typing import ComplexArray, FloatArray

MAX_STEPS = 10**10
"""The most integration steps in one recording of the double well: a few minutes."""

_SECONDS_PER_STEP = 2.5e-7  # in the interpreter
_CHUNK = 2**16

# A rise of this many kT is never climbed: its probability is 4e-18.
_OUT_OF_REACH = 40


@final
@frozen
class OrnsteinUhlenbeck(Simulator):
    """dx = −`rate` · x dt + `diffusion` · dW, simulated exactly. By default x has unit variance.

    The generator's eigenfunctions are Hermite polynomials. For several dimensions, use a
    `LinearSystem` with `diffusion`.

    Parameters
    ----------
    rate
        In 1/s.
    diffusion
        The strength of the noise, per √s.

    Examples
    --------
    >>> ks.datasets.OrnsteinUhlenbeck(2).eigenvalues(3).real
    array([-2., -4., -6.])
    """

    rate: float = field(default=1.0, validator=checked(check.positive))
    diffusion: float = field(default=math.sqrt(2), kw_only=True, validator=checked(check.positive))

    def eigenvalues(self, count: int = 4) -> ComplexArray:
        """The `count` slowest eigenvalues besides the constant's 0: −rate, −2 rate, …, in 1/s."""
        return (-self.rate * np.arange(1, check.count(count, "count") + 1)).astype(complex)

    def operator(self, *, dt: float) -> Operator:
        """The true operator on the one linear observable, x."""
        return self._system.operator(dt=dt)

    @property
    def _system(self) -> LinearSystem:
        return LinearSystem([[-self.rate]], diffusion=self.diffusion)

    @property
    def sizes(self) -> tuple[int, int]:
        """The dimension of the state, and the number of channels."""
        return 1, 1

    def draw_start(self, random: np.random.Generator) -> FloatArray:
        """A draw from the stationary normal distribution."""
        return self._system.draw_start(random)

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


@final
@frozen
class DoubleWell(Simulator):
    """Overdamped Langevin dynamics dx = −V′(x) dt + √2 dW, with V(x) = `barrier` · (x² − 1)².

    The `barrier` between the wells at ±1 is in units of kT, from 0.1 to 15. Hopping across it is
    the one slow process.

    Parameters
    ----------
    barrier
        The height of the barrier, in units of kT.

    Examples
    --------
    >>> ks.datasets.DoubleWell(3).eigenvalues(2).real.round(3)
    array([ -0.242, -10.485])
    """

    barrier: float = field(
        default=3.0,
        validator=checked(check.number_where(lambda b: 0.1 <= b <= 15, "between 0.1 and 15")),
    )

    def eigenvalues(self, count: int = 4) -> ComplexArray:
        """The `count` ≤ 20 slowest eigenvalues besides the constant's 0, in 1/s, to six digits."""
        if (count := check.count(count, "count")) > 20:
            raise InvalidValueError(f"count must be at most 20, got {count}")
        # The error of a grid is of second order in its spacing, so two grids cancel it.
        coarse, fine = (self._grid_eigenvalues(count, cells) for cells in (500, 1000))
        return ((4 * fine - coarse) / 3).astype(complex)

    def _grid_eigenvalues(self, count: int, cells: int) -> FloatArray:
        """Those of a reversible walk between cells, which has the exact stationary density."""
        points, spacing = np.linspace(-1, 1, cells + 1, retstep=True)
        reach = self._reach(2 * _OUT_OF_REACH)
        rise = np.diff(self._potential(reach * points))
        up, down = np.exp(-rise / 2), np.exp(rise / 2)
        # Acting on differences between cells removes the eigenvalue 0 and keeps the others.
        rates = scipy.linalg.eigvalsh_tridiagonal(
            up + down,
            -np.sqrt(down[:-1] * up[1:]),
            select="i",
            select_range=(0, count - 1),
            tol=1e-300,
        )
        return np.asarray(-rates / (reach * spacing) ** 2, float)

    def _potential(self, x: FloatArray) -> FloatArray:
        return self.barrier * (x * x - 1) ** 2

    def _reach(self, energy: float) -> float:
        """The x > 1 at which the potential is `energy`."""
        return math.sqrt(1 + math.sqrt(energy / self.barrier))

    @property
    def sizes(self) -> tuple[int, int]:
        """The dimension of the state, and the number of channels."""
        return 1, 1

    def draw_start(self, random: np.random.Generator) -> FloatArray:
        """A draw from the Boltzmann distribution."""
        points = self._reach(_OUT_OF_REACH) * np.linspace(-1, 1, 2001)
        mass = np.cumsum(np.exp(-self._potential(points)))
        return np.array([np.interp(random.random() * mass[-1], mass, points)])

    def record(
        self, start: FloatArray, samples: int, dt: float, random: np.random.Generator
    ) -> FloatArray:
        """The path by Heun's scheme, in steps that are short beside the fastest relaxation."""
        x = float(start[0])
        farthest = max(self._reach(_OUT_OF_REACH), abs(x))
        curvature = self.barrier * (12 * farthest * farthest - 4)  # the largest V″ on the way
        if (samples - 1) * dt * curvature * 4 > MAX_STEPS:
            raise SizeLimitError(
                f"a duration of {samples * dt:g} from start={x:g} needs more than {MAX_STEPS:,} "
                "integration steps: shorten it, or start nearer to the wells"
            )
        substeps = math.ceil(4 * dt * curvature)
        steps, h = (samples - 1) * substeps, dt / substeps
        advance: Callable[[FloatArray, float, float], None] = _interpreted_heun
        if worth_loading(steps * _SECONDS_PER_STEP):
            advance = compile_kernel(_heun, "float64[::1], float64, float64")
        recording, filled = np.full((samples, 1), x), 1
        for done in range(0, steps, _CHUNK):
            path = random.normal(scale=math.sqrt(2 * h), size=min(_CHUNK, steps - done))
            advance(path, x, 4 * self.barrier * h)
            x = float(path[-1])
            kept = path[filled * substeps - 1 - done :: substeps]
            recording[filled : filled + len(kept), 0] = kept
            filled += len(kept)
        return recording


def _heun(path: FloatArray, x: float, gain: float) -> None:
    """Heun's scheme, of weak order 2: replace each increment in `path` by the x it leads to."""
    for k in range(len(path)):
        drift = gain * x * (1 - x * x)
        guess = x + drift + path[k]
        x = guess + (gain * guess * (1 - guess * guess) - drift) / 2
        path[k] = x


def _interpreted_heun(path: FloatArray, x: float, gain: float) -> None:
    # Through a memoryview Python sees plain floats, which are faster than NumPy's.
    with interpreting():
        _heun(cast("FloatArray", path.data), x, gain)
