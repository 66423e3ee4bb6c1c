"""Telling a change of a resonant structure from a change of what drives it.

Gusts and blows move energy between modes, and each mode against the noise of the sensors. Every
description of the samples then changes, but the modes do not.
"""

from contextlib import suppress
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from koopspace.data import Recording
from koopspace.errors import InvalidValueError
from koopspace.estimators import States, held_back
from koopspace.metrics import TransportMetric
from koopspace.monitor._comparison import STEADINESS, pairing
from koopspace.monitor._matching import ShapeAngle, is_listed, matching_metric, scales_of
from koopspace.monitor._records import between, end_of, fit_or_none, open_estimator
from koopspace.monitor._search import whitened
from koopspace.operators import Operator
from koopspace.typing import BoolArray, FloatArray

# In blocks of so many rows, an uneven signal has a power that scatters by this share.
_BLOCK, _LEAST_BLOCKS, _UNEVEN = 200, 6, 0.35
# A resonance has a damping ratio under this, and those of a structure have this share of variance.
_SHARP, _MOST = 0.06, 0.6
# A steady segment has a median power of this share of the mean, and one with blows less.
_STEADY = 0.7
_DELAYS = 64
# A mode has changed if by so many errors, which are at least this share of its half-width. Its
# shape errs by at most so many radians for each half-width by which its eigenvalue does.
_APART, _SLIGHT, _TURN = 3.5, 0.05, 0.33
# A mode with this share of the variance is missed on the other side, unless that may lie between
# two blows: it is under this share of the record, and under so many samples.
_STRONG, _BRIEF, _BRIEF_SAMPLES = 0.25, 1 / 8, 2000


def loudness_varies(found: States) -> bool:
    """Whether the power of the leading components is uneven."""
    return _is_uneven(whitened(found.components, 0))


def is_unevenly_driven(found: States) -> bool:
    """Whether most of the record is resonance, under a force whose strength varies."""
    if not _is_uneven(seen := whitened(found.components, 0)):
        return False
    states = whitened(found.states)
    (rows,) = np.nonzero(np.diff(found.steps) < 1.5 * found.cell)  # no gap follows these
    step = np.linalg.lstsq(states[rows], states[rows + 1])[0]
    multipliers, vectors = np.linalg.eig(step)
    is_sharp = 1 - np.abs(multipliers) < _SHARP * np.abs(np.angle(multipliers))
    if not (is_sharp.any() and _is_uneven(states[rows + 1] - states[rows] @ step)):
        return False
    ringing = whitened(states @ vectors[:, is_sharp])
    return bool(np.sum((ringing.T @ seen) ** 2) > _MOST * len(seen) * np.sum(seen**2))


def _is_uneven(rows: FloatArray) -> bool:
    powers = _powers(rows)
    return bool(powers.std() > _UNEVEN * powers.mean())


def _powers(rows: FloatArray) -> FloatArray:
    blocks = np.array_split(np.vecdot(rows, rows), max(len(rows) // _BLOCK, _LEAST_BLOCKS))
    return np.array([block.mean() for block in blocks])


def _is_steady(part: Recording, scales: FloatArray) -> bool:
    rows = np.vstack([run.samples() for run in part.trials])
    powers = _powers(whitened(rows / scales, 0))
    return bool(np.median(powers) > _STEADY * powers.mean())


class _Side(NamedTuple):
    """The fit of a segment, if it has a mode."""

    operator: Operator | None
    seconds: float
    is_long: bool
    is_steady: bool


def borne_out(record: Recording, steps: list[float]) -> list[float]:
    """Those changes at `steps` across which the modes differ by more than their errors."""
    estimator, end = open_estimator(record, most=_DELAYS), end_of(record)
    metric, scales = matching_metric(None, estimator), scales_of(estimator)
    brief = min(_BRIEF * end, _BRIEF_SAMPLES)

    @cache
    def side(start: float, stop: float) -> _Side:
        part, fit = between(record, start, stop), None
        with held_back(), suppress(InvalidValueError):
            fit = fit_or_none(estimator, part)
        # One fit cannot show that a faint mode is there every time.
        fit = fit and fit.with_columns(**{STEADINESS: np.zeros(len(fit.spectrum()))})
        is_steady = part is not None and fit is not None and _is_steady(part, scales)
        return _Side(fit, (stop - start) * record.dt, stop - start > brief, is_steady)

    @cache
    def evidence(start: float, step: float, stop: float) -> float:
        return _evidence(side(start, step), side(step, stop), metric, scales)

    while steps:
        weights = list(map(evidence, [0, *steps], steps, [*steps[1:], end]))
        if (is_kept := _is_spared(np.array(weights))).all():
            break
        steps = list(compress(steps, is_kept))
    return steps


def _evidence(first: _Side, second: _Side, metric: TransportMetric, scales: FloatArray) -> float:
    """How far the modes of two sides differ. From 1, that is a change."""
    if first.operator is None or second.operator is None:
        bare, other = (first, second) if first.operator is None else (second, first)
        return float(other.operator is not None and (bare.is_long or other.is_steady))
    pairs = pairing(first.operator, second.operator, metric, scales)
    (rows,) = np.nonzero(pairs.atoms >= 0)
    a, b, columns = first.operator.spectrum(), second.operator.spectrum(), pairs.atoms[rows]
    widths = np.maximum(np.abs(a.decay_rates[rows]), np.abs(b.decay_rates[columns]))
    own, others = (np.abs(x.table.columns["standard_error"]) ** 2 for x in (a, b))
    errors = np.sqrt((own[rows] + others[columns]) / 2 + pairs.slack[rows])
    # A side that holds a blow or two claims errors below what its length can resolve.
    errors += _SLIGHT * widths + 1 / min(first.seconds, second.seconds)
    moves = np.abs(a.eigenvalues[rows] - b.eigenvalues[columns]) / errors
    # A faulty sensor turns every shape a little.
    turns = ShapeAngle(scales).matrix(a, b)[rows, columns] * widths / errors * is_listed(a)[rows]
    change = max(moves.max(initial=0), np.linalg.norm(turns) / _TURN)
    lost, new = pairs.vanished.max() / _STRONG, pairs.appeared.max() / _STRONG
    lone = min(lost, new), lost * second.is_long, new * first.is_long
    return float(max(change / _APART, *lone))


def _is_spared(evidence: FloatArray) -> BoolArray:
    """All changes but those that fail worse than their neighbours, which then get longer sides."""
    padded = np.pad(evidence, 1, constant_values=np.inf)
    return (evidence >= 1) | (evidence > padded[2:]) | (evidence >= padded[:-2])
