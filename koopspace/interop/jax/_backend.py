"""JAX behind the loss."""

from collections.abc import Sequence
from typing import Any, NoReturn, final

import jax
import jax.numpy as jnp
import numpy as np

from koopspace.errors import InvalidValueError
from koopspace.interop._differentiable._backend import (
    NO_SECOND_DERIVATIVE,
    AnyArray,
    Backend,
    HostArray,
    HostFunction,
    Shape,
)


@final
class _JaxBackend(Backend):
    name = "jax"

    def __init__(self) -> None:
        self.xp = jnp
        self.real_dtype, self.complex_dtype = jnp.result_type(float), jnp.result_type(complex)

    def asarray(self, value: object, dtype: Any) -> AnyArray:  # noqa: ANN401
        return jnp.asarray(value, dtype)

    def constant(self, tensor: AnyArray) -> AnyArray:
        return jax.lax.stop_gradient(tensor)

    def first_order(self, tensor: AnyArray) -> AnyArray:
        return _first_order(tensor)

    def call(
        self, function: HostFunction, tensors: Sequence[AnyArray], results: list[tuple[Shape, Any]]
    ) -> Sequence[AnyArray]:
        def on_arrays(*arrays: AnyArray) -> list[HostArray]:
            found = zip(function(*map(np.asarray, arrays)), results, strict=True)
            return [np.asarray(array, dtype) for array, (_, dtype) in found]

        constants = [jax.lax.stop_gradient(tensor) for tensor in tensors]
        if not any(isinstance(tensor, jax.core.Tracer) for tensor in constants):
            return list(map(jnp.asarray, on_arrays(*constants)))  # so errors keep their types
        shapes = [jax.ShapeDtypeStruct(*result) for result in results]  # type: ignore[no-untyped-call]
        found: Sequence[AnyArray] = jax.pure_callback(
            on_arrays, shapes, *constants, vmap_method="broadcast_all"
        )
        return found


def backend(tensor: jax.Array) -> Backend:
    """The back end at JAX's present precision. Its constants follow `tensor` to any device."""
    return _JaxBackend()


@jax.custom_jvp
def _first_order(array: jax.Array) -> jax.Array:
    """The identity, whose slope is a 1 that cannot be differentiated."""
    return array


@_first_order.defjvp
def _slope(arrays: Sequence[jax.Array], changes: Sequence[jax.Array]) -> tuple[AnyArray, AnyArray]:
    return arrays[0], changes[0] * _ones(arrays[0])


@jax.custom_jvp
def _ones(array: jax.Array) -> jax.Array:
    return jnp.ones_like(array)


@_ones.defjvp
def _refuse(arrays: object, changes: object) -> NoReturn:
    raise InvalidValueError(NO_SECOND_DERIVATIVE)
