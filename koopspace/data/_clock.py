"""What time stamps say about sampling: its step and its missing rows, or that it is uneven."""

import math
from typing import final

import numpy as np
from attrs import frozen

from koopspace._frozen import HoldsArrays
from koopspace.data._calendar import seconds_of, stamps_of
from koopspace.errors import InvalidValueError
from koopspace.typing import FloatArray

# Stamps that stay within this share of a step from an even grid are taken to be on it.
_JITTER = 0.1
# A clock may start again off its grid after at most this share of its steps.
_RESTARTS = 0.1
# Steps this many times longer than nine in ten are pauses, and say nothing about the typical one.
_PAUSE = 20
# Uneven times may be put on a grid whose step is within this factor of their typical one.
_REGRID = 4


@final
@frozen(eq=False)
class Clock(HoldsArrays):
    """When the rows of one trial were recorded.

    Attributes
    ----------
    step, slack
        The step, and how far from it the true one may be. For uneven times, the typical step.
    ticks
        The time of each row in steps, or None if each row is one step after the last.
    is_even
        Whether the rows are a step apart, but for gaps.
    has_unit
        Whether `step` is in seconds. Row numbers only show where rows are missing.
    """

    step: float
    slack: float
    ticks: FloatArray | None
    is_even: bool
    has_unit: bool

    @staticmethod
    def read(value: object, name: str, *, numbers_rows: bool = False) -> "Clock | None":
        """The clock of these stamps, if any. With `numbers_rows`, integers are no time."""
        stamps = stamps_of(value, name)
        if len(stamps) < 2:
            return None
        times, has_unit = seconds_of(stamps), not (numbers_rows and stamps.dtype.kind in "iu")
        steps = np.diff(times)
        if not (steps.min() > 0 and math.isfinite(steps.max())):
            if np.isnan(times).any():
                raise InvalidValueError(
                    f"{name} is missing in row {np.argmax(stamps != stamps)}: drop such rows"
                )
            row = int(np.argmin((steps > 0) & np.isfinite(steps)))
            way_out = "sort the rows, drop repeated or missing stamps, or pass a list of trials"
            if steps.max() < 0:
                way_out = "reverse the rows, and negate the stamps if they are ages"
            raise InvalidValueError(
                f"{name} does not increase: it goes from {stamps[row]} to {stamps[row + 1]} at row "
                f"{row}; {way_out}"
            )
        if (even := _even(times, steps)) is not None:
            return Clock(*even, is_even=True, has_unit=has_unit)
        if not has_unit:
            raise InvalidValueError(
                f"{name} has uneven whole numbers, which could be row numbers or times: give the "
                "seconds as Recording(values, times=...), or ignore them with .to_numpy() and dt="
            )
        step = float(f"{_typical(steps):.2g}")
        return Clock(step, 0.0, times / step, is_even=False, has_unit=True)

    def allows(self, dt: float) -> bool:
        """Whether `dt` may be the true step written to six digits, or suits uneven times."""
        if not self.is_even:
            return self.step / _REGRID <= dt <= self.step * _REGRID
        return not self.has_unit or abs(dt - self.step) <= max(2 * self.slack, 1e-6 * dt)

    def simplest(self) -> float:
        """The step or rate with the fewest digits within `slack`, so that one rate has one `dt`."""
        for digits in range(1, 13):
            rounded = float(f"{self.step:.{digits}g}"), 1 / float(f"{1 / self.step:.{digits}g}")
            nearest = min(rounded, key=lambda step: abs(step - self.step))
            if abs(nearest - self.step) <= self.slack:
                break
        return rounded[0] if math.isclose(*rounded, rel_tol=1e-15) else nearest


def _even(times: FloatArray, steps: FloatArray) -> tuple[float, float, FloatArray | None] | None:
    """The step, slack and ticks of times that are even but for jitter, rounding and gaps."""
    if fit := _on_grid(times, np.arange(len(times), dtype=np.float64), steps):
        return *fit, None
    is_single = steps < 1.6 * np.partition(steps, len(steps) // 20)[len(steps) // 20]
    singles = steps[is_single]
    step = float(singles.mean())
    ticks = np.append(0, np.cumsum(np.maximum(np.round(steps / step), 1)))
    if fit := _on_grid(times, ticks, singles):
        return *fit, ticks
    if len(singles) < (1 - _RESTARTS) * len(steps):
        return None
    # The clock may have started again after each pause, so the pauses are taken out.
    strays = np.append(0, np.cumsum(np.where(is_single, steps - step, 0)))
    starts = np.maximum.accumulate(np.arange(len(times)) * np.append(True, ~is_single))
    drift = float(np.abs(strays - strays[starts]).max())
    if drift > max(2 * _JITTER * step, 2 * _tick(singles)):
        return None
    slack = 2 * drift * math.sqrt(len(steps) - len(singles) + 1) / len(singles) + 1e-13 * step
    return step, slack, np.append(0, np.cumsum(np.where(is_single, 1, steps / step)))


def _on_grid(
    times: FloatArray, ticks: FloatArray, singles: FloatArray
) -> tuple[float, float] | None:
    """The step and its slack, if `times` are a multiple of `ticks`. `singles` are one step each."""
    step = float(times[-1] / ticks[-1])
    drift = float(np.abs(times - step * ticks).max())
    if drift <= _JITTER * step or drift <= _tick(singles):
        return step, 2 * drift / float(ticks[-1]) + 1e-13 * step
    return None


def _tick(steps: FloatArray) -> float:
    """The decimal place to which regular stamps with these steps were rounded, or 0.

    Rounding leaves two steps, one tick apart. Steps of one tick and two could be lost samples.
    """
    shortest, spread = steps.min(), np.ptp(steps)
    if not 0 < spread < 0.6 * shortest:
        return 0.0
    tick = 10.0 ** round(math.log10(spread))
    ticks = steps / tick
    is_rounded = np.abs(ticks - ticks.round()).max() < 0.01 and np.ptp(ticks.round()) == 1
    return float(tick) if is_rounded else 0.0


def _typical(steps: FloatArray) -> float:
    """The mean step, pauses aside."""
    return float(steps[steps <= _PAUSE * np.quantile(steps, 0.9, method="lower")].mean())
