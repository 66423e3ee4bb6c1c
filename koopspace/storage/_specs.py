"""Validated JSON documents of costs, metrics, kernels, feature maps, spaces and estimators."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Self, TypeVar, cast, final

from pydantic import ConfigDict, GetJsonSchemaHandler, JsonValue, RootModel, field_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from koopspace import _checks as check
from koopspace.costs import GroundCost
from koopspace.errors import InvalidTypeError
from koopspace.estimators import Estimator
from koopspace.metrics import Metric, Normalization, TransportMetric, ViewSum
from koopspace.spaces import FeatureMap, Kernel, Space
from koopspace.spectra import SpectralMeasure
from koopspace.storage import _families
from koopspace.storage._documents import Reader, Slot, Writer, document_of, form_of
from koopspace.typing import ArrayLike

Built = TypeVar("Built")
Class = TypeVar("Class", bound=type)


class Spec(RootModel[dict[str, JsonValue]], Generic[Built]):
    """The document of one object: `{"type": name}` and the arguments of its constructor.

    A spec is a pydantic model, so it reads with `model_validate_json`, writes with
    `model_dump_json`, has a `model_json_schema`, and can be a field of your own models. Validation
    is strict whatever the options, and fills in the defaults. It takes the object itself in place
    of any document, as `from_object` does.

    Examples
    --------
    >>> from koopspace.storage import CostSpec
    >>> CostSpec.model_validate_json('{"type": "Martin", "eps": 0.001}').build()
    Martin(eps=0.001)
    """

    model_config: ClassVar[ConfigDict] = ConfigDict(frozen=True)
    _family: ClassVar[_families.Family]

    @classmethod
    def from_object(cls, value: Built, /) -> Self:
        """The spec that builds an object equal to `value`.

        Parameters
        ----------
        value
            An object of the kind that this class of spec describes. One that holds code, or whose
            class is not registered, raises `StorageError`.

        Returns
        -------
        Spec
            With every option written out.

        Examples
        --------
        >>> from koopspace.storage import KernelSpec
        >>> KernelSpec.from_object(ks.GaussianKernel(2.0)).model_dump_json()
        '{"type":"GaussianKernel","length_scale":2.0}'
        """
        return cls.model_construct(document_of(value, cls._family))

    def build(self) -> Built:
        """The object."""
        built: Built = Reader().read(self.root, self._family)
        return built

    @classmethod
    def register(cls, kind: Class, /, *, name: str | None = None) -> Class:
        """Let documents and files hold objects of your class `kind`. It also works as a decorator.

        Parameters
        ----------
        kind
            A dataclass or attrs class that compares by value, and keeps each argument of its
            constructor in an annotated field of the same name.
        name
            Its "type" in documents. The default is the name of the class.

        Returns
        -------
        type
            `kind` itself.
        """
        base: Any = cls._family.base or Callable
        if not inspect.isclass(kind) or not issubclass(kind, base) or inspect.isabstract(kind):
            raise InvalidTypeError(
                f"{cls.__name__}.register takes a concrete {base.__name__} class, got "
                f"{check.describe(kind)}"
            )
        check.optional(check.instance(str, '"MyCost"'))(name, "name")
        form_of(cast("type", kind), name or kind.__name__)  # refuses a class that has no form
        cls._family.add(kind, name or kind.__name__)
        return kind

    @field_validator("root", mode="before")
    @classmethod
    def _complete(cls, document: object) -> dict[str, JsonValue]:
        return Writer().write(Reader().read(document, cls._family), cls._family)

    @classmethod
    def __get_pydantic_json_schema__(
        cls, schema: CoreSchema, handler: GetJsonSchemaHandler, /
    ) -> JsonSchemaValue:
        return Slot(cls._family).__get_pydantic_json_schema__(schema, handler)


@final
class CostSpec(Spec[GroundCost]):
    """The `Spec` of a `GroundCost`."""

    _family = _families.COSTS


@final
class MetricSpec(Spec[Metric]):
    """The `Spec` of a `Metric` between single operators."""

    _family = _families.METRICS


@final
class TransportMetricSpec(Spec[TransportMetric]):
    """The `Spec` of a `TransportMetric`, which barycenters, gradients and plans need."""

    _family = _families.TRANSPORT_METRICS


@final
class ViewMetricSpec(Spec[ViewSum]):
    """The `Spec` of a `ViewSum`, the metric that compares several operators a side."""

    _family = _families.VIEW_METRICS


@final
class NormalizationSpec(Spec[Normalization]):
    """The `Spec` of a `Normalization`."""

    _family = _families.NORMALIZATIONS


@final
class WeightingSpec(Spec[Callable[[SpectralMeasure], ArrayLike]]):
    """The `Spec` of a metric's `weighting`."""

    _family = _families.WEIGHTINGS


@final
class KernelSpec(Spec[Kernel]):
    """The `Spec` of a `Kernel`."""

    _family = _families.KERNELS


@final
class FeatureMapSpec(Spec[FeatureMap]):
    """The `Spec` of a `FeatureMap`."""

    _family = _families.FEATURE_MAPS


@final
class SpaceSpec(Spec[Space]):
    """The `Spec` of a `Space`."""

    _family = _families.SPACES


@final
class EstimatorSpec(Spec[Estimator]):
    """The `Spec` of an `Estimator`."""

    _family = _families.ESTIMATORS
