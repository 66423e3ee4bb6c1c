"""The estimators keep scikit-learn's contract."""

import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_clusterer, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import koopspace as ks
from koopspace import learn
from tests.learn.samples import groups, tones

# Beside array-api-compat, scikit-learn 1.6 cannot import its checks without this variable.
with mock.patch.dict("os.environ", SCIPY_ARRAY_API="1"):
    from sklearn.utils import estimator_checks

ON_SYSTEMS = [
    learn.KNeighborsClassifier(),
    learn.KNeighborsRegressor(),
    learn.NearestBarycenter(),
    learn.KMeans(),
    learn.KMedoids(),
    learn.DistanceKernel(),
    learn.MDS(),
    learn.TSNE(),
]
TRANSFORMER = learn.OperatorTransformer(ks.ReducedRank(2, features=ks.Delay(0.5)), dt=0.1)
OTHERS = [TRANSFORMER, learn.SpectralClassifier(), learn.DictionaryLearning()]

# The other checks feed rows of numbers to `fit`, which only `SpectralClassifier` takes as they are.
WITHOUT_DATA = [
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_get_params_invariance",
    "check_mixin_order",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_valid_tag_types",
]
FREE_LENGTH = "the columns of X are time, and series may have any length"
OWN_WORDS = "the input is refused with the right type of error, in other words"
NOT_APPLICABLE = {
    "check_dtype_object": OWN_WORDS,
    "check_estimators_empty_data_messages": OWN_WORDS,
    "check_classifiers_train": FREE_LENGTH,
    "check_n_features_in": FREE_LENGTH,
    "check_n_features_in_after_fitting": FREE_LENGTH,
}


def name(estimator):
    return type(estimator).__name__


def output(fitted, X):
    if hasattr(fitted, "embedding_"):
        return fitted.embedding_
    return fitted.transform(X) if hasattr(fitted, "transform") else fitted.predict(X)


@pytest.mark.parametrize("check", WITHOUT_DATA)
def test_the_checks_that_need_no_data_pass(check):
    for estimator in [*ON_SYSTEMS, *OTHERS]:
        getattr(estimator_checks, check)(name(estimator), estimator)


@pytest.mark.slow
@estimator_checks.parametrize_with_checks(
    [learn.SpectralClassifier()], expected_failed_checks=lambda _: NOT_APPLICABLE
)
def test_the_classifier_of_series_passes_the_checks_that_apply(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ON_SYSTEMS, ids=name)
def test_fitting_is_repeatable_leaves_parameters_alone_and_survives_pickle(rng, estimator):
    X, y = groups(rng, size=3)
    fitted = clone(estimator)
    assert fitted.fit(X, y) is fitted
    assert fitted.get_params() == estimator.get_params()
    for other in pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(iter(X), list(y)):
        assert_allclose(output(other, X), output(fitted, X), atol=1e-12)


@pytest.mark.parametrize("estimator", ON_SYSTEMS, ids=name)
def test_wrong_samples_and_metrics_are_refused_with_the_way_out(rng, estimator):
    X, y = groups(rng, size=1)
    with pytest.raises(ks.InvalidTypeError, match="put an OperatorTransformer"):
        clone(estimator).fit(np.ones((3, 20, 2)), y)
    with pytest.raises(ks.InvalidValueError, match="X is empty"):
        clone(estimator).fit([], [])
    with pytest.raises(ks.InvalidTypeError, match="metric must be of type"):
        clone(estimator).set_params(metric="euclidean").fit(X, y)


@pytest.mark.parametrize("estimator", [*ON_SYSTEMS[:6], *OTHERS], ids=name)
def test_an_unfitted_estimator_says_so(estimator):
    with pytest.raises(NotFittedError):
        output(estimator, [])


def test_scikit_learn_knows_each_kind():
    assert [name(e) for e in ON_SYSTEMS if is_regressor(e)] == ["KNeighborsRegressor"]
    assert [name(e) for e in ON_SYSTEMS if is_clusterer(e)] == ["KMeans", "KMedoids"]
    assert sum(map(is_classifier, [*ON_SYSTEMS, learn.SpectralClassifier()])) == 3


def test_nested_parameters_replace_frozen_objects():
    metric = ks.SGOT(eta=0.2)
    estimator = learn.KMedoids(metric=metric)
    assert estimator.get_params()["metric__eigenvalue__imag_scale"] == 1
    estimator.set_params(metric__eta=0.7, metric__eigenvalue__imag_scale=2)
    assert estimator.metric == ks.SGOT(eta=0.7, eigenvalue=ks.EigenvalueDistance(imag_scale=2))
    assert metric == ks.SGOT(eta=0.2)
    estimator.set_params(metric__metric__p=2, metric=ks.ViewSum())
    assert estimator.metric == ks.ViewSum(ks.SGOT(p=2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"metric__eta": 2}, "eta must be between"), ({"metric__etta": 1}, "'etta' for SGOT.*eta")],
)
def test_a_refused_parameter_changes_nothing(changes, message):
    estimator = learn.KMedoids()
    with pytest.raises(ks.InvalidValueError, match=message):
        estimator.set_params(n_clusters=5, **changes)
    assert estimator.get_params() == learn.KMedoids().get_params()


def test_a_grid_search_reaches_eta_and_the_window_through_a_pipeline(rng):
    X, y = tones(rng)
    grid = {
        "operatortransformer__estimator__features__window": [0.3, 0.6],
        "kneighborsclassifier__metric__eta": [0.2, 0.9],
    }
    search = GridSearchCV(make_pipeline(TRANSFORMER, learn.KNeighborsClassifier()), grid, cv=2)
    best = search.fit(X, y).best_estimator_
    assert (best[0].estimator.features.window, best[1].metric.eta) == (0.3, 0.2)
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(tones(rng)[0]), y)


def test_a_grid_search_finds_the_eta_that_sees_the_classes(rng):
    X, y = groups(rng)  # they differ in eigenvalues alone
    search = GridSearchCV(learn.KNeighborsClassifier(), {"metric__eta": [0, 0.5]}, cv=3).fit(X, y)
    blind, seeing = search.cv_results_["mean_test_score"]
    assert blind < 0.7
    assert seeing == 1


@pytest.mark.parametrize(
    "last", [SVC(kernel="precomputed"), KernelRidge(0.01, kernel="precomputed")]
)
def test_several_views_reach_a_kernel_machine_in_cross_validation(rng, last):
    views = [ks.ReducedRank(2, features=ks.Delay(window)) for window in (0.3, 0.8)]
    steps = learn.OperatorTransformer(views, dt=0.1), learn.DistanceKernel(metric=ks.ViewSum())
    assert cross_val_score(make_pipeline(*steps, last), *tones(rng), cv=2).min() > 0.9


def test_a_missing_scikit_learn_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import koopspace.learn"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "koopspace[learn]" in result.stderr
