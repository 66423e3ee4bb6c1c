"""The model of a signal that nothing drives: a few damped exponentials in white noise.

Least squares is then the maximum-likelihood fit, and the residual shows whether the model holds.
"""

import math
from collections import defaultdict

import numpy as np

from koopspace._linalg import real_basis
from koopspace.estimators._identification._autoregression import Autoregression
from koopspace.estimators._identification._exponentials import Batch, Fit, Trials
from koopspace.estimators._identification._realization import Realization
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._whiteness import is_white, periodogram, surprise
from koopspace.typing import Array, ComplexArray, FloatArray

_MAX_LENGTHS = 32
# An exponential counts if noise would fit as well in one of exp(7) recordings.
_EVIDENCE = 7.0
# Noise that drives a mode looks like a faint neighbour. A true one gains this much log-likelihood.
_NEIGHBOUR_GAIN = 60
_MAX_NEIGHBOURS = 2
_DRIVEN_SURPRISE = 9.0


def ring_down(
    signal: Signal,
    rates: ComplexArray,
    rival: Autoregression,
    *,
    explained: float,
    most: int,
    center: bool,
) -> Realization | None:
    """The model of `signal` as at most `most` exponentials, or None if it is something else.

    `rates` are first guesses at the logarithms of the multipliers. Where they are trusted to have
    `explained` some variance, the attempt ends at once unless they do, and at most one is added.
    The exponentials must predict as well as the `rival`.
    """
    by_length = defaultdict(list)
    for trial in signal.trials():
        if len(trial) >= 4 * (len(rates) + 1):
            by_length[len(trial)].append(trial)
    trials = Trials([np.stack(same, axis=1) for same in by_length.values()], signal.floor, center)
    if trials.count <= 0.9 * signal.count() or len(by_length) > _MAX_LENGTHS:
        return None
    fit = trials.fit(rates)
    left_over = sum(np.vdot(batch.residual, batch.residual).real for batch in fit.batches)
    if explained and signal.energy() - left_over < explained * trials.count:
        return None
    fit, most = _pruned(fit.descended()), min(most, min(by_length) // 4 - 1)
    neighbours = 0
    for _ in range(1 if explained else most):
        if not (added := _best_addition(fit)):
            break
        if len(fit.rates) + len(added) > most:
            return None
        larger = trials.fit(np.append(fit.rates, added)).descended()
        if _is_neighbour(larger):
            neighbours += 1
            if fit.misfit - larger.misfit < _NEIGHBOUR_GAIN or neighbours > _MAX_NEIGHBOURS:
                return None
        if (larger := _pruned(larger)).misfit > fit.misfit - _EVIDENCE:
            break
        fit = larger
    rows = np.concatenate([np.concatenate(b.residual.transpose(1, 0, 2)) for b in fit.batches])
    if len(fit.rates) and _is_white(fit, rows) and not rival.beats(rows, signal):
        return _realization(fit, signal.dt)
    return None


def _evidence(fit: Fit, gains: FloatArray, rates: ComplexArray) -> FloatArray:
    """How far the sum of squares that each rate `gains` is beyond the best that noise would do."""
    columns = sum(batch.residual[0].size for batch in fit.batches)
    # A complex amplitude, like a bin of a periodogram, has two degrees of freedom.
    bins = columns * np.where(fit.trials.is_lone(rates), 0.5, 1)
    return surprise(gains / columns, bins) - math.log(fit.trials.count) - _EVIDENCE


def _pruned(fit: Fit) -> Fit:
    """The fit without the rates that noise could have given."""
    while len(fit.rates):
        gains = np.sum(
            [
                np.sum(np.abs(batch.amplitudes @ fit.whitener) ** 2, axis=(1, 2))
                / np.sum(np.abs(batch.unmixing) ** 2, axis=1)
                for batch in fit.batches
            ],
            axis=0,
        )
        evidence = _evidence(fit, gains, fit.rates)
        if evidence[weakest := evidence.argmin()] > 0:
            break
        dropped = [weakest, fit.trials.partners(fit.rates)[weakest]]
        fit = fit.trials.fit(np.delete(fit.rates, dropped)).descended()
    return fit


def _best_addition(fit: Fit) -> list[complex]:
    """The rate, with any conjugate, that explains most of the residual, if that is no accident."""
    longest, is_real = max(len(batch.basis) for batch in fit.batches), fit.trials.is_real
    residuals = [fit.whitened(batch) for batch in fit.batches]
    best, bar, decay = 0j, 0.0, 1 / longest
    while decay < 1:
        # One transform tries every frequency at this decay, over the rows where it is alive.
        alive = min(math.ceil(4 / decay), longest)
        size, gains = 2 ** (alive.bit_length() + (alive < longest)), np.zeros(1)
        for batch, residual in zip(fit.batches, residuals, strict=True):
            envelope = np.exp(-decay * np.arange(min(alive, len(residual))))[:, None]
            along, known = (
                np.sum(np.abs(np.fft.fft(envelope * part[: len(envelope)], size, axis=0)) ** 2, 1)
                for part in (residual, batch.basis)
            )
            whole = np.sum(envelope**2)
            gains = gains + along / np.maximum(whole - known, 0.02 * whole)
        angle = math.tau * np.fft.fftfreq(size)[gains.argmax()]
        rate = complex(-decay, 0 if is_real and abs(angle) < decay / 2 else angle)
        rate = complex(-decay, min(abs(rate.imag), 3.1)) if is_real else rate
        if (evidence := _evidence(fit, gains.max(keepdims=True), np.array([rate]))[0]) > bar:
            best, bar = rate, evidence
        decay *= 4
    return [best, best.conjugate()][: 1 + (is_real and best.imag != 0)] if bar else []


def _is_neighbour(fit: Fit) -> bool:
    """Whether the spectral line of the newest rate overlaps that of an earlier one."""
    newest, length = fit.rates[-1], max(len(batch.basis) for batch in fit.batches)
    others = fit.rates[:-1][fit.rates[:-1] != newest.conjugate()]
    widths = abs(newest.real) + np.abs(others.real) + math.tau / length
    return bool((np.abs(others.imag - newest.imag) < widths).any())


def _is_white(fit: Fit, residual: Array) -> bool:
    """Whether the rows of the residual are white noise."""
    rows = residual @ fit.whitener
    if not is_white(periodogram(rows)[1], np.ones(1)):
        return False
    # Noise that drives a mode shows in its own shape and near its own frequency, where far less of
    # it can be told from chance.
    shapes = _shapes(fit) @ fit.whitener
    angles, power = periodogram(rows @ (shapes.conj().T / np.linalg.norm(shapes, axis=1)))
    for reach in (1, 4):
        widths = reach * (np.abs(fit.rates.real) + 4 * math.tau / len(rows))
        near = np.abs(angles[:, None] - np.angle(np.exp(fit.rates))) <= widths
        bins = near.sum(axis=0) / (1 + fit.trials.is_lone(fit.rates))
        if surprise(power.mean(axis=0, where=near), bins).max() > _DRIVEN_SURPRISE:
            return False
    return True


def _varying(batch: Batch, center: bool) -> Array:
    return np.asarray(batch.exponentials - center * batch.exponentials.mean(axis=0))


def _shapes(fit: Fit) -> Array:
    """Each exponential's pattern over the columns, of unit length, which the trials share."""
    scaled = [
        batch.amplitudes * np.linalg.norm(_varying(batch, fit.trials.center), axis=0)[:, None, None]
        for batch in fit.batches
    ]
    return np.asarray(np.linalg.svd(np.concatenate(scaled, axis=1), full_matrices=False).Vh[:, 0])


def _realization(fit: Fit, dt: float) -> Realization:
    trials, shapes, size = fit.trials, _shapes(fit), len(fit.rates)
    multipliers = np.exp(fit.rates)
    multipliers = np.where(trials.is_lone(fit.rates), multipliers.real, multipliers)
    # The coordinate of each mode along the trials, and from those a state of unit covariance.
    paths = np.concatenate(
        [
            _varying(batch, trials.center) * weights
            for batch in fit.batches
            for weights in np.einsum("jtc,jc->tj", batch.amplitudes, shapes.conj())
        ]
    )
    units = paths / np.linalg.norm(paths, axis=0)
    states = real_basis(units)[0] if trials.is_real else np.linalg.qr(units).Q
    modal = states.conj().T @ paths / math.sqrt(len(paths))
    step = np.linalg.solve(modal.T, (modal * multipliers).T).T
    covariance = _covariance(fit) * np.outer(multipliers, multipliers.conj())
    return Realization(
        step=step.real if trials.is_real else step,
        readout=(modal @ shapes).real if trials.is_real else modal @ shapes,
        dt=dt,
        multipliers=multipliers,
        covariance=covariance,
        pseudo_covariance=covariance[:, trials.partners(fit.rates)] * trials.is_real,
        predictability=np.ones(size),
        chance=np.zeros(size),
        is_driven=False,
    )


def _covariance(fit: Fit) -> Array:
    """That of the rates: the inverse of the information, allowing for all that was fitted."""
    information, rows = fit.normal_equations()[0], fit.trials.count
    sizes = np.outer(*[np.sqrt(information.diagonal().real)] * 2)
    curvatures, axes = np.linalg.eigh(information / sizes)
    amplitudes = sum(batch.basis.shape[1] * batch.residual.shape[1] for batch in fit.batches)
    spare = max(rows - amplitudes - len(fit.rates) - 2 * (len(fit.whitener) - 1), 1)
    return np.asarray(axes / np.maximum(curvatures, 1e-15) @ axes.conj().T / sizes * rows / spare)
