"""The laws of a ground cost, and a strategy for costs."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import compress
from typing import Final, Literal, TypeAlias, final, get_args

import numpy as np
from attrs import evolve, frozen
from hypothesis import strategies as st

from koopspace import _checks as check
from koopspace import costs
from koopspace.costs import (
    NEEDS_TABLES,
    READ_WITH,
    Gap,
    GroundCost,
    Law,
    Reads,
    Symmetry,
    check_cost,
    geometry_of_gaps,
)
from koopspace.errors import InvalidCostError
from koopspace.metrics import Wasserstein
from koopspace.spectra import (
    AtomArray,
    AtomPairs,
    LazyGeometry,
    Quantity,
    SpectralAtom,
    SpectralMeasure,
)
from koopspace.testing import _axioms
from koopspace.testing._axioms import TOLERANCE, Distances, claimed
from koopspace.testing._report import Report, only_if, refusals, require
from koopspace.testing._runner import Search
from koopspace.testing._strategies import Triple
from koopspace.testing._systems import KnownSystem
from koopspace.typing import FloatArray, Seed

_BENDS = (0.25, 0.5)
_OUTSIDE = "the atoms are outside its domain"
_GRID = 2.0**36
_STEP = 1e-6  # of a difference, as a share of the gap


@final
@frozen(eq=False)
class _CostTrial:
    """The laws of `cost`, on the atoms of three systems."""

    cost: GroundCost
    systems: Triple
    tolerance: float

    def finite_and_non_negative(self) -> None:
        self._table.finite_and_non_negative()

    def repeatable(self) -> None:
        self._table.repeated_by(self._between(self._atoms, self._atoms))

    def same_alone_and_in_a_batch(self) -> None:
        singles = [SpectralMeasure.from_atoms([atom]) for atom in self._atoms]
        alone = self._table.values.copy()
        for i, single in enumerate(singles):
            alone[i, i - 1] = self.cost.matrix(single, singles[i - 1]).item()
        self._table.same(alone, "for that pair alone")
        tile = Wasserstein(self.cost).pairwise(singles, singles, n_jobs=1)
        self._table.same(tile, "inside pairwise")

    def invariant_to_eigenvector_scaling(self) -> None:
        rescaled = [_axioms.rescaled(atom, seed) for seed, atom in enumerate(self._atoms)]
        self._table.same(
            self._between(rescaled, self._atoms), "when the first has its eigenvectors rescaled"
        )
        self._table.same(
            self._between(self._atoms, rescaled), "when the second has its eigenvectors rescaled"
        )

    def zero_on_diagonal(self) -> None:
        claimed(Law.ZERO_ON_DIAGONAL, self.cost.laws)
        self._table.zero_on_diagonal()

    def symmetric(self) -> None:
        claimed(Law.SYMMETRIC, self.cost.laws)
        self._table.symmetric()

    def triangle_inequality(self) -> None:
        claimed(Law.TRIANGLE, self.cost.laws)
        self._table.triangle_inequality()

    def separates_eigenvalues(self) -> None:
        self._separates(Law.SEPARATES_EIGENVALUES)

    def separates_projectors(self) -> None:
        self._separates(Law.SEPARATES_PROJECTORS)

    def separates_nilpotents(self) -> None:
        self._separates(Law.SEPARATES_NILPOTENTS)

    def reads_only_what_it_declares(self) -> None:
        reads = self.cost.reads
        only_if(reads is not None, "not claimed")
        assert reads is not None
        pairs = self._pairs

        def side(atoms: AtomArray) -> AtomArray:
            if Reads.EIGENVALUES not in reads:
                atoms = evolve(
                    atoms, eigenvalue=np.full_like(atoms.eigenvalue, self._atoms[0].eigenvalue)
                )
            return atoms if reads & NEEDS_TABLES else evolve(atoms, tables=(), position=None)

        def quantity(name: Quantity) -> FloatArray:
            return pairs.geometry[name] if READ_WITH[name] in reads else np.full(1, 0.5)

        geometry = LazyGeometry(quantity, pairs.geometry.has_nilpotents)
        values = self.cost(AtomPairs(side(pairs.source), side(pairs.target), geometry))
        self._table.same(values, f"when only {reads} is left as it was")

    def has_its_symmetries(self) -> None:
        only_if(self.cost.symmetries, "not claimed")
        changes: list[tuple[Symmetry, str, Callable[[SpectralAtom], SpectralAtom]]] = [
            (Symmetry.CONJUGATION, "conjugated", SpectralAtom.conjugate),
            (Symmetry.SHIFT, "shifted by −1 + 2i", _moving(lambda value: value - 1 + 2j)),
            (Symmetry.REFLECTION, "given the opposite Im λ", _moving(complex.conjugate)),
            (Symmetry.REFLECTION, "given the opposite Re λ", _moving(lambda v: -v.conjugate())),
        ]
        # On a binary grid the shift is exact, so no rounding of eigenvalues is blamed on the cost.
        atoms = list(map(_moving(lambda v: complex(np.round(v * _GRID) / _GRID)), self._atoms))
        table = Distances("cost", list(self._named), self._between(atoms, atoms), self._sensitivity)
        for symmetry, description, change in changes:
            if symmetry in self.cost.symmetries:
                changed = list(map(change, atoms))
                table.same(self._between(changed, changed), f"when both are {description}")

    def slopes_match_differences(self) -> None:
        pairs = self._pairs
        difference = pairs.source.eigenvalue - pairs.target.eigenvalue
        angles = pairs.angle, np.arccos(pairs.right_cosine), np.arccos(pairs.left_cosine)
        own = np.broadcast_arrays(difference.real, difference.imag, pairs.nilpotent_gap, *angles)
        gaps = 0.1 + 0.8 * np.abs(own)  # away from the kinks at zero and at right angles

        def at(gaps: FloatArray) -> AtomPairs:
            return AtomPairs(
                AtomArray(gaps[Gap.REAL] + 1j * gaps[Gap.IMAG], pairs.source.multiplicity),
                AtomArray(np.zeros(1, complex), pairs.target.multiplicity),
                geometry_of_gaps(gaps, has_nilpotents=True),
            )

        only_if(Symmetry.SHIFT | Symmetry.REFLECTION in self.cost.symmetries, "not claimed")
        slopes = self.cost.slopes(at(gaps))
        only_if(slopes is not None, "not claimed")
        assert slopes is not None
        values = self.cost(at(gaps))
        for gap in Gap:
            step = _STEP * gaps * (np.arange(len(Gap)) == gap)[:, None, None]
            sides = [(self.cost(at(gaps + s * step)) - values) / (s * step[gap]) for s in (1, -1)]
            # At a cap or on a ridge the two sides differ, and any slope between them will do.
            given = np.broadcast_to(slopes.get(gap, 0.0), values.shape)
            nearest = np.clip(given, np.minimum(*sides), np.maximum(*sides))
            excess = np.abs(given - nearest) - _STEP * (np.abs(nearest) + values / gaps[gap])
            worst = np.unravel_index(excess.argmax(), excess.shape)
            require(
                excess[worst] <= 0,
                f"its slope in Gap.{gap.name} is {given[worst]:.9g} at the gaps "
                f"{gaps[:, *worst].tolist()}, but differences give {nearest[worst]:.9g}",
            )

    def _separates(self, law: Law) -> None:
        claimed(law, self.cost.laws)
        pairs = _axioms.lookalikes(self.systems[0], law)
        only_if(pairs, "needs at least two dimensions")
        pairs = {difference: pair for difference, pair in pairs.items() if all(self._inside(pair))}
        only_if(pairs, _OUTSIDE)
        values = self._between(*zip(*pairs.values(), strict=True)).diagonal()
        for difference, value in zip(pairs, values, strict=True):
            require(value > 0, f"the cost is {value:g} between two atoms that {difference}")

    def _between(
        self, sources: Sequence[SpectralAtom], targets: Sequence[SpectralAtom]
    ) -> FloatArray:
        sides = SpectralMeasure.from_atoms(sources), SpectralMeasure.from_atoms(targets)
        only_if(all(_axioms.in_domain(self.cost, side).all() for side in sides), _OUTSIDE)
        with refusals(faults=(InvalidCostError,)):
            return self.cost.matrix(*sides)

    def _inside(self, atoms: Iterable[SpectralAtom]) -> list[bool]:
        return list(_axioms.in_domain(self.cost, SpectralMeasure.from_atoms(atoms)))

    @cached_property
    def _named(self) -> dict[str, SpectralAtom]:
        named = _named_atoms(self.systems)
        inside = dict(compress(named.items(), self._inside(named.values())))
        only_if(inside, _OUTSIDE)
        return inside

    @property
    def _atoms(self) -> list[SpectralAtom]:
        return list(self._named.values())

    @cached_property
    def _pairs(self) -> AtomPairs:
        _ = self._table  # which meets any refusal
        measure = SpectralMeasure.from_atoms(self._atoms)
        return AtomPairs.between(measure, measure)

    @cached_property
    def _table(self) -> Distances:
        values = self._between(self._atoms, self._atoms)
        return Distances("cost", list(self._named), values, self._sensitivity)

    def _sensitivity(self) -> float:
        # Eigenvalues reach a cost exactly as they were given, so only the vectors are in doubt.
        step, changes = _axioms.resolution(self.tolerance, self.systems), [0.0]
        for systems in self.systems, _axioms.probes(self.systems):
            nudged = [system.moved(turn=step, coupling=step) for system in systems]
            before, after = (list(_named_atoms(group).values()) for group in (systems, nudged))
            if any(inside := self._inside(before)):
                before, after = list(compress(before, inside)), list(compress(after, inside))
                gaps = self._between(after, before) - self._between(before, before)
                changes.append(np.abs(gaps).max())
        return float(max(changes))


def _moving(move: Callable[[complex], complex]) -> Callable[[SpectralAtom], SpectralAtom]:
    return lambda atom: evolve(atom, eigenvalue=move(atom.eigenvalue))


def _named_atoms(systems: Sequence[KnownSystem]) -> dict[str, SpectralAtom]:
    atoms = {
        f"{name}.spectrum.atoms[{index}]": atom
        for name, system in zip("abc", systems, strict=False)
        for index, atom in enumerate(system.spectrum.atoms)
    }
    name, first = next(iter(atoms.items()))
    if first.multiplicity == systems[0].dim:
        return atoms
    return atoms | {f"<{name} bent by {x}>": _axioms.bent(first, "right", x) for x in _BENDS}


CostLaw: TypeAlias = Literal[
    "finite_and_non_negative",
    "repeatable",
    "same_alone_and_in_a_batch",
    "invariant_to_eigenvector_scaling",
    "zero_on_diagonal",
    "symmetric",
    "triangle_inequality",
    "separates_eigenvalues",
    "separates_projectors",
    "separates_nilpotents",
    "reads_only_what_it_declares",
    "has_its_symmetries",
    "slopes_match_differences",
]
"""The name of a law that `check_ground_cost` tries."""

COST_LAWS: Final[tuple[CostLaw, ...]] = get_args(CostLaw)
"""The names of the laws that `check_ground_cost` tries."""


def check_ground_cost(
    cost: GroundCost,
    *,
    law: CostLaw | None = None,
    skip: Iterable[CostLaw] = (),
    report_all: bool = False,
    systems: st.SearchStrategy[Triple] | Triple | None = None,
    tolerance: float = TOLERANCE,
    examples: int | None = None,
    rng: Seed = 0,
) -> Report:
    """Search for atoms on which `cost` breaks the contract of a ground cost, or one of its `laws`.

    Parameters
    ----------
    cost
        The cost.
    law
        One of `COST_LAWS` to try alone, as in one pytest case for each. The default is all.
    skip
        Laws to leave out. The report lists them as skipped.
    report_all
        Whether to go on after a failure, and raise one error with every law that fails.
    systems
        Where the atoms come from: a strategy such as `triples(dim=3)`, or three `KnownSystem`. The
        default has dimensions 2 to 6 and every structure, real and complex. It has modes that
        decay, last or grow, λ = 0, negative multipliers and a kernel's space, and fitted values if
        the cost reads them. Atoms outside `cost.in_domain` are left out.
    tolerance
        A law may be missed by four times as much as the cost changes when the atoms move this far.
    examples
        How many examples to draw. The default follows the active Hypothesis profile: usually 100.
    rng
        The seed of the search.

    Returns
    -------
    Report
        The laws that held and those that were skipped.

    Raises
    ------
    LawViolationError
        An `AssertionError` with the law, the numbers, and code that repeats the failure.
    NotApplicableError
        If no chosen law could be tried.

    Examples
    --------
    >>> from koopspace import testing as kt
    >>> kt.check_ground_cost(ks.Martin(), examples=3).skipped["triangle_inequality"]
    'not claimed'
    """
    check_cost(cost, "cost")
    tolerance = check.positive(tolerance, "tolerance")
    cases, corners = _axioms.as_triples(systems, lambda a: cost.matrix(a.spectrum, a.spectrum))
    search: Search[Triple] = Search(
        subject=repr(cost),
        laws=COST_LAWS,
        trial=lambda triple: _CostTrial(cost, triple, tolerance),
        source=lambda name, triple: _axioms.source_lines(
            "check_ground_cost", "cost", name, triple, tolerance=tolerance
        ),
        corners=corners,
    )
    return search.run(cases, law=law, skip=skip, report_all=report_all, examples=examples, rng=rng)


def cost_expressions(
    *, leaves: st.SearchStrategy[GroundCost] | None = None, max_leaves: int = 5
) -> st.SearchStrategy[GroundCost]:
    """Sums, multiples, powers, caps, maxima and norms of `leaves`, or of the built-in costs.

    Parameters
    ----------
    leaves
        A strategy for the costs to combine.
    max_leaves
        The most of them in one expression.

    Returns
    -------
    SearchStrategy
        Of `GroundCost`.

    Examples
    --------
    >>> from hypothesis import find
    >>> from koopspace import testing as kt
    >>> from hypothesis.strategies import just
    >>> find(kt.cost_expressions(leaves=just(ks.Chordal()), max_leaves=1), lambda cost: True)
    Chordal()
    """
    scales = st.sampled_from([1.0, 0.0, 0.3, 2.5])
    if leaves is None:
        shapes = costs.Chordal, costs.ProjectorDistance, costs.Geodesic, costs.Procrustes
        leaves = st.one_of(
            st.sampled_from([shape() for shape in (*shapes, costs.Martin)]),
            st.builds(
                costs.EigenvalueDistance, real_scale=scales, imag_scale=scales, jordan=st.booleans()
            ),
        )
    check.instance(st.SearchStrategy, "st.just(Chordal())")(leaves, "leaves")
    exponents = st.sampled_from([1.0, 2.0, 0.5, 0.75, 1.25, 3.0])

    def norm(terms: list[tuple[GroundCost, float]], order: float) -> GroundCost:
        members, weights = zip(*terms, strict=True)
        return costs.WeightedNorm(members, weights=weights if any(weights) else None, order=order)

    def combined(parts: st.SearchStrategy[GroundCost]) -> st.SearchStrategy[GroundCost]:
        return st.one_of(
            st.builds(costs.Sum, st.tuples(parts, parts)),
            st.builds(costs.Scaled, parts, scales),
            st.builds(costs.Power, parts, exponents),
            st.builds(costs.Capped, parts, st.sampled_from([1.0, 0.25, 4.0])),
            st.builds(costs.Maximum, parts, parts),
            st.builds(norm, st.lists(st.tuples(parts, scales), min_size=1, max_size=3), exponents),
        )

    return st.recursive(leaves, combined, max_leaves=check.count(max_leaves, "max_leaves"))
