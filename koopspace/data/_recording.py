"""The one door for data: whatever a user holds becomes a `Recording`."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Protocol, TypeAlias, final

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays
from koopspace._warnings import warn
from koopspace.data._assembly import (
    Notify,
    common_step,
    for_each,
    in_one_order,
    members_of,
    nothing_left,
    report_glitches,
    report_layout,
)
from koopspace.data._names import Names, channel_order, check_names, is_numbering, listed
from koopspace.data._sampling import typical_length
from koopspace.data._series import Observed, Series
from koopspace.data._source import is_plain
from koopspace.data._trial import Trial, read_source
from koopspace.errors import (
    InvalidTypeError,
    InvalidValueError,
    KoopspaceError,
)
from koopspace.typing import ArrayLike, FloatArray, IntArray

# Short holes are bridged if most samples lie in runs under this long, and this share of a trial.
_SHORT_RUN, _SHORT_SHARE = 128, 1 / 8
# Where a window would not fit otherwise, holes of up to this share of it are bridged too.
_WINDOW_SHARE = 1 / 8


class Labelled(Protocol):
    """A frame, an xarray `Dataset` or a `Recording`: data that need not convert to an array."""

    def __len__(self) -> int:
        """Its size."""


Trajectory: TypeAlias = ArrayLike | Labelled | Sequence[ArrayLike | Labelled]
"""A (time, channels) or (time,) array, a frame, an xarray object or a `Recording`; or a list of
those, which are trials of one system."""


@final
@frozen(eq=False, init=False, repr=False)
class Recording(HoldsArrays):
    """A time series with its clock, the names of its channels and any known inputs.

    It is accepted wherever a trajectory is, and needs no `dt=` there. Arrays, frames and xarray
    objects become one by themselves, so build it only to say what they do not.

    Rows with NaN or a masked entry, rows that the clock skips, and lone samples that are wildly off
    both neighbours are gaps. `values` is not copied, so do not change it afterwards.

    Parameters
    ----------
    values
        A (time, channels) or (time,) array or memory map; a pandas, polars or Arrow frame; an
        xarray `DataArray` or `Dataset`; or a list of those, which are trials of one system.
    dt
        The seconds between samples. It must agree with any clock. For uneven times it is the step
        of the even grid on which windows are taken, which is by default their typical step.
    times
        When each sample was taken, as seconds, dates or durations that increase. Or the name of the
        column, axis or coordinate that says so. For trials, one of these for all or one for each.
    channels
        A name for each channel. Where the columns have names already, those to keep.
    inputs
        Known forcing: a (time, inputs) or (time,) array, or the names of its columns in `values`.
        For trials, one of these for all or one for each.
    keep_glitches
        Whether lone wild samples are part of the signal, and so too any that seem clipped or
        frozen, which the default estimators otherwise leave out.

    Attributes
    ----------
    dt
        The seconds between the rows of `trials`.
    trials
        The unbroken, evenly spaced runs. Each has `samples()` and `inputs()`.
    overlap
        How many earlier rows of a run can share a recorded sample with a row: 0 unless uneven times
        or frequent gaps have been interpolated.

    Examples
    --------
    >>> x = np.cos(np.arange(1000)[:, None] / 10 + [0, 1])
    >>> x[400:410] = np.nan
    >>> recording = ks.Recording(x, dt=0.01, channels=["left", "right"])
    >>> recording
    <Recording of 1,000 samples of (left, right), dt=0.01, in 2 runs; 10 left out>
    >>> ks.ReducedRank(2)(recording).spectrum().eigenvalues.imag.round(6)
    array([ 10., -10.])
    """

    trials: tuple[Series, ...]
    dt: float
    overlap: int
    labels: Names  # `names`, or the numbers that a frame has for its columns
    is_timed: bool  # whether `dt` is known, and not a stand-in
    _given: tuple[Trial, ...]
    _hole: float | None

    def __init__(
        self,
        values: Trajectory,
        dt: float | None = None,
        times: ArrayLike | Sequence[ArrayLike] | str | None = None,
        channels: Iterable[str] | None = None,
        inputs: Trajectory | None = None,
        *,
        keep_glitches: bool = False,
    ) -> None:
        check.flag(keep_glitches, "keep_glitches")
        members = members_of(values, "values", times)
        if any(isinstance(member, Recording) for member in members.values()):
            raise InvalidTypeError(
                "values is or holds a Recording already: use it as it is, since a list of "
                "recordings is read as trials"
            )
        names, count = check_names(channels, "channels"), len(members)
        is_split = "values" not in members
        clocks = for_each(times, count, "times", is_split=is_split)
        forcings = for_each(inputs, count, "inputs", is_split=is_split)
        sources = (
            read_source(member, name, times=clock, channels=names, inputs=forcing)
            for (name, member), clock, forcing in zip(
                members.items(), clocks, forcings, strict=True
            )
        )
        given = [Trial.of(source, keep_glitches=keep_glitches) for source in sources]
        self._join(given, check.optional(check.positive)(dt, "dt"), "values", None)
        report_glitches(given, warn)

    @staticmethod
    def read(
        value: object,
        dt: float | None,
        name: str = "trajectory",
        *,
        stand_in: float | None = None,
        keep_glitches: bool = False,
        notify: Notify = warn,
    ) -> "Recording":
        """Any trajectory, which errors call `name`. `stand_in` is the step if it has none."""
        dt = check.optional(check.positive)(dt, "dt")
        if isinstance(value, Recording):
            value._require_step(dt, name)
            return value
        given: list[Trial] = []
        fresh, labels, mean_steps = [], [], set()
        for label, member in members_of(value, name, None).items():
            if isinstance(member, Recording):
                if member._given and not any(trial.is_even for trial in member._given):
                    mean_steps.add(member.dt)
                else:
                    member._require_step(dt, label)
                    dt = dt or member.dt
                given += member._given
                labels += [member.labels] * len(member._given)
            else:
                fresh.append(Trial.of(read_source(member, label), keep_glitches=keep_glitches))
                given.append(fresh[-1])
                labels.append(fresh[-1].source.labels)
        # Uneven times have only a mean step, and trials that differ in it get a common one.
        dt = dt or (mean_steps.pop() if len(mean_steps) == 1 else None)
        recording = object.__new__(Recording)
        recording._join(given, dt, name, stand_in, labels)
        report_glitches(fresh, notify)
        if fresh and fresh[0].source.clock is None:
            report_layout(fresh[0].source, dt, notify)
        return recording

    def _require_step(self, dt: float | None, name: str) -> None:
        if dt is not None and abs(dt - self.dt) > 1e-6 * dt:
            raise InvalidValueError(
                f"dt={dt:g} contradicts {name}, whose step is {self.dt:.9g} s: leave dt out, or "
                "build every Recording with the same one"
            )

    def _join(
        self,
        given: Sequence[Trial],
        dt: float | None,
        name: str,
        stand_in: float | None,
        labels: Sequence[Names] | None = None,
    ) -> None:
        """Become these trials, once it is sure that they are of one system."""
        step = common_step(given, dt)
        if step is None and stand_in is None:
            raise InvalidTypeError(
                f"{name} has no time index, so dt= is required: the seconds between samples"
            )
        aligned, names = in_one_order(given, labels or [trial.source.labels for trial in given])
        hole = _bridged_hole(given)
        self._lay_out(aligned, step or stand_in or 1.0, names, step is not None, hole)

    def _lay_out(
        self, given: Sequence[Trial], dt: float, labels: Names, is_timed: bool, hole: float | None
    ) -> None:
        runs = [run for trial in given for run in trial.runs(dt, hole)]
        if not runs:
            raise nothing_left(given[0])
        trials, overlaps = zip(*runs, strict=True)
        self.__attrs_init__(trials, dt, max(overlaps), labels, is_timed, tuple(given), hole)

    def _from(self, given: Sequence[Trial], labels: Names, hole: float | None) -> "Recording":
        recording = object.__new__(Recording)
        recording._lay_out(given, self.dt, labels, self.is_timed, hole)
        return recording

    @staticmethod
    def of_trial(trial: Trial, dt: float) -> "Recording":
        """One trial that has been looked through already."""
        recording = object.__new__(Recording)
        recording._lay_out([trial], dt, trial.source.labels, True, None)
        return recording

    @staticmethod
    def of_runs(trials: Iterable[Series], *, like: "Recording | None" = None) -> "Recording":
        """Runs that are clean already, each as a trial, with the names and overlap of `like`."""
        runs, recording = tuple(trials), object.__new__(Recording)
        overlap = like.overlap if like and any(run.recorded for run in runs) else 0
        recording.__attrs_init__(
            runs, runs[0].dt, overlap, like.labels if like else None, True, (), None
        )
        return recording

    def __len__(self) -> int:
        return sum(map(len, self._given or self.trials))

    def __repr__(self) -> str:
        channels = check.counted(self.channels, "channel")
        channels = listed(self.names) if self.names else channels
        inputs = f" and {check.counted(self.input_count, 'input')}"
        return (
            f"<Recording of {len(self):,} samples of {channels}"
            f"{inputs if self.input_count else ''}, dt={self.dt:g}"
            f"{', interpolated' if self.overlap else ''}"
            f"{f', in {len(self.trials):,} runs' if len(self.trials) > 1 else ''}"
            f"{f'; {self.left_out:,} left out' if self.left_out else ''}>"
        )

    @property
    def channels(self) -> int:
        """The number of channels."""
        return int(self.trials[0].values.shape[1])

    @property
    def names(self) -> Names:
        """The name of each channel, or None if they go by position."""
        return None if self.labels is None or is_numbering(self.labels) else self.labels

    @property
    def input_count(self) -> int:
        """The number of known inputs."""
        forcing = self.trials[0].forcing
        return 0 if forcing is None else int(forcing.shape[1])

    @property
    def trial_count(self) -> int:
        """The number of trials that were given, before any was cut at a gap."""
        return len(self._given or self.trials)

    @property
    def precision(self) -> float:
        """The rounding unit of the least precise trial."""
        return max(trial.precision for trial in self.trials)

    @property
    def left_out(self) -> int:
        """The number of rows that hold a NaN, a masked entry or a glitch."""
        return sum(len(trial.dropped) for trial in self._given)

    @property
    def glitches(self) -> tuple[IntArray, ...]:
        """For each trial that was given, the rows that were left out as glitches."""
        return tuple(trial.glitches for trial in self._given)

    @cached_property
    def observed(self) -> tuple[Observed, ...] | None:
        """For each trial that was given, the times and values of the samples that are kept.

        It is None if every trial is one even run. Otherwise it reads all of them into memory.
        """
        if not self._given:
            return tuple(run.observed() for run in self.trials) if self.overlap else None
        given = [trial for trial in self._given if len(trial.dropped) < len(trial)]
        if len(self.trials) == len(given) and not any(run.recorded for run in self.trials):
            return None
        return tuple(trial.observed(self.dt) for trial in given)

    def rows_at(self, steps: FloatArray) -> IntArray:
        """The rows of the first trial as given, at or after so many steps from its start."""
        return np.searchsorted(self._given[0].ticks(self.dt), steps - 0.25)

    def bridged(self, rows: float = 0) -> "Recording":
        """The same samples, with short holes, and any of up to `rows` rows, filled by lines."""
        if len(self.trials) <= self.trial_count:
            return self
        return self._from(self._given, self.labels, max(rows, self._hole or 0))

    def unbridged(self) -> "Recording":
        """The same samples, with every gap in an even clock left open."""
        return self if self._hole is None else self._from(self._given, self.labels, None)

    def unstuck(self) -> "Recording":
        """The same samples, without rows in which a sensor is clipped, or all have stopped."""
        given = [trial.unstuck() for trial in self._given]
        if all(new is old for new, old in zip(given, self._given, strict=True)):
            return self
        return self._from(given, self.labels, _bridged_hole(given))

    def for_windows(self, rows: int) -> "Recording":
        """`bridged` if most samples lie in runs that are too short for windows of `rows` rows."""
        if (
            len(self.trials) <= self.trial_count
            or typical_length(list(map(len, self.trials))) > rows
        ):
            return self
        return self.bridged(_WINDOW_SHARE * rows)

    def latest(self, rows: int) -> "Recording":
        """The last `rows` rows, with short holes bridged; or fewer, back to a long one."""
        if any(len(trial) - 1 in trial.dropped for trial in self._given[-1:]):
            raise InvalidValueError(
                f"{self._given[-1].source.name} ends in a gap, so its last state is not known: "
                "cut it after its last complete row"
            )
        if len(run := self.trials[-1]) < rows:
            run = self.bridged(_WINDOW_SHARE * rows).trials[-1]
        return Recording.of_runs([run.cut(max(len(run) - rows, 0), len(run))], like=self)

    def trimmed(self, length: Callable[[NDArray[np.generic]], int]) -> "Recording":
        """With the last run of each trial cut to its `length`."""
        given = []
        for trial in self._given:
            for start, stop in trial.spans()[-1:]:
                given.append(trial.head(start + length(trial.source.values[start:stop])))
        return self._from(given, self.labels, self._hole)

    def aligned(self, names: Names, owner: str) -> "Recording":
        """With the channels in the order of the `names` that `owner` has, or else under them."""
        # A bare array is in the order of its owner, even if that has shuffled numbers.
        order = channel_order(self.labels or names, names, f"{self.trials[0].name} and {owner}")
        if order is None and (
            self.names or self.labels == names or len(names or ()) != self.channels
        ):
            return self
        if not self._given:
            return self  # runs are cut from a recording that has been aligned
        return self._from([trial.reordered(order) for trial in self._given], names, self._hole)


def _bridged_hole(given: Sequence[Trial]) -> float | None:
    """0 if gaps are so frequent that the short ones must be bridged, and otherwise None."""
    if not any(len(trial.dropped) or trial.source.clock for trial in given):
        return None
    runs = [stop - start for trial in given if trial.is_even for start, stop in trial.spans()]
    whole = typical_length([len(trial) for trial in given])
    return 0 if runs and typical_length(runs) < min(_SHORT_RUN, _SHORT_SHARE * whole) else None


def labels_of(value: object) -> Names:
    """The labels of a trajectory's channels, if it has any and can be read. No array is read."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, Recording):
        return first.labels
    if not is_plain(first):
        with suppress(KoopspaceError):  # whoever reads it in earnest says what is wrong
            return read_source(next(iter(members_of(first, "", None).values())), "").labels
    return None
