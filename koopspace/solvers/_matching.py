"""Transport between masses that split into a few equal units, for many problems at once.

Some optimal plan then matches whole units. The cheapest way to match the first k rows to a set of k
columns follows from those for its subsets. That takes more additions than a search, but the same
ones for every problem, so vector instructions do them.
"""

from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from koopspace._numba import compile_kernel, given, interpreting, worth_loading
from koopspace.typing import BoolArray, FloatArray, IntArray

# Each further unit doubles the work and the table, so shortest paths soon catch up.
_MOST_UNITS = 8

# Problems in one table, which fits in cache. A power of two would map its rows to the same lines.
_AT_ONCE = 224

_UNITS, _REALS = "uint32[:, ::1]", "float64[:, ::1]"
_GIVEN = given("float64", 2), _UNITS, _UNITS, given("boolean", 2), _UNITS
_SIGNATURE = ", ".join([*_GIVEN, _REALS, _REALS, _REALS, "intp[:, ::1]"])


def match_units(
    cost: FloatArray,
    rows: tuple[IntArray, FloatArray],
    columns: tuple[IntArray, FloatArray],
    pending: BoolArray,
    values: FloatArray,
    *,
    compiled: bool | None,
    repeats: float,
) -> None:
    """Write to `values` those `pending` blocks that are such problems, and strike them off.

    `rows` and `columns` are the offsets and the masses of the blocks. If `compiled` is None, it is
    chosen for a job that `repeats` the work of this tile so many times.
    """
    down, across = (
        _splits(offsets.astype(np.intp).tobytes(), masses.astype(np.float64).tobytes())
        for offsets, masses in (rows, columns)
    )
    for size in sorted(down.keys() & across.keys()):
        (row_splits, row_units), (column_splits, column_units) = down[size], across[size]
        if not (chosen := pending & row_splits[:, None] & column_splits).any():
            continue
        # The second term is for the angles behind each cost, which Numba would speed up too.
        seconds = repeats * np.count_nonzero(chosen) * size * (2e-9 * 2**size + 5e-8 * size)
        if worth_loading(seconds) if compiled is None else compiled:
            scratch = np.empty((size * size, _AT_ONCE)), np.empty((2**size, _AT_ONCE))
            compile_kernel(_match_in_loops, _SIGNATURE)(
                cost, row_units, column_units, chosen, _all_steps(size), values,
                *scratch, np.empty((2, _AT_ONCE), np.intp),
            )  # fmt: skip
        else:
            places, step = np.array(np.nonzero(chosen)), _AT_ONCE * 2 ** (_MOST_UNITS - size)
            with interpreting():
                for start in range(0, places.shape[1], step):
                    i, j = places[:, start : start + step]
                    costs = cost[row_units[i].T[:, None], column_units[j].T]
                    values[i, j] = _match_in_arrays(costs)
        pending ^= chosen
        if not pending.any():
            return


@lru_cache(maxsize=256)
def _splits(offsets: bytes, masses: bytes) -> dict[int, tuple[BoolArray, NDArray[np.uint32]]]:
    """By number of units, which problems split into so many, and the atom that holds each unit.

    The arrays come as bytes to be cached: every tile in a row has the same.
    """
    bounds = np.frombuffer(offsets, np.intp)
    atoms = np.arange(bounds[0], bounds[-1], dtype=np.uint32)
    mass, starts, lengths = np.frombuffer(masses)[atoms], bounds[:-1] - bounds[0], np.diff(bounds)
    with np.errstate(all="ignore"):  # masses near the largest float leave a rest that is not zero
        totals = np.add.reduceat(mass, starts).repeat(lengths)
        counts, rests = np.divmod(np.arange(1, _MOST_UNITS + 1)[:, None] * mass, totals)
    splits, found = np.logical_and.reduceat(rests == 0, starts, axis=1), {}
    for row in np.flatnonzero(splits.any(axis=1)).tolist():
        repeats = np.where(splits[row].repeat(lengths), counts[row], 0).astype(np.intp)
        units = np.zeros((len(lengths), size := row + 1), np.uint32)
        units[splits[row]] = atoms.repeat(repeats).reshape(-1, size)
        found[size] = splits[row], units
    return found


@cache
def _steps(size: int) -> list[IntArray]:
    """For each row k, every way to reach a set of k + 1 columns, in shape (3, sets, k + 1).

    Sets are bit masks. A way is the set, its subset without one column, and that column's entry.
    """
    ways: list[list[list[tuple[int, int, int]]]] = [[] for _ in range(size)]
    for whole in range(1, 2**size):
        row, members = whole.bit_count() - 1, (c for c in range(size) if whole >> c & 1)
        ways[row].append([(whole, whole ^ 1 << column, row * size + column) for column in members])
    return [np.moveaxis(np.array(level), 2, 0) for level in ways]


@cache
def _all_steps(size: int) -> NDArray[np.uint32]:
    return np.hstack([level.reshape(3, -1) for level in _steps(size)]).T.astype(np.uint32, "C")


def _match_in_arrays(costs: FloatArray) -> FloatArray:
    """The least mean cost of a matching, for (size, size, problems) `costs`."""
    size, entries = len(costs), costs.reshape(-1, costs.shape[2])
    best = np.zeros((2**size, entries.shape[1]))
    for sets, subsets, entry in _steps(size):
        best[sets[:, 0]] = (best[subsets] + entries[entry]).min(axis=1)
    return np.asarray(best[-1] / size)


def _match_in_loops(
    cost: FloatArray,
    row_units: IntArray,
    column_units: IntArray,
    chosen: BoolArray,
    steps: IntArray,
    values: FloatArray,
    entries: FloatArray,
    best: FloatArray,
    places: IntArray,
) -> None:
    """The same to the last bit, for Numba. The last three arguments are scratch space."""
    size, count = row_units.shape[1], 0
    for a in range(len(row_units)):
        for b in range(len(column_units)):
            if chosen[a, b]:
                places[0, count], places[1, count] = a, b
                for i in range(size):
                    row, out = cost[row_units[a, i]], entries[i * size :, count]
                    for j in range(size):
                        out[j] = row[column_units[b, j]]
                count += 1
            if count == best.shape[1] or (a + 1, b + 1) == chosen.shape:
                _take_steps(steps, entries, best, count)
                for k in range(count):
                    values[places[0, k], places[1, k]] = best[-1, k] / size
                count = 0


def _take_steps(steps: IntArray, entries: FloatArray, best: FloatArray, count: int) -> None:
    for k in range(count):
        best[0, k] = 0.0
    for step in range(len(steps)):
        whole, part, entry = best[steps[step, 0]], best[steps[step, 1]], entries[steps[step, 2]]
        if step == 0 or steps[step, 0] != steps[step - 1, 0]:
            for k in range(count):
                whole[k] = part[k] + entry[k]
        else:
            for k in range(count):
                total = part[k] + entry[k]
                whole[k] = total if total < whole[k] else whole[k]
