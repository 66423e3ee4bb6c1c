"""The ground cost, and the expressions that its operators build."""

import numbers
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import ClassVar, Final, final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked
from koopspace.costs._declarations import (
    NEEDS_ONE_SPACE,
    NO_SYMMETRY,
    Gap,
    Reads,
    Slopes,
    Symmetry,
    observed_reads,
)
from koopspace.costs._laws import ALL_LAWS, NO_LAWS, PSEUDOMETRIC, Law, joined
from koopspace.errors import InvalidCostError, InvalidValueError, SpaceMismatchError
from koopspace.spectra import AtomPairs, Atoms, SpectralMeasure
from koopspace.typing import FloatArray

# Above this, the sums inside a transport solver could overflow.
_LARGEST = 1e300


class GroundCost(ABC):
    """The cost of moving unit mass from one spectral atom to another: a distance, never squared.

    A custom cost writes `evaluate`, and overrides `laws` to claim what it guarantees. Costs combine
    with `+`, `sum`, `c *`, `/ c`, `**`, `capped`, `Maximum` and `WeightedNorm`.

    `reads`, `symmetries`, `is_monotone` and `slopes` are optional. They make bulk distances,
    searches and barycenters faster or more precise, and `check_ground_cost` tests them. They
    describe one formula, so a subclass that writes `evaluate` inherits none of them.

    Examples
    --------
    >>> class FrequencyGap(ks.GroundCost):
    ...     def evaluate(self, pairs):
    ...         return np.abs(pairs.source.frequency - pairs.target.frequency)
    >>> a, b = (ks.Operator.from_ode([[2j * np.pi * hertz]], dt=0.1) for hertz in (1, 3))
    >>> ks.Wasserstein(FrequencyGap())(a, b)
    2.0
    """

    __slots__ = ()
    __array_ufunc__: None = None

    # Only a formula that is not ours can return a wrong type or a negative number.
    _needs_checking: ClassVar[bool] = True

    def __init_subclass__(cls, **options: object) -> None:
        """Take back from a user's class what its built-in or other bases said of their formulas."""
        super().__init_subclass__(**options)
        if cls.__module__.startswith("koopspace."):
            return
        cls._needs_checking = True
        if "evaluate" in vars(cls):
            own = {*vars(cls), *cls.__annotations__}
            for name in {"reads", "symmetries", "is_monotone", "slopes"} - own:
                setattr(cls, name, vars(GroundCost)[name])

    @abstractmethod
    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The cost of each pair, by pure, elementwise NumPy operations on `pairs`."""

    @property
    def laws(self) -> Law:
        """What the cost guarantees. `koopspace.testing.check_ground_cost` tests the claim."""
        return NO_LAWS

    @property
    def is_pseudometric(self) -> bool:
        """Whether the cost claims symmetry, a zero diagonal and the triangle inequality."""
        return PSEUDOMETRIC in self.laws

    @property
    def is_metric(self) -> bool:
        """Whether it also claims to tell any two atoms apart."""
        return self.laws == ALL_LAWS

    @property
    def reads(self) -> Reads | None:
        """What `evaluate` depends on. With None, it is run once and watched where that matters."""
        return None

    @property
    def symmetries(self) -> Symmetry:
        """What leaves the cost unchanged. By default, conjugation is tested on each tile."""
        return NO_SYMMETRY

    @property
    def is_monotone(self) -> bool:
        """Whether the cost is least where the two shapes are equal, which bounds a search."""
        return False

    def slopes(self, pairs: AtomPairs) -> Slopes | None:
        """The derivatives of `evaluate` in each `Gap`, or None to have it differenced.

        They are asked for only where the cost has the symmetries `SHIFT` and `REFLECTION`, at
        positive gaps. The cost must be smooth there, but for a cap or a `Maximum`.
        """
        return None

    @final
    def reads_from(self, atoms: Atoms) -> Reads:
        """`reads`, or if that is None, what `evaluate` is seen to read from these `atoms`."""
        return observed_reads(self, atoms) if (declared := self.reads) is None else declared

    @final
    def atom_pairs(self, source: SpectralMeasure, target: SpectralMeasure) -> AtomPairs:
        """`AtomPairs.between`, across spaces too unless the cost reads what needs them to agree."""
        try:
            return AtomPairs.between(source, target)
        except SpaceMismatchError:
            if self.reads_from(source.table) & NEEDS_ONE_SPACE:
                raise
        return AtomPairs.between(source, target, across_spaces=True)

    @final
    def __call__(self, pairs: AtomPairs) -> FloatArray:
        """`evaluate`, checked and broadcast to `pairs.shape`."""
        values, shape = np.asarray(self.evaluate(pairs)), pairs.shape
        if values.shape != shape or values.dtype != np.float64:
            values = self._conformed(values, shape)
        if not (
            check.largest(values) < _LARGEST and (not self._needs_checking or values.min() >= 0)
        ):
            at = tuple(np.argwhere(~((values < _LARGEST) & (values >= 0)))[0])
            source, target = np.broadcast_arrays(pairs.source.eigenvalue, pairs.target.eigenvalue)
            raise InvalidCostError(
                f"cost {self!r} returned {values[at]} between the atoms with eigenvalues "
                f"{source[at]:.6g} and {target[at]:.6g}: a cost must be finite and not negative"
            )
        return values

    @final
    def matrix(self, source: SpectralMeasure, target: SpectralMeasure) -> FloatArray:
        """The cost from each atom of `source`, down the rows, to each atom of `target`."""
        return self(self.atom_pairs(source, target)).copy()

    def capped(self, limit: float) -> "GroundCost":
        """min(cost, limit), so that no single stray mode dominates a distance."""
        return Capped(self, limit)

    def __add__(self, other: "GroundCost") -> "GroundCost":
        return Sum((self, other)) if isinstance(other, GroundCost) else NotImplemented

    def __radd__(self, zero: int) -> "GroundCost":
        """The cost itself when added to 0, which is where `sum` starts."""
        return self if isinstance(zero, int) and zero == 0 else NotImplemented

    def __truediv__(self, divisor: float) -> "GroundCost":
        if not isinstance(divisor, numbers.Real):
            return NotImplemented
        return Scaled(self, 1 / check.positive(divisor, "the divisor"))

    def __mul__(self, factor: float) -> "GroundCost":
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        return Scaled(self, factor)

    def __rmul__(self, factor: float) -> "GroundCost":
        return self.__mul__(factor)

    def __pow__(self, exponent: float) -> "GroundCost":
        if not isinstance(exponent, numbers.Real):
            return NotImplemented
        return Power(self, exponent)

    def _conformed(self, values: FloatArray, shape: tuple[int, ...]) -> FloatArray:
        try:
            return np.broadcast_to(values.astype(np.float64, casting="same_kind"), shape)
        except (TypeError, ValueError):
            raise InvalidCostError(
                f"cost {self!r} returned {values.dtype} of shape {values.shape} for pairs of shape "
                f"{shape}: return real numbers, from elementwise operations only"
            ) from None


check_cost: Final[check.Check[None]] = check.instance(GroundCost, "Chordal()")


def check_costs(value: object, name: str) -> tuple[GroundCost, ...]:
    """At least one cost."""
    if not isinstance(value, tuple | list) or not value:
        raise InvalidValueError(f"{name} must be a list of costs, got {check.describe(value)}")
    for index, cost in enumerate(value):
        check_cost(cost, f"{name}[{index}]")
    return tuple(value)


def quotient(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """The quotient, or zero where the denominator is: a subgradient at the tip of a cone."""
    return np.asarray(numerator / np.where(denominator == 0, np.inf, denominator))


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

    @abstractmethod
    def combine(self, values: Sequence[FloatArray]) -> FloatArray:
        """The cost, from the values of the operands."""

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

    @cached_property
    def is_monotone(self) -> bool:
        """Whether all operands are."""
        return all(operand.is_monotone for operand in self.operands)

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
        return reduce(np.add, values)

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
        Zero or positive.

    Examples
    --------
    >>> ks.Scaled(ks.Chordal(), 2) == 2 * ks.Chordal()
    True
    """

    factor: float = field(validator=checked(check.non_negative))

    def __repr__(self) -> str:
        return f"{self.factor!r} * {_bracketed(self.cost, Sum, Scaled)}"

    @property
    def laws(self) -> Law:
        """Those of `cost`. A zero factor leaves a pseudometric that separates nothing."""
        return self.cost.laws if self.factor else PSEUDOMETRIC

    def combine(self, values: Sequence[FloatArray]) -> FloatArray:
        """The product."""
        return self.factor * values[0]

    def partials(self, values: Sequence[FloatArray]) -> Sequence[FloatArray | float]:
        """The factor."""
        return [self.factor]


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
        return values[0] ** self.exponent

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
        return np.minimum(values[0], self.limit)

    def partials(self, values: Sequence[FloatArray]) -> Sequence[FloatArray | float]:
        """One up to the limit, and zero past it."""
        return [np.where(values[0] <= self.limit, 1.0, 0.0)]
