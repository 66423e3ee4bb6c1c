"""The laws of an estimator."""

import math
from contextlib import suppress
from functools import cached_property
from typing import Final, Literal, final

import attrs
import numpy as np
from attrs import frozen

from koopspace.estimators import Estimator
from koopspace.spectra import SpectralMeasure
from koopspace.testing._fits import (
    Fit,
    is_defective,
    listed,
    relative_errors,
    require_real,
    with_repeats,
)
from koopspace.testing._noise import SLIGHT_NOISE, Demand, NoiseStudy
from koopspace.testing._probes import EXACT_WITHIN
from koopspace.testing._recordings import KnownRecording
from koopspace.testing._report import NotApplicableError, only_if, require
from koopspace.testing._survey import LONG_SAMPLES, Kind, Survey
from koopspace.testing._systems import conditioned
from koopspace.typing import Array, ComplexArray

# The default tolerances: for the error in λ · dt, and for the relative error in a shape.
_TOLERANCES: Final[dict[Kind, tuple[float, float]]] = {
    "exact": (EXACT_WITHIN, 0.01),
    "consistent": (0.04, 0.25),
    "nonlinear": (0.005, 0.2),
}
# An exact estimator may guard its solve by a relative ridge of this size. The error that this
# causes is at most the square of the data's condition number times as large.
_RIDGE = 1e-8
# The change in λ · dt that arithmetic in single precision may cause.
_SINGLE = 2e-3
# An error in λ · dt above this is no pass, even where the conditioning of the data excuses it.
_GROSS, _ILL_CONDITIONED = 0.2, "the recording is too ill-conditioned to tell"


@final
@frozen(eq=False, kw_only=True)
class EstimatorTrial:
    """The laws of `estimator`, on one recording and others of the same system."""

    estimator: Estimator
    recording: KnownRecording
    survey: Survey
    demand: Demand
    rank: int | Literal["auto"] | None
    eigenvalue_tolerance: float | None
    shape_tolerance: float | None

    def returns_an_operator(self) -> None:
        """The result is an `Operator`."""
        _ = self._fit

    def leaves_its_input_alone(self) -> None:
        """The trajectory is not changed, and the result holds no view of it."""
        fit = self._fit
        # LAPACK overwrites an array, or its transpose, only if that is in Fortran's order.
        for order in "C", "F":
            given = np.array(fit.trajectory, order=order)
            factors = Fit.in_place(self.estimator, given, fit.dt, fit.truth).operator.factors
            change = np.abs(given - fit.trajectory).max()
            require(
                change == 0,
                f"it changed entries of the trajectory by up to {change:.3g}"
                + ", when that was in Fortran's order" * (order == "F"),
            )
            sides = factors.right, factors.left
            held = [factors.core, *(x for side in sides for x in (side.array, side.points))]
            require(
                not any(x is not None and np.may_share_memory(x, given) for x in held),
                "the operator holds a view of the trajectory, and would change with it",
            )

    def stays_real(self) -> None:
        """Real data give a real operator."""
        only_if(self.recording.truth.real, "the data are complex")
        require_real(self._fit.operator)

    def recovers_eigenvalues(self) -> str | None:
        """Each true eigenvalue is found."""
        true, finding = with_repeats(self._fit.truth), self.survey.finding
        cause = f". {finding}" if finding and self._kind == "exact" else ""
        self._close(true, self._fit.eigenvalues, "the eigenvalues are", "but it found", cause=cause)
        return finding if self._kind == "consistent" else None

    def finds_no_spurious_modes(self) -> None:
        """No other eigenvalue is found."""
        fit = self._fit
        only_if(self._kind != "nonlinear", "nonlinear features bring modes of their own")
        only_if(self.recording.is_clean or fit.is_determined, "noise fills the spare directions")
        only_if(len(fit.found) >= fit.truth.rank, "it misses true modes")
        require(
            not len(fit.extra),
            f"the eigenvalues are {listed(with_repeats(fit.truth))}, but it also found "
            f"{listed(fit.extra)}",
        )

    def recovers_mode_shapes(self) -> None:
        """The projectors are the true ones, as far as the recording determines them."""
        fit = self._fit
        if fit.is_determined:
            self._aligned(fit.true_shapes, fit.shapes, "from the true one")
            return
        rows = fit.rows(fit.trajectory)
        require(
            rows is not None or not self.survey.names_features,
            f"{fit.trajectory.shape[1]} channels gave an operator in {fit.operator.space!r}",
        )
        simple = fit.truth.multiplicities.max() == 1 and self.recording.is_clean
        only_if(simple, "outside the channels, this needs simple modes and no noise")
        only_if(rows is not None, "the space does not name its features")
        assert rows is not None
        waves = np.exp(np.outer(fit.dt * np.arange(len(rows)), fit.truth.eigenvalues))
        # An estimator that centres the data finds eigenfunctions up to a constant.
        waves -= waves.mean(axis=0)
        waves /= np.linalg.norm(waves, axis=0)
        patterns = np.linalg.lstsq(waves, rows - rows.mean(axis=0))[0]
        for index, (value, atom) in enumerate(zip(fit.truth.eigenvalues, fit.atoms, strict=True)):
            series = atom.right.values(rows)
            self._small_shape_error(
                _outside(waves[:, index], series - series.mean(axis=0)),
                f"the eigenfunction for {value:.6g} departs from exp(λt) along the recording",
            )
            if fit.is_linear and atom.space.has_coordinates:
                self._small_shape_error(
                    _outside(patterns[index], atom.left.dual_coefficients.conj()),
                    f"the mode for {value:.6g} departs from the pattern that has this eigenvalue",
                )

    def repeatable(self) -> None:
        """A fit to other data in between changes nothing, even if one array holds them in turn."""
        first = self._fit
        buffer = first.trajectory.copy()
        buffer[1::2] *= -1  # which negates every multiplier
        with suppress(Exception):
            Fit.in_place(self.estimator, buffer, first.dt, first.truth)
        buffer[:] = first.trajectory
        again = Fit.in_place(self.estimator, buffer, first.dt, first.truth)
        self._agree(first, again, "when it is called again after other data")
        if first.truth.rank < self.recording.truth.dim:
            return
        # Without noise, any random part of the samples would give the same answer.
        noisy = attrs.evolve(self.recording, sensor_noise=self.recording.sensor_noise or 0.01)
        try:
            once = np.sort(self._fit_to(noisy).found)
        except Exception:  # the noise may bury a mode, and the laws of noise judge such fits
            return
        twice = np.sort(self._fit_to(noisy).found)
        require(
            once.shape == twice.shape and np.allclose(once, twice, rtol=0, atol=self._floor),
            f"with sensor_noise={noisy.sensor_noise:g} it found {listed(once)}, but "
            f"{listed(twice)} when it was called again",
        )

    def keeps_one_space(self) -> None:
        """Two recordings give operators that can be compared."""
        first, second = self._fit.operator.space, self._restarted.operator.space
        require(
            first == second,
            f"two recordings of one system cannot be compared: they gave the unequal spaces "
            f"{first!r} and {second!r}",
        )

    def respects_dt(self) -> None:
        """The same array at half the `dt` has twice the eigenvalues."""
        fit, dt = self._fit, self.recording.dt / 2
        faster = SpectralMeasure.from_table(fit.truth.table.in_time_unit(2))
        self._close(
            fit.eigenvalues,
            Fit.of(self.estimator, fit.trajectory, dt, faster).eigenvalues / 2,
            "it found",
            f"so the same array at dt={dt:g} should give twice that, but it gave twice",
        )

    def agrees_across_sampling_rates(self) -> None:
        """The same system at twice the rate has the same spectrum."""
        only_if(not self.recording.truth.alternates, "a negative multiplier has no faster sampling")
        truth = attrs.evolve(self.recording.truth, dt=self.recording.dt / 2)
        faster = attrs.evolve(self.recording, truth=truth, samples=2 * self.recording.samples)
        self._agree(self._fit, self._fit_to(faster), "at twice the sampling rate")

    def agrees_across_initial_conditions(self) -> None:
        """The same system from another state has the same spectrum."""
        self._agree(self._fit, self._restarted, "from another initial state")

    def follows_a_rotation_of_the_channels(self) -> None:
        """The eigenvalues stay, and the projectors turn with the channels."""
        fit, truth = self._fit, self.recording.truth
        rotation = conditioned(truth.dim, 1, seed=self.recording.seed + 1, real=True)
        turned = Fit.of(self.estimator, fit.trajectory @ rotation, fit.dt, fit.truth)
        self._close(fit.eigenvalues, turned.eigenvalues, "it found", "but on rotated channels")
        if fit.is_determined:
            moved = rotation.T @ fit.shapes @ rotation
            self._aligned(moved, turned.shapes, "from its rotated copy on rotated channels")

    def same_for_any_array_type(self) -> None:
        """The same numbers give the same eigenvalues, however an array holds them.

        It may fail outright on any type but double precision, as long as it gives no wrong answer.
        """
        fit = self._fit
        strided = np.repeat(fit.trajectory, 2, axis=0)[::2]
        for name, given in (
            ("Fortran's order", np.asfortranarray(fit.trajectory)),
            ("a slice", strided),
        ):
            found = Fit.in_place(self.estimator, given, fit.dt, fit.truth).eigenvalues
            self._close(fit.eigenvalues, found, "it found", f"but on the same data in {name}")
        if self._kind == "nonlinear":  # such features depend on the scale
            return
        counts = np.round(3e4 * fit.trajectory / np.abs(fit.trajectory).max())
        stored: list[Array] = [
            counts.astype(np.complex64 if np.iscomplexobj(counts) else np.float32)
        ]
        if self.recording.truth.real:
            stored += [counts.astype(np.int16), (counts + 2**15).astype(np.uint16)]
        for typed in stored:
            with suppress(NotApplicableError):
                narrow = self._only_if_it_takes(typed, "such type")
                double = self._only_if_it_takes(typed + np.zeros(1), "such data")
                lasting = double.found[double.found.real * fit.dt > -1]
                require(
                    np.abs(narrow.errors(lasting)).max(initial=0) <= _SINGLE,
                    f"it found {listed(double.found)}, but {listed(narrow.found)} on the same "
                    f"numbers as {typed.dtype}",
                )

    def allows_a_constant_channel(self) -> None:
        """Offsets beside a channel that never moves leave the eigenvalues as they are.

        A fit may centre the data, or keep the constant as one more mode.
        """
        fit = self._fit
        only_if(self._kind == "exact", "this needs an exact estimator")
        has_room = not isinstance(self.rank, int) or fit.truth.rank < self.rank
        only_if(has_room, "its rank leaves no room for a constant")
        alive = fit.trajectory[:, :1] * np.linspace(1, 0, len(fit.trajectory))[:, None]
        self._only_if_it_takes(np.hstack([fit.trajectory, alive]), "further channel")
        padded = np.pad(fit.trajectory, [(0, 0), (0, 1)]) + self.recording.scale / 2
        tolerance = self._tolerance_beside(padded, fit.truth.rank + 1)
        found = Fit.of(self.estimator, padded, fit.dt, fit.truth).eigenvalues
        self._close(
            fit.eigenvalues,
            found,
            "it found",
            "but with offsets and a constant channel",
            tolerance=tolerance,
        )

    def improves_with_more_data(self) -> str:
        """Under noise, the eigenvalues converge to the true ones."""
        return self.demand.converges(self._study.converges)

    def chooses_the_rank_under_noise(self) -> str:
        """An estimator that chooses its own rank seldom takes noise for a mode."""
        only_if(self.rank == "auto", 'not claimed: its rank is not "auto"')
        only_if(self._kind != "nonlinear", "nonlinear features bring modes of their own")
        return self.demand.holds(self._study.keeps_only_true_modes)

    def standard_errors_cover(self) -> str:
        """The standard errors that it reports have their stated coverage."""
        only_if(self._kind != "nonlinear", "a low-rank model in nonlinear features keeps a bias")
        self._fit.stated_errors(self.estimator)  # before any long fit is made
        return self.demand.holds(self._study.covers)

    def _only_if_it_takes(self, trajectory: Array, kind: str) -> Fit:
        """A fit to a kind of data that an estimator need not be made for, so it may even crash."""
        try:
            return Fit.of(self.estimator, trajectory, self._fit.dt, self._fit.truth)
        except Exception as error:
            raise NotApplicableError(f"it takes no {kind}: {error}") from error

    def _fit_to(self, recording: KnownRecording) -> Fit:
        return Fit.to(self.estimator, recording)

    @property
    def _fit(self) -> Fit:
        if isinstance(self._first, Exception):
            raise self._first
        return self._first

    @cached_property
    def _first(self) -> Fit | Exception:
        """The fit that every law needs. An error is kept too: a fit that diverges is a slow one."""
        try:
            return self._fit_to(self.recording)
        except Exception as error:
            return error

    @cached_property
    def _restarted(self) -> Fit:
        return self._fit_to(attrs.evolve(self.recording, seed=self.recording.seed + 1))

    @property
    def _kind(self) -> Kind:
        return self.survey.kind or ("nonlinear" if self._fit.is_linear is False else "exact")

    @cached_property
    def _study(self) -> NoiseStudy:
        is_slow = self.survey.is_quadratic or not self._fit.operator.space.has_coordinates
        return NoiseStudy(
            self.estimator,
            self.recording,
            samples=max(8 * self.survey.window, 100) if is_slow else 2048,
            sensor_noise=SLIGHT_NOISE if self._kind == "nonlinear" else 0.3,
            tolerance=self._floor,
        )

    @property
    def _floor(self) -> float:
        """The part of the tolerance that more data or better conditioning would not remove."""
        kind: Kind = "nonlinear" if self._kind == "nonlinear" else "exact"
        return self.eigenvalue_tolerance or _TOLERANCES[kind][0] / self.recording.dt

    @cached_property
    def _tolerance(self) -> float:
        return self._tolerance_on(self._fit.trajectory, self._fit.truth.rank)

    def _tolerance_beside(self, trajectory: Array, rank: int) -> float:
        """That for a comparison with a second recording, which may be the worse conditioned."""
        return max(self._tolerance, self._tolerance_on(trajectory, rank))

    def _tolerance_on(self, trajectory: Array, rank: int) -> float:
        if self.eigenvalue_tolerance or self._kind == "nonlinear":
            return self._floor
        fit, survey = self._fit, self.survey
        energies = np.linalg.svdvals(trajectory)[:rank] ** 2
        # A ridge weighs most on the weakest direction of the data.
        ridge = max(_RIDGE * energies[0], survey.shrinkage * energies.sum()) / energies[-1]
        if self._kind == "consistent":
            return float(self._scatter * _TOLERANCES["consistent"][0] + ridge) / fit.dt
        floor = EXACT_WITHIN
        if survey.is_precise:  # it must tell a light damping from none
            decays = np.abs(fit.truth.eigenvalues.real) * fit.dt
            floor = min(floor, decays[decays > 0].min(initial=np.inf) / 4)
        # An error ε moves the eigenvalue of a Jordan block of size k by its k-th root.
        longest = max(mode.blocks[0] for mode in self.recording.truth.modes)
        return float(max(floor, ridge) ** (1 / longest)) / fit.dt

    @property
    def _scatter(self) -> float:
        """How much wider than usual the errors are, since only shorter recordings are in reach."""
        return (
            math.sqrt(LONG_SAMPLES / self.survey.long_samples) if self._kind == "consistent" else 1
        )

    @property
    def _shape_tolerance(self) -> float:
        """An error in the operator moves a projector by its size over the gap to the next mode."""
        least = self._scatter * _TOLERANCES[self._kind][1]
        return self.shape_tolerance or max(least, self._tolerance / self._fit.separation)

    def _agree(self, first: Fit, second: Fit, circumstance: str) -> None:
        tolerance = self._tolerance_beside(second.trajectory, first.truth.rank)
        found = first.eigenvalues, second.eigenvalues
        self._close(*found, "it found", f"but {circumstance}", tolerance=tolerance)
        if first.is_determined:
            self._aligned(first.shapes, second.shapes, f"from the one {circumstance}")

    def _close(
        self,
        first: ComplexArray,
        second: ComplexArray,
        lead: str,
        contrast: str,
        *,
        cause: str = "",
        tolerance: float | None = None,
    ) -> None:
        error, tolerance = np.abs(first - second).max(), tolerance or self._tolerance
        require(
            error <= tolerance,
            f"{lead} {listed(first)}, {contrast} {listed(second)}: "
            f"off by {error:.3g}/s, with eigenvalue_tolerance={tolerance:.3g}{cause}",
        )
        only_if(self.eigenvalue_tolerance or error * self.recording.dt <= _GROSS, _ILL_CONDITIONED)

    def _aligned(self, first: Array, second: Array, contrast: str) -> None:
        errors = relative_errors(first, second)
        value = self._fit.truth.eigenvalues[errors.argmax()]
        name = "generator" if is_defective(self._fit.truth) else f"projector for {value:.6g}"
        self._small_shape_error(errors.max(), f"the {name} differs {contrast}")

    def _small_shape_error(self, error: float, finding: str) -> None:
        tolerance = self._shape_tolerance
        require(
            error <= tolerance,
            f"{finding} by {error:.3g} of its norm, with shape_tolerance={tolerance:.3g}",
        )
        only_if(self.shape_tolerance or error <= 1, _ILL_CONDITIONED)


def _outside(vector: Array, columns: Array) -> float:
    """The share of the norm of `vector` that lies outside the span of `columns`."""
    residual = vector - columns @ np.linalg.lstsq(columns, vector)[0]
    return float(np.linalg.norm(residual) / np.linalg.norm(vector))
