import numpy as np
import pytest
from scipy.spatial.distance import cdist

from koopspace.costs import _gaps


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 5), (5, 1), (7, 40)])
def test_a_table_of_gaps_is_the_same_with_and_without_numba(rng, monkeypatch, rows, columns):
    down, across = rng.random((2, rows, 1, 16)), rng.random((1, 1, columns, 16))
    results = []
    for is_loaded in (lambda: False), (lambda: True):
        monkeypatch.setattr(_gaps, "numba_is_loaded", is_loaded)
        results += [_gaps.squared_gaps(down, across), _gaps.squared_gaps(across, down)]
    expected = cdist(down.reshape(-1, 16), across[0, 0], "sqeuclidean").reshape(2, rows, columns)
    np.testing.assert_allclose(results[0], expected, rtol=1e-14)
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0])
