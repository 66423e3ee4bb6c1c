"""A classifier of raw series that needs no settings."""

from collections.abc import Iterable, Sequence
from typing import Self, cast, final

import attrs
import numpy as np
from scipy.special import softmax
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from koopspace import _checks as check
from koopspace._blas import one_blas_thread
from koopspace._jobs import job_count
from koopspace.costs import Procrustes
from koopspace.data import Names, Recording, Steps, first_labels
from koopspace.errors import InvalidValueError
from koopspace.learn._estimator import Labels, SeriesEstimator, encode_labels
from koopspace.learn._kernel import typical_distance
from koopspace.learn._series import RawSeries, read_series, require_real
from koopspace.learn._sklearn import SeriesClassifierMixin
from koopspace.learn.classifier._candidates import candidate_views
from koopspace.learn.classifier._ridge import calibration, held_out_error, ridge, whitening
from koopspace.learn.classifier._samples import Samples
from koopspace.learn.classifier._view import View
from koopspace.metrics import SGOT, ViewSum, sweep_eta
from koopspace.spectra import SpectralMeasure
from koopspace.typing import ArrayLike, FloatArray, IntArray, Seed

# The shape term is 1 − cos θ. Unlike sin θ, it still tells apart modes that are far from aligned.
_METRIC = SGOT(grassmann=0.5 * Procrustes() ** 2)
_ETAS = 0.1, 0.5, 0.9
_GAMMAS = 0.1, 1.0

# A view's weight is its leave-one-out error to this power. Sharper weights overfit small sets.
_SHARPNESS = -4
_MAX_VIEWS, _LEAST_WEIGHT = 16, 0.02

# Bounds on the work: series in the search, landmarks, and pairs of a series and a landmark.
_SEARCH_SERIES = 300
_LANDMARKS = 400, 1000
_PAIRS = 2_000_000
_CHUNK_SERIES = 1000


@final
class SpectralClassifier(SeriesClassifierMixin, SeriesEstimator):
    """Classify raw series by the spectra of operators fitted to them.

    Each series is fitted through up to sixteen views: delay embeddings of its level, its shape and
    its increments, with windows from half its length down to four samples. The SGOT distances of
    the views are summed, and a ridge regression on exp(−γ · distance) gives the class. η, γ and
    the weight of each view are chosen by leave-one-out error within the training data.

    Past 1,000 training series, each is compared only with a stratified sample of landmarks, so
    time and memory grow linearly. Many channels are reduced to their leading principal axes.

    Parameters
    ----------
    channels_first
        Whether each series is (channels, time), as in aeon, and not (time, channels).
    n_jobs
        The number of workers for the distances, as in joblib. The result does not depend on it.
    rng
        The seed that draws the landmarks, and the 300 series on which settings are chosen.

    Attributes
    ----------
    classes_
        The sorted labels.
    views_
        The views that were kept, best first.
    metric_
        Their weighted sum, scaled so that the mean training distance is near 1.
    eta_, gamma_
        The chosen η, for eigenvalues per step of each view, and the chosen γ.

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
        self, *, channels_first: bool = False, n_jobs: int | None = -1, rng: Seed = 0
    ) -> None:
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

        self.classes_, self._steps = classes, steps
        self.n_channels_, self.channel_names_ = recordings[0].channels, first_labels(recordings)
        searched = min(len(given), _SEARCH_SERIES)
        fitted = self._choose_settings(collection[:searched], targets[:searched])
        count = min(len(given), int(np.clip(_PAIRS // len(given), *_LANDMARKS)))
        self._landmarks = fitted + self._systems(collection[searched:count])
        self._regress(collection[count:], targets)
        return self

    def predict_proba(self, X: RawSeries, *, dt: Steps = None) -> FloatArray:
        """The (series, classes) probabilities, calibrated on leave-one-out predictions.

        `dt` may be left out if it is the one step that all the training series had.
        """
        check_is_fitted(self)
        given = self._read(X, dt, self.n_channels_, self.channel_names_)
        scores = self._projected([self._timed(Samples.of(x)) for x in given], self._coefficients)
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
        self, sample: Sequence[Samples], targets: FloatArray
    ) -> list[tuple[SpectralMeasure, ...]]:
        """Set the views, the metric and γ, and return `sample` as seen through those views."""
        views = candidate_views(sample, targets)
        measures = [view.measures(sample) for view in views]
        # Indexed by η, view, and two series.
        distances = np.stack(
            [sweep_eta(_METRIC, _ETAS, seen, n_jobs=self.n_jobs) for seen in measures], axis=1
        )
        trials = []
        with one_blas_thread():
            for eta, matrices in zip(_ETAS, distances, strict=True):
                weights = _view_weights(matrices, targets)
                total = np.tensordot(weights, matrices, 1)
                trials += [
                    (held_out_error(np.exp(-gamma * total), targets), eta, gamma, weights)
                    for gamma in _GAMMAS
                ]
        _, self.eta_, self.gamma_, weights = min(trials, key=lambda trial: trial[0])
        kept = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].tolist()
        self.views_ = [views[index] for index in kept]
        self.metric_ = ViewSum(attrs.evolve(_METRIC, eta=self.eta_), weights=weights[kept].tolist())
        return list(zip(*(measures[index] for index in kept), strict=True))

    def _regress(self, others: Sequence[Samples], targets: FloatArray) -> None:
        """Ridge regression on Nyström features, for the landmarks and then the `others`."""
        kernel = np.exp(-self.gamma_ * self.metric_.pairwise(self._landmarks, n_jobs=self.n_jobs))
        basis = whitening(kernel)
        fit = ridge(np.concatenate([kernel @ basis, self._projected(others, basis)]), targets)
        sharpness = calibration(fit.held_out, targets)
        self._coefficients = sharpness * basis @ fit.coefficients
        self._intercept = sharpness * fit.intercept

    def _systems(self, collection: Sequence[Samples]) -> list[tuple[SpectralMeasure, ...]]:
        return list(zip(*(view.measures(collection) for view in self.views_), strict=True))

    def _projected(self, collection: Sequence[Samples], matrix: FloatArray) -> FloatArray:
        """The similarities of each series to the landmarks, times `matrix`."""
        result = np.empty((len(collection), matrix.shape[1]))
        for start in range(0, len(collection), _CHUNK_SERIES):
            chunk = slice(start, start + _CHUNK_SERIES)
            systems = self._systems(collection[chunk])
            distances = self.metric_.pairwise(systems, self._landmarks, n_jobs=self.n_jobs)
            result[chunk] = np.exp(-self.gamma_ * distances) @ matrix
        return result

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


def _view_weights(matrices: FloatArray, targets: FloatArray) -> FloatArray:
    """A factor for each view's distances: its share of the sum, over its mean distance."""
    scales = np.array([typical_distance(matrix) for matrix in matrices])
    kernels = np.exp(-_GAMMAS[0] * matrices / scales[:, None, None])
    errors = [held_out_error(kernel, targets) for kernel in kernels]
    shares = np.maximum(errors, 1e-3) ** _SHARPNESS
    shares[np.argsort(-shares, kind="stable")[_MAX_VIEWS:]] = 0
    shares[shares < _LEAST_WEIGHT * shares.max()] = 0
    return np.asarray(shares / shares.sum() / scales)
