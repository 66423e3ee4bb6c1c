"""The built-in feature maps."""

from koopspace.features._delay import Delay
from koopspace.features._function import FunctionFeatures
from koopspace.features._pointwise import Network, Polynomial, Projection, Standardize

__all__ = ["Delay", "FunctionFeatures", "Network", "Polynomial", "Projection", "Standardize"]
