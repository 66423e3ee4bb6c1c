"""The one rule for which eigenvalues are each other's conjugates."""

import numpy as np

from koopspace._checks import EPS
from koopspace.spectra._eigenvectors import rounding_radius
from koopspace.typing import ComplexArray, IntArray


def conjugate_positions(eigenvalues: ComplexArray, precision: float = EPS) -> IntArray:
    """The position of each eigenvalue's conjugate within rounding, or −1 if it has none.

    A real eigenvalue is its own conjugate. Exact conjugates are paired first, and copies of one
    value in the order in which they come, so that j is i's conjugate whenever i is j's.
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
    result = np.array(positions, np.intp)
    if -1 in positions:
        lone = np.flatnonzero(result < 0)
        gaps = np.abs(eigenvalues[lone, None] - eigenvalues[lone].conj())
        nearest = gaps.argmin(axis=1)
        radius = rounding_radius(eigenvalues, precision)[lone]
        is_near = gaps.min(axis=1) <= np.maximum(radius, radius[nearest])
        is_paired = is_near & (nearest[nearest] == np.arange(len(lone)))
        result[lone[is_paired]] = lone[nearest[is_paired]]
    return result
