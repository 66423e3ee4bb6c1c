"""What every estimator here shares: nested parameters, and the checks on its input."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Final, Self, TypeAlias, cast

import attrs
import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from koopspace import _checks as check
from koopspace.costs import named_terms, with_terms
from koopspace.errors import InvalidValueError
from koopspace.learn._sklearn import BaseEstimator
from koopspace.metrics import SGOT, Metric, as_systems
from koopspace.operators import Operator
from koopspace.typing import ArrayLike, FloatArray, IntArray

Distance: TypeAlias = Metric[Any]
"""What `metric=` takes."""

Labels: TypeAlias = NDArray[np.generic]

OPERATOR_COLUMN: Final = "operator"


class NestedEstimator(BaseEstimator):
    """An estimator whose parameters reach into frozen objects, as `metric__eta` does.

    Setting such a parameter replaces the object with a changed copy.
    """

    # A default metric is chosen from the data, so it has no fields yet. They are set on this one.
    _plain_metric: ClassVar[SGOT] = SGOT()

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The constructor's arguments, and if `deep` the fields of those that are frozen."""
        parameters = super().get_params(deep=False)
        return dict(_flattened(parameters)) if deep else parameters

    def set_params(self, **params: object) -> Self:
        """Set any of the parameters that `get_params` lists. If one is refused, none is set."""
        current = self.get_params(deep=False)
        has_no_metric = "metric" in current and params.get("metric", current["metric"]) is None
        if has_no_metric and any(key.startswith("metric__") for key in params):
            params["metric"] = self._plain_metric
        for name, value in _updated(current, params, self).items():
            setattr(self, name, value)
        return self


class SystemEstimator(NestedEstimator):
    """An estimator whose samples are systems, and not rows of numbers."""

    def _chosen_metric(self, metric: object, systems: Iterable[object]) -> Distance:
        return metric_for(metric, systems, self._plain_metric)

    def __sklearn_tags__(self) -> object:
        tags = cast("Tags", super().__sklearn_tags__())
        tags.input_tags.two_d_array = False
        return tags


class SeriesEstimator(NestedEstimator):
    """An estimator whose samples are raw series."""

    def __sklearn_tags__(self) -> object:
        tags = cast("Tags", super().__sklearn_tags__())
        tags.input_tags.three_d_array = True
        return tags


def _fields(value: object) -> dict[str, object]:
    """The constructor arguments of an attrs object, and the terms of a composed cost."""
    kind = type(value)
    fields = attrs.fields(kind) if attrs.has(kind) else ()
    return {
        field.alias: getattr(value, field.name) for field in fields if field.init
    } | named_terms(value)


def _flattened(parameters: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for name, value in parameters.items():
        yield name, value
        yield from ((f"{name}__{key}", inner) for key, inner in _flattened(_fields(value)))


def _updated(
    current: Mapping[str, object], changes: Mapping[str, object], owner: object
) -> dict[str, object]:
    """The new values of those parameters of `owner` that `changes` reaches."""
    values: dict[str, object] = {}
    nested: dict[str, dict[str, object]] = {}
    for key, value in changes.items():
        name, is_nested, rest = key.partition("__")
        if name not in current:
            raise InvalidValueError(
                f"Invalid parameter {name!r} for {type(owner).__name__}, which has "
                f"{', '.join(current) or 'none'}"
            )
        if is_nested:
            nested.setdefault(name, {})[rest] = value
        else:
            values[name] = value
    for name, inner in nested.items():
        old: Any = values.get(name, current[name])
        values[name] = _changed(old, _updated(_fields(old), inner, old))
    return values


def _changed(old: Any, changes: dict[str, Any]) -> object:  # noqa: ANN401
    if terms := {name: changes.pop(name) for name in named_terms(old) if name in changes}:
        old = with_terms(old, terms)
    return attrs.evolve(old, **changes) if changes else old


def read_systems(X: Iterable[object], name: str = "X") -> tuple[Operator, ...]:
    """The members of a collection, or the rows of a frame that `OperatorTransformer` returned."""
    if columns := list(getattr(X, "columns", ())):
        X = [row if columns != [OPERATOR_COLUMN] else row[0] for row in np.asarray(X)]
    return as_systems(X, name)


def numbered(prefix: str, count: int) -> NDArray[np.object_]:
    """Names for the columns of a transformer's result."""
    return np.array([f"{prefix}{index}" for index in range(count)], object)


def metric_for(metric: object, systems: Iterable[object], like: SGOT = SGOT()) -> Distance:  # noqa: B008
    """`metric`, checked. For None, one with the exponents of `like` is chosen from `systems`."""
    if metric is None:
        return SGOT.from_data(like.measures(as_systems(systems), name="X"), p=like.p, q=like.q)
    check.instance(Metric, "SGOT()")(metric, "metric")
    return cast("Distance", metric)


def symmetric_distances(
    metric: Distance, systems: Iterable[object], n_jobs: int | None
) -> FloatArray:
    """The distances among `systems`, averaged over both directions if those differ."""
    distances = metric.pairwise(as_systems(systems), n_jobs=n_jobs)
    return distances if metric.is_pseudometric else (distances + distances.T) / 2


def require_one_each(targets: int, samples: int) -> None:
    """Refuse a `y` that does not match `X`."""
    if targets != samples:
        raise InvalidValueError(f"y has {targets} entries for {samples} samples: give one each")


def encode_labels(y: ArrayLike | None, samples: int) -> tuple[Labels, IntArray]:
    """The sorted classes of `y`, and each sample's position among them."""
    if y is None:
        raise InvalidValueError("a classifier requires y to be passed, but the target y is None")
    try:
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
    except ValueError as error:
        raise InvalidValueError(f"y must hold one class for each sample. {error}") from error
    require_one_each(len(labels), samples)
    classes, codes = np.unique(labels, return_inverse=True)
    return classes, codes


def count_up_to(value: object, name: str, systems: int) -> int:
    """A count that is at most the number of systems."""
    count = check.count(value, name)
    if count > systems:
        raise InvalidValueError(f"{name}={count} is more than the {systems} systems: lower it")
    return count
