"""Kernel distances: shared Nyström landmarks against exact cross-Gram matrices."""

import numpy as np

import koopspace as ks
from tests.benchmarks.harness import Figure, Ratio, best_time, duration, timed

SYSTEMS, SAMPLES, RANK, DT = 200, 1000, 4, 0.05


def run():
    series = [
        ks.datasets.VanDerPol(mu).sample(SAMPLES * DT, dt=DT, noise=0.05, rng=seed)
        for seed, mu in enumerate(np.linspace(0.2, 2, SYSTEMS))
    ]
    kernel, metric = ks.GaussianKernel.from_data(series), ks.SGOT()
    estimator = ks.ReducedRank(RANK, kernel=kernel)
    exact, fit_time = timed(lambda: ks.fit_many(estimator, series, dt=DT))
    points = np.mean([len(operator.factors.right.points) for operator in exact])
    yield Figure("exact fits", f"{duration(fit_time)}, expanded on {points:.0f} points on average")
    truth, exact_time = metric.pairwise(exact), best_time(lambda: metric.pairwise(exact), repeats=1)
    for landmarks, target in [(100, 50), (30, None)]:
        features = ks.Nystroem.from_data(series, kernel=kernel, landmarks=landmarks)
        # The ridge is divided by the dimension, so this gives both fits the same γ.
        ridge = estimator.ridge * len(features.landmarks) / (SAMPLES - 1)
        shared = ks.fit_many(ks.ReducedRank(RANK, features=features, ridge=ridge), series, dt=DT)
        ours = best_time(lambda shared=shared: metric.pairwise(shared))
        yield Ratio(f"pairwise of {SYSTEMS} on {landmarks} landmarks", ours, exact_time, target)
        upper = np.triu_indices(SYSTEMS, 1)
        errors = np.abs(metric.pairwise(shared)[upper] / truth[upper] - 1)
        yield Figure(
            "relative error", f"median {np.median(errors):.1e}, largest {errors.max():.1e}"
        )
