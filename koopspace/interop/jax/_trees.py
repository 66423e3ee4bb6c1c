"""`TensorOperator` as a pytree, so that it can be an argument of `jit` and `vmap`."""

from collections.abc import Sequence
from typing import Any

import jax

from koopspace.interop._differentiable._backend import AnyArray
from koopspace.interop._differentiable._systems import TensorOperator

__all__ = ["TensorOperator"]


def _flatten(operator: TensorOperator[jax.Array]) -> tuple[tuple[AnyArray, ...], tuple[Any, ...]]:
    # A step that is a plain number is no leaf, so that `vmap` finds a batch axis on every leaf.
    steps = (None, operator.dt) if isinstance(operator.dt, float) else (operator.dt, None)
    fixed = steps[1], operator.is_generator, operator.space, operator.precision, operator.min_gap
    return (operator.core, operator.factors, steps[0]), fixed


def _unflatten(fixed: tuple[Any, ...], leaves: Sequence[AnyArray]) -> TensorOperator[jax.Array]:
    core, factors, steps = leaves
    return TensorOperator(core, factors, fixed[0] or steps, *fixed[1:])


jax.tree_util.register_pytree_node(TensorOperator, _flatten, _unflatten)
