"""Norms of several costs."""

import operator
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from itertools import compress
from typing import final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace.costs._base import Combination, GroundCost, check_costs, quotient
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
        return reduce(np.maximum, values)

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
        One non-negative number for each.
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
        self, costs: Iterable[GroundCost], *, weights: ArrayLike | None = None, order: float = 2.0
    ) -> None:
        members = check_costs(check.items(costs, "costs"), "costs")
        given = np.ones(len(members)) if weights is None else weights
        self.__attrs_init__(
            members,
            tuple(check.masses(given, "weights", size=len(members), of="costs").tolist()),
            check.positive(order, "order"),
        )

    def __repr__(self) -> str:
        return f"WeightedNorm({list(self.costs)}, weights={list(self.weights)}, order={self.order})"

    @cached_property
    def operands(self) -> tuple[GroundCost, ...]:
        """The costs whose weight is not zero."""
        return tuple(compress(self.costs, self.weights))

    @property
    def laws(self) -> Law:
        """The laws that follow from those of the operands, by Minkowski's inequality."""
        return super().laws & ~Law.TRIANGLE if self.order < 1 else super().laws

    @cached_property
    def _weights(self) -> tuple[float, ...]:
        """Those of the operands."""
        return tuple(filter(None, self.weights))

    def combine(self, values: Sequence[FloatArray]) -> FloatArray:
        """The norm."""
        weights = self._weights
        if self.order == 1:
            return reduce(np.add, map(operator.mul, weights, values))
        # Higher powers could leave the floating-point range, so they are taken of ratios.
        unit = 1.0 if self.order <= 2 else reduce(np.maximum, values, np.full(1, 1e-300))
        ratios = values if self.order <= 2 else [each / unit for each in values]
        total = reduce(np.add, (w * r**self.order for w, r in zip(weights, ratios, strict=True)))
        norm: FloatArray = unit * total ** (1 / self.order)
        return norm

    def partials(self, values: Sequence[FloatArray]) -> Sequence[FloatArray | float]:
        """weightsᵢ · (costsᵢ / norm)^(order − 1), taken as zero where a cost is."""
        if self.order == 1:
            return self._weights
        norm = self.combine(values)
        ratios = (quotient(each, norm) for each in values)
        return [w * quotient(r**self.order, r) for w, r in zip(self._weights, ratios, strict=True)]
