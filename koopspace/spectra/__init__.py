"""Spectral atoms, measures over them, and the geometry of pairs of atoms."""

from koopspace.spectra._atom import SpectralAtom, damping_ratio, in_hertz
from koopspace.spectra._atom_array import AtomArray
from koopspace.spectra._atoms import Atoms
from koopspace.spectra._measure import SpectralMeasure
from koopspace.spectra._pairs import AtomPairs

__all__ = [
    "AtomArray",
    "AtomPairs",
    "Atoms",
    "SpectralAtom",
    "SpectralMeasure",
    "damping_ratio",
    "in_hertz",
]
