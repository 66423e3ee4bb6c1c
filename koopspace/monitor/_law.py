"""The best split of a stretch by the second moments of rows that describe it.

The place is that of the highest Gaussian likelihood. The evidence does not rest on that model: it
sets the difference between the two sides against the differences among blocks within each side.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from koopspace.estimators import States
from koopspace.monitor._search import BLOCKS, Split, block_edges, delayed, whitened
from koopspace.typing import FloatArray, IntArray

_LEAST_ROWS, _LEAST_SIDE = 200, 75
_PLACES, _LEAST_SPACING = 48, 48
# Each side's covariance is drawn towards the common one, as if by so many more rows.
_PRIOR = 0.1
_LOUDNESS_ROWS = 33
# Real records drift. Where blocks scatter by more than independent rows would, the ratio of
# variances must exceed its quantile by up to this much.
_DRIFT = 3.0
# Sides that differ by this many times the scatter of independent rows may hold further changes.
_MIXED = 6
# Further changes can pass for this much more wandering.
_SLACK = 10
# Without noise, blocks differ by less than this.
_ROUNDING = 1e-6
# A window has about so many numbers. The absolute values of some of them join it, if they predict
# this many times better than chance.
_WINDOW, _FOLDED, _SKEWED = 16, 8, 3.0
# The squared Student's t that energies reach with no change: far more if a mode is lightly damped.
_WANDER, _GAUSSIAN_WANDER = 50.0, 1000.0


class Law(NamedTuple):
    """Real `rows` at these `steps`, of which the leading columns are `given` and predict the rest.

    A row still reads samples from before a change for `reach` steps after it. With a `wander`, the
    squared Student's t along the difference between the sides must also exceed that.
    """

    rows: FloatArray
    given: int
    steps: FloatArray
    reach: int
    wander: float = 0.0

    @staticmethod
    def of(found: States) -> "Law":
        """The outputs, given the states and any known inputs.

        This shows a slight change in a mode that noise drives, and is blind to the mode's energy.
        """
        states, outputs = whitened(found.states), whitened(found.outputs)
        rows = np.column_stack([np.ones(len(states)), states, outputs])
        return Law(rows, 1 + states.shape[1], found.steps, found.reach)

    @staticmethod
    def of_windows(found: States) -> "Law | None":
        """Windows of the leading components, with nothing given, if there are enough.

        Their moments show the energy of each mode, which must change by more than it wanders.
        """
        series = whitened(found.components, 0)
        span = _WINDOW // series.shape[1] + (series.shape[1] > 1)
        delays, following, steps = delayed(series, found.steps, found.cell, span)
        if len(delays) < _LEAST_ROWS:
            return None
        delays = whitened(delays)
        folded = whitened(np.hstack([delays, np.abs(delays[:, :_FOLDED])]))
        surprises = whitened(following - delays @ (delays.T @ following / len(delays)))
        is_skewed = np.sum((folded.T @ surprises) ** 2) > _SKEWED * _FOLDED * surprises.size
        rows, wander = (folded, _WANDER) if is_skewed else (delays, _GAUSSIAN_WANDER)
        rows = np.column_stack([np.ones(len(rows)), rows])
        return Law(rows, 1, steps, span // 2 * found.cell, wander)

    def split(self, start: float, stop: float, level: float) -> Split | None:
        """That between two steps, if there is room. `level` is that of a test at a fixed place."""
        first, last = np.searchsorted(self.steps, [start + self.reach, stop])
        if last - first < _LEAST_ROWS:
            return None
        rows = _levelled(self.rows[first:last], self.given)
        place = _likeliest(rows, self.given)
        step = float(self.steps[first + place])
        # Rows that straddle a change follow neither law, and would pass for scatter within a side.
        before, after = np.searchsorted(self.steps, [step - self.reach, step + self.reach]) - first
        before, after = max(before, 2 * place // 3), min(after, (2 * place + len(rows)) // 3)
        clean = np.delete(rows, slice(before, after), axis=0)
        return Split(*_judged(self, clean, int(before), level), step)


def _levelled(rows: FloatArray, given: int) -> FloatArray:
    """`rows`, whitened and brought to one loudness, so that no burst or glitch outweighs the rest.

    Whitening is triangular, which leaves the residuals of a regression after the given columns.
    """
    residuals = rows @ _whitener(rows.T @ rows / len(rows))[:, given:]
    power = np.pad(np.einsum("ij,ij->i", residuals, residuals), _LOUDNESS_ROWS // 2, "reflect")
    power = np.convolve(power, np.ones(_LOUDNESS_ROWS), "valid")
    rows = rows * (power / (power.mean() or 1) + 1e-12)[:, None] ** -0.5
    return np.asarray(rows @ _whitener(rows.T @ rows / len(rows)))


def _whitener(covariance: FloatArray) -> FloatArray:
    floor = 1e-9 * covariance.trace() / len(covariance) * np.eye(len(covariance))
    return np.asarray(dtrtri(np.linalg.cholesky(covariance + floor).T)[0])


def _block_sums(rows: FloatArray, edges: IntArray) -> FloatArray:
    return np.array([rows[a:b].T @ rows[a:b] for a, b in pairwise(edges.tolist())])


def _likeliest(rows: FloatArray, given: int) -> int:
    """The rows before the split: first among a few places, and then row by row around the best."""
    count, width = rows.shape
    spacing = max(count // _PLACES, _LEAST_SPACING)
    places = np.arange(_LEAST_SIDE, count - _LEAST_SIDE + 1, spacing)
    sums = _block_sums(rows, np.concatenate([[0], places, [count]])).reshape(len(places) + 1, -1)
    sizes, is_before = np.array([places, count - places]), np.tri(len(places), len(sums))
    sides = (np.array([is_before, 1 - is_before]) @ sums).reshape(2, -1, width, width)
    sides = (sides + _PRIOR * np.eye(width)) / (sizes + _PRIOR)[..., None, None]
    volumes = np.log(np.linalg.cholesky(sides).diagonal(0, 2, 3)[..., given:]).sum(axis=-1)
    best = int(np.sum(sizes * volumes, axis=0).argmin())
    start = max(places[best] - 2 * spacing, _LEAST_SIDE)
    stop = min(places[best] + 2 * spacing, count - _LEAST_SIDE)
    misfits = []
    for covariance, volume in zip(sides[:, best], volumes[:, best], strict=True):
        residuals = rows[start:stop] @ _whitener(covariance)[:, given:]
        misfits.append(volume + np.einsum("ij,ij->i", residuals, residuals) / 2)
    return int(start + 1 + np.cumsum(misfits[0] - misfits[1]).argmin())


def _judged(law: Law, rows: FloatArray, place: int, level: float) -> tuple[float, float, bool]:
    """All of a `Split` but its step, from an analysis of variance of the blocks' moments."""
    from scipy.special import fdtri

    (edges, before), freedom, given = block_edges(place, len(rows)), BLOCKS - 2, law.given
    sums, sizes = _block_sums(rows, edges), np.diff(edges)
    between, gap, scatter = _contrast(sums, sizes, given, before)
    gram = scatter @ scatter.T
    within = gram.trace() / freedom + _ROUNDING
    # Satterthwaite: in how many directions the blocks scatter, in effect.
    squares = (np.sum(gram**2) - gram.trace() ** 2 / freedom) / ((freedom - 1) * (freedom + 2))
    directions = np.clip(within**2 / max(squares, 1e-300) - 2 / freedom, 1, scatter.shape[1])
    known, rest = (np.einsum("ij,ij->i", x, x) for x in np.hsplit(rows, [given]))
    independent = np.mean(rest * (known + rest / 2)) - (rows.shape[1] - given) / 2
    bar = fdtri(directions, directions * freedom, 1 - level)
    bar += _DRIFT * max(1 - independent / within, 0)
    # Most neighbouring blocks have no change between them.
    steps = np.sum(np.diff(scatter, axis=0) ** 2, axis=1) / 2
    least = min(within, float(np.median(np.delete(steps, before - 1))) + _ROUNDING)
    evidence, promise = float(between / within / bar), float(between / least / bar)
    if not law.wander:
        return evidence, promise, bool(between > _MIXED * independent)
    along = np.sum((scatter[:, : len(gap)] @ gap) ** 2) / freedom + 1e-300
    limit = float(between * (gap @ gap) / along) / law.wander
    return min(evidence, limit), min(promise, _SLACK * limit), False


def _contrast(
    sums: FloatArray, sizes: IntArray, given: int, before: int
) -> tuple[float, FloatArray, FloatArray]:
    """The sum of squares between the sides, the gap in their moments, and the blocks' residuals.

    So many blocks lie `before` the split. With no change, each row of residuals has about that sum.
    """
    sides = slice(before), slice(before, None)
    # The symmetric moments of the residuals hold each product twice.
    moments = sums[:, given:, given:].reshape(BLOCKS, -1) / math.sqrt(2)
    counts = [int(sizes[side].sum()) for side in sides]
    means = [moments[side].sum(axis=0) / n for side, n in zip(sides, counts, strict=True)]
    gains, pulls = zip(
        *(_regressed(sums[side], given, n) for side, n in zip(sides, counts, strict=True)),
        strict=True,
    )
    gap = means[0] - means[1]
    between = gap @ gap * math.prod(counts) / sum(counts) + sum(gains)
    scatter = moments - sizes[:, None] * np.repeat(means, [before, BLOCKS - before], 0)
    return float(between), gap, np.hstack([scatter, np.vstack(pulls)]) / np.sqrt(sizes)[:, None]


def _regressed(sums: FloatArray, given: int, count: int) -> tuple[float, FloatArray]:
    """What one side's own regression gains over the common one, and each block's pull on it.

    The given columns are whitened for this side alone, as in Wald's test. Under their common
    covariance, two modes in turn would pass for one system that has both.
    """
    total, prior = sums.sum(axis=0), _PRIOR * np.eye(given)
    whitener = _whitener((total[:given, :given] + prior) / count)
    # A block would hide its own pull, so that is taken on the regression of the other blocks.
    others = (total - sums)[:, :given]
    slopes = np.linalg.solve(others[..., :given] + prior, others[..., given:])
    pulls = whitener.T @ (sums[:, :given, given:] - sums[:, :given, :given] @ slopes)
    gain = float(np.sum((whitener.T @ total[:given, given:]) ** 2)) / count
    return gain, pulls.reshape(len(sums), -1) * (1 - 1 / len(sums))
