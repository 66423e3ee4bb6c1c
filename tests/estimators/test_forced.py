"""Known inputs. SciPy simulates the systems, and gives their true frequency responses."""

import numpy as np
import pandas as pd
import pytest
import scipy.signal
from numpy.testing import assert_allclose

import koopspace as ks
from tests.estimators.reference import assert_eigenvalues, assert_within_errors
from tests.estimators.structures import forced_system, slow_binary

FIT = ks.ReducedRank(features=ks.Delay(8))


def true_response(system, frequencies):
    z = np.exp(2j * np.pi * frequencies)[:, None, None]
    return system.C @ np.linalg.inv(z * np.eye(len(system.A)) - system.A) @ system.B + system.D


def recorded(system, rng, samples=3000, noise=0.05, inputs=None):
    u = rng.normal(size=(samples, system.B.shape[1])) if inputs is None else inputs
    y = scipy.signal.dlsim(system, u, x0=rng.normal(size=len(system.A)))[1]
    return u, y + noise * y.std(axis=0) * rng.normal(size=y.shape)


def test_a_slow_binary_input_does_not_pass_for_the_system(rng):
    u = slow_binary(rng, 3000)
    y = scipy.signal.lfilter([0, 1], np.poly([0.8 + 0.3j, 0.8 - 0.3j]), u)
    recording = ks.Recording(y + 0.05 * rng.normal(size=3000), dt=1, inputs=u)
    model = ks.ReducedRank.from_data([recording]).fit(recording)
    assert_within_errors(model, np.log([0.8 + 0.3j, 0.8 - 0.3j]))
    assert_allclose(np.exp(model.eigenvalues), [0.8 + 0.3j, 0.8 - 0.3j], atol=0.002)


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (3, 1), (2, 4)])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_modes_and_frequency_response_are_the_systems(inputs, outputs, noise, rng):
    system = forced_system(rng, 2, inputs, outputs)
    u, y = recorded(system, rng, noise=noise)
    units, offsets = 10.0 ** rng.integers(-4, 5, outputs), rng.normal(size=outputs)
    model = FIT.fit(ks.Recording((y + offsets) * units, dt=1, inputs=(u + 3) / 50))
    assert_eigenvalues(model.operator, np.log(np.linalg.eigvals(system.A)), 0.05 * noise + 1e-7)
    frequencies = np.linspace(0, 0.5, 60)
    true = true_response(system, frequencies)
    found = model.frequency_response(frequencies) / units[:, None] / 50
    assert np.abs(found - true).max() < (0.5 * noise + 1e-6) * np.abs(true).max()
    exported = model.to_scipy()
    assert (exported.dt, exported.A.shape, exported.A.dtype) == (1, (4, 4), float)
    assert_allclose(true_response(exported, frequencies), model.frequency_response(frequencies))


@pytest.mark.parametrize(("direct", "gains"), [(1, [0.03, 0.03]), (0, [1, 0.08])])
def test_a_faint_mode_that_the_input_excites_is_kept(direct, gains, rng):
    # Beside a direct term, the output is almost as white as the input.
    poles, u = np.array([0.47 + 0.71j, -0.09 + 0.89j]), rng.normal(size=3000)
    paths = [scipy.signal.lfilter([0, 1], [1, -pole], u).real for pole in poles]
    y = direct * u + gains @ np.array(paths) + 0.1 * rng.normal(size=3000)
    recording = ks.Recording(y, dt=1, inputs=u)
    model = ks.ReducedRank.from_data([recording]).fit(recording)
    assert_within_errors(model, np.log([*poles, *poles.conj()]))


@pytest.mark.parametrize("lag", [1, 3])
@pytest.mark.parametrize("history", [12, 1500])
def test_a_forecast_follows_the_inputs_to_come(lag, history, rng):
    system = forced_system(rng, 2, 2, 2)
    u, clean = recorded(system, rng, noise=0)
    y = 7 + clean + 0.02 * clean.std() * rng.normal(size=clean.shape)
    fit = ks.ReducedRank(features=ks.Delay(8), lag=lag)
    model, start = fit.fit(ks.Recording(y[:1500], dt=1, inputs=u[:1500])), 2000
    past = ks.Recording(y[start - history : start], dt=1, inputs=u[start - history : start])
    forecast = model.forecast(past, steps=100, inputs=u[start : start + 100 * lag])
    assert np.std(forecast - 7 - clean[start + lag - 1 :: lag][:100]) < 0.02 * clean.std()


def test_noise_that_also_drives_the_system_biases_nothing(rng):
    system = forced_system(rng, 2, 2, 2)
    u, y = recorded(system, rng, samples=20_000)
    model = FIT.fit(ks.Recording(y, dt=1, inputs=u[:, 0]))  # the second input is unknown
    assert_within_errors(model, np.log(np.linalg.eigvals(system.A)))
    frequencies = np.linspace(0, 0.5, 60)
    true = true_response(system, frequencies)[:, :, :1]
    assert np.abs(model.frequency_response(frequencies) - true).max() < 0.15 * np.abs(true).max()


def test_a_double_pole_keeps_its_response(rng):
    system = scipy.signal.dlti([1, 0.3], np.poly([0.9, 0.9]), dt=1).to_ss()
    u, y = recorded(system, rng, noise=0)
    model, frequencies = FIT.fit(ks.Recording(y, dt=1, inputs=u)), np.linspace(0, 0.4, 9)
    assert_allclose(model.frequency_response(frequencies), true_response(system, frequencies), 1e-4)


def test_named_channels_keep_their_order_and_gaps_cost_little(rng):
    system = forced_system(rng, 1, 1, 2)
    u, y = recorded(system, rng)
    y[rng.choice(len(y), 6)] = np.nan
    frame = pd.DataFrame({"b": y[:, 0], "push": u[:, 0], "a": y[:, 1]})
    first, second = (
        ks.Recording(frame[order], dt=1, inputs="push")
        for order in (["b", "push", "a"], ["a", "b", "push"])
    )
    fit, frequencies = ks.ReducedRank.from_data([first]), np.linspace(0, 0.5, 9)
    true = true_response(system, frequencies)
    for recording, expected in [(first, true), (second, true[:, ::-1])]:
        found = fit.fit(recording).frequency_response(frequencies)
        assert_allclose(found, expected, atol=0.02 * np.abs(true).max())


def test_a_constant_input_only_moves_the_equilibrium():
    y = 2 + 0.9 ** np.arange(60)
    operator = ks.ReducedRank()(ks.Recording(y, dt=1, inputs=np.ones(60)))
    assert_eigenvalues(operator, [np.log(0.9)], 1e-9)


def test_misuse_is_named(rng):
    u, y = recorded(forced_system(rng, 1, 1, 1), rng, samples=500)
    recording = ks.Recording(y, dt=1, inputs=u)
    forced, free = FIT.fit(recording), FIT.fit(np.cos(np.arange(99.0)), dt=1)
    for call, message in [
        (lambda: forced.forecast(recording, steps=3), r"shape \(3, 1\).* None"),
        (lambda: forced.forecast(y, steps=3, inputs=[0, 0, 0]), "0 in history"),
        (lambda: forced.forecast(recording, steps=3, inputs=[0, 0]), r"and \(2, 1\)"),
        (
            lambda: forced.forecast(ks.Recording(y[:1], 1, inputs=u[:1]), steps=1, inputs=[0]),
            "too few",
        ),
        (lambda: free.forecast(y, steps=1, inputs=[0]), "inputs= needs a model with known inputs"),
        (lambda: free.frequency_response([0.1]), "fitted without"),
        (lambda: ks.ReducedRank(2, debias=False)(recording), "no place for the inputs"),
    ]:
        with pytest.raises(ks.InvalidValueError, match=message):
            call()
