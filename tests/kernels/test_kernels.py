import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.metrics.pairwise import linear_kernel, polynomial_kernel

import koopspace as ks

# scikit-learn's Gaussian-process kernels subtract the points, so they are accurate everywhere.
RADIAL = [
    (ks.GaussianKernel(1.3), RBF(1.3)),
    (ks.LaplacianKernel(1.3), Matern(1.3, nu=0.5)),
    *((ks.MaternKernel(1.3, nu=nu), Matern(1.3, nu=nu)) for nu in [0.5, 0.8, 1.5, 2.5, 4.0]),
]
KERNELS = [*(ours for ours, _ in RADIAL), ks.PolynomialKernel(3), ks.LinearKernel()]

radial = pytest.mark.parametrize(("kernel", "reference"), RADIAL, ids=repr)
every = pytest.mark.parametrize("kernel", KERNELS, ids=repr)


@radial
@pytest.mark.parametrize("dim", [1, 3, 40])
def test_radial_kernels_agree_with_scikit_learn(kernel, reference, dim, rng):
    x, y = rng.normal(size=(30, dim)), rng.normal(size=(300, dim))
    assert_allclose(kernel(x, y), reference(x, y), rtol=1e-11)


@pytest.mark.parametrize("degree", range(1, 8))
def test_dot_product_kernels_agree_with_scikit_learn(degree, rng):
    x, y = rng.normal(size=(30, 3)), rng.normal(size=(50, 3))
    kernel = ks.PolynomialKernel(degree, length_scale=2, offset=0.5)
    expected = polynomial_kernel(x, y, degree=degree, gamma=0.25, coef0=0.5)
    assert_allclose(kernel(x, y), expected, rtol=1e-12, atol=1e-14)
    assert_allclose(ks.LinearKernel()(x, y), linear_kernel(x, y))


@radial
def test_a_large_offset_costs_no_digits(kernel, reference, rng):
    x = rng.normal(size=(900, 3)) + 1e9
    assert_allclose(kernel(x[:9], x), reference(x[:9] - 1e9, x - 1e9), atol=1e-13, rtol=0)


@radial
def test_clusters_far_apart_cost_no_digits(kernel, reference, rng):
    x = rng.normal(size=(60, 3)) + 1e7
    expected = reference(x - 1e7)
    both = np.concatenate([x, -x])
    assert_allclose(kernel(both, both), np.kron(np.eye(2), expected), atol=1e-13, rtol=0)


@radial
@pytest.mark.parametrize("gap", [0, 1e-12, 1e-8, 1e-4])
def test_nearly_coincident_points_cost_no_digits(kernel, reference, gap, rng):
    x = 3 * rng.normal(size=(80, 5))
    y = x + gap * rng.normal(size=x.shape)
    assert_allclose(kernel(x, y), reference(x, y), atol=1e-13, rtol=0)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
@pytest.mark.parametrize("points", [5, 100])
def test_only_the_ratio_to_the_length_scale_matters(scale, points, rng):
    x = rng.normal(size=(points, 2))
    for kind in [ks.GaussianKernel, ks.LaplacianKernel, ks.MaternKernel]:
        assert_allclose(kind(scale)(scale * x, scale * x), kind(1)(x, x), atol=1e-13)


@pytest.mark.parametrize("points", [5, 200])
def test_distances_past_floating_point_are_refused(points):
    with pytest.raises(ks.InvalidValueError, match="too many length scales"):
        ks.GaussianKernel(1e-200)(np.arange(points), np.arange(points))


def test_the_smoothest_matern_kernel_is_finite_at_every_distance():
    values = ks.MaternKernel(1, nu=30)([0.0], [0, 1e-30, 1e-9, 1, 1e3, 1e30])[0]
    assert_allclose(values, [1, 1, 1, np.exp(-0.5), 0, 0], rtol=0.02, atol=1e-100)


@every
def test_gram_matrices_are_positive_semidefinite(kernel, rng):
    x = rng.normal(size=(60, 2))
    values = np.linalg.eigvalsh(kernel(x, x))
    assert values[0] > -1e-13 * values[-1]


@every
def test_points_may_be_held_in_any_form_and_are_not_modified(kernel, rng):
    x = rng.integers(-3, 4, size=(8, 2))
    clean = x.astype(float)
    expected = kernel(clean, clean)
    assert_array_equal(clean, x)
    for form in [x, x.tolist(), x.astype(np.float32), np.asfortranarray(clean)]:
        assert_allclose(kernel(form, form), expected, atol=1e-14)
    assert kernel(clean[:0], clean).shape == (0, 8)
    assert_array_equal(kernel(x[:, 0], x[:, 0]), kernel(x[:, :1], x[:, :1]))


@every
def test_kernels_are_values(kernel):
    for twin in [pickle.loads(pickle.dumps(kernel)), eval(repr(kernel), vars(ks).copy())]:
        assert twin == kernel
        assert hash(twin) == hash(kernel)
    assert KERNELS.count(kernel) == 1


@every
def test_bad_points_are_refused(kernel):
    with pytest.raises(ks.InvalidValueError, match="2 and 3 coordinates"):
        kernel(np.ones((4, 2)), np.ones((4, 3)))
    with pytest.raises(ks.InvalidValueError, match=r"y must be finite.*\[1, 0\]"):
        kernel(np.ones((2, 1)), np.array([[0], [np.nan]]))
    with pytest.raises(ks.InvalidValueError, match="x must be real"):
        kernel([[1j]], [[1]])


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: ks.GaussianKernel(0), "length_scale"),
        (lambda: ks.LaplacianKernel("median"), "length_scale"),
        (lambda: ks.MaternKernel(1, nu=100), "nu"),
        (lambda: ks.PolynomialKernel(1.5), "degree"),
        (lambda: ks.PolynomialKernel(2, offset=-1), "offset"),
    ],
)
def test_bad_parameters_are_named(build, name):
    with pytest.raises(ks.KoopspaceError, match=name):
        build()
