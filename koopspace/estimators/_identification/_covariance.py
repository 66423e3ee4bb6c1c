"""The covariance of the windows of a signal, and whitening by it."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._moments import hankel_products
from koopspace.typing import Array


def window_covariance(
    signal: Signal, span: int, padding: int, *, center: bool
) -> tuple[Array, int]:
    """The covariance of the windows of `span` rows, and their number."""
    count = signal.count(span - padding)
    parts: Iterator[tuple[Array, Array]]
    if count < 4 * span * len(signal.lengths) or span < 4:
        batches = signal.windows(span, padding=padding)
        parts = ((rows.conj().T @ rows, np.ones(len(rows)) @ rows) for rows in batches)
    else:
        chunks = signal.chunks(span, padding=padding)
        parts = (hankel_products(np.ascontiguousarray(rows), span, 0) for rows in chunks)
    gram, sums = next(parts)
    for more, more_sums in parts:
        gram, sums = gram + more, sums + more_sums
    if center:
        np.subtract(gram, np.outer(sums.conj() / count, sums), out=gram)
    gram /= count
    return gram, count


def cholesky(covariance: Array, floor: float) -> Array:
    """The lower Cholesky factor, once the floor has been added as if it were white noise."""
    return np.linalg.cholesky(covariance + floor * np.eye(len(covariance)))


def whiten(root: Array, target: Array, *, adjoint: bool = False) -> Array:
    """root⁻¹ · target, or root⁻ᴴ · target."""
    return scipy.linalg.solve_triangular(
        root, target, lower=True, trans="C" if adjoint else "N", check_finite=False
    )
