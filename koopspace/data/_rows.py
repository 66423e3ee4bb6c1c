"""The check at the door of every kernel and pointwise feature map."""

from typing import cast

import numpy as np

from koopspace import _checks as check
from koopspace.errors import InvalidValueError
from koopspace.typing import Array, ArrayLike, FloatArray


def as_rows(value: ArrayLike, name: str, *, reader: tuple[object, int] | None = None) -> Array:
    """`value` as finite (points, channels) doubles. It may be the caller's array: do not write.

    `reader` is a map and the number of channels that it takes.
    """
    # A kernel sees the same large array once for each strip, so a clean one is not copied.
    is_plain = type(value) is np.ndarray and value.dtype == float and value.ndim == 2
    rows = cast("Array", value)
    if not (is_plain and np.isfinite(rows).all()):
        rows = check.array(value, name, ndim=(1, 2))
        rows = rows[:, None] if rows.ndim == 1 else rows
    if reader is not None and rows.shape[1] != reader[1]:
        raise InvalidValueError(
            f"{reader[0]!r} takes {reader[1]} channels, but {name} has {rows.shape[1]}: put time "
            "along the first axis, and learn a map that follows another with after="
        )
    return rows


def real_rows(
    value: ArrayLike, name: str, *, reader: tuple[object, int] | None = None
) -> FloatArray:
    """As `as_rows`, refusing complex numbers."""
    rows = as_rows(value, name, reader=reader)
    if rows.dtype.kind == "c":
        raise InvalidValueError(
            f"{name} must be real, got complex entries: make real and imaginary parts two channels"
        )
    return cast("FloatArray", rows)
