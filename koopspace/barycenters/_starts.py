"""From a system's atoms to the start of a descent, at the system's own rank or another."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TypeAlias, final

import numpy as np
from attrs import evolve, frozen

from koopspace._linalg import real_basis
from koopspace.barycenters._inputs import Inputs
from koopspace.barycenters._weights import mean_masses, own_masses
from koopspace.gradients import Modes, Problem, kernel_steps, split_unknowns
from koopspace.metrics import System
from koopspace.spectra import NO_COLUMNS, Atoms, SpectralAtom, SpectralMeasure
from koopspace.typing import Array

_Group: TypeAlias = tuple[SpectralAtom, ...]
"""One atom, or the two conjugates of a real system, which are kept or dropped together."""


@final
@frozen(eq=False)
class Starts:
    """The systems that a descent can start from: the active inputs, and then any `init`.

    Attributes
    ----------
    inputs, rank
        As given to `barycenter`.
    origins, tables
        Those systems, and their atoms in the problem's span.
    """

    inputs: Inputs
    origins: Sequence[System]
    tables: Sequence[Atoms]
    rank: int | None

    @property
    def has_init(self) -> bool:
        """Whether the last system is an `init`."""
        return len(self.origins) > len(self.inputs.active)

    @property
    def structures(self) -> list[Hashable]:
        """The `structure` of each input."""
        tables = self.tables[: len(self.inputs.active)]
        return [structure(table, real=self.inputs.is_real) for table in tables]

    def at(self, problem: Problem, origin: int) -> list[tuple[Problem, Modes, int]]:
        """The starts at one system: under the inputs' mean weights, and its own if those differ."""
        system, table = self.origins[origin], self.tables[origin]
        problem, modes = start_at(system, table, self.inputs, problem, rank=self.rank)
        own, mean = problem.masses, mean_masses(problem, modes, self._unweighted)
        starts = [(problem, modes, origin)]
        if mean is not None and (own is None or not np.allclose(mean, own, rtol=1e-12, atol=0)):
            starts.insert(0, (evolve(problem, masses=mean), modes, origin))
        return starts

    @cached_property
    def _unweighted(self) -> list[SpectralMeasure]:
        inputs = self.inputs
        return [inputs.unweighted.measure(inputs.systems[index]) for index in inputs.active]


def structure(table: Atoms, *, real: bool) -> Hashable:
    """What no descent can change: the Jordan blocks, and if `real` the kind of each atom."""
    kinds = np.zeros(len(table))
    if real:
        kinds = np.where(table.is_paired, np.inf, table.eigenvalues.imag.astype(np.float32))
    return tuple(sorted(zip(table.jordan_blocks, kinds.tolist(), strict=True)))


def start_at(
    system: System, table: Atoms, inputs: Inputs, problem: Problem, *, rank: int | None = None
) -> tuple[Problem, Modes]:
    """`problem` with the step and masses of a mean that starts at `system`, and its modes there.

    `table` has the system's atoms in the problem's span.
    """
    modes = _modes_of(table, problem, real=inputs.is_real, rank=rank)
    step = inputs.step_for(modes.lone_eigenvalues, system)
    masses = own_masses(modes, inputs.unweighted.measure(system))
    if step != problem.dt or masses is not None:  # a copy loses what the problem has cached
        problem = evolve(problem, dt=step, masses=masses)
    return problem, modes


def _modes_of(table: Atoms, problem: Problem, *, real: bool, rank: int | None) -> Modes:
    """The operator with these atoms, or its slowest that fit in `rank`, filled up from the inputs.

    If the problem's span confines the modes, they are projected into it.
    """
    free_dim, others = problem.span.free_dim, problem.fixed
    if free_dim is not None:
        inside = (np.arange(problem.span.dim) < free_dim)[:, None]
        sides = table.directions.right, table.directions.left
        table = table.with_directions(*(side.with_array(inside * side.array) for side in sides))
    groups = _groups(table, real=real)
    if rank is not None:
        kept: list[_Group] = []
        for group in sorted(groups, key=lambda group: group[0].decay_rate):
            if _rank([*kept, group]) <= rank:
                kept.append(group)
        while _rank(kept) < rank:
            kept.append(_new_group(kept, others, real=real, room=rank - _rank(kept)))
        groups = kept
    start = Atoms.from_members([atom for group in groups for atom in group])
    offsets = [offset for group in groups for offset in ((1, -1) if len(group) == 2 else (0,))]
    modes = Modes.of(start, np.arange(len(start)) + offsets if real else None)
    modes = Modes(evolve(modes.layout, free_dim=free_dim), modes.array.copy())
    if free_dim is not None:  # a mode that was filled in reaches outside
        for vectors in split_unknowns(modes.array)[:2]:
            vectors[free_dim:] = 0
    return modes.moved(np.zeros_like(modes.array))


def _rank(groups: Sequence[_Group]) -> int:
    return sum(atom.multiplicity for group in groups for atom in group)


def _groups(table: Atoms, *, real: bool) -> list[_Group]:
    """The atoms on the bases that `Modes` needs. What described their own system is dropped."""
    groups: list[_Group] = []
    members = evolve(table, columns=NO_COLUMNS).members
    for atom, is_paired in zip(members, table.is_paired & real, strict=True):
        if is_paired and atom.frequency < 0:
            continue
        if real and not is_paired:
            atom = _on_basis(atom, real_basis(atom.right.array)[0])
        if atom.jordan_blocks[0] > 1:
            staircase = _staircase_basis(atom.nilpotent_core, atom.jordan_blocks)
            atom = _on_basis(atom, atom.right.array @ staircase)
        groups.append((atom, atom.conjugate()) if is_paired else (atom,))
    return groups


def _on_basis(atom: SpectralAtom, basis: Array) -> SpectralAtom:
    """The same atom on other orthonormal right vectors. With real ones it is made real."""
    change = basis.conj().T @ atom.right.array
    left, core = atom.left.array @ change.conj().T, change @ atom.nilpotent_core @ change.conj().T
    if basis.dtype.kind == "f":
        left, core = left.real, core.real
    vectors = atom.right.with_array
    return evolve(atom, right=vectors(basis), left=vectors(left), nilpotent_core=core)


def _staircase_basis(core: Array, blocks: tuple[int, ...]) -> Array:
    """An orthonormal basis that starts with the kernel of `core`, then of its square, and so on."""
    basis, done = np.eye(len(core), dtype=core.dtype), 0
    for step in kernel_steps(blocks)[:-1]:
        rest = basis[:, done:]
        basis[:, done:] = rest @ np.linalg.svd(rest.conj().T @ core @ rest)[2][::-1].conj().T
        done += step
    return basis


def _new_group(groups: Sequence[_Group], others: Atoms, *, real: bool, room: int) -> _Group:
    """A simple atom or pair, biorthogonal to `groups`, near the mode that they cover least."""
    members, wanted = [atom for group in groups for atom in group], others.right.array
    right = np.hstack([wanted[:, :0], *(atom.right.array for atom in members)])
    left = np.hstack([wanted[:, :0], *(atom.left.array for atom in members)])
    outside = wanted - right @ (left.conj().T @ wanted)
    lengths = np.linalg.norm(outside, axis=0)
    column = int(lengths.round(6).argmax()) if lengths.max() > 1e-6 else len(members) % len(lengths)
    value = complex(np.repeat(others.eigenvalues, others.multiplicities)[column])
    is_paired = real and room > 1 and value.imag != 0
    # A little of any direction keeps the new vectors independent when the inputs offer none.
    spare = np.random.default_rng(len(members)).normal(size=(len(wanted), 2)) @ [1e-3, 1e-3j]
    vector: Array = (outside[:, column] + spare)[:, None]
    if real and not is_paired:
        vector, value = real_basis(vector)[0], complex(value.real)
    vector = vector - right @ (left.conj().T @ vector)
    dual = np.linalg.pinv(np.hstack([vector, vector.conj()]) if is_paired else vector)[:1].conj().T
    dual = dual - left @ (right.conj().T @ dual)
    vectors = others.right.with_array
    atom = SpectralAtom.from_vectors(value, right=vectors(vector), left=vectors(dual))
    return (atom, atom.conjugate()) if is_paired else (atom,)
