"""One system has one spectrum, however it was excited and recorded, and its errors are honest."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import koopspace as ks
from tests.estimators import studies
from tests.estimators.reference import (
    assert_eigenvalues,
    assert_within_errors,
    driven,
    with_conjugates,
)
from tests.estimators.structures import Structure

seeds = st.integers(0, 2**32 - 1)
conditions = st.fixed_dictionaries(
    {
        "seed": seeds,
        "excitation": st.sampled_from(["ring-down", "ambient", "both"]),
        "rate": st.floats(40, 400),
        "noise": st.floats(0.002, 0.3),
        "units": st.lists(st.integers(-6, 6), min_size=3, max_size=3),
    }
)


def fitted(structure, seed, excitation, rate, noise, units):
    rng, dt, x = np.random.default_rng(seed), 1 / rate, 0
    samples = round(rate * (20 if excitation == "ring-down" else 200))
    if excitation != "ambient":
        x = 10 * structure.ring_down(rng, samples, dt, noise * (excitation != "both")).values
    if excitation != "ring-down":
        x = x + structure.ambient(rng, samples, dt, noise).values
    x = x * 10.0 ** np.array(units)
    return ks.ReducedRank.from_data([x], dt=dt).fit(x, dt=dt).to_frame()


@given(seeds, st.integers(1, 3), conditions, conditions)
def test_two_recordings_of_one_system_agree_within_their_errors(seed, modes, first, second):
    structure = Structure.draw(np.random.default_rng(seed), modes, 3, damping=(0.005, 0.02))
    a, b = fitted(structure, **first), fitted(structure, **second)
    assert len(a) == len(b) == modes
    for name in ("frequency", "decay_rate"):
        errors = np.hypot(a[f"{name}_error"].to_numpy(), b[f"{name}_error"].to_numpy())
        assert (np.abs(a[name].to_numpy() - b[name].to_numpy()) < 5.5 * errors).all()


@given(seeds, st.booleans(), st.lists(st.floats(-9, 9), min_size=3, max_size=3))
def test_units_offsets_and_the_order_of_channels_move_no_eigenvalue(seed, is_driven, powers):
    rng = np.random.default_rng(seed)
    structure = Structure.draw(rng, 2, 3)
    x = (structure.ambient if is_driven else structure.ring_down)(rng, 2000, 0.02, 0.1).values
    moved = ((x + rng.normal(size=3) * 100) * 10.0 ** np.array(powers))[:, rng.permutation(3)]
    fit = ks.ReducedRank(4, features=ks.Delay(0.5))
    assert_eigenvalues(fit(moved, dt=0.02), fit(x, dt=0.02).spectrum().eigenvalues, 1e-7)


@pytest.mark.parametrize(("kind", "limit"), [("ring-down", 1.2), ("ambient", 1.5)])
def test_errors_are_near_the_bound_and_intervals_cover(kind, limit, rng):
    records = studies.records(kind, rng, structures=6, draws=15, modes=2, channels=2, noise=0.1)
    score = studies.score(records, studies.default_fit)
    assert score.right_rank >= 0.95
    assert 0.8 < score.over_bound < limit
    assert 0.92 <= score.coverage <= 0.98


@pytest.mark.parametrize("setting", studies.RANK_SETTINGS)
def test_the_rank_is_found_with_no_settings(setting, rng):
    assert studies.right_rank(setting, 10, rng) >= 0.9


@pytest.mark.parametrize("length", [2, 3, 6, 40])
def test_trials_of_any_length_give_the_modes(length):
    x = driven(np.random.default_rng(length), 12_000, 2)
    model = ks.ReducedRank().fit(x.reshape(-1, length, 2), dt=1)
    assert_within_errors(model, np.log([0.8 + 0.45j, 0.8 - 0.45j]))


def test_short_trials_use_the_past_that_they_have(rng):
    x = driven(rng, 60_000, 2) + rng.normal(size=(60_000, 2))
    model = ks.ReducedRank().fit(x.reshape(-1, 4, 2), dt=1)
    assert_within_errors(model, np.log([0.8 + 0.45j, 0.8 - 0.45j]))


@pytest.mark.parametrize("longest", [10, 17, 19])
def test_one_longer_trial_does_not_stand_for_the_values_of_many_short_ones(rng, longest):
    x = driven(rng, 4000, 2)
    trials = np.split(x, np.cumsum([longest, *[9] * 400]))[:-1]
    model = ks.ReducedRank(features=ks.Delay(4)).fit(trials, dt=1)
    assert_within_errors(model, np.log([0.8 + 0.45j, 0.8 - 0.45j]))
    # The power of a circular Gaussian is exponential, so its median is log 2 of its mean.
    quantiles = model.operator.spectrum().table.columns["value_quantiles"]
    assert np.median(quantiles) == pytest.approx(np.log(2) ** 0.5, abs=0.1)


def test_a_rise_and_fall_has_both_of_its_rates(rng):
    curve = np.exp(np.arange(250)[:, None] * [-0.02, -0.15]) @ [1, -1]
    for x in curve + rng.normal(0, 0.0015, (8, 250)):
        assert_within_errors(ks.ReducedRank.from_data([x], dt=1).fit(x, dt=1), [-0.02, -0.15])


def test_faint_noise_in_a_short_record_does_not_pass_for_exact_modes(rng):
    curve = np.exp((-0.04 + 0.6j) * np.arange(40)).real
    for x in curve + rng.normal(0, 1e-6, (40, 40)):
        assert ks.ReducedRank.from_data([x], dt=1).rank == 2


@pytest.mark.parametrize(
    ("samples", "poles"), [(14, [-0.2 + 0.5j]), (30, [-0.1 + 0.5j, -0.1 + 1.6j])]
)
@pytest.mark.parametrize("noise", [1e-5, 1e-2])
def test_a_brief_quiet_ring_down_has_its_modes(rng, samples, poles, noise):
    for phases in rng.uniform(0, 6, (4, len(poles))):
        x = (np.exp(np.arange(samples)[:, None] * poles) @ np.exp(1j * phases)).real
        x += rng.normal(0, noise, samples)
        found = ks.ReducedRank.from_data([x], dt=1)(x, dt=1)
        assert_eigenvalues(found, with_conjugates(np.array(poles)), atol=5 * noise)


def test_ring_downs_of_several_lengths_are_fitted_together(rng):
    structure = Structure.draw(rng, 2, 2)
    trials = [structure.ring_down(rng, n, 0.02, 0.1).values for n in (300, 500, 500, 420)]
    fit = ks.ReducedRank(features=ks.Delay(0.5))
    together, alone = fit.fit(trials, dt=0.02), fit.fit(trials[1], dt=0.02)
    assert_within_errors(together, with_conjugates(structure.poles))
    assert (together.standard_errors.real < 0.7 * alone.standard_errors.real).all()


@pytest.mark.parametrize("is_driven", [False, True])
def test_a_complex_signal_keeps_the_sign_of_its_frequency(is_driven, rng):
    x = rng.normal(size=(4000, 2)) @ [1, 1j] * is_driven + 30 * np.eye(4000)[0]
    for time in range(1, len(x)):
        x[time] += np.exp(-0.01 - 0.4j) * x[time - 1]
    x += rng.normal(size=(4000, 2)) @ [1, 1j]
    assert_within_errors(ks.ReducedRank().fit(x, dt=1), [-0.01 - 0.4j])


def test_a_faint_fast_transient_is_found_beside_a_strong_tone(rng):
    times = np.arange(4000) * 0.01
    x = np.cos(5 * times) + 0.05 * np.exp(-6 * times) * np.cos(90 * times)
    model = ks.ReducedRank(features=ks.Delay(0.5)).fit(x + 0.002 * rng.normal(size=4000), dt=0.01)
    assert_within_errors(model, [5j, -5j, -6 + 90j, -6 - 90j])


def test_a_mode_at_the_nyquist_frequency_stays_real(rng):
    x = (-0.99) ** np.arange(400) + 0.01 * rng.normal(size=400)
    model = ks.ReducedRank(lag=2).fit(x, dt=1)
    assert model.operator.is_real
    assert_eigenvalues(model.operator, [np.log(0.99) + np.pi * 1j], 3e-4)
