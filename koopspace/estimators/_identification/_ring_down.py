"""The model of a signal that nothing drives: a few damped exponentials, and the sensors' noise.

Least squares is the maximum-likelihood fit if that noise is white, and still close to the best if
it is coloured or follows the signal. The residual shows whether the model holds.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from koopspace._linalg import real_basis
from koopspace.estimators._identification._autoregression import Autoregression
from koopspace.estimators._identification._exponentials import Fit, Group, Trials
from koopspace.estimators._identification._realization import Realization
from koopspace.estimators._identification._residual import Residual
from koopspace.estimators._identification._signal import Signal
from koopspace.typing import Array, ComplexArray

MAX_ADDITIONS = 12

_MAX_GROUPS = 256
# Noise that drives a mode looks like a faint neighbour. A true one gains this much log-likelihood.
_NEIGHBOUR_GAIN = 60
_MAX_NEIGHBOURS = 2


class RingDown(NamedTuple):
    """A `model`, and its residual if that is `coloured` and so may hold modes of its own.

    If it `is_forced`, noise drives some modes a little too, and their errors allow for that.
    """

    model: Realization
    coloured: Signal | None
    is_forced: bool


def least_squares(signal: Signal, rates: ComplexArray, *, center: bool) -> Fit | None:
    """The fit of `signal` at these `rates`, at its true times; None if its trials are too short."""
    if signal.observed is None:
        by_length = defaultdict(list)
        for trial in signal.trials():
            by_length[len(trial)].append(trial)
        groups = [
            Group(np.arange(n, dtype=float), np.stack(x, axis=1)) for n, x in by_length.items()
        ]
    else:
        groups = [Group((t - t[:1]) / signal.dt, x[:, None]) for t, x in signal.observed]
    kept = [group for group in groups if len(group.times) >= 4 * (len(rates) + 1)]
    trials = Trials(kept, signal.floor, center)
    if trials.count <= 0.9 * Trials(groups, 0, center).count or len(kept) > _MAX_GROUPS:
        return None
    return trials.fit(rates)


def ring_down(
    start: Fit, signal: Signal, rival: Autoregression, *, additions: int, most: int
) -> RingDown | None:
    """`signal` as at most `most` exponentials, or None if it is something else.

    The fit to `start` from is refined, with up to so many `additions`. It must then predict
    better than the `rival`.
    """
    most = min(most, min(len(group.times) for group in start.trials.groups) // 4 - 1)
    first = _pruned(start.descended(10), is_trusted=True)
    residual = Residual(_completed(first, additions, most))
    if not residual.is_white:  # enough exponentials imitate any colour, so none is added to that
        residual = Residual(first)
    if len(residual.fit.rates) and not (residual.is_white and residual.swells().max() == 1):
        residual = Residual(_pruned(residual.fit, is_trusted=False))
    fit, is_white = residual.fit, residual.is_white
    if not len(fit.rates):
        return None
    left_over = signal.holding([x for b in fit.batches for x in b.residual.transpose(1, 0, 2)])
    # In white noise, only the exponentials that instruments did not find are in doubt.
    parameters = max(len(fit.rates) - is_white * len(first.rates), 0) * (1 + signal.width)
    is_forced = bool(residual.forcing.max() > 1)
    # Noise that fades with the signal lies in few rows, where it passes for colour and for memory.
    is_fading = residual.is_fading_noise
    is_fair = signal.observed is None and not (is_forced or is_fading)
    if is_fair and rival.beats(left_over, parameters, is_white=is_white):
        return None
    coloured = None if is_white or is_fading else left_over
    return RingDown(_realization(residual, signal.dt), coloured, is_forced)


def _completed(fit: Fit, additions: int, most: int) -> Fit:
    """The fit with the exponentials that its residual still holds."""
    neighbours = 0
    for _ in range(MAX_ADDITIONS * (additions > 0)):
        added = Residual(fit).best_addition()
        if not added or len(fit.rates) + len(added) > most:
            break
        larger = fit.trials.fit(np.append(fit.rates, added)).descended(20)
        # One that halves the residual's variance counts against no limit.
        if (gain := fit.misfit - larger.misfit) < fit.trials.count * math.log(2) / 2:
            additions, neighbours = additions - 1, neighbours + (is_near := _is_neighbour(larger))
            if (
                additions < 0
                or neighbours > _MAX_NEIGHBOURS
                or (is_near and gain < _NEIGHBOUR_GAIN)
            ):
                break
        if (larger := _pruned(larger, is_trusted=True)).misfit > fit.misfit - 1:
            break
        fit = larger
    return fit


def _pruned(fit: Fit, *, is_trusted: bool) -> Fit:
    """The best fit without the rates that noise could have given."""
    is_settled = False
    while len(fit.rates):
        if not (failing := np.count_nonzero((support := Residual(fit, is_trusted).support()) < 0)):
            if is_settled:
                return fit
            # A rate may only have made up for the error of another, so all are judged again.
            fit, is_settled = fit.descended(), True
            continue
        # Two rates that share one mode both look needless, so only the weaker half goes at once.
        weakest = np.argsort(support)[: max(failing // 2, 1)]
        dropped = np.append(weakest, fit.trials.partners(fit.rates)[weakest])
        fit, is_settled = fit.trials.fit(np.delete(fit.rates, dropped)).descended(5), False
    return fit


def _is_neighbour(fit: Fit) -> bool:
    """Whether the spectral line of the newest rate overlaps that of an earlier one."""
    newest = fit.rates[-1]
    others = fit.rates[:-1][fit.rates[:-1] != newest.conjugate()]
    widths = abs(newest.real) + np.abs(others.real) + math.tau / fit.trials.span
    return bool((np.abs(others.imag - newest.imag) < widths).any())


def _realization(residual: Residual, dt: float) -> Realization:
    fit = residual.fit
    trials, shapes, size = fit.trials, fit.shapes(), len(fit.rates)
    multipliers = np.exp(fit.rates)
    multipliers = np.where(trials.is_lone(fit.rates), multipliers.real, multipliers)
    # The coordinate of each mode along the trials, and from those a state of unit covariance.
    paths = np.concatenate(
        [
            fit.varying(batch) * weights
            for batch in fit.batches
            for weights in np.einsum("jtc,jc->tj", batch.amplitudes, shapes.conj())
        ]
    )
    units = paths / (np.linalg.norm(paths, axis=0) + 1e-300)
    states = real_basis(units)[0] if trials.is_real else np.linalg.qr(units).Q
    modal = states.conj().T @ paths / math.sqrt(len(paths))
    step = np.linalg.lstsq(modal.T, (modal * multipliers).T, 1e-300)[0].T
    scales = multipliers * np.sqrt(
        residual.colours * residual.forcing * residual.swells(of_slopes=True)
    )
    covariance = _covariance(fit) * np.outer(scales, scales.conj())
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
