"""The estimators: two ways to choose the directions of a low-rank regression."""

from abc import ABC, abstractmethod
from contextlib import nullcontext
from typing import Literal, Protocol, final

import attrs
import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._blas import one_blas_thread
from koopspace._checks import EPS, checked, optional
from koopspace.data import Recording, Trajectory, nearest_whole
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.estimators import _kernel, _linear, _rank
from koopspace.estimators._linear import Regression
from koopspace.estimators._model import FittedModel, build_model
from koopspace.estimators._notices import report_filtering
from koopspace.estimators._transitions import Transitions, steps_of
from koopspace.operators import Operator
from koopspace.spaces import CoordinateSpace, Factors, FeatureMap, Kernel, KernelSpace, Vectors
from koopspace.typing import FloatArray

MAX_MATRIX_SIZE = 20_000
"""The side of the largest Gram or covariance matrix that a fit builds: 3.2 GB."""

# Below a matrix of this side, the threads of NumPy's BLAS and of SciPy's only hinder each other.
_THREADS_FROM = 2_500
_MIN_KEPT_ENERGY = 0.75
_MAX_CORE_CONDITION = 1e4
# Sums over many samples leave more rounding than one operation does. Allowing for it lets
# noise-free data show its repeated eigenvalues and Jordan blocks.
_CORE_PRECISION = 1e-12
# Half precision averages out over the samples, and taken at face value would merge slow modes.
_COARSEST = check.SINGLE_EPS


class Estimator(Protocol):
    """Any callable that turns a (time, channels) array, sampled every `dt` s, into an operator."""

    def __call__(self, trajectory: FloatArray, /, *, dt: float) -> Operator:
        """Estimate the transfer operator."""


def _check_rank(value: object, name: str) -> int | str:
    if not isinstance(value, str):
        return check.count(value, name)
    if value != "auto":
        raise InvalidValueError(f'{name} must be an integer or "auto", got {value!r}')
    return value


_check_features = checked(optional(check.instance(FeatureMap, "Delay(1.0)")))
_check_kernel = checked(optional(check.instance(Kernel, "GaussianKernel(1.0)")))


@frozen
class Regressor(ABC):
    """Everything that `ReducedRank` and `PrincipalComponents` share."""

    rank: int | Literal["auto"] = field(validator=checked(_check_rank))
    ridge: float = field(default=1e-2, kw_only=True, validator=checked(check.non_negative))
    features: FeatureMap | None = field(default=None, kw_only=True, validator=_check_features)
    kernel: Kernel | None = field(default=None, kw_only=True, validator=_check_kernel)
    lag: float | None = field(
        default=None, kw_only=True, validator=checked(optional(check.positive))
    )
    center: bool = field(default=True, kw_only=True, validator=checked(check.flag))
    debias: bool = field(default=True, kw_only=True, validator=checked(check.flag))

    @property
    @abstractmethod
    def _principal(self) -> bool:
        """Whether directions are chosen by their variance."""

    def __call__(self, trajectory: Trajectory, /, *, dt: float | None = None) -> Operator:
        """The transfer operator of the system behind `trajectory`.

        Parameters
        ----------
        trajectory
            A (time, channels) or (time,) array, memory map or pandas object. A list of them is
            several trials of one system, with no transition from one to the next.
        dt
            The seconds between samples. It may be left out if there is a time index.
        """
        return self._estimate(Recording.read(trajectory, dt))[0]

    def fit(self, trajectory: Trajectory, /, *, dt: float | None = None) -> FittedModel:
        """The same operator, with residuals, eigenfunctions, mode shapes and forecasts.

        The estimator itself is not changed.
        """
        operator, transitions = self._estimate(Recording.read(trajectory, dt))
        return build_model(operator, transitions, self.features, center=self.center)

    def _transitions(self, recording: Recording) -> tuple[Transitions, CoordinateSpace]:
        """The data in feature space, of which nothing has been read yet, and that space."""
        channels, dt, features = recording.channels, recording.dt, self.features
        lag = 1 if self.lag is None else max(1, nearest_whole(self.lag / dt))
        transitions = Transitions(recording, steps_of(features), channels, lag)
        transitions.require(1 + self.center)
        # Few samples merely cap the rank, unless the array looks as if it were on its side.
        if self.rank != "auto" and channels >= 4 * sum(map(len, recording.trials)):
            transitions.require(self.rank, purpose=f"rank={self.rank}")
        space = CoordinateSpace(channels) if features is None else features.space(channels, dt=dt)
        transitions.dim = space.dim
        return transitions, space

    def _estimate(self, recording: Recording) -> tuple[Operator, Transitions]:
        transitions, coordinates = self._transitions(recording)
        space: CoordinateSpace | KernelSpace = coordinates
        dimension = coordinates.dim
        if self.kernel is not None:
            space = KernelSpace(self.kernel, domain=None if self.features is None else coordinates)
            dimension = self.kernel.dimension(coordinates.dim) or transitions.count
        _require_room(transitions, self.kernel)
        problem = Regression(
            rank=_rank.MAX_AUTO_RANK if self.rank == "auto" else self.rank,
            principal=self._principal,
            shrinkage=self.ridge / dimension,
            center=self.center,
            debias=self.debias,
            rounding=max(transitions.count, coordinates.dim, 10) * EPS,
        )
        side = min(transitions.rows, coordinates.dim) if self.kernel is None else transitions.rows
        with one_blas_thread() if side < _THREADS_FROM else nullcontext():
            if self.rank == "auto":
                distant = _rank.without_overlap(transitions)
                trial = attrs.evolve(problem, rank=min(problem.rank, distant.count // 3))
                candidates = _solve(transitions, space, trial)[0]
                rank = _rank.significant_rank(distant, candidates, center=self.center)
                problem = attrs.evolve(problem, rank=rank)
            right, left = _solve(transitions, space, problem)
        _check_band(transitions)
        return _operator(right, left, transitions), transitions


@final
@frozen
class ReducedRank(Regressor):
    """Reduced-rank regression: the operator of this rank that best predicts the next features.

    T = (C + γI)^(−1/2) ⟦(C + γI)^(−1/2) C_xy⟧, where C is the covariance of the features, C_xy
    their covariance with the features one lag later, and ⟦·⟧ keeps `rank` singular values
    (Kostić et al., NeurIPS 2022). Call it for an `Operator`, or use `fit` for a `FittedModel`.

    Parameters
    ----------
    rank
        The number of modes, of which an oscillation takes two. It is capped at the numerical rank
        of the data. "auto" keeps the directions that can be told from noise, up to 32.
    ridge
        γ = ridge × trace(C) / dimension, so the scale of the data does not matter. Where the
        dimension is infinite, the number of transitions takes its place.
    features
        The observables, such as a `Delay`. The default is the channels themselves.
    kernel
        Fit in the space of this kernel on the features, for up to 20,000 samples.
    lag
        The operator's step in seconds, rounded to whole samples. The default is one sample.
    center
        Whether to subtract the means of the features before and after a step.
    debias
        Whether to remove the false damping that the ridge adds: with T = A Bᴴ, keep A and find B
        by least squares. `center=False, debias=False` is the estimator of the SGOT paper.
    """

    @property
    def _principal(self) -> bool:
        return False


@final
@frozen
class PrincipalComponents(Regressor):
    """Regression on the `rank` directions of most variance: T = ⟦C + γI⟧⁺ C_xy.

    With `center=False` this is exact DMD, and with `features` or `kernel` extended or kernel DMD.
    The options are those of `ReducedRank`; `ridge` has an effect only if `debias=False`.
    """

    @property
    def _principal(self) -> bool:
        return True


def _solve(
    transitions: Transitions, space: CoordinateSpace | KernelSpace, problem: Regression
) -> tuple[Vectors, Vectors]:
    if isinstance(space, KernelSpace):
        return _kernel.solve(transitions, space, problem)
    right, left = _linear.solve(transitions, problem)
    return space.vectors(right), space.functionals(left)


def _operator(right: Vectors, left: Vectors, transitions: Transitions) -> Operator:
    """T = right · leftᴴ, written around its matrix on `right` where that can be inverted.

    Those observables have unit variance, so that matrix is well conditioned even if T, in channels
    of very different sizes, is so far from normal that its eigenvalues would be lost.
    """
    dt = transitions.lag * transitions.recording.dt
    if right.space.has_coordinates:
        core = left.inner(right)
        gains = np.linalg.svd(core, compute_uv=False)
        if gains[-1] * _MAX_CORE_CONDITION > gains[0]:
            duals = left @ np.linalg.inv(core).conj().T
            precision = max(_CORE_PRECISION, min(transitions.recording.precision, _COARSEST))
            return Operator.from_biorthogonal(right, core, duals, dt=dt, precision=precision)
    return Operator(factors=Factors(right, np.eye(len(right)), left), dt=dt)


def _require_room(transitions: Transitions, kernel: Kernel | None) -> None:
    count, dim = transitions.rows, transitions.dim
    if kernel is not None and count > MAX_MATRIX_SIZE:
        raise SizeLimitError(
            f"an exact kernel fit stops at {MAX_MATRIX_SIZE:,} samples, and these {count:,} "
            f"have a Gram matrix of {8e-9 * count**2:,.1f} GB: use Nyström landmarks instead, "
            f"as in features=Nystroem.from_data(collection, kernel={kernel!r})"
        )
    if min(count, dim) > MAX_MATRIX_SIZE:
        raise SizeLimitError(
            f"a fit needs at most {MAX_MATRIX_SIZE:,} features or as few samples, got {dim:,} "
            f"and {count:,}: use fewer channels, or give a Delay a lower max_frequency"
        )


def _check_band(transitions: Transitions) -> None:
    for delay, (kept, seen) in transitions.energies.items():
        if seen > 0 and kept < _MIN_KEPT_ENERGY * seen:
            report_filtering(
                f"{delay!r} keeps only {max(kept, 0) / seen:.0%} of the centred energy: raise "
                "max_frequency, unless what lies above it is noise"
            )
