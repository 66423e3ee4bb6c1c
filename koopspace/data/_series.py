"""Time series as users hold them: arrays, lists, trials, memory maps and pandas objects."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias, cast, final

import numpy as np
from attrs import evolve, frozen
from numpy.typing import NDArray

from koopspace import _checks as check
from koopspace.data._time_index import IndexStep, step_of_index
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.typing import Array, ArrayLike

if TYPE_CHECKING:
    import pandas as pd

Trajectory: TypeAlias = ArrayLike | Sequence[ArrayLike]
"""A (time, channels) or (time,) array, a pandas object, or a list of those: several trials."""


@final
@frozen(eq=False)
class Series:
    """One (time, channels) array, which is checked and converted only a stretch at a time."""

    values: NDArray[np.generic]
    dt: float | None
    name: str
    columns: tuple[object, ...] = ()
    offset: int = 0
    index_step: IndexStep | None = None
    column_precision: float = check.EPS  # a frame's array has the widest of its columns' types

    @staticmethod
    def read(value: object, dt: float | None, name: str) -> "Series":
        """Wrap `value` without copying it. A pandas index gives `dt`, or must agree with it."""
        dt, columns = check.optional(check.positive)(dt, "dt"), column_names(value)
        step, precision = None, check.EPS
        if hasattr(value, "iloc"):
            frame = cast("pd.DataFrame", value)
            if (step := step_of_index(frame.index, name)) is not None:
                dt = dt or step.simplest()
                if not step.allows(dt):
                    raise InvalidValueError(
                        f"dt={dt:g} contradicts the index of {name}, whose step is "
                        f"{step.simplest():.9g} s: leave dt out, or ignore the index with "
                        ".to_numpy()"
                    )
            kinds = {kind for kind in np.ravel(frame.dtypes) if isinstance(kind, np.dtype)}
            precision = check.precision(*(np.empty(0, kind) for kind in kinds))
            if np.any(np.asarray(frame.isna())):  # nullable columns do not hold gaps as NaN
                value = frame.astype(object).to_numpy(na_value=np.nan)
        values = _numbers(value, name)
        if values.ndim not in (1, 2):
            raise InvalidValueError(
                f"{name} must have shape (time, channels) or (time,), got {values.shape}"
            )
        if not values.size:
            raise InvalidValueError(f"{name} is empty, with shape {values.shape}: it needs samples")
        values = values[:, None] if values.ndim == 1 else values
        return Series(values, dt, name, columns, index_step=step, column_precision=precision)

    def __len__(self) -> int:
        return len(self.values)

    def cut(self, start: int, stop: int) -> "Series":
        """A stretch as a series of its own, whose errors still give the original positions."""
        return evolve(self, values=self.values[start:stop], offset=self.offset + start)

    def require_order(self, columns: tuple[object, ...], of: str) -> None:
        """Refuse the same named channels in another order, since channels go by position."""
        if self.columns != columns and set(self.columns) == set(columns):
            raise InvalidValueError(
                f"{self.name} has the columns {check.describe(self.columns)}, and {of} has them in "
                f"the order {check.describe(columns)}: put them in one order"
            )

    def samples(self, start: int = 0, stop: int | None = None) -> Array:
        """A stretch as finite doubles in C order. It may be the caller's memory: do not write."""
        given = self.values[start:stop]
        clean = np.ascontiguousarray(given, complex if given.dtype.kind == "c" else float)
        if not (is_finite := np.isfinite(clean)).all():
            row, channel = np.argwhere(~is_finite)[0]
            raise InvalidValueError(
                f"{self.name} must be finite, got {clean[row, channel]} at sample "
                f"{self.offset + start + row} of channel {channel}: pass the pieces on either side "
                "of a gap as a list of trials"
            )
        return clean


@final
@frozen(eq=False)
class Recording:
    """Trials of one system, with the same channels and the same step of `dt` seconds."""

    trials: tuple[Series, ...]
    dt: float

    @staticmethod
    def read(value: object, dt: float | None, name: str = "trajectory") -> "Recording":
        """One series, a list of trials, or a (trials, time, channels) array."""
        parts = _trials(value, name)
        trials = (
            (Series.read(value, dt, name),)
            if parts is None
            else tuple(Series.read(part, dt, f"{name}[{i}]") for i, part in enumerate(parts))
        )
        timed = max((trial for trial in trials if trial.dt is not None), key=len, default=None)
        if timed is None or timed.dt is None:
            raise InvalidTypeError(
                f"{name} has no time index, so dt= is required: the seconds between samples"
            )
        for trial in trials:
            trial.require_order(trials[0].columns, trials[0].name)
            if trial.values.shape[1] != trials[0].values.shape[1]:
                raise InvalidValueError(
                    f"{trial.name} has {trial.values.shape[1]} channels and {trials[0].name} has "
                    f"{trials[0].values.shape[1]}: each trial must be (time, channels)"
                )
            step = trial.index_step
            if step and not step.allows(timed.dt):
                raise InvalidValueError(
                    f"{trial.name} is sampled every {trial.dt:g} s and {timed.name} every "
                    f"{timed.dt:g} s: resample the trials to one rate"
                )
        return Recording(trials, timed.dt)

    @property
    def channels(self) -> int:
        """The number of channels."""
        return int(self.trials[0].values.shape[1])

    @property
    def precision(self) -> float:
        """The rounding unit of the least precise trial."""
        return max(max(check.precision(t.values), t.column_precision) for t in self.trials)


def column_names(value: object) -> tuple[object, ...]:
    """The labels of a data frame's columns. Anything else has none."""
    return tuple(getattr(value, "columns", ()))


def _numbers(value: object, name: str) -> NDArray[np.generic]:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        value = np.where(value.mask, np.float32(np.nan), value.data)
    try:
        values = np.asarray(value)
        if values.dtype.kind == "O" and values.ndim:
            values = values.astype(complex)
            values.imag[np.isnan(values.real)] = 0  # None has become nan + nan i
        if values.dtype.kind not in "biufc":
            raise TypeError
    except (TypeError, ValueError):
        raise InvalidTypeError(
            f"{name} must be a (time, channels) array of numbers, with any time stamps in its "
            f"index; got {check.describe(value)}"
        ) from None
    return values.real if values.dtype.kind == "c" and not values.imag.any() else values


def _trials(value: object, name: str) -> Sequence[object] | None:
    """The members of `value` if they are trials, or None if they are samples."""
    if isinstance(value, np.ndarray):
        is_ragged = value.dtype == object and value.ndim == 1 and value.size and np.ndim(value[0])
        return list(value) if value.size and (value.ndim == 3 or is_ragged) else None
    if not isinstance(value, list | tuple) or not value:
        return None
    if not all(hasattr(part, "__len__") and getattr(part, "ndim", 1) for part in value):
        return None
    first, lengths = value[0], {len(part) for part in value}
    if hasattr(first, "iloc") or _numbers(first, f"{name}[0]").ndim > 1:
        return value
    is_nested = isinstance(first, list | tuple)
    is_table, is_tall = len(lengths) == 1, len(value) >= max(lengths)
    if is_nested and is_table and is_tall:
        return None
    if (is_nested and (is_table or is_tall)) or (is_table and is_tall):
        raise InvalidValueError(
            f"{name} is a list of {len(value)} sequences of length {check.describe(lengths)}, "
            "which could be samples or trials: pass one (time, channels) array, or give each trial "
            "the shape (time, 1)"
        )
    return value
