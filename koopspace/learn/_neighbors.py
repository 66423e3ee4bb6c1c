"""Classification and regression by the nearest systems."""

from typing import Literal, Self, final

import numpy as np
from sklearn.utils.validation import check_is_fitted

from koopspace import _checks as check
from koopspace.learn._estimator import (
    Distance,
    Labels,
    SystemEstimator,
    count_up_to,
    encode_labels,
    read_systems,
    require_one_each,
)
from koopspace.learn._sklearn import ClassifierMixin, RegressorMixin, Systems
from koopspace.metrics import Neighbors
from koopspace.operators import Operator
from koopspace.typing import ArrayLike, FloatArray


class _Neighbors(SystemEstimator):
    """The search and the weighting that the classifier and the regressor share."""

    def __init__(
        self,
        n_neighbors: int = 1,
        *,
        metric: Distance | None = None,
        weights: Literal["uniform", "distance"] = "uniform",
        n_jobs: int | None = -1,
    ) -> None:
        self.n_neighbors: int = n_neighbors
        self.metric: Distance | None = metric
        self.weights: Literal["uniform", "distance"] = weights
        self.n_jobs: int | None = n_jobs

    def kneighbors(self, X: Systems) -> Neighbors:
        """For each system, the positions of its nearest training systems, and the distances."""
        check_is_fitted(self)
        return self._index.query(read_systems(X), k=self.n_neighbors, n_jobs=self.n_jobs)

    def _store(self, systems: tuple[Operator, ...]) -> None:
        count_up_to(self.n_neighbors, "n_neighbors", len(systems))
        check.one_of("uniform", "distance")(self.weights, "weights")
        self.metric_: Distance = self._chosen_metric(self.metric, systems)
        self._index = self.metric_.index(systems)
        self.n_samples_fit_: int = len(systems)

    def _shares(self, distances: FloatArray) -> FloatArray:
        """The weight of each neighbour. By distance, those at zero take it all."""
        shares = np.ones_like(distances)
        if self.weights == "distance":
            np.divide(distances[:, :1], distances, out=shares, where=distances > 0)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))


@final
class KNeighborsClassifier(ClassifierMixin, _Neighbors):
    """The vote of the nearest training systems, found exactly by `metric.index`.

    Parameters
    ----------
    n_neighbors
        The number of voters.
    metric
        Any `Metric`, a `ViewSum` included. The default is `SGOT.from_data` of the training
        systems. `metric_` is the one in use.
    weights
        "uniform", or "distance" for votes in proportion to 1 / distance.
    n_jobs
        The number of workers, as in joblib.

    Examples
    --------
    >>> from koopspace.learn import KNeighborsClassifier
    >>> systems = [ks.Operator.from_ode([[-rate]], dt=0.1) for rate in (1, 2, 8, 9)]
    >>> query = ks.Operator.from_ode([[-7]], dt=0.1)
    >>> KNeighborsClassifier().fit(systems, list("aabb")).predict([query]).tolist()
    ['b']
    """

    classes_: Labels

    def fit(self, X: Systems, y: ArrayLike) -> Self:
        """Index the systems, each with its label."""
        systems = read_systems(X)
        labels = encode_labels(y, len(systems))
        self._store(systems)
        self.classes_, self._codes = labels
        return self

    def predict_proba(self, X: Systems) -> FloatArray:
        """The (systems, classes) shares of the vote."""
        found = self.kneighbors(X)
        votes = np.zeros((len(found.indices), len(self.classes_)))
        ballots = np.arange(len(votes))[:, None], self._codes[found.indices]
        np.add.at(votes, ballots, self._shares(found.distances))
        return votes

    def predict(self, X: Systems) -> Labels:
        """The class with the most votes, and in a tie the first of `classes_`."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


@final
class KNeighborsRegressor(RegressorMixin, _Neighbors):
    """The mean target of the nearest training systems.

    Parameters
    ----------
    n_neighbors, metric, weights, n_jobs
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> from koopspace.learn import KNeighborsRegressor
    >>> systems = [ks.Operator.from_ode([[-rate]], dt=0.1) for rate in (1, 2, 8, 9)]
    >>> query = ks.Operator.from_ode([[-7]], dt=0.1)
    >>> KNeighborsRegressor(2).fit(systems, [10, 20, 80, 90]).predict([query])
    array([85.])
    """

    def fit(self, X: Systems, y: ArrayLike) -> Self:
        """Index the systems, each with one number or one row of numbers."""
        systems, targets = read_systems(X), check.real_array(y, "y", ndim=(1, 2))
        require_one_each(len(targets), len(systems))
        self._store(systems)
        self._targets = targets
        return self

    def predict(self, X: Systems) -> FloatArray:
        """One target for each system."""
        found = self.kneighbors(X)
        shares = self._shares(found.distances)
        return np.asarray(np.einsum("nk,nk...->n...", shares, self._targets[found.indices]))
