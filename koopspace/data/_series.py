"""An unbroken run of evenly spaced samples, which is read a stretch at a time."""

from typing import TypeAlias, final

import numpy as np
from attrs import evolve, field, frozen
from numpy.typing import NDArray

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays
from koopspace.typing import Array, FloatArray, IntArray

Observed: TypeAlias = tuple[FloatArray, Array]
"""Times in seconds, and the (times, channels) values that were recorded at them."""


def doubles(values: NDArray[np.generic]) -> Array:
    """Real or complex doubles in C order. They may be the caller's memory: do not write."""
    return np.ascontiguousarray(values, complex if values.dtype.kind == "c" else float)


@final
@frozen(eq=False)
class Series(HoldsArrays):
    """One finite (time, channels) array, which is converted only a stretch at a time.

    Attributes
    ----------
    values, forcing
        The samples as the user holds them, and the known inputs at the same times.
    offset
        How many steps after the start of its trial the run begins.
    order
        The column of `values` that holds each channel, if they are not in order.
    column_precision
        The rounding unit of the least precise column that `values` was made from.
    recorded
        If `values` are interpolated, from what. Its times count from the start of the trial.
    """

    values: NDArray[np.generic]
    dt: float
    name: str
    offset: float = field(default=0, kw_only=True)
    forcing: NDArray[np.generic] | None = field(default=None, kw_only=True)
    order: IntArray | None = field(default=None, kw_only=True)
    column_precision: float = field(default=check.EPS, kw_only=True)
    recorded: Observed | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def precision(self) -> float:
        """The rounding unit of the samples."""
        return max(self.column_precision, check.precision(self.values))

    def cut(self, start: int, stop: int) -> "Series":
        """A stretch as a series of its own."""
        forcing = None if self.forcing is None else self.forcing[start:stop]
        return evolve(
            self, values=self.values[start:stop], forcing=forcing, offset=self.offset + start
        )

    def with_samples(self, samples: Array) -> "Series":
        """Other samples at the same times, which count as no more precise than these."""
        return evolve(
            self, values=samples, order=None, column_precision=self.precision, recorded=None
        )

    def samples(self, start: int = 0, stop: int | None = None) -> Array:
        """A stretch as finite doubles in C order. It may be the caller's memory: do not write."""
        given = self.values[start:stop]
        return doubles(given if self.order is None else given[:, self.order])

    def inputs(self, start: int = 0, stop: int | None = None) -> FloatArray:
        """The (rows, inputs) known forcing along the same stretch. There may be no columns."""
        if self.forcing is None:
            return np.empty((len(self.values[start:stop]), 0))
        return np.ascontiguousarray(self.forcing[start:stop], np.float64)

    def observed(self) -> Observed:
        """The samples that were really recorded along this run."""
        if self.recorded is None:
            return (self.offset + np.arange(len(self), dtype=np.float64)) * self.dt, self.samples()
        times, values = self.recorded
        edges = (self.offset - 0.5) * self.dt, (self.offset + len(self) - 0.5) * self.dt
        start, stop = np.searchsorted(times, edges)
        return times[start:stop], values[start:stop]
