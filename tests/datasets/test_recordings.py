"""Simulations on uneven clocks and under known inputs."""

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

import koopspace as ks
from koopspace.datasets import LinearSystem, OrnsteinUhlenbeck, Oscillators, Simulator, VanDerPol


class Leak(Simulator):
    sizes = 1, 1

    def draw_start(self, random):
        return random.normal(size=1)

    def record(self, start, samples, dt, random):
        return start * np.exp(-dt * np.arange(samples))[:, None]


@pytest.mark.parametrize(
    ("system", "within"),
    [(Oscillators([0.5, 2], decay_rates=0.1), 1e-11), (VanDerPol(), 1e-7), (Leak(), 1e-6)],
)
def test_uneven_times_lie_on_the_path_of_an_even_recording(rng, system, within):
    rows = np.cumsum(rng.integers(20, 80, 100))
    ((times, values),) = system.sample_at(rows * 1e-3, rng=3).observed
    assert_allclose(times, (rows - rows[0]) * 1e-3, atol=1e-12)
    assert_allclose(values, system.sample(8, dt=1e-3, rng=3)[rows], rtol=0, atol=within)


def test_a_diffusion_has_the_right_kicks_over_uneven_steps(rng):
    times = np.cumsum(rng.uniform(0.05, 2, 3000))
    x = OrnsteinUhlenbeck().sample_at(times).observed[0][1][:, 0]
    kept = np.exp(-np.diff(times))
    kicks = (x[1:] - kept * x[:-1]) / np.sqrt(1 - kept**2)
    assert kicks.var() == pytest.approx(1, abs=0.1)


def test_a_forced_response_is_that_of_scipy_under_held_inputs(rng):
    a, b, c = [[-0.3, 2], [-2, -0.3]], rng.normal(size=(2, 3)), rng.normal(size=(4, 2))
    u, start = rng.normal(size=(50, 3)), [1, -1]
    found = LinearSystem(a, readout=c).sample_forced(u, dt=0.1, input_matrix=b, start=start)
    system = a, b, c, np.zeros((4, 3))
    expected = scipy.signal.lsim(system, u, 0.1 * np.arange(50), start, interp=False)[1]
    assert_allclose(found.trials[0].samples(), expected, atol=1e-12)
    assert_array_equal(found.trials[0].inputs(), u)


def test_forcing_adds_to_the_free_path(rng):
    system, u = Oscillators([1.0], decay_rates=0.2, diffusion=0.5), rng.normal(size=40)
    driven = system.sample_forced(u, dt=0.1, noise=0.1, start=[1, 0]).trials[0].samples()
    forced = Oscillators([1.0], decay_rates=0.2).sample_forced(u, dt=0.1).trials[0].samples()
    assert_allclose(driven, forced + system.sample(4, dt=0.1, noise=0.1, start=[1, 0]), atol=1e-12)


@pytest.mark.parametrize(
    ("simulate", "message"),
    [
        (lambda s: s.sample_at([0, 2, 1]), "times must be .* increasing"),
        (lambda s: s.sample_at([-1, 2]), "from zero on"),
        (lambda s: s.sample_forced(np.ones((9, 3)), dt=1), r"shape \(2, 3\).*got None"),
        (lambda s: s.sample_forced([1], dt=1, input_matrix=[1, 2, 3]), r"got \(3, 1\)"),
        (lambda s: s.sample_forced([], dt=1), "rows of inputs"),
    ],
)
def test_bad_arguments_are_named(simulate, message):
    with pytest.raises(ks.InvalidValueError, match=message):
        simulate(Oscillators([1.0]))
