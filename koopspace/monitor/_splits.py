"""The best place to split a stretch of a recording, and the evidence for a change there.

The place is that of the highest Gaussian likelihood. The evidence does not rest on that model: it
sets the difference between the two sides against the differences among blocks within each side.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from koopspace.monitor._descriptions import Description, smoothed
from koopspace.typing import FloatArray, IntArray

_LEAST_ROWS, _LEAST_SIDE = 200, 75
_PLACES, _LEAST_SPACING, _BLOCKS = 48, 48, 12
# Each side's covariance is drawn towards the common one, as if by so many more rows. A
# linear law needs next to none.
_PRIOR_ROWS, _LINEAR_PRIOR = 20, 0.1
_REWEIGHTINGS, _LOUDNESS_ROWS = 2, 33
# Real records drift. Where blocks scatter by more than independent rows would, the ratio of
# variances must exceed its quantile by up to this much; for waveforms, always by the second.
_DRIFT, _WAVEFORM_DRIFT = 3.0, 1.0
# Further changes can pass for this much more wandering.
_SLACK = 10
_MIXED = 6
# Without noise, blocks differ by less than this.
_ROUNDING = 1e-6


class Split(NamedTuple):
    """A change at `step` is accepted if its `evidence` is above 1.

    `promise` is the evidence that there might be, were further changes on either side removed.
    A stretch `is_mixed` if its sides differ far more than they could under one linear law.
    """

    evidence: float
    promise: float
    is_mixed: bool
    step: float


def best_split(description: Description, start: float, stop: float, level: float) -> Split | None:
    """The split between two steps, if there is room. `level` is that of a test at a fixed place."""
    first, last = np.searchsorted(description.steps, [start + description.reach, stop])
    if last - first < _LEAST_ROWS:
        return None
    rows = _levelled(description.rows[first:last].copy(), description.given)
    place = _likeliest(rows, description)
    return Split(*_judged(rows, description, place, level), float(description.steps[first + place]))


def _levelled(rows: FloatArray, given: int) -> FloatArray:
    """`rows`, whitened and brought to one loudness, so that no burst or glitch outweighs the rest.

    These are the first rounds of Tyler's estimator of scatter. Whitening is triangular, which
    leaves the residuals of a regression after the given columns. `rows` is overwritten.
    """
    for _ in range(1 if given else _REWEIGHTINGS):
        free = rows @ _whitener(rows.T @ rows / len(rows))[:, given:]
        power = np.einsum("ij,ij->i", free, free)
        if given:  # a few residuals are too few to tell the loudness
            power = smoothed(power, _LOUDNESS_ROWS)
        rows *= (power / (power.mean() or 1) + 1e-12)[:, None] ** -0.5
    return rows @ _whitener(rows.T @ rows / len(rows))


def _whitener(covariance: FloatArray) -> FloatArray:
    floor = 1e-9 * covariance.trace() / len(covariance) * np.eye(len(covariance))
    return np.asarray(dtrtri(np.linalg.cholesky(covariance + floor).T)[0])


def _block_sums(rows: FloatArray, edges: IntArray) -> FloatArray:
    return np.array([rows[a:b].T @ rows[a:b] for a, b in pairwise(edges.tolist())])


def _likeliest(rows: FloatArray, description: Description) -> int:
    """The rows before the split: first among a few places, and then row by row around the best."""
    (count, width), given = rows.shape, description.given
    spacing = max(count // _PLACES, _LEAST_SPACING)
    places = np.arange(_LEAST_SIDE, count - _LEAST_SIDE + 1, spacing)
    sums = _block_sums(rows, np.concatenate([[0], places, [count]])).reshape(len(places) + 1, -1)
    sizes, is_before = np.array([places, count - places]), np.tri(len(places), len(sums))
    sides = (np.array([is_before, 1 - is_before]) @ sums).reshape(2, -1, width, width)
    prior = _LINEAR_PRIOR if description.is_linear else _PRIOR_ROWS
    sides += prior * np.eye(width)
    sides /= (sizes + prior)[..., None, None]
    volumes = np.log(np.linalg.cholesky(sides).diagonal(0, 2, 3)[..., given:]).sum(axis=-1)
    best = int(np.sum(sizes * volumes, axis=0).argmin())
    start = max(places[best] - 2 * spacing, _LEAST_SIDE)
    stop = min(places[best] + 2 * spacing, count - _LEAST_SIDE)
    misfits = []
    for covariance, volume in zip(sides[:, best], volumes[:, best], strict=True):
        residuals = rows[start:stop] @ _whitener(covariance)[:, given:]
        squares = np.einsum("ij,ij->i", residuals, residuals)
        # Rows that were each scaled to one length have only a direction.
        misfits.append(volume + (squares if given else width * np.log(squares + 1e-300)) / 2)
    return int(start + 1 + np.cumsum(misfits[0] - misfits[1]).argmin())


def _judged(
    rows: FloatArray, description: Description, place: int, level: float
) -> tuple[float, float, bool]:
    """All of a `Split` but its step, from an analysis of variance of the blocks' moments."""
    from scipy.special import fdtri

    given, freedom, is_mixed, limit = description.given, _BLOCKS - 2, False, math.inf
    before = int(np.clip(round(_BLOCKS * place / len(rows)), 2, _BLOCKS - 2))
    between, gap, scatter = _contrast(rows, description, place, before)
    gram = scatter @ scatter.T
    within = gram.trace() / freedom + _ROUNDING
    # Satterthwaite: in how many directions the blocks scatter, in effect.
    squares = (np.sum(gram**2) - gram.trace() ** 2 / freedom) / ((freedom - 1) * (freedom + 2))
    directions = np.clip(within**2 / max(squares, 1e-300) - 2 / freedom, 1, scatter.shape[1])
    bar = float(fdtri(directions, directions * freedom, 1 - level))
    if given:
        known, rest = (np.einsum("ij,ij->i", x, x) for x in np.hsplit(rows, [given]))
        independent = np.mean(rest * (known + rest / 2)) - (rows.shape[1] - given) / 2
        bar += _DRIFT * max(1 - independent / within, 0)
        is_mixed = description.is_linear and bool(between > _MIXED * independent)
    else:
        bar += _WAVEFORM_DRIFT
        along = np.sum((scatter @ gap) ** 2) / freedom + 1e-300
        limit = float(between * (gap @ gap) / along) / description.wander
    # Most neighbouring blocks have no change between them.
    steps = np.sum(np.diff(scatter, axis=0) ** 2, axis=1) / 2
    least = min(within, float(np.median(np.delete(steps, before - 1))) + _ROUNDING)
    evidence, promise = (
        min(between / within / bar, limit),
        min(between / least / bar, _SLACK * limit),
    )
    return float(evidence), float(promise), is_mixed


def _contrast(
    rows: FloatArray, description: Description, place: int, before: int
) -> tuple[float, FloatArray, FloatArray]:
    """The sum of squares between the sides, the gap in their moments, and the blocks' residuals.

    So many blocks lie `before` the split. With no change, each row of residuals has about that sum.
    """
    count, given = len(rows), description.given
    parts = np.linspace(0, place, before + 1)[:-1], np.linspace(place, count, _BLOCKS - before + 1)
    edges = np.concatenate(parts).astype(np.intp)
    sizes, sums = np.diff(edges), _block_sums(rows, edges)
    sides = slice(before), slice(before, None)
    # The symmetric moments of the free columns hold each product twice.
    moments = sums[:, given:] / np.where(np.arange(rows.shape[1]) < given, 1, math.sqrt(2))
    moments = moments[..., given * description.is_linear :].reshape(_BLOCKS, -1)
    means = [moments[side].sum(axis=0) / sizes[side].sum() for side in sides]
    gap = means[0] - means[1]
    between = float(gap @ gap) * place * (count - place) / count
    scatter = moments - sizes[:, None] * np.repeat(means, [before, _BLOCKS - before], 0)
    if description.is_linear:
        own = [_regressed(sums[side], given, sizes[side].sum()) for side in sides]
        between += sum(gain for gain, _ in own)
        scatter = np.hstack([scatter, np.vstack([pulls for _, pulls in own])])
    return between, gap, scatter / np.sqrt(sizes)[:, None]


def _regressed(sums: FloatArray, given: int, count: int) -> tuple[float, FloatArray]:
    """What one side's own regression gains over the common one, and each block's pull on it.

    The given columns are whitened for this side alone, as in Wald's test. Under their common
    covariance, two modes in turn would pass for one system that has both.
    """
    total, prior = sums.sum(axis=0), _LINEAR_PRIOR * np.eye(given)
    whitener = _whitener((total[:given, :given] + prior) / count)
    # A block would hide its own pull, so that is taken on the regression of the other blocks.
    others = (total - sums)[:, :given]
    slopes = np.linalg.solve(others[..., :given] + prior, others[..., given:])
    pulls = whitener.T @ (sums[:, :given, given:] - sums[:, :given, :given] @ slopes)
    gain = float(np.sum((whitener.T @ total[:given, given:]) ** 2)) / count
    return gain, pulls.reshape(len(sums), -1) * (1 - 1 / len(sums))
