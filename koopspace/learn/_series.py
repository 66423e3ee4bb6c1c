"""Collections of raw series in the layouts of scikit-learn and aeon."""

from collections.abc import Iterable
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from koopspace import _checks as check
from koopspace.data import Names, Recording, Steps, Trajectory, first_labels, read_each, with_steps
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.typing import ArrayLike

RawSeries: TypeAlias = Iterable[Trajectory]
"""A (series, time, channels) or (series, time) array, or a list of series of any lengths."""

# Two equal samples are chance in quantised data.
_SHORTEST_PADDING = 3


def read_series(
    X: RawSeries,
    dt: Steps,
    *,
    channels_first: bool,
    channels: int | None = None,
    names: Names = None,
    needs_dt: bool = True,
    keep_glitches: bool = False,
) -> list[Recording]:
    """Each series of `X`, uncopied, with its channels in one order.

    All must have the number of `channels` and the `names` seen in `fit`, or else the first one's.
    """
    check.flag(channels_first, "channels_first")
    if hasattr(X, "toarray"):
        raise InvalidTypeError("X is sparse, but series are dense: pass X.toarray()")
    if hasattr(X, "dims") and getattr(X, "ndim", 0) > 1:
        X = list(X)  # the members of an xarray keep their clock and their names
    elif hasattr(X, "__array__") and not hasattr(X, "dims"):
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
    if channels_first:
        members = [(_time_first(member), step) for member, step in members]
    collection = read_each(
        members, "X", stand_in=None if needs_dt else 1.0, keep_glitches=keep_glitches
    )
    owner = "the series in fit" if names else "the first named series"
    names, expected = names or first_labels(collection), f"{channels} in fit"
    collection = [series.aligned(names, owner) for series in collection]
    for index, series in enumerate(collection):
        found = series.channels
        if channels is None:
            channels, expected = found, f"{found} in X[0]"
        if found != channels:
            layout = "(channels, time)" if channels_first else "(time, channels)"
            raise InvalidValueError(
                f"X[{index}] has {found} channels, against {expected}: with "
                f"channels_first={channels_first}, each series is {layout}"
            )
    return collection


def _time_first(series: Trajectory) -> Trajectory:
    """A `Recording` and an xarray object know already which of their axes is time."""
    if isinstance(series, Recording) or hasattr(series, "dims"):
        return series
    return np.transpose(cast("ArrayLike", series))


def unpadded_length(values: NDArray[np.generic]) -> int:
    """The number of samples before a constant tail. A wholly constant series keeps them all."""
    moving = np.flatnonzero((values != values[-1]).any(axis=1))
    is_padded = len(moving) and len(values) - moving[-1] > _SHORTEST_PADDING
    return int(moving[-1]) + 1 if is_padded else len(values)


def require_real(collection: Iterable[Recording]) -> None:
    """Refuse complex samples before any work is done."""
    for series in (run for recording in collection for run in recording.trials):
        if series.values.dtype.kind == "c":
            raise InvalidValueError(
                f"Complex data not supported, as in {series.name}: pass the real and imaginary "
                "parts as separate channels"
            )
