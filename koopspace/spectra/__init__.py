"""Spectral atoms, measures over them, and the geometry of pairs of atoms."""

from koopspace.spectra._atom import SpectralAtom, damping_ratio, in_hertz
from koopspace.spectra._atom_array import AtomArray
from koopspace.spectra._atoms import Atoms
from koopspace.spectra._columns import NO_COLUMNS, AtomColumns
from koopspace.spectra._conjugates import conjugate_positions
from koopspace.spectra._eigenvectors import (
    as_vectors,
    check_space,
    doubtful_gap,
    eigenvalue_errors,
    equal_groups,
    orthogonal_pair,
    paired_vectors,
    rounding_radius,
    too_few_eigenvectors,
    unit_vectors,
)
from koopspace.spectra._geometry import (
    EQUAL_SHAPES,
    Geometry,
    LazyGeometry,
    Quantity,
    ShapeGeometry,
    Shapes,
    SimpleAngles,
)
from koopspace.spectra._jordan import jordan_blocks, scaled_exponential
from koopspace.spectra._measure import SpectralMeasure, check_measure
from koopspace.spectra._pairs import AtomPairs, deferred, require_atoms
from koopspace.spectra._stack import CANCELLATION, MapStack, block_sums, cross_grams, distances
from koopspace.spectra.dunford._factors import decompose_biorthogonal, decompose_factors
from koopspace.spectra.dunford._matrix import are_plainly_simple
from koopspace.spectra.dunford._together import decompose_together

__all__ = [
    "CANCELLATION",
    "EQUAL_SHAPES",
    "NO_COLUMNS",
    "AtomArray",
    "AtomColumns",
    "AtomPairs",
    "Atoms",
    "Geometry",
    "LazyGeometry",
    "MapStack",
    "Quantity",
    "ShapeGeometry",
    "Shapes",
    "SimpleAngles",
    "SpectralAtom",
    "SpectralMeasure",
    "are_plainly_simple",
    "as_vectors",
    "block_sums",
    "check_measure",
    "check_space",
    "conjugate_positions",
    "cross_grams",
    "damping_ratio",
    "decompose_biorthogonal",
    "decompose_factors",
    "decompose_together",
    "deferred",
    "distances",
    "doubtful_gap",
    "eigenvalue_errors",
    "equal_groups",
    "in_hertz",
    "jordan_blocks",
    "orthogonal_pair",
    "paired_vectors",
    "require_atoms",
    "rounding_radius",
    "scaled_exponential",
    "too_few_eigenvectors",
    "unit_vectors",
]
