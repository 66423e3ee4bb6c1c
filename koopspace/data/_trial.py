"""One trial, read from any container, and cut at its gaps into even runs."""

from collections.abc import Iterator
from itertools import pairwise
from typing import final

import numpy as np
from attrs import evolve, frozen
from numpy.typing import NDArray

from koopspace._frozen import HoldsArrays
from koopspace.data._clock import Clock
from koopspace.data._frames import read_frame
from koopspace.data._glitches import bad_rows
from koopspace.data._grid import cell_means, grid_of, interpolated, pauses, shared_rows
from koopspace.data._names import Names, check_names
from koopspace.data._series import Observed, Series, doubles
from koopspace.data._source import NO_CLOCK, Source, is_plain, table_of
from koopspace.data._stuck import clipped_rows, frozen_rows, settled_rows
from koopspace.data._xarray import is_xarray, read_xarray
from koopspace.errors import InvalidValueError
from koopspace.typing import FloatArray, IntArray


def names_columns(inputs: object) -> bool:
    """Whether `inputs` names columns, as opposed to holding values."""
    members = inputs if isinstance(inputs, list | tuple) and inputs else [inputs]
    return all(isinstance(member, str) for member in members)


def read_source(
    value: object, name: str, *, times: object = None, channels: Names = None, inputs: object = None
) -> Source:
    """One trial in any container, with the arguments of `Recording`."""
    columns = check_names(inputs, "inputs") if names_columns(inputs) else None
    reader = read_xarray if is_xarray(value) else None if is_plain(value) else read_frame
    source = reader and reader(value, name, times=times, channels=channels, inputs=columns)
    if source is None:
        if columns or isinstance(times, str):
            argument = f"inputs={inputs!r}" if columns else f"times={times!r}"
            raise InvalidValueError(
                f"{argument} names a column, but {name} is no frame: give values"
            )
        source = Source(table_of(value, name), name)
    rows, width = source.values.shape
    if channels is not None:
        _require_count(len(channels), width, "channels", f"channels in {name}")
        source = evolve(source, labels=channels)
    if not (times is None or times is NO_CLOCK or isinstance(times, str)):
        clock = Clock.read(times, "times")
        _require_count(np.shape(np.asarray(times))[0], rows, "times", f"samples in {name}")
        source = evolve(source, clock=clock)
    if inputs is not None and columns is None:
        source = evolve(source, inputs=_input_values(inputs))
    if source.inputs is not None:
        _require_count(len(source.inputs), rows, "inputs", f"samples in {name}")
        if source.inputs.dtype.kind == "c":
            raise InvalidValueError(
                "inputs must be real, got complex entries: make real and imaginary parts two inputs"
            )
    return source


def _input_values(inputs: object) -> NDArray[np.generic]:
    """Inputs go by position, so the clock of a frame of them is not read."""
    return read_source(inputs, "inputs", times=NO_CLOCK).values


def _require_count(count: int, wanted: int, argument: str, of: str) -> None:
    if count != wanted:
        raise InvalidValueError(
            f"{argument} has {count} entries for {wanted} {of}: give one each, with time along the "
            "first axis"
        )


@final
@frozen(eq=False)
class Trial(HoldsArrays):
    """A source, the rows that are `dropped` from it, and the column that holds each channel.

    If it `is_trusted`, no sample is left out for its value.
    """

    source: Source
    dropped: IntArray
    glitches: IntArray
    order: IntArray | None = None
    is_trusted: bool = False

    @staticmethod
    def of(source: Source, *, keep_glitches: bool) -> "Trial":
        """Look through `source` once, a few megabytes at a time."""
        dropped, glitches = bad_rows(source.values, source.name, glitches=not keep_glitches)
        if source.inputs is not None:
            dropped = np.union1d(dropped, bad_rows(source.inputs, "inputs", glitches=False)[0])
        dropped = np.union1d(dropped, glitches) if len(glitches) else dropped
        return Trial(source, dropped, glitches, is_trusted=keep_glitches)

    def unstuck(self) -> "Trial":
        """With the rows dropped in which a sensor is clipped, or all are frozen or have settled."""
        if self.is_trusted:
            return self
        values = self.source.values
        rows = [clipped_rows(values)]
        if self.source.inputs is None:  # under known inputs, rest is a response too
            rows += [frozen_rows(values), settled_rows(values, self.dropped)]
        if not any(map(len, rows)):
            return self
        return evolve(self, dropped=np.unique(np.concatenate([self.dropped, *rows])))

    def __len__(self) -> int:
        return len(self.source.values)

    @property
    def is_even(self) -> bool:
        """Whether the rows are a step apart, but for gaps."""
        return self.source.clock is None or self.source.clock.is_even

    def reordered(self, order: IntArray | None) -> "Trial":
        """With channel i taken from channel `order[i]`."""
        if order is None:
            return self
        return evolve(self, order=order if self.order is None else self.order[order])

    def head(self, rows: int) -> "Trial":
        """The first `rows` rows."""
        source, clock = self.source, self.source.clock
        if clock is not None and clock.ticks is not None:
            clock = evolve(clock, ticks=clock.ticks[:rows])
        inputs = None if source.inputs is None else source.inputs[:rows]
        source = evolve(source, values=source.values[:rows], clock=clock, inputs=inputs)
        dropped, glitches = (found[found < rows] for found in (self.dropped, self.glitches))
        return evolve(self, source=source, dropped=dropped, glitches=glitches)

    def spans(self) -> list[tuple[int, int]]:
        """The first row, and the row to stop at, of each stretch that no gap interrupts."""
        clock = self.source.clock
        starts, stops = np.append(0, self.dropped + 1), np.append(self.dropped, len(self))
        if clock is not None and clock.ticks is not None and clock.is_even:
            breaks = np.flatnonzero(np.diff(clock.ticks) > 1.25) + 1
            starts, stops = np.sort(np.append(starts, breaks)), np.sort(np.append(stops, breaks))
        return [
            span for span in zip(starts.tolist(), stops.tolist(), strict=True) if span[0] < span[1]
        ]

    def observed(self, dt: float) -> Observed:
        """The samples that are kept, across all gaps."""
        rows = self._kept()
        return self.ticks(dt)[rows] * dt, self._series(dt, rows, 0).samples()

    def runs(self, dt: float, hole: float | None) -> Iterator[tuple[Series, int]]:
        """Each even run, and how many earlier rows can share a sample with one of its rows.

        Short holes, and those of up to `hole` rows, are bridged. None bridges only uneven times.
        """
        clock = self.source.clock
        if not len(self.dropped) and (clock is None or clock.ticks is None):
            yield self._series(dt, slice(None), 0), 0
        elif hole is None and self.is_even:
            known = None if clock is None else clock.ticks
            for start, stop in self.spans():
                offset = start if known is None else float(known[start])
                yield self._series(dt, slice(start, stop), offset), 0
        elif len(rows := self._kept()):
            ticks = self.ticks(dt)[rows]
            ends = [0, *(pauses(ticks, (hole or 0) + 1) + 1).tolist(), len(rows)]
            for start, stop in pairwise(ends):
                yield self._on_grid(dt, rows[start:stop], ticks[start:stop])

    def _kept(self) -> IntArray:
        return np.delete(np.arange(len(self)), self.dropped)

    def ticks(self, dt: float) -> FloatArray:
        """The time of each row, in steps of `dt`."""
        clock = self.source.clock
        if clock is None or clock.ticks is None:
            return np.arange(len(self), dtype=np.float64)
        return clock.ticks if clock.is_even else clock.ticks * (clock.step / dt)

    def _series(self, dt: float, rows: slice | IntArray, offset: float) -> Series:
        source = self.source
        return Series(
            source.values[rows],
            dt,
            source.name,
            offset=offset,
            forcing=None if source.inputs is None else source.inputs[rows],
            order=self.order,
            column_precision=source.precision,
        )

    def _on_grid(self, dt: float, rows: IntArray, ticks: FloatArray) -> tuple[Series, int]:
        if self.is_even and ticks[-1] - ticks[0] < len(rows) - 0.75:
            return self._series(dt, slice(rows[0], rows[-1] + 1), float(ticks[0])), 0
        given, grid = self._series(dt, rows, 0), grid_of(ticks)
        samples, resample = given.samples(), interpolated if self.is_even else cell_means
        series = evolve(
            given.with_samples(resample(ticks, samples, grid)),
            offset=float(grid[0]),
            forcing=None
            if given.forcing is None
            else resample(ticks, doubles(given.forcing), grid),
            recorded=(ticks * dt, samples),
        )
        return series, shared_rows(ticks, grid, cell=0 if self.is_even else 1)
