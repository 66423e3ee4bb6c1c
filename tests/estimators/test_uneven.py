"""Modes from samples at uneven times, and across gaps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from tests.estimators.reference import assert_within_errors, with_conjugates

POLES = np.array([-0.1 + 2j * np.pi * 0.8, -0.2 + 2j * np.pi * 2.3])
TRUE = with_conjugates(POLES)
CLOCKS = {
    "steps of 0.02 to 0.08 s": lambda rng, n: rng.uniform(0.02, 0.08, n).cumsum(),
    "Poisson": lambda rng, n: rng.exponential(0.05, n).cumsum(),
    "a third dropped": lambda rng, n: 0.05 * np.flatnonzero(rng.random(n) > 1 / 3),
    "long outages": lambda rng, n: 0.05 * np.flatnonzero(np.arange(n) % 200 < 150),
    "ever sparser": lambda rng, n: np.geomspace(0.01, 0.12, n).cumsum(),
}
each_clock = pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)


def fitted(values, times):
    recording = ks.Recording(values, times=times)
    return ks.ReducedRank.from_data([recording]).fit(recording)


@each_clock
@pytest.mark.parametrize("noise", [0, 0.02, 0.2])
def test_a_ring_down_is_fitted_at_its_true_times(clock, noise, rng):
    times = clock(rng, 500)
    paths = np.exp(np.outer(times, POLES) + 1j)
    model = fitted(paths.real.sum(axis=1) + noise * rng.normal(size=len(times)), times)
    assert_within_errors(model, TRUE)
    # The Cramér–Rao bound for the decay rates, with everything else unknown too.
    columns = np.hstack([times[:, None] * paths, paths])
    slopes = np.column_stack([columns.real, columns.imag, np.ones(len(times))])
    bound = noise * np.sqrt(np.linalg.inv(slopes.T @ slopes).diagonal()[:2])
    assert (model.standard_errors.real[::2] < 1.25 * bound + 1e-5).all()


@each_clock
def test_a_driven_system_keeps_its_damping(clock, rng):
    times = clock(rng, 20_000)
    steps, x = (
        np.exp(np.diff(times, prepend=-np.inf).clip(max=99) * POLES[0]),
        np.zeros(len(times), complex),
    )
    kicks = np.sqrt(1 - np.abs(steps) ** 2) * (rng.normal(size=(len(times), 2)) @ [1, 1j])
    for row in range(len(times)):
        x[row] = steps[row] * x[row - 1] + kicks[row]
    model = fitted(x.real + 0.1 * rng.normal(size=len(x)), times)
    assert_within_errors(model, TRUE[::2])
    assert model.standard_errors.real.max() < 2 * np.sqrt(0.1 / times[-1])


@pytest.mark.parametrize("channels", [1, 6])
def test_a_mode_near_the_mean_nyquist_frequency_does_not_alias(channels, rng):
    times, poles = rng.exponential(0.02, 1000).cumsum(), np.array([-0.7 + 97j, -2.3 + 64j])
    x = (np.exp(np.outer(times, poles)) @ (rng.normal(size=(2, channels, 2)) @ [1, 1j])).real
    model = fitted(x + 0.01 * rng.normal(size=x.shape), times)
    assert_within_errors(model, with_conjugates(poles))
    assert np.abs(model.standard_errors).max() < 0.05


def test_recordings_with_clocks_of_their_own_are_trials_of_one_system(rng):
    clocks = [rng.uniform(0.02, 0.08, 150).cumsum() for _ in range(3)]
    values = [
        np.exp(np.outer(t, POLES)).real.sum(axis=1) + rng.normal(0, 0.02, 150) for t in clocks
    ]
    trials = [ks.Recording(x, times=t) for x, t in zip(values, clocks, strict=True)]
    assert len({trial.dt for trial in trials}) > 1
    fit = ks.ReducedRank(features=ks.Delay(1.0))
    assert_within_errors(fit.fit(trials), TRUE)
    assert fit(trials).spectrum().isclose(fit(ks.Recording(values, times=clocks)).spectrum())


@pytest.mark.parametrize("every", [4, 7, 20])
def test_regular_gaps_add_no_images_of_a_driven_mode(every):
    system = ks.datasets.Oscillators([2, 4.7], decay_rates=0.3, diffusion=1, channels=2)
    x = system.sample(400, dt=0.04, noise=0.1)
    x[::every] = np.nan
    model = ks.ReducedRank.from_data([x], dt=0.04).fit(x, dt=0.04)
    assert_within_errors(model, system.eigenvalues())


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("holes", ["every tenth", "a quarter at random", "the peaks"])
def test_short_holes_change_no_mode_of_a_driven_system(holes, is_complex, rng):
    """At 5 Hz, the image that every tenth sample makes of a mode's conjugate falls on the mode."""
    system = ks.datasets.Oscillators([2, 5], decay_rates=0.3, diffusion=1, channels=2)
    x = system.sample(400, dt=0.04, noise=0.1)
    x = x[:, :1] + 1j * x[:, 1:] if is_complex else x
    is_lost = {
        "every tenth": np.arange(len(x)) % 10 == 0,
        "a quarter at random": rng.random(len(x)) < 0.25,
        "the peaks": (np.abs(x) > 2 * x.std()).any(axis=1),
    }[holes]
    fit = ks.ReducedRank(features=ks.Delay(0.5))
    whole, holed = (fit.fit(y, dt=0.04) for y in (x, np.where(is_lost[:, None], np.nan, x)))
    assert len(holed.eigenvalues) == len(whole.eigenvalues)
    nearest = np.abs(whole.eigenvalues[:, None] - holed.eigenvalues).argmin(axis=1)
    assert (abs(holed.eigenvalues[nearest] - whole.eigenvalues) < abs(whole.standard_errors)).all()
    assert_allclose(holed.amplitudes[nearest], whole.amplitudes, rtol=0.03)
