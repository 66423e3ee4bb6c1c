"""The barycenters B(w) of a few references, and the weights w that stand for a system.

Under weights w a system x scores Σ wᵢ d²(x, rᵢ), and the barycenter has the least score, V(w). The
coordinates of x minimise its excess over V(w). That is convex in w, since V is a minimum of linear
functions, and its gradient is d²(x, rᵢ) − d²(B(w), rᵢ). The second term does not depend on x, so
one table of barycenters serves a whole collection.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Final, final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._collections import Many
from koopspace.barycenters import DEFAULT_METRIC, LocalModel, barycenter, smallest_step
from koopspace.dictionaries._reduced import ReducedSystems
from koopspace.dictionaries._simplex import Lattice, curvature_of, minimise, newton_step
from koopspace.errors import SizeLimitError
from koopspace.metrics import System, TransportMetric, as_systems
from koopspace.operators import Operator
from koopspace.typing import FloatArray

MAX_REFERENCES: Final = 32
"""The most references. A table of their barycenters has at least one for each pair."""

TOLERANCE: Final = 1e-5
"""The default accuracy of a weight."""

# Coordinates that are found without a table take about this many barycenters.
_SOLVES_EACH = 4

# A table with a larger error in the weights is no better a start than a flat space is.
_USEFUL = 0.03


@final
@frozen(eq=False)
class BarycenterFamily:
    """All barycenters of some references, as operators in the space of `reduced.systems`.

    Attributes
    ----------
    references, reduced
        The references, as given and in their span.
    metric
        The metric of the barycenters.
    lattice
        The weights at which barycenters are tabulated, once the table is first needed.
    """

    references: Sequence[System]
    reduced: ReducedSystems
    metric: TransportMetric
    lattice: Lattice

    @staticmethod
    def of(
        references: Sequence[System], metric: TransportMetric, *, fine: bool = True
    ) -> "BarycenterFamily":
        """Check the references. A table that is not `fine` has about a quarter of the nodes."""
        require_few(len(references), "the number of references")
        nodes, degree = (91, 16) if fine else (21, 6)
        lattice = Lattice.within(len(references), nodes=nodes, degree=degree)
        return BarycenterFamily(
            references, ReducedSystems.of(references, metric, "references"), metric, lattice
        )

    @property
    def dt(self) -> float:
        """The step of the barycenters."""
        return smallest_step(self.reduced.systems)

    def at(self, weights: FloatArray) -> Operator:
        """B(w)."""
        return barycenter(self.reduced.systems, weights, metric=self.metric).operator

    @cached_property
    def table(self) -> tuple[Operator, ...]:
        """B(w) at each node of the lattice."""
        return tuple(map(self.at, self.lattice.nodes))

    def coordinates(
        self,
        systems: Sequence[System],
        name: str,
        *,
        tol: float,
        tabulate: bool,
        n_jobs: int | None,
    ) -> FloatArray:
        """The weights of each of `systems`, which errors call `name`, within `tol`."""
        for index, system in enumerate(systems):
            space = self.metric.measure(system, name=f"{name}[{index}]").space
            space.require_same(self.references[0].space, f"{name}[{index}] and the references")
        squares = self.metric.pairwise(systems, self.references, n_jobs=n_jobs) ** 2
        error = self._table_error if tabulate else np.inf
        if error < _USEFUL or error <= tol:
            weights = self.from_table(squares, tol)
        else:
            weights = np.array([self._as_if_flat(row) for row in squares])
        if error > tol:
            for index, system in enumerate(systems):
                start = self._own_weights(system)
                start = weights[index] if start is None else start
                weights[index] = self._solve(self._squares_at, squares[index], start, tol)
        return weights

    def from_table(self, squares: FloatArray, tol: float) -> FloatArray:
        """`coordinates`, with d²(B(w), rᵢ) interpolated from the table."""
        model = self.lattice.interpolant(self._tabulated)
        return np.array([self._solve(model, row, self._as_if_flat(row), tol) for row in squares])

    def beyond_faces(self, squares: FloatArray, weights: FloatArray) -> FloatArray:
        """The `weights` from the table, continued linearly to negative ones past the faces."""
        slopes = squares - self.lattice.shares(weights) @ self._tabulated
        slopes -= slopes.mean(axis=1, keepdims=True)
        return np.asarray(weights - np.linalg.solve(self._curvature, slopes.T).T)

    def _solve(
        self,
        model: Callable[[FloatArray], FloatArray],
        squares: FloatArray,
        start: FloatArray,
        tol: float,
    ) -> FloatArray:
        if not self._apart.any():
            return np.full(len(squares), 1 / len(squares))
        return minimise(lambda weights: squares - model(weights), start, self._curvature, tol)

    def _own_weights(self, system: System) -> FloatArray | None:
        """The weights of a system that is stationary, as barycenters are, or None for any other.

        Where `barycenter` finds a minimum that is only local, the excess need not lead to them.
        """
        rank, *ranks = (len(self.metric.measure(each).right) for each in (system, *self.references))
        if rank not in ranks:
            return None
        return next(
            LocalModel.at_each([system], self.references, self.metric, dt=self.dt)
        ).balance()

    def _as_if_flat(self, squares: FloatArray) -> FloatArray:
        """The answer in a Euclidean space, where d²(B(w), rᵢ) is linear in w up to a constant."""
        nearest = squares.argmin()
        corner = np.eye(len(squares))[nearest]
        return newton_step(corner, squares - self._apart[nearest], self._curvature)

    def _squares(self, systems: Sequence[System]) -> FloatArray:
        return self.metric.pairwise(systems, self.reduced.systems, n_jobs=1) ** 2

    def _squares_at(self, weights: FloatArray) -> FloatArray:
        return np.asarray(self._squares([self.at(weights)])[0])

    @cached_property
    def _apart(self) -> FloatArray:
        return self._squares(self.reduced.systems)

    @cached_property
    def _curvature(self) -> FloatArray:
        return curvature_of(self._apart)

    @cached_property
    def _tabulated(self) -> FloatArray:
        return self._squares(self.table)

    @cached_property
    def _table_error(self) -> float:
        """Twice the worst error of `from_table` on other barycenters, near each corner and face."""
        corners = len(self.reduced.systems)
        bases = np.vstack([np.eye(corners), 1 - np.eye(corners)])
        probes = bases + np.random.default_rng(0).uniform(0.05, 0.7, bases.shape)
        probes /= probes.sum(axis=1, keepdims=True)
        found = self.from_table(self._squares([self.at(probe) for probe in probes]), 1e-10)
        return 2 * float(np.abs(found - probes).max())


def require_few(references: int, name: str) -> None:
    """Refuse more than `MAX_REFERENCES`."""
    if references > MAX_REFERENCES:
        raise SizeLimitError(
            f"{name} is at most {MAX_REFERENCES}, got {references}: a family with n parameters "
            "needs few more than n + 1, which DictionaryLearning finds from a collection"
        )


def barycentric_coordinates(
    systems: Many[System],
    references: Many[System],
    *,
    metric: TransportMetric = DEFAULT_METRIC,
    tol: float = TOLERANCE,
    n_jobs: int | None = -1,
) -> FloatArray:
    """For each system x, the weights w under which it is most nearly a barycenter of `references`.

    They minimise Σ wᵢ d²(x, rᵢ) − Σ wᵢ d²(B(w), rᵢ), where B(w) is `barycenter(references, w)`.
    This is convex in w, and zero where x = B(w). In a flat space it equals d²(x, B(w)).

    Parameters
    ----------
    systems, references
        Operators or spectral measures in one space, of any mix of ranks and sampling rates.
    metric
        The metric d, as in `barycenter`.
    tol
        The accuracy of each weight. Where several weights give one barycenter, any one is returned.
    n_jobs
        The number of workers for the distances to the references, as in joblib.

    Returns
    -------
    FloatArray
        (systems, references) weights. Each row is non-negative and sums to 1.

    Examples
    --------
    >>> from koopspace.learn import barycentric_coordinates
    >>> systems = [ks.Operator.from_ode([[-rate]], dt=0.1) for rate in (1, 2, 8, 9)]
    >>> barycentric_coordinates(systems[1:2], [systems[0], systems[3]]).round(3)
    array([[0.875, 0.125]])
    """
    members, corners = as_systems(systems, "systems"), as_systems(references, "references")
    tol, family = check.positive(tol, "tol"), BarycenterFamily.of(corners, metric)
    tabulate = _SOLVES_EACH * len(members) > len(family.lattice.nodes) + 2 * len(corners)
    return family.coordinates(members, "systems", tol=tol, tabulate=tabulate, n_jobs=n_jobs)
