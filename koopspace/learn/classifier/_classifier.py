"""A classifier of raw series that needs no settings."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Self, cast, final

import attrs
import numpy as np
from scipy.special import softmax
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from koopspace import _checks as check
from koopspace._jobs import job_count, run_jobs
from koopspace.data import Names, Recording, Steps, first_labels
from koopspace.errors import InvalidValueError
from koopspace.learn._estimator import Labels, SeriesEstimator, encode_labels
from koopspace.learn._series import RawSeries, read_series, require_real
from koopspace.learn._sklearn import SeriesClassifierMixin
from koopspace.learn.classifier._channels import Channels
from koopspace.learn.classifier._distance import squared_distances
from koopspace.learn.classifier._ridge import calibration, ridge, whitening
from koopspace.learn.classifier._samples import Samples, chunks
from koopspace.learn.classifier._search import search
from koopspace.learn.classifier._view import View, default_views
from koopspace.metrics import ViewSum
from koopspace.typing import ArrayLike, FloatArray, IntArray, Seed

# Bounds on the work: series on which settings are chosen, and landmarks.
_SEARCH_SERIES, _LANDMARKS = 300, 1000

_check_views = check.list_of(check.instance(View, 'View("level", 0.5)'), "views")


@final
class SpectralClassifier(SeriesClassifierMixin, SeriesEstimator):
    """Classify raw series by the distances between Koopman operators fitted to them.

    Each series is fitted through several views: delay embeddings of its level, shape, increments
    and curvature, with windows from two thirds of its length down to four samples. Two operators
    differ by η times a gap between their spectra, plus 1 − η times their squared Hilbert–Schmidt
    distance. A ridge regression on exp(−γ · distance), summed over up to sixteen views, gives the
    class. η, γ, the ridge and the weight of each view are chosen by leave-one-out error.

    Past 1,000 training series, each is compared only with a stratified sample of landmarks, so
    time and memory grow linearly.

    Parameters
    ----------
    views
        The `View`s to try. The default is a grid that suits the lengths of the training series.
    channels_first
        Whether each series is (channels, time), as in aeon, and not (time, channels).
    n_jobs
        The number of workers, as in joblib. The result does not depend on it.
    rng
        The seed that draws the landmarks, and the 300 series on which settings are chosen.

    Attributes
    ----------
    classes_
        The sorted labels.
    views_
        The views that were kept, best first.
    metric_
        The weighted sum of their distances, scaled so that its mean in training is near 1.
    eta_, gamma_
        The chosen η, which is the share of the spectra in that sum, and the chosen γ.

    Examples
    --------
    >>> from koopspace.learn import SpectralClassifier
    >>> time, labels = np.arange(60), np.array([0, 1] * 5)
    >>> series = [np.sin((0.3 + 0.5 * label) * time + shift) for shift, label in enumerate(labels)]
    >>> SpectralClassifier().fit(series[:8], labels[:8]).predict(series[8:])
    array([0, 1])
    """

    classes_: Labels
    n_channels_: int
    channel_names_: Names
    views_: list[View]
    metric_: ViewSum
    eta_: float
    gamma_: float

    def __init__(
        self,
        *,
        views: Sequence[View] | None = None,
        channels_first: bool = False,
        n_jobs: int | None = -1,
        rng: Seed = 0,
    ) -> None:
        self.views: Sequence[View] | None = views
        self.channels_first: bool = channels_first
        self.n_jobs: int | None = n_jobs
        self.rng: Seed = rng

    def fit(self, X: RawSeries, y: ArrayLike, *, dt: Steps = None) -> Self:
        """Learn from labelled series.

        Parameters
        ----------
        X
            A (series, time, channels) or (series, time) array, or a list of series of any lengths.
            A series may be a frame or a `Recording`, and have gaps or be padded with NaN.
        y
            One label for each series.
        dt
            The seconds between samples: one number, or one for each series. It matters only where
            sampling rates differ, and is read from any clock that a series carries.
        """
        views = check.optional(_check_views)(self.views, "views")
        job_count(self.n_jobs, "n_jobs")
        recordings = self._read(X, dt)
        given = list(map(Samples.of, recordings))
        classes, codes = encode_labels(y, len(given))
        steps = {series.dt for series in given}
        if None in steps and len(steps) > 1:
            raise InvalidValueError("only some series of X have a time step: pass dt= for them all")
        order = _stratified_order(codes, check.generator(self.rng, "rng"))
        collection, codes = [given[index] for index in order], codes[order]
        targets = np.eye(len(classes))[codes]

        self._choose_settings(views, collection[:_SEARCH_SERIES], targets[:_SEARCH_SERIES])
        self._regress(collection, targets)
        self.classes_, self._steps = classes, steps
        self.n_channels_, self.channel_names_ = recordings[0].channels, first_labels(recordings)
        return self

    def predict_proba(self, X: RawSeries, *, dt: Steps = None) -> FloatArray:
        """The (series, classes) probabilities, calibrated on leave-one-out predictions.

        `dt` may be left out if it is the one step that all the training series had.
        """
        check_is_fitted(self)
        given = self._read(X, dt, self.n_channels_, self.channel_names_)
        collection = [self._timed(Samples.of(x)) for x in given]
        scores = self._in_chunks(self._projected, collection, self._coefficients)
        return np.asarray(softmax(scores + self._intercept, axis=1))

    def predict(self, X: RawSeries, *, dt: Steps = None) -> Labels:
        """The most probable class of each series."""
        best = self.predict_proba(X, dt=dt).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(
        self,
        X: Iterable[object],
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        dt: Steps = None,
    ) -> float:
        """The accuracy of `predict`."""
        predicted = self.predict(cast("RawSeries", X), dt=dt)
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> object:
        tags = cast("Tags", super().__sklearn_tags__())
        tags.input_tags.allow_nan = True  # as a gap, or as padding
        return tags

    def _read(
        self, X: RawSeries, dt: Steps, channels: int | None = None, names: Names = None
    ) -> list[Recording]:
        recordings = read_series(
            X,
            dt,
            channels_first=self.channels_first,
            channels=channels,
            names=names,
            needs_dt=False,
            keep_glitches=True,  # a lone spike may be what tells the classes apart
        )
        require_real(recordings)
        return recordings

    def _choose_settings(
        self, views: Sequence[View] | None, sample: Sequence[Samples], targets: FloatArray
    ) -> None:
        n_jobs = job_count(self.n_jobs, "n_jobs")
        channels = Channels.from_data(sample, targets, n_jobs)
        views = views or default_views(sample, len(channels.scale))
        tried = [(view, channels.columns(view)) for view in views]
        self.eta_, self.gamma_, terms = search(tried, list(map(channels, sample)), targets, n_jobs)
        self._channels, self._terms = channels, terms
        self.views_ = [term.embedding.view for term in terms]
        self.metric_ = ViewSum([t.metric for t in terms], weights=[t.weight for t in terms])

    def _regress(self, collection: Sequence[Samples], targets: FloatArray) -> None:
        """Ridge regression on Nyström features, whose landmarks are the first of the series."""
        landmarks = self._in_chunks(self._coordinates, collection[:_LANDMARKS])
        # Distances come from dot products, which lose digits far from the origin.
        self._origin = landmarks[0].copy()
        landmarks -= self._origin
        first = self._by_view(collection[:1])
        self._edges = np.cumsum([part.shape[1] for part in first])[:-1]
        self._landmarks = [(x, np.vecdot(x, x)) for x in np.hsplit(landmarks, self._edges)]
        kernel = self._kernel(landmarks)
        basis = whitening(kernel)
        features = [kernel @ basis]
        if others := collection[_LANDMARKS:]:
            features.append(self._in_chunks(self._projected, others, basis))
        fit = ridge(np.concatenate(features), targets)
        sharpness = calibration(fit.held_out, targets)
        self._coefficients = sharpness * basis @ fit.coefficients
        self._intercept = sharpness * fit.intercept

    def _in_chunks(
        self, function: Callable[..., FloatArray], collection: Sequence[Samples], *others: object
    ) -> FloatArray:
        """The rows of `function(collection, *others)`, computed by the workers a few at a time."""
        jobs = (
            (function, collection[chunk], *others) for chunk in chunks(list(map(len, collection)))
        )
        n_jobs = job_count(self.n_jobs, "n_jobs")
        with run_jobs(operator.call, jobs, n_jobs=n_jobs, shared=[function, *others]) as results:
            return np.concatenate(list(results))

    def _by_view(self, collection: Sequence[Samples]) -> list[FloatArray]:
        """For each view, a row for each series, whose squared distances are the view's."""
        series = list(map(self._channels, collection))
        return [term.metric.coordinates(term.embedding.operators(series)) for term in self._terms]

    def _coordinates(self, collection: Sequence[Samples]) -> FloatArray:
        return np.hstack(self._by_view(collection))

    def _kernel(self, rows: FloatArray) -> FloatArray:
        """A sum over the views, so that a series that is odd in one is still known by the rest."""
        views = zip(self._terms, np.hsplit(rows, self._edges), self._landmarks, strict=True)
        return np.asarray(
            sum(t.weight * np.exp(-self.gamma_ * squared_distances(x, *to)) for t, x, to in views)
        )

    def _projected(self, collection: Sequence[Samples], matrix: FloatArray) -> FloatArray:
        """The similarities of each series to the landmarks, times `matrix`."""
        return self._kernel(self._coordinates(collection) - self._origin) @ matrix

    def _timed(self, series: Samples) -> Samples:
        """`series`, with a step in the units of the training data."""
        if series.dt is None and len(self._steps) > 1:
            raise InvalidValueError(
                f"the training series had several sampling rates, so {series.name} needs dt="
            )
        if series.dt is not None and None in self._steps:
            raise InvalidValueError(
                f"{series.name} has dt={series.dt:g}, but the training series had no time step to "
                "compare it with: pass dt= to fit too"
            )
        return attrs.evolve(series, dt=series.dt or next(iter(self._steps)))


def _stratified_order(codes: IntArray, rng: np.random.Generator) -> IntArray:
    """A random order in which every prefix holds the classes in their overall proportions."""
    shares = np.empty(len(codes))
    for code in np.unique(codes):
        members = np.flatnonzero(codes == code)
        shares[members] = rng.permutation(len(members)) / len(members)
    return np.argsort(shares, kind="stable")
