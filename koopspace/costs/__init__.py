"""Ground costs between spectral atoms, and their algebra."""

from koopspace.costs._base import GroundCost, check_cost
from koopspace.costs._builtin import (
    Chordal,
    EigenvalueDistance,
    FunctionCost,
    Geodesic,
    GeometricCost,
    Martin,
    Procrustes,
    ProjectorDistance,
)
from koopspace.costs._declarations import (
    NEEDS_ONE_SPACE,
    NEEDS_TABLES,
    READ_WITH,
    Gap,
    Reads,
    Slopes,
    Symmetry,
    geometry_of_gaps,
)
from koopspace.costs._expressions import Capped, Combination, Power, Scaled, Sum
from koopspace.costs._factors import as_field, complement, or_tensor, tensor_in
from koopspace.costs._fitted import Coupling, ModalAssurance, Shear, ValueDistribution
from koopspace.costs._laws import ALL_LAWS, NO_LAWS, PSEUDOMETRIC, Law
from koopspace.costs._names import named_terms, with_terms
from koopspace.costs._norms import Maximum, WeightedNorm

__all__ = [
    "ALL_LAWS",
    "NEEDS_ONE_SPACE",
    "NEEDS_TABLES",
    "NO_LAWS",
    "PSEUDOMETRIC",
    "READ_WITH",
    "Capped",
    "Chordal",
    "Combination",
    "Coupling",
    "EigenvalueDistance",
    "FunctionCost",
    "Gap",
    "Geodesic",
    "GeometricCost",
    "GroundCost",
    "Law",
    "Martin",
    "Maximum",
    "ModalAssurance",
    "Power",
    "Procrustes",
    "ProjectorDistance",
    "Reads",
    "Scaled",
    "Shear",
    "Slopes",
    "Sum",
    "Symmetry",
    "ValueDistribution",
    "WeightedNorm",
    "as_field",
    "check_cost",
    "complement",
    "geometry_of_gaps",
    "named_terms",
    "or_tensor",
    "tensor_in",
    "with_terms",
]
