"""Means and interpolation of dynamical systems."""

from koopspace.barycenters._barycenter import (
    DEFAULT_METRIC,
    barycenter,
    interpolate,
    shared_mode_barycenter,
)
from koopspace.barycenters._compression import Compression, compress
from koopspace.barycenters._hilbert_schmidt import hilbert_schmidt_mean
from koopspace.barycenters._inputs import in_one_space, is_real_system, smallest_step
from koopspace.barycenters._local import LocalModel
from koopspace.barycenters._result import Barycenter
from koopspace.barycenters._search import Progress

__all__ = [
    "DEFAULT_METRIC",
    "Barycenter",
    "Compression",
    "LocalModel",
    "Progress",
    "barycenter",
    "compress",
    "hilbert_schmidt_mean",
    "in_one_space",
    "interpolate",
    "is_real_system",
    "shared_mode_barycenter",
    "smallest_step",
]
