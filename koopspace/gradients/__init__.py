"""Derivatives of a transport distance in the spectrum of one of its two systems."""

from koopspace.gradients._chain_rule import Derivatives
from koopspace.gradients._gap_cost import GapCost
from koopspace.gradients._gradient import DistanceGradient, distance_gradient
from koopspace.gradients._modes import Modes, Tangent, kernel_steps, split_unknowns
from koopspace.gradients._problem import Matching, Problem, seconds_in
from koopspace.gradients._span import Span

__all__ = [
    "Derivatives",
    "DistanceGradient",
    "GapCost",
    "Matching",
    "Modes",
    "Problem",
    "Span",
    "Tangent",
    "distance_gradient",
    "kernel_steps",
    "seconds_in",
    "split_unknowns",
]
