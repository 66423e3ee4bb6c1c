"""Derivatives of a transport distance in the spectrum of one of its two systems."""

from koopspace.gradients._gradient import DistanceGradient, distance_gradient

__all__ = ["DistanceGradient", "distance_gradient"]
