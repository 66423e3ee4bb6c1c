"""Pictures of a collection: one point for each system."""

from abc import ABC, abstractmethod
from typing import Self, final

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from sklearn import manifold
from sklearn.utils.validation import check_is_fitted

from koopspace import _checks as check
from koopspace.learn._estimator import (
    Distance,
    SystemEstimator,
    numbered,
    read_systems,
    symmetric_distances,
)
from koopspace.learn._sklearn import Systems, TransformerMixin
from koopspace.typing import FloatArray

# scikit-learn's tree for t-SNE stops at three dimensions, and pays only for many points.
_TREE_DIMENSIONS, _TREE_POINTS = 3, 250


class _Embedding(TransformerMixin, SystemEstimator, ABC):
    """Points that scikit-learn refines from classical scaling, so that nothing is random."""

    n_components: int
    metric: Distance | None
    metric_: Distance
    n_jobs: int | None
    embedding_: FloatArray

    def fit(self, X: Systems, y: object = None) -> Self:
        """Place the systems, in `embedding_`."""
        dimensions = check.count(self.n_components, "n_components")
        systems = read_systems(X)
        self.metric_ = self._chosen_metric(self.metric, systems)
        distances = symmetric_distances(self.metric_, systems, self.n_jobs)
        self.embedding_ = np.zeros((len(distances), dimensions))
        if unit := distances.max():
            distances /= unit
            self.embedding_ = self._refine(distances, _classical(distances, dimensions), unit)
        return self

    def fit_transform(self, X: Systems, y: object = None) -> FloatArray:
        """The (systems, n_components) points."""
        return self.fit(X).embedding_

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """The names of the coordinates: mds0, mds1 and so on, or tsne0."""
        check_is_fitted(self)
        return numbered(type(self).__name__.lower(), self.embedding_.shape[1])

    @abstractmethod
    def _refine(self, distances: FloatArray, start: FloatArray, unit: float) -> FloatArray:
        """The points, for `distances` in multiples of `unit`."""


def _classical(distances: FloatArray, dimensions: int) -> FloatArray:
    """Torgerson's scaling: the leading eigenvectors of the doubly centred −d² / 2."""
    gram = distances**2 / -2
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    count = len(gram)
    values, vectors = scipy.linalg.eigh(
        gram, subset_by_index=(max(count - dimensions, 0), count - 1)
    )
    points = (vectors * np.sqrt(values.clip(0)))[:, ::-1]
    return np.pad(points, ((0, 0), (0, dimensions - len(values))))


@final
class MDS(_Embedding):
    """Metric multidimensional scaling: points whose distances are near those of the systems.

    Parameters
    ----------
    n_components
        The dimension of the points.
    metric
        Any `Metric`, a `ViewSum` included. The default is `SGOT.from_data` of the training
        systems. `metric_` is the one in use.
    n_jobs
        The number of workers for the distances, as in joblib.

    Examples
    --------
    >>> from koopspace.learn import MDS
    >>> systems = [ks.Operator.from_ode([[-rate]], dt=0.1) for rate in (1, 2, 8, 9)]
    >>> points = MDS(1, metric=ks.SOT()).fit_transform(systems)
    >>> np.abs(points - points[0]).ravel().round(3)
    array([0., 1., 7., 8.])
    """

    def __init__(
        self, n_components: int = 2, *, metric: Distance | None = None, n_jobs: int | None = -1
    ) -> None:
        self.n_components: int = n_components
        self.metric: Distance | None = metric
        self.n_jobs: int | None = n_jobs

    def _refine(self, distances: FloatArray, start: FloatArray, unit: float) -> FloatArray:
        points, _ = manifold.smacof(
            distances, n_components=self.n_components, init=start, n_init=1, eps=1e-6
        )
        return unit * points


@final
class TSNE(_Embedding):
    """t-SNE: points that keep each system beside its neighbours.

    Parameters
    ----------
    perplexity
        About how many neighbours count. It is lowered to a third of the other systems if above.
    n_components, metric, n_jobs
        As in `MDS`.

    Examples
    --------
    >>> from koopspace.learn import TSNE
    >>> systems = [ks.Operator.from_ode([[-rate]], dt=0.1) for rate in (1, 2, 8, 9)]
    >>> TSNE().fit_transform(systems).shape
    (4, 2)
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric: Distance | None = None,
        perplexity: float = 30.0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components: int = n_components
        self.metric: Distance | None = metric
        self.perplexity: float = perplexity
        self.n_jobs: int | None = n_jobs

    def _refine(self, distances: FloatArray, start: FloatArray, unit: float) -> FloatArray:
        use_tree = self.n_components <= _TREE_DIMENSIONS and len(start) > _TREE_POINTS
        embedder = manifold.TSNE(
            self.n_components,
            perplexity=min(check.positive(self.perplexity, "perplexity"), (len(start) - 1) / 3),
            # scikit-learn's rule without its floor of 50, at which a few dozen points fly apart.
            learning_rate=len(start) / 48,
            metric="precomputed",
            init=start * (1e-4 / start[:, 0].std()),  # the size of scikit-learn's own starts
            method="barnes_hut" if use_tree else "exact",
            random_state=0,
        )
        return np.asarray(embedder.fit_transform(distances), float)
