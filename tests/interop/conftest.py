"""PyTorch and JAX behind one interface, so that each test of the loss is written once."""

import importlib

import numpy as np
import pytest

# JAX compiles each case for seconds, so CI runs these few, which between them reach all of its
# back end and every module of the loss. The logic is the same code as under PyTorch.
QUICK_IN_JAX = (
    "has_its_gradient_on_both_sides[jax-unmatched weights]",
    "vanish_at_distance_zero[jax-namespace]",
    "with_mixed_ranks_is_pairwise[jax-function]",
    "is_the_numpy_fit_and_has_its_gradient[jax-principal-1]",
    "agree_with_one_batch[jax-matrices]",
    "second_derivative_is_refused_and_never_wrong[jax]",
    "values_and_gradients_of_pot[jax-options0]",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        is_jax = "framework" in item.fixturenames and item.get_closest_marker("jax")
        if is_jax and not item.name.endswith(QUICK_IN_JAX):
            item.add_marker(pytest.mark.slow)


class Framework:
    def __init__(self, name):
        package = importlib.import_module(f"koopspace.interop.{name}")
        self.name, self.loss = name, package.spectral_loss
        self.Eigenpairs, self.TensorOperator = package.Eigenpairs, package.TensorOperator

    def assert_gradient(self, function, arrays, *, step=1e-6, rtol=1e-6):
        """The slope along random directions in each array is that of central differences."""
        rng, arrays = np.random.default_rng(0), list(map(np.asarray, arrays))
        evaluate = self.with_gradients(function)
        value, gradients = evaluate(*arrays)
        for index, (array, gradient) in enumerate(zip(arrays, gradients, strict=True)):
            direction = rng.normal(size=array.shape)
            if np.iscomplexobj(array):
                direction = direction + 1j * rng.normal(size=array.shape)
            above, below = (
                evaluate(*arrays[:index], array + move * direction, *arrays[index + 1 :])[0].sum()
                for move in (step, -step)
            )
            expected = (above - below) / (2 * step)
            slope = np.vdot(gradient, direction).real
            assert slope == pytest.approx(expected, rel=rtol, abs=1e-2 * rtol), f"array {index}"
        return value


class Torch(Framework):
    def tensor(self, array):
        import torch

        return torch.tensor(np.asarray(array))

    def with_gradients(self, function):
        """From NumPy arrays to the values of `function`, and the gradients of their sum."""
        import torch

        def evaluate(*arrays):
            tensors = [self.tensor(array).requires_grad_() for array in arrays]
            values = function(*tensors)
            gradients = torch.autograd.grad(values.sum(), tensors, materialize_grads=True)
            return values.numpy(force=True), [each.numpy(force=True) for each in gradients]

        return evaluate


class Jax(Framework):
    def tensor(self, array):
        import jax

        return jax.numpy.asarray(array)

    def with_gradients(self, function):
        import jax

        def total(arrays):
            values = function(*arrays)
            return values.sum(), values

        # Compiling takes most of the time of these tests, and optimising most of that.
        quick = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
        compiled = jax.jit(jax.grad(total, has_aux=True), compiler_options=quick)

        def evaluate(*arrays):
            gradients, values = compiled(list(map(self.tensor, arrays)))
            return np.asarray(values), [np.conj(np.asarray(each)) for each in gradients]

        return evaluate


@pytest.fixture
def jax_doubles():
    import jax

    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


@pytest.fixture(params=[pytest.param(n, marks=getattr(pytest.mark, n)) for n in ("torch", "jax")])
def framework(request):
    if request.param == "torch":
        return Torch("torch")
    request.getfixturevalue("jax_doubles")
    return Jax("jax")
