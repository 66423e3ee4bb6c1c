"""Fits to overlapping windows of a recording, from moments that the windows share."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import TypeAlias

import numpy as np

from koopspace.data import Recording
from koopspace.errors import RankWarning
from koopspace.estimators import _debiased
from koopspace.estimators._identification import (
    MAX_ORDER,
    ROWS_AN_ENTRY,
    Identified,
    Layout,
    Signal,
    Sums,
    Variates,
    concluded,
    search_variates,
    variates_of,
)
from koopspace.estimators._low_rank import LowRankRegressor
from koopspace.estimators._moments import Moments
from koopspace.estimators._notices import report
from koopspace.estimators._regressor import Regressor
from koopspace.estimators._transitions import Transitions, steps_of
from koopspace.estimators._view import View
from koopspace.features import Delay, Standardize
from koopspace.operators import Operator
from koopspace.typing import Array, FloatArray

# Standard errors come from the scatter of at least so many blocks of a window.
_BLOCKS = 20
# A window needs this share of them in effect, and none with under this share of the usual variance.
_STEADY, _SILENT = 0.4, 0.01

# The blocks between the starts of two windows, and their sum.
_Hop: TypeAlias = tuple[list[Moments], Moments | None]


def sliding_fits(
    estimator: Regressor, recording: Recording, edges: FloatArray, hops: int
) -> dict[int, Operator | None]:
    """The fit from each of `edges`, in steps, to the one `hops` later; None where it has no mode.

    The rate, the past and the future are chosen once. The moments of each block of time are then
    taken once, and each window finds its own order and modes from their sum. Atoms carry their
    `amplitude`, `standard_error` and `sensor_shape`.

    Windows that must be fitted by themselves are left out: those that are mostly quiet or missing;
    and all for features that are not linear, for plain regression, and for signals whose modes
    instruments alone do not find.
    """
    steps = steps_of(estimator.features)
    steps = steps[:-1] if steps and isinstance(steps[-1], Delay) else steps
    if not (
        isinstance(estimator, LowRankRegressor)
        and estimator.debias
        and estimator.kernel is None
        and all(isinstance(step, Standardize) for step in steps)
    ):
        return {}
    transitions, space = estimator._transitions(recording)
    center = estimator.center
    view = View.of(transitions, space, center=center)
    search = view.search(lag=transitions.lag, center=center)
    survey, kept = search_variates(view.signal, search)
    if survey.is_exact or survey.layout.padding or not survey.layout.past:
        return {}
    if not search.is_hidden and _debiased.modes_in(view, lag=transitions.lag, center=center)[1]:
        return {}

    signal, cell = survey.signal, survey.signal.dt / recording.dt
    rows = (edges[hops] - edges[0]) / cell
    most = max(int(rows / (ROWS_AN_ENTRY * signal.width)), 2)
    layout = Layout(
        min(survey.layout.past, most), survey.layout.gap, min(survey.layout.future, most)
    )
    split = math.ceil(_BLOCKS / hops)
    cuts = np.interp(np.arange(split * (len(edges) - 1) + 1) / split, range(len(edges)), edges)
    starts = [run.offset + cell * layout.past for run in transitions.trials]
    blocks = _block_moments(signal, layout.span, (cuts[:, None] - starts) / cell, center=center)

    def identified(held: Sequence[_Hop], window: Sequence[Moments]) -> Identified:
        total = Moments.total(part for _, part in held if part is not None)
        found = variates_of(
            total, signal, layout, survey.autoregression, is_hidden=search.is_hidden, center=center
        )
        modes = found.modes(_sums(found, window, total.mean)) if found.order else []
        duration = total.count * signal.dt
        return concluded(modes, found, search, duration, is_driven=True, is_exact=False, kept=kept)

    held: deque[_Hop] = deque(maxlen=hops)
    fits = {}
    for index in range(1 - hops, len(edges) - hops):
        parts = [block for block in islice(blocks, split) if block is not None]
        held.append((parts, Moments.total(parts) if parts else None))
        if index < 0 or not _is_steady(window := [block for some, _ in held for block in some]):
            continue
        found = identified(held, window)
        if search.is_hidden and any(map(survey.may_blend, found.modes)):
            return {}
        fits[index] = _operator(estimator, view, transitions, found) if found.modes else None
    return fits


def _is_steady(blocks: Sequence[Moments]) -> bool:
    """Whether enough blocks share the energy.

    A few loud ones, as where a signal starts, would show chance correlations as modes.
    """
    variances = np.array([block.covariance.trace().real for block in blocks])
    energies = variances * [block.count for block in blocks]
    is_shared = energies.sum() ** 2 > _STEADY * _BLOCKS * (energies @ energies)
    return bool(is_shared and variances.min() > _SILENT * variances.mean())


def _block_moments(
    signal: Signal, span: int, cuts: FloatArray, *, center: bool
) -> Iterator[Moments | None]:
    """Those of the spans that start between each two rows of (cuts, trials) `cuts`, if any do."""
    limits = np.maximum(np.subtract(signal.lengths, span - 1), 0)
    for firsts, lasts in pairwise(np.clip(np.ceil(cuts), 0, limits).astype(int)):
        parts = [
            Moments.of_windows(
                signal.read(trial, firsts[trial], lasts[trial] + span - 1), span, center=center
            )
            for trial in np.flatnonzero(lasts > firsts).tolist()
        ]
        yield Moments.total(parts) if parts else None


def _sums(found: Variates, blocks: Sequence[Moments], mean: Array) -> Sums:
    """`found.sums` in each of `blocks`, about their common `mean`, without reading the rows."""
    order = min(found.order, MAX_ORDER)
    states, instruments = np.hsplit(found.weights(order), [2 * order])
    # Without inputs, only the rows of the past have any weight.
    used = slice(np.flatnonzero(instruments.any(axis=1))[-1] + 1)
    adjoint = instruments[used].conj().T
    gaps = np.array([block.mean for block in blocks]) - mean
    products = np.array([adjoint @ block.covariance[used] for block in blocks]) @ states
    products = products + (gaps @ instruments).conj()[:, :, None] * (gaps @ states)[:, None]
    products *= np.array([block.count for block in blocks])[:, None, None]
    return Sums(products[..., :order], products[..., order:])


def _operator(
    estimator: LowRankRegressor, view: View, transitions: Transitions, found: Identified
) -> Operator | None:
    """The operator of the strongest modes, whose atoms carry what the modes alone tell."""
    modes, rows, kept = estimator._selected(view, found)
    if estimator.rank == "auto" and len(kept) < len(modes):
        report(
            f'the data support a rank of {found.rank}, and rank="auto" with these features keeps '
            "less: give an estimator with a higher rank, or a Delay with a longer window",
            RankWarning,
        )
    if not kept:
        return None
    shrinkage = estimator._shrinkage(transitions)
    estimate = _debiased.estimate_of(
        view, rows, kept, lag=transitions.lag, shrinkage=shrinkage, found=found, with_values=False
    )
    assert estimate.modes is not None
    assert estimate.amplitudes is not None
    assert estimate.standard_errors is not None
    shapes = estimate.modes[estimate.operator.spectrum().table.directions.starts]
    peaks = np.take_along_axis(shapes, np.abs(shapes).argmax(axis=1)[:, None], axis=1)
    shapes = shapes.astype(complex) / peaks
    return estimate.operator.with_columns(
        amplitude=estimate.amplitudes,
        standard_error=estimate.standard_errors,
        sensor_shape=shapes / np.linalg.norm(shapes, axis=1, keepdims=True),
    )
