"""A recording as one array from its first sample to its last, with its gaps marked."""

import itertools
from typing import cast, final

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from koopspace.data import Recording
from koopspace.errors import InvalidValueError
from koopspace.typing import BoolArray, FloatArray

# A series with fewer samples loses more by the windows that it leaves out than by a filled gap.
_SHORTEST_SKIPPING = 512


@final
@frozen(eq=False)
class Samples:
    """What a `View` reads. Unlike an estimator it needs the timing of a series across its gaps.

    Attributes
    ----------
    values
        The samples, with a straight line through each gap.
    dt
        The step, if one is known.
    is_gap
        For each row, whether windows are to avoid it; None if they avoid none.
    """

    values: NDArray[np.floating]
    name: str
    dt: float | None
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
            return Samples(cast("FloatArray", values), runs[0].name, dt)
        recorded = sum(map(len, runs))  # a gap is drawn no longer than this
        parts = [runs[0].samples()]
        for before, run in itertools.pairwise(runs):
            rows, samples = round(run.offset - before.offset) - len(before), run.samples()
            line = np.linspace(parts[-1][-1], samples[0], min(rows, recorded) + 2)
            parts += [line[1:-1], samples]
        is_gap = np.repeat(np.arange(len(parts)) % 2 == 1, list(map(len, parts)))
        is_long = recorded >= _SHORTEST_SKIPPING
        return Samples(np.concatenate(parts).real, runs[0].name, dt, is_gap if is_long else None)

    def __len__(self) -> int:
        return len(self.values)
