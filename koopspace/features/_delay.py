"""Delay embeddings: the recent past of each channel, as raw samples or as cosine coefficients."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked, optional
from koopspace.data import as_rows, nearest_whole, whole_above, windows
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.features._cosines import Cosines, correlated
from koopspace.spaces import CoordinateSpace, FeatureMap
from koopspace.typing import Array, IntArray

MAX_COSINES = 10_000


@final
@frozen(repr=False)
class Delay(FeatureMap):
    """The last `window` seconds of each channel.

    With `max_frequency`, each channel's past u(s) = x(t − s) is projected on the first
    ⌈2 · window · max_frequency⌉ + 2 orthonormal cosines of L²(0, window). Recordings at any rate
    then share one space. Each sample is weighted by the exact integral of the cosine over its
    cell, and cosines beyond a recording's Nyquist frequency get the coefficient zero.

    Without it, the features are the last window / dt samples, rounded: a Hankel embedding, whose
    space depends on `dt`.

    Columns run through the channels for each cosine in turn, or for each sample, oldest first.

    Parameters
    ----------
    window
        How far to look back, in seconds.
    max_frequency
        The highest frequency to keep, in Hz. Faster modes are filtered out, and an estimator warns
        when the band keeps under 75% of the centred energy.

    Examples
    --------
    >>> ks.Delay(0.2)(np.arange(4.0), dt=0.1)
    array([[0., 1.],
           [1., 2.],
           [2., 3.]])
    """

    window: float = field(validator=checked(check.positive))
    max_frequency: float | None = field(
        default=None, kw_only=True, validator=checked(optional(check.positive))
    )

    def __attrs_post_init__(self) -> None:
        if (self.cosines or 0) > MAX_COSINES:
            raise SizeLimitError(
                f"{self!r} needs {self.cosines:,} cosines, above the limit of {MAX_COSINES:,}: "
                "shorten the window, which is in seconds, or lower max_frequency, which is in Hz"
            )

    @staticmethod
    def with_cosines(window: float, cosines: int) -> "Delay":
        """The delay whose `max_frequency` gives exactly this many cosines, at least three.

        Parameters
        ----------
        window
            How far to look back, in seconds.
        cosines
            The number of features for each channel.

        Returns
        -------
        Delay
            With a `max_frequency`, so that its space does not depend on the sampling rate.

        Examples
        --------
        >>> ks.Delay.with_cosines(2.0, 10)
        Delay(2.0, max_frequency=2.0)
        """
        half_cycles = check.count(cosines, "cosines", minimum=3) - 2
        return Delay(window, max_frequency=half_cycles / (2 * check.positive(window, "window")))

    def __repr__(self) -> str:
        band = "" if self.max_frequency is None else f", max_frequency={self.max_frequency!r}"
        return f"Delay({self.window!r}{band})"

    @property
    def cosines(self) -> int | None:
        """The number of cosines for each channel, or None for raw samples."""
        if self.max_frequency is None:
            return None
        return whole_above(2 * self.window * self.max_frequency) + 2

    @property
    def depends_on_dt(self) -> bool:
        """True for raw samples."""
        return self.max_frequency is None

    def memory(self, *, dt: float) -> int:
        """One less than the number of samples in the window."""
        ratio = self.window / check.positive(dt, "dt")
        samples = nearest_whole(ratio) if self.max_frequency is None else whole_above(ratio)
        if samples < 1:
            raise InvalidValueError(
                f"window={self.window:g} holds no sample at dt={dt:g}: give the window in seconds"
            )
        return samples - 1

    def space(self, channels: int, *, dt: float) -> CoordinateSpace:
        """The space of these features, for `channels` channels sampled every `dt` seconds."""
        return _space(self, check.count(channels, "channels"), check.positive(dt, "dt"))

    def feature_order(self, channels: IntArray, *, dt: float) -> IntArray:
        """The channels move alike within each cosine or sample."""
        return (np.arange(self._per_channel(dt))[:, None] * len(channels) + channels).ravel()

    def __call__(self, trajectory: Array, /, *, dt: float) -> Array:
        """One row for each sample of a (time, channels) array that has a full window behind it."""
        series = np.ascontiguousarray(as_rows(trajectory, "trajectory"))
        samples, cosines = self.memory(dt=dt) + 1, self.cosines
        if len(series) < samples:
            raise InvalidValueError(
                f"window={self.window:g} spans {samples} samples at dt={dt:g}, but trajectory has "
                f"{len(series)}: shorten the window, and put time along the first axis"
            )
        if cosines is None:
            return windows(series, samples).copy().reshape(len(series) - samples + 1, -1)
        # Complex channels go through the real filters as interleaved real ones.
        rows = Cosines(self.window, float(dt), 0, cosines).coefficients(series.view(np.float64))
        return rows.reshape(len(rows), -1).view(series.dtype)

    def combination(self, coefficients: Array, *, dt: float) -> Callable[[Array], Array]:
        """The function `x` ↦ `self(x, dt=dt) @ coefficients`, which never builds the features."""
        filters = coefficients.reshape(self._per_channel(dt), -1)
        if self.cosines is not None:
            filters = Cosines(self.window, dt, 0, self.cosines).combined(filters)
        return partial(correlated, filters=filters.reshape(len(filters), -1, coefficients.shape[1]))

    def energies(self, series: Array, rows: Array, *, dt: float) -> tuple[float, float]:
        """The centred energy in the cosine features `rows`, and in the windows of `series`.

        Both are summed over the rows. By Bessel's inequality the first is at most the second.
        """
        count, kept = len(rows), rows - rows[0]
        sums = np.ones(count) @ kept
        inside = np.vdot(kept, kept).real - np.vdot(sums, sums).real / count
        # Running totals give the variance at every position in the window at once.
        moved = (series - series[0]).view(np.float64)
        totals = np.zeros((len(series) + 1, moved.shape[1] + 1))
        totals[1:, :-1], totals[1:, -1] = moved, np.einsum("ij,ij->i", moved, moved)
        totals = totals.cumsum(axis=0)
        spans = totals[count:] - totals[:-count]
        spread = spans[:, -1] - np.einsum("ij,ij->i", spans[:, :-1], spans[:, :-1]) / count
        missing = len(spread) * dt - self.window  # from the oldest cell
        return float(inside), float(dt * spread.sum() - missing * spread[0])

    def _per_channel(self, dt: float) -> int:
        """The number of features for each channel."""
        return self.cosines or self.memory(dt=dt) + 1


@lru_cache(maxsize=16)  # every fit asks for it, and a shared space is quick to compare
def _space(delay: Delay, channels: int, dt: float) -> CoordinateSpace:
    count = delay._per_channel(dt)
    if not delay.depends_on_dt:
        return CoordinateSpace(count * channels, features=delay, channels=channels)
    # Windows that round to the same samples give the same features.
    rounded = Delay(float(f"{count * dt:.10g}"))
    return CoordinateSpace(count * channels, features=rounded, channels=channels, dt=dt)
