import numpy as np
import pytest
from attrs import frozen
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace.estimators import _kernel
from tests.estimators.reference import (
    BAND,
    assert_eigenvalues,
    assert_within_errors,
    coloured_noise,
    dense_estimate,
    driven,
    oscillating,
    tones,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
# The linear kernel again, in a form that goes through Gram matrices.
DOT_PRODUCT = ks.PolynomialKernel(1, offset=0)

both_estimators = pytest.mark.parametrize("kind", [ks.ReducedRank, ks.PrincipalComponents])


@pytest.fixture(params=["factored", "dual"])
def route(request, monkeypatch):
    if request.param == "dual":
        monkeypatch.setattr(_kernel, "_pivoted_cholesky", lambda *_: None)


@both_estimators
@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("kernel", [ks.GaussianKernel(4.0), ks.LaplacianKernel(3.0)])
@pytest.mark.parametrize("center", [True, False])
def test_the_papers_operator_is_that_of_its_formula(kind, kernel, center, rng):
    trials = [coloured_noise(rng, length, 2) for length in (90, 3, 60)]
    points = np.vstack(trials)
    squares, axes = np.linalg.eigh(kernel(points, points))
    coordinates = axes * np.sqrt(squares.clip(0))
    estimator = kind(3, kernel=kernel, lag=2, center=center, debias=False)
    expected = dense_estimate(estimator, np.split(coordinates, [90, 93]), 2, dimension=147)
    operator = estimator(trials, dt=1)
    images = operator.apply(operator.space.vectors(np.eye(len(points)), points))
    assert_allclose(
        operator.space.evaluate(images, points), coordinates @ expected @ coordinates.T, atol=1e-7
    )


@both_estimators
@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("options", [{}, {"center": False}, {"features": BAND}])
def test_a_linear_kernel_gives_the_distances_of_coordinates(kind, options):
    series = [
        ks.datasets.Oscillators([f, 1.3], channels=6).sample(5, dt=0.02, noise=0.05, rng=seed) + 2
        for seed, f in enumerate([0.5, 0.6, 0.9])
    ]
    plain, kernel = (
        ks.SGOT().pairwise(
            [kind(4, kernel=kernel, debias=False, **options)(x, dt=0.02) for x in series]
        )
        for kernel in (None, DOT_PRODUCT)
    )
    assert_allclose(kernel, plain, atol=1e-7, rtol=0)


@pytest.mark.parametrize("features", [None, BAND])
@pytest.mark.parametrize("diffusion", [0, 1])
def test_debiasing_through_gram_matrices_finds_the_operator_of_coordinates(features, diffusion):
    def record(frequency):
        system = ks.datasets.Oscillators([frequency, 1.3], decay_rates=0.1, diffusion=diffusion)
        return system.sample(300 if diffusion else 20, dt=0.05, noise=0.02) + 2

    plain, kernel = (
        ks.fit_many(
            ks.ReducedRank(4, features=features, kernel=k), map(record, (0.5, 0.9)), dt=0.05
        )
        for k in (None, DOT_PRODUCT)
    )
    assert_eigenvalues(kernel[0], plain[0].spectrum().eigenvalues, 0.03)
    assert ks.SGOT()(*kernel) == pytest.approx(ks.SGOT()(*plain), rel=0.03)


@both_estimators
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e6), ([1, 1, 1e-6], 0)])
def test_the_linear_kernel_loses_no_digits_to_offsets_or_units(kind, scale, offset, rng):
    series = [driven(rng, 200, 3) * scale + offset for _ in range(3)]
    plain, kernel = (
        ks.SGOT().pairwise([kind(3, kernel=kernel)(x, dt=0.1) for x in series])
        for kernel in (None, ks.LinearKernel())
    )
    assert_allclose(kernel, plain, atol=1e-7, rtol=0)


def test_a_rank_above_the_true_one_invents_no_mode():
    estimator = ks.ReducedRank(7, features=BAND, kernel=DOT_PRODUCT)
    operator = estimator(tones([0.53, 1.1], dt=0.05) + 3, dt=0.05)
    assert_eigenvalues(operator, oscillating(0.53, 1.1), 1e-7)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_gaussian_kernel_recovers_the_ornstein_uhlenbeck_eigenvalues(seed, noise):
    x = ks.datasets.OrnsteinUhlenbeck(1.0).sample(2000, dt=0.1, noise=noise, rng=seed)
    model = ks.ReducedRank(2, kernel=ks.GaussianKernel(3.0)).fit(x, dt=0.1)
    assert_within_errors(model, [-1, -2])
    assert (model.standard_errors.real < [0.07, 0.3]).all()


def test_a_polynomial_kernel_finds_sums_of_eigenvalues():
    x = ks.datasets.Oscillators([0.5]).sample(9, dt=0.05)
    operator = ks.ReducedRank(9, kernel=ks.PolynomialKernel(2))(x, dt=0.05)
    assert_eigenvalues(operator, oscillating(0.5, 1.0), 1e-7)


@pytest.mark.parametrize("debias", [True, False])
def test_a_smooth_kernel_needs_few_of_the_points(debias):
    x = ks.datasets.OrnsteinUhlenbeck().sample(300, dt=0.1)
    factors = ks.ReducedRank(2, kernel=ks.GaussianKernel(2.0), debias=debias)(x, dt=0.1).factors
    assert factors.right.shares_points(factors.left)
    assert len(factors.right.points) < 40


def test_the_space_records_the_features():
    kernel, x = ks.GaussianKernel(1.0), tones([0.5], duration=3)
    assert ks.ReducedRank(2, kernel=kernel)(x, dt=0.01).space == ks.KernelSpace(kernel)
    operator = ks.ReducedRank(2, kernel=kernel, features=BAND)(x, dt=0.01)
    assert operator.space == ks.KernelSpace(kernel, domain=BAND.space(1, dt=0.01))


def test_a_fit_past_the_limit_is_refused_before_it_starts():
    unfittable = np.broadcast_to(1.0, 10**6)
    with pytest.raises(ks.SizeLimitError, match=r"8,000\.0 GB.*Nyström"):
        ks.ReducedRank(2, kernel=ks.GaussianKernel(1.0))(unfittable, dt=1)


@frozen
class Custom(ks.Kernel):
    function: object

    def __call__(self, x, y, /):
        return self.function(x - y.T)


@pytest.mark.parametrize("length", [100, 900])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda gaps: 1.0 * (abs(gaps) < 1), "not positive definite"),
        (np.abs, "not positive definite"),
        (np.zeros_like, "zero on all"),
        (lambda gaps: gaps * np.nan, "must return a finite"),
        (np.ravel, "must return a finite"),
        (np.ones_like, "constant"),
    ],
)
@pytest.mark.parametrize("debias", [True, False])
def test_a_broken_kernel_is_named(function, message, length, debias, rng):
    with pytest.raises(ks.InvalidValueError, match=message):
        ks.ReducedRank(2, kernel=Custom(function), debias=debias)(rng.normal(size=length), dt=1)


def test_complex_points_are_refused():
    with pytest.raises(ks.InvalidValueError, match=r"must be real.* two channels"):
        ks.ReducedRank(1, kernel=ks.LinearKernel())(np.exp(1j * np.arange(9)), dt=1)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("length_scale", [2.0, 10.0])
def test_a_term_that_cancels_leaves_no_atom(channels, length_scale, rng):
    estimator = ks.ReducedRank(3, kernel=ks.GaussianKernel(length_scale), debias=False)
    series = (coloured_noise(rng, 300, channels) for _ in range(2))
    a, b = (estimator(x / x.std(), dt=0.1) for x in series)
    assert (a - a).rank == 0
    assert ks.SGOT()(a, (a + b) - b) < 1e-3
