"""One transport problem, by whichever exact method suits its shape and masses."""

import math
import sys
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from koopspace.solvers._coupling import Coupling
from koopspace.solvers._kernel import add_spare_atoms, negligible_share
from koopspace.solvers._runner import run_kernel, worth_compiling
from koopspace.solvers._simplex import network_simplex, normalized
from koopspace.typing import FloatArray, IntArray

LARGE = 128
"""From this many atoms a side, the network simplex beats shortest paths unless masses pair off."""

# Up to this size, SciPy solves an assignment sooner than the interpreter solves the problem it
# stands for, however few atoms that has.
_SMALL_ASSIGNMENT = 48

_NO_PLAN = np.empty((0, 0))
_WANTED = np.array([[True]])


def solve(cost: FloatArray, source_mass: FloatArray, target_mass: FloatArray) -> Coupling:
    """Minimise Σ cost · plan over the plans whose marginals are the two masses.

    Parameters
    ----------
    cost
        Shape (m, n), between 0 and 1e300 so that sums stay finite. It is not checked here.
    source_mass, target_mass
        Shapes (m,) and (n,), non-negative, each with a positive sum. Each is scaled to a total
        of 1. A share below 2 (m + n) ε cannot be told from rounding, and is not moved.
    """
    coupling = solve_if_large(cost, source_mass, target_mass)
    return coupling or _shortest_paths(cost, source_mass, target_mass)


def optimal_value(cost: FloatArray, source_mass: FloatArray, target_mass: FloatArray) -> float:
    """The value of `solve`, up to rounding, without the time to build a plan."""
    units = _as_assignment(source_mass.tobytes(), target_mass.tobytes())
    # Repeated rows are ties, which slow SciPy down more than our kernel once there are many.
    if units is not None and (not units or len(cost) < LARGE):
        for axis, atoms in units:
            cost = cost.take(atoms, axis)
        return math.fsum(cost[_assignment(cost)].tolist()) / len(cost)
    m, n = cost.shape
    if n == 2 and m > _SMALL_ASSIGNMENT:
        return _value_for_two_targets(cost, source_mass, target_mass)
    if m == 2 and n > _SMALL_ASSIGNMENT:
        return _value_for_two_targets(cost.T, target_mass, source_mass)
    coupling = solve_if_large(cost, source_mass, target_mass)
    return coupling.value if coupling else _run(cost, source_mass, target_mass, _NO_PLAN)[0]


def solve_partial(
    cost: FloatArray, source_mass: FloatArray, target_mass: FloatArray, *, mass: float
) -> Coupling:
    """Move only the fraction `mass`, in (0, 1], at the least cost. The rest is as in `solve`.

    The plan sums to `mass`, and its marginals are at most the normalised masses a and b. Atoms with
    mass left over have the largest potential of their side, and the dual value is
    a · u + b · v − (1 − mass) (max u + max v).

    POT solves the balanced problem in which one more atom on each side absorbs the rest for free
    (Chapel, Alaya and Gasso, NeurIPS 2020). Shortest paths take over where it misses the optimum.
    """
    m, n = cost.shape
    supply, room = (
        [*normalized(source_mass).tolist(), 0.0],
        [*normalized(target_mass).tolist(), 0.0],
    )
    scale = mass * add_spare_atoms(supply, room, m, n, 1.0, 1.0, mass)
    masses = np.array(supply), np.array(room)
    padded = np.zeros((m + 1, n + 1))
    padded[:-1, :-1] = cost
    padded[-1, -1] = cost.max() or 1.0  # any positive cost keeps the two new atoms apart
    whole = network_simplex(padded, *masses) or _shortest_paths(padded, *masses)
    return Coupling(
        scale * whole.plan[:-1, :-1],
        scale * whole.value,
        whole.source_potential[:-1],
        whole.target_potential[:-1],
    )


def solve_if_large(
    cost: FloatArray, source_mass: FloatArray, target_mass: FloatArray
) -> Coupling | None:
    """The solution by network simplex, if that is the faster method here and it succeeds."""
    if min(cost.shape) < LARGE:
        return None
    if _as_assignment(source_mass.tobytes(), target_mass.tobytes()) is not None:
        return None
    return network_simplex(cost, source_mass, target_mass)


def _shortest_paths(cost: FloatArray, source_mass: FloatArray, target_mass: FloatArray) -> Coupling:
    plan = np.zeros(cost.shape)
    value, potential = _run(cost, source_mass, target_mass, plan)
    if len(source_mass) < len(target_mass):
        return Coupling(plan, value, potential, (cost.T - potential).min(axis=1))
    return Coupling(plan, value, (cost - potential).min(axis=1), potential)


def _run(
    cost: FloatArray, source_mass: FloatArray, target_mass: FloatArray, plan: FloatArray
) -> tuple[float, FloatArray]:
    m, n = cost.shape
    tile = cost, np.array((0, m)), np.array((0, n)), source_mass, target_mass, _WANTED
    value = np.empty((1, 1))
    potential = run_kernel(
        tile, 1.0, value, plan, largest=(m, n), compiled=worth_compiling(1, m, n)
    )
    return value.item(), potential


def _assignment(cost: FloatArray) -> tuple[IntArray, ...]:
    """The rows and the columns of the cheapest matching in a square `cost`."""
    # SciPy's solver takes about as long to import as Numba, so a small job waits for neither.
    if "scipy.optimize" in sys.modules or worth_compiling(1, *cost.shape):
        return _scipy_solver()(cost)
    units = np.ones(len(cost))
    return _shortest_paths(cost, units, units).plan.nonzero()


@cache
def _scipy_solver() -> Callable[[FloatArray], tuple[IntArray, IntArray]]:
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment


@lru_cache(maxsize=256)
def _as_assignment(source: bytes, target: bytes) -> list[tuple[int, IntArray]] | None:
    """Cut both masses into equally many equal units, which makes transport an assignment.

    Returns (axis, the atom of each unit) for each side whose atoms are not the units themselves,
    or None if it takes too many units. Masses come as bytes to be cached: the same few recur.
    """
    sides = []
    for raw in source, target:
        mass = np.frombuffer(raw).tolist()
        unit = min(filter(None, mass))
        if not all((each / unit).is_integer() for each in mass):
            unit = 1.0
            if not all(map(float.is_integer, mass)):
                return None
        sides.append([int(each / unit) for each in mass])
    size = math.lcm(*map(sum, sides))
    if size > max(_SMALL_ASSIGNMENT, 2 * min(map(len, sides))):
        return None
    return [
        (axis, np.repeat(np.arange(len(counts)), np.multiply(counts, size // sum(counts))))
        for axis, counts in enumerate(sides)
        if counts != [1] * size
    ]


def _value_for_two_targets(
    cost: FloatArray, source_mass: FloatArray, target_mass: FloatArray
) -> float:
    """Fill the first target from the sources that gain most by going there."""
    order = np.argsort(cost[:, 0] - cost[:, 1])
    supply = normalized(source_mass)[order]
    room = normalized(target_mass)[0] - (np.cumsum(supply) - supply)
    first = np.minimum(np.maximum(room, 0.0), supply)
    plan = np.array((first, supply - first))
    plan[plan <= negligible_share(*cost.shape)] = 0.0
    return float(np.vdot(plan, cost[order].T))
