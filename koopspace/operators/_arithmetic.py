"""Sums and products of factored maps, and the precision that is left after cancellation.

Each function returns the result and its precision. `same_vectors` says that both operands have the
same biorthogonal vectors, as two dense matrices do, so that only their cores are combined.
"""

import numpy as np

from koopspace._checks import ROUNDING, SINGLE_EPS
from koopspace._linalg import frobenius_norm
from koopspace.errors import InvalidValueError
from koopspace.spaces import Factors
from koopspace.typing import Array

# A result this many times smaller than its terms is normal, and within the usual allowance.
_ORDINARY_LOSS = 4


def total(a: Factors, b: Factors, precision: float, *, same_vectors: bool) -> tuple[Factors, float]:
    """The sum a + b."""
    if not same_vectors:
        a, b = a.orthonormalized(), b.orthonormalized()
    with np.errstate(over="ignore"):
        terms = frobenius_norm(a.core) + frobenius_norm(b.core)
        result = (
            a.with_core(a.core + b.core) if same_vectors else Factors.sum_of_orthonormal([a, b])
        )
    return _after_cancellation(result, terms, precision)


def product(
    a: Factors, b: Factors, precision: float, *, same_vectors: bool
) -> tuple[Factors, float]:
    """The product a b."""
    with np.errstate(over="ignore", invalid="ignore"):
        if same_vectors:
            terms = frobenius_norm(np.abs(a.core) @ np.abs(b.core))
            return _after_cancellation(a.with_core(a.core @ b.core), terms, precision)
        bound = np.abs(a.core) @ a.left.inner_magnitudes(b.right) @ np.abs(b.core)
        terms = frobenius_norm(a.right.norms()[:, None] * bound * b.left.norms())
        result = a.compose(b)
    require_finite(result.core)
    return _after_cancellation(result.compressed(floor=ROUNDING * terms), terms, precision)


def require_finite(core: Array) -> Array:
    """`core`, unless it has overflowed."""
    if not np.isfinite(core).all():
        raise InvalidValueError("the result is past floating point: use a smaller power or factor")
    return core


def _after_cancellation(result: Factors, terms: float, precision: float) -> tuple[Factors, float]:
    """Rounding errors follow the size of the `terms`, and must not be read as atoms."""
    noise = terms * (SINGLE_EPS if precision >= SINGLE_EPS else ROUNDING)
    remainder = frobenius_norm(require_finite(result.core))
    if remainder <= noise:
        return result.with_core(np.zeros(result.core.shape)), precision
    if terms > _ORDINARY_LOSS * remainder:
        return result, max(precision, noise / remainder)
    return result, precision
