"""The sampling step that the index of a pandas object shows."""

import math
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from koopspace.errors import InvalidValueError
from koopspace.typing import FloatArray

if TYPE_CHECKING:
    import pandas as pd

# Any clock may be off its grid by this share of a step.
_JITTER = 0.02


class IndexStep(NamedTuple):
    """A step, and how far from it the true one may be, both in seconds."""

    seconds: float
    slack: float

    def allows(self, dt: float) -> bool:
        """Whether `dt` may be the true step, written to six digits or more."""
        return abs(dt - self.seconds) <= max(2 * self.slack, 1e-6 * dt)

    def simplest(self) -> float:
        """The step or rate with the fewest digits within `slack`, so that one rate has one `dt`."""
        for digits in range(1, 13):
            rounded = (
                float(f"{self.seconds:.{digits}g}"),
                1 / float(f"{1 / self.seconds:.{digits}g}"),
            )
            nearest = min(rounded, key=lambda step: abs(step - self.seconds))
            if abs(nearest - self.seconds) <= self.slack:
                break
        return rounded[0] if math.isclose(*rounded, rel_tol=1e-15) else nearest


def step_of_index(index: "pd.Index[float]", name: str) -> IndexStep | None:
    """The step of a regular index. Floats are seconds; integers label rows, and only show gaps."""
    import pandas as pd

    if index.nlevels > 1:
        raise InvalidValueError(
            f"{name} has a MultiIndex: pass a list of trials, each with one time index"
        )
    if hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    elif index.inferred_type in {"date", "datetime"}:
        index = cast("pd.Index[float]", pd.to_datetime(index, utc=True))
    kind = index.dtype.kind
    if len(index) < 2 or kind not in "Mmfiu":
        return None
    times: FloatArray = (
        np.asarray(index - index[0]) / np.timedelta64(1, "s")
        if kind in "Mm"
        else np.asarray(index, dtype=float)
    )
    step = (times[-1] - times[0]) / (len(times) - 1)
    drift = np.abs(times - times[0] - step * np.arange(len(times))).max()
    gaps = np.diff(times)
    if not (step > 0 and (drift <= _JITTER * step or drift <= _tick(gaps))):
        worst = int(np.abs(gaps - np.median(gaps[:1000])).argmax())
        raise InvalidValueError(
            f"the index of {name} is irregular or does not increase: it goes from {index[worst]} "
            f"to {index[worst + 1]} at row {worst}. Resample it, pass its regular pieces as a "
            "list of trials, or ignore it with .to_numpy() and dt="
        )
    return None if kind in "iu" else IndexStep(step, 2 * drift / len(gaps) + 1e-13 * step)


def _tick(gaps: FloatArray) -> float:
    """The decimal place to which regular stamps with these gaps were rounded, or 0.

    Rounding leaves two gaps, one tick apart. Gaps of one tick and two could be lost samples.
    """
    shortest, spread = gaps.min(), np.ptp(gaps)
    if not 0 < spread < 0.6 * shortest:
        return 0.0
    tick = 10.0 ** round(math.log10(spread))
    ticks = gaps / tick
    is_rounded = np.abs(ticks - ticks.round()).max() < 0.01 and np.ptp(ticks.round()) == 1
    return float(tick) if is_rounded else 0.0
