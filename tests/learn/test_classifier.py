"""The parts of `SpectralClassifier`, each against something independent, and its `views`."""

import attrs
import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict

import koopspace as ks
from koopspace.learn import SpectralClassifier, View
from koopspace.learn.classifier import _ridge
from koopspace.learn.classifier._distance import OperatorGap
from koopspace.learn.classifier._embedding import Embedding
from koopspace.learn.classifier._samples import Samples
from tests.learn.samples import tone, tones


def samples(values, dt=1):
    return Samples.of(ks.Recording(values, dt, keep_glitches=True))


def as_operator(blocks):
    return ks.Operator.from_matrix(block_diag(*blocks), dt=1)


@pytest.mark.parametrize("length", [12, 200], ids=["fewer rows than observables", "more rows"])
@pytest.mark.parametrize("channels", ["all", "each"])
@pytest.mark.parametrize(("name", "order"), [("change", 1), ("curvature", 2)])
def test_an_operator_is_a_ridge_regression_on_delay_coordinates(rng, length, channels, name, order):
    x = rng.normal(size=(length, 2))
    view = View(name, 8, cosines=6, timing=2, channels=channels)
    (found,) = Embedding(view, np.arange(2), 8, length).operators([samples(x)])
    signal = np.pad(np.diff(x, order, axis=0), ((2, 2), (0, 0)), "edge")
    z = [ks.Delay.with_cosines(1, 6)(channel, dt=1 / 8) for channel in signal.T]
    for operator, block in zip(found, z if channels == "each" else [np.hstack(z)], strict=True):
        time = (np.arange(len(block)) + 0.5) / len(block)
        rows = np.c_[block, abs(block) ** 0.5, 0.3 * np.cos(np.pi * np.outer(time, range(3)))]
        energies = np.sum(rows[:-1] ** 2, axis=0)
        sizes = np.sqrt(energies + 0.1 * energies.mean())
        penalties = np.diag(np.sqrt(1.5 * np.mean(energies / sizes) * sizes))
        padded = np.vstack([rows[:-1], penalties]), np.vstack([rows[1:], 0 * penalties])
        assert_allclose(operator, np.linalg.lstsq(*padded)[0], atol=1e-12)


@pytest.mark.parametrize("stretch", [False, True])
def test_a_series_has_the_same_operator_alone_and_in_a_ragged_stack(rng, stretch):
    cases = [
        (40, 0.1),
        (40, 0.1),
        (80, 0.05),
        (120, 1 / 30),
        (20, 0.2),
        (10, 0.4),
        (33, 0.1),
        (1, 1),
    ]
    collection = [samples(rng.normal(size=(length, 2)), dt) for length, dt in cases]
    embedding = Embedding(View("shape", 0.8, stretch=stretch), np.arange(2), 8, 4.0)
    alone = [embedding.operators([series])[0] for series in collection]
    assert_allclose(embedding.operators(collection), alone, atol=1e-12)


def test_a_smooth_series_has_nearly_one_operator_at_any_rate():
    def record(dt, frequency=0.4):
        return samples(np.sin(2 * np.pi * frequency * (np.arange(round(12 / dt)) + 0.5) * dt), dt)

    embedding = Embedding(View("level", 1.6), np.arange(1), 16, 12.0)
    collection = [record(0.1), record(0.03), record(0.15), record(0.1, frequency=0.5)]
    first, *others = embedding.operators(collection)
    finer, coarser, different = (np.linalg.norm(other - first) for other in others)
    assert max(finer, coarser) < 0.1 * different


@pytest.mark.parametrize("signal", ["level", "change", "curvature"])
def test_a_view_of_a_long_series_leaves_out_the_windows_that_touch_a_gap(signal):
    x = np.cos(0.3 * np.arange(20_000))
    x[3000:12_000] = np.nan
    embedding = Embedding(View(signal, 8, cosines=8), np.arange(1), 8, len(x))
    for series in samples(x), samples(x[2000:13_000]):
        overwritten = attrs.evolve(series, values=series.values + 9 * series.is_gap[:, None])
        assert_array_equal(*embedding.operators([series, overwritten]))


def test_the_distance_is_that_of_the_eigenvalues_and_of_the_matrices(rng):
    a, b = rng.normal(size=(2, 3, 5, 5)) / 2
    sums = [(np.linalg.eigvals(x)[..., None] ** np.arange(1, 17)).sum(axis=1).real for x in (a, b)]
    spectra = np.sum((np.arcsinh(sums[0]) - np.arcsinh(sums[1])) ** 2)
    a, b = as_operator(a), as_operator(b)
    expected = 0.2 * spectra + 3 * ks.HilbertSchmidt()(a, b) ** 2
    assert OperatorGap(0.2, 3, blocks=3)(a, b) == pytest.approx(expected)


def test_the_kernel_is_that_of_the_public_metric(rng):
    X, y = tones(rng, 6)
    fitted = SpectralClassifier().fit(X, y)
    collection = list(map(samples, X))
    standardised = list(map(fitted._channels, collection))
    views = [[*map(as_operator, t.embedding.operators(standardised))] for t in fitted._terms]
    distances = fitted.metric_.pairwise(list(zip(*views, strict=True)))
    assert distances.sum() / 30 == pytest.approx(1)
    kernel = fitted._projected(collection, np.eye(6))  # the landmarks are in a random order
    each = [t.metric.pairwise(view) for t, view in zip(fitted._terms, views, strict=True)]
    expected = np.tensordot(fitted.metric_.weights, np.exp(-fitted.gamma_ * np.array(each)), 1)
    assert_allclose(kernel[:, kernel.argmax(axis=1)], expected)


def test_held_out_predictions_equal_refits_under_the_best_penalty(rng):
    features = rng.normal(size=(12, 6))
    targets = features[:, :2] + 0.1 * rng.normal(size=(12, 2))
    peers = [Ridge(share * features.var(axis=0).sum()) for share in _ridge._RIDGES]
    held_out = [cross_val_predict(peer, features, targets, cv=LeaveOneOut()) for peer in peers]
    errors = np.sum((np.array(held_out) - targets) ** 2, axis=(1, 2)) / 12
    fit, best = _ridge.ridge(features, targets), errors.argmin()
    assert_allclose(fit.held_out, held_out[best])
    assert_allclose(fit.coefficients, peers[best].fit(features, targets).coef_.T)
    assert _ridge.held_out_error(features @ features.T, targets) == pytest.approx(errors[best])


def test_calibration_recovers_the_factor_that_drew_the_labels(rng):
    scores = rng.normal(size=(4000, 3))
    labels = (2.5 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    assert _ridge.calibration(scores, np.eye(3)[labels]) == pytest.approx(2.5, rel=0.05)


@pytest.mark.parametrize("clue", ["a tone", "a bump"])
def test_a_class_may_show_in_two_of_many_channels(rng, clue):
    X, y, time = rng.normal(size=(60, 50, 40)), np.arange(60) % 3, np.arange(50)
    for x, c in zip(X, y, strict=True):
        wave = np.sin((0.4 + 0.2 * c) * time + rng.uniform(0, 7))
        bump = 2 * np.exp(-(((time - 12 - 12 * c) / 4) ** 2))
        x[:, [5, 31]] += (wave if clue == "a tone" else bump)[:, None]
    assert SpectralClassifier().fit(X[:30], y[:30]).score(X[30:], y[30:]) >= 0.9


def test_many_channels_need_no_more_than_a_few_samples(rng):
    X, y = rng.normal(size=(4, 1, 20)), [0, 1, 0, 1]
    assert_array_equal(SpectralClassifier().fit(X, y).predict(X), y)


def test_the_given_views_decide_what_is_seen(rng):
    y = np.arange(12) % 2
    X = [x + 3 * c for x in (tone(rng, 0.5) for _ in range(6)) for c in (0, 1)]
    level, change = View("level", 1.0), View("change", 1.0)
    blind = SpectralClassifier(views=[change]).fit(X, y, dt=0.1)
    assert_allclose(blind.predict_proba(X), 0.5, atol=1e-6)
    assert SpectralClassifier(views=[change, level]).fit(X, y, dt=0.1).views_[0] == level
    search = GridSearchCV(SpectralClassifier(), {"views": [[change], [level]]}, cv=2)
    assert search.fit(X, y, dt=0.1).best_params_ == {"views": [level]}


def test_the_views_that_were_kept_can_be_given_again(rng):
    X, y = tones(rng, 8)
    first = SpectralClassifier().fit(X, y, dt=0.1)
    second = SpectralClassifier(views=first.views_).fit(X, y, dt=0.1)
    assert_allclose(second.predict_proba(X), first.predict_proba(X))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (list, "views must be a list of views"),
        (lambda: View("level", 1), "views must be"),
        (lambda: [ks.Delay(1)], r"views\[0\]"),
        (lambda: [View("level", 20)], "last 6 in steps of 0.1: give the window in the units of dt"),
        (lambda: [View("level", 0.001)], "give the window in the units of dt"),
        (lambda: [View("levels", 1)], "signal must be one of"),
        (lambda: [View("level", -1)], "window"),
        (lambda: [View("level", 1, cosines=17)], "cosines must be from 3 to 16, got 17"),
        (lambda: [View("level", 1, channels=[0])], "channels must be one of"),
    ],
)
def test_bad_views_are_named(rng, make, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        SpectralClassifier(views=make()).fit(*tones(rng, 4), dt=0.1)


@pytest.mark.parametrize("backend", ["threading", pytest.param("loky", marks=pytest.mark.slow)])
def test_the_result_does_not_depend_on_the_workers(rng, backend):
    X, y = tones(rng, 140, samples=20)
    classifier = SpectralClassifier(views=[View("level", 4), View("shape", 8)], n_jobs=1)
    expected = classifier.fit(X, y).predict_proba(X)
    with joblib.parallel_config(backend):
        assert_array_equal(classifier.set_params(n_jobs=2).fit(X, y).predict_proba(X), expected)
