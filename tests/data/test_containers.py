"""Frames, xarray objects and `Recording`s give what the bare array gives."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import koopspace as ks
from koopspace import learn
from tests.data.records import FIT, TIMES, assert_same_operator, assert_two_tones, two_tones

X = two_tones()
STAMPS = pd.date_range("2024-03-31 01:59:50", periods=len(X), freq="10ms", tz="Europe/Paris")
COLUMNS = {"v": X[:, 0], "u": X[:, 1]}
ARRAY = xr.DataArray(X, {"time": TIMES, "sensor": ["v", "u"]})
HELD = {
    "Recording": ks.Recording(X, 0.01, channels=["v", "u"]),
    "times": ks.Recording(X, times=STAMPS, channels=["v", "u"]),
    "datetimes": ks.Recording(X, times=list(STAMPS.to_pydatetime()), channels=["v", "u"]),
    "pandas": pd.DataFrame(COLUMNS, STAMPS),
    "pandas dates": pd.DataFrame({"when": STAMPS, **COLUMNS}),
    "pandas seconds": pd.DataFrame({**COLUMNS, "Time (s)": TIMES}),
    "pandas Arrow": pd.DataFrame({"when": STAMPS, **COLUMNS}).convert_dtypes(
        dtype_backend="pyarrow"
    ),
    "polars dates": pl.from_pandas(pd.DataFrame({"when": STAMPS, **COLUMNS})),
    "polars seconds": pl.DataFrame({"t": TIMES, **COLUMNS}),
    "polars named": ks.Recording(pl.DataFrame({"x": TIMES, **COLUMNS}), times="x"),
    "polars chosen": ks.Recording(
        pl.DataFrame({"u": X[:, 1], "note": "a", "v": X[:, 0], "t": TIMES}), channels=["v", "u"]
    ),
    "polars times": ks.Recording(pl.DataFrame(COLUMNS), times=pl.Series(TIMES)),
    "Arrow": pa.table({"elapsed": STAMPS - STAMPS[0], **COLUMNS}),
    "xarray": ARRAY,
    "xarray turned": ARRAY.T,
    "xarray dates": ARRAY.assign_coords(time=STAMPS.tz_convert(None)).rename(time="x").T,
    "xarray named": ks.Recording(ARRAY.rename(time="x").T, times="x"),
    "xarray units": ARRAY.assign_coords(time=("time", 10 * np.arange(len(X)), {"units": "ms"})),
    "Dataset": ARRAY.to_dataset("sensor"),
}


@pytest.mark.parametrize("held", HELD.values(), ids=HELD)
def test_every_container_gives_the_operator_and_forecast_of_the_bare_array(held):
    model, expected = FIT.fit(pickle.loads(pickle.dumps(held))), FIT.fit(X, dt=0.01)
    assert model.names == model.operator.space.names == ("v", "u")
    assert_same_operator(model.operator, expected.operator)
    assert_allclose(model.forecast(held, steps=2), expected.forecast(X, steps=2))
    plain = ks.ReducedRank(2, debias=False).fit(X, dt=0.01)
    assert_allclose(plain.forecast(held, steps=2), plain.forecast(X, steps=2))
    assert_allclose(plain.eigenfunctions(held), plain.eigenfunctions(X))


def test_a_collection_may_mix_containers():
    members, expected = list(HELD.values()), FIT(X, dt=0.01)
    transformed = learn.OperatorTransformer(FIT, n_jobs=1).fit_transform(members)
    for operator in [*ks.fit_many(FIT, members, n_jobs=1), *transformed]:
        assert_same_operator(operator, expected)
    assert ks.ReducedRank.from_data(members[::6]) == ks.ReducedRank.from_data([X] * 4, dt=0.01)
    floors = [ks.noise_floor(FIT, x, metric=ks.SGOT(), dt=0.01).value for x in (X, members[0])]
    assert floors[0] == pytest.approx(floors[1])


@pytest.mark.parametrize(
    "column", [pd.Series(X[:, 0], name="a"), pl.Series(X[:, 0]), pa.chunked_array([X[:, 0]])]
)
def test_a_lone_column_is_one_unnamed_channel(column):
    assert FIT(column, dt=0.01).space.names is None
    assert_same_operator(FIT(column, dt=0.01), FIT(X[:, 0], dt=0.01))


def test_the_further_axes_of_an_xarray_are_trials_or_a_field():
    both = np.array([X, two_tones(seed=1)])
    trials = xr.DataArray(both, dims=["trial", "time", "sensor"], coords={"time": TIMES})
    for held in trials, trials.transpose("sensor", "trial", "time"), trials.rename(trial="a"):
        assert_same_operator(FIT(held), FIT(both, dt=0.01))
    assert_same_operator(ks.fit_many(FIT, trials)[0], FIT(X, dt=0.01))
    assert_same_operator(learn.OperatorTransformer(FIT).fit_transform(trials)[0], FIT(X, dt=0.01))
    field = trials.rename(trial="y", sensor="x").transpose("y", "x", "time")
    assert_same_operator(FIT(field), FIT(np.hstack(both), dt=0.01))


def test_an_xarray_with_a_fifth_of_its_times_dropped_has_its_two_tones(rng):
    assert_two_tones(FIT.fit(ARRAY[rng.random(len(X)) > 0.2]))


def test_inputs_may_be_values_or_columns_and_follow_the_runs():
    force, x = np.column_stack([TIMES, np.sin(TIMES)]), X.copy()
    x[500], force[1200, 1] = np.nan, np.nan
    table = {"v": x[:, 0], "ramp": force[:, 0], "u": x[:, 1], "f": force[:, 1]}
    for recording in (
        ks.Recording(x, 0.01, inputs=force),
        ks.Recording(x, 0.01, inputs=pd.DataFrame(table)[["ramp", "f"]]),
        ks.Recording(pl.DataFrame(table), 0.01, inputs=["ramp", "f"]),
        ks.Recording(pd.DataFrame(table).to_xarray(), 0.01, inputs=["ramp", "f"]),
    ):
        assert (recording.channels, recording.input_count, recording.left_out) == (2, 2, 2)
        assert_array_equal(recording.trials[1].samples(), X[501:1200])
        assert_array_equal(recording.trials[1].cut(2, 9).inputs(1, 3), force[504:506])
    assert ks.Recording(X, 0.01).trials[0].inputs(5, 8).shape == (3, 0)


def test_trials_take_times_and_inputs_for_all_or_for_each():
    shared = ks.Recording(np.array([X, -X]), times=TIMES, inputs=X)
    own = ks.Recording([X, X[:50]], times=[TIMES, TIMES[:50] + 7], inputs=[TIMES, -TIMES[:50]])
    assert_array_equal(shared.trials[1].inputs(), X)
    assert_array_equal(own.trials[1].inputs()[:, 0], -TIMES[:50])
    assert shared.dt == own.dt == 0.01
    assert_same_operator(FIT([HELD["Recording"], HELD["pandas"][["u", "v"]]]), FIT([X, X], dt=0.01))


def test_single_precision_columns_are_as_precise_as_single_precision_arrays():
    time = np.arange(200) * 0.1
    single = np.cos(time[:, None] + [0, 1, 2, 3]).astype(np.float32)
    frame, estimator = pd.DataFrame(single, columns=list("abcd")), ks.ReducedRank(4)
    mixed = frame.astype({"a": float, "b": float})
    held = [
        single,
        frame.astype("Float32"),
        frame.astype("float32[pyarrow]"),
        mixed,
        mixed.astype({"c": "Float32", "d": "Float32"}),
        pl.from_pandas(mixed),
        pa.Table.from_pandas(mixed),
        mixed.to_xarray(),
    ]
    transformed = learn.OperatorTransformer(estimator, dt=0.1).fit_transform(held)
    for operator in [*(estimator(x, dt=0.1) for x in held), *transformed]:
        assert_allclose(np.sort(operator.spectrum().eigenvalues.imag), [-1, 1], atol=1e-6)


def test_a_transposed_array_gets_a_warning_that_suggests_transposing():
    x = ks.datasets.Oscillators([0.5, 1.2], decay_rates=[0.1, 0.2], channels=64)
    turned = x.sample(20, dt=0.01, noise=0.01).T
    with pytest.warns(ks.TransposedWarning, match=r"\(64, 2000\).*transpose"):
        ks.ReducedRank(4)(turned, dt=0.01)
    assert ks.ReducedRank(4)(ks.Recording(turned, 0.01)).rank == 4


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: FIT(ARRAY, dt=0.02), "dt=0.02 contradicts .* 0.01 s"),
        (lambda: FIT(HELD["Recording"], dt=0.02), "dt=0.02 contradicts .* 0.01 s"),
        (lambda: FIT(HELD["polars seconds"], dt=0.02), "dt=0.02 contradicts"),
        (lambda: FIT(pl.DataFrame({"time_ms": 1e3 * TIMES, **COLUMNS}), dt=0.01), "'time_ms'"),
        (lambda: FIT(pd.DataFrame({"time": range(2000), **COLUMNS}), dt=0.01), "'time' .* clock"),
        (lambda: FIT(pd.DataFrame(COLUMNS).reset_index(), dt=0.01), "'index' .* clock"),
        (lambda: FIT(pd.DataFrame({"t": TIMES, **COLUMNS}, STAMPS)), "'t' .* clock"),
        (lambda: FIT(pd.DataFrame({"a": STAMPS, "b": STAMPS, **COLUMNS})), "'a' .* clock"),
        (lambda: FIT(pd.DataFrame({"time": TIMES % 5, **COLUMNS}), dt=0.01), "'time' .* increase"),
        (lambda: FIT(pd.DataFrame({"T": TIMES**1.1, **COLUMNS}), dt=0.01), "'T' .* clock"),
        (
            lambda: FIT(pl.DataFrame({"n": np.arange(2000) * 11 // 10, **COLUMNS}), dt=1),
            "'n' .* clock",
        ),
        (lambda: FIT(pd.DataFrame({"note": "a", **COLUMNS}), dt=0.01), "'note' .* not numbers"),
        (lambda: FIT(pl.DataFrame({"note": "1", **COLUMNS}), dt=0.01), "'note' .* not numbers"),
        (lambda: FIT(pl.LazyFrame(COLUMNS), dt=0.01), "collect it"),
        (lambda: FIT(pl.DataFrame({"t": TIMES})), "empty"),
        (lambda: FIT(COLUMNS, dt=0.01), "array of numbers"),
        (lambda: ks.fit_many(FIT, HELD["Recording"]), "list of recordings"),
        (lambda: ks.fit_many(FIT, HELD["polars seconds"]), "list of recordings"),
        (
            lambda: ks.fit_many(lambda x, dt: 0, [ks.Recording(X, 1, inputs=X)]),
            "not see the inputs",
        ),
        (lambda: ks.Recording(X), "dt= is required"),
        (lambda: ks.Recording(HELD["Recording"]), "a Recording already"),
        (lambda: ks.Recording(X, times=TIMES[1:]), "times has 1999 entries for 2000"),
        (lambda: ks.Recording(X, times="t"), "times='t' names a column"),
        (lambda: ks.Recording(X, times=TIMES.astype(str)), "parse any text"),
        (lambda: ks.Recording(HELD["pandas"], times="t"), r"times names \(t\).* \(v, u\)"),
        (lambda: ks.Recording(HELD["pandas"], channels=["w"]), r"channels names \(w\)"),
        (lambda: ks.Recording(HELD["pandas"], inputs="w"), r"inputs names \(w\)"),
        (lambda: ks.Recording(ARRAY, times="t"), r"no axis .* \(time, sensor\)"),
        (lambda: ks.Recording(X, 1, channels=["a"]), "channels has 1 entries for 2"),
        (lambda: ks.Recording(X, 1, channels=["a", "a"]), "'a' twice"),
        (lambda: ks.Recording(X, 1, inputs=X.T), "inputs has 2 entries for 2000"),
        (lambda: ks.Recording(X, 1, inputs=1j * X), "inputs must be real"),
        (lambda: ks.Recording([X, X], 1, inputs=[X, X, X]), "3 entries for 2 trials"),
        (lambda: ks.Recording([X, X], 1, inputs=[X, TIMES]), "1 inputs and .* has 2"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(build, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        build()


@pytest.mark.parametrize("first", [TIMES, 5 + TIMES.astype(np.float32), np.arange(len(X))])
def test_a_clock_in_the_first_column_of_an_array_is_named(first):
    table = np.column_stack([first, X])
    with pytest.warns(ks.errors.KoopspaceWarning, match="first column of trajectory counts time"):
        FIT(table, dt=0.01)
    FIT(ks.Recording(table, dt=0.01))


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas])
def test_the_empty_rows_of_a_spreadsheet_are_passed_over(convert):
    frame = pd.DataFrame({"time": TIMES, **COLUMNS}).reindex(range(len(X) + 3))
    assert_same_operator(FIT(convert(frame)), FIT(X, dt=0.01))


def test_a_word_among_numbers_is_pointed_out():
    frame = pd.DataFrame(COLUMNS).astype(str)
    frame.loc[1234, "v"] = "#DIV/0!"
    with pytest.raises(TypeError, match=r"column 'v' .* such as '#DIV/0!' in row 1234"):
        FIT(frame, dt=0.01)
