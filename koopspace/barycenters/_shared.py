"""The modes on which all inputs agree, and the caps under which a mean leaves them alone.

Squared costs prefer many short moves to one long one. A mode that only some inputs have then pushes
all its neighbours along, unless `unmatched` makes it cheaper to leave that mode out.
"""

from collections.abc import Iterator
from typing import final

import numpy as np
from attrs import frozen

from koopspace.gradients import Modes, Problem
from koopspace.spectra import SpectralMeasure
from koopspace.typing import ComplexArray, FloatArray

# Inputs agree on a mode if its copies are this much nearer to each other than to any other mode.
_AGREEMENT = 4


@final
@frozen(eq=False)
class SharedModes:
    """The modes that every input has.

    Attributes
    ----------
    eigenvalues, radii
        Each one in one input, and a disk around that which holds any mean of its copies.
    rank
        The sum of their multiplicities.
    separation
        The least cost from one of them to another mode.
    reach
        A cap that is above the cost from any mode to its nearest in another input.
    """

    eigenvalues: ComplexArray
    radii: FloatArray
    rank: int
    separation: float
    reach: float

    @staticmethod
    def of(problem: Problem) -> "SharedModes":
        """Those of the problem's systems, whose cost must read nothing but gaps."""
        own, fixed = min(problem.span.tables, key=lambda table: len(table.right)), problem.fixed
        costs = problem.metric.cost.matrix(
            *(SpectralMeasure(t, np.ones(len(t)), None, None) for t in (own, fixed))
        )
        rows = np.arange(len(own))[:, None]
        copies = np.transpose([block.argmin(axis=1) for block in problem.split(costs)])
        copies += problem.offsets[:-1]
        spreads = costs[rows, copies].max(axis=1)
        costs[rows, copies] = np.inf
        separations = costs.min(axis=1)
        agreed = np.isfinite(separations) & (_AGREEMENT * spreads < separations)
        gaps = np.abs(own.eigenvalues[:, None] - fixed.eigenvalues[copies]).max(axis=1)
        separation = float(separations[agreed].min()) if agreed.any() else 0.0
        return SharedModes(
            own.eigenvalues[agreed],
            (gaps + 1e-6 * problem.unit)[agreed],
            int(own.multiplicities[agreed].sum()),
            separation,
            2 * max(float(spreads.max()), separation, 1.0),
        )

    def are_held_by(self, modes: Modes) -> bool:
        """Whether `modes` has each of them."""
        gaps = np.abs(self.eigenvalues[:, None] - modes.eigenvalues).min(axis=1)
        return bool((gaps <= self.radii).all())

    def caps_below(self, cap: float | None) -> Iterator[float]:
        """Ever lower caps. Under the last, no move between a shared mode and another one pays."""
        cap = min(cap or np.inf, 2 * self.reach)
        while cap > self.separation / 2 > 0:
            yield (cap := cap / 2)
