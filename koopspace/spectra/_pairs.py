"""What a ground cost sees: many pairs of atoms, as arrays that broadcast."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import final

import numpy as np
from attrs import frozen

from koopspace._arrays import Namespace, namespace
from koopspace.errors import EmptySpectrumError
from koopspace.spectra._atom_array import AtomArray
from koopspace.spectra._atoms import Atoms
from koopspace.spectra._geometry import EQUAL_SHAPES, Geometry, LazyGeometry, ShapeGeometry
from koopspace.spectra._measure import SpectralMeasure, check_measure
from koopspace.typing import FloatArray


@final
@frozen(eq=False)
class AtomPairs:
    """Pairs of atoms. Every array here broadcasts to `shape`, and is computed on first use.

    The number and meaning of the axes differ from call to call, so a cost must be elementwise.

    Attributes
    ----------
    source, target
        The two atoms of each pair.
    geometry
        The source of the angles and gaps. By default the two atoms of a pair have equal shapes.

    Examples
    --------
    >>> a = ks.Operator.from_factors([0.5, 0], [1, 0], dt=1)
    >>> b = ks.Operator.from_factors([0.25, 0.25], [1, 1], dt=1)  # the same λ, with θ = 60°
    >>> ks.AtomPairs.between(a.spectrum(), b.spectrum()).cosine.round(6)
    array([[0.5]])
    """

    source: AtomArray
    target: AtomArray
    geometry: Geometry = EQUAL_SHAPES

    @staticmethod
    def between(
        source: SpectralMeasure, target: SpectralMeasure, *, across_spaces: bool = False
    ) -> "AtomPairs":
        """Every atom of `source`, down the rows, with every atom of `target`.

        With `across_spaces`, spaces that differ are refused only when an angle or a gap is read.
        """
        require_atoms(source, "source")
        require_atoms(target, "target")

        def geometry() -> Geometry:
            source.space.require_same(target.space, "the two systems")
            return ShapeGeometry(source.table.shapes, target.table.shapes)

        if across_spaces:
            lazy = deferred(geometry, (source.table, target.table))
            return AtomPairs(source._as_column, target._as_row, lazy)
        return AtomPairs(source._as_column, target._as_row, geometry())

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array of pairs."""
        source, target = self.source.eigenvalue, self.target.eigenvalue
        if type(source) is np.ndarray:  # the quicker call would convert a tensor
            return np.broadcast(source, target).shape
        return np.broadcast_shapes(source.shape, target.shape)

    @property
    def xp(self) -> Namespace:
        """The array API namespace of these arrays: NumPy, or in a loss PyTorch's or JAX's.

        A cost that takes its functions from here is differentiated exactly, on the tensors' device.
        """
        return namespace(self.source.eigenvalue)

    @property
    def cosine(self) -> FloatArray:
        """cos θ = |⟨S, S'⟩| / (‖S‖ ‖S'‖) for S = exp(N) P, in the Hilbert–Schmidt sense."""  # noqa: D403
        return self.geometry["cosine"]

    @property
    def sine(self) -> FloatArray:
        """sin θ. In coordinate spaces it is accurate for angles far below 1e-8."""  # noqa: D403
        return self.geometry["sine"]

    @property
    def angle(self) -> FloatArray:
        """θ, between 0 and π/2."""
        return self.xp.atan2(self.sine, self.cosine)

    @property
    def nilpotent_gap(self) -> FloatArray:
        """‖N/√m − N'/√m'‖ in the Hilbert–Schmidt norm, in 1/s."""
        return self.geometry["nilpotent_gap"]

    @property
    def right_cosine(self) -> FloatArray:
        """‖Qᴴ Q'‖ / (m m')^¼ for orthonormal bases of the right subspaces: |⟨f, f'⟩| if simple."""
        return self.geometry["right_cosine"]

    @property
    def left_cosine(self) -> FloatArray:
        """As `right_cosine`, for the left subspaces."""
        return self.geometry["left_cosine"]

    def swapped(self) -> "AtomPairs":
        """The same array of pairs, with source and target exchanged within each pair."""
        return AtomPairs(self.target, self.source, self.geometry)


def deferred(build: Callable[[], Geometry], tables: Iterable[Atoms]) -> Geometry:
    """The geometry among the atoms of `tables`, which `build` gives only if a quantity is read."""
    built = cache(build)
    return LazyGeometry(lambda name: built()[name], any(table.defective for table in tables))


def require_atoms(measure: SpectralMeasure, name: str) -> None:
    """Refuse all but a measure with an atom: an empty one is no probability measure."""
    if not isinstance(measure, SpectralMeasure):  # a call less on the path of every distance
        check_measure(measure, name)
    if not measure.masses.size:
        raise EmptySpectrumError(
            f"{name} has no atom, so it has no distance: all its multipliers are zero within "
            "rounding. Use a shorter dt or lag, or build it from its generator"
        )
