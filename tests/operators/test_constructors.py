import attrs
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator

import koopspace as ks
from tests.systems import flow, gaussian, jordan_system, rotation, step, unitary

d = ks.SGOT()
Operator = ks.Operator


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("gram", [None, [1, 2, 3, 4], np.eye(4) + 0.3])
def test_every_constructor_gives_the_same_operator(rng, real, gram):
    generator = gaussian(rng, (4, 4), real) - np.eye(4)
    matrix, options = (
        scipy.linalg.expm(0.2 * generator),
        {"dt": 0.2, "space": ks.CoordinateSpace(4, gram)},
    )
    values, left, right = scipy.linalg.eig(matrix, left=True)
    mixing = rng.normal(size=(4, 4))
    reference = Operator.from_matrix(matrix, **options)
    for operator in [
        reference,
        Operator.from_state_matrix(matrix.T, **options),
        Operator.from_generator(generator, **options),
        Operator.from_ode(generator.T, **options),
        Operator.from_factors(matrix @ mixing, np.linalg.inv(mixing).T, **options),
        Operator.from_multipliers(
            values, right=right * (2 + 1j), left=left * [1, 1j, 3, -1], **options
        ),
        Operator.from_spectrum(reference.spectrum(), **options),
        Operator.from_sparse(scipy.sparse.csr_array(matrix), rank=4, **options),
    ]:
        assert_allclose(operator.to_matrix(), matrix, atol=1e-11)
        assert d(operator, reference) < 1e-10
        assert (operator.is_real, operator.rank, operator.dt) == (real, 4, 0.2)


@pytest.mark.parametrize("real", [True, False])
def test_low_rank_factors_have_the_spectrum_of_their_product(rng, real):
    dense, _ = jordan_system(rng, 12, [(2, 1), (1,), (1, 1)], real=real)
    right, values, left = np.linalg.svd(dense.to_matrix())
    factored = Operator.from_factors(right[:, :7] * values[:7], left[:7].conj().T, dt=0.5)
    assert [atom.jordan_blocks for atom in factored.spectrum().atoms] == [(2, 1), (1,), (1, 1)]
    assert d(factored, dense) < 1e-9
    assert_allclose(
        Operator.from_spectrum(factored.spectrum(), dt=0.5).to_matrix(),
        dense.to_matrix(),
        atol=1e-10,
    )


def test_the_spectrum_rebuilds_the_matrix():
    matrix = [[0.8, -0.5], [0.2, 0.8]]
    rebuilt = Operator.from_spectrum(step(matrix).spectrum(), dt=1).to_matrix()
    assert rebuilt.dtype == float
    assert_allclose(rebuilt, matrix, atol=1e-12, rtol=0)


def test_a_generator_neither_aliases_nor_underflows():
    operator = flow(scipy.linalg.block_diag([[0, 100], [-100, 0]], -1e4, 0))
    for same in operator, operator.resample(3), operator.adjoint(), operator.truncate(4):
        assert_allclose(np.sort_complex(same.spectrum().eigenvalues), [-1e4, -100j, 0, 100j])


@pytest.mark.parametrize("value", [-0.2, complex(-0.2, 0.0), complex(-0.2, -0.0), -0.2 - 1e-17j])
def test_a_negative_multiplier_has_frequency_plus_nyquist(value):
    given = Operator.from_multipliers([value], right=[[1]], left=[[1]], dt=1)
    for operator in step([[value]]), given, given.adjoint(), step([[value]]).truncate(1).adjoint():
        (eigenvalue,) = operator.spectrum().eigenvalues
        assert (eigenvalue.real, eigenvalue.imag) == (pytest.approx(np.log(0.2)), np.pi)
    assert given.is_real


def test_zero_multipliers_carry_no_atom():
    given = Operator.from_multipliers([0, 0.9], right=np.eye(2), left=np.eye(2), dt=1)
    for operator in given, step(np.diag([0, 0.9])):
        assert operator.spectrum().eigenvalues == pytest.approx([np.log(0.9)])


def test_a_nilpotent_map_in_factors_has_no_atom(rng):
    basis = unitary(rng, 6)
    assert len(Operator.from_factors(basis[:, 0], basis[:, 1], dt=1).spectrum()) == 0


def test_data_as_users_hold_it_gives_the_same_operator():
    matrix = np.array([[2.0, -1.0], [1.0, 3.0]])
    locked = matrix.copy()
    locked.flags.writeable = False
    forms = [matrix.tolist(), matrix.astype(int), matrix.astype(np.float32), matrix + 0j, locked]
    forms += [
        pd.DataFrame(matrix),
        np.asfortranarray(matrix),
        np.kron(matrix, np.ones((2, 2)))[::2, ::2],
    ]
    assert [d(step(form, np.float32(0.5)), step(matrix, 0.5)) for form in forms] == [0] * len(forms)


def test_an_operator_is_immutable_and_owns_its_data():
    matrix = np.diag([0.5, 0.9])
    operator = step(matrix)
    matrix[0, 0] = operator.to_matrix()[1, 1] = 0.1
    assert_allclose(operator.to_matrix(), np.diag([0.5, 0.9]))
    assert operator.spectrum() is operator.spectrum()
    with pytest.raises(AttributeError):
        operator.dt = 2
    with pytest.raises(ValueError, match="read-only"):
        operator.spectrum().eigenvalues[0] = 0


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: step([[1, np.nan], [0, 1]]), r"matrix must be finite, got nan at index \[0, 1\]"),
        (lambda: step(np.ones((2, 3))), r"matrix must be square.*\(2, 3\)"),
        (lambda: step([[1, 2], [3]]), "matrix must be a rectangular array"),
        (lambda: step([["a"]]), "matrix must be a rectangular array"),
        (lambda: step(scipy.sparse.eye_array(3)), "from_sparse"),
        (lambda: step([[1]], 0), "dt must be positive"),
        (lambda: step([[1]], np.inf), "dt must be finite"),
        (lambda: step([[1]], np.timedelta64(10, "ns")), "dt must be a number of seconds"),
        (lambda: step([[1]], True), "dt must be a real number"),
        (lambda: step([[1]], space=ks.CoordinateSpace(2)), "1 × 1 matrix"),
        (lambda: step([[1]], space=1), "space must be"),
        (lambda: flow([[1000]]), "past floating point"),
        (lambda: step([[1]]).spectrum(tolerance=-1), "tolerance"),
        (
            lambda: Operator.from_factors(
                np.ones(2), np.ones(2), dt=1, space=ks.KernelSpace(ks.LinearKernel())
            ),
            "right needs its points",
        ),
        (
            lambda: Operator.from_multipliers(
                [0.5, 0.9], right=[[1, 1], [0, 1]], left=np.eye(2), dt=1
            ),
            "no operator has them both",
        ),
        (lambda: Operator.from_sparse(np.ones((2, 2, 2)), rank=1, dt=1), "sparse matrix"),
        (lambda: Operator.from_sparse(scipy.sparse.csr_array((300, 300)), rank=1, dt=1), "is zero"),
        (lambda: Operator.from_sparse("T", rank=1, dt=1), "sparse matrix"),
        (
            lambda: Operator.from_sparse(LinearOperator((9, 9), matvec=np.copy), rank=1, dt=1),
            "rmatvec",
        ),
        (lambda: Operator.from_sparse(scipy.sparse.eye_array(9) * np.nan, rank=1, dt=1), "finite"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        build()


@pytest.mark.parametrize(("rank", "kept"), [(1, 1), (2, 3), (4, 5)])
@pytest.mark.parametrize("kind", ["array", "linear operator", "complex"])
@pytest.mark.parametrize("dim", [20, 250], ids=["dense", "ARPACK"])
def test_sparse_input_keeps_pairs_and_jordan_blocks_whole(dim, kind, rank, kept):
    leading = [[[0.99]], 0.9 * rotation(0.5), [[0.8, 0.3], [0, 0.8]]]
    core = scipy.linalg.block_diag(*leading, np.diag(0.4 * 0.9 ** np.arange(dim - 5)))
    shear = np.eye(dim) + (0.3j if kind == "complex" else 0.3) * np.eye(dim, k=1)
    inverse = np.linalg.inv(shear)
    matrix = shear @ core @ inverse
    given = scipy.sparse.csr_array(matrix)
    if kind == "linear operator":
        given = LinearOperator(matrix.shape, matvec=matrix.dot, rmatvec=matrix.T.dot)
    operator = Operator.from_sparse(given, rank=rank, dt=1)
    assert (operator.rank, operator.is_real) == (kept, kind != "complex")
    expected = Operator.from_factors((shear @ core)[:, :kept], inverse[:kept].conj().T, dt=1)
    assert d(operator, expected) < 1e-6


def test_a_large_sparse_matrix_stays_sparse():
    diagonal = np.concatenate([[1, 0.95, 0.9], np.linspace(0, 0.5, 20_000) ** 8])
    diagonal[3:10] = np.linspace(0.8, 0.3, 7)
    operator = Operator.from_sparse(scipy.sparse.diags_array(diagonal), rank=3, dt=1)
    assert_allclose(operator.spectrum().eigenvalues, np.log([1, 0.95, 0.9]), atol=1e-12)


def skewed_duals(rng):
    right = rng.normal(size=(5, 2)) * np.geomspace(1, 1e4, 5)[:, None]
    return right, np.linalg.pinv(right).T


@pytest.mark.parametrize("gram", [None, [1, 2, 3, 4, 5]])
def test_biorthogonal_factors_give_their_product_and_the_spectrum_of_the_core(rng, gram):
    (right, left), core = skewed_duals(rng), np.array([[0.9, 1], [0, 0.5]])
    space = ks.CoordinateSpace(5, gram)
    operator = ks.Operator.from_biorthogonal(right, core, left, dt=2, space=space)
    assert operator.is_biorthogonal
    assert operator.to_matrix() == pytest.approx(right @ core @ left.T)
    assert operator.spectrum().eigenvalues == pytest.approx(np.log([0.9, 0.5]) / 2, abs=1e-14)


def test_a_biorthogonal_generator_does_not_alias(rng):
    (right, left), core = skewed_duals(rng), [[0, 50], [-50, 0]]
    operator = ks.Operator.from_biorthogonal(right, core, left, dt=1, is_generator=True)
    assert operator.spectrum().eigenvalues == pytest.approx([50j, -50j])
    assert operator.trace() == pytest.approx(2 * np.cos(50))


def test_the_precision_of_a_core_decides_which_eigenvalues_are_equal():
    def atoms(core, **options):
        basis = np.eye(2)
        return len(ks.Operator.from_biorthogonal(basis, core, basis, dt=1, **options).spectrum())

    core = np.diag([0.5, 0.5 + 6e-8])
    assert (atoms(core), atoms(core, precision=1e-7), atoms(core.astype("f4"))) == (2, 1, 1)


@pytest.mark.parametrize(
    ("right", "core", "left", "message"),
    [
        ([[1], [1]], [[1]], [[1], [1]], r"entry \(0, 0\) of leftᴴ right is 2 and not 1"),
        ([[1e9], [0]], [[1]], [[0], [1e9]], "must be biorthogonal"),
        (np.eye(2), [[1]], np.eye(2), "core has shape"),
    ],
)
def test_other_factors_are_not_taken_for_biorthogonal(right, core, left, message):
    with pytest.raises(ks.InvalidValueError, match=message):
        ks.Operator.from_biorthogonal(right, core, left, dt=1)


@pytest.mark.parametrize("name", ["is_biorthogonal", "generator_core", "given_spectrum"])
def test_what_an_operator_knows_of_its_factors_cannot_be_set_by_hand(name):
    known = ks.Operator.from_ode([[-1.0]], dt=1).truncate(1)
    ordinary = ks.Operator.from_factors([2.0], [0.25], dt=1).factors
    with pytest.raises(TypeError, match=name):
        ks.Operator(factors=ordinary, dt=1, **{name: getattr(known, name)})
    with pytest.raises(AttributeError):
        setattr(known, name, None)
    replaced = attrs.evolve(known, factors=ordinary)
    assert replaced.spectrum().eigenvalues == pytest.approx([np.log(0.5)])
