"""Exact transport by successive shortest paths, for a tile of small dense problems.

This code is written once and runs two ways, with identical results: on lists in the interpreter,
and on arrays under Numba. It allocates nothing. All of it stays in one file, because Numba checks
only that file's date before it trusts its cache.

Each row in turn ships its mass along the cheapest paths to columns that have room (Ahuja, Magnanti
and Orlin, *Network Flows*, section 9.7). Costs are only added and compared, never tested against a
tolerance, so their scale does not matter. A huge cost enters the prices only if it must be paid.
"""

from math import inf
from typing import NamedTuple

from koopspace.typing import FloatArray

EPSILON = 2.0**-52

VECTORS = 7
"""How many rows `solve_tile` needs in each of `reals` and `indices`."""

POTENTIAL = 6
"""The row of `reals` where `solve_tile` leaves the potentials of the last block's shorter side."""


class TileWindow(NamedTuple):
    """Where an m × n problem lies in the tile.

    A wide block is read `transposed`, as a search takes time quadratic in the number of columns.
    """

    cost: list[list[float]]
    row_mass: list[float]
    column_mass: list[float]
    top: int
    left: int
    m: int
    n: int
    transposed: bool


class FlowState(NamedTuple):
    """One m × n problem and the state of its solution, in buffers that may be larger."""

    m: int
    n: int
    cost: list[list[float]]
    # The plan, by columns: j gets amounts[j][k] from row senders[j][k], for k below degree[j].
    amounts: list[list[float]]
    senders: list[list[int]]
    degree: list[int]
    supply: list[float]
    room: list[float]
    price: list[float]
    # The search tree: column j is reached from via_row[j], and row i by undoing the shipment
    # via_slot[i] of column via_column[i].
    distance: list[float]
    via_row: list[int]
    via_column: list[int]
    via_slot: list[int]
    last_search: list[int]
    # The columns that the search has settled, in order, with their prices and distances.
    settled: list[int]
    settled_price: list[float]
    settled_distance: list[float]
    # The prices for the costs as given, summed over the passes of `_solve_block`.
    potential: list[float]


def negligible_share(m: int, n: int) -> float:
    """The most that rounding can leave over when m and n masses, each of total 1, are matched."""
    return 2 * (m + n) * EPSILON


def solve_tile(
    cost: list[list[float]],
    row_offsets: list[int],
    column_offsets: list[int],
    row_mass: list[float],
    column_mass: list[float],
    wanted: list[list[bool]],
    fraction: float,
    values: FloatArray,
    plans: FloatArray,
    block: list[list[float]],
    amounts: list[list[float]],
    senders: list[list[int]],
    reals: list[list[float]],
    indices: list[list[int]],
) -> None:
    """Write each wanted block's optimal value to `values` and, unless `plans` is empty, its plan.

    A `fraction` below 1 asks for the values of partial transport.

    The arguments after `plans` are scratch space. With m and n above every block's longer and
    shorter side, their shapes are (m, n), (n, m) twice, and (VECTORS, m) twice.
    """
    for a in range(len(row_offsets) - 1):
        top, m = row_offsets[a], row_offsets[a + 1] - row_offsets[a]
        for b in range(len(column_offsets) - 1):
            if not wanted[a][b]:
                continue
            left, n = column_offsets[b], column_offsets[b + 1] - column_offsets[b]
            spare = int(fraction < 1)
            state = FlowState(
                max(m, n) + spare, min(m, n) + spare, block,
                amounts, senders, indices[0], reals[0], reals[1], reals[2],
                reals[3], indices[1], indices[2], indices[3], indices[4],
                indices[5], reals[4], reals[5], reals[POTENTIAL],
            )  # fmt: skip
            given = TileWindow(cost, row_mass, column_mass, top, left, max(m, n), min(m, n), m < n)
            values[a, b] = _solve_block(state, given, fraction, plans)


def _solve_block(state: FlowState, block: TileWindow, fraction: float, plans: FloatArray) -> float:
    """The block's optimal value. A plan may take a second pass, on reduced costs."""
    cost, row_mass, column_mass, top, left, m, n, transposed = block
    for i in range(m):
        for j in range(n):
            state.cost[i][j] = cost[top + j][left + i] if transposed else cost[top + i][left + j]
    if fraction < 1:  # the spare row and column take any mass for free, except from each other
        for i in range(m):
            state.cost[i][n] = 0.0
        for j in range(n):
            state.cost[m][j] = 0.0
        state.cost[m][n] = inf

    source, first_source = (column_mass, left) if transposed else (row_mass, top)
    target, first_target = (row_mass, top) if transposed else (column_mass, left)
    total, refined = 0.0, False
    while True:
        supplied = _load(source, first_source, m, state.supply)
        demanded = _load(target, first_target, n, state.room)
        if fraction < 1:
            total = add_spare_atoms(state.supply, state.room, m, n, supplied, demanded, fraction)
        else:
            # Cross-multiplying balances the sides and, unlike dividing, keeps whole numbers exact.
            for i in range(m):
                state.supply[i] *= demanded
            for j in range(n):
                state.room[j] *= supplied
            total = supplied * demanded
        _ship(state, total)
        for j in range(n):
            state.potential[j] = state.price[j] + (state.potential[j] if refined else 0.0)
        if refined or len(plans) == 0 or not _hides_small_costs(state):
            break
        _subtract_potentials(state)
        refined = True

    value, negligible = 0.0, negligible_share(state.m, state.n) * total
    for j in range(n):
        for slot in range(state.degree[j]):
            i, amount = state.senders[j][slot], state.amounts[j][slot]
            if amount > negligible and i < m:
                share = amount * fraction if fraction < 1 else amount / total
                row, column = (top + j, left + i) if transposed else (top + i, left + j)
                value += share * cost[row][column]
                if len(plans):
                    plans[row, column] = share
    return value


def add_spare_atoms(
    supply: list[float],
    room: list[float],
    m: int,
    n: int,
    supplied: float,
    demanded: float,
    fraction: float,
) -> float:
    """Set atoms m and n to absorb all but `fraction` of the other side, and return the new total.

    Masses are rewritten in units of `fraction`, so that a small one is not lost in rounding. No
    atom can move more than one unit, so a cap of two changes neither plan nor potentials.
    """
    supply[m] = room[n] = -1.0
    for i in range(m):
        supply[i] = min(supply[i] / supplied, 2 * fraction) / fraction
        room[n] += supply[i]
    for j in range(n):
        room[j] = min(room[j] / demanded, 2 * fraction) / fraction
        supply[m] += room[j]
    supply[m], room[n] = max(supply[m], 0.0), max(room[n], 0.0)
    return 1 + supply[m] + room[n]


def _load(mass: list[float], start: int, size: int, out: list[float]) -> float:
    """Copy masses to `out`, rescaled only if products could leave the float range; give the sum."""
    peak = 0.0
    for i in range(size):
        peak = max(peak, mass[start + i])
    total = 0.0
    for i in range(size):
        out[i] = mass[start + i] if 1e-100 < peak < 1e100 else mass[start + i] / peak
        total += out[i]
    return total


def _ship(state: FlowState, total: float) -> None:
    """Find an optimal plan and its prices, starting from nothing shipped.

    Amounts up to one `grain` count as zero. So every shipment lowers a row's supply, even in
    floating point, and the loop ends. What rounding leaves of that supply is never shipped.
    """
    grain, negligible = EPSILON * total, negligible_share(state.m, state.n) * total
    for j in range(state.n):
        state.degree[j], state.price[j] = 0, inf
    for i in range(state.m):
        state.last_search[i] = 0
        for j in range(state.n):
            state.price[j] = min(state.price[j], state.cost[i][j])
    search = 0
    for root in range(state.m):
        while state.supply[root] > negligible:
            search += 1
            _search(state, root, search, grain, negligible)


def _search(state: FlowState, root: int, search: int, grain: float, negligible: float) -> None:
    """Ship from `root` to the nearest columns with room, by Dijkstra's method on reduced costs.

    The search goes on until the root is empty or the tree loses an edge. It then lowers the prices
    of the columns it passed, which keeps every shipment at the cheapest column of its row.
    """
    price, distance = state.price, state.distance
    state.last_search[root] = search
    for j in range(state.n):
        distance[j], state.via_row[j] = state.cost[root][j] - price[j], root
    count, reach = 0, 0.0
    while True:
        column, nearest = 0, inf
        for j in range(state.n):
            if distance[j] < nearest:
                column, nearest = j, distance[j]
        if nearest == inf:  # no room anywhere: the rest is rounding
            state.supply[root] = 0.0
            break
        reach = nearest
        if state.room[column] > grain:
            intact = _augment(state, root, column, grain)
            if not intact or state.supply[root] <= negligible:
                break
        own_price = price[column]
        state.settled[count] = column
        state.settled_price[count], state.settled_distance[count] = own_price, reach
        count += 1
        # These two values hide a settled column from the loops, which then need no test for it.
        price[column], distance[column] = -inf, inf
        for slot in range(state.degree[column]):
            i = state.senders[column][slot]
            if state.last_search[i] != search:
                state.last_search[i], state.via_column[i], state.via_slot[i] = search, column, slot
                row = state.cost[i]
                potential = row[column] - own_price
                for j in range(state.n):
                    through = reach + (row[j] - price[j] - potential)
                    if through < distance[j]:
                        distance[j], state.via_row[j] = through, i
    for k in range(count):
        price[state.settled[k]] = state.settled_price[k] - (reach - state.settled_distance[k])


def _augment(state: FlowState, root: int, sink: int, grain: float) -> bool:
    """Ship all that the tree's path from `root` to `sink` can carry.

    Returns whether the tree is still whole, that is, whether no shipment on it fell to zero.
    """
    amount = min(state.supply[root], state.room[sink])
    i = state.via_row[sink]
    while i != root:
        amount = min(amount, state.amounts[state.via_column[i]][state.via_slot[i]])
        i = state.via_row[state.via_column[i]]
    state.supply[root] -= amount
    state.room[sink] -= amount

    j, intact = sink, True
    while True:
        i, slot = state.via_row[j], 0
        while slot < state.degree[j] and state.senders[j][slot] != i:
            slot += 1
        if slot == state.degree[j]:
            state.degree[j] += 1
            state.senders[j][slot], state.amounts[j][slot] = i, 0.0
        state.amounts[j][slot] += amount
        if i == root:
            return intact
        j, slot = state.via_column[i], state.via_slot[i]
        state.amounts[j][slot] -= amount
        if state.amounts[j][slot] <= grain:
            intact = False
            state.degree[j] -= 1
            state.senders[j][slot] = state.senders[j][state.degree[j]]
            state.amounts[j][slot] = state.amounts[j][state.degree[j]]


def _hides_small_costs(state: FlowState) -> bool:
    """Whether the plan pays a cost so large that rounding in the prices blurs the smallest ones.

    The value is then still right to rounding, but the cheap part of the plan may not be.
    """
    dearest, cheapest = 0.0, inf
    for j in range(state.n):
        for slot in range(state.degree[j]):
            dearest = max(dearest, state.cost[state.senders[j][slot]][j])
    for i in range(state.m):
        for j in range(state.n):
            cheapest = min(cheapest, state.cost[i][j] if state.cost[i][j] > 0.0 else inf)
    return dearest > 1e6 * cheapest


def _subtract_potentials(state: FlowState) -> None:
    """Replace the costs by reduced costs, which have the same optimal plans and are small on them.

    Knuth's two-sum recovers the digits that subtracting a large price rounds away.
    """
    for i in range(state.m):
        row, potential = state.cost[i], inf
        for j in range(state.n):
            potential = min(potential, row[j] - state.price[j])
        for j in range(state.n):
            rounded = row[j] - state.price[j]
            taken = row[j] - rounded
            lost = (row[j] - (rounded + taken)) + (taken - state.price[j])
            row[j] = (rounded - potential) + lost
