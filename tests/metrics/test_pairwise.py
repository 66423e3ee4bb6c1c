"""Collections give what single calls give, however they are cut into tiles."""

import subprocess
import sys

import numpy as np
import pytest
from attrs import frozen
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import squareform

import koopspace as ks
from koopspace.metrics.engine import _batch, _neighbors
from tests.systems import flow, mixed_collection, simple_system, step


@frozen
class Custom(ks.GroundCost):
    formula: object

    def evaluate(self, pairs):
        return self.formula(pairs, pairs.source, pairs.target)


class TraceExcess(ks.Metric):
    def __call__(self, a, b):
        return max(0.0, (a.trace() - b.trace()).real) + 0.5


METRICS = {
    "default": ks.SGOT(),
    "squared": ks.SGOT(p=2, q=2, grassmann=ks.Geodesic()),
    "per sample": ks.SGOT(normalization=ks.PerSample(), weighting=ks.ModulusWeights()),
    "one-sided weights": ks.SGOT(weighting=lambda measure: 1 + (measure.frequencies > 0)),
    "partial": ks.SGOT(mass=0.7, p=2),
    "eigenvalues": ks.SOT(),
    "every quantity": ks.Wasserstein(
        Custom(
            lambda p, a, b: (
                2
                - p.right_cosine
                - p.left_cosine
                + p.nilpotent_gap
                + abs(a.multiplicity - b.multiplicity)
            )
        )
    ),
    "asymmetric": ks.Wasserstein(
        Custom(lambda p, a, b: np.maximum(a.decay_rate - b.decay_rate, 0) + p.sine)
    ),
    "signed": ks.Wasserstein(
        Custom(lambda p, a, b: abs(np.exp(a.frequency) - np.exp(b.frequency)) + p.sine)
    ),
    "function": ks.Wasserstein(
        ks.FunctionCost(lambda a, b: abs(a.eigenvalue - b.eigenvalue + 1j) * a.multiplicity)
    ),
    "whole operators": TraceExcess(),
}


@pytest.fixture(params=[8, 40, _batch.PANEL_WIDTH])
def any_tiling(request, monkeypatch):
    monkeypatch.setattr(_batch, "PANEL_WIDTH", request.param)


@pytest.mark.parametrize("name", METRICS)
def test_a_matrix_equals_its_single_calls(rng, any_tiling, name):
    metric, systems = METRICS[name], mixed_collection(rng)
    expected = np.array([[metric(a, b) for b in systems] for a in systems])
    assert_allclose(metric.pairwise(systems), expected, atol=1e-12)
    assert_allclose(metric.pairwise(systems[4:9], iter(systems)), expected[4:9], atol=1e-12)


def test_a_square_matrix_is_exactly_symmetric_on_any_number_of_cores(rng):
    systems = mixed_collection(rng, copies=25)
    distances = ks.SGOT().pairwise(systems, n_jobs=2)
    assert_array_equal(distances, ks.SGOT().pairwise(systems, n_jobs=1))
    # SciPy and scikit-learn refuse a precomputed matrix that lacks any of these.
    assert_array_equal(distances, distances.T)
    assert not distances.diagonal().any()
    assert distances.min() >= 0
    assert distances[3, -2] == distances[3, -1] == 0
    for i, j in rng.integers(len(systems), size=(200, 2)):
        assert distances[i, j] == pytest.approx(ks.SGOT()(systems[i], systems[j]), abs=1e-12)


def test_a_cost_that_is_symmetric_without_saying_so_gives_a_symmetric_matrix(rng):
    squareform(METRICS["every quantity"].pairwise(mixed_collection(rng)), checks=True)


def test_a_cost_that_is_symmetric_up_to_rounding_gives_a_symmetric_matrix(rng):
    metric = ks.Wasserstein(Custom(lambda p, a, b: p.sine * a.decay_rate * b.decay_rate))
    distances = metric.pairwise([simple_system(rng, 6, 4) for _ in range(12)])
    assert_array_equal(distances, distances.T)


def test_real_systems_are_compared_on_one_atom_of_each_pair(rng):
    shapes, systems = set(), [simple_system(rng, 6, 4) for _ in range(5)]
    ks.Wasserstein(Custom(lambda p, a, b: shapes.add(p.shape) or p.sine)).pairwise(systems)
    assert shapes == {(2, 10, 10)}


@pytest.mark.parametrize("name", ["default", "signed", "asymmetric"])
def test_oscillating_systems_meet_ones_that_only_decay(rng, name):
    metric = METRICS[name]
    pairs, plain = ([simple_system(rng, 5, 4, real_modes=k) for _ in range(2)] for k in (0, 4))
    for xs, ys in (pairs, plain), (plain, pairs):
        assert_allclose(metric.pairwise(xs, ys), [[metric(a, b) for b in ys] for a in xs])


@pytest.mark.parametrize("symmetric", [True, False])
def test_a_custom_metric_is_called_both_ways_only_if_it_may_be_asymmetric(symmetric):
    seen, values = [], np.arange(10.0)

    class Gap(ks.Metric):
        is_metric = symmetric

        def __call__(self, a, b):
            seen.append(a is not b)
            return abs(a.trace() - b.trace())

    distances = Gap().pairwise([step([[value]]) for value in values])
    assert_array_equal(distances, abs(values[:, None] - values))
    assert sum(seen) == (45 if symmetric else 90)
    assert len(seen) <= (55 if symmetric else 110)


def test_tiny_distances_survive_folding(rng):
    a = simple_system(rng, 6, 4)
    nearby = np.eye(6) + 1e-10 * rng.normal(size=(6, 6))
    b = step(nearby @ a.to_matrix() @ np.linalg.inv(nearby), 0.1)
    assert 1e-11 < ks.SGOT()(a, b) < 1e-8
    assert ks.SGOT().pairwise([a, b])[0, 1] == pytest.approx(ks.SGOT()(a, b), abs=1e-14)


@pytest.mark.parametrize(
    "metric", [ks.SGOT(), ks.HilbertSchmidt(), ks.OperatorNorm(), ks.MartinDistance()]
)
def test_kernel_operators_on_different_points_match_coordinates(rng, any_tiling, metric):
    """Under the linear kernel, the expansion with coefficients c on points X is the vector Xᵀ c."""
    space, expansions, plain = ks.KernelSpace(ks.LinearKernel()), [], []
    for size, rank, sides in (10, 2, [0, 0]), (12, 3, [0, 0]), (12, 3, [0, 1]), (20, 4, [0, 1]):
        points = rng.normal(size=(2, size, 5))[sides]
        factors = rng.normal(size=(2, size, rank)) / (2 * size)
        expansions.append(ks.Operator.from_factors(*map(space.vectors, factors, points), dt=1))
        plain.append(ks.Operator.from_factors(*(points.mT @ factors), dt=1))
    assert_allclose(metric.pairwise(expansions), metric.pairwise(plain))


def test_empty_collections_give_empty_matrices():
    assert ks.SGOT().pairwise([]).shape == (0, 0)
    assert ks.SGOT().pairwise([step([[1]])], []).shape == (1, 0)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((step([[1]]),), {}, "xs must be a list"),
        (([step([[1]]), np.eye(1)],), {}, r"xs\[1\] must be an Operator"),
        (
            ([step([[1]])], [step([[1]]), step(np.eye(2))]),
            {},
            r"xs\[0\] and ys\[1\] act on different",
        ),
        (([step([[1]]), step([[0]])],), {}, r"xs\[1\] has no atom"),
        (([],), {"n_jobs": 0}, "n_jobs must not be 0"),
        (([step([[1]])],), {"out": np.empty((1, 1), np.float32)}, "out must be a writable float64"),
        (([step([[1]])],), {"out": np.empty((2, 2))}, r"shape \(1, 1\), got.*\(2, 2\)"),
        (([step([[1]])],), {"out": np.broadcast_to(0.0, (1, 1))}, "got a read-only"),
        (([step([[1]])],), {"out": [[0.0]]}, "out must be a path or an array"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        ks.SGOT().pairwise(*arguments, **options)


def test_a_progress_bar_is_shown_on_request(rng, capsys):
    ks.SGOT().pairwise(mixed_collection(rng), progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("metric", [*METRICS.values(), ks.OperatorNorm()], ids=[*METRICS, "norm"])
@pytest.mark.parametrize("k", [1, 3])
def test_a_search_finds_what_brute_force_does(rng, monkeypatch, metric, k):
    monkeypatch.setattr(_neighbors, "_CANDIDATE_WIDTH", 40)
    monkeypatch.setattr(_neighbors, "_QUERY_WIDTH", 4)
    systems, queries = mixed_collection(rng, copies=6)[:-2], mixed_collection(rng)[2:12:2]
    distances, found = metric.pairwise(queries, systems), metric.index(systems).query(queries, k=k)
    assert_allclose(found.distances, np.sort(distances)[:, :k], atol=1e-12)
    assert_allclose(np.take_along_axis(distances, found.indices, 1), found.distances, atol=1e-12)
    assert all(len(set(row)) == k for row in found.indices)


@pytest.mark.parametrize("spread", [1e-3, 1e3])
@pytest.mark.parametrize("p", [1, 3])
def test_a_search_is_exact_for_distances_far_from_one(rng, monkeypatch, spread, p):
    monkeypatch.setattr(_neighbors, "_CANDIDATE_WIDTH", 8)
    rates = spread * rng.random((44, 2))
    systems = [flow(np.diag(-row)) for row in rates]
    metric = ks.SOT(p=p)
    found = metric.index(systems[4:]).query(systems[:4], k=3)
    gaps = abs(np.sort(rates)[:4, None] - np.sort(rates)[4:])
    expected = (gaps**p).mean(axis=2) ** (1 / p)
    assert_array_equal(found.indices, expected.argsort()[:, :3])
    assert_allclose(found.distances, np.sort(expected)[:, :3])


def test_a_search_breaks_ties_by_position(rng):
    systems = [simple_system(rng, 5, 2) for _ in range(300)] * 8
    index = ks.SGOT(eta=0.9).index(systems)
    found = index.query([systems[7]], k=3)
    assert found.indices.tolist() == [[7, 307, 607]]
    assert not found.distances.any()


def test_a_search_refuses_what_it_cannot_answer():
    index = ks.SGOT().index([step([[1]])])
    with pytest.raises(ks.InvalidValueError, match="k=2 is more than the 1 systems"):
        index.query([step([[1]])], k=2)
    with pytest.raises(ks.SpaceMismatchError, match="queries and systems"):
        index.query([step(np.eye(2))])


def test_small_jobs_load_neither_a_compiler_nor_pot():
    program = """
import sys, scipy.linalg
by_scipy = set(sys.modules)  # some of its versions load much more than others
import koopspace as ks
heavy = {"ot", "numba", "joblib", "pydantic", "pandas", "sklearn", "scipy.optimize", "scipy.sparse"}
print(sorted(heavy & set(sys.modules) - by_scipy))
systems = [ks.Operator.from_matrix([[0.9, k], [0, 0.1 * (k % 3)]], dt=1) for k in range(12)]
ks.SGOT().pairwise(systems), str(ks.SGOT().transport(*systems[:2]))
print(sorted({"ot", "numba"} & set(sys.modules)))
"""
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert run.stdout.split() == ["[]", "[]"]
