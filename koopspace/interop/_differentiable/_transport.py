"""From a batch of cost matrices to distances, under optimal plans that are held constant."""

from functools import partial

import numpy as np

from koopspace._arrays import power
from koopspace.errors import InvalidCostError
from koopspace.interop._differentiable._backend import AnyArray, Backend, HostArray, Shape
from koopspace.metrics import BareMasses, Objective, Problems
from koopspace.solvers import worth_compiling


def distances(
    backend: Backend,
    objective: Objective,
    costs: AnyArray,
    masses: tuple[AnyArray | None, AnyArray | None],
    *,
    has_moving_masses: bool,
) -> AnyArray:
    """The distance for each (m, n) matrix of `costs`, between masses that are 1 unless given.

    An optimal plan stays optimal to first order, and the potentials are the slopes in the masses.
    """
    batch, (m, n) = tuple(costs.shape[:-2]), costs.shape[-2:]
    results: list[tuple[type, Shape]] = [(float, (m, n)), (float, ())]
    results += [(float, (m,)), (float, (n,))] * has_moving_masses
    arguments = [(costs, 2), (masses[0], 1), (masses[1], 1)]
    solve = partial(_solve, objective, has_moving_masses)
    plans, price, *slopes = backend.on_host(solve, batch, arguments, results)
    values = (plans * (costs if objective.p == 1 else costs**objective.p)).sum((-2, -1))
    if objective.unmatched is not None:
        values = values + price
    for slope, given in zip(slopes, masses, strict=False):
        if given is not None:
            values = values + (slope * backend.variation(given)).sum(-1)
    return values if objective.p == 1 else power(values, 1 / objective.p)


def _solve(
    objective: Objective,
    with_slopes: bool,
    costs: HostArray,
    sources: HostArray | None,
    targets: HostArray | None,
) -> list[HostArray]:
    """The plans, the price of the unmatched modes, and if asked the slopes in either masses."""
    count, m, n = costs.shape
    if not (costs.min() >= 0 and costs.max() < 1e300):
        raise InvalidCostError(
            f"the ground costs range from {costs.min():g} to {costs.max():g}, but must be finite "
            "and not negative: keep learned factors positive, as with softplus, and η within [0, 1]"
        )
    sources = np.ones((count, m)) if sources is None else sources
    targets = np.ones((count, n)) if targets is None else targets
    ranks = (sources > 0).sum(axis=1), (targets > 0).sum(axis=1)
    price, shares = np.zeros(count), [1.0, 1.0]
    if objective.unmatched is not None:
        shares = [rank / np.maximum(*ranks) for rank in ranks]
        price += objective.unmatched**objective.p * np.abs(shares[0] - shares[1])
    if objective.mass == 1 and not with_slopes:
        return [_in_tiles(objective, costs, sources, targets, ranks), price]

    couplings = [
        objective.coupling(cost, BareMasses(source, a), BareMasses(target, b))
        for cost, source, target, a, b in zip(costs, sources, targets, *ranks, strict=True)
    ]
    results = [np.array([coupling.plan for coupling in couplings]), price]
    if with_slopes:
        is_apart = np.array([[coupling.value > 0] for coupling in couplings])
        for masses, share, side in zip(
            (sources, targets), shares, ("source", "target"), strict=True
        ):
            potentials = np.array([getattr(each, f"{side}_potential") for each in couplings])
            totals = masses.sum(axis=1, keepdims=True)
            potentials = np.where(is_apart & (masses > 0), potentials, 0)
            potentials -= np.vecdot(potentials, masses)[:, None] / totals  # they are normalised
            results.append(potentials * (masses > 0) * np.reshape(share, (-1, 1)) / totals)
    return results


def _in_tiles(
    objective: Objective,
    costs: HostArray,
    sources: HostArray,
    targets: HostArray,
    ranks: tuple[HostArray, HostArray],
) -> HostArray:
    """The plans. All problems with the same target masses make one tile, a single problem wide."""
    (count, m, n), plans = costs.shape, np.empty(costs.shape)
    compiled, groups = worth_compiling(count, m, n), [np.arange(count)]
    if count > 1 and (targets != targets[0]).any():
        labels = np.unique(targets, axis=0, return_inverse=True)[1].ravel()
        groups = np.split(np.argsort(labels), np.cumsum(np.bincount(labels))[:-1])
    for group in groups:
        rows = Problems(np.arange(len(group) + 1) * m, sources[group].ravel(), ranks[0][group])
        columns = Problems.one(targets[group[0]], ranks[1][group[0]])
        tile = objective.plans(costs[group].reshape(-1, n), rows, columns, compiled=compiled)
        plans[group] = tile.reshape(-1, m, n)
    return plans
