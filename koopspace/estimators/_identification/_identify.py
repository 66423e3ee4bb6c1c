"""The steps from a signal to the modes that it supports."""

import math
from typing import NamedTuple

import attrs
import numpy as np

from koopspace.data import whole_above
from koopspace.estimators._identification._bridges import without_bridges
from koopspace.estimators._identification._brief import brief_ring_down
from koopspace.estimators._identification._filling import filled
from koopspace.estimators._identification._finish import finish
from koopspace.estimators._identification._levelling import confirmed, levelled
from koopspace.estimators._identification._modes import Mode, free_response, total_variance
from koopspace.estimators._identification._screening import is_clear, screened
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._subspace import Variates, variates
from koopspace.estimators._identification._tones import tones
from koopspace.estimators._identification._whiteness import white_cell

# At this many rows to the shortest period, this many passes let this share of the variance alias.
_ROWS_A_PERIOD, _PASSES, _ALIASED = 8, 4, 1e-6
# Past and future cannot span more rows than this, so a longer window is filtered to its band.
_LONGEST_WINDOW = 256
_ZOOM, _LEAST_ROWS, _CHECKED_ROWS = 8, 64, 2**14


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
    is_linear
        Whether the signal is linear in the recorded channels.
    """

    is_hidden: bool
    center: bool = True
    lag: int = 1
    band: tuple[float, float] | None = None
    is_linear: bool = True

    def lag_in(self, coarse: Signal, dt: float) -> int:
        """`lag`, which counts rows that are `dt` seconds apart, in rows of `coarse`."""
        return whole_above(self.lag * dt / coarse.dt)

    def variates_in(self, coarse: Signal, dt: float, *, least: int = 0) -> Variates:
        """The variates of `coarse`, which was made from rows that are `dt` seconds apart."""
        lag = self.lag_in(coarse, dt)
        return variates(coarse, lag=lag, is_hidden=self.is_hidden, center=self.center, least=least)


class Identified(NamedTuple):
    """The modes in the band.

    Attributes
    ----------
    is_driven, is_exact
        Whether noise drives them, and whether the signal has no noise at all.
    kept
        The share of the variance that is in the band, leaving out white noise where it is known.
    variates
        Those that the modes, or the first guesses at them, came from.
    spans_gaps
        Whether the samples between gaps were all read, however short their runs.
    """

    modes: list[Mode]
    is_driven: bool
    is_exact: bool
    kept: float
    variates: Variates
    spans_gaps: bool = False

    @property
    def memory(self) -> int:
        """How many earlier rows help to predict a row."""
        return self.variates.autoregression.order

    @property
    def lead(self) -> float:
        """The seconds over which the shapes were predicted, and so had time to decay."""
        return (self.variates.layout.gap + 1) * self.variates.signal.dt * self.is_driven

    @property
    def rank(self) -> int:
        """The rank of an operator with all the modes."""
        return sum(mode.rank for mode in self.modes)


def identify(signal: Signal, search: Search) -> Identified:
    """The modes of `signal`: by least squares if it rings down, and otherwise by instruments."""
    found, kept = search_variates(signal, search)
    modes, is_exact = _by_instruments(found, signal, search)
    if not modes and kept < 1:  # the filter's own memory can hide a broad mode
        found, kept = search_variates(signal, search._replace(band=None))
        modes, is_exact = _by_instruments(found, signal, search)
    is_filtered, is_driven = found.signal.overlap > signal.overlap, not is_exact
    is_plain = signal.observed is not None or not signal.overlap
    may_finish = is_driven and is_plain and not (is_filtered or signal.inputs)
    if whole := filled(signal) if is_driven and search.is_linear else None:
        found, kept = search_variates(whole, search)
        modes = _by_instruments(found, whole, search)[0]
    if may_finish and (better := finish(signal, found, modes, is_hidden=search.is_hidden)):
        modes, is_driven = better, False
    settled = 0 if is_driven else sum(mode.rank for mode in modes)
    if may_finish and search.is_hidden and (better := brief_ring_down(found, above=settled)):
        modes, is_driven = better, False
    spans_gaps, signal = bool(whole) or not (is_driven or is_exact), whole or signal
    if is_driven:
        found, modes = _with_tones(*_refitted(found, modes, signal, search), signal, search)
    duration = signal.count() * signal.dt
    return concluded(
        modes, found, search, duration, is_driven=is_driven, is_exact=is_exact, kept=kept
    )._replace(spans_gaps=spans_gaps and signal.observed is not None)


def concluded(
    modes: list[Mode],
    found: Variates,
    search: Search,
    duration: float,
    *,
    is_driven: bool,
    is_exact: bool,
    kept: float,
) -> Identified:
    """Those of `modes`, from `duration` seconds of signal, that are real and in the band."""
    if is_driven and found.signal.observed:
        modes = without_bridges(modes, found.signal)
    if is_driven:
        is_forced = found.signal.inputs > 0
        modes = screened(modes, duration=duration, is_hidden=search.is_hidden, is_forced=is_forced)
    if not (total := total_variance(modes)):  # only the first samples of a run moved at all
        modes = []
    if search.band is not None and modes:
        modes = [mode for mode in modes if abs(mode.eigenvalue.imag) <= math.tau * search.band[0]]
        kept *= total_variance(modes) / total
    return Identified(modes, is_driven, is_exact, kept, found)


def _by_instruments(found: Variates, signal: Signal, search: Search) -> tuple[list[Mode], bool]:
    """The modes of these variates, and whether they are exact.

    Beside a fast mode, a past is too short to separate slow ones. They are then found again, at a
    lower rate.
    """
    # Averaging leaves only noise at its highest frequency, and a negative multiplier has no root.
    modes = [
        mode
        for mode in found.modes()
        if found.signal.dt == signal.dt or not (mode.is_real and mode.eigenvalue.imag)
    ]
    speeds, coarse = np.abs([mode.eigenvalue for mode in modes]), found.signal
    if not (
        search.is_hidden
        and any(map(found.may_blend, modes))
        and max(coarse.lengths) >= _ZOOM * _LEAST_ROWS
    ) or (found.is_exact and _continues(modes, coarse)):
        return modes, found.is_exact
    slow = variates(_smoothed(coarse, _ZOOM)[0], lag=1, is_hidden=True, center=search.center)
    slow_modes = _by_instruments(slow, signal, search)[0]
    # The two lists meet in the widest gap between modes, so that none is in both or in neither.
    edge = math.tau / (_ROWS_A_PERIOD * slow.signal.dt)
    marks = np.sort(
        np.clip([*speeds, *(abs(m.eigenvalue) for m in slow_modes), 0, np.inf], edge, 2 * edge)
    )
    edge = marks[widest := np.diff(marks).argmax()] + np.diff(marks)[widest] / 2
    fast, before = (
        [m for m in modes if (abs(m.eigenvalue) > edge) == side] for side in (True, False)
    )
    after = [mode for mode in slow_modes if abs(mode.eigenvalue) <= edge]
    # The filter leaves a gap before the future, so the first list is better unless it is shorter.
    is_richer = found.is_exact or _clear_rank(after) > _clear_rank(before)
    return (after + fast if is_richer else modes), False


def _with_tones(
    found: Variates, modes: list[Mode], signal: Signal, search: Search
) -> tuple[Variates, list[Mode]]:
    """The same; or if a driven signal holds tones, those beside the modes of what they leave."""
    may_hold_tones = search.is_hidden and search.is_linear and not signal.inputs
    if may_hold_tones and (steady := tones(signal, found, list(filter(is_clear, modes)))):
        lag = search.lag_in(steady.rest, signal.dt)
        new = search_variates(steady.rest, search._replace(lag=lag))[0]
        new, others = _refitted(new, _by_instruments(new, signal, search)[0], signal, search)
        if not steady.echo_in(list(filter(is_clear, others))):
            return new, others + steady.modes
    return found, modes


def _refitted(
    found: Variates, modes: list[Mode], signal: Signal, search: Search
) -> tuple[Variates, list[Mode]]:
    """The variates and modes of a driven signal, found again where the first were ill served."""

    def again(rows: Signal, least: int) -> tuple[Variates, list[Mode]]:
        new = search.variates_in(rows, signal.dt, least=least)
        return new, _by_instruments(new, signal, search)[0]

    # The level of an interpolated signal only shows how densely it was sampled.
    may_level = search.is_linear and not signal.overlap
    if may_level and (even := levelled(found.signal, found.autoregression.order)):
        new, others = again(even, 0)
        if others := confirmed(others, modes, signal.count() * signal.dt):
            found, modes = new, others
    if search.is_hidden and found.is_hasty(modes):
        longer, more = again(found.signal, 2 * found.layout.past * signal.width)
        if _clear_rank(more) >= _clear_rank(modes):
            return longer, more
    return found, modes


def _clear_rank(modes: list[Mode]) -> int:
    return sum(mode.rank for mode in modes if is_clear(mode))


def _continues(modes: list[Mode], signal: Signal) -> bool:
    """Whether these modes give the whole of a long stretch, and not just each next row."""
    rows = max(signal.head(_CHECKED_ROWS).chunks(), key=len)
    free = free_response(modes, rows, signal.dt * np.arange(len(rows), dtype=float))
    return bool(np.mean(np.abs(rows - free) ** 2) < signal.floor)


def _smoothed(signal: Signal, cell: int) -> tuple[Signal, float]:
    """`signal` filtered and decimated by `cell`, and the share of its variance that is left."""
    smooth = signal.averaged(cell, passes=_PASSES)
    before, after = (part.energy() / part.count() for part in (signal, smooth))
    floor = smooth.floor + _ALIASED * max(before - after, 0)
    return attrs.evolve(smooth, floor=floor), after / before


def search_variates(signal: Signal, search: Search, *, least: int = 0) -> tuple[Variates, float]:
    """The variates of `signal` at the lowest rate that serves, and the share of variance left."""
    cell, kept = white_cell(signal), 1.0
    coarse = signal.averaged(cell)
    if search.band is not None and search.band[1] > _LONGEST_WINDOW * coarse.dt:
        further = int(1 / (_ROWS_A_PERIOD * search.band[0] * coarse.dt))
        if further > 1 and max(coarse.lengths) >= _LEAST_ROWS * further:
            coarse, kept = _smoothed(coarse, further)
    return search.variates_in(coarse, signal.dt, least=least), kept
