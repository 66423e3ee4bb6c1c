"""`IntrinsicDistance` with no settings, beside DSA at its best setting for each collection.

pip install dsa-metric; python -m tests.benchmarks.accuracy_unaligned
"""

import warnings
from itertools import combinations

import numpy as np

import koopspace as ks
from tests.benchmarks.harness import Ratio, cpu_timed
from tests.benchmarks.unaligned import FAMILIES, accuracy, observed

# Variants of the distance were compared on the seeds below 20.
SEEDS = 20, 21, 22, 23, 24
SETTINGS = [(1, 3), (5, 3), (5, 10), (20, 3), (20, 10), (20, 20)]  # delays and rank


def intrinsic(recordings, dt):
    systems = ks.fit_many(ks.ReducedRank.from_data(recordings, dt=dt), recordings, dt=dt, n_jobs=1)
    return ks.IntrinsicDistance.from_data(systems).pairwise(systems, n_jobs=1)


def dsa_eigenvalues(recordings, delays, rank):
    import torch
    from DSA import DMD

    models = [DMD(x - x.mean(axis=0), n_delays=delays, rank=rank) for x in recordings]
    for model in models:
        model.fit()
    return [torch.linalg.eigvals(model.A_v) for model in models]


def dsa_scores(eigenvalues):
    """DSA's Wasserstein score, on one triangle and with each spectrum computed once."""
    from DSA import SimilarityTransformDist

    score = SimilarityTransformDist(score_method="wasserstein").fit_score
    distances = np.zeros((len(eigenvalues),) * 2)
    for i, j in combinations(range(len(eigenvalues)), 2):
        distances[i, j] = distances[j, i] = score(eigenvalues[i], eigenvalues[j])
    return distances


def cpu_time(work):
    work()
    return cpu_timed(work)[1]


def speed():
    rng = np.random.default_rng(0)
    recordings = [
        ks.datasets.Oscillators(
            np.arange(1, 6) + rng.uniform(0, 0.5, 5), decay_rates=0.5, diffusion=1.0, channels=12
        ).sample(60, dt=0.05, rng=rng)
        for _ in range(50)
    ]
    systems = ks.fit_many(ks.ReducedRank(10), recordings, dt=0.05, n_jobs=1)
    assert {system.rank for system in systems} == {10}
    metric, eigenvalues = (
        ks.IntrinsicDistance.from_data(systems),
        dsa_eigenvalues(recordings, 1, 10),
    )
    peer = cpu_time(lambda: dsa_scores(eigenvalues))
    for solver in "interpreted", "compiled":
        ours = cpu_time(lambda: metric.pairwise(systems, n_jobs=1))
        yield Ratio(f"50 × 50 at rank 10, {solver}", ours, peer, target=50)
        metric.pairwise(systems * 10, n_jobs=1)  # enough work to load the compiled solver


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(*speed(), sep="\n", flush=True)
    print("| Family | `IntrinsicDistance` | DSA |\n|---|---|---|")
    rows = []
    for family in FAMILIES:
        scores = []
        for seed in SEEDS:
            recordings, labels, dt = observed(family, seed)
            peer = (dsa_scores(dsa_eigenvalues(recordings, *setting)) for setting in SETTINGS)
            best = max(accuracy(distances, labels) for distances in peer)
            scores.append((accuracy(intrinsic(recordings, dt), labels), best))
        rows.append(np.mean(scores, axis=0))
        print(f"| {family.__name__} | {rows[-1][0]:.2f} | {rows[-1][1]:.2f} |", flush=True)
    print("| mean | {:.3f} | {:.3f} |".format(*np.mean(rows, axis=0)))
