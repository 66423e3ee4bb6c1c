"""Barycenters that are known in closed form."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import koopspace as ks
from tests.barycenters.helpers import DEFAULT, assert_local_minimum, family, objective
from tests.systems import flow, rotation, spiral, step

SHIFT = np.eye(2, k=1)


def oscillator(hertz, decay, rate):
    return step(scipy.linalg.expm(spiral(hertz, decay) / rate), 1 / rate)


def line(angle, multiplier=0.9):
    direction = rotation(angle)[:, :1]
    return ks.Operator.from_factors(multiplier * direction, direction, dt=1)


@pytest.mark.parametrize("rates", [(2, 2), (50, 50), (2, 50)])
@pytest.mark.parametrize("t", [0, 0.1, 0.5, 0.75, 1])
def test_frequencies_and_decay_rates_interpolate_linearly(rates, t):
    between = ks.interpolate(oscillator(0.2, 0.01, rates[0]), oscillator(0.8, 0.25, rates[1]), t)
    assert between.is_real
    assert between.dt == 1 / max(rates)
    for modes in between.spectrum(), step(between.to_matrix(), between.dt).spectrum():
        assert_allclose(np.abs(modes.frequencies), 0.2 + 0.6 * t, atol=1e-9)
        assert_allclose(modes.decay_rates, 0.01 + 0.24 * t, atol=1e-9)


def test_the_linear_mean_is_several_times_more_damped_than_either_input():
    mean = ks.hilbert_schmidt_mean([oscillator(0.2, 0.01, 2), oscillator(0.8, 0.25, 2)])
    assert mean.spectrum().decay_rates.min() > 4 * 0.25


def bisector(*sizes):
    """The shapes I + s · SHIFT lie in one plane, at the angles arctan(s / √2)."""
    return np.sqrt(2) * np.tan(np.mean(np.arctan(np.divide(sizes, np.sqrt(2)))))


@pytest.mark.parametrize("eigenvalue", [-0.2, -0.2 + 1j])
@pytest.mark.parametrize(("sizes", "blocks"), [((1, 3), (2,)), ((0, 3), (2,)), ((-1, 1), (1, 1))])
def test_jordan_parts_average(eigenvalue, sizes, blocks):
    mean = bisector(*sizes)
    result = ks.barycenter([flow(eigenvalue * np.eye(2) + size * SHIFT) for size in sizes])
    assert DEFAULT(result.operator, flow(eigenvalue * np.eye(2) + mean * SHIFT)) < 1e-8
    assert result.operator.spectrum().atoms[0].jordan_blocks == blocks


def test_a_pair_of_defective_modes_stays_real():
    def chain(angle, size):
        return flow(np.kron(np.eye(2), angle * rotation(1.7)) + size * np.kron(SHIFT, np.eye(2)))

    mean = ks.interpolate(chain(1, 1), chain(2, 3), 0.5)
    assert mean.is_real
    assert_allclose(mean.to_matrix(), chain(1.5, bisector(1, 3)).to_matrix(), atol=1e-8)


def test_a_rotation_and_a_diagonal_matrix_have_a_real_mean(rng):
    result = ks.barycenter([step(0.9 * rotation(1)), step(np.diag([0.9, 0.5]))])
    assert result.operator.is_real
    assert result.objective <= 0.533
    assert_local_minimum(result, rng)


@pytest.mark.parametrize("metric", [DEFAULT, ks.SGOT()], ids=["default", "paper"])
@pytest.mark.parametrize("angle", [0.5, 1e-5, 1e-9, 1e-12])
def test_the_mean_of_two_lines_bisects_their_angle_however_small(angle, metric):
    ends = line(0.3), line(0.3 + angle)
    assert metric(ks.interpolate(*ends, 0.5, metric=metric), line(0.3 + angle / 2)) < 1e-3 * angle


def test_a_descent_does_not_rest_on_the_saddle_between_orthogonal_shapes():
    metric = ks.GOT(p=2, grassmann=ks.Geodesic())
    ends = [step(np.diag([0.9, 0])), step(np.diag([0, 0.9]))]
    # At either end it is (π/2)² / 2, and on the bisector each angle is arccos(1/2).
    assert ks.barycenter(ends, metric=metric).objective <= (np.pi / 3) ** 2 + 1e-9


def test_with_q_of_one_the_mean_keeps_one_parents_shapes():
    ends = line(0, 0.9), line(0.4, 0.01)
    mean = ks.interpolate(*ends, 0.4, metric=ks.SGOT())
    assert min(ks.GOT()(mean, end) for end in ends) < 1e-7
    total = ks.SGOT()(*ends)
    assert_allclose([ks.SGOT()(mean, end) for end in ends], [0.4 * total, 0.6 * total], atol=1e-7)


def test_shapes_are_left_alone_by_a_metric_that_ignores_them():
    mean = ks.interpolate(line(0, 0.9), line(1, 0.1), 0.25, metric=ks.SOT(p=2))
    assert DEFAULT(mean, line(0, 0.9**0.75 * 0.1**0.25)) < 1e-10


@pytest.mark.parametrize("scale", [1e-7, 1e6])
def test_the_unit_of_time_does_not_matter(scale, rng):
    systems = family(rng, 6, 4, 3)
    faster = [
        ks.Operator.from_spectrum(
            ks.SpectralMeasure.from_table(s.spectrum().table.in_time_unit(scale)), dt=0.1 / scale
        )
        for s in systems
    ]
    metric = ks.SGOT(p=2, q=2, eigenvalue=1 / scale * ks.EigenvalueDistance())
    result = ks.barycenter(faster, metric=metric)
    assert_allclose(
        result.operator.to_matrix(), ks.barycenter(systems).operator.to_matrix(), atol=1e-6
    )


def test_shapes_still_average_beside_far_larger_eigenvalue_gaps():
    def tone(hertz, angle):
        plane = scipy.linalg.block_diag(1, rotation(angle))[:, :2]
        return ks.Operator.from_factors(
            plane @ oscillator(hertz, 1, 2e4).to_matrix(), plane, dt=5e-5
        )

    assert DEFAULT(ks.interpolate(tone(1e3, 0), tone(5e3, 0.4), 0.5), tone(3e3, 0.2)) < 1e-7


def test_a_strongly_non_normal_pair_has_a_mean(rng):
    result = ks.barycenter([flow([[-1, 1e3], [0, -2]]), flow([[-1.5, 2e3], [1e-5, -2.2]])])
    assert_local_minimum(result, rng, sizes=(1e-7,))


def test_modes_that_meet_stay_two_atoms():
    ends = step(np.diag([0.9, 0.8])), step(np.diag([0.8, 0.9]))
    result = ks.barycenter(ends)
    rebuilt = step(result.operator.to_matrix())
    assert_allclose(objective(rebuilt, ends), result.objective, rtol=1e-6)
    assert_allclose(result.objective, np.log(9 / 8) ** 2 / 8)


def test_per_sample_means_are_per_sample():
    metric = ks.SGOT(p=2, q=2, normalization=ks.PerSample())
    ends = step(0.9 * rotation(0.2), dt=1), step(0.4 * rotation(0.6), dt=0.01)
    for t, expected in (0, ends[0].to_matrix()), (0.5, 0.6 * rotation(0.4)):
        for dt in None, 7:
            mean = ks.interpolate(*ends, t, metric=metric, dt=dt)
            assert mean.dt == (dt or 0.01)
            assert_allclose(mean.to_matrix(), expected, atol=1e-9)


def test_modes_past_the_limits_of_the_metric_play_no_part():
    metric = ks.SGOT(p=2, q=2, normalization=ks.PhysicalTime(max_frequency=1))
    ends = [oscillator(f, 0.1, 50).direct_sum(oscillator(10 * f, 0.1, 50)) for f in (0.2, 0.8)]
    assert_allclose(ks.interpolate(*ends, 0.5, metric=metric).spectrum().frequencies, [0.5, -0.5])


def test_a_cost_with_a_penalty_moves_even_a_single_system():
    class Damped(ks.GroundCost):
        def evaluate(self, pairs):
            gap = np.abs(pairs.source.eigenvalue - pairs.target.eigenvalue)
            return np.hypot(gap, pairs.source.decay_rate - 3)

    result = ks.barycenter([flow([[-1.0]])], metric=ks.Wasserstein(Damped(), p=2))
    assert_allclose(result.operator.spectrum().decay_rates, [2], atol=1e-6)


class TestNegativeMultipliers:
    def test_they_average_to_a_negative_multiplier(self):
        mean = ks.interpolate(step(np.diag([-0.2, 0.9])), step(np.diag([-0.8, 0.4])), 0.5)
        assert mean.is_real
        assert_allclose(mean.to_matrix(), np.diag([-0.4, 0.6]), atol=1e-9)

    @pytest.mark.parametrize(("t", "sign"), [(0.3, -1), (0.7, 1)])
    def test_a_real_mode_takes_the_sign_of_the_heavier_side(self, t, sign):
        assert_allclose(ks.interpolate(step([[-0.5]]), step([[0.5]]), t).to_matrix(), sign * 0.5)

    @pytest.mark.parametrize(("t", "dt"), [(0, 1), (0.1, 1), (0.9, 0.25), (1, 0.25)])
    def test_one_that_remains_keeps_its_step_and_the_mean_stays_real(self, t, dt):
        ends = step(np.diag([-0.5, 0.9])), step(np.diag([0.5, 0.9]), dt=0.25)
        result = ks.barycenter(ends, [1 - t, t])
        assert result.operator.is_real
        assert result.operator.dt == dt
        assert result.objective <= min(objective(end, ends, [1 - t, t]) for end in ends)

    @pytest.mark.parametrize("dt", [0.25, 1.5, 2, 3])
    def test_a_given_step_resamples_them(self, dt):
        mean = ks.interpolate(step([[-0.2]]), step([[-0.8]]), 0.5, dt=dt)
        expected = step([[-0.4]]).resample(dt)
        assert mean.is_real == expected.is_real == (dt in {2, 3})
        assert_allclose(mean.to_matrix(), expected.to_matrix(), atol=1e-9)

    def test_their_spectra_count_as_real_too(self):
        spectra = [step(np.diag([sign * 0.5, 0.9])).spectrum() for sign in (-1, -0.5, 1)]
        assert ks.barycenter(spectra).operator.is_real
