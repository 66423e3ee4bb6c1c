"""The eigenvalues of models of every order: what a stabilisation diagram shows."""

from collections.abc import Iterable
from typing import final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._blas import one_blas_thread
from koopspace._frozen import HoldsArrays
from koopspace.data import Recording, Trajectory, lag_in_samples
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.estimators._identification import (
    MAX_ORDER,
    Search,
    Signal,
    identify,
    search_variates,
)
from koopspace.estimators._stuck import unstuck
from koopspace.estimators._view import View
from koopspace.typing import BoolArray, ComplexArray, FloatArray, IntArray

# The usual tolerances of operational modal analysis, as shares of |λ| and of the decay rate.
_SAME_FREQUENCY, _SAME_DAMPING = 0.01, 0.1
_SEGMENT = 2048


@final
@frozen(eq=False, repr=False, kw_only=True)
class Stabilization(HoldsArrays):
    """The result of `stabilization`: one entry for each eigenvalue of each model.

    Attributes
    ----------
    eigenvalues, orders, lags
        λ in 1/s, without the conjugates of a real recording; and its model's order and lag in s.
    is_stable
        Whether the model two orders lower has it too: within 1% in frequency, and in decay rate
        within 10% or the resolution of the recording.
    supported
        The eigenvalues that the default estimator keeps.
    frequencies, power
        Welch's estimate of the spectral density of all scaled channels together, against Hz.
    """

    eigenvalues: ComplexArray
    orders: IntArray
    lags: FloatArray
    is_stable: BoolArray
    supported: ComplexArray
    frequencies: FloatArray
    power: FloatArray

    def __repr__(self) -> str:
        return f"<Stabilization up to order {self.orders.max(initial=0)}>"


def stabilization(
    trajectory: Trajectory,
    *,
    dt: float | None = None,
    max_order: int | None = None,
    lags: Iterable[float] | None = None,
) -> Stabilization:
    """Fit models of every order at several lags. True modes recur in all that have room for them.

    Parameters
    ----------
    trajectory, dt
        As for an estimator.
    max_order
        Up to 200. The default is 20 more than the recording supports. A short recording may have
        room for fewer, and one without noise has just its own.
    lags
        In seconds, as an estimator's `lag`. The default is 1, 2 and 4 steps of the fitted models.

    Returns
    -------
    Stabilization
        `koopspace.plot.stabilization` draws the same.

    Examples
    --------
    >>> x = ks.datasets.Oscillators([2.0], channels=1).sample(20, dt=0.05, noise=0.1)
    >>> ks.estimators.stabilization(x, dt=0.05, max_order=10)
    <Stabilization up to order 10>
    """
    if (check.optional(check.count)(max_order, "max_order") or 0) > MAX_ORDER:
        raise SizeLimitError(f"max_order must be at most {MAX_ORDER}, got {max_order}")
    seconds = (
        None if lags is None else [check.positive(x, "lags") for x in check.items(lags, "lags")]
    )
    if seconds == []:
        raise InvalidValueError("lags is empty: give at least one, or leave it out")
    with one_blas_thread():
        signal = View.of_channels(unstuck(Recording.read(trajectory, dt))).signal
        first = search_variates(signal, Search(is_hidden=True))[0]
        most = max_order or min(first.order + 20, MAX_ORDER)
        seconds = seconds or [first.signal.dt * steps for steps in (1, 2, 4)]
        steps = sorted({lag_in_samples(lag, signal.dt) for lag in seconds})
        models = [model for lag in steps for model in _models(signal, lag, most)]
        supported = [mode.eigenvalue for mode in identify(signal, Search(is_hidden=True)).modes]
    eigenvalues, orders, all_lags, is_stable = map(np.concatenate, zip(*models, strict=True))
    frequencies, power = _welch(first.signal)
    return Stabilization(
        eigenvalues=eigenvalues,
        orders=orders,
        lags=all_lags,
        is_stable=is_stable,
        supported=np.array(supported, complex),
        frequencies=frequencies,
        power=power,
    )


def _models(
    signal: Signal, lag: int, most: int
) -> list[tuple[ComplexArray, IntArray, FloatArray, BoolArray]]:
    """The first four fields of a `Stabilization`, for each order at one lag."""
    found = search_variates(signal, Search(is_hidden=True, lag=lag), least=most)[0]
    most, resolution = min(most, len(found.chance)), 1 / (signal.count() * signal.dt)
    now, later = (part.sum(axis=0) for part in found.sums(most))
    spectra, models = [np.empty(0, complex)] * 2, []
    for order in range(1, most + 1):
        values = np.linalg.eigvals(np.linalg.lstsq(now[:order, :order], later[:order, :order])[0])
        values = values[(values != 0) & ((values.imag >= 0) | (now.dtype.kind == "c"))]
        spectra.append(values := np.log(values.astype(complex)) / found.signal.dt)
        gaps = values[:, None] - spectra[-3]
        is_near = np.abs(gaps.imag) <= _SAME_FREQUENCY * np.abs(values)[:, None]
        is_near &= (
            np.abs(gaps.real) <= np.maximum(_SAME_DAMPING * -values.real, resolution)[:, None]
        )
        labels = np.full(len(values), order), np.full(len(values), lag * signal.dt)
        models.append((values, *labels, is_near.any(axis=1)))
    return models


def _welch(signal: Signal) -> tuple[FloatArray, FloatArray]:
    from scipy.signal import welch

    size = min(_SEGMENT, max(max(signal.lengths) // 4, 2))
    total, count = np.zeros(1), 0
    for rows in signal.chunks(size):
        frequencies, power = welch(
            rows, 1 / signal.dt, nperseg=size, axis=0, return_onesided=rows.dtype.kind == "f"
        )
        total, count = total + len(rows) * power.sum(axis=1), count + len(rows)
    order = np.argsort(frequencies)
    return frequencies[order], total[order] / count
