"""Collections of raw series in the layouts of scikit-learn and aeon."""

from collections.abc import Iterable
from typing import TypeAlias, cast

import attrs
import numpy as np

from koopspace import _checks as check
from koopspace.data import Series, Steps, with_steps
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.typing import ArrayLike

RawSeries: TypeAlias = Iterable[ArrayLike]
"""A (series, time, channels) or (series, time) array, or a list of series of any lengths."""

# Two equal samples are chance in quantised data.
_SHORTEST_PADDING = 3


def read_series(
    X: RawSeries, dt: Steps, *, channels_first: bool, channels: int | None = None
) -> list[Series]:
    """Each series of `X`, uncopied and without any NaN padding at its end.

    All must have as many `channels` as were seen in `fit`, or else as the first one.
    """
    check.flag(channels_first, "channels_first")
    if hasattr(X, "toarray"):
        raise InvalidTypeError("X is sparse, but series are dense: pass X.toarray()")
    if hasattr(X, "__array__"):
        table = np.asanyarray(X)
        X = list(table) if table.ndim else table.item()
    members = with_steps(X, dt, "X")
    if not members:
        raise InvalidValueError("X is empty: it needs at least one series")
    if np.isscalar(members[0][0]):
        raise InvalidValueError(
            "X holds numbers where series belong. Reshape your data to (series, time, channels), "
            "or pass [X] if it is one series"
        )
    collection = []
    expected = f"{channels} in fit"
    for index, (member, step) in enumerate(members):
        oriented = np.transpose(cast("ArrayLike", member)) if channels_first else member
        series = _without_nan_padding(Series.read(oriented, step, f"X[{index}]"))
        found = series.values.shape[1]
        if channels is None:
            channels, expected = found, f"{found} in X[0]"
        if found != channels:
            layout = "(channels, time)" if channels_first else "(time, channels)"
            raise InvalidValueError(
                f"X[{index}] has {found} channels, against {expected}: with "
                f"channels_first={channels_first}, each series is {layout}"
            )
        collection.append(series)
    return collection


def _without_nan_padding(series: Series) -> Series:
    if not np.isnan(series.values[-1]).all():
        return series
    real = np.flatnonzero(~np.isnan(series.values).all(axis=1))
    if not len(real):
        raise InvalidValueError(f"{series.name} is NaN throughout: remove that series")
    return attrs.evolve(series, values=series.values[: real[-1] + 1])


def unpadded_length(series: Series) -> int:
    """The number of samples before a constant tail. A wholly constant series keeps them all."""
    moving = np.flatnonzero((series.values != series.values[-1]).any(axis=1))
    is_padded = len(moving) and len(series) - moving[-1] > _SHORTEST_PADDING
    return int(moving[-1]) + 1 if is_padded else len(series)


def require_real(collection: Iterable[Series]) -> None:
    """Refuse complex samples, gaps and infinities before any work is done."""
    for series in collection:
        if series.values.dtype.kind == "c":
            raise InvalidValueError(
                f"Complex data not supported, as in {series.name}: pass the real and imaginary "
                "parts as separate channels"
            )
        if not (is_finite := np.isfinite(series.values)).all():
            row, channel = np.argwhere(~is_finite)[0]
            raise InvalidValueError(
                f"{series.name} has {series.values[row, channel]} at sample {row} of channel "
                f"{channel}: fill that gap. NaN may only pad all channels at the end"
            )
