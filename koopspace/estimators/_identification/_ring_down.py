"""The model of a signal that nothing drives: a few damped exponentials, and the sensors' noise.

Least squares is the maximum-likelihood fit if that noise is white, and still close to the best if
it is coloured or follows the signal. The residual shows whether the model holds.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from koopspace._linalg import real_basis
from koopspace.data import interpolated
from koopspace.estimators._identification._autoregression import Autoregression, autoregression
from koopspace.estimators._identification._exponentials import Fit
from koopspace.estimators._identification._pruning import pruned
from koopspace.estimators._identification._realization import Realization
from koopspace.estimators._identification._residual import Residual
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._start import Start
from koopspace.estimators._identification._weights import reweighted
from koopspace.typing import Array

MAX_ADDITIONS = 12

# Noise that drives a mode looks like a faint neighbour. A true one gains this much log-likelihood.
_NEIGHBOUR_GAIN = 60
_MAX_NEIGHBOURS = 2
_BRIEF_MODES = 8


class RingDown(NamedTuple):
    """A `model`, and its residual if that is `coloured` and so may hold modes of its own.

    If it `is_forced`, noise drives some modes a little too, and their errors allow for that.
    """

    model: Realization
    coloured: Signal | None
    is_forced: bool


def ring_down(start: Start, rival: Autoregression, *, additions: int, most: int) -> RingDown | None:
    """A signal as at most `most` exponentials, or None if it is something else.

    The fit to `start` from is refined, with up to so many `additions`. It must then predict
    better than the `rival`.
    """
    most = min(most, min(len(group.times) for group in start.fit.trials.groups) // 4 - 1)
    signal, is_whole = start.signal, start.leading == len(start.fit.rates)
    leading = start.fit if is_whole else start.fit.trials.fit(start.fit.rates[: start.leading])
    leading = leading.descended(3)
    weighted = _in_fading_noise(leading)
    first = weighted or (leading if is_whole else start.fit)
    first = pruned(first.descended(10), is_trusted=True)
    if weighted:
        additions = MAX_ADDITIONS
    elif not ((so_far := Residual(first)).has_flat_floor or so_far.is_swelling):
        additions = 0  # it is driven, and none would make it white
    residual = Residual(_completed(first, additions, most))
    if not residual.is_white:  # enough exponentials imitate any colour, so none is added to that
        residual = Residual(first)
    if len(residual.fit.rates) and (residual.is_swelling or not residual.is_white):
        residual = Residual(pruned(residual.fit, is_trusted=False))
    fit, is_white = residual.fit, residual.is_white
    if not len(fit.rates):
        return None
    left_over = fit.left_over(signal)
    # In white noise, only the exponentials that instruments did not find are in doubt.
    parameters = max(len(fit.rates) - is_white * len(first.rates), 0) * (1 + signal.width)
    is_forced = bool(residual.forcing.max() > 1)
    if not (is_forced or weighted):
        contest = _on_grid(fit, signal, rival) if signal.observed else (rival, left_over)
        if contest[0].beats(contest[1], parameters, is_white=is_white and not signal.observed):
            return None
    coloured = None if is_white or weighted else left_over
    return RingDown(realization(residual, signal.dt), coloured, is_forced)


def _on_grid(fit: Fit, signal: Signal, rival: Autoregression) -> tuple[Autoregression, Signal]:
    """A rival and the residual, both from uneven samples that were interpolated alike."""
    groups = fit.trials.groups

    def even(trials: Iterable[Array]) -> Signal:
        pairs = zip((group.times for group in groups), trials, strict=True)
        return signal.holding(
            [interpolated(t, x[:, 0], np.arange(t[-1] // 1 + 1)) for t, x in pairs]
        )

    samples = even(group.values for group in groups)
    rival = autoregression(samples, len(rival.errors) - 1, center=fit.trials.center)
    return rival, even(batch.residual for batch in fit.batches)


def _in_fading_noise(fit: Fit) -> Fit | None:
    """`fit`, weighted for its noise, if that fades with the exponentials.

    What swells may instead be a brief mode or two, so it must outlast their addition.
    """
    broad: list[Fit] = []
    for added_so_far in range(_BRIEF_MODES):
        residual = Residual(fit)
        if not residual.is_swelling or _stays_coloured(residual, added_so_far):
            break
        broad += [fit] * residual.is_broad
        if len(broad) > 2 or not (added := residual.best_addition()):
            if not broad:
                break
            return reweighted(pruned(reweighted(broad[0]).descended(3), is_trusted=True))
        fit = fit.trials.fit(np.append(fit.rates, added)).descended(3)
    return None


def _completed(fit: Fit, additions: int, most: int) -> Fit:
    """The fit with the exponentials that its residual still holds."""
    neighbours = 0
    for added_so_far in range(MAX_ADDITIONS * (additions > 0)):
        residual = Residual(fit)
        if _stays_coloured(residual, added_so_far):
            break
        added = residual.best_addition()
        if not added or len(fit.rates) + len(added) > most:
            break
        larger = fit.trials.fit(np.append(fit.rates, added)).descended(20)
        # One that halves the residual's variance counts against no limit.
        gain, is_near = fit.misfit - larger.misfit, _is_neighbour(larger)
        if gain < fit.trials.count * math.log(2) / 2:
            additions, neighbours = additions - 1, neighbours + is_near
        if additions < 0 or neighbours > _MAX_NEIGHBOURS or (is_near and gain < _NEIGHBOUR_GAIN):
            break
        if (larger := pruned(larger, is_trusted=True)).misfit > fit.misfit - 1:
            break
        fit = larger
    return fit


def _stays_coloured(residual: Residual, added_so_far: int) -> bool:
    """Whether a few additions have left a floor that is not flat, so that more would be in vain."""
    return added_so_far > 2 and not residual.has_flat_floor


def _is_neighbour(fit: Fit) -> bool:
    """Whether the spectral line of the newest rate overlaps that of an earlier one."""
    newest = fit.rates[-1]
    others = fit.rates[:-1][fit.rates[:-1] != newest.conjugate()]
    widths = abs(newest.real) + np.abs(others.real) + 2 * math.tau / fit.trials.span
    return bool((np.abs(others.imag - newest.imag) < widths).any())


def realization(residual: Residual, dt: float) -> Realization:
    """The exponentials that leave `residual` as a state-space model, with their errors."""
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
    covariance = fit.covariance() * np.outer(scales, scales.conj())
    return Realization(
        step=step.real if trials.is_real else step,
        readout=(modal @ shapes).real if trials.is_real else modal @ shapes,
        dt=dt,
        multipliers=multipliers,
        covariance=covariance,
        pseudo_covariance=covariance[:, trials.partners(fit.rates)] * trials.is_real,
        predictability=np.ones(size),
        chance=np.zeros(size),
    )
