"""The references whose barycenters lie nearest to a collection, by alternating least squares.

In a flat space, with the systems in the rows of X and their coordinates in W, the best references
are R + W⁺ (X − W R). Here W R becomes the barycenters B(w), and each difference is a gradient of
d² at the reference that moves. Two things are free at the optimum, the size of the simplex and its
orientation: it is kept as tight around the collection as its most extreme members allow.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.optimize import linear_sum_assignment

from koopspace._linalg import PivotedCholesky
from koopspace.barycenters import LocalModel, barycenter
from koopspace.dictionaries._family import TOLERANCE, BarycenterFamily
from koopspace.metrics import System, TransportMetric
from koopspace.operators import Operator
from koopspace.typing import FloatArray, IntArray

_NEIGHBOURS = 16  # the most systems that are averaged into a starting reference
_CHECKED = 8  # the most systems whose true barycenter is found at each step
_NEGLIGIBLE = 1e-5  # a loss, as a share of the collection's squared extent
_LENGTHS = 1.0, 0.5, 0.2  # of a step, tried in turn
_SMOOTHING = 1e-3  # of any kinks in the cost

# Differences below this share of the collection's extent are taken for rounding.
_RESOLUTION = 1e-6


class Learnt(NamedTuple):
    """References, the steps that led to them, and whether a further step would gain little."""

    references: list[Operator]
    steps: int
    is_settled: bool


class _Fit(NamedTuple):
    """References and how they fit. `table_error` is the mean error in one system's loss."""

    references: list[Operator]
    family: BarycenterFamily
    squares: FloatArray
    weights: FloatArray
    loss: float
    table_error: float


def learn_references(
    systems: Sequence[System],
    count: int,
    metric: TransportMetric,
    *,
    max_steps: int,
    tol: float,
    n_jobs: int,
) -> Learnt:
    """Lower the mean of d²(x, B(w)), until a step gains less than the share `tol`."""
    if count == 1:
        return Learnt([barycenter(systems, metric=metric).operator], 0, is_settled=True)
    fit_at, fine = partial(_fit, systems, metric, n_jobs), False
    fit = fit_at(_starts(systems, count, metric, n_jobs), fine)
    extent = float(fit.squares.max())
    floor = max(tol * _NEGLIGIBLE, TOLERANCE**2) * extent
    for steps in range(max_steps):
        if fit.loss <= floor:
            return Learnt(fit.references, steps, is_settled=True)
        trials = (fit_at(moved, fine) for moved in _trials(systems, fit))
        last, fit = fit, next((trial for trial in trials if trial.loss < fit.loss), fit)
        if last.loss - fit.loss > max(tol * last.loss, floor):
            continue
        # A finer table helps if this one's error is a large part of the loss. A very large error
        # means instead that the barycenters jump, which no table can follow.
        if fine or not 0.5 * fit.loss < fit.table_error < 1e-3 * extent:
            return Learnt(fit.references, steps + 1, is_settled=True)
        fit = fit_at(fit.references, fine := True)
    return Learnt(fit.references, max_steps, is_settled=False)


def _fit(
    systems: Sequence[System],
    metric: TransportMetric,
    n_jobs: int,
    references: list[Operator],
    fine: bool,
) -> _Fit:
    """A table stands in for each system's barycenter, and a few true ones correct its bias."""
    family = BarycenterFamily.of(references, metric, fine=fine)
    squares = metric.pairwise(systems, references, n_jobs=n_jobs) ** 2
    weights, lift = family.from_table(squares, TOLERANCE), family.reduced.lift
    to_nodes = metric.pairwise(systems, map(lift, family.table), n_jobs=n_jobs) ** 2
    losses = (family.lattice.shares(weights) * to_nodes).sum(axis=1)
    checked = range(0, len(systems), math.ceil(len(systems) / _CHECKED))
    misses = [metric(systems[i], lift(family.at(weights[i]))) ** 2 - losses[i] for i in checked]
    loss, table_error = abs(float(losses.mean() + np.mean(misses))), float(np.abs(misses).mean())
    return _Fit(references, family, squares, weights, loss, table_error)


def _starts(
    systems: Sequence[System], count: int, metric: TransportMetric, n_jobs: int
) -> list[Operator]:
    """The means around systems that span a large simplex. One odd fit then sets no structure."""

    @cache
    def squares_from(index: int) -> FloatArray:
        return np.asarray(metric.pairwise(systems, [systems[index]], n_jobs=n_jobs)[:, 0] ** 2)

    corners = [int(squares_from(0).argmax())]
    radii = squares_from(corners[0])

    def inner_products(rows: IntArray, columns: IntArray | slice) -> FloatArray:
        """Those of the systems as vectors from the first corner, if the space were flat."""
        products = [(radii + radii[row] - squares_from(row)) / 2 for row in rows.tolist()]
        return np.array(products)[:, columns]

    # Each residual is a system's squared height above the simplex of the corners so far.
    cholesky = PivotedCholesky(radii, inner_products, count)
    while len(corners) < count:
        heights = cholesky.residuals.copy()
        heights[corners[1:]] = -np.inf
        corners.append(int(heights.argmax()))
        if heights[corners[-1]] > _RESOLUTION**2 * radii.max():
            cholesky.extend(np.array(corners[-1:]), floor=0)
    size = int(np.clip(len(systems) // (3 * count), 1, _NEIGHBOURS))
    groups = (np.argsort(squares_from(corner), kind="stable")[:size] for corner in corners)
    return [barycenter([systems[i] for i in group], metric=metric).operator for group in groups]


def _tightened(coordinates: FloatArray) -> FloatArray:
    """Affine coordinates over the most extreme rows, with faces moved out to enclose all."""
    count = coordinates.shape[1]
    corners = coordinates[scipy.linalg.qr(coordinates.T, mode="r", pivoting=True)[1][:count]]
    if np.linalg.matrix_rank(corners, rtol=_RESOLUTION) == count:
        nearest = linear_sum_assignment(corners.T, maximize=True)[1]
        coordinates = coordinates @ np.asarray(np.linalg.inv(corners[nearest]), float)
    above = coordinates - coordinates.min(axis=0) + _RESOLUTION**2
    return np.asarray(above / above.sum(axis=1, keepdims=True))


def _trials(systems: Sequence[System], fit: _Fit) -> Iterator[list[Operator]]:
    """The references after each of `_LENGTHS` of the least-squares step."""
    family, references = fit.family, fit.references
    weights = _tightened(family.beyond_faces(fit.squares, fit.weights))
    shares = np.linalg.pinv(weights, rcond=_RESOLUTION)
    signed = np.hstack([shares, -shares @ family.lattice.shares(weights)])
    near = np.pad(weights.T, [(0, 0), (0, len(family.table))]) / weights.sum(axis=0)[:, None]
    others = [*systems, *map(family.reduced.lift, family.table)]
    models = LocalModel.at_each(
        references, others, family.metric, dt=family.dt, smoothing=_SMOOTHING
    )
    steps = [(each, each.step(signed[i], near[i])) for i, each in enumerate(models)]
    for length in _LENGTHS:
        yield [each.moved(length * step) for each, step in steps]
