"""Reading a collection of recordings, to learn one map or one bandwidth for all of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np

from koopspace import _checks as check
from koopspace._warnings import warn
from koopspace.data._names import Names
from koopspace.data._recording import Recording, Trajectory
from koopspace.data._rows import as_rows, real_rows
from koopspace.data._sampling import is_same_step
from koopspace.data._series import Series
from koopspace.errors import (
    InvalidTypeError,
    InvalidValueError,
    KoopspaceWarning,
    SpaceMismatchError,
)
from koopspace.typing import Array, ArrayLike, FloatArray

Collection: TypeAlias = Iterable[Trajectory]
"""A list of recordings of any lengths, or a (series, time, channels) array."""

Steps: TypeAlias = ArrayLike | None
"""Seconds between samples: one number, one for each series, or None to read their clocks."""

_CHUNK_ENTRIES = 2**20


@runtime_checkable
class RowMap(Protocol):
    """What reading a collection needs of a `FeatureMap`, which documents each member."""

    def __call__(self, trajectory: Array, /, *, dt: float) -> Array:
        """The feature rows."""

    def memory(self, *, dt: float) -> int:
        """How many earlier samples a row needs."""

    @property
    def channel_names(self) -> Names:
        """The channels that the map was learnt on."""

    @property
    def depends_on_dt(self) -> bool:
        """Whether the features mean something else at another sampling rate."""


def with_steps(
    collection: Collection, dt: Steps, name: str
) -> list[tuple[Trajectory, float | None]]:
    """Each member of `collection`, not yet read, with its own `dt`."""
    is_one = isinstance(collection, Mapping | Recording) or hasattr(collection, "columns")
    if is_one or getattr(collection, "ndim", None) == 2:
        raise InvalidTypeError(
            f"{name} must be a list of recordings or a (series, time, channels) array, got "
            f"{check.describe(collection)}: pass [{name}] if it is one recording, or list({name}) "
            "if it has one in each row"
        )
    members, step = check.items(collection, name), check.optional(check.positive)
    if dt is None or isinstance(dt, str) or not np.iterable(dt):
        shared = step(dt, "dt")
        return [(member, shared) for member in members]
    steps = [step(value, f"dt[{index}]") for index, value in enumerate(dt)]
    if len(steps) != len(members):
        raise InvalidValueError(
            f"dt has {len(steps)} entries for {len(members)} series: give one number, or one each"
        )
    return list(zip(members, steps, strict=True))


def read_collection(
    collection: Collection, *, after: RowMap | None, dt: Steps, needs_dt: bool = False
) -> list[Recording]:
    """The recordings, once it is sure that `after` takes them all into one space."""
    if after is not None and not isinstance(after, RowMap):
        raise InvalidTypeError(
            f"after must be of type FeatureMap, such as Delay(1.0); got {check.describe(after)}"
        )
    recordings = read_members(
        collection, dt, stand_in=None if needs_dt or after is not None else 1.0
    )
    names = (after and after.channel_names) or first_labels(recordings)
    owner = repr(after) if after and after.channel_names else "the first named series"
    recordings = [recording.unbridged().aligned(names, owner) for recording in recordings]
    first = recordings[0]
    for index, recording in enumerate(recordings):
        if recording.channels != first.channels:
            raise SpaceMismatchError(
                f"collection[{index}] has {recording.channels} channels and collection[0] has "
                f"{first.channels}: each series must be (time, channels)"
            )
        if after is None:
            continue
        if after.depends_on_dt and not is_same_step(recording.dt, first.dt):
            raise SpaceMismatchError(
                f"{after!r} takes collection[{index}] and collection[0] into different spaces, at "
                f"dt={recording.dt:g} and {first.dt:g}: give a Delay a max_frequency"
            )
        window = after.memory(dt=recording.dt) + 1
        recordings[index] = recording.for_windows(window)
        if (longest := max(map(len, recordings[index].trials))) < window:
            raise InvalidValueError(
                f"collection[{index}] has {longest} samples, but {after!r} needs {window} at "
                f"dt={recording.dt:g}: shorten the window, and put time along the first axis"
            )
    return recordings


def read_members(
    collection: Collection, dt: Steps, *, stand_in: float | None = None
) -> list[Recording]:
    """At least one recording, each by itself. `stand_in` is the step of those that have none."""
    members = with_steps(collection, dt, "collection")
    if not members:
        raise InvalidValueError("collection is empty: it needs at least one series")
    return read_each(members, "collection", stand_in=stand_in)


def read_each(
    members: Sequence[tuple[object, float | None]],
    name: str,
    *,
    stand_in: float | None,
    keep_glitches: bool = False,
) -> list[Recording]:
    """The recording of each member at its step. Each kind of warning is given once."""
    notices: dict[type[KoopspaceWarning], list[str]] = {}

    def note(message: str, kind: type[KoopspaceWarning]) -> None:
        notices.setdefault(kind, []).append(message)

    recordings = [
        Recording.read(
            member,
            step,
            f"{name}[{index}]",
            stand_in=stand_in,
            keep_glitches=keep_glitches,
            notify=note,
        )
        for index, (member, step) in enumerate(members)
    ]
    for kind, messages in notices.items():
        warn(f"in {len(messages)} of {len(members)} series, first: {messages[0]}", kind)
    return recordings


def first_labels(recordings: Iterable[Recording]) -> Names:
    """The order of channels for a collection: that of its first member with names."""
    return next((recording.labels for recording in recordings if recording.labels), None)


def trial_chunks(trial: Series, *, after: RowMap | None, dt: float) -> Iterator[Array]:
    """The feature rows of one trial, a few megabytes at a time."""
    memory = 0 if after is None else after.memory(dt=dt)
    start, size = 0, 1024
    while start < len(trial) - memory:
        rows = trial.samples(start, start + size + memory)
        if after is not None:
            rows = as_rows(after(rows, dt=dt), f"the features of {trial.name}")
        yield rows
        start, size = start + size, max(_CHUNK_ENTRIES // rows.shape[1], memory, 16)


def feature_chunks(recordings: Iterable[Recording], *, after: RowMap | None) -> Iterator[Array]:
    """The rows of the whole collection, as `after` sees them."""
    for recording in recordings:
        for trial in recording.trials:
            yield from trial_chunks(trial, after=after, dt=recording.dt)


def sample_rows(
    recordings: Iterable[Recording],
    count: int,
    *,
    after: RowMap | None,
    rng: np.random.Generator,
) -> FloatArray:
    """Up to `count` real rows, drawn evenly and without replacement from the whole collection."""
    # Each row gets a random key, and the rows with the smallest keys are kept.
    pieces: list[FloatArray] = []
    keys, bar = np.empty(0), 1.0
    for chunk in feature_chunks(recordings, after=after):
        drawn = rng.random(len(chunk))
        pieces.append(real_rows(chunk[drawn < bar], "collection"))
        keys = np.concatenate([keys, drawn[drawn < bar]])
        if len(keys) > 2 * count:
            kept = np.argsort(keys)[:count]
            pieces, keys = [np.concatenate(pieces)[kept]], keys[kept]
            bar = float(keys[-1])
    return np.concatenate(pieces)[np.argsort(keys)[:count]]
