import numpy as np
import pytest

from koopspace._linalg import PivotedCholesky, least_norm_weights, real_basis


def test_pivoted_cholesky_is_the_nystroem_approximation_on_its_pivots(rng):
    vectors = rng.normal(size=(12, 5))
    gram = vectors @ vectors.T
    cholesky = PivotedCholesky(gram.diagonal(), lambda rows, columns: gram[rows][:, columns], 8)
    cholesky.extend(np.array([3]), floor=0)
    cholesky.extend(np.array([7, 1]), floor=0)
    pivots, factor = cholesky.pivots, cholesky.factor
    expected = gram[:, pivots] @ np.linalg.solve(gram[np.ix_(pivots, pivots)], gram[pivots])
    assert factor.T @ factor == pytest.approx(expected)
    assert cholesky.residuals == pytest.approx((gram - expected).diagonal())
    assert np.tril(factor[:, pivots], -1) == pytest.approx(0, abs=1e-12)
    assert len(cholesky.extend(np.array([0, 2, 4, 5]), floor=1e-9)) == 2  # the rank is 5


def test_a_real_basis_exists_just_for_spans_that_are_closed_under_conjugation(rng):
    column = rng.normal(size=(6, 1)) + 1j * rng.normal(size=(6, 1))
    basis, misfit = real_basis(np.hstack([column, 2j * column.conj()]))
    assert basis @ basis.T @ column == pytest.approx(column)
    assert misfit < 1e-14 < 0.1 < real_basis(column)[1]


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_least_norm_weights_find_the_nearest_point_of_a_triangle(scale):
    corners = scale * np.array([[1.0, 1, 5], [-1, 3, 0]])
    assert least_norm_weights(corners) == pytest.approx([0.75, 0.25, 0])
