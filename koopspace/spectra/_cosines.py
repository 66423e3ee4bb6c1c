"""The cosines between many simple atoms, from as few real matrix products as will do.

With f = a + ib and f' = c + id, |⟨f, f'⟩|² = (a·c + b·d)² + (a·d − b·c)². The conjugate of f is
b + ia up to a phase, so it needs no further product, and a real vector needs only half of its own.
Complex atoms with no conjugates to share those four products make do with three.
"""

import math
from typing import TypeAlias, TypeVar, final

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from koopspace._numba import compile_kernel, interpreting, numba_is_loaded
from koopspace.spectra._stack import MapStack, as_real
from koopspace.typing import FloatArray, IntArray

# Unsigned indices spare compiled code the test for counting from the end.
Indices: TypeAlias = NDArray[np.uint32]
Index = TypeVar("Index", np.uint32, Indices)

_SIGNATURE = "float64[:, :, ::1], uint32[:, ::1], uint32[:, ::1], float64[:, ::1]"


@final
@frozen(eq=False)
class RealParts:
    """The vectors of rank-one maps in coordinates, as real columns.

    Attributes
    ----------
    right, left
        The real and imaginary parts. All maps with real vectors share one column of zeros.
    columns
        Shape (2 · maps, 2): where the two parts of each map are, and then of each conjugate.
    """

    right: FloatArray
    left: FloatArray
    columns: Indices

    @staticmethod
    def of(maps: MapStack) -> "RealParts":
        """Those of `maps`. If none is real, they are views of its arrays."""
        right, left = as_real(maps.right), as_real(maps.left)
        columns = np.arange(right.shape[1], dtype=np.uint32)
        is_kept = np.asarray(right.any(axis=0) | left.any(axis=0))
        if not is_kept.all():
            zeros = np.flatnonzero(~is_kept)
            is_kept[zeros[0]] = True
            columns = np.cumsum(is_kept, dtype=np.uint32) - 1
            columns[zeros] = zeros[0]
            right, left = right.compress(is_kept, axis=1), left.compress(is_kept, axis=1)
        pairs = columns.reshape(-1, 2)
        return RealParts(right, left, np.concatenate([pairs, pairs[:, ::-1]]))


def squared_cosines(
    source: RealParts, target: RealParts, rows: IntArray, columns: IntArray
) -> FloatArray:
    """cos² θ between the unit maps at `rows` and `columns`, which count on through conjugates.

    The result is the same to the last bit, whether NumPy or Numba computes it.
    """
    products = np.empty((2, source.right.shape[1], target.right.shape[1]))
    np.matmul(source.right.T, target.right, out=products[0])
    np.matmul(source.left.T, target.left, out=products[1])
    down, across = source.columns.take(rows, 0), target.columns.take(columns, 0)
    if not numba_is_loaded():
        with interpreting():
            return _squared_cosine(products, down[:, :1], down[:, 1:], across[:, 0], across[:, 1])
    squares = np.empty((len(rows), len(columns)))
    compile_kernel(_in_one_pass, _SIGNATURE)(products, down, across, squares)
    return squares


def _in_one_pass(products: FloatArray, rows: Indices, columns: Indices, out: FloatArray) -> None:
    for i in range(len(rows)):
        a, b = rows[i, 0], rows[i, 1]
        for j in range(len(columns)):
            out[i, j] = _squared_cosine(products, a, b, columns[j, 0], columns[j, 1])


def _squared_cosine(products: FloatArray, a: Index, b: Index, c: Index, d: Index) -> FloatArray:
    return _squared_modulus(products[0], a, b, c, d) * _squared_modulus(products[1], a, b, c, d)


def _squared_modulus(products: FloatArray, a: Index, b: Index, c: Index, d: Index) -> FloatArray:
    real, imaginary = products[a, c] + products[b, d], products[a, d] - products[b, c]
    squares: FloatArray = real * real + imaginary * imaginary
    return squares


def three_parts(maps: MapStack) -> FloatArray:
    """√2 a, (a + b) / √2 and (a − b) / √2 for the right vectors and the left: (2, 3, dim, maps)."""
    parts = np.empty((2, 3, *maps.right.array.shape))
    for (first, plus, minus), side in zip(parts, (maps.right, maps.left), strict=True):
        a, b = side.array.real / math.sqrt(2), side.array.imag / math.sqrt(2)
        first[:], plus[:], minus[:] = 2 * a, a + b, a - b
    return parts


def complex_squared_cosines(source: FloatArray, target: FloatArray) -> FloatArray:
    """cos² θ between all the unit maps that have these `three_parts`."""
    products = np.empty((2, 3, source.shape[-1], target.shape[-1]))
    for (p, q, r), rows, columns in zip(products, source, target, strict=True):
        for out, i, j in (p, 0, 0), (q, 1, 2), (r, 2, 1):
            np.matmul(rows[i].T, columns[j], out=out)
        # The real part is p − q − r, and the imaginary part r − q. Working in place saves memory.
        p -= q
        p -= r
        r -= q
        np.add(np.square(p, out=p), np.square(r, out=r), out=p)
    return np.asarray(products[0, 0] * products[1, 0])
