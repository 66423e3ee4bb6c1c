"""Rows of numbers at an even step, read a stretch at a time, and ways to make them fewer."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from typing import final

import attrs
import numpy as np
from attrs import frozen

from koopspace.data import windows
from koopspace.estimators._identification._fourier import clock_lines
from koopspace.estimators._moments import Moments
from koopspace.typing import Array, FloatArray

_CHUNK_ENTRIES = 2**17
_CHUNK_ROWS = 1024
# A signal is kept in memory up to this many entries, or if it has at most this shape.
_HELD_ENTRIES = 2**19
_HELD_ROWS, _HELD_WIDTH = 2**15, 512
_EARLY_SHARE, _MANY_TRIALS = 0.2, 8
# Windows are drawn in stretches of so many, so that most are still followed by their next.
_STRETCH = 64


@final
@frozen(eq=False)
class Signal:
    """Trials of (time, width) rows, which need not be in memory.

    Attributes
    ----------
    read
        Takes the number of a trial, a first row and a row to stop at. Do not write to its result.
    lengths, width, dt
        The rows in each trial, the entries in a row, and the seconds between rows.
    overlap
        How many earlier rows share a recorded sample, and so its noise, with a row.
    floor
        The variance below which a direction is rounding.
    cost
        The entries that are read to make one row.
    inputs
        How many of the last columns are known inputs.
    observed
        For each trial, its times in seconds and its rows at those, if they are uneven or have gaps.
    is_levelled
        Whether the trials are stretches of longer ones, scaled so that none outweighs the rest.
    """

    read: Callable[[int, int, int], Array]
    lengths: Sequence[int]
    width: int
    dt: float
    overlap: int = 0
    floor: float = 0.0
    cost: int = 1
    inputs: int = 0
    observed: Sequence[tuple[FloatArray, Array]] | None = None
    is_levelled: bool = False

    @staticmethod
    def of(trials: Sequence[Array], dt: float, overlap: int = 0) -> "Signal":
        """The signal whose trials are these arrays."""
        return Signal(_reader(trials), list(map(len, trials)), trials[0].shape[1], dt, overlap)

    def count(self, span: int = 1) -> int:
        """The number of windows of `span` rows."""
        return sum(length - span + 1 for length in self.lengths if length >= span)

    def chunks(self, span: int = 1, *, padding: int = 0) -> Iterator[Array]:
        """Runs of rows that hold each window of `span` rows once.

        Each trial is taken to start with `padding` rows of zeros.
        """
        for trial, length in enumerate(self.lengths):
            for start, stop in self._runs(length + padding, span):
                rows = self.read(trial, max(start - padding, 0), stop - padding)
                missing = stop - start - len(rows)
                yield np.vstack([np.zeros((missing, self.width)), rows]) if missing else rows

    def windows(self, span: int, *, padding: int = 0, share: float = 1) -> Iterator[Array]:
        """Those windows themselves, or a `share` of them, one in each row, oldest entries first."""
        size, waiting, held = max(_CHUNK_ENTRIES // (span * self.width), 64), [], 0
        random = np.random.default_rng(0) if share < 1 else None
        for rows in self.chunks(span, padding=padding):
            view = windows(np.ascontiguousarray(rows), span)
            for start in range(0, len(view), size):
                part = view[start : start + size]
                if random:  # a regular stride could alias a steady tone
                    is_drawn = random.random(len(part) // _STRETCH + 1) < share
                    part = part[np.repeat(is_drawn, _STRETCH)[: len(part)]]
                waiting.append(part)
                if (held := held + len(waiting[-1])) >= size:
                    yield np.concatenate(waiting).reshape(held, -1)
                    waiting, held = [], 0
        if held:
            yield np.concatenate(waiting).reshape(held, -1)

    def moments(self, span: int, *, center: bool, padding: int = 0) -> Moments:
        """Those of the windows of `span` rows."""
        if self.count(span - padding) < 4 * span * len(self.lengths) or span < 4:
            batches = self.windows(span, padding=padding)
            return Moments.total(Moments.of(rows, center=center) for rows in batches)
        chunks = self.chunks(span, padding=padding)
        return Moments.total(Moments.of_windows(rows, span, center=center) for rows in chunks)

    def mapped(self, function: Callable[[Array], Array], width: int) -> "Signal":
        """A function of each row."""
        return attrs.evolve(
            self,
            read=lambda trial, start, stop: function(self.read(trial, start, stop)),
            width=width,
            cost=max(self.cost, self.width),
            observed=self.observed and [(times, function(rows)) for times, rows in self.observed],
        ).held()

    def averaged(self, cell: int, *, passes: int = 1) -> "Signal":
        """One row for every `cell` rows, after `passes` moving averages over that many.

        An exponential stays an exponential. One pass leaves white noise white, and each further
        pass lets less of the higher frequencies fold down.
        """
        if cell == 1:
            return self
        weights = reduce(np.convolve, [np.full(cell, 1 / cell)] * passes)
        extra = len(weights) - cell

        def read(trial: int, start: int, stop: int) -> Array:
            rows = self.read(trial, start * cell, stop * cell + extra)
            return np.asarray(weights @ windows(np.ascontiguousarray(rows), len(weights))[::cell])

        return attrs.evolve(
            self,
            read=read,
            lengths=[max(length - extra, 0) // cell for length in self.lengths],
            dt=cell * self.dt,
            overlap=math.ceil((self.overlap + extra) / cell),
            cost=cell * max(self.cost, self.width),
        ).held()

    def held(self) -> "Signal":
        """The same signal, read once and for all if it is small."""
        rows = self.count()
        if rows * self.width > _HELD_ENTRIES and (rows > _HELD_ROWS or self.width > _HELD_WIDTH):
            return self
        return attrs.evolve(self, read=_reader(self.trials()), cost=1)

    def trials(self) -> list[Array]:
        """Each trial as one array."""
        pieces = (
            [self.read(trial, *run) for run in self._runs(length, 1)] or [np.empty((0, self.width))]
            for trial, length in enumerate(self.lengths)
        )
        return [parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in pieces]

    def head(self, rows: int) -> "Signal":
        """The first `rows` rows of each trial."""
        return attrs.evolve(
            self,
            lengths=[min(length, rows) for length in self.lengths],
            observed=self.observed and [(times[:rows], x[:rows]) for times, x in self.observed],
        )

    def cut(self, spans: Sequence[tuple[int, int, int]]) -> "Signal":
        """Each (trial, first row, row to stop at) as a trial of its own."""

        def read(index: int, start: int, stop: int) -> Array:
            trial, first, _ = spans[index]
            return self.read(trial, first + start, first + stop)

        lengths = [int(stop - first) for _, first, stop in spans]
        return attrs.evolve(self, read=read, lengths=lengths, observed=None)

    def holding(self, trials: Sequence[Array]) -> "Signal":
        """Other rows at the same step and floor."""
        return attrs.evolve(Signal.of(trials, self.dt), floor=self.floor)

    def beside(self, inputs: "Signal") -> "Signal":
        """The same rows, followed by known `inputs` at the same times."""
        return attrs.evolve(
            self,
            read=lambda *where: np.hstack([self.read(*where), inputs.read(*where)]),
            width=self.width + inputs.width,
            inputs=inputs.width,
            observed=None,
        ).held()

    def energy(self) -> float:
        """The sum of all squares."""
        return sum(float(np.vdot(rows, rows).real) for rows in self.chunks())

    def is_early(self, rows: int) -> bool:
        """Whether much of the energy lies in the first `rows` rows of the trials."""
        return self.head(rows).energy() > _EARLY_SHARE * self.energy()

    @property
    def is_many_trials(self) -> bool:
        """Whether even the longest trial is a small part of the rows."""
        return self.count() >= _MANY_TRIALS * max(self.lengths)

    @cached_property  # all the sliding windows of a signal ask about the same clock
    def clock_lines(self) -> tuple[FloatArray, FloatArray]:
        """Those of the longest trial that is `observed`."""
        assert self.observed is not None
        return clock_lines(max((times for times, _ in self.observed), key=len), self.dt)

    def _runs(self, length: int, span: int) -> Iterator[tuple[int, int]]:
        """Runs of about equal length that cover the windows of one trial."""
        rows = max(_CHUNK_ENTRIES // max(self.cost, self.width), 4 * span)
        rows = max(rows, min(_CHUNK_ROWS, 64 * _CHUNK_ENTRIES // self.cost))
        count = length - span + 1
        pieces = math.ceil(count / rows)
        for piece in range(pieces):
            yield count * piece // pieces, count * (piece + 1) // pieces + span - 1


def _reader(trials: Sequence[Array]) -> Callable[[int, int, int], Array]:
    return lambda trial, start, stop: trials[trial][start:stop]
