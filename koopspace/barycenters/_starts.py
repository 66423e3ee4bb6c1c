"""From a system's atoms to the start of a descent, at the system's own rank or another."""

from collections.abc import Hashable
from typing import final

import numpy as np
from attrs import frozen

from koopspace._checks import EPS
from koopspace._linalg import real_basis
from koopspace.gradients._modes import Modes, kernel_steps
from koopspace.spaces import Vectors
from koopspace.spectra import Atoms
from koopspace.spectra._eigenvectors import rounding_radius
from koopspace.typing import Array, BoolArray


@final
@frozen(eq=False)
class _Part:
    """One atom in plain arrays, which if `is_pair` also stands for its conjugate."""

    eigenvalue: complex
    right: Array
    left: Array
    core: Array
    jordan_blocks: tuple[int, ...]
    is_pair: bool = False

    @property
    def rank(self) -> int:
        return len(self.core) * (1 + self.is_pair)

    def in_basis(self, basis: Array) -> "_Part":
        """The same atom on other orthonormal right vectors."""
        change = basis.conj().T @ self.right
        left, core = self.left @ change.conj().T, change @ self.core @ change.conj().T
        if basis.dtype.kind == "f":
            left, core = left.real, core.real
        return _Part(self.eigenvalue, basis, left, core, self.jordan_blocks, self.is_pair)

    def members(self) -> "list[_Part]":
        if not self.is_pair:
            return [self]
        arrays = self.right.conj(), self.left.conj(), self.core.conj()
        return [self, _Part(self.eigenvalue.conjugate(), *arrays, self.jordan_blocks, True)]


def is_paired(table: Atoms) -> BoolArray:
    """Which atoms of a real system come in conjugate pairs. The others have real projectors."""
    values = table.eigenvalues
    radius = rounding_radius(values, EPS)[:, None]
    mirrored = np.abs(values[:, None] - values.conj()) <= radius
    return np.asarray(mirrored.any(axis=1) & ~mirrored.diagonal())


def structure(table: Atoms, *, real: bool) -> Hashable:
    """What no descent can change: the Jordan blocks, and if `real` the kind of each atom."""
    kinds = np.zeros(len(table))
    if real:
        kinds = np.where(is_paired(table), np.inf, table.eigenvalues.imag.astype(np.float32))
    return tuple(sorted(zip(table.jordan_blocks, kinds.tolist(), strict=True)))


def start_at(table: Atoms, others: Atoms, *, real: bool, rank: int | None) -> Modes:
    """The operator with these atoms, or its slowest that fit in `rank`, filled up from `others`."""
    atoms = _parts(table, real=real)
    if rank is not None:
        kept: list[_Part] = []
        for atom in sorted(atoms, key=lambda atom: -atom.eigenvalue.real):
            if _rank(kept) + atom.rank <= rank:
                kept.append(atom)
        while _rank(kept) < rank:
            kept.append(_new_part(kept, others, real=real, room=rank - _rank(kept)))
        atoms = kept
    members = [member for atom in atoms for member in atom.members()]
    space = table.directions.right.space
    start = Atoms.build(
        np.array([member.eigenvalue for member in members]),
        np.array([len(member.core) for member in members]),
        Vectors(space, np.hstack([member.right for member in members]).astype(complex)),
        Vectors(space, np.hstack([member.left for member in members]).astype(complex)),
        {atom: member.core for atom, member in enumerate(members) if member.jordan_blocks[0] > 1},
        [member.jordan_blocks for member in members],
    )
    offsets = [offset for atom in atoms for offset in ((1, -1) if atom.is_pair else (0,))]
    modes = Modes.of(start, np.arange(len(members)) + offsets if real else None)
    return modes.moved(np.zeros_like(modes.array))


def _rank(atoms: list[_Part]) -> int:
    return sum(atom.rank for atom in atoms)


def _parts(table: Atoms, *, real: bool) -> list[_Part]:
    paired = is_paired(table) & real
    right, left, cores, atoms = table.directions.right.array, table.left.array, table.nilpotents, []
    for index, (value, blocks) in enumerate(
        zip(table.eigenvalues, table.jordan_blocks, strict=True)
    ):
        if paired[index] and value.imag < 0:
            continue
        span, size = table.directions.span(index), sum(blocks)
        core = cores.get(index, np.zeros((size, size)))
        atom = _Part(complex(value), right[:, span], left[:, span], core, blocks, paired[index])
        if real and not atom.is_pair:
            atom = atom.in_basis(real_basis(atom.right)[0])
        if blocks[0] > 1:
            atom = atom.in_basis(atom.right @ _staircase_basis(atom.core, blocks))
        atoms.append(atom)
    return atoms


def _staircase_basis(core: Array, blocks: tuple[int, ...]) -> Array:
    """An orthonormal basis that starts with the kernel of `core`, then of its square, and so on."""
    basis, done = np.eye(len(core), dtype=core.dtype), 0
    for step in kernel_steps(blocks)[:-1]:
        rest = basis[:, done:]
        basis[:, done:] = rest @ np.linalg.svd(rest.conj().T @ core @ rest)[2][::-1].conj().T
        done += step
    return basis


def _new_part(atoms: list[_Part], others: Atoms, *, real: bool, room: int) -> _Part:
    """A simple atom or pair, biorthogonal to `atoms`, near the mode that they cover least."""
    members, wanted = [m for atom in atoms for m in atom.members()], others.directions.right.array
    right, left = (
        np.hstack([wanted[:, :0], *arrays])
        for arrays in ([m.right for m in members], [m.left for m in members])
    )
    outside = wanted - right @ (left.conj().T @ wanted)
    lengths = np.linalg.norm(outside, axis=0)
    column = int(lengths.round(6).argmax()) if lengths.max() > 1e-6 else len(members) % len(lengths)
    value = complex(np.repeat(others.eigenvalues, others.directions.ranks)[column])
    is_pair = real and room > 1 and value.imag != 0
    # A little of any direction keeps the new vectors independent when the inputs offer none.
    spare = np.random.default_rng(len(members)).normal(size=(len(wanted), 2)) @ [1e-3, 1e-3j]
    vector: Array = (outside[:, column] + spare)[:, None]
    if real and not is_pair:
        vector, value = real_basis(vector)[0], complex(value.real)
    vector = vector - right @ (left.conj().T @ vector)
    duals = (
        np.linalg.pinv(np.hstack([vector, vector.conj()]) if is_pair else vector).conj().T[:, :1]
    )
    duals = duals - left @ (right.conj().T @ duals)
    return _Part(value, vector, duals, np.zeros((1, 1)), (1,), is_pair)
