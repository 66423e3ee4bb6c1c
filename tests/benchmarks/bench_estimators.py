"""From a raw series to its spectrum, beside kooplearn and PyDMD on the same problem."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from kooplearn.kernel import KernelRidge
from kooplearn.linear_model import Ridge
from numpy.lib.stride_tricks import sliding_window_view
from pydmd import DMD

import koopspace as ks
from tests.benchmarks.harness import Figure, Ratio, best_time, duration, interleaved, peak_megabytes

# With these options both libraries solve the same problem.
PAPER = {"center": False, "debias": False}
DT = 0.02


def ringing(samples, channels, seed=0):
    system = ks.datasets.Oscillators(
        [0.7, 1.6, 2.9, 4.1], decay_rates=0.3, diffusion=1.0, channels=channels
    )
    return system.sample(samples * DT, dt=DT, noise=0.1, rng=seed)


def multipliers(operator):
    return np.exp(operator.spectrum().eigenvalues * operator.dt)


def gap(ours, theirs):
    return np.abs(ours[:, None] - theirs).min(axis=1).max()


def race(work, ours, peer, target=None, repeats=3):
    """Both functions return multipliers."""
    label = f"{work} (multipliers agree to {gap(ours(), peer()):.0e})"
    return Ratio(label, best_time(ours, repeats=repeats), best_time(peer, repeats=repeats), target)


def ridge_multipliers(x, delays, rank):
    rows = sliding_window_view(x, delays, axis=0).reshape(len(x) - delays + 1, -1)
    return Ridge(rank, alpha=1e-2 * np.mean(rows[:-1] ** 2)).fit(rows).eig()


def delays(samples, channels, count, target=None):
    x, estimator = (
        ringing(samples, channels),
        ks.ReducedRank(8, features=ks.Delay(count * DT), **PAPER),
    )
    return race(
        f"{samples:,} × {channels}, {count} delays, rank 8, against kooplearn Ridge",
        lambda: multipliers(estimator(x, dt=DT)),
        lambda: ridge_multipliers(x, count, 8),
        target,
        repeats=10 if samples < 10_000 else 2,
    )


def gaussian_kernel(name, x):
    kernel = ks.GaussianKernel.from_data([x])
    estimator = ks.ReducedRank(8, kernel=kernel, **PAPER)
    options = {"kernel": "rbf", "gamma": 0.5 / kernel.length_scale**2, "alpha": 1e-2 / (len(x) - 1)}
    for solver, target in [("auto", 3), ("randomized", None)]:
        peer = KernelRidge(8, eigen_solver=solver, random_state=0, **options)
        yield race(
            f"Gaussian kernel, 2,000 samples of {name}, against KernelRidge, solver {solver}",
            lambda: multipliers(estimator(x, dt=DT)),
            lambda peer=peer: peer.fit(x).eig(),
            target,
            repeats=2,
        )


def wide():
    rng, estimator = np.random.default_rng(0), ks.PrincipalComponents(8, ridge=0, **PAPER)
    x = ringing(150, 8) @ rng.normal(size=(8, 11_000)) + 0.1 * rng.normal(size=(150, 11_000))

    def peer():
        return DMD(svd_rank=8, exact=True).fit(x.T).eigs

    work = "150 × 11,000, rank 8, against PyDMD"
    yield race(f"{work}: PrincipalComponents", lambda: multipliers(estimator(x, dt=DT)), peer, 1)
    ours = best_time(lambda: ks.ReducedRank(8)(x, dt=DT).spectrum())
    yield Ratio(f"{work}: ReducedRank at its defaults", ours, best_time(peer), 1)
    peak = peak_megabytes(lambda: ks.ReducedRank(8)(x, dt=DT))
    yield Figure("its peak memory", f"{peak:.0f} MB for {x.nbytes / 1e6:.0f} MB of data")


def many_short_series():
    series = [ringing(100, 3, seed) for seed in range(1000)]
    for count, rank in (4, 4), (10, 8):
        estimator = ks.ReducedRank(rank, features=ks.Delay(count * DT), **PAPER)

        def ours(estimator=estimator):
            return [op.spectrum() for op in ks.fit_many(estimator, series, dt=DT, n_jobs=1)]

        def peer(count=count, rank=rank):
            return [ridge_multipliers(x, count, rank) for x in series]

        error = max(gap(np.exp(a.eigenvalues * DT), b) for a, b in zip(ours(), peer(), strict=True))
        yield Ratio(
            f"fit_many and spectra of 1,000 series of 100 × 3, {count} delays, rank {rank}, on one "
            f"core against a loop over Ridge (multipliers agree to {error:.0e})",
            *interleaved(ours, peer, repeats=3),
            5,
        )


def long_series():
    with tempfile.TemporaryDirectory() as folder:
        times, rng = np.arange(10**7) * 0.01, np.random.default_rng(0)
        signal = np.sin(3 * times) + np.sin(7 * times) + 0.1 * rng.normal(size=len(times))
        np.save(Path(folder) / "x", signal.astype(np.float32))
        x = np.load(Path(folder) / "x.npy", mmap_mode="r")
        for features in (ks.Delay(1.0), ks.Delay(1.0, max_frequency=3.0)):
            estimator, start = ks.ReducedRank(4, features=features), time.perf_counter()
            peak = peak_megabytes(lambda estimator=estimator: estimator(x, dt=0.01))
            cost = f"{duration(time.perf_counter() - start)}, {peak:.0f} MB at the peak"
            yield Figure(f"10⁷ steps from a memory map, {features!r}", cost, missed=peak > 100)


def run():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the peers warn about conditioning on every call
        yield delays(1200, 6, 50, target=3)
        yield delays(300, 1, 20)
        yield delays(20_000, 4, 200)
        yield from gaussian_kernel("Lorenz", ks.datasets.Lorenz().sample(2000 * DT, dt=DT))
        yield from gaussian_kernel("12 noisy channels", ringing(2000, 12))
        yield from wide()
        yield from many_short_series()
    yield from long_series()
