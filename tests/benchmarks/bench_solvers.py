"""The transport solvers against `ot.emd2`, on costs like those between two spectra."""

from functools import partial

import numpy as np
import ot

from koopspace.solvers import optimal_value, optimal_values
from tests.benchmarks.harness import Ratio, interleaved

MASSES = {
    "equal": lambda rng, size: np.ones(size),
    "folded": lambda rng, size: rng.permutation([2.0] * (8 - size) + [1.0] * (2 * size - 8)),
    "real": lambda rng, size: rng.uniform(0.05, 1, size),
}


def side(rng, count, size, masses):
    eigenvalues = -np.sort(rng.random((count, size))) + 3j * rng.random((count, size))
    mass = np.concatenate([MASSES[masses](rng, size) for _ in range(count)])
    return eigenvalues.ravel(), size * np.arange(count + 1), mass


def tile(rng, count, m, n, masses):
    (x, rows, a), (y, columns, b) = side(rng, count, m, masses), side(rng, count, n, masses)
    return np.abs(x[:, None] - y) + 0.2 * rng.random((len(x), len(y))), rows, columns, a, b


def each(function, problems):
    return lambda: [function(*problem) for problem in problems]


def singles(rng, m, n, masses):
    """CPU seconds a problem for `optimal_value` and for POT."""
    tiles = [tile(rng, 1, m, n, masses) for _ in range(max(3, 10_000 // (m * n)))]
    ours = each(optimal_value, [(cost, a, b) for cost, _, _, a, b in tiles])
    normalized = [(a / a.sum(), b / b.sum(), cost) for cost, _, _, a, b in tiles]
    pot = each(partial(ot.emd2, numItermax=10**8), normalized)
    return [seconds / len(tiles) for seconds in interleaved(ours, pot, repeats=3)]


def run():
    rng = np.random.default_rng(1)
    small = [(4, 4, "equal"), (5, 6, "folded"), (8, 8, "equal"), (6, 8, "equal"), (8, 8, "real")]
    for m, n, masses in [*small, (16, 16, "equal"), (32, 32, "equal")]:
        count = 512 // n
        work = partial(optimal_values, *tile(rng, count, m, n, masses), compiled=True)
        batched = interleaved(work)[0] / count**2
        alone, pot = singles(rng, m, n, masses)
        yield Ratio(f"{m} × {n}, {masses} masses, in a tile", batched, pot)
        yield Ratio(f"{m} × {n}, {masses} masses, alone", alone, pot)
    large = [(292, 2, "equal"), (100, 100, "real"), (300, 290, "equal"), (500, 500, "equal")]
    for m, n, masses in large:
        yield Ratio(f"{m} × {n}, {masses} masses, alone", *singles(rng, m, n, masses))
