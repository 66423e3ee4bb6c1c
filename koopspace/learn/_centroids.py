"""Classification and clustering around barycenters."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import ClassVar, NamedTuple, Self, cast, final

import attrs
import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from koopspace import _checks as check
from koopspace._warnings import warn
from koopspace.barycenters import barycenter, shared_mode_barycenter
from koopspace.errors import ConvergenceWarning
from koopspace.learn._estimator import (
    Distance,
    Labels,
    SystemEstimator,
    count_up_to,
    encode_labels,
    numbered,
    read_systems,
)
from koopspace.learn._sklearn import ClassifierMixin, ClusterMixin, Systems, TransformerMixin
from koopspace.metrics import SGOT, TransportMetric, check_transport_metric
from koopspace.operators import Operator
from koopspace.typing import ArrayLike, FloatArray, IntArray, Seed

# Any step downhill improves a clustering, so only the best start has its centres polished.
_ROUGH_STEPS, _FINE_STEPS = 20, 2000
# A centre need not be stationary to the last digit to decide which systems are nearest to it.
_TOLERANCE = 1e-5


class CentreEstimator(TransformerMixin, SystemEstimator):
    """An estimator that represents each class or cluster by one system."""

    metric: Distance | None
    metric_: Distance
    n_jobs: int | None
    centers_: list[Operator]

    def transform(self, X: Systems) -> FloatArray:
        """The (systems, centres) distances."""
        return self._distances(X)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """The names of the distances: center0, center1 and so on."""
        check_is_fitted(self)
        return numbered("center", len(self.centers_))

    def _distances(self, X: Systems) -> FloatArray:
        """`transform`, which `set_output` does not turn into a frame."""
        check_is_fitted(self)
        return self.metric_.pairwise(read_systems(X), self.centers_, n_jobs=self.n_jobs)

    def _nearest(self, X: Systems) -> IntArray:
        return np.asarray(self._distances(X).argmin(axis=1))


class _MeanEstimator(CentreEstimator):
    """One whose centres are barycenters."""

    _plain_metric: ClassVar[SGOT] = SGOT(p=2, q=2)

    def _choose_metric(self, systems: Sequence[Operator]) -> None:
        check.optional(check_transport_metric)(self.metric, "metric")
        self.metric_: Distance = self._chosen_metric(self.metric, systems)
        if self.metric is None:  # weights that follow the eigenvalues make a mean far slower
            self.metric_ = attrs.evolve(cast("SGOT", self.metric_), weighting=None)

    def _mean(
        self,
        systems: Iterable[Operator],
        *,
        rank: int | None = None,
        steps: int = _FINE_STEPS,
        init: Operator | None = None,
    ) -> Operator:
        mean = shared_mode_barycenter if self.metric is None else barycenter
        metric = cast("TransportMetric", self.metric_)
        return mean(
            list(systems), metric=metric, rank=rank, tol=_TOLERANCE, max_iterations=steps, init=init
        ).operator


@final
class NearestBarycenter(ClassifierMixin, _MeanEstimator):
    """Give each system the class whose barycenter is nearest.

    Parameters
    ----------
    metric
        Any `TransportMetric`, for both the barycenters and the distances to them. The default is
        `SGOT.from_data(X, p=2, q=2)` with no `weighting`, and then no centre moves a mode on which
        its members agree. `metric_` is the one in use.
    rank
        The rank of the barycenters, as in `barycenter`.
    n_jobs
        The number of workers for the distances, as in joblib.

    Attributes
    ----------
    classes_, centers_
        The sorted labels, and the barycenter of each.

    Examples
    --------
    >>> from koopspace.learn import NearestBarycenter
    >>> systems = [ks.Operator.from_ode([[-rate]], dt=0.1) for rate in (1, 2, 8, 9)]
    >>> query = ks.Operator.from_ode([[-7]], dt=0.1)
    >>> NearestBarycenter().fit(systems, list("aabb")).predict([query]).tolist()
    ['b']
    """

    classes_: Labels
    centers_: list[Operator]

    def __init__(
        self,
        *,
        metric: TransportMetric | None = None,
        rank: int | None = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.metric: Distance | None = metric
        self.rank: int | None = rank
        self.n_jobs: int | None = n_jobs

    def fit(self, X: Systems, y: ArrayLike) -> Self:
        """Average the systems of each class."""
        systems = read_systems(X)
        classes, codes = encode_labels(y, len(systems))
        self._choose_metric(systems)
        members = (compress(systems, codes == code) for code in range(len(classes)))
        self.centers_ = [self._mean(group, rank=self.rank) for group in members]
        self.classes_ = classes
        return self

    def predict(self, X: Systems) -> Labels:
        """The class of the nearest barycenter."""
        nearest = self._nearest(X)
        return np.asarray(self.classes_[nearest])


class _Clustering(NamedTuple):
    inertia: float
    labels: IntArray
    centres: list[Operator]
    rounds: int
    is_settled: bool


@final
class KMeans(ClusterMixin, _MeanEstimator):
    """Lloyd's algorithm with barycenters for centres, from k-means++ starts.

    If there are fewer distinct systems than clusters, the spare centres repeat one and stay empty.

    Parameters
    ----------
    n_clusters
        The number of clusters.
    metric
        As in `NearestBarycenter`.
    n_init
        The number of starts, of which the best is kept.
    max_iter
        The most rounds from each start. Running out gives a `ConvergenceWarning`.
    rng
        The seed of the starts.
    n_jobs
        The number of workers for the distances, as in joblib.

    Attributes
    ----------
    labels_, centers_
        The cluster of each training system, and the barycenter of each cluster.
    inertia_
        The sum of the squared distances from the systems to their centres.
    n_iter_
        The rounds that the best start took.

    Examples
    --------
    >>> from koopspace.learn import KMeans
    >>> systems = [ks.Operator.from_ode([[-rate]], dt=0.1) for rate in (1, 2, 8, 9)]
    >>> centers = KMeans(2).fit(systems).centers_
    >>> np.sort([center.spectrum().decay_rates[0] for center in centers]).round(3)
    array([1.5, 8.5])
    """

    labels_: IntArray
    centers_: list[Operator]
    inertia_: float
    n_iter_: int

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        metric: TransportMetric | None = None,
        n_init: int = 3,
        max_iter: int = 100,
        rng: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters: int = n_clusters
        self.metric: Distance | None = metric
        self.n_init: int = n_init
        self.max_iter: int = max_iter
        self.rng: Seed = rng
        self.n_jobs: int | None = n_jobs

    def fit(self, X: Systems, y: object = None) -> Self:
        """Cluster the systems."""
        systems, rng = read_systems(X), check.generator(self.rng, "rng")
        count_up_to(self.n_clusters, "n_clusters", len(systems))
        check.count(self.max_iter, "max_iter")
        self._choose_metric(systems)
        starts = [self._seeds(systems, rng) for _ in range(check.count(self.n_init, "n_init"))]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            runs = [self._lloyd(systems, seeds, _ROUGH_STEPS) for seeds in starts]
        rough = min(runs, key=lambda run: run.inertia)
        best = self._lloyd(systems, rough.centres, _FINE_STEPS)
        if not (rough.is_settled and best.is_settled):
            message = f"k-means still moved systems after max_iter={self.max_iter} rounds: raise it"
            warn(message, ConvergenceWarning)
        self.inertia_, self.labels_, self.centers_ = best.inertia, best.labels, best.centres
        self.n_iter_ = rough.rounds + best.rounds - 1
        return self

    def predict(self, X: Systems) -> IntArray:
        """The cluster of the nearest centre."""
        return self._nearest(X)

    def score(self, X: Systems, y: object = None) -> float:
        """Minus the sum of the squared distances to the nearest centres."""
        return -float(np.sum(self._distances(X).min(axis=1) ** 2))

    def _squares(self, systems: Sequence[Operator], centres: Sequence[Operator]) -> FloatArray:
        return self.metric_.pairwise(systems, centres, n_jobs=self.n_jobs) ** 2

    def _seeds(self, systems: Sequence[Operator], rng: np.random.Generator) -> list[Operator]:
        """Greedy k-means++: of a few systems drawn by squared distance, take the most helpful."""
        seeds = [systems[int(rng.integers(len(systems)))]]
        nearest = self._squares(systems, seeds)[:, 0]
        while len(seeds) < self.n_clusters and nearest.any():
            drawn = rng.choice(len(systems), 2 + len(seeds).bit_length(), p=nearest / nearest.sum())
            offers = np.minimum(
                nearest[:, None], self._squares(systems, [systems[i] for i in drawn])
            )
            best = offers.sum(axis=0).argmin()
            seeds, nearest = [*seeds, systems[drawn[best]]], offers[:, best]
        return seeds + seeds[:1] * (self.n_clusters - len(seeds))

    def _lloyd(
        self, systems: Sequence[Operator], centres: list[Operator], steps: int
    ) -> _Clustering:
        """Rounds from `centres`, each of which takes up to `steps` steps towards every mean."""
        squares, rounds, is_settled = self._squares(systems, centres), 0, False
        while not is_settled and rounds < self.max_iter:
            labels, before = squares.argmin(axis=1), squares.min(axis=1)
            farthest = iter(np.argsort(-before).tolist())  # where empty clusters start again
            centres = [
                self._mean(compress(systems, labels == cluster), steps=steps, init=centre)
                if cluster in labels
                else self._mean([systems[next(farthest)]])
                for cluster, centre in enumerate(centres)
            ]
            squares, rounds = self._squares(systems, centres), rounds + 1
            inertia = float(squares.min(axis=1).sum())
            # Equal centres can trade members for ever, with no gain.
            is_settled = inertia >= before.sum() or np.array_equal(labels, squares.argmin(axis=1))
        return _Clustering(inertia, squares.argmin(axis=1), centres, rounds, is_settled)
