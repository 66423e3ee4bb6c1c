"""From the modes that instruments found to a fit by least squares, where nothing drives them."""

import math

import numpy as np

from koopspace.estimators._identification._modes import Mode, modes_of
from koopspace.estimators._identification._ring_down import MAX_ADDITIONS, least_squares, ring_down
from koopspace.estimators._identification._screening import FAINT, PREDICTABLE, is_steady, screened
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._subspace import MAX_ORDER, Variates, variates
from koopspace.typing import Array, ComplexArray

# Averaging loses 0.1% of the information on a mode that turns by this many radians in a cell.
_FINE_ANGLE = 0.1
# Least squares takes up to this many rows times columns and exponentials, or else just the start.
_MAX_ENTRIES = 2**20
_MANY_LIFETIMES = 10
# Instruments seldom miss a mode that lasts, and beside driven modes an addition is one of those.
_ADDITIONS, _HARDLY_DRIVEN = 2, 1e-4
# An impact is the first row with this share of the peak power, after rows with this share of its.
_LOUD, _QUIET, _LATEST_ONSET = 0.1, 0.02, 2**16
# Of many modes, instruments get the faint ones wrong.
_ALWAYS_GUESSED, _GUESSED_FROM = 4, 1e-3


def finish(
    signal: Signal, found: Variates, modes: list[Mode], *, is_hidden: bool, all_free: bool = False
) -> list[Mode]:
    """The modes of `signal` as a ring-down, from these first guesses; or none if it is not one.

    Modes that seem driven are left to the residual, unless they are `all_free`.
    """
    onsets = [] if signal.observed else list(map(_onset, signal.head(_LATEST_ONSET).trials()))
    signal = signal.skipping(onsets) if any(onsets) else signal
    # Instruments are no guide to a signal that is soon over, or that they found nothing in.
    is_early = found.layout.padding > 0 or any(onsets) or not modes
    duration, total = signal.count() * signal.dt, sum(mode.variance for mode in modes)
    free = [
        mode
        for mode in modes
        if all_free or is_early or found.may_blend(mode) or not _is_driven(mode, duration)
    ]
    driven = 1 - sum(mode.variance for mode in free) / total if modes else 0
    if driven > 0.5:
        return []
    # Only several trials can show an eigenvalue twice, and exponentials would count it once.
    trials = len(signal.observed or signal.lengths)
    if trials > 1 and any(len(mode.shape) > 1 and not mode.nilpotent.any() for mode in modes):
        return []
    guesses = _guesses(_sharpest(free) if signal.overlap else free)
    fastest = np.abs(guesses).max() * signal.dt if modes else math.inf
    cell = min(round(found.signal.dt / signal.dt), _FINE_ANGLE / max(fastest, 1e-12))
    fine = signal if signal.observed else signal.averaged(2 ** int(math.log2(max(cell, 1))))
    rates, row = guesses * fine.dt, len(guesses) + fine.width + 1
    rates.imag[np.isclose(rates.imag, math.pi, rtol=1e-12, atol=0)] = math.pi
    samples = max(fine.count(), sum(len(times) for times, _ in fine.observed or ()))
    if is_long := samples * row > _MAX_ENTRIES:
        fine = fine.head(_MAX_ENTRIES // (8 * row * trials))
    if (start := least_squares(fine, rates, center=found.center)) is None:
        return []
    energy = sum(np.vdot(group.values, group.values).real for group in start.trials.groups)
    explained = (energy - np.vdot(start.residual, start.residual).real) / start.trials.count
    if not is_early and explained < total / 2:
        return []
    is_blind = is_early or signal.overlap > 0  # interpolation hides fast modes from instruments
    result = ring_down(
        start,
        fine,
        found.autoregression,
        additions=MAX_ADDITIONS if is_blind else _ADDITIONS * (driven < _HARDLY_DRIVEN),
        most=MAX_ORDER if is_hidden else found.order,
    )
    if result is None or (result.is_forced and not is_early):
        return []
    better = modes_of(result.model)
    if (is_long or result.is_forced) and modes and not _is_sharper(better, modes):
        return []
    others = _beside(better, result.coloured, is_hidden=is_hidden) if result.coloured else []
    if driven > _HARDLY_DRIVEN:
        # A brief decay seems driven, and hardly colours the residual that it is left to.
        whole = finish(signal, found, modes, is_hidden=is_hidden, all_free=True)
        if len(whole) >= len(better) + len(others) or (driven > FAINT and not others):
            return whole
    # Without an even grid, the residual can show that there are such modes, but not which.
    return [] if others and signal.observed else better + others


def _onset(rows: Array) -> int:
    """The rows before an impact, if the trial starts with a quiet stretch."""
    power = np.sum(np.abs(rows - rows[:1]) ** 2, axis=1)
    onset = int(np.argmax(power > _LOUD * power.max())) if len(rows) else 0
    if onset < 3 or power[:onset].mean() > _QUIET * power[onset : 2 * onset].mean():
        return 0
    # Noise is rough, where the slow start of a motion is smooth.
    quiet = rows[:onset]
    return (
        onset if np.var(np.diff(quiet, axis=0), axis=0).sum() >= quiet.var(axis=0).sum() / 4 else 0
    )


def _guesses(modes: list[Mode]) -> ComplexArray:
    """As many distinct eigenvalues as the rank of each mode that is worth a guess."""
    modes, values = sorted(modes, key=lambda mode: -mode.variance), []
    for place, mode in enumerate(modes):
        if (
            place < _ALWAYS_GUESSED
            or mode.variance > _GUESSED_FROM * modes[0].variance
            or _is_sharp(mode)
        ):
            size, spacing = len(mode.shape), max(abs(mode.error), 1e-3 * abs(mode.decay_rate))
            spread = [mode.eigenvalue + spacing * (k - (size - 1) / 2) for k in range(size)]
            values += spread + [value.conjugate() for value in spread if mode.is_paired]
    return np.array(values, complex)


def _sharpest(modes: list[Mode]) -> list[Mode]:
    """The few modes of an interpolated signal that are best known. Its errors add dozens more."""
    simple = [mode for mode in modes if len(mode.shape) == 1] or modes[:1]
    return sorted(simple, key=lambda mode: abs(mode.error))[:_ALWAYS_GUESSED]


def _is_sharp(mode: Mode) -> bool:
    return mode.predictability > 3 * mode.chance


def _beside(modes: list[Mode], residual: Signal, *, is_hidden: bool) -> list[Mode]:
    """The modes of a coloured residual that are easy to predict or large beside `modes`."""
    found = variates(residual, lag=1, is_hidden=is_hidden, center=True).modes()
    duration = residual.count() * residual.dt
    faint = FAINT * sum(mode.variance for mode in modes if not is_steady(mode, duration))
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
    return all(abs(mode.error) < abs(_nearest(modes, mode).error) / 2 for mode in better)


def _nearest(modes: list[Mode], mode: Mode) -> Mode:
    return min(modes, key=lambda other: abs(other.eigenvalue - mode.eigenvalue))
