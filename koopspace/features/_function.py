"""Any function, or fitted scikit-learn transformer, as a feature map."""

import pickle
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Protocol, final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace.data import as_rows, doubles
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.spaces import FeatureMap
from koopspace.typing import Array, ArrayLike, FloatArray


class Transformer(Protocol):
    """What a fitted scikit-learn transformer offers."""

    def transform(self, rows: FloatArray, /) -> object:
        """The features of each row."""


@final
@frozen(init=False, repr=False)
class FunctionFeatures(FeatureMap):
    """A function, or a fitted scikit-learn transformer, from (time, channels) to (time, features).

    Each row of the result must depend on the same row of the input alone.

    The map takes a snapshot of `function`, with the variables that a lambda or closure refers to,
    so refitting or changing the original later does not change the space. A function that can be
    imported is held by name. Maps are equal when their snapshots are. A snapshot is code, so it
    travels to worker processes, but is never written to a koopspace file.

    Parameters
    ----------
    function
        A function of a (time, channels) array, or an object with such a `transform` method.

    Examples
    --------
    >>> ks.FunctionFeatures(np.square)([[1, 2], [3, 4]], dt=1)
    array([[ 1.,  4.],
           [ 9., 16.]])
    """

    name: str = field(eq=False)
    _snapshot: bytes

    def __init__(self, function: Callable[[FloatArray], object] | Transformer) -> None:
        from joblib import wrap_non_picklable_objects

        call = getattr(function, "transform", function)
        if isinstance(function, FeatureMap | type) or not callable(call):
            raise InvalidTypeError(
                "function must be a function of the rows alone or a fitted transformer, such as "
                f"np.sin or PCA(2).fit(rows); got {check.describe(function)}"
            )
        try:
            snapshot = pickle.dumps(wrap_non_picklable_objects((call,), keep_wrapper=False))
        except (pickle.PicklingError, TypeError) as error:
            raise InvalidTypeError(
                f"function {check.describe(function)} cannot be copied ({error}): subclass "
                "FeatureMap instead"
            ) from error
        self.__attrs_init__(getattr(function, "__name__", type(function).__name__), snapshot)

    def __repr__(self) -> str:
        # Two fits of one transformer must look different in the error that tells them apart.
        return f"FunctionFeatures(<{self.name} {zlib.crc32(self._snapshot):08x}>)"

    def __call__(self, trajectory: ArrayLike, /, *, dt: float) -> Array:
        rows = as_rows(trajectory, "trajectory")
        features = self._evaluate(rows)
        if len(rows) > 1 and np.isfinite(features).all():
            # The margin lets through a network in single precision, whose sums depend on the batch.
            alone, margin = self._evaluate(rows[-1:]), 1e-4 * np.abs(features).max()
            if (
                alone.shape != features[-1:].shape
                or not np.abs(alone - features[-1]).max() <= margin
            ):
                raise InvalidValueError(
                    f"{self!r} gives a row other features alone than within its series, so series "
                    "would not share a space: learn scales once, as Standardize.from_data does, "
                    "and use Delay to look back in time"
                )
        return features

    def _evaluate(self, rows: Array) -> Array:
        try:
            result = self._function(rows.copy())
        except (ValueError, IndexError, AttributeError) as error:
            raise InvalidValueError(
                f"{self!r} failed on rows of shape {rows.shape}: {error}"
            ) from error
        features = np.asarray(result.toarray() if hasattr(result, "toarray") else result)
        if (
            features.dtype.kind not in "biufc"
            or features.shape[:1] != (len(rows),)
            or features.ndim > 2
        ):
            raise InvalidValueError(
                f"{self!r} must return numbers of shape ({len(rows)}, features), got "
                f"{features.dtype} of shape {features.shape}: join features with np.column_stack"
            )
        features = doubles(features)
        return features[:, None] if features.ndim == 1 else features

    @cached_property
    def _function(self) -> Callable[[Array], object]:
        function: Callable[[object], object] = pickle.loads(self._snapshot)[0]
        names = getattr(getattr(function, "__self__", None), "feature_names_in_", None)
        if names is None:
            return function
        # A transformer that was fitted on a DataFrame finds its columns by name.
        from pandas import DataFrame

        return lambda rows: function(DataFrame(rows, columns=names))
