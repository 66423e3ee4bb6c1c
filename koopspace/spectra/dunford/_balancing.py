"""Exact rescaling of a matrix, so that one norm describes all of its rounding errors."""

import math
from typing import NamedTuple

from scipy.linalg import blas

from koopspace._lapack import lapack
from koopspace.typing import Array, FloatArray


class BalancedMatrix(NamedTuple):
    """A matrix written as unit · S · matrix · S⁻¹, in which rounding errors are about even.

    `unit` and the diagonal `scaling` S are powers of 2, so nothing is rounded. `floor` is the
    least norm that rounding errors are relative to.
    """

    matrix: Array
    unit: float
    scaling: FloatArray | None
    frobenius: float
    floor: float
    is_real: bool

    @classmethod
    def of(
        cls, matrix: Array, *, scale: float, is_step: bool, precision: float
    ) -> "BalancedMatrix":
        """Scale a matrix; a `scale` above 0 is the norm of the operator that it compresses."""
        if matrix.dtype.kind == "c" and not matrix.imag.any():
            matrix = matrix.real
        is_real = matrix.dtype.kind != "c"
        length = blas.dnrm2 if is_real else blas.dznrm2
        norm, scaling = float(length(matrix.ravel())), None
        # Position and velocity in SI units can differ by 10⁹, and the norm then says nothing about
        # small entries. But balancing also magnifies entries that are mere rounding, so it must pay
        # well. Errors are taken relative to a norm of at least 1, except in a generator with a zero
        # on its diagonal: that one was written down, not computed, so its small entries are exact.
        least = 1.0 if is_step or matrix.diagonal().all() else 0.0
        worthwhile = precision**-0.25  # a quarter of the digits: 8,000 in float64, 50 in float32
        if not scale and worthwhile * least < norm:
            balanced, factors = balance(matrix)
            smaller = float(length(balanced.ravel("K")))
            if worthwhile * smaller < norm:
                matrix, norm, scaling, scale = balanced, smaller, factors, least
        unit = math.ldexp(1, min(max(math.frexp(max(norm, scale))[1], -1000), 1000))
        return cls(matrix / unit, unit, scaling, norm / unit, scale / unit, is_real)

    def restore(self, right: Array, left: Array) -> tuple[Array, Array]:
        """Right and left vectors of `matrix`, as those of the original."""
        if self.scaling is None:
            return right, left
        return right * self.scaling, left / self.scaling


def balance(matrix: Array) -> tuple[Array, FloatArray]:
    """S⁻¹ · matrix · S with rows about as long as columns, and the diagonal of S as a column."""
    balanced, _, _, factors, _ = lapack("gebal", matrix)(matrix, scale=1, permute=0)
    return balanced, factors[:, None]
