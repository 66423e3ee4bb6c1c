import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import koopspace as ks
from tests.estimators.reference import driven

FIT = ks.ReducedRank(3, features=ks.Delay(0.03))
X = np.round(100 * driven(np.random.default_rng(0), 80, 2))
STAMPS = pd.date_range("2024-03-31 01:59:59.7", periods=80, freq="10ms", tz="Europe/Paris")


def with_entry(value):
    changed = X.copy()
    changed[17, 1] = value
    return changed


@pytest.mark.parametrize(
    "held",
    [
        X.tolist(),
        list(map(tuple, X)),
        X.astype(np.int16),
        X.astype(np.float32),
        X.astype(complex),
        X.astype(object),
        X.astype(">f8"),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=0)[::2],
        np.broadcast_to(X, X.shape),
        np.ma.masked_invalid(X),
        [X],
        X[None],
        [X, X[:2]],
        pd.DataFrame(X),
        pd.DataFrame(X).astype("Int64"),
        pd.DataFrame(X, index=STAMPS),
    ],
)
def test_every_container_gives_the_same_operator_and_is_left_alone(held):
    before, operator = copy.deepcopy(held), FIT(held, dt=0.01)
    assert operator.is_real
    assert_allclose(operator.to_matrix(), FIT(X, dt=0.01).to_matrix(), atol=1e-12)
    assert_equal(*([np.asarray(part) for part in np.asarray(x, object)] for x in (held, before)))


def test_trials_of_one_channel_may_be_flat():
    a, b = X[:50, 0], X[:, 1]
    expected = FIT([a[:, None], b[:, None]], dt=0.01).to_matrix()
    for held in ([a, b], [a.tolist(), b.tolist()], np.array([a, b], object), (pd.Series(a), b)):
        assert_array_equal(FIT(held, dt=0.01).to_matrix(), expected)


@pytest.mark.parametrize(
    "index",
    [
        STAMPS,
        STAMPS.tz_localize(None)
        .as_unit("ms")[:1]
        .append(pd.date_range("2024-03-31 01:59:59.71", periods=79, freq="10ms", unit="ms")),
        STAMPS - STAMPS[0],
        pd.period_range("2024", periods=80, freq="10ms"),
        5 + 0.01 * np.arange(80),
    ],
)
def test_dt_is_read_from_a_time_index(index):
    operator = FIT(pd.DataFrame(X, index=index))
    assert operator.dt == 0.01
    assert operator.space == FIT(X, dt=0.01).space


@pytest.mark.parametrize("rate", [44.1, 60, 128, 300, 1 / 0.007])
@pytest.mark.parametrize("decimals", [3, 6, 9])
@pytest.mark.parametrize("start", [0, 1.7e9])
def test_rounded_stamps_give_the_exact_rate(rate, decimals, start):
    x = np.tile(X, (10, 1))
    seconds = np.round(start + np.arange(len(x)) / rate, decimals)
    for index in (seconds, pd.to_datetime(seconds, unit="s")):
        frame = pd.DataFrame(x, index=index)
        assert FIT(frame).dt == pytest.approx(1 / rate, rel=1e-15)
        assert FIT([frame.iloc[:50], frame.iloc[60:]]).space == FIT(frame).space
        assert FIT(frame, dt=1 / rate).dt == 1 / rate


def test_an_index_of_dates_is_a_time_index():
    frame = pd.DataFrame(X, index=pd.date_range("2024", periods=80).date)
    assert ks.ReducedRank(2)(frame).dt == 86400
    holed, pieces = frame.drop(frame.index[9]), [X[:9], X[10:]]
    assert_array_equal(*(ks.ReducedRank(2)(x, dt=86400).to_matrix() for x in (holed, pieces)))


@pytest.mark.parametrize(
    ("held", "dt", "message"),
    [
        (pd.DataFrame(X, index=STAMPS), 0.02, "dt=0.02 contradicts .* 0.01 s"),
        (pd.DataFrame(X, index=STAMPS[::-1]), None, "does not increase"),
        (pd.concat({"a": pd.DataFrame(X), "b": pd.DataFrame(X)}), 0.01, "MultiIndex"),
        ([pd.DataFrame(X, index=STAMPS), pd.DataFrame(X, index=STAMPS)[::2]], None, "one rate"),
        (pd.DataFrame(X), None, "dt= is required"),
        (X, None, "dt= is required"),
        (X, 0, "dt must be positive"),
        ([X, with_entry(np.inf)], 0.01, r"trajectory\[1\] must be finite, got inf at sample 17"),
        ([], 0.01, "empty"),
        (np.empty((0, 3)), 0.01, "empty"),
        (np.full((50, 2), 0.1), 0.01, "constant"),
        (np.append(np.full(50, 0.1), 2), 0.01, "constant"),
        (X[:3], 0.01, "too short.* window of 3 samples"),
        (X.T, 0.01, "transpose"),
        (list(X), 0.01, "samples or trials"),
        (X.T.tolist(), 0.01, "samples or trials"),
        ([1, 2, None, 4, 5, 6, 7], 0.01, "too short.* between gaps"),
        ([*X.tolist(), [1.0]], 0.01, "samples or trials"),
        ([X, X[:, :1]], 0.01, "1 channels and .* has 2"),
        (X[None, None], 0.01, "must have shape"),
        ("x.csv", 0.01, "array of numbers"),
        (None, 0.01, "array of numbers"),
    ],
)
def test_bad_data_gets_an_error_that_names_the_cause(held, dt, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        FIT(held, dt=dt)


@pytest.mark.parametrize(
    "held",
    [
        with_entry(np.nan),
        np.ma.masked_invalid(with_entry(np.nan)),
        pd.DataFrame(with_entry(np.nan)).astype("Int64"),
        pd.DataFrame(with_entry(np.nan)).dropna(),
        pd.DataFrame(X, index=STAMPS).drop(STAMPS[17]),
        pd.DataFrame(X, index=STAMPS).drop(STAMPS[17]).reset_index(),
    ],
)
def test_a_gap_is_the_end_of_one_trial_and_the_start_of_another(held):
    assert_array_equal(FIT(held, dt=0.01).to_matrix(), FIT([X[:17], X[18:]], dt=0.01).to_matrix())


def test_named_channels_in_another_order_are_aligned():
    frame = pd.DataFrame(X, columns=["u", "v"])
    swapped = frame[["v", "u"]]
    assert_array_equal(*(x.to_matrix() for x in ks.fit_many(FIT, [frame, swapped], dt=0.01)))
    numbered = [pd.DataFrame(X), pd.DataFrame(X)[[1, 0]]]
    assert_array_equal(FIT(numbered, dt=0.01).to_matrix(), FIT([X, X], dt=0.01).to_matrix())
    for model, history in (
        (FIT.fit(frame, dt=0.01), swapped),
        (
            ks.ReducedRank(2).fit(frame, dt=0.01),
            swapped.iloc[-1],
        ),
    ):
        assert_allclose(model.forecast(history, steps=3), model.forecast(X, steps=3)[:, ::-1])
    assert_allclose(ks.Standardize.from_data([frame, swapped]).scale, X.std(axis=0))


def test_single_states_may_be_any_rows_of_a_frame():
    model, rows = ks.ReducedRank(2).fit(X, dt=1), [7, 2, 40]
    assert_allclose(model.eigenfunctions(pd.DataFrame(X).iloc[rows]), model.eigenfunctions(X)[rows])


def test_a_lag_as_long_as_the_series_is_named():
    with pytest.raises(ks.InvalidValueError, match="a lag of 80"):
        ks.ReducedRank(1, lag=80)(X, dt=1)


def test_a_rank_that_a_transposed_array_cannot_reach_suggests_transposing(rng):
    with pytest.raises(ks.InvalidValueError, match=r"\(6, 100\).*rank=6.*transpose"):
        ks.ReducedRank(6)(rng.normal(size=(6, 100)), dt=1)


@pytest.mark.parametrize(
    "options",
    [
        {"rank": 0},
        {"rank": 2.5},
        {"rank": "best"},
        {"ridge": -1},
        {"lag": 0},
        {"features": np.sin},
        {"kernel": "rbf"},
        {"center": 1},
        {"debias": None},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ks.KoopspaceError, match=f"^{next(iter(options))} must"):
        ks.ReducedRank(**{"rank": 2, **options})


def test_a_feature_map_that_drops_rows_is_named():
    class Thinned(ks.FeatureMap):
        def __call__(self, trajectory, /, *, dt):
            return trajectory[::2]

    with pytest.raises(ks.InvalidValueError, match=r"Thinned.* into \(40, 2\)"):
        ks.ReducedRank(1, features=Thinned())(X, dt=1)


def test_an_estimator_is_a_value():
    assert pickle.loads(pickle.dumps(FIT)) == copy.deepcopy(FIT) == eval(repr(FIT), vars(ks))
    assert ks.ReducedRank(2) != ks.PrincipalComponents(2)


def test_a_small_fit_loads_no_heavy_library():
    code = (
        "import sys, koopspace as ks; ks.ReducedRank(1).fit([8, 4, 2, 1], dt=1);"
        "assert not {'pandas', 'narwhals', 'xarray', 'numba', 'joblib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("features", [ks.Delay(0.03), ks.Delay(0.03) >> ks.Polynomial(2)])
def test_a_step_taken_from_two_stamps_gives_the_same_space(features):
    estimator = ks.ReducedRank(2, features=features)
    assert estimator(X, dt=1000.01 - 1000).space == estimator(X, dt=0.01).space


def test_a_frame_is_as_precise_as_its_least_precise_column():
    time = np.arange(200) * 0.1
    frame = pd.DataFrame({"a": np.cos(time), "b": np.sin(time), "c": np.cos(time + 1)})
    mixed = frame.astype({"c": np.float32})
    assert len(ks.ReducedRank(3)(mixed, dt=0.1).spectrum()) == 2
