"""scikit-learn's base classes, with the types that it does not ship.

Without these, a user's type checker would know nothing of any estimator that inherits them.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self, TypeAlias

from koopspace._collections import Many
from koopspace.metrics import System
from koopspace.typing import ArrayLike, FloatArray, IntArray

__all__ = [
    "BaseEstimator",
    "ClassifierMixin",
    "ClusterMixin",
    "FrameOutput",
    "RegressorMixin",
    "SeriesClassifierMixin",
    "Systems",
    "TransformerMixin",
]

Systems: TypeAlias = Many[System] | Many[Many[System]]
"""Operators or spectral measures, or for a `ViewSum` a sequence of operators for each system."""

if TYPE_CHECKING:

    class BaseEstimator:
        def get_params(self, deep: bool = True) -> dict[str, object]: ...
        def set_params(self, **params: object) -> Self: ...
        def __sklearn_tags__(self) -> object: ...

    class ClassifierMixin:
        def score(
            self, X: Systems, y: ArrayLike, sample_weight: ArrayLike | None = None
        ) -> float: ...

    class SeriesClassifierMixin:
        def score(
            self, X: Iterable[object], y: ArrayLike, sample_weight: ArrayLike | None = None
        ) -> float: ...

    class RegressorMixin:
        def score(
            self, X: Systems, y: ArrayLike, sample_weight: ArrayLike | None = None
        ) -> float: ...

    class ClusterMixin:
        def fit_predict(self, X: Systems, y: object = None) -> IntArray: ...

    class FrameOutput:
        """What a `TransformerMixin` is to a transformer whose result is not numbers."""

        def set_output(self, *, transform: str | None = None) -> Self: ...

    class TransformerMixin(FrameOutput):
        def fit_transform(self, X: Systems, y: object = None) -> FloatArray: ...

else:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClusterMixin,
        RegressorMixin,
        TransformerMixin,
    )

    FrameOutput, SeriesClassifierMixin = TransformerMixin, ClassifierMixin
