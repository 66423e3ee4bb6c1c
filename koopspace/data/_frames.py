"""Data frames and their columns: pandas, polars, Arrow and whatever else narwhals reads."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from koopspace import _checks as check
from koopspace.data._clock import Clock
from koopspace.data._names import Names, is_numbering, names_of, positions_of
from koopspace.data._source import NO_CLOCK, Source, table_of
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.typing import FloatArray

if TYPE_CHECKING:
    import narwhals.stable.v2 as nw
    import pandas as pd

TIME_NAME = re.compile(
    r"(t|time|times|time_?stamps?|date|date_?time|seconds|secs?|elapsed|year|age)([ _(\[].*)?", re.I
)
# A capital T is more often a temperature.
_IN_SECONDS = re.compile(r"(t|(?i:times?|time_?stamps?))([ _(\[]+(s|sec|seconds)[)\]]?)?|seconds")
# A column that climbs evenly over this many rows counts them, whatever it is called.
_SHORTEST_RAMP = 16
# A clock may skip rows or start again, so only this share of its steps need be in line.
_MOSTLY = 0.75


def read_frame(
    value: object, name: str, *, times: object, channels: Names, inputs: Names
) -> Source | None:
    """The source of a frame or column, or None for anything else.

    `times` is the name of the clock's column, None to look for one, or else is read by the caller.
    """
    if (opened := _opened(value, name)) is None:
        return None
    frame, labels = opened
    columns = dict(zip(labels or frame.columns, frame.columns, strict=True))
    if labels is None:
        channels = None  # they name the channels, and select none

    owner = f"the columns of {name}"

    def find(wanted: Sequence[str], argument: str) -> list[str]:
        own = frame.columns
        return [own[index] for index in positions_of(wanted, labels, argument, owner)]

    clock = index_clock(getattr(value, "index", None), name) if times is None else None
    spoken_for = {*(inputs or ()), *(channels or ())}
    is_read = times is not NO_CLOCK
    if labels is not None and not isinstance(times, str):
        others = {c: frame.get_column(columns[c]) for c in labels if c not in spoken_for}
        is_strict = is_read and channels is None and len(labels) > 1
        found = _time_column(others, name, clock, is_strict=is_strict)
        spoken_for.update([found] if found else [])
        times = found if times is None else times
    if isinstance(times, str):
        if (column := frame.get_column(*find([times], "times"))).is_null().any():
            frame = _without_empty_rows(frame)
            column = frame.get_column(column.name)
        stamps = column.to_numpy() if column.dtype.is_temporal() else column.to_native()
        clock = Clock.read(stamps, f"the column {times!r} of {name}")
        spoken_for.add(times)
    kept = channels or tuple(label for label in columns if label not in spoken_for)
    chosen = frame if kept == tuple(columns) else frame.select(find(kept, "channels"))
    forcing = _array(frame.select(find(inputs, "inputs")), inputs, name) if inputs else None
    precision = check.SINGLE_EPS if "Float32" in map(str, chosen.schema.dtypes()) else check.EPS
    if hasattr(value, "iloc"):  # narwhals has no name for complex or half precision
        kinds = set(np.ravel(chosen.to_native().dtypes))
        narrow = (np.empty(0, kind) for kind in kinds if isinstance(kind, np.dtype))
        precision = max(precision, check.precision(*narrow))
    return Source(_array(chosen, kept, name), name, labels and kept, clock, forcing, precision)


def index_clock(index: object, name: str) -> Clock | None:
    """The clock of a pandas index. Floats are seconds; integers number rows, and only show gaps."""
    if not hasattr(index, "inferred_type"):
        return None
    labels = cast("pd.Index[float]", index)
    if labels.nlevels > 1:
        raise InvalidValueError(
            f"{name} has a MultiIndex: pass a list of trials, each with one time index"
        )
    kind = labels.inferred_type
    is_time = labels.dtype.kind in "Mmfiu" or kind in {"date", "datetime", "timedelta", "period"}
    if not (is_time or hasattr(labels, "calendar")):
        return None
    return Clock.read(labels, f"the index of {name}", numbers_rows=True)


def _opened(value: object, name: str) -> "tuple[nw.DataFrame[Any], Names] | None":
    """The frame, and the names of its columns. A lone column has none."""
    import narwhals.stable.v2 as nw

    labels: Names = None
    if hasattr(value, "iloc") and hasattr(value, "columns"):
        # narwhals needs distinct strings, and pandas allows any labels.
        given = cast("pd.DataFrame", value)
        labels = names_of(given.columns)
        value = given.set_axis(list(labels or map(str, range(given.shape[1]))), axis=1)
        return nw.from_native(value, eager_only=True), labels
    opened = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(opened, nw.LazyFrame):
        raise InvalidTypeError(f"{name} is a lazy frame: collect it first")
    if isinstance(opened, nw.Series):
        return opened.alias("0").to_frame(), None
    return (opened, names_of(opened.columns)) if isinstance(opened, nw.DataFrame) else None


def _without_empty_rows(frame: "nw.DataFrame[Any]") -> "nw.DataFrame[Any]":
    """Spreadsheets leave rows that hold nothing, not even a time."""
    import narwhals.stable.v2 as nw

    return frame.filter(~nw.all_horizontal(nw.all().is_null(), ignore_nulls=False))


def _time_column(
    columns: "dict[str, nw.Series[Any]]", name: str, index: Clock | None, *, is_strict: bool
) -> str | None:
    """The column that is surely the clock. If `is_strict`, one that may be a clock is refused."""
    dated = [label for label, column in columns.items() if _holds_dates(column)]
    suspects = dated or [
        label
        for label, column in columns.items()
        if (is_strict or TIME_NAME.fullmatch(label))
        and column.dtype.is_numeric()
        and counts_time(label, column.to_numpy().astype(np.float64, copy=False))
    ]
    if not suspects or is_numbering(tuple(columns)):
        return None
    label, is_free = suspects[0], index is None or not index.has_unit
    in_seconds = _IN_SECONDS.fullmatch(label) and columns[label].dtype.is_float()
    if len(suspects) == 1 and is_free and (dated or in_seconds):
        return label
    if not is_strict:
        return None
    raise InvalidValueError(
        f"the column {label!r} of {name} looks like a clock, and would be fitted as a channel: "
        f"drop it, name it as Recording(frame, times={label!r}) if it holds dates or seconds, "
        "or list the channels as Recording(frame, channels=[...])"
    )


def _holds_dates(column: "nw.Series[Any]") -> bool:
    if column.dtype.is_numeric() or not len(column):
        return False
    # pandas holds periods and Python's dates as objects.
    return column.dtype.is_temporal() or hasattr(column.item(0), "year")


def counts_time(label: str, numbers: FloatArray) -> bool:
    """Whether a column runs one way under a name for time, or climbs evenly under any name."""
    if len(numbers) < 2:
        return bool(_IN_SECONDS.fullmatch(label))
    with np.errstate(all="ignore"):
        if TIME_NAME.fullmatch(label):
            steps = np.diff(numbers)
            rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
            return bool(max(rises, falls) > _MOSTLY * (rises + falls))
        # The first few rows clear nearly every channel.
        if len(numbers) < _SHORTEST_RAMP or not (np.diff(numbers[:_SHORTEST_RAMP]) > 0).all():
            return False
        step = np.median(steps := np.diff(numbers))
        return bool(steps.min() > 0 and np.mean(np.abs(steps - step) < 1e-6 * step) > _MOSTLY)


def _array(frame: "nw.DataFrame[Any]", labels: Sequence[str], name: str) -> NDArray[np.generic]:
    """The numbers of a frame, with NaN for whatever is missing."""
    values = frame.to_numpy() if labels else np.empty((len(frame), 0))
    if values.dtype.kind in "biufc":
        return table_of(values, name)
    parts = []
    for label, column in zip(labels, frame.iter_columns(), strict=True):
        is_text = column.dtype.is_temporal() or str(column.dtype) in ("String", "Categorical")
        entries = np.where(column.is_null().to_numpy(), np.nan, column.to_numpy().astype(object))
        try:
            parts.append(table_of(None if is_text else entries, name))
        except InvalidTypeError:
            raise InvalidTypeError(
                f"the column {label!r} of {name} holds {column.dtype}, not numbers"
                f"{_first_word(entries)}: drop it, or list the channels as "
                "Recording(frame, channels=[...]). Parse it first if it is the time"
            ) from None
    return np.hstack(parts)


def _first_word(entries: NDArray[np.generic]) -> str:
    """Where a column first holds text that is no number, for an error."""
    for row, entry in enumerate(entries.tolist()):
        try:
            float(entry if isinstance(entry, str) else 0)
        except ValueError:
            return f", such as {check.describe(entry)} in row {row}"
    return ""
