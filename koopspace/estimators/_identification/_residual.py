"""What a fit of exponentials leaves over: its colour, its unevenness, and what it still holds."""

import math
from functools import cached_property
from typing import final

import numpy as np
from attrs import frozen

from koopspace.estimators._identification._exponentials import Fit
from koopspace.estimators._identification._fourier import periodogram, transform
from koopspace.estimators._identification._whiteness import is_white, surprise
from koopspace.typing import Array, ComplexArray, FloatArray

# A local excess of noise is no accident from this `surprise` on.
_SURPRISING = 9.0
# An exponential counts if noise would fit as well in one of exp(7) recordings.
_EVIDENCE = 7.0
# The background of a spectral line is measured over this many of its widths, up to this angle.
_BACKGROUND, _WIDEST = 16, math.pi / 4
# The fit absorbs the top of the peak that forcing makes: about this many times what is left.
_ABSORBED = 10
# Broad noise has this median over its mean power: 0.69 if it is white.
_FLAT = 0.5
# A guess at a rate stays below π, where a real signal could not tell it from its conjugate.
_HIGHEST_ANGLE = 3.1
# The floor of a spectrum is compared between bands, unless its lines could fill one.
_BANDS, _ENTRIES_A_LINE = 4, 64


@final
@frozen(eq=False, slots=False)
class Residual:
    """The residual of `fit`. Unless `is_trusted`, its noise may be coloured, and swell and fade."""

    fit: Fit
    is_trusted: bool = True

    @cached_property
    def rows(self) -> Array:
        """All trials end to end, at unit covariance."""
        return self.fit.residual @ self.fit.whitener

    @cached_property
    def is_white(self) -> bool:
        """Whether no band of frequencies stands out."""
        return is_white(periodogram(self.rows)[1], np.ones(1))

    @property
    def is_swelling(self) -> bool:
        """Whether it is clearly louder where some exponential lives."""
        return bool(self.swells().max(initial=1) > 1)

    @property
    def is_broad(self) -> bool:
        """Whether most of it is spread over all frequencies."""
        power = periodogram(self.rows)[1]
        return bool(np.median(power) > _FLAT * power.mean())

    @property
    def has_flat_floor(self) -> bool:
        """Whether it could be white noise under more exponentials.

        Under a taper those are narrow lines, where a mode that noise drives has long slopes.
        """
        is_one_run = self._times[-1] == len(self.fit.batches[0].residual) - 1
        if self.rows.size < _ENTRIES_A_LINE * max(len(self.fit.rates) + 2, 8) or not is_one_run:
            return True
        power = periodogram(self.rows * np.hanning(len(self.rows))[:, None])[1]
        floors = [np.median(band) for band in np.array_split(power, _BANDS)]
        scatter = 2 * math.sqrt(2 * _BANDS / power.size)
        return bool(max(floors) <= 2 * math.exp(4 * scatter) * min(floors))

    def evidence(self, gains: FloatArray, rates: ComplexArray) -> FloatArray:
        """How far the sum of squares that each rate `gains` is beyond the best that noise gives."""
        columns = sum(batch.residual[0].size for batch in self.fit.batches)
        # A complex amplitude, like a bin of a periodogram, has two degrees of freedom.
        bins = columns * np.where(self.fit.trials.is_lone(rates), 0.5, 1)
        return surprise(gains / columns, bins) - math.log(self.fit.trials.count) - _EVIDENCE

    def support(self) -> FloatArray:
        """The `evidence` for each rate of the fit."""
        gains = sum(
            np.sum(np.abs(batch.amplitudes @ self.fit.whitener) ** 2, axis=(1, 2))
            / np.sum(np.abs(batch.unmixing) ** 2, axis=1)
            for batch in self.fit.batches
        )
        levels = 1 if self.is_trusted else np.maximum(self.colours, 1) * self.swells()
        return self.evidence(np.asarray(gains / levels), self.fit.rates)

    @cached_property
    def colours(self) -> FloatArray:
        """The power of the noise around each rate and in its shape, where white noise has 1."""
        if self.is_white:
            return np.ones(len(self.fit.rates))
        gaps, power, widths = self._lines
        near = gaps <= np.maximum(np.minimum(_BACKGROUND * widths, _WIDEST), 4 * widths)
        medians = [np.median(column[kept]) for column, kept in zip(power.T, near.T, strict=True)]
        return np.asarray(np.divide(medians, math.log(2)), float)

    def swells(self, *, of_slopes: bool = False) -> FloatArray:
        """The noise's variance where each exponential, or else its slope, lives, over its mean.

        It is 1 unless it is clearly more, as for noise that follows the signal.
        """
        total = weighted = squares = np.zeros(len(self.fit.rates))
        for batch in self.fit.batches:
            weights = np.abs(batch.slopes() if of_slopes else batch.exponentials) ** 2
            noise = np.mean(np.abs(self.fit.whitened(batch)) ** 2, axis=1)
            total, squares = total + weights.sum(axis=0), squares + np.sum(weights**2, axis=0)
            weighted = weighted + noise @ weights
        ratios = weighted / np.maximum(total, 1e-300)
        bins = total**2 / np.maximum(squares, 1e-300) * len(self.fit.whitener) / 2
        return np.where(surprise(ratios, bins) > _SURPRISING, ratios, 1.0)

    @cached_property
    def forcing(self) -> FloatArray:
        """The factor by which noise that drives each mode raises its variance: 1 if none shows.

        It shows in the mode's own shape, and near its frequency.
        """
        gaps, power, widths = self._lines
        shares = self._fill / (1 + self.fit.trials.is_lone(self.fit.rates))
        # A background that was itself estimated leaves room for a peak of half its height.
        levels, factors = self.colours * (1 if self.is_white else 1.5), np.ones(len(widths))
        for near in (gaps <= widths, gaps <= 4 * widths):
            ratios = power.mean(axis=0, where=near) / levels
            is_clear = surprise(ratios, near.sum(axis=0) * shares) > _SURPRISING
            factors = np.maximum(factors, is_clear * _ABSORBED * ratios)
        return factors

    def best_addition(self) -> list[complex]:
        """The rate, with any conjugate, that explains most of it, if that is no accident."""
        fit, is_real = self.fit, self.fit.trials.is_real
        longest, residuals = fit.trials.span, [fit.whitened(batch) for batch in fit.batches]
        best, bar, decay = 0j, 0.0, 1 / longest
        while decay < 1:
            # One transform tries every frequency at this decay, over the rows where it is alive.
            alive = min(math.ceil(4 / decay), longest)
            size, gains = 2 ** (alive.bit_length() + (alive < longest)), np.zeros(1)
            for group, batch, residual in zip(
                fit.trials.groups, fit.batches, residuals, strict=True
            ):
                times = group.times[: np.searchsorted(group.times, alive)]
                envelope = (np.exp(-decay * group.times)[:, None] * group.weights)[: len(times)]
                along, known = (
                    np.sum(np.abs(transform(times, envelope * part[: len(times)], size)) ** 2, 1)
                    for part in (residual, batch.basis)
                )
                whole = np.sum(envelope**2)
                gains = gains + along / np.maximum(whole - known, 0.02 * whole)
            angle = math.tau * np.fft.fftfreq(size)[gains.argmax()]
            if is_real:
                angle = 0 if abs(angle) < decay / 2 else min(abs(angle), _HIGHEST_ANGLE)
            rate = np.array([complex(-decay, angle)])
            if (evidence := self.evidence(gains.max(keepdims=True), rate)[0]) > bar:
                best, bar = complex(rate[0]), evidence
            decay *= 4
        return [best, best.conjugate()][: 1 + (is_real and best.imag != 0)] if bar else []

    @cached_property
    def _times(self) -> FloatArray:
        """The time of each of `rows`, with the trials end to end."""
        clocks = [g.times for g in self.fit.trials.groups for _ in range(g.values.shape[1])]
        starts = np.cumsum([0, *(clock[-1] + 1 for clock in clocks)])
        return np.concatenate([clock + start for clock, start in zip(clocks, starts, strict=False)])

    @property
    def _fill(self) -> float:
        """The independent values in a bin of the spectrum: fewer than one if rows are missing."""
        return float(min(len(self._times) / (self._times[-1] + 1), 1))

    @cached_property
    def _lines(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """For each bin and rate, their angle apart and the power in its shape; and its width."""
        size, rates = round(self._times[-1]) + 1, self.fit.rates
        shapes = self.fit.shapes() @ self.fit.whitener
        along = self.rows @ (shapes.conj().T / np.linalg.norm(shapes, axis=1))
        power = np.abs(transform(self._times, along, size)) ** 2 / len(along)
        turns = np.fft.fftfreq(size)[:, None] - rates.imag / math.tau
        gaps = math.tau * np.abs(turns - turns.round())
        return gaps, power, np.abs(rates.real) + 4 * math.tau / self.fit.trials.span
