"""The arrays and data sets of xarray, whose time may run along any axis."""

import re
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from koopspace.data._calendar import DAY, MONTH
from koopspace.data._clock import Clock
from koopspace.data._frames import TIME_NAME, index_clock
from koopspace.data._names import Names, listed, names_of, positions_of
from koopspace.data._source import Source, table_of
from koopspace.errors import InvalidValueError

if TYPE_CHECKING:
    import xarray as xr

_SAMPLES = re.compile(r"(sample|step|frame|snapshot)s?", re.I)
_CHANNELS = re.compile(r"(channel|sensor|variable|feature|electrode|node)s?", re.I)
_TRIALS = re.compile(r"(trial|epoch|run|repeat|member|realization|realisation)s?", re.I)
_UNITS = {
    word: seconds
    for words, seconds in {
        "ns nanosecond": 1e-9,
        "us µs microsecond": 1e-6,
        "ms millisecond": 1e-3,
        "s sec second": 1.0,
        "min minute": 60.0,
        "h hr hour": 3600.0,
        "d day": DAY,
        "month": MONTH,
        "yr year": 12 * MONTH,
    }.items()
    for word in words.split()
}


def is_xarray(value: object) -> bool:
    """Whether `value` is a `DataArray` or a `Dataset`."""
    return hasattr(value, "dims") and hasattr(value, "coords")


def xarray_trials(value: object, name: str, times: object) -> Sequence[object] | None:
    """The trials, if an axis is named for them or the array is (trials, time, channels)."""
    array = cast("xr.DataArray", value)
    axis = next((dim for dim in array.dims if _TRIALS.fullmatch(str(dim))), None)
    if axis is None and len(array.dims) == 3 and not hasattr(array, "data_vars"):
        is_timed = _time_axis(array, name, times, default=1) == array.dims[1]
        axis = array.dims[0] if is_timed else None
    if axis is None or len(array.dims) == 1:
        return None
    return [array.isel({axis: index}) for index in range(array.sizes[axis])]


def read_xarray(
    value: object, name: str, *, times: object, channels: Names, inputs: Names
) -> Source:
    """As `read_frame`. All axes but that of time hold channels, as do a data set's variables."""
    array, precision = cast("xr.DataArray", value), 0.0
    if hasattr(value, "data_vars"):
        variables = cast("xr.Dataset", value)
        kinds = [v.dtype for v in variables.data_vars.values() if v.dtype.kind in "fc"]
        precision = max((float(np.finfo(kind).eps) for kind in kinds), default=0.0)
        array = variables.to_dataarray("variable").transpose(..., "variable")
    axis = _time_axis(array, name, times, default=0)
    array = array.transpose(axis, ...)
    clock = None
    if (label := axis if times is None else times) is axis or isinstance(label, str):
        clock = _clock(array, label, name, is_named=times is not None)
    values = table_of(array.to_numpy().reshape(len(array), -1), name)
    is_labelled = array.ndim == 2 and array.dims[1] in array.indexes
    labels = names_of(array.indexes[array.dims[1]]) if is_labelled else None
    owner = f"the channels of {name}"
    forcing = values[:, positions_of(inputs, labels, "inputs", owner)] if inputs else None
    if labels and (channels or inputs):
        kept = channels or tuple(label for label in labels if label not in (inputs or ()))
        values = table_of(values[:, positions_of(kept, labels, "channels", owner)], name)
        labels = kept
    return Source(values, name, labels, clock, forcing, precision)


def _clock(array: "xr.DataArray", label: Hashable, name: str, *, is_named: bool) -> Clock | None:
    """The clock of a coordinate, in its `units`. Bare integers number rows unless `is_named`."""
    if label not in array.coords:
        return None
    stamps, where = array[label].to_numpy(), f"the coordinate {label!r} of {name}"
    if stamps.dtype.kind in "fiu" and (unit := array[label].attrs.get("units")):
        word = str(unit).split()[0].lower()
        if (seconds := _UNITS.get(word) or _UNITS.get(word.removesuffix("s"))) is None:
            raise InvalidValueError(
                f"{where} has the units {unit!r}, whose length in seconds is not known: give the "
                "seconds as Recording(values, times=...)"
            )
        return Clock.read(stamps.astype(np.float64) * seconds, where)
    return Clock.read(stamps, where) if is_named else index_clock(array.indexes.get(label), name)


def _time_axis(array: "xr.DataArray", name: str, times: object, *, default: int) -> Hashable:
    """The axis that `times` names, or else the one that most looks like time."""
    if isinstance(times, str):
        if times not in {*array.dims, *array.coords} or array[times].ndim != 1:
            raise InvalidValueError(
                f"times={times!r} is no axis or coordinate of {name}, whose axes are "
                f"{listed(array.dims)}: name the one along which time runs"
            )
        return array[times].dims[0]

    def likeness(dim: Hashable) -> tuple[bool, ...]:
        kind = array[dim].dtype.kind
        return (
            kind in "Mm",
            bool(TIME_NAME.fullmatch(str(dim))),
            bool(_SAMPLES.fullmatch(str(dim))),
            kind not in "OSUT" and not _CHANNELS.fullmatch(str(dim)),
            dim == array.dims[default],
        )

    if not array.dims:
        raise InvalidValueError(f"{name} is a single number: it needs an axis of time")
    return max(array.dims, key=likeness)
