"""The fields of an `Operator`, and the ways to fill them so that they agree with each other."""

from typing import Self

import attrs
import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import EPS, checked
from koopspace._frozen import HoldsArrays, restore
from koopspace._linalg import exponential
from koopspace._tables import PrintsAsTable
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.operators import _spectral
from koopspace.spaces import CoordinateSpace, Factors, Space, Vectors
from koopspace.spectra import SpectralMeasure, check_measure, check_space, paired_vectors
from koopspace.typing import Array, ArrayLike


@frozen(eq=False, repr=False, kw_only=True)
class OperatorBase(HoldsArrays, PrintsAsTable):
    """The part of `Operator` that builds one. That class documents the fields."""

    factors: Factors = field(validator=checked(check.instance(Factors, "other.factors")))
    dt: float = field(validator=checked(check.positive))
    precision: float = field(default=EPS, validator=checked(check.positive))
    is_biorthogonal: bool = field(default=False, init=False)
    generator_core: Array | None = field(default=None, init=False)
    given_spectrum: SpectralMeasure | None = field(default=None, init=False)

    @classmethod
    def from_matrix(cls, matrix: ArrayLike, *, dt: float, space: Space | None = None) -> Self:
        """From the square matrix T that acts on the coefficient vectors of observables.

        Parameters
        ----------
        matrix
            T, of shape (dim, dim), real or complex.
        dt
            The length of the step, in seconds.
        space
            Where the operator acts. The default is Euclidean.

        Returns
        -------
        Operator
            T.

        Examples
        --------
        >>> ks.Operator.from_matrix([[0.5, 1], [0, 0.25]], dt=1).apply([0, 1])
        array([1.  , 0.25])
        """
        return cls._from_core(
            _on_basis(_dense(matrix, "matrix"), space), dt, check.precision(matrix)
        )

    @classmethod
    def from_state_matrix(cls, matrix: ArrayLike, *, dt: float, space: Space | None = None) -> Self:
        """From the matrix A of x[k+1] = A x[k]. On linear observables T = Aᵀ.

        Parameters
        ----------
        matrix
            A, of shape (dim, dim).
        dt
            The length of the step, in seconds.
        space
            Where the operator acts. The default is Euclidean.

        Returns
        -------
        Operator
            Aᵀ.

        Examples
        --------
        >>> ks.Operator.from_state_matrix([[0.5, 1], [0, 0.25]], dt=1).to_matrix()
        array([[0.5 , 0.  ],
               [1.  , 0.25]])
        """
        return cls._from_core(
            _on_basis(_dense(matrix, "matrix").T, space), dt, check.precision(matrix)
        )

    @classmethod
    def from_generator(cls, generator: ArrayLike, *, dt: float, space: Space | None = None) -> Self:
        """T = exp(L dt). The spectrum is read from L, so nothing aliases or underflows.

        Parameters
        ----------
        generator
            L, of shape (dim, dim), in 1/s.
        dt
            The length of the step, in seconds.
        space
            Where the operator acts. The default is Euclidean.

        Returns
        -------
        Operator
            exp(L dt), which remembers L.

        Examples
        --------
        >>> ks.Operator.from_generator([[-1 + 50j]], dt=1).spectrum().eigenvalues
        array([-1.+50.j])
        """
        factors = _on_basis(_dense(generator, "generator"), space)
        return cls._from_core(factors, dt, check.precision(generator), is_generator=True)

    @classmethod
    def from_ode(cls, matrix: ArrayLike, *, dt: float, space: Space | None = None) -> Self:
        """From the matrix A of dx/dt = A x. On linear observables L = Aᵀ.

        Parameters
        ----------
        matrix
            A, of shape (dim, dim), in 1/s.
        dt
            The length of the step, in seconds.
        space
            Where the operator acts. The default is Euclidean.

        Returns
        -------
        Operator
            exp(Aᵀ dt), which remembers its generator.

        Examples
        --------
        >>> ks.Operator.from_ode([[0, 1], [-4, 0]], dt=0.1).spectrum().frequencies.round(4)
        array([ 0.3183, -0.3183])
        """
        factors = _on_basis(_dense(matrix, "matrix").T, space)
        return cls._from_core(factors, dt, check.precision(matrix), is_generator=True)

    @classmethod
    def from_factors(
        cls,
        right: ArrayLike | Vectors,
        left: ArrayLike | Vectors,
        *,
        dt: float,
        space: Space | None = None,
    ) -> Self:
        """T = right · leftᴴ, from two (dim, rank) arrays.

        In a kernel space each factor is `space.vectors(coefficients, points)`, and
        T f = right · ⟨left, f⟩.

        Parameters
        ----------
        right, left
            (dim, rank) arrays, or `Vectors`. They need not be biorthogonal.
        dt
            The length of the step, in seconds.
        space
            Where the operator acts. The default is Euclidean.

        Returns
        -------
        Operator
            T, which is never multiplied out.

        Examples
        --------
        >>> ks.Operator.from_factors([1, 2], [0.5, 0], dt=1).to_matrix()
        array([[0.5, 0. ],
               [1. , 0. ]])
        """
        columns, duals = paired_vectors(right, left, space)
        factors = Factors(columns, np.eye(len(columns)), duals)
        return cls(factors=factors, dt=dt, precision=check.precision(right, left))

    @classmethod
    def from_biorthogonal(
        cls,
        right: ArrayLike | Vectors,
        core: ArrayLike,
        left: ArrayLike | Vectors,
        *,
        dt: float,
        is_generator: bool = False,
        precision: float | None = None,
        space: Space | None = None,
    ) -> Self:
        """T = right · core · leftᴴ, for vectors with leftᴴ right = I, which is checked.

        The spectrum is then read from `core` alone, so it stays accurate however skewed the
        vectors are.

        Parameters
        ----------
        right, left
            (dim, rank) arrays, or `Vectors`.
        core
            The (rank, rank) matrix of T on the columns of `right`.
        dt
            The length of the step, in seconds.
        is_generator
            Whether `core` is instead the matrix of the generator, in 1/s.
        precision
            The relative error of the three arrays. The default is their rounding unit.
        space
            Where the vectors live. The default is Euclidean.

        Returns
        -------
        Operator
            T, with `is_biorthogonal` true.

        Examples
        --------
        >>> right, left = [[1.0], [1.0]], [[1.0], [0.0]]
        >>> ks.Operator.from_biorthogonal(right, [[0.5]], left, dt=1).to_matrix()
        array([[0.5, 0. ],
               [0.5, 0. ]])
        """
        matrix = check.square_matrix(core, "core")
        columns, duals = paired_vectors(right, left, space)
        if len(matrix) != len(columns):
            raise InvalidValueError(
                f"core has shape {matrix.shape}, but right has {len(columns)} columns: give it "
                "one row and one column for each"
            )
        if precision is None:
            arrays = [side for side in (right, core, left) if not isinstance(side, Vectors)]
            precision = check.precision(*arrays)
        precision = check.positive(precision, "precision")
        _spectral.require_duals(columns, duals, max(EPS, precision))
        return cls._from_core(
            Factors(columns, matrix, duals),
            dt,
            precision,
            is_generator=check.flag(is_generator, "is_generator"),
        )

    @classmethod
    def from_multipliers(
        cls,
        values: ArrayLike,
        *,
        right: ArrayLike | Vectors,
        left: ArrayLike | Vectors,
        dt: float,
        space: Space | None = None,
    ) -> Self:
        """From r multipliers ν and (dim, r) eigenvectors in any scaling.

        The columns satisfy T right = right diag(ν) and leftᴴ T = diag(ν) leftᴴ, as those of
        `scipy.linalg.eig` do.

        Parameters
        ----------
        values
            The r multipliers. Those that are zero within rounding carry no atom.
        right, left
            (dim, r) arrays, or `Vectors`.
        dt
            The length of the step, in seconds.
        space
            Where the operator acts. The default is Euclidean.

        Returns
        -------
        Operator
            The diagonalisable operator with these eigenpairs.

        Examples
        --------
        >>> basis = np.eye(2)
        >>> ks.Operator.from_multipliers([0.5, 0.2], right=basis, left=3 * basis, dt=1).to_matrix()
        array([[0.5, 0. ],
               [0. , 0.2]])
        """
        dt, multipliers = check.positive(dt, "dt"), check.array(values, "values", ndim=1)
        columns, duals = paired_vectors(right, left, space, values=len(multipliers))
        measure = _spectral.measure_of_multipliers(
            multipliers, columns, duals, dt, check.precision(values)
        )
        return cls._from_measure(measure, dt, check.precision(values, right, left))

    @classmethod
    def from_spectrum(
        cls, measure: SpectralMeasure, *, dt: float, space: Space | None = None
    ) -> Self:
        """The inverse of `spectrum`: T = Σ exp(λ dt) exp(N dt) P, real if the spectrum allows.

        The operator's spectrum keeps the weights and the further columns of `measure`.

        Parameters
        ----------
        measure
            Atoms whose left and right vectors are biorthogonal across atoms too.
        dt
            The length of the step, in seconds.
        space
            If given, it must be the space of `measure`.

        Returns
        -------
        Operator
            T, whose `spectrum` has exactly these atoms.

        Examples
        --------
        >>> measure = ks.Operator.from_matrix([[0.5]], dt=1).spectrum()
        >>> ks.Operator.from_spectrum(measure, dt=2).to_matrix()
        array([[0.25]])
        """
        check_measure(measure, "measure")
        check_space(space, "space")
        measure.space.require_same(space or measure.space, "measure and space")
        return cls._from_measure(measure, check.positive(dt, "dt"), EPS)

    @classmethod
    def _from_core(
        cls, factors: Factors, dt: float, precision: float, *, is_generator: bool = False
    ) -> Self:
        """From factors that are known to be biorthogonal, around one step or the generator."""
        dt, generator = check.positive(dt, "dt"), None
        if is_generator:
            generator, factors = factors.core, factors.with_core(exponential(factors.core, dt))
        return cls._unchecked(factors, dt, precision, generator, None)

    @classmethod
    def _from_measure(cls, measure: SpectralMeasure, dt: float, precision: float) -> Self:
        factors, generator = _spectral.factors_of_measure(measure, dt)
        spectrum = attrs.evolve(measure, dt=dt)
        return cls._unchecked(factors, dt, precision, generator, spectrum)

    @classmethod
    def _unchecked(
        cls,
        factors: Factors,
        dt: float,
        precision: float,
        generator: Array | None,
        spectrum: SpectralMeasure | None,
    ) -> Self:
        fields: dict[str, object] = {
            "factors": factors,
            "dt": dt,
            "precision": precision,
            "is_biorthogonal": True,
            "generator_core": generator,
            "given_spectrum": spectrum,
        }
        return restore(cls, fields)

    def _changed(self, **changes: object) -> Self:
        """A copy with other fields. The caller answers for their agreeing with each other."""
        fields = {field.name: getattr(self, field.name) for field in attrs.fields(OperatorBase)}
        return restore(type(self), fields | changes)


def _dense(value: ArrayLike, name: str) -> Array:
    if hasattr(value, "toarray") or hasattr(value, "matvec"):
        raise InvalidTypeError(
            f"{name} must be dense, got {type(value).__name__}: use Operator.from_sparse"
        )
    return check.square_matrix(value, name)


def _on_basis(core: Array, space: Space | None) -> Factors:
    """A matrix as biorthogonal factors, on the basis vectors of `space` and their duals."""
    check_space(space, "space")
    space = space or CoordinateSpace(len(core))
    if not isinstance(space, CoordinateSpace) or space.dim != len(core):
        raise InvalidValueError(
            f"a {len(core)} × {len(core)} matrix needs a CoordinateSpace of that dimension, "
            f"got space={space!r}"
        )
    basis = space.vectors(np.eye(space.dim))
    duals = basis if space.gram is None else space.functionals(np.eye(space.dim))
    return Factors(basis, core, duals)
