"""The chain rule from the slopes of a cost to the unknowns.

A gradient is ∂/∂Re + i ∂/∂Im, so that a change δ moves the value by Re ⟨gradient, δ⟩.
"""

from collections.abc import Callable, Iterable
from typing import final

import numpy as np
from attrs import frozen

from koopspace.gradients._modes import Modes, parts
from koopspace.gradients._scalar import ANGLE, IMAG, LEFT, NILPOTENT, REAL, RIGHT, Gaps, Slopes
from koopspace.spectra._geometry import TableGeometry
from koopspace.spectra._stack import block_sums
from koopspace.typing import Array, BoolArray, ComplexArray, FloatArray, IntArray

# A gap below this share of its unit is rounding, and has no direction.
_NO_DIRECTION = 1e-14

# The step of central differences that balances their two errors.
_STEP = 1e-5


@final
@frozen(eq=False)
class Pull:
    """The gradient of a value, and an estimate of its curvature, both shaped like the unknowns."""

    gradient: ComplexArray
    stiffness: FloatArray


def pull_of_gaps(
    modes: Modes,
    geometry: TableGeometry,
    pairs: tuple[IntArray, IntArray],
    gaps: Gaps,
    slopes: Slopes,
    shares: FloatArray,
) -> Pull:
    """The pull of Σ shares · slopes.powers, over `pairs` of atoms of `modes` and of fixed ones."""
    layout, fixed, count = modes.layout, geometry.target, len(modes.layout.sizes)
    right, left, core, _ = parts(modes.array)
    gradient = np.zeros_like(modes.array)
    on_right, on_left, on_core, on_eigenvalues = parts(gradient)
    forces, springs = shares * slopes.slopes, shares * np.abs(slopes.stiffness)
    cosines = np.cos(gaps.values[ANGLE:])
    springs[ANGLE:] *= cosines**2
    membership = np.equal.outer(np.arange(count), pairs[0]).astype(float)
    totals, stiff = forces[:2] @ membership.T, springs @ membership.T
    on_eigenvalues[layout.starts] = totals[REAL] + 1j * totals[IMAG]

    def table(values: FloatArray) -> FloatArray:
        dense = np.zeros((count, len(fixed)))
        dense[pairs] = values
        return dense

    def by_columns(values: Array) -> Array:
        if layout.is_simple and fixed.directions.is_rank_one:
            return values
        return np.repeat(values[layout.atom], fixed.directions.ranks, axis=1)

    def per_squared_cosine(gap: int) -> FloatArray:
        angles = gaps.values[gap]
        return table(-forces[gap] / np.where(angles > _NO_DIRECTION, np.sin(2 * angles), np.inf))

    fixed_right, fixed_left = fixed.directions.right.array, fixed.directions.left.array
    if forces[ANGLE].any():
        # cos² θ = |z|² / ‖P‖², with z = ⟨P, P'⟩ and P = F Hᴴ.
        rights, lefts = geometry._grams
        overlaps = block_sums(rights * lefts.conj(), modes.shapes.directions, fixed.directions)
        weighted = 2 * per_squared_cosine(ANGLE) * overlaps
        inward = (weighted * overlaps.conj()).real.sum(axis=1)[layout.atom]
        spread = by_columns(weighted)
        own = right if layout.is_simple else right @ (layout.same_atom * (left.conj().T @ left))
        on_right += fixed_right @ (spread * lefts).conj().T - own * inward
        on_left += fixed_left @ (spread.conj() * rights).conj().T - left * inward

    if forces[NILPOTENT].any():
        # gap² = ‖F K Hᴴ − F' K' H'ᴴ‖².
        sizes = gaps.values[NILPOTENT]
        floor = _NO_DIRECTION * fixed.nilpotent_maps.norms[pairs[1]]
        weights = table(forces[NILPOTENT] / np.where(sizes > floor, sizes, np.inf))
        total, spread = weights.sum(axis=1)[layout.atom], by_columns(weights)
        fixed_maps, own = fixed.nilpotent_maps.left.array, left @ core.conj().T
        on_own = own * total - fixed_maps @ (spread * geometry._grams[0]).conj().T
        on_right += right @ (layout.same_atom * (own.conj().T @ own)) * total
        on_right -= fixed_right @ (spread * (own.conj().T @ fixed_maps)).conj().T
        on_left += on_own @ core
        on_core += layout.same_atom * (on_own.conj().T @ left)

    for gap, vectors, on_vectors in (RIGHT, right, on_right), (LEFT, left, on_left):
        if forces[gap].any():
            # cos² = tr(Π Π') / √(m m'), for the orthogonal projectors on the two subspaces.
            bases = fixed_right if gap == RIGHT else fixed.left_bases.array
            roots = np.sqrt(np.outer(layout.sizes, fixed.directions.ranks))
            spread = by_columns(2 * per_squared_cosine(gap) / roots)
            duals = vectors @ np.linalg.inv(layout.same_atom * (vectors.conj().T @ vectors))
            toward = bases @ (spread * (duals.conj().T @ bases)).conj().T
            on_vectors += toward - vectors @ (layout.same_atom * (duals.conj().T @ toward))

    stiffness = _by_rows(
        modes,
        right=(stiff[ANGLE] + stiff[RIGHT]) / layout.sizes,
        left=stiff[ANGLE] + stiff[LEFT],
        core=stiff[NILPOTENT] / layout.sizes,
        eigenvalues=np.maximum(stiff[REAL], stiff[IMAG]),
    )
    if layout.defective:
        # N moves with a vector, or with a turn, in proportion to the entries of K that it meets.
        squares = stiff[NILPOTENT, layout.atom] / layout.sizes[layout.atom] * np.abs(core) ** 2
        rows, columns, dim = squares.sum(axis=1), squares.sum(axis=0), layout.dim
        stiffness[:dim] += rows
        stiffness[dim : 2 * dim] += columns * layout.sizes[layout.atom]
        stiffness[2 * dim : -1][layout.staircase.T] = np.add.outer(columns, rows)[
            layout.staircase.T
        ]
    return Pull(gradient, stiffness)


def _by_rows(
    modes: Modes, *, right: Array, left: Array, core: Array, eigenvalues: Array
) -> FloatArray:
    """An array shaped like the unknowns, from one number for each atom and kind of unknown."""
    rows = np.array([right, left, core, eigenvalues]).real[:, modes.layout.atom]
    return np.repeat(rows, [*(len(part) for part in parts(modes.array)[:3]), 1], axis=0)


def differenced(
    values: Callable[[Modes], FloatArray], modes: Modes, groups: Iterable[BoolArray], unit: float
) -> Pull:
    """The pull of the sum of `values`, by central differences. `unit` is the size of λ and K.

    Each of `groups` marks entries of the unknowns that are moved together: `values` then has one
    number for each, in the order of their columns, that depends on that entry alone.
    """
    gradient, curvature = np.zeros_like(modes.array), np.zeros(modes.array.shape)
    steps, centre = _STEP * modes.units(unit), values(modes)
    for group in groups:
        columns, rows = np.nonzero(group.T)
        step = steps[rows[0], 0]
        chosen = modes.layout.atom[columns] if len(centre) > 1 else 0
        for direction in 1, 1j:
            ahead, behind = (
                values(Modes(modes.layout, modes.array + sign * step * direction * group))[chosen]
                for sign in (1, -1)
            )
            gradient[rows, columns] += direction * (ahead - behind) / (2 * step)
            bend = np.abs(ahead + behind - 2 * centre[chosen]) / step**2
            curvature[rows, columns] = np.maximum(curvature[rows, columns], bend)
    typical = [
        modes.layout.per_atom(np.atleast_2d(part).real.max(axis=0)) / modes.layout.sizes
        for part in parts(curvature.astype(complex))
    ]
    stiffness = _by_rows(
        modes, right=typical[0], left=typical[1], core=typical[2], eigenvalues=typical[3]
    )
    return Pull(gradient, stiffness)
