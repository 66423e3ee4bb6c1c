"""Norms of several costs."""

import operator
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from itertools import compress
from typing import Any, final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._arrays import Tensor, is_tensor, namespace, power
from koopspace.costs._base import GroundCost, check_costs, quotient
from koopspace.costs._expressions import Combination
from koopspace.costs._factors import Factor, beside, or_tensor, tensor_in
from koopspace.costs._laws import Law
from koopspace.typing import ArrayLike, FloatArray


@final
@frozen(init=False, repr=False)
class Maximum(Combination):
    """The largest of several costs.

    Parameters
    ----------
    *costs
        At least one cost.

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> ks.Wasserstein(ks.Maximum(ks.EigenvalueDistance(), ks.Chordal()))(a, b)
    2.0
    """

    costs: tuple[GroundCost, ...]

    def __init__(self, *costs: GroundCost) -> None:
        groups = (c.costs if isinstance(c, Maximum) else (c,) for c in check_costs(costs, "costs"))
        self.__attrs_init__(tuple(cost for group in groups for cost in group))

    def __repr__(self) -> str:
        return f"Maximum({', '.join(map(repr, self.costs))})"

    @property
    def operands(self) -> tuple[GroundCost, ...]:
        """The costs."""
        return self.costs

    def combine(self, values: Sequence[FloatArray]) -> FloatArray:
        """The elementwise maximum."""
        return reduce(namespace(values[0]).maximum, values)

    def partials(self, values: Sequence[FloatArray]) -> Sequence[FloatArray | float]:
        """One for the first cost that attains the maximum, and zero for the others."""
        winner = np.argmax(np.broadcast_arrays(*values), axis=0)
        return [np.where(winner == index, 1.0, 0.0) for index in range(len(values))]


@final
@frozen(init=False, repr=False)
class WeightedNorm(Combination):
    """(Σ weightsᵢ · costsᵢ^order)^(1/order).

    The weights default to ones and are not normalised; a cost with zero weight is never evaluated.
    An order below 1 loses the triangle inequality.

    Parameters
    ----------
    costs
        At least one cost.
    weights
        One non-negative number for each. They may be tensors, or one tensor of them all.
    order
        Positive.

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> cost = ks.WeightedNorm([ks.EigenvalueDistance(), ks.Chordal()], weights=[4, 1])
    >>> ks.Wasserstein(cost)(a, b)
    4.0
    """

    costs: tuple[GroundCost, ...]
    weights: tuple[float, ...]
    order: float

    def __init__(
        self,
        costs: Iterable[GroundCost],
        *,
        weights: ArrayLike | Tensor | Sequence[Factor] | None = None,
        order: float = 2.0,
    ) -> None:
        members = check_costs(check.items(costs, "costs"), "costs")
        given = np.ones(len(members)) if weights is None else weights
        self.__attrs_init__(members, _weights(given, len(members)), check.positive(order, "order"))

    def __repr__(self) -> str:
        return f"WeightedNorm({list(self.costs)}, weights={list(self.weights)}, order={self.order})"

    @cached_property
    def operands(self) -> tuple[GroundCost, ...]:
        """The costs whose weight is not zero."""
        return tuple(compress(self.costs, map(_may_count, self.weights)))

    @property
    def laws(self) -> Law:
        """The laws that follow from those of the operands, by Minkowski's inequality."""
        return super().laws & ~Law.TRIANGLE if self.order < 1 else super().laws

    @cached_property
    def factors(self) -> tuple[float, ...]:
        """The weights of the operands."""
        return tuple(filter(_may_count, self.weights))

    @cached_property
    def _numbers(self) -> tuple[float, ...] | None:
        """The factors if none is a tensor, which saves a twentieth of one distance's time."""
        return None if any(tensor_in(w) is not None for w in self.factors) else self.factors

    def combine(self, values: Sequence[FloatArray]) -> FloatArray:
        """The norm."""
        weights = self._numbers or map(beside, self.factors, values)
        if self.order == 1:
            total: FloatArray = reduce(operator.add, map(operator.mul, weights, values))
            return total
        # Higher powers could leave the floating-point range, so they are taken of ratios.
        if self.order > 2:
            unit = reduce(namespace(values[0]).maximum, values)
            unit = unit + (unit == 0)
            values = [each / unit for each in values]
        terms = map(operator.mul, weights, [power(each, self.order) for each in values])
        norm = power(reduce(operator.add, terms), 1 / self.order)
        return unit * norm if self.order > 2 else norm

    def partials(self, values: Sequence[FloatArray]) -> Sequence[FloatArray | float]:
        """weightsᵢ · (costsᵢ / norm)^(order − 1), taken as zero where a cost is."""
        weights = list(map(beside, self.factors, values))
        if self.order == 1:
            return weights
        norm = self.combine(values)
        ratios = (quotient(each, norm) for each in values)
        return [w * quotient(r**self.order, r) for w, r in zip(weights, ratios, strict=True)]


def _weights(given: Any, count: int) -> tuple[float, ...]:  # noqa: ANN401
    if is_tensor(given) and given.ndim == 1:
        # Unlike iterating, indexing gives views that follow an optimiser's changes in place.
        given = [given[index] for index in range(len(given))]
    if not isinstance(given, list | tuple) or all(tensor_in(w) is None for w in given):
        return tuple(check.masses(given, "weights", size=count, of="costs").tolist())
    check.masses(np.ones(len(given)), "weights", size=count, of="costs")
    return tuple(or_tensor(check.non_negative)(w, f"weights[{i}]") for i, w in enumerate(given))


def _may_count(weight: float) -> bool:
    """A tensor that is zero still has a gradient."""
    return not isinstance(weight, float) or weight > 0
