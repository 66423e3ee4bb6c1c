"""The choice of η, γ and the weight of each view, by leave-one-out error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from koopspace._jobs import run_jobs
from koopspace.learn._kernel import typical_distance
from koopspace.learn.classifier._distance import OperatorGap, power_sums, squared_distances
from koopspace.learn.classifier._embedding import Embedding
from koopspace.learn.classifier._ridge import held_out_error
from koopspace.learn.classifier._samples import Samples
from koopspace.learn.classifier._view import View
from koopspace.typing import FloatArray, IntArray

_ETAS = 0.02, 0.2, 0.8
_GAMMAS = 0.1, 0.4, 1.5
# A view's weight is its leave-one-out error to this power. Sharper weights overfit small sets.
_SHARPNESS = -6
_MAX_VIEWS, _LEAST_WEIGHT = 16, 0.02
# A smaller mean distance than this, between operators of size 1, is rounding.
_ROUNDING = 1e-16


class Term(NamedTuple):
    """One view's part in the similarity of two series."""

    embedding: Embedding
    metric: OperatorGap
    weight: float


class _Trial(NamedTuple):
    """One view at one η: its distances within the sample, and how well they classify it alone."""

    embedding: Embedding
    metric: OperatorGap
    distances: FloatArray
    error: float


def search(
    views: Sequence[tuple[View, IntArray]],
    sample: Sequence[Samples],
    targets: FloatArray,
    n_jobs: int,
) -> tuple[float, float, list[Term]]:
    """η, γ and the terms, best first, for `views` that each come with the columns they read."""
    jobs = ((*view, sample, targets) for view in views)
    with run_jobs(_trials, jobs, n_jobs=n_jobs, shared=[sample]) as results:
        by_eta = list(zip(*results, strict=True))
    with run_jobs(_combined, ((trials, targets) for trials in by_eta), n_jobs=n_jobs) as choices:
        eta, (_, gamma, terms) = min(zip(_ETAS, choices, strict=True), key=lambda c: c[1][0])
    return eta, gamma, terms


def _trials(
    view: View, columns: IntArray, sample: Sequence[Samples], targets: FloatArray
) -> list[_Trial]:
    embedding = Embedding.from_data(view, columns, sample)
    operators = embedding.operators(sample)
    spectra, matrices = _within(power_sums(operators)), _within(operators)
    spectrum, matrix = (1 / max(typical_distance(d), _ROUNDING) for d in (spectra, matrices))
    trials = []
    for eta in _ETAS:
        metric = OperatorGap(eta * spectrum, (1 - eta) * matrix, embedding.blocks)
        distances = metric.spectrum * spectra + metric.matrix * matrices
        error = held_out_error(np.exp(-_GAMMAS[1] * distances), targets)
        trials.append(_Trial(embedding, metric, distances, error))
    return trials


def _within(stack: FloatArray) -> FloatArray:
    rows = (stack - stack[0]).reshape(len(stack), -1)  # so that equal series are exactly 0 apart
    return squared_distances(rows, rows, np.vecdot(rows, rows))


def _combined(trials: Sequence[_Trial], targets: FloatArray) -> tuple[float, float, list[Term]]:
    """The error, γ and terms of the weighted sum of these views' kernels."""
    shares = np.maximum([trial.error for trial in trials], 1e-3) ** _SHARPNESS
    kept = np.argsort(-shares, kind="stable")[:_MAX_VIEWS]
    kept = kept[shares[kept] >= _LEAST_WEIGHT * shares.max()]
    best, weights = [trials[index] for index in kept], shares[kept] / shares[kept].sum()
    distances = np.array([trial.distances for trial in best])
    kernels = ((np.tensordot(weights, np.exp(-g * distances), 1), g) for g in _GAMMAS)
    error, gamma = min((held_out_error(kernel, targets), g) for kernel, g in kernels)
    terms = [Term(t.embedding, t.metric, w) for t, w in zip(best, weights.tolist(), strict=True)]
    return error, gamma, terms
