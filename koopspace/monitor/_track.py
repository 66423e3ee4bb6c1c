"""Modes over sliding windows of a record, given whole or in chunks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, final

import numpy as np

from koopspace import _checks as check
from koopspace._blas import one_blas_thread
from koopspace.data import Recording, Stream, Trajectory
from koopspace.errors import InvalidValueError
from koopspace.estimators import ReducedRank, Regressor, held_back, report, sliding_fits, unstuck
from koopspace.metrics import TransportMetric
from koopspace.monitor._linking import Links
from koopspace.monitor._matching import check_estimator, check_metric, matching_metric
from koopspace.monitor._records import (
    as_read_by,
    between,
    end_of,
    fit_or_none,
    live_part,
    one_record,
    open_estimator,
)
from koopspace.monitor._tracks import Tracks
from koopspace.operators import Operator
from koopspace.typing import Array, FloatArray

# By default a record is so many windows long, if they then have the usual number of samples.
_WINDOWS, _USUAL_SAMPLES, _LEAST_SAMPLES = 20, 512, 32
# Windows that start within so many windows' lengths share their moments, from this many hops up.
_STRETCH, _SHARED_FROM = 3, 3
# The default delay fits so many times into a window, at least.
_DELAYS = 16

_check_overlap = check.number_where(lambda x: 0 <= x <= 0.99, "from 0 to 0.99")
_NONE = Tracks(np.empty(0), (), ())


class _Progress(NamedTuple):
    """Windows of `hops` hops of `hop` samples, of which so many are `done`."""

    hop: int
    hops: int
    estimator: Regressor | None
    metric: TransportMetric | None
    links: Links
    done: int = 0

    @staticmethod
    def start(
        window: float,
        overlap: float,
        dt: float,
        estimator: Regressor | None,
        metric: TransportMetric | None,
    ) -> "_Progress":
        check_metric(metric, "metric")
        hops = round(1 / (1 - _check_overlap(overlap, "overlap")))
        if (samples := round(check.positive(window, "window") / dt)) < max(_LEAST_SAMPLES, hops):
            raise InvalidValueError(
                f"window={window:g} holds {samples} samples at dt={dt:g}, and needs "
                f"{max(_LEAST_SAMPLES, hops)}: give it in seconds"
            )
        if estimator and estimator.features and estimator.features.memory(dt=dt) > samples / 2:
            raise InvalidValueError(
                f"window={window:g} must be at least twice that of {estimator.features!r}"
            )
        return _Progress(samples // hops, hops, estimator, metric, Links(hops, window))

    @property
    def batch(self) -> int:
        """The windows of one stretch."""
        return _STRETCH * self.hops

    def within(self, samples: int) -> int:
        """How many windows fit into so many samples."""
        return max(samples // self.hop - self.hops + 1, 0)

    def advanced(
        self, record: Recording | None, start: int, count: int, dt: float
    ) -> tuple["_Progress", Tracks]:
        """`count` more windows, of which the first begins `start` steps into `record`."""
        edges = start + self.hop * np.arange(count + self.hops, dtype=float)
        stretch = None if record is None else between(record, edges[0], edges[-1])
        estimator, links, labels = self.estimator, self.links, []
        fits: list[Operator | None] = [None] * count
        if stretch is not None:
            estimator = estimator or open_estimator(stretch, most=self.hop * self.hops // _DELAYS)
            fits = _fits(estimator, stretch, edges, self.hops, self.metric)
        metric = matching_metric(self.metric, estimator or ReducedRank())
        for fit in fits:
            links, own = links.extended(fit, metric)
            labels.append(own)
        times = (self.done + np.arange(count) + self.hops / 2) * self.hop * dt
        # A stretch with no mode, as before a machine starts, does not show the channels' sizes.
        kept = estimator if any(fits) else self.estimator
        later = self._replace(estimator=kept, done=self.done + count, links=links)
        return later, Tracks(times, tuple(fits), tuple(labels))


def _fits(
    estimator: Regressor,
    stretch: Recording,
    edges: FloatArray,
    hops: int,
    metric: TransportMetric | None,
) -> list[Operator | None]:
    """The fit from each of `edges` to the one `hops` later."""
    shared: dict[int, Operator | None] = {}
    with suppress(InvalidValueError):  # each window then speaks for itself
        fits = sliding_fits(estimator, stretch, edges, hops) if hops >= _SHARED_FROM else {}
        # A metric that reads a value which only a whole fit measures raises here.
        if metric and (fit := next(filter(None, fits.values()), None)):
            metric(fit, fit)
        shared = fits
    return [
        shared[index] if index in shared else fit_or_none(estimator, live_part(stretch, *ends))
        for index, ends in enumerate(zip(edges, edges[hops:], strict=False))
    ]


def track(
    recording: Trajectory,
    *,
    dt: float | None = None,
    window: float | None = None,
    overlap: float = 0.9,
    estimator: Regressor | None = None,
    metric: TransportMetric | None = None,
) -> Tracks:
    """The modes in sliding windows, each followed from window to window by the transport plan.

    Parameters
    ----------
    recording
        One long record. It may have gaps and known inputs. Frozen or clipped samples are gaps.
    dt
        The seconds between samples. It may be left out if `recording` carries a clock.
    window
        In seconds, rounded down to whole hops. The default is a twentieth of the record, or 512
        samples if that is more.
    overlap
        The share of a window that the next one repeats, rounded to one of 0, 1/2, 2/3, … 99/100.
    estimator
        By default a `ReducedRank` on scaled and delayed channels, with as many modes as each window
        supports.
    metric
        The transport metric that links the modes. A mode is born or dies where it would cost the
        metric's `unmatched`, which by default is a shift of half its frequency.

    Returns
    -------
    Tracks
        The operators, and a table of frequency and damping with errors. `plot.tracks` draws it.

    Examples
    --------
    >>> from koopspace.monitor import track
    >>> t = np.arange(0, 400, 0.02)
    >>> noise = np.random.default_rng(0).normal(0, 0.3, len(t))
    >>> x = np.sin(2 * np.pi * (3 * t - t**2 / 4000)) + noise
    >>> tracks = track(x, dt=0.02)
    >>> tracks, tracks.columns()["frequency"][[0, -1]].round(1)
    (<Tracks of 1 mode over 191 windows>, array([3. , 2.8]))
    """
    check.optional(check_estimator)(estimator, "estimator")
    record = one_record(recording, dt, estimator)
    # Rows that are missing at the end count, as they do for a `Tracker`.
    samples = max(round(end_of(record)), 0 if record.overlap else len(record))
    if window is None:
        window = min(max(samples // _WINDOWS, _USUAL_SAMPLES), samples) * record.dt
    progress = _Progress.start(window, overlap, record.dt, estimator, metric)
    if not (total := progress.within(samples)):
        raise InvalidValueError(
            f"window={window:g} is longer than recording, which lasts {samples * record.dt:g} s: "
            "shorten it, and put time along the first axis"
        )
    tracks, record = _NONE, unstuck(record)
    with _warning_once(), one_blas_thread():
        while count := min(progress.batch, total - progress.done):
            progress, more = progress.advanced(
                record, progress.done * progress.hop, count, record.dt
            )
            tracks += more
    return tracks


@contextmanager
def _warning_once() -> Iterator[None]:
    with held_back() as notices:
        yield
    for kind, message in notices.items():
        report(f"in some window, {message}", kind)


@final
class Tracker:
    """`track` for a record that arrives in chunks. It holds the samples of four windows at most.

    The results of all calls of `update`, followed by that of `pending`, are what `track` gives for
    all the samples so far.

    Parameters
    ----------
    dt, window, overlap, estimator, metric
        As for `track`, but the first two are required.

    Examples
    --------
    >>> from koopspace.monitor import Tracker
    >>> x = ks.datasets.Oscillators([2.0], decay_rates=0.5, diffusion=1).sample(300, dt=0.05)
    >>> tracker = Tracker(dt=0.05, window=50)
    >>> [len(tracker.update(chunk)) for chunk in np.split(x, 3)], len(tracker.pending())
    ([0, 30, 0], 21)
    """

    def __init__(
        self,
        *,
        dt: float,
        window: float,
        overlap: float = 0.9,
        estimator: Regressor | None = None,
        metric: TransportMetric | None = None,
    ) -> None:
        self._stream = Stream(check.positive(dt, "dt"))
        check.optional(check_estimator)(estimator, "estimator")
        self._progress = _Progress.start(window, overlap, self._stream.dt, estimator, metric)
        self._chunks: list[Array] = []
        self._held = 0

    def update(self, chunk: Trajectory) -> Tracks:
        """Take the next samples.

        Parameters
        ----------
        chunk
            A (time, channels) or (time,) array, or a frame, of any length. NaN and masked rows are
            gaps, and so are rows that a frame's clock skips. Columns are matched by name.

        Returns
        -------
        Tracks
            The windows that are now settled, which come three windows' lengths at a time. If an
            error is raised, the chunk has not been taken.
        """
        (stream, rows), progress, tracks = self._stream.read(chunk), self._progress, _NONE
        if progress.within(self._held + len(rows)) >= progress.batch:
            rows = np.concatenate([*self._chunks, rows])
            while progress.within(len(rows)) >= progress.batch:
                progress, more = _advanced(progress, stream, rows, progress.batch)
                rows, tracks = rows[progress.batch * progress.hop :], tracks + more
            self._progress, self._chunks, self._held, rows = progress, [], 0, rows.copy()
        self._stream, self._held = stream, self._held + len(rows)
        self._chunks += [rows] if len(rows) else []
        return tracks

    def pending(self) -> Tracks:
        """The whole windows that are not settled. Later samples may change their last digits."""
        if not (count := self._progress.within(self._held)):
            return _NONE
        return _advanced(self._progress, self._stream, np.concatenate(self._chunks), count)[1]


def _advanced(
    progress: _Progress, stream: Stream, rows: Array, count: int
) -> tuple[_Progress, Tracks]:
    """`count` more windows, from the `rows` that a tracker holds."""
    rows, record = rows[: (count + progress.hops - 1) * progress.hop], None
    if not progress.done:
        stream.require_no_clock(rows)
    with _warning_once(), one_blas_thread():
        if not np.isnan(rows).any(axis=1).all():
            name = f"the stretch from sample {progress.done * progress.hop}"
            record = Recording.read(rows, stream.dt, name, notify=report)
            record = as_read_by(
                progress.estimator, unstuck(record).aligned(stream.labels, "the chunks")
            )
        return progress.advanced(record, 0, count, stream.dt)
