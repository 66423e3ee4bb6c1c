"""Simulated systems, at any sampling rate, with their exact spectra where those are known."""

from koopspace.datasets._diffusions import DoubleWell, OrnsteinUhlenbeck
from koopspace.datasets._flows import Flow, Lorenz, VanDerPol
from koopspace.datasets._linear import LinearSystem
from koopspace.datasets._oscillators import Oscillators
from koopspace.datasets._simulator import Simulator

__all__ = [
    "DoubleWell",
    "Flow",
    "LinearSystem",
    "Lorenz",
    "OrnsteinUhlenbeck",
    "Oscillators",
    "Simulator",
    "VanDerPol",
]
