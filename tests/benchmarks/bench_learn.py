"""From raw series to a distance matrix beside DTW, and nearest neighbours beside brute force."""

import os
import warnings

import numpy as np
from aeon.distances import dtw_pairwise_distance
from joblib import cpu_count

import koopspace as ks
from koopspace.learn import KNeighborsRegressor, OperatorTransformer, SpectralClassifier
from tests.benchmarks.accuracy import load
from tests.benchmarks.harness import Figure, Ratio, best_time, duration, timed
from tests.systems import simple_system


def recordings(rng):
    """Cricket, or without the public data random walks of its shape."""
    if "KOOPSPACE_DATA" in os.environ:
        data = load("Cricket")
        return "Cricket", data["X"], data["y"]
    return "180 walks of 1,197 × 6", rng.normal(size=(180, 1197, 6)).cumsum(1), np.arange(180) % 12


def against_dtw(rng):
    name, X, y = recordings(rng)
    delays = [ks.Delay.with_cosines(X.shape[1] / parts, 8) for parts in (4, 2, 8)]
    views = [ks.ReducedRank(8, ridge=0.1, features=d, center=False, debias=False) for d in delays]

    def ours(count):
        with warnings.catch_warnings(action="ignore", category=ks.FilteredModesWarning):
            operators = OperatorTransformer(views[:count], dt=1.0).fit_transform(X)
        return ks.ViewSum().pairwise(operators)

    # DTW takes the same time for every pair, so a third of the series stand for them all.
    some = np.ascontiguousarray(X[::3].mT, float)
    dtw_pairwise_distance(some[:3], window=0.1, n_jobs=cpu_count())
    _, dtw = timed(lambda: dtw_pairwise_distance(some, window=0.1, n_jobs=cpu_count()))
    dtw *= len(X) * (len(X) - 1) / (len(some) * (len(some) - 1))
    for count, label in (1, "one window"), (3, "three windows"):
        work = f"{name}, raw to distance matrix with {label}, against aeon's DTW with a 10% band"
        yield Ratio(work, best_time(lambda count=count: ours(count), repeats=2), dtw, target=10)
    _, seconds = timed(lambda: SpectralClassifier().fit(X[:108], y[:108]).predict(X[108:]))
    yield Figure(f"{name}, SpectralClassifier: fit 108 series and predict 72", duration(seconds))


def against_brute_force(rng):
    systems = [simple_system(rng, 30, 6) for _ in range(10_100)]
    known, queries, metric = systems[:10_000], systems[10_000:], ks.SGOT()
    fitted = KNeighborsRegressor(5, metric=metric).fit(known, np.zeros(len(known)))

    def brute_force(some):
        return metric.pairwise(some, known).argsort(axis=1, kind="stable")[:, :5]

    wrong = np.count_nonzero(fitted.kneighbors(queries).indices != brute_force(queries))
    yield Figure(
        "neighbours among 10,000 that differ from brute force", f"{wrong} of 500", wrong > 0
    )
    for some in queries[:1], queries:
        yield Ratio(
            f"5 nearest among 10,000 systems, {len(some)} at a time, against pairwise and a sort",
            best_time(lambda some=some: fitted.kneighbors(some), repeats=2),
            best_time(lambda some=some: brute_force(some), repeats=2),
            target=1,
        )

    etas, some = np.linspace(0.1, 0.9, 9), [simple_system(rng, 300, 8) for _ in range(200)]
    yield Ratio(
        "nine values of η, dimension 300, rank 8: sweep_eta against pairwise for each",
        best_time(lambda: ks.sweep_eta(metric, etas, some)),
        best_time(lambda: [ks.SGOT(eta=eta).pairwise(some) for eta in etas]),
        target=1,
    )


def run():
    rng = np.random.default_rng(0)
    yield from against_dtw(rng)
    yield from against_brute_force(rng)
