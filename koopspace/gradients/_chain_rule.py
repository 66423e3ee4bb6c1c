"""The chain rule from the slopes of a cost to the unknowns.

A gradient is ∂/∂Re + i ∂/∂Im, so that a change δ moves the value by Re ⟨gradient, δ⟩.
"""

from collections.abc import Callable, Iterable
from typing import final

import numpy as np
from attrs import frozen

from koopspace.gradients._gap_cost import (
    ANGLE,
    IMAG,
    LEFT,
    NILPOTENT,
    REAL,
    RIGHT,
    GapDerivatives,
    Gaps,
)
from koopspace.gradients._modes import Modes, split_unknowns
from koopspace.spectra import ShapeGeometry, block_sums, scaled_exponential
from koopspace.typing import Array, BoolArray, ComplexArray, FloatArray, IntArray

# A gap below this share of its unit is a rounding error, so it gives the gradient no direction.
_NO_DIRECTION = 1e-14

# The step at which central differences lose as much to truncation as to rounding.
_STEP = 1e-5


@final
@frozen(eq=False)
class Derivatives:
    """The gradient of a value, and an estimate of its curvature, both shaped like the unknowns."""

    gradient: ComplexArray
    curvature: FloatArray


def through_gaps(
    modes: Modes,
    geometry: ShapeGeometry,
    pairs: tuple[IntArray, IntArray],
    gaps: Gaps,
    slopes: GapDerivatives,
    shares: FloatArray,
) -> Derivatives:
    """The derivatives of Σ shares · slopes.powers, over `pairs` of a moving and a fixed atom."""
    layout, fixed, count = modes.layout, geometry.target, len(modes.layout.sizes)
    right, left, core, _ = split_unknowns(modes.array)
    gradient = np.zeros_like(modes.array)
    on_right, on_left, on_core, on_eigenvalues = split_unknowns(gradient)
    weighted_slopes, bends = shares * slopes.slopes, shares * np.abs(slopes.curvature)
    cosines = np.cos(gaps.values[ANGLE:])
    bends[ANGLE:] *= cosines**2
    membership = np.equal.outer(np.arange(count), pairs[0]).astype(float)
    totals, curvatures = weighted_slopes[:2] @ membership.T, bends @ membership.T
    on_eigenvalues[layout.starts] = totals[REAL] + 1j * totals[IMAG]

    def table(values: FloatArray) -> FloatArray:
        dense = np.zeros((count, len(fixed)))
        dense[pairs] = values
        return dense

    def by_columns(values: Array) -> Array:
        if layout.is_simple and fixed.projectors.is_rank_one:
            return values
        return np.repeat(values[layout.atom], fixed.projectors.ranks, axis=1)

    def per_squared_cosine(gap: int) -> FloatArray:
        angles = gaps.values[gap]
        return table(
            -weighted_slopes[gap] / np.where(angles > _NO_DIRECTION, np.sin(2 * angles), np.inf)
        )

    fixed_right, fixed_left = fixed.lines.right.array, fixed.lines.left.array
    if weighted_slopes[ANGLE].any():
        # cos² θ = |z|² / ‖S‖², with z = ⟨S, S'⟩ and S = F Lᴴ.
        rights, lefts, terms = geometry.grams
        line = modes.shapes.lines.left.array
        overlaps = block_sums(terms, modes.shapes.lines, fixed.lines)
        weighted = 2 * per_squared_cosine(ANGLE) * overlaps
        inward = (weighted * overlaps.conj()).real.sum(axis=1)[layout.atom]
        spread = by_columns(weighted)
        own = right if layout.is_simple else right @ (layout.same_atom * (line.conj().T @ line))
        on_right += fixed_right @ (spread * lefts).conj().T - own * inward
        on_left += fixed_left @ (spread.conj() * rights).conj().T - line * inward
        for atom in layout.repeated:
            _through_exponential(modes, atom, gradient)

    if weighted_slopes[NILPOTENT].any():
        # gap² = ‖F K Hᴴ − F' K' H'ᴴ‖².
        sizes = gaps.values[NILPOTENT]
        floor = _NO_DIRECTION * fixed.nilpotents.norms[pairs[1]]
        weights = table(weighted_slopes[NILPOTENT] / np.where(sizes > floor, sizes, np.inf))
        total, spread = weights.sum(axis=1)[layout.atom], by_columns(weights)
        fixed_maps, own = fixed.nilpotents.left.array, left @ core.conj().T
        on_own = own * total - fixed_maps @ (spread * geometry.grams.right).conj().T
        on_right += right @ (layout.same_atom * (own.conj().T @ own)) * total
        on_right -= fixed_right @ (spread * (own.conj().T @ fixed_maps)).conj().T
        on_left += on_own @ core
        on_core += layout.same_atom * (on_own.conj().T @ left)

    for gap, vectors, on_vectors in (RIGHT, right, on_right), (LEFT, left, on_left):
        if weighted_slopes[gap].any():
            # cos² = tr(Π Π') / √(m m'), for the orthogonal projectors on the two subspaces.
            bases = fixed_right if gap == RIGHT else fixed.left_bases.array
            roots = np.sqrt(np.outer(layout.sizes, fixed.projectors.ranks))
            spread = by_columns(2 * per_squared_cosine(gap) / roots)
            duals = vectors @ np.linalg.inv(layout.same_atom * (vectors.conj().T @ vectors))
            toward = bases @ (spread * (duals.conj().T @ bases)).conj().T
            on_vectors += toward - vectors @ (layout.same_atom * (duals.conj().T @ toward))

    core_curvature = curvatures[NILPOTENT] / layout.sizes
    if layout.defective:  # a shape turns with n, ever less as n outgrows the identity
        gains = np.abs(modes.core_scales) ** 2
        strengths = gains * layout.per_atom(np.sum(np.abs(core) ** 2, axis=0)).real
        core_curvature = core_curvature + curvatures[ANGLE] * gains / (layout.sizes + strengths)
    curvature = _by_rows(
        modes,
        right=(curvatures[ANGLE] + curvatures[RIGHT]) / layout.sizes,
        left=curvatures[ANGLE] + curvatures[LEFT],
        core=core_curvature,
        eigenvalues=np.maximum(curvatures[REAL], curvatures[IMAG]),
    )
    if layout.defective:
        # N moves with a vector, or a change of basis, in proportion to the entries of K it meets.
        squares = core_curvature[layout.atom] * np.abs(core) ** 2
        rows, columns, dim = squares.sum(axis=1), squares.sum(axis=0), layout.dim
        curvature[:dim] += rows
        curvature[dim : 2 * dim] += columns * layout.sizes[layout.atom]
        curvature[2 * dim : -1][layout.staircase.T] = np.add.outer(columns, rows)[
            layout.staircase.T
        ]
    return Derivatives(gradient, curvature)


def _through_exponential(modes: Modes, atom: int, gradient: ComplexArray) -> None:
    """Carry one atom's gradient in L ∝ H exp(n)ᴴ, which stands in the rows of H, to F, H and K."""
    span, scale = modes.layout.span(atom), modes.core_scales[atom]
    right, left, core = (part[:, span] for part in split_unknowns(modes.array)[:3])
    on_right, on_left, on_core = (part[:, span] for part in split_unknowns(gradient)[:3])
    size, adjoint, on_factor = (
        right.shape[1],
        (scale * core[span]).conj().T,
        on_left.conj().T @ left,
    )
    # The exponential of this block matrix holds exp(nᴴ), and its derivative along the corner.
    stretch = (np.abs(adjoint).max() or 1.0) / max(np.abs(on_factor).max(), 1e-100)
    both = scaled_exponential(np.block([[adjoint, stretch * on_factor], [0 * adjoint, adjoint]]))
    both = both / np.linalg.norm(left @ both[:size, :size])
    on_generator = both[:size, size:] / stretch
    on_scale = np.vdot(core[span], on_generator) / np.sqrt(size)
    on_core[span] += scale.conjugate() * on_generator
    on_left[:] = on_left @ both[:size, :size].conj().T + right * on_scale.conjugate()
    on_right += left * on_scale


def _by_rows(
    modes: Modes, *, right: Array, left: Array, core: Array, eigenvalues: Array
) -> FloatArray:
    """An array shaped like the unknowns, from one number for each atom and kind of unknown."""
    rows = np.array([right, left, core, eigenvalues]).real[:, modes.layout.atom]
    return np.repeat(rows, [*(len(part) for part in split_unknowns(modes.array)[:3]), 1], axis=0)


def differenced(
    values: Callable[[Modes], FloatArray], modes: Modes, groups: Iterable[BoolArray], unit: float
) -> Derivatives:
    """Central differences of the sum of `values`. `unit` is the size of λ and K.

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
        for part in split_unknowns(curvature.astype(complex))
    ]
    curvature = _by_rows(
        modes, right=typical[0], left=typical[1], core=typical[2], eigenvalues=typical[3]
    )
    return Derivatives(gradient, curvature)
