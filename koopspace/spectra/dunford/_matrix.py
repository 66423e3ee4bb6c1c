"""The Dunford decomposition T = Σ (νⱼ Pⱼ + Dⱼ) of a dense matrix, in generator terms."""

import math
from typing import NamedTuple

import numpy as np

from koopspace._checks import EPS, ROUNDING
from koopspace._linalg import exponential, is_diagonal, real_if_close
from koopspace._warnings import warn
from koopspace.errors import ConditioningWarning
from koopspace.spaces import Vectors
from koopspace.spectra._atoms import Atoms, block_generator
from koopspace.spectra.dunford._balancing import BalancedMatrix
from koopspace.spectra.dunford._clusters import (
    REACH,
    Cluster,
    distances,
    find_clusters,
    join_clusters,
    with_bases,
)
from koopspace.spectra.dunford._logarithms import generator_eigenvalue, of_joined, of_repeated
from koopspace.spectra.dunford._schur import (
    Eigensystem,
    SchurForm,
    eigensystem,
    sensitive_eigensystem,
)
from koopspace.typing import Array, BoolArray, ComplexArray, FloatArray

# Below this condition number κ, eigenvalues within reach of each other are merely close, and the
# error of ε κ² in projectors from `eigensystem` does not matter.
_SENSITIVE = 1e4

_SIMPLE = None, (1,)  # the nilpotent part and the Jordan blocks of a simple atom


class Embedding(NamedTuple):
    """Where a matrix acts: its eigenvectors are combinations of the vectors `right` and `left`.

    If `left_is_image`, the left combinations have been through Tᴴ once, and are taken back.
    """

    right: Vectors
    left: Vectors
    left_is_image: bool = False


def decompose(
    matrix: Array,
    embedding: Embedding,
    *,
    dt: float | None,
    precision: float = EPS,
    scale: float = 0.0,
    tolerance: float | None = None,
) -> Atoms:
    """The atoms of a finite square matrix, slowest decay first.

    A real matrix gives exact conjugates, which are adjacent with the positive frequency first.

    Parameters
    ----------
    matrix
        The operator for one step of `dt` seconds: λ = log(ν) / dt, N = log(I + D/ν) / dt, and
        multipliers that are zero within rounding carry no atom. With `dt=None`, the generator.
    embedding
        The vectors that the rows and columns of `matrix` stand for.
    precision
        The rounding unit of the data that the matrix came from.
    scale
        A norm of the full operator, if `matrix` is its compression.
    tolerance
        Also merge eigenvalues closer than this, in 1/s. N is then the trace-free remainder.
    """
    if not len(matrix):
        return Atoms.build(np.zeros(0), np.zeros(0, np.intp), embedding.right, embedding.left)
    balanced = BalancedMatrix.of(matrix, scale=scale, is_step=dt is not None, precision=precision)
    rounding = _rounding(len(matrix), precision)
    if not tolerance:
        system = eigensystem(balanced.matrix)
        # The Frobenius norm is cheap, and at most √n times the 2-norm that decides close calls.
        errors = rounding * max(balanced.floor, balanced.frobenius) * system.conditions
        if _plainly_simple(system, errors, is_step=dt is not None):
            return _assemble(balanced, system, errors, [], embedding, dt, 0.0)
    system, errors, clusters = _by_schur_form(balanced, dt, rounding, tolerance or 0.0)
    return _assemble(balanced, system, errors, clusters, embedding, dt, tolerance or 0.0)


def _plainly_simple(system: Eigensystem, errors: FloatArray, *, is_step: bool) -> bool:
    """Whether no eigenvalue is sensitive, within reach of another, or a doubtful zero."""
    if np.count_nonzero(distances(system.values) <= REACH * errors):
        return False
    overstated = len(errors) ** 0.5
    return all(
        condition < _SENSITIVE and not (is_step and error / overstated < abs(value) <= error)
        for value, condition, error in zip(
            system.values.tolist(), system.conditions.tolist(), errors.tolist(), strict=True
        )
    )


def are_plainly_simple(
    matrices: Array, values: Array, conditions: FloatArray, precision: float, *, is_step: bool
) -> BoolArray:
    """For a stack of matrices and their eigenvalues, where `decompose` is sure to change nothing.

    It then gives one atom for each value, at its principal logarithm if `is_step`.
    """
    size = values.shape[1]
    # Balancing may raise a small norm to 1, and moves the errors by less than this margin.
    entries = matrices.reshape(len(matrices), -1)
    norms = np.maximum(np.sqrt(np.vecdot(entries, entries).real), float(is_step))
    reach = 2 * REACH * _rounding(size, precision) * norms[:, None] * conditions
    neighbours = (np.abs(values[:, :, None] - values[:, None]) <= reach[:, :, None]).sum(axis=2)
    is_plain = (neighbours == 1) & (conditions < _SENSITIVE)
    if is_step:
        is_plain &= np.abs(values) > reach
    if is_step and matrices.dtype.kind == "c":  # near the branch cut
        is_plain &= (values.real > 0) | (np.abs(values.imag) > reach)
    return np.asarray(is_plain.all(axis=1))


def _rounding(size: int, precision: float) -> float:
    return max(ROUNDING, EPS * size, precision)


def _by_schur_form(
    balanced: BalancedMatrix, dt: float | None, rounding: float, tolerance: float
) -> tuple[Eigensystem, FloatArray, list[Cluster]]:
    """The eigenvectors of a matrix whose eigenvalues may be repeated or ill-conditioned.

    The errors of its simple eigenvalues follow, which are NaN for the others, and then the
    clusters that carry an atom.
    """
    norm = float(np.linalg.norm(balanced.matrix, 2))
    noise = rounding * max(balanced.floor, norm)
    schur = SchurForm.of(balanced.matrix)
    system = schur.eigensystem()
    clusters = find_clusters(schur, noise * system.conditions, noise, norm)
    values = _known_values(schur, system, clusters, noise)
    if tolerance:
        close = _generator_gaps(values * balanced.unit, dt) < tolerance
        clusters = join_clusters(schur, clusters, close, noise)
    if clusters:
        system, clusters = with_bases(schur, system, clusters)
    elif system.conditions.max() >= _SENSITIVE:
        system = sensitive_eigensystem(balanced.matrix)
    errors, unresolved = _errors(system, noise)
    for cluster in clusters:
        schur.assign(errors, cluster.members, np.nan)
        schur.assign(unresolved, cluster.members, not cluster.is_resolved)
    _warn_if_sensitive(system.conditions, unresolved)
    with_atom = [c for c in clusters if c.is_joined or dt is None or values[c.members[0]] != 0]
    return system, errors, with_atom


def _warn_if_sensitive(conditions: FloatArray, unresolved: BoolArray) -> None:
    if (sensitive := unresolved & (conditions >= _SENSITIVE)).any():
        warn(
            f"the spectrum is ill-conditioned: rounding can move {sensitive.sum()} of the "
            f"{len(conditions)} eigenvalues past their neighbours (condition numbers up to "
            f"{conditions[sensitive].max():.1e}), so their atoms are uncertain: use coordinates "
            "in which the modes are less parallel, or merge them with spectrum(tolerance=)",
            ConditioningWarning,
        )


def _errors(system: Eigensystem, noise: float) -> tuple[FloatArray, BoolArray]:
    """The error t of each eigenvalue, taken as simple, and where t reaches the next one."""
    errors, gaps = noise * system.conditions, distances(system.values)
    # A bound that reaches another non-zero eigenvalue says nothing, and must not erase an atom or
    # turn it onto the real axis.
    useful = errors < gaps.min(axis=1, where=np.abs(system.values) > noise, initial=np.inf)
    return np.where(useful, errors, noise), errors >= gaps.min(axis=1)


def _known_values(
    schur: SchurForm, system: Eigensystem, clusters: list[Cluster], noise: float
) -> ComplexArray:
    """Each eigenvalue as well as rounding lets us know it: its cluster's mean, or exactly 0."""
    values = np.where(np.abs(system.values) > _errors(system, noise)[0], system.values, 0)
    for cluster in clusters:
        is_zero = abs(cluster.mean) <= cluster.error or np.abs(cluster.values).min() <= noise
        schur.assign(values, cluster.members, 0 if is_zero else cluster.mean)
    return values


def _generator_gaps(values: ComplexArray, dt: float | None) -> FloatArray:
    """|λᵢ − λⱼ| the short way round the Nyquist frequency; infinite from a zero multiplier."""
    if dt is None:
        return distances(values)
    logs = np.log(np.where(values == 0, 1, values))
    gaps = np.minimum(distances(logs), np.abs(logs[:, None] - logs + 2j * np.pi))
    return np.where((values == 0)[:, None] | (values == 0), np.inf, gaps / dt)


def _assemble(
    balanced: BalancedMatrix,
    system: Eigensystem,
    errors: FloatArray,
    clusters: list[Cluster],
    embedding: Embedding,
    dt: float | None,
    tolerance: float,
) -> Atoms:
    """The atoms in order. Of two conjugates only the upper is computed, and the lower is a copy."""
    # Each of these is keyed by an atom's first column in `system`. Simple atoms need only two.
    eigenvalues: dict[int, complex] = {}
    is_paired: dict[int, bool] = {}
    members: dict[int, list[int]] = {}
    jordan_parts: dict[int, tuple[Array | None, tuple[int, ...]]] = {}
    for first, (value, error) in enumerate(
        zip(system.values.tolist(), errors.tolist(), strict=True)
    ):
        is_copy = balanced.is_real and value.imag < 0
        is_zero = dt is not None and abs(value) <= error
        if not (is_copy or is_zero or math.isnan(error)):
            eigenvalues[first] = generator_eigenvalue(value, error, balanced, dt)
            is_paired[first] = balanced.is_real and value.imag > 0
    for cluster in clusters:
        first = int(cluster.members[0])
        eigenvalues[first], nilpotent, blocks = (
            of_joined(cluster, balanced, dt, tolerance)
            if cluster.is_joined
            else of_repeated(cluster, balanced, dt)
        )
        members[first], jordan_parts[first] = cluster.members.tolist(), (nilpotent, blocks)
        is_paired[first] = balanced.is_real and not cluster.is_real

    values: list[complex] = []
    jordan_blocks: list[tuple[int, ...]] = []
    nilpotents: dict[int, Array] = {}
    columns: list[int] = []
    conjugated: list[bool] = []
    for first, value in sorted(eigenvalues.items(), key=_slowest_first):
        own, (nilpotent, blocks) = members.get(first, [first]), jordan_parts.get(first, _SIMPLE)
        for is_copy in (False, True) if is_paired[first] else (False,):
            if nilpotent is not None:
                nilpotents[len(values)] = nilpotent.conj() if is_copy else nilpotent
            values.append(value.conjugate() if is_copy else value)
            jordan_blocks.append(blocks)
            columns += own
            conjugated += [is_copy] * len(own)

    rates, sizes = np.array(values, complex), np.array(list(map(sum, jordan_blocks)), np.intp)
    right, left = _eigenvectors(balanced, system, columns, conjugated)
    if embedding.left_is_image and dt is not None:
        # On an atom T F = F B, so Tᴴ has multiplied its left vectors by Bᴴ.
        step_back = real_if_close(exponential(block_generator(rates, sizes, nilpotents), -dt))
        left = left @ step_back.conj().T
    vectors = _combine(embedding.right, right), _combine(embedding.left, left)
    return Atoms.build(rates, sizes, *vectors, nilpotents, jordan_blocks)


def _slowest_first(entry: tuple[int, complex]) -> tuple[float, float, float]:
    return -entry[1].real, abs(entry[1].imag), -entry[1].imag


def _eigenvectors(
    balanced: BalancedMatrix, system: Eigensystem, columns: list[int], conjugated: list[bool]
) -> tuple[Array, Array]:
    """These right and left `columns`, some `conjugated`, for the matrix before it was balanced."""
    index, flipped = np.array(columns, dtype=np.intp), np.array(conjugated, dtype=bool)
    right, left = system.right[:, index], system.left[:, index]
    if any(conjugated):
        np.conjugate(right, out=right, where=flipped)
        np.conjugate(left, out=left, where=flipped)
    elif balanced.is_real:
        right, left = right.real.copy(), left.real.copy()
    return balanced.restore(right, left)


def _combine(vectors: Vectors, matrix: Array) -> Vectors:
    """`vectors @ matrix`, without a cubic product for the basis vectors of a dense operator."""
    if vectors.array.shape == (len(matrix),) * 2 and is_diagonal(vectors.array):
        return vectors.with_array(vectors.array.diagonal()[:, None] * matrix)
    return vectors @ matrix
