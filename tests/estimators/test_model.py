import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace.estimators import _transitions
from tests.estimators.reference import BAND, driven, tones

DAMPED = ks.datasets.Oscillators([0.5, 1.2], decay_rates=[0.1, 0.3], amplitudes=[1, 3])
X = DAMPED.sample(12, dt=0.02) + np.array([5, -2, 0, 1])

estimators = pytest.mark.parametrize(
    "estimator",
    [
        ks.ReducedRank(4),
        ks.ReducedRank(5, features=ks.Delay(0.2), center=False),
        ks.ReducedRank(4, features=BAND, lag=0.06),
        ks.PrincipalComponents(4, features=ks.Delay(0.5)),
        ks.ReducedRank(4, features=BAND, kernel=ks.LinearKernel()),
    ],
)


@estimators
def test_forecasts_continue_a_noise_free_recording(estimator):
    model = estimator.fit(X[:300], dt=0.02)
    lag = round(model.operator.dt / model.dt)
    forecast = model.forecast(X[:350], steps=77)
    assert forecast.dtype == float
    assert_allclose(forecast, X[349 + lag :: lag][:77], atol=1e-7)


@estimators
def test_eigenfunctions_evolve_by_their_eigenvalues(estimator):
    model = estimator.fit(X[:300], dt=0.02)
    values = model.eigenfunctions(X)
    assert_allclose(values[1:], values[:-1] * np.exp(model.eigenvalues * 0.02), atol=1e-7)
    assert model.residuals.max() < 1e-7


@estimators
def test_modes_amplitudes_and_eigenfunctions_rebuild_the_recording(estimator):
    model = estimator.fit(X, dt=0.02)
    values = model.eigenfunctions(X)
    rebuilt = model.equilibrium + (values * model.amplitudes) @ model.modes
    assert_allclose(rebuilt, X[-len(values) :], atol=1e-7)
    assert_allclose(np.linalg.norm(model.modes, axis=1), 1)
    assert_allclose(model.equilibrium, np.multiply(estimator.center, [5, -2, 0, 1]), atol=1e-7)


@pytest.mark.parametrize("turn", [0, 0.4j])
def test_modes_are_eigenvectors_of_the_state_matrix(turn, rng):
    matrix = np.array([[0.9, 2, 0], [-0.1, 0.7, 1], [0, 0, 0.5]]) * np.exp(turn)
    x = np.array([np.linalg.matrix_power(matrix, k) @ [1, 2, 3] for k in range(30)])
    model = ks.ReducedRank(3).fit(x, dt=1)
    assert_allclose(
        model.modes @ matrix.T, np.exp(model.eigenvalues)[:, None] * model.modes, atol=1e-9
    )
    assert_allclose(model.forecast([1, 0, 1], steps=1), [matrix @ [1, 0, 1]], atol=1e-9)


def test_the_amplitude_of_a_steady_tone_is_half_its_height():
    model = ks.ReducedRank(4, features=BAND).fit(3 * tones([0.5]) + tones([1.5]), dt=0.01)
    order = np.argsort(np.abs(model.eigenvalues))
    assert_allclose(model.amplitudes[order], [1.5, 1.5, 0.5, 0.5], rtol=1e-3)


@pytest.mark.parametrize(
    "signal",
    [lambda t: t, lambda t: t**2, lambda t: t * np.exp(-t / 4), lambda t: t + np.sin(3 * t)],
)
def test_trends_and_jordan_blocks_are_forecast(signal):
    x = signal(np.arange(150) * 0.1)
    model = ks.ReducedRank(4, features=ks.Delay(1.0)).fit(x[:100], dt=0.1)
    assert_allclose(model.forecast(x[:100], steps=50)[:, 0], x[100:], rtol=1e-7)


def test_residuals_are_the_one_step_errors_of_unit_eigenfunctions(rng, monkeypatch):
    monkeypatch.setattr(_transitions, "_CHUNK_ENTRIES", 1)
    x, other = driven(rng, 2500, 4), 1 + driven(rng, 300, 4)
    model = ks.ReducedRank(3).fit(x, dt=1)

    def errors(series):
        values = model.eigenfunctions(series)
        misses = values[1:] - values[:-1] * np.exp(model.eigenvalues)
        return np.sqrt(np.mean(np.abs(misses) ** 2, axis=0)) / values[:-1].std(axis=0)

    assert_allclose(model.eigenfunctions(x[:-1]).std(axis=0), 1)
    assert_allclose(model.residuals, errors(x))
    assert_allclose(model.residuals_on(other), errors(other))


def test_residuals_tell_noise_modes_from_real_ones(rng):
    estimator = ks.ReducedRank(6, features=BAND, ridge=1e-6, debias=False)
    model = estimator.fit(tones([0.5, 1.2], noise=0.02, rng=rng), dt=0.01)
    is_real = np.abs(model.eigenvalues.real) < 0.01
    assert is_real.sum() == 4
    assert model.residuals[~is_real].min() > 10 * model.residuals[is_real].max()


def test_other_data_exposes_a_fit_to_pure_noise(rng):
    model = ks.ReducedRank(9, center=False, ridge=0, debias=False).fit(
        rng.normal(size=(10, 30)), dt=1
    )
    assert model.residuals.max() < 1e-9
    assert model.residuals_on(rng.normal(size=(200, 30))).min() > 0.9


def test_the_slowest_eigenfunction_of_a_double_well_tells_the_wells_apart():
    x = ks.datasets.DoubleWell(1.5).sample(200, dt=0.1)
    model = ks.ReducedRank(2, kernel=ks.GaussianKernel(0.5)).fit(x, dt=0.1)
    left, right = model.eigenfunctions([-1.0, 1.0])[:, 0].real
    assert left < -0.5 < 0.5 < right


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_data_that_cannot_be_squared_is_fitted_or_refused(scale):
    plain, scaled = (ks.ReducedRank(4).fit(x, dt=0.02) for x in (X, scale * X))
    assert_allclose(scaled.amplitudes, scale * plain.amplitudes)
    with pytest.raises(ks.InvalidValueError, match="rescale"):
        ks.ReducedRank(4, debias=False).fit(scale * X, dt=0.02)


def test_a_model_survives_copying_and_prints_its_modes():
    model = ks.ReducedRank(4, features=BAND).fit(X, dt=0.02)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_allclose(twin.forecast(X, steps=3), model.forecast(X, steps=3))
        assert not twin.modes.flags.writeable
    assert len(str(model).splitlines()) == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.eigenfunctions(X[:, :3]), "fitted on 4 channels, but states has 3"),
        (lambda model: model.forecast(X[:, :3], steps=1), "fitted on 4 channels"),
        (lambda model: model.residuals_on(X[:, :3]), "fitted on 4 channels"),
        (lambda model: model.forecast(X[:49], steps=1), "49 samples.* spans 50"),
        (lambda model: model.residuals_on(X[:49]), "too short"),
        (lambda model: model.forecast(X, steps=0), "steps must be at least 1"),
        (lambda model: model.forecast(X, steps=200_000), "past floating point"),
    ],
)
def test_bad_arguments_are_named(call, message):
    growing = ks.ReducedRank(4, features=BAND).fit(X[::-1], dt=0.02)
    with pytest.raises(ks.InvalidValueError, match=message):
        call(growing)


def test_the_modal_table_has_one_row_for_each_pair_from_the_lowest_frequency_up():
    times = np.arange(3000) * 0.01
    x = sum(
        np.exp(-g * times) * np.cos(2 * np.pi * f * times)
        for f, g in [(3, 0.1), (1, 0.3), (0, 0.2)]
    )
    x += 0.01 * np.random.default_rng(0).normal(size=len(x))
    model = ks.ReducedRank(features=ks.Delay(1.0)).fit(x, dt=0.01)
    frame, decays = model.to_frame(), np.array([0.2, 0.3, 0.1])
    assert_allclose(frame.frequency, [0, 1, 3], atol=1e-3)
    assert_allclose(
        frame.damping_ratio, decays / np.hypot(decays, [0, 2 * np.pi, 6 * np.pi]), rtol=0.02
    )
    assert_allclose(frame.damping_ratio, model.damping_ratios[frame.index])
    assert_allclose(frame.amplitude, model.amplitudes[frame.index])
    errors = model.standard_errors[frame.index]
    assert_allclose(frame.frequency_error, errors.imag / (2 * np.pi))
    assert_allclose(frame.damping_ratio_error, errors.real * [0, 1, 1 / 3] / (2 * np.pi), rtol=0.01)
    printed = np.array([line.split() for line in str(model).splitlines()[2:]], float)
    assert_allclose(printed, frame, rtol=0.06)
    assert model._repr_html_().count("<tr>") == 4


def test_a_complex_signal_lists_both_signs_of_frequency():
    x = np.exp(np.outer(np.arange(200) * 0.1, [2j, -3j])).sum(axis=1)
    frame = ks.ReducedRank(features=ks.Delay(1.0)).fit(x, dt=0.1).to_frame()
    assert_allclose(frame.frequency, np.array([-3, 2]) / (2 * np.pi))


@pytest.mark.parametrize("window", [0.5, 4.0])
def test_a_driven_mode_has_its_size_and_shape_under_any_window(window):
    system = ks.datasets.LinearSystem(
        [[-0.5, -6], [6, -0.5]], readout=[[1, 0], [200, 0], [-3, 0]], diffusion=1.0
    )
    x = system.sample(4000, dt=0.05, noise=0.3)
    model = ks.ReducedRank(features=ks.Standardize.from_data([x]) >> ks.Delay(window)).fit(
        x, dt=0.05
    )
    shape = np.array([1, 200, -3])
    assert_allclose(model.modes[0], shape / np.linalg.norm(shape), rtol=0.03)
    # Each coordinate has unit variance, which two conjugate terms share.
    assert_allclose(model.amplitudes, np.linalg.norm(shape) / np.sqrt(2), rtol=0.1)


def test_the_papers_estimator_reports_its_own_scatter():
    system, estimator = ks.datasets.OrnsteinUhlenbeck(0.5), ks.ReducedRank(1, debias=False)
    models = [estimator.fit(system.sample(400, dt=0.1, rng=seed), dt=0.1) for seed in range(100)]
    scatter = np.std([model.eigenvalues for model in models])
    assert np.mean([model.standard_errors for model in models]) == pytest.approx(scatter, rel=0.2)
