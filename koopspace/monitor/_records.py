"""Reading a long record, cutting it by time, and choosing how to fit its parts."""

import math
from contextlib import suppress

from koopspace.data import Recording, Trajectory
from koopspace.errors import EmptySpectrumError, InvalidValueError
from koopspace.estimators import ReducedRank, Regressor
from koopspace.features import Delay, Standardize
from koopspace.operators import Operator

_DELAY_ENTRIES = 256


def one_record(recording: Trajectory, dt: float | None, estimator: Regressor | None) -> Recording:
    """`recording` as `estimator` reads it, if it is one trial and so has one clock."""
    record = Recording.read(recording, dt, "recording")
    if record.trial_count > 1:
        raise InvalidValueError(
            f"recording has {record.trial_count} trials, and must be one record along one clock: "
            "concatenate them, with a row of NaN at each joint"
        )
    return as_read_by(estimator, record)


def as_read_by(estimator: Regressor | None, record: Recording) -> Recording:
    """`record` with its channels in the order of learnt features, which its parts then keep."""
    features = None if estimator is None else estimator.features
    return record if features is None else record.aligned(features.channel_names, repr(features))


def between(record: Recording, start: float, stop: float) -> Recording | None:
    """The runs from `start` up to `stop` steps after the beginning, if there are any."""
    runs = []
    for run in record.trials:
        first, last = (math.ceil(min(max(x - run.offset, 0), len(run))) for x in (start, stop))
        if first < last:
            runs.append(run.cut(first, last))
    return Recording.of_runs(runs, like=record) if runs else None


def fit_or_none(estimator: Regressor, part: Recording) -> Operator | None:
    """The fit with its errors, unless `part` has no mode, is constant, or has no whole delay."""
    memory = 0 if estimator.features is None else estimator.features.memory(dt=part.dt)
    runs = [run.values for run in part.trials if len(run) > memory + 2]
    if not any((run != runs[0][0]).any() for run in runs):
        return None
    with suppress(EmptySpectrumError):
        operator = estimator.fit(part).operator
        return operator if "standard_error" in operator.spectrum().table.columns.names else None
    return None


def open_estimator(record: Recording, *, most: int) -> ReducedRank:
    """Up to `most` raw delays, which leave room for modes of any frequency that are yet to come."""
    delay = Delay(max(min(_DELAY_ENTRIES // record.channels, most), 2) * record.dt)
    return ReducedRank(features=Standardize.from_data([record]) >> delay)
