"""What lets one formula run on NumPy's arrays, PyTorch's and JAX's. It imports neither library."""

from collections.abc import Callable
from typing import Protocol, TypeAlias, cast

import numpy as np

from koopspace.typing import FloatArray


class _TorchTensor(Protocol):
    @property
    def requires_grad(self) -> bool: ...


class _JaxArray(Protocol):
    @property
    def weak_type(self) -> bool: ...


Tensor: TypeAlias = _TorchTensor | _JaxArray
"""A PyTorch tensor or a JAX array, each known by an attribute that NumPy's arrays lack."""


class Namespace(Protocol):
    """The functions of the array API standard. They are typed as if all arrays were NumPy's."""

    pi: float
    inf: float

    def __getattr__(self, name: str) -> Callable[..., FloatArray]: ...


NUMPY = cast("Namespace", np)


def is_tensor(value: object) -> bool:
    """Whether `value` is PyTorch's or JAX's."""
    return hasattr(value, "requires_grad") or hasattr(value, "weak_type")


def namespace(array: object) -> Namespace:
    """The functions for `array`: `numpy` itself, unless it is a tensor."""
    if type(array) is np.ndarray or not is_tensor(array):
        return NUMPY
    from array_api_compat import array_namespace

    return cast("Namespace", array_namespace(array))


def power(base: FloatArray, exponent: float) -> FloatArray:
    """A power of numbers that are not negative. At zero, a root has the slope zero and not inf."""
    if exponent >= 1 or type(base) is np.ndarray or (xp := namespace(base)) is NUMPY:
        return base**exponent
    is_zero = base == 0
    return xp.where(is_zero, 0.0, (base + is_zero) ** exponent)
