"""A few first fits, which show what kind of estimator is checked and what it can be held to."""

import tracemalloc
from contextlib import suppress
from typing import Final, Literal, TypeAlias, final

import attrs
import numpy as np
from attrs import frozen

from koopspace.estimators import Estimator, steps_of
from koopspace.features import Delay
from koopspace.testing._fits import Fit
from koopspace.testing._noise import MORE_DATA
from koopspace.testing._probes import DT, EXACT_WITHIN, Probes
from koopspace.testing._recordings import KnownRecording
from koopspace.testing._systems import KnownSystem, Mode

Kind: TypeAlias = Literal["exact", "consistent", "nonlinear"]
"""Right on any clean recording; right only in the limit of a long one; or in nonlinear features."""

LONG_SAMPLES: Final = 15_360
"""The length of the recordings for an estimator that is only consistent."""

_SHORT_SAMPLES: Final = 120
_PRECISE_WITHIN: Final = 1e-12


@final
@frozen(kw_only=True)
class Survey:
    """What the first fits showed.

    Attributes
    ----------
    kind
        None if they failed. The search then meets the same fault, or is on other data.
    error
        Its error in λ · dt on an easy decaying mode.
    shrinkage
        The part of that error that more data outweigh, at the length of its recordings.
    finding
        What its error does as a clean recording grows, if it is not exact.
    centres
        Whether it takes a constant for an offset, and not for a mode.
    names_features
        Whether its space says what the observables are.
    is_quadratic
        Whether it holds a matrix of all pairs of samples, so that a long recording is out of reach.
    is_timed
        Whether its settings are in seconds, so that it is made for rates near that of the fits.
    window
        How far its features look back, in samples.
    band
        The highest frequency that its features keep, in Hz.
    """

    kind: Kind | None
    error: float = np.inf
    shrinkage: float = 0
    finding: str | None = None
    centres: bool = True
    names_features: bool = False
    is_quadratic: bool = False
    is_timed: bool = False
    window: int = 0
    band: float | None = None

    @property
    def is_precise(self) -> bool:
        """Whether it is exact in double precision, with no ridge or early stop to blur it."""
        return self.kind == "exact" and self.error <= _PRECISE_WITHIN

    @property
    def short_samples(self) -> int:
        """The length of a usual recording, which holds several windows."""
        return max(_SHORT_SAMPLES, 8 * self.window)

    @property
    def long_samples(self) -> int:
        """The length of a long recording."""
        return MORE_DATA * self.short_samples if self.is_quadratic else LONG_SAMPLES


def survey(estimator: Estimator, *, rank: int, exact: bool | None) -> Survey:
    """Try `estimator`, which keeps up to `rank` modes. `exact` is what its author says of it."""
    mode = Mode(-0.125 + 3j) if rank > 1 else Mode(-0.125)
    truth = KnownSystem((mode,), dim=min(rank, 2), dt=DT, basis=1, condition=2)
    for samples in _SHORT_SAMPLES, 10 * _SHORT_SAMPLES:  # a long window needs the second
        with suppress(Exception):
            return _survey(estimator, KnownRecording(truth, samples=samples), exact)
    return Survey(kind="consistent" if exact is False else None)


def _survey(estimator: Estimator, recording: KnownRecording, exact: bool | None) -> Survey:
    fit = Fit.to(estimator, recording)
    faster = Fit.of(estimator, fit.trajectory, DT / 2, fit.truth)
    steps = steps_of(fit.features)
    bands = [step.max_frequency for step in steps if isinstance(step, Delay) and step.max_frequency]
    is_linear = _seems_linear(estimator, recording, fit) if fit.is_linear is None else fit.is_linear
    found = Survey(
        kind="exact" if is_linear else "nonlinear",
        error=_error(fit),
        centres=_centres(estimator, fit),
        names_features=fit.rows(fit.trajectory) is not None,
        is_quadratic=_is_quadratic(estimator, recording),
        is_timed=bool(bands) or (_window(fit), _size(fit)) != (_window(faster), _size(faster)),
        window=_window(fit),
        band=min(bands, default=None),
    )
    if not is_linear or exact or (exact is None and found.is_precise):
        return found
    probes = Probes(
        estimator=estimator,
        is_paired=fit.truth.rank > 1,
        samples=recording.samples,
        long_samples=found.long_samples * (1 if found.is_quadratic else 4),
        band=found.band,
    )
    if exact is None and found.error <= EXACT_WITHIN:
        return attrs.evolve(found, shrinkage=probes.shrinkage)
    return _inexact(found, probes, is_declared=exact is False)


def _inexact(found: Survey, probes: Probes, *, is_declared: bool) -> Survey:
    """Whether an estimator that misses an easy mode is consistent, or is to fail as inexact."""
    trend = probes.trend_in_words
    if probes.vanishes and (is_declared or probes.shrinkage or probes.assumes_stationarity):
        # Its recordings have a length between those two.
        bias = float(np.nan_to_num(np.sqrt(np.prod(probes.trend))))
        finding = f"only in the limit: {trend}"
        return attrs.evolve(found, kind="consistent", shrinkage=bias, finding=finding)
    if is_declared:
        return attrs.evolve(found, kind="consistent")
    finding = (
        f"A longer recording may hide the error: {trend}. But it is not that of shrinkage or of "
        "autocovariances, so see how the ends, the mean and the clock of the recording are "
        "treated. If it is deliberate, pass exact=False"
        if probes.vanishes
        else f"The error does not vanish as the recording grows: {trend}"
    )
    return attrs.evolve(found, finding=finding)


def _window(fit: Fit) -> int:
    return 0 if fit.features is None else fit.features.memory(dt=fit.dt)


def _size(fit: Fit) -> int:
    return fit.operator.factors.right.input_dim


def _error(fit: Fit) -> float:
    return float(np.abs(fit.errors(fit.truth.eigenvalues)).max())


def _centres(estimator: Estimator, fit: Fit) -> bool:
    try:
        return _error(Fit.of(estimator, fit.trajectory + 1, DT, fit.truth)) <= EXACT_WITHIN
    except Exception:  # the law of a constant channel meets it again
        return False


def _is_quadratic(estimator: Estimator, recording: KnownRecording) -> bool:
    """Whether memory grows as the square of the length, as with a kernel or a full SVD."""
    samples, peaks, was_tracing = max(400, recording.samples), [], tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        for length in samples, 2 * samples:
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            with suppress(Exception):  # the search meets it again
                Fit.to(estimator, attrs.evolve(recording, samples=length))
            peaks.append(tracemalloc.get_traced_memory()[1] - before)
    finally:
        if not was_tracing:
            tracemalloc.stop()
    return peaks[1] > max(3 * peaks[0], (2 * samples) ** 2)


def _with_mode(recording: KnownRecording, eigenvalue: complex) -> KnownRecording:
    return attrs.evolve(recording, truth=attrs.evolve(recording.truth, modes=(Mode(eigenvalue),)))


def _seems_linear(estimator: Estimator, recording: KnownRecording, fit: Fit) -> bool:
    """Whether coordinates that have no name behave as delays of the channels would."""
    if _error(fit) <= EXACT_WITHIN and not len(fit.extra):
        return True
    turn = 1j * recording.truth.modes[0].eigenvalue.imag
    harmonics = Fit.to(estimator, _with_mode(recording, turn)).errors(np.array([2, 3]) * turn)
    if np.abs(harmonics).min() <= 0.01 or not fit.operator.space.has_coordinates:
        return False
    twice = np.hstack([fit.trajectory, _with_mode(recording, -0.25 + 9j).trajectory])
    return _size(Fit.of(estimator, twice, fit.dt, fit.truth)) == 2 * _size(fit)
