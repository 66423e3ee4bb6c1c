"""The names of channels, and how two lists of them are matched."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias, cast

import numpy as np

from koopspace import _checks as check
from koopspace.errors import InvalidValueError, SpaceMismatchError
from koopspace.typing import IntArray

Names: TypeAlias = tuple[str, ...] | None
"""One name for each channel, or None for channels that go by position."""

_MOST_LISTED = 12


def check_names(value: object, name: str, *, count: int | None = None) -> Names:
    """Distinct names that a user has given, for `count` channels if that is known."""
    if value is None:
        return None
    given = [value] if isinstance(value, str) else cast("Iterable[object]", value)
    names = tuple(map(str, check.items(given, name)))
    if len(set(names)) < len(names):
        repeated = next(label for label in names if names.count(label) > 1)
        raise InvalidValueError(f"{name} has {repeated!r} twice: give each channel its own name")
    if not names or count not in (None, len(names)):
        raise InvalidValueError(
            f"{name} has {len(names)} entries for {count or 'the'} channels: give one name each"
        )
    return names


def names_of(labels: Iterable[object]) -> Names:
    """The labels of columns as names, unless some repeat or are positions such as 0.25."""
    members = list(labels)
    names = tuple(map(str, members))
    is_position = any(isinstance(label, float | np.floating) for label in members)
    return None if is_position or len(set(names)) < len(names) else names


def is_numbering(names: tuple[str, ...]) -> bool:
    """Whether these are the labels that pandas or polars gives to the columns of a bare array."""
    return any(
        all(label == f"{prefix}{index}" for index, label in enumerate(names))
        for prefix in ("", "column_")
    )


def _unshuffled(names: Names) -> Names:
    """The numbering that `names` are in some order, if any. Unnamed channels meet them as that."""
    ordered = tuple(sorted(names or (), key=lambda label: (len(label), label)))
    return ordered if ordered and is_numbering(ordered) else None


def listed(names: Iterable[object]) -> str:
    """Names or rows as they should appear in a message."""
    members = list(names)
    more = f", and {len(members) - _MOST_LISTED:,} more" if len(members) > _MOST_LISTED else ""
    return f"({', '.join(map(str, members[:_MOST_LISTED]))}{more})"


def positions_of(wanted: Sequence[str], labels: Names, argument: str, columns: str) -> list[int]:
    """Where each of the names in an `argument` is among the `labels` of these `columns`."""
    positions = {label: index for index, label in enumerate(labels or ())}
    if absent := [label for label in wanted if label not in positions]:
        raise InvalidValueError(
            f"{argument} names {listed(absent)}, but {columns} are {listed(positions)}: choose "
            "among those, or rename them first"
        )
    return [positions[label] for label in wanted]


def channel_order(names: Names, wanted: Names, owners: str) -> IntArray | None:
    """Where each of `wanted` is in `names`, or None if the channels already match by position."""
    if names != wanted:
        names, wanted = names or _unshuffled(wanted), wanted or _unshuffled(names)
    if names is None or wanted is None or names == wanted:
        return None
    positions = {label: index for index, label in enumerate(names)}
    if positions.keys() == set(wanted):
        return np.array([positions[label] for label in wanted], np.intp)
    if is_numbering(names) or is_numbering(wanted):
        return None
    raise SpaceMismatchError(
        f"{owners} have the channels {listed(names)} and {listed(wanted)}, of which "
        f"{listed(sorted(positions.keys() ^ set(wanted)))} are not in both: select or rename the "
        "columns, or pass bare arrays to match them by position"
    )
