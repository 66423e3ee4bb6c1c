"""SGOT distance matrices for many values of η, from one pass over the shapes."""

from collections.abc import Iterable, Sequence
from typing import final

import attrs
import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._collections import Many
from koopspace.metrics._panels import MeasurePanel
from koopspace.metrics._tiles import MeasureBatch, TransportBatch, ground_costs
from koopspace.metrics._wasserstein import SGOT, System
from koopspace.metrics.engine._pairwise import pairwise
from koopspace.spectra import SpectralMeasure
from koopspace.typing import BoolArray, FloatArray


def sweep_eta(
    metric: SGOT,
    etas: Iterable[float],
    xs: Many[System],
    ys: Many[System] | None = None,
    *,
    n_jobs: int | None = -1,
) -> FloatArray:
    """`metric.pairwise(xs, ys)` with each of `etas` for its η, in an (etas, n, m) array.

    Spectra and the angles between projectors are computed once. Each further η then costs only
    its transport problems, whatever the dimension.

    Parameters
    ----------
    metric
        Gives every option but η.
    etas
        Values from 0 to 1.
    xs, ys
        As in `Metric.pairwise`.
    n_jobs
        The number of workers, as in joblib; -1 is every core.

    Returns
    -------
    FloatArray
        One matrix for each η.

    Examples
    --------
    >>> a, b = (ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -3))
    >>> ks.sweep_eta(ks.SGOT(), [0.25, 0.5, 1], [a], [b]).ravel()
    array([0.5, 1. , 2. ])
    """
    check.instance(SGOT, "SGOT()")(metric, "metric")
    variants = [attrs.evolve(metric, eta=eta).batch() for eta in check.items(etas, "etas")]
    batch = _SweepBatch(metric.batch().measure, tuple(variants))
    return pairwise(batch, xs, ys, out=None, n_jobs=n_jobs, progress=False)


@final
@frozen
class _SweepBatch(MeasureBatch):
    """Tiles with a layer for each of `variants`, whose costs share one geometry."""

    variants: tuple[TransportBatch, ...]

    @property
    def layers(self) -> tuple[int, ...]:
        return (len(self.variants),)

    def tuned(
        self, rows: Sequence[SpectralMeasure], columns: Sequence[SpectralMeasure], pairs: int
    ) -> "_SweepBatch":
        problems = pairs * len(self.variants)
        variants = tuple(variant.tuned(rows, columns, problems) for variant in self.variants)
        return attrs.evolve(super().tuned(rows, columns, pairs), variants=variants)

    def tile(
        self, rows: MeasurePanel, columns: MeasurePanel, wanted: BoolArray | None
    ) -> FloatArray:
        return self._solved(rows, columns, wanted, back=False)[0]

    def both_ways(
        self, rows: MeasurePanel, columns: MeasurePanel, wanted: BoolArray | None
    ) -> tuple[FloatArray, FloatArray]:
        back = not all(variant.is_symmetric for variant in self.variants)
        return self._solved(rows, columns, wanted, back=back)

    def _solved(
        self, rows: MeasurePanel, columns: MeasurePanel, wanted: BoolArray | None, *, back: bool
    ) -> tuple[FloatArray, FloatArray]:
        count = len(self.variants)
        a, b, costs = ground_costs([each.cost for each in self.variants], rows, columns, back=back)
        result = np.empty((2, count, len(rows.measures), len(columns.measures)))
        for layer, variant in enumerate(self.variants):
            result[:, layer] = variant.solve_both_ways(costs[layer::count], a, b, wanted)
        return result[0], result[1]
