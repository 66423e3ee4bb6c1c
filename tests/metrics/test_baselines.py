import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import koopspace as ks
from tests.systems import gaussian, mixed_collection, rotation, step


def dense_martin(x, y, horizon):
    def observability(t):
        return np.vstack(
            [np.linalg.matrix_power(t.T, k) for k in range(horizon)]
        ) @ scipy.linalg.orth(t.T, 1e-10)

    cosines = np.cos(scipy.linalg.subspace_angles(observability(x), observability(y)))
    return np.sqrt(-np.log(np.maximum(cosines**2, 1e-12)).sum())


def first_order_martin(a, b):
    """The sequences aᵏ and bᵏ have cos² θ = (1 − a²)(1 − b²) / (1 − ab)²."""
    return np.sqrt(np.log((1 - a * b) ** 2 / ((1 - a**2) * (1 - b**2))))


@pytest.mark.parametrize(
    ("metric", "reference", "atol"),
    [
        (ks.HilbertSchmidt(), lambda x, y: np.linalg.norm(x - y), 1e-12),
        (ks.OperatorNorm(), lambda x, y: np.linalg.norm(x - y, 2), 1e-12),
        (ks.MartinDistance(horizon=1), lambda x, y: dense_martin(x, y, 1), 1e-6),
        (ks.MartinDistance(horizon=11), lambda x, y: dense_martin(x, y, 11), 1e-6),
    ],
)
def test_baselines_match_dense_matrices(rng, metric, reference, atol):
    systems = mixed_collection(rng)
    expected = np.array(
        [[reference(a.to_matrix(), b.to_matrix()) for b in systems] for a in systems]
    )
    distances = metric.pairwise(systems)
    assert_allclose(distances, expected, atol=atol)
    assert_allclose(metric.pairwise(systems[:5], systems), expected[:5], atol=atol)
    assert_allclose([metric(systems[2], b) for b in systems], expected[2], atol=atol)
    assert not distances.diagonal().any()
    assert distances[3, -2] == 0


def test_martin_between_complex_systems_matches_dense_matrices(rng):
    x, y = (0.2 * gaussian(rng, (6, 3), False) @ gaussian(rng, (3, 6), False) for _ in range(2))
    assert ks.MartinDistance(horizon=5)(step(x), step(y)) == pytest.approx(dense_martin(x, y, 5))


def test_martin_between_first_order_systems_has_its_closed_form():
    for a, b in (0.5, -0.3), (0.9999, 0.99):
        expected = first_order_martin(a, b)
        assert ks.MartinDistance()(step([[a]]), step([[b]])) == pytest.approx(expected)


def test_martin_needs_a_horizon_for_undamped_systems():
    with pytest.raises(ks.InvalidValueError, match=r"xs\[1\].*modulus 1.*horizon"):
        ks.MartinDistance().pairwise([step(0.5 * rotation(1)), step(rotation(1))])
    with pytest.raises(ks.InvalidValueError, match="shorter horizon"):
        ks.MartinDistance(horizon=5000)(step([[2]]), step([[0.5]]))


@pytest.mark.parametrize(
    ("metric", "factor"), [(ks.HilbertSchmidt(), np.sqrt(2)), (ks.OperatorNorm(), 1)]
)
def test_norms_resolve_tiny_differences_and_the_zero_operator(metric, factor):
    a, b, zero = step(rotation(0.3)), step(rotation(0.3 + 1e-10)), step(np.zeros((2, 2)))
    assert metric(a, b) == pytest.approx(factor * 1e-10, rel=1e-4, abs=0)
    assert_allclose(metric.pairwise([a, zero]), factor * (1 - np.eye(2)))


def test_martin_tells_equal_dynamics_in_other_directions_apart():
    turns = [0, 0.4, 0, 1.0]
    systems = [ks.Operator.from_factors(0.5 * v, v, dt=1) for t in turns for v in [rotation(t)[0]]]
    expected = np.sqrt(-np.log(np.cos(np.subtract.outer(turns, turns)) ** 2))
    assert_allclose(ks.MartinDistance().pairwise(systems, systems), expected, atol=1e-7)


def test_martin_sums_until_the_slower_system_has_died_out():
    a, b = 0.999, 1e-3
    expected = first_order_martin(a, b)
    distances = ks.MartinDistance().pairwise([step([[a]]), step([[b]])])
    assert_allclose(distances, expected * (1 - np.eye(2)), rtol=1e-11)


def test_martin_keeps_orthogonal_systems_a_finite_distance_apart():
    a, b = step(np.diag([0.5, 0])), step(np.diag([0, 0.5]))
    assert ks.MartinDistance()(a, b) == pytest.approx(np.sqrt(-np.log(1e-12)))
    with pytest.raises(ks.EmptySpectrumError, match="b is zero"):
        ks.MartinDistance()(a, 0 * b)


@pytest.mark.parametrize("metric", [ks.HilbertSchmidt(), ks.OperatorNorm(), ks.MartinDistance()])
def test_baselines_refuse_another_space_of_equal_dimension(metric):
    a, b = step(np.eye(2) / 2), step(np.eye(2) / 2, space=ks.CoordinateSpace(2, [1, 2]))
    for compare in metric, lambda *systems: metric.pairwise(systems):
        with pytest.raises(ks.SpaceMismatchError):
            compare(a, b)


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
@pytest.mark.parametrize("gap", [1e-2, 1e-6, 1e-9])
def test_norms_keep_their_digits_at_any_scale(rng, scale, gap):
    x, change = scale * gaussian(rng, (2, 4, 4), real=False)
    for metric, order in (ks.HilbertSchmidt(), "fro"), (ks.OperatorNorm(), 2):
        expected = gap * np.linalg.norm(change, order)
        assert_allclose(metric(step(x), step(x + gap * change)), expected, rtol=1e-5)
