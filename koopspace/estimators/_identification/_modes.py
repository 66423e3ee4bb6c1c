"""The modes of a realization, with eigenvalues that its errors cannot tell apart as one."""

import cmath
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import final

import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace._linalg import components, real_basis
from koopspace.estimators._identification._influence import complex_errors
from koopspace.estimators._identification._realization import Realization
from koopspace.typing import Array, BoolArray, FloatArray, IntArray

# Two eigenvalues are one if they are within this many standard errors of their difference, and
# more are if each is also within this many of their mean.
_APART, _FROM_MEAN = 3.0, 4.0
# Sums over many samples leave this much rounding in a step.
_ROUNDING = 1e-13
_DISTINCT = 1e-2
_BROAD = 0.2


@final
@frozen(eq=False, kw_only=True)
class Mode:
    """One atom of a signal: m states that show as s · `shape`.

    Attributes
    ----------
    eigenvalue, error
        λ in 1/s, and the standard errors of its real and imaginary parts as one complex number.
    nilpotent, dt
        Over `dt` seconds, s becomes s · exp(λ dt) · (I + `nilpotent`).
    shape
        The (m, width) patterns, at their root-mean-square size.
    is_paired, is_real
        In a real signal: whether the conjugate mode is implied, or the mode is its own conjugate.
    variance
        The variance of the signal that no other mode explains.
    predictability, chance
        Those of the `Realization`, along the mode.
    duals
        The (order, m) columns that take the state of the `Realization` to the mode's, up to a
        scale; or None for a tone that was found beside that state.
    """

    eigenvalue: complex
    error: complex
    nilpotent: Array
    dt: float
    shape: Array
    is_paired: bool
    is_real: bool
    variance: float
    predictability: float
    chance: float
    duals: Array | None

    @property
    def decay_rate(self) -> float:
        """−Re λ."""
        return -self.eigenvalue.real

    @property
    def is_broad(self) -> bool:
        """Whether it is too heavily damped to make a peak in a spectrum."""
        return self.decay_rate > _BROAD * abs(self.eigenvalue)

    @property
    def rank(self) -> int:
        """What the mode adds to the rank of an operator."""
        return len(self.shape) * (1 + self.is_paired)

    @property
    def whole_variance(self) -> float:
        """The variance of its own term in the signal, some of which other modes may explain too."""
        return _variance_of(self.shape, is_paired=self.is_paired)

    def advance(self, times: FloatArray) -> Array:
        """The (m, m) matrix that takes the states through each of `times` seconds."""
        steps = times[:, None, None] / self.dt
        total = term = np.eye(len(self.shape)) + 0 * steps
        for power in range(1, len(self.shape)):  # the binomial series, which ends
            term = term @ self.nilpotent * (steps - power + 1) / power
            total = total + term
        return np.asarray(total * np.exp(self.eigenvalue * self.dt * steps))


def _variance_of(shape: Array, *, is_paired: bool) -> float:
    return float(np.vdot(shape, shape).real) * (1 + is_paired)


def total_variance(modes: Iterable[Mode]) -> float:
    """The sum of what each of `modes` alone explains."""
    return sum(mode.variance for mode in modes)


def nearest(modes: Sequence[Mode], mode: Mode) -> Mode:
    """The one of `modes` whose eigenvalue is nearest to that of `mode`."""
    return min(modes, key=lambda other: abs(other.eigenvalue - mode.eigenvalue))


def free_response(modes: Sequence[Mode], samples: Array, times: FloatArray) -> Array:
    """The constant plus undriven `modes` that is nearest to `samples`, at `times` from 0."""
    columns: list[Array] = [np.ones((len(samples), 1))]
    for mode in modes:
        # A growing mode is measured from its end, so that it cannot overflow.
        paths = mode.advance(times - times[-1] * (mode.decay_rate < 0)).reshape(len(times), -1)
        columns += [paths.real, paths.imag] if samples.dtype.kind == "f" else [paths]
    basis = np.hstack(columns)
    return np.asarray(basis @ np.linalg.lstsq(basis, samples)[0])


def modes_of(model: Realization) -> list[Mode]:
    """Every mode whose multiplier can be told from zero."""
    values, is_real = model.multipliers, model.step.dtype.kind == "f"
    triangle, vectors = scipy.linalg.schur(model.step.T.astype(np.complex128), check_finite=False)
    position = _matching(triangle.diagonal(), values)
    alone = position == np.arange(len(values))[:, None]
    rows = np.concatenate([_invariant_rows(triangle, vectors, chosen) for chosen in alone])
    duals = np.linalg.pinv(rows, rtol=1e-17)
    conditions = np.linalg.norm(duals, axis=0)
    errors = np.hypot(np.sqrt(np.abs(model.covariance.diagonal())), _ROUNDING * conditions)
    modes = []
    for members in _groups(values, errors):
        group = values[members]
        is_own = is_real and group.imag.min() <= 0 <= group.imag.max()
        if is_own or not is_real or group.imag.min() > 0:
            basis = _invariant_rows(triangle, vectors, alone[members].any(axis=0))
            if mode := _mode(model, members, basis, duals[:, members], is_own=is_own):
                modes.append(mode)
    return modes


def _matching(first: Array, second: Array) -> IntArray:
    """For each of `first`, a position of its own in `second`, nearest pairs first."""
    gaps, position = np.abs(first[:, None] - second), np.zeros(len(first), np.intp)
    for _ in first:
        row, column = divmod(int(gaps.argmin()), len(second))
        position[row], gaps[row], gaps[:, column] = column, np.inf, np.inf
    return position


def _invariant_rows(triangle: Array, vectors: Array, chosen: BoolArray) -> Array:
    """Orthonormal rows W with W · step = B · W, for the eigenvalues `chosen` on the diagonal."""
    reordered = scipy.linalg.lapack.ztrsen(chosen, triangle, vectors, job="N")[1]
    return np.asarray(reordered[:, : np.count_nonzero(chosen)].T)


def _groups(values: Array, errors: FloatArray, apart: float = _APART) -> Iterator[IntArray]:
    """The positions of eigenvalues that are within their errors of each other."""
    # The smaller error decides, so that a vague eigenvalue cannot swallow a sharp one.
    reach = apart * math.sqrt(2) * np.minimum.outer(errors, errors)
    labels = components(np.abs(values[:, None] - values) <= reach)
    for members in (np.flatnonzero(labels == label) for label in np.unique(labels)):
        group, own = values[members], errors[members]
        if len(members) < 3 or (np.abs(group - group.mean()) <= _FROM_MEAN * own).all():
            yield members
        else:  # a chain whose ends are distinct breaks at its weakest links
            yield from (members[part] for part in _groups(group, own, 0.7 * apart))


def _mode(
    model: Realization, members: IntArray, rows: Array, duals: Array, *, is_own: bool
) -> Mode | None:
    """The mode of the invariant `rows`."""
    size, block = len(members), np.ix_(members, members)
    is_paired = model.step.dtype.kind == "f" and not is_own
    if is_own:
        rows = real_basis(rows.T)[0].T
    core = rows @ model.step @ rows.conj().T
    multiplier = core.trace() / size
    variance = abs(model.covariance[block].sum()) / size**2 + _ROUNDING**2
    if abs(multiplier) <= _APART * math.sqrt(variance):
        return None
    total, skew = variance / abs(multiplier) ** 2, model.pseudo_covariance[block].sum()
    error = complex(complex_errors(total, total if is_own else skew / (size * multiplier) ** 2))
    noise = (2 * math.sqrt(size) + _APART) * math.sqrt(size * total)
    # An eigenvalue has no more eigenvectors than the signal shows distinct shapes of it.
    shapes = int(np.linalg.matrix_rank(rows @ model.readout, rtol=_DISTINCT)) if size > 1 else 1
    remainder, turn = _nilpotent(core / multiplier - np.eye(size), noise, max(shapes, 1))
    shape = turn @ rows @ model.readout
    return Mode(
        eigenvalue=cmath.log(multiplier) / model.dt,
        error=error / model.dt,
        nilpotent=remainder,
        dt=model.dt,
        shape=shape * (np.linalg.norm(duals) if size == 1 else 1),
        is_paired=is_paired,
        is_real=is_own,
        variance=_variance_of(shape, is_paired=is_paired),
        predictability=float(np.linalg.norm(rows * model.predictability)) / math.sqrt(size),
        chance=float(np.linalg.norm(rows * model.chance)) / math.sqrt(size),
        duals=duals @ np.linalg.pinv(turn @ rows @ duals),
    )


def _nilpotent(matrix: Array, noise: float, most: int) -> tuple[Array, Array]:
    """A strictly triangular matrix near U · `matrix` · Uᴴ, and the unitary U.

    Kublanovskaya's staircase: each round splits off up to `most` directions that map to `noise`.
    """
    matrix, done = matrix.copy(), 0
    turn = np.eye(len(matrix), dtype=matrix.dtype)
    while done < len(matrix) - 1:
        _, gains, sources = np.linalg.svd(matrix[done:, done:])
        sources, null = sources[::-1], int(np.clip(np.sum(gains <= noise), 1, most))
        matrix[done:], turn[done:] = sources @ matrix[done:], sources @ turn[done:]
        matrix[:, done:] = matrix[:, done:] @ sources.conj().T
        matrix[done:, done : done + null] = 0
        done += null
    matrix[done:, done:] = 0
    return matrix, turn
