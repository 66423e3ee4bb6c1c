"""Descriptions of a recording in which a change of dynamics is a change of second moments."""

from typing import NamedTuple

import numpy as np

from koopspace.data import Recording, windows
from koopspace.estimators import States, predicted_states
from koopspace.typing import Array, FloatArray

# A waveform is described by about so many numbers, from so many principal components of the
# channels, and by the absolute values of so many of their leading combinations.
_WAVEFORM, _COMPONENTS, _FOLDED = 16, 4, 8
# Absolute values matter if they predict this many times better than chance.
_NONLINEAR = 3.0
_LOUDNESS_ROWS = 129
# The energy of a lightly damped mode wanders far more than a waveform that repeats.
_WANDER, _GAUSSIAN_WANDER = 40.0, 1000.0
_DITHER, _ROUNDING = 1e-3, 1e-10


class Description(NamedTuple):
    """Real `rows`, at these `steps` from the start of the recording.

    Attributes
    ----------
    reach
        How many steps after a change a row still reads samples from before it.
    given
        How many leading columns are taken as given, so that only the law of the others counts.
    is_linear
        Whether a regression on those is the whole law. That of a nonlinear system also depends on
        where the state has been.
    wander
        With nothing given: the squared Student's t that a slow state can reach with no change.
    """

    rows: FloatArray
    steps: FloatArray
    reach: int
    given: int = 0
    is_linear: bool = False
    wander: float = 0.0


def described(recording: Recording) -> list[Description]:
    """How each sample follows from the state; and the waveform, which is a window of samples.

    The first sees a slight change in a mode that noise drives, and is blind to the mode's energy.
    The second sees changes that no linear prediction shows.
    """
    found = predicted_states(recording, components=_COMPONENTS)
    states, outputs = _whitened(_real(found.states)), _whitened(_real(found.outputs))
    rows = np.column_stack([np.ones(len(states)), states, outputs])
    law = Description(rows, found.steps, found.reach, given=1 + states.shape[1], is_linear=True)
    # A waveform would also change with the known inputs.
    return [law] if recording.input_count else _with_waveform(law, found)


def _with_waveform(law: Description, found: States) -> list[Description]:
    series = _real(found.components)
    # With no noise at all, the few windows that straddle a change would have directions to
    # themselves, and outweigh all the others.
    series = series + np.random.default_rng(0).normal(0, _DITHER * series.std(), series.shape)
    span = _WAVEFORM // series.shape[1] + (series.shape[1] > 1)
    # Each window is followed by one more row, with no gap anywhere.
    (starts,) = np.nonzero(found.steps[span:] - found.steps[:-span] < (span + 0.5) * found.cell)
    if len(starts) < _LOUDNESS_ROWS:
        return [law]
    delays = _whitened(windows(series, span).real[starts].reshape(len(starts), -1))
    folded = _whitened(np.hstack([delays, np.abs(delays[:, :_FOLDED])]))
    later = series[starts + span] - series[starts + span].mean(axis=0)
    surprises = _whitened(later - delays @ (delays.T @ later / len(later)))
    sizes = np.linalg.norm(surprises, axis=1)
    sizes /= smoothed(sizes, _LOUDNESS_ROWS) + _ROUNDING
    # In a linear Gaussian system, nothing predicts either the surprises or their relative sizes.
    of_values, of_sizes = (
        np.sum((folded.T @ target) ** 2) / max(target.size * columns, 1)
        for target, columns in [(surprises, _FOLDED), (_whitened(sizes[:, None]), len(folded.T))]
    )
    steps, reach = found.steps[starts + span // 2], span // 2 * found.cell
    if max(of_values, of_sizes) < _NONLINEAR:
        return [law, Description(delays, steps, reach, wander=_GAUSSIAN_WANDER)]
    rows = np.column_stack([np.ones(len(folded)), folded])
    law = law._replace(is_linear=bool(of_values < _NONLINEAR))
    return [law, Description(rows, steps, reach, wander=_WANDER)]


def smoothed(values: FloatArray, rows: int) -> FloatArray:
    """The mean over an odd number of `rows` around each of `values`."""
    padded = np.pad(values, rows // 2, "reflect")
    return np.asarray(np.convolve(padded, np.full(rows, 1 / rows), "valid"), float)


def _real(rows: Array) -> FloatArray:
    return np.hstack([rows.real, rows.imag]) if np.iscomplexobj(rows) else rows.real


def _whitened(rows: FloatArray) -> FloatArray:
    """The principal components that are above rounding, at unit variance, the largest first."""
    rows = rows - rows.mean(axis=0)
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    (kept,) = np.nonzero(variances > _ROUNDING * variances.max(initial=0))
    return np.asarray(rows @ (axes[:, kept] / np.sqrt(variances[kept]))[:, ::-1])
