"""What a fit knows about its atoms, and the costs that read it."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import koopspace as ks
from koopspace import learn, storage
from tests.systems import flow, gaussian, rotation

DT = 0.02
TIME = np.arange(1500) * DT
FIT = ks.ReducedRank(2, features=ks.Delay(1.0))
NAMES = "amplitude", "standard_error", "sensor_shape", "coupling", "value_quantiles", "shear"
COSTS = ks.Coupling(), ks.ValueDistribution(), ks.ModalAssurance()


def tone(hertz, shape, noise=0.0, seed=0):
    clean = np.outer(np.exp(-0.05 * TIME) * np.cos(2 * np.pi * hertz * TIME), shape)
    return clean + noise * np.random.default_rng(seed).normal(size=clean.shape)


def named(hertz, **shape):
    return FIT(pd.DataFrame(tone(hertz, list(shape.values())), columns=list(shape)), dt=DT)


def angle(a, b):
    return np.arccos(abs(np.vdot(a, b)) / np.linalg.norm(a) / np.linalg.norm(b))


@pytest.mark.parametrize("gain", [0, 2, 6])
def test_coupling_and_quantiles_match_the_stationary_law(gain):
    matrix = np.array([[-1, gain], [0, -3]])
    x = ks.datasets.LinearSystem(matrix, diffusion=1.0).sample(60_000, dt=0.1)
    functions = np.linalg.inv(np.linalg.eig(matrix)[1])
    covariance = (
        functions @ scipy.linalg.solve_continuous_lyapunov(matrix, -np.eye(2)) @ functions.T
    )
    correlation = abs(covariance[0, 1]) / np.sqrt(covariance[0, 0] * covariance[1, 1])
    half_normal = np.quantile(
        abs(np.random.default_rng(0).normal(size=10**6)), (np.arange(16) + 0.5) / 16
    )
    atoms = ks.ReducedRank(2)(x, dt=0.1).spectrum().atoms
    assert_allclose([atom.coupling for atom in atoms], [np.arcsin(correlation)] * 2, atol=0.05)
    assert_allclose([atom.value_quantiles for atom in atoms], [half_normal] * 2, atol=0.05)


@pytest.mark.parametrize("features", [None, ks.Delay(2.0)], ids=repr)
@pytest.mark.parametrize("sensors", [np.eye(2), [[1, 2, 0], [0, 50, 3]]], ids=["plain", "mixed"])
def test_a_jordan_block_keeps_the_coupling_of_its_modes(features, sensors):
    matrix = np.array([[-1, 0.5], [0, -1]])
    x = ks.datasets.LinearSystem(matrix, diffusion=1.0).sample(8000, dt=0.1)
    root = np.linalg.cholesky(scipy.linalg.solve_continuous_lyapunov(matrix, -np.eye(2)))
    feed = np.linalg.norm(np.linalg.solve(root, (matrix + np.eye(2)) @ root), 2)
    (atom,) = ks.ReducedRank(features=features)(x @ sensors, dt=0.1).spectrum().atoms
    assert atom.coupling == pytest.approx(np.arctan(feed), abs=0.05)


@pytest.mark.parametrize("features", [None, ks.Delay(2.0)], ids=repr)
@pytest.mark.parametrize("samples", [20_000, 150_000])
@pytest.mark.parametrize("rise", [0, 0.1, -0.1])
def test_shear_is_the_rise_in_frequency_over_the_width_of_the_line(rise, samples, features, rng):
    """Turning a circular process faster as it swells leaves its modulus, and so the rise, known."""
    step = np.exp((-0.2 + 3j) * 0.1)
    z = lfilter([1], [1, -step], gaussian(rng, samples, real=False))
    z *= np.exp(0.1j * rise * np.cumsum(abs(z) ** 2 / np.var(z)))
    x = np.column_stack([z.real, z.imag + z.real])
    atoms = ks.ReducedRank(2, features=features)(x, dt=0.1).spectrum().atoms
    expected = np.arctan(rise / (atoms[0].decay_rate + 0.02 * 3))
    assert_allclose([atom.shear for atom in atoms], expected, atol=0.08)


@pytest.mark.parametrize("debias", [True, False])
def test_atoms_agree_with_the_model(debias):
    x = tone(2, [1, 2, 3], noise=0.05) + tone(5, [1, -1, 0])
    model = ks.ReducedRank(4, features=ks.Delay(1.0), debias=debias).fit(x, dt=DT)
    atoms = model.operator.spectrum().atoms
    assert_allclose([atom.amplitude for atom in atoms], model.amplitudes)
    assert_allclose([atom.standard_error for atom in atoms], model.standard_errors)
    assert_allclose([atom.sensor_shape for atom in atoms], model.modes, atol=1e-12)
    assert_allclose([atom.multiplier for atom in atoms], np.exp(model.eigenvalues * DT))
    assert_allclose(atoms[0].conjugate().sensor_shape, atoms[1].sensor_shape)


def test_a_repeated_eigenvalue_has_values_that_no_basis_alters(rng):
    step = scipy.linalg.block_diag(0.9 * np.eye(2), 0.5)
    starts, basis = rng.normal(size=(6, 3)), rng.normal(size=(3, 3))
    trials = [np.array([np.linalg.matrix_power(step, k) @ x for k in range(20)]) for x in starts]
    a, b = (
        ks.ReducedRank(3, center=False)([x @ m for x in trials], dt=1) for m in (np.eye(3), basis)
    )
    assert a.spectrum().multiplicities.tolist() == [2, 1]
    states = np.concatenate([x[:-1] for x in trials])
    (between,) = scipy.linalg.subspace_angles(states[:, :2], states[:, 2:])
    assert_allclose([atom.coupling for atom in b.spectrum().atoms], np.pi / 2 - between, atol=1e-8)
    assert ks.IntrinsicDistance()(a, b) < 1e-8


def test_one_sensor_shape_at_two_frequencies_is_the_same_shape():
    a, b, other = FIT(tone(2, [1, 2, 3]), dt=DT), FIT(tone(3, [1, 2, 3]), dt=DT), [1, 2, -1]
    metric = ks.Wasserstein(ks.ModalAssurance())
    assert metric(a, b) < 1e-8 < 1 < ks.GOT()(a, b)
    assert_allclose(metric(a, FIT(tone(3, other), dt=DT)), angle([1, 2, 3], other))


def test_sensor_shapes_are_in_the_units_of_the_channels():
    x = tone(2, [1, 200, 3], noise=1e-4)
    (atom, _) = ks.ReducedRank.from_data([x], dt=DT)(x, dt=DT).spectrum().atoms
    assert_allclose(atom.sensor_shape / atom.sensor_shape[0], [1, 200, 3], rtol=1e-3)


def test_sensor_shapes_meet_by_name():
    a, b, c = named(2, x=1, y=2, z=3), named(3, z=1, x=2, y=2), named(2, w=5, z=1, y=1)
    for channels, systems, expected in [
        (None, [a, b], angle([1, 2, 3], [2, 2, 1])),
        (["z", "y"], [a, c, b], angle([3, 2], [1, 1])),
        ("shared", [a, c, b], angle([3, 2], [1, 1])),
        ("shared", [a, b, c], angle([1, 2, 3], [2, 2, 1])),
        ([0, 1], [a, FIT(tone(2, [3, 1]), dt=DT)], angle([1, 2], [3, 1])),
    ]:
        metric = ks.Wasserstein(ks.ModalAssurance(channels=channels))
        assert_allclose([metric(*systems[:2]), metric.pairwise(systems)[0, 1]], expected)
    joined = ks.Atoms.concatenate([a.spectrum().table, b.spectrum().table])
    assert_allclose(joined.columns["sensor_shape"][2], np.array([2, 2, 1]) / 3, atol=1e-8)
    assert not ks.ModalAssurance(channels="shared").is_pseudometric


def test_numbered_columns_meet_by_number_in_any_order():
    frame = pd.DataFrame(tone(2, [1, 2, 3]))
    systems = [FIT(frame[order], dt=DT) for order in ([1, 0, 2], [0, 1, 2], [2, 0, 1])]
    metric = ks.Wasserstein(ks.ModalAssurance())
    assert_allclose(metric.pairwise(systems), 0, atol=1e-6)
    assert metric(*systems[:2]) < 1e-6
    assert metric(systems[1], systems[0]) < 1e-6


@pytest.mark.parametrize(
    ("channels", "other", "message"),
    [
        (None, {"x": 1, "w": 1}, 'pass channels="shared"'),
        (None, {"x": 1, "y": 1, "z": 1}, r"\[2, 3\] channels"),
        ("shared", {"v": 1, "w": 1}, "no channel name in common"),
        (["x", "y"], {"x": 1, "w": 1}, "without the channel 'y'"),
        ([0, 2], {"x": 1, "y": 1}, "without the channel 2"),
    ],
)
def test_channels_that_do_not_meet_are_refused(channels, other, message):
    with pytest.raises(ks.InvalidValueError, match=message):
        ks.Wasserstein(ks.ModalAssurance(channels=channels))(named(2, x=1, y=2), named(2, **other))


@pytest.mark.parametrize("channels", ["x", [], [0, 0], [-1], [0, "x"], 3])
def test_bad_channels_are_refused(channels):
    with pytest.raises(ks.KoopspaceError, match="channels"):
        ks.ModalAssurance(channels=channels)


@given(st.integers(0, 10**6), st.sampled_from([1, 1e-3, 1e-9]))
def test_each_cost_follows_its_formula_and_is_a_pseudometric(seed, spread):
    rng = np.random.default_rng(seed)
    shapes = gaussian(rng, 4, real=False) + spread * gaussian(rng, (6, 4), real=False)
    coupling, quantiles = rng.uniform(0, 1.5, 6), np.sort(rng.uniform(size=(6, 16)))
    measure = flow(-np.diag(np.arange(1, 7))).spectrum()
    measure = measure.with_columns(
        coupling=coupling, value_quantiles=quantiles, sensor_shape=shapes
    )
    expected = [
        abs(coupling[:, None] - coupling),
        np.linalg.norm(quantiles[:, None] - quantiles, axis=2) / 4,
        [[scipy.linalg.subspace_angles(a[:, None], b[:, None])[0] for b in shapes] for a in shapes],
    ]
    for cost, reference in zip(COSTS, expected, strict=True):
        values = cost.matrix(measure, measure)
        assert cost.is_pseudometric
        assert_allclose(values, reference, rtol=1e-9, atol=1e-14)
        assert not values.diagonal().any()
        assert (values[:, None] <= values[:, :, None] + values + 1e-12).all()


def test_amplitude_weights_make_a_faint_mode_count_for_little():
    fit, loud = ks.ReducedRank(4, features=ks.Delay(1.0)), tone(2, [1.0])
    a, b = fit(loud, dt=DT), fit(loud + tone(5, [0.01]), dt=DT)
    share = ks.SOT(weighting=ks.AmplitudeWeights())(a, b) / (2 * np.pi * 3)
    assert_allclose(share, 0.01 / 1.01, rtol=0.01)


@pytest.mark.parametrize(
    "metric", [*map(ks.Wasserstein, COSTS), ks.SGOT(weighting=ks.AmplitudeWeights())]
)
def test_atoms_without_a_value_say_how_to_get_it(metric):
    fits = [FIT(tone(hertz, [1, 2]), dt=DT) for hertz in (2, 3)]
    plain = ks.ReducedRank(2, features=FIT.features, debias=False)(tone(2, [1, 2]), dt=DT)
    for bare in plain, 0.5 * fits[0], fits[0] @ fits[0], fits[0].adjoint():
        with pytest.raises(ks.InvalidValueError, match=r"only a fit can measure.*fit\(x\)"):
            metric(bare, fits[1])
    with pytest.raises(ks.InvalidValueError, match="barycenters have none"):
        ks.barycenter(fits, metric=metric)


def test_files_and_the_algebra_of_one_system_keep_the_values(tmp_path):
    (fitted,) = ks.fit_many(FIT, [tone(2, [1, 2], noise=0.01)], dt=DT)
    storage.save(tmp_path / "fit.ks", fitted)
    scales = np.arange(1, fitted.space.dim + 1)
    for same in (
        storage.load(tmp_path / "fit.ks"),
        fitted.resample(0.1),
        fitted.band(1, 3),
        fitted.truncate(2),
        fitted.change_basis(scales),
    ):
        for name in NAMES:
            assert_allclose(
                same.spectrum().table.columns[name], fitted.spectrum().table.columns[name]
            )
        assert same.spectrum().atoms[0].dt == same.dt
    hourly = ks.PhysicalTime(unit=3600)(fitted.spectrum()).atoms[0]
    assert_allclose(hourly.standard_error, 3600 * fitted.spectrum().atoms[0].standard_error)
    assert_allclose(hourly.multiplier, fitted.spectrum().atoms[0].multiplier)


def test_a_grid_search_reaches_a_term_by_name_from_raw_series(rng):
    shapes = [[1, 2, 3], [1, -2, 1]] * 6
    series = [tone(rng.uniform(1, 4), shape, 0.01, seed) for seed, shape in enumerate(shapes)]
    metric = ks.Wasserstein(sum([ks.EigenvalueDistance() / 2, 1 * ks.ModalAssurance()]))
    pipeline = make_pipeline(
        learn.OperatorTransformer(FIT, dt=DT), learn.KNeighborsClassifier(1, metric=metric)
    )
    key = "kneighborsclassifier__metric__cost__modalassurance__factor"
    assert pipeline.get_params()[key] == 1
    search = GridSearchCV(pipeline, {key: [0, 100]}, cv=2).fit(series, [0, 1] * 6)
    assert (search.best_params_, search.best_score_) == ({key: 100}, 1)


def test_terms_of_every_composite_have_names():
    chordal, eigenvalue = ks.Chordal(), ks.EigenvalueDistance()
    cost = ks.Maximum(
        chordal.capped(1), 2 * chordal, ks.WeightedNorm([eigenvalue, chordal], order=3)
    )
    changes = {
        "chordal-1__limit": 0.5,
        "chordal-2": ks.Martin(),
        "weightednorm__order": 1,
        "weightednorm__eigenvaluedistance__real_scale": 0,
    }
    estimator = learn.KMedoids(metric=ks.Wasserstein(cost))
    estimator.set_params(**{f"metric__cost__{key}": value for key, value in changes.items()})
    norm = ks.WeightedNorm([ks.EigenvalueDistance(real_scale=0), chordal], order=1)
    assert estimator.metric.cost == ks.Maximum(chordal.capped(0.5), ks.Martin(), norm)


def test_sum_and_division():
    assert sum([ks.Chordal(), ks.Geodesic()]) / 2 == 0.5 * (ks.Chordal() + ks.Geodesic())
    with pytest.raises(ks.InvalidValueError, match="the divisor"):
        ks.Chordal() / 0
    with pytest.raises(TypeError):
        1 + ks.Chordal()


class Disk(ks.GroundCost):
    def evaluate(self, pairs):
        a, b = pairs.source.multiplier, pairs.target.multiplier
        with np.errstate(invalid="ignore"):
            return 2 * np.arctanh(np.abs(a - b) / np.abs(1 - a.conj() * b))


def test_a_cost_reads_each_systems_own_multipliers():
    a, b = (ks.Operator.from_matrix(r * rotation(0.3), dt=dt) for r, dt in [(0.5, 1), (0.999, 0.1)])
    metric = ks.Wasserstein(Disk(), p=2)
    expected = 2 * (np.arctanh(0.999) - np.arctanh(0.5))
    assert_allclose(
        [metric(a, b), metric.pairwise([a, b])[0, 1], metric.transport(a, b).moves[0].cost],
        expected,
    )
    mean = ks.barycenter([a, b], metric=metric).operator
    assert_allclose([metric(mean, a), metric(mean, b)], expected / 2, rtol=1e-5)
    with pytest.raises(ks.InvalidValueError, match="no dt"):
        metric(a, ks.SpectralMeasure.from_eigenpairs([-1], right=[1, 0], left=[1, 0]))


def test_a_tone_in_sensor_noise_has_no_shear(rng):
    for x in np.sin(2 * np.pi * 2.15 * TIME) + rng.normal(0, 0.3, (10, len(TIME))):
        assert FIT(x, dt=DT).spectrum().atoms[0].shear == 0


@pytest.mark.parametrize("samples", [36, 46])
def test_the_joints_between_trials_are_no_shear(samples, rng):
    z = np.exp((-0.3 + 2j * np.pi) * 0.05 * np.arange(samples))
    hits = np.column_stack([z.real, z.imag]) + rng.normal(0, 0.1, (30, samples, 2))
    assert abs(ks.ReducedRank(2)(hits, dt=0.05).spectrum().atoms[0].shear) < 0.1
