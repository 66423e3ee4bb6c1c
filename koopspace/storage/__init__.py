"""JSON specs of costs, metrics and estimators, and files of systems, fits and means."""

from koopspace.storage._files import load, save
from koopspace.storage._specs import (
    CostSpec,
    EstimatorSpec,
    FeatureMapSpec,
    KernelSpec,
    MetricSpec,
    NormalizationSpec,
    SpaceSpec,
    Spec,
    TransportMetricSpec,
    ViewMetricSpec,
    WeightingSpec,
)

__all__ = [
    "CostSpec",
    "EstimatorSpec",
    "FeatureMapSpec",
    "KernelSpec",
    "MetricSpec",
    "NormalizationSpec",
    "SpaceSpec",
    "Spec",
    "TransportMetricSpec",
    "ViewMetricSpec",
    "WeightingSpec",
    "load",
    "save",
]
