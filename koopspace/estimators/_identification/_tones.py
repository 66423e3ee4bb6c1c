"""Steady tones on a driven background, such as a seasonal cycle or a turning shaft.

A past and a future see only a few periods of a tone, so they miss or blur one that is plain in the
spectrum of the whole recording. Tones are sought there, with an autoregression as the background.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from koopspace.estimators._identification._autoregression import (
    Autoregression,
    autoregression,
    innovation,
    innovations,
)
from koopspace.estimators._identification._exponentials import Fit, least_squares
from koopspace.estimators._identification._fourier import periodogram
from koopspace.estimators._identification._modes import Mode, modes_of, nearest
from koopspace.estimators._identification._residual import Residual
from koopspace.estimators._identification._ring_down import realization
from koopspace.estimators._identification._screening import FAINT, is_marginal
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._subspace import Variates
from koopspace.estimators._identification._whiteness import white_cell
from koopspace.typing import Array, FloatArray

# A background alone shows a tone in this share of recordings. Tones come in families, such as
# harmonics, so less is asked of each further one.
_FALSE_ALARMS, _FURTHER_ALARMS = 1e-3, 1e-2
# Fewer periods than this could be a drift.
_PERIODS = 3
# A mode decays if it does so by this many errors. Its peak then covers as many half-widths.
_CLEARLY = 3
# A mode that is recorded for so many lifetimes has a peak far wider than a line.
_LIFETIMES = 60
# The slopes of a line that noise drives reach over so many bins.
_SLOPES = 16
_MAX_TRIES, _MAX_ENTRIES, _SMOOTH_MEMORY, _FINER = 8, 2**19, 16, 3


class Tones(NamedTuple):
    """The `modes` that are tones, and the `rest` of the signal."""

    modes: list[Mode]
    rest: Signal

    def echo_in(self, others: Sequence[Mode]) -> bool:
        """Whether these modes of the rest have a peak at a tone, which noise then drives."""
        bands = _narrow_bands([mode for mode in others if not mode.is_broad], self.rest)
        angles = [mode.eigenvalue.imag * self.rest.dt for mode in self.modes]
        return any(abs(angle - middle) < reach for angle in angles for middle, reach in bands)


def tones(given: Signal, found: Variates, known: Sequence[Mode]) -> Tones | None:
    """The tones that are not faint, away from the peaks that `known` modes resolve.

    Those are the modes of the variates that were `found` in the `given` signal.
    """
    source, fitted = found.signal, found.autoregression
    has_peaks = any(map(_is_resolved, known))
    # A filter, which raises the floor, also bends the background. Only narrow peaks need it.
    if source.floor > given.floor and not has_peaks:
        source = given.averaged(white_cell(given))
    # A run that is little longer than the background's memory says nothing of a tone.
    least = max(2 * max(fitted.order, _SMOOTH_MEMORY), len(fitted.errors))
    if min(source.lengths) <= least < max(source.lengths):
        source = source.cut([(k, 0, rows) for k, rows in enumerate(source.lengths) if rows > least])
    signal = attrs.evolve(source, observed=None)
    if signal.count() * signal.width > _MAX_ENTRIES:
        return None
    if source is not found.signal:
        fitted = autoregression(signal, _SMOOTH_MEMORY, center=True)
    if min(signal.lengths) <= max(2 * fitted.order, len(fitted.errors)):
        return None
    # Beside driven peaks, a line on an oscillation is more likely to be another such peak.
    closed = _narrow_bands([mode for mode in known if has_peaks and mode.eigenvalue.imag], signal)
    # Akaike's criterion lets the background follow those peaks, but also grow one at any tone.
    # Where there are none, Schwarz's keeps it smooth.
    penalty = (2 if has_peaks else math.log(fitted.rows)) * signal.width**2
    rest, energy, best = signal, signal.energy(), None
    memory, misfit = _chosen(fitted, penalty)
    for _ in range(_MAX_TRIES):
        level = _FALSE_ALARMS if best is None else _FURTHER_ALARMS
        if not (line := _highest_line(rest, memory, closed, energy, level)):
            break
        closed.append((line.rates[0].imag, math.tau / max(signal.lengths)))
        rates = np.append(best.fit.rates if best else [], line.rates)
        if not (fit := _whole_fit(signal, rates)):
            break
        shorter, lower = _chosen(fitted.of(remainder := fit.left_over(signal)), penalty)
        if not _is_significant(
            (misfit - lower) / (1 + fit.trials.is_real), level * line.share, signal
        ):
            continue
        # Once the background is white, least squares is the fit of greatest likelihood.
        white = _whole_fit(_whitened(signal, innovation(remainder, shorter)), rates)
        if white is None:
            break
        best = Residual(white.descended())
        plain = fit.trials.fit(best.fit.rates)
        memory, misfit = _chosen(fitted.of(rest := plain.left_over(signal)), penalty)
        # Noise drives it a little. Its errors allow for that, and its slopes are no further tones.
        if best.forcing[len(rates) - 1] > 1:
            closed.append((line.rates[0].imag, _SLOPES * closed[-1][1]))
    if best is None:
        return None
    sharp, modes = (modes_of(realization(x, signal.dt)) for x in (best, Residual(plain)))
    modes = [attrs.evolve(mode, error=nearest(sharp, mode).error, duals=None) for mode in modes]
    return Tones(modes, attrs.evolve(source, read=rest.read, lengths=rest.lengths))


def _chosen(fitted: Autoregression, penalty: float) -> tuple[int, float]:
    """The best order, and its deviance with this `penalty` for each row of memory."""
    criteria = fitted.rows * fitted.errors + penalty * np.arange(len(fitted.errors))
    return max(int(criteria.argmin()), 1), float(criteria.min())


def _is_resolved(mode: Mode) -> bool:
    """Whether `mode` is a peak that is well above chance, or else clearly decays."""
    decays = mode.decay_rate > _CLEARLY * mode.error.real
    return not mode.is_broad and (decays or not is_marginal(mode))


def _narrow_bands(modes: Sequence[Mode], signal: Signal) -> list[tuple[float, float]]:
    """The middle and the reach, in radians a row, of each peak that could pass for a tone."""
    rows, bands = max(signal.lengths), []
    for mode in modes:
        if (width := abs(mode.decay_rate) * signal.dt) * rows < _LIFETIMES:
            reach = _CLEARLY * (width + abs(mode.error) * signal.dt) + math.tau / rows
            bands.append((mode.eigenvalue.imag * signal.dt, reach))
    return bands


def _whole_fit(signal: Signal, rates: Array) -> Fit | None:
    fit = least_squares(signal, rates.astype(complex), center=True)
    return fit if fit and fit.trials.count == signal.count() else None


class _Line(NamedTuple):
    """A peak of a spectrum: its rate and any conjugate, and its `share` of the variance."""

    rates: list[complex]
    share: float


def _highest_line(
    signal: Signal, memory: int, closed: Sequence[tuple[float, float]], energy: float, level: float
) -> _Line | None:
    """The peak outside the `closed` bands that stands out most, if it may count at `level`.

    The background is an autoregression with this `memory`, and `energy` is that of all the signal.
    """
    trials, longest = signal.trials(), max(signal.lengths)
    is_real, step = trials[0].dtype.kind == "f", math.tau / longest
    angles, power = _spectrum(trials, longest)
    shares = (1 + is_real) * power / energy
    bins = np.flatnonzero(shares > FAINT)
    for middle, reach in [(0, _PERIODS * step), *[(math.pi, step)] * is_real, *closed]:
        bins = bins[np.abs(angles[bins] - middle) > reach]
    if not len(bins):
        return None
    heights = _spectrum(_whitened(signal, innovation(signal, memory)).trials(), longest)[1]
    peak = bins[np.argmax(heights[bins] + np.log(shares[bins]))]
    # The autoregression has bent towards any tone, and may hide half of its height.
    if not _is_significant(
        2 * heights[peak] - signal.width * len(trials), level * shares[peak], signal
    ):
        return None
    return _Line([1j * angles[peak], -1j * angles[peak]][: 1 + is_real], shares[peak])


def _spectrum(trials: Sequence[Array], longest: int) -> tuple[FloatArray, FloatArray]:
    """Angles in radians a row, and the periodograms there, summed over trials and columns."""
    size = 2 ** (_FINER * longest).bit_length()
    angles, powers = zip(*(periodogram(x - x.mean(axis=0), size) for x in trials), strict=True)
    return angles[0], np.hstack(powers).sum(axis=1)


def _is_significant(gain: float, allowance: float, signal: Signal) -> bool:
    """Whether a tone `gain`s more log-likelihood than chance.

    Its `allowance` is the rate of false alarms times its share of the variance. That spends the
    rate in proportion to the spectrum of the background, and so not where no tone could matter.
    """
    from scipy.special import gammaincc

    amplitudes = signal.width * len(signal.lengths)
    if gain <= amplitudes:
        return False
    # The root counts the frequencies between two bins that are as good as independent (Rice).
    chance = gammaincc(amplitudes, gain) * math.sqrt(gain)
    return bool(chance < allowance * amplitudes / gain)


def _whitened(signal: Signal, columns: Array) -> Signal:
    """The `innovations` as a signal. A tone stays a tone in it."""
    trials = range(len(signal.lengths))
    return signal.holding([np.vstack([*innovations(signal, k, columns)]) for k in trials])
