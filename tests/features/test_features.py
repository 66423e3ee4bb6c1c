import copy
import pickle
import threading

import attrs
import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler

import koopspace as ks

_random = np.random.default_rng(1)
SERIES = _random.normal(size=(4, 50, 2))
ROWS = SERIES.reshape(-1, 2)
GAUSSIAN = ks.GaussianKernel(1.0)
PLAIN = [
    ks.Polynomial(3),
    ks.Standardize.from_data(SERIES),
    ks.Nystroem.from_data(SERIES, kernel=GAUSSIAN, landmarks=12),
    ks.RandomFourier.from_kernel(GAUSSIAN, channels=2, waves=6),
    ks.Network([ROWS[:3].T, ROWS[:3]], [ROWS[:3, 0], ROWS[0]]),
]
MAPS = [
    *PLAIN,
    ks.FunctionFeatures(np.sin),
    ks.FunctionFeatures(lambda x: np.column_stack([x, x[:, 0] * x[:, 1]])),
    ks.FunctionFeatures(PCA(1).fit(ROWS)),
    PLAIN[1] >> ks.Delay(0.3) >> ks.Polynomial(2),
]
every = pytest.mark.parametrize("features", MAPS, ids=lambda map_: type(map_).__name__)


@every
def test_maps_are_values(features):
    expected = features(ROWS, dt=0.1)
    for twin in [pickle.loads(pickle.dumps(features)), copy.deepcopy(features)]:
        assert twin.space(2, dt=0.1) == features.space(2, dt=0.1)
        assert hash(twin) == hash(features)
        assert_array_equal(twin(ROWS, dt=0.1), expected)
    assert MAPS.count(features) == 1
    assert features.space(2, dt=0.1).dim == expected.shape[1]
    assert len(repr(features)) < 90


@pytest.mark.parametrize("features", PLAIN, ids=repr)
def test_a_map_is_its_fields_which_cannot_be_changed(features):
    fields = attrs.asdict(pickle.loads(pickle.dumps(features)), recurse=False)
    assert type(features)(**fields) == features
    for name, value in fields.items():
        with pytest.raises(AttributeError):
            setattr(features, name, value)
        for part in value if isinstance(value, tuple) else [value]:
            assert not (isinstance(part, np.ndarray) and part.flags.writeable)


@every
def test_chunks_give_the_same_rows_as_the_whole(features):
    whole, memory = features(ROWS, dt=0.1), features.memory(dt=0.1)
    assert_allclose(features(ROWS[7 : 8 + memory], dt=0.1), whole[7:8], atol=1e-11)


@every
def test_rows_may_be_held_in_any_form_and_are_not_modified(features, rng):
    x = rng.integers(-3, 4, size=(9, 2))
    clean = x.astype(float)
    expected = features(clean, dt=0.1)
    assert_array_equal(clean, x)
    assert not np.shares_memory(expected, clean)
    for form in [x, x.tolist(), x.astype(np.float32), pd.DataFrame(x), np.asfortranarray(clean)]:
        assert_allclose(features(form, dt=0.1), expected, atol=1e-11)
    clean[4, 1] = np.nan
    with pytest.raises(ks.InvalidValueError, match=r"finite.*\[4, 1\]"):
        features(clean, dt=0.1)


@pytest.mark.parametrize("features", PLAIN[1:], ids=repr)
def test_other_channels_are_refused_with_both_counts(features):
    with pytest.raises(ks.InvalidValueError, match="takes 2 channels, but trajectory has 3"):
        features(np.ones((5, 3)), dt=1)


@pytest.mark.parametrize(("channels", "degree"), [(1, 5), (2, 1), (3, 4), (6, 2)])
@pytest.mark.parametrize("constant", [False, True])
def test_polynomials_agree_with_scikit_learn(channels, degree, constant, rng):
    x = rng.normal(size=(20, channels))
    expected = PolynomialFeatures(degree, include_bias=constant).fit_transform(x)
    assert_allclose(ks.Polynomial(degree, constant=constant)(x, dt=1), expected)


def test_polynomials_take_complex_rows_and_refuse_a_huge_basis():
    assert_allclose(ks.Polynomial(3)([2j], dt=1), [[2j, -4, -8j]])
    with pytest.raises(ks.SizeLimitError, match="PolynomialKernel"):
        ks.Polynomial(10).space(300, dt=1)


def test_a_network_is_affine_layers_with_tanh_between():
    network = ks.Network([[[1, 2]], [[3], [4]]], [[0, 1], [5]])
    assert_allclose(network([0.5], dt=1), [[3 * np.tanh(0.5) + 4 * np.tanh(2) + 5]])
    with pytest.raises(ks.InvalidValueError, match="do not chain"):
        ks.Network([[[1, 2]], [[3]]], [[0, 1], [5]])


# Learning from a collection


@pytest.mark.parametrize(
    "collection",
    [
        SERIES,
        SERIES.tolist(),
        [ROWS],
        [pd.DataFrame(ROWS, np.arange(200) / 50)],
        np.split(ROWS, [3, 120]),
        [pd.DataFrame(series) for series in SERIES],
        [list(SERIES[:3]), SERIES[3]],
    ],
    ids=["3-D", "lists", "one series", "one frame", "ragged", "frames", "trials"],
)
def test_scales_are_pooled_over_a_collection_in_any_form(collection):
    learned, expected = ks.Standardize.from_data(collection), StandardScaler().fit(ROWS)
    assert_allclose(learned(ROWS, dt=1), expected.transform(ROWS), atol=1e-13)


def test_scales_survive_offsets_and_mixed_units():
    learned = ks.Standardize.from_data(series * [1e-12, 1] + [0, 1e9] for series in SERIES)
    assert_allclose(learned.scale, ROWS.std(axis=0) * [1e-12, 1], rtol=1e-7)


@pytest.mark.parametrize("level", [0, 0.1, -3e9])
@pytest.mark.parametrize("after", [None, ks.Delay(2, max_frequency=1)])
def test_a_constant_channel_is_not_amplified(level, after, rng):
    series = np.column_stack([rng.normal(size=3000), np.full(3000, level)])
    scales = ks.Standardize.from_data([series, series[:700]], after=after, dt=0.01).scale
    assert_array_equal(scales[1::2], 1)
    assert (scales[::2] != 1).all()


def test_learning_after_a_delay_reads_each_series_at_its_own_step(rng):
    delay, steps = ks.Delay(0.5, max_frequency=2), [0.1, 0.02]
    series = [rng.normal(size=(60, 2)), rng.normal(size=(40_000, 2))]
    rows = np.concatenate([delay(x, dt=dt) for x, dt in zip(series, steps, strict=True)])
    frames = [
        pd.DataFrame(x, pd.to_timedelta(np.arange(len(x)) * round(1000 * dt), unit="ms"))
        for x, dt in zip(series, steps, strict=True)
    ]
    for collection, dt in [(series, steps), (frames, None)]:
        learned = ks.Standardize.from_data(collection, after=delay, dt=dt)
        assert_allclose(learned.offset, rows.mean(axis=0), atol=1e-13)
        assert_allclose(learned.scale, rows.std(axis=0))


@pytest.mark.parametrize(
    ("collection", "options", "message"),
    [
        ([], {}, "empty"),
        (ROWS, {}, r"\[collection\] if it is one recording"),
        ([ROWS, ROWS[:0]], {}, r"collection\[1\]"),
        ([ROWS, ROWS[:, :1]], {}, r"collection\[1\].* 1 channels.* 2"),
        ([ROWS, ROWS * np.nan], {}, r"collection\[1\].*(finite|NaN|nan)"),
        (SERIES, {"after": ks.Delay(1)}, "dt"),
        (SERIES, {"after": ks.Delay(1), "dt": [0.1, 0.1]}, "2 .* 4 series"),
        (SERIES, {"after": ks.Delay(1), "dt": 0.001}, r"collection\[0\].*window"),
        (SERIES[:2], {"after": ks.Delay(1), "dt": [0.1, 0.2]}, "different spaces"),
        (SERIES, {"after": np.sin}, "after must be"),
        (SERIES, {"after": ks.FunctionFeatures(lambda x: x * np.nan), "dt": 1}, "finite"),
    ],
)
def test_a_bad_collection_is_refused_with_the_cause(collection, options, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        ks.Standardize.from_data(collection, **options)


@pytest.mark.parametrize("kind", [ks.GaussianKernel, ks.LaplacianKernel, ks.MaternKernel])
def test_the_learned_length_scale_is_the_median_distance(kind):
    padded = np.concatenate([ROWS, np.zeros((600, 2))])
    distances = pdist(padded)
    kernel = kind.from_data([padded + 1e6])
    assert type(kernel) is kind
    assert kernel.length_scale == pytest.approx(np.median(distances[distances > 0]))
    with pytest.raises(ks.InvalidValueError, match="constant"):
        kind.from_data(np.ones((3, 20, 2)))


def test_samples_are_drawn_evenly_from_a_long_collection():
    ramp = np.array_split(np.linspace(0, 1, 100_000), [50, 60_000])
    assert ks.GaussianKernel.from_data(ramp).length_scale == pytest.approx(1 - 0.5**0.5, rel=0.05)


# Kernel approximations


def test_nystroem_agrees_with_scikit_learn():
    peer = Nystroem(gamma=0.5, n_components=15, random_state=0).fit(ROWS)
    assert_allclose(
        ks.Nystroem(GAUSSIAN, peer.components_)(ROWS, dt=1), peer.transform(ROWS), atol=1e-9
    )


def test_chosen_landmarks_beat_uniform_ones(rng):
    x = rng.normal(size=(1500, 2))
    chosen = ks.Nystroem.from_data([x], kernel=GAUSSIAN, landmarks=60)
    assert len(chosen.landmarks) == 60
    errors = [
        np.mean(1 - np.square(features(x, dt=1)).sum(axis=1))
        for features in [chosen, ks.Nystroem(GAUSSIAN, x[:60])]
    ]
    assert 0 < errors[0] < errors[1] / 5


@pytest.mark.parametrize(
    "kernel",
    [ks.LinearKernel(), ks.PolynomialKernel(3), ks.PolynomialKernel(3, offset=0)],
    ids=repr,
)
def test_landmarks_stop_at_the_dimension_of_the_kernel(kernel):
    features = ks.Nystroem.from_data(SERIES, kernel=kernel)
    assert len(features.landmarks) == kernel.dimension(2)
    rows = features(ROWS, dt=1)
    assert_allclose(rows @ rows.T, kernel(ROWS, ROWS), atol=1e-8)


def test_landmarks_that_span_the_data_give_the_distance_of_the_exact_kernel():
    series = [ks.datasets.OrnsteinUhlenbeck(rate).sample(100, dt=0.25) for rate in (1, 2)]
    kernel = ks.GaussianKernel.from_data(series)
    landmarks = ks.Nystroem.from_data(series, kernel=kernel)
    # The ridge is a share of the trace over the dimension, or over the number of transitions.
    ridge = 0.1 * len(landmarks.landmarks) / 399
    exact, approximate = (
        ks.SGOT()(*(ks.ReducedRank(2, debias=False, **options)(x, dt=0.25) for x in series))
        for options in [{"kernel": kernel, "ridge": 0.1}, {"features": landmarks, "ridge": ridge}]
    )
    assert approximate == pytest.approx(exact, rel=1e-6)


def test_landmarks_recover_the_ornstein_uhlenbeck_spectrum():
    system = ks.datasets.OrnsteinUhlenbeck()
    x = system.sample(20_000, dt=0.25)
    features = ks.Nystroem.from_data([x], kernel=ks.GaussianKernel.from_data([x]))
    found = ks.ReducedRank(3, features=features)(x, dt=0.25).spectrum().eigenvalues
    assert_allclose(found[:3], system.eigenvalues(3), rtol=0.1)


def test_repeated_landmarks_change_no_inner_product():
    once, twice = (ks.Nystroem(GAUSSIAN, np.tile(ROWS[:9], (n, 1)))(ROWS, dt=1) for n in (1, 2))
    assert_allclose(twice @ twice.T, once @ once.T, atol=1e-11)


def test_a_map_keeps_its_own_copy_of_an_array():
    points = ROWS[:5].copy()
    features = ks.Nystroem(GAUSSIAN, points)
    points[:] = 0
    assert_array_equal(features.landmarks, ROWS[:5])


def test_the_seed_is_part_of_the_space():
    for build in [
        lambda rng: ks.Nystroem.from_data(SERIES, kernel=GAUSSIAN, landmarks=5, rng=rng),
        lambda rng: ks.RandomFourier.from_kernel(GAUSSIAN, channels=2, rng=rng),
    ]:
        assert build(1).space(2, dt=1) == build(1).space(2, dt=1) != build(2).space(2, dt=1)


@pytest.mark.parametrize(
    "kernel", [ks.GaussianKernel(2), ks.LaplacianKernel(2), ks.MaternKernel(2, nu=2.5)], ids=repr
)
def test_random_fourier_features_converge_to_their_kernel(kernel):
    rows = ks.RandomFourier.from_kernel(kernel, channels=2, waves=40_000)(ROWS[:20], dt=1)
    assert_allclose(rows @ rows.T, kernel(ROWS[:20], ROWS[:20]), atol=3 / 200)


def test_approximations_refuse_what_they_cannot_do():
    with pytest.raises(ks.InvalidTypeError, match="Nystroem takes any kernel"):
        ks.RandomFourier.from_kernel(ks.LinearKernel(), channels=2)
    with pytest.raises(ks.SizeLimitError, match="landmarks"):
        ks.Nystroem.from_data(SERIES, kernel=GAUSSIAN, landmarks=10**6)
    with pytest.raises(ks.InvalidValueError, match="zero on the whole collection"):
        ks.Nystroem.from_data(0 * SERIES, kernel=ks.LinearKernel())
    with pytest.raises(ks.InvalidValueError, match="must be real"):
        ks.Nystroem.from_data(1j * SERIES, kernel=GAUSSIAN)


# Functions and transformers


@pytest.mark.parametrize(
    "wrap", [lambda pca: pca, lambda pca: pca.transform, lambda pca: lambda x: pca.transform(x)]
)
def test_refitting_the_original_does_not_change_the_space(wrap):
    pca = PCA(1).fit(SERIES[0])
    features, expected = ks.FunctionFeatures(wrap(pca)), pca.transform(ROWS)
    assert ks.FunctionFeatures(wrap(pca)) == features
    pca.fit(SERIES[1])
    assert_allclose(features(ROWS, dt=1), expected)
    refitted = ks.FunctionFeatures(wrap(pca))
    assert refitted != features
    assert repr(refitted) != repr(features)


def test_a_lambda_is_still_the_same_map_after_a_trip_to_another_process():
    features = ks.FunctionFeatures(lambda x: x**2)
    jobs = [joblib.delayed(features.space)(2, dt=1)]
    assert joblib.Parallel(2, backend="loky")(jobs) == [features.space(2, dt=1)]


@pytest.mark.filterwarnings("error")
def test_transformers_may_use_column_names_and_return_frames_or_sparse_matrices():
    frame = pd.DataFrame(ROWS, columns=["x", "y"])
    named = make_column_transformer((StandardScaler(), ["y"])).set_output(transform="pandas")
    expected = named.fit_transform(frame)
    assert_allclose(ks.FunctionFeatures(named)(ROWS, dt=1), expected)
    splines = SplineTransformer(sparse_output=True).fit(ROWS)
    assert_allclose(ks.FunctionFeatures(splines)(ROWS, dt=1), splines.transform(ROWS).toarray())


def test_a_function_that_works_in_place_leaves_the_data_alone():
    x = ROWS.copy()
    assert_allclose(ks.FunctionFeatures(lambda x: np.sin(x, out=x))(x, dt=1), np.sin(ROWS))
    assert_array_equal(x, ROWS)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (StandardScaler().fit_transform, "other features alone"),
        (lambda x: x.cumsum(axis=0), "other features alone"),
        (lambda x: x.T, "must return numbers of shape"),
        (lambda x: None, "must return numbers of shape"),
        (PCA(), "not fitted|components_"),
        (PCA().fit(ROWS[:, :1]), "2 features.*1 features"),
        (PCA, "fitted transformer"),
        (ks.Delay(1), "fitted transformer"),
        ("sin", "must be a function"),
        (threading.Lock().acquire, "cannot be copied"),
    ],
)
def test_a_function_that_defines_no_space_is_refused(function, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        ks.FunctionFeatures(function)(ROWS, dt=1)


def test_a_projection_reads_a_flat_series_as_one_channel():
    assert ks.Projection([[2, -1]])(np.array([1.0, 3.0]), dt=1).tolist() == [[2, -1], [6, -3]]
