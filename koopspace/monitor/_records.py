"""Reading a long record, cutting it by time, and choosing how to fit its parts."""

import math
from contextlib import suppress

import numpy as np

from koopspace.data import Recording, Trajectory
from koopspace.errors import EmptySpectrumError, InvalidValueError
from koopspace.estimators import ConstantError, ReducedRank, Regressor
from koopspace.features import Delay, Standardize
from koopspace.operators import Operator

_DELAY_ENTRIES = 256
# An end of a window is silent if it has this share of the mean power for this share of the time.
# What is left needs so many samples, or a quarter of the window.
_SILENT, _LATE, _LIVE = 0.15, 0.1, 200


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


def end_of(record: Recording) -> float:
    """The steps from the beginning to the end of the last run."""
    return record.trials[-1].offset + len(record.trials[-1])


def between(record: Recording, start: float, stop: float) -> Recording | None:
    """The runs from `start` up to `stop` steps after the beginning, if there are any."""
    runs = []
    for run in record.trials:
        first, last = (math.ceil(min(max(x - run.offset, 0), len(run))) for x in (start, stop))
        if first < last:
            runs.append(run.cut(first, last))
    return Recording.of_runs(runs, like=record) if runs else None


def live_part(stretch: Recording, start: float, stop: float) -> Recording | None:
    """A window without any silent ends, if enough is left. A fit would model the jumps too."""
    if (window := between(stretch, start, stop)) is None:
        return None
    steps = np.concatenate([run.offset + np.arange(len(run) - 1) for run in window.trials])
    moves = np.abs(np.vstack([np.diff(run.samples(), axis=0) for run in window.trials]))
    if not moves.any():
        return None
    moves = moves[:, moves.any(axis=0)]
    powers = (moves / moves.max(axis=0)) ** 2  # those of a dying signal itself could underflow
    # This falls along a silent end, and rises elsewhere.
    excess = np.cumsum(np.mean(powers / powers.mean(axis=0), axis=1) - _SILENT)
    first, last = int(excess.argmin()), int(excess.argmax())
    if last - first < min((stop - start) / 4, _LIVE):
        return None
    start = steps[first] + 1 if first > _LATE * len(steps) else start
    return between(window, start, steps[last] if last < (1 - _LATE) * len(steps) else stop)


def fit_or_none(estimator: Regressor, part: Recording | None) -> Operator | None:
    """The fit with its errors, unless `part` has no mode, is constant, or has no whole delay."""
    if part is None:
        return None
    memory = 0 if estimator.features is None else estimator.features.memory(dt=part.dt)
    runs = [run.values for run in part.trials if len(run) > memory + 2]
    # Without centring, a fit takes a constant for a mode, and raises no `ConstantError`.
    rounding = max(4 * part.precision, 1e-13)
    if all(np.allclose(run, runs[0][0], rtol=rounding, atol=0) for run in runs):
        return None
    with suppress(EmptySpectrumError, ConstantError):
        operator = estimator.fit(part).operator
        return operator if "standard_error" in operator.spectrum().table.columns else None
    return None


def open_estimator(record: Recording, *, most: int) -> ReducedRank:
    """Up to `most` raw delays, which leave room for modes of any frequency that are yet to come."""
    delay = Delay(max(min(_DELAY_ENTRIES // record.channels, most), 2) * record.dt)
    return ReducedRank(features=Standardize.from_data([record]) >> delay)
