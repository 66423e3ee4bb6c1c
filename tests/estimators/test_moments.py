import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from koopspace.estimators import Moments


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("unit", [1, 1 + 2j])
@pytest.mark.parametrize("lag", [0, 2])
def test_pooled_windows_have_the_covariance_of_the_dense_table(rng, center, unit, lag):
    series = unit * (rng.normal(size=(2000, 2)).cumsum(axis=0) + 1e6 * center)
    table = sliding_window_view(series, (7, 2)).reshape(-1, 14)
    moved, leading = table - center * table.mean(axis=0), 14 - 2 * lag
    total = Moments.of_windows(series[:1506], 7, center=center, lag=lag) + Moments.of(
        table[1500:], center=center, leading=leading
    )
    assert total.count == len(table)
    assert_allclose(total.mean, center * table.mean(axis=0))
    assert_allclose(total.covariance, moved[:, :leading].conj().T @ moved / len(table), rtol=1e-9)
