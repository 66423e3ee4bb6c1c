"""Finding the trials in what a user has passed, and checking that they are of one system."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from koopspace import _checks as check
from koopspace.data._names import Names, channel_order, listed
from koopspace.data._source import Source, looks_transposed, starts_with_clock, trials_of
from koopspace.data._trial import Trial, names_columns
from koopspace.data._xarray import is_xarray, xarray_trials
from koopspace.errors import (
    GlitchWarning,
    InvalidValueError,
    KoopspaceWarning,
    TransposedWarning,
)

Notify: TypeAlias = Callable[[str, type[KoopspaceWarning]], None]


def members_of(value: object, name: str, times: object) -> dict[str, object]:
    """Each trial, under the name that errors give it."""
    parts = xarray_trials(value, name, times) if is_xarray(value) else trials_of(value, name)
    return {name: value} if parts is None else {f"{name}[{i}]": x for i, x in enumerate(parts)}


def for_each(value: object, count: int, name: str, *, is_split: bool) -> Sequence[object]:
    """`times` or `inputs` for each of `count` trials, from one for all or one for each."""
    if not is_split or not isinstance(value, list | tuple | np.ndarray) or names_columns(value):
        return [value] * count
    is_nested = len(value) > 0 and hasattr(value[0], "__len__")
    if is_nested and len(value) == count:
        return list(value)
    if is_nested and not isinstance(value, np.ndarray):
        raise InvalidValueError(
            f"{name} has {len(value)} entries for {count} trials: give one each, or one for all"
        )
    return [value] * count


def common_step(given: Sequence[Trial], dt: float | None) -> float | None:
    """`dt` if every clock allows it, or else the step of the longest even trial."""
    timed = [(t, clock) for t in given if (clock := t.source.clock) is not None and clock.has_unit]
    if not timed:
        return dt
    best, its = max(timed, key=lambda pair: (pair[1].is_even, len(pair[0])))
    step = dt or its.simplest()
    for trial, clock in timed:
        if clock.allows(step):
            continue
        if dt is not None:
            raise InvalidValueError(
                f"dt={dt:g} contradicts the clock of {trial.source.name}, whose step is "
                f"{'' if clock.is_even else 'about '}{clock.simplest():.9g} s: leave dt out, or "
                "ignore the clock with .to_numpy()"
            )
        raise InvalidValueError(
            f"{trial.source.name} is sampled every {clock.simplest():g} s and {best.source.name} "
            f"every {step:g} s: resample the trials to one rate"
        )
    return step


def in_one_order(given: Sequence[Trial], labels: Sequence[Names]) -> tuple[list[Trial], Names]:
    """The trials with their channels in the order of the first named one, and those names."""
    lead = next((index for index, names in enumerate(labels) if names), 0)
    first, aligned = given[lead].source, []
    for trial, names in zip(given, labels, strict=True):
        source = trial.source
        order = channel_order(names, labels[lead], f"{source.name} and {first.name}")
        for kind, own, wanted in (
            ("channels", source.values, first.values),
            ("inputs", source.inputs, first.inputs),
        ):
            counts = [0 if table is None else table.shape[1] for table in (own, wanted)]
            if counts[0] != counts[1]:
                raise InvalidValueError(
                    f"{source.name} has {counts[0]} {kind} and {first.name} has {counts[1]}: each "
                    f"trial must have the same (time, {kind})"
                )
        aligned.append(trial.reordered(order))
    return aligned, labels[lead]


def nothing_left(trial: Trial) -> InvalidValueError:
    """The error for a trial in which every row is a gap."""
    source = trial.source
    is_dead = np.isnan(source.values).all(axis=0)
    if is_dead.any() and not is_dead.all():
        dead = np.array(source.labels)[is_dead] if source.labels else np.flatnonzero(is_dead)
        cause = f"is NaN throughout the channels {listed(dead)}: drop those"
    elif is_dead.all():
        cause = "is NaN throughout: remove that series"
    else:
        cause = "has a NaN in every row: put its channels and inputs on one clock, or drop some"
    return InvalidValueError(f"{source.name} {cause}")


def report_glitches(trials: Sequence[Trial], notify: Notify) -> None:
    """Give the rows that were left out as glitches, if any were."""
    if spoilt := [trial for trial in trials if len(trial.glitches)]:
        count, first = sum(len(trial.glitches) for trial in spoilt), spoilt[0]
        more = f", and more in {len(spoilt) - 1} other trials" if len(spoilt) > 1 else ""
        notify(
            f"left out {check.counted(count, 'lone sample')} wildly off both neighbours, in rows "
            f"{listed(first.glitches)} of {first.source.name}{more}: pass "
            "Recording(values, dt, keep_glitches=True) if they are real",
            GlitchWarning,
        )


def report_layout(source: Source, dt: float | None, notify: Notify) -> None:
    """Say so if a bare array seems to be something other than (time, channels)."""
    if looks_transposed(source.values):
        notify(
            f"{source.name} has shape {source.values.shape}, read as (time, channels), but is "
            "far smoother along its second axis: transpose it, or pass Recording(values, dt) "
            "if time does run along the first",
            TransposedWarning,
        )
    elif dt and starts_with_clock(source, dt):
        notify(
            f"the first column of {source.name} counts time or rows, and is fitted as a channel: "
            "pass values[:, 1:], or Recording(values, dt) if it is a channel",
            KoopspaceWarning,
        )
