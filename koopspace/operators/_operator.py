"""The transfer operator of a dynamical system."""

import math
import numbers
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Final, final, overload

import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace import _checks as check
from koopspace._checks import ROUNDING
from koopspace._linalg import exponential, frobenius_norm, real_if_close
from koopspace._tables import Table, table_of
from koopspace.data import is_same_step
from koopspace.errors import EmptySpectrumError, InvalidValueError
from koopspace.operators import _arithmetic, _spectral
from koopspace.operators._basis import basis_change
from koopspace.operators._constructors import OperatorBase
from koopspace.operators._sparse import MatrixLike, leading_factors
from koopspace.spaces import Factors, Space, Vectors, direct_sum
from koopspace.spectra import (
    SpectralMeasure,
    as_vectors,
    conjugate_positions,
    decompose_biorthogonal,
    decompose_factors,
    paired_vectors,
)
from koopspace.typing import Array, ArrayLike

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator


@final
@frozen(eq=False, repr=False, kw_only=True)
class Operator(OperatorBase):
    """The transfer (Koopman) operator for a step of `dt` seconds: (T f)(x) = E f(next x).

    It is immutable and held in low-rank factors. Build one with an estimator or a `from_` method;
    each of those requires `dt=` and takes `space=`, which defaults to the Euclidean one. Only
    those methods set the last three attributes, which must agree with `factors`.

    Attributes
    ----------
    factors
        T itself.
    dt
        The length of the step, in seconds.
    precision
        The rounding unit of the data that T came from. It decides which eigenvalues are equal.
    is_biorthogonal
        Whether ⟨left, right⟩ = I in `factors`, as for a matrix, so that the core has T's spectrum.
    generator_core
        The generator in the same vectors, if T was built from one.
    given_spectrum
        The spectrum, if T was built from one or its atoms carry further values.

    Examples
    --------
    >>> spring = ks.Operator.from_ode([[0, 1], [-4, -0.2]], dt=0.1)
    >>> print(spring)
    Operator of rank 2, dt=0.1, on CoordinateSpace(2)
    frequency (Hz)  decay rate (1/s)  weight  Jordan blocks
            0.3179               0.1     0.5           (1,)
           -0.3179               0.1     0.5           (1,)
    >>> (spring @ spring).dt
    0.2
    """

    __array_ufunc__ = None

    @staticmethod
    def from_sparse(
        matrix: MatrixLike, *, rank: int, dt: float, space: Space | None = None
    ) -> "Operator":
        """From the `rank` slowest modes of a sparse matrix or `LinearOperator` T, found by ARPACK.

        As in `truncate`, the rank is raised where it would split a pair or a Jordan block.

        Parameters
        ----------
        matrix
            T: a SciPy sparse matrix, or a `LinearOperator` with `rmatvec`.
        rank
            The number of modes to keep.
        dt
            The length of the step, in seconds.
        space
            Where the operator acts. The default is Euclidean.

        Returns
        -------
        Operator
            T on its slowest modes.

        Examples
        --------
        >>> from scipy.sparse import diags
        >>> matrix = diags(0.9 ** np.arange(500))
        >>> round(ks.Operator.from_sparse(matrix, rank=2, dt=1).trace().real, 6)
        1.9
        """
        rank, dt = check.count(rank, "rank"), check.positive(dt, "dt")
        right, core, left, precision = leading_factors(matrix, rank)
        columns, duals = paired_vectors(right, left, space)
        return Operator._from_core(Factors(columns, core, duals), dt, precision).truncate(rank)

    def __repr__(self) -> str:
        return f"<Operator of rank {self.rank}, dt={self.dt:g}, on {self.space!r}>"

    @property
    def space(self) -> Space:
        """The space of observables that T acts on."""
        return self.factors.space

    @property
    def is_real(self) -> bool:
        """Whether T takes real observables to real ones."""
        return self.factors.is_real

    @cached_property
    def rank(self) -> int:
        """The dimension of the range, within rounding."""
        if self.generator_core is not None:
            return len(self.generator_core)
        values = self.svd.core.diagonal().real
        return int(np.count_nonzero(values > self.precision * values.max(initial=0)))

    @cached_property
    def svd(self) -> Factors:
        """T between orthonormal vectors, with its singular values above rounding as the core."""
        return self.factors.compressed(relative_floor=ROUNDING)

    def to_matrix(self) -> Array:
        """The matrix that acts on coefficient vectors. It refuses dimensions above 10,000."""
        return self.factors.to_matrix()

    def as_linear_operator(self) -> "LinearOperator[np.inexact]":
        """`to_matrix()` as a SciPy `LinearOperator`, at any dimension."""
        from scipy.sparse.linalg import aslinearoperator

        right, left = self.factors.coefficients()
        return aslinearoperator(right) @ aslinearoperator(left.conj().T)

    def spectrum(self, *, tolerance: float | None = None) -> SpectralMeasure:
        """The measure with one atom for each distinct non-zero multiplier. The default is cached.

        Parameters
        ----------
        tolerance
            In 1/s. Eigenvalues that noise has split by less than this are merged too.

        Returns
        -------
        SpectralMeasure
            Its atoms are weighted by multiplicity, unless `from_spectrum` was given weights.

        Examples
        --------
        >>> operator = ks.Operator.from_ode(np.diag([-1, -1.01, -3]), dt=0.1)
        >>> operator.spectrum(tolerance=0.1).multiplicities
        array([2, 1])
        """
        if tolerance is None:
            return self._spectrum
        return self._decompose(check.non_negative(tolerance, "tolerance"))

    def with_columns(self, **columns: ArrayLike) -> "Operator":
        """The same operator, with further values on its atoms: `SpectralMeasure.with_columns`."""
        return self._changed(given_spectrum=self.spectrum().with_columns(**columns))

    def __matmul__(self, other: "Operator") -> "Operator":
        """The product of the two operators, which spans both their steps."""
        if not isinstance(other, Operator):
            return NotImplemented
        return self._combined(_arithmetic.product, other, self.dt + other.dt)

    def __pow__(self, steps: int) -> "Operator":
        """The operator for `steps` steps, at least one."""
        if not isinstance(steps, numbers.Integral):
            return NotImplemented
        power = self
        for bit in f"{check.count(steps, 'the exponent'):b}"[1:]:
            power = power @ power @ self if bit == "1" else power @ power
        return power._changed(dt=check.positive(int(steps) * self.dt, "dt"))

    def __add__(self, other: "Operator") -> "Operator":
        """The sum, recompressed to its numerical rank."""
        if not isinstance(other, Operator):
            return NotImplemented
        self._require_same_step(other)
        return self._combined(_arithmetic.total, other, self.dt)

    def __sub__(self, other: "Operator") -> "Operator":
        return self + -other if isinstance(other, Operator) else NotImplemented

    def __neg__(self) -> "Operator":
        return self * -1

    def __mul__(self, factor: complex) -> "Operator":
        if not isinstance(factor, numbers.Complex):
            return NotImplemented
        with np.errstate(over="ignore"):
            core = _arithmetic.require_finite(check.array(factor, "the factor") * self.factors.core)
        scaled = self.factors.with_core(core)
        return self._changed(factors=scaled, generator_core=None, given_spectrum=None)

    def __rmul__(self, factor: complex) -> "Operator":
        return self.__mul__(factor)

    def __truediv__(self, divisor: complex) -> "Operator":
        if not isinstance(divisor, numbers.Complex):
            return NotImplemented
        if divisor == 0:
            raise InvalidValueError("the divisor must not be zero")
        return self * (1 / complex(divisor))

    def adjoint(self) -> "Operator":
        """The adjoint in the space's inner product, which moves densities forward."""
        generator = None if self.generator_core is None else self.generator_core.conj().T
        is_complex = generator is not None and generator.dtype.kind == "c"
        if (self.given_spectrum is not None and self.is_biorthogonal) or (
            is_complex and _spectral.at_nyquist(self.spectrum(), self.dt).any()
        ):
            return self._with_spectrum(_spectral.adjoint_measure(self.spectrum(), self.dt), self.dt)
        return self._changed(
            factors=self.factors.adjoint(), generator_core=generator, given_spectrum=None
        )

    def resample(self, dt: float) -> "Operator":
        """The same system over a step of `dt` seconds. The generator's spectrum is kept."""
        dt = check.positive(dt, "dt")
        if self.generator_core is None or self.given_spectrum is not None:
            return self._with_spectrum(self.spectrum(), dt)
        step = exponential(self.generator_core, dt)
        return self._changed(factors=self.factors.with_core(step), dt=dt)

    def change_basis(self, basis: ArrayLike) -> "Operator":
        """S⁻¹ T S, on the space whose basis is the columns of S and whose gram is Sᴴ · gram · S.

        Distances are unchanged when both operators take the same S. A vector stands for a
        diagonal S.
        """
        move_right, move_left = basis_change(self.space, basis)
        factors, given = self.factors, self.given_spectrum
        if given is not None:
            atoms = given.table.with_vectors(move_right(given.right), move_left(given.left))
            given = SpectralMeasure.from_table(atoms, weights=given.masses, dt=given.dt)
        moved = Factors(move_right(factors.right), factors.core, move_left(factors.left))
        return self._changed(factors=moved, given_spectrum=given)

    def direct_sum(self, other: "Operator") -> "Operator":
        """Both systems side by side, on the direct sum of their spaces."""
        check_operator(other, "other")
        self._require_same_step(other)
        generator = None
        if self.generator_core is not None and other.generator_core is not None:
            generator = scipy.linalg.block_diag(self.generator_core, other.generator_core)
        return self._changed(
            factors=direct_sum(self.factors, other.factors),
            given_spectrum=None,
            precision=max(self.precision, other.precision),
            is_biorthogonal=self.is_biorthogonal and other.is_biorthogonal,
            generator_core=generator,
        )

    def truncate(self, rank: int) -> "Operator":
        """The `rank` slowest modes, and any more that complete a conjugate pair or an atom."""
        rank, measure = check.count(rank, "rank"), self.spectrum()
        order = np.argsort(measure.decay_rates, kind="stable")
        before = np.cumsum(measure.multiplicities[order]) - measure.multiplicities[order]
        chosen = order[before < rank]
        conjugates = conjugate_positions(measure.eigenvalues, self.precision)[chosen]
        kept = np.isin(np.arange(len(measure)), [chosen, conjugates])
        return self._with_spectrum(measure.select(kept), self.dt)

    def band(self, low: float, high: float = math.inf) -> "Operator":
        """The modes whose frequency, of either sign, is from `low` to `high` Hz inclusive."""
        low = check.non_negative(low, "low")
        if not (isinstance(high, float) and high == math.inf):
            high = check.non_negative(high, "high")
        measure = self.spectrum()
        kept = measure.in_band(low, high)
        if not kept.any():
            raise EmptySpectrumError(
                f"no mode lies between low={low:g} and high={high:g} Hz: the frequencies are "
                f"{check.describe(np.unique(np.abs(measure.frequencies).round(6)).tolist())}"
            )
        return self._with_spectrum(measure.select(kept), self.dt)

    @overload
    def apply(self, observables: Vectors) -> Vectors: ...
    @overload
    def apply(self, observables: ArrayLike) -> Array: ...
    def apply(self, observables: ArrayLike | Vectors) -> Array | Vectors:
        """T f, for `Vectors` or for coefficients of shape (dim,) or (dim, n)."""
        return _act(self.factors, observables)

    @overload
    def propagate(self, observables: Vectors, time: float) -> Vectors: ...
    @overload
    def propagate(self, observables: ArrayLike, time: float) -> Array: ...
    def propagate(self, observables: ArrayLike | Vectors, time: float) -> Array | Vectors:
        """Σ exp(λ t) exp(N t) P f: the observables after any `time` t, in seconds.

        The part of f outside the modes has multiplier zero, and is dropped even at t = 0.
        """
        generator = self._generator
        step = exponential(generator.core, check.finite(time, "time"))
        return _act(generator.with_core(real_if_close(step)), observables)

    def inner(self, other: "Operator") -> complex:
        """The Hilbert–Schmidt inner product tr(selfᴴ · other)."""
        check_operator(other, "other")
        return self.factors.inner(other.factors)

    def norm(self) -> float:
        """The Hilbert–Schmidt norm."""
        return frobenius_norm(self.factors.orthonormalized().core)

    def operator_norm(self) -> float:
        """The largest singular value."""
        return float(self.svd.core.real.max(initial=0))

    def trace(self) -> complex:
        """The sum of the multipliers."""
        return self.factors.trace()

    @cached_property
    def _spectrum(self) -> SpectralMeasure:
        return self._decompose(None) if self.given_spectrum is None else self.given_spectrum

    @cached_property
    def _generator(self) -> Factors:
        if self.generator_core is None:
            return Operator.from_spectrum(self.spectrum(), dt=self.dt)._generator
        return self.factors.with_core(self.generator_core)

    def _decompose(self, tolerance: float | None) -> SpectralMeasure:
        factors, dt, precision = self.factors, self.dt, self.precision
        if not self.is_biorthogonal:
            atoms = decompose_factors(factors, dt=dt, precision=precision, tolerance=tolerance)
        elif self.generator_core is None:
            atoms = decompose_biorthogonal(factors, dt=dt, precision=precision, tolerance=tolerance)
        else:
            factors = self._generator
            atoms = decompose_biorthogonal(
                factors, dt=None, precision=precision, tolerance=tolerance
            )
        return SpectralMeasure.from_table(atoms, dt=dt, known_real=factors.is_real)

    def _combined(
        self, operation: Callable[..., tuple[Factors, float]], other: "Operator", dt: float
    ) -> "Operator":
        self.space.require_same(other.space)
        a, b = self.factors, other.factors
        same_vectors = self.is_biorthogonal and a.right.equals(b.right) and a.left.equals(b.left)
        factors, precision = operation(
            a, b, max(self.precision, other.precision), same_vectors=same_vectors
        )
        if same_vectors:
            return self._from_core(factors, dt, precision)
        return Operator(factors=factors, dt=dt, precision=precision)

    def _with_spectrum(self, measure: SpectralMeasure, dt: float) -> "Operator":
        return self._from_measure(measure, dt, self.precision)

    def _require_same_step(self, other: "Operator") -> None:
        if not is_same_step(self.dt, other.dt):
            raise InvalidValueError(
                f"dt differs ({self.dt} and {other.dt}): resample one operator before adding them"
            )

    def _table(self) -> Table:
        return table_of(self.spectrum(), title=repr(self)[1:-1])


check_operator: Final[check.Check[None]] = check.instance(
    Operator, "Operator.from_matrix(T, dt=0.1)"
)


def _act(factors: Factors, observables: ArrayLike | Vectors) -> Array | Vectors:
    images = factors.apply(as_vectors(observables, "observables", factors.space))
    if isinstance(observables, Vectors):
        return images
    return images.coefficients.reshape(np.shape(observables)).copy()
