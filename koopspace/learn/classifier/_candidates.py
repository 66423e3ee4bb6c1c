"""The views that `SpectralClassifier` tries, sized and scaled for one collection."""

from collections.abc import Sequence

import attrs
import numpy as np
from sklearn.utils.extmath import randomized_svd

from koopspace.data import nearest_whole
from koopspace.learn._series import unpadded_length
from koopspace.learn.classifier._samples import Samples
from koopspace.learn.classifier._view import Signal, View, typical_size
from koopspace.typing import FloatArray

# Bounds on the work in a fit: samples in a window, and delay coordinates.
_WINDOW_SAMPLES, _COORDINATES = 16, 64
# Sizes and principal axes are learnt from about this many entries.
_CALIBRATION_ENTRIES = 2**22

_SHORTEST_SERIES = 16
_UNEQUAL_DURATIONS = 1.1
# With more than `_MANY_CHANNELS`, some views read only the few that best separate the classes.
_MANY_CHANNELS, _FEW_CHANNELS = 16, 4


def candidate_views(collection: Sequence[Samples], targets: FloatArray) -> list[View]:
    """Views for series like these, whose classes are the one-hot `targets`.

    Where durations differ, that may be a change of pace or merely a longer recording. Each view
    then comes twice: in physical time, and with every series stretched to one duration.
    """
    steps = np.array([series.dt or 1 for series in collection])
    coarsest = float(steps.max())
    views = _views_over_windows(
        float(np.median(steps * list(map(len, collection)))), coarsest, stretch=False
    )
    offset, scale = _channel_units(collection)
    units = [1 / scale] * len(views)
    if len(scale) > _MANY_CHANNELS:
        best = np.argsort(-_relevance(collection, targets, scale), kind="stable")[:_FEW_CHANNELS]
        selection = (np.arange(len(scale))[:, None] == best) / scale[:, None]
        views, units = views + views[2::2], units + [selection] * len(views[2::2])
    durations = steps * [unpadded_length(series.values) for series in collection]
    short, middle, long = np.quantile(durations, [0.1, 0.5, 0.9]).tolist()
    if long > _UNEQUAL_DURATIONS * short:
        stretched = _views_over_windows(middle, coarsest, stretch=True)
        views, units = views + stretched, units + [1 / scale] * len(stretched)

    entries = np.cumsum([series.values.size for series in collection])
    sample = collection[: max(8, int(np.searchsorted(entries, _CALIBRATION_ENTRIES)))]
    return [
        _calibrated(attrs.evolve(view, offset=offset, mixing=mixing), sample)
        for view, mixing in zip(views, units, strict=True)
    ]


def _views_over_windows(duration: float, step: float, *, stretch: bool) -> list[View]:
    """Views with windows from half of a typical `duration` down to four steps."""
    step = min(step, duration / _SHORTEST_SERIES)  # or a series would be too short to fit

    def view(
        signal: Signal, steps: float, cosines: int, part: tuple[float, float] = (0, 1)
    ) -> View:
        whole = nearest_whole(steps)
        samples = min(whole, _WINDOW_SAMPLES)
        # A `Delay` has at least three cosines, and sets those that it cannot resolve to zero.
        cosines = min(cosines, max(samples, 3))
        return View(signal, whole * step, samples, cosines, part, duration if stretch else None)

    n = duration / step
    upper, lower = np.geomspace(n / 8, 4, 4)[1:3]
    return [
        view("level", n / 2, 8),
        view("level", n / 4, 4),
        view("level", n / 8, 8),
        view("level", n / 4, 4, (0, 0.5)),
        view("level", lower, 8),
        view("level", n / 4, 4, (0.25, 0.75)),
        view("level", n / 8, 4, (0.5, 1)),
        view("centred", n / 2, 4),
        view("shape", n / 4, 8),
        view("centred", n / 8, 4),
        view("shape", upper, 8),
        view("change", n / 4, 4),
        view("centred", 8, 8),
        view("change", n / 8, 4),
        view("change", upper, 8),
        view("change", 4, 4),
        # The leading mode alone is the mean of the observables: levels, and sizes band by band.
        attrs.evolve(view("level", 4, 4), rank=1),
        attrs.evolve(view("change", upper, 8), rank=1),
    ]


def _channel_units(collection: Sequence[Samples]) -> tuple[FloatArray, FloatArray]:
    """Each channel's mean and mean deviation, which is infinite if the channel is constant."""
    offset = np.mean([series.values.mean(axis=0, dtype=float) for series in collection], axis=0)
    scale = np.mean([np.abs(series.values - offset).mean(axis=0) for series in collection], axis=0)
    return offset, np.where(scale > 1e-13 * np.abs(offset), scale, np.inf)


def _relevance(collection: Sequence[Samples], targets: FloatArray, scale: FloatArray) -> FloatArray:
    """How much of the variance in each channel's level, size and roughness the classes explain."""

    def summary(series: Samples) -> FloatArray:
        values = series.values.astype(float) / scale
        sizes = values.std(axis=0), np.diff(values, axis=0, prepend=values[:1]).std(axis=0)
        return np.concatenate([values.mean(axis=0), *np.log(np.add(sizes, 1e-3))])

    summaries = np.array([summary(series) for series in collection])
    summaries -= summaries.mean(axis=0)
    between = (targets.T @ summaries) ** 2 / np.maximum(targets.sum(axis=0), 1)[:, None]
    explained = between.sum(axis=0) / (np.sum(summaries**2, axis=0) + 1e-12)
    return np.asarray(explained.reshape(3, -1).sum(axis=0))


def _calibrated(view: View, sample: Sequence[Samples]) -> View:
    """`view` on no more than the leading principal axes of its signal, at a typical size of 1."""
    signals = [view.embedded(series) for series in sample]
    mixing, kept = view.mixing, _COORDINATES // view.cosines
    if signals[0].shape[1] > kept:
        axes = randomized_svd(np.concatenate(signals), kept, random_state=0)[2].T
        mixing, signals = mixing[:, None] * axes, [signal @ axes for signal in signals]
    return attrs.evolve(view, mixing=mixing / typical_size(signals))
