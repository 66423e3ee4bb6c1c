"""The ground cost: what every cost declares, and the checks on its results."""

import numbers
from abc import ABC, abstractmethod
from typing import ClassVar, Final, final

import numpy as np

from koopspace import _checks as check
from koopspace._arrays import is_tensor
from koopspace.costs._declarations import (
    NEEDS_ONE_SPACE,
    NO_SYMMETRY,
    Reads,
    Slopes,
    Symmetry,
    observed_reads,
)
from koopspace.costs._factors import Factor, or_tensor
from koopspace.costs._laws import ALL_LAWS, NO_LAWS, PSEUDOMETRIC, Law
from koopspace.errors import InvalidCostError, SpaceMismatchError
from koopspace.spectra import AtomArray, AtomPairs, Atoms, SpectralMeasure
from koopspace.typing import BoolArray, FloatArray

# Above this, the sums inside a transport solver could overflow.
_LARGEST = 1e300


class GroundCost(ABC):
    """The cost of moving unit mass from one spectral atom to another: a distance, never squared.

    A custom cost writes `evaluate`, and overrides `laws` to claim what it guarantees. Costs combine
    with `+`, `sum`, `c *`, `/ c`, `**`, `capped`, `Maximum` and `WeightedNorm`. A formula that is
    meant for some atoms only says which in `in_domain`.

    `reads`, `symmetries` and `slopes` are optional. They make bulk distances and barycenters faster
    or more precise, and `check_ground_cost` tests them. They describe one formula, so a subclass
    that writes `evaluate` inherits none of them.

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
            for name in {"reads", "symmetries", "slopes"} - own:
                setattr(cls, name, vars(GroundCost)[name])

    @abstractmethod
    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The cost of each pair, by pure, elementwise functions of NumPy or of `pairs.xp`."""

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

    def slopes(self, pairs: AtomPairs) -> Slopes | None:
        """The derivatives of `evaluate` in each `Gap`, or None to have it differenced.

        They are asked for only where the cost has the symmetries `SHIFT` and `REFLECTION`, at
        positive gaps. The cost must be smooth there, but for a cap or a `Maximum`.
        """
        return None

    def in_domain(self, atoms: AtomArray) -> BoolArray | bool:
        """Which of `atoms` the formula is meant for, as in `atoms.decay_rate > 0`; by default all.

        Any other raises `InvalidCostError`, and `check_ground_cost` leaves it out.
        """
        return True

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
        """`evaluate`, checked and broadcast to `pairs.shape`. A loss checks tensors itself."""
        if self._needs_checking:  # a formula can be finite and meaningless outside its domain
            self._require_domain(pairs)
        values, shape = self.evaluate(pairs), pairs.shape
        if type(values) is not np.ndarray:
            if is_tensor(pairs.source.eigenvalue):
                return values
            values = np.asarray(values)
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
        from koopspace.costs._expressions import Capped  # which imports this module

        return Capped(self, limit)

    def __add__(self, other: "GroundCost") -> "GroundCost":
        from koopspace.costs._expressions import Sum

        return Sum((self, other)) if isinstance(other, GroundCost) else NotImplemented

    def __radd__(self, zero: int) -> "GroundCost":
        """The cost itself when added to 0, which is where `sum` starts."""
        return self if isinstance(zero, int) and zero == 0 else NotImplemented

    def __truediv__(self, divisor: Factor) -> "GroundCost":
        if not (isinstance(divisor, numbers.Real) or is_tensor(divisor)):
            return NotImplemented
        return self * (1 / or_tensor(check.positive)(divisor, "the divisor"))

    def __mul__(self, factor: Factor) -> "GroundCost":
        from koopspace.costs._expressions import Scaled

        if not (isinstance(factor, numbers.Real) or is_tensor(factor)):
            return NotImplemented
        return Scaled(self, factor)

    def __rmul__(self, factor: Factor) -> "GroundCost":
        return self.__mul__(factor)

    def __pow__(self, exponent: float) -> "GroundCost":
        from koopspace.costs._expressions import Power

        if not isinstance(exponent, numbers.Real):
            return NotImplemented
        return Power(self, exponent)

    def _require_domain(self, pairs: AtomPairs) -> None:
        for side in () if is_tensor(pairs.source.eigenvalue) else (pairs.source, pairs.target):
            if (inside := self.in_domain(side)) is not True and not np.all(inside):
                outside = side.eigenvalue[~np.broadcast_to(inside, side.eigenvalue.shape)]
                raise InvalidCostError(
                    f"cost {self!r} is not defined for the atom with eigenvalue {outside[0]:.6g}: "
                    "leave such modes out with spectrum().select(...), or use another cost"
                )

    def _conformed(self, values: FloatArray, shape: tuple[int, ...]) -> FloatArray:
        try:
            return np.broadcast_to(values.astype(np.float64, casting="same_kind"), shape)
        except (TypeError, ValueError):
            raise InvalidCostError(
                f"cost {self!r} returned {values.dtype} of shape {values.shape} for pairs of shape "
                f"{shape}: return real numbers, from elementwise operations only"
            ) from None


check_cost: Final[check.Check[None]] = check.instance(GroundCost, "Chordal()")
check_costs: Final[check.Check[tuple[GroundCost, ...]]] = check.list_of(check_cost, "costs")


def quotient(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """The quotient, or zero where the denominator is: a subgradient at the tip of a cone."""
    return np.asarray(numerator / np.where(denominator == 0, np.inf, denominator))
