"""A recording that arrives in chunks, which become rows of one even grid."""

import math
from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from koopspace import _checks as check
from koopspace.data._calendar import BUSINESS_DAY, seconds_of, stamps_of
from koopspace.data._clock import Clock
from koopspace.data._frames import counts_time, index_clock
from koopspace.data._names import Names, channel_order
from koopspace.data._recording import Recording
from koopspace.data._source import NO_CLOCK
from koopspace.data._trial import read_source
from koopspace.data._xarray import is_xarray
from koopspace.errors import InvalidTypeError, InvalidValueError, SizeLimitError
from koopspace.typing import Array, IntArray

# A chunk of fewer rows may be mostly gaps, and so cannot tell its own step.
_TELLS_STEP = 16
# How far from `dt` a single step may be, and the most numbers that stand in for skipped rows.
_JITTER, _MAX_SKIPPED = 0.25, 2**25


class Stream(NamedTuple):
    """What the chunks so far have settled: the channels, and the `latest` time stamp.

    Where rows are numbered, the `stride` is the least step between their numbers.
    """

    dt: float
    channels: int = 0
    labels: Names = None
    latest: NDArray[np.generic] | None = None
    stride: float = math.inf

    def read(self, chunk: object) -> tuple["Stream", Array]:
        """The stream after `chunk`, and a copy of its rows with NaN for those that it skips."""
        if isinstance(chunk, Recording) or is_xarray(chunk):
            raise InvalidTypeError(
                f"chunk must be an array or a frame, got {check.describe(chunk)}: pass its values, "
                "or the result of .to_pandas()"
            )
        if isinstance(chunk, Sized) and getattr(chunk, "shape", None) != () and not len(chunk):
            return self, np.empty((0, self.channels))
        if getattr(chunk, "ndim", 0) == 1 and isinstance(getattr(chunk, "index", [0])[0], str):
            raise InvalidTypeError(
                "chunk is one row of a frame, and would be read as samples of one channel: pass "
                "frame.iloc[[row]], with double brackets"
            )
        source = read_source(chunk, "chunk", times=NO_CLOCK)
        # The first chunk sets the order, even of shuffled numbers, and a bare array keeps to it.
        labels = source.labels or self.labels
        wanted = self.labels if self.channels else labels
        order = channel_order(labels, wanted, "chunk and the earlier ones")
        labels = labels if order is None else wanted
        values = source.values if order is None else source.values[:, order]
        if self.channels not in (0, values.shape[1]):
            raise InvalidValueError(
                f"chunk has {values.shape[1]} channels, and the earlier ones had {self.channels}: "
                f"pass (time, {self.channels}), also for a single sample"
            )
        if np.isinf(values).any():
            raise InvalidValueError("chunk holds an infinite value: mark a bad sample with NaN")
        stamps = _stamps(chunk, source.labels)
        unclocked = np.arange(len(values)), self.stride
        places, stride = unclocked if stamps is None else self._places(stamps)
        if (skipped := int(places[-1]) + 1 - len(values)) * values.shape[1] > _MAX_SKIPPED:
            raise SizeLimitError(
                f"the clock of chunk skips {skipped:,} samples: start anew after so long a pause"
            )
        rows = np.full((places[-1] + 1, values.shape[1]), np.nan, np.result_type(values, "f4"))
        rows[places] = values
        latest = None if stamps is None else stamps[-1:].copy()
        return Stream(self.dt, values.shape[1], self.labels or labels, latest, stride), rows

    def require_no_clock(self, rows: Array) -> None:
        """Refuse a channel of many `rows` that counts time, which one short chunk cannot show."""
        for label, column in zip(self.labels or (), rows.real.T, strict=False):
            if self.channels > 1 and counts_time(label, column[~np.isnan(column)].astype(float)):
                raise InvalidValueError(
                    f"the column {label!r} of the chunks looks like a clock, and would be fitted "
                    "as a channel: start anew without it, or with it in seconds and named 'time'"
                )

    def _places(self, stamps: NDArray[np.generic]) -> tuple[IntArray, float]:
        """The row of each stamp, counted from the one after the `latest`, and the `stride`."""
        before, numbers_rows = self.latest, stamps.dtype.kind in "iu"
        # Row numbers may start again in each chunk.
        if (
            before is None
            or before.dtype.kind != stamps.dtype.kind
            or (numbers_rows and before.item() >= stamps.item(0))
        ):
            before = stamps[:0]
        joined = np.concatenate([before, stamps])
        steps, stride = np.diff(seconds_of(joined)), self.stride
        if numbers_rows:
            stride = float(steps[steps > 0].min(initial=stride))
        elif stamps.dtype.kind == "M" and math.isclose(self.dt, BUSINESS_DAY, rel_tol=1e-6):
            # Midnight in any time zone then falls on its own weekday.
            days = (joined.astype("M8[h]") + np.timedelta64(12, "h")).astype("M8[D]")
            steps = BUSINESS_DAY * np.busday_count(days[:-1], days[1:])
        steps = steps / (stride if numbers_rows else self.dt)
        is_step = (np.abs(steps - 1) < _JITTER) | ((steps > 2 - _JITTER) & np.isfinite(steps))
        if not is_step.all():
            row = int(is_step.argmin())
            raise InvalidValueError(
                f"the clock of chunk goes from {joined[row]} to {joined[row + 1]}, which is "
                f"neither a step of dt={self.dt:g} nor a gap: give each row once and in order, or "
                "ignore the clock with .to_numpy()"
            )
        clock = len(stamps) >= _TELLS_STEP and Clock.read(stamps, "chunk", numbers_rows=True)
        if clock and not clock.allows(self.dt):
            raise InvalidValueError(
                f"dt={self.dt:g} contradicts the clock of chunk, whose step is "
                f"{clock.simplest():.9g} s: give that, or ignore the clock with .to_numpy()"
            )
        places = np.append(0, np.cumsum(steps.round())).astype(np.intp)
        return places[len(before) :] - len(before), stride


def _stamps(chunk: object, labels: Names) -> NDArray[np.generic] | None:
    """The column that was not read as a channel, or else an index of times or row numbers."""
    names = getattr(chunk, "column_names", getattr(chunk, "columns", ())) if labels else ()
    for name in names:
        if labels and str(name) not in labels and hasattr(chunk, "__getitem__"):
            return stamps_of(chunk[name], f"the column {name!r} of chunk")
    index: Any = getattr(chunk, "index", None)
    if hasattr(index, "inferred_type") and (index.dtype.kind != "O" or index_clock(index, "chunk")):
        return stamps_of(index, "the index of chunk")
    return None
