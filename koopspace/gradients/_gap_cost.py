"""A ground cost as a function of six numbers for each pair of atoms, and its slopes in them.

The numbers are the members of `Gap`. Most costs have a kink where a gap is zero. *Smoothing* a gap
x by ε replaces |x| with √(x² + ε²), which removes that kink.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Final, final

import numpy as np
from attrs import evolve, field, frozen

from koopspace.costs import (
    NEEDS_TABLES,
    Capped,
    Combination,
    Gap,
    GroundCost,
    Maximum,
    Power,
    Reads,
    Scaled,
    Symmetry,
    WeightedNorm,
    geometry_of_gaps,
    named_terms,
    with_terms,
)
from koopspace.errors import InvalidCostError
from koopspace.gradients._modes import Modes
from koopspace.spectra import AtomArray, AtomPairs, Atoms, Geometry
from koopspace.typing import ComplexArray, FloatArray, IntArray

REAL, IMAG, NILPOTENT, ANGLE, RIGHT, LEFT = map(int, Gap)

_GAP_OF: Final[dict[Reads, int]] = {
    Reads.NILPOTENTS: NILPOTENT,
    Reads.PROJECTORS: ANGLE,
    Reads.RIGHT_VECTORS: RIGHT,
    Reads.LEFT_VECTORS: LEFT,
}

# Smoothing by this much changes no digit, and keeps every slope / gap finite.
_LEAST_SMOOTHING = 1e-30

# The slopes of a norm lose as many digits as its order has.
_HIGHEST_ORDER = 1e6

# Smoothing and differences look this far from an eigenvalue, as a share of the unit.
_WIDEST_PROBE = 3e-2
_MOST_RETREATS = 12

# Fourth-order central differences, with steps of this share of the gap.
_STENCIL, _STENCIL_WEIGHTS = np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1]) / 12
_STEP = 3e-3


@final
@frozen(eq=False)
class Gaps:
    """A list of pairs, each of a moving atom and a fixed one.

    `values` has a row for each of the six gaps; the two eigenvalue gaps are signed.
    """

    values: FloatArray
    fixed_eigenvalues: ComplexArray
    moving_multiplicities: IntArray
    fixed_multiplicities: IntArray
    has_nilpotents: bool

    @staticmethod
    def between(
        moving: Modes,
        fixed: Atoms,
        geometry: Geometry,
        pairs: tuple[IntArray, IntArray],
        *,
        wanted: Sequence[int],
    ) -> "Gaps":
        """The `wanted` gaps of some `pairs` of positions on the two sides. The others are zero."""
        rows, columns = pairs
        values, eigenvalues = np.zeros((6, len(rows))), fixed.eigenvalues[columns]
        difference = moving.eigenvalues[rows] - eigenvalues
        values[REAL], values[IMAG] = difference.real, difference.imag
        if NILPOTENT in wanted and geometry.has_nilpotents:
            values[NILPOTENT] = geometry["nilpotent_gap"][pairs]
        if ANGLE in wanted:
            values[ANGLE] = np.arctan2(geometry["sine"][pairs], geometry["cosine"][pairs])
        if RIGHT in wanted:
            values[RIGHT] = np.arccos(geometry["right_cosine"][pairs])
        if LEFT in wanted:
            values[LEFT] = np.arccos(geometry["left_cosine"][pairs])
        sizes = moving.layout.sizes[rows], fixed.multiplicities[columns]
        return Gaps(values, eigenvalues, *sizes, geometry.has_nilpotents)

    @staticmethod
    def around(atoms: Atoms, values: FloatArray) -> "Gaps":
        """Pairs with these gaps from the first of `atoms`."""
        size = atoms.multiplicities[:1]
        return Gaps(values, atoms.eigenvalues[:1], size, size, bool(atoms.defective))


@final
@frozen(eq=False)
class GapDerivatives:
    """cost^p for a list of pairs, and in a row for each gap x its slope and its curvature.

    The curvature is that of the parabola in x, centred on zero, that has this slope. It is exact
    for a sum of squares, and Weiszfeld's weight for a sum of distances.
    """

    powers: FloatArray
    slopes: FloatArray
    curvature: FloatArray


@final
@frozen(eq=False)
class GapCost:
    """cost^p as a function of the gaps.

    Attributes
    ----------
    cost, p
        Those of the metric.
    unit
        The size of the eigenvalues, in 1/s. Their gaps are smoothed in proportion to it, so it is
        less where the cost is undefined close to one of them.
    swapped
        Whether the moving atom is the cost's target and not its source.
    reads
        The gaps that the cost depends on.
    is_exact
        Whether the cost depends on the sizes of the gaps alone, and gives its slopes in them.
    """

    cost: GroundCost
    p: float
    unit: float
    swapped: bool
    reads: tuple[int, ...]
    is_exact: bool
    _smoothed_costs: dict[float, GroundCost] = field(factory=dict, init=False)

    @staticmethod
    def of(
        cost: GroundCost, p: float, fixed: Atoms, *, unit: float, swapped: bool
    ) -> "GapCost | None":
        """The function for atoms like those of `fixed`, or None if the cost reads more."""
        if (reads := cost.reads_from(fixed)) & NEEDS_TABLES:
            return None
        gaps = REAL, IMAG, *(gap for flag, gap in _GAP_OF.items() if flag in reads)
        function = GapCost(cost, p, unit, swapped, gaps, has_slopes(cost))
        for _ in range(0 if function.is_exact else _MOST_RETREATS):
            if function._is_defined_around(fixed):
                break
            function = evolve(function, unit=function.unit / 4)
        return function

    def _is_defined_around(self, fixed: Atoms) -> bool:
        """Whether the coarsest smoothing stays in the cost's domain, such as the stable modes."""
        sizes, values = fixed.multiplicities, np.zeros((6, len(fixed)))
        try:
            self.powers(Gaps(values, fixed.eigenvalues, sizes, sizes, False), _WIDEST_PROBE)
        except InvalidCostError:
            return False
        return True

    def has_kinks(self, fixed: Atoms) -> bool:
        """Whether smoothing changes the cost by more than second order when some gaps are zero."""
        if self.is_exact and _has_maximum(self.cost):
            return True
        # Eight pairs: each gap zero in turn, both eigenvalue gaps zero, and all of them zero.
        apart = 1e-2 * self._units * (1 - np.eye(6, 8))
        apart[:2, 6] = apart[:, 7] = 0
        if not fixed.defective:
            apart[NILPOTENT] = 0
        probe = Gaps.around(fixed, apart)
        exact, fine, coarse = (self.powers(probe, smoothing) for smoothing in (0, 1e-8, 1e-5))
        return bool((np.abs(fine - exact) > 1e-5 * np.abs(coarse - exact) + 1e-13 * exact).any())

    def powers(self, gaps: Gaps, smoothing: float) -> FloatArray:
        """cost^p for each pair, with the gaps smoothed by `smoothing` times their unit."""
        sizes = self._sizes(gaps.values, smoothing)
        if self.is_exact:
            return self._smoothed(smoothing).evaluate(self._pairs_at_sizes(gaps, sizes)) ** self.p
        geometry, fixed = geometry_of_gaps(sizes, gaps.has_nilpotents), gaps.fixed_eigenvalues
        total = np.zeros(sizes.shape[1:])
        for share, difference in _signed_gaps(gaps.values[:2], smoothing * self.unit):
            pairs = AtomPairs(
                AtomArray(fixed + difference, gaps.moving_multiplicities),
                AtomArray(fixed, gaps.fixed_multiplicities),
                geometry,
            )
            total += share * self.cost(pairs.swapped() if self.swapped else pairs) ** self.p
        return total

    def derivatives(self, gaps: Gaps, smoothing: float) -> GapDerivatives:
        """`powers` and their derivatives: the cost's own if it `is_exact`, or else differences."""
        if self.is_exact:
            return self._from_slopes(gaps, smoothing)
        return self._from_differences(gaps, smoothing)

    @cached_property
    def _units(self) -> FloatArray:
        return np.array([self.unit] * 3 + [1.0] * 3)[:, None]

    def _sizes(self, values: FloatArray, smoothing: float) -> FloatArray:
        """The smoothed size of each gap."""
        radii = max(smoothing, _LEAST_SMOOTHING) * self._units.reshape(6, *[1] * (values.ndim - 1))
        squares = values**2
        sizes: FloatArray = np.sqrt(squares + radii**2)
        if not self.is_exact:  # differences step past a right angle
            squares[ANGLE:] = np.minimum(squares[ANGLE:], (np.pi - np.abs(values[ANGLE:])) ** 2)
        sizes[ANGLE:] = np.sqrt(squares[ANGLE:] * _shrink(smoothing) + radii[ANGLE:] ** 2)
        return sizes

    def _smoothed(self, smoothing: float) -> GroundCost:
        if not smoothing:
            return self.cost
        if smoothing not in self._smoothed_costs:
            order = min(0.1 / smoothing, _HIGHEST_ORDER)
            self._smoothed_costs[smoothing] = _with_norms_for_maxima(self.cost, order)
        return self._smoothed_costs[smoothing]

    def _pairs_at_sizes(self, gaps: Gaps, sizes: FloatArray) -> AtomPairs:
        """Pairs with these positive gaps. The target is at zero, so that no digit is lost."""
        counts = gaps.moving_multiplicities, gaps.fixed_multiplicities
        source, target = counts[::-1] if self.swapped else counts
        difference = np.asarray(sizes[REAL] + 1j * sizes[IMAG])
        return AtomPairs(
            AtomArray(difference, source),
            AtomArray(np.zeros(1, complex), target),
            geometry_of_gaps(sizes, gaps.has_nilpotents),
        )

    def _from_slopes(self, gaps: Gaps, smoothing: float) -> GapDerivatives:
        sizes, cost = self._sizes(gaps.values, smoothing), self._smoothed(smoothing)
        pairs, curvature = self._pairs_at_sizes(gaps, sizes), np.zeros(sizes.shape)
        for gap, slope in (cost.slopes(pairs) or {}).items():
            curvature[gap] = slope
        values = cost.evaluate(pairs)
        # A size s has the slope x / s in its gap x, so the curvature is the slope in s, over s.
        curvature *= self.p * values ** (self.p - 1) / sizes
        curvature[ANGLE:] *= _shrink(smoothing)
        powers = np.broadcast_to(values**self.p, sizes.shape[1:])
        return GapDerivatives(powers, curvature * gaps.values, curvature)

    def _from_differences(self, gaps: Gaps, smoothing: float) -> GapDerivatives:
        reads = [gap for gap in self.reads if gap != NILPOTENT or gaps.has_nilpotents]
        # Without smoothing there is no kink to resolve, and longer steps lose fewer digits.
        sizes = np.hypot(gaps.values, (smoothing or 1e-3) * self._units)[reads]
        # For each gap: the stencil, then two places that give the parabola. They lie towards the
        # fixed atom, where the cost is known to be defined.
        places = np.concatenate(
            [
                gaps.values[reads, None] + _STEP * sizes[:, None] * _STENCIL[:, None],
                np.copysign(sizes, gaps.values[reads])[:, None] * np.array([[0.9], [1.0]]),
            ],
            axis=1,
        )
        moved = np.broadcast_to(gaps.values[:, None, None], (6, *places.shape)).copy()
        moved[reads, np.arange(len(reads))] = places
        powers = self.powers(evolve(gaps, values=moved), smoothing)
        slopes, curvature = np.zeros((2, *gaps.values.shape))
        slopes[reads] = _STENCIL_WEIGHTS @ powers[:, :4] / (_STEP * sizes)
        curvature[reads] = 2 * (powers[:, 5] - powers[:, 4]) / ((1 - 0.9**2) * sizes**2)
        return GapDerivatives(self.powers(gaps, smoothing), slopes, curvature)


def has_slopes(cost: GroundCost) -> bool:
    """Whether `cost` declares that it reads the sizes of the gaps alone, and gives its slopes."""
    reads, is_even = cost.reads, Symmetry.SHIFT | Symmetry.REFLECTION in cost.symmetries
    if reads is None or reads & NEEDS_TABLES or not is_even:
        return False
    source, target = (AtomArray(np.full(1, value), np.ones(1, np.intp)) for value in (1 + 1j, 0j))
    pairs = AtomPairs(source, target, geometry_of_gaps(np.ones((6, 1)), has_nilpotents=True))
    return cost.slopes(pairs) is not None


def _has_maximum(cost: GroundCost) -> bool:
    operands = cost.operands if isinstance(cost, Combination) else ()
    return isinstance(cost, Maximum) or any(map(_has_maximum, operands))


def _with_norms_for_maxima(cost: GroundCost, order: float) -> GroundCost:
    """`cost` with the ridge of each maximum smoothed away, by a norm of high `order`."""
    if isinstance(cost, Capped | Power | Scaled):
        return evolve(cost, cost=_with_norms_for_maxima(cost.cost, order))
    terms = {name: _with_norms_for_maxima(term, order) for name, term in named_terms(cost).items()}
    if isinstance(cost, Maximum):
        return WeightedNorm(terms.values(), order=order)
    return with_terms(cost, terms) if terms else cost


def _shrink(smoothing: float) -> float:
    """The factor on a squared angle that keeps a right angle where it is after smoothing."""
    return 1 - (2 * smoothing / np.pi) ** 2


def _signed_gaps(
    values: FloatArray, radius: float
) -> Iterator[tuple[FloatArray | float, ComplexArray]]:
    """The smoothed eigenvalue gap with each pair of signs, and shares whose mean is the true gap.

    A cost that is not even in the gap is then smoothed without a jump. The sign that the gap does
    not have stays near zero, since a cost may be undefined far out on that side.
    """
    if not radius:
        yield 1.0, values[REAL] + 1j * values[IMAG]
        return
    sizes = np.hypot(values, radius)
    above, below = (np.hypot((sizes + sign * values) / 2, radius) for sign in (1, -1))
    upper = np.clip((values + below) / (above + below), 0, 1)
    for (x, x_share), (y, y_share) in product([(above, upper), (-below, 1 - upper)], repeat=2):
        yield x_share[REAL] * y_share[IMAG], x[REAL] + 1j * y[IMAG]
