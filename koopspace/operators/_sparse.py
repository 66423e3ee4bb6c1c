"""The leading invariant subspaces of a matrix that is known only through its products."""

from typing import TYPE_CHECKING, Protocol

import numpy as np

from koopspace import _checks as check
from koopspace._linalg import frobenius_norm
from koopspace.errors import EmptySpectrumError, InvalidTypeError, InvalidValueError
from koopspace.typing import Array

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

# Up to this dimension the dense decomposition takes milliseconds, and is the more reliable.
_DENSE_UP_TO = 200
# Moduli closer than this count as a tie: ARPACK scatters a 3-block about that far.
_TIE = 1e-4
_EXTRA_MODES = (4, 16, 64)
_MAX_ERROR, _MAX_CONDITION = 1e-4, 1e6


class MatrixLike(Protocol):
    """A SciPy sparse matrix or array, or a `LinearOperator` that has `rmatvec`."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and columns."""


def leading_factors(matrix: MatrixLike, rank: int) -> tuple[Array, Array, Array, float]:
    """(right, core, left, precision) of `matrix` on at least its `rank` largest multipliers.

    leftᴴ right = I, and `precision` is the relative error that the iteration left in the core.
    """
    operator = _as_operator(matrix)
    dim, precision = operator.shape[0], check.precision(np.zeros(0, operator.dtype))
    if dim <= max(_DENSE_UP_TO, 2 * (rank + _EXTRA_MODES[-1])):
        identity = np.eye(dim)
        return identity, check.array(operator @ identity, "matrix"), identity, precision
    for extra in _EXTRA_MODES:
        values, vectors = _eigenpairs(operator, np.empty((dim, 0)), rank + extra)
        if not values.any():
            raise EmptySpectrumError("matrix is zero, so it has no leading modes")
        moduli = np.sort(np.abs(values))[::-1]
        moduli[moduli <= max(check.ROUNDING, precision) * moduli[0]] = 0
        cuts = np.flatnonzero(moduli[1:] < (1 - _TIE) * moduli[:-1]) + 1
        if len(cuts := cuts[cuts >= min(rank, int(np.count_nonzero(moduli)))]):
            level, limit = float(moduli[cuts[0] - 1] + moduli[cuts[0]]) / 2, rank + _EXTRA_MODES[-1]
            left = _eigenpairs(operator.H, np.empty((dim, 0)), rank + extra)
            basis = _subspace_above(operator, level, values, vectors, limit)
            duals = _subspace_above(operator.H, level, *left, limit)
            return _project(operator, basis, duals, precision)
    raise _no_gap()


def _no_gap() -> InvalidValueError:
    return InvalidValueError(
        f"matrix has no gap in modulus within {_EXTRA_MODES[-1]} multipliers after rank, so its "
        "leading modes are not determined: choose another rank, or a power of the matrix"
    )


def _as_operator(matrix: MatrixLike) -> "LinearOperator[np.inexact]":
    from scipy.sparse.linalg import aslinearoperator

    try:
        operator: LinearOperator[np.inexact] = aslinearoperator(matrix)  # type: ignore[call-overload]
        rows, columns = operator.shape
        probe = operator.rmatvec(np.ones(rows))
    except (TypeError, ValueError, NotImplementedError):
        raise InvalidTypeError(
            "matrix must be a SciPy sparse matrix, or a LinearOperator with both matvec and "
            f"rmatvec; got {check.describe(matrix)}"
        ) from None
    if rows != columns:
        raise InvalidValueError(f"matrix must be square, got shape {operator.shape}")
    check.array(probe, "each column sum of matrix")
    return operator


def _eigenpairs(
    operator: "LinearOperator[np.inexact]", known: Array, count: int
) -> tuple[Array, Array]:
    """The `count` largest eigenpairs that remain when the orthonormal `known` is projected out."""
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

    def deflated(vector: Array) -> Array:
        image: Array = operator.matvec(vector)
        return image - known @ (known.conj().T @ image)

    start = np.random.default_rng(known.shape[1]).standard_normal(len(known))
    scale, left_over = frobenius_norm(operator.matvec(start)), frobenius_norm(deflated(start))
    if left_over <= check.ROUNDING * scale:
        return np.zeros(count), np.zeros((len(known), count))
    # ARPACK's tolerance is absolute for small values, so it works at a scale near 1.
    dtype = np.result_type(operator.dtype, np.float64)
    remainder = LinearOperator(shape=operator.shape, matvec=deflated, dtype=dtype) / scale
    try:
        values, vectors = eigs(remainder, count, v0=start, ncv=2 * count + 20)
    except ArpackError as error:
        raise InvalidValueError(
            f"ARPACK found no {count} leading modes of matrix ({error}): their moduli may be too "
            "close, so try a power of the matrix with a longer dt"
        ) from error
    return scale * values, vectors


def _subspace_above(
    operator: "LinearOperator[np.inexact]", level: float, values: Array, vectors: Array, limit: int
) -> Array:
    """An orthonormal basis for all multipliers of modulus above `level`, given some eigenpairs.

    One start vector can miss copies of a repeated multiplier, so the search goes on from new ones.
    """
    basis: Array = np.empty((len(vectors), 0))
    while (above := np.abs(values) > level).any():
        found = vectors[:, above]
        if np.dtype(operator.dtype).kind != "c":
            signs = np.sign(values.imag[above])
            side = 1 if (signs > 0).any() else -1  # one of each conjugate pair spans both
            found = np.hstack([found.real[:, signs != -side], found.imag[:, signs == side]])
        basis = np.linalg.qr(np.hstack([basis, found]))[0]
        if basis.shape[1] > limit:
            raise _no_gap()
        values, vectors = _eigenpairs(operator, basis, _EXTRA_MODES[0])
    return basis


def _project(
    operator: "LinearOperator[np.inexact]", basis: Array, duals: Array, precision: float
) -> tuple[Array, Array, Array, float]:
    pairing = basis.conj().T @ duals
    if basis.shape == duals.shape and np.linalg.norm(pairing, -2) > 1 / _MAX_CONDITION:
        duals = duals @ np.linalg.inv(pairing)
        image = operator @ basis
        core = duals.conj().T @ image
        # The nearly parallel eigenvectors of a Jordan block span its subspace to fewer digits.
        error = frobenius_norm(image - basis @ core) / frobenius_norm(core)
        if error <= _MAX_ERROR:
            return basis, core, duals, max(precision, error)
    raise InvalidValueError(
        "the leading modes of matrix are too ill-conditioned for ARPACK: rescale it towards a "
        "normal matrix (a reversible chain, by the root of its stationary distribution), or pass "
        "it densely to from_matrix"
    )
