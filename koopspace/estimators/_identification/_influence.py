"""Multipliers from an instrumental-variable regression, and how each part of the data moves them.

With states a, their successors b and instruments z, the step is A = (zᴴa)⁻¹ zᴴb. For a multiplier ν
with right and left eigenvectors v and w, row t moves ν by w (zᴴa)⁻¹ z̄ₜ (bₜ − ν aₜ) v. The scatter
of those moves, summed over blocks of time, is the sampling error, whatever the noise is like.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from koopspace.typing import Array, ComplexArray

_MAX_BLOCKS = 128
_LEAST_BLOCKS = 24
# Neighbouring blocks are pooled with these weights, since noise that enters one step leaves the
# next, and a hard edge would count it.
_TAPER = np.array([1, 2, 2, 1]) / math.sqrt(10)


class Sums(NamedTuple):
    """zᴴa and zᴴb, each summed within every block of time: two (blocks, r, r) arrays."""

    now: Array
    later: Array


def block_sums(scores: Iterable[Sequence[Array]], count: int, *, reach: int, center: bool) -> Sums:
    """The sums of `count` rows (a, b, z) that come in batches, about their means if `center`.

    The noise in two rows is independent if they are more than `reach` apart.
    """
    size = max(math.ceil(count / _MAX_BLOCKS), min(reach, count // _LEAST_BLOCKS))
    totals: Array = np.empty(0)
    seen = order = 0
    for now, later, instruments in scores:
        order, rows = now.shape[1], np.hstack([now, later, np.ones((len(now), 1)), instruments])
        if not seen:
            totals = np.zeros((math.ceil(count / size), order + 1, 2 * order + 1), rows.dtype)
        # The rows that finish a block, then whole blocks, then those that start another.
        head = min(-seen % size, len(rows))
        for part in np.split(rows, [head, len(rows) - (len(rows) - head) % size]):
            if len(part):
                blocks = part.reshape(-1, min(size, len(part)), rows.shape[1])
                target = totals[seen // size : seen // size + len(blocks)]
                np.add(target, _products(blocks, order), out=target)
                seen += len(part)
    if center:
        # The column of ones gave each block's own sums, with which the means are taken out.
        means = totals.sum(axis=0) / count
        totals -= totals[:, :, -1:] * np.append(means[0, :-1], 0)
        totals[:, 1:] -= means[1:, -1:] * totals[:, :1]
    return Sums(totals[:, 1:, :order], totals[:, 1:, order:-1])


def _products(blocks: Array, order: int) -> Array:
    """(1, z)ᴴ (a, b, 1) for each block of rows (a, b, 1, z)."""
    return blocks[:, :, 2 * order :].conj().transpose(0, 2, 1) @ blocks[:, :, : 2 * order + 1]


def solve_pencil(sums: Sums) -> tuple[Array, ComplexArray, Array]:
    """The step, its multipliers, and rows of errors whose products sum to their covariance."""
    total = sums.now.sum(axis=0)
    step = np.linalg.solve(total, sums.later.sum(axis=0))
    multipliers, right = np.linalg.eig(step)
    left = np.linalg.pinv(total @ right, rtol=1e-17)
    shares, pulls = (np.einsum("ji,bij->bj", left, part @ right) for part in sums)
    return step, multipliers.astype(complex), _pooled(pulls - multipliers * shares, shares)


def _pooled(moves: Array, shares: Array) -> Array:
    """Rows of errors, from how each block `moves` the estimates, and its `shares` in them."""
    count = len(moves)
    weights = sum(w * np.eye(count + 3, count, -k) for k, w in enumerate(_TAPER))
    # The estimate has followed each block in proportion to its share, which hides part of its move.
    shares = np.abs(shares) / np.abs(shares).sum(axis=0)
    hidden = np.clip(np.sum((weights @ shares) ** 2, axis=0), 1e-3, 0.75)
    # With few blocks to go by, Student's 95% quantile is this much above the normal one.
    freedom = 1.4 * (1 / hidden - 1)
    return np.asarray(weights @ moves * (1 + 1.2 / freedom) / np.sqrt(1 - hidden))


def complex_errors(variance: Array, pseudo_variance: Array) -> ComplexArray:
    """The standard errors of Re δ and Im δ as one complex number, from E |δ|² and E δ²."""
    real, imaginary = (np.maximum(variance.real + k * pseudo_variance.real, 0) / 2 for k in (1, -1))
    return np.asarray(np.sqrt(real) + 1j * np.sqrt(imaginary))
