"""How a fitted system answers its known inputs."""

import math
from collections.abc import Iterator
from typing import NamedTuple, final

import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace._frozen import HoldsArrays
from koopspace._linalg import real_form
from koopspace.data import Recording, Series
from koopspace.estimators._identification import is_white, periodogram
from koopspace.spectra import SpectralMeasure
from koopspace.typing import Array, ComplexArray, FloatArray

# A run is fitted in pieces, each from its own state, over which no mode grows by more than exp(10).
_PIECE_ROWS, _PIECE_GROWTH = 2**14, 10
# Where noise drives the system too, its state is read from this many samples for each mode.
_ROWS_A_STATE = 4


class _Pole(NamedTuple):
    """A multiplier for one sample, its multiplicity, and whether its conjugate is implied."""

    value: complex
    size: int
    is_paired: bool


@final
@frozen(eq=False)
class ForcedSystem(HoldsArrays):
    """x[k+1] = A x[k] + B u[k] and y[k] = C x[k] + D u[k] + `offset`, sampled every `dt` seconds.

    `memory` is how many of the latest samples tell the state, or None if all of them do.
    """

    a: Array
    b: Array
    c: Array
    d: Array
    offset: Array
    dt: float
    memory: int | None

    @staticmethod
    def of(spectrum: SpectralMeasure, recording: Recording, *, center: bool) -> "ForcedSystem":
        """The one with these eigenvalues whose simulated output is nearest to `recording`.

        Given the eigenvalues that is linear least squares, and noise that is independent of the
        inputs does not bias it.
        """
        is_real = all(run.values.dtype.kind != "c" for run in recording.trials)
        poles, count = _poles(spectrum, recording.dt, is_real=is_real), recording.input_count
        columns = count * (1 + sum(pole.size * (1 + pole.is_paired) for pole in poles)) + center
        factor: Array = np.empty((0, columns + recording.channels))
        for piece in _pieces(recording, poles):
            last = _table(piece, poles, center=center)
            factor = np.asarray(np.linalg.qr(np.vstack([factor, last]), "r"))
        sizes = np.hypot.reduce(np.abs(factor[:, :columns]), axis=0)
        sizes = np.where(sizes > 0, sizes, 1)
        gains = np.linalg.lstsq(factor[:, :columns] / sizes, factor[:, columns:], 1e-10)[0]
        gains = gains / sizes[:, None]
        power = periodogram(last[:, columns:] - last[:, :columns] @ gains)[1]
        # Each pole's gains are cut down to its rank with channels and inputs at one size.
        units = np.hypot.reduce(np.abs(factor[:, columns:]), axis=0) + 1e-300
        terms = gains[: columns - center].reshape(-1, count, recording.channels)
        scaled = iter(terms[1:] * sizes[:count, None] / units)
        a, b, c = zip(*(_block(pole, scaled) for pole in poles), strict=True)
        state = scipy.linalg.block_diag(*a)
        is_driven = not is_white(power, power.mean(axis=0) + 1e-300)
        return ForcedSystem(
            state,
            np.vstack(b) / sizes[:count],
            np.hstack(c) * units[:, None],
            terms[0].T,
            center * gains[-1],
            recording.dt,
            _ROWS_A_STATE * len(state) if is_driven else None,
        )

    def frequency_response(self, frequencies: FloatArray) -> ComplexArray:
        """C (z I − A)⁻¹ B + D at z = exp(2πi f dt), as (frequencies, channels, inputs)."""
        shifts = np.exp(1j * math.tau * self.dt * frequencies)[:, None, None] * np.eye(len(self.a))
        return np.asarray(self.c @ np.linalg.solve(shifts - self.a, self.b) + self.d, complex)

    def forecast(self, history: Series, inputs: FloatArray, *, window: int) -> Array:
        """The outputs under further `inputs`, from the state that best explains `history`."""
        rows = _PIECE_ROWS if self.memory is None else max(self.memory, window)
        first = max(len(history) - min(rows, _bounded_rows(np.linalg.eigvals(self.a))), 0)
        past, forcing = history.samples(first), np.vstack([history.inputs(first), inputs])
        # One run serves the forced response, from rest, and the free response to each unit state.
        states = np.hstack([np.zeros((len(self.a), 1)), np.eye(len(self.a))]) + 0 * self.a[:, :1]
        outputs = np.empty((len(forcing), len(self.c), len(self.a) + 1), states.dtype)
        for row, push in zip(outputs, forcing @ self.b.T, strict=True):
            row[...], states = self.c @ states, self.a @ states
            states[:, 0] += push
        forced, free = outputs[:, :, 0] + forcing @ self.d.T + self.offset, outputs[:, :, 1:]
        units = np.abs(free[: len(past)]).max(axis=(0, 2), keepdims=True)[0] + 1e-300
        misses = (past - forced[: len(past)]) / units.T
        start = np.linalg.lstsq(np.concatenate(free[: len(past)] / units), misses.ravel())[0]
        return np.asarray((forced + free @ start)[len(past) :])


def _poles(spectrum: SpectralMeasure, dt: float, *, is_real: bool) -> list[_Pole]:
    poles = []
    for value, size in zip(np.exp(spectrum.eigenvalues * dt), spectrum.multiplicities, strict=True):
        is_paired = is_real and abs(value.imag) > 1e-12 * abs(value)
        if not (is_paired and value.imag < 0):
            poles.append(
                _Pole(value.real if is_real and not is_paired else value, int(size), is_paired)
            )
    return poles


def _bounded_rows(multipliers: Array) -> int:
    growth = math.log(max(np.abs(multipliers).max(), 1))
    return int(_PIECE_GROWTH / max(growth, _PIECE_GROWTH / _PIECE_ROWS))


def _pieces(recording: Recording, poles: list[_Pole]) -> Iterator[Series]:
    """The runs in pieces, the longest last."""
    rows = max(_bounded_rows(np.array([pole.value for pole in poles])), 4 * len(poles) + 4)
    for run in sorted(recording.trials, key=len):
        count = math.ceil(len(run) / rows)
        yield from (
            run.cut(len(run) * k // count, len(run) * (k + 1) // count) for k in range(count)
        )


def _table(piece: Series, poles: list[_Pole], *, center: bool) -> Array:
    """The inputs, those through each 1 / (z − ν)ᵏ, any constant, and the samples, side by side.

    What the unknown first state could explain of them is taken out.
    """
    from scipy.signal import lfilter

    inputs = piece.inputs()
    # An impulse just before the piece stands for its first state.
    drive = np.zeros((len(inputs) + 1, inputs.shape[1] + 1))
    drive[1:, :-1], drive[0, -1] = inputs, 1
    paths: list[Array] = []
    for pole in poles:
        path: Array = drive
        for _ in range(pole.size):
            path = np.asarray(lfilter([0, 1], [1, -pole.value], path, axis=0))
            paths += [path[1:].real, path[1:].imag] if pole.is_paired else [path[1:]]
    constant = np.ones((len(inputs), int(center)))
    table = np.hstack([inputs, *(path[:, :-1] for path in paths), constant, piece.samples()])
    free = np.linalg.qr(np.column_stack([path[:, -1] for path in paths])).Q
    return np.asarray(table - free @ (free.conj().T @ table))


def _block(pole: _Pole, terms: Iterator[Array]) -> tuple[Array, Array, Array]:
    """(A, B, C) of one pole, from its share of the (inputs, channels) gains in `terms`."""
    residues = [
        (next(terms) - 1j * next(terms) if pole.is_paired else next(terms)).T
        for _ in range(pole.size)
    ]
    # Ho and Kalman's realisation of Σ residueₖ / (z − ν)ᵏ with as many states as the multiplicity.
    padded, span = [*residues, *[0 * residues[0]] * pole.size], range(pole.size)
    hankel, shifted = (np.block([[padded[i + j + k] for j in span] for i in span]) for k in (0, 1))
    left, sizes, right = np.linalg.svd(hankel, full_matrices=False)
    observed, reached = left[:, : pole.size], sizes[: pole.size, None] * right[: pole.size]
    nilpotent = np.linalg.pinv(observed) @ shifted @ np.linalg.pinv(reached)
    a = pole.value * np.eye(pole.size) + nilpotent
    b, c = reached[:, : residues[0].shape[1]], observed[: len(residues[0])]
    if not pole.is_paired:
        return a, b, c
    return (
        real_form(a),
        np.vstack([b.real, b.imag]),
        np.hstack([c.real, -c.imag]),
    )
