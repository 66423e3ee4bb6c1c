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


def power_sums(operators: FloatArray) -> FloatArray:
    """The arsinh of Σ νᵏ over the multipliers ν of each matrix in a stack, for k from 1 to 16.

    The sum is the trace of the k-th power, so no eigenvalue is computed or matched. The arsinh
    keeps a growing mode from outweighing all the others.
    """
    low = [operators]
    while len(low) < _POWERS:
        low.append(low[-1] @ operators)
    high = [low[-1]]
    while len(high) < _POWERS - 1:
        high.append(high[-1] @ low[-1])
    traces = [np.einsum("...ii", power) for power in low]
    # The trace of a product needs no product.
    traces += [np.einsum("...ij,...ji", a, b) for a in high for b in low]
    return np.asarray(np.arcsinh(np.stack(traces, axis=-1)))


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
