"""Changes where dropouts leave only runs that are shorter than the past of a state.

A state has as long a past as the longest run allows, which shows slight changes but leaves no rows
in such a stretch. So the record is also read with a past that fits there. That cannot tell the
modes apart, and takes a shift of energy for a change of law, so the spectrum must change too.
"""

import numpy as np

from koopspace.data import Recording
from koopspace.estimators import States, predicted_states
from koopspace.monitor._excitation import loudness_varies
from koopspace.monitor._law import Law
from koopspace.monitor._search import level_for, search, whitened
from koopspace.typing import FloatArray

# A stretch of so many rows can hold a change, and is unseen if less than this share is read.
_STRETCH, _SEEN = 200, 0.5
# Shorter runs have no room for the two rows of past that show a frequency.
_LEAST_RUN = 6
# A change needs this much evidence, and spectra that overlap by less than this. Where the loudness
# varies, so do the heights of their peaks, and only peaks that move can count.
_CLEAR, _OVERLAP, _UNEVEN_OVERLAP = 2.0, 0.8, 0.5
_LAGS = 128


def brief_states(record: Recording, found: States) -> States | None:
    """Those with a past that suits the shortest runs, if a stretch of such runs was not `found`."""
    lengths = np.array([len(run) for run in record.trials if len(run) >= _LEAST_RUN], int)
    if len(own := np.repeat(lengths, lengths)) < _STRETCH:
        return None
    usual = min(map(np.median, np.array_split(own, len(own) // _STRETCH)))
    if _SEEN * usual >= found.reach:
        return None
    length = int(4 * usual / 3)  # a past is up to a quarter of that, and so a third of such a run
    runs = (run.cut(i, i + length) for run in record.trials for i in range(0, len(run), length))
    pieces = Recording.of_runs(runs, like=record)
    return predicted_states(pieces, components=found.components.shape[1])


def unseen_changes(brief: States, found: States, known: list[float]) -> list[float]:
    """The further steps at which `brief` changes, where little was `found` on either side."""
    law, series, times = Law.of(brief), whitened(brief.components, 0), brief.steps
    most = _UNEVEN_OVERLAP if loudness_varies(brief) else _OVERLAP

    def is_change(start: float, step: float, stop: float) -> bool:
        first, row, last = np.searchsorted(times, [start, step, stop])
        nearby = np.clip([row - _STRETCH, row, row + _STRETCH], 0, len(times) - 1)
        seen = found.cell * np.diff(np.searchsorted(found.steps, times[nearby]))
        if step in known or np.all(seen >= _SEEN * np.diff(nearby)):
            return False
        split = law.split(start, stop, level_for(len(times)))
        if split is None or split.evidence < _CLEAR:
            return False
        a, b = (_peaks(series[side], times[side]) for side in (slice(first, row), slice(row, last)))
        return bool(np.sqrt(a * b).sum() < most)

    cuts = [0, *search([law], is_linear=True, known=known), np.inf]
    return [trio[1] for trio in zip(cuts, cuts[1:], cuts[2:], strict=False) if is_change(*trio)]


def _peaks(series: FloatArray, steps: FloatArray) -> FloatArray:
    """The shares of the spectrum above its median. Its lags reach across the gaps in `steps`."""
    series, covariances = series - series.mean(axis=0), np.zeros(_LAGS)
    for lag in range(1, _LAGS):
        later = np.searchsorted(steps, steps + lag - 0.5).clip(max=len(steps) - 1)
        (rows,) = np.nonzero(np.abs(steps[later] - steps - lag) < 0.5)
        covariances[lag] = np.vdot(series[rows], series[later[rows]]) / max(len(rows), 1)
    power = np.fft.rfft(covariances * np.hanning(2 * _LAGS)[_LAGS:], 4 * _LAGS).real
    peaks = np.maximum(power - np.median(power), 0)
    return np.asarray(peaks / (peaks.sum() or 1))
