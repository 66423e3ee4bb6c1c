"""Transport between systems of unequal rank, as ordinary transport with one more atom on a side.

Each system's masses are scaled to sum to its rank. A *spare* atom then brings all systems up to
one total. It costs the penalty to reach from a real atom, and nothing from another spare. No move
costs more than the penalty, so spares go to spares first, and the total does not matter.
"""

from typing import final

import numpy as np
from attrs import frozen

from koopspace.typing import FloatArray, IntArray


@final
@frozen(eq=False)
class Problems:
    """The rows, or the columns, of a tile of transport problems.

    Problem i has the atoms from `offsets[i]` to `offsets[i + 1]`, and `ranks[i]` modes.
    """

    offsets: IntArray
    masses: FloatArray
    ranks: IntArray

    @staticmethod
    def one(masses: FloatArray, rank: int) -> "Problems":
        """A single system."""
        return Problems(np.array([0, len(masses)]), masses, np.array([rank]))

    def padded(self, total: int) -> tuple["Problems", IntArray]:
        """These with spares, and for each atom there its position here, or −1 for a spare."""
        scales = self.ranks / np.add.reduceat(self.masses, self.offsets[:-1])
        is_short = self.ranks < total
        ends = self.offsets[1:][is_short]
        masses = self.masses * np.repeat(scales, np.diff(self.offsets))
        problems = Problems(
            self.offsets + np.concatenate([[0], np.cumsum(is_short)]),
            np.insert(masses, ends, total - self.ranks[is_short]),
            np.full(len(self.ranks), total),
        )
        return problems, np.insert(np.arange(len(masses)), ends, -1)


@final
@frozen(eq=False)
class Padding:
    """A tile of problems with their spares.

    Attributes
    ----------
    powers, rows, columns
        The padded tile.
    positions
        For its rows and for its columns, where each atom was before, or −1 for a spare.
    scales
        For each problem, the factor that takes a padded value or plan to the larger of its ranks.
    """

    powers: FloatArray
    rows: Problems
    columns: Problems
    positions: tuple[IntArray, IntArray]
    scales: FloatArray

    @staticmethod
    def of(
        powers: FloatArray, rows: Problems, columns: Problems, penalty: float
    ) -> "Padding | None":
        """The padding of a tile whose `powers` are at most `penalty`; None if all ranks agree."""
        total = int(max(rows.ranks.max(), columns.ranks.max()))
        if min(rows.ranks.min(), columns.ranks.min()) == total:
            return None
        (tall, down), (wide, across) = rows.padded(total), columns.padded(total)
        bordered = np.empty((len(powers) + 1, powers.shape[1] + 1))
        bordered[:-1, :-1] = powers
        bordered[-1], bordered[:, -1], bordered[-1, -1] = penalty, penalty, 0
        padded = bordered.take(across, axis=1).take(down, axis=0)
        scales = total / np.maximum.outer(rows.ranks, columns.ranks)
        return Padding(padded, tall, wide, (down, across), scales)

    def between_real_atoms(self, plans: FloatArray) -> FloatArray:
        """The padded `plans` without their spares, in shares of each problem's larger rank."""
        heights, widths = np.diff(self.rows.offsets), np.diff(self.columns.offsets)
        scaled = plans * np.repeat(np.repeat(self.scales, heights, axis=0), widths, axis=1)
        return np.asarray(scaled[self.positions[0] >= 0][:, self.positions[1] >= 0])
