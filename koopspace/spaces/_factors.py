"""Finite-rank linear maps, held in factors."""

from collections.abc import Sequence
from typing import final

import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace._frozen import HoldsArrays
from koopspace._linalg import frobenius_norm
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.spaces._coordinates import CoordinateSpace
from koopspace.spaces._vectors import Space, Vectors
from koopspace.typing import Array, FloatArray

MAX_DENSE_DIM = 10_000
"""The largest dimension at which `to_matrix` builds a matrix: 0.8 GB of real numbers."""


@final
@frozen(eq=False, repr=False)
class Factors(HoldsArrays):
    """The linear map f ↦ right · core · ⟨left, f⟩. Nothing but `to_matrix` multiplies it out.

    Parameters
    ----------
    right, left
        `Vectors` of one space.
    core
        A (len(right), len(left)) matrix.

    Examples
    --------
    >>> line = ks.CoordinateSpace(2).vectors([1, 1])
    >>> ks.Factors(line, np.array([[0.5]]), line).to_matrix()
    array([[0.5, 0.5],
           [0.5, 0.5]])
    """

    right: Vectors
    core: Array
    left: Vectors

    def __attrs_post_init__(self) -> None:
        if self.right.space.names != self.left.space.names:
            right, left = Vectors.all_aligned([self.right, self.left])
            object.__setattr__(self, "right", right)
            object.__setattr__(self, "left", left)
        HoldsArrays.__attrs_post_init__(self)

    def __repr__(self) -> str:
        return f"<map of rank at most {min(self.core.shape)} on {self.space!r}>"

    @property
    def space(self) -> Space:
        """The space that the map acts on."""
        return self.right.space

    @property
    def is_real(self) -> bool:
        """Whether all three factors are held as real numbers."""
        return self.right.is_real and self.left.is_real and self.core.dtype.kind == "f"

    def with_core(self, core: Array) -> "Factors":
        """Another map between the same vectors."""
        return Factors(self.right, core, self.left)

    def apply(self, vectors: Vectors) -> Vectors:
        """The images of `vectors`."""
        return self.right @ (self.core @ self.left.inner(vectors))

    def compose(self, other: "Factors") -> "Factors":
        """`other`, then this map."""
        return Factors(
            self.right, self.core @ self.left.inner(other.right) @ other.core, other.left
        )

    def adjoint(self) -> "Factors":
        """The adjoint in the space's inner product."""
        return Factors(self.left, self.core.conj().T, self.right)

    def trace(self) -> complex:
        """The sum of the eigenvalues."""
        return complex(np.sum(self.core.T * self.left.inner(self.right)))

    def inner(self, other: "Factors") -> complex:
        """The Hilbert–Schmidt inner product tr(selfᴴ · other)."""
        moved = self.right.inner(other.right) @ other.core @ other.left.inner(self.left)
        return complex(np.vdot(self.core, moved))

    def orthonormalized(self) -> "Factors":
        """The same map between orthonormal vectors, so that the core has all its norms."""
        (right, right_scale), (left, left_scale) = self.right.qr(), self.left.qr()
        return Factors(right, right_scale @ self.core @ left_scale.conj().T, left)

    def singular_values(self) -> FloatArray:
        """The singular values, largest first."""
        return np.linalg.svd(self.orthonormalized().core, compute_uv=False).astype(np.float64)

    def compressed(
        self, *, floor: float = 0.0, relative_floor: float = 0.0, rank: int | None = None
    ) -> "Factors":
        """The singular value decomposition, cut to at most `rank` values.

        Values are kept only above `floor`, and above `relative_floor` times the largest.
        """
        orthonormal = self.orthonormalized()
        right, values, left = np.linalg.svd(orthonormal.core, full_matrices=False)
        kept = np.flatnonzero(values > max(floor, relative_floor * values.max(initial=0)))[:rank]
        return Factors(
            orthonormal.right @ right[:, kept],
            np.diag(values[kept]),
            orthonormal.left @ left[kept].conj().T,
        )

    @staticmethod
    def sum(terms: "Sequence[Factors]") -> "Factors":
        """The sum of `terms`, without the directions that are only their rounding errors."""
        return Factors.sum_of_orthonormal([term.orthonormalized() for term in terms])

    @staticmethod
    def sum_of_orthonormal(terms: "Sequence[Factors]") -> "Factors":
        """`sum`, for terms that are `orthonormalized` already."""
        noise = sum(
            frobenius_norm(term.core) * max(term.right.resolution(), term.left.resolution())
            for term in terms
        )
        total = Factors(
            Vectors.concatenate([term.right for term in terms]),
            scipy.linalg.block_diag(*(term.core for term in terms)),
            Vectors.concatenate([term.left for term in terms]),
        )
        return total.compressed(floor=noise)

    def coefficients(self) -> tuple[Array, Array]:
        """(A, B) such that A Bᴴ is the matrix that acts on coefficient vectors."""
        if not isinstance(self.space, CoordinateSpace):
            raise InvalidValueError(
                f"a map on {self.space!r} has no matrix: use its factors, or fit with Nyström "
                "features to get coordinates"
            )
        return self.right.coefficients @ self.core, self.left.dual_coefficients

    def to_matrix(self) -> Array:
        """The matrix that acts on coefficient vectors, up to dimension 10,000."""
        if isinstance(self.space, CoordinateSpace) and self.space.dim > MAX_DENSE_DIM:
            raise SizeLimitError(
                f"to_matrix() stops at dimension {MAX_DENSE_DIM:,}, and this one is "
                f"{self.space.dim:,}: use the factors or as_linear_operator()"
            )
        right, left = self.coefficients()
        return right @ left.conj().T
