"""The few largest eigenvalues of a positive semi-definite map, and their eigenvectors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from koopspace.typing import Array, FloatArray

WHOLE_UP_TO = 96
"""Up to this size, all eigenvectors take no longer than a few, and matrices may be stacked."""


def is_large(size: int, count: int) -> bool:
    """Whether `by_products` is the faster way to `count` eigenvectors."""
    return size >= max(200, 12 * count)


def of_matrix(matrix: Array, count: int) -> tuple[FloatArray, Array]:
    """The `count` largest eigenvalues of a Hermitian matrix, largest first, and their vectors."""
    size = matrix.shape[-1]
    if is_large(size, count):
        return by_products(lambda vector: matrix @ vector, size, count, matrix.dtype)
    if size <= WHOLE_UP_TO:
        values, vectors = np.linalg.eigh(matrix)
    else:
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
    return np.asarray(values[..., ::-1][..., :count], float), vectors[..., ::-1][..., :count]


def by_products(
    product: Callable[[Array], Array],
    size: int,
    count: int,
    dtype: "np.dtype[np.inexact[Any]]",
    *,
    hermitian: bool = True,
) -> tuple[FloatArray, Array]:
    """The same by ARPACK. A map that is not `hermitian` must be so in another inner product."""
    from scipy.sparse.linalg import LinearOperator, eigs, eigsh

    start = np.random.default_rng(0).standard_normal(size).astype(dtype)
    operator = LinearOperator((size, size), matvec=product, dtype=dtype)
    solver = eigsh if hermitian else eigs
    values, vectors = solver(operator, count, v0=start, ncv=min(size, 2 * count + 12), tol=1e-11)
    if start.dtype.kind == "f":  # `eigs` can return a tie as a conjugate pair
        vectors = np.where(values.imag < 0, vectors.imag, vectors.real)
    order = np.argsort(-values.real)
    return values.real[order], vectors[:, order]
