"""What is done to each spectral measure before it is transported."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._arrays import namespace
from koopspace._checks import checked, optional
from koopspace.errors import EmptySpectrumError, InvalidValueError
from koopspace.spectra import SpectralMeasure, damping_ratio, in_hertz, rounding_radius
from koopspace.typing import BoolArray, ComplexArray, FloatArray

STILL = 1e-9
"""An eigenvalue below this share of the largest is taken for zero."""


class Normalization(ABC):
    """A way to make systems that were sampled at different rates comparable.

    Examples
    --------
    >>> class PerMinute(ks.Normalization):
    ...     def __call__(self, measure):
    ...         return ks.SpectralMeasure.from_table(measure.table.in_time_unit(60))
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> ks.SOT(normalization=PerMinute())(a, b)
    120.0
    """

    __slots__ = ()

    @abstractmethod
    def __call__(self, measure: SpectralMeasure, /) -> SpectralMeasure:
        """The measure that is transported in place of `measure`."""

    @property
    def is_identity(self) -> bool:
        """Whether every measure is left as it is."""
        return False

    @property
    def is_lossless(self) -> bool:
        """Whether different measures stay different."""
        return self.is_identity

    @property
    def time_unit(self) -> str:
        """The unit of time of the resulting measures, for labels."""
        return "s"


@final
@frozen(kw_only=True)
class PhysicalTime(Normalization):
    """Compare generator eigenvalues, in 1/s, so that the sampling rate does not matter.

    The limits keep only the modes that every recording can see, and renormalise the weights.

    Parameters
    ----------
    max_frequency
        In Hz: usually the lowest Nyquist frequency of the collection.
    max_decay_rate
        In 1/s.
    unit
        The metric's unit of time, in seconds. λ and N are multiplied by it, after the limits.

    Examples
    --------
    >>> measure = ks.Operator.from_ode(np.diag([-1, -50]), dt=0.1).spectrum()
    >>> ks.PhysicalTime(max_decay_rate=10)(measure).decay_rates
    array([1.])
    >>> ks.PhysicalTime(unit=60)(measure).decay_rates
    array([  60., 3000.])
    """

    max_frequency: float | None = field(default=None, validator=checked(optional(check.positive)))
    max_decay_rate: float | None = field(default=None, validator=checked(optional(check.positive)))
    unit: float = field(default=1.0, validator=checked(check.positive))

    @property
    def is_identity(self) -> bool:
        """Whether there are no limits, and the unit is one second."""
        return self.unit == 1 and self.is_lossless

    @property
    def is_lossless(self) -> bool:
        """Whether there are no limits."""
        return self.max_frequency is None and self.max_decay_rate is None

    def __call__(self, measure: SpectralMeasure, /) -> SpectralMeasure:
        """The atoms within the limits, per `unit`."""
        if self.is_lossless:
            return in_unit(measure, self.unit)
        if not (kept := self.keeps(measure.eigenvalues)).any():
            raise EmptySpectrumError(
                f"{self!r} leaves no atom, so there is no distance: raise the limits"
            )
        return in_unit(measure.select(kept), self.unit)

    def keeps(self, eigenvalues: ComplexArray) -> BoolArray:
        """Which eigenvalues, in 1/s, are within the limits. A system's lie along the last axis."""
        slack = rounding_radius(eigenvalues, check.EPS)
        is_slow = in_hertz(np.abs(eigenvalues.imag)) <= (self.max_frequency or math.inf) + slack
        return is_slow & (-eigenvalues.real <= (self.max_decay_rate or math.inf) + slack)


@final
@frozen
class PerSample(Normalization):
    """Compare λ · dt and N · dt: systems are alike if they do the same in one sample.

    Examples
    --------
    >>> a, b = (ks.Operator.from_matrix([[0.5]], dt=dt) for dt in (1, 0.25))
    >>> ks.SGOT(normalization=ks.PerSample())(a, b)
    0.0
    """

    @property
    def time_unit(self) -> str:
        """One sample."""
        return "sample"

    def __call__(self, measure: SpectralMeasure, /) -> SpectralMeasure:
        """The measure with one sample as its unit of time."""
        return in_unit(measure, _step(measure, self))


class EigenvalueWeights(ABC):
    """A `weighting` with one formula in the eigenvalues, which a loss can differentiate."""

    __slots__ = ()

    def __call__(self, measure: SpectralMeasure, /) -> FloatArray:
        """One weight for each atom, up to a common factor."""
        return self.weigh(measure.masses, measure.eigenvalues, lambda: _step(measure, self))

    @abstractmethod
    def weigh(
        self, masses: FloatArray, eigenvalues: ComplexArray, step: Callable[[], float]
    ) -> FloatArray:
        """The same from arrays of any namespace, with each system's atoms on the last axis.

        `step` gives the systems' `dt`, or raises if they have none.
        """


@final
@frozen(kw_only=True)
class ModulusWeights(EigenvalueWeights):
    """A `weighting` that multiplies each atom's weight by |ν|, so that fleeting modes count less.

    Parameters
    ----------
    horizon
        The time in seconds over which |ν| = exp(−decay rate · horizon) is taken. The default is
        each system's own `dt`, which makes distances depend on the sampling rate.

    Examples
    --------
    >>> operator = ks.Operator.from_matrix(np.diag([0.9, 0.1]), dt=1)
    >>> ks.SGOT(weighting=ks.ModulusWeights()).measure(operator).weights
    array([0.9, 0.1])
    """

    horizon: float | None = field(default=None, validator=checked(optional(check.positive)))

    def weigh(
        self, masses: FloatArray, eigenvalues: ComplexArray, step: Callable[[], float]
    ) -> FloatArray:
        """The masses times |ν|, over the largest |ν|."""
        xp = namespace(masses)
        decays = xp.where(masses > 0, -eigenvalues.real * (self.horizon or step()), xp.inf)
        return masses * xp.exp(xp.min(decays, axis=-1, keepdims=True) - decays)


@final
@frozen
class LifetimeWeights(EigenvalueWeights):
    """A `weighting` that multiplies each atom's weight by its lifetime, 1 / |decay rate|.

    Fleeting modes, which differ most between two fits of one system, then count for little.

    Parameters
    ----------
    longest
        In seconds. Its inverse is added to each rate, so that undamped modes do not take all.

    Examples
    --------
    >>> operator = ks.Operator.from_ode(np.diag([0, -2.0]), dt=0.1)
    >>> ks.SGOT(weighting=ks.LifetimeWeights(1.0)).measure(operator).weights
    array([0.75, 0.25])
    """

    longest: float = field(validator=checked(check.positive))

    def weigh(
        self, masses: FloatArray, eigenvalues: ComplexArray, step: Callable[[], float]
    ) -> FloatArray:
        """The masses times the lifetimes, over `longest`."""
        return masses / (1 + self.longest * abs(eigenvalues.real))


@final
@frozen
class SharpnessWeights(EigenvalueWeights):
    """A `weighting` that favours resonances, over both a broad background and steady lines.

    It multiplies each atom's weight by (|ζ| + r / 10) / (ζ² + r²)^1.5, for its damping ratio ζ.
    Where broad modes overlap, no two fits split them alike, while a peak is found every time. A
    steady line, such as mains hum or a pulse, is mostly interference that comes and goes. Every
    atom keeps some weight and there is no unit of time, so a metric stays a metric.

    Parameters
    ----------
    ratio
        r. Modes with 0.6 of this damping ratio count most, and undamped ones a quarter as much.

    Examples
    --------
    >>> operator = ks.Operator.from_ode(np.diag([-1, 5j]), dt=0.1)
    >>> ks.SGOT(weighting=ks.SharpnessWeights()).measure(operator).weights.round(2)
    array([0.91, 0.09])
    """

    ratio: float = field(default=0.1, validator=checked(check.positive))

    def weigh(
        self, masses: FloatArray, eigenvalues: ComplexArray, step: Callable[[], float]
    ) -> FloatArray:
        """The masses times that function of the damping ratios."""
        xp = namespace(masses)
        sizes = xp.abs(eigenvalues)
        # Only rounding decides the ratio of a mode at zero, so that one counts as a real mode.
        moves = sizes > STILL * xp.max(sizes, axis=-1, keepdims=True)
        ratios = xp.where(moves, damping_ratio(eigenvalues), 1.0)
        return masses * (xp.abs(ratios) + self.ratio / 10) / (ratios**2 + self.ratio**2) ** 1.5


@final
@frozen
class AmplitudeWeights:
    """A `weighting` that multiplies each atom's weight by its fitted `amplitude`.

    Weak modes, which come and go between recordings, then count for little.

    Examples
    --------
    >>> operator = ks.Operator.from_matrix(np.diag([0.9, 0.1]), dt=1).with_columns(amplitude=[1, 3])
    >>> ks.SGOT(weighting=ks.AmplitudeWeights()).measure(operator).weights
    array([0.25, 0.75])
    """

    def __call__(self, measure: SpectralMeasure, /) -> FloatArray:
        """One weight for each atom, up to a common factor."""
        return np.asarray(measure.masses * measure.table.columns["amplitude"])


def in_unit(measure: SpectralMeasure, seconds: float) -> SpectralMeasure:
    """The same system, with time counted in so many `seconds`."""
    if seconds == 1:
        return measure
    step = None if measure.dt is None else measure.dt / seconds
    return SpectralMeasure(
        measure.table.in_time_unit(seconds), measure.masses, step, measure.partners
    )


def _step(measure: SpectralMeasure, user: object) -> float:
    if measure.dt is None:
        raise InvalidValueError(
            f"{user!r} needs a sampling step, but dt is None: build the measure with dt="
        )
    return measure.dt
