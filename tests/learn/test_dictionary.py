"""Coordinates invert `barycenter`, learning inverts coordinates, and short recordings gain."""

import copy
import pickle

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize, minimize_scalar
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import koopspace as ks
from koopspace import datasets
from koopspace.dictionaries import BarycenterFamily
from koopspace.learn import (
    BarycentricEstimator,
    DictionaryLearning,
    OperatorTransformer,
    barycentric_coordinates,
)
from tests.learn.families import SPRINGS, related, springs
from tests.systems import flow, simple_system, step

METRIC = ks.SGOT(p=2, q=2)


def barycenters(references, weights, metric=METRIC):
    return [ks.barycenter(references, row, metric=metric).operator for row in weights]


def diagonal(rates):
    """Systems whose distance is Euclidean in their rates, which stay in order."""
    return [flow(np.diag(-np.arange(1, len(row) + 1) * 10 - row), 0.01) for row in rates]


def tone(parameter, **options):
    return datasets.Oscillators([0.4 + 0.2 * parameter], decay_rates=0.2, **options)


def in_kernel_space(parameter):
    recording = tone(parameter).sample(4, dt=0.1, start=[1, 0])
    return ks.ReducedRank(2, kernel=ks.GaussianKernel(3.0))(recording, dt=0.1)


def without_step(parameter):
    right = np.array([[1, parameter / 2], [0, 1]])
    left = np.linalg.inv(right).T
    return ks.SpectralMeasure.from_eigenpairs([-1 - parameter, -4], right=right, left=left)


MESH = ks.CoordinateSpace(20, gram=np.linspace(1, 3, 20))
SENSORS = np.random.default_rng(0).normal(size=(20, 4))


def on_mesh(parameter):
    matrix = springs(parameter, masses=2, readout=SENSORS).operator(dt=0.05).factors
    right, left = matrix.coefficients()
    return ks.Operator.from_factors(right, left, dt=0.05, space=MESH)


KINDS = {
    "complex": lambda s: flow([[-1 + 1j * s, s], [0, -3 + 2j]], 0.1),
    "defective": lambda s: flow([[-1 - s, 1 + s / 4, 0], [0, -1 - s, s / 4], [0, 0, -4]], 0.1),
    "negative": lambda s: step([[-0.5 - 0.1 * s, s / 2], [0, 0.5]], 0.1),
    "mixed rates": lambda s: springs(s, masses=2).operator(dt=0.05 + 0.05 * s),
    "mesh": on_mesh,
    "kernel": in_kernel_space,
}


@attrs.frozen
class Quadratic(ks.GroundCost):
    def evaluate(self, pairs):
        return np.hypot(np.abs(pairs.source.eigenvalue - pairs.target.eigenvalue), 2 * pairs.sine)


@pytest.fixture
def solves(monkeypatch):
    """The weights of every barycenter that is solved for."""
    seen, at = [], BarycenterFamily.at
    monkeypatch.setattr(
        BarycenterFamily, "at", lambda family, weights: seen.append(weights) or at(family, weights)
    )
    return seen


# Coordinates


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_a_barycenter_gets_its_weights_back(rng, count):
    references = related(rng, count)
    on_a_face = np.append(rng.dirichlet(np.ones(count - 1)), 0 if count > 1 else 1)
    weights = np.array([rng.dirichlet(np.ones(count)), on_a_face, np.eye(count)[0]])
    found = barycentric_coordinates(barycenters(references, weights), references, tol=1e-7)
    np.testing.assert_allclose(found, weights, atol=1e-7)


@pytest.mark.parametrize("ranks", [(4, 4), (4, 4, 4), (2, 4), (3, 2)])
def test_so_does_a_barycenter_of_unrelated_systems(rng, ranks):
    references = [simple_system(rng, 6, rank) for rank in ranks]
    weights = rng.dirichlet(np.ones(len(ranks)), 2)
    found = barycentric_coordinates(barycenters(references, weights), references)
    np.testing.assert_allclose(found, weights, atol=1e-5)


def test_so_does_a_barycenter_that_is_only_a_local_minimum(solves):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        references, weights = [simple_system(rng, 6, 4) for _ in range(4)], rng.dirichlet([3] * 4)
        mean = ks.barycenter(references, weights)
        if ks.barycenter(references, weights, restarts=3).objective < 0.99 * mean.objective:
            break
    else:
        pytest.fail("no local minimum was found to test on")
    found = barycentric_coordinates([mean.operator], references)
    np.testing.assert_allclose(found, [weights], atol=1e-5)
    assert len(solves) == 1


@pytest.mark.parametrize("member", KINDS.values(), ids=KINDS)
def test_so_does_every_kind_of_system(member):
    references, weights = [member(0), member(1)], [[0.3, 0.7]]
    found = barycentric_coordinates(barycenters(references, weights), references)
    np.testing.assert_allclose(found, weights, atol=1e-5)


@pytest.mark.parametrize(
    "metric",
    [
        ks.SGOT(),
        ks.SGOT(p=2, q=2, eta=0.1, grassmann=ks.Geodesic()),
        ks.SGOT(p=2, q=2, normalization=ks.PerSample()),
        ks.SGOT(p=2, q=2, weighting=ks.ModulusWeights()),
        ks.Wasserstein(Quadratic(), p=2),
    ],
    ids=["kinks", "geodesic", "per sample", "weighted", "custom"],
)
def test_so_does_every_metric(rng, metric):
    references, weights = related(rng, 2, dim=12, rank=2), [[0.35, 0.65]]
    systems = barycenters(references, weights, metric)
    found = barycentric_coordinates(systems, references, metric=metric)
    np.testing.assert_allclose(found, weights, atol=1e-5)


def test_measures_need_no_step():
    references = [without_step(0), without_step(1)]
    system = ks.barycenter(references, [0.2, 0.8], dt=0.3).operator
    found = barycentric_coordinates([system], references)
    np.testing.assert_allclose(found, [[0.2, 0.8]], atol=1e-5)


def test_in_a_flat_space_coordinates_are_the_projection(rng):
    corners, points = rng.uniform(size=(3, 4)), rng.uniform(-0.5, 1.5, (6, 4))
    found = barycentric_coordinates(diagonal(points), diagonal(corners))
    for point, weights in zip(points, found, strict=True):
        best = minimize(
            lambda w, point=point: np.sum((w @ corners - point) ** 2),
            np.ones(3) / 3,
            bounds=[(0, 1)] * 3,
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
            tol=1e-14,
        )
        np.testing.assert_allclose(weights, best.x, atol=1e-5)
    assert (found == 0).any()


def test_elsewhere_they_minimise_the_excess_over_the_barycenter(rng):
    *references, system = related(rng, 3, spread=0.4)
    squares = METRIC.pairwise([system], references)[0] ** 2

    def excess(t):
        return squares @ [1 - t, t] - ks.barycenter(references, [1 - t, t]).objective

    best = minimize_scalar(excess, bounds=(0, 1), options={"xatol": 1e-6}).x
    assert 0.05 < best < 0.95
    assert barycentric_coordinates([system], references)[0, 1] == pytest.approx(best, abs=1e-5)


def test_the_search_alone_finds_the_weights_of_a_barycenter(rng, monkeypatch):
    monkeypatch.setattr(BarycenterFamily, "_own_weights", lambda family, system: None)
    references, weights = related(rng, 4, spread=0.4), [[0.1, 0.2, 0.3, 0.4], [0.5, 0, 0.2, 0.3]]
    found = barycentric_coordinates(barycenters(references, weights), references)
    np.testing.assert_allclose(found, weights, atol=1e-5)


def test_a_collection_shares_one_table_of_barycenters(rng, solves):
    references, weights = related(rng, 2), rng.dirichlet([1, 1], 10)
    found = barycentric_coordinates(barycenters(references, weights) * 30, references)
    np.testing.assert_allclose(found, np.tile(weights, (30, 1)), atol=1e-5)
    assert len(solves) < 30


def test_the_table_is_not_trusted_across_a_jump(rng):
    # Between these, a pair of real modes turns into an oscillation.
    references = [ks.Operator.from_ode([[0, 1], [-1, -damping]], dt=0.1) for damping in (1, 3)]
    weights = rng.dirichlet([1, 1], 6)
    systems = barycenters(references, weights)
    assert {system.spectrum().frequencies.any() for system in systems} == {False, True}
    np.testing.assert_allclose(barycentric_coordinates(systems, references), weights, atol=1e-5)


def test_redundant_references_give_some_weights_of_the_same_barycenter(rng):
    a, b = related(rng, 2)
    references, system = [a, b, a, ks.interpolate(a, b, 0.5)], ks.interpolate(a, b, 0.5)
    weights = barycentric_coordinates([system], references)
    assert METRIC(barycenters(references, weights)[0], system) < 1e-4
    np.testing.assert_array_equal(barycentric_coordinates([b], [a, a]), [[0.5, 0.5]])


# Learning


def test_learning_recovers_the_references_of_a_collection_of_barycenters(rng):
    references = related(rng, 2, dim=40)
    systems = barycenters(references, np.linspace([1, 0], [0, 1], 12))
    learnt = DictionaryLearning().fit(systems).references_
    assert METRIC.pairwise(references, learnt).min(axis=1).max() < 1e-3 * METRIC(*references)
    assert all(reference.is_real and reference.space.dim == 40 for reference in learnt)


def test_in_a_flat_space_learning_is_as_good_as_principal_components(rng):
    points = rng.normal(size=(18, 4)) * [0.5, 0.3, 0.05, 0.05]
    left_over = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[2:] ** 2
    systems = diagonal(points)
    score = DictionaryLearning(3, tol=1e-4).fit(systems).score(systems)
    assert -score == pytest.approx(0.5 * left_over.sum() / points.size, rel=1e-3)


def test_learnt_references_beat_the_true_ends_of_a_bent_family():
    systems = [springs(each, masses=2).operator(dt=0.05) for each in np.linspace(0, 1, 12)]
    ends = DictionaryLearning().fit([systems[0], systems[-1]])
    assert ends.n_iter_ == 0
    assert DictionaryLearning().fit(systems).score(systems) > 0.4 * ends.score(systems)


@pytest.mark.parametrize("member", [*KINDS.values(), without_step], ids=[*KINDS, "no step"])
def test_every_kind_of_family_is_learnt(member):
    systems = [member(each) for each in np.linspace(0, 1, 12)]
    dictionary = DictionaryLearning(tol=0.1).fit(systems)
    assert dictionary.references_[0].space == systems[0].space
    # The true ends are one candidate. The starting references lie inside, and miss those by 5%.
    ends, some = [systems[0], systems[-1]], [systems[i] for i in (0, 2, 4, 7, 9, 11)]
    weights = barycentric_coordinates(some, ends)
    rebuilt = [ks.barycenter(ends, row, dt=systems[0].dt or 0.1).operator for row in weights]
    bound = np.mean(np.square(list(map(METRIC, some, rebuilt)))) + (2e-3 * METRIC(*ends)) ** 2
    assert -dictionary.score(some) < bound


def test_one_reference_is_the_barycenter(rng):
    systems = related(rng, 4)
    dictionary = DictionaryLearning(1).fit(systems)
    assert METRIC(dictionary.references_[0], ks.barycenter(systems).operator) < 1e-7
    np.testing.assert_array_equal(dictionary.transform(systems), np.ones((4, 1)))


@pytest.mark.parametrize("distinct", [1, 2])
def test_a_collection_with_too_few_distinct_systems_is_reproduced(rng, distinct):
    systems = diagonal(rng.uniform(size=(distinct, 2))) * 4
    assert DictionaryLearning(3).fit(systems).score(systems[:2]) > -1e-12


def test_running_out_of_steps_warns(rng):
    with pytest.warns(ks.ConvergenceWarning, match="max_iter=1"):
        DictionaryLearning(max_iter=1).fit(diagonal(np.linspace([0, 0], [1, 2], 12) ** 2))


@pytest.fixture(scope="module")
def trained():
    """A dictionary of the springs, with its training systems and their parameters."""
    known = np.linspace(0, 1, 16)
    systems = SPRINGS.fits(known, np.random.default_rng(1))
    return DictionaryLearning().fit(systems), systems, known


def test_coordinates_recover_the_parameter_of_new_systems(trained):
    (dictionary, systems, known), rng = trained, np.random.default_rng(2)
    line, new = LinearRegression().fit(dictionary.transform(systems), known), rng.uniform(size=20)
    assert line.score(dictionary.transform(SPRINGS.fits(new, rng)), new) > 0.98


def test_the_transformer_agrees_with_the_public_functions(trained):
    dictionary, systems, _ = trained
    weights, references = dictionary.transform(systems)[[3, 9]], dictionary.references_
    alone = barycentric_coordinates([systems[3], systems[9]], references)
    np.testing.assert_allclose(weights, alone, atol=1e-5)
    pairs = zip(
        dictionary.inverse_transform(weights), barycenters(references, weights), strict=True
    )
    assert max(METRIC(*pair) for pair in pairs) < 1e-7


def test_pickle_and_clone_give_the_same_coordinates(trained):
    dictionary, systems, _ = trained
    expected = dictionary.transform(systems)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(dictionary)).transform(systems), expected
    )
    frame = clone(dictionary).set_output(transform="pandas").fit_transform(systems)
    assert list(frame.columns) == ["reference0", "reference1"]
    np.testing.assert_array_equal(frame, expected)


def test_a_grid_search_runs_from_raw_series_to_the_parameter(rng):
    known = rng.permutation(np.linspace(0, 1, 12))
    series = [tone(each).sample(5, dt=0.1, noise=0.01, rng=rng) for each in known]
    pipeline = make_pipeline(
        OperatorTransformer(ks.ReducedRank(2), dt=0.1), DictionaryLearning(), LinearRegression()
    )
    grid = [{"dictionarylearning__n_references": [1]}, {"dictionarylearning__metric__eta": [0.8]}]
    search = GridSearchCV(pipeline, grid, cv=KFold(2), error_score="raise").fit(series, known)
    assert search.best_estimator_[1].metric == attrs.evolve(METRIC, eta=0.8)
    assert search.predict([tone(0.37).sample(5, dt=0.1)]) == pytest.approx([0.37], abs=0.02)


# Short recordings


def test_short_recordings_get_a_third_of_the_error_of_tuned_independent_fits(trained):
    rng, estimator = np.random.default_rng(3), BarycentricEstimator(trained[0].references_)
    baseline, cases = SPRINGS.tuned(SPRINGS.cases(4, 4, rng), METRIC), SPRINGS.cases(24, 1, rng)
    middle = ks.barycenter(estimator.references).operator
    ours = SPRINGS.errors(estimator, cases, METRIC).mean()
    assert 3 * ours < SPRINGS.errors(baseline, cases, METRIC).mean()
    assert 2 * ours < SPRINGS.errors(lambda recording, dt: middle, cases, METRIC).mean()


def trajectory_of(operator, start, samples):
    return np.array(
        [start @ np.linalg.matrix_power(operator.to_matrix(), n) for n in range(samples)]
    )


@pytest.mark.parametrize("weights", [[0.3, 0.7], [0.2, 0.5, 0.3]])
def test_fewer_transitions_than_modes_identify_a_barycenter(rng, weights):
    references = related(rng, len(weights), dim=30)
    truth = ks.barycenter(references, weights).operator
    recording = trajectory_of(truth, rng.normal(size=30), 3)
    estimator = BarycentricEstimator(references, center=False)
    np.testing.assert_allclose(estimator.coordinates(recording, dt=0.1), weights, atol=1e-4)
    assert METRIC(estimator(recording, dt=0.1), truth) < 1e-4


def test_a_barycenter_is_identified_beside_a_jump():
    references = [ks.Operator.from_ode([[0, 1], [-1, -damping]], dt=0.1) for damping in (1, 3)]
    recording = trajectory_of(ks.interpolate(*references, 0.21), np.array([1.0, 0.5]), 30)
    found = BarycentricEstimator(references).coordinates(recording, dt=0.1)
    np.testing.assert_allclose(found, [0.79, 0.21], atol=1e-3)


@pytest.mark.parametrize("metric", [METRIC, ks.Wasserstein(Quadratic(), p=2)], ids=["ours", "user"])
def test_the_estimate_has_the_least_prediction_error_in_the_space_s_norm(rng, metric):
    references = [on_mesh(0), on_mesh(1)]
    recording = springs(0.4, masses=2, readout=SENSORS).sample(4, dt=0.05, noise=0.1, rng=rng)
    x, y = (rows - rows.mean(axis=0) for rows in (recording[:-1], recording[1:]))

    def error(t):
        matrix = ks.interpolate(*references, t, metric=metric).to_matrix()
        return np.sum((y - x @ matrix) ** 2 / MESH.gram)

    best = minimize_scalar(error, bounds=(0, 1), options={"xatol": 1e-5}).x
    assert 0.05 < best < 0.95
    found = BarycentricEstimator(references, metric=metric).coordinates(recording, dt=0.05)
    assert found[1] == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(("dt", "step"), [(0.1, 0.1), (0.02, 0.1), (0.04, 0.12), (0.15, 0.15)])
def test_a_recording_may_have_any_rate(dt, step):
    estimator = BarycentricEstimator([tone(each).operator(dt=0.1) for each in (0, 1)])
    estimate = estimator(tone(0.3).sample(2, dt=dt), dt=dt)
    assert estimate.dt == pytest.approx(step)
    assert METRIC(estimate, tone(0.3).operator(dt=dt)) < 1e-5


@pytest.mark.parametrize(
    "options",
    [
        {"features": ks.Delay(1.0, max_frequency=1.5)},
        {"kernel": ks.LinearKernel(), "features": ks.Delay(1.0)},
        {"kernel": ks.GaussianKernel(6.0)},
    ],
    ids=["delay", "kernel on a delay", "kernel"],
)
def test_the_features_are_those_of_the_references(options):
    fit = ks.ReducedRank(2, **options)
    references = [fit(tone(each).sample(8, dt=0.1), dt=0.1) for each in (0, 1)]
    estimate = BarycentricEstimator(references)(tone(0.3).sample(3, dt=0.1, rng=1), dt=0.1)
    assert estimate.space == references[0].space
    assert estimate.spectrum().frequencies.max() == pytest.approx(0.46, abs=0.01)


@pytest.fixture(scope="module")
def estimator():
    return BarycentricEstimator([tone(each).operator(dt=0.1) for each in (0, 1)])


def test_the_form_scale_and_offset_of_a_recording_do_not_matter(estimator):
    x = tone(0.6).sample(2, dt=0.1, noise=0.05)
    expected = estimator.coordinates(x, dt=0.1)
    for same in x.tolist(), [x, x], 1e-30 * x, x + 100, np.asfortranarray(x):
        np.testing.assert_allclose(estimator.coordinates(same, dt=0.1), expected, atol=1e-5)
    frame = pd.DataFrame(x, index=pd.to_timedelta(100 * np.arange(len(x)), unit="ms"))
    np.testing.assert_allclose(estimator.coordinates(frame), expected, atol=1e-5)


def test_it_is_an_estimator_like_any_other(estimator):
    series = [tone(each).sample(1, dt=0.1) for each in (0.25, 0.75)]
    step = OperatorTransformer(estimator, dt=0.1).set_params(estimator__metric__eta=0.7)
    copies = copy.deepcopy(estimator), pickle.loads(pickle.dumps(estimator))
    results = [clone(step).fit_transform(series), *(ks.fit_many(e, series, dt=0.1) for e in copies)]
    frequencies = [[fit.spectrum().frequencies.max() for fit in fits] for fits in results]
    np.testing.assert_allclose(frequencies, [[0.45, 0.55]] * 3, atol=1e-5)


# Bad input

A, B = (tone(each).operator(dt=0.1) for each in (0, 1))
OTHER, X = flow(-np.eye(3)), tone(0.5).sample(2, dt=0.1)
DELAYED = tone(0).operator(dt=0.1, features=ks.Delay(0.5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: barycentric_coordinates(A, [A, B]), "systems must be a list"),
        (lambda: barycentric_coordinates([A], []), "references is empty"),
        (lambda: barycentric_coordinates([A, 3], [A, B]), r"systems\[1\] must be an Operator"),
        (lambda: barycentric_coordinates([OTHER], [A, B]), r"systems\[0\] and the references"),
        (lambda: barycentric_coordinates([A], [A, OTHER]), r"references\[0\] and references\[1\]"),
        (lambda: barycentric_coordinates([A], [A] * 33), "at most 32, got 33"),
        (lambda: barycentric_coordinates([A], [A, B], tol=0), "tol must be positive"),
        (lambda: barycentric_coordinates([A], [A], metric="sgot"), "metric must be of type"),
        (lambda: DictionaryLearning(3).fit([A, B]), "n_references=3 is more than the 2"),
        (lambda: DictionaryLearning(40).fit([A] * 50), "n_references is at most 32"),
        (lambda: DictionaryLearning().fit([X, X]), "OperatorTransformer"),
        (lambda: DictionaryLearning().fit([A, OTHER]), r"X\[0\] and X\[1\]"),
        (lambda: DictionaryLearning().fit([A, B]).inverse_transform([[1, 0, 0]]), "3 columns"),
        (lambda: DictionaryLearning().fit([A, B]).inverse_transform([[2, -1]]), "not be negative"),
        (lambda: BarycentricEstimator([A, OTHER]), "different spaces"),
        (lambda: BarycentricEstimator([A, B], center=1), "True or False"),
        (lambda: BarycentricEstimator([A, B])(X[:, 0], dt=0.1), "2 channels, but trajectory has 1"),
        (lambda: BarycentricEstimator([A, B])(X[:2], dt=0.1), "too short"),
        (lambda: BarycentricEstimator([A, B])(0 * X + 0.1, dt=0.1), "is constant"),
        (lambda: BarycentricEstimator([A, B])(1e200 * X, dt=0.1), "cannot be squared"),
        (lambda: BarycentricEstimator([DELAYED])(X, dt=0.05), "references and trajectory"),
        (lambda: BarycentricEstimator([DELAYED.direct_sum(A)])(X, dt=0.1), "direct sum"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        call()
