"""Least squares on damped exponentials, by variable projection (Golub and Pereyra, 1973).

Time is counted in rows of the even signal, and a *rate* is the logarithm of a multiplier.
A real signal lists each complex rate's conjugate too.
"""

import math
from collections import defaultdict
from typing import NamedTuple, final

import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace._checks import ROUNDING
from koopspace._lapack import lapack
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._whitening import cholesky
from koopspace.typing import Array, BoolArray, ComplexArray, FloatArray, IntArray

_MAX_STEPS, _MAX_GROUPS = 40, 256
# The descent stops within this share of a standard error of the minimum.
_CLOSE = 0.02
_WELL_CONDITIONED = 1e9


class Group(NamedTuple):
    """The (time, trials, width) `values` of trials that share their `times`, which start at 0.

    The noise at each time is inversely proportional to its entry in the column of `weights`.
    """

    times: FloatArray
    values: Array
    weights: FloatArray | float = 1.0


class Batch(NamedTuple):
    """A weighted `Group`, projected on the exponentials and, with centring, on a constant."""

    times: FloatArray  # (time, rates)
    unweighted: Array  # (time, rates): the exponentials as they are in the signal
    exponentials: Array  # (time, rates)
    basis: Array  # orthonormal columns with the same span
    unmixing: Array  # from coordinates in `basis` to amplitudes
    amplitudes: Array  # (rates, trials, width)
    residual: Array  # (time, trials, width)

    def slopes(self) -> Array:
        """The part of each exponential's derivative in its rate that no amplitude can imitate."""
        slopes = self.times * self.exponentials
        return np.asarray(slopes - self.basis @ (self.basis.conj().T @ slopes))


@final
@frozen(eq=False)
class Trials:
    """The trials of a signal."""

    groups: list[Group]
    floor: float
    center: bool

    @property
    def count(self) -> int:
        """The number of rows."""
        return sum(len(group.times) * group.values.shape[1] for group in self.groups)

    @property
    def span(self) -> int:
        """The length of the longest trial, gaps included."""
        return math.ceil(max(float(group.times[-1]) for group in self.groups)) + 1

    @property
    def is_real(self) -> bool:
        """Whether the signal is real."""
        return self.groups[0].values.dtype.kind == "f"

    def is_lone(self, rates: ComplexArray) -> BoolArray:
        """Which rates stand for real exponentials of a real signal, and so have no partner."""
        return np.asarray(self.is_real & ((rates.imag == 0) | (rates.imag == math.pi)))

    def partners(self, rates: ComplexArray) -> IntArray:
        """The position of each rate's conjugate. In a complex signal, its own."""
        mirrored = np.where(self.is_lone(rates) | (not self.is_real), rates, rates.conj())
        return np.asarray(np.abs(mirrored[:, None] - rates).argmin(axis=1))

    def fit(self, rates: ComplexArray) -> "Fit":
        """The best amplitudes for these rates."""
        batches = [self._batch(group, rates) for group in self.groups]
        rows = np.concatenate([b.residual.reshape(-1, b.residual.shape[2]) for b in batches])
        covariance = rows.conj().T @ rows / len(rows)
        # Weights can lift the rounding of a residual above the floor of the signal.
        root = cholesky(covariance, max(self.floor, ROUNDING * covariance.trace().real))
        misfit = (2 - self.is_real) * len(rows) * float(np.log(root.diagonal().real).sum())
        return Fit(self, rates, batches, np.linalg.inv(root).conj().T, misfit)

    def _batch(self, group: Group, rates: ComplexArray) -> Batch:
        length, shape = len(group.times), group.values.shape
        flat = group.weights * group.values.reshape(length, -1)
        # A growing exponential is measured from its end, so that none overflows.
        times = group.times[:, None] - np.where(rates.real > 0, group.times[-1], 0)
        unweighted = np.exp(times * rates)
        columns = group.weights * np.hstack([np.ones((length, int(self.center))), unweighted])
        basis, triangle = scipy.linalg.qr(columns, mode="economic", check_finite=False)
        unmixing = _inverse(triangle)[int(self.center) :]
        coordinates = basis.conj().T @ flat
        residual = flat - basis @ coordinates
        return Batch(
            times,
            unweighted,
            columns[:, int(self.center) :],
            basis,
            unmixing,
            (unmixing @ coordinates).reshape(len(rates), *shape[1:]),
            (residual.real if self.is_real else residual).reshape(shape),
        )


def _inverse(triangle: Array) -> Array:
    """The pseudo-inverse, which is the far quicker inverse unless two columns are nearly alike."""
    is_square = 0 < len(triangle) == triangle.shape[1]  # a short trial has too few rows
    inverse, failed = lapack("trtri", triangle)(triangle) if is_square else (triangle, True)
    if failed or not np.abs(inverse).max() * np.abs(triangle).max() < _WELL_CONDITIONED:
        return np.linalg.pinv(triangle, rtol=1e-13)
    return np.asarray(inverse)


@final
@frozen(eq=False)
class Fit:
    """Trials as a sum of exponentials, and noise of unknown covariance between the columns.

    Attributes
    ----------
    whitener
        The matrix that gives the residual's rows unit covariance.
    misfit
        The negative log-likelihood, but for a constant.
    """

    trials: Trials
    rates: ComplexArray
    batches: list[Batch]
    whitener: Array
    misfit: float

    @property
    def residual(self) -> Array:
        """The rows of the residual, with the trials end to end."""
        return np.concatenate([np.concatenate(b.residual.transpose(1, 0, 2)) for b in self.batches])

    def left_over(self, signal: Signal) -> Signal:
        """The residual as trials, at the step of the `signal` that was fitted."""
        return signal.holding([x for b in self.batches for x in b.residual.transpose(1, 0, 2)])

    def explained(self) -> float:
        """The mean square of a row that the fit accounts for."""
        energy = sum(np.vdot(group.values, group.values).real for group in self.trials.groups)
        return float(energy - np.vdot(self.residual, self.residual).real) / self.trials.count

    def varying(self, batch: Batch) -> Array:
        """The exponentials of `batch`, less their means if there is a constant beside them."""
        return np.asarray(batch.unweighted - self.trials.center * batch.unweighted.mean(axis=0))

    def shapes(self) -> Array:
        """Each exponential's pattern over the columns, of unit length, which the trials share."""
        scaled = [
            batch.amplitudes * np.linalg.norm(self.varying(batch), axis=0)[:, None, None]
            for batch in self.batches
        ]
        return np.asarray(np.linalg.svd(np.concatenate(scaled, 1), full_matrices=False).Vh[:, 0])

    def normal_equations(self) -> tuple[Array, Array]:
        """The information on the rates, and the gradient of the log-likelihood (Kaufman, 1975)."""
        size = len(self.rates)
        information, gradient = np.zeros((size, size), complex), np.zeros(size, complex)
        for batch in self.batches:
            slopes = batch.slopes()
            amplitudes = (batch.amplitudes @ self.whitener).reshape(size, -1)
            residual, adjoint = self.whitened(batch), slopes.conj().T
            information += (adjoint @ slopes) * (amplitudes.conj() @ amplitudes.T)
            gradient += np.sum((adjoint @ residual) * amplitudes.conj(), axis=1)
        return information, gradient

    def covariance(self) -> Array:
        """That of the rates: the inverse of the information, allowing for all that was fitted."""
        information, rows = self.normal_equations()[0], self.trials.count
        sizes = np.outer(*[np.sqrt(information.diagonal().real)] * 2)
        curvatures, axes = np.linalg.eigh(information / sizes)
        amplitudes = sum(batch.basis.shape[1] * batch.residual.shape[1] for batch in self.batches)
        spare = max(rows - amplitudes - len(self.rates) - 2 * (len(self.whitener) - 1), 1)
        return np.asarray(
            axes / np.maximum(curvatures, 1e-15) @ axes.conj().T / sizes * rows / spare
        )

    def whitened(self, batch: Batch) -> Array:
        """The (time, trials × width) residual of `batch`, at unit variance."""
        rows = batch.residual.reshape(-1, len(self.whitener)) @ self.whitener
        return rows.reshape(len(batch.residual), -1)

    def descended(self, steps: int = _MAX_STEPS) -> "Fit":
        """The nearest minimum of the misfit, by Levenberg and Marquardt's method."""
        if not len(self.rates):
            return self
        fit, trials, damping = self, self.trials, 0.0
        partners, is_lone = trials.partners(fit.rates), trials.is_lone(fit.rates)
        for _ in range(steps):
            information, gradient = fit.normal_equations()
            sizes = np.sqrt(information.diagonal().real) + 1e-150
            curvatures, axes = np.linalg.eigh(information / np.outer(sizes, sizes))
            slopes, curvatures = axes.conj().T @ (gradient / sizes), np.maximum(curvatures, 1e-14)
            if np.sum(np.abs(slopes) ** 2 / curvatures) < _CLOSE**2:
                break
            while damping < 1e4:
                move = axes @ (slopes / (curvatures + damping)) / sizes
                move = (move + move[partners].conj()) / 2 if trials.is_real else move
                move /= max(np.abs(move).max(), 1)
                tried = trials.fit(fit.rates + np.where(is_lone, move.real, move))
                if tried.misfit < fit.misfit:
                    break
                damping = max(10 * damping, 1e-4)
            else:
                break
            fit, gain, damping = tried, fit.misfit - tried.misfit, damping / 10
            if gain < _CLOSE**2 / 2:
                break
        return fit


def least_squares(signal: Signal, rates: ComplexArray, *, center: bool) -> Fit | None:
    """The fit of `signal` at these `rates`, at its true times; None if its trials are too short."""
    if signal.observed is None:
        by_length = defaultdict(list)
        for trial in signal.trials():
            by_length[len(trial)].append(trial)
        groups = [
            Group(np.arange(n, dtype=float), np.stack(x, axis=1)) for n, x in by_length.items()
        ]
    else:
        groups = [Group((t - t[:1]) / signal.dt, x[:, None]) for t, x in signal.observed]
    kept = [group for group in groups if len(group.times) >= 4 * (len(rates) + 1)]
    trials = Trials(kept, signal.floor, center)
    if trials.count <= 0.9 * Trials(groups, 0, center).count or len(kept) > _MAX_GROUPS:
        return None
    return trials.fit(rates)
