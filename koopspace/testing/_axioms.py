"""What the checks of costs and metrics share: the axioms on a table of values, and test atoms."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import final

import attrs
import numpy as np
from attrs import frozen
from hypothesis import strategies as st

from koopspace import _checks as check
from koopspace.costs import GroundCost, Law
from koopspace.errors import InvalidValueError
from koopspace.spectra import AtomArray, SpectralAtom, SpectralMeasure
from koopspace.testing._report import only_if, require
from koopspace.testing._runner import call
from koopspace.testing._strategies import Triple, triples
from koopspace.testing._systems import KnownSystem, Mode, check_system, conditioned, gaussian
from koopspace.typing import BoolArray, FloatArray

TOLERANCE = 1e-6
"""By default, a law may be missed by as much as moving the systems this far would explain."""

_ROUNDING = 1e-13
# Inner products through a Gram matrix resolve angles to the root of the rounding unit.
_KERNEL_RESOLUTION = 1e-7

_CORNERS = (
    (Mode(-0.25 + 1j), Mode(-1)),
    (Mode(2j), Mode(0)),
    (Mode(0.25 + 1j), Mode(0.75)),
    (Mode(-1, negative=True), Mode(-0.25 + 4j)),
)


@final
@frozen(eq=False)
class Distances:
    """The values of a cost or a metric between all pairs of some named things.

    Attributes
    ----------
    symbol
        What a message calls the function.
    sensitivity
        Computes how much the values change when the things move by the check's tolerance. No fixed
        bound could serve both `cost ** 0.25`, which turns 1e-16 into 1e-4, and `1e-9 * cost`.
    """

    symbol: str
    names: Sequence[str]
    values: FloatArray
    sensitivity: Callable[[], float]

    def finite_and_non_negative(self) -> None:
        """Every value is a finite number, and at least 0."""
        good = np.isfinite(self.values) & (self.values >= 0)
        require(good.all(), self.entry(*np.unravel_index(good.argmin(), good.shape)))

    def zero_on_diagonal(self) -> None:
        """d(x, x) = 0."""
        i = self.values.diagonal().argmax()
        self._allow(self.values[i, i], self.entry(i, i))

    def symmetric(self) -> None:
        """d(x, y) = d(y, x)."""
        gaps = self.values - self.values.T
        i, j = np.unravel_index(gaps.argmax(), gaps.shape)
        self._allow(gaps[i, j], f"{self.entry(i, j)}, but {self.entry(j, i)}")

    def triangle_inequality(self) -> None:
        """d(x, z) ≤ d(x, y) + d(y, z), in every order."""
        excess = self.values[:, None, :] - self.values[:, :, None] - self.values[None, :, :]
        i, j, k = np.unravel_index(excess.argmax(), excess.shape)
        detour = f"{self.entry(i, j)} and {self.entry(j, k)}"
        self._allow(excess[i, j, k], f"{self.entry(i, k)} is more than the sum of {detour}")

    def same(self, others: FloatArray, circumstance: str) -> None:
        """`others`, found under `circumstance`, are the same values."""
        gaps = np.abs(others - self.values)
        i, j = np.unravel_index(gaps.argmax(), gaps.shape)  # argmax finds a NaN first
        self._allow(gaps[i, j], f"{self.entry(i, j)}, but it is {others[i, j]:.9g} {circumstance}")

    def repeated_by(self, again: FloatArray) -> None:
        """A second evaluation gives the same values. Otherwise its noise would excuse anything."""
        attrs.evolve(self, sensitivity=lambda: 0.0).same(again, "the second time")

    def entry(self, row: int | np.intp, column: int | np.intp) -> str:
        """One value, as an equation."""
        arguments = f"{self.names[int(row)]}, {self.names[int(column)]}"
        return f"{self.symbol}({arguments}) = {self.values[row, column]:.9g}"

    @cached_property
    def _slack(self) -> float:
        return 4 * self.sensitivity()

    def _allow(self, gap: float, evidence: str) -> None:
        scale = self.values.max()
        if gap <= _ROUNDING * scale:
            return
        require(gap <= self._slack, f"{evidence}: off by {gap:.3g}, with {self._slack:.3g} allowed")
        only_if(gap <= max(scale, 1) / 100, "rounding alone changes the values too much to tell")


def claimed(law: Law, claims: Law) -> None:
    """Leave a law untried unless it is among the claims."""
    only_if(law in claims, "not claimed")


def in_domain(cost: GroundCost, measure: SpectralMeasure) -> BoolArray:
    """Which atoms of `measure` the cost is meant for."""
    atoms = AtomArray.of((measure.table,), np.arange(len(measure)))
    return np.broadcast_to(cost.in_domain(atoms), len(measure))


def resolution(tolerance: float, systems: Triple) -> float:
    """`tolerance`, or the least that the space of `systems` can resolve."""
    return max(tolerance, _KERNEL_RESOLUTION * systems[0].kernel)


def as_triples(
    systems: st.SearchStrategy[Triple] | Triple | None, use: Callable[[KnownSystem], object]
) -> tuple[st.SearchStrategy[Triple] | Triple, list[Triple]]:
    """The argument `systems` of a check, and the examples to try first.

    The default atoms carry fitted values if `use`, which applies the subject, needs them.
    """
    if isinstance(systems, st.SearchStrategy):
        return systems.map(_triple), []
    if systems is not None:
        return _triple(systems), []
    plain = KnownSystem((Mode(-0.25 + 1j),), dim=6, dt=0.1, basis=1)
    fitted = False
    try:
        use(plain)
    except Exception:  # if fitted values do not cure it, the search reports it
        fitted = True
    drawn = partial(triples, dim=st.integers(2, 6), fitted=fitted)
    cases = st.one_of(
        drawn(),
        drawn(stable=False),
        drawn(stable=False, negative=True),
        drawn(stable=False, kernel=True),
    )
    ordinary = attrs.evolve(plain, dim=3, fitted=fitted)
    firsts = [attrs.evolve(ordinary, modes=modes) for modes in _CORNERS]
    firsts.append(attrs.evolve(ordinary, kernel=True))
    return cases, [
        (a, a.moved(turn=0.25, frequency=0.5), a.moved(turn=0.5, decay=0.5)) for a in firsts
    ]


def _triple(value: object) -> Triple:
    if not isinstance(value, tuple | list) or len(value) != 3:
        raise InvalidValueError(
            "systems must be three KnownSystem, or a strategy such as triples(); "
            f"got {check.describe(value)}"
        )
    for index, system in enumerate(value):
        check_system(system, f"systems[{index}]")
        system.operator.space.require_same(value[0].operator.space, "systems")
    return value[0], value[1], value[2]


def source_lines(
    function: str, subject: str, law: str, systems: Triple, *, tolerance: float, **options: object
) -> list[str]:
    """The lines that repeat `law` on `systems`."""
    return [
        f"from koopspace.testing import KnownSystem, Mode, {function}",
        *(f"{name} = {system!r}" for name, system in zip("abc", systems, strict=True)),
        call(
            function,
            subject,
            law=repr(law),
            systems="(a, b, c)",
            tolerance=None if tolerance == TOLERANCE else tolerance,
            **options,
        ),
    ]


def probe(system: KnownSystem) -> KnownSystem:
    """One simple mode, which shows how a cost responds to moves that `system` may not feel.

    A projector that fills the space cannot turn, and a frequency of zero cannot be scaled.
    """
    first = system.modes[0].eigenvalue
    mode = Mode(complex(first.real, first.imag or 0.25 / max(1, system.dt)))
    return attrs.evolve(
        system, modes=(mode,), dim=max(2, system.dim), real=False, condition=1, turn=0
    )


def probes(systems: Sequence[KnownSystem]) -> list[KnownSystem]:
    """A `probe` of each system, all of one shape: under a root, a cost is most sensitive there."""
    return [attrs.evolve(probe(system), basis=systems[0].basis) for system in systems]


def rescaled(atom: SpectralAtom, seed: int) -> SpectralAtom:
    """The same atom from other eigenvectors: other lengths, phases and bases of both subspaces."""
    right, left = (conditioned(atom.multiplicity, 3, seed=2 * seed + i, real=False) for i in (1, 2))
    same = SpectralAtom.from_vectors(
        atom.eigenvalue,
        right=atom.right @ (right * 10.0 ** (seed % 5 - 2)),
        left=atom.left @ (left * 7),
        nilpotent=np.linalg.solve(right, atom.nilpotent_core @ right),
    )
    return attrs.evolve(same, columns=atom.columns, dt=atom.dt)


def bent(atom: SpectralAtom, side: str, amount: float) -> SpectralAtom:
    """The atom with one "right" or "left" vector moved, and no Jordan part.

    Its projector moves along a geodesic, where the triangle inequality is tightest.
    """
    moving, fixed = (atom.right, atom.left) if side == "right" else (atom.left, atom.right)
    start = moving.with_array(gaussian(np.random.default_rng(0), len(moving.array), 1, real=True))
    direction = start.with_array(start.array - moving.array @ fixed.inner(start))
    step = amount * moving.norms()[0] / direction.norms()[0] * direction.array
    moved = moving.with_array(moving.array + step * np.eye(1, atom.multiplicity))
    right, left = (moved, fixed) if side == "right" else (fixed, moved)
    turned = SpectralAtom.from_vectors(atom.eigenvalue, right=right, left=left)
    return attrs.evolve(turned, columns=atom.columns, dt=atom.dt)


def lookalikes(system: KnownSystem, law: Law) -> dict[str, tuple[SpectralAtom, SpectralAtom]]:
    """Pairs of atoms that differ only in what `law` separates, each under a description."""
    # At the Nyquist frequency, the conjugate eigenvalue would be the same mode.
    atom = (probe(system) if system.modes[0].negative else system).spectrum.atoms[0]
    if law is Law.SEPARATES_EIGENVALUES:
        value, step = atom.eigenvalue, min(0.25, 0.25 / system.dt)
        others = [value - step, value + step * 1j] + [value.conjugate()] * bool(value.imag)
        return {
            f"have the eigenvalues {value:g} and {other:g} and are otherwise equal": (
                atom,
                attrs.evolve(atom, eigenvalue=other),
            )
            for other in others
        }
    if system.dim == 1:
        return {}
    if law is Law.SEPARATES_PROJECTORS:
        simple = probe(system).spectrum.atoms[0]
        atom = atom if atom.multiplicity < system.dim else simple
        plain = _with_core(atom, np.zeros_like(atom.nilpotent_core.real))
        return {
            f"differ only in a {side} eigenvector": (plain, bent(plain, side, 0.5))
            for side in ("right", "left")
        }
    block = attrs.evolve(system, modes=(Mode(atom.eigenvalue.real, blocks=(2,)),))
    atom, shift = block.spectrum.atoms[0], np.eye(2, k=1)
    return {
        f"differ only in the Jordan part, {shift.tolist()} against {core.tolist()}": (
            _with_core(atom, shift),
            _with_core(atom, core),
        )
        for core in (0 * shift, 2 * shift, shift.T)
    }


def _with_core(atom: SpectralAtom, core: FloatArray) -> SpectralAtom:
    blocks = (len(core),) if core.any() else (1,) * len(core)
    return attrs.evolve(atom, nilpotent_core=core, jordan_blocks=blocks)
