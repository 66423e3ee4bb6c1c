"""A view, sized for one collection, that fits the Koopman operators of many series at once.

A linear operator is blind to the sign, the level and the timing of a series, which often decide its
class. The observables therefore add to the delay coordinates z the roots of their moduli, a
constant, and slow cosines of time. The root lets quiet stretches count beside loud ones.

The arrays here are (series, channels, time), so that each step is one call for a whole stack.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import final

import attrs
import numpy as np
from attrs import field, frozen
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from koopspace._frozen import HoldsArrays, read_only
from koopspace.data import nearest_whole
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.features import Delay
from koopspace.learn.classifier._samples import Samples, chunks, leading
from koopspace.learn.classifier._view import WINDOW_SAMPLES, View, time_scales
from koopspace.typing import BoolArray, FloatArray, IntArray

# The ridge sends weakly excited directions to zero, as a low rank would, but smoothly, so that
# noise moves the operator little. On each observable it follows the square root of its energy, plus
# this share of the mean, so that fine detail is damped but not lost.
_RIDGE, _LEAST_ENERGY = 1.5, 0.1
_STEPS_PER_WINDOW = 8
_DIFFERENCES = {"change": 1, "curvature": 2}
# The size of the constant and of each cosine of time, against 1 for a typical row of z.
_ANCHOR = 0.3
# Levels are compressed beyond their median size, but never within this share of their mean size.
_LEAST_KNEE = 0.01

# A long series is fitted on this many stretches of so many rows, which bounds the work.
_STRETCHES, _STRETCH_ROWS = 8, 1024
_MAX_REFINEMENT = 1000
# A resampled row is in a gap if more than this share of it is.
_GAP_SHARE = 0.25
# Windows that touch a gap are left out if this share of all remains. Otherwise a line fills it.
_CLEAR_SHARE = 0.25


@final
@frozen(eq=False)
class Embedding(HoldsArrays):
    """A `View`, with the scales that it learnt from the training series.

    Attributes
    ----------
    columns
        The columns of a series that it reads.
    samples
        The number of samples to which the window is resampled.
    duration
        The duration to which series are stretched, if the view stretches them.
    knee
        For each column, the size beyond which a level is compressed.
    size
        The typical size of the signal.
    """

    view: View
    columns: IntArray
    samples: int
    duration: float
    knee: FloatArray = field(factory=lambda: np.ones(1))
    size: float = 1.0

    @staticmethod
    def from_data(view: View, columns: IntArray, collection: Sequence[Samples]) -> "Embedding":
        """`view` of these `columns`, scaled so that the signal of `collection` has size 1."""
        duration, step = time_scales(collection, stretch=view.stretch)
        if not step / 2 <= view.window <= duration:
            raise InvalidValueError(
                f"{view!r} does not fit series that last {duration:g} in steps of {step:g}: give "
                "the window in the units of dt, or in samples if there is no dt"
            )
        samples = int(np.clip(nearest_whole(view.window / step), 2, WINDOW_SAMPLES))
        plain = Embedding(view, columns, samples, duration)
        stacks = [values for _, values, _ in plain._stacks(leading(collection))]
        if view.signal == "level":
            pooled = np.hstack([x.swapaxes(0, 1).reshape(len(columns), -1) for x in stacks])
            plain = attrs.evolve(plain, knee=np.median(np.abs(pooled), axis=1).clip(_LEAST_KNEE))
        size = np.concatenate([_sizes(plain._signal(values)) for values in stacks]).mean()
        return attrs.evolve(plain, size=float(_unless_rounding(size)))

    @property
    def blocks(self) -> int:
        """The number of operators for one series."""
        return len(self.columns) if self.view.channels == "each" else 1

    def operators(self, collection: Sequence[Samples]) -> FloatArray:
        """The (series, blocks, dim, dim) matrices K: observables(t + lag) ≈ observables(t) K."""
        dim = 2 * _cosines(self.samples, self.view.cosines).shape[1]
        dim = dim * len(self.columns) // self.blocks + self.view.timing + 1
        result = np.empty((len(collection), self.blocks, dim, dim))
        for members, values, is_gap in self._stacks(collection):
            result[members] = _regression(*self._transitions(values, is_gap))
        return result

    def _stacks(
        self, collection: Sequence[Samples]
    ) -> Iterator[tuple[list[int], FloatArray, BoolArray | None]]:
        """The positions, resampled values and gaps of series that can be treated alike."""
        groups = defaultdict[tuple[int, bool, int], list[int]](list)
        lengths = [x.unpadded if self.view.stretch else len(x) for x in collection]
        for index, (series, length) in enumerate(zip(collection, lengths, strict=True)):
            count = self._count(series, length)
            groups[count, count > length, -1 if series.is_gap is None else index].append(index)
        for (count, *_), group in groups.items():
            for chunk in chunks([max(count, lengths[index]) for index in group]):
                members = group[chunk]
                parts = [collection[index].values[: lengths[index]] for index in members]
                is_gap = collection[members[0]].is_gap
                if is_gap is not None:
                    shares = _resampled([is_gap[: len(parts[0]), None]], np.arange(1), count)
                    is_gap = shares[0, 0] > _GAP_SHARE
                yield members, _resampled(parts, self.columns, count), is_gap

    def _count(self, series: Samples, length: int) -> int:
        """The number of samples that `length` of those of `series` become."""
        step = self.view.window / self.samples
        if self.view.stretch:
            return nearest_whole(self.duration / step)
        count = nearest_whole(series.duration() / step)
        if count > max(_MAX_REFINEMENT * length, _STRETCHES * _STRETCH_ROWS):
            raise SizeLimitError(
                f"{series.name} has dt={series.dt:g}, over {_MAX_REFINEMENT} times the step of "
                f"{step:g} that the training series suggest: check its unit"
            )
        return max(count, 1)

    def _signal(self, values: FloatArray) -> FloatArray:
        """The (series, blocks, channels of a block, time) signal that the delays read."""
        if self.view.signal == "level":
            values = np.arcsinh(values / self.knee[:, None])
        for _ in range(_DIFFERENCES.get(self.view.signal, 0)):
            values = np.diff(values) if values.shape[-1] > 1 else np.zeros(values.shape)
        signal = values.reshape(len(values), self.blocks, -1, values.shape[-1])
        if self.view.signal == "shape":
            signal = signal - signal.mean(axis=-1, keepdims=True)
            signal /= _unless_rounding(_sizes(signal))[..., None, None]
        return signal / self.size

    def _transitions(
        self, values: FloatArray, is_gap: BoolArray | None
    ) -> tuple[FloatArray, FloatArray]:
        """The (series, blocks, rows, dim) observables now, and one lag later."""
        signal, lag = self._signal(values), max(1, round(self.samples / _STEPS_PER_WINDOW))
        # The ends are held, so that they pass through more of the window and a short series fits.
        length = signal.shape[-1]
        margin = max(self.samples // 4, (self.samples + 4 * lag - length + 1) // 2)
        held = np.arange(-margin, length + margin).clip(0, length - 1)
        rows = len(held) - self.samples + 1
        starts = np.arange(rows - lag)
        if is_gap is not None:
            touches = sliding_window_view(is_gap, length)  # a difference reads several samples
            gaps = np.append(0, np.cumsum(touches[:, held].any(axis=0)))
            clear = np.flatnonzero(gaps[self.samples + lag :] == gaps[: rows - lag])
            starts = clear if len(clear) >= _CLEAR_SHARE * len(starts) else starts
        if len(starts) > _STRETCHES * _STRETCH_ROWS:
            firsts = np.linspace(0, len(starts) - _STRETCH_ROWS, _STRETCHES, dtype=int)
            starts = starts[np.add.outer(firsts, range(_STRETCH_ROWS)).ravel()]
        if len(starts) == rows - lag:
            observables = self._observables(signal, held, np.arange(rows))
            return observables[:, :, :-lag], observables[:, :, lag:]
        return self._observables(signal, held, starts), self._observables(
            signal, held, starts + lag
        )

    def _observables(self, signal: FloatArray, held: IntArray, starts: IntArray) -> FloatArray:
        """z, √|z| and cos πkt, for the windows of `signal[..., held]` at `starts`."""
        positions = sliding_window_view(held, self.samples)
        z = signal.take(positions[starts], axis=-1) @ _cosines(self.samples, self.view.cosines)
        z = z.swapaxes(2, 3).reshape(*z.shape[:2], len(starts), -1)
        time = (starts + 0.5) / len(positions)
        clock = _ANCHOR * np.cos(np.pi * np.outer(time, range(self.view.timing + 1)))
        clock = np.broadcast_to(clock, (*z.shape[:2], *clock.shape))
        return np.concatenate([z, np.sqrt(np.abs(z)), clock], axis=-1)


def _regression(now: FloatArray, later: FloatArray) -> FloatArray:
    """The ridge regressions of a stack, solved in the rows or the columns: whichever are fewer."""
    rows, dim = now.shape[-2:]
    energies = np.einsum("...ij,...ij->...j", now, now)[..., None, :]
    scales = (energies + _LEAST_ENERGY * energies.mean(axis=-1, keepdims=True)) ** -0.25
    now = now * scales
    gram = now @ now.mT if rows < dim else now.mT @ now
    diagonal = np.einsum("...ii->...i", gram)
    diagonal += _RIDGE / dim * diagonal.sum(axis=-1, keepdims=True)
    inverse = np.linalg.inv(gram)  # the ridge keeps its condition number below `dim`
    fitted = now.mT @ (inverse @ later) if rows < dim else inverse @ (now.mT @ later)
    return np.asarray(scales.mT * fitted)


@cache
def _cosines(samples: int, cosines: int) -> FloatArray:
    """The (samples, cosines) filters of a `Delay`, without those that it cannot resolve."""
    delay = Delay.with_cosines(1.0, min(cosines, max(samples, 3)))
    return read_only(delay(np.eye(samples), dt=1 / samples).real.reshape(-1, samples).T.copy())


def _sizes(signal: FloatArray) -> FloatArray:
    """The root-mean-square row of each series and block."""
    return np.asarray(np.sqrt(np.einsum("ijkl,ijkl->ij", signal, signal) / signal.shape[-1]))


def _unless_rounding(sizes: FloatArray | float) -> FloatArray:
    """The sizes of standardised signals, with 1 for any that is only rounding."""
    return np.where(np.greater(sizes, 1e-9), sizes, 1.0)


def _resampled(
    parts: Sequence[NDArray[np.floating | np.bool_]],
    columns: IntArray,
    count: int,
) -> FloatArray:
    """`count` samples of each part: means over cells if fewer than it has, interpolated if more.

    The parts are (time, columns), and either all or none of them are shorter than `count`.
    """
    lengths = np.array([len(part) for part in parts])[:, None]
    # A row of zeros leads, so that running totals start from nothing.
    stack = np.zeros((len(parts), lengths.max() + 1, parts[0].shape[1]))
    for row, part in zip(stack, parts, strict=True):
        row[1 : len(part) + 1] = part
    stack, steps = stack.take(columns, axis=2), lengths / count
    if (steps == 1).all():
        values = stack[:, 1:]
    elif steps[0] < 1:
        values = _interpolated(stack, ((np.arange(count) + 0.5) * steps + 0.5).clip(1, lengths))
    else:
        totals = _interpolated(stack.cumsum(axis=1), np.arange(count + 1) * steps)
        values = np.diff(totals, axis=1) / steps[..., None]
    return np.ascontiguousarray(values.mT)


def _interpolated(stack: FloatArray, positions: FloatArray) -> FloatArray:
    """Each (time, columns) member of `stack`, at its own row of fractional `positions`."""
    below = positions.astype(np.intp).clip(max=stack.shape[1] - 2)
    members = np.arange(len(stack))[:, None]
    low, high = stack[members, below], stack[members, below + 1]
    return np.asarray(low + (positions - below)[..., None] * (high - low))
