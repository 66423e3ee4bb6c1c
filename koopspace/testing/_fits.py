"""An estimate, laid beside the system that it should have found."""

from functools import cached_property
from typing import final

import numpy as np
from attrs import frozen
from scipy.optimize import linear_sum_assignment

from koopspace import _checks as check
from koopspace.estimators import Estimator
from koopspace.operators import Operator
from koopspace.spaces import CoordinateSpace, Factors, KernelSpace, Vectors
from koopspace.spectra import SpectralMeasure
from koopspace.testing._runner import require
from koopspace.typing import Array, ComplexArray, FloatArray, IntArray


def with_repeats(measure: SpectralMeasure) -> ComplexArray:
    """The eigenvalues, each as often as its multiplicity."""
    return np.repeat(measure.eigenvalues, measure.multiplicities)


def listed(values: ComplexArray) -> str:
    """Eigenvalues for a message."""
    return f"[{', '.join(f'{value:.6g}' for value in values)}]"


def require_real(operator: Operator) -> None:
    """Fail unless `operator` is real within rounding, whether or not its factors are."""
    factors = operator.factors
    if not factors.is_real:
        mirror = Factors(factors.right.conj(), factors.core.conj(), factors.left.conj())
        share = np.sqrt(np.abs(1 - (factors.inner(mirror) / factors.inner(factors)).real) / 2)
        require(share <= 1e-6, f"the imaginary part is {share:.3g} of the operator's norm")


@final
@frozen(eq=False)
class Fit:
    """The `operator` that an estimator made of `trajectory`, and its true spectrum."""

    operator: Operator
    trajectory: FloatArray
    dt: float
    truth: SpectralMeasure

    @staticmethod
    def of(estimator: Estimator, trajectory: Array, dt: float, truth: SpectralMeasure) -> "Fit":
        """Run `estimator` on a copy, so that one which writes to it breaks no other law."""
        recording: FloatArray = np.asarray(trajectory)
        operator: object = estimator(recording.copy(), dt=dt)
        require(isinstance(operator, Operator), f"it returned {check.describe(operator)}")
        assert isinstance(operator, Operator)
        return Fit(operator, recording, dt, truth)

    @property
    def on_channels(self) -> bool:
        """Whether the operator acts on linear functions of the channels, as the true one does."""
        space = self.operator.space
        plain = isinstance(space, CoordinateSpace) and space.features is None
        return plain and len(self.operator.factors.right.array) == self.trajectory.shape[1]

    @cached_property
    def is_linear(self) -> bool:
        """Whether the observables are known to be affine in the signal. Such a fit can be exact."""
        if self.on_channels:
            return True
        signals = self.trajectory, -self.trajectory[::-1] / 2
        first, second, middle = (
            self.values(self.operator.factors.right, signal)
            for signal in (*signals, (signals[0] + signals[1]) / 2)
        )
        if first is None or second is None or middle is None:
            return False
        return bool(np.linalg.norm(first + second - 2 * middle) <= 1e-8 * np.linalg.norm(first))

    def values(self, observables: Vectors, signal: FloatArray) -> Array | None:
        """The observables along `signal`, or None if their space does not say what they mean."""
        space = observables.space
        domain = space.domain if isinstance(space, KernelSpace) else space
        features = domain.features if isinstance(domain, CoordinateSpace) else None
        rows = signal if features is None else features(signal, dt=self.dt)
        return observables.values(rows) if rows.shape[1] == observables.input_dim else None

    @cached_property
    def matches(self) -> IntArray:
        """For each true eigenvalue, with repeats, the estimated atom that stands for it."""
        spectrum = self.operator.spectrum()
        true, found = with_repeats(self.truth), with_repeats(spectrum)
        # Features may bring modes of their own, such as harmonics. Channels may not.
        enough = len(found) == len(true) if self.on_channels else len(found) >= len(true)
        require(enough, f"the eigenvalues are {listed(true)}, but it found {listed(found)}")
        _, columns = linear_sum_assignment(np.abs(true[:, None] - found))
        return np.repeat(np.arange(len(spectrum)), spectrum.multiplicities)[columns]

    @property
    def eigenvalues(self) -> ComplexArray:
        """The estimate of each true eigenvalue, with repeats."""
        return self.operator.spectrum().eigenvalues[self.matches]

    @property
    def projectors(self) -> Array:
        """The estimate of each true projector, as a stack of matrices. It needs `on_channels`."""
        atoms = self.operator.spectrum().atoms
        shares = [atoms[i].projector.to_matrix() / atoms[i].multiplicity for i in self.matches]
        sizes = self.truth.multiplicities
        return np.add.reduceat(np.array(shares), np.cumsum(sizes) - sizes)
