"""Collections of raw series in the layouts of scikit-learn and aeon."""

from collections.abc import Iterable
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from koopspace import _checks as check
from koopspace._warnings import warn
from koopspace.data import Names, Recording, Steps, Trajectory, with_steps
from koopspace.errors import InvalidTypeError, InvalidValueError, KoopspaceWarning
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
) -> list[Recording]:
    """Each series of `X`, uncopied, with its channels in one order.

    All must have the number of `channels` and the `names` seen in `fit`, or else the first one's.
    """
    check.flag(channels_first, "channels_first")
    if hasattr(X, "toarray"):
        raise InvalidTypeError("X is sparse, but series are dense: pass X.toarray()")
    if hasattr(X, "__array__") and not (hasattr(X, "coords") and np.ndim(np.asanyarray(X)) > 1):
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
    notices: dict[type[KoopspaceWarning], list[str]] = {}
    expected = f"{channels} in fit"
    for index, (member, step) in enumerate(members):
        # A Recording and an xarray object know which of their axes is time.
        is_turned = channels_first and not (
            isinstance(member, Recording) or hasattr(member, "dims")
        )
        series = Recording.read(
            np.transpose(cast("ArrayLike", member)) if is_turned else member,
            step,
            f"X[{index}]",
            stand_in=None if needs_dt else 1.0,
            notify=lambda message, kind: notices.setdefault(kind, []).append(message),
        )
        names = names or series.labels
        series = series.aligned(names, "the first named series")
        found = series.channels
        if channels is None:
            channels, expected = found, f"{found} in X[0]"
        if found != channels:
            layout = "(channels, time)" if channels_first else "(time, channels)"
            raise InvalidValueError(
                f"X[{index}] has {found} channels, against {expected}: with "
                f"channels_first={channels_first}, each series is {layout}"
            )
        collection.append(series)
    for kind, messages in notices.items():
        warn(f"in {len(messages)} of {len(members)} series, first: {messages[0]}", kind)
    return collection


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
