"""How an estimator behaves under noise: whether it converges, and whether its errors are honest.

These laws are statistical. Each takes more recordings until its verdict is clear, so that chance
alone hardly ever fails one, and the seeds follow from the example, so that a failure repeats.
"""

from collections.abc import Callable, Iterable
from typing import Final, Literal, TypeAlias, final

import attrs
import numpy as np
from attrs import define, field, frozen

from koopspace.estimators import Estimator
from koopspace.testing._fits import Fit, listed, relative_errors, with_repeats
from koopspace.testing._recordings import KnownRecording, rounded
from koopspace.testing._report import (
    LawViolationError,
    NotApplicableError,
    evidence_of,
    only_if,
    require,
)
from koopspace.typing import ComplexArray

Noise: TypeAlias = Literal["process", "sensor", "both"]
"""Noise that drives the system, noise that is added to its readings, or the two at once."""

_Kind: TypeAlias = Noise | Literal["slight"]
_NAMES: Final[dict[_Kind, str]] = {
    "process": "process noise",
    "sensor": "sensor noise",
    "both": "both at once",
    "slight": "slight sensor noise",
}

SLIGHT_NOISE: Final = 0.05
"""Sensor noise that leaves a local search near its start. A bias shows as clearly as with more."""

# With 16 times the data the error should fall to a quarter. It stays above a half if there is a
# bias of half the scatter of the short recordings.
MORE_DATA, REQUIRED_GAIN = 16, 0.55
_CLEAR_GAIN, _SHORT_FITS, _LONG_FITS = 0.4, 8, 5
# Errors in λ · dt. A mode that is missed counts as the first, and no long fit may have the second.
_MISSED, _FAR = 0.2, 0.03
_FAR_SHAPE = 0.5

_COVERAGE_SAMPLES, _BATCH, _BATCHES = 1024, 32, 5
# Intervals of 95% must cover this share, at the last batch and to stop at an earlier one.
_REQUIRED_COVERAGE, _CLEAR_COVERAGE = 0.86, 0.92
# The actual errors must be this share of the stated ones. Under sensor noise alone, neighbouring
# residuals cancel, so the usual formulas are on the safe side.
_TIGHTNESS: Final[dict[_Kind, float]] = {
    "process": 0.6,
    "sensor": 0.25,
    "both": 0.6,
    "slight": 0.25,
}

_ORDER_FITS, _MOST_SPURIOUS = 20, 4


def _with_decays(recording: KnownRecording, rates: Iterable[float]) -> KnownRecording:
    modes = tuple(
        attrs.evolve(mode, eigenvalue=complex(-rounded(rate), mode.eigenvalue.imag))
        for mode, rate in zip(recording.truth.modes, rates, strict=True)
    )
    return attrs.evolve(recording, truth=attrs.evolve(recording.truth, modes=modes))


def undamped(recording: KnownRecording) -> KnownRecording:
    """The same frequencies with no decay and no forcing."""
    return _with_decays(attrs.evolve(recording, noise=0), [0] * len(recording.truth.modes))


def driven(recording: KnownRecording) -> KnownRecording:
    """The same frequencies with moderate decays, kept at about unit size by process noise."""
    modes, dt = recording.truth.modes, recording.dt
    fastest = max(abs(mode.eigenvalue.imag) for mode in modes) * dt
    pace = min(1, 10 * fastest) or 1  # an oversampled oscillation must stay one
    damped = _with_decays(recording, (pace * (0.04 + i % 4 * 0.03) / dt for i in range(len(modes))))
    return attrs.evolve(damped, noise=rounded(0.25 * (pace / dt) ** 0.5), last_amplitude=1)


@final
@define
class Demand:
    """The kinds of noise that an estimator is held to, over all the examples of one check.

    With no `noise` any one will do, but it must be the same throughout.
    """

    noise: Noise | None
    _open: list[_Kind] = field(init=False)
    _shown: set[_Kind] = field(init=False, factory=set)

    def __attrs_post_init__(self) -> None:
        if self.noise is None:
            self._open = ["process", "sensor", "slight"]
        else:
            self._open = ["process", "sensor", "both"] if self.noise == "both" else [self.noise]

    @property
    def option(self) -> Noise | None:
        """The `noise=` that repeats a failure on one example alone."""
        if self.noise is None and not {"process", "slight"} <= set(self._open):
            return "process" if "process" in self._open else "sensor"
        return self.noise

    def converges(self, law: Callable[[_Kind], None]) -> str:
        """`holds`, after which the kinds that failed are not tried again."""
        outcomes = self._judged(law)
        self._open = [kind for kind in self._open if not isinstance(outcomes[kind], str)]
        self._shown |= {kind for kind, outcome in outcomes.items() if outcome is None}
        return _under(kind for kind in self._open if kind in self._shown)

    def holds(self, law: Callable[[_Kind], None]) -> str:
        """Require `law` under the kinds that are demanded, and say under which it held."""
        return _under(kind for kind, outcome in self._judged(law).items() if outcome is None)

    def _judged(self, law: Callable[[_Kind], None]) -> dict[_Kind, str | NotApplicableError | None]:
        """For each open kind, the evidence against `law`, the reason not to try it, or None."""
        outcomes: dict[_Kind, str | NotApplicableError | None] = {}
        for kind in self._open:
            is_implied = kind == "slight" and outcomes.get("sensor", "") is None
            outcomes[kind] = None if is_implied else _outcome(law, kind)
        failures = [f"under {_NAMES[k]}, {x}" for k, x in outcomes.items() if isinstance(x, str)]
        untried = [x for x in outcomes.values() if isinstance(x, NotApplicableError)]
        held = None in outcomes.values()
        # A kind that this system cannot show may be the one that the estimator is made for.
        unknown = any(isinstance(reason, _NeedsOscillations) for reason in untried)
        require(not failures or (self.noise is None and (held or unknown)), "\n".join(failures))
        if not held:
            raise untried[0]
        return outcomes


class _NeedsOscillations(NotApplicableError):
    """Only a lasting oscillation stays above sensor noise, and can be told from an offset."""


def _outcome(law: Callable[[_Kind], None], kind: _Kind) -> str | NotApplicableError | None:
    try:
        law(kind)
    except NotApplicableError as reason:
        return reason
    except Exception as error:  # an estimator may break down under the noise that it is not for
        return evidence_of(error)
    return None


def _under(kinds: Iterable[_Kind]) -> str:
    held = list(kinds)
    *others, last = (_NAMES[kind] for kind in held if kind != "slight" or "sensor" not in held)
    return f"under {', '.join(others)}{' and ' * bool(others)}{last}"


def _size(errors: Iterable[ComplexArray]) -> float:
    return float(np.sqrt(np.mean(np.abs(list(errors)) ** 2)))


def _errors(fit: Fit) -> ComplexArray:
    errors = fit.errors(with_repeats(fit.truth))
    return np.where(np.abs(errors) < _MISSED, errors, _MISSED)


def _require_shapes(fit: Fit, recording: KnownRecording, scatter: float) -> None:
    """Code that runs only under noise may be wrong in the shapes alone. `scatter` is in 1/s."""
    if fit.is_determined:
        error = relative_errors(fit.true_shapes, fit.shapes).max()
        require(
            error <= max(_FAR_SHAPE, 10 * scatter / fit.separation),
            f"the eigenvalues converge, but a projector is off by {error:.3g} of its norm "
            f"on {recording!r}",
        )


@final
@frozen(eq=False)
class NoiseStudy:
    """Noisy recordings with the frequencies and shapes of `example`.

    Attributes
    ----------
    samples
        The length of a short recording.
    sensor_noise
        Its level, as in `KnownRecording`.
    tolerance
        The bias that is allowed, in 1/s.
    """

    estimator: Estimator
    example: KnownRecording
    samples: int
    sensor_noise: float
    tolerance: float
    _outcomes: dict[_Kind, str | NotApplicableError | None] = field(init=False, factory=dict)

    def converges(self, noise: _Kind) -> None:
        """The eigenvalues of long recordings are much nearer the truth than those of short ones."""
        if noise not in self._outcomes:
            self._outcomes[noise] = _outcome(self._converges, noise)
        if isinstance(outcome := self._outcomes[noise], NotApplicableError):
            raise outcome
        require(outcome is None, str(outcome))

    def covers(self, noise: _Kind) -> None:
        """Two standard errors cover the truth about 95% of the time, and are not far too wide."""
        self._only_if_convergent(noise)
        first = self._recording(noise, _COVERAGE_SAMPLES)
        first = attrs.evolve(first, scale=10 * first.scale)  # errors must not follow the unit
        scores: list[ComplexArray] = []
        for batch in range(1, _BATCHES + 1):
            seeds = range(first.seed + len(scores), first.seed + batch * _BATCH)
            scores += [self._scores(attrs.evolve(first, seed=seed)) for seed in seeds]
            oscillates = with_repeats(first.truth.spectrum).imag != 0
            parts = {"decay rates": np.real(scores), "frequencies": np.imag(scores)[:, oscillates]}
            parts = {name: part for name, part in parts.items() if part.size}
            coverage = {name: np.mean(part <= 1.96) for name, part in parts.items()}
            tightness = {name: _size(np.minimum(part, 4)) for name, part in parts.items()}
            lowest, loosest = min(coverage.values()), min(tightness.values())
            if lowest >= _CLEAR_COVERAGE and loosest >= 1.3 * _TIGHTNESS[noise]:
                return
        for name in parts:
            require(
                coverage[name] >= _REQUIRED_COVERAGE and tightness[name] >= _TIGHTNESS[noise],
                f"its 95% intervals for the {name} cover {coverage[name]:.0%} of the true ones, "
                f"and the actual errors are {tightness[name]:.2g} times the stated ones, "
                f"over {len(scores)} seeds of {first!r}",
            )

    def keeps_only_true_modes(self, noise: _Kind) -> None:
        """Spare channels that hold nothing but noise seldom bring a mode."""
        self._only_if_convergent(noise)
        first = self._recording(noise, self.samples)
        wider = attrs.evolve(first.truth, dim=first.truth.rank + 2, basis=first.truth.basis or 1)
        first = attrs.evolve(first, truth=wider)
        seeds = range(first.seed, first.seed + _ORDER_FITS)
        fits = (Fit.to(self.estimator, attrs.evolve(first, seed=seed)) for seed in seeds)
        spurious = [fit.extra for fit in fits if len(fit.found) > wider.rank and len(fit.extra)]
        if len(spurious) > _MOST_SPURIOUS:
            raise LawViolationError(
                f"it found modes that are not there, such as {listed(spurious[0])}, "
                f"for {len(spurious)} of {_ORDER_FITS} seeds of {first!r}"
            )

    def _only_if_convergent(self, noise: _Kind) -> None:
        try:
            self.converges(noise)
        except LawViolationError as failure:
            raise NotApplicableError("it does not converge") from failure

    def _recording(self, noise: _Kind, samples: int, offset: int = 0) -> KnownRecording:
        example, modes = self.example, self.example.truth.modes
        only_if(all(mode.blocks == (1,) for mode in modes), "this needs simple modes")
        is_driven = noise in ("process", "both")
        if not is_driven and not all(mode.eigenvalue.imag for mode in modes):
            raise _NeedsOscillations("sensor noise needs a system whose modes all oscillate")
        return attrs.evolve(
            driven(example) if is_driven else undamped(example),
            samples=samples,
            sensor_noise={"process": 0, "slight": SLIGHT_NOISE}.get(noise, self.sensor_noise),
            seed=example.seed + offset,
        )

    def _converges(self, noise: _Kind) -> None:
        dt, samples = self.example.dt, self.samples
        shorts: list[ComplexArray] = []
        longs: list[ComplexArray] = []
        for count in range(1, _LONG_FITS + 1):
            offsets = range(len(shorts), count * _SHORT_FITS)
            fits = (Fit.to(self.estimator, self._recording(noise, samples, i)) for i in offsets)
            shorts += map(_errors, fits)
            recording = self._recording(
                noise, MORE_DATA * samples, _LONG_FITS * _SHORT_FITS + count
            )
            longs.append(_errors(fit := Fit.to(self.estimator, recording)))
            gain = REQUIRED_GAIN if count == _LONG_FITS else _CLEAR_GAIN
            has_fallen = _size(longs) <= min(gain * _size(shorts), _FAR)
            # A bias within the tolerance is allowed, but the scatter must still fall.
            if not has_fallen and count > 1 and _size(longs) <= self.tolerance * dt:
                short, long = (np.var(x, axis=0, ddof=1).sum() ** 0.5 for x in (shorts, longs))
                has_fallen = long <= gain * short
            if has_fallen:
                _require_shapes(fit, recording, _size(shorts) / dt)
                return
            if count > 1 and min(map(_size, longs)) > max(_FAR, self.tolerance * dt):
                break
        raise LawViolationError(
            f"the eigenvalues are off by {_size(shorts) / dt:.3g}/s with {samples} samples, and "
            f"still by {_size(longs) / dt:.3g}/s with {recording.samples}, as on {recording!r}"
        )

    def _scores(self, recording: KnownRecording) -> ComplexArray:
        """The actual errors over the stated ones, for the real and the imaginary parts."""
        fit = Fit.to(self.estimator, recording)
        found, stated = fit.stated_errors(self.estimator)
        true = with_repeats(fit.truth)
        if not len(found):
            return np.full(len(true), complex(np.inf, np.inf))
        nearest = np.abs(true[:, None] - found).argmin(axis=1)
        actual, stated = (x[nearest].astype(complex) for x in (found, stated))
        with np.errstate(all="ignore"):
            ratios = np.abs((actual - true).view(float)) / stated.view(float)
        return np.where(ratios >= 0, ratios, np.inf).view(complex)
