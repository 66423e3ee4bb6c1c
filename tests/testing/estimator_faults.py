"""Realistic mistakes in estimators, each with the law that it breaks."""

import itertools

import numpy as np
import scipy.linalg
import scipy.signal

import koopspace as ks
from koopspace import testing as kt
from tests.testing.estimators import (
    dmd,
    hankel,
    least_squares,
    lifted,
    span,
    total_least_squares,
    with_errors,
    yule_walker,
)
from tests.testing.faults import Fault

ESTIMATOR_FAULTS = {}


def estimator_fault(law, **options):
    def register(estimator):
        ESTIMATOR_FAULTS[estimator.__name__] = Fault(kt.check_estimator, estimator, law, options)

    return register


def _from_modes(x, dt, eigenvalues):
    multipliers, right = np.linalg.eig(least_squares(x))
    measure = ks.SpectralMeasure.from_eigenpairs(
        eigenvalues(np.log(multipliers + 0j)), right=right, left=np.linalg.inv(right).conj().T
    )
    return ks.Operator.from_spectrum(measure, dt=dt)


@estimator_fault("recovers_mode_shapes")
def left_and_right_swapped(x, *, dt):
    return ks.Operator.from_state_matrix(least_squares(x), dt=dt)


@estimator_fault("recovers_mode_shapes")
def left_and_right_swapped_under_delays(x, *, dt):
    return ks.ReducedRank(8, features=ks.Delay(0.5))(x, dt=dt).adjoint()


@estimator_fault("recovers_mode_shapes")
def unconjugated_eigenvalues(x, *, dt):
    return _from_modes(x, dt, lambda logs: logs.conj() / dt)


@estimator_fault("recovers_mode_shapes")
def whitening_not_undone(x, *, dt):
    return dmd(x / x.std(axis=0), dt=dt)


@estimator_fault("recovers_eigenvalues")
def forgotten_dt(x, *, dt):
    return _from_modes(x, dt, lambda logs: logs)


@estimator_fault("recovers_eigenvalues")
def hertz_for_radians(x, *, dt):
    return _from_modes(x, dt, lambda logs: (logs.real + 1j * logs.imag / (2 * np.pi)) / dt)


@estimator_fault("recovers_eigenvalues")
def slight_false_damping(x, *, dt):
    return 0.9999 * dmd(x, dt=dt)


@estimator_fault("recovers_eigenvalues")
def wraps_around_the_end(x, *, dt):
    return dmd(np.vstack([x, x[:1]]), dt=dt)


@estimator_fault("recovers_eigenvalues")
def lag_not_reported(x, *, dt):
    return dmd(x[::2], dt=dt)


@estimator_fault("recovers_eigenvalues")
def lag_not_reported_with_polynomials(x, *, dt):
    return ks.ReducedRank(5, features=ks.Polynomial(2))(x[::2], dt=dt)


@estimator_fault("respects_dt")
def fixed_sampling_rate(x, *, dt):
    return dmd(x, dt=0.1)


@estimator_fault("agrees_across_sampling_rates")
def finite_difference_generator(x, *, dt):
    return ks.Operator.from_generator((least_squares(x) - np.eye(x.shape[1])) / dt, dt=dt)


@estimator_fault("agrees_across_initial_conditions")
def large_ridge(x, *, dt):
    past = x[:-1]
    gram = past.T @ past + 0.1 * np.eye(x.shape[1])
    return ks.Operator.from_matrix(np.linalg.solve(gram, past.T @ x[1:]), dt=dt)


@estimator_fault("follows_a_rotation_of_the_channels")
def small_entries_zeroed(x, *, dt):
    step = least_squares(x)
    return ks.Operator.from_matrix(np.where(np.abs(step) < 0.01, 0, step), dt=dt)


@estimator_fault("stays_real")
def half_of_each_pair(x, *, dt):
    spectrum = dmd(x, dt=dt).spectrum()
    return ks.Operator.from_spectrum(spectrum.select(spectrum.frequencies >= 0), dt=dt)


@estimator_fault("improves_with_more_data")
def first_chunk_only(x, *, dt):
    return dmd(x[:100], dt=dt)


@estimator_fault("improves_with_more_data")
def first_chunk_only_with_polynomials(x, *, dt):
    return ks.ReducedRank(5, features=ks.Polynomial(2))(x[:100], dt=dt)


@estimator_fault("leaves_its_input_alone")
def scales_in_place(x, *, dt):
    x /= np.abs(x).max()
    return dmd(x, dt=dt)


@estimator_fault("returns_an_operator")
def returns_the_matrix(x, *, dt):
    return least_squares(x)


@estimator_fault("keeps_one_space")
def inner_product_from_the_data(x, *, dt):
    space = ks.CoordinateSpace(x.shape[1], gram=x.T @ x)
    return ks.Operator.from_matrix(least_squares(x), dt=dt, space=space)


_calls = itertools.count()


@estimator_fault("repeatable")
def counter_never_reset(x, *, dt):
    return (1 - 1e-3 * (next(_calls) % 7)) * dmd(x, dt=dt)


@estimator_fault("recovers_eigenvalues")
def arctan_for_arctan2(x, *, dt):
    return _from_modes(x, dt, lambda logs: (logs.real + 1j * np.arctan(np.tan(logs.imag))) / dt)


@estimator_fault("recovers_eigenvalues")
def wrong_square_root_branch(x, *, dt):
    square = least_squares(x) @ np.linalg.pinv(least_squares(x[::-1]))
    return ks.Operator.from_matrix(scipy.linalg.sqrtm(square), dt=dt)


@estimator_fault("recovers_eigenvalues")
def absolute_ridge(x, *, dt):
    past = x[:-1].conj().T
    gram = past @ x[:-1] + 1e-10 * np.eye(x.shape[1])
    return ks.Operator.from_matrix(np.linalg.solve(gram, past @ x[1:]), dt=dt)


@estimator_fault("recovers_eigenvalues")
def reflected_unstable_poles(x, *, dt):
    return _from_modes(x, dt, lambda logs: (-np.abs(logs.real) + 1j * logs.imag) / dt)


@estimator_fault("recovers_eigenvalues")
def lost_conjugate(x, *, dt):
    u, s, vh = np.linalg.svd(x[:-1], full_matrices=False)
    return ks.Operator.from_matrix(vh.T / s @ u.T @ x[1:], dt=dt)


@estimator_fault("recovers_eigenvalues")
def rank_capped_at_four(x, *, dt):
    return dmd(x, dt=dt).truncate(4)


@estimator_fault("recovers_eigenvalues")
def rate_rounded_to_an_integer(x, *, dt):
    return dmd(x, dt=1 / max(1, round(1 / dt)))


@estimator_fault("recovers_eigenvalues")
def weak_modes_cut(x, *, dt):
    return ks.Operator.from_matrix(np.linalg.pinv(x[:-1], rtol=0.02) @ x[1:], dt=dt)


@estimator_fault("recovers_eigenvalues")
def mean_removed_with_no_intercept(x, *, dt):
    return dmd(x - x.mean(axis=0), dt=dt)


@estimator_fault("recovers_eigenvalues")
def guesses_the_time_axis(x, *, dt):
    return dmd(x if len(x) > x.shape[1] else x.T, dt=dt)


@estimator_fault("recovers_eigenvalues")
def rank_capped_at_twenty(x, *, dt):
    return dmd(x, dt=dt).truncate(20)


@estimator_fault("recovers_eigenvalues")
def small_imaginary_parts_dropped(x, *, dt):
    step = least_squares(x)
    return ks.Operator.from_matrix(step.real if np.abs(step.imag).max() < 1e-3 else step, dt=dt)


@estimator_fault("recovers_eigenvalues")
def brief_modes_dropped(x, *, dt):
    spectrum = dmd(x, dt=dt).spectrum()
    return ks.Operator.from_spectrum(spectrum.select(spectrum.decay_rates * dt < 3), dt=dt)


def _with_multipliers(x, dt, change):
    basis = span(x)
    multipliers, right = np.linalg.eig(least_squares(x @ basis))
    return lifted(right * change(multipliers + 0j) @ np.linalg.inv(right), basis, dt)


@estimator_fault("recovers_eigenvalues")
def snapped_to_the_unit_circle(x, *, dt):
    return _with_multipliers(x, dt, lambda m: np.where(abs(abs(m) - 1) < 1e-6, m / abs(m), m))


@estimator_fault("recovers_eigenvalues")
def constant_mode_dropped(x, *, dt):
    return _with_multipliers(x, dt, lambda m: m * (abs(m - 1) > 1e-8))


@estimator_fault("recovers_eigenvalues")
def large_multipliers_dropped(x, *, dt):
    return _with_multipliers(x, dt, lambda m: m * (abs(m) < 2))


@estimator_fault("recovers_eigenvalues")
def kept_well_inside_the_unit_circle(x, *, dt):
    return _with_multipliers(x, dt, lambda m: m * np.minimum(1, 0.98 / abs(m)))


@estimator_fault("recovers_mode_shapes")
def jordan_part_dropped(x, *, dt):
    step = least_squares(x)
    if len(step) == 2 and abs(np.diff(np.linalg.eigvals(step))) < 1e-6:
        step = np.trace(step) / 2 * np.eye(2)
    return ks.Operator.from_matrix(step, dt=dt)


@estimator_fault("recovers_mode_shapes")
def not_lifted_after_truncation(x, *, dt):
    basis = span(x)
    return dmd(x @ basis if basis.shape[1] < x.shape[1] else x, dt=dt)


@estimator_fault("recovers_eigenvalues")
def cutoff_not_squared(x, *, dt):
    past = x[:-1].conj().T * 1.0
    return ks.Operator.from_matrix(np.linalg.pinv(past @ x[:-1], 1e-9) @ (past @ x[1:]), dt=dt)


@estimator_fault("recovers_eigenvalues")
def step_at_least_a_microsecond(x, *, dt):
    return dmd(x, dt=max(dt, 1e-6))


@estimator_fault("returns_an_operator")
def divides_by_a_dead_channel(x, *, dt):
    peaks = np.abs(x).max(axis=0)
    return ks.Operator.from_matrix(least_squares(x) * peaks / peaks, dt=dt)


@estimator_fault("recovers_eigenvalues")
def step_from_the_duration(x, *, dt):
    return dmd(x, dt=dt * (len(x) - 1) / len(x))


@estimator_fault("recovers_eigenvalues")
def first_sample_repeated(x, *, dt):
    return dmd(np.vstack([x[:1], x]), dt=dt)


@estimator_fault("recovers_eigenvalues")
def padded_to_a_power_of_two(x, *, dt):
    return dmd(np.pad(x, [(0, 2 ** (len(x) - 1).bit_length() - len(x)), (0, 0)]), dt=dt)


@estimator_fault("recovers_eigenvalues")
def samples_rounded(x, *, dt):
    return dmd((x / np.abs(x).max()).round(3), dt=dt)


@estimator_fault("recovers_eigenvalues")
def trend_removed(x, *, dt):
    return dmd(scipy.signal.detrend(x, axis=0), dt=dt)


@estimator_fault("recovers_eigenvalues")
def yule_walker_with_a_fixed_lag_window(x, *, dt):
    return 0.999 * yule_walker(x, dt=dt)


@estimator_fault("improves_with_more_data")
def transposed_only_under_noise(x, *, dt):
    step = least_squares(x)
    return ks.Operator.from_matrix(step if np.allclose(x[:-1] @ step, x[1:]) else step.T, dt=dt)


@estimator_fault("leaves_its_input_alone")
def lets_lapack_overwrite(x, *, dt):
    operator = dmd(x, dt=dt)
    scipy.linalg.qr(x, overwrite_a=True, mode="raw")
    return operator


_last = {}


@estimator_fault("repeatable")
def cached_by_identity(x, *, dt):
    if _last.get("x") is not x:
        _last.update(x=x, step=least_squares(x))
    return ks.Operator.from_matrix(_last["step"], dt=dt)


@estimator_fault("same_for_any_array_type")
def assumes_rows_are_contiguous(x, *, dt):
    return dmd(x.ravel("K").reshape(x.shape), dt=dt)


@estimator_fault("same_for_any_array_type")
def complex_only_in_double_precision(x, *, dt):
    return dmd(x if x.dtype == complex else x.real, dt=dt)


@estimator_fault("same_for_any_array_type")
def differences_of_unsigned_counts(x, *, dt):
    steps = np.diff(x if x.dtype.kind == "u" else x * 1.0, axis=0)
    return ks.Operator.from_matrix(np.eye(x.shape[1]) + np.linalg.lstsq(x[:-1], steps)[0], dt=dt)


@estimator_fault("same_for_any_array_type")
def products_in_the_type_of_the_data(x, *, dt):
    past = x[:-1].conj().T
    return ks.Operator.from_matrix(np.linalg.pinv(past @ x[:-1], 1e-12) @ (past @ x[1:]), dt=dt)


@estimator_fault("allows_a_constant_channel")
def constant_channels_zeroed(x, *, dt):
    return dmd(x * (x != x[0]).any(axis=0), dt=dt)


@estimator_fault("recovers_mode_shapes")
def yule_walker_transposed(x, *, dt):
    return ks.Operator.from_state_matrix(yule_walker(x, dt=dt).to_matrix(), dt=dt)


@estimator_fault("finds_no_spurious_modes")
def no_rank_cut(x, *, dt):
    return ks.Operator.from_matrix(np.linalg.pinv(x[:-1], rtol=0) @ x[1:], dt=dt)


@estimator_fault("finds_no_spurious_modes")
def companion_matrix(x, *, dt):
    rows, channels = np.hstack([x[:-1], x[1:]]), x.shape[1]
    step = np.hstack([np.eye(2 * channels, channels, -channels), least_squares(rows)[:, channels:]])
    return ks.Operator.from_matrix(step, dt=dt, space=hankel(x, dt=dt, depth=2).space)


@estimator_fault("improves_with_more_data", noise="sensor")
def least_squares_as_robust(x, *, dt):
    return dmd(x, dt=dt)


@estimator_fault("improves_with_more_data", noise="process")
def total_least_squares_as_robust(x, *, dt):
    return total_least_squares(x, dt=dt)


@estimator_fault("improves_with_more_data")
def halfway_between_two_estimators(x, *, dt):
    return (dmd(x, dt=dt) + total_least_squares(x, dt=dt)) / 2


@estimator_fault("improves_with_more_data", rank=4)
def overlapping_windows_regressed(x, *, dt):
    rank = min(4, x.shape[1])
    return ks.PrincipalComponents(rank, features=ks.Delay(3 * dt), debias=False, ridge=0)(x, dt=dt)


@estimator_fault("chooses_the_rank_under_noise", rank="auto")
def keeps_every_direction(x, *, dt):
    return dmd(x, dt=dt)


@estimator_fault("repeatable")
def unseeded_subsample(x, *, dt):
    rows = np.random.default_rng().random(len(x) - 1) < 0.9
    return ks.Operator.from_matrix(np.linalg.lstsq(x[:-1][rows], x[1:][rows])[0], dt=dt)


@estimator_fault("standard_errors_cover")
def errors_too_small(x, *, dt):
    return with_errors(x, dt=dt, factor=0.65)


@estimator_fault("standard_errors_cover")
def errors_too_large(x, *, dt):
    return with_errors(x, dt=dt, factor=2)
