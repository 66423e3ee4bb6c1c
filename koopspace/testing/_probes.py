"""Clean recordings of one oscillation, which show why an estimator is inexact.

An error that stays as the recording grows is a fault. One that vanishes is the price of a method
if it comes from shrinkage or from assuming stationarity. A slip in how the ends, the mean or the
clock of a recording are treated vanishes too, so each of the two has a test that a slip fails.
"""

import math
from functools import cached_property
from typing import Final, final

import numpy as np
from attrs import frozen

from koopspace.estimators import Estimator
from koopspace.testing._fits import Fit, with_repeats
from koopspace.testing._noise import MORE_DATA, REQUIRED_GAIN
from koopspace.testing._recordings import KnownRecording, highest_angular
from koopspace.testing._report import NotApplicableError
from koopspace.testing._systems import KnownSystem, Mode

EXACT_WITHIN: Final = 2e-5
"""The error in λ · dt that an exact estimator may have on well-conditioned data."""

DT: Final = 0.1
"""The step of every probe."""

_ROUNDING: Final = 1e-12
_SLOW: Final = 1 / 17  # cycles a sample, which leave a part of a period over
_STEEP: Final = 12  # a decay or a growth over the recording that leaves one end all but silent


@final
@frozen(eq=False, kw_only=True)
class Probes:
    """Fits of `estimator` to a pair of modes, or to one complex mode if that is all it keeps.

    Attributes
    ----------
    samples, long_samples
        The lengths of a short and of a long recording.
    band
        The highest frequency that it can be given, in Hz.
    """

    estimator: Estimator
    is_paired: bool
    samples: int
    long_samples: int
    band: float | None

    @cached_property
    def trend(self) -> tuple[float, float]:
        """The errors in λ · dt on a lasting oscillation, in a shorter and in a long recording."""
        shorter, longer = (  # both end at the same phase, which is not that of the start
            abs(self._error(self._recording(0, (samples // 20 + 0.3) / samples, samples)))
            for samples in (self.long_samples // MORE_DATA, self.long_samples)
        )
        return shorter, longer

    @property
    def vanishes(self) -> bool:
        """Whether the error falls with the length, or is gone. A refusal is not held against it."""
        shorter, longer = self.trend
        return not (math.isinf(longer) or longer > max(REQUIRED_GAIN * shorter, EXACT_WITHIN))

    @property
    def trend_in_words(self) -> str:
        """`trend` for a report."""
        shorter, longer = (error / DT for error in self.trend)
        if not math.isfinite(shorter + longer):
            return "it finds no lasting oscillation in a recording with no noise"
        return (
            f"a lasting oscillation with no noise is off by {shorter:.2g}/s with "
            f"{self.long_samples // MORE_DATA} samples, and by {longer:.2g}/s with "
            f"{self.long_samples}"
        )

    @cached_property
    def shrinkage(self) -> float:
        """The false damping per step from a prior or a ridge that more data outweigh; else 0.

        That changes the damping alike in every recording. A false pair of samples does not where
        the signal is silent, nor does a lost mean or trend over many whole periods. A wrong clock
        moves only the frequency of a lasting mode, and rounded samples err at random.
        """
        cycles = min(0.3, 0.5 * highest_angular(DT, self.band) * DT / math.tau) * self.samples
        fast, near = ((round(cycles) + more) / self.samples for more in (0, 1))
        probes = [(0, _SLOW), (0, fast), (0, near), (-_STEEP, fast), (_STEEP, fast)]
        errors = np.real([self._error(self._recording(*probe, self.samples)) for probe in probes])
        slow, *others = errors * np.sign(errors[1])  # a correction of the bias adds growth instead
        is_uniform = all(max(abs(slow) / 4, _ROUNDING) < error < math.inf for error in others)
        is_uniform &= math.isclose(others[0], others[1], rel_tol=0.3)
        falls = is_uniform and self.trend[1] <= REQUIRED_GAIN * self.trend[0]
        return float(max(others)) if falls else 0.0

    @cached_property
    def assumes_stationarity(self) -> bool:
        """Whether it reads growth as decay, as methods that work from autocovariances do.

        A regression with a mistake in it still sees the growth, unless it wraps the recording
        around, as `np.roll` does, or pads it to a power of two.
        """
        try:
            growing = Fit.to(self.estimator, self._recording(_STEEP, _SLOW, self.samples))
        except NotApplicableError:
            return True
        if (growing.found.real * DT * self.samples > _STEEP / 4).any():
            return False
        fit = Fit.to(self.estimator, self._recording(-1.5, _SLOW, self.samples))
        rolled = Fit.of(self.estimator, np.roll(fit.trajectory, 40, axis=0), DT, fit.truth)
        unpadded = self._recording(-1.5, _SLOW, 2 ** self.samples.bit_length())
        wraps = np.abs(rolled.errors(fit.found)).max(initial=0) <= 1e-9
        return not wraps and abs(self._error(unpadded)) > 1e-9

    def _recording(self, growth: float, cycles: float, samples: int) -> KnownRecording:
        """`growth` is the exponent over the recording, and `cycles` are per sample."""
        mode = Mode(complex(growth / samples, math.tau * cycles) / DT)
        truth = KnownSystem(
            (mode,), dim=1 + self.is_paired, dt=DT, real=self.is_paired, basis=1, condition=2
        )
        return KnownRecording(truth, samples=samples)

    def _error(self, recording: KnownRecording) -> complex:
        """The error in λ · dt: ∞ if it finds no mode, and NaN if it raises."""
        try:
            fit = Fit.to(self.estimator, recording)
            return complex(fit.errors(with_repeats(fit.truth))[0])
        except Exception:
            return complex(math.nan)
