"""SGOT distance matrices for many values of η, from one pass over the shapes."""

from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement, product

import attrs
import numpy as np

from koopspace import _checks as check
from koopspace._jobs import job_count, run_jobs
from koopspace.costs import Law
from koopspace.metrics._batch import prepare, split
from koopspace.metrics._panels import MeasurePanel
from koopspace.metrics._tiles import TransportBatch, ground_costs
from koopspace.metrics._wasserstein import SGOT, System
from koopspace.typing import FloatArray


def sweep_eta(
    metric: SGOT,
    etas: Iterable[float],
    xs: Iterable[System],
    ys: Iterable[System] | None = None,
    *,
    n_jobs: int = -1,
) -> FloatArray:
    """`metric.pairwise(xs, ys)` with each of `etas` for its η, in an (etas, n, m) array.

    Spectra and the angles between projectors are computed once. Each further η then costs only
    its transport problems, whatever the dimension.
    """
    check.instance(SGOT, "SGOT()")(metric, "metric")
    n_jobs = job_count(n_jobs, "n_jobs")
    variants = [attrs.evolve(metric, eta=eta) for eta in check.items(etas, "etas")]
    systems = {"xs": check.items(xs, "xs")}
    if ys is not None:
        systems["ys"] = check.items(ys, "ys")
    batch = metric._batch()
    sides = prepare(batch, systems)
    rows, columns = sides[0], sides[-1]
    result = np.empty((len(variants), len(rows), len(columns)))
    is_halved = ys is None and all(Law.SYMMETRIC in variant.cost.laws for variant in variants)
    batches = [v._batch().tuned(rows, columns, result.size // (1 + is_halved)) for v in variants]
    panels = [
        [
            (panel, block.start + members)
            for block in split(batch, side)
            for panel, members in zip(block.panels, block.members, strict=True)
        ]
        for side in sides
    ]
    jobs = list(
        combinations_with_replacement(panels[0], 2) if is_halved else product(panels[0], panels[-1])
    )
    arguments = ((batches, a[0], b[0], is_halved and a is b) for a, b in jobs)
    tiles = run_jobs(_tiles, arguments, n_jobs=n_jobs if len(jobs) > 1 else 1)
    for layers, ((_, i), (_, j)) in zip(tiles, jobs, strict=True):
        result[:, i[:, None], j] = layers
        if is_halved:
            result[:, j[:, None], i] = layers.mT
    return result


def _tiles(
    batches: Sequence[TransportBatch], rows: MeasurePanel, columns: MeasurePanel, mirror: bool
) -> FloatArray:
    """One tile for each batch. With `mirror`, the upper triangle is solved and copied below."""
    result = np.empty((len(batches), len(rows.measures), len(columns.measures)))
    upper = ~np.tri(*result.shape[1:], -1, dtype=bool) if mirror else None
    a, b, tiles = ground_costs([batch.cost for batch in batches], rows, columns)
    for layer, batch, costs in zip(result, batches, tiles, strict=True):
        layer[...] = batch.solve(costs, a, b, upper)
    return result if upper is None else np.where(upper, result, result.mT)
