"""The factors in an expression: numbers, or tensors that a loss is differentiated in."""

from contextlib import suppress
from typing import Any, TypeAlias, cast, final

from attrs import frozen

from koopspace import _checks as check
from koopspace._arrays import Tensor, is_tensor
from koopspace.errors import InvalidValueError
from koopspace.typing import FloatArray

Factor: TypeAlias = float | Tensor
"""A number, or a PyTorch tensor or JAX array with no axes."""


@final
@frozen(repr=False)
class Complement:
    """1 − `tensor`, taken anew at each use, since an optimiser changes a tensor in place."""

    tensor: Tensor

    def __repr__(self) -> str:
        return f"1 - {self.tensor!r}"


def complement(factor: float) -> float:
    """1 − `factor`."""
    return cast("float", Complement(cast("Tensor", factor))) if is_tensor(factor) else 1 - factor


def as_field(factor: Factor) -> float:
    """An attrs converter that changes nothing: the argument may be a tensor, and reads as float."""
    return cast("float", factor)


def or_tensor(number: check.Check[float]) -> check.Check[float]:
    """The check `number`, which also lets a tensor through if its value passes or is not known."""

    def check_factor(value: Any, name: str) -> float:  # noqa: ANN401
        if is_tensor(value):
            if value.shape != ():
                raise InvalidValueError(
                    f"{name} must have no axes, got the shape {tuple(value.shape)}: index it"
                )
            known = None
            with suppress(TypeError, RuntimeError):  # under jit or vmap it has no value yet
                known = value.item()
            if known is not None:
                number(known, name)
        elif not isinstance(value, Complement):
            return number(value, name)
        return cast("float", value)

    return check_factor


def tensor_in(factor: object) -> Tensor | None:
    """The tensor that a checked factor stands for, if it is no plain number."""
    if isinstance(factor, Complement):
        return factor.tensor
    return cast("Tensor", factor) if is_tensor(factor) else None


def beside(factor: float, values: FloatArray) -> float:
    """A checked factor as it multiplies `values`: for NumPy's arrays, its present value."""
    if type(factor) is float:
        return factor
    tensor: Any = tensor_in(factor)
    value = cast("float", tensor if is_tensor(values) else tensor.item())
    return value if tensor is factor else 1 - value
