"""One eigenvalue with its projector and Jordan part."""

import cmath
import math
from typing import TypeVar, cast, final

import numpy as np
from attrs import evolve, frozen

from koopspace import _checks as check
from koopspace._arrays import is_tensor, namespace
from koopspace._frozen import HoldsArrays
from koopspace.errors import InvalidValueError
from koopspace.spaces import Factors, Space, Vectors
from koopspace.spectra._columns import NO_COLUMNS, AtomColumns
from koopspace.spectra._eigenvectors import dual_basis, paired_vectors
from koopspace.spectra._fitted import FittedValues
from koopspace.spectra._jordan import jordan_blocks
from koopspace.typing import Array, ArrayLike, FloatArray

Rate = TypeVar("Rate", float, FloatArray)


def in_hertz(angular_frequency: Rate) -> Rate:
    """Convert rad/s to Hz."""
    return angular_frequency / math.tau


def damping_ratio(eigenvalues: ArrayLike) -> FloatArray:
    """ζ = −Re λ / |λ| for each generator eigenvalue, and 0 at λ = 0.

    Parameters
    ----------
    eigenvalues
        An array of any shape, in any unit of time.

    Returns
    -------
    FloatArray
        The same shape: 0 for an undamped mode, 1 for a pure decay, and negative for growth.

    Examples
    --------
    >>> ks.spectra.damping_ratio([-3 + 4j, -2, 0, 5j])
    array([0.6, 1. , 0. , 0. ])
    """
    values = cast(
        "Array", eigenvalues if is_tensor(eigenvalues) else np.asarray(eigenvalues, complex)
    )
    sizes = namespace(values).abs(values)
    return cast("FloatArray", (0 - values.real) / (sizes + (sizes == 0)))  # 0 − 0 is never −0


@final
@frozen(eq=False, repr=False)
class SpectralAtom(HoldsArrays, FittedValues):
    """One distinct eigenvalue λ of a generator, which acts on its modes as λP + N.

    Atoms come from `operator.spectrum().atoms` or from `from_vectors`.

    Attributes
    ----------
    eigenvalue
        λ, in 1/s.
    right, left
        F and G with P = F Gᴴ and Gᴴ F = I. The right vectors are orthonormal.
    nilpotent_core
        The (m, m) matrix n with N = F n Gᴴ, in 1/s.
    jordan_blocks
        Block sizes, largest first: `(1,)` is simple, `(1, 1)` repeated and `(3, 1)` defective.
    columns
        Further values, by name: see `SpectralMeasure.with_columns`.
    dt
        The sampling step of its system in seconds, or None if that has none.

    Examples
    --------
    >>> (atom,) = ks.Operator.from_ode([[-2, 1], [0, -2]], dt=0.1).spectrum().atoms
    >>> atom.decay_rate, atom.jordan_blocks
    (2.0, (2,))
    """

    eigenvalue: complex
    right: Vectors
    left: Vectors
    nilpotent_core: Array
    jordan_blocks: tuple[int, ...]
    columns: AtomColumns = NO_COLUMNS
    dt: float | None = None

    @staticmethod
    def from_vectors(
        eigenvalue: complex,
        *,
        right: ArrayLike | Vectors,
        left: ArrayLike | Vectors,
        nilpotent: ArrayLike | None = None,
        space: Space | None = None,
    ) -> "SpectralAtom":
        """The atom whose right and left invariant subspaces these columns span, in any scaling.

        Parameters
        ----------
        eigenvalue
            λ, in 1/s.
        right, left
            (dim, m) arrays, or `Vectors`.
        nilpotent
            The (m, m) matrix of N in the basis `right`, in 1/s. The default is zero. It need only
            be trace-free, as it is in an atom that `tolerance=` has merged.
        space
            Where the vectors live. The default is Euclidean.

        Returns
        -------
        SpectralAtom
            With orthonormal right vectors, and left ones biorthogonal to them.

        Examples
        --------
        >>> ks.SpectralAtom.from_vectors(-1, right=[2, 0], left=[1, 1]).projector.to_matrix() + 0
        array([[1., 1.],
               [0., 0.]])
        """
        value = complex(check.array(eigenvalue, "eigenvalue", ndim=0))
        columns, duals = paired_vectors(right, left, space)
        size = check.count(len(columns), "the number of columns of right")
        core = np.zeros((size, size)) if nilpotent is None else check.array(nilpotent, "nilpotent")
        error = 1e4 * check.precision(core if nilpotent is None else nilpotent)
        norm = float(np.linalg.norm(core))
        if core.shape != (size, size) or abs(np.trace(core)) > error * norm:
            raise InvalidValueError(
                f"nilpotent must be a {size} × {size} matrix with zero trace, got "
                f"{check.describe(core.tolist())}: leave the eigenvalue out of it"
            )
        basis, dual, coordinates = dual_basis(columns, duals, value)
        return SpectralAtom(
            value,
            basis,
            dual,
            in_basis(core, coordinates),
            jordan_blocks(core, noise=error * norm) if core.any() else (1,) * size,
        )

    def __repr__(self) -> str:
        return (
            f"<SpectralAtom at {self.frequency + 0:.4g} Hz, "
            f"decay rate {self.decay_rate + 0:.4g}/s, blocks {self.jordan_blocks}>"
        )

    @property
    def space(self) -> Space:
        """The space that the projector acts on."""
        return self.right.space

    @property
    def frequency(self) -> float:
        """Im λ / 2π, in Hz."""
        return in_hertz(self.eigenvalue.imag)

    @property
    def decay_rate(self) -> float:
        """−Re λ, in 1/s."""
        return -self.eigenvalue.real

    @property
    def damping_ratio(self) -> float:
        """−Re λ / |λ|, and 0 at λ = 0."""
        return float(damping_ratio(self.eigenvalue))

    @property
    def multiplier(self) -> complex:
        """ν = exp(λ dt)."""
        if self.dt is None:
            raise no_step()
        return cmath.exp(self.eigenvalue * self.dt)

    def column(self, name: str) -> Array:
        """`columns[name]`."""
        return self.columns[name]

    @property
    def multiplicity(self) -> int:
        """The rank of the projector."""
        return len(self.right)

    @property
    def projector(self) -> Factors:
        """The spectral projector P."""
        return Factors(self.right, np.eye(self.multiplicity), self.left)

    @property
    def nilpotent(self) -> Factors:
        """The nilpotent part N, in 1/s."""
        return Factors(self.right, self.nilpotent_core, self.left)

    @property
    def condition_number(self) -> float:
        """‖P‖₂, the factor by which a small change in the operator can move the eigenvalue."""
        return float(self.projector.singular_values()[0])

    def conjugate(self) -> "SpectralAtom":
        """The atom with the complex conjugates of λ, P and N."""
        return evolve(
            self,
            eigenvalue=self.eigenvalue.conjugate(),
            right=self.right.conj(),
            left=self.left.conj(),
            nilpotent_core=self.nilpotent_core.conj(),
            columns=self.columns.mapped("sensor_shape", np.conj),
        )


def no_step() -> InvalidValueError:
    """The error for reading the step of atoms that have none."""
    return InvalidValueError(
        "these atoms have no dt, and so no multiplier: build their measure with dt="
    )


def in_basis(matrix: Array, coordinates: Array) -> Array:
    """R · matrix · R⁻¹: a map on the vectors Q R, rewritten as a map on Q."""
    return np.linalg.solve(coordinates.T, (coordinates @ matrix).T).T
