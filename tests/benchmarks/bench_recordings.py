"""What the door costs a clean array, and how a fit's time grows with gaps and uneven samples."""

import numpy as np

import koopspace as ks
from koopspace.data import Series
from tests.benchmarks.harness import Figure, Ratio, best_time, duration

FIT = ks.ReducedRank(4, features=ks.Delay(1.0, max_frequency=3.0))
SYSTEM = ks.datasets.Oscillators([0.5, 1.2], decay_rates=[0.1, 0.2], channels=2, diffusion=1.0)
DT = 0.02


def clean(samples):
    return SYSTEM.sample(samples * DT, dt=DT, noise=0.1)


def with_gaps(samples):
    """Ten samples in every thousand are NaN."""
    x = clean(samples)
    x[(np.arange(samples) + 500) % 1000 < 10] = np.nan
    return lambda: ks.Recording(x, DT)


def uneven(samples):
    """Steps of 0.02 to 0.08 s, read off a path at 200 Hz and moved by up to half of its step."""
    rng = np.random.default_rng(0)
    rows = np.cumsum(rng.integers(4, 17, samples))
    x = SYSTEM.sample((rows[-1] + 1) / 200, dt=1 / 200, noise=0.1)[rows]
    times = (rows + rng.uniform(-0.5, 0.5, samples)) / 200
    return lambda: ks.Recording(x, times=times)


def run():
    for samples in 2000, 10**6:
        x = clean(samples)
        unread = ks.Recording.of_runs([Series(x, DT, "x")])
        times = (best_time(lambda v=v: FIT(v, dt=DT), repeats=9) for v in (x, unread))
        yield Ratio(f"{samples:,} clean samples, against no search for gaps", *times, target=0.9)
    for work, build in ("with a gap in every 1,000", with_gaps), ("at uneven times", uneven):
        small, large = build(10**5), build(10**6)
        short, long = (best_time(lambda read=read: FIT(read())) for read in (small, large))
        yield Figure(
            f"10⁵ and 10⁶ samples {work}",
            f"{duration(short)} and {duration(long)}, {duration(best_time(large))} of it to read",
            missed=long > 15 * short,
        )
