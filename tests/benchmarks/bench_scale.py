"""Large collections: memory, matrices on disk, and nearest-neighbour search."""

import tempfile
from pathlib import Path

import numpy as np

import koopspace as ks
from tests.benchmarks.harness import Figure, Ratio, duration, interleaved, peak_megabytes, timed
from tests.systems import eigenpairs


def measures(count, dim, rank):
    rng = np.random.default_rng(0)
    parts = (eigenpairs(rng, dim, rank) for _ in range(count))
    return [ks.SpectralMeasure.from_eigenpairs(v, right=r, left=g) for v, r, g in parts]


def fleet(count):
    """Fits to ring-downs of like machines: four modes in ten channels, frequencies 10% apart."""
    rng, times = np.random.default_rng(0), np.arange(200)[:, None] / 20
    shapes = rng.normal(size=(4, 10)) + 0.2 * rng.normal(size=(count, 4, 10))
    hertz = np.linspace(1, 6, 4) * rng.lognormal(0, 0.1, (count, 1, 4))
    rates = 2j * np.pi * hertz - rng.uniform(0.1, 0.4, hertz.shape)
    series = np.exp(times * rates + 2j * np.pi * rng.random(hertz.shape)).real @ shapes
    fit = ks.ReducedRank(8, features=ks.Delay(0.4), debias=False)
    return ks.fit_many(fit, rng.normal(series, 0.02), dt=0.05)


def searches():
    fitted = fleet(10_200)
    queries, systems = fitted[:200], fitted[200:]
    metric = ks.SGOT.from_data(queries)
    index = metric.index(systems)
    for some, target in (queries[:1], 10), (queries, 1):

        def brute(some=some):
            return np.argsort(metric.pairwise(some, systems, n_jobs=1), kind="stable")[:, :5]

        def search(some=some):
            return index.query(some, k=5, n_jobs=1).indices

        assert np.array_equal(search(), brute())
        work = f"5 nearest of 10,000 fitted systems for {len(some)} queries"
        yield Ratio(work, *interleaved(search, brute, repeats=2), target)


def once(work):
    """The time and peak memory of one run. Tracing memory slows it a little."""
    peak, seconds = timed(lambda: peak_megabytes(work))
    return f"{duration(seconds)}, peak {peak:.0f} MB", peak


def run():
    metric, systems = ks.SGOT(), measures(10_000, 100, 8)
    metric.pairwise(systems[:1000])
    text, peak = once(lambda: metric.pairwise(systems))
    allowed = (10_000 * 2 * 100 * 8 * 16 + 10_000**2 * 8) / 1e6 + 200
    yield Figure(
        "10,000 systems, dimension 100, rank 8", f"{text} (limit {allowed:.0f})", peak > allowed
    )

    yield from searches()

    metric, systems = ks.SGOT(), measures(30_000, 16, 4)
    for count in 3_000, 30_000:
        with tempfile.TemporaryDirectory() as folder:
            some, path = systems[:count], Path(folder) / "distances.npy"
            text, _ = once(lambda: metric.pairwise(some, out=path))
            size = f"{path.stat().st_size / 1e9:.2g} GB"
        yield Figure(f"{count:,} systems of dimension 16 and rank 4 to a file of {size}", text)
        text, _ = once(lambda: metric.index(some).query(some, k=6))
        yield Figure(f"the 5 nearest others of each of those {count:,}", text)
