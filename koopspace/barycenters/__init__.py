"""Means and interpolation of dynamical systems."""

from koopspace.barycenters._barycenter import Barycenter, barycenter, interpolate
from koopspace.barycenters._compression import Compression, compress
from koopspace.barycenters._hilbert_schmidt import hilbert_schmidt_mean
from koopspace.barycenters._search import Progress

__all__ = [
    "Barycenter",
    "Compression",
    "Progress",
    "barycenter",
    "compress",
    "hilbert_schmidt_mean",
    "interpolate",
]
