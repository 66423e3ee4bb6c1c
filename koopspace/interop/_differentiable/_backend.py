"""The few things that a loss needs of a framework beyond the array API standard."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from koopspace import _checks as check
from koopspace._arrays import is_tensor
from koopspace.errors import InvalidTypeError, InvalidValueError

AnyArray: TypeAlias = Any
"""A tensor of either framework. No static type has the operators of both."""

HostArray: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
HostFunction: TypeAlias = Callable[..., Sequence[HostArray]]

NO_SECOND_DERIVATIVE: Final = (
    "a transport distance has first derivatives only, because its plan and its eigenvectors are "
    "followed to first order: take finite differences of the gradient"
)


class Backend(ABC):
    """A framework, with the device that a call works on and the highest precision there."""

    name: ClassVar[str]
    xp: Any
    real_dtype: Any
    complex_dtype: Any

    @abstractmethod
    def asarray(self, value: object, dtype: object) -> AnyArray:
        """A tensor or a NumPy array as a tensor of this type on the device, with its gradient."""

    @abstractmethod
    def constant(self, tensor: AnyArray) -> AnyArray:
        """The same values, without a derivative."""

    @abstractmethod
    def first_order(self, tensor: AnyArray) -> AnyArray:
        """The same values, which raise an error if they are differentiated twice."""

    @abstractmethod
    def call(
        self, function: HostFunction, tensors: Sequence[AnyArray], results: list[tuple[Shape, Any]]
    ) -> Sequence[AnyArray]:
        """`function` of NumPy copies of `tensors`, with results of these shapes and types.

        A `vmap` adds the same leading axes to all of them. No derivative passes.
        """

    @property
    def eps(self) -> float:
        """The rounding unit of the work."""
        return _rounding_unit(self.xp, self.real_dtype) or check.EPS

    def real(self, value: object) -> AnyArray:
        """`value` in the real working type."""
        return self.asarray(value, self.real_dtype)

    def complex(self, value: object) -> AnyArray:
        """`value` in the complex working type."""
        return self.asarray(value, self.complex_dtype)

    def working(self, array: AnyArray) -> AnyArray:
        """A tensor or a NumPy array in whichever working type holds it."""
        return self.complex(array) if "complex" in str(array.dtype) else self.real(array)

    def variation(self, tensor: AnyArray) -> AnyArray:
        """Zeros with the derivative of `tensor`, by which a value is given a known slope in it."""
        return tensor - self.constant(tensor)

    def is_inexact(self, tensor: AnyArray) -> bool:
        """Whether the entries are floating-point numbers, and so can have a gradient."""
        return _rounding_unit(self.xp, tensor.dtype) is not None

    def precision(self, tensor: AnyArray) -> float:
        """The rounding unit of `tensor`. That of half precision would merge distinct modes."""
        return min(_rounding_unit(self.xp, tensor.dtype) or self.eps, check.SINGLE_EPS)

    def result(self, values: AnyArray, precisions: Iterable[float]) -> AnyArray:
        """Real `values` as a user gets them: in single precision, unless an input had a better."""
        is_single = min(precisions) >= check.SINGLE_EPS
        return self.first_order(self.asarray(values, self.xp.float32) if is_single else values)

    def on_host(
        self,
        function: HostFunction,
        batch: Shape,
        arguments: Sequence[tuple[AnyArray | None, int]],
        results: Sequence[tuple[type, Shape]],
    ) -> Sequence[AnyArray]:
        """`function` of NumPy arrays that have one axis over the members of the `batch`.

        Each argument comes with the number of its axes that follow the batch's, and may be None.
        Each result is declared as bool, float or complex, with the shape of one member's.
        """
        cores = [None if x is None else tuple(x.shape[x.ndim - axes :]) for x, axes in arguments]
        tensors = [
            x if x.shape == batch + core else self.xp.broadcast_to(x, batch + core)
            for (x, _), core in zip(arguments, cores, strict=True)
            if x is not None and core is not None
        ]
        first_axes = next(len(core) for core in cores if core is not None)

        def on_flat_batch(*arrays: HostArray) -> list[HostArray]:
            leading, given = arrays[0].shape[: arrays[0].ndim - first_axes], iter(arrays)
            flat = (core if core is None else _double(next(given), core) for core in cores)
            found = zip(function(*flat), results, strict=True)
            return [array.reshape(leading + shape) for array, (_, shape) in found]

        dtypes = {bool: self.xp.bool, float: self.real_dtype, complex: self.complex_dtype}
        return self.call(
            on_flat_batch, tensors, [(batch + shape, dtypes[kind]) for kind, shape in results]
        )


@cache
def _rounding_unit(xp: Any, dtype: object) -> float | None:  # noqa: ANN401
    is_inexact = xp.isdtype(dtype, ("real floating", "complex floating"))
    return float(xp.finfo(dtype).eps) if is_inexact else None


def _double(array: HostArray, core: Shape) -> HostArray:
    dtype = {"f": float, "c": complex}.get(array.dtype.kind)
    return np.asarray(array, dtype).reshape(-1, *core)


def backend_of(*tensors: object) -> Backend:
    """The framework of these `tensors`, on the device of the first."""
    names = {"torch" if hasattr(tensor, "requires_grad") else "jax" for tensor in tensors}
    if len(names) > 1:
        raise InvalidTypeError(
            "got both PyTorch tensors and JAX arrays, and no gradient passes between them: convert "
            "one kind to the other"
        )
    backend: Backend = import_module(f"koopspace.interop.{names.pop()}._backend").backend(
        tensors[0]
    )
    return backend


def may_hold(condition: AnyArray) -> bool:
    """Whether any entry is true. Under `jit` or `vmap` that is not known yet, so it may be."""
    try:
        return bool(condition.any())
    except (TypeError, RuntimeError):  # JAX's error and PyTorch's
        return True


def shape_of(value: object, name: str) -> Shape:
    """The shape of an argument that must be a tensor with entries."""
    if not is_tensor(value):
        raise InvalidTypeError(
            f"{name} must be of type Tensor or jax.Array, got {check.describe(value)}: convert it"
        )
    if 0 in (shape := tuple(getattr(value, "shape", ()))):
        raise InvalidValueError(f"{name} is empty, with shape {shape}")
    return shape


def batch_of(shapes: Sequence[Shape], what: str, way_out: str = "make them equal") -> Shape:
    """The batch axes that these broadcast to."""
    if len(set(shapes)) == 1:
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise InvalidValueError(
            f"{what} have the batch shapes {list(shapes)}, which do not broadcast: {way_out}"
        ) from None


def member(name: str, index: object, count: int) -> str:
    """What an error calls one system of a flattened batch."""
    return name if count == 1 else f"{name} (system {index} of the batch)"


def require_finite(array: HostArray, name: str) -> None:
    """Refuse a flattened batch with NaN or infinity in it."""
    if not (is_finite := np.isfinite(array)).all():
        index = np.argwhere(~is_finite)[0, 0]
        check.array(array[index], member(name, index, len(array)))


def times(values: AnyArray, factor: AnyArray) -> AnyArray:
    """(..., r) `values` times a number, or a tensor of shape (..., 1). Most often it is 1."""
    return values if type(factor) is float and factor == 1 else values * factor


def adjoint(matrices: AnyArray) -> AnyArray:
    """The conjugate transposes."""
    return matrices.conj().mT


def squared(values: AnyArray) -> AnyArray:
    """|values|², with a finite slope at zero."""
    return (values * values.conj()).real
