"""Eigenvectors and invariant subspaces of a dense matrix, with their condition numbers."""

from typing import NamedTuple, final

import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace._lapack import lapack
from koopspace._linalg import real_basis
from koopspace.spectra.dunford._balancing import balance
from koopspace.typing import Array, BoolArray, ComplexArray, FloatArray, IntArray

# Condition numbers stop here, so that their squares stay finite.
_WORST_CONDITION = 1e100


class Eigensystem(NamedTuple):
    """Eigenvalues, unit right vectors f, left vectors g with gᴴ f = 1, and their lengths κ."""

    values: ComplexArray
    right: Array
    left: Array
    conditions: FloatArray


class Subspace(NamedTuple):
    """An invariant subspace: T F = F · core, F orthonormal, P = F Gᴴ and ‖P‖₂ = `condition`."""

    right: Array
    left: Array
    core: Array
    condition: float


def eigensystem(matrix: Array) -> Eigensystem:
    """One call of LAPACK's `geev`; `scipy.linalg.eig` around it would triple the cost at 8 × 8."""
    workspace = 130 * len(matrix)  # enough for the blocked algorithms
    if matrix.dtype.kind == "c":
        values, left, right, failed = scipy.linalg.lapack.zgeev(matrix, lwork=workspace)
    else:
        real, imaginary, left, right, failed = scipy.linalg.lapack.dgeev(matrix, lwork=workspace)
        values = real + 1j * imaginary
        if len(first := (imaginary > 0).nonzero()[0]):
            # A conjugate pair is stored as its real and imaginary parts, in adjacent columns.
            rows, second = np.concatenate([right.T, left.T], axis=1, dtype=np.complex128), first + 1
            upper = rows.take(first, axis=0)
            upper.imag = rows.take(second, axis=0).real
            rows[first], rows[second] = upper, upper.conj()
            right, left = rows.T[: len(matrix)], rows.T[len(matrix) :]
    if failed:
        raise np.linalg.LinAlgError("the QR algorithm did not converge")
    pairing = np.vecdot(right.T, left.T)
    pairing[np.abs(pairing) < 1 / _WORST_CONDITION] = 1 / _WORST_CONDITION
    scales = np.reciprocal(pairing)
    return Eigensystem(values, right, left * scales, np.abs(scales))


@final
@frozen(eq=False)
class SchurForm:
    """T = basis · upper · basisᴴ. If T is real, `values[conjugates]` is exactly `values.conj()`."""

    upper: Array
    basis: Array
    values: ComplexArray
    conjugates: IntArray | None

    @classmethod
    def of(cls, matrix: Array) -> "SchurForm":
        """The triangular Schur form, real where the matrix and its eigenvalues are."""
        upper: Array
        basis: Array
        # The stubs offer no overload for a matrix that may be either real or complex.
        upper, basis = scipy.linalg.schur(matrix, check_finite=False)  # type: ignore[arg-type]
        if matrix.dtype.kind == "c":
            return cls(upper, basis, upper.diagonal().astype(np.complex128), None)
        conjugates = np.arange(len(matrix))
        if len(first := upper.diagonal(-1).nonzero()[0]):
            conjugates[first], conjugates[first + 1] = first + 1, first
            upper, basis = scipy.linalg.rsf2csf(upper, basis, check_finite=False)
        values = upper.diagonal().astype(np.complex128)
        values = (values + values[conjugates].conj()) / 2
        return cls(np.asfortranarray(upper), np.asfortranarray(basis), values, conjugates)

    def is_real(self, members: IntArray) -> bool:
        """Whether T is real and these eigenvalues, a cluster, are their own conjugates."""
        return self.conjugates is not None and self.conjugates[members[0]] in members

    def assign(self, array: Array | BoolArray, members: IntArray, value: Array | complex) -> None:
        """Set the entries, or columns, of these eigenvalues, and of their conjugates to match."""
        if self.is_real(members):
            value = value.real
        elif self.conjugates is not None:
            array[..., self.conjugates[members]] = value.conjugate()
        array[..., members] = value

    def eigensystem(self) -> Eigensystem:
        """The eigenvalues and vectors of T, in the order of `values`; real ones have real vectors.

        Between triangular vectors gᴴ f is a single product, so no cancellation blurs their scale.
        """
        _, right, left, conditions = eigensystem(self.upper)
        right, left = self.basis @ right, self.basis @ left
        if self.conjugates is not None and right.dtype.kind == "c":
            real = self.values.imag == 0
            phases = np.exp(-0.5j * np.angle((right[:, real] ** 2).sum(axis=0)))
            for vectors in (right, left):
                vectors[:, real] = (vectors[:, real] * phases).real
        return Eigensystem(self.values, right, left, conditions)

    def subspace(self, members: IntArray) -> Subspace:
        """The invariant subspace of m of the eigenvalues, with a triangular core, in O(m n²)."""
        size = len(members)
        if size == len(self.values):
            return Subspace(self.basis, self.basis, self.upper, 1.0)
        reorder, sylvester = lapack("trsen", self.upper), lapack("trsyl", self.upper)
        chosen = np.bincount(members, minlength=len(self.values))
        upper, basis, *_ = reorder(chosen, self.upper, self.basis, job="N")
        core, right = upper[:size, :size].copy(), basis[:, :size].copy()
        coupling, shrunk, _ = sylvester(core, upper[size:, size:], upper[:size, size:], isgn=-1)
        coupling /= max(shrunk, np.abs(coupling).max() / _WORST_CONDITION)
        left = right + basis[:, size:] @ coupling.conj().T
        return Subspace(right, left, core, float(np.hypot(1, np.linalg.norm(coupling, 2))))


def sensitive_eigensystem(matrix: Array) -> Eigensystem:
    """The eigenvalues of `geev`, which balances too, with projectors good to ε κ and not ε κ²."""
    balanced, scaling = balance(matrix)
    values, right, left, _ = SchurForm.of(balanced).eigensystem()
    right = right * scaling
    lengths = np.linalg.norm(right, axis=0)
    left = left * lengths / scaling
    return Eigensystem(values, right / lengths, left, np.hypot.reduce(np.abs(left), axis=0))


def real_subspace(subspace: Subspace) -> Subspace:
    """A subspace that is closed under conjugation, in a real basis."""
    right, left, core, condition = subspace
    if right.dtype.kind != "c":
        return subspace
    basis = real_basis(right)[0]
    change = right.conj().T @ basis
    core = np.linalg.solve(change, core @ change)
    return Subspace(basis, (left @ np.linalg.inv(change).conj().T).real, core.real, condition)
