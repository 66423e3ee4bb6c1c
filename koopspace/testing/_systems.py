"""Systems that are built from their answers, and whose `repr` rebuilds them."""

import math
from functools import cached_property
from typing import final

import attrs
import numpy as np
import scipy.linalg
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked
from koopspace._frozen import read_only
from koopspace.errors import InvalidValueError
from koopspace.kernels import GaussianKernel
from koopspace.operators import Operator
from koopspace.spaces import CoordinateSpace, KernelSpace, Vectors
from koopspace.spectra import SpectralAtom, SpectralMeasure
from koopspace.testing._fitted_values import fitted_values
from koopspace.typing import Array


def seed_number(value: object, name: str) -> int:
    """A seed that can be printed: an integer that is not negative."""
    return check.count(value, name, minimum=0)


def gaussian(rng: np.random.Generator, *shape: int, real: bool) -> Array:
    """Independent normal entries."""
    values = rng.standard_normal(shape)
    return values if real else values + 1j * rng.standard_normal(shape)


def conditioned(dim: int, condition: float, *, seed: int, real: bool) -> Array:
    """A matrix with this condition number. Seed 0 gives the identity, for examples to shrink to."""
    if not seed:
        return np.eye(dim)
    outer, inner = np.linalg.qr(gaussian(np.random.default_rng(seed), 2, dim, dim, real=real)).Q
    matrix: Array = (outer * condition ** np.linspace(0, 1, dim)) @ inner
    return matrix


class ShortRepr:
    """Prints as a call that leaves out the default arguments."""

    __slots__ = ()

    def __repr__(self) -> str:
        fields: tuple[attrs.Attribute[object], ...] = getattr(self, "__attrs_attrs__", ())
        shown = [
            f"{f'{entry.name}=' * entry.kw_only}{value!r}"
            for entry in fields
            if (value := getattr(self, entry.name)) != entry.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


def _complex(value: object, name: str) -> complex:
    return complex(check.array(value, name, ndim=0)) + 0  # adding 0 turns −0.0 into 0.0


def _block_sizes(value: object, name: str) -> tuple[int, ...]:
    if not isinstance(value, tuple | list) or not value:
        raise InvalidValueError(f"{name} must be sizes such as (2, 1), got {check.describe(value)}")
    return tuple(sorted((check.count(size, name) for size in value), reverse=True))


@final
@frozen(repr=False)
class Mode(ShortRepr):
    """One eigenvalue of a `KnownSystem`.

    Parameters
    ----------
    eigenvalue
        λ, in 1/s.
    blocks
        The sizes of its Jordan blocks.
    coupling
        The entries above the diagonal of each block, in 1/s.
    negative
        Whether the multiplier is −exp(λ dt), for a real λ. The mode then changes sign at each step,
        and its atom has the eigenvalue λ + iπ / dt.

    Examples
    --------
    >>> from koopspace import testing as kt
    >>> kt.KnownSystem([kt.Mode(-1, blocks=(2,))], dim=2, dt=0.1).generator + 0
    array([[-1.,  1.],
           [ 0., -1.]])
    """

    eigenvalue: complex = field(validator=checked(_complex))
    blocks: tuple[int, ...] = field(default=(1,), kw_only=True, validator=checked(_block_sizes))
    coupling: float = field(default=1.0, kw_only=True, validator=checked(check.positive))
    negative: bool = field(default=False, kw_only=True, validator=checked(check.flag))

    def __attrs_post_init__(self) -> None:
        if self.negative and self.eigenvalue.imag:
            raise InvalidValueError(
                f"negative=True needs a real eigenvalue, got {self.eigenvalue}: drop one of the two"
            )

    @property
    def _nilpotent(self) -> Array:
        chained = np.ones(sum(self.blocks))
        chained[np.cumsum(self.blocks) - 1] = 0
        return np.diag(self.coupling * chained[:-1], 1)


_modes = check.list_of(check.instance(Mode, "Mode(-0.5 + 2j)"), "Mode")


@final
@frozen(repr=False)
class KnownSystem(ShortRepr):
    """The operator S exp(J dt) S⁻¹, given by its Jordan form J and a basis S.

    Parameters
    ----------
    modes
        The distinct eigenvalues. In a real system, one that is not real brings its conjugate.
    dim
        The dimension. The directions that `modes` leave over have multiplier zero.
    dt
        The sampling step, in seconds.
    real
        Whether the operator is real.
    basis, condition
        The seed of S and its condition number. Seed 0 is the identity.
    turn
        Replaces S by exp(turn · K) S for a fixed K of norm 1, which moves every shape smoothly.
    kernel
        Whether `operator` and `spectrum` are in the space of `GaussianKernel(1.0)`. The matrices
        then refer to an orthonormal basis of expansions on `dim` points, which `basis` chooses.
    fitted
        Whether the atoms carry made-up values of the kinds that a fit gives them: `amplitude`,
        `standard_error`, `sensor_shape`, `coupling`, `value_quantiles` and `shear`.

    Examples
    --------
    >>> from koopspace import testing as kt
    >>> truth = kt.KnownSystem([kt.Mode(-0.5 + 2j)], dim=3, dt=0.1, basis=1, condition=5)
    >>> truth.rank, ks.SGOT()(truth.operator, truth.spectrum) < 1e-9
    (2, True)
    """

    modes: tuple[Mode, ...] = field(validator=checked(_modes))
    dim: int = field(kw_only=True, validator=checked(check.count))
    dt: float = field(kw_only=True, validator=checked(check.positive))
    real: bool = field(default=True, kw_only=True, validator=checked(check.flag))
    basis: int = field(default=0, kw_only=True, validator=checked(seed_number))
    condition: float = field(default=1.0, kw_only=True, validator=checked(check.at_least_one))
    turn: float = field(default=0.0, kw_only=True, validator=checked(check.finite))
    kernel: bool = field(default=False, kw_only=True, validator=checked(check.flag))
    fitted: bool = field(default=False, kw_only=True, validator=checked(check.flag))

    def __attrs_post_init__(self) -> None:
        if self.rank > self.dim:
            raise InvalidValueError(f"modes need {self.rank} dimensions, but dim is {self.dim}")
        values = list(map(self._eigenvalue, self._all_modes))
        if len(set(values)) < len(values):
            raise InvalidValueError(
                f"modes repeat an eigenvalue in {values}: give it once, with blocks=(1, 1). "
                "A real system adds the conjugates itself"
            )

    @property
    def rank(self) -> int:
        """The sum of the multiplicities."""
        return sum(sum(mode.blocks) for mode in self._all_modes)

    @property
    def alternates(self) -> bool:
        """Whether a multiplier is negative, so that the spectrum depends on `dt`."""
        return any(mode.negative for mode in self.modes)

    @cached_property
    def generator(self) -> Array:
        """S J S⁻¹ as a dense matrix, which is zero on the directions without a mode."""
        right, core, left = self._factors
        if self.alternates:
            core = core + np.diag(1j * math.pi / self.dt * (self._signs < 0))
        return read_only(right @ core @ left.conj().T)

    @cached_property
    def matrix(self) -> Array:
        """One step T as a dense matrix. The state moves by its transpose."""
        return read_only(self._stepped @ self._factors[2].conj().T)

    @cached_property
    def operator(self) -> Operator:
        """T, from a matrix or from factors, so that its `spectrum()` has to be computed."""
        if self.rank == self.dim:
            return self.operator_of(self.matrix, dt=self.dt)
        right, left = self._vectors(self._stepped), self._vectors(self._factors[2])
        return self._with_values(Operator.from_factors(right, left, dt=self.dt))

    @cached_property
    def spectrum(self) -> SpectralMeasure:
        """The true spectrum, in the order of `modes`. No eigensolver plays a part in it."""
        atoms = [
            SpectralAtom.from_vectors(
                value, right=self._vectors(right), left=self._vectors(left), nilpotent=nilpotent
            )
            for value, right, left, nilpotent in self._parts
        ]
        measure = SpectralMeasure.from_atoms(atoms, dt=self.dt)
        return measure.with_columns(**self._values) if self.fitted else measure

    def state(self, amplitudes: Array) -> Array:
        """The state that has these `rank` coordinates in the Jordan basis, scaled to norm 1."""
        duals = self._factors[2]
        return np.asarray(amplitudes @ (duals / np.linalg.norm(duals, 2)).conj().T)

    def operator_of(self, matrix: Array, *, dt: float) -> Operator:
        """The operator of a `matrix` similar to T, in T's space and with its fitted values."""
        if not self.kernel:
            return self._with_values(Operator.from_matrix(matrix, dt=dt))
        right, left = self._vectors(matrix), self._vectors(np.eye(self.dim))
        return self._with_values(Operator.from_factors(right, left, dt=dt))

    def moved(
        self, *, decay: float = 0, frequency: float = 0, turn: float = 0, coupling: float = 0
    ) -> "KnownSystem":
        """A neighbour with the same structure, on a straight line in each argument.

        `decay` is added to every decay rate and `turn` to `turn`. Frequencies are multiplied by
        1 + `frequency`, and Jordan parts by 1 + `coupling`.
        """
        modes = tuple(
            attrs.evolve(
                mode,
                eigenvalue=complex(
                    mode.eigenvalue.real - decay, mode.eigenvalue.imag * (1 + frequency)
                ),
                coupling=mode.coupling * (1 + coupling * (mode.blocks[0] > 1)),
            )
            for mode in self.modes
        )
        return attrs.evolve(self, modes=modes, turn=self.turn + turn)

    def _eigenvalue(self, mode: Mode) -> complex:
        return mode.eigenvalue + 1j * math.pi / self.dt * mode.negative

    def _vectors(self, coordinates: Array) -> Vectors:
        """The vectors that have these coordinates in an orthonormal basis."""
        if not self.kernel:
            return CoordinateSpace(self.dim).vectors(coordinates)
        kernel, jitter = (
            GaussianKernel(1.0),
            np.random.default_rng(self.basis).random((self.dim, 1)),
        )
        points = 2 * np.arange(self.dim)[:, None] + jitter
        root = np.linalg.cholesky(kernel(points, points))
        return KernelSpace(kernel).vectors(np.linalg.solve(root.T, coordinates), points)

    @cached_property
    def _values(self) -> dict[str, Array]:
        return fitted_values(
            np.array([part[0] for part in self._parts]),
            np.array([part[2][:, 0].conj() for part in self._parts]),
            seed=self.basis,
            turn=self.turn,
            dt=self.dt,
        )

    def _with_values(self, operator: Operator) -> Operator:
        """`operator`, whose atoms have the values of the true ones with the same multipliers."""
        if not self.fitted:
            return operator
        found = np.exp(operator.spectrum().eigenvalues * operator.dt)
        rows = np.abs(found[:, None] - np.exp(self.spectrum.eigenvalues * self.dt)).argmin(axis=1)
        columns = {name: values[rows] for name, values in self._values.items()}
        columns["standard_error"] *= self.dt / operator.dt
        return operator.with_columns(**columns)

    @property
    def _signs(self) -> Array:
        """For each column of J, −1 if its multiplier is negative and otherwise 1."""
        sizes = [sum(mode.blocks) * (1 + self._is_pair(mode)) for mode in self.modes]
        return np.repeat([-1.0 if mode.negative else 1.0 for mode in self.modes], sizes)

    @property
    def _stepped(self) -> Array:
        """T applied to the used columns of S."""
        right, core, _ = self._factors
        return np.asarray(right @ scipy.linalg.expm(core * self.dt) * self._signs)

    def _is_pair(self, mode: Mode) -> bool:
        return self.real and mode.eigenvalue.imag != 0

    @property
    def _all_modes(self) -> list[Mode]:
        pairs = filter(self._is_pair, self.modes)
        return [*self.modes, *(attrs.evolve(m, eigenvalue=m.eigenvalue.conjugate()) for m in pairs)]

    @cached_property
    def _factors(self) -> tuple[Array, Array, Array]:
        """The used columns of S, J (in its real form if the system is real), and those of S⁻ᴴ."""
        basis = conditioned(self.dim, self.condition, seed=self.basis, real=self.real)
        if self.turn:
            direction = gaussian(np.random.default_rng(0), self.dim, self.dim, real=self.real)
            basis = scipy.linalg.expm(self.turn / np.linalg.norm(direction, 2) * direction) @ basis
        blocks = []
        for mode in self.modes:
            block = mode.eigenvalue * np.eye(sum(mode.blocks)) + mode._nilpotent
            if self._is_pair(mode):
                block = np.block([[block.real, block.imag], [-block.imag, block.real]])
            blocks.append(block.real if self.real else block)
        used = slice(self.rank)
        return (
            basis[:, used],
            scipy.linalg.block_diag(*blocks),
            np.linalg.inv(basis)[used].conj().T,
        )

    @cached_property
    def _parts(self) -> list[tuple[complex, Array, Array, Array]]:
        """λ, F, G and n for each atom, with P = F Gᴴ and N = F n Gᴴ."""
        right, _, left = self._factors
        parts, start = [], 0
        for mode in self.modes:
            size = sum(mode.blocks)
            f, g = right[:, start : start + size], left[:, start : start + size]
            start += size
            if self._is_pair(mode):
                f = (f + 1j * right[:, start : start + size]) / math.sqrt(2)
                g = (g + 1j * left[:, start : start + size]) / math.sqrt(2)
                start += size
            parts.append((self._eigenvalue(mode), f, g, mode._nilpotent))
            if self._is_pair(mode):
                parts.append((mode.eigenvalue.conjugate(), f.conj(), g.conj(), mode._nilpotent))
        return parts


check_system = check.instance(KnownSystem, "KnownSystem([Mode(-0.5 + 2j)], dim=2, dt=0.1)")
