"""The values that a fit gives its atoms, read in the same way from one atom or from an array."""

from abc import ABC, abstractmethod

import numpy as np

from koopspace.typing import Array, ComplexArray, FloatArray


class FittedValues(ABC):
    """What the atoms of a fitted operator know about their recording. Each is a further column."""

    __slots__ = ()

    @abstractmethod
    def column(self, name: str) -> Array:
        """A further column. If it has a row for each atom, that is on a last axis."""

    @property
    def amplitude(self) -> FloatArray:
        """The root-mean-square size of each of the atom's modes, in the units of the data."""
        return np.real(self.column("amplitude"))[()]

    @property
    def standard_error(self) -> ComplexArray:
        """Its real and imaginary parts are the standard errors of those of the eigenvalue."""
        return self.column("standard_error").astype(complex)[()]

    @property
    def sensor_shape(self) -> ComplexArray:
        """The mode on the channels, in their own units and at unit length, on a last axis."""
        return self.column("sensor_shape").astype(complex)

    @property
    def coupling(self) -> FloatArray:
        """From 0 to π/2, as the eigenfunction is more correlated with the others."""
        return np.real(self.column("coupling"))[()]

    @property
    def value_quantiles(self) -> FloatArray:
        """16 quantiles of the eigenfunction's modulus at unit mean square, on a last axis."""
        return np.real(self.column("value_quantiles"))

    @property
    def shear(self) -> FloatArray:
        """From −π/2 to π/2: positive if an oscillation speeds up as it swells, 0 if linear."""
        return np.real(self.column("shear"))[()]
