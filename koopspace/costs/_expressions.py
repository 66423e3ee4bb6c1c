"""The expressions that the operators of a ground cost build."""

import operator
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import ClassVar, final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._arrays import namespace, power
from koopspace._checks import checked
from koopspace.costs._base import GroundCost, check_cost, check_costs, quotient
from koopspace.costs._declarations import Gap, Reads, Slopes, Symmetry
from koopspace.costs._factors import as_field, beside, or_tensor
from koopspace.costs._laws import PSEUDOMETRIC, Law, joined
from koopspace.spectra import AtomArray, AtomPairs
from koopspace.typing import BoolArray, FloatArray


def _values_of(operand: GroundCost, pairs: AtomPairs) -> FloatArray:
    """A user's cost is checked here, before the others in an expression can mask its fault."""
    return operand(pairs) if operand._needs_checking else operand.evaluate(pairs)


@frozen(repr=False)
class Combination(GroundCost):
    """A cost that is a function of other costs, and never falls as one of them rises."""

    _needs_checking: ClassVar[bool] = False

    @property
    @abstractmethod
    def operands(self) -> tuple[GroundCost, ...]:
        """The costs that this one is computed from."""

    @property
    def factors(self) -> tuple[float, ...]:
        """The numbers in `combine` that may be tensors."""
        return ()

    @abstractmethod
    def combine(self, values: Sequence[FloatArray]) -> FloatArray:
        """The cost, from the values of the operands, in their own array namespace."""

    @abstractmethod
    def partials(self, values: Sequence[FloatArray]) -> Sequence[FloatArray | float]:
        """The derivatives of `combine` in each of `values`."""

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """`combine` of the operands."""
        return self.combine([_values_of(operand, pairs) for operand in self.operands])

    @property
    def laws(self) -> Law:
        """The laws that follow from those of the operands."""
        return joined(operand.laws for operand in self.operands)

    @property
    def reads(self) -> Reads | None:
        """What any operand reads, if they all say."""
        total = Reads(0)
        for operand in self.operands:
            if (reads := operand.reads) is None:
                return None
            total |= reads
        return total

    @cached_property
    def symmetries(self) -> Symmetry:
        """Those that all operands have."""
        return reduce(operator.and_, (operand.symmetries for operand in self.operands))

    def in_domain(self, atoms: AtomArray) -> BoolArray | bool:
        """Where all operands are defined."""
        return reduce(operator.and_, (operand.in_domain(atoms) for operand in self.operands))

    def slopes(self, pairs: AtomPairs) -> Slopes | None:
        """The chain rule, if all operands have slopes."""
        partials = self.partials([_values_of(operand, pairs) for operand in self.operands])
        total: dict[Gap, FloatArray | float] = {}
        for operand, partial in zip(self.operands, partials, strict=True):
            if (slopes := operand.slopes(pairs)) is None:
                return None
            for gap, slope in slopes.items():
                total[gap] = total[gap] + partial * slope if gap in total else partial * slope
        return total


def _bracketed(cost: GroundCost, *looser: type) -> str:
    return f"({cost!r})" if isinstance(cost, looser) else repr(cost)


def _flat_terms(value: object, name: str) -> tuple[GroundCost, ...]:
    groups = (term.terms if isinstance(term, Sum) else (term,) for term in check_costs(value, name))
    return tuple(term for group in groups for term in group)


@final
@frozen(repr=False)
class Sum(Combination):
    """The value of `a + b`.

    Parameters
    ----------
    terms
        The costs to add.

    Examples
    --------
    >>> (ks.Chordal() + ks.Geodesic()).terms
    (Chordal(), Geodesic())
    """

    terms: tuple[GroundCost, ...] = field(validator=checked(_flat_terms))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms)) if self.terms[1:] else f"Sum({self.terms!r})"

    @property
    def operands(self) -> tuple[GroundCost, ...]:
        """The terms."""
        return self.terms

    def combine(self, values: Sequence[FloatArray]) -> FloatArray:
        """The sum of the terms."""
        return reduce(operator.add, values)

    def partials(self, values: Sequence[FloatArray]) -> Sequence[FloatArray | float]:
        """Ones."""
        return [1.0] * len(values)


@frozen(repr=False)
class _Transformed(Combination):
    cost: GroundCost = field(validator=checked(check_cost))

    @property
    def operands(self) -> tuple[GroundCost, ...]:
        return (self.cost,)


@final
@frozen(repr=False)
class Scaled(_Transformed):
    """The value of `factor * cost`.

    Parameters
    ----------
    cost
        Any cost.
    factor
        Zero or positive. It may be a tensor with no axes, which `spectral_loss` differentiates in.

    Examples
    --------
    >>> ks.Scaled(ks.Chordal(), 2) == 2 * ks.Chordal()
    True
    """

    factor: float = field(converter=as_field, validator=checked(or_tensor(check.non_negative)))

    def __repr__(self) -> str:
        return f"{self.factor!r} * {_bracketed(self.cost, Sum, Scaled)}"

    @property
    def factors(self) -> tuple[float, ...]:
        """The factor."""
        return (self.factor,)

    @property
    def laws(self) -> Law:
        """Those of `cost`. A zero factor leaves a pseudometric that separates nothing."""
        return self.cost.laws if self.factor else PSEUDOMETRIC

    def combine(self, values: Sequence[FloatArray]) -> FloatArray:
        """The product."""
        return beside(self.factor, values[0]) * values[0]

    def partials(self, values: Sequence[FloatArray]) -> Sequence[FloatArray | float]:
        """The factor."""
        return [beside(self.factor, values[0])]


@final
@frozen(repr=False)
class Power(_Transformed):
    """The value of `cost ** exponent`.

    Parameters
    ----------
    cost
        Any cost.
    exponent
        Positive.

    Examples
    --------
    >>> (ks.Chordal() ** 0.5).is_pseudometric, (ks.Chordal() ** 2).is_pseudometric
    (True, False)
    """

    exponent: float = field(validator=checked(check.positive))

    def __repr__(self) -> str:
        return f"{_bracketed(self.cost, Sum, Scaled, Power)} ** {self.exponent!r}"

    @property
    def laws(self) -> Law:
        """Those of `cost`, without the triangle inequality if the exponent is above 1."""
        return self.cost.laws & ~Law.TRIANGLE if self.exponent > 1 else self.cost.laws

    def combine(self, values: Sequence[FloatArray]) -> FloatArray:
        """The power."""
        return power(values[0], self.exponent)

    def partials(self, values: Sequence[FloatArray]) -> Sequence[FloatArray | float]:
        """The derivative of the power, taken as zero at zero."""
        return [self.exponent * quotient(self.combine(values), values[0])]


@final
@frozen(repr=False)
class Capped(_Transformed):
    """The value of `cost.capped(limit)`. It keeps every law of `cost`.

    Parameters
    ----------
    cost
        Any cost.
    limit
        Positive, in the units of `cost`.

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> ks.Wasserstein(ks.EigenvalueDistance().capped(1.5))(a, b)
    1.5
    """

    limit: float = field(validator=checked(check.positive))

    def __repr__(self) -> str:
        return f"{_bracketed(self.cost, Sum, Scaled, Power)}.capped({self.limit!r})"

    def combine(self, values: Sequence[FloatArray]) -> FloatArray:
        """The smaller of the cost and the limit."""
        return namespace(values[0]).minimum(values[0], self.limit)

    def partials(self, values: Sequence[FloatArray]) -> Sequence[FloatArray | float]:
        """One up to the limit, and zero past it."""
        return [np.where(values[0] <= self.limit, 1.0, 0.0)]
