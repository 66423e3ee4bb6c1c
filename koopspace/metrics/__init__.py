"""Distances between dynamical systems."""

from koopspace.metrics._baselines import HilbertSchmidt, MartinDistance, OperatorNorm
from koopspace.metrics._intrinsic import IntrinsicDistance
from koopspace.metrics._metric import BatchedMetric, Metric, as_operator, as_systems
from koopspace.metrics._normalization import (
    AmplitudeWeights,
    EigenvalueWeights,
    LifetimeWeights,
    ModulusWeights,
    Normalization,
    PerSample,
    PhysicalTime,
    SharpnessWeights,
)
from koopspace.metrics._objective import BareMasses, Objective
from koopspace.metrics._padding import Problems
from koopspace.metrics._sweep import sweep_eta
from koopspace.metrics._transport import Move, Transport, Unmatched
from koopspace.metrics._views import Views, ViewSum
from koopspace.metrics._wasserstein import (
    GOT,
    SGOT,
    SOT,
    System,
    TransportMetric,
    Wasserstein,
    check_transport_metric,
    spectrum_of,
)
from koopspace.metrics.engine._batch import PANEL_WIDTH, Batch
from koopspace.metrics.engine._neighbors import NeighborIndex, Neighbors

__all__ = [
    "GOT",
    "PANEL_WIDTH",
    "SGOT",
    "SOT",
    "AmplitudeWeights",
    "BareMasses",
    "Batch",
    "BatchedMetric",
    "EigenvalueWeights",
    "HilbertSchmidt",
    "IntrinsicDistance",
    "LifetimeWeights",
    "MartinDistance",
    "Metric",
    "ModulusWeights",
    "Move",
    "NeighborIndex",
    "Neighbors",
    "Normalization",
    "Objective",
    "OperatorNorm",
    "PerSample",
    "PhysicalTime",
    "Problems",
    "SharpnessWeights",
    "System",
    "Transport",
    "TransportMetric",
    "Unmatched",
    "ViewSum",
    "Views",
    "Wasserstein",
    "as_operator",
    "as_systems",
    "check_transport_metric",
    "spectrum_of",
    "sweep_eta",
]
