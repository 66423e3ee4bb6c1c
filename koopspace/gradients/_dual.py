"""Forward-mode derivatives through the NumPy calls that the built-in costs make.

A cost's own `evaluate` then yields its exact slopes, and no formula is written twice.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, final

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

_Values: TypeAlias = NDArray[Any]


def _ratio(numerator: _Values, denominator: _Values) -> _Values:
    """The quotient, or zero at the tip of a cone, where zero is a subgradient."""
    return np.asarray(numerator / np.where(denominator == 0, np.inf, denominator))


# For each ufunc, its partial derivatives from its result z and its arguments.
_PARTIALS: dict[np.ufunc, Callable[..., tuple[Any, ...]]] = {
    np.add: lambda z, x, y: (1, 1),
    np.subtract: lambda z, x, y: (1, -1),
    np.negative: lambda z, x: (-1,),
    np.multiply: lambda z, x, y: (y, x),
    np.divide: lambda z, x, y: (1 / y, -z / y),
    np.power: lambda z, x, y: (y * _ratio(z, x), None),
    np.square: lambda z, x: (2 * x,),
    np.sqrt: lambda z, x: (_ratio(np.asarray(0.5), z),),
    np.absolute: lambda z, x: (_ratio(np.conj(x), z),),
    np.hypot: lambda z, x, y: (_ratio(x, z), _ratio(y, z)),
    np.log1p: lambda z, x: (1 / (1 + x),),
    np.arctan2: lambda z, y, x: (x / (x * x + y * y), -y / (x * x + y * y)),
    np.maximum: lambda z, x, y: (x >= y, x < y),
    np.minimum: lambda z, x, y: (x <= y, x > y),
}


@final
class Dual(NDArrayOperatorsMixin):
    """An array `value`, with derivatives along a few directions on the first axis of `slopes`."""

    __slots__ = ("slopes", "value")

    def __init__(self, value: _Values, slopes: _Values) -> None:
        self.value: _Values = value
        self.slopes: _Values = slopes

    @property
    def real(self) -> "Dual":
        return Dual(self.value.real, self.slopes.real)

    @property
    def imag(self) -> "Dual":
        return Dual(self.value.imag, self.slopes.imag)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object) -> "Dual":
        values: list[Any] = [x.value if isinstance(x, Dual) else x for x in inputs]
        result = ufunc(*values)
        slopes = None
        for x, partial in zip(inputs, _PARTIALS[ufunc](result, *values), strict=True):
            if isinstance(x, Dual):
                slopes = partial * x.slopes if slopes is None else slopes + partial * x.slopes
        assert slopes is not None
        return Dual(result, slopes.real if ufunc is np.absolute else slopes)
