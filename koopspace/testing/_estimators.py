"""The laws of an estimator."""

from collections.abc import Iterable
from functools import cached_property
from typing import Final, cast, final

import attrs
import numpy as np
from attrs import frozen
from hypothesis import strategies as st

from koopspace import _checks as check
from koopspace.estimators import Estimator
from koopspace.spaces import KernelSpace
from koopspace.testing._fits import Fit, listed, require_real, with_repeats
from koopspace.testing._runner import (
    LawViolationError,
    Report,
    Search,
    call,
    laws_of,
    only_if,
    require,
)
from koopspace.testing._strategies import linear_systems
from koopspace.testing._systems import KnownRecording, KnownSystem, Mode, conditioned, gaussian
from koopspace.typing import Array, ComplexArray, Seed

# Default tolerances for observables that are affine in the signal, and for all others.
_EIGENVALUE_TOLERANCES = {True: 1e-3, False: 0.05}
_SHAPE_TOLERANCES = {True: 1e-2, False: 0.2}

# With 16 times the data the error should fall to a quarter. Chance alone keeps it above three
# quarters in under 2% of recordings, so a failure has to show in three independent ones.
_MORE_DATA, _REQUIRED_GAIN, _TRIES, _SHORT_FITS = 16, 0.75, 3, 8

_SURVEY = KnownRecording(
    KnownSystem((Mode(-0.25 + 1j), Mode(-0.25 + 3j)), dim=4, dt=0.1, basis=1), samples=120
)


@final
@frozen(eq=False)
class _EstimatorTrial:
    """The laws of `estimator`, on one recording and others of the same system."""

    estimator: Estimator
    recording: KnownRecording
    eigenvalue_tolerance: float | None
    shape_tolerance: float | None

    def returns_an_operator(self) -> None:
        _ = self._fit

    def leaves_its_input_alone(self) -> None:
        given = self._fit.trajectory.copy()
        factors = self.estimator(given, dt=self.recording.dt).factors
        change = np.abs(given - self._fit.trajectory).max()
        require(change == 0, f"it changed entries of the trajectory by up to {change:.3g}")
        sides = factors.right, factors.left
        held = [factors.core, *(x for side in sides for x in (side.array, side.points))]
        require(
            not any(x is not None and np.may_share_memory(x, given) for x in held),
            "the operator holds a view of the trajectory, and would change with it",
        )

    def stays_real(self) -> None:
        only_if(self.recording.truth.real, "the data are complex")
        require_real(self._fit.operator)

    def recovers_eigenvalues(self) -> None:
        true = with_repeats(self._fit.truth)
        self._close(true, self._fit.eigenvalues, "the eigenvalues are", "but it found")

    def recovers_mode_shapes(self) -> None:
        fit = self._fit
        if fit.on_channels:
            true = np.array([atom.projector.to_matrix() for atom in fit.truth.atoms])
            self._aligned(true, fit.projectors, "from the true one")
            return
        simple = fit.truth.multiplicities.max() == 1 and not self.recording.noise
        only_if(simple, "outside the channels, this needs simple modes and no noise")
        atoms = fit.operator.spectrum().atoms
        for value, index in zip(fit.truth.eigenvalues, fit.matches, strict=True):
            series = fit.values(atoms[index].right, fit.trajectory)
            only_if(series is not None, "the space does not name its features")
            assert series is not None
            expected = np.exp(value * fit.dt * np.arange(len(series)))
            # An estimator that centres the data finds eigenfunctions up to a constant.
            series, expected = series - series.mean(axis=0), expected - expected.mean()
            residual = expected - series @ np.linalg.lstsq(series, expected)[0]
            self._small_shape_error(
                float(np.linalg.norm(residual) / np.linalg.norm(expected)),
                f"the eigenfunction for {value:.6g} departs from exp(λt) along the recording",
            )

    def repeatable(self) -> None:
        first, _ = self._fit, self._restarted
        self._agree(first, self._fit_to(self.recording), "when it is called again")

    def keeps_one_space(self) -> None:
        first, second = self._fit.operator.space, self._restarted.operator.space
        require(
            first == second,
            f"two recordings of one system cannot be compared: they gave the unequal spaces "
            f"{first!r} and {second!r}",
        )

    def respects_dt(self) -> None:
        fit, dt = self._fit, self.recording.dt / 2
        modes = tuple(
            attrs.evolve(m, eigenvalue=2 * m.eigenvalue) for m in self.recording.truth.modes
        )
        faster = attrs.evolve(self.recording.truth, modes=modes, dt=dt).spectrum
        self._close(
            fit.eigenvalues,
            Fit.of(self.estimator, fit.trajectory, dt, faster).eigenvalues / 2,
            "it found",
            f"so the same array at dt={dt:g} should give twice that, but it gave twice",
        )

    def agrees_across_sampling_rates(self) -> None:
        truth = attrs.evolve(self.recording.truth, dt=self.recording.dt / 2)
        faster = attrs.evolve(self.recording, truth=truth, samples=2 * self.recording.samples)
        self._agree(self._fit, self._fit_to(faster), "at twice the sampling rate")

    def agrees_across_initial_conditions(self) -> None:
        self._agree(self._fit, self._restarted, "from another initial state")

    def follows_a_rotation_of_the_channels(self) -> None:
        fit, truth = self._fit, self.recording.truth
        rotation = conditioned(truth.dim, 1, seed=self.recording.seed + 1, real=True)
        turned = Fit.of(self.estimator, fit.trajectory @ rotation, fit.dt, fit.truth)
        self._close(fit.eigenvalues, turned.eigenvalues, "it found", "but on rotated channels")
        if fit.on_channels:
            moved = rotation.T @ fit.projectors @ rotation
            self._aligned(moved, turned.projectors, "from its rotated copy on rotated channels")

    def improves_with_more_data(self) -> None:
        only_if(self._fit.truth.decay_rates.min() >= 0, "a growing system has no long recording")
        measure = self._errors_under_forcing if self._fit.on_channels else self._scatter_under_noise
        # The cost of a kernel fit grows faster than the recording.
        samples = self.recording.samples // (1 + isinstance(self._fit.operator.space, KernelSpace))
        for attempt in range(_TRIES):
            short, long = measure(samples, _TRIES * self.recording.seed + attempt)
            if long < _REQUIRED_GAIN * short:
                return
        raise LawViolationError(
            f"under noise the eigenvalues are off by {short:.3g}/s with {samples} samples, and "
            f"still by {long:.3g}/s with {_MORE_DATA * samples}, in the last of {_TRIES} such tries"
        )

    def _errors_under_forcing(self, samples: int, seed: int) -> tuple[float, float]:
        """The typical error on short pieces of a noisy recording, and the error on all of it."""
        truth = self.recording.truth
        signal = KnownRecording(truth, samples=_MORE_DATA * samples, noise=1, seed=seed).trajectory
        found = self._estimates([signal, *np.split(signal, _MORE_DATA)[:_SHORT_FITS]], truth)
        errors = np.linalg.norm(found - with_repeats(truth.spectrum), axis=1)
        only_if(errors.max() > self._tolerance, "short recordings are already within the tolerance")
        return float(np.sqrt(np.mean(errors[1:] ** 2))), float(errors[0])

    def _scatter_under_noise(self, samples: int, seed: int) -> tuple[float, float]:
        """The standard deviation of the estimates from short and from long noisy recordings.

        In other features a low-rank model keeps a bias however long it runs, so that is left out.
        """
        tones = sorted({mode.eigenvalue.imag for mode in self.recording.truth.modes} - {0})
        only_if(tones, "outside the channels, this needs an oscillation")
        truth = attrs.evolve(self.recording.truth, modes=tuple(Mode(1j * tone) for tone in tones))
        clean = KnownRecording(truth, samples=_MORE_DATA * samples, seed=seed).trajectory
        noise = gaussian(np.random.default_rng(seed), 2, *clean.shape, real=truth.real)
        signals = list(clean + 0.05 * clean.std() * noise)
        short, long = (
            float(np.linalg.norm(self._estimates(group, truth).std(axis=0, ddof=1)))
            for group in (np.split(signals[0], _MORE_DATA)[:_SHORT_FITS], signals)
        )
        return short, long

    def _estimates(self, signals: Iterable[Array], truth: KnownSystem) -> ComplexArray:
        fits = (Fit.of(self.estimator, signal, truth.dt, truth.spectrum) for signal in signals)
        return np.array([fit.eigenvalues for fit in fits])

    def _fit_to(self, recording: KnownRecording) -> Fit:
        return Fit.of(
            self.estimator, recording.trajectory, recording.dt, self.recording.truth.spectrum
        )

    @cached_property
    def _fit(self) -> Fit:
        return self._fit_to(self.recording)

    @cached_property
    def _restarted(self) -> Fit:
        return self._fit_to(attrs.evolve(self.recording, seed=self.recording.seed + 1))

    @property
    def _tolerance(self) -> float:
        return self.eigenvalue_tolerance or _EIGENVALUE_TOLERANCES[self._fit.is_linear]

    def _agree(self, first: Fit, second: Fit, circumstance: str) -> None:
        self._close(first.eigenvalues, second.eigenvalues, "it found", f"but {circumstance}")
        if first.on_channels:
            self._aligned(first.projectors, second.projectors, f"from the one {circumstance}")

    def _close(self, first: ComplexArray, second: ComplexArray, lead: str, contrast: str) -> None:
        error = np.abs(first - second).max()
        require(
            error <= self._tolerance,
            f"{lead} {listed(first)}, {contrast} {listed(second)}: "
            f"off by {error:.3g}/s, with eigenvalue_tolerance={self._tolerance:g}",
        )

    def _aligned(self, first: Array, second: Array, contrast: str) -> None:
        errors = np.linalg.norm(first - second, axis=(1, 2)) / np.linalg.norm(first, axis=(1, 2))
        value = self._fit.truth.eigenvalues[errors.argmax()]
        self._small_shape_error(errors.max(), f"the projector for {value:.6g} differs {contrast}")

    def _small_shape_error(self, error: float, finding: str) -> None:
        tolerance = self.shape_tolerance or _SHAPE_TOLERANCES[self._fit.is_linear]
        require(
            error <= tolerance,
            f"{finding} by {error:.3g} of its norm, with shape_tolerance={tolerance:g}",
        )


def _undamped(recording: KnownRecording) -> KnownRecording:
    (mode,) = recording.truth.modes
    truth = attrs.evolve(recording.truth, modes=(Mode(1j * mode.eigenvalue.imag),))
    return attrs.evolve(recording, truth=truth)


def _within_reach(estimator: Estimator) -> tuple[st.SearchStrategy[KnownRecording], str]:
    """What an estimator of this rank and space can be held to, and a description of it."""
    try:
        fit = Fit.of(estimator, _SURVEY.trajectory, _SURVEY.dt, _SURVEY.truth.spectrum)
        linear, rank = fit.is_linear, min(max(fit.operator.rank, 1), _SURVEY.truth.dim)
    except Exception:  # the search meets the same fault, and reports it with a small example
        linear, rank = True, _SURVEY.truth.dim
    if linear:
        return linear_systems(dim=st.integers(min(2, rank), rank)), f"up to {rank} modes"
    # A decaying orbit has no low-rank model in general features. A circle has.
    orbits = linear_systems(dim=2, dt=0.1, max_condition=1)
    return orbits.map(_undamped), "one undamped oscillation"


def _recording(value: object) -> KnownRecording:
    check.instance(KnownRecording, "the examples of linear_systems()")(value, "systems")
    return cast("KnownRecording", value)


ESTIMATOR_LAWS: Final[tuple[str, ...]] = laws_of(_EstimatorTrial)
"""The names of the laws that `check_estimator` tries."""


def check_estimator(
    estimator: Estimator,
    *,
    law: str | None = None,
    skip: Iterable[str] = (),
    systems: st.SearchStrategy[KnownRecording] | KnownRecording | None = None,
    eigenvalue_tolerance: float | None = None,
    shape_tolerance: float | None = None,
    examples: int | None = None,
    rng: Seed = 0,
) -> Report:
    """Search for a linear system that `estimator` gets wrong.

    The laws are `ESTIMATOR_LAWS`. The errors and the other options are those of
    `check_ground_cost`.

    Parameters
    ----------
    estimator
        Any callable `(trajectory, *, dt) -> Operator`.
    systems
        A strategy such as `linear_systems(dim=3)`, or one `KnownRecording`. The default depends on
        a first fit. If the observables are linear in the signal, as channels and delays are, it has
        noise-free systems with up to four modes, or the estimator's rank if that is lower.
        Otherwise it has one undamped oscillation, and harmonics may be found beside it.
    eigenvalue_tolerance
        The largest error in an eigenvalue, in 1/s: 0.001 for linear observables, otherwise 0.05.
    shape_tolerance
        The largest relative error in a projector or an eigenfunction: 0.01, or otherwise 0.2.

    Returns
    -------
    Report
        Which laws passed, and which did not apply.

    Examples
    --------
    >>> from koopspace.testing import check_estimator
    >>> check_estimator(ks.ReducedRank(2), law="recovers_eigenvalues", examples=5)
    <Report on ReducedRank(rank=2), given up to 2 modes: 1 passed, 0 skipped>
    """
    check.function(estimator, "estimator")
    tolerance = check.optional(check.positive)
    tolerances = {
        "eigenvalue_tolerance": tolerance(eigenvalue_tolerance, "eigenvalue_tolerance"),
        "shape_tolerance": tolerance(shape_tolerance, "shape_tolerance"),
    }
    subject = getattr(estimator, "__name__", repr(estimator))
    if systems is None:
        systems, reach = _within_reach(estimator)
        subject = f"{subject}, given {reach}"
    search: Search[KnownRecording] = Search(
        subject=subject,
        laws=ESTIMATOR_LAWS,
        trial=lambda recording: _EstimatorTrial(estimator, recording, **tolerances),
        source=lambda name, recording: [
            "from koopspace.testing import KnownRecording, KnownSystem, Mode, check_estimator",
            f"truth = {recording.truth!r}",
            f"recording = {repr(recording).replace(repr(recording.truth), 'truth')}",
            call("check_estimator", "estimator", law=repr(name), systems="recording", **tolerances),
        ],
    )
    cases = (
        systems.map(_recording) if isinstance(systems, st.SearchStrategy) else _recording(systems)
    )
    return search.run(cases, law=law, skip=skip, examples=examples, rng=rng)
