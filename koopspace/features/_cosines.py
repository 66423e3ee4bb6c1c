"""The cosine coefficients of every window of a series, in memory that a long window cannot fill."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np

from koopspace._frozen import read_only
from koopspace.data import whole_above, windows
from koopspace.typing import Array, ComplexArray, FloatArray

# Beyond this many samples in a window, or twice as many with several channels, a Fourier transform
# filters faster than direct sums.
_DIRECT_SAMPLES = 50
# Filters are made this many entries at a time, and kept for the next call only if that is all.
_BLOCK_ENTRIES = 2**19


class Cosines(NamedTuple):
    """The cosines from `first` to `stop` on a `window` whose samples are `dt` apart."""

    window: float
    dt: float
    first: int
    stop: int

    @property
    def samples(self) -> int:
        """The number of samples in the window."""
        return whole_above(self.window / self.dt)

    def coefficients(self, series: FloatArray) -> FloatArray:
        """The (rows, cosines, channels) coefficients of every window of `series`."""
        samples = self.samples
        rows = np.empty((len(series) - samples + 1, self.stop - self.first, series.shape[1]))
        if len(rows) == 1 or samples <= _DIRECT_SAMPLES * min(series.shape[1], 2):
            for part, block, is_whole in self._blocks(samples):
                weights = (_kept_weights if is_whole else _weights)(block)
                np.matmul(weights, cast("FloatArray", windows(series, samples)), rows[:, part])
            return rows
        # Overlap-save, which unlike SciPy's oaconvolve keeps the transforms of the filters.
        size = _transform_size(len(series), samples)
        for part, block, is_whole in self._blocks(size):
            responses = (_kept_responses if is_whole else _responses)(block, size)
            for start in range(0, len(rows), hop := size - samples + 1):
                spectra = np.fft.rfft(series[start : start + size].T, size)
                target = rows[start : start + hop, part]
                target.T[...] = np.fft.irfft(spectra[:, None] * responses, size)[..., : len(target)]
        return rows

    def combined(self, coefficients: Array) -> Array:
        """The (samples, n) filters of the combinations in the columns of `coefficients`."""
        filters = (
            (_kept_weights if is_whole else _weights)(block).T @ coefficients[part]
            for part, block, is_whole in self._blocks(self.samples)
        )
        return np.asarray(sum(filters))

    def _blocks(self, length: int) -> Iterator[tuple[slice, "Cosines", bool]]:
        """Runs of cosines whose filters of this `length` fit in a block, and whether one is all."""
        step = max(_BLOCK_ENTRIES // length, 1)
        for first in range(self.first, self.stop, step):
            block = self._replace(first=first, stop=min(first + step, self.stop))
            yield slice(first - self.first, block.stop - self.first), block, block == self


def correlated(series: Array, filters: Array) -> Array:
    """Σ series[t + k] @ filters[k] for every window, from (samples, channels, n) `filters`."""
    samples, count = len(filters), len(series) - len(filters) + 1
    if samples <= _DIRECT_SAMPLES or series.shape[1] > samples or count <= samples // 8:
        return np.asarray(sum(series[k : k + count] @ filters[k] for k in range(samples)))
    size = _transform_size(len(series), len(series))
    is_real = series.dtype.kind == filters.dtype.kind == "f"
    forth, back = (np.fft.rfft, np.fft.irfft) if is_real else (np.fft.fft, np.fft.ifft)
    spectra = sum(
        forth(column, size) * forth(np.ascontiguousarray(weights[::-1].T), size)
        for column, weights in zip(series.T, filters.transpose(1, 0, 2), strict=True)
    )
    return np.asarray(back(spectra, size)[:, samples - 1 : len(series)].T)


def _transform_size(length: int, samples: int) -> int:
    """A length with small prime factors, for the whole series or else for eight windows."""
    wanted = min(length, 8 * samples)
    unit = 2 ** (wanted.bit_length() - 3)
    return int(next(unit * factor for factor in (4, 5, 6, 8) if unit * factor >= wanted))


def _weights(cosines: Cosines) -> FloatArray:
    """The (cosines, samples) integrals of each cosine over each sample's cell, oldest first."""
    window, dt, samples = cosines.window, cosines.dt, cosines.samples
    edges = np.minimum(np.arange(samples, -1, -1) * (dt / window), 1)
    order = np.arange(cosines.first, cosines.stop)[:, None]
    middles, widths = (edges[:-1] + edges[1:]) / 2, edges[:-1] - edges[1:]
    weights = np.cos(np.pi * order * middles)
    # Only the oldest cell can be cut short.
    weights[:, 1:] *= np.sinc(order * widths[-1] / 2) * widths[-1]
    weights[:, :1] *= np.sinc(order * widths[0] / 2) * widths[0]
    # Past the Nyquist frequency the integrals would only mirror slower cosines.
    weights *= np.where(order, math.sqrt(2), 1) * (order < samples) * math.sqrt(window)
    return read_only(weights)


def _responses(cosines: Cosines, size: int) -> ComplexArray:
    return read_only(np.fft.rfft(_weights(cosines), size).conj())


_kept_weights = lru_cache(maxsize=16)(_weights)
_kept_responses = lru_cache(maxsize=8)(_responses)
