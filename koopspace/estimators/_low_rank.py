"""The built-in estimators."""

from abc import abstractmethod
from contextlib import nullcontext
from typing import Literal, Self, final

from attrs import field, frozen

from koopspace import _checks as check
from koopspace._blas import one_blas_thread
from koopspace._checks import EPS, checked, optional
from koopspace.data import Collection, Recording, Steps
from koopspace.errors import (
    EmptySpectrumError,
    FilteredModesWarning,
    InvalidValueError,
    RankWarning,
    SizeLimitError,
)
from koopspace.estimators import _debiased
from koopspace.estimators._estimate import Estimate
from koopspace.estimators._identification import Identified, Mode
from koopspace.estimators._linear import Regression
from koopspace.estimators._notices import report
from koopspace.estimators._paper import ridge_operator
from koopspace.estimators._regressor import Regressor
from koopspace.estimators._settings import choose_settings
from koopspace.estimators._stuck import unstuck
from koopspace.estimators._transitions import Transitions
from koopspace.estimators._view import View
from koopspace.features import Delay
from koopspace.spaces import CoordinateSpace, Kernel, KernelSpace, check_kernel
from koopspace.typing import Array

MAX_AUTO_RANK = 32
"""The cap on the rank when it is "auto"."""

MAX_MATRIX_SIZE = 20_000
"""The side of the largest Gram or covariance matrix that a fit builds: 3.2 GB."""

MIN_KEPT_VARIANCE = 0.75
"""A band that keeps less than this share of the variance gets a warning."""

# Below a matrix of this side, the threads of NumPy's BLAS and of SciPy's only hinder each other.
_THREADS_FROM = 2_500
# BLAS starts no threads for so few multiplications, and setting its limit would take longer.
_UNTHREADED_WORK = 2**17


def _check_rank(value: object, name: str) -> int | str:
    if not isinstance(value, str):
        return check.count(value, name)
    if value != "auto":
        raise InvalidValueError(f'{name} must be an integer or "auto", got {value!r}')
    return value


_check_kernel = checked(optional(check_kernel))


@frozen(repr=False)
class LowRankRegressor(Regressor):
    """Everything that `ReducedRank` and `PrincipalComponents` share."""

    rank: int | Literal["auto"] = field(default="auto", validator=checked(_check_rank))
    ridge: float = field(default=1e-2, kw_only=True, validator=checked(check.non_negative))
    kernel: Kernel | None = field(default=None, kw_only=True, validator=_check_kernel)
    debias: bool = field(default=True, kw_only=True, validator=checked(check.flag))

    @property
    @abstractmethod
    def _by_variance(self) -> bool:
        """Whether variance alone decides what is kept."""

    def _prepared(self, recording: Recording) -> Recording:
        if not self.debias:
            return super()._prepared(recording)
        rows = 0 if self.features is None else self.features.memory(dt=recording.dt)
        return unstuck(recording, window=rows)

    @property
    def _measures_atoms(self) -> bool:
        # Plain regression is chosen for its speed, and reading the data again would halve that.
        return self.debias

    @classmethod
    def from_data(
        cls, collection: Collection, *, dt: Steps = None, debias: bool | None = None
    ) -> Self:
        """The estimator whose scaling, window, band and rank suit all of `collection`.

        The modes of up to 64 recordings are found first. The rank is the most that one of them
        has, the band reaches past the fastest mode, and the window is about the slowest period.
        There are no delays if the channels already hold the state.

        Parameters
        ----------
        collection
            A list of recordings of any lengths and rates, or a (series, time, channels) array.
            Their numbers of channels may differ, and the channels are then not scaled.
        dt
            The seconds between samples: one number, or one for each recording. It may be left out
            for recordings that carry a clock.
        debias
            False gives a smooth regression for series with no modes to find, such as gestures. It
            serves to compare them, and not to measure damping. By default that is chosen if most
            of ten or more recordings have only vague modes, and move most in the same part.

        Returns
        -------
        ReducedRank or PrincipalComponents
            A plain estimator, which prints its settings.

        Examples
        --------
        >>> x = ks.datasets.Oscillators([2.0, 5.0], channels=1).sample(20, dt=0.01, noise=0.1)
        >>> ks.ReducedRank.from_data([x], dt=0.01)
        ReducedRank(rank=4, features=Delay(0.53, max_frequency=7.5))
        """
        debias = optional(check.flag)(debias, "debias")
        with one_blas_thread():
            return cls(**choose_settings(collection, dt, debias))

    def regress(self, transitions: Transitions, space: CoordinateSpace) -> Estimate:
        """The operator for `transitions.step` seconds, where the features span `space`."""
        recording, target = transitions.recording, self._space(space)
        # Few samples merely cap the rank, unless the array looks as if it were on its side.
        if self.rank != "auto" and recording.channels >= 4 * sum(map(len, recording.trials)):
            transitions.require(self.rank, purpose=f"rank={self.rank}")
        if recording.input_count and not self.debias:
            raise InvalidValueError(
                "debias=False is plain regression, which has no place for the inputs of this "
                "recording: leave debias at its default, or inputs= out"
            )
        _require_room(transitions, self.kernel)
        side = min(transitions.rows, space.dim) if self.kernel is None else transitions.rows
        is_plain = not self.debias and self.rank != "auto"
        is_tiny = is_plain and transitions.rows * side**2 < _UNTHREADED_WORK
        with one_blas_thread() if side < _THREADS_FROM and not is_tiny else nullcontext():
            if self.debias or self.rank == "auto":
                estimate = self._from_modes(transitions, target)
            else:
                estimate = self._by_ridge(transitions, target, self.rank)
        for delay, (kept, seen) in transitions.energies.items():
            _check_band(delay, kept / seen if seen > 0 else 1)
        return estimate

    def _space(self, coordinates: CoordinateSpace) -> CoordinateSpace | KernelSpace:
        if self.kernel is None:
            return coordinates
        return KernelSpace.over(self.kernel, coordinates)

    def _shrinkage(self, transitions: Transitions) -> float:
        """The ridge, as a share of the variance of the features."""
        if self.kernel is None:
            return self.ridge / transitions.dim
        return self.ridge / (self.kernel.dimension(transitions.dim) or transitions.count)

    def _by_ridge(
        self, transitions: Transitions, space: CoordinateSpace | KernelSpace, rank: int
    ) -> Estimate:
        return Estimate(ridge_operator(transitions, space, self._regression(transitions, rank)))

    def _regression(self, transitions: Transitions, rank: int) -> Regression:
        return Regression(
            rank=rank,
            principal=self._by_variance,
            shrinkage=self._shrinkage(transitions),
            center=self.center,
            rounding=max(transitions.count, transitions.dim, 10) * EPS,
        )

    @property
    def _cap(self) -> int:
        return MAX_AUTO_RANK if self.rank == "auto" else self.rank

    def _selected(
        self, view: View, found: Identified
    ) -> tuple[list[Mode], dict[Mode, Array], list[Mode]]:
        """The modes, strongest first; the features of those with room; and those under the cap."""
        modes = _debiased.ranked(view, found.modes, by_variance=self._by_variance)
        rows = _debiased.representable(view, modes)
        return modes, rows, _debiased.strongest(list(rows), self._cap)

    def _from_modes(
        self, transitions: Transitions, space: CoordinateSpace | KernelSpace
    ) -> Estimate:
        view = View.of(transitions, space, center=self.center)
        found, blended = _debiased.modes_in(view, lag=transitions.lag, center=self.center)
        modes, rows, kept = self._selected(view, found)
        doubt = _lack_of_support(transitions, found, is_empty=not kept)
        if self.rank == "auto":
            if doubt:
                raise EmptySpectrumError(f'at rank="auto" the data support no mode, since {doubt}')
            if len(kept) < len(rows):
                report(
                    f'rank="auto" stops at {MAX_AUTO_RANK}, and the data support {found.rank}: '
                    "give a higher rank to keep them all, or a lower one for the strongest",
                    RankWarning,
                )
        # Under a given rank, a mode with no room matters only if a weaker one took its place.
        wanted = modes if self.rank == "auto" or not kept else modes[: modes.index(kept[-1])]
        if not doubt and (blended or any(mode not in rows for mode in wanted)):
            report(
                f"the data support a rank of {blended or found.rank}, which these features have no "
                f"room for, so modes are missing or blended: {_WIDEN}",
                RankWarning,
            )
        if self.debias and kept:
            estimate = _debiased.estimate_of(
                view,
                rows,
                kept,
                lag=transitions.lag,
                shrinkage=self._shrinkage(transitions),
                found=found,
            )
            transitions.spans_gaps = found.spans_gaps
            if view.delay is not None:
                _check_band(view.delay, found.kept)
        else:
            estimate = self._by_ridge(
                transitions, space, sum(mode.rank for mode in kept) or self._cap
            )
        if doubt:
            report(f"do not trust this fit: the data support no mode, since {doubt}", RankWarning)
        return estimate


@final
@frozen(repr=False)
class ReducedRank(LowRankRegressor):
    """The operator of the dominant modes that a recording supports.

    It is right whether the system rings down or is driven by noise, at any sampling rate and any
    level of sensor noise. `ReducedRank.from_data(collection)` chooses the settings. Call the
    estimator for an `Operator`, or use `fit` for a `FittedModel` with standard errors.

    Parameters
    ----------
    rank
        The most modes to keep, of which an oscillation takes two. The highest spectral peaks come
        first. "auto" keeps up to 32, and raises an error if there is none.
    features
        The observables, such as a `Delay`. The default is the channels themselves.
    kernel
        Fit in the space of this kernel on the features, for up to 20,000 samples.
    lag
        The operator's step in seconds, rounded to whole samples. The default is one sample. What
        the system forgets within a lag is treated as noise.
    center
        Whether to subtract the means of the features before and after a step.
    debias
        Whether to remove the false damping that noise and overlapping windows cause. Without it,
        this is reduced-rank regression, T = (C + γI)^(−1/2) ⟦(C + γI)^(−1/2) C_xy⟧, where C is the
        covariance of the features, C_xy that with the features one lag later, and ⟦·⟧ keeps `rank`
        singular values (Kostić et al., NeurIPS 2022). `center=False, debias=False` is the
        estimator of the SGOT paper.
    ridge
        γ = ridge × trace(C) / dimension. Where the dimension is infinite, the number of
        transitions takes its place. With `debias` it moves no eigenvalue.

    Examples
    --------
    >>> system = ks.datasets.Oscillators([0.7], decay_rates=0.3, diffusion=1.0, channels=1)
    >>> x = system.sample(2000, dt=0.05, noise=0.1)
    >>> spectrum = ks.ReducedRank(features=ks.Delay(1.0))(x, dt=0.05).spectrum()
    >>> spectrum.frequencies.round(1), spectrum.decay_rates.round(1)
    (array([ 0.7, -0.7]), array([0.3, 0.3]))
    """

    @property
    def _by_variance(self) -> bool:
        return False


@final
@frozen(repr=False)
class PrincipalComponents(LowRankRegressor):
    """As `ReducedRank`, but where `rank` forces a choice, the modes of most variance are kept.

    With `debias=False` it regresses on the `rank` directions of most variance: T = ⟦C + γI⟧⁺ C_xy.
    With `center=False, ridge=0` too, that is exact DMD, and with `features` or `kernel` extended
    or kernel DMD.

    Parameters
    ----------
    rank, features, kernel, lag, center, debias, ridge
        As for `ReducedRank`.

    Examples
    --------
    >>> dmd = ks.PrincipalComponents(1, center=False, debias=False, ridge=0)
    >>> dmd([8, 4, 2, 1], dt=1).to_matrix()
    array([[0.5]])
    """

    @property
    def _by_variance(self) -> bool:
        return True


_WIDEN = "give a Delay a longer window, or let ReducedRank.from_data choose the features"


def _lack_of_support(transitions: Transitions, found: Identified, *, is_empty: bool) -> str | None:
    """Why no mode can be trusted, with the way out; or None if some can."""
    if 2 * transitions.count < transitions.memory and not found.is_exact:
        return (
            f"the recording is only {transitions.count} samples longer than a window of "
            f"{transitions.memory + 1}: record for longer, or shorten the window"
        )
    if is_empty and found.modes:
        return f"the features have no room for any that was found: {_WIDEN}"
    if is_empty:
        return (
            "none stands out from noise: record for longer, shorten any lag, or let "
            "ReducedRank.from_data choose the features"
        )
    return None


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


def _check_band(delay: Delay, share: float) -> None:
    if share < MIN_KEPT_VARIANCE:
        report(
            f"{delay!r} keeps only {max(share, 0):.0%} of the centred energy: raise "
            "max_frequency, unless what lies above it is noise",
            FilteredModesWarning,
        )
