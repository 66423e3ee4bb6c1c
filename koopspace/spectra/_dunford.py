"""The Dunford decomposition T = Σ (νⱼ Pⱼ + Dⱼ) of a dense matrix, in generator terms."""

from typing import final

import numpy as np
from attrs import frozen

from koopspace._checks import EPS
from koopspace._warnings import warn
from koopspace.errors import ConditioningWarning
from koopspace.spectra._clusters import (
    REACH,
    Cluster,
    distances,
    find_clusters,
    join_clusters,
    with_bases,
)
from koopspace.spectra._jordan import jordan_blocks
from koopspace.spectra._parts import Part, exact_part, generator_eigenvalue, joined_part
from koopspace.spectra._scaling import Scaled
from koopspace.spectra._schur import Eigenpairs, SchurForm, eigenpairs, sensitive_eigenpairs
from koopspace.typing import Array, BoolArray, ComplexArray, FloatArray, IntArray

__all__ = ["Decomposition", "decompose", "jordan_blocks"]

# Below this condition number κ, eigenvalues within reach of each other are merely close, and the
# error of ε κ² in projectors from `eigenpairs` does not matter.
_SENSITIVE = 1e4


@final
@frozen(eq=False)
class Decomposition:
    """The atoms of an (n, n) matrix, slowest decay first.

    Conjugate partners are adjacent, with the positive frequency first.

    Attributes
    ----------
    eigenvalues, multiplicities : (k,) arrays
        Each atom's generator eigenvalue λ in 1/s, and m = rank P.
    right, left : (n, Σm) arrays
        Columns grouped by atom, with leftᴴ right = I, so that Pⱼ = rightⱼ leftⱼᴴ.
    nilpotents : dict
        The (m, m) matrix nⱼ with Nⱼ = rightⱼ nⱼ leftⱼᴴ, in 1/s, for each atom j whose N is not 0.
    jordan_blocks : tuple
        Each atom's block sizes, largest first.
    """

    eigenvalues: ComplexArray
    multiplicities: IntArray
    right: Array
    left: Array
    nilpotents: dict[int, Array]
    jordan_blocks: tuple[tuple[int, ...], ...]


def decompose(
    matrix: Array,
    *,
    dt: float | None,
    precision: float = EPS,
    scale: float = 0.0,
    tolerance: float | None = None,
) -> Decomposition:
    """Split a finite square matrix into atoms. A real one gives exactly conjugate partners.

    Parameters
    ----------
    matrix : (n, n) array
        The operator for one step of `dt` seconds: λ = log(ν) / dt, N = log(I + D/ν) / dt, and
        multipliers that are zero within rounding carry no atom. With `dt=None`, the generator.
    precision : float
        The rounding unit of the data that the matrix came from.
    scale : float
        A norm of the full operator, if `matrix` is its compression.
    tolerance : float, optional
        Also merge eigenvalues closer than this, in 1/s. N is then the trace-free remainder.
    """
    if not len(matrix):
        return Decomposition(np.zeros(0, complex), np.zeros(0, np.intp), matrix, matrix, {}, ())
    scaled = Scaled.of(matrix, scale=scale, is_step=dt is not None, precision=precision)
    rounding = max(EPS * max(30, len(matrix)), precision)
    if not tolerance:
        pairs = eigenpairs(scaled.matrix)
        # The Frobenius norm is cheap, and at most √n times the 2-norm that decides close calls.
        errors = rounding * max(scaled.floor, scaled.frobenius) * pairs.conditions
        if _plainly_simple(pairs, errors, is_step=dt is not None):
            return _assemble(_simple_parts(pairs.values, errors, scaled, dt), pairs, scaled)
    return _by_schur_form(scaled, dt, rounding, tolerance or 0.0)


def _plainly_simple(pairs: Eigenpairs, errors: FloatArray, *, is_step: bool) -> bool:
    """Whether no eigenvalue is sensitive, within reach of another, or a doubtful zero."""
    if np.count_nonzero(distances(pairs.values) <= REACH * errors):
        return False
    overstated = len(errors) ** 0.5
    return all(
        condition < _SENSITIVE and not (is_step and error / overstated < abs(value) <= error)
        for value, condition, error in zip(
            pairs.values.tolist(), pairs.conditions.tolist(), errors.tolist(), strict=True
        )
    )


def _by_schur_form(
    scaled: Scaled, dt: float | None, rounding: float, tolerance: float
) -> Decomposition:
    """The decomposition of a matrix whose eigenvalues may be repeated or ill-conditioned."""
    norm = float(np.linalg.norm(scaled.matrix, 2))
    noise = rounding * max(scaled.floor, norm)
    schur = SchurForm.of(scaled.matrix)
    pairs = schur.eigenpairs()
    clusters = find_clusters(schur, noise * pairs.conditions, noise, norm)
    values = _known_values(schur, pairs, clusters, noise)
    if tolerance:
        close = _generator_gaps(values * scaled.unit, dt) < tolerance
        clusters = join_clusters(schur, clusters, close, noise)
    if clusters:
        pairs, clusters = with_bases(schur, pairs, clusters)
    elif pairs.conditions.max() >= _SENSITIVE:
        pairs = sensitive_eigenpairs(scaled.matrix)
    errors, unresolved = _errors(pairs, noise)
    simple = np.ones(len(values), dtype=bool)
    for cluster in clusters:
        schur.assign(simple, cluster.members, False)
        schur.assign(unresolved, cluster.members, not cluster.is_resolved)
    _warn_if_sensitive(pairs.conditions, unresolved)
    parts = [p for p in _simple_parts(pairs.values, errors, scaled, dt) if simple[p.columns[0]]]
    for cluster in clusters:
        if cluster.is_joined:
            parts.append(joined_part(cluster, scaled, dt, tolerance))
        elif dt is None or values[cluster.members[0]] != 0:
            parts.append(exact_part(cluster, scaled, dt))
    return _assemble(parts, pairs, scaled)


def _warn_if_sensitive(conditions: FloatArray, unresolved: BoolArray) -> None:
    if (sensitive := unresolved & (conditions >= _SENSITIVE)).any():
        warn(
            f"the spectrum is ill-conditioned: rounding can move {sensitive.sum()} of the "
            f"{len(conditions)} eigenvalues past their neighbours (condition numbers up to "
            f"{conditions[sensitive].max():.1e}), so their atoms are uncertain: use coordinates "
            "in which the modes are less parallel, or merge them with spectrum(tolerance=)",
            ConditioningWarning,
        )


def _errors(pairs: Eigenpairs, noise: float) -> tuple[FloatArray, BoolArray]:
    """The error t of each eigenvalue, taken as simple, and where t reaches the next one."""
    errors, gaps = noise * pairs.conditions, distances(pairs.values)
    # A bound that reaches another non-zero eigenvalue says nothing, and must not erase an atom or
    # turn it onto the real axis.
    useful = errors < gaps.min(axis=1, where=np.abs(pairs.values) > noise, initial=np.inf)
    return np.where(useful, errors, noise), errors >= gaps.min(axis=1)


def _known_values(
    schur: SchurForm, pairs: Eigenpairs, clusters: list[Cluster], noise: float
) -> ComplexArray:
    """Each eigenvalue as well as rounding lets us know it: its cluster's mean, or exactly 0."""
    values = np.where(np.abs(pairs.values) > _errors(pairs, noise)[0], pairs.values, 0)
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


def _simple_parts(
    values: ComplexArray, errors: FloatArray, scaled: Scaled, dt: float | None
) -> list[Part]:
    """An atom for each eigenvalue but the zero multipliers; of two conjugates, for the upper."""
    real = scaled.is_real
    return [
        Part(generator_eigenvalue(value, error, scaled, dt), real and value.imag > 0, [column])
        for column, (value, error) in enumerate(zip(values.tolist(), errors.tolist(), strict=True))
        if (value.imag >= 0 or not real) and (dt is None or abs(value) > error)
    ]


def _assemble(parts: list[Part], pairs: Eigenpairs, scaled: Scaled) -> Decomposition:
    """Put the atoms in order, each paired one followed by a conjugated copy."""
    parts.sort(key=lambda p: (-p.eigenvalue.real, abs(p.eigenvalue.imag), -p.eigenvalue.imag))
    eigenvalues: list[complex] = []
    jordan: list[tuple[int, ...]] = []
    nilpotents: dict[int, Array] = {}
    columns: list[int] = []
    conjugated: list[bool] = []
    for eigenvalue, paired, own, nilpotent, blocks in parts:
        for partner in (False, True) if paired else (False,):
            if nilpotent is not None:
                nilpotents[len(jordan)] = nilpotent.conj() if partner else nilpotent
            eigenvalues.append(eigenvalue.conjugate() if partner else eigenvalue)
            jordan.append(blocks)
            columns += own
            conjugated += [partner] * len(own)
    index, flipped = np.array(columns, dtype=np.intp), np.array(conjugated, dtype=bool)
    right, left = pairs.right[:, index], pairs.left[:, index]
    if any(conjugated):
        np.conjugate(right, out=right, where=flipped)
        np.conjugate(left, out=left, where=flipped)
    elif scaled.is_real:
        right, left = right.real.copy(), left.real.copy()
    return Decomposition(
        np.array(eigenvalues, dtype=np.complex128),
        np.array([sum(blocks) for blocks in jordan], dtype=np.intp),
        *scaled.restore(right, left),
        nilpotents,
        tuple(jordan),
    )
