"""Two summaries of any number of transitions: quick covariances, and an accurate QR factor."""

from typing import NamedTuple

import attrs
import numpy as np
import scipy.linalg

from koopspace.data import windows
from koopspace.estimators._transitions import Transitions
from koopspace.features import Delay
from koopspace.typing import Array

# With fewer features than this, one product of the delay rows beats the recurrence.
_HANKEL_FROM = 48
_WIDE_ENOUGH, _GROUPS = 24, 512


class Moments(NamedTuple):
    """XᴴX and XᴴY, centred if that was asked for.

    Their rounding errors are relative to `scale`. `energy` is ‖X‖² (Frobenius) before centring.
    """

    xx: Array
    xy: Array
    scale: float
    energy: float


def moments(transitions: Transitions, *, center: bool) -> Moments:
    """The sums of products over all transitions."""
    lag, dim, (source, samples) = transitions.lag, transitions.dim, _before_delay(transitions)
    totals: list[Array] = []
    origin: Array = np.zeros(source.dim)
    for rows, _ in source.chunks():
        if center:
            # Sums about a point inside the data do not cancel when the means are taken out.
            origin = origin if totals else _column_sums(rows) / len(rows)
            rows = rows - origin
        part = _products(rows, lag) if samples == 1 else hankel_products(rows, samples, lag)
        totals = [a + b for a, b in zip(totals, part, strict=True)] if totals else list(part)
    gram, sums = totals
    scale, energy = float(gram.trace().real), 0.0
    if center:
        mean = sums[:dim] / transitions.count
        offset = mean.reshape(samples, -1) + origin
        energy = transitions.count * float(np.vdot(offset, offset).real)
        np.subtract(gram, np.einsum("i,j->ij", mean.conj(), sums), out=gram)
    xx, xy = gram[:, :dim], np.ascontiguousarray(gram[:, -dim:])
    return Moments(xx, xy, scale, energy + float(xx.trace().real))


def _before_delay(transitions: Transitions) -> tuple[Transitions, int]:
    """The input of a final raw delay and its number of samples, if its structure is worth using."""
    last = transitions.steps[-1] if transitions.steps else None
    if not isinstance(last, Delay) or last.cosines or transitions.dim < _HANKEL_FROM:
        return transitions, 1
    samples = last.memory(dt=transitions.recording.dt) + 1
    if transitions.lag > samples:
        return transitions, 1
    steps, dim, lag = transitions.steps[:-1], transitions.dim // samples, transitions.lag
    return attrs.evolve(transitions, steps=steps, dim=dim, lag=lag + samples - 1), samples


def _column_sums(rows: Array) -> Array:
    return np.ones(len(rows)) @ rows  # several times faster than sum(axis=0) on few columns


def _products(rows: Array, lag: int) -> tuple[Array, Array]:
    """XᴴZ and the column sums of Z, a matrix that starts with X and ends with Y."""
    x, y = rows[:-lag], rows[lag:]
    adjoint = x.conj().T
    return np.hstack([adjoint @ x, adjoint @ y]), np.append(_column_sums(x), _column_sums(y))


def hankel_products(series: Array, samples: int, lag: int) -> tuple[Array, Array]:
    """`_products` of the delay rows of `series`, without building them.

    Z is the delay matrix with `samples + lag` samples, in which X and Y overlap. A block of XᴴZ
    differs from the one up and to the left only by a sample gained and a sample lost.
    """
    span, channels = samples + lag, series.shape[1]
    count, dim = len(series) - span + 1, samples * channels
    first = _lagged_products(series, span)
    ends = np.stack([series[count:].ravel(), series[: span - 1].ravel()])
    gram = np.empty((dim, span * channels), series.dtype)
    gram[:channels] = first.transpose(1, 0, 2).reshape(channels, -1)
    gram[channels:, :channels] = gram[:channels, channels:dim].conj().T
    np.matmul(ends[:, : dim - channels].conj().T * [1, -1], ends, out=gram[channels:, channels:])
    for start in range(channels, dim, channels):
        gram[start : start + channels, channels:] += gram[start - channels : start, :-channels]
    changes = np.vstack([_column_sums(series[:count]), series[count:] - series[: span - 1]])
    return gram, changes.cumsum(axis=0).ravel()


def _lagged_products(series: Array, span: int) -> Array:
    """(span, channels, channels): the first sample of each window, times each of its samples."""
    count, channels = len(series) - span + 1, series.shape[1]
    # Products of a few channels are too thin for BLAS, so several samples are taken side by side.
    group = min(_WIDE_ENOUGH // channels, span)
    whole = count // group * group if group > 2 and count >= 64 * group else 0
    products: Array = series[whole:count].conj().T @ windows(series[whole:], count - whole)
    for start in range(0, whole, rows := _GROUPS * max(group, 1)):
        part = series[start : min(start + rows, whole) + span - 1]
        later = windows(part, span + group - 1)[::group]
        flat = np.ascontiguousarray(later).reshape(len(later), -1)
        blocks = (flat[:, : group * channels].conj().T @ flat).reshape(
            group, channels, -1, channels
        )
        shifts = np.arange(group)[:, None]
        products = products + blocks[shifts, :, shifts + np.arange(span)].sum(axis=0)
    return products


def triangular_factor(transitions: Transitions, *, center: bool) -> tuple[Array, Array, float]:
    """Short matrices with the same XᴴX and XᴴY as the (centred) data, and ‖X‖ before centring.

    Nothing is squared, so directions 1e-14 times weaker than the strongest are still resolved.
    """
    dim, lead = transitions.dim, int(center)
    factor: Array = np.empty((0, lead + 2 * dim))
    waiting: list[Array] = []
    seen = 0
    for x, y in transitions.pairs():
        # The column of ones comes first, so that the factorisation itself takes out the means.
        waiting.append(np.hstack([np.ones((len(x), lead)), x, y]))
        seen += len(x)
        if seen == transitions.count or sum(map(len, waiting)) > 4 * dim:
            # Later rows of the factor hold only what X cannot explain.
            factor = np.asarray(np.linalg.qr(np.vstack([factor, *waiting]), "r"))[: lead + dim]
            waiting = []
    x, y = factor[:, lead : lead + dim], factor[:, lead + dim :]
    return x[lead:], y[lead:], float(scipy.linalg.norm(x.ravel(), check_finite=False))
