"""Hilbert spaces of observables, their vectors and maps, and what defines a space."""

from koopspace.spaces._coordinates import Chain, CoordinateSpace, FeatureMap, check_feature_map
from koopspace.spaces._direct_sum import direct_sum
from koopspace.spaces._factors import MAX_DENSE_DIM, Factors
from koopspace.spaces._kernel import (
    DirectSumKernel,
    Kernel,
    check_kernel,
    gram_cholesky,
    gram_matrix,
)
from koopspace.spaces._kernel_space import KernelSpace, domain_of
from koopspace.spaces._vectors import Space, Vectors

__all__ = [
    "MAX_DENSE_DIM",
    "Chain",
    "CoordinateSpace",
    "DirectSumKernel",
    "Factors",
    "FeatureMap",
    "Kernel",
    "KernelSpace",
    "Space",
    "Vectors",
    "check_feature_map",
    "check_kernel",
    "direct_sum",
    "domain_of",
    "gram_cholesky",
    "gram_matrix",
]
