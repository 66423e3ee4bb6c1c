"""An estimate, laid beside the system that it should have found."""

import re
import warnings
from contextlib import suppress
from functools import cached_property
from typing import Any, cast, final

import numpy as np
import scipy.linalg
from attrs import frozen
from scipy.optimize import linear_sum_assignment

from koopspace import _checks as check
from koopspace.estimators import Estimator
from koopspace.operators import Operator
from koopspace.spaces import CoordinateSpace, Factors, FeatureMap, domain_of
from koopspace.spectra import SpectralAtom, SpectralMeasure
from koopspace.testing._recordings import KnownRecording
from koopspace.testing._report import RefusalError, only_if, refusals, require
from koopspace.typing import Array, BoolArray, ComplexArray, FloatArray, IntArray

# An error from these packages means that the estimate was no operator. It is not a refusal.
_BUILDERS = tuple(f"koopspace.{name}" for name in ("operators", "spectra", "interop"))
# A multiplier this small is gone after one step. It is what a ridge makes of rounding errors.
_NO_MODE = 1e-3


def with_repeats(measure: SpectralMeasure) -> ComplexArray:
    """The eigenvalues, each as often as its multiplicity."""
    return np.repeat(measure.eigenvalues, measure.multiplicities)


def is_defective(measure: SpectralMeasure) -> bool:
    """Whether it has a Jordan block."""
    return any(blocks[0] > 1 for blocks in measure.table.jordan_blocks)


def _traceless(matrix: Array) -> Array:
    return np.array([matrix - np.trace(matrix) / len(matrix) * np.eye(len(matrix))])


def relative_errors(expected: Array, found: Array) -> FloatArray:
    """For each matrix of a stack, its error as a share of its norm."""
    sizes = np.linalg.norm([expected - found, expected], axis=(2, 3))
    return np.asarray(sizes[0] / sizes[1])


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
        # A method that goes through eigenvectors has too few on a Jordan block, and may say so.
        has_block = is_defective(truth)
        try:
            # The verdict must not depend on whether the caller's filters turn warnings into errors.
            with (
                warnings.catch_warnings(action="ignore"),
                refusals(inside=() if has_block else _BUILDERS),
            ):
                operator: object = estimator(recording.copy(), dt=dt)
        except np.linalg.LinAlgError as error:
            if not re.search("singular|positive definite", str(error), re.IGNORECASE):
                raise
            if has_block:
                raise RefusalError(f"LinAlgError on a Jordan block: {error}") from error
            if np.linalg.matrix_rank(np.diff(recording, axis=0)) < recording.shape[1]:
                raise RefusalError(f"LinAlgError on dependent channels: {error}") from error
            raise
        require(isinstance(operator, Operator), f"it returned {check.describe(operator)}")
        assert isinstance(operator, Operator)
        return Fit(operator, recording, dt, truth)

    @staticmethod
    def in_place(estimator: Estimator, given: Array, dt: float, truth: SpectralMeasure) -> "Fit":
        """Run `estimator` on this very array, with its layout in memory."""
        array: FloatArray = np.asarray(given)
        return Fit.of(lambda _, dt: estimator(array, dt=dt), given.copy(), dt, truth)

    @staticmethod
    def to(estimator: Estimator, recording: KnownRecording) -> "Fit":
        """Run `estimator` on a recording."""
        return Fit.of(estimator, recording.trajectory, recording.dt, recording.truth.spectrum)

    @property
    def on_channels(self) -> bool:
        """Whether the operator acts on linear functions of the channels, as the true one does."""
        space = self.operator.space
        plain = isinstance(space, CoordinateSpace) and space.features is None
        return plain and len(self.operator.factors.right.array) == self.trajectory.shape[1]

    @property
    def is_determined(self) -> bool:
        """Whether the data determine the whole operator: every channel direction has a mode."""
        return self.on_channels and self.truth.rank == self.trajectory.shape[1]

    @property
    def separation(self) -> float:
        """The least distance between two true eigenvalues."""
        values = self.truth.eigenvalues
        gaps = np.abs(values[:, None] - values)[~np.eye(len(values), dtype=bool)]
        return float(gaps.min(initial=np.inf))

    @property
    def features(self) -> FeatureMap | None:
        """The feature map that the space names."""
        domain = domain_of(self.operator.space)
        return domain and domain.features

    @cached_property
    def is_linear(self) -> bool | None:
        """Whether the observables are affine in the signal; None if the space does not say."""
        if self.on_channels:
            return True
        signals = self.trajectory, -self.trajectory[::-1] / 2
        first, second, middle = map(self.rows, (*signals, (signals[0] + signals[1]) / 2))
        if first is None or second is None or middle is None:
            return None
        first, second, middle = map(self.operator.factors.right.values, (first, second, middle))
        return bool(np.linalg.norm(first + second - 2 * middle) <= 1e-8 * np.linalg.norm(first))

    def rows(self, signal: Array) -> Array | None:
        """What the observables take as input along `signal`, or None if the space does not say."""
        rows = signal if self.features is None else self.features(signal, dt=self.dt)
        return rows if rows.shape[1] == self.operator.factors.right.input_dim else None

    @cached_property
    def spectrum(self) -> SpectralMeasure:
        """The estimated spectrum."""
        with warnings.catch_warnings(action="ignore"):
            return self.operator.spectrum()

    @cached_property
    def found(self) -> ComplexArray:
        """The estimated eigenvalues, with repeats."""
        found, nyquist = with_repeats(self.spectrum), np.pi / self.dt
        if np.isclose(self.truth.eigenvalues.imag, nyquist, atol=0).any():
            # The estimate of a negative multiplier may fall on either side of the branch cut.
            return np.where(found.imag < -0.95 * nyquist, found + 2j * nyquist, found)
        return found

    def errors(self, eigenvalues: ComplexArray) -> ComplexArray:
        """The error in λ · dt of the estimate nearest to each of these, or ∞ if there is none."""
        gaps = np.hstack(
            [self.found - eigenvalues[:, None], np.full((len(eigenvalues), 1), np.inf)]
        )
        nearest = gaps[np.arange(len(gaps)), np.abs(gaps).argmin(axis=1)]
        return np.asarray(nearest.view(float) * self.dt).view(complex)

    @cached_property
    def matches(self) -> IntArray:
        """For each true eigenvalue, with repeats, the position in `found` that stands for it."""
        true, found = with_repeats(self.truth), self.found
        require(
            len(found) >= len(true),
            f"the eigenvalues are {listed(true)}, but it found only {listed(found)}"
            + f". If it keeps at most {len(found)} modes on purpose, say so with rank="
            * bool(len(found)),
        )
        return linear_sum_assignment(np.abs(true[:, None] - found))[1]

    @property
    def eigenvalues(self) -> ComplexArray:
        """The estimate of each true eigenvalue, with repeats."""
        return self.found[self.matches]

    @property
    def extra(self) -> ComplexArray:
        """The estimated eigenvalues that stand for no true one."""
        kept: BoolArray = self.found.real * self.dt > np.log(_NO_MODE)
        # Features may hold the constant function, which every system leaves as it is.
        constants = np.flatnonzero(np.abs(self.found * self.dt) < _NO_MODE)
        if not self.on_channels:
            kept[np.setdiff1d(constants, self.matches)[:1]] = False
        kept[self.matches] = False
        return self.found[kept]

    @property
    def atoms(self) -> list[SpectralAtom]:
        """The estimated atom of each true eigenvalue, with repeats."""
        positions = np.repeat(np.arange(len(self.spectrum)), self.spectrum.multiplicities)
        return [self.spectrum.atoms[index] for index in positions[self.matches]]

    @property
    def shapes(self) -> Array:
        """The estimates of `true_shapes`, as a stack of matrices. It needs `is_determined`."""
        if is_defective(self.truth):
            return _traceless(scipy.linalg.logm(self.operator.to_matrix()) / self.operator.dt)
        shares = [atom.projector.to_matrix() / atom.multiplicity for atom in self.atoms]
        sizes = self.truth.multiplicities
        return np.add.reduceat(np.array(shares), np.cumsum(sizes) - sizes)

    @property
    def true_shapes(self) -> Array:
        """The projectors; or with a Jordan block, the generator less its mean eigenvalue.

        Rounding may split such a block into atoms whose huge projectors say little one by one.
        """
        projectors = np.array([atom.projector.to_matrix() for atom in self.truth.atoms])
        if not is_defective(self.truth):
            return projectors
        nilpotent = sum(atom.nilpotent.to_matrix() for atom in self.truth.atoms)
        return _traceless(np.tensordot(self.truth.eigenvalues, projectors, 1) + nilpotent)

    def stated_errors(self, estimator: Estimator) -> tuple[ComplexArray, ComplexArray]:
        """Eigenvalues and their standard errors: from the atoms, or else from `estimator.fit`."""
        atoms = self.spectrum.table
        if not len(atoms):
            return atoms.eigenvalues, atoms.eigenvalues
        if "standard_error" in atoms.columns:
            return atoms.eigenvalues, atoms.columns["standard_error"].astype(complex)
        model: Any = None
        # The method may be missing, or be another library's with other arguments.
        with warnings.catch_warnings(action="ignore"), suppress(AttributeError, TypeError):
            model = cast("Any", estimator).fit(self.trajectory.copy(), dt=self.dt)
        only_if(hasattr(model, "standard_errors"), "it reports no standard errors")
        return np.asarray(model.eigenvalues), np.asarray(model.standard_errors)
