"""Tiles of the size that large collections have, whose angles and costs take other paths."""

import platform
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import koopspace as ks
from koopspace.metrics import _tiles
from koopspace.spectra import _cosines
from tests.metrics.test_pairwise import METRICS
from tests.systems import gaussian, jordan_system, simple_system

DIM = 9
KINDS = {
    "pairs": lambda rng: simple_system(rng, DIM, 6),
    "real modes too": lambda rng: simple_system(rng, DIM, 6, real_modes=2),
    "real modes": lambda rng: simple_system(rng, DIM, 5, real_modes=5),
    "complex": lambda rng: simple_system(rng, DIM, 5, real=False),
    "negative": lambda rng: ks.Operator.from_factors(*gaussian(rng, (2, DIM, 7)) / 3, dt=0.1),
    "defective": lambda rng: jordan_system(rng, DIM, [(2,), (1,), (1, 1)])[0].resample(0.1),
}


def collection(rng, kind):
    return [KINDS[kind](rng) for _ in range(24)]


@pytest.fixture(autouse=True)
def narrow_strips(monkeypatch):
    monkeypatch.setattr(_tiles, "_STRIP", 3000)


@pytest.mark.parametrize("kind", KINDS)
def test_tiles_of_every_two_kinds_equal_single_calls(rng, kind):
    xs = collection(rng, kind)
    for ys in (collection(rng, other) for other in KINDS):
        for name in "squared", "every quantity", "signed", "one-sided weights":
            distances = METRICS[name].pairwise(xs, ys)
            for i, j in enumerate(rng.permutation(len(ys))):
                assert distances[i, j] == pytest.approx(METRICS[name](xs[i], ys[j]), abs=1e-12)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "defective"])
def test_tiny_angles_keep_their_digits_in_every_strip(rng, kind):
    xs, basis = collection(rng, kind), np.eye(DIM) + 1e-10 * rng.normal(size=(DIM, DIM))
    matrices = (basis @ x.to_matrix() @ np.linalg.inv(basis) for x in xs)
    ys = [ks.Operator.from_matrix(matrix, dt=0.1) for matrix in matrices]
    expected = np.array([ks.GOT()(x, y) for x, y in zip(xs, ys, strict=True)])
    assert 1e-11 < expected.min() < expected.max() < 1e-7
    distances = ks.GOT().pairwise(xs + ys)
    assert_allclose(distances.diagonal(len(xs)), expected, rtol=1e-4)
    assert not distances.diagonal().any()
    assert not ks.GOT().pairwise(xs, xs[::-1])[:, ::-1].diagonal().any()


@pytest.mark.parametrize("kind", ["pairs", "real modes too", "negative"])
def test_compiled_angles_change_no_bit(rng, monkeypatch, kind):
    xs, results = collection(rng, kind), []
    for is_loaded in (lambda: False), (lambda: True):
        monkeypatch.setattr(_cosines, "numba_is_loaded", is_loaded)
        results.append(ks.GOT().pairwise(xs))
    assert_array_equal(*results)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators have other rules")
@pytest.mark.parametrize(
    "metric", ["SGOT()", "SGOT(q=2, grassmann=ks.Martin())", "HilbertSchmidt()"]
)
def test_tiles_reuse_their_memory(metric):
    """Fresh pages for each tile double the time. Whether they are fresh is state of the process."""
    program = f"""
import resource, numpy as np, koopspace as ks
rng = np.random.default_rng(0)
xs = [ks.Operator.from_factors(*rng.normal(size=(2, 10, 8)), dt=1) for _ in range(440)]
for _ in range(2):
    start = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    kept = ks.{metric}.pairwise(xs, n_jobs=1)
print((resource.getrusage(resource.RUSAGE_SELF).ru_minflt - start) * resource.getpagesize())
"""
    fresh = int(subprocess.check_output([sys.executable, "-c", program], timeout=200))
    assert fresh < 30e6  # 55 tiles or more, each with several arrays of a megabyte


def test_complex_systems_have_the_same_distances_in_a_much_larger_space(rng):
    factors = gaussian(rng, (12, 2, DIM, 5), real=False)
    padded = np.pad(factors, [(0, 0), (0, 0), (0, 1000), (0, 0)])
    small, large = ([ks.Operator.from_factors(*f, dt=1) for f in fs] for fs in (factors, padded))
    assert_allclose(ks.GOT().pairwise(large), ks.GOT().pairwise(small), atol=1e-12)
