"""Least squares on damped exponentials, by variable projection (Golub and Pereyra, 1973).

A *rate* is the logarithm of a multiplier. A real signal lists each complex rate's conjugate too.
"""

import math
from typing import NamedTuple, final

import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace.typing import Array, BoolArray, ComplexArray, FloatArray, IntArray

_MAX_STEPS = 40
# The descent stops within this share of a standard error of the minimum.
_CLOSE = 0.02


class Batch(NamedTuple):
    """Trials of one length, projected on the exponentials and, with centring, on a constant."""

    times: FloatArray  # (time, rates)
    exponentials: Array  # (time, rates)
    basis: Array  # orthonormal columns with the same span
    unmixing: Array  # from coordinates in `basis` to amplitudes
    amplitudes: Array  # (rates, trials, width)
    residual: Array  # (time, trials, width)


@final
@frozen(eq=False)
class Trials:
    """The trials of a signal, with those of one length in one (time, trials, width) array."""

    groups: list[Array]
    floor: float
    center: bool

    @property
    def count(self) -> int:
        """The number of rows."""
        return sum(group.shape[0] * group.shape[1] for group in self.groups)

    @property
    def is_real(self) -> bool:
        """Whether the signal is real."""
        return self.groups[0].dtype.kind == "f"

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
        noise = rows.conj().T @ rows / len(rows) + self.floor * np.eye(rows.shape[1])
        root = np.linalg.cholesky(noise)
        misfit = (2 - self.is_real) * len(rows) * float(np.log(root.diagonal().real).sum())
        return Fit(self, rates, batches, np.linalg.inv(root).conj().T, misfit)

    def _batch(self, group: Array, rates: ComplexArray) -> Batch:
        length, flat = len(group), group.reshape(len(group), -1)
        # A growing exponential is measured from its end, so that none overflows.
        times = np.arange(length, dtype=float)[:, None] - np.where(rates.real > 0, length - 1.0, 0)
        exponentials = np.exp(times * rates)
        columns = np.hstack([np.ones((length, int(self.center))), exponentials])
        basis, triangle = scipy.linalg.qr(columns, mode="economic", check_finite=False)
        unmixing = np.linalg.pinv(triangle, rtol=1e-13)[int(self.center) :]
        coordinates = basis.conj().T @ flat
        residual = flat - basis @ coordinates
        return Batch(
            times,
            exponentials,
            basis,
            unmixing,
            (unmixing @ coordinates).reshape(len(rates), *group.shape[1:]),
            (residual.real if self.is_real else residual).reshape(group.shape),
        )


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

    def normal_equations(self) -> tuple[Array, Array]:
        """The information on the rates, and the gradient of the log-likelihood (Kaufman, 1975)."""
        size = len(self.rates)
        information, gradient = np.zeros((size, size), complex), np.zeros(size, complex)
        for batch in self.batches:
            slopes = batch.times * batch.exponentials
            slopes -= batch.basis @ (batch.basis.conj().T @ slopes)
            amplitudes = (batch.amplitudes @ self.whitener).reshape(size, -1)
            residual, adjoint = self.whitened(batch), slopes.conj().T
            information += (adjoint @ slopes) * (amplitudes.conj() @ amplitudes.T)
            gradient += np.sum((adjoint @ residual) * amplitudes.conj(), axis=1)
        return information, gradient

    def whitened(self, batch: Batch) -> Array:
        """The (time, trials × width) residual of `batch`, at unit variance."""
        rows = batch.residual.reshape(-1, len(self.whitener)) @ self.whitener
        return rows.reshape(len(batch.residual), -1)

    def descended(self) -> "Fit":
        """The nearest minimum of the misfit, by Levenberg and Marquardt's method."""
        if not len(self.rates):
            return self
        fit, trials, damping = self, self.trials, 0.0
        partners, is_lone = trials.partners(fit.rates), trials.is_lone(fit.rates)
        for _ in range(_MAX_STEPS):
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
