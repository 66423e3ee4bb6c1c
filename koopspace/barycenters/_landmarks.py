"""A few points of a kernel space, whose span nearly holds the vectors of many systems."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from koopspace.gradients import Span
from koopspace.spaces import KernelSpace, Vectors, gram_cholesky
from koopspace.spectra import Atoms
from koopspace.typing import FloatArray

MAX_LANDMARKS: Final = 2048
"""Each takes one number for every point of every system."""

# Pivots that are offered together are taken by matrix products.
_OFFERED = 64

# Below this share of k(x, x), what the landmarks miss of a point is rounding.
_RESOLVED = 1e-11


def span_on(space: KernelSpace, points: FloatArray, tables: Sequence[Atoms]) -> Span:
    """Coordinates for a mean that is an expansion on `points`."""
    return Span.beside(space.vectors(np.eye(len(points)), points).qr()[0], tables)


def landmark_span(tables: Sequence[Atoms], error: float) -> Span | None:
    """A span within `error` of all their unit vectors, if one is smaller than the vectors' own."""
    systems = Vectors.all_aligned(
        [Vectors.concatenate([table.directions.right, table.directions.left]) for table in tables]
    )
    space = systems[0].space
    if not isinstance(space, KernelSpace):
        return None
    points = np.concatenate([space.points_of(system) for system in systems])
    owned = np.split(np.arange(len(points)), np.cumsum([len(s.array) for s in systems])[:-1])
    capacity = min(sum(map(len, systems)), MAX_LANDMARKS)
    cholesky = gram_cholesky(space.kernel, points, capacity)
    residuals, noise = cholesky.residuals, _RESOLVED * cholesky.residuals.max()
    missed = [system.norms() ** 2 for system in systems]
    # Each system that is still too far away offers the point of its own that is missed most.
    while far := [own for own, m in zip(owned, missed, strict=True) if m.max() > error**2]:
        offers = np.array([own[residuals[own].argmax()] for own in far])
        room = min(_OFFERED, capacity - len(cholesky.pivots))
        offers = offers[np.argsort(-residuals[offers], kind="stable")[:room]]
        if not room or residuals[offers[0]] <= noise:
            return None
        # The new rows are the values of new orthonormal functions, so they give coordinates.
        rows = cholesky.extend(offers, floor=residuals[offers[0]] / 10)
        for system, own, squares in zip(systems, owned, missed, strict=True):
            squares -= np.sum(np.abs(rows[:, own] @ system.array) ** 2, axis=0)
    return span_on(space, points[cholesky.pivots], tables)
