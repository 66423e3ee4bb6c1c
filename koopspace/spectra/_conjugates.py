"""The one rule for which eigenvalues are each other's conjugates."""

import numpy as np

from koopspace._checks import EPS
from koopspace.spectra._eigenvectors import rounding_radius
from koopspace.typing import ComplexArray, IntArray


def exact_conjugates(eigenvalues: ComplexArray) -> list[int]:
    """The position of each eigenvalue's exact conjugate, or −1 if it has none.

    A real eigenvalue is its own conjugate. Copies of one value are paired in the order in which
    they come, so that j is i's conjugate whenever i is j's.
    """
    positions = [-1] * len(eigenvalues)
    waiting: dict[complex, list[int]] = {}
    for index, value in enumerate(eigenvalues.tolist()):
        if not value.imag:
            positions[index] = index
        elif earlier := waiting.get(value.conjugate()):
            positions[index] = partner = earlier.pop(0)
            positions[partner] = index
        else:
            waiting.setdefault(value, []).append(index)
    return positions


def conjugate_positions(eigenvalues: ComplexArray, precision: float = EPS) -> IntArray:
    """`exact_conjugates`, and among the rest those that are each other's within rounding."""
    positions = np.array(exact_conjugates(eigenvalues), np.intp)
    if len(lone := np.flatnonzero(positions < 0)):
        gaps = np.abs(eigenvalues[lone, None] - eigenvalues[lone].conj())
        nearest = gaps.argmin(axis=1)
        radius = rounding_radius(eigenvalues, precision)[lone]
        is_near = gaps.min(axis=1) <= np.maximum(radius, radius[nearest])
        is_paired = is_near & (nearest[nearest] == np.arange(len(lone)))
        positions[lone[is_paired]] = lone[nearest[is_paired]]
    return positions
