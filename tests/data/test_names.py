"""Named channels are matched by name wherever two things meet, and unnamed ones by position."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import koopspace as ks
from koopspace import learn
from koopspace.storage import EstimatorSpec
from tests.data.records import FIT, TIMES, assert_same_operator, two_tones

X = two_tones(TIMES[::5], channels=4)
FRAME = pd.DataFrame(X, TIMES[::5], columns=list("qpsr"))
ORDER = [1, 2, 0, 3]  # not its own inverse
MOVED = FRAME.iloc[:, ORDER]
ESTIMATORS = [
    FIT,
    ks.ReducedRank(4),
    ks.ReducedRank(4, features=ks.Delay(0.2)),
    ks.ReducedRank(4, features=ks.Delay(0.1) >> ks.Polynomial(2, constant=True), debias=False),
    ks.ReducedRank(4, kernel=ks.GaussianKernel(5.0), debias=False),
    ks.ReducedRank(4, kernel=ks.PolynomialKernel(2), features=ks.Delay(0.1), debias=False),
]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_two_fits_with_their_columns_in_two_orders_are_one_system(estimator):
    first, second = estimator(FRAME), estimator(MOVED)
    assert (first.space.names, second.space.names) == (tuple("qpsr"), tuple("psqr"))
    metric = ks.SGOT()
    assert metric(first, second) < 1e-5
    assert metric.pairwise([first, second, first]).max() < 1e-5
    assert metric(first, estimator(X[:, ORDER], dt=0.05)) > 0.1


def test_results_keep_the_order_of_the_user_and_unnamed_channels_go_by_position():
    assert_same_operator(FIT(MOVED), FIT(X[:, ORDER], dt=0.05))
    assert ks.SGOT()(FIT(MOVED), FIT(X[:, ORDER], dt=0.05)) < 1e-9
    assert ks.SGOT()(FIT(X[:, ORDER], dt=0.05), FIT(MOVED)) < 1e-9
    assert FIT(pd.DataFrame(X), dt=0.05).space.names is None


def test_numbered_columns_are_aligned_by_their_numbers():
    frame = pd.DataFrame(X, TIMES[::5])
    for estimator in FIT, ks.ReducedRank.from_data([frame]):
        first, second = estimator(frame), estimator(frame[ORDER])
        assert max(ks.SGOT()(first, second), ks.SGOT()(second, first)) < 1e-6
        assert ks.SGOT().pairwise([first, second, first]).max() < 1e-6
        model = estimator.fit(frame)
        assert_allclose(
            model.forecast(frame[ORDER], steps=3), model.forecast(frame, steps=3)[:, ORDER]
        )
    model = FIT.fit(frame[ORDER])
    assert_allclose(model.forecast(X[:, ORDER], steps=3), model.forecast(frame[ORDER], steps=3))


def test_arithmetic_aligns_its_operands_to_the_first():
    first, second = (ks.ReducedRank(4)(frame) for frame in (FRAME, MOVED))
    matrix = first.to_matrix()
    assert_allclose((first + second).to_matrix(), 2 * matrix, atol=1e-9)
    assert_allclose((first @ second).to_matrix(), matrix @ matrix, atol=1e-9)
    assert_allclose(
        (second @ first).to_matrix(), (matrix @ matrix)[np.ix_(ORDER, ORDER)], atol=1e-9
    )
    assert (first @ second).space == first.space


def test_vectors_are_aligned_under_an_inner_product_too(rng):
    root, coefficients = rng.normal(size=(3, 3)), rng.normal(size=(3, 2))
    gram, order = root @ root.T, [2, 0, 1]
    one = ks.CoordinateSpace(3, gram, names=["a", "b", "c"])
    other = ks.CoordinateSpace(3, gram[np.ix_(order, order)], names=["c", "a", "b"])
    found = one.vectors(coefficients).inner(other.vectors(coefficients[order]))
    assert_allclose(found, coefficients.T @ gram @ coefficients)
    with pytest.raises(ks.SpaceMismatchError, match="different spaces"):
        one.require_same(ks.CoordinateSpace(3, gram, names=["c", "a", "b"]))


def test_other_names_are_an_error_that_lists_them():
    first, second = FRAME[["p", "q"]], FRAME[["q", "r"]]
    for meet in (
        lambda: ks.SGOT()(FIT(first), FIT(second)),
        lambda: ks.SGOT().pairwise([FIT(first.to_numpy(), dt=0.05), FIT(first), FIT(second)]),
        lambda: FIT([first, second]),
        lambda: FIT.fit(first).forecast(second, steps=1),
        lambda: ks.Standardize.from_data([first, second]),
        lambda: learn.OperatorTransformer(FIT).fit([first]).transform([second]),
    ):
        with pytest.raises(ks.SpaceMismatchError, match=r"\(p, r\) are not in both"):
            meet()


def test_features_that_read_by_position_are_not_aligned_in_silence():
    estimator = ks.ReducedRank(4, features=ks.Projection([1, 2, 3, 4]))
    with pytest.raises(ks.SpaceMismatchError, match="by position"):
        ks.SGOT()(estimator(FRAME), estimator(MOVED))
    assert_same_operator(*ks.fit_many(estimator, [FRAME, MOVED]))


def test_unnamed_channels_among_two_orders_are_ambiguous():
    with pytest.raises(ks.SpaceMismatchError, match="name the channels of all"):
        ks.SGOT().pairwise([FIT(X, dt=0.05), FIT(FRAME), FIT(MOVED)])


def test_direct_sums_keep_the_names():
    a, b = (ks.ReducedRank(2, debias=False)(FRAME[list(names)]) for names in ("pq", "rs"))
    assert ks.SGOT()(a.direct_sum(b), b.direct_sum(a)) < 1e-6
    named, bare = FIT(FRAME), FIT(X, dt=0.05)
    assert ks.SGOT()(named.direct_sum(named), bare.direct_sum(bare)) < 1e-6
    with pytest.raises(ks.SpaceMismatchError):
        ks.SGOT()(named.direct_sum(named), named.direct_sum(FIT(MOVED)))


def test_a_direct_sum_tells_repeated_names_apart():
    plain = ks.ReducedRank(2, debias=False)
    a, moved, bare = plain(FRAME), plain(MOVED), plain(X, dt=0.05)
    for other in a, bare:
        assert ks.SGOT()(a.direct_sum(other), moved.direct_sum(other)) < 1e-6
    assert a.direct_sum(a).direct_sum(a).space == a.direct_sum(a.direct_sum(a)).space
    kernel = ks.ReducedRank(2, kernel=ks.GaussianKernel(30.0), debias=False)
    a, moved = kernel(FRAME[:100]), kernel(MOVED[:100])
    with pytest.raises(ks.SpaceMismatchError):
        ks.SGOT()(a.direct_sum(a), a.direct_sum(moved))


@pytest.mark.parametrize(
    "features",
    [
        ks.Standardize.from_data([FRAME, MOVED]) >> ks.Delay(0.2),
        ks.Delay(0.2) >> ks.Standardize.from_data([FRAME], after=ks.Delay(0.2)),
        ks.Nystroem.from_data([FRAME], kernel=ks.GaussianKernel(30.0), landmarks=5),
    ],
)
def test_a_learnt_map_reads_its_channels_by_name(features):
    estimator = ks.ReducedRank(4, features=features, debias=False)
    for copy in pickle.loads(pickle.dumps(estimator)), EstimatorSpec.from_object(estimator).build():
        assert_same_operator(copy(MOVED), estimator(FRAME))
    model, moved = estimator.fit(FRAME), estimator.fit(MOVED)
    assert moved.names == tuple(MOVED.columns)
    assert_allclose(moved.modes, model.modes[:, ORDER], atol=1e-9)
    assert_allclose(moved.equilibrium, model.equilibrium[ORDER], atol=1e-9)
    expected = model.forecast(X, steps=3)
    assert_allclose(moved.forecast(FRAME, steps=3), expected, atol=1e-9)
    assert_allclose(moved.forecast(X[:, ORDER], steps=3), expected[:, ORDER], atol=1e-9)
    assert_allclose(moved.eigenfunctions(FRAME), model.eigenfunctions(MOVED), atol=1e-7)
    assert_allclose(moved.residuals_on(FRAME), model.residuals_on(MOVED), atol=1e-9)


def test_from_data_and_the_noise_floor_do_not_see_the_order():
    estimator = ks.ReducedRank.from_data([FRAME, MOVED])
    assert estimator == ks.ReducedRank.from_data([FRAME, FRAME])
    floors = (ks.noise_floor(estimator, x, metric=ks.SGOT()).value for x in (FRAME, MOVED))
    assert_allclose(*floors)


def test_the_transformer_and_the_classifier_read_swapped_columns_alike(rng):
    y, time = np.arange(8) % 2, np.arange(40)[:, None] * 0.1
    frames = [
        pd.DataFrame(np.sin(time * [3 + 4 * c, 7 - 4 * c] + rng.random(2)), columns=["p", "q"])
        for c in y
    ]
    swapped = [frame[["q", "p"]] for frame in frames]
    transformer = learn.OperatorTransformer(FIT, dt=0.1).fit(frames)
    assert_same_operator(transformer.transform(swapped)[0], transformer.transform(frames)[0])
    classifier = learn.SpectralClassifier().fit(frames, y)
    assert_array_equal(classifier.predict(swapped), y)
    assert_allclose(classifier.predict_proba(swapped), classifier.predict_proba(frames))


def test_the_barycentric_estimator_reads_channels_by_name_and_refuses_inputs():
    estimator = learn.BarycentricEstimator([FIT(FRAME), FIT(FRAME.iloc[100:, :] * [1, -1, 1, 1])])
    assert ks.SGOT()(estimator(MOVED), estimator(FRAME)) < 1e-9
    with pytest.raises(ks.InvalidValueError, match="has known inputs"):
        estimator(ks.Recording(FRAME, inputs=X))
