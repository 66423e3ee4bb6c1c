"""Recordings, their clocks, and collections of them, in the forms that users hold them."""

from koopspace.data._collection import (
    Collection,
    RowMap,
    Steps,
    feature_chunks,
    first_labels,
    read_collection,
    read_each,
    read_members,
    sample_rows,
    trial_chunks,
    with_steps,
)
from koopspace.data._grid import interpolated
from koopspace.data._names import Names, channel_order, check_names, listed
from koopspace.data._recording import Recording, Trajectory, labels_of
from koopspace.data._rows import as_rows, real_rows
from koopspace.data._sampling import (
    is_same_step,
    lag_in_samples,
    nearest_whole,
    typical_length,
    whole_above,
    windows,
)
from koopspace.data._series import Observed, Series, doubles
from koopspace.data._source import trials_of
from koopspace.data._states import read_states
from koopspace.data._stream import Stream

__all__ = [
    "Collection",
    "Names",
    "Observed",
    "Recording",
    "RowMap",
    "Series",
    "Steps",
    "Stream",
    "Trajectory",
    "as_rows",
    "channel_order",
    "check_names",
    "doubles",
    "feature_chunks",
    "first_labels",
    "interpolated",
    "is_same_step",
    "labels_of",
    "lag_in_samples",
    "listed",
    "nearest_whole",
    "read_collection",
    "read_each",
    "read_members",
    "read_states",
    "real_rows",
    "sample_rows",
    "trial_chunks",
    "trials_of",
    "typical_length",
    "whole_above",
    "windows",
    "with_steps",
]
