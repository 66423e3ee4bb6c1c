"""What the benchmarks share: clocks, a memory gauge and two kinds of result."""

import time
import tracemalloc

from attrs import frozen


def timed(work, clock=time.perf_counter):
    """The result of one `work()`, and its seconds."""
    start = clock()
    return work(), clock() - start


def cpu_timed(work):
    return timed(work, time.process_time)


def best_time(work, *, repeats=3):
    """Seconds for `work()`: the best of `repeats` runs, after one that warms the caches."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def interleaved(*works, repeats=7):
    """CPU seconds for each of `works`: the best of `repeats` turns, which other loads hit alike."""
    best = [float("inf")] * len(works)
    for _ in range(repeats + 1):
        for index, work in enumerate(works):
            start = time.process_time()
            work()
            best[index] = min(best[index], time.process_time() - start)
    return best


def peak_megabytes(work):
    """The most memory that `work()` holds at once, as Python and NumPy report it."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def duration(seconds):
    for unit, size in [("s", 1), ("ms", 1e-3)]:
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-6:.3g} µs"


@frozen
class Ratio:
    """Our time and a peer's. The target is the least acceptable peer / ours."""

    work: str
    ours: float
    peer: float
    target: float | None = None

    @property
    def missed(self):
        return self.target is not None and self.peer / self.ours < self.target

    def __str__(self):
        times = f"{duration(self.ours)} against {duration(self.peer)}"
        goal = "" if self.target is None else f" (target {self.target:.3g}×)"
        return f"{self.work}: {times}, {self.peer / self.ours:.3g}×{goal}"


@frozen
class Figure:
    """Any other measurement, already in words."""

    work: str
    value: str
    missed: bool = False

    def __str__(self):
        return f"{self.work}: {self.value}"


def report(results):
    """Print each result as it comes, and return how many missed their targets."""
    missed = 0
    for result in results:
        print(f"- {result}{'  MISSED' if result.missed else ''}", flush=True)
        missed += result.missed
    return missed
