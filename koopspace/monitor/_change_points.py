"""Where along a recording the dynamics change."""

from contextlib import nullcontext
from copy import deepcopy
from functools import cached_property, partial
from itertools import pairwise
from typing import final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._blas import one_blas_thread
from koopspace._frozen import HoldsArrays
from koopspace._tables import PrintsAsTable, Table
from koopspace.data import Recording, Trajectory
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.estimators import Regressor, States, held_back, predicted_states
from koopspace.metrics import Transport, TransportMetric
from koopspace.monitor._excitation import borne_out, is_unevenly_driven, loudness_varies
from koopspace.monitor._jumps import without_jumps
from koopspace.monitor._law import Law
from koopspace.monitor._matching import check_estimator, check_metric, matching_metric
from koopspace.monitor._records import between, fit_or_none, one_record, open_estimator
from koopspace.monitor._recurrence import Recurrence
from koopspace.monitor._search import search
from koopspace.monitor._short_runs import brief_states, unseen_changes
from koopspace.operators import Operator
from koopspace.spectra import SpectralAtom
from koopspace.typing import FloatArray, IntArray

MAX_SAMPLES = 2_000_000
"""The longest recording that is searched. It takes 1 GB or more for each million samples."""

_LEAST_SAMPLES = 256
# Waveforms are read in so many principal components of the channels.
_COMPONENTS = 4
# Analogues have less skill than these on a linear system, on one that is struck, and on several.
_FAINT, _STRUCK, _CLEAR = 0.03, 0.2, 0.4


@final
@frozen(eq=False, repr=False)
class ChangePoints(HoldsArrays, PrintsAsTable):
    """The result of `change_points`. Printing it gives the mode that moved most at each change.

    The segments are fitted when `operators` or `transports` is first read.

    Attributes
    ----------
    indices
        The first row of each new segment, in the array or frame that was given.
    times
        The same in seconds from its start.
    """

    indices: IntArray
    times: FloatArray
    _segments: tuple[Recording, ...]
    _estimator: Regressor | None
    _metric: TransportMetric | None

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        return f"<ChangePoints at rows {self.indices.tolist()}>"

    @cached_property
    def operators(self) -> tuple[Operator | None, ...]:
        """The fit of each segment, or None for one in which no mode stands out from noise."""
        # The default keeps the strongest modes, and has no setting to warn about.
        with held_back() if self._estimator is None else nullcontext():
            return tuple(fit_or_none(self._fitter, segment) for segment in self._segments)

    @cached_property
    def transports(self) -> tuple[Transport | None, ...]:
        """For each change, how the modes before it became those after; None if a side has none."""
        if not len(self):
            return ()
        metric = matching_metric(self._metric, self._fitter)
        return tuple(
            None if a is None or b is None else metric.transport(a, b)
            for a, b in pairwise(self.operators)
        )

    @cached_property
    def _fitter(self) -> Regressor:
        runs = [run for segment in self._segments for run in segment.trials]
        whole = Recording.of_runs(runs, like=self._segments[0])
        shortest = min(max(map(len, segment.trials)) for segment in self._segments)
        return self._estimator or open_estimator(whole, most=shortest // 4)

    def _table(self) -> Table:
        rows = zip(self.indices.tolist(), self.times.tolist(), self.transports, strict=True)
        title = check.counted(len(self), "change")
        header = "row", "seconds", "largest move"
        return Table(title, header, [(row, time, _largest(plan)) for row, time, plan in rows])


def _largest(transport: Transport | None) -> str:
    if transport is None:
        return "no mode on one side"
    price = transport.unmatched or 0.0
    events = [
        (move.cost, f"{_named(move.source)} to {_named(move.target)}") for move in transport.moves
    ]
    events += [(price, f"{_named(lone.atom)} vanished") for lone in transport.vanished]
    events += [(price, f"{_named(lone.atom)} appeared") for lone in transport.appeared]
    return max(events)[1]


def _named(atom: SpectralAtom) -> str:
    return f"{abs(atom.frequency):.4g} Hz (decay {atom.decay_rate:.2g} /s)"


def change_points(
    recording: Trajectory,
    *,
    dt: float | None = None,
    estimator: Regressor | None = None,
    metric: TransportMetric | None = None,
) -> ChangePoints:
    """The rows at which the dynamics change, however many there are.

    A change must stand out from how the recording varies on either side of it. A segment has at
    least about 100 samples. A large jump in the offset of a channel counts as one change.

    Parameters
    ----------
    recording
        One record of one or more channels, with 256 to 2,000,000 samples. It may have gaps.
    dt
        The seconds between samples. It may be left out if `recording` carries a clock.
    estimator, metric
        What fits the segments, and the transport metric that compares the fits. They explain the
        changes, and have no say in where those are.

    Returns
    -------
    ChangePoints
        The `indices` of the changes, and the `transports` that explain them.

    Examples
    --------
    >>> from koopspace.monitor import change_points
    >>> systems = (ks.datasets.Oscillators([f], decay_rates=0.5, diffusion=1) for f in (2, 3))
    >>> x = np.vstack([system.sample(50, dt=0.05, noise=0.1) for system in systems])
    >>> found = change_points(x, dt=0.05)
    >>> found.times.round(), round(abs(found.transports[0].moves[0].target.frequency))
    (array([50.]), 3)
    """
    check.optional(check_estimator)(estimator, "estimator")
    check_metric(metric, "metric")
    record = one_record(recording, dt, estimator)
    if len(record) > MAX_SAMPLES:
        raise SizeLimitError(
            f"change_points stops at {MAX_SAMPLES:,} samples, and recording has {len(record):,}: "
            "decimate it, search it in overlapping parts, or follow it with track"
        )
    if (samples := sum(map(len, record.trials))) < _LEAST_SAMPLES:
        raise InvalidValueError(
            f"recording has {samples} samples, and a change needs {_LEAST_SAMPLES} to show: record "
            "for longer, and put time along the first axis"
        )
    with one_blas_thread():
        steps = _steps(record)
    segments = (between(record, *ends) for ends in pairwise([-np.inf, *steps, np.inf]))
    # They are fitted later, by when the caller may have reused the array.
    kept, found = deepcopy(tuple(filter(None, segments))), np.array(steps, float)
    return ChangePoints(record.rows_at(found), found * record.dt, kept, estimator, metric)


def _steps(record: Recording) -> list[float]:
    """Where the level jumps, and where the record changes once it is rid of those jumps."""
    found, brief = _states(record)
    record, jumps = without_jumps(record, brief or found)
    if jumps:
        try:
            found, brief = _states(record)
        except InvalidValueError:  # nothing else moves
            return jumps
    return _changes(record, found, jumps + (unseen_changes(brief, found, jumps) if brief else []))


def _states(record: Recording) -> tuple[States, States | None]:
    found = predicted_states(record, components=_COMPONENTS)
    if (found.components == found.components[:1]).all():
        raise InvalidValueError(
            f"recording moves only in the first {found.reach} samples of a run, so it shows no "
            "dynamics to change: check that it was not rounded to a constant"
        )
    return found, brief_states(record, found)


def _changes(record: Recording, found: States, known: list[float]) -> list[float]:
    """Where the waveforms change, if the record is nonlinear; or else its law or its energies."""
    law, split = Law.of(found), partial(search, known=known)
    if record.input_count:  # energies and waveforms would also change with the inputs
        return split([law], is_linear=True)
    waveforms = Recurrence.of(found)
    skill, error = waveforms.skill() if waveforms else (0.0, 0.0)
    is_uneven = skill - error < _STRUCK and is_unevenly_driven(found)
    if waveforms and not is_uneven and _is_nonlinear(waveforms, law, skill, error):
        return split([waveforms], is_linear=False)
    steps = split(list(filter(None, [law, Law.of_windows(found)])), is_linear=True)
    if is_uneven:
        return sorted({*known, *borne_out(record, steps)})
    # A short record leaves the skill in doubt. Waveforms are safe to try unless its energy wanders.
    if waveforms and skill > 0 and error > _FAINT / 2 and not loudness_varies(found):
        return max(steps, split([waveforms], is_linear=False), key=len)
    return steps


def _is_nonlinear(waveforms: Recurrence, law: Law, skill: float, error: float) -> bool:
    if skill < max(_FAINT, 2 * error):
        return False
    if skill > _CLEAR:
        return True
    # Linear systems in turn look nonlinear as a whole, but not between their changes.
    return waveforms.skill(search([law], is_linear=True))[0] > max(_FAINT, skill / 3)
