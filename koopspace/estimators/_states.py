"""The state of a recording at each sample, as its past predicts it."""

import math
from typing import NamedTuple

import numpy as np

from koopspace.data import Recording
from koopspace.estimators._identification import (
    ROWS_AN_ENTRY,
    Layout,
    autoregression,
    cholesky,
    variates_of,
    white_cell,
)
from koopspace.estimators._view import View
from koopspace.typing import Array, FloatArray

# The most rows, and the most numbers, in a past. It need only predict, and not resolve modes.
_MAX_PAST, _MAX_ENTRIES = 48, 256
# Two systems in turn can cancel each other's correlations, so a few states are kept regardless.
_LEAST_STATES, _MAX_STATES, _MAX_OUTPUTS = 4, 24, 12
# White noise is averaged away only while so many rows are left.
_LEAST_ROWS = 2048


class States(NamedTuple):
    """A row for each sample, or cell of samples, that has a whole past.

    Attributes
    ----------
    states
        The canonical variates of its past, followed by any known inputs.
    outputs
        Those combinations of its channels that the states predict.
    components
        The leading principal components of its channels.
    steps
        When it was recorded, in steps from the start of the trial.
    cell, reach
        The steps between rows, and those that a past spans.
    """

    states: Array
    outputs: Array
    components: Array
    steps: FloatArray
    cell: int
    reach: int


def predicted_states(recording: Recording, *, components: int) -> States:
    """The states of one model for all of `recording`, with up to so many `components`."""
    runs = [run for run in recording.trials if len(run) > 1]
    signal = View.of_channels(Recording.of_runs(runs, like=recording)).signal
    cell = min(white_cell(signal), max(signal.count() // _LEAST_ROWS, 1))
    signal = signal.averaged(cell)
    width, gap = signal.width, signal.overlap
    room = min(signal.count() // (ROWS_AN_ENTRY * width), (max(signal.lengths) - gap) // 4)
    most = max(min(_MAX_PAST, _MAX_ENTRIES // width, room), 1)
    fitted = autoregression(signal, most, center=True)
    past = min(max(3 * fitted.order // 2 + 1, math.ceil(_LEAST_STATES / width)), most)
    layout = Layout(past, gap, past)
    moments = signal.moments(layout.span, center=True)
    found = variates_of(moments, signal, layout, fitted, is_hidden=True, center=True)
    order = min(max(found.order, _LEAST_STATES), _MAX_STATES, found.instruments.shape[1])

    (read, _, forcing), present = layout.positions(signal), (past + gap) * width
    channels = np.arange(present, present + width - signal.inputs)
    root = cholesky(moments.covariance[np.ix_(channels, channels)], signal.floor)
    whitener = np.linalg.inv(root).conj().T
    _, correlations, axes = np.linalg.svd(found.readout[:order] @ whitener, full_matrices=False)
    chance = (math.sqrt(order) + math.sqrt(len(channels)) + 2) / math.sqrt(moments.count)
    outputs = int(np.clip(np.sum(correlations > chance), 1, _MAX_OUTPUTS))

    def product(rows: Array) -> Array:
        inputs = rows[:, forcing[: (gap + 1) * signal.inputs]]
        now = rows[:, channels]
        parts = rows[:, read] @ found.instruments[:, :order], inputs
        return np.hstack([*parts, now @ whitener @ axes[:outputs].conj().T, now[:, :components]])

    table = np.concatenate(list(map(product, signal.windows(past + gap + 1))))
    steps = [
        run.offset + cell * np.arange(past + gap, length, dtype=float)
        for run, length in zip(runs, signal.lengths, strict=True)
    ]
    edge = order + (gap + 1) * signal.inputs
    states, predicted, leading = np.hsplit(table, [edge, edge + outputs])
    return States(states, predicted, leading, np.concatenate(steps), cell, cell * (past + gap))
