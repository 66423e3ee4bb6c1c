"""Clustering around members of the collection."""

from typing import Self, final

import numpy as np

from koopspace.learn._centroids import CentreEstimator
from koopspace.learn._estimator import Distance, count_up_to, read_systems
from koopspace.learn._sklearn import ClusterMixin, Systems
from koopspace.operators import Operator
from koopspace.typing import FloatArray, IntArray

# Candidates that are scored at once, which bounds the memory beside the distance matrix.
_CANDIDATES = 256


@final
class KMedoids(ClusterMixin, CentreEstimator):
    """The systems that make the sum of distances to the nearest of them least, as found by PAM.

    Medoids are added greedily, then swapped until no single swap helps (Kaufman and Rousseeuw,
    1990). Nothing is random. If there are fewer distinct systems than clusters, some stay empty.

    Parameters
    ----------
    n_clusters
        The number of clusters.
    metric
        Any `Metric`, a `ViewSum` included. The default is `SGOT.from_data` of the training
        systems. `metric_` is the one in use.
    n_jobs
        The number of workers, as in joblib.

    Attributes
    ----------
    labels_
        The cluster of each training system.
    centers_, medoid_indices_
        The medoids, and their positions among the training systems.
    inertia_
        The sum of the distances from the systems to their medoids.

    Examples
    --------
    >>> from koopspace.learn import KMedoids
    >>> systems = [ks.Operator.from_ode([[-rate]], dt=0.1) for rate in (1, 2, 8, 9)]
    >>> KMedoids(2).fit(systems).labels_
    array([0, 0, 1, 1])
    """

    labels_: IntArray
    medoid_indices_: IntArray
    inertia_: float

    def __init__(
        self, n_clusters: int = 2, *, metric: Distance | None = None, n_jobs: int | None = -1
    ) -> None:
        self.n_clusters: int = n_clusters
        self.metric: Distance | None = metric
        self.n_jobs: int | None = n_jobs

    def fit(self, X: Systems, y: object = None) -> Self:
        """Cluster the systems."""
        systems = read_systems(X)
        count = count_up_to(self.n_clusters, "n_clusters", len(systems))
        self.metric_: Distance = self._chosen_metric(self.metric, systems)
        distances = self.metric_.pairwise(systems, n_jobs=self.n_jobs)
        self.medoid_indices_ = np.sort(_swapped(distances, _greedy(distances, count)))
        self.centers_: list[Operator] = [systems[index] for index in self.medoid_indices_]
        to_medoids = distances[:, self.medoid_indices_]
        self.labels_, self.inertia_ = to_medoids.argmin(axis=1), float(to_medoids.min(axis=1).sum())
        return self

    def predict(self, X: Systems) -> IntArray:
        """The cluster of the nearest medoid."""
        return self._nearest(X)

    def score(self, X: Systems, y: object = None) -> float:
        """Minus the sum of the distances to the nearest medoids."""
        return -float(self._distances(X).min(axis=1).sum())


def _chunks(distances: FloatArray) -> list[slice]:
    return [slice(start, start + _CANDIDATES) for start in range(0, len(distances), _CANDIDATES)]


def _greedy(distances: FloatArray, count: int) -> list[int]:
    medoids: list[int] = []
    nearest = np.full((len(distances), 1), np.inf)
    for _ in range(count):
        totals = np.concatenate(
            [np.minimum(distances[:, chunk], nearest).sum(axis=0) for chunk in _chunks(distances)]
        )
        totals[medoids] = np.inf
        medoids.append(int(totals.argmin()))
        nearest = np.minimum(nearest, distances[:, medoids[-1:]])
    return medoids


def _swapped(distances: FloatArray, medoids: list[int]) -> list[int]:
    """Make the best swap within each chunk of candidates, until a whole pass finds none."""
    is_improving = len(medoids) > 1
    while is_improving:
        is_improving = False
        for chunk in _chunks(distances):
            own = distances[:, medoids]
            first, second = np.sort(own, axis=1)[:, :2].T[..., None]
            # With a candidate added, a system pays `kept`, or `orphaned` if its medoid is removed.
            kept, orphaned = (np.minimum(distances[:, chunk], cap) for cap in (first, second))
            membership = own.argmin(axis=1) == np.arange(len(medoids))[:, None]
            totals = kept.sum(axis=0) + membership @ (orphaned - kept)
            removed, added = np.unravel_index(totals.argmin(), totals.shape)
            if totals[removed, added] < first.sum() * (1 - 1e-12):
                medoids[removed], is_improving = chunk.start + int(added), True
    return medoids
