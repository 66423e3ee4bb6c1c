"""The steps from a signal to the modes that it supports."""

import math
from typing import NamedTuple

import attrs
import numpy as np

from koopspace.estimators._identification._modes import Mode, modes_of
from koopspace.estimators._identification._ring_down import ring_down
from koopspace.estimators._identification._screening import screened
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._subspace import Variates, variates
from koopspace.estimators._identification._whiteness import white_cell

MAX_ORDER = 200
"""The most states of a model."""

# Averaging loses 0.1% of the information on a mode that turns by this many radians in a cell.
_FINE_ANGLE = 0.1
# At this many rows to the shortest period, this many passes let this share of the variance alias.
_ROWS_A_PERIOD, _PASSES, _ALIASED = 8, 4, 1e-6
# Past and future cannot span more rows than this, so a longer window is filtered to its band.
_LONGEST_WINDOW = 256
# Least squares takes up to this many rows times columns and exponentials, or else just the start.
_FINISHED_ENTRIES = 2**20


class Search(NamedTuple):
    """Where to look for modes.

    Attributes
    ----------
    is_hidden
        Whether the state is to be found in windows of the signal, and not in single rows.
    lag
        The rows from the past to the future, at least one.
    band
        The highest frequency that matters, in Hz, and the seconds over which to resolve it.
    """

    is_hidden: bool
    center: bool = True
    lag: int = 1
    band: tuple[float, float] | None = None


class Identified(NamedTuple):
    """The modes in the band.

    Attributes
    ----------
    is_driven, is_exact
        Whether noise drives them, and whether the signal has no noise at all.
    lead
        The seconds over which their shapes were predicted, and so had time to decay.
    kept
        The share of the variance that is in the band, leaving out white noise where it is known.
    """

    modes: list[Mode]
    is_driven: bool
    is_exact: bool
    lead: float
    kept: float

    @property
    def rank(self) -> int:
        """The rank of an operator with all the modes."""
        return sum(mode.rank for mode in self.modes)


def identify(signal: Signal, search: Search) -> Identified:
    """The modes of `signal`: by least squares if it rings down, and otherwise by instruments."""
    found, kept = search_variates(signal, search)
    modes, is_driven = [], not found.is_exact
    if order := min(found.order, MAX_ORDER):
        model = found.realization(order)
        # Averaging left only noise at its highest frequency, and a negative multiplier has no root.
        modes = [
            mode
            for mode in modes_of(model)
            if model.dt == signal.dt or not (mode.is_real and mode.eigenvalue.imag)
        ]
    if is_driven and not found.signal.overlap and (better := _finish(signal, found, modes, search)):
        modes, is_driven = better, False
    elif is_driven and modes:
        modes = screened(modes, is_hidden=search.is_hidden)
    if search.band is not None and modes:
        total = sum(mode.variance for mode in modes)
        modes = [mode for mode in modes if abs(mode.eigenvalue.imag) <= math.tau * search.band[0]]
        kept *= sum(mode.variance for mode in modes) / total
    lead = (found.layout.gap + 1) * found.signal.dt * is_driven
    return Identified(modes, is_driven, found.is_exact, lead, kept)


def search_variates(signal: Signal, search: Search, *, least: int = 0) -> tuple[Variates, float]:
    """The variates of `signal` at the lowest rate that serves, and the share of variance left."""
    cell, kept = white_cell(signal), 1.0
    coarse = signal.averaged(cell)
    if search.band is not None and search.band[1] > _LONGEST_WINDOW * coarse.dt:
        further = int(1 / (_ROWS_A_PERIOD * search.band[0] * coarse.dt))
        if further > 1 and max(coarse.lengths) >= 64 * further:
            smooth = coarse.averaged(further, passes=_PASSES)
            before, after = (part.energy() / part.count() for part in (coarse, smooth))
            floor = smooth.floor + _ALIASED * max(before - after, 0)
            coarse, kept = attrs.evolve(smooth, floor=floor), after / before
    lag = math.ceil(search.lag * signal.dt / coarse.dt - 1e-9)
    found = variates(coarse, lag=lag, is_hidden=search.is_hidden, center=search.center, least=least)
    return found, kept


def _finish(signal: Signal, found: Variates, modes: list[Mode], search: Search) -> list[Mode]:
    """The modes of `signal` as a ring-down, from these first guesses; or none if it is not one."""
    is_early = found.layout.padding > 0
    if not (is_early or (modes and _may_ring_down(found.signal, modes))):
        return []
    # Only several trials can show an eigenvalue twice, and exponentials would count it once.
    if len(signal.lengths) > 1 and any(len(m.shape) > 1 and not m.nilpotent.any() for m in modes):
        return []
    guesses = np.array([value for mode in modes for value in _spread_out(mode)], complex)
    fastest = np.abs(guesses).max() * signal.dt if modes else math.inf
    cell = min(round(found.signal.dt / signal.dt), _FINE_ANGLE / max(fastest, 1e-12))
    fine = signal.averaged(2 ** int(math.log2(max(cell, 1))))
    rates, row = guesses * fine.dt, len(guesses) + fine.width + 1
    rates.imag[np.isclose(rates.imag, math.pi, rtol=1e-12, atol=0)] = math.pi
    is_long = fine.count() * row > _FINISHED_ENTRIES
    model = ring_down(
        fine.head(_FINISHED_ENTRIES // (8 * row * len(fine.lengths))) if is_long else fine,
        rates,
        found.autoregression,
        explained=0 if is_early else sum(mode.variance for mode in modes) / 2,
        most=MAX_ORDER if search.is_hidden else signal.width,
        center=search.center,
    )
    better = [] if model is None else modes_of(model)
    if is_long and modes and not _vagueness(better) < _vagueness(modes):
        return []
    return better


def _may_ring_down(signal: Signal, modes: list[Mode]) -> bool:
    """Whether the start of `signal` has the energy that a mode without forcing would put there."""
    mode = max(modes, key=lambda mode: mode.variance * mode.decay_rate)
    rows = 2 / max(mode.decay_rate * signal.dt, 1 / signal.count())
    return signal.head(math.ceil(rows)).energy() > mode.variance * signal.count() / 2


def _vagueness(modes: list[Mode]) -> float:
    return max((abs(mode.error) for mode in modes), default=math.inf)


def _spread_out(mode: Mode) -> list[complex]:
    """As many distinct eigenvalues as the mode's rank, within its error."""
    size = len(mode.shape)
    spacing = max(abs(mode.error), 1e-3 * abs(mode.eigenvalue.real))
    values = [mode.eigenvalue + spacing * (k - (size - 1) / 2) for k in range(size)]
    return values + [value.conjugate() for value in values if mode.is_paired]
