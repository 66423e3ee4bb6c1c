"""Coordinates over a few reference systems, whose barycenters stand for a whole collection."""

from koopspace.dictionaries._estimator import BarycentricEstimator
from koopspace.dictionaries._family import (
    TOLERANCE,
    BarycenterFamily,
    barycentric_coordinates,
    require_few,
)
from koopspace.dictionaries._reduced import ReducedSystems
from koopspace.dictionaries._search import learn_references

__all__ = [
    "TOLERANCE",
    "BarycenterFamily",
    "BarycentricEstimator",
    "ReducedSystems",
    "barycentric_coordinates",
    "learn_references",
    "require_few",
]
