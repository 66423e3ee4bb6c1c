"""From the modes that instruments found to a fit by least squares, where nothing drives them."""

import math
from typing import NamedTuple, final

from attrs import frozen

from koopspace.estimators._identification._modes import Mode, modes_of, nearest, total_variance
from koopspace.estimators._identification._ring_down import MAX_ADDITIONS, ring_down
from koopspace.estimators._identification._screening import FAINT, PREDICTABLE, is_steady, screened
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._start import after_impact, start_from
from koopspace.estimators._identification._subspace import MAX_ORDER, Variates, variates

_MANY_LIFETIMES = 10
# The first third of fading trials has over this many times their mean power.
_FADING = 1.2
# Instruments seldom miss a mode that lasts, and beside driven modes an addition is one of those.
_ADDITIONS, _HARDLY_DRIVEN = 2, 1e-4


def finish(signal: Signal, found: Variates, modes: list[Mode], *, is_hidden: bool) -> list[Mode]:
    """The modes of `signal` as a ring-down, from these first guesses; or none if it is not one.

    Modes that seem driven are left to the residual, and found again there.
    """
    # Only several trials can show an eigenvalue twice, and exponentials would count it once.
    is_repeated = any(len(mode.shape) > 1 and not mode.nilpotent.any() for mode in modes)
    if is_repeated and len(signal.observed or signal.lengths) > 1:
        return []
    struck = after_impact(signal)
    # A few quiet rows can also start a steady record by accident.
    is_struck = struck is not signal and struck.is_early(max(struck.lengths) // 10)
    is_early = (found.layout.padding > 0 and not _is_level(signal)) or is_struck or not modes
    duration = struck.count() * struck.dt
    free = [m for m in modes if is_early or found.may_blend(m) or not _is_driven(m, duration)]
    driven = 1 - total_variance(free) / total if (total := total_variance(modes)) else 0
    attempt = _Attempt(struck, found, modes, is_hidden, is_early)
    if driven > 0.5 or not (split := attempt.split(free, is_alone=driven < _HARDLY_DRIVEN)):
        return []
    if driven > _HARDLY_DRIVEN:
        # A brief decay seems driven, and hardly colours the residual that it is left to.
        whole = attempt.joined(attempt.split(modes, is_alone=True))
        if len(whole) >= sum(map(len, split)) or (driven > FAINT and not split.driven):
            return whole
    return attempt.joined(split)


class _Split(NamedTuple):
    """The modes that ring down, and those that noise drives in what they leave over."""

    free: list[Mode]
    driven: list[Mode]


@final
@frozen(eq=False)
class _Attempt:
    """Least squares on `signal`, in which instruments have `found` these `modes`.

    They are no guide if it `is_early`: if it is soon over, or they found nothing in it.
    """

    signal: Signal
    found: Variates
    modes: list[Mode]
    is_hidden: bool
    is_early: bool

    def split(self, guesses: list[Mode], *, is_alone: bool) -> _Split | None:
        """The fit from these `guesses`, if it beats the instruments.

        If nothing driven was seen beside them, so that the ring-down `is_alone`, it may grow.
        """
        if (start := start_from(guesses, self.signal, self.found)) is None:
            return None
        if not self.is_early and start.fit.explained() < total_variance(self.modes) / 2:
            return None
        # Interpolation, too, hides fast modes from instruments.
        is_blind = self.is_early or self.signal.overlap > 0
        result = ring_down(
            start,
            self.found.autoregression,
            additions=MAX_ADDITIONS if is_blind else _ADDITIONS * is_alone,
            most=MAX_ORDER if self.is_hidden else self.found.order,
        )
        if result is None or (result.is_forced and not self.is_early):
            return None
        free = modes_of(result.model)
        if (start.is_cut or result.is_forced) and self.modes and not _is_sharper(free, self.modes):
            return None
        left = result.coloured
        return _Split(free, _beside(free, left, is_hidden=self.is_hidden) if left else [])

    def joined(self, split: _Split | None) -> list[Mode]:
        """All the modes of `split`, or none if it cannot give them all."""
        # Without an even grid, the residual can show that there are driven modes, but not which.
        if split is None or (split.driven and self.signal.observed):
            return []
        return split.free + split.driven


def _is_level(signal: Signal) -> bool:
    """Whether many trials are about as loud at their ends as at their starts.

    Then a past takes much of their energy only because they are short.
    """
    if not signal.is_many_trials:
        return False
    start = signal.head(max(signal.lengths) // 3 + 1)
    return start.energy() / start.count() < _FADING * signal.energy() / signal.count()


def _beside(modes: list[Mode], residual: Signal, *, is_hidden: bool) -> list[Mode]:
    """The modes of a coloured residual that are easy to predict or large beside `modes`."""
    found = variates(residual, lag=1, is_hidden=is_hidden, center=True).modes()
    duration = residual.count() * residual.dt
    faint = FAINT * total_variance(mode for mode in modes if not is_steady(mode, duration))
    return [
        mode
        for mode in screened(found, duration=duration, is_hidden=is_hidden)
        if (mode.variance > faint or mode.predictability > PREDICTABLE)
        and not _echoes(mode, modes, duration)
    ]


def _echoes(mode: Mode, modes: list[Mode], duration: float) -> bool:
    """Whether `mode` of the residual is only the forcing of one of `modes`."""
    gaps = (
        abs(other.eigenvalue.imag - mode.eigenvalue.imag) - abs(other.decay_rate) for other in modes
    )
    return min(gaps, default=math.inf) < math.tau / duration + 3 * abs(mode.error)


def _is_driven(mode: Mode, duration: float) -> bool:
    """Whether `mode` lasts for many lifetimes, which only forcing explains."""
    lifetimes, doubt = mode.decay_rate * duration, abs(mode.error) * duration
    # Forcing also puts a floor under the error, which a free decay can beat.
    return lifetimes > _MANY_LIFETIMES and lifetimes**0.5 / 2 < doubt < lifetimes


def _is_sharper(better: list[Mode], modes: list[Mode]) -> bool:
    """Whether each of `better` has under half the error of the nearest of `modes`."""
    return all(abs(mode.error) < abs(nearest(modes, mode).error) / 2 for mode in better)
