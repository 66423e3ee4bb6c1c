"""One trial as the user holds it, and the arrays and lists that it may come in."""

from collections.abc import Sequence
from typing import final

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays
from koopspace.data._clock import Clock
from koopspace.data._names import Names
from koopspace.data._series import doubles
from koopspace.errors import InvalidTypeError, InvalidValueError

NO_CLOCK = object()
"""As `times`: the rows go by position, so any index or column of times is passed over."""


@final
@frozen(eq=False)
class Source(HoldsArrays):
    """The (time, channels) values of one trial, gaps and all, and what their container says."""

    values: NDArray[np.generic]
    name: str
    labels: Names = None
    clock: Clock | None = None
    inputs: NDArray[np.generic] | None = None
    precision: float = check.EPS  # a frame's array has the widest of its columns' types


def is_plain(value: object) -> bool:
    """Whether `value` is surely no frame, so that no library for frames need be loaded."""
    return isinstance(value, np.ndarray | list | tuple | range | str | float | int | None)


def table_of(value: object, name: str) -> NDArray[np.generic]:
    """A (time, channels) array of numbers, uncopied if it is one. Masked entries are NaN."""
    values = _numbers(value, name)
    if values.ndim not in (1, 2):
        raise InvalidValueError(
            f"{name} must have shape (time, channels) or (time,), got {values.shape}"
        )
    if not values.size:
        raise InvalidValueError(f"{name} is empty, with shape {values.shape}: it needs samples")
    return values[:, None] if values.ndim == 1 else values


def _numbers(value: object, name: str) -> NDArray[np.generic]:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        value = np.where(value.mask, np.float32(np.nan), value.data)
    try:
        values = np.asarray(value)
        if values.dtype.kind == "O" and values.ndim:
            values = values.astype(complex)
            values.imag[np.isnan(values.real)] = 0  # None has become nan + nan i
        if values.dtype.kind not in "biufc":
            raise TypeError
    except (TypeError, ValueError):
        raise InvalidTypeError(
            f"{name} must be a (time, channels) array of numbers, a frame or a Recording; got "
            f"{check.describe(value)}"
        ) from None
    return values.real if values.dtype.kind == "c" and not values.imag.any() else values


def trials_of(value: object, name: str) -> Sequence[object] | None:
    """The members of an array or list if they are trials, or None if they are samples."""
    if isinstance(value, np.ndarray):
        is_ragged = value.dtype == object and value.ndim == 1 and value.size and _is_many(value[0])
        return list(value) if value.size and (value.ndim == 3 or is_ragged) else None
    if not isinstance(value, list | tuple) or not value or not all(map(_is_many, value)):
        return None
    first = value[0]
    if not all(map(is_plain, value)) or _numbers(first, f"{name}[0]").ndim > 1:
        return value
    lengths, is_nested = {len(part) for part in value}, isinstance(first, list | tuple)
    is_table, is_tall = len(lengths) == 1, len(value) >= max(lengths)
    if is_nested and is_table and is_tall:
        return None
    if (is_nested and (is_table or is_tall)) or (is_table and is_tall):
        raise InvalidValueError(
            f"{name} is a list of {len(value)} sequences of length {check.describe(lengths)}, "
            "which could be samples or trials: pass one (time, channels) array, or give each trial "
            "the shape (time, 1)"
        )
    return value


def _is_many(value: object) -> bool:
    return hasattr(value, "__len__") and bool(getattr(value, "ndim", 1))


def looks_transposed(values: NDArray[np.generic]) -> bool:
    """Whether a wide array is rough from row to row, and much smoother along each row."""
    rows, channels = values.shape
    if rows < 8 or channels < 4 * rows:
        return False
    with np.errstate(all="ignore"):
        corner = doubles(values[:64, :512])
        corner = corner / np.abs(corner).max()
        down, along = (np.mean(np.abs(np.diff(corner, axis=axis)) ** 2) for axis in (0, 1))
        return bool(down > 0.5 * corner.var(axis=0).mean() and down > 4 * along)


def starts_with_clock(source: Source, dt: float) -> bool:
    """Whether the first of several unnamed columns climbs by `dt`, or by 1, in every row."""
    values = source.values
    if source.labels or values.shape[1] < 2 or len(values) < 16 or values.dtype.kind not in "iuf":
        return False
    step = (values.item(-1, 0) - values.item(0, 0)) / (len(values) - 1)
    if not (abs(step - dt) < 1e-3 * dt or step == 1):
        return False
    return bool(np.abs(np.diff(values[:64, 0].astype(float)) - step).max() < step / 4)
