"""Fits, means and dictionaries.

version-2-results.npz holds `contents()`, as they were first written. It must never be rewritten.
"""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import koopspace as ks
from koopspace.learn import BarycentricEstimator, DictionaryLearning
from koopspace.storage import load, save
from tests.storage.catalogue import assert_identical, kernel_operator
from tests.storage.test_bad_files import edit_header
from tests.systems import mixed_collection

FIXTURE = Path(__file__).with_name("version-2-results.npz")
TIMES = 0.1 * np.arange(60)
RING_DOWN = np.exp(-0.2 * TIMES[:, None]) * np.cos(3 * TIMES[:, None] + [0, 1]) + [5, 7]
FRAME = pd.DataFrame(RING_DOWN, columns=["y", "x"])
PUSHES = np.sign(np.sin(TIMES**2))
FORCED = ks.Recording(signal.lfilter([0, 1], [1, -0.8], PUSHES), dt=0.1, inputs=PUSHES)


def relaxation(rate):
    return ks.Operator.from_ode([[-rate]], dt=0.1)


@cache
def contents():
    ends = [relaxation(1), relaxation(5).spectrum()]
    return {
        "model": ks.ReducedRank(2, features=ks.Delay(0.3)).fit(FRAME, dt=0.1),
        "forced": ks.ReducedRank(1).fit(FORCED),
        "mean": ks.barycenter(ends, [3, 1], metric=ks.SGOT(eta=0.3, p=2, q=2)),
        "dictionary": DictionaryLearning(2, tol=0.02).fit([*map(relaxation, (1, 2, 8, 9))]),
        "estimator": BarycentricEstimator(ends, center=False),
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.npz"


def reloaded(path, value):
    save(path, value)
    return load(path, expect=type(value))


@pytest.mark.parametrize("is_new", [False, True])
def test_results_have_their_closed_forms_in_the_fixture_and_in_a_new_file(path, is_new):
    save(path, contents())
    model, forced, mean, dictionary, estimator = load(path if is_new else FIXTURE).values()
    assert_allclose(model.eigenvalues, [-0.2 + 3j, -0.2 - 3j], atol=1e-8)
    assert model.names == ("y", "x")
    assert_allclose(model.equilibrium, [5, 7])
    assert_allclose(model.forecast(FRAME[["x", "y"]][:50], steps=10), RING_DOWN[50:, ::-1])
    assert model.residuals_on(FRAME).max() < 1e-8
    assert_allclose(forced.frequency_response([0, 5]).ravel(), [1 / 0.2, -1 / 1.8])
    assert_allclose(mean.operator.spectrum().decay_rates, [2])
    assert (mean.metric, mean.weights.tolist()) == (ks.SGOT(eta=0.3, p=2, q=2), [0.75, 0.25])
    assert (dictionary.n_references, dictionary.tol) == (2, 0.02)
    (rebuilt,) = dictionary.inverse_transform(dictionary.transform([relaxation(3)]))
    assert_allclose(rebuilt.spectrum().decay_rates, [3], atol=1e-4)
    assert_allclose(estimator.coordinates(np.exp(-2 * TIMES), dt=0.1), [0.75, 0.25], atol=1e-4)


@pytest.mark.filterwarnings("ignore::koopspace.KoopspaceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        ks.ReducedRank(),
        ks.ReducedRank(2, features=ks.Standardize([5, 7], [1, 2]) >> ks.Delay(1, max_frequency=1)),
        ks.PrincipalComponents(2, lag=0.3, center=False, debias=False),
        ks.ReducedRank(3, kernel=ks.GaussianKernel(1.0)),
    ],
    ids=range(4),
)
def test_a_loaded_model_is_identical_and_forecasts_alike(path, rng, estimator):
    noisy = RING_DOWN + 0.01 * rng.normal(size=RING_DOWN.shape)
    gapped = np.where(np.arange(60)[:, None] == 20, np.nan, noisy)
    cases = [(noisy, noisy), (pd.DataFrame(gapped, columns=["y", "x"]), noisy)]
    if estimator.kernel is None:
        cases.append((noisy * [1, 1j], noisy))
    for data, history in cases:
        model = estimator.fit(data, dt=0.1)
        loaded = reloaded(path, model)
        assert_identical(loaded, model)
        assert_array_equal(loaded.forecast(history, steps=5), model.forecast(history, steps=5))
        assert str(loaded) == str(model)


@pytest.mark.filterwarnings("ignore::koopspace.KoopspaceWarning")
def test_infinite_errors_and_residuals_are_kept(path):
    model = ks.ReducedRank(2, debias=False).fit(RING_DOWN[:4], dt=0.1)
    assert np.isinf(model.standard_errors).all()
    assert_identical(reloaded(path, model), model)
    mean = attrs.evolve(contents()["mean"], residual=np.inf)
    assert_identical(reloaded(path, mean), mean)


def test_a_loaded_mean_is_identical_and_can_be_compressed(path, rng):
    space = ks.KernelSpace(ks.GaussianKernel(1.0))
    in_kernel = ks.barycenter([kernel_operator(rng, space)])
    means = [contents()["mean"], ks.barycenter(mixed_collection(rng)[:1]), in_kernel]
    save(path, means)
    assert_identical(loaded := load(path, expect=list[ks.Barycenter]), means)
    assert_identical(*(ks.compress(mean, points=8, moves=1) for mean in (loaded[2], in_kernel)))


def test_a_dictionary_keeps_the_metric_that_it_learnt_under(path):
    systems = [*map(relaxation, (1, 2, 8, 9))]
    learner = DictionaryLearning(2, n_jobs=None).fit(systems).set_params(metric__eta=0.1)
    loaded = reloaded(path, learner)
    assert loaded.get_params() == learner.get_params()
    assert loaded.metric_ == learner.metric_ != learner.metric
    assert_identical(loaded.references_, learner.references_)
    assert_array_equal(loaded.transform(systems), learner.transform(systems))
    assert loaded.set_params(n_references=1).fit(systems).transform(systems).shape == (4, 1)


def test_what_could_not_be_loaded_is_not_saved(path):
    coded = ks.SGOT(grassmann=ks.FunctionCost(min))
    for value, message in [
        (DictionaryLearning(), "call fit first"),
        (attrs.evolve(contents()["mean"], metric=coded), r"^metric\.grassmann: .*holds code"),
        (attrs.evolve(contents()["model"], amplitudes=np.full(2, np.nan)), "nan, not finite"),
    ]:
        with pytest.raises(ks.StorageError, match=message):
            save(path, value)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("where", "value", "message"),
    [
        ("0.modes.shape", [1, 2], "modes has 1 modes, where the other entries have 2"),
        ("0.names", ["y"], "names has 1 channels"),
        ("0.next_state.matrix.shape", [1, 2], "next_state.matrix has 1 scores"),
        ("0.residuals.dtype", "complex128", "residuals must be float64"),
        ("0.features.window", -1, "features.window: .*positive"),
        ("1.forced.b.shape", [1], "forced.b must be"),
        ("2.plans", [], "systems has 2 systems, where the other entries have 0"),
        ("2.metric.type", "HilbertSchmidt", "metric.type: must be one of"),
        ("3.references_", [], "references_"),
        ("4.type", "os.system", "does not match any"),
    ],
)
def test_an_inconsistent_result_is_refused(path, where, value, message):
    shutil.copy(FIXTURE, path)
    edit_header(path, f"systems.{where}", value)
    with pytest.raises(ks.StorageError, match=message):
        load(path)


def test_only_a_dictionary_needs_scikit_learn(path):
    save(path, {name: value for name, value in contents().items() if name != "dictionary"})
    program = "import sys, koopspace.storage as s; s.load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert "koopspace.learn" not in modules
