"""A view through which `SpectralClassifier` turns a series into a spectral measure.

A linear operator is blind to the sign, the level and the timing of a series, which often decide its
class. The observables of a view therefore add to the delay coordinates z their moduli |z|, a
constant, and two slow cosines of time. The eigenvectors then tie each mode to all three.
"""

import warnings
from collections.abc import Sequence
from typing import Literal, TypeAlias, final

import numpy as np
from attrs import field, frozen

from koopspace._blas import one_blas_thread
from koopspace._frozen import HoldsArrays
from koopspace.data import Recording, Series, nearest_whole
from koopspace.errors import ConditioningWarning, SizeLimitError
from koopspace.estimators import ReducedRank
from koopspace.features import Delay
from koopspace.learn._series import unpadded_length
from koopspace.learn.classifier._samples import Samples
from koopspace.metrics import ModulusWeights
from koopspace.spectra import Atoms, SpectralMeasure
from koopspace.typing import FloatArray

# One step of the operator is the unit of time, so that one η suits every window.
_LAG, _RIDGE = 1.0, 0.1
_WEIGHTING = ModulusWeights()
_STEPS_PER_WINDOW = 8
# The size of the constant and of the cosines of time, against 1 for a typical row of z.
_ANCHOR = 0.4

# A long series is fitted on this many stretches of so many rows, which bounds the work.
_STRETCHES, _STRETCH_ROWS = 8, 1024
_MAX_REFINEMENT = 1000
# A resampled row is in a gap if more than this share of it is.
_GAP_SHARE = 0.25
# Windows that touch a gap are left out if this share of all remains. Otherwise a line fills it.
_CLEAR_SHARE = 0.25

_Spans: TypeAlias = list[tuple[int, int]]
Signal: TypeAlias = Literal["level", "centred", "shape", "change"]


@final
@frozen(eq=False)
class View(HoldsArrays):
    """One way to turn a series into a spectral measure.

    Attributes
    ----------
    signal
        What is embedded: the series, the same less its own mean, that at unit size, or increments.
    window, cosines
        The delay embedding. The window is in the units of `dt`, and is resampled to `samples`.
    part
        Where the stretch that is fitted starts and ends, as fractions of the series.
    duration
        If not None, every series is stretched to last this long, once its constant tail is cut.
    rank
        The rank of the operator.
    offset, mixing
        A sample x enters as (x − offset) @ mixing, where a vector stands for a diagonal matrix.
    """

    signal: Signal
    window: float
    samples: int
    cosines: int
    part: tuple[float, float] = (0.0, 1.0)
    duration: float | None = None
    rank: int = 10
    offset: FloatArray = field(factory=lambda: np.zeros(1), repr=False)
    mixing: FloatArray = field(factory=lambda: np.ones(1), repr=False)

    def measures(self, collection: Sequence[Samples]) -> list[SpectralMeasure]:
        """The spectrum of each series, weighted so that fleeting modes count less."""
        # Smooth series give nearly defective operators. Either reading of those classifies alike.
        quietly = warnings.catch_warnings(action="ignore", category=ConditioningWarning)
        with quietly, one_blas_thread():
            return [_balanced(self._spectrum(series)) for series in collection]

    @property
    def _lag(self) -> int:
        return max(1, round(self.samples / _STEPS_PER_WINDOW))

    def embedded(self, series: Samples) -> FloatArray:
        """The (time, channels) signal that the delay embedding reads."""
        values: FloatArray = series.values.astype(float) - self.offset
        values = values * self.mixing if self.mixing.ndim == 1 else values @ self.mixing
        duration = len(series) * (series.dt or 1)
        if self.duration is not None:
            values, duration = values[: unpadded_length(series.values)], self.duration
        count = max(1, nearest_whole(duration * self.samples / self.window))
        if count > max(_MAX_REFINEMENT * len(values), _STRETCHES * _STRETCH_ROWS):
            raise SizeLimitError(
                f"{series.name} has dt={series.dt:g}, over {_MAX_REFINEMENT} times the step of "
                f"{self.window / self.samples:g} that the training series suggest: check its unit"
            )
        signal = _resampled(values, count)
        if (missing := self.samples + 4 * self._lag - len(signal)) > 0:
            signal = np.pad(signal, ((missing // 2, missing - missing // 2), (0, 0)), "edge")
        if self.signal == "change":
            return np.diff(signal, axis=0)
        if self.signal == "level":
            return signal
        signal = np.asarray(signal - signal.mean(axis=0))
        return signal / typical_size([signal]) if self.signal == "shape" else signal

    def _spectrum(self, series: Samples) -> SpectralMeasure:
        signal = self.embedded(series)
        rows = len(signal) - self.samples + 1
        start = int(self.part[0] * rows)
        stop = min(max(round(self.part[1] * rows), start + self._lag + 1), rows)
        first = min(start, stop - self._lag - 1)
        spans = self._between_gaps(series, len(signal), first, stop) or [(first, stop)]
        if sum(end - begin for begin, end in spans) > _STRETCHES * _STRETCH_ROWS:
            spans = [(a, b) for a, b in _stretches(spans) if b - a > self._lag]
        trials = [self._observables(signal, *span) for span in spans]
        rank = min(self.rank, sum(len(trial) - self._lag for trial in trials))
        estimator = ReducedRank(rank, ridge=_RIDGE, lag=_LAG, center=False, debias=False)
        runs = (Series(trial, _LAG / self._lag, series.name) for trial in trials)
        return estimator(Recording.of_runs(runs)).spectrum()

    def _between_gaps(self, series: Samples, count: int, start: int, stop: int) -> _Spans:
        """The runs of these rows whose windows touch no gap, unless that leaves too few.

        `count` is the length of the embedded signal.
        """
        if series.is_gap is None:
            return []
        kept = None if self.duration is None else unpadded_length(series.values)
        is_gap = _resampled(series.is_gap[:kept, None].astype(float), count)[:, 0] > _GAP_SHARE
        gaps = np.append(0, np.cumsum(is_gap))
        is_clear = (gaps[self.samples :] == gaps[: -self.samples])[start:stop]
        edges = start + np.flatnonzero(np.diff(is_clear, prepend=False, append=False))
        spans = [(a, b) for a, b in edges.reshape(-1, 2).tolist() if b - a > self._lag]
        return spans if sum(b - a for a, b in spans) >= _CLEAR_SHARE * (stop - start) else []

    def _observables(self, signal: FloatArray, start: int, stop: int) -> FloatArray:
        delay = Delay.with_cosines(1.0, self.cosines)
        z = delay(signal[start : stop + self.samples - 1], dt=1 / self.samples)
        time = (np.arange(start, stop) + 0.5) / (len(signal) - self.samples + 1)
        return np.hstack([z, np.abs(z), _ANCHOR * np.cos(np.pi * np.outer(time, range(3)))])


def _stretches(spans: _Spans) -> _Spans:
    """A bounded number of rows from all along `spans`. Some of the stretches may be empty."""
    ends = np.cumsum([stop - start for start, stop in spans])
    stretches = []
    for first in np.linspace(0, ends[-1] - _STRETCH_ROWS, _STRETCHES, dtype=int).tolist():
        for (start, stop), end in zip(spans, ends.tolist(), strict=True):
            begin = stop - end + first
            stretches.append((max(begin, start), min(begin + _STRETCH_ROWS, stop)))
    return stretches


def typical_size(signals: Sequence[FloatArray]) -> float:
    """The root-mean-square row of standardised signals, averaged; 1 if it is only rounding."""
    size = float(np.mean([np.linalg.norm(signal) / np.sqrt(len(signal)) for signal in signals]))
    return size if size > 1e-9 else 1.0


def _balanced(spectrum: SpectralMeasure) -> SpectralMeasure:
    """The weighted spectrum, with a negative multiplier shared between Im λ = π and −π.

    Its place in the transport then no longer jumps as a conjugate pair meets the negative axis.
    Every atom also has a conjugate, which lets the metric fold the problem to half its size.
    """
    weights, table = _WEIGHTING(spectrum), spectrum.table
    if spectrum.is_self_conjugate:
        return spectrum.with_weights(weights)
    is_lone = table.conjugates < 0
    conjugates = table.select(is_lone).with_eigenvalues(table.eigenvalues[is_lone].conj())
    return SpectralMeasure.from_table(
        Atoms.concatenate([table, conjugates]),
        weights=np.concatenate([weights / (1 + is_lone), weights[is_lone] / 2]),
        dt=spectrum.dt,
        known_real=True,
    )


def _resampled(values: FloatArray, count: int) -> FloatArray:
    """`count` samples of the same span: means over each cell if fewer, interpolated if more."""
    step = len(values) / count
    if step == 1:
        return values
    if step < 1:
        return _interpolated(values, (np.arange(count, dtype=np.float64) + 0.5) * step - 0.5)
    totals = np.zeros((len(values) + 1, values.shape[1]))
    np.cumsum(values, axis=0, out=totals[1:])
    return (
        np.diff(_interpolated(totals, np.arange(count + 1, dtype=np.float64) * step), axis=0) / step
    )


def _interpolated(values: FloatArray, positions: FloatArray) -> FloatArray:
    positions = positions.clip(0, len(values) - 1)
    below = positions.astype(np.intp)
    gaps = values[np.minimum(below + 1, len(values) - 1)] - values[below]
    return np.asarray(values[below] + (positions - below)[:, None] * gaps)
