"""A distance between Koopman operators that is Euclidean in coordinates of each one alone.

All the distances between two collections are then one matrix product, and exp(−γ · distance) is a
positive definite kernel.
"""

from typing import final

import numpy as np
from attrs import frozen

from koopspace.metrics import Metric
from koopspace.operators import Operator
from koopspace.typing import FloatArray

# Traces are taken of the powers up to the square of this.
_POWERS = 4
# The powers of matrices with so many entries in all stay in cache.
_AT_ONCE = 2**14


def power_sums(operators: FloatArray) -> FloatArray:
    """The arsinh of Σ νᵏ over the multipliers ν of each matrix in a stack, for k from 1 to 16.

    The sum is the trace of the k-th power, so no eigenvalue is computed or matched. The arsinh
    keeps a growing mode from outweighing all the others.
    """
    matrices = operators.reshape(-1, *operators.shape[-2:])
    step = max(1, _AT_ONCE // matrices[0].size)
    traces = [_traces(matrices[at : at + step]) for at in range(0, len(matrices), step)]
    return np.asarray(np.arcsinh(np.concatenate(traces)).reshape(*operators.shape[:-2], -1))


def _traces(matrices: FloatArray) -> FloatArray:
    """The trace of A^(4i + j) is the dot product of the entries of (Aᵀ)^4i and A^j."""
    count, dim, _ = matrices.shape
    low, high = np.empty((2, count, _POWERS, dim, dim))
    low[:, 0] = matrices
    for j in range(1, _POWERS):
        np.matmul(low[:, j - 1], matrices, out=low[:, j])
    high[:, 0], high[:, 1] = np.eye(dim), low[:, -1].mT
    for i in range(2, _POWERS):
        np.matmul(high[:, i - 1], high[:, 1], out=high[:, i])
    return high.reshape(count, _POWERS, -1) @ low.reshape(count, _POWERS, -1).mT


def squared_distances(rows: FloatArray, columns: FloatArray, norms: FloatArray) -> FloatArray:
    """Between two sets of coordinates, where `norms` are the squared lengths of the `columns`."""
    return np.asarray(np.vecdot(rows, rows)[:, None] + norms - 2 * (rows @ columns.T)).clip(0)


@final
@frozen
class OperatorGap(Metric):
    """`spectrum` · ‖s − s'‖² + `matrix` · ‖K − K'‖², for real operators K with `power_sums` s.

    The second norm is Hilbert–Schmidt. An operator that has several `blocks`, one for each channel,
    is block diagonal, and each block has its own sums.
    """

    spectrum: float
    matrix: float
    blocks: int

    @property
    def requires_same_space(self) -> bool:
        """True."""
        return True

    def __call__(self, a: Operator, b: Operator, /) -> float:
        """The distance from `a` to `b`."""
        a.space.require_same(b.space, "the two systems")
        matrices = np.array([a.to_matrix().real, b.to_matrix().real])
        dim = matrices.shape[1] // self.blocks
        blocks = np.einsum("nbibj->nbij", matrices.reshape(2, self.blocks, dim, self.blocks, dim))
        first, second = self.coordinates(blocks)
        return float(np.sum((first - second) ** 2))

    def coordinates(self, operators: FloatArray) -> FloatArray:
        """A row for each series' blocks. The squared distance of two rows is this distance."""
        terms = (self.spectrum, power_sums(operators)), (self.matrix, operators)
        return np.hstack([np.sqrt(c) * x.reshape(len(x), -1) for c, x in terms])
