"""Which class each name in a document stands for. No other class is ever built from one."""

import inspect
from collections.abc import Callable
from typing import Final, final, get_args, get_origin

from attrs import field, frozen

from koopspace import costs, estimators, features, kernels, metrics, spaces
from koopspace.errors import InvalidValueError
from koopspace.estimators import Regressor
from koopspace.metrics import ViewSum
from koopspace.spectra import SpectralMeasure

HOLD_CODE: Final = costs.FunctionCost, features.FunctionFeatures
"""These wrap an arbitrary function, which no document may bring to life."""


@final
@frozen(eq=False)
class Family:
    """The classes that can fill one role, by name. `base` is None if any callable class can.

    A narrower role shares the `classes` of a wider one, so a class is registered once for both.
    """

    title: str
    base: type | None
    classes: dict[str, type] = field(factory=dict)

    @property
    def members(self) -> dict[str, type]:
        """Those of `classes` that fill this role."""
        return {
            k: kind for k, kind in self.classes.items() if issubclass(kind, self.base or object)
        }

    def add(self, kind: type, name: str) -> None:
        """Let `name` stand for `kind`, or for a new definition, as when a notebook cell reruns."""
        taken = self.classes.get(name, kind)
        if (taken.__module__, taken.__qualname__) != (kind.__module__, kind.__qualname__):
            raise InvalidValueError(
                f"the name {name!r} already stands for {taken.__module__}.{taken.__qualname__}: "
                "pass another name="
            )
        self.classes[name] = kind

    def name_of(self, kind: type) -> str | None:
        """The first name of exactly this class. A subclass may hold more, so it has none."""
        return next((name for name, known in self.members.items() if known is kind), None)


def _public(base: type) -> dict[str, type]:
    """The concrete subclasses of `base` that koopspace exports."""
    packages = costs, estimators, features, kernels, metrics, spaces
    exported = (getattr(package, name) for package in packages for name in package.__all__)
    kinds = [c for c in exported if inspect.isclass(c) and base in c.__mro__ and c not in HOLD_CODE]
    return {c.__name__: c for c in kinds if not inspect.isabstract(c)}


def _of_base(title: str, base: type) -> Family:
    return Family(title, base, _public(base))


COSTS: Final = _of_base("Cost", costs.GroundCost)
METRICS: Final = _of_base("Metric", metrics.Metric)
del METRICS.classes["ViewSum"]  # it takes other arguments than the rest, so it has its own family
TRANSPORT_METRICS: Final = Family("TransportMetric", metrics.TransportMetric, METRICS.classes)
VIEW_METRICS: Final = _of_base("ViewMetric", ViewSum)
NORMALIZATIONS: Final = _of_base("Normalization", metrics.Normalization)
KERNELS: Final = _of_base("Kernel", spaces.Kernel)
FEATURE_MAPS: Final = _of_base("FeatureMap", spaces.FeatureMap)
SPACES: Final = _of_base("Space", spaces.Space)
WEIGHTINGS: Final = Family(
    "Weighting",
    None,
    _public(metrics.ModulusWeights)
    | _public(metrics.LifetimeWeights)
    | _public(metrics.SharpnessWeights)
    | _public(metrics.AmplitudeWeights),
)
ESTIMATORS: Final = Family("Estimator", None, _public(Regressor))

WITH_BASE: Final = {
    family.base: family
    for family in (COSTS, METRICS, NORMALIZATIONS, KERNELS, FEATURE_MAPS, SPACES)
    if family.base
}


def family_of(hint: object) -> Family | None:
    """The family whose members fill a field with this annotation."""
    if get_origin(hint) is Callable:
        return WEIGHTINGS if get_args(hint)[:1] == ([SpectralMeasure],) else None
    lineage = hint.__mro__ if inspect.isclass(hint) else ()
    if hint is estimators.Estimator or Regressor in lineage or hint in ESTIMATORS.classes.values():
        return ESTIMATORS
    return next((WITH_BASE[base] for base in lineage if base in WITH_BASE), None)
