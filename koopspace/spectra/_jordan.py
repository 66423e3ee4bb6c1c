"""Block sizes, logarithms and exponentials of nilpotent matrices known only up to noise."""

import math

import numpy as np
import scipy.linalg

from koopspace._checks import EPS
from koopspace.typing import Array


def jordan_blocks(nilpotent: Array, *, noise: float) -> tuple[int, ...]:
    """Jordan block sizes, largest first, of an (m, m) nilpotent with absolute error `noise`.

    Each block has one vector in the kernel, so singular values up to `noise` count the blocks.
    """
    size = len(nilpotent)
    if np.abs(nilpotent).sum() <= noise:
        return (1,) * size
    images, gains, sources = np.linalg.svd(nilpotent)
    rank = min(int((gains > noise).sum()), size - 1)
    if rank in (0, 1, size - 1):
        return (rank + 1,) + (1,) * (size - rank - 1)
    sources, gains = sources.conj().T, gains / gains[0]
    inverse = (sources[:, :rank] / gains[:rank]) @ images[:, :rank].conj().T
    # Errors grow along a chain, so cut halfway, in digits, between the error seen here and 1.
    cutoff = math.sqrt(max(gains[rank], EPS) / gains[rank - 1])
    widths = _chain_counts(inverse, sources[:, rank:], images[:, rank:], cutoff)
    return tuple(int((np.array(widths) > block).sum()) for block in range(widths[0]))


def _chain_counts(inverse: Array, kernel: Array, cokernel: Array, cutoff: float) -> list[int]:
    """How many Jordan chains reach length 1, 2, … (the Weyr characteristic), in O(m³).

    Chains grow from the kernel through the pseudo-inverse. One ends when its tip leaves the
    range, that is, when it has a component above `cutoff` in the cokernel.
    """
    size = len(inverse)
    span = tips = kernel
    ends = exits = kernel[:, :0]  # last vectors of finished chains, and their duals in the cokernel
    counts = [kernel.shape[1]]
    while (remaining := size - sum(counts)) > 1 and counts[-1] > 1:
        tips = tips - ends @ (exits.conj().T @ tips)
        directions, overlaps, mixing = np.linalg.svd(cokernel.conj().T @ tips)
        tips, cokernel = tips @ mixing.conj().T, cokernel @ directions
        growing = min(max(int((overlaps <= cutoff).sum()), 1), remaining)
        done = counts[-1] - growing
        ends = np.hstack([ends, tips[:, :done] / np.maximum(overlaps[:done], EPS)])
        exits, cokernel = np.hstack([exits, cokernel[:, :done]]), cokernel[:, done:]
        tips = inverse @ tips[:, done:]
        for _ in range(2):  # one pass of Gram–Schmidt loses orthogonality
            tips = np.linalg.qr(tips - span @ (span.conj().T @ tips))[0]
        span = np.hstack([span, tips])
        counts.append(growing)
    return counts + [1] * remaining


def nilpotent_log(nilpotent: Array, *, index: int) -> Array:
    """log(I + X) = X − X²/2 + … for X^index = 0, in 2√index products (Paterson–Stockmeyer).

    A general matrix logarithm would follow the eigenvalues that rounding has given X.
    """
    if index <= 2:
        return nilpotent
    stride = math.isqrt(index - 1) + 1
    orders = np.arange(1, index)
    coefficients = np.zeros(stride * stride)
    coefficients[orders] = (-1.0) ** (orders + 1) / orders
    powers = [np.eye(len(nilpotent), dtype=nilpotent.dtype)]
    for _ in range(stride):
        powers.append(powers[-1] @ nilpotent)
    pieces = np.tensordot(coefficients.reshape(stride, stride), np.array(powers[:-1]), axes=1)
    total: Array = pieces[-1]
    for piece in pieces[-2::-1]:
        total = total @ powers[-1] + piece
    return total


def scaled_exponential(core: Array) -> Array:
    """A positive multiple of exp(core), whose largest entry is 1 however large `core` is.

    The series of a nilpotent matrix ends. Summing it ignores the eigenvalues that rounding has
    given the matrix, which a general method would follow.
    """
    size = len(core)
    total = term = np.eye(size, dtype=core.dtype)
    for order in range(1, size + 1):
        noise = 100 * size * EPS * (np.abs(term) @ np.abs(core)).max()
        term = term @ core
        if np.abs(term).max() <= noise:
            return total
        term = term / order
        peak = np.abs(total + term).max()
        total, term = (total + term) / peak, term / peak
    # An atom that `tolerance=` has merged is only trace-free.
    total = scipy.linalg.expm(core - np.linalg.eigvals(core).real.max() * np.eye(size))
    return np.asarray(total / np.abs(total).max())
