"""One choice of scaling, window, band and rank for a collection of recordings."""

import math
from collections.abc import Sequence
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from koopspace.data import Collection, Recording, Steps, read_members
from koopspace.errors import EmptySpectrumError
from koopspace.estimators._gestures import are_gestures, vague_motion
from koopspace.estimators._identification import Mode, Search, identify, total_variance
from koopspace.estimators._notices import blaming
from koopspace.estimators._view import View
from koopspace.features import Delay, Standardize
from koopspace.spaces import FeatureMap
from koopspace.typing import FloatArray

_MAX_SURVEYED = 64
_MAX_COSINES = 64
_STRONG, _DISTINCT = 0.01, 0.01
# The band leaves this much room for the recordings that were not surveyed.
_HEADROOM = 1.5
# A window takes at most this share of the shortest recording.
_MAX_WINDOW = 0.25
# The regression for gestures, of which only a smooth outline comes again. The lag is in windows.
_GESTURE_RANK, _GESTURE_COSINES, _GESTURE_RIDGE, _GESTURE_LAG = 16, 16, 1.0, 0.05


class Settings(TypedDict):
    """The arguments of an estimator."""

    rank: int
    features: FeatureMap | None
    lag: NotRequired[float]
    ridge: NotRequired[float]
    debias: NotRequired[bool]


class _Survey(NamedTuple):
    """The modes of one recording, whether its channels hold their state, and its `vague_motion`."""

    modes: list[Mode]
    rank: int
    needs_delays: bool
    motion: FloatArray | None


def choose_settings(collection: Collection, dt: Steps, debias: bool | None) -> Settings:
    """Those that find the modes; or, if not to `debias`, those that compare gestures."""
    recordings = read_members(collection, dt)
    if debias is False:
        return _for_gestures(recordings)
    surveys, unstuck = [], [recording.unstuck() for recording in recordings]
    # The members are drawn at random, since a collection is often sorted or interleaved by class.
    for index in np.sort(np.random.default_rng(0).permutation(len(recordings))[:_MAX_SURVEYED]):
        with blaming(f"collection[{index}]"):
            surveys.append(_survey(unstuck[index]))
    if not (rank := max(survey.rank for survey in surveys)):
        raise EmptySpectrumError(
            "no recording in collection has a mode that stands out from noise: record for longer, "
            "or choose for yourself, as in ReducedRank(4, features=Delay(window))"
        )
    if debias is None and are_gestures([survey.motion for survey in surveys]):
        return _for_gestures(recordings)
    scaling, delay = _scaling(unstuck), None
    if any(survey.needs_delays for survey in surveys):
        delay = _delay([mode for survey in surveys for mode in survey.modes], rank, unstuck)
    return Settings(rank=rank, features=scaling >> delay if scaling and delay else scaling or delay)


def _for_gestures(recordings: Sequence[Recording]) -> Settings:
    """A regression, which changes smoothly with a series and so is alike for those that are."""
    scaling, window = _scaling(recordings), _longest_window(recordings)
    delay = _rounded_delay(window, _GESTURE_COSINES / (2 * window))
    return Settings(
        rank=_GESTURE_RANK,
        features=scaling >> delay if scaling else delay,
        # The ridge damps each step, so steps must last as long at every sampling rate.
        lag=float(f"{_GESTURE_LAG * window:.2g}"),
        ridge=_GESTURE_RIDGE,
        debias=False,
    )


def _scaling(recordings: Sequence[Recording]) -> Standardize | None:
    is_alike = len({r.channels for r in recordings}) == 1 and (
        len({frozenset(r.names) for r in recordings if r.names}) <= 1
    )
    if is_alike and recordings[0].channels > 1 and not any(map(_is_field, recordings)):
        return Standardize.from_data(recordings)
    return None


def _is_field(recording: Recording) -> bool:
    """Whether there are more channels than samples. Those share a unit."""
    return recording.channels > sum(map(len, recording.trials))


def _survey(recording: Recording) -> _Survey:
    signal = View.of_channels(recording).signal
    hidden = identify(signal, Search(is_hidden=True))
    motion = vague_motion(signal, hidden)
    # A field has no end of faint harmonics, so there only the strong modes decide.
    bar = _STRONG * total_variance(hidden.modes) * _is_field(recording)
    needed = [mode for mode in hidden.modes if mode.variance > bar]
    if _have_own_shapes(needed):
        plain = identify(signal, Search(is_hidden=False))
        if plain.rank >= sum(mode.rank for mode in needed):
            return _Survey(plain.modes, plain.rank, needs_delays=False, motion=motion)
    return _Survey(hidden.modes, hidden.rank, needs_delays=True, motion=motion)


def _have_own_shapes(modes: Sequence[Mode]) -> bool:
    """Whether one sample tells all these modes, and their conjugates, apart."""
    shapes = [m.shape for m in modes] + [m.shape.conj() for m in modes if m.is_paired]
    if not shapes:
        return True
    rows = np.vstack(shapes)
    rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    return bool(np.linalg.matrix_rank(rows, rtol=_DISTINCT) == len(rows))


def _delay(modes: Sequence[Mode], rank: int, recordings: Sequence[Recording]) -> Delay:
    """The window of the slowest mode and the band of the fastest, with room for `rank` modes."""
    eigenvalues = np.array([mode.eigenvalue for mode in modes])
    longest = _longest_window(recordings)
    band = _HEADROOM * max(np.abs(eigenvalues).max(), 1 / longest) / math.tau
    # A mode takes one period to show itself, or one lifetime if that is shorter.
    rates = np.maximum(np.abs(eigenvalues) / math.tau, np.abs(eigenvalues.real))
    # Drifts, which are too slow for that, would only stretch the window.
    slowest = rates[rates * longest >= 1].min(initial=max(rates.max(), 1 / longest))
    cosines = 2 * rank / min(r.channels for r in recordings)
    window = max(min(1 / slowest, _MAX_COSINES / (2 * band)), cosines / (2 * band))
    window = max(min(window, longest), (cosines / 2 + 1) * max(r.dt for r in recordings))
    return _rounded_delay(window, max(band, cosines / (2 * window)))


def _longest_window(recordings: Sequence[Recording]) -> float:
    return _MAX_WINDOW * min(max(map(len, r.trials)) * r.dt for r in recordings)


def _rounded_delay(window: float, band: float) -> Delay:
    return Delay(float(f"{window:.2g}"), max_frequency=float(f"{band:.2g}"))
