"""Ground costs between spectral atoms, and their algebra."""

from koopspace.costs._base import Capped, Combination, GroundCost, Power, Scaled, Sum, check_cost
from koopspace.costs._builtin import (
    Chordal,
    EigenvalueDistance,
    FunctionCost,
    Geodesic,
    Martin,
    Procrustes,
    ProjectorDistance,
)
from koopspace.costs._declarations import READ_WITH, Gap, Reads, Slopes, Symmetry, geometry_of_gaps
from koopspace.costs._laws import ALL_LAWS, NO_LAWS, PSEUDOMETRIC, Law
from koopspace.costs._norms import Maximum, WeightedNorm

__all__ = [
    "ALL_LAWS",
    "NO_LAWS",
    "PSEUDOMETRIC",
    "READ_WITH",
    "Capped",
    "Chordal",
    "Combination",
    "EigenvalueDistance",
    "FunctionCost",
    "Gap",
    "Geodesic",
    "GroundCost",
    "Law",
    "Martin",
    "Maximum",
    "Power",
    "Procrustes",
    "ProjectorDistance",
    "Reads",
    "Scaled",
    "Slopes",
    "Sum",
    "Symmetry",
    "WeightedNorm",
    "check_cost",
    "geometry_of_gaps",
]
