"""Raw series, as users hold them, into operators and into classes."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import koopspace as ks
from koopspace import learn
from koopspace.learn.classifier import _classifier, _samples
from tests.learn.samples import tone, tones

ESTIMATOR = ks.ReducedRank(2, features=ks.Delay(0.5, max_frequency=3))


def padded(series, length, value):
    return np.array(
        [np.pad(x, ((0, length - len(x)), (0, 0)), constant_values=value) for x in series]
    )


def assert_same_systems(found, expected):
    assert max(ks.SGOT()(a, b) for a, b in zip(found, expected, strict=True)) < 1e-9


@pytest.fixture(scope="module")
def trained():
    X, y = tones(np.random.default_rng(1), 8)
    return learn.SpectralClassifier().fit(X, np.array(["slow", "fast"])[y], dt=0.1)


def test_the_transformer_reads_every_layout_and_padding(rng):
    ragged = [tone(rng, 0.5, samples) for samples in (40, 60, 50)]
    expected = [ESTIMATOR(x, dt=0.1) for x in ragged]
    for X, options in [
        (ragged, {}),
        (iter(ragged), {}),
        ([x.T for x in ragged], {"channels_first": True}),
        (padded(ragged, 60, np.nan), {}),
        (padded(ragged, 60, np.nan).mT, {"channels_first": True}),
        (padded(ragged, 60, 7.0), {"trim": True}),
    ]:
        found = learn.OperatorTransformer(ESTIMATOR, dt=0.1, **options).fit_transform(X)
        assert_same_systems(found, expected)


def test_the_transformer_gives_each_series_its_own_rate(rng):
    steps = [0.1, 0.05]
    X = [tone(rng, 0.5, dt=dt) for dt in steps]
    frames = [pd.DataFrame(x, index=dt * np.arange(60)) for x, dt in zip(X, steps, strict=True)]
    expected, transformer = (
        ks.fit_many(ESTIMATOR, X, dt=steps),
        learn.OperatorTransformer(ESTIMATOR),
    )
    assert_same_systems(transformer.fit_transform(X, dt=steps), expected)
    assert_same_systems(transformer.transform(frames), expected)
    with pytest.raises(ks.InvalidTypeError, match="dt= is required"):
        transformer.transform(X)


def test_the_transformer_names_a_constant_series_and_a_wrong_channel_count(rng):
    X, transformer = tones(rng, 2)[0], learn.OperatorTransformer(ESTIMATOR, dt=0.1, trim=True)
    with pytest.raises(ks.InvalidValueError, match=r"series\[1\].*constant"):
        transformer.fit_transform([X[0], np.ones((60, 2))])
    with pytest.raises(ks.InvalidValueError, match="5 channels, against 6 in fit"):
        transformer.fit(np.ones((2, 60, 6))).transform(np.ones((2, 60, 5)))


def test_the_classifier_labels_new_series_with_probabilities(rng, trained):
    X, y = tones(rng, 6)
    probabilities = trained.predict_proba(X)
    assert_array_equal(trained.predict(X), np.array(["slow", "fast"])[y])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert 0.7 < probabilities[range(6), 1 - y].min() < 0.999  # eight series give no certainty
    assert_allclose(pickle.loads(pickle.dumps(trained)).predict_proba(X[:1]), probabilities[:1])


def test_the_classifier_takes_other_rates_and_lengths_than_it_was_trained_on(rng, trained):
    # At these steps, the first two series have the same cycles per sample as the other class.
    cases = [(1.0, 120, 0.05), (0.5, 30, 0.2), (0.5, 200, 0.1), (1.0, 30, 0.1)]
    X = [tone(rng, frequency, samples, dt=dt) for frequency, samples, dt in cases]
    steps = [dt for *_, dt in cases]
    assert trained.score(X, ["fast", "slow", "slow", "fast"], dt=steps) == 1


def test_the_classifier_ignores_layout_units_and_nan_padding(rng):
    y = np.arange(6) % 2
    X = [np.round(100 * tone(rng, 0.5 + c / 2, 40 + i % 3)) for i, c in enumerate(y)]
    expected = learn.SpectralClassifier().fit(X, y).predict_proba(X[:2])
    for given, options in [
        (padded(X, 50, np.nan).astype(np.float32).mT, {"channels_first": True}),
        ([x.astype(int).tolist() for x in X], {"n_jobs": 1}),
        ([x * [1e-8, 1e8] + [1e-5, 0] for x in X], {}),
    ]:
        found = learn.SpectralClassifier(**options).fit(given, y).predict_proba(given[:2])
        assert_allclose(found, expected, atol=1e-6)


def ramp(rng, c, samples=30):
    return np.linspace(-1, 1, samples)[:, None] * (2 * c - 1) + 0.1 * rng.normal(size=(samples, 2))


def bump(rng, c):
    return np.exp(-((np.arange(40) - rng.normal(10 + 20 * c)) ** 2) / 8) + 0.02 * rng.normal(
        size=40
    )


def gesture(rng, c):
    """One cycle or two at any pace, and then constant padding."""
    samples = rng.integers(20, 60)
    return padded([tone(rng, 1 + c, samples, dt=1 / samples)], 64, 3.0)[0]


TASKS = {
    "sign": ramp,
    "timing": bump,
    "level": lambda rng, c: tone(rng, 0.5) + c,
    "seven samples": lambda rng, c: ramp(rng, c, 7),
    "one sample": lambda rng, c: rng.normal(c, 0.05, (1, 2)),
    "constant series": lambda rng, c: np.full((20, 2), rng.normal(c, 0.05)),
    "silence against a tone": lambda rng, c: c * tone(rng, 0.5),
    "a dead channel": lambda rng, c: tone(rng, 0.5 + c) * [1, 0] + 0.1,
    "unequal lengths": lambda rng, c: tone(rng, 1 + c / 4, rng.integers(50, 200)),
    "pace and padding": gesture,
    "any loudness": lambda rng, c: tone(rng, 0.5 + c / 2) * 10 ** rng.uniform(-1, 1),
    "many channels": lambda rng, c: tone(rng, 0.5 + c / 2, 30, channels=200, noise=1),
    "a fast tone in a long series": lambda rng, c: tone(rng, 2 + c, 20_000, channels=1, noise=1),
}


@pytest.mark.parametrize("task", TASKS)
def test_the_classifier_needs_no_settings(rng, task):
    y = np.arange(16) % 2
    X = [TASKS[task](rng, c) for c in y]
    assert learn.SpectralClassifier().fit(X[:10], y[:10]).score(X[10:], y[10:]) == 1


def test_with_nothing_to_learn_the_commonest_class_wins():
    X = np.ones((5, 10, 2))
    assert_array_equal(learn.SpectralClassifier().fit(X, [0, 1, 1, 1, 0]).predict(X[:1]), [1])
    assert_array_equal(learn.SpectralClassifier().fit(X[:1], ["a"]).predict_proba(X[:1]), [[1]])


def test_a_large_collection_is_compared_with_landmarks_only(rng, monkeypatch):
    monkeypatch.setattr(_classifier, "_SEARCH_SERIES", 6)
    monkeypatch.setattr(_classifier, "_LANDMARKS", 9)
    monkeypatch.setattr(_samples, "_CHUNK_SERIES", 4)
    X, y = tones(rng, 30, frequencies=(0.5, 1.0, 2.0))
    order = np.argsort(y[:21])  # so that the first few series are of one class
    fitted = learn.SpectralClassifier().fit(X[order], y[order])
    assert {len(rows) for rows, _ in fitted._landmarks} == {9}
    assert fitted.score(X[21:], y[21:]) == 1


def test_steps_are_routed_through_cross_validation(rng):
    # Per sample, both classes hold the same two tones. Only `dt` tells them apart.
    y, steps = np.arange(8) % 2, np.tile([0.1, 0.05], 4)
    X = [tone(rng, 0.5 + c / 2, dt=dt) for c, dt in zip(y, steps, strict=True)]
    with sklearn.config_context(enable_metadata_routing=True):
        classifier = learn.SpectralClassifier().set_fit_request(dt=True).set_score_request(dt=True)
        assert cross_val_score(classifier, X, y, cv=2, params={"dt": steps}).min() == 1


@pytest.mark.parametrize(
    ("X", "dt", "message"),
    [
        (np.ones((1, 60, 3)), None, "3 channels, against 2 in fit.*channels_first=False"),
        (
            [[[1, 1], [1, np.inf], [1, 1]]],
            None,
            r"X\[0\] must be finite, got inf at sample 1 of channel 1",
        ),
        (np.full((1, 9, 2), np.nan), None, "NaN throughout"),
        (np.full((1, 9, 2), 1j), None, "separate channels"),
        (np.ones(9), None, "Reshape your data"),
        ([], None, "X is empty"),
        (np.ones((1, 9, 2)), [0.1, 0.1], "dt has 2 entries for 1 series"),
        (np.ones((1, 9, 2)), 1e9, "check its unit"),
    ],
)
def test_the_classifier_names_bad_series(trained, X, dt, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        trained.predict(X, dt=dt)


def test_an_ambiguous_step_is_refused(rng):
    X, y = tones(rng, 2, samples=16)
    with pytest.raises(ks.InvalidValueError, match="pass dt= to fit too"):
        learn.SpectralClassifier().fit(X, y).predict(X, dt=0.1)
    with pytest.raises(ks.InvalidValueError, match="several sampling rates"):
        learn.SpectralClassifier().fit(X, y, dt=[0.1, 0.11]).predict(X)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least"), [("BasicMotions", 0.95), ("RacketSports", 0.85)])
def test_public_sets_are_classified(public_data, name, least):
    data = public_data(name)
    X, y, n = data["X"], data["y"], data["n_train"]
    assert learn.SpectralClassifier().fit(X[:n], y[:n]).score(X[n:], y[n:]) > least


def test_the_classifier_takes_gaps(rng):
    X, y = tones(rng, 16)
    for x in X:
        x[rng.random(len(x)) < 0.1] = np.nan
        x[(start := rng.integers(5, 40)) : start + 12, 0] = np.nan
    classifier = learn.SpectralClassifier().fit(X[:8], y[:8], dt=0.1)
    assert_array_equal(classifier.predict(X[8:]), y[8:])
    frames = [pd.DataFrame(x, 0.1 * np.arange(len(x))).dropna() for x in X[8:]]
    assert_allclose(classifier.predict_proba(frames), classifier.predict_proba(X[8:]))


def test_a_lone_spike_may_be_the_class(rng):
    X, y = rng.normal(size=(24, 60)), np.arange(24) % 2
    X[:, 30] += 100 * y
    assert learn.SpectralClassifier().fit(X[:12], y[:12]).score(X[12:], y[12:]) == 1
