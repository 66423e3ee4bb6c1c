"""The loss straight from matrices and from trajectories, against `Operator` and the NumPy fit."""

import warnings
from functools import partial

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace._arrays import namespace
from tests.barycenters.helpers import METRICS, READ_WHOLE_ATOMS
from tests.systems import gaussian, simple_system

DT = 0.1
JORDAN = np.array([[0.8, 1], [0, 0.8]])
SPIN = np.array([[0.6, 0.5], [-0.5, 0.6]])
STRUCTURES = np.array(
    [
        scipy.linalg.block_diag(*blocks)
        for blocks in [
            (SPIN, 0.9, -0.4, 0.2),
            (SPIN, SPIN, 0.3),
            (JORDAN, SPIN, 0.3),
            (JORDAN, JORDAN, 0.8),
            (SPIN, -0.5, -0.5, 0),
            (np.eye(3, k=1), SPIN),  # a shift register, whose multipliers are zero
        ]
    ]
)


def loss_of(framework, constructor, target, metric=METRICS["paper"]):
    build = getattr(framework.TensorOperator, constructor)
    return lambda matrix: framework.loss(build(matrix, dt=DT), target, metric=metric)


@pytest.mark.parametrize(
    ("constructor", "real"),
    [("from_matrix", False), ("from_state_matrix", True), ("from_ode", True)],
)
def test_matrices_give_the_distance_of_their_operators(framework, constructor, real, rng):
    matrices, target = gaussian(rng, (2, 3, 5, 5), real), simple_system(rng, 5, 3)
    values = framework.assert_gradient(loss_of(framework, constructor, target), [matrices])
    operators = [getattr(ks.Operator, constructor)(m, dt=DT) for m in matrices.reshape(6, 5, 5)]
    assert_allclose(values, ks.SGOT().pairwise(operators, [target]).reshape(2, 3), rtol=1e-11)


@pytest.mark.parametrize(
    ("constructor", "name"),
    [
        ("from_matrix", "unmatched"),
        ("from_matrix", "nilpotent gap"),
        ("from_matrix", "function"),
        ("from_ode", "per sample"),
        ("from_ode", "lopsided"),
    ],
)
def test_repeated_defective_and_zero_eigenvalues(framework, constructor, name, rng):
    """These have derivatives along the moves that keep their structure."""
    metric, target = (METRICS | READ_WHOLE_ATOMS)[name], simple_system(rng, 5, 3, real=False)
    loss, bases = (
        loss_of(framework, constructor, target, metric),
        np.eye(5) + 0.2 * rng.normal(size=(6, 5, 5)),
    )

    def function(basis, scale):
        inverse = namespace(basis).linalg.inv(basis)
        return loss(basis @ (scale[:, None, None] * framework.tensor(STRUCTURES)) @ inverse)

    kept = slice(5) if constructor == "from_ode" else slice(6)  # there the shift is a long chain
    values = framework.assert_gradient(
        lambda *x: function(*x)[kept], [bases, np.ones(6)], rtol=1e-5
    )
    matrices = bases @ STRUCTURES @ np.linalg.inv(bases)
    expected = [metric(getattr(ks.Operator, constructor)(m, dt=DT), target) for m in matrices]
    assert_allclose(values, expected[kept], rtol=1e-9)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_hard_starts_have_the_distance_and_a_finite_gradient(framework, dtype, rng):
    nudges = [size * rng.normal(size=(4, 4)) for size in (0, 1e-15, 1e-11, 1e-7, 1e-3)]
    starts = np.eye(4), np.diag([0.5, 0, 0, 0.2]), np.eye(4) + np.eye(4, k=1), -np.eye(4)
    matrices = np.array([start + nudge for start in starts for nudge in nudges], dtype)
    target = simple_system(rng, 4, 4)
    with warnings.catch_warnings(action="ignore", category=ks.ConditioningWarning):
        values, (slopes,) = framework.with_gradients(loss_of(framework, "from_matrix", target))(
            matrices
        )
        expected = [ks.SGOT()(ks.Operator.from_matrix(m, dt=DT), target) for m in matrices]
    assert_allclose(values, expected, rtol=1e-3)  # the logarithm of a multiplier near rounding
    assert np.isfinite(slopes).all()


def test_a_least_gap_changes_no_value_and_only_the_gradient_of_close_eigenvalues(framework, rng):
    matrices, target = (
        np.array([np.diag([0.5, 0.5 + gap]) for gap in (0.3, 1e-9)]),
        simple_system(rng, 2, 2),
    )

    def evaluate(min_gap):
        build = partial(framework.TensorOperator.from_matrix, dt=DT)
        return framework.with_gradients(
            lambda x: framework.loss(build(x).with_min_gap(min_gap), target)
        )(matrices)

    (values, (exact,)), (same, (bounded,)) = evaluate(0), evaluate(0.2)
    assert_allclose(same, values)
    assert_allclose(bounded[0], exact[0])
    assert np.abs(bounded[1]).max() < 100 < 1e6 < np.abs(exact[1]).max()


def test_the_gradient_leads_from_the_identity_to_an_oscillator(framework):
    truth = np.array([[0.7, 0.4, 0], [-0.5, 0.8, 0.1], [0, 0.2, 0.5]])
    target, metric = ks.Operator.from_matrix(truth, dt=1), ks.SGOT(p=2, q=2)

    def loss(matrix):
        operator = framework.TensorOperator.from_matrix(matrix, dt=1).with_min_gap(0.2)
        return framework.loss(operator, target, metric=metric)

    evaluate, matrix = framework.with_gradients(loss), np.eye(3)
    for length in np.geomspace(0.1, 1e-3, 150):
        slope = evaluate(matrix)[1][0]
        matrix = matrix - length * slope / np.linalg.norm(slope)
    assert_allclose(matrix, truth, atol=1e-2)


def test_each_system_has_its_own_step(framework, rng):
    matrices, steps, target = STRUCTURES[[0, 2]], np.array([0.1, 0.5]), simple_system(rng, 5, 2)
    values = framework.assert_gradient(
        lambda dt: framework.loss(
            framework.TensorOperator.from_matrix(framework.tensor(matrices), dt=dt), target
        ),
        [steps],
    )
    operators = [ks.Operator.from_matrix(m, dt=dt) for m, dt in zip(matrices, steps, strict=True)]
    assert_allclose(values, ks.SGOT().pairwise(operators, [target]).ravel())


def recordings(count, *, noise=0.1, **options):
    system = ks.datasets.Oscillators([0.5, 1.2], channels=2, **options)
    return np.array([system.sample(20, dt=DT, noise=noise, rng=seed) + 3 for seed in range(count)])


def fitted(framework, estimator, **options):
    return partial(
        framework.TensorOperator.from_trajectories, estimator=estimator, dt=DT, **options
    )


COSINES = ks.Delay(0.95, max_frequency=3)
SCALED = ks.Standardize([1, 2], [3, 0.5]) >> COSINES >> ks.Projection(np.eye(16)[:, 2:])
ESTIMATORS = {
    "channels": ks.ReducedRank(5, debias=False),
    "samples": ks.ReducedRank(4, features=ks.Delay(0.6), center=False, debias=False),
    "chain": ks.ReducedRank(4, features=SCALED, lag=0.2, ridge=1e-4, debias=False),
    "principal": ks.PrincipalComponents(4, features=COSINES, debias=False),
    "dmd": ks.PrincipalComponents(3, features=ks.Delay(0.4), center=False, ridge=0, debias=False),
}


@pytest.mark.parametrize(
    ("name", "factor"), [*((name, 1) for name in ESTIMATORS), ("principal", np.array([1, 1 + 1j]))]
)
def test_the_estimator_is_the_numpy_fit_and_has_its_gradient(framework, name, factor):
    estimator, series = ESTIMATORS[name], recordings(3, diffusion=1.0) * factor
    *expected, target = (estimator(x, dt=DT) for x in series)
    fit = fitted(framework, estimator)
    values = framework.assert_gradient(lambda x: framework.loss(fit(x), target), [series[:2]])
    assert_allclose(values, ks.SGOT().pairwise(expected, [target]).ravel(), rtol=1e-7)
    matrices = framework.with_gradients(lambda x: fit(x).to_matrix().real)(series[:2])[0]
    assert_allclose(matrices, [each.to_matrix().real for each in expected], atol=1e-8)


@pytest.mark.parametrize("kind", [ks.ReducedRank, ks.PrincipalComponents])
def test_with_no_ridge_a_channel_in_small_units_keeps_its_modes(framework, kind):
    estimator, series = kind(2, ridge=0, debias=False), recordings(1, diffusion=1.0)[0]
    fit = fitted(framework, estimator)(framework.tensor(series * [1, 1e-6]))
    assert framework.loss(fit, estimator(series, dt=DT), metric=ks.SOT()) < 1e-4  # 1e-6 / dt


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_clean_trials_cap_the_rank_as_numpy_does(framework, dtype):
    estimator = ks.ReducedRank(7, features=ks.Delay(0.6), debias=False)
    trials, noisy = recordings(3, noise=0).astype(dtype), recordings(1)[0]
    expected, target = estimator(list(trials), dt=DT), estimator(noisy, dt=DT)
    fit, metric = fitted(framework, estimator, trials=True), ks.SGOT(unmatched=5)
    value, (slope,) = framework.with_gradients(
        lambda x: framework.loss(fit(x), target, metric=metric)
    )(trials)
    assert (expected.rank, value.dtype) == (4, dtype)
    assert value == pytest.approx(metric(expected, target), rel=1e-6)
    assert np.isfinite(slope).all()


@pytest.mark.parametrize(
    ("name", "key", "rank", "features"),
    [
        ("WeimarFrame", "X", 22, ks.Delay(0.1)),
        ("RestingEEG", "eyes_closed", 8, ks.Delay(0.2, max_frequency=15)),
    ],
)
def test_the_estimator_is_the_numpy_fit_on_real_records(
    framework, public_data, name, key, rank, features
):
    data, estimator = public_data(name), ks.ReducedRank(rank, features=features, debias=False)
    series, dt = (
        data[key].reshape(-1, data[key].shape[-1])[:9000, :16].astype(float),
        float(data["dt"]),
    )
    with warnings.catch_warnings(action="ignore", category=ks.FilteredModesWarning):
        expected = estimator(series, dt=dt)
    fit = framework.TensorOperator.from_trajectories(
        framework.tensor(series), estimator=estimator, dt=dt
    )
    assert framework.loss(fit, expected) < 1e-7


def test_bad_matrices_and_trajectories_are_refused_by_name(framework, rng):
    operator, estimator = framework.TensorOperator, ESTIMATORS["samples"]
    series, matrices = framework.tensor(recordings(2)), framework.tensor(rng.normal(size=(2, 2, 2)))
    loss, fit = (
        loss_of(framework, "from_matrix", simple_system(rng, 2, 2)),
        fitted(framework, estimator),
    )
    polynomial = ks.ReducedRank(2, features=ks.Polynomial(2), debias=False)
    other = ESTIMATORS["principal"](recordings(1)[0], dt=DT)
    for call, message in [
        (lambda: loss(np.eye(2)), "matrix must be of type Tensor"),
        (lambda: loss(matrices[..., :1]), r"shape \(\.\.\., dim, dim\)"),
        (lambda: loss(matrices[:0]), "matrix is empty"),
        (lambda: loss(matrices * np.inf), r"a \(system 0 of the batch\) must be finite"),
        (lambda: loss(0 * matrices), "all its multipliers are zero"),
        (lambda: operator.from_matrix(matrices, dt=0), "dt must be positive"),
        (lambda: fitted(framework, ks.ReducedRank(2))(series), "debias=False"),
        (lambda: fitted(framework, ks.ReducedRank(debias=False))(series), "a rank"),
        (lambda: fitted(framework, print)(series), "estimator must be a ReducedRank"),
        (lambda: fitted(framework, polynomial)(series), "run in NumPy only"),
        (lambda: fit(series[0, :, 0]), "an axis of its own"),
        (lambda: fit(series.mT), "have 2 samples"),
        (lambda: fit(series * np.nan), "must be finite"),
        (lambda: fit(0 * series), "constant"),
        (lambda: framework.loss(fit(series), other), "different spaces"),
    ]:
        with pytest.raises(ks.KoopspaceError, match=message):
            call()
