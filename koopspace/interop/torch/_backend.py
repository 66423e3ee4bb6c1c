"""PyTorch behind the loss."""

import inspect
from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn, final

import array_api_compat.torch
import numpy as np
import torch

from koopspace.errors import InvalidValueError
from koopspace.interop._differentiable._backend import (
    NO_SECOND_DERIVATIVE,
    AnyArray,
    Backend,
    HostFunction,
    Shape,
)

Context = Any


@final
class _TorchBackend(Backend):
    name = "torch"

    def __init__(self, device: torch.device) -> None:
        self.xp, self.device = array_api_compat.torch, device
        is_single = device.type == "mps"  # Apple's GPUs have no doubles
        self.real_dtype = torch.float32 if is_single else torch.float64
        self.complex_dtype = torch.complex64 if is_single else torch.complex128

    def asarray(self, value: object, dtype: Any) -> AnyArray:  # noqa: ANN401
        # A copy, as PyTorch takes no read-only array and no negative stride.
        tensor = value if isinstance(value, torch.Tensor) else torch.from_numpy(np.array(value))
        return self._placed(tensor, dtype)

    def _placed(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        is_placed = tensor.dtype is dtype and tensor.device == self.device  # quicker than `to`
        return tensor if is_placed else tensor.to(self.device, dtype)

    def constant(self, tensor: AnyArray) -> AnyArray:
        return tensor.detach()

    def first_order(self, tensor: AnyArray) -> AnyArray:
        return _FirstOrder.apply(tensor)  # type: ignore[no-untyped-call]

    def call(
        self, function: HostFunction, tensors: Sequence[AnyArray], results: list[tuple[Shape, Any]]
    ) -> Sequence[AnyArray]:
        def on_arrays(*arrays: np.ndarray) -> tuple[torch.Tensor, ...]:
            found = zip(function(*arrays), results, strict=True)
            return tuple(self._placed(torch.from_numpy(x), dtype) for x, (_, dtype) in found)

        try:
            arrays = [tensor.numpy(force=True) for tensor in tensors]
        except RuntimeError:  # torch.func hides the values from all but an autograd function
            pass
        else:
            return on_arrays(*arrays)
        detached = (tensor.detach() for tensor in tensors)
        found: Sequence[AnyArray] = _OnHost.apply(on_arrays, *detached)  # type: ignore[no-untyped-call]
        return found


_on_device = cache(_TorchBackend)


def backend(tensor: torch.Tensor) -> Backend:
    """The back end for the device of `tensor`."""
    return _on_device(tensor.device)


@final
class _OnHost(torch.autograd.Function):
    @staticmethod
    def forward(function: HostFunction, *tensors: torch.Tensor) -> object:
        return function(*(tensor.numpy(force=True) for tensor in tensors))

    @staticmethod
    def setup_context(ctx: Context, inputs: object, output: Sequence[torch.Tensor]) -> None:
        ctx.mark_non_differentiable(*output)

    @staticmethod
    def vmap(
        info: Context, in_dims: Sequence[int | None], *arguments: AnyArray
    ) -> tuple[object, int]:
        function, *tensors = arguments
        batched = (
            tensor.expand(info.batch_size, *tensor.shape) if at is None else tensor.movedim(at, 0)
            for tensor, at in zip(tensors, in_dims[1:], strict=True)
        )
        return _OnHost.apply(function, *batched), 0  # type: ignore[no-untyped-call]


@final
class _FirstOrder(torch.autograd.Function):
    """The identity, whose slope is a 1 that cannot be differentiated."""

    generate_vmap_rule = True

    @staticmethod
    def forward(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.clone()

    @staticmethod
    def setup_context(ctx: Context, inputs: Sequence[torch.Tensor], output: object) -> None:
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx: Context, *changes: AnyArray) -> AnyArray:
        return _FirstOrder.jvp(ctx, *changes) if torch.is_grad_enabled() else changes[0]

    @staticmethod
    def jvp(ctx: Context, *changes: AnyArray) -> AnyArray:
        return changes[0] * _Ones.apply(*ctx.saved_tensors)  # type: ignore[no-untyped-call]


# PyTorch reads this signature at every call, which takes a twentieth of a small loss's time.
vars(_FirstOrder.forward)["__signature__"] = inspect.signature(_FirstOrder.forward)


@final
class _Ones(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(tensor: torch.Tensor) -> torch.Tensor:
        return torch.ones_like(tensor)

    @staticmethod
    def setup_context(ctx: Context, inputs: object, output: object) -> None:
        pass

    @staticmethod
    def backward(ctx: Context, *changes: AnyArray) -> NoReturn:
        raise InvalidValueError(NO_SECOND_DERIVATIVE)

    jvp = backward
