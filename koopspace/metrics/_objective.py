"""From ground costs to distances: the exponent p, and what becomes of unmatched mass."""

from typing import NamedTuple, Protocol, final

import numpy as np
from attrs import frozen

from koopspace.errors import InvalidValueError
from koopspace.metrics._padding import Padding, Problems
from koopspace.solvers import (
    Coupling,
    optimal_plans,
    optimal_value,
    optimal_values,
    solve,
    solve_partial,
)
from koopspace.typing import BoolArray, FloatArray

# Up to this exponent, every cost that is more than rounding has a power in floating point.
_ALWAYS_SAFE = 16


class Masses(Protocol):
    """What transport needs of a measure."""

    @property
    def masses(self) -> FloatArray:
        """The weights, in any scale."""

    @property
    def rank(self) -> int:
        """The number of modes that have weight."""


class BareMasses(NamedTuple):
    """`Masses` that belong to no measure."""

    masses: FloatArray
    rank: int


def _masses(padding: Padding) -> tuple[FloatArray, FloatArray]:
    return padding.rows.masses, padding.columns.masses


@final
@frozen
class Objective:
    """(min Σ cost^p · plan)^(1/p), over plans that move the fraction `mass`.

    With `unmatched`, which no cost may exceed, the system of lower rank is padded. A plan then
    leaves out the mass that goes to the padding, and its value includes the price of that.
    """

    p: float
    mass: float
    unmatched: float | None = None

    def coupling(self, costs: FloatArray, source: Masses, target: Masses) -> Coupling:
        """An optimal plan between `source` and `target`."""
        powers = self._powers(costs)
        if self.mass < 1:
            return solve_partial(powers, source.masses, target.masses, mass=self.mass)
        if (padding := self._padding_of_one(powers, source, target)) is None:
            return solve(powers, source.masses, target.masses)
        whole, (m, n) = solve(padding.powers, *_masses(padding)), costs.shape
        potentials = whole.source_potential[:m], whole.target_potential[:n]
        return Coupling(whole.plan[:m, :n], whole.value, *potentials)

    def distance(self, costs: FloatArray, source: Masses, target: Masses) -> float:
        """The distance between `source` and `target`."""
        if self.mass < 1:
            return float(self.coupling(costs, source, target).value ** (1 / self.p))
        powers = self._powers(costs)
        if (padding := self._padding_of_one(powers, source, target)) is None:
            value = optimal_value(powers, source.masses, target.masses)
        else:
            value = optimal_value(padding.powers, *_masses(padding))
        return float(value ** (1 / self.p))

    def distances(
        self,
        costs: FloatArray,
        rows: Problems,
        columns: Problems,
        *,
        wanted: BoolArray | None,
        job: int,
    ) -> FloatArray:
        """`distance` for each wanted block of a tile, in a `job` of so many problems."""
        powers = self._powers(costs)
        if (padding := self._padding(powers, rows, columns)) is not None:
            powers, rows, columns = padding.powers, padding.rows, padding.columns
        values = optimal_values(
            powers,
            rows.offsets,
            columns.offsets,
            rows.masses,
            columns.masses,
            wanted=wanted,
            mass=self.mass,
            job=job,
        )
        values = values if padding is None else values * padding.scales
        return values if self.p == 1 else values ** (1 / self.p)

    def plans(
        self, costs: FloatArray, rows: Problems, columns: Problems, *, compiled: bool
    ) -> FloatArray:
        """The plan of `coupling` for each block of a tile, if all the mass moves."""
        powers = self._powers(costs)
        if (padding := self._padding(powers, rows, columns)) is not None:
            powers, rows, columns = padding.powers, padding.rows, padding.columns
        offsets, masses = (rows.offsets, columns.offsets), (rows.masses, columns.masses)
        plans = optimal_plans(powers, *offsets, *masses, compiled=compiled)
        return plans if padding is None else padding.between_real_atoms(plans)

    def _padding(self, powers: FloatArray, rows: Problems, columns: Problems) -> Padding | None:
        if self.unmatched is None:
            return None
        return Padding.of(powers, rows, columns, self._powers(np.array([self.unmatched])).item())

    def _padding_of_one(self, powers: FloatArray, source: Masses, target: Masses) -> Padding | None:
        if self.unmatched is None or source.rank == target.rank:
            return None
        return self._padding(powers, *(Problems.one(s.masses, s.rank) for s in (source, target)))

    def _powers(self, costs: FloatArray) -> FloatArray:
        if self.p == 1:
            return costs
        with np.errstate(over="ignore"):
            powers: FloatArray = costs**self.p
        lost = self.p > _ALWAYS_SAFE and ((powers < 1e-300) & (costs > 1e-14)).any()
        if lost or powers.max() > 1e300:
            raise InvalidValueError(
                f"with p={self.p:g}, the powers of costs from {costs[costs > 0].min():.3g} to "
                f"{costs.max():.3g} are past floating point: lower p, or scale the cost towards 1"
            )
        return powers
