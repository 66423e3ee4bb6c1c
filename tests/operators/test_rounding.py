"""Rounding errors, from an eigensolver or from cancellation, must never become atoms."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose

import koopspace as ks
from tests.spectra.matrices import birth_death, in_random_basis, jordan
from tests.systems import rotation, step, unitary

d = ks.SGOT()


def through_eig(matrix):
    values, left, right = scipy.linalg.eig(matrix, left=True)
    return ks.Operator.from_multipliers(values, right=right, left=left, dt=1)


@pytest.mark.parametrize(("dtype", "condition"), [(np.float32, 10), (np.float32, 30), (float, 1e3)])
@pytest.mark.parametrize(
    "core",
    [
        np.diag([0.9, 0.5] + [0] * 18),
        np.diag([0.9, 0.9, 0.9, 0.3]),
        np.diag([-0.5, -0.5, 0.9, 0.3]),
        np.kron(np.eye(2), 0.9 * rotation(1)),
    ],
    ids=["zeros", "triple", "negative", "pairs"],
)
def test_an_eigensolvers_scatter_makes_no_atom(rng, core, dtype, condition):
    for _ in range(10):
        matrix = in_random_basis(rng, core, condition=condition)
        operator = through_eig(matrix.astype(dtype))
        assert sorted(operator.spectrum().multiplicities) == sorted(
            step(core).spectrum().multiplicities
        )
        assert d(operator, step(matrix)) < 100 * np.finfo(dtype).eps * condition**2


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("size", [2, 3, 4, 8])
def test_the_eigenvectors_of_a_jordan_block_are_refused(rng, size, dtype):
    for basis in (unitary(rng, size) for _ in range(10)):
        with pytest.raises(ks.InvalidValueError, match="defective"):
            through_eig((basis @ jordan(0.8, size) @ basis.T).astype(dtype))


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, float])
def test_what_cancels_leaves_no_atom(rng, dense, dtype):
    def build(matrix):
        matrix = matrix.astype(dtype)
        return (
            step(matrix) if dense else ks.Operator.from_factors(matrix, np.eye(len(matrix)), dt=1)
        )

    p, r = (build(np.outer(v, v)) for v in rotation(0.3))
    basis = unitary(rng, 3)
    shift = build(basis @ np.eye(3, k=1) @ basis.T)
    assert [len(a.spectrum()) for a in (p @ r, shift**3, shift**4)] == [0, 0, 0]
    assert_allclose((p + 1e-3 * r - p).spectrum().eigenvalues, [np.log(1e-3)], rtol=1e-4)


def test_high_powers_of_a_non_normal_operator_keep_their_atoms(rng):
    basis = unitary(rng, 3) * [1, 30, 1e3] @ unitary(rng, 3)
    operator = step(basis @ np.diag([1, 0.9999, 0.999]) @ np.linalg.inv(basis))
    assert_allclose((operator**1000).spectrum().decay_rates, -np.log([1, 0.9999, 0.999]), atol=1e-7)


@pytest.mark.parametrize("rate", [1e3, 1e5, 1e6])
def test_a_product_of_factors_in_uneven_units_keeps_its_pair(rate):
    matrix = scipy.linalg.expm(np.array([[0, 1], [-(rate**2), -0.1 * rate]]) / rate)
    operator = ks.Operator.from_factors(matrix, np.eye(2), dt=1)
    assert d(operator @ operator, step(matrix @ matrix, 2)) < 1e-6


def test_the_scale_of_each_factor_does_not_matter(rng):
    right, left = rng.normal(size=(2, 6, 3))
    a, b = (ks.Operator.from_factors(s * right, left / s, dt=1) for s in (1, 1e200))
    assert d(a, b) < 1e-12


def test_a_negative_multiplier_keeps_its_sign_through_a_direct_sum():
    a = step(np.diag([-0.5, 0.9])).truncate(2)
    assert_allclose(a.direct_sum(a).adjoint().spectrum().frequencies, [0, 0.5], atol=1e-12)


@pytest.mark.parametrize("rank", [1, 6])
def test_arpack_finds_every_copy_of_a_repeated_multiplier(rank):
    matrix = scipy.sparse.diags_array([1.0] * 6 + list(np.linspace(0.9, 0, 300)))
    (atom,) = ks.Operator.from_sparse(matrix, rank=rank, dt=1).spectrum().atoms
    assert_allclose(atom.projector.to_matrix(), np.diag(matrix.diagonal() == 1), atol=1e-10)


@pytest.mark.parametrize("rank", [2, 4])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_arpack_finds_all_that_a_matrix_of_low_rank_has_at_any_scale(rank, scale):
    matrix = scale * scipy.sparse.diags_array([0.9, 0.5] + [0.0] * 300)
    found = ks.Operator.from_sparse(matrix, rank=rank, dt=1).spectrum().eigenvalues
    assert_allclose(np.exp(found) / scale, [0.9, 0.5])


def test_arpack_converges_on_a_tiny_matrix():
    matrix = 1e-30 * scipy.sparse.diags_array(np.linspace(1, 0, 301))
    found = ks.Operator.from_sparse(matrix, rank=2, dt=1).spectrum().eigenvalues
    assert_allclose(1e30 * np.exp(found), [1, 299 / 300])


def test_arpack_is_not_trusted_on_an_ill_conditioned_chain():
    with pytest.raises(ks.InvalidValueError, match=r"ill-conditioned|ARPACK"):
        ks.Operator.from_sparse(scipy.sparse.csr_array(birth_death(220)), rank=2, dt=1)


@pytest.mark.parametrize("scale", [1e-170, 1e160])
def test_a_sum_keeps_its_terms_where_their_squares_leave_floating_point(scale, rng):
    a, b = (ks.Operator.from_factors(*rng.normal(size=(2, 5, 2)), dt=1) for _ in range(2))
    total = scale * a + scale * b
    assert_allclose(total.to_matrix() / scale, a.to_matrix() + b.to_matrix(), atol=1e-12)
