"""The default estimate: the strongest modes that a recording supports, as an operator."""

import math
from collections.abc import Sequence

import numpy as np
import scipy.linalg

from koopspace._linalg import real_form
from koopspace.errors import InvalidValueError
from koopspace.estimators._atom_values import MAX_VALUES
from koopspace.estimators._estimate import Estimate
from koopspace.estimators._identification import Identified, Mode, identify, total_variance
from koopspace.estimators._view import View
from koopspace.operators import Operator
from koopspace.typing import Array, IntArray

# Modes are independent in a space if their features are, to this many digits.
_INDEPENDENT = 1e-10
# A resonance with this share of the variance must be found to within this share of its eigenvalue.
_STRONG, _SAME = 0.1, 0.1
# Lifetimes above this share of a recording count alike, since it hardly tells them apart.
_LONG_LIVED = 1 / 8
# The rounding left in a step. Merged eigenvalues are set equal, and must be read as such.
_PRECISION = 1e-13


def modes_in(view: View, *, lag: int, center: bool) -> tuple[Identified, int]:
    """The modes of `view`; and their true rank if its channels do not hold them, or else 0.

    Channels that miss part of the state blend its modes. Where that hides a strong resonance, the
    true modes are returned instead, if the channels can show at least one.
    """
    search = view.search(lag=lag, center=center)
    found = identify(view.signal, search)
    if search.is_hidden or not view.is_linear or not found.is_driven:
        return found, 0
    if found.memory == 1 and not view.signal.overlap:  # each sample holds all that its past knows
        return found, 0
    hidden = identify(view.signal, search._replace(is_hidden=True))
    if view.signal.overlap and hidden.is_driven:  # interpolation gives any signal a memory
        return found, 0
    shown = representable(view, hidden.modes)
    if not hidden.is_driven and len(shown) == len(hidden.modes):
        return hidden, 0
    bar = _STRONG * total_variance(hidden.modes)
    if all(
        any(
            abs(m.eigenvalue - mode.eigenvalue) < _SAME * abs(mode.eigenvalue) + 3 * abs(m.error)
            for m in found.modes
        )
        for mode in hidden.modes
        if mode.variance > bar and mode.eigenvalue.imag and not mode.is_broad
    ):
        return found, 0
    return hidden if shown else found, hidden.rank


def ranked(view: View, modes: Sequence[Mode], *, by_variance: bool) -> list[Mode]:
    """The modes by variance, or else by amplitude times lifetime: the height of their peaks."""
    slowest = 1 / (_LONG_LIVED * view.signal.count() * view.signal.dt)

    def strength(mode: Mode) -> float:
        amplitude = math.sqrt(view.variance(mode) / len(mode.shape))
        return amplitude if by_variance else amplitude / (abs(mode.decay_rate) + slowest)

    return sorted(modes, key=strength, reverse=True)


def strongest(modes: Sequence[Mode], cap: int) -> list[Mode]:
    """Whole modes, in their order, while their ranks fit under `cap`; or else the first."""
    kept: list[Mode] = []
    for mode in modes:
        if mode.rank + sum(other.rank for other in kept) <= cap:
            kept.append(mode)
    return kept or list(modes[:1])


def representable(view: View, modes: Sequence[Mode]) -> dict[Mode, Array]:
    """The features of each mode that the space can hold beside the earlier ones."""
    if not modes:
        return {}
    rows = {m: _real_rows(m, part) for m, part in zip(modes, view.features(modes), strict=True)}
    if _are_independent(list(rows.values())):
        return rows
    kept: dict[Mode, Array] = {}
    for mode, part in rows.items():
        if _are_independent([*kept.values(), part]):
            kept[mode] = part
    return kept


def estimate_of(
    view: View,
    rows: dict[Mode, Array],
    kept: Sequence[Mode],
    *,
    lag: int,
    shrinkage: float,
    found: Identified,
    with_values: bool = True,
) -> Estimate:
    """The operator for `lag` samples whose modes are `kept`, out of those in `rows`.

    Only `with_values` does it read the signal again, for the states of the modes.
    """
    dt, window = view.signal.dt, view.delay.window if view.delay else 0.0
    # A mode that grows along the window would leave the others no digits.
    shrunk = {mode: math.exp(min(mode.decay_rate, 0) * window) for mode in rows}
    patterns = np.vstack([rows[mode] * shrunk[mode] for mode in kept])
    others = [part * shrunk[mode] for mode, part in rows.items() if mode not in kept]
    right, left = view.lift(_duals(patterns, others, shrinkage), patterns.conj().T)
    core = scipy.linalg.block_diag(*(_real_core(m, m.advance(np.array([dt]))[0]) for m in kept))
    try:
        right = right @ np.linalg.inv(left.inner(right))
        operator = Operator.from_biorthogonal(right, core, left, dt=dt, precision=_PRECISION)
        # The spectrum is read over one sample, so that no frequency aliases over a longer lag.
        operator = operator if lag == 1 else operator.resample(lag * dt)
        eigenvalues = operator.spectrum().eigenvalues
    except (InvalidValueError, np.linalg.LinAlgError) as error:
        raise InvalidValueError(
            "the modes of trajectory are parallel within rounding in these features, whose sizes "
            "are too far apart: put Standardize.from_data(collection) in front of them"
        ) from error
    nearest = _nearest_modes(operator, kept)
    errors = np.array([mode.error for mode in kept])[nearest]
    # The eigenfunctions read a whole window, and so also hold the forcing within it.
    is_smeared = view.delay is not None and found.is_driven
    modes = amplitudes = values = None
    mixing = operator.spectrum().left.inner(right)
    mixing = mixing * [shrunk[mode] for mode in kept for _ in range(mode.rank)]
    if is_smeared and with_values:
        values = _values(found, kept, mixing)
    if (shapes := view.channels(kept, is_driven=found.is_driven)) is not None:
        rows_of_shapes = np.vstack(list(map(_real_rows, kept, shapes)))
        modes = mixing @ rows_of_shapes
        if not with_values or (is_smeared and not view.signal.inputs):
            sizes = [scipy.linalg.norm(shape.ravel()) / len(shape) ** 0.5 for shape in shapes]
            amplitudes = np.array(sizes)[nearest] * np.exp(-eigenvalues.real * found.lead)
    return Estimate(
        operator, standard_errors=errors, amplitudes=amplitudes, modes=modes, values=values
    )


def _nearest_modes(operator: Operator, kept: Sequence[Mode]) -> IntArray:
    """For each atom of `operator`, which of `kept` it is, or is the conjugate of."""
    eigenvalues = operator.spectrum().eigenvalues
    if operator.is_real:
        eigenvalues = eigenvalues.real + 1j * np.abs(eigenvalues.imag)
    gaps = np.abs(eigenvalues[:, None] - [mode.eigenvalue for mode in kept])
    return np.asarray(gaps.argmin(axis=1))


def _values(found: Identified, kept: Sequence[Mode], mixing: Array) -> Array | None:
    """The eigenfunctions along the signal, which `mixing` takes to the states of `_real_rows`."""
    if (paths := found.variates.paths(kept, MAX_VALUES)) is None:
        return None
    pairs = zip(kept, paths, strict=True)
    states = np.vstack(
        [_real_rows(m, path.conj().T if m.is_paired else path.T) for m, path in pairs]
    )
    return np.asarray(states.T @ np.linalg.pinv(mixing))


def _real_rows(mode: Mode, rows: Array) -> Array:
    """The patterns of a mode's real states, of unit variance, if the signal is real."""
    if mode.is_paired:
        return np.asarray(np.vstack([rows.real, rows.imag]) * 2**0.5)
    return rows.real if mode.is_real else rows


def _real_core(mode: Mode, step: Array) -> Array:
    if mode.is_paired:
        return real_form(step)
    return step.real if mode.is_real else step


def _are_independent(parts: Sequence[Array]) -> bool:
    """Whether these rows are, whatever the units of the columns."""
    rows = np.vstack(parts)
    if len(rows) > rows.shape[1]:
        return False
    for axis in (0, 1):
        sizes = np.abs(rows).max(axis=axis, keepdims=True)
        rows = rows / np.where(sizes > 0, sizes, 1)
    gains = np.linalg.svd(rows, compute_uv=False)
    return bool(gains[-1] > _INDEPENDENT * gains[0])


def _duals(patterns: Array, others: Sequence[Array], shrinkage: float) -> Array:
    """Eigenfunctions F with `patterns` · F = I, of least norm.

    Modes that only the cap on the rank has left out are still in the data, so F also avoids those:
    it minimises ‖others · F‖² + γ ‖F‖², where γ is `shrinkage` times the variance of all modes.
    """
    rank, size = len(patterns), np.abs(patterns).max()
    rows = np.vstack([patterns, *others]) / size
    slack = max(shrinkage, 1e-12) ** 0.5 * np.linalg.norm(rows) * np.eye(len(rows))[:, rank:]
    columns = np.hstack([rows, slack]).conj().T
    # Householder reflections keep the digits of small entries if the large ones come first.
    order = np.argsort(-np.abs(columns).max(axis=1), kind="stable")
    basis, triangle, pivots = scipy.linalg.qr(columns[order], mode="economic", pivoting=True)
    duals = np.empty_like(basis)
    duals[np.ix_(order, pivots)] = np.linalg.solve(triangle, basis.conj().T).conj().T
    return np.asarray(duals[: patterns.shape[1], :rank] / size)
