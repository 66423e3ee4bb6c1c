"""A kernel from distances, for support-vector machines and kernel ridge regression."""

from typing import Self, final

import numpy as np
from numpy.typing import NDArray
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


def typical_distance(distances: FloatArray) -> float:
    """The mean of a square matrix off its diagonal, or 1 if all the systems are the same."""
    count = len(distances)
    return float(distances.sum() / max(count * (count - 1), 1)) or 1.0


def signed_spectrum(kernel: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The eigenvalues of a symmetric matrix that are more than rounding, and their vectors."""
    values, vectors = np.linalg.eigh(kernel)
    kept = np.abs(values) > len(values) * check.EPS * np.abs(values).max()
    return values[kept], vectors[:, kept]


@final
class DistanceKernel(TransformerMixin, SystemEstimator):
    """exp(−γ · distance / mean training distance), from each system to each training system.

    The result suits any estimator with `kernel="precomputed"`. Transport distances can give this
    kernel negative eigenvalues, near which a ridge regression is unstable. Their signs are flipped,
    by one linear map for training and new rows alike (Chen et al., JMLR 2009). A kernel with none
    is unchanged.

    Parameters
    ----------
    metric
        Any `Metric`, a `ViewSum` included. The default is `SGOT.from_data` of the training
        systems. `metric_` is the one in use.
    gamma
        γ. Larger values make the kernel more local.
    n_jobs
        The number of workers, as in joblib.

    Attributes
    ----------
    scale_
        The mean distance between two training systems.

    Examples
    --------
    >>> from koopspace.learn import DistanceKernel
    >>> systems = [ks.Operator.from_ode([[-rate]], dt=0.1) for rate in (1, 2, 8, 9)]
    >>> DistanceKernel().fit_transform(systems)[0].round(2)
    array([1.  , 0.82, 0.25, 0.2 ])
    """

    scale_: float

    def __init__(
        self, *, metric: Distance | None = None, gamma: float = 1.0, n_jobs: int | None = -1
    ) -> None:
        self.metric: Distance | None = metric
        self.gamma: float = gamma
        self.n_jobs: int | None = n_jobs

    def fit(self, X: Systems, y: object = None) -> Self:
        """Keep the training systems, and find the scale and the negative eigenvalues."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Systems, y: object = None) -> FloatArray:
        """The (n, n) positive semidefinite kernel of the training systems."""
        gamma, systems = check.positive(self.gamma, "gamma"), read_systems(X)
        self.metric_: Distance = self._chosen_metric(self.metric, systems)
        distances = symmetric_distances(self.metric_, systems, self.n_jobs)
        self._systems, self.scale_ = systems, typical_distance(distances)
        self._rate = gamma / self.scale_
        values, vectors = signed_spectrum(np.exp(-self._rate * distances))
        self._negative = vectors[:, values < 0]
        return self._kernel(distances)

    def transform(self, X: Systems) -> FloatArray:
        """The (len(X), n) kernel values to the n training systems."""
        check_is_fitted(self)
        metric, systems = self.metric_, read_systems(X)
        distances = metric.pairwise(systems, self._systems, n_jobs=self.n_jobs)
        if not metric.is_pseudometric:
            back = metric.pairwise(self._systems, systems, n_jobs=self.n_jobs)
            distances = (distances + back.T) / 2
        return self._kernel(distances)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """The names of the training systems: system0, system1 and so on."""
        check_is_fitted(self)
        return numbered("system", len(self._systems))

    def _kernel(self, distances: FloatArray) -> FloatArray:
        kernel = np.exp(-self._rate * distances)
        return np.asarray(kernel - 2 * (kernel @ self._negative) @ self._negative.T)
