"""From time stamps of any kind to seconds, with calendar steps at their mean length."""

import datetime
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from koopspace import _checks as check
from koopspace.errors import InvalidTypeError
from koopspace.typing import FloatArray

if TYPE_CHECKING:
    import pandas as pd

_HOUR, DAY = 3600.0, 86_400.0
MONTH, BUSINESS_DAY = 365.25 / 12 * DAY, 7 / 5 * DAY
# Dates follow this month over the centuries. Weekends and unequal months keep them this near to it.
_GREGORIAN_MONTH, _NEAR_MONTH = 365.2425 / 12 * DAY, 6 * DAY


def stamps_of(value: object, name: str) -> NDArray[np.generic]:
    """A list, array, index or column of times as NumPy numbers, dates or durations."""
    if hasattr(value, "inferred_type") or hasattr(value, "iloc"):
        value = _from_pandas(value)
    stamps = np.asarray(value)
    if stamps.dtype.kind == "O" and stamps.ndim == 1 and len(stamps):
        stamps = _from_objects(stamps)
    if stamps.dtype.kind not in "Mmfiu" or stamps.ndim != 1:
        raise InvalidTypeError(
            f"{name} must be one number of seconds, date or duration for each sample, got "
            f"{check.describe(value)}: parse any text first"
        )
    return stamps


def _from_pandas(value: object) -> object:
    import pandas as pd

    index = pd.Index(cast("pd.Index[float]", value))
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    return index.tz_convert(None) if isinstance(index, pd.DatetimeIndex) and index.tz else index


def _from_objects(stamps: NDArray[np.generic]) -> NDArray[np.generic]:
    """Python's dates and durations, and the dates of a climate model's calendar."""
    members = stamps.tolist()
    try:
        if isinstance(members[0], datetime.timedelta) or hasattr(members[0], "year"):
            aware = getattr(members[0], "tzinfo", None) is not None
            members = [m.astimezone(datetime.UTC) for m in members] if aware else members
            return np.array([member - members[0] for member in members], "m8[us]")
        return np.array(members)
    except (TypeError, ValueError, AttributeError):
        return stamps


def seconds_of(stamps: NDArray[np.generic]) -> FloatArray:
    """The seconds since the first stamp. A missing stamp is NaN."""
    if stamps.dtype.kind in "iu":
        whole = stamps.astype(np.int64)
        return np.asarray(whole - whole[0], np.float64)
    if stamps.dtype.kind == "f":
        numbers = stamps.astype(np.float64)
        return np.asarray(numbers - np.nan_to_num(numbers[0]))
    # Nanoseconds overflow beyond 292 years, so whole seconds are subtracted by themselves.
    coarse, second = stamps.astype(f"{stamps.dtype.kind}8[s]"), np.timedelta64(1, "s")
    fraction = (stamps - coarse) / second
    return _on_calendar(np.asarray((coarse - coarse[0]) / second + (fraction - fraction[0])))


def _on_calendar(seconds: FloatArray) -> FloatArray:
    """Months, days across a clock change and business days, each as steps of one length."""
    steps = np.diff(seconds)
    if len(steps) < 2 or not steps.min() >= DAY - _HOUR or not np.ptp(steps):
        return seconds
    months = np.round(seconds / _GREGORIAN_MONTH)
    if np.abs(seconds - months * _GREGORIAN_MONTH).max() <= _NEAR_MONTH and np.diff(months).all():
        return months * MONTH
    days = np.round(seconds / DAY)
    if np.abs(seconds - days * DAY).max() > _HOUR:
        return seconds
    weeks, weekdays = np.divmod(days.astype(np.intp), 7)
    is_used = np.bincount(weekdays, minlength=7) > 0
    has_weekend = is_used.sum() == 5 and (~is_used & ~np.roll(is_used, 1)).any()
    if has_weekend and weeks[-1] >= 2:
        return np.asarray((5 * weeks + np.cumsum(is_used)[weekdays] - 1) * BUSINESS_DAY)
    return days * DAY
