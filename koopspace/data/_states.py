"""States at which a model is evaluated, one in each row, which need not be a time series."""

import numpy as np
from attrs import evolve

from koopspace.data._names import names_of
from koopspace.data._recording import Recording
from koopspace.data._source import NO_CLOCK
from koopspace.data._trial import Trial, read_source
from koopspace.errors import InvalidValueError


def read_states(value: object, dt: float, name: str, *, channels: int, last: bool) -> Recording:
    """Every row of `value`, or the `last` alone, as one run whatever its clock says.

    A flat sequence is a single state if it has one entry for each of several `channels`.
    """
    source = read_source(value, name, times=NO_CLOCK)
    if source.values.shape == (channels, 1) and channels > 1 and np.asarray(value).ndim == 1:
        labels = names_of(value.keys()) if hasattr(value, "keys") else None
        source = evolve(source, values=source.values.T, labels=labels)
    start = len(source.values) - 1 if last else 0
    trial = Trial.of(evolve(source, values=source.values[start:]), keep_glitches=True)
    if len(trial.dropped):
        raise InvalidValueError(
            f"{name} must be finite, got nan at sample {start + trial.dropped[0]}: drop that row"
        )
    return Recording.of_trial(trial, dt)
