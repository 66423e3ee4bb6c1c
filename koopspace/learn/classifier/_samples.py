"""A recording as one array from its first sample to its last, with its gaps marked."""

import itertools
from collections.abc import Iterator, Sequence
from typing import cast, final

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from koopspace.data import Recording
from koopspace.errors import InvalidValueError
from koopspace.learn._series import unpadded_length
from koopspace.typing import BoolArray, FloatArray

# A series with fewer samples loses more by the windows that it leaves out than by a filled gap.
_SHORTEST_SKIPPING = 512
# Scales and principal axes are learnt from about this many entries.
_CALIBRATION_ENTRIES = 2**20
# Series are fitted in chunks of at most this many, with about so many samples in all.
_CHUNK_SERIES, _CHUNK_SAMPLES = 128, 2**15


@final
@frozen(eq=False)
class Samples:
    """What a view reads. Unlike an estimator it needs the timing of a series across its gaps.

    Attributes
    ----------
    values
        The samples, with a straight line through each gap.
    dt
        The step, if one is known.
    unpadded
        The number of samples before any constant tail.
    is_gap
        For each row, whether windows are to avoid it; None if they avoid none.
    """

    values: NDArray[np.floating]
    name: str
    dt: float | None
    unpadded: int
    is_gap: BoolArray | None = None

    @staticmethod
    def of(recording: Recording) -> "Samples":
        """The samples of one trial."""
        runs, dt = recording.bridged().trials, recording.dt if recording.is_timed else None
        if recording.trial_count > 1:
            raise InvalidValueError(
                f"{runs[0].name} is one of several trials, and a series has one label: list each "
                "trial by itself, as (time, channels)"
            )
        if len(runs) == 1:
            values = runs[0].values if runs[0].order is None else runs[0].samples()
            return Samples(cast("FloatArray", values), runs[0].name, dt, unpadded_length(values))
        recorded = sum(map(len, runs))  # a gap is drawn no longer than this
        parts = [runs[0].samples()]
        for before, run in itertools.pairwise(runs):
            rows, samples = round(run.offset - before.offset) - len(before), run.samples()
            line = np.linspace(parts[-1][-1], samples[0], min(rows, recorded) + 2)
            parts += [line[1:-1], samples]
        is_gap = np.repeat(np.arange(len(parts)) % 2 == 1, list(map(len, parts)))
        filled, is_long = np.concatenate(parts).real, recorded >= _SHORTEST_SKIPPING
        return Samples(
            filled, runs[0].name, dt, unpadded_length(filled), is_gap if is_long else None
        )

    def __len__(self) -> int:
        return len(self.values)

    def duration(self, *, padded: bool = True) -> float:
        """In the units of `dt`, or in samples; with its constant tail only if `padded`."""
        return (len(self) if padded else self.unpadded) * (self.dt or 1)


def leading(collection: Sequence[Samples]) -> Sequence[Samples]:
    """Enough of the first series to learn scales from."""
    entries = np.cumsum([series.values.size for series in collection])
    return collection[: max(8, int(np.searchsorted(entries, _CALIBRATION_ENTRIES)))]


def chunks(lengths: Sequence[int]) -> Iterator[slice]:
    """Runs of series with these `lengths`, each few enough to hold in memory as one stack."""
    start, total = 0, 0
    for stop, length in enumerate(lengths, 1):
        total += length
        if total >= _CHUNK_SAMPLES or stop in (start + _CHUNK_SERIES, len(lengths)):
            yield slice(start, stop)
            start, total = stop, 0
