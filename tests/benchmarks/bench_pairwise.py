"""Distances beside a loop over POT's `sgot_metric`, per distinct pair, with spectra at hand."""

import math
import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import combinations, islice, pairwise

import numpy as np
from attrs import frozen
from ot.sgot import sgot_metric

import koopspace as ks
from koopspace._blas import one_blas_thread
from koopspace._jobs import run_jobs
from tests.benchmarks.harness import Figure, Ratio, best_time, duration, interleaved
from tests.systems import eigenpairs, from_eigenpairs

TILES, SIDE = 200, 64  # for the products alone: so many tiles, of so many systems a side


@frozen
class UserCost(ks.GroundCost):
    """The cost of `SGOT()` as a user would write it, claiming no law."""

    def evaluate(self, pairs):
        return (
            0.5 * np.abs(pairs.source.eigenvalue - pairs.target.eigenvalue) + 0.5**0.5 * pairs.sine
        )


def collection(count, dim, ranks, **options):
    rng = np.random.default_rng(dim)
    parts = [eigenpairs(rng, dim, ranks[i % len(ranks)], **options) for i in range(count)]
    return parts, [from_eigenpairs(*part) for part in parts]


def random_matrices(count, dim, rank):
    factors = np.random.default_rng(dim).normal(size=(count, 2, dim, rank)) / np.sqrt(dim)
    return [ks.Operator.from_factors(right, left, dt=0.1) for right, left in factors]


def pot_per_pair(parts, pairs=300):
    chosen = list(islice(combinations(parts, 2), pairs))
    return best_time(lambda: [sgot_metric(*a, *b) for a, b in chosen]) / len(chosen)


def per_pair(metric, systems):
    return best_time(lambda: metric.pairwise(systems)) / (len(systems) * (len(systems) - 1) / 2)


def products(dim, rank, tiles):
    """The two real cross-Gram products that a pair needs, with nothing else."""
    vectors = np.random.default_rng(0).random((4, dim, SIDE * rank))
    out = np.empty((SIDE * rank, SIDE * rank))
    with one_blas_thread():
        for _ in range(tiles):
            np.matmul(vectors[0].T, vectors[1], out=out)
            np.matmul(vectors[2].T, vectors[3], out=out)


def products_per_pair(dim, rank):
    def run():
        with run_jobs(products, [(dim, rank, TILES // 4)] * 4, n_jobs=-1) as results:
            list(results)

    return best_time(run) / (TILES * SIDE**2)


def on_one_core(metric):
    """CPU time, which other loads on the machine disturb less than the clock."""
    real, complex_ = collection(1000, 100, [8]), collection(250, 200, [32], real=False)
    for work, (parts, systems) in {
        "real, rank 8": real,
        "random real matrices, rank 8": (real[0], random_matrices(1000, 100, 8)),
        "complex, rank 32": complex_,
    }.items():
        chosen = list(islice(combinations(parts, 2), 300))
        ours, peer = interleaved(
            partial(metric.pairwise, systems, n_jobs=1),
            lambda chosen=chosen: [sgot_metric(*a, *b) for a, b in chosen],
            repeats=3,
        )
        yield Ratio(f"CPU time, {work}", ours / math.comb(len(systems), 2), peer / len(chosen))
    ours, peer = interleaved(
        partial(metric.pairwise, real[1], n_jobs=1), partial(products, 100, 8, TILES), repeats=5
    )
    pairs = math.comb(len(real[1]), 2), TILES * SIDE**2
    yield Ratio("CPU time, real, beside its products", ours / pairs[0], peer / pairs[1], 1 / 1.7)


def import_time(module):
    """With cached bytecode, as after an ordinary install."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-X", f"pycache_prefix={cache}", "-c", f"import {module}"]
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
        return best_time(lambda: subprocess.run(command, check=True, env=environment), repeats=7)


def run():
    metric = ks.SGOT()
    for count, dim, ranks, real_target, complex_target in [
        (1500, 16, [4], 300, None),
        (1000, 100, [8], 100, None),
        (250, 200, [32], 15, 20),
        (1000, 60, [4, 6, 8], 40, None),
    ]:
        kinds = ("real", {}, real_target), ("complex", {"real": False}, complex_target)
        for kind, options, goal in kinds:
            parts, systems = collection(count, dim, ranks, **options)
            work = f"pairwise, {count} {kind} systems, dimension {dim}, rank {ranks}"
            yield Ratio(work, per_pair(metric, systems), pot_per_pair(parts), goal)

    parts, systems = collection(1000, 100, [8], real_modes=2)
    yield Ratio(
        "the second, with two real modes in each",
        per_pair(metric, systems),
        pot_per_pair(parts),
        100,
    )
    for count, dim, rank, target in (1000, 100, 8, 200), (250, 200, 32, 15):
        yield Ratio(
            f"pairwise, {count} random real matrices with negative multipliers, rank {rank}",
            per_pair(metric, random_matrices(count, dim, rank)),
            pot_per_pair(collection(30, dim, [rank])[0]),
            target,
        )
    parts, systems = collection(1000, 100, [8])
    peer, ours = pot_per_pair(parts), per_pair(metric, systems)
    yield Ratio("the second, with only 100 systems", per_pair(metric, systems[:100]), peer, 100)
    single = best_time(lambda: [metric(a, b) for a, b in pairwise(systems)]) / 999
    yield Ratio("one metric(a, b), dimension 100, rank 8", single, peer, 5)
    yield Ratio(
        "pairwise beside its matrix products alone", ours, products_per_pair(100, 8), 1 / 1.7
    )
    yield from on_one_core(metric)
    yield Ratio(
        "a user's cost beside SGOT()", per_pair(ks.Wasserstein(UserCost()), systems), ours, 1 / 1.5
    )
    for other in ks.SGOT(mass=0.75), ks.HilbertSchmidt(), ks.OperatorNorm(), ks.MartinDistance():
        name = "SGOT(mass=0.75)" if isinstance(other, ks.SGOT) else repr(other)
        yield Figure(f"{name}, dimension 100, rank 8", duration(per_pair(other, systems[:200])))
    yield Ratio(
        "import koopspace beside scipy.linalg",
        import_time("koopspace"),
        import_time("scipy.linalg"),
    )
