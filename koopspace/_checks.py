"""Argument checks. Each takes a value and the argument's name, and returns the clean value."""

import datetime
import math
import numbers
import reprlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar, cast

import attrs
import numpy as np

from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.typing import Array, FloatArray

T = TypeVar("T")
Check = Callable[[object, str], T]

EPS = float(np.finfo(np.float64).eps)
SINGLE_EPS = float(np.finfo(np.float32).eps)
ROUNDING = 30 * EPS
"""The relative error that a product or a factorisation of small matrices may leave."""


def counted(count: int, noun: str) -> str:
    """A number of things in a message: "1 atom", "2,000 atoms"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe(value: object) -> str:
    """A value as it should appear in a message: short, whatever its size."""
    return reprlib.repr(value.item() if isinstance(value, np.generic) else value)


def finite(value: object, name: str) -> float:
    """A finite real number."""
    if type(value) is float and math.isfinite(value):  # the tests below take ten times as long
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, np.timedelta64 | datetime.timedelta):
        raise InvalidTypeError(
            f"{name} must be a number of seconds, got {value!r}: convert it first"
        )
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InvalidTypeError(f"{name} must be a real number, got {describe(value)}")
    with suppress(OverflowError):  # an integer past floating point
        if math.isfinite(value):
            return float(value)
    raise InvalidValueError(f"{name} must be finite, got {describe(value)}")


def number_where(holds: Callable[[float], bool], requirement: str) -> Check[float]:
    """The check for a finite number that satisfies `holds`, described by `requirement`."""

    def check(value: object, name: str) -> float:
        number = finite(value, name)
        if not holds(number):
            raise InvalidValueError(f"{name} must be {requirement}, got {number:g}")
        return number

    return check


positive = number_where(lambda x: x > 0, "positive")
non_negative = number_where(lambda x: x >= 0, "zero or positive")
at_least_one = number_where(lambda x: x >= 1, "at least 1")
fraction = number_where(lambda x: 0 <= x <= 1, "between 0 and 1")


def count(value: object, name: str, *, minimum: int = 1) -> int:
    """An integer that is at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InvalidTypeError(f"{name} must be an integer, got {describe(value)}")
    if int(value) < minimum:
        raise InvalidValueError(f"{name} must be at least {minimum}, got {value}")
    return int(value)


def flag(value: object, name: str) -> bool:
    """True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InvalidTypeError(f"{name} must be True or False, got {describe(value)}")
    return bool(value)


def generator(value: object, name: str) -> np.random.Generator:
    """A random generator, given as one or by its seed."""
    if isinstance(value, np.random.Generator):
        return value
    return np.random.default_rng(count(value, f"{name}, unless it is a Generator,", minimum=0))


def optional(check: Check[T]) -> Check[T | None]:
    """`check`, letting None through."""
    return lambda value, name: None if value is None else check(value, name)


def instance(kind: type, example: str) -> Check[None]:
    """The check that a value is a `kind`, with `example` offered as the way out."""

    def check(value: object, name: str) -> None:
        if not isinstance(value, kind):
            raise InvalidTypeError(
                f"{name} must be of type {kind.__name__}, such as {example}; got {describe(value)}"
            )

    return check


def function(value: object, name: str) -> None:
    """Something that can be called."""
    if not callable(value):
        raise InvalidTypeError(f"{name} must be a function, got {describe(value)}")


def items(values: Iterable[T], name: str) -> tuple[T, ...]:
    """The members of a list, tuple, generator or other collection."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InvalidTypeError(f"{name} must be a list or other collection, got {describe(values)}")
    return tuple(values)


def one_of(*choices: str) -> Check[None]:
    """The check for one of these strings."""

    def validate(value: object, name: str) -> None:
        if not isinstance(value, str) or value not in choices:
            raise InvalidValueError(f"{name} must be one of {choices}, got {describe(value)}")

    return validate


def list_of(check: Check[None], what: str) -> Check[tuple[Any, ...]]:
    """The check for a list or tuple of at least one of `what`, each of which passes `check`."""

    def check_all(value: object, name: str) -> tuple[Any, ...]:
        if not isinstance(value, tuple | list) or not value:
            raise InvalidValueError(f"{name} must be a list of {what}, got {describe(value)}")
        for index, member in enumerate(value):
            check(member, f"{name}[{index}]")
        return tuple(value)

    return check_all


def checked(check: Check[object]) -> Callable[[object, "attrs.Attribute[T]", T], None]:
    """`check` as an attrs validator that also stores the clean value, if the check returns one.

    A converter could not name the field in its error, and would loosen the field's static type.
    """

    def validate(owner: object, attribute: "attrs.Attribute[T]", value: T) -> None:
        clean = check(value, attribute.alias or attribute.name)
        if clean is not None:
            object.__setattr__(owner, attribute.name, clean)

    return validate


def array(value: object, name: str, *, ndim: int | tuple[int, ...] | None = None) -> Array:
    """A fresh C-ordered array of finite doubles; real unless an imaginary part is non-zero."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InvalidValueError(f"{name} has masked entries: fill or remove them")
    try:
        given = np.asarray(value)
        if given.dtype.kind not in "biufcO" or value is None:
            raise TypeError
        clean = given.astype(complex if given.dtype.kind in "cO" else float, order="C")
    except (TypeError, ValueError, OverflowError):
        raise InvalidTypeError(
            f"{name} must be a rectangular array of numbers, got {describe(value)}"
        ) from None
    allowed = (ndim,) if isinstance(ndim, int) else ndim
    if allowed is not None and clean.ndim not in allowed:
        wanted = " or ".join(map(str, allowed))
        raise InvalidValueError(f"{name} must be {wanted}-dimensional, got shape {clean.shape}")
    if not (is_finite := np.isfinite(clean)).all():
        where = tuple(np.argwhere(~is_finite)[0].tolist())
        raise InvalidValueError(
            f"{name} must be finite, got {given[where]} at index {list(where)}: "
            "remove or replace that entry"
        )
    return real_if_exact(clean)


def largest(values: FloatArray) -> float:
    """`values.max()`, NaN included, with a quarter of its overhead."""
    return values.item(values.argmax())


def real_if_exact(values: Array) -> Array:
    """The real part of `values` if nothing else is there, and otherwise `values`."""
    return values.real.copy() if values.dtype.kind == "c" and not values.imag.any() else values


def real_array(
    value: object, name: str, *, ndim: int | tuple[int, ...] | None = None
) -> FloatArray:
    """As `array`, refusing complex numbers."""
    clean = array(value, name, ndim=ndim)
    if clean.dtype.kind == "c":
        raise InvalidValueError(f"{name} must be real, got complex entries: {describe(value)}")
    return cast("FloatArray", clean)


def square_matrix(value: object, name: str) -> Array:
    """As `array`, for a square matrix with at least one entry."""
    matrix = array(value, name, ndim=2)
    if matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise InvalidValueError(f"{name} must be square and not empty, got shape {matrix.shape}")
    return matrix


def masses(value: object, name: str, *, size: int, of: str) -> FloatArray:
    """Non-negative numbers with a positive sum, one for each of `size` things called `of`."""
    weights = real_array(value, name, ndim=1)
    if len(weights) != size:
        raise InvalidValueError(f"{name} has {len(weights)} entries for {size} {of}: give one each")
    if (weights < 0).any():
        index = int(weights.argmin())
        raise InvalidValueError(
            f"{name} must not be negative, got {weights[index]:g} at index {index}"
        )
    if weights.max(initial=0) > 1e150:
        raise InvalidValueError(f"{name} go up to {weights.max():g}: divide them by their largest")
    if size and not weights.any():
        raise InvalidValueError(f"{name} are all zero: at least one must be positive")
    return weights


def precision(*values: object) -> float:
    """The rounding unit of the least precise of these arrays, as the caller held them."""
    dtypes = (np.asarray(value).dtype for value in values)
    return max([EPS, *(float(np.finfo(dtype).eps) for dtype in dtypes if dtype.kind in "fc")])
