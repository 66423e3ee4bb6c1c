"""The views through which `SpectralClassifier` reads a series, and its default grid of them."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, final, get_args

import attrs
import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import Check, checked
from koopspace.data import nearest_whole
from koopspace.errors import InvalidValueError
from koopspace.learn.classifier._samples import Samples

Signal: TypeAlias = Literal["level", "shape", "change", "curvature"]
Reading: TypeAlias = Literal["all", "each", "best"]

WINDOW_SAMPLES = 16
"""A longer window is resampled to this many samples, which bounds the work."""

MANY_CHANNELS = 12
"""No view reads more channels, or principal axes, than this."""

_MAX_COSINES = 16
_DETAIL = 6  # the cosines of a channel that is read by itself
_SHORTEST_SERIES = 16
_UNEQUAL_DURATIONS = 1.1


def _count_from(least: int) -> Check[None]:
    def validate(value: object, name: str) -> None:
        if check.count(value, name, minimum=least) > _MAX_COSINES:
            raise InvalidValueError(f"{name} must be from {least} to {_MAX_COSINES}, got {value}")

    return validate


@final
@frozen
class View:
    """One delay embedding through which `SpectralClassifier` fits an operator to each series.

    Parameters
    ----------
    signal
        What is embedded. "level" is the series, with large values compressed by arsinh. "shape" is
        the series less its own mean, at unit size. "change" is its increments, and "curvature" the
        increments of those.
    window
        How far to look back, in the units of `dt`, or in samples if there is no `dt`.
    cosines
        How many cosines of the window stand for each channel, from 3 to 16.
    timing
        How many cosines of the time within the series are observables too, from 0 to 16. With more,
        the operator knows better when things happen.
    channels
        "all" fits one operator to all the channels, and "each" one to every channel by itself.
        Past 12 channels, "all" reads their 12 leading principal axes, and "each" only those that
        best separate the classes. "best" fits one operator to the channels that "each" reads.
    stretch
        Whether every series is first cut of its constant tail, and stretched to the median duration
        of the training series.

    Examples
    --------
    >>> from koopspace.learn import View
    >>> View("change", 0.5, channels="each")
    View(signal='change', window=0.5, cosines=3, timing=1, channels='each', stretch=False)
    """

    signal: Signal = field(validator=checked(check.one_of(*get_args(Signal))))
    window: float = field(validator=checked(check.positive))
    cosines: int = field(default=3, kw_only=True, validator=checked(_count_from(3)))
    timing: int = field(default=1, kw_only=True, validator=checked(_count_from(0)))
    channels: Reading = field(
        default="all", kw_only=True, validator=checked(check.one_of(*get_args(Reading)))
    )
    stretch: bool = field(default=False, kw_only=True, validator=checked(check.flag))


def time_scales(collection: Sequence[Samples], *, stretch: bool) -> tuple[float, float]:
    """The median duration of these series, and the finest step that a view of them uses."""
    duration = float(np.median([series.duration(padded=not stretch) for series in collection]))
    coarsest = max(series.dt or 1 for series in collection)
    return duration, min(coarsest, duration / _SHORTEST_SERIES)  # or too few windows would fit


def windows(collection: Sequence[Samples], *, stretch: bool) -> list[float]:
    """Five windows in geometric steps, from two thirds of a series down to four samples."""
    duration, step = time_scales(collection, stretch=stretch)
    return [step * nearest_whole(n) for n in np.geomspace(2 / 3 * duration / step, 4, 5).tolist()]


def separate_views(lengths: Sequence[float]) -> list[View]:
    """Every signal of each channel by itself: at two of the window `lengths`, and with timing."""
    views = []
    for signal in get_args(Signal):
        views += [
            View(signal, window, cosines=_DETAIL, channels="each") for window in lengths[1::2]
        ]
        views.append(View(signal, lengths[2], timing=8, channels="each"))
    return views


def default_views(collection: Sequence[Samples], channels: int) -> list[View]:
    """Every signal at every window, for series like these.

    Where durations differ, that may be a change of pace or merely a longer recording. Each view
    then comes twice: in physical time, and with every series stretched to one duration.
    """
    short, long = np.quantile([series.duration(padded=False) for series in collection], [0.1, 0.9])
    views = []
    for stretch in [False, True] if long > _UNEQUAL_DURATIONS * short else [False]:
        lengths = windows(collection, stretch=stretch)
        together = [View(signal, window) for signal in get_args(Signal) for window in lengths]
        apart = separate_views(lengths)
        if channels == 1:  # a lone channel can afford the detail of a separate one at every window
            together = [attrs.evolve(view, cosines=_DETAIL, channels="each") for view in together]
        if channels > MANY_CHANNELS:
            together += [attrs.evolve(view, channels="best") for view in apart]
        views += [attrs.evolve(view, stretch=stretch) for view in together + apart]
    return list(dict.fromkeys(views))
