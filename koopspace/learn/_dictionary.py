"""Dictionary learning: a few systems whose barycenters describe a collection."""

from functools import cached_property
from typing import Self, final

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from koopspace import _checks as check
from koopspace._jobs import job_count
from koopspace._warnings import warn
from koopspace.barycenters import DEFAULT_METRIC
from koopspace.dictionaries import (
    TOLERANCE,
    BarycenterFamily,
    ReducedSystems,
    learn_references,
    require_few,
)
from koopspace.errors import ConvergenceWarning, InvalidValueError
from koopspace.learn._estimator import SystemEstimator, count_up_to, numbered, read_systems
from koopspace.learn._sklearn import Systems, TransformerMixin
from koopspace.metrics import TransportMetric
from koopspace.operators import Operator
from koopspace.typing import ArrayLike, FloatArray


@final
class DictionaryLearning(TransformerMixin, SystemEstimator):
    """Learn references whose barycenters lie near every system, and give coordinates over them.

    `fit` lowers the mean of d²(x, B(w)), where w are the `barycentric_coordinates` of x and B(w) is
    their barycenter. The references end up just outside the collection, and need not be members
    of it. The problem is not convex, and the search for it draws no random numbers.

    Parameters
    ----------
    n_references
        The number of references: n + 1 for a family with n parameters, or more if it bends.
    metric
        Any `TransportMetric`.
    max_iter
        The most steps. Running out gives a `ConvergenceWarning`.
    tol
        The search ends when a step lowers the mean by less than this share.
    n_jobs
        The number of workers for the distances, as in joblib.

    Attributes
    ----------
    references_
        The learnt operators.
    metric_
        The metric under which they were learnt.
    n_iter_
        The steps that were taken.

    Examples
    --------
    >>> from koopspace.learn import DictionaryLearning
    >>> systems = [ks.Operator.from_ode([[-rate]], dt=0.1) for rate in (1, 2, 8, 9)]
    >>> weights = DictionaryLearning(2).fit_transform(systems)
    >>> np.sort(weights[1]).round(3)
    array([0.125, 0.875])
    """

    references_: list[Operator]
    metric_: TransportMetric
    n_iter_: int

    def __init__(
        self,
        n_references: int = 2,
        *,
        metric: TransportMetric = DEFAULT_METRIC,
        max_iter: int = 100,
        tol: float = 1e-2,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_references: int = n_references
        self.metric: TransportMetric = metric
        self.max_iter: int = max_iter
        self.tol: float = tol
        self.n_jobs: int | None = n_jobs

    def fit(self, X: Systems, y: object = None) -> Self:
        """Learn the references."""
        systems = read_systems(X)
        count = count_up_to(self.n_references, "n_references", len(systems))
        require_few(count, "n_references")
        max_iter, tol = check.count(self.max_iter, "max_iter"), check.fraction(self.tol, "tol")
        n_jobs = job_count(self.n_jobs, "n_jobs")
        reduced = ReducedSystems.of(systems, self.metric, "X")
        found = learn_references(
            reduced.systems, count, self.metric, max_steps=max_iter, tol=tol, n_jobs=n_jobs
        )
        if not found.is_settled:
            message = f"the references still improved after max_iter={max_iter} steps: raise it"
            warn(message, ConvergenceWarning)
        self.references_ = [reduced.lift(reference) for reference in found.references]
        self.metric_, self.n_iter_ = self.metric, found.steps
        vars(self).pop("_family", None)
        return self

    @cached_property
    def _family(self) -> BarycenterFamily:
        return BarycenterFamily.of(tuple(self.references_), self.metric_)

    def transform(self, X: Systems) -> FloatArray:
        """The (systems, references) `barycentric_coordinates`."""
        check_is_fitted(self)
        systems, n_jobs = read_systems(X), self.n_jobs
        return self._family.coordinates(systems, "X", tol=TOLERANCE, tabulate=True, n_jobs=n_jobs)

    def inverse_transform(self, X: ArrayLike) -> NDArray[np.object_]:
        """The barycenter for each row of a (systems, references) array of weights."""
        check_is_fitted(self)
        rows, count = check.real_array(X, "X", ndim=2), len(self.references_)
        if rows.shape[1] != count:
            raise InvalidValueError(
                f"X has {rows.shape[1]} columns for {count} references: give one weight each"
            )
        operators = np.empty(len(rows), object)
        for index, row in enumerate(rows):
            weights = check.masses(row, f"the weights in X[{index}]", size=count, of="references")
            operators[index] = self._family.reduced.lift(self._family.at(weights))
        return operators

    def score(self, X: Systems, y: object = None) -> float:
        """Minus the mean squared distance from each system to the barycenter that stands for it."""
        systems = read_systems(X)
        rebuilt = self.inverse_transform(self.transform(systems))
        return -float(np.mean(np.square(list(map(self._family.metric, systems, rebuilt)))))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """The names of the coordinates: reference0, reference1 and so on."""
        check_is_fitted(self)
        return numbered("reference", len(self.references_))
