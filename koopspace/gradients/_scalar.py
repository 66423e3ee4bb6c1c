"""A ground cost as a function of six numbers for each pair of atoms, and its slopes in them.

The numbers are the *gaps*: ΔRe λ, ΔIm λ, the nilpotent gap, and the angles between the projectors,
the right subspaces and the left subspaces. Most costs have a kink where a gap is zero. *Rounding*
a gap x by ε replaces |x| with √(x² + ε²), which removes that kink.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import NoReturn, cast, final

import numpy as np
from attrs import define, evolve, field, frozen

from koopspace.costs import Capped, GroundCost, Maximum, Power, Scaled, Sum, WeightedNorm
from koopspace.gradients._dual import Dual
from koopspace.spectra import AtomArray, AtomPairs, Atoms
from koopspace.spectra._geometry import Geometry
from koopspace.typing import ComplexArray, FloatArray, IntArray

REAL, IMAG, NILPOTENT, ANGLE, RIGHT, LEFT = range(6)

# Rounding by this much changes no digit, and keeps every slope / gap finite.
_LEAST_ROUNDING = 1e-30

# The slopes of a norm lose as many digits as its order has.
_HIGHEST_ORDER = 1e6

# Fourth-order central differences, with steps of this share of the gap.
_STENCIL, _STENCIL_WEIGHTS = np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1]) / 12
_STEP = 3e-3


class _ReadsAtomsError(Exception):
    """A cost asked for whole atoms, so it is no function of the gaps."""


class _NoTables:
    def __iter__(self) -> NoReturn:
        raise _ReadsAtomsError


@final
@define
class _GivenGeometry:
    """A `Geometry` with given gaps, which notes the ones that a cost reads."""

    gaps: Sequence[FloatArray]
    has_nilpotents: bool
    sine_and_cosine: tuple[FloatArray, FloatArray] | None = None
    read: set[int] = field(factory=set)

    @property
    def sine(self) -> FloatArray:
        return self.sine_and_cosine[0] if self.sine_and_cosine else np.sin(self._gap(ANGLE))

    @property
    def cosine(self) -> FloatArray:
        return self.sine_and_cosine[1] if self.sine_and_cosine else np.cos(self._gap(ANGLE))

    @property
    def right_cosine(self) -> FloatArray:
        return np.cos(self._gap(RIGHT))

    @property
    def left_cosine(self) -> FloatArray:
        return np.cos(self._gap(LEFT))

    @property
    def nilpotent_gap(self) -> FloatArray:
        return self._gap(NILPOTENT)

    def _gap(self, which: int) -> FloatArray:
        self.read.add(which)
        return self.gaps[which]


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
        moving: Atoms,
        fixed: Atoms,
        geometry: Geometry,
        pairs: tuple[IntArray, IntArray],
        *,
        wanted: Sequence[int],
    ) -> "Gaps":
        """The `wanted` gaps of some `pairs` of positions in the two tables. The others are zero."""
        rows, columns = pairs
        values, eigenvalues = np.zeros((6, len(rows))), fixed.eigenvalues[columns]
        difference = moving.eigenvalues[rows] - eigenvalues
        values[REAL], values[IMAG] = difference.real, difference.imag
        if NILPOTENT in wanted and geometry.has_nilpotents:
            values[NILPOTENT] = geometry.nilpotent_gap[pairs]
        if ANGLE in wanted:
            values[ANGLE] = np.arctan2(geometry.sine[pairs], geometry.cosine[pairs])
        if RIGHT in wanted:
            values[RIGHT] = np.arccos(geometry.right_cosine[pairs])
        if LEFT in wanted:
            values[LEFT] = np.arccos(geometry.left_cosine[pairs])
        sizes = moving.directions.ranks[rows], fixed.directions.ranks[columns]
        return Gaps(values, eigenvalues, *sizes, geometry.has_nilpotents)


@final
@frozen(eq=False)
class Slopes:
    """cost^p for a list of pairs, and in a row for each gap x its derivative and its stiffness.

    The stiffness is the curvature of the parabola in x, centred on zero, that has this slope. It is
    exact for a sum of squares, and Weiszfeld's weight for a sum of distances.
    """

    powers: FloatArray
    slopes: FloatArray
    stiffness: FloatArray


@final
@frozen(eq=False)
class ScalarCost:
    """cost^p as a function of the gaps.

    Attributes
    ----------
    cost, p
        Those of the metric.
    unit
        The size of the eigenvalues, in 1/s. Their gaps are rounded in proportion to it.
    swapped
        Whether the moving atom is the cost's target and not its source.
    reads
        The gaps that the cost depends on.
    """

    cost: GroundCost
    p: float
    unit: float
    swapped: bool
    reads: tuple[int, ...]

    @staticmethod
    def of(cost: GroundCost, p: float, fixed: Atoms, *, swapped: bool) -> "ScalarCost | None":
        """The function for atoms like those of `fixed`, or None if the cost reads whole atoms."""
        unit = float(np.abs(fixed.eigenvalues).max()) or 1.0
        scalar = ScalarCost(cost, p, unit, swapped, ())
        probe = _coincident(fixed, np.zeros((6, 1)))
        geometry = _GivenGeometry(list(probe.values), has_nilpotents=True)
        try:
            cost(scalar._pairs(probe, probe.fixed_eigenvalues, probe.fixed_eigenvalues, geometry))
        except _ReadsAtomsError:
            return None
        return evolve(scalar, reads=(REAL, IMAG, *sorted(geometry.read)))

    def has_kinks(self, fixed: Atoms) -> bool:
        """Whether rounding changes the cost by more than second order when some gaps are zero."""
        if self.cost._is_builtin and _softened(self.cost, 1.0) != self.cost:
            return True
        apart = 1e-2 * self._units * (1 - np.eye(6, 8))
        apart[:2, 6] = apart[:, 7] = 0
        if not fixed.defective:
            apart[NILPOTENT] = 0
        probe = _coincident(fixed, apart)
        exact, fine, coarse = (self.powers(probe, rounding) for rounding in (0, 1e-8, 1e-5))
        return bool((np.abs(fine - exact) > 1e-5 * np.abs(coarse - exact) + 1e-13 * exact).any())

    def powers(self, gaps: Gaps, rounding: float) -> FloatArray:
        """cost^p for each pair, with the gaps rounded by `rounding` times their unit."""
        sizes = self._rounded(gaps.values, rounding)
        geometry = _GivenGeometry(list(sizes), gaps.has_nilpotents)
        if self.cost._is_builtin:
            moving = sizes[REAL] + 1j * sizes[IMAG]
            pairs = self._pairs(gaps, moving, 0 * moving, geometry)
            return _softened(self.cost, rounding).evaluate(pairs) ** self.p
        fixed, total = gaps.fixed_eigenvalues, np.zeros(sizes.shape[1:])
        for share, difference in _blend(gaps.values[:2], sizes[:2], rounding):
            pairs = self._pairs(gaps, fixed + difference, fixed, geometry)
            total += share * self.cost(pairs) ** self.p
        return total

    def slopes(self, gaps: Gaps, rounding: float) -> Slopes:
        """`powers` and their derivatives: exact for built-in costs, and differenced for others."""
        if self.cost._is_builtin:
            return self._exact_slopes(gaps, rounding)
        return self._differenced_slopes(gaps, rounding)

    @property
    def _units(self) -> FloatArray:
        return np.array([self.unit] * 3 + [1.0] * 3)[:, None]

    def _rounded(self, values: FloatArray, rounding: float) -> FloatArray:
        radii = max(rounding, _LEAST_ROUNDING) * self._units.reshape(6, *[1] * (values.ndim - 1))
        squares = values**2
        sizes: FloatArray = np.sqrt(squares + radii**2)
        if not self.cost._is_builtin:  # differences step past a right angle
            squares[ANGLE:] = np.minimum(squares[ANGLE:], (np.pi - np.abs(values[ANGLE:])) ** 2)
        sizes[ANGLE:] = np.sqrt(squares[ANGLE:] * _shrink(rounding) + radii[ANGLE:] ** 2)
        return sizes

    def _exact_slopes(self, gaps: Gaps, rounding: float) -> Slopes:
        sizes = self._rounded(gaps.values, rounding)
        seeds = np.eye(4)[:, :, None]
        sine, cosine = np.sin(sizes[ANGLE]), np.cos(sizes[ANGLE])
        # Built-in costs see eigenvalues only through their difference, which then loses no digit.
        moving, nilpotent, *angle = cast(
            "list[FloatArray]",
            [
                Dual(sizes[REAL] + 1j * sizes[IMAG], seeds[REAL] + 1j * seeds[IMAG]),
                Dual(sizes[NILPOTENT], seeds[NILPOTENT]),
                Dual(sine, cosine * seeds[ANGLE]),
                Dual(cosine, -sine * seeds[ANGLE]),
            ],
        )
        geometry = _GivenGeometry([nilpotent] * 3, gaps.has_nilpotents, (angle[0], angle[1]))
        pairs = self._pairs(gaps, moving, np.zeros(len(sine), complex), geometry)
        powers = cast("Dual", _softened(self.cost, rounding).evaluate(pairs) ** self.p)
        stiffness = np.zeros(sizes.shape)
        stiffness[:4] = powers.slopes / sizes[:4]
        stiffness[ANGLE] *= _shrink(rounding)
        return Slopes(powers.value, stiffness * gaps.values, stiffness)

    def _differenced_slopes(self, gaps: Gaps, rounding: float) -> Slopes:
        reads = [gap for gap in self.reads if gap != NILPOTENT or gaps.has_nilpotents]
        # Unrounded gaps have no kink to resolve, and longer steps lose fewer digits.
        sizes = np.hypot(gaps.values, (rounding or 1e-3) * self._units)[reads]
        # For each gap: the stencil, then two places that give the parabola.
        places = np.concatenate(
            [
                gaps.values[reads, None] + _STEP * sizes[:, None] * _STENCIL[:, None],
                sizes[:, None] * np.array([[1.0], [1.1]]),
            ],
            axis=1,
        )
        moved = np.broadcast_to(gaps.values[:, None, None], (6, *places.shape)).copy()
        moved[reads, np.arange(len(reads))] = places
        powers = self.powers(evolve(gaps, values=moved), rounding)
        slopes, stiffness = np.zeros((2, *gaps.values.shape))
        slopes[reads] = _STENCIL_WEIGHTS @ powers[:, :4] / (_STEP * sizes)
        stiffness[reads] = 2 * (powers[:, 5] - powers[:, 4]) / ((1.1**2 - 1) * sizes**2)
        return Slopes(self.powers(gaps, rounding), slopes, stiffness)

    def _pairs(
        self,
        gaps: Gaps,
        moving: ComplexArray | FloatArray,
        fixed: ComplexArray,
        geometry: Geometry,
    ) -> AtomPairs:
        tables, nowhere = cast("Sequence[Atoms]", _NoTables()), np.zeros(0, np.intp)
        pairs = AtomPairs(
            AtomArray(cast("ComplexArray", moving), gaps.moving_multiplicities, tables, nowhere),
            AtomArray(fixed, gaps.fixed_multiplicities, tables, nowhere),
            geometry,
        )
        return pairs.swapped() if self.swapped else pairs


@lru_cache(maxsize=64)
def _softened(cost: GroundCost, rounding: float) -> GroundCost:
    """A built-in cost with the ridge of each maximum rounded off, as a norm of high order."""
    if not rounding:
        return cost
    if isinstance(cost, Capped | Power | Scaled):
        return evolve(cost, cost=_softened(cost.cost, rounding))
    if not isinstance(cost, Maximum | Sum | WeightedNorm):
        return cost
    if isinstance(cost, Sum):
        return Sum(tuple(_softened(term, rounding) for term in cost.terms))
    operands = [_softened(operand, rounding) for operand in cost.costs]
    if isinstance(cost, Maximum):
        return WeightedNorm(operands, order=min(0.1 / rounding, _HIGHEST_ORDER))
    return WeightedNorm(operands, weights=cost.weights, order=cost.order)


def _shrink(rounding: float) -> float:
    """The factor on a squared angle that keeps a right angle where it is after rounding."""
    return 1 - (2 * rounding / np.pi) ** 2


def _coincident(fixed: Atoms, values: FloatArray) -> Gaps:
    """Pairs with these gaps around the first atom of `fixed`."""
    size = fixed.directions.ranks[:1]
    return Gaps(values, fixed.eigenvalues[:1], size, size, has_nilpotents=bool(fixed.defective))


def _blend(
    values: FloatArray, sizes: FloatArray, rounding: float
) -> Iterator[tuple[FloatArray | float, ComplexArray]]:
    """Shares of the rounded eigenvalue gap with each sign, whose mean is the true gap.

    A cost that is not even in the gap is then rounded without a jump.
    """
    if not rounding:
        yield 1.0, values[REAL] + 1j * values[IMAG]
        return
    lean = values / sizes
    for real, imag in product((1, -1), repeat=2):
        share = (1 + real * lean[REAL]) * (1 + imag * lean[IMAG]) / 4
        yield share, real * sizes[REAL] + 1j * imag * sizes[IMAG]
