"""Sums over views, and sweeps over η, against one distance at a time."""

import pickle

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import koopspace as ks
from koopspace.metrics.engine import _batch
from koopspace.spectra import _geometry
from tests.systems import mixed_collection, simple_system


@attrs.frozen
class Upwards(ks.GroundCost):
    """Neither symmetric nor unchanged by conjugation."""

    def evaluate(self, pairs):
        return np.maximum(pairs.target.frequency - pairs.source.frequency, 0) + pairs.sine


def viewed(rng, count):
    return [(simple_system(rng, 5, 2), simple_system(rng, 7, 4)) for _ in range(count)]


@pytest.mark.parametrize(
    "metric",
    [
        ks.SGOT(),
        ks.SGOT(p=2, q=2, grassmann=ks.Geodesic(), normalization=ks.PerSample()),
        ks.SGOT(mass=0.7, weighting=ks.ModulusWeights()),
        ks.SGOT(grassmann=Upwards()),
    ],
)
def test_a_sweep_is_pairwise_at_each_eta(rng, metric):
    xs, etas = mixed_collection(rng), [0, 0.3, 1]
    for ys in None, xs[2:6]:
        expected = [attrs.evolve(metric, eta=eta).pairwise(xs, ys) for eta in etas]
        assert_allclose(ks.sweep_eta(metric, etas, xs, ys), expected, atol=1e-12)


def test_a_sweep_over_many_panels_is_symmetric_with_a_zero_diagonal(rng, monkeypatch):
    monkeypatch.setattr(_batch, "PANEL_WIDTH", 120)  # two blocks would start no worker
    xs = [simple_system(rng, 8, 6, real=bool(index % 5)) for index in range(80)]
    (swept,) = ks.sweep_eta(ks.SGOT(), [0.2], xs, n_jobs=2)
    assert_allclose(swept, ks.SGOT(eta=0.2).pairwise(xs), atol=1e-12)
    assert_array_equal(swept, swept.T)
    assert not swept.diagonal().any()


@pytest.mark.parametrize(("count", "products"), [(4, "cross_grams"), (170, "squared_cosines")])
def test_a_sweep_computes_shapes_once(rng, monkeypatch, count, products):
    calls, original = [], getattr(_geometry, products)
    monkeypatch.setattr(_geometry, products, lambda *a, **k: calls.append(1) or original(*a, **k))
    ks.sweep_eta(ks.SGOT(), np.linspace(0, 1, 7), [simple_system(rng, 5, 2) for _ in range(count)])
    assert len(calls) == 1


def test_a_sweep_checks_its_arguments_and_takes_empty_ones(rng):
    xs = [simple_system(rng, 5, 2)]
    assert ks.sweep_eta(ks.SGOT(), [], xs).shape == (0, 1, 1)
    assert ks.sweep_eta(ks.SGOT(), [0.5], [], xs).shape == (1, 0, 1)
    with pytest.raises(ks.InvalidValueError, match="eta must be between 0 and 1, got 2"):
        ks.sweep_eta(ks.SGOT(), [0.5, 2], xs)
    with pytest.raises(ks.InvalidTypeError, match="metric must be of type SGOT"):
        ks.sweep_eta(ks.SOT(), [0.5], xs)


def test_a_view_sum_adds_weighted_distances_across_spaces(rng):
    xs, first, second = viewed(rng, 4), ks.SGOT(eta=0.2), ks.HilbertSchmidt()
    metric = ks.ViewSum([first, second], weights=[2, 0.5])
    expected = [[2 * first(a[0], b[0]) + 0.5 * second(a[1], b[1]) for b in xs] for a in xs]
    assert_allclose(metric.pairwise(xs), expected, atol=1e-12)
    assert_allclose(metric.pairwise(xs[:1], xs), expected[:1], atol=1e-12)
    assert metric(xs[0], xs[1]) == pytest.approx(expected[0][1])
    assert pickle.loads(pickle.dumps(metric)) == metric
    assert metric.pairwise([], xs).shape == (0, 4)


def test_the_index_of_a_view_sum_is_exact_and_ties_go_to_the_earlier(rng):
    xs, metric = viewed(rng, 5) * 2, ks.ViewSum()
    found = metric.index(xs).query(xs[:3], k=4)
    assert_allclose(found.distances, np.sort(metric.pairwise(xs[:3], xs))[:, :4])
    assert_array_equal(found.indices[:, :2], [[0, 5], [1, 6], [2, 7]])


def test_a_view_sum_claims_only_the_laws_of_all_its_terms():
    assert ks.ViewSum().is_metric
    assert not ks.ViewSum(weights=[1, 0]).is_metric
    assert ks.ViewSum([ks.SGOT(), ks.SOT()]).is_pseudometric
    assert not ks.ViewSum([ks.SGOT(), ks.SOT()]).is_metric
    assert not ks.ViewSum([ks.SGOT(), ks.MartinDistance()]).is_pseudometric


def test_a_view_sum_names_what_does_not_match(rng):
    a, b = viewed(rng, 2)
    for call, message in [
        (lambda: ks.ViewSum()(a, b[:1]), "2 views where 1"),
        (lambda: ks.ViewSum(weights=[1, 1, 1])(a, b), "2 views where 3"),
        (lambda: ks.ViewSum([ks.SGOT()])(a, b), "2 views where 1"),
        (lambda: ks.ViewSum().pairwise([a[0]]), r"xs\[0\] must be a sequence"),
        (lambda: ks.ViewSum().pairwise([a, (b[0], b[0])]), "in view 1"),
        (lambda: ks.ViewSum([ks.SGOT()], weights=[1, 2]), "2 entries for 1 metrics"),
        (lambda: ks.ViewSum(weights=[1, -1]), "must not be negative"),
        (lambda: ks.ViewSum([ks.Chordal()]), r"metric\[0\] must be of type Metric"),
        (lambda: ks.ViewSum().index([a]).query([b], k=2), "k=2 is more than"),
    ]:
        with pytest.raises(ks.KoopspaceError, match=message):
            call()


def test_a_view_sum_is_a_metric_like_any_other(rng, tmp_path):
    """With many panels, views of mixed kinds, a cost that is not symmetric, and a file."""
    xs = [(simple_system(rng, 5, 2), simple_system(rng, 7, 6, real=i % 4 > 0)) for i in range(130)]
    metrics = ks.OperatorNorm(), ks.Wasserstein(Upwards())
    metric, views = ks.ViewSum(metrics, weights=[2, 3]), list(zip(*xs, strict=True))
    expected = 2 * metrics[0].pairwise(views[0]) + 3 * metrics[1].pairwise(views[1])
    assert isinstance(metric, ks.Metric)
    assert_allclose(metric.pairwise(xs, out=tmp_path / "d.npy", n_jobs=2), expected, atol=1e-12)


def test_a_view_without_weight_is_never_read(rng):
    xs = [(None, system) for _, system in viewed(rng, 3)]
    expected = ks.SGOT().pairwise([system for _, system in xs])
    assert_allclose(ks.ViewSum(weights=[0, 1]).pairwise(xs), expected)
