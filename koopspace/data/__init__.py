"""Recordings, their clocks, and collections of them, in the forms that users hold them."""

from koopspace.data._collection import (
    Collection,
    RowMap,
    Steps,
    feature_chunks,
    read_collection,
    sample_rows,
    trial_chunks,
    with_steps,
)
from koopspace.data._rows import as_rows, real_rows
from koopspace.data._sampling import nearest_whole, whole_above, windows
from koopspace.data._series import Recording, Series, Trajectory, column_names

__all__ = [
    "Collection",
    "Recording",
    "RowMap",
    "Series",
    "Steps",
    "Trajectory",
    "as_rows",
    "column_names",
    "feature_chunks",
    "nearest_whole",
    "read_collection",
    "real_rows",
    "sample_rows",
    "trial_chunks",
    "whole_above",
    "windows",
    "with_steps",
]
