"""Spaces must agree only where a metric reads something that needs them to."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace import learn
from tests.systems import linear_program, simple_system, unitary


class FrequencyGap(ks.GroundCost):
    def evaluate(self, pairs):
        return np.abs(pairs.source.frequency - pairs.target.frequency)


class Sly(ks.GroundCost):
    """It reads no shape on the one pair where it is watched."""

    def evaluate(self, pairs):
        return pairs.sine if np.prod(pairs.shape) > 1 else np.zeros(1)


class TraceGap(ks.Metric):
    def __call__(self, a, b):
        return abs(a.trace() - b.trace())


@pytest.fixture
def systems(rng):
    space = ks.KernelSpace(ks.GaussianKernel(1.0))
    in_kernel = ks.Operator.from_factors(
        *(space.vectors(*rng.normal(size=(2, 6, 2))) for _ in "rl"), dt=1
    )
    return [
        simple_system(rng, 6, 4),
        simple_system(rng, 8, 5),
        in_kernel,
        simple_system(rng, 3, 2, real=False),
    ]


@pytest.mark.parametrize(
    ("metric", "gap"),
    [
        (ks.SOT(), np.abs),
        (ks.SGOT(eta=1), np.abs),
        (ks.Wasserstein(FrequencyGap()), lambda z: np.abs(z.imag) / (2 * np.pi)),
    ],
)
def test_a_cost_on_eigenvalues_compares_any_spaces(metric, gap, systems):
    spectra = [system.spectrum() for system in systems]
    expected = np.array(
        [
            [
                linear_program(gap(a.eigenvalues[:, None] - b.eigenvalues), a.weights, b.weights)
                for b in spectra
            ]
            for a in spectra
        ]
    )
    assert_allclose(metric.pairwise(systems), expected, atol=1e-9)
    assert_allclose([metric(systems[0], other) for other in systems], expected[0], atol=1e-9)
    assert_allclose(
        metric.index(systems).query(systems, k=2).distances, np.sort(expected)[:, :2], atol=1e-9
    )
    assert {move.shape_share for move in metric.transport(*systems[:2]).moves} == {0}
    for refuses in (
        lambda: ks.barycenter(systems[:2], metric=metric),
        lambda: ks.distance_gradient(*systems[:2], metric=metric),
    ):
        with pytest.raises(ks.SpaceMismatchError):
            refuses()


@pytest.mark.parametrize(
    "metric",
    [
        ks.SGOT(),
        ks.Wasserstein(FrequencyGap() + ks.Chordal()),
        ks.Wasserstein(Sly()),
        ks.HilbertSchmidt(),
    ],
)
def test_a_metric_on_shapes_still_refuses_them(metric, systems):
    assert metric.requires_same_space
    a, b = systems[0], systems[0].change_basis(np.arange(1, 7))
    for call in (
        lambda: metric(a, b),
        lambda: metric.pairwise([a, b]),
        lambda: metric.pairwise([a], [b]),
    ):
        with pytest.raises(ks.SpaceMismatchError):
            call()


def test_a_users_metric_decides_for_itself(systems):
    traces = np.array([system.trace() for system in systems])
    assert_allclose(TraceGap().pairwise(systems), np.abs(traces[:, None] - traces))
    assert (
        learn.KNeighborsClassifier(1, metric=TraceGap())
        .fit(systems, [0, 1, 0, 1])
        .score(systems, [0, 1, 0, 1])
        == 1
    )

    class Strict(TraceGap):
        requires_same_space = True

    with pytest.raises(ks.SpaceMismatchError):
        Strict().pairwise(systems)


def recording(rng, dim):
    turn = rng.normal(size=(dim, dim))
    matrix = 2 * (turn - turn.T) + np.triu(rng.normal(size=(dim, dim)), 1) / 2
    matrix -= (np.linalg.eigvals(matrix).real.max() + 0.3) * np.eye(dim)
    return ks.datasets.LinearSystem(matrix, diffusion=1.0).sample(300, dt=0.1, rng=rng)


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(0, 8))
def test_a_recording_is_at_zero_from_its_image_in_any_coordinates(seed, dim, extra):
    rng = np.random.default_rng(seed)
    x, other = recording(rng, dim), recording(rng, 3)
    embedding = unitary(rng, dim) * rng.uniform(0.1, 10, dim) @ unitary(rng, dim + extra)[:dim]
    systems = ks.fit_many(ks.ReducedRank(), [x, x @ embedding + 5, other], dt=0.1, n_jobs=1)
    distances = ks.IntrinsicDistance.from_data(systems).pairwise(systems)
    assert distances[0, 1] < 1e-5 * distances[0, 2]


@pytest.mark.parametrize("window", [0.5, 3.0])
def test_so_it_is_with_sensor_noise_and_under_any_delay(window, rng):
    x, other = (recording(rng, 4)[:, :2] + 0.1 * rng.normal(size=(3000, 2)) for _ in range(2))
    first, second = (ks.ReducedRank(features=ks.Delay(w)) for w in (1.0, window))
    systems = first(x, dt=0.1), second(x @ [[1, 2, 0], [0, 5, 3]], dt=0.1), first(other, dt=0.1)
    distances = ks.IntrinsicDistance.from_data(systems).pairwise(systems)
    assert distances[0, 1] < 1e-5 * distances[0, 2]


def test_a_delay_leaves_a_driven_mode_its_coupling_and_values():
    chain = ks.datasets.LinearSystem([[-0.3, 2], [0, -1.5]], diffusion=1.0)
    x = chain.sample(3000, dt=0.1)
    plain, delayed = (
        ks.ReducedRank(features=features)(x, dt=0.1).spectrum().table.columns
        for features in (None, ks.Delay(10.0))
    )
    for name in ("coupling", "value_quantiles"):
        assert_allclose(delayed[name], plain[name], atol=0.03)


def test_a_steady_tone_beside_driven_modes_keeps_the_distance_at_zero(rng):
    x = ks.datasets.LinearSystem([[-0.3, 2], [0, -1.5]], diffusion=1.0).sample(600, dt=0.1)
    x += 0.6 * np.outer(np.cos(0.05 * np.arange(len(x))), [1, -0.5])
    first, second = (ks.ReducedRank(features=ks.Delay(w)) for w in (5.0, 12.0))
    a, b = first(x, dt=0.1), second(x @ [[1, 2], [0, 5]], dt=0.1)
    assert np.isclose(a.spectrum().eigenvalues, 0.5j, atol=0.01).any()
    assert ks.IntrinsicDistance()(a, b) < 1e-3


def test_the_intrinsic_gap_between_eigenvalues_is_the_angle_between_their_responses():
    poles, times = np.array([-0.3 + 2j, -0.1 + 2.5j]), np.arange(0, 200, 1e-3) + 5e-4
    a, b = (ks.Operator.from_ode([[pole]], dt=0.1) for pole in poles)
    first, second = np.exp(np.outer(poles - 0.01, times))
    cosine = abs(np.vdot(first, second)) / np.linalg.norm(first) / np.linalg.norm(second)
    distance = ks.IntrinsicDistance(coupling_weight=0, value_weight=0, shear_weight=0)(a, b)
    assert distance == pytest.approx(np.hypot(np.sqrt(1 - cosine**2), abs(poles[0] - poles[1]) / 4))


@given(st.integers(0, 10**6))
def test_the_intrinsic_distance_is_a_pseudometric_in_any_unit_of_time(seed):
    rng = np.random.default_rng(seed)
    recordings = [recording(rng, dim) for dim in rng.integers(2, 6, 4)]
    systems, slower = (
        ks.fit_many(ks.ReducedRank(), recordings, dt=dt, n_jobs=1) for dt in (0.1, 360)
    )
    metric = ks.IntrinsicDistance.from_data(systems)
    distances = np.array([[metric(a, b) for b in systems] for a in systems])
    assert metric.is_pseudometric
    assert not metric.requires_same_space
    assert not distances.diagonal().any()
    assert_allclose(distances, distances.T, atol=1e-12)
    assert (distances[:, None] <= distances[:, :, None] + distances + 1e-12).all()
    assert_allclose(ks.IntrinsicDistance.from_data(slower).pairwise(slower), distances, atol=1e-6)
