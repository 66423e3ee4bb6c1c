"""The loss under each framework's transformations, and in an optimiser's hands."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from tests.interop.test_loss import scaled_modes
from tests.interop.test_tensor_operator import STRUCTURES
from tests.systems import simple_system

METRIC = ks.SGOT(unmatched=20)


def transforms(framework):
    if framework.name == "torch":
        from torch import func

        return func
    import jax

    return jax


@pytest.fixture(params=["matrices", "weights", "trajectories"])
def problem(request, framework, rng):
    """A function of one system or of a batch, and a batch."""
    target, operator = simple_system(rng, 5, 3), framework.TensorOperator
    modes = list(map(framework.tensor, scaled_modes(rng, 5, 4)))
    estimator = ks.ReducedRank(3, debias=False)
    build, batch = {
        "matrices": (lambda x: operator.from_matrix(x, dt=0.5), STRUCTURES),
        "weights": (lambda x: framework.Eigenpairs(*modes, weights=x), rng.uniform(1, 2, (3, 4))),
        "trajectories": (
            lambda x: operator.from_trajectories(x, estimator=estimator, dt=0.5),
            rng.normal(size=(2, 50, 5)).cumsum(axis=1),
        ),
    }[request.param]
    if request.param == "trajectories":
        target = estimator(rng.normal(size=(50, 5)), dt=0.5)
    return lambda x: framework.loss(build(x), target, metric=METRIC), batch


def test_mapped_gradients_and_forward_mode_agree_with_one_batch(framework, problem):
    (function, batch), library = problem, transforms(framework)
    values, (slopes,) = framework.with_gradients(function)(batch)
    compiled = getattr(library, "jit", lambda function: function)

    @compiled
    def transformed(x):
        return library.vmap(library.grad(function))(x), library.jvp(function, (x,), (x**2,))

    mapped, (found, changes) = transformed(framework.tensor(batch))
    assert_allclose(mapped, slopes, atol=1e-10)
    assert_allclose(found, values)
    assert_allclose(changes, (slopes * batch**2).reshape(len(batch), -1).sum(axis=1), atol=1e-9)


def test_a_second_derivative_is_refused_and_never_wrong(framework, rng):
    library, target = transforms(framework), simple_system(rng, 2, 2)

    def function(x):
        return framework.loss(framework.TensorOperator.from_ode(x), target)

    compiled = getattr(library, "jit", lambda function: function)
    for outer, inner in product([library.jacfwd, library.jacrev], repeat=2):
        with pytest.raises(ks.InvalidValueError, match="first derivatives only"):
            compiled(outer(inner(function)))(framework.tensor(rng.normal(size=(2, 2))))


@pytest.mark.torch
def test_a_metric_follows_parameters_that_an_optimiser_changes_in_place(rng):
    import torch

    from koopspace.interop.torch import spectral_loss

    a, b = simple_system(rng, 4, 2), simple_system(rng, 4, 4)
    eta, weights = (torch.nn.Parameter(torch.tensor(x)) for x in (0.5, [1.0, 0.0]))

    def build(eta, weights):
        shape = ks.WeightedNorm([ks.Chordal(), ks.Geodesic()], weights=weights, order=1)
        return ks.SGOT(eta=eta, grassmann=shape, unmatched=50)

    metric, optimizer = build(eta, weights), torch.optim.SGD([eta, weights], lr=1e-3, maximize=True)
    for _ in range(3):
        optimizer.zero_grad()
        (loss := spectral_loss(a, b, metric=metric)).backward()
        assert loss.item() == pytest.approx(build(eta.item(), weights.tolist())(a, b))
        assert loss.item() == pytest.approx(metric(a, b))
        optimizer.step()
    assert weights[1] > 0
    with torch.no_grad():
        weights -= 100
    with pytest.raises(ks.InvalidCostError, match="keep learned factors positive"):
        spectral_loss(a, b, metric=metric)


@pytest.mark.torch
def test_only_small_arrays_visit_the_host(rng, monkeypatch):
    import torch

    from koopspace.interop.torch import Eigenpairs, TensorOperator, spectral_loss

    sizes, to_numpy = [], torch.Tensor.numpy
    monkeypatch.setattr(
        torch.Tensor,
        "numpy",
        lambda x, **options: sizes.append(x.numel()) or to_numpy(x, **options),
    )
    _, right, left = map(torch.tensor, scaled_modes(rng, 60, 3))
    series = torch.tensor(rng.normal(size=(200, 60)), requires_grad=True)
    fit = TensorOperator.from_trajectories(series, estimator=ks.ReducedRank(3, debias=False), dt=1)
    spectral_loss(fit, Eigenpairs(torch.tensor([-1.0, -1, -2]), right, left)).backward()
    assert max(sizes) == (2 * 3) ** 2


@pytest.mark.jax
def test_systems_are_arguments_of_jit_and_vmap_in_single_precision(rng):
    import jax

    from koopspace.interop.jax import Eigenpairs, TensorOperator, spectral_loss

    matrices, modes = STRUCTURES.astype(np.float32), scaled_modes(rng, 5, 2)
    operators = TensorOperator.from_matrix(jax.numpy.asarray(matrices), dt=0.5)
    target = Eigenpairs(*map(jax.numpy.asarray, modes), dt=0.5)
    values = jax.jit(jax.vmap(spectral_loss, in_axes=(0, None)))(operators, target)
    measure = ks.SpectralMeasure.from_eigenpairs(modes[0], right=modes[1], left=modes[2])
    expected = [ks.SGOT()(ks.Operator.from_matrix(m, dt=0.5), measure) for m in matrices]
    assert values.dtype == np.float32
    assert_allclose(values, expected, rtol=1e-5)


@pytest.mark.jax
def test_the_gradient_of_a_fit_follows_its_units_in_single_precision(rng):
    import jax

    from koopspace.interop.jax import TensorOperator, spectral_loss

    estimator = ks.ReducedRank(2, debias=False)
    x, other = rng.normal(size=(2, 200, 3)).cumsum(axis=1)
    target = estimator(other, dt=0.5)

    @jax.jit
    @jax.grad
    def gradient(x):
        fitted = TensorOperator.from_trajectories(x, estimator=estimator, dt=0.5)
        return spectral_loss(fitted, target)

    plain = gradient(x)
    for unit in (1e-13, 1e9):
        assert_allclose(unit * gradient(unit * x), plain, atol=1e-3 * np.abs(plain).max())
