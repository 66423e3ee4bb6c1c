"""Deleting rows, permuting named columns and changing the container leave the modes in place."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import koopspace as ks
from tests.data.records import FIT, upper_modes

DT, NAMES = 0.02, ["d", "b", "c", "a"]
# Each takes times and named columns.
CONTAINERS = [
    lambda t, c: ks.Recording(np.column_stack(list(c.values())), times=t, channels=list(c)),
    lambda t, c: pd.DataFrame(c, t),
    lambda t, c: pd.DataFrame({"when": pd.to_datetime(t, unit="s"), **c}),
    lambda t, c: pl.DataFrame({**c, "time": t}),
    lambda t, c: pa.table({"t": t, **c}),
    lambda t, c: xr.DataArray(list(c.values()), {"sensor": list(c), "time": t}),
    lambda t, c: xr.Dataset({name: ("time", x) for name, x in c.items()}, {"time": t}),
]
seeds = st.integers(0, 2**32 - 1)


@st.composite
def records(draw):
    """Two separated tones in four channels, which ring down or are driven by noise."""
    is_driven = draw(st.booleans())
    system = ks.datasets.Oscillators(
        [draw(st.floats(0.4, 0.8)), draw(st.floats(1.2, 2.4))],
        decay_rates=[draw(st.floats(0.1, 0.3)) for _ in range(2)],
        diffusion=float(is_driven),
    )
    noise = draw(st.floats(0.01, 0.1))
    return system.sample(200 if is_driven else 20, dt=DT, noise=noise, rng=draw(seeds)) * [
        1,
        2,
        3,
        4,
    ]


def held(container, x, rows=slice(None), order=range(4)):
    return container(DT * np.arange(len(x))[rows], {NAMES[c]: x[rows, c] for c in order})


@given(records(), st.floats(0, 0.3), seeds, st.sampled_from(CONTAINERS))
def test_deleting_random_rows_moves_no_mode_beyond_its_error(x, share, seed, container):
    rows = np.random.default_rng(seed).random(len(x)) >= share
    found, errors = upper_modes(FIT.fit(held(container, x, rows)))
    expected, own_errors = upper_modes(FIT.fit(x, dt=DT))
    assert len(found) == len(expected) == 2
    # The two intervals of 95% overlap.
    moves, allowed = (found - expected).view(float), 2 * (errors + own_errors).view(float)
    assert (np.abs(moves) <= allowed).all()


@given(records(), st.permutations(range(4)), st.sampled_from(CONTAINERS))
def test_the_container_and_the_order_of_named_columns_change_nothing(x, order, container):
    found, expected = FIT.fit(held(container, x, order=order)), FIT.fit(held(CONTAINERS[0], x))
    assert found.names == tuple(NAMES[c] for c in order)
    assert_allclose(found.eigenvalues, expected.eigenvalues, rtol=0, atol=1e-6)
    assert_allclose(found.modes, expected.modes[:, order], rtol=0, atol=1e-6)
    assert ks.SGOT()(found.operator, expected.operator) < 1e-6
