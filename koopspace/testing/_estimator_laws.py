"""The laws of an estimator."""

from functools import cached_property
from typing import Final, Literal, final

import attrs
import numpy as np
from attrs import frozen

from koopspace.estimators import Estimator
from koopspace.spectra import SpectralMeasure
from koopspace.testing._fits import Fit, listed, require_real, with_repeats
from koopspace.testing._noise import Demand, NoiseStudy
from koopspace.testing._recordings import KnownRecording
from koopspace.testing._report import NotApplicableError, only_if, require
from koopspace.testing._survey import EXACT_WITHIN, Kind, Survey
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
        given = self._fit.trajectory.copy()
        factors = Fit.of(
            lambda _, dt: self.estimator(given, dt=dt), given, self._fit.dt, self._fit.truth
        ).operator.factors
        change = np.abs(given - self._fit.trajectory).max()
        require(change == 0, f"it changed entries of the trajectory by up to {change:.3g}")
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

    def recovers_eigenvalues(self) -> None:
        """Each true eigenvalue is found."""
        true = with_repeats(self._fit.truth)
        self._close(true, self._fit.eigenvalues, "the eigenvalues are", "but it found")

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
            true = np.array([atom.projector.to_matrix() for atom in fit.truth.atoms])
            self._aligned(true, fit.projectors, "from the true one")
            return
        simple = fit.truth.multiplicities.max() == 1 and self.recording.is_clean
        only_if(simple, "outside the channels, this needs simple modes and no noise")
        rows = fit.rows(fit.trajectory)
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
        """A fit to other data in between changes nothing."""
        first, _ = self._fit, self._restarted
        self._agree(first, self._fit_to(self.recording), "when it is called again")
        if first.truth.rank < self.recording.truth.dim:
            return
        # Without noise, any random part of the samples would give the same answer.
        noisy = attrs.evolve(self.recording, sensor_noise=self.recording.sensor_noise or 0.01)
        once, again = (np.sort(self._fit_to(noisy).found) for _ in range(2))
        require(
            once.shape == again.shape and np.allclose(once, again, rtol=0, atol=self._floor),
            f"with sensor_noise={noisy.sensor_noise:g} it found {listed(once)}, but "
            f"{listed(again)} when it was called again",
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
            moved = rotation.T @ fit.projectors @ rotation
            self._aligned(moved, turned.projectors, "from its rotated copy on rotated channels")

    def same_for_integer_counts(self) -> None:
        """The counts of a 16-bit converter give what the same numbers do as floats, or an error."""
        fit = self._fit
        only_if(self._kind != "nonlinear", "nonlinear features depend on the scale")
        only_if(self.recording.truth.real, "the data are complex")
        counts = np.round(3e4 * fit.trajectory / np.abs(fit.trajectory).max())
        expected = Fit.of(self.estimator, counts, fit.dt, fit.truth)
        found = self._only_if_it_takes(counts.astype(np.int16), "integers")
        lead = "products of integers overflow unless they are made floats first: it found"
        self._close(expected.eigenvalues, found.eigenvalues, lead, "but on the same data as int16")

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
        found = Fit.of(self.estimator, padded, fit.dt, fit.truth).eigenvalues
        self._close(fit.eigenvalues, found, "it found", "but with offsets and a constant channel")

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
            sensor_noise=0.05 if self._kind == "nonlinear" else 0.3,
            tolerance=self._floor,
        )

    @property
    def _floor(self) -> float:
        """The part of the tolerance that more data or better conditioning would not remove."""
        kind: Kind = "nonlinear" if self._kind == "nonlinear" else "exact"
        return self.eigenvalue_tolerance or _TOLERANCES[kind][0] / self.recording.dt

    @cached_property
    def _tolerance(self) -> float:
        per_step = _TOLERANCES[self._kind][0]
        if self._kind == "exact":
            sizes = np.linalg.svdvals(self._fit.trajectory)[: self.recording.truth.rank]
            share = max(sizes[-1] / sizes[0], 0.001)  # past that, nothing would be left to check
            per_step = max(per_step, _RIDGE / share**2)
        return self.eigenvalue_tolerance or per_step / self.recording.dt

    @property
    def _shape_tolerance(self) -> float:
        """An error in the operator moves a projector by its size over the gap to the next mode."""
        values = self._fit.truth.eigenvalues
        gap = np.abs(values[:, None] - values)[~np.eye(len(values), dtype=bool)].min(initial=np.inf)
        return self.shape_tolerance or max(_TOLERANCES[self._kind][1], self._tolerance / gap)

    def _agree(self, first: Fit, second: Fit, circumstance: str) -> None:
        self._close(first.eigenvalues, second.eigenvalues, "it found", f"but {circumstance}")
        if first.is_determined:
            self._aligned(first.projectors, second.projectors, f"from the one {circumstance}")

    def _close(self, first: ComplexArray, second: ComplexArray, lead: str, contrast: str) -> None:
        error = np.abs(first - second).max()
        is_near = self._kind == "exact" and error * self.recording.dt < _TOLERANCES["consistent"][0]
        require(
            error <= self._tolerance,
            f"{lead} {listed(first)}, {contrast} {listed(second)}: "
            f"off by {error:.3g}/s, with eigenvalue_tolerance={self._tolerance:.3g}"
            + ". If it is right only in the limit of a long recording, pass exact=False"
            * bool(is_near),
        )

    def _aligned(self, first: Array, second: Array, contrast: str) -> None:
        errors = np.linalg.norm(first - second, axis=(1, 2)) / np.linalg.norm(first, axis=(1, 2))
        value = self._fit.truth.eigenvalues[errors.argmax()]
        self._small_shape_error(errors.max(), f"the projector for {value:.6g} differs {contrast}")

    def _small_shape_error(self, error: float, finding: str) -> None:
        tolerance = self._shape_tolerance
        require(
            error <= tolerance,
            f"{finding} by {error:.3g} of its norm, with shape_tolerance={tolerance:.3g}",
        )


def _outside(vector: Array, columns: Array) -> float:
    """The share of the norm of `vector` that lies outside the span of `columns`."""
    residual = vector - columns @ np.linalg.lstsq(columns, vector)[0]
    return float(np.linalg.norm(residual) / np.linalg.norm(vector))
