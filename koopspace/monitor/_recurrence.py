"""The best split of a stretch by where its waveforms come back.

Each window of samples is linked to its *analogues*, the most similar windows at other times. Under
one system they lie all along the stretch, and under two they stay on their own side. That needs no
model, and so suits nonlinear systems. It would mistake the wandering energy of a linear one.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from koopspace.estimators import States
from koopspace.monitor._search import BLOCKS, Split, block_edges, delayed, whitened
from koopspace.typing import BoolArray, FloatArray, IntArray

_Singles: TypeAlias = NDArray[np.float32]

# The samples in a window, and in the middle parts of it that show its shape and its detail.
_SPAN, _SHAPE, _DETAIL = 24, slice(4, 20), slice(8, 16)
# A stretch is read as up to so many pieces of consecutive windows, with so many on each side.
_PIECE, _MOST_PIECES, _LEAST_SIDE = 12, 256, 8
_LEAST_ROWS = _PIECE * (2 * _LEAST_SIDE + 4)
_SHIFTS = np.random.default_rng(0).random(_MOST_PIECES)
# One window in so many is linked, to its analogue in each of so many pieces.
_STRIDE, _ANALOGUES = 6, 4
# Windows within this share of a stretch are alike merely for being near in time.
_NEAR = 0.08
# The place is the best of many and blocks are not quite independent, so Student's t must exceed its
# quantile by this factor. A split has promise at so many standard errors of independent pieces.
_MARGIN, _PROMISING = 1.5, 4.5
# Skill is measured on so many windows, with so many analogues each, and its error on so many runs.
_TRIALS, _WITNESSES, _RUNS = 1536, 6, 64
# This is just under the ratio of a random walk, which looks the same at every rate.
_SLOW = 0.05


class Recurrence(NamedTuple):
    """Some `readings` of each window, the sample `following` it, and the step at its middle."""

    readings: list[_Singles]
    following: FloatArray
    steps: FloatArray

    @staticmethod
    def of(found: States) -> "Recurrence | None":
        """The windows of the leading components that hold no gap, if there are enough."""
        series, steps, cell = whitened(found.components, 0), found.steps, found.cell
        while len(series) > _MOST_PIECES * _PIECE and _is_oversampled(series):
            series, steps, cell = series[::2], steps[::2], 2 * cell
        delays, following, middles = delayed(series, steps, cell, _SPAN)
        if len(delays) < _LEAST_ROWS:
            return None
        readings = _readings(delays.reshape(len(delays), _SPAN, -1))
        return Recurrence([x[:, :_SPAN].astype(np.float32) for x in readings], following, middles)

    def skill(self, changes: Sequence[float] = ()) -> tuple[float, float]:
        """The share of what regression leaves over that analogues predict, and its standard error.

        Each stretch between `changes` has its own regression. A linear system gives a share of 0.
        """
        edges = np.searchsorted(self.steps, [0, *changes, math.inf]).tolist()
        parts = [self._agreement(a, b) for a, b in pairwise(edges) if b - a >= 4 * _SPAN]
        products = np.concatenate(parts or [np.zeros(_RUNS)])
        # Neighbouring products are not independent, so their error is taken from runs of them.
        means = [run.mean() for run in np.array_split(products, _RUNS)]
        return float(np.mean(means)), float(np.std(means)) / math.sqrt(_RUNS)

    def _agreement(self, first: int, last: int) -> FloatArray:
        """The surprises after some of these rows, times those after their analogues, as shares."""
        picked = _pieces(first, last).ravel()
        rows, later = self.readings[0][picked], self.following[picked]
        given = whitened(rows.astype(float))
        surprises = np.tanh(whitened(later - given @ (given.T @ later / len(later))))
        surprises -= surprises.mean(axis=0)
        trials = min(max(_TRIALS * (last - first) // len(self.steps), _RUNS), len(rows))
        asked = np.arange(trials) * len(rows) // trials
        gaps = rows[asked] @ -rows.T
        gaps += np.vecdot(rows, rows) / 2
        near = max(_SPAN, round(_NEAR * len(rows)))
        for row, own in zip(gaps, asked.tolist(), strict=True):
            row[max(own - near, 0) : own + near + 1] = np.inf
        products = surprises[asked] * surprises[_least(gaps, _WITNESSES)].mean(axis=0)
        return np.asarray(products.mean(axis=1) / np.mean(surprises**2))

    def split(self, start: float, stop: float, level: float) -> Split | None:
        """That between two steps, if there is room. `level` is that of a test at a fixed place."""
        from scipy.special import stdtrit

        first, last = np.searchsorted(self.steps, [start, stop]).tolist()
        if last - first < _LEAST_ROWS:
            return None
        pieces = _pieces(first, last)
        links, is_far = _links(self.readings, pieces)
        place, score = _weakest_cut(links, is_far)
        bar = _MARGIN * float(stdtrit(BLOCKS * (BLOCKS - 3) // 2, 1 - level))
        evidence, row = _student(links, is_far, place) / bar, int(pieces[place, 0])
        # Where the pieces lie far apart, the place is sought again among closer ones.
        while evidence >= 1 and (spacing := int(np.ptp(pieces)) // len(pieces)) > 2 * _PIECE:
            reach = _MOST_PIECES * max(spacing // 16, _PIECE // 2)
            pieces = _pieces(max(row - reach, first), min(row + reach, last))
            row = int(pieces[_weakest_cut(*_links(self.readings, pieces))[0], 0])
        return Split(evidence, max(evidence, score / _PROMISING), False, float(self.steps[row]))


def _readings(windows: FloatArray) -> Iterator[FloatArray]:
    """Three senses in which (count, span, components) windows can be alike. Their errors differ."""
    count = len(windows)
    # Whitening a whole window only half way shows its finer features, but not mostly noise.
    yield whitened(windows.reshape(count, -1), 0.5)
    yield whitened(windows[:, _DETAIL].reshape(count, -1))
    middles = windows[:, _SHAPE]
    shapes = (middles - middles.mean(axis=1, keepdims=True)).reshape(count, -1)
    yield whitened(shapes / np.linalg.norm(shapes, axis=1, keepdims=True), 0)


def _is_oversampled(series: FloatArray) -> bool:
    """Whether a window shows little of a waveform: it moves far less in a quarter than in a few."""
    lags = _SPAN // 4, _SPAN, 2 * _SPAN, 4 * _SPAN
    short, *long = (np.mean((series[lag:] - series[:-lag]) ** 2) for lag in lags)
    return bool(short < _SLOW * max(long))


def _pieces(first: int, last: int) -> IntArray:
    """The (pieces, windows) rows that stand for a stretch, spread along it."""
    count = min((last - first) // _PIECE, _MOST_PIECES)
    spacing = (last - first) / count
    # At an even spacing, they could all fall on the same few phases of a periodic record.
    starts = first + spacing * np.arange(count) + (spacing - _PIECE) * _SHIFTS[:count]
    return np.asarray(starts.astype(np.intp)[:, None] + np.arange(_PIECE))


def _links(readings: Sequence[_Singles], pieces: IntArray) -> tuple[FloatArray, BoolArray]:
    """The links between each two pieces beyond those expected, and which two may have any."""
    count = len(pieces)
    order, owners = np.arange(count), np.arange(count).repeat(_PIECE // _STRIDE)
    is_far = np.abs(order[:, None] - order) > max(_SPAN // _PIECE, _NEAR * count)
    is_barred = ~is_far[owners]
    found = [_analogues(rows[pieces], is_barred) for rows in readings]
    pairs = count * owners + np.array(found)
    links = np.bincount(pairs.ravel(), minlength=count**2).reshape(count, count)
    links = links + links.T
    # Some pieces resemble many others, wherever those are.
    rates = links.sum(axis=1) / is_far.sum(axis=1)
    return (links - rates[:, None] - (rates - rates.mean())) * is_far, is_far


def _analogues(pieces: _Singles, is_barred: BoolArray) -> IntArray:
    """The (analogues, linked windows) pieces that hold the nearest."""
    asked = pieces[:, _STRIDE // 2 :: _STRIDE].reshape(-1, pieces.shape[2])
    # With one more column, a product is half the squared distance less a constant of the row.
    asked = np.hstack([-asked, np.ones((len(asked), 1), np.float32)])
    known = np.dstack([pieces, np.vecdot(pieces, pieces) / 2]).transpose(1, 2, 0).copy()
    gaps = asked @ known[0]
    for others in known[1:]:
        np.minimum(gaps, asked @ others, out=gaps)
    gaps[is_barred] = np.inf
    return _least(gaps, _ANALOGUES)


def _least(gaps: _Singles, count: int) -> IntArray:
    """The (count, rows) columns of the least `gaps`, which it overwrites. A partition is slower."""
    columns = np.empty((count, len(gaps)), np.intp)
    for found in columns:
        gaps[np.arange(len(gaps)), gaps.argmin(axis=1, out=found)] = np.inf
    return columns


def _weakest_cut(links: FloatArray, is_far: BoolArray) -> tuple[int, float]:
    """The pieces before the place that fewest links cross, and their lack in standard errors."""
    count = len(links)
    places = np.arange(_LEAST_SIDE, count - _LEAST_SIDE + 1)
    across = np.cumsum(links.sum(axis=1) - 2 * np.tril(links).sum(axis=1))[places - 1]
    lacks = -across * count / (places * (count - places))
    error = math.sqrt(2 * np.vdot(links, links) / is_far.sum()) or math.inf
    return int(places[lacks.argmax()]), float(lacks.max()) / error


def _student(links: FloatArray, is_far: BoolArray, place: int) -> float:
    """Student's t for more links within the sides than between them, over pairs of blocks."""
    edges, before = block_edges(place, len(links))
    members = np.repeat(np.eye(BLOCKS), np.diff(edges), axis=0)
    sums, counts = (members.T @ x @ members * (1 - np.eye(BLOCKS)) for x in (links, is_far))
    sides = np.where(np.arange(BLOCKS) < before, len(links) - place, -place).astype(float)
    pattern = np.outer(sides, sides)
    gain, weight = np.sum(sums * pattern), np.sum(counts * pattern**2)
    variance = np.sum((sums - gain / weight * counts * pattern) ** 2) / counts.sum()
    return float(gain / (math.sqrt(2 * variance * weight) or math.inf))
