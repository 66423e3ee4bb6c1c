"""`set_output` gives frames with the same numbers, and changes nothing else."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import koopspace as ks
from koopspace import learn

HERTZ, Y = [0.5, 0.55, 0.6, 1.1, 1.15, 1.2], [0, 0, 0, 1, 1, 1]
X = np.cos(2 * np.pi * np.outer(HERTZ, 0.1 * np.arange(80))) * 0.99 ** np.arange(80)
FIT = ks.ReducedRank(2, features=ks.Delay(0.5))


def pipeline(*steps, views=FIT):
    return make_pipeline(learn.OperatorTransformer(views, dt=0.1), *map(clone, steps))


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize(
    ("step", "column"),
    [
        (learn.DistanceKernel(), "system0"),
        (learn.MDS(), "mds0"),
        (learn.TSNE(), "tsne0"),
        (learn.KMedoids(), "center0"),
        (learn.KMeans(n_init=1), "center0"),
        (learn.NearestBarycenter(), "center0"),
        (learn.DictionaryLearning(2, tol=0.5), "reference0"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_transformer_gives_a_frame(step, column, library):
    plain, framed = pipeline(step), pipeline(step).set_output(transform=library)
    expected, frame = plain.fit_transform(X, Y), framed.fit_transform(X, Y)
    assert type(frame).__module__.startswith(library)
    assert list(frame.columns) == list(framed.get_feature_names_out())
    assert frame.columns[0] == column
    assert_allclose(frame.to_numpy(), expected, atol=1e-9)
    if hasattr(step, "predict"):
        assert_array_equal(framed.predict(X), plain.predict(X))
    if hasattr(step, "score"):
        assert framed.score(X, Y) == pytest.approx(plain.score(X, Y))


@pytest.mark.parametrize("count", [1, 2])
def test_views_and_the_index_pass_through(count):
    series = pd.DataFrame(X, index=list("abcdef"))
    steps = pipeline(learn.MDS(metric=ks.ViewSum(ks.SGOT())), views=[FIT] * count)
    points = steps.set_output(transform="pandas").fit_transform(series)
    assert list(points.index) == list("abcdef")
    assert list(steps[0].transform(series).columns) == ["view0", "view1"][:count]


def test_classifiers_work_under_the_global_setting():
    with config_context(transform_output="pandas"):
        for model in (
            pipeline(learn.KNeighborsClassifier(1)),
            pipeline(learn.DistanceKernel(), SVC(kernel="precomputed")),
            learn.SpectralClassifier(),
        ):
            assert_array_equal(model.fit(X, Y).predict(X), Y)
