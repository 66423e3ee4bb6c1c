"""The means and covariances of rows that come in parts."""

import operator
from collections.abc import Iterable
from functools import reduce
from typing import final

import numpy as np
from attrs import frozen

from koopspace.data import windows
from koopspace.errors import InvalidValueError
from koopspace.typing import Array

_WIDE_ENOUGH, _GROUPS = 24, 512


@final
@frozen(eq=False)
class Moments:
    """The moments of `count` rows z, which start with the entries x. `a + b` pools two sets.

    Attributes
    ----------
    mean
        That of z, or zero if the moments are not centred.
    covariance
        The mean of xᴴz, about `mean`.
    """

    count: int
    mean: Array
    covariance: Array

    @staticmethod
    def of(rows: Array, *, center: bool, leading: int | None = None) -> "Moments":
        """Those of `rows`, of which x is the `leading` columns, or else all."""
        mean = _column_sums(rows) * (center / len(rows))
        moved = rows - mean if center else rows
        return Moments(len(rows), mean, moved[:, :leading].conj().T @ moved / len(rows))

    @staticmethod
    def of_windows(series: Array, span: int, *, center: bool, lag: int = 0) -> "Moments":
        """Those of the windows of `span` rows, of which x is all but the last `lag`.

        The windows are never built. A block of the products differs from the one up and to the
        left only by a sample gained and a sample lost.
        """
        channels, count = series.shape[1], len(series) - span + 1
        dim = (span - lag) * channels
        # Sums about a point inside the data do not cancel when the means are taken out.
        origin = _column_sums(series[: len(series) - lag]) * (center / (len(series) - lag))
        series = np.ascontiguousarray(series - origin if center else series)
        ends = np.stack([series[count:].ravel(), series[: span - 1].ravel()])
        gram = np.empty((dim, span * channels), series.dtype)
        gram[:channels] = _lagged_products(series, span).transpose(1, 0, 2).reshape(channels, -1)
        gram[channels:, :channels] = gram[:channels, channels:dim].conj().T
        np.matmul(ends[:, : dim - channels].conj().T * [1, -1], ends, gram[channels:, channels:])
        for start in range(channels, dim, channels):
            gram[start : start + channels, channels:] += gram[start - channels : start, :-channels]
        changes = np.vstack([_column_sums(series[:count]), series[count:] - series[: span - 1]])
        means = changes.cumsum(axis=0) * (center / count)
        gram /= count
        if center:
            gram -= np.outer(means.ravel()[:dim].conj(), means)
        return Moments(count, (means + origin).ravel(), gram)

    @staticmethod
    def total(parts: Iterable["Moments"]) -> "Moments":
        """The sum of one or more `parts`, of which only one is held at a time."""
        return reduce(operator.add, parts)

    @staticmethod
    def of_pairs(chunks: Iterable[tuple[Array, Array]], *, center: bool) -> "Moments":
        """Those of z = (x, y), from data in their own units, which must be safe to square."""
        sizes = []

        def part(x: Array, y: Array) -> Moments:
            sizes.append(np.abs(x - center * x[0]).max())
            return Moments.of(np.hstack([x, y]), center=center, leading=x.shape[1])

        with np.errstate(over="ignore", invalid="ignore"):
            total = Moments.total(part(x, y) for x, y in chunks)
        if (size := max(sizes)) and not 1e-120 < size < 1e120:
            raise InvalidValueError(
                f"trajectory varies by {size:.1g}, which cannot be squared: rescale it"
            )
        return total

    @property
    def xx(self) -> Array:
        """The covariance of x."""
        return self.covariance[:, : len(self.covariance)]

    @property
    def xy(self) -> Array:
        """The covariance of x with the rest of z."""
        return self.covariance[:, len(self.covariance) :]

    def __add__(self, other: "Moments") -> "Moments":
        # The law of total covariance (Chan, Golub and LeVeque, 1983).
        share, gap = other.count / (self.count + other.count), other.mean - self.mean
        pooled = np.outer((1 - share) * gap[: len(self.covariance)].conj(), gap)
        pooled += other.covariance
        pooled -= self.covariance
        pooled *= share
        pooled += self.covariance
        return Moments(self.count + other.count, self.mean + share * gap, pooled)


def _column_sums(rows: Array) -> Array:
    return np.ones(len(rows)) @ rows  # several times faster than sum(axis=0) on few columns


def _lagged_products(series: Array, span: int) -> Array:
    """(span, channels, channels): the first sample of each window, times each of its samples."""
    count, channels = len(series) - span + 1, series.shape[1]
    # Products of a few channels are too thin for BLAS, so several samples are taken side by side.
    group = min(_WIDE_ENOUGH // channels, span)
    whole = count // group * group if group > 2 and count >= 64 * group else 0
    products: Array = series[whole:count].conj().T @ windows(series[whole:], count - whole)
    for start in range(0, whole, rows := _GROUPS * max(group, 1)):
        part = series[start : min(start + rows, whole) + span - 1]
        later = windows(part, span + group - 1)[::group]
        flat = np.ascontiguousarray(later).reshape(len(later), -1)
        blocks = (flat[:, : group * channels].conj().T @ flat).reshape(
            group, channels, -1, channels
        )
        shifts = np.arange(group)[:, None]
        products = products + blocks[shifts, :, shifts + np.arange(span)].sum(axis=0)
    return products
