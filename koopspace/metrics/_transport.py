"""An optimal plan between two systems, and its explanation."""

from functools import cached_property
from typing import final

import numpy as np
from attrs import frozen

from koopspace._frozen import HoldsArrays
from koopspace._tables import PrintsAsTable, Table
from koopspace.costs import GroundCost, WeightedNorm
from koopspace.spectra import SpectralAtom, SpectralMeasure
from koopspace.typing import FloatArray

_ROUNDING = 1e-12  # of a share of the mass


@final
@frozen(eq=False)
class Move:
    """Some mass going from one atom to another.

    Attributes
    ----------
    source, target
        The two atoms.
    mass
        The entry of the plan.
    cost
        The ground cost between the atoms.
    eigenvalue_share, shape_share
        The parts of that cost, which sum to 1 unless it is zero. The shape's part is what would
        remain if the eigenvalues agreed; under `SGOT` both are taken before the q-th root.
    """

    source: SpectralAtom
    target: SpectralAtom
    mass: float
    cost: float
    eigenvalue_share: float
    shape_share: float


@final
@frozen(eq=False)
class Unmatched:
    """Some mass that has no counterpart in the other system, and costs the metric's `unmatched`.

    Attributes
    ----------
    atom
        The atom.
    mass
        Its part that is left over, on the scale of the plan.
    """

    atom: SpectralAtom
    mass: float


@final
@frozen(eq=False, repr=False, kw_only=True)
class Transport(HoldsArrays, PrintsAsTable):
    """Which mode went where, and what each move cost. `print` shows it as a table.

    Attributes
    ----------
    distance
        (Σ cost_matrix^p · plan)^(1/p). With `unmatched`, unmatched^p · (1 − Σ plan) joins the sum.
    plan
        The mass that moves from each atom of `source`, down the rows, to each atom of `target`.
        With `unmatched`, masses are shares of the larger rank, and a move at the cap is left out.
    cost_matrix
        The ground costs, capped at `unmatched` and before the power p.
    source_potential, target_potential
        Dual variables u and v that prove the plan optimal: uᵢ + vⱼ ≤ cost_matrixᵢⱼ^p, with equality
        wherever mass moves.
    source, target
        The two measures, after the metric's weighting and normalisation, but without its `unit`.
    cost, p, unmatched
        Those of the metric.
    unit
        The `unit` of its `PhysicalTime`, in which the costs were taken.
    time_unit
        What the measures' rates are per: "s", or "sample" under `PerSample`.
    """

    distance: float
    plan: FloatArray
    cost_matrix: FloatArray
    source_potential: FloatArray
    target_potential: FloatArray
    source: SpectralMeasure
    target: SpectralMeasure
    cost: GroundCost
    p: float
    time_unit: str
    unmatched: float | None = None
    unit: float = 1.0

    def __repr__(self) -> str:
        return f"<{self._title()}>"

    @cached_property
    def moves(self) -> tuple[Move, ...]:
        """The entries of the plan that are not zero, in the order of the source atoms."""
        order = self.cost.order if isinstance(self.cost, WeightedNorm) else 1
        moves = []
        for i in np.flatnonzero(self.plan.any(axis=1)).tolist():
            shape_costs = self._shape_costs(i)
            for j in np.flatnonzero(self.plan[i]).tolist():
                cost = float(self.cost_matrix[i, j])
                shape = min(float(shape_costs[j] / cost), 1.0) ** order if cost else 0.0
                atoms = self.source.atoms[i], self.target.atoms[j]
                moves.append(Move(*atoms, float(self.plan[i, j]), cost, bool(cost) - shape, shape))
        return tuple(moves)

    @property
    def vanished(self) -> tuple[Unmatched, ...]:
        """Under `unmatched`, the modes of `source` that have no counterpart in `target`."""
        return self._left_over(self.source, self.plan.sum(axis=1))

    @property
    def appeared(self) -> tuple[Unmatched, ...]:
        """Under `unmatched`, the modes of `target` that have no counterpart in `source`."""
        return self._left_over(self.target, self.plan.sum(axis=0))

    def _left_over(self, measure: SpectralMeasure, moved: FloatArray) -> tuple[Unmatched, ...]:
        if self.unmatched is None:
            return ()
        rest = measure.weights * (measure.rank / max(self.source.rank, self.target.rank)) - moved
        atoms = np.flatnonzero(rest > _ROUNDING).tolist()
        return tuple(Unmatched(measure.atoms[atom], float(rest[atom])) for atom in atoms)

    def _shape_costs(self, atom: int) -> FloatArray:
        """The costs from one source atom, had every atom its eigenvalue."""
        tables = self.source.table.select(np.arange(len(self.source)) == atom), self.target.table
        eigenvalue = self.source.eigenvalues[atom]
        source, target = (
            SpectralMeasure.from_table(
                table.with_eigenvalues(np.full(len(table), eigenvalue)).in_time_unit(self.unit)
            )
            for table in tables
        )
        return self.cost.matrix(source, target).ravel()

    def _title(self) -> str:
        sizes = f"{len(self.source)} to {len(self.target)} atoms"
        return f"Transport from {sizes}, distance {self.distance:.4g}"

    def _table(self) -> Table:
        rate = "Hz" if self.time_unit == "s" else f"cycles/{self.time_unit}"
        decay = f"decay/{self.time_unit}"
        header = f"from {rate}", decay, f"to {rate}", decay, "mass", "cost", "eigenvalue", "shape"
        rows: list[tuple[float | str, ...]] = [
            (
                *(x for atom in (m.source, m.target) for x in (atom.frequency, atom.decay_rate)),
                *(m.mass, m.cost, f"{m.eigenvalue_share:.0%}", f"{m.shape_share:.0%}"),
            )
            for m in self.moves
        ]
        price = self.unmatched or 0.0, "", ""
        rows += [
            (m.atom.frequency, m.atom.decay_rate, "vanished", "", m.mass, *price)
            for m in self.vanished
        ]
        rows += [
            ("appeared", "", m.atom.frequency, m.atom.decay_rate, m.mass, *price)
            for m in self.appeared
        ]
        return Table(self._title(), header, rows)
