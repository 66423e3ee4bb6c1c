"""Barycenters beside the paper's scheme, and as the number of systems and the dimension grow."""

import itertools
import time
from functools import partial

import numpy as np

import koopspace as ks
from tests.barycenters.helpers import DEFAULT, family
from tests.benchmarks.bench_entry_points import collection
from tests.benchmarks.harness import Figure, Ratio, best_time, duration, interleaved
from tests.benchmarks.paper_barycenter import cycles

TARGET = 20
RATES = 0.1, 1, 8, 16


def paper_run(systems, start, rate, seconds):
    """(time, objective) at each cycle of the paper's scheme, for as long as it is given."""
    begun = time.perf_counter()
    timed = ((time.perf_counter() - begun, value) for value in cycles(systems, start, rate=rate))
    return np.array(list(itertools.takewhile(lambda cycle: cycle[0] < seconds, timed)))


def time_to_reach(systems, start, level):
    """When our descent from `start` first reports an objective at or below `level`."""
    reached = []
    for _ in range(5):
        seen, begun = [], time.perf_counter()
        ks.barycenter(
            systems,
            init=start,
            callback=lambda now, seen=seen: seen.append((time.perf_counter(), now.objective)),
        )
        reached.append(next(when for when, value in seen if value <= level) - begun)
    return min(reached)


def beside_the_paper(name, systems):
    result, ours = ks.barycenter(systems), best_time(lambda: ks.barycenter(systems))
    # The paper's scheme is handed our start, and its best step size, for free.
    start = systems[np.argmin((DEFAULT.pairwise(systems) ** 2).sum(axis=1))]
    next(cycles(systems, start, rate=1))
    runs = {rate: paper_run(systems, start, rate, max(TARGET * ours, 1.5)) for rate in RATES}
    excess = min(run[:, 1].min() for run in runs.values()) / result.objective - 1
    yield Figure(
        name,
        f"{duration(ours)} to a residual of {result.residual:.0e}; given {TARGET}× as long, "
        f"the paper's scheme is still higher by a share of {excess:.1e}",
        missed=excess < 1e-9 or result.residual >= 1e-7,
    )
    level = (1 + 1.1 * excess) * result.objective
    quick = time_to_reach(systems, start, level)
    for rate, run in runs.items():
        if (there := run[run[:, 1] <= level, 0]).size:
            yield Ratio(f"  down to where that scheme stalls, at its step {rate}", quick, there[0])


def timed(name, systems, **options):
    result = ks.barycenter(systems, **options)
    seconds = best_time(lambda: ks.barycenter(systems, **options), repeats=1)
    value = f"{duration(seconds)}, {result.iterations} steps, residual {result.residual:.0e}"
    return Figure(name, value, missed=not result.converged)


def on_landmarks():
    systems = collection("kernel", 160)
    *linear, exact = interleaved(
        *(partial(ks.barycenter, systems[:count], span_error=0.01) for count in (80, 160)),
        partial(ks.barycenter, systems[:80]),
        repeats=1,
    )
    near, full = (ks.barycenter(systems[:80], span_error=error) for error in (0.01, None))
    yield Ratio(
        "80 kernel operators at span_error=0.01, beside the exact mean", linear[0], exact, 2
    )
    yield Ratio("160 of them, beside twice the time for 80", linear[1], 2 * linear[0], 0.8)
    excess, gap = near.objective - full.objective, full.metric(near.operator, full.operator)
    value = f"objective higher by {excess:.1e}, at a distance of {gap:.1e}"
    yield Figure("the error for 80", value, missed=excess > 0.01**2)


def run():
    rng = np.random.default_rng(0)
    many = family(rng, 200, 8, 1000, spread=0.7)
    yield from beside_the_paper("10 systems, dimension 200, rank 8", many[:10])
    yield from beside_the_paper("100 systems, dimension 200, rank 8", many[:100])
    yield from beside_the_paper("10 systems, dimension 16, rank 8", family(rng, 16, 8, 10))
    for count in 250, 500, 1000:
        yield timed(f"{count:,} systems, dimension 200, rank 8", many[:count])
    for dim in 10**3, 10**4, 10**5:
        yield timed(f"10 systems, dimension {dim:,}, rank 8", family(rng, dim, 8, 10, spread=0.7))
    yield timed("1 system", many[:1])
    yield timed("3 systems, dimension 6, rank 4", family(rng, 6, 4, 3))
    yield timed("10 systems, dimension 200, rank 8, SGOT()", many[:10], metric=ks.SGOT())
    yield timed("5 systems, dimension 100, rank 50", family(rng, 100, 50, 5, spread=0.2))
    yield from on_landmarks()
