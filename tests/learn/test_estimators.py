"""The estimators on systems, against closed forms, exhaustive search and scikit-learn."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn import neighbors
from sklearn.metrics import adjusted_rand_score

import koopspace as ks
from koopspace import learn
from koopspace.learn import _embedding, _medoids
from tests.learn.samples import Uphill, groups, spiral
from tests.systems import mixed_collection, simple_system

EIGENVALUES = ks.SGOT(eta=1)


def scattered(rng, count):
    return [simple_system(rng, 5, 2) for _ in range(count)]


def upper_eigenvalue(system):
    return max(system.spectrum().eigenvalues, key=np.imag)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", [ks.SGOT(), ks.HilbertSchmidt(), Uphill()], ids=type)
def test_neighbours_agree_with_scikit_learn_on_the_full_matrix(rng, metric, weights):
    X = scattered(rng, 15)
    queries = scattered(rng, 6) + X[:2]
    labels, targets = rng.choice(list("abc"), 15), rng.normal(size=(15, 2))
    for kind, y, methods in [
        ("KNeighborsClassifier", labels, ["predict_proba"]),
        ("KNeighborsRegressor", targets, ["predict"]),
        ("KNeighborsRegressor", targets[:, 0], ["predict"]),
    ]:
        ours = getattr(learn, kind)(4, metric=metric, weights=weights).fit(X, y)
        theirs = getattr(neighbors, kind)(4, metric="precomputed", weights=weights)
        theirs.fit(metric.pairwise(X), y)
        for method in methods:
            expected = getattr(theirs, method)(metric.pairwise(queries, X))
            assert_allclose(getattr(ours, method)(queries), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (learn.KNeighborsClassifier(4), [0, 1, 0], "n_neighbors=4 is more than the 3 systems"),
        (learn.KNeighborsClassifier(weights="near"), [0, 1, 0], "weights must be"),
        (learn.KNeighborsClassifier(), [0, 1], "y has 2 entries for 3 samples"),
        (learn.KNeighborsClassifier(), [0.5, 0.1, 0.2], "y must hold one class"),
        (learn.KNeighborsRegressor(), [0, np.nan, 1], "y must be finite"),
        (learn.NearestBarycenter(metric=ks.HilbertSchmidt()), [0, 1, 0], "TransportMetric"),
        (learn.KMeans(4), None, "n_clusters=4 is more than the 3 systems"),
        (learn.KMedoids(0), None, "n_clusters must be at least 1"),
        (learn.DistanceKernel(gamma=0), None, "gamma must be positive"),
        (learn.TSNE(perplexity=-1), None, "perplexity must be positive"),
    ],
)
def test_bad_arguments_are_named(rng, estimator, y, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        estimator.fit(scattered(rng, 3), y)


def test_class_barycenters_have_the_mean_eigenvalues(rng):
    X, y = groups(rng)
    fitted = learn.NearestBarycenter().fit(X, np.array(list("cab"))[y])
    means = np.reshape([upper_eigenvalue(x) for x in X], (3, -1)).mean(axis=1)
    assert_allclose([upper_eigenvalue(c) for c in fitted.centers_], means[[1, 2, 0]], atol=1e-4)
    assert list(fitted.predict([spiral(1.9), spiral(2.1), spiral(9)])) == list("cab")


def test_k_means_finds_the_groups_and_their_inertia(rng):
    X, y = groups(rng)
    fitted = learn.KMeans(3).fit(X)
    values = np.reshape([upper_eigenvalue(x) for x in X], (3, -1))
    assert adjusted_rand_score(y, fitted.labels_) == 1
    scale = fitted.metric_.eta * fitted.metric_.normalization.unit**2
    assert fitted.inertia_ == pytest.approx(scale * values.var(axis=1).sum() * 6, rel=1e-6)
    assert fitted.score(X) == pytest.approx(-fitted.inertia_)
    assert_array_equal(fitted.predict(X), fitted.labels_)


def test_k_means_ends_at_a_fixed_point_and_warns_if_it_cannot(rng):
    frequencies = rng.uniform(1, 9, 40)
    X = [spiral(frequency) for frequency in frequencies]
    fitted = learn.KMeans(4, n_init=1).fit(X)
    means = [frequencies[fitted.labels_ == cluster].mean() for cluster in range(4)]
    assert_allclose([upper_eigenvalue(c).imag for c in fitted.centers_], means, atol=1e-4)
    assert fitted.n_iter_ > 1
    with pytest.warns(ks.ConvergenceWarning, match="max_iter=1"):
        learn.KMeans(4, n_init=1, max_iter=1).fit(X)


@pytest.mark.parametrize("kind", [learn.KMeans, learn.KMedoids])
@pytest.mark.parametrize("distinct", [1, 2])
def test_three_clusters_of_fewer_distinct_systems(rng, kind, distinct):
    X = scattered(rng, distinct) * 4
    fitted = kind(3).fit(X)
    assert adjusted_rand_score(np.arange(len(X)) % distinct, fitted.labels_) == 1
    assert fitted.inertia_ == pytest.approx(0, abs=1e-12)
    assert np.isfinite(fitted.transform(X)).all()
    assert len(fitted.centers_) == 3


@pytest.mark.parametrize("metric", [ks.SGOT(), Uphill()], ids=type)
@pytest.mark.parametrize("count", [1, 2, 5])
def test_no_single_swap_improves_the_medoids(rng, monkeypatch, metric, count):
    monkeypatch.setattr(_medoids, "_CANDIDATES", 7)
    X = scattered(rng, 25)
    fitted, distances = learn.KMedoids(count, metric=metric).fit(X), metric.pairwise(X)
    medoids = fitted.medoid_indices_
    assert fitted.inertia_ == pytest.approx(distances[:, medoids].min(axis=1).sum())
    for removed, added in np.ndindex(count, len(X)):
        rival = distances[:, [*np.delete(medoids, removed), added]].min(axis=1).sum()
        assert rival >= fitted.inertia_ - 1e-9
    assert_array_equal(fitted.predict(X), fitted.labels_)


def test_a_positive_definite_kernel_is_the_plain_formula(rng):
    X, queries, metric = scattered(rng, 8), scattered(rng, 3), ks.HilbertSchmidt()
    kernel = learn.DistanceKernel(metric=metric, gamma=2).fit(X)
    scale = squareform(metric.pairwise(X)).mean()
    assert_allclose(kernel.transform(queries), np.exp(-2 * metric.pairwise(queries, X) / scale))


def test_an_indefinite_kernel_has_its_negative_eigenvalues_flipped(rng):
    X, metric = scattered(rng, 20), ks.Wasserstein(ks.EigenvalueDistance() ** 4)
    kernel = learn.DistanceKernel(metric=metric)
    repaired = kernel.fit_transform(X)
    values = np.linalg.eigvalsh(np.exp(-metric.pairwise(X) / kernel.scale_))
    assert values[0] < -0.01
    assert_allclose(np.linalg.eigvalsh(repaired), np.sort(np.abs(values)), atol=1e-10)
    assert_allclose(kernel.transform(X[:3]), repaired[:3], atol=1e-10)


def test_a_kernel_treats_old_and_new_rows_alike_under_an_asymmetric_distance(rng):
    X, kernel = scattered(rng, 6), learn.DistanceKernel(metric=Uphill())
    assert_allclose(kernel.fit_transform(X), kernel.transform(X), atol=1e-12)


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_scaling_recovers_a_planar_family(rng, unit):
    plane = unit * rng.uniform(1, 3, (12, 2))
    points = learn.MDS(metric=EIGENVALUES).fit_transform([spiral(*point) for point in plane])
    assert_allclose(pdist(points), pdist(plane), rtol=1e-6)


@pytest.mark.parametrize("dimensions", [2, 4])
def test_t_sne_keeps_groups_together(rng, monkeypatch, dimensions):
    monkeypatch.setattr(_embedding, "_TREE_POINTS", 10)
    X, y = groups(rng)
    gaps = squareform(pdist(learn.TSNE(dimensions).fit_transform(X))) + np.diag([np.inf] * len(X))
    assert_array_equal(y[gaps.argmin(axis=1)], y)


@pytest.mark.parametrize("kind", [learn.MDS, learn.TSNE])
def test_embeddings_take_tiny_repeated_and_mixed_collections(rng, kind):
    a, b = scattered(rng, 2)
    for X in [a], [a, a, a], [a, b], [a, a, b], mixed_collection(rng):
        points = kind(3).fit_transform(X)
        assert points.shape == (len(X), 3)
        assert np.isfinite(points).all()


def test_the_permutation_test_matches_enumeration(rng):
    xs, ys = rng.normal(5, 1, 4), rng.normal(6, 1, 3)
    pooled = np.concatenate([xs, ys])
    energies = [
        stats.energy_distance(pooled[list(chosen)], np.delete(pooled, chosen)) ** 2
        for chosen in combinations(range(7), 4)
    ]
    result = learn.two_sample_test(map(spiral, xs), map(spiral, ys), metric=EIGENVALUES)
    assert result.statistic == pytest.approx(energies[0])
    assert result.p_value == pytest.approx(np.mean(np.array(energies) >= energies[0]), abs=0.015)
    assert len(result.null_distribution) == 9999


def test_the_permutation_test_has_its_level_and_power(rng):
    X, _ = groups(rng, centres=(1.0, 2.0), size=12)
    assert learn.two_sample_test(X[:12], X[12:], permutations=99).p_value == 0.01
    assert learn.two_sample_test(X[:1] * 3, X[:1] * 4).p_value == 1
    shuffled = (rng.permutation(X) for _ in range(100))
    p_values = [
        learn.two_sample_test(s[:9], s[9:], permutations=99, rng=rng).p_value for s in shuffled
    ]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
