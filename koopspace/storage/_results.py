"""Fits, means, dictionaries and baselines as records. docs/storage.md defines each entry.

A record lists the arguments of its class's constructor. Marks in the annotations say what pydantic
cannot: the family of an object that has a spec, and the `Axes` of an array.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypeAlias, final

import attrs
import numpy as np
from attrs import frozen
from pydantic import Field, JsonValue, ValidationError

from koopspace.barycenters import Barycenter
from koopspace.dictionaries import BarycentricEstimator
from koopspace.errors import StorageError
from koopspace.estimators import AffineMap, FittedModel, ForcedSystem
from koopspace.metrics import System
from koopspace.monitor import Baseline
from koopspace.operators import Operator
from koopspace.storage._arrays import AnyArray, Count, Document, Placed, Strict
from koopspace.storage._documents import Reader, summary
from koopspace.storage._families import ESTIMATORS, FEATURE_MAPS, TRANSPORT_METRICS, Family
from koopspace.storage._records import (
    Builder,
    MeasureRecord,
    OperatorRecord,
    Positive,
    Recorder,
)

if TYPE_CHECKING:
    from koopspace.learn import DictionaryLearning


@final
@frozen
class Axes:
    """The names of an array's axes. Within one result, axes of one name have one length."""

    names: str
    dtype: str | None = None
    is_finite: bool = True


SystemRecord: TypeAlias = Annotated[OperatorRecord | MeasureRecord, Field(discriminator="type")]
Names: TypeAlias = Annotated[list[str] | None, Axes("channels")]
MetricDocument: TypeAlias = Annotated[Document, TRANSPORT_METRICS]


class Record(Strict):
    """The arguments from which `kind` builds an object."""

    kind: ClassVar[Callable[..., object]]

    @staticmethod
    def arguments(value: Any) -> dict[str, object]:  # noqa: ANN401
        """The arguments that would build `value`."""
        return {field.alias: getattr(value, field.name) for field in attrs.fields(type(value))}


@final
class NextScores(Record):
    """From the scores now to those a step later."""

    kind = AffineMap
    matrix: Annotated[Placed, Axes("scores scores")]
    offset: Annotated[Placed, Axes("scores")]


@final
class NextState(Record):
    """From the scores now to the state a step later."""

    kind = AffineMap
    matrix: Annotated[Placed, Axes("scores channels")]
    offset: Annotated[Placed, Axes("channels")]


@final
class Eigenfunctions(Record):
    """From the scores to the values of the eigenfunctions."""

    kind = AffineMap
    matrix: Annotated[Placed, Axes("scores modes")]
    offset: Annotated[Placed, Axes("modes")]


@final
class Forced(Record):
    """The response to known inputs."""

    kind = ForcedSystem
    a: Annotated[Placed, Axes("states states")]
    b: Annotated[Placed, Axes("states inputs")]
    c: Annotated[Placed, Axes("channels states")]
    d: Annotated[Placed, Axes("channels inputs")]
    offset: Annotated[Placed, Axes("channels")]
    dt: Positive
    memory: Count | None


@final
class ModelRecord(Record):
    """A `FittedModel`."""

    kind = FittedModel
    type: Literal["model"]
    operator: OperatorRecord
    features: Annotated[Document | None, FEATURE_MAPS]
    dt: Positive
    eigenvalues: Annotated[Placed, Axes("modes", "complex128")]
    standard_errors: Annotated[Placed, Axes("modes", "complex128", is_finite=False)]
    residuals: Annotated[Placed, Axes("modes", "float64", is_finite=False)]
    modes: Annotated[Placed, Axes("modes channels")]
    amplitudes: Annotated[Placed, Axes("modes", "float64")]
    equilibrium: Annotated[Placed, Axes("channels")]
    names: Names
    left_out: Count
    next_scores: NextScores
    next_state: NextState
    eigenfunctions: Eigenfunctions
    centered: bool
    forced: Forced | None
    columns: Names
    read_columns: Names


@final
class BarycenterRecord(Record):
    """A `Barycenter`."""

    kind = Barycenter
    type: Literal["barycenter"]
    operator: OperatorRecord
    objective: float
    residual: float | Literal["inf"]
    converged: bool
    plans: Annotated[list[Placed], Axes("systems any any", "float64")]
    history: Annotated[Placed, Axes("any", "float64")]
    iterations: Count
    systems: Annotated[list[SystemRecord], Axes("systems")]
    weights: Annotated[Placed, Axes("systems", "float64")]
    metric: MetricDocument


def _dictionary(
    references_: tuple[Operator, ...], metric_: object, n_iter_: int, **parameters: object
) -> "DictionaryLearning":
    from koopspace.learn import DictionaryLearning  # it needs scikit-learn, and other files do not

    learner = DictionaryLearning().set_params(**parameters)
    vars(learner).update(references_=list(references_), metric_=metric_, n_iter_=n_iter_)
    return learner


@final
class DictionaryRecord(Record):
    """A fitted `DictionaryLearning`: its parameters, and what it has learnt."""

    kind = _dictionary
    type: Literal["dictionary"]
    n_references: Count
    metric: MetricDocument
    max_iter: Count
    tol: float
    n_jobs: int | None
    references_: Annotated[list[OperatorRecord], Field(min_length=1)]
    metric_: MetricDocument
    n_iter_: Count

    @staticmethod
    def arguments(value: Any) -> dict[str, object]:  # noqa: ANN401
        """Its attributes."""
        if not hasattr(value, "references_"):
            raise StorageError("this DictionaryLearning has learnt nothing yet: call fit first")
        return dict(vars(value))


@final
class BarycentricEstimatorRecord(Record):
    """A `BarycentricEstimator`."""

    kind = BarycentricEstimator
    type: Literal["barycentric estimator"]
    references: list[SystemRecord]
    metric: MetricDocument
    center: bool


@final
class BaselineRecord(Record):
    """A `Baseline`."""

    kind = Baseline
    type: Literal["baseline"]
    estimator: Annotated[Document, ESTIMATORS]
    metric: Annotated[Document | None, TRANSPORT_METRICS]
    systems: list[OperatorRecord]
    parts: list[OperatorRecord]
    labels: Names = None


ResultRecord: TypeAlias = (
    ModelRecord | BarycenterRecord | DictionaryRecord | BarycentricEstimatorRecord | BaselineRecord
)

# By name, so that asking about a class imports nothing.
_RECORDS: dict[str, type[Record]] = {
    "FittedModel": ModelRecord,
    "Barycenter": BarycenterRecord,
    "DictionaryLearning": DictionaryRecord,
    "BarycentricEstimator": BarycentricEstimatorRecord,
    "Baseline": BaselineRecord,
}
KIND_NAMES = "Operator", "SpectralMeasure", *_RECORDS


def is_storable(kind: object) -> bool:
    """Whether `kind` is one of our classes that a file can hold."""
    return (
        isinstance(kind, type)
        and kind.__module__.startswith("koopspace.")
        and kind.__name__ in KIND_NAMES
    )


def record_of(value: object, recorder: Recorder) -> Document:
    """The record of an object whose class `is_storable`."""
    if isinstance(value, System):
        return recorder.record(value)
    return _write(value, _RECORDS[type(value).__name__], recorder)


def _write(value: object, record: type[Record], recorder: Recorder) -> Document:
    arguments, document = record.arguments(value), Document()
    for key, field in record.model_fields.items():
        choices: Any = getattr(field.annotation, "__args__", (field.annotation,))
        if key == "type":
            document[key] = choices[0]
        elif (part := arguments[key]) is None:
            document[key] = None
        elif family := _mark(field.metadata, Family):
            document[key] = recorder.document(part, family, key)
        elif choices[0] in Record.__subclasses__():
            document[key] = _write(part, choices[0], recorder)
        else:
            document[key] = _plain(part, recorder)
    return document


def _plain(value: Any, recorder: Recorder) -> JsonValue:  # noqa: ANN401
    if isinstance(value, System):
        return recorder.record(value)
    if isinstance(value, np.ndarray):
        return recorder.pools.place(value)
    if isinstance(value, tuple | list):
        return [_plain(member, recorder) for member in value]
    scalar: JsonValue = value.item() if isinstance(value, np.generic) else value
    return "inf" if scalar == math.inf else scalar  # JSON has no infinity


def build(record: OperatorRecord | MeasureRecord | Record, builder: Builder) -> object:
    """The object of `record`, if its parts fit together."""
    return _Assembly(builder).read(record, "", None)


@final
@frozen
class _Assembly:
    """Builds one result, noting the length of each named axis as it is first met."""

    builder: Builder
    lengths: dict[str, int] = attrs.field(factory=dict)

    def read(self, part: object, name: str, axes: Axes | None) -> object:
        if isinstance(part, OperatorRecord | MeasureRecord):
            return self.builder.build(part)
        if isinstance(part, Record):
            return self._result(part, name)
        if isinstance(part, Placed):
            assert axes is not None
            return self._array(part, name, axes)
        if isinstance(part, list):
            if axes is not None:
                first, _, rest = axes.names.partition(" ")
                self._match(name, [first], [len(part)])
                axes = attrs.evolve(axes, names=rest)
            return tuple(m if isinstance(m, str) else self.read(m, name, axes) for m in part)
        return math.inf if part == "inf" else part

    def _result(self, record: Record, prefix: str) -> object:
        arguments: dict[str, object] = {}
        for key, field in type(record).model_fields.items():
            part, name = getattr(record, key), f"{prefix}.{key}".lstrip(".")
            if part is not None and (family := _mark(field.metadata, Family)):
                try:
                    arguments[key] = Reader(self.builder.pools).read(part, family)
                except ValidationError as error:
                    raise StorageError(summary(error, name)) from error
            elif key != "type":
                arguments[key] = self.read(part, name, _mark(field.metadata, Axes))
        if isinstance(record, ModelRecord):
            self._match("operator.right", ["any", "scores"], record.operator.right.columns.shape)
        return type(record).kind(**arguments)

    def _array(self, placed: Placed, name: str, axes: Axes) -> AnyArray:
        names = axes.names.split()
        array = self.builder.array(
            placed, name, (None,) * len(names), axes.dtype, is_finite=axes.is_finite
        )
        self._match(name, names, placed.shape)
        return array

    def _match(self, name: str, axes: list[str], shape: list[int]) -> None:
        for axis, length in zip(axes, shape, strict=True):
            if axis != "any" and self.lengths.setdefault(axis, length) != length:
                raise StorageError(
                    f"{name} has {length} {axis}, where the other entries have {self.lengths[axis]}"
                )


def _mark(metadata: list[object], kind: type[Any]) -> Any:  # noqa: ANN401
    return next((mark for mark in metadata if isinstance(mark, kind)), None)
