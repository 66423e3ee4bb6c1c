"""A few first fits, which show what kind of estimator is checked and what it can be held to."""

import tracemalloc
from contextlib import suppress
from typing import Literal, TypeAlias, final

import attrs
import numpy as np
from attrs import frozen

from koopspace.estimators import Estimator
from koopspace.features import Delay
from koopspace.spaces import Chain
from koopspace.testing._fits import Fit, with_repeats
from koopspace.testing._recordings import KnownRecording
from koopspace.testing._report import NotApplicableError
from koopspace.testing._systems import KnownSystem, Mode
from koopspace.typing import ComplexArray

Kind: TypeAlias = Literal["exact", "consistent", "nonlinear"]
"""Right on any clean recording; right only in the limit of a long one; or in nonlinear features."""

EXACT_WITHIN = 2e-5
"""The error in λ · dt that an exact estimator may have on well-conditioned data."""

_DT = 0.1


@final
@frozen(kw_only=True)
class Survey:
    """What the first fits showed.

    Attributes
    ----------
    kind
        None if they failed. The search then meets the same fault, or is on other data.
    is_exact
        Whether it found a decaying mode exactly, as it can in polynomials of a linear system.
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
    is_exact: bool = False
    is_quadratic: bool = False
    is_timed: bool = False
    window: int = 0
    band: float | None = None


def survey(estimator: Estimator, *, rank: int, exact: bool | None) -> Survey:
    """Try `estimator`, which keeps up to `rank` modes. `exact` is what its author says of it."""
    mode = Mode(-0.125 + 3j) if rank > 1 else Mode(-0.125)
    truth = KnownSystem((mode,), dim=min(rank, 2), dt=_DT, basis=1, condition=2)
    for samples in 120, 1200:  # a long window needs the second
        with suppress(Exception):
            return _survey(estimator, KnownRecording(truth, samples=samples), exact)
    return Survey(kind="consistent" if exact is False else None)


def _survey(estimator: Estimator, recording: KnownRecording, exact: bool | None) -> Survey:
    fit = Fit.to(estimator, recording)
    faster = Fit.of(estimator, fit.trajectory, _DT / 2, fit.truth)
    steps = fit.features.steps if isinstance(fit.features, Chain) else [fit.features]
    bands = [step.max_frequency for step in steps if isinstance(step, Delay) and step.max_frequency]
    kind: Kind = "exact"
    if not (_seems_linear(estimator, recording, fit) if fit.is_linear is None else fit.is_linear):
        kind = "nonlinear"
    elif exact is False or (exact is None and _assumes_stationarity(estimator, recording, fit)):
        kind = "consistent"
    return Survey(
        kind=kind,
        is_quadratic=_is_quadratic(estimator, recording),
        is_exact=_is_exact(fit),
        is_timed=bool(bands) or (_window(fit), _size(fit)) != (_window(faster), _size(faster)),
        window=_window(fit),
        band=min(bands, default=None),
    )


def _window(fit: Fit) -> int:
    return 0 if fit.features is None else fit.features.memory(dt=fit.dt)


def _size(fit: Fit) -> int:
    return fit.operator.factors.right.input_dim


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
    return peaks[1] > max(3 * peaks[0], 4 * (2 * samples) ** 2)


def _has(fit: Fit, eigenvalues: ComplexArray, within: float) -> list[bool]:
    """Whether each of `eigenvalues` was found, within this error in λ · dt."""
    gaps = np.abs(np.subtract.outer(eigenvalues, fit.found)) * fit.dt
    return list(gaps.min(axis=1, initial=np.inf) <= within)


def _is_exact(fit: Fit) -> bool:
    return all(_has(fit, with_repeats(fit.truth), EXACT_WITHIN))


def _with_modes(recording: KnownRecording, *modes: Mode) -> KnownRecording:
    return attrs.evolve(recording, truth=attrs.evolve(recording.truth, modes=modes))


def _seems_linear(estimator: Estimator, recording: KnownRecording, fit: Fit) -> bool:
    """Whether coordinates that have no name behave as delays of the channels would."""
    if _is_exact(fit) and not len(fit.extra):
        return True
    (mode,) = recording.truth.modes
    orbit = Fit.to(estimator, _with_modes(recording, Mode(1j * mode.eigenvalue.imag)))
    harmonics = np.array([2j, 3j]) * mode.eigenvalue.imag
    if any(_has(orbit, harmonics, 0.01)) or not fit.operator.space.has_coordinates:
        return False
    twice = np.hstack([fit.trajectory, _with_modes(recording, Mode(-0.25 + 9j)).trajectory])
    return _size(Fit.of(estimator, twice, fit.dt, fit.truth)) == 2 * _size(fit)


def _assumes_stationarity(estimator: Estimator, recording: KnownRecording, fit: Fit) -> bool:
    """Whether it works from autocovariances, as Yule–Walker does, and so cannot be exact.

    Such a method reads growth as decay. A regression with a mistake in it still sees the growth.
    """
    if _is_exact(fit):
        return False
    (mode,) = recording.truth.modes
    rate = 12 / (recording.samples * recording.dt)
    try:
        growing = Fit.to(
            estimator, _with_modes(recording, Mode(complex(rate, mode.eigenvalue.imag)))
        )
    except NotApplicableError:
        return True
    # Pairing the last sample with the first, as `np.roll` does, also hides growth.
    rolled = Fit.of(estimator, np.roll(fit.trajectory, 40, axis=0), fit.dt, fit.truth)
    return bool((growing.found.real < rate / 2).all()) and not all(_has(rolled, fit.found, 1e-9))
