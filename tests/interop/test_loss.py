import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from tests.barycenters.helpers import METRICS
from tests.systems import eigenpairs, from_eigenpairs, gaussian, simple_system

pytestmark = pytest.mark.torch


@pytest.fixture
def torch():
    import torch

    return torch


def loss(a, b, **options):
    from koopspace.interop.torch import Eigenpairs, spectral_loss

    sides = (Eigenpairs(*side, dt=0.1) if isinstance(side, list) else side for side in (a, b))
    return spectral_loss(*sides, **options)


def leaves(arrays, dtype=None):
    import torch

    return [torch.tensor(array, dtype=dtype, requires_grad=True) for array in arrays]


def scaled_modes(rng, dim, rank):
    values, right, left = eigenpairs(rng, dim, rank, real=False)
    return values, right * gaussian(rng, rank, False), left * gaussian(rng, rank, False)


@pytest.mark.parametrize("name", ["default", "paper", "geodesic", "per sample", "lopsided"])
def test_the_loss_is_the_metric_and_passes_gradcheck_on_both_sides(name, rng, torch):
    a, b, metric = scaled_modes(rng, 3, 2), scaled_modes(rng, 3, 3), METRICS[name]

    def function(*tensors):
        return loss(list(tensors[:3]), list(tensors[3:]), metric=metric)

    tensors = leaves([*a, *b])
    assert_allclose(function(*tensors).item(), metric(from_eigenpairs(*a), from_eigenpairs(*b)))
    assert torch.autograd.gradcheck(function, tensors)


def test_a_fixed_side_lends_its_inner_product(rng, torch):
    target = simple_system(rng, 3, 2).change_basis(np.eye(3) + 0.3 * rng.normal(size=(3, 3)))
    values, right, left = scaled_modes(rng, 3, 2)
    measure = ks.SpectralMeasure.from_eigenpairs(values, right=right, left=left, space=target.space)
    tensors = leaves([values, right, left])
    assert_allclose(loss(target, tensors).item(), ks.SGOT()(target, measure))
    assert torch.autograd.gradcheck(lambda *modes: loss(target, list(modes)), tensors)


def test_real_tensors_and_equal_eigenvalues_pass_gradcheck(rng, torch):
    target = simple_system(rng, 3, 2, real=False)
    tensors = leaves([[-0.5, -0.5], *rng.normal(size=(2, 3, 2))], torch.float64)
    assert torch.autograd.gradcheck(lambda *modes: loss(list(modes), target), tensors)


@pytest.mark.parametrize("name", ["default", "paper", "geodesic"])
def test_the_gradient_is_finite_at_distance_zero(name, rng):
    modes = scaled_modes(rng, 4, 3)
    for target, bound in (leaves(modes), 0), (from_eigenpairs(*modes), 100):
        tensors = leaves(modes)
        value = loss(tensors, target, metric=METRICS[name])
        value.backward()
        assert value.item() < 1e-14
        assert all(tensor.grad.abs().max() <= bound for tensor in tensors)


def test_single_precision_comes_back_as_single_precision(rng, torch):
    modes, target = scaled_modes(rng, 4, 3), simple_system(rng, 4, 2, real=False)
    single, double = leaves(modes, torch.complex64), leaves(modes)
    values = [3 * loss(tensors, target) for tensors in (single, double)]
    sum(values).backward()
    assert [value.dtype for value in values] == [torch.float32, torch.float64]
    for low, high in zip(single, double, strict=True):
        assert_allclose(low.grad, high.grad, atol=1e-4)


def test_bad_tensors_are_named(rng):
    (values, right, left), target = leaves(scaled_modes(rng, 4, 3)), simple_system(rng, 4, 2)
    for a, message in [
        ([values * np.nan, right, left], r"a\.eigenvalues must be finite"),
        ([values, right, np.ones((4, 3))], r"a\.left must be of type Tensor"),
        ([values, right[None], left[None]], "once for each system of a batch"),
        ([values[:2], right, left], "2 values for 3 columns"),
        ((values, right, left), "a must be Eigenpairs"),
        (target, "a or b must be Eigenpairs"),
    ]:
        with pytest.raises(ks.KoopspaceError, match=message):
            loss(a, target)


def test_the_example_fits_a_system(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = Path(__file__).parents[2] / "docs" / "examples" / "gradient_descent.py"
    losses = runpy.run_path(str(example))["main"]()
    assert losses[-1] < 1e-3 * losses[0]
    assert (tmp_path / "gradient_descent.png").stat().st_size > 10_000


def test_identical_oscillators_are_at_zero_from_their_own_operator(rng, torch):
    generator = np.kron(np.eye(2), [[-0.1, 2], [-2, -0.1]])
    values, right = np.linalg.eig(generator)
    modes = leaves([values, right, np.linalg.inv(right).conj().T])
    assert loss(modes, ks.Operator.from_generator(generator, dt=0.1)).item() < 1e-12

    # Moves that keep the eigenvalues equal have a derivative.
    turn = np.eye(4) + 0.3 * rng.normal(size=(4, 4))
    other = ks.Operator.from_generator(1.2 * turn @ generator @ np.linalg.inv(turn), dt=0.1)
    shift = torch.zeros(1, dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda shift, *vectors: loss([modes[0].detach() + shift, *vectors], other),
        [shift, *modes[1:]],
    )
