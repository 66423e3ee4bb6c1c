"""The atoms of a map that is held in factors, from a matrix no larger than its rank."""

import numpy as np
import scipy.linalg

from koopspace.spaces import CoordinateSpace, Factors, Vectors
from koopspace.spectra._atoms import Atoms
from koopspace.spectra.dunford._matrix import Embedding, decompose


def decompose_biorthogonal(
    factors: Factors, *, dt: float | None, precision: float, tolerance: float | None
) -> Atoms:
    """The atoms of factors with ⟨left, right⟩ = I, whose core is then the map on its own range.

    The core is one step of `dt` seconds, or with `dt=None` the generator.
    """
    embedding = Embedding(factors.right, factors.left)
    return decompose(factors.core, embedding, dt=dt, precision=precision, tolerance=tolerance)


def decompose_factors(
    factors: Factors, *, dt: float, precision: float, tolerance: float | None
) -> Atoms:
    """The atoms of one step T in any factors, from its compression to its own range."""
    if not factors.space.has_coordinates:
        return _decompose_in_span(factors, dt, precision, tolerance)
    basis, coordinates = factors.right.qr()
    rows = factors.left @ (coordinates @ factors.core).conj().T  # T = basis · rowsᴴ
    # Rounding errors follow the sizes of the terms, which cancel in a non-normal T.
    sizes = np.outer(np.hypot.reduce(np.abs(coordinates)), factors.left.norms()) * factors.core
    scale = float(scipy.linalg.norm(sizes.ravel()))
    # Left eigenvectors leave the range of T. They are the images of the compression's under Tᴴ.
    is_whole = len(basis) == len(basis.array)
    embedding = Embedding(basis, basis if is_whole else rows, left_is_image=not is_whole)
    return decompose(
        rows.inner(basis), embedding, dt=dt, precision=precision, scale=scale, tolerance=tolerance
    )


def _decompose_in_span(
    factors: Factors, dt: float, precision: float, tolerance: float | None
) -> Atoms:
    """Work in orthonormal coordinates of the factors' span, so that a kernel is evaluated once."""
    basis, coordinates = Vectors.concatenate([factors.right, factors.left]).qr()
    if not len(basis):  # the zero map
        basis, coordinates = basis @ np.zeros((0, 1)), np.zeros((1, coordinates.shape[1]))
    span = CoordinateSpace(len(basis))
    right, left = (Vectors(span, side) for side in np.hsplit(coordinates, [len(factors.right)]))
    atoms = decompose_factors(
        Factors(right, factors.core, left), dt=dt, precision=precision, tolerance=tolerance
    )
    units = atoms.directions
    return atoms.with_directions(basis @ units.right.array, basis @ units.left.array)
