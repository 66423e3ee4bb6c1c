"""The default recordings for an estimator: first each hard case alone, then mixtures."""

from collections.abc import Iterator, Sequence
from typing import final

import attrs
from attrs import frozen
from hypothesis import strategies as st

from koopspace.testing._noise import driven, undamped
from koopspace.testing._probes import EXACT_WITHIN
from koopspace.testing._recordings import KnownRecording, highest_angular, linear_systems, rounded
from koopspace.testing._survey import Survey
from koopspace.testing._systems import KnownSystem, Mode

MOST_MODES = 24
_MOST_MIXED = 8  # beyond this, only one fixed recording is tried

# In Hz. All but the first three would make a window in seconds absurdly long or short.
_RATES = 10, 7.3, 29.97, 0.37, 44_100, 1 / 3600, 2.5e9, 1 / 31_557_600
_SCALES = 1.0, 1e-9, 1e9, 1e-4, 1e4
_FAINTEST = 2**-15  # one count of a 16-bit converter


@final
@frozen
class Draws:
    """The default examples for an estimator that keeps up to `rank` modes."""

    survey: Survey
    rank: int

    @property
    def description(self) -> str:
        """What the examples are, for the report."""
        if self.survey.kind == "nonlinear":
            return "one oscillation" if self._finds_spirals else "one undamped oscillation"
        stationary = " in long stationary recordings" * (self.survey.kind == "consistent")
        return f"up to {self.rank} modes{stationary}"

    @property
    def corners(self) -> list[KnownRecording]:
        """Small recordings that are each hard in one way, so that a failure shows its cause."""
        if self.survey.kind == "nonlinear":
            orbits = [_orbit(self._case((0, x), rate=n)) for n, x in enumerate((0.1, 0.3, 1))]
            spirals = [self._case((decay, 0.2)) for decay in (1.5, -1.5)]
            return orbits + spirals * self._finds_spirals
        cases = [*self._corners(), *(self._extremes() if self.survey.is_precise else ())]
        cases = [case for case in cases if case.truth.rank <= self.rank]
        return list(dict.fromkeys(map(self.suited, cases)))

    @property
    def mixtures(self) -> st.SearchStrategy[KnownRecording]:
        """Recordings that may be hard in several ways at once."""
        steps = st.sampled_from([1 / rate for rate in self._rates])
        if self.survey.kind == "nonlinear":
            return steps.flatmap(
                lambda dt: linear_systems(
                    dim=2, dt=dt, max_frequency=self._band, samples=self._samples(dt)
                )
            ).map(_orbit)

        def at(dt: float) -> st.SearchStrategy[KnownRecording]:
            return linear_systems(
                dim=st.integers(1, min(self.rank, _MOST_MIXED)),
                real=None,
                dt=dt,
                stable=False,
                max_frequency=self._band,
                samples=st.sampled_from([self._samples(dt) + more for more in (0, 37, 181)]),
                scale=st.sampled_from(_SCALES),
            )

        spare = st.sampled_from([0, 0, 0, 1, 3])
        return st.builds(_widened, steps.flatmap(at), spare).map(self.suited)

    def suited(self, recording: KnownRecording) -> KnownRecording:
        """`recording`; or for an estimator that is only consistent, a long and stationary one."""
        if self.survey.kind != "consistent" or not recording.is_clean:
            return recording
        truth = recording.truth
        truth = attrs.evolve(truth, dim=truth.rank, condition=min(truth.condition, 3))
        return driven(attrs.evolve(recording, truth=truth, samples=self.survey.long_samples))

    def _corners(self) -> Iterator[KnownRecording]:
        case, samples = self._case, self._samples(0.1)
        if (self._band or 1) >= 0.2:
            yield KnownRecording(KnownSystem((Mode(-0.25 + 1j),), dim=2, dt=0.1), samples=samples)
        yield case((3, 0.3), (1.5, 0.85), rate=1)
        yield case((3, -0.6), (1.5, 0.2), real=False)
        yield case((3, 1))  # near the Nyquist frequency
        yield case((-1.5, 0.3))  # growing
        yield case((3, 0.3), scale=1e-9)
        yield case((3, 0.3), scale=1e9)
        yield case((3, 0), (1.5, 0.4))  # an odd dimension
        yield case((3, 0.15), (1.5, 0.4), (6, 0.7), (3, 0.95))
        yield case((3, 0.3), spare=3)
        yield case((3, 0))  # one channel
        yield case((0, 0.7), rate=2)
        yield from (case((3, 0.3), rate=rate) for rate in range(3, len(self._rates)))
        yield case((3, 0.3), (1.5, 0.7), last_amplitude=0.01)
        yield case((3, 0.3), (1.5, 0.7), condition=100)
        yield case((1.5, 0), (12, 0))  # two relaxations
        yield case((0.5, 0.3), (1, 0.307))  # nearly one frequency
        yield case((0.1, 0.005), stretch=8)  # oversampled
        yield case((12, 0.3), stretch=8)  # a brief transient
        yield case((3, 0.3), scale=1e-14)  # a magnetic field of the brain, in tesla
        if (pairs := self.rank // 2) > _MOST_MIXED // 2:
            yield case(*((1.5, (pair + 0.4) / pairs) for pair in range(pairs)), stretch=4)
        if not self.survey.is_quadratic:
            yield case((0.01, 1e-4), (0.02, -1.5e-4), real=False, stretch=50)  # far oversampled
            yield case((0.01, 2e-4), stretch=50)
            yield case((0.02, 0.3), (0, 0.7), stretch=24_000 / samples)
        yield case((-12, 0.3))
        yield case((-1.5, 0))
        yield case((0.1, 0), stretch=8)  # nearly constant
        yield case((3, -0.9), (-1.5, 0.5), real=False, spare=2)
        if self._band is None:
            yield case((3, 0.3), (3.5 * samples, 0))  # gone within a few samples
            yield case((3, 0.3), negative=True)
            yield case((3, 1.09))  # 0.98 of the Nyquist frequency
        yield case((3, 0.3), (1.5, 0.7), basis=0, spare=1)  # a dead channel
        for real in True, False:  # more channels than samples
            yield case((1.5, 0.3), real=real, stretch=0.5, spare=samples // 2)
        yield case(*((1.5, (pair + 0.4) / 7) for pair in range(7)), spare=116)

    def _extremes(self) -> Iterator[KnownRecording]:
        """Recordings that a ridge, an early stop or single precision would not survive."""
        case = self._case
        yield case((3, 0.3), (3, 0.7), last_amplitude=_FAINTEST)
        yield case((3, 0.3), (3, 0.7), last_amplitude=_FAINTEST, basis=0)  # faint channels
        yield case((3.6e-5, 0.3))  # all but undamped
        yield case((-96, 0.3), stretch=0.5)  # explosive
        yield case((3, 0.3), scale=1e14)
        yield case((6, 0), blocks=(2,))  # critically damped
        if not self.survey.centres:
            yield case((3, 0.3), (0, 0))  # a constant

    def _case(
        self,
        *modes: tuple[float, float],
        rate: int = 0,
        real: bool = True,
        basis: int = 1,
        condition: float = 2,
        spare: int = 0,
        blocks: tuple[int, ...] = (1,),
        negative: bool = False,
        stretch: float = 1,
        scale: float = 1,
        last_amplitude: float = 1,
    ) -> KnownRecording:
        """Each mode is its decay over an unstretched recording, and its share of the band."""
        dt = 1 / self._rates[rate % len(self._rates)]
        samples, highest = self._samples(dt), highest_angular(dt, self._band)
        chosen = [
            Mode(complex(rounded(-decay / (samples * dt)), rounded(share * highest)), blocks=blocks)
            for decay, share in modes
        ]
        chosen += [Mode(chosen[0].eigenvalue.real, negative=True)] * negative
        roomy = KnownSystem(
            tuple(chosen), dim=MOST_MODES, dt=dt, real=real, basis=basis, condition=condition
        )
        return KnownRecording(
            attrs.evolve(roomy, dim=roomy.rank + spare),
            samples=round(stretch * samples),
            scale=scale,
            last_amplitude=last_amplitude,
        )

    @property
    def _finds_spirals(self) -> bool:
        """Whether a decaying orbit has an exact model in its features, as in polynomials."""
        return self.survey.error <= EXACT_WITHIN

    @property
    def _rates(self) -> Sequence[float]:
        return _RATES[:3] if self.survey.is_timed else _RATES

    @property
    def _band(self) -> float | None:
        """The highest frequency to draw, which stays in the band when `respects_dt` doubles it."""
        return self.survey.band and 0.45 * self.survey.band

    def _samples(self, dt: float) -> int:
        samples = self.survey.short_samples
        return round(samples * max(1, 0.1 / dt)) if self.survey.is_timed else samples


def _widened(recording: KnownRecording, spare: int) -> KnownRecording:
    """The same modes, mixed into `spare` more channels than they need."""
    truth = recording.truth
    wider = attrs.evolve(truth, dim=truth.dim + spare, basis=truth.basis or min(spare, 1))
    return attrs.evolve(recording, truth=wider)


def _orbit(recording: KnownRecording) -> KnownRecording:
    """A circle. Unlike a decaying orbit, it has a low-rank model in general features."""
    return undamped(attrs.evolve(recording, truth=attrs.evolve(recording.truth, condition=1)))
