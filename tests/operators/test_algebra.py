"""The algebra is held to dense matrices."""

import tracemalloc

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import koopspace as ks
from tests.systems import (
    flow,
    gaussian,
    jordan_system,
    rotation,
    simple_system,
    spiral,
    step,
    unitary,
)

d = ks.SGOT()


@st.composite
def cases(draw):
    """Two operators in one space and in any representation, their matrices, and the gram."""
    rng, dim = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(1, 7))
    root = unitary(rng, dim) * rng.uniform(0.5, 2, dim)
    gram = draw(st.sampled_from([np.eye(dim), np.diag(np.diag(root @ root.T)), root @ root.T]))
    options, operators, matrices = {"dt": 0.1, "space": ks.CoordinateSpace(dim, gram)}, [], []
    for _ in range(2):
        right, left = gaussian(rng, (2, dim, draw(st.integers(1, dim))), draw(st.booleans()))
        matrix, kind = (
            right @ left.conj().T,
            draw(st.sampled_from(["factors", "matrix", "generator"])),
        )
        if kind == "factors":
            operators.append(ks.Operator.from_factors(right, left, **options))
        else:
            operators.append(getattr(ks.Operator, f"from_{kind}")(matrix, **options))
        matrices.append(scipy.linalg.expm(0.1 * matrix) if kind == "generator" else matrix)
    return *operators, *matrices, gram


def assert_is(operator, matrix, dt=0.1):
    assert_allclose(operator.to_matrix(), matrix, atol=1e-11 * max(1, np.abs(matrix).max()))
    assert operator.dt == pytest.approx(dt)


@given(cases(), st.complex_numbers(max_magnitude=5), st.integers(1, 5))
def test_arithmetic_matches_matrices(case, factor, steps):
    a, b, x, y, _ = case
    assert_is(a @ b, x @ y, dt=0.2)
    assert_is(a + b, x + y)
    assert_is(a - b, x - y)
    assert_is(factor * a, factor * x)
    assert_is(a * np.float64(2) / 4, x / 2)
    assert_is(a**steps, np.linalg.matrix_power(x, steps), dt=0.1 * steps)
    assert (a + b).rank == np.linalg.matrix_rank(x + y, rtol=1e-13)
    assert (a - a).rank == 0


@given(cases())
def test_adjoint_norms_and_trace_follow_the_inner_product(case):
    a, b, x, y, gram = case
    adjoint, root = np.linalg.solve(gram, x.conj().T @ gram), scipy.linalg.sqrtm(gram)
    assert_is(a.adjoint(), adjoint)
    assert_allclose(a.inner(b), np.trace(adjoint @ y), atol=1e-10)
    assert_allclose(a.norm(), np.linalg.norm(root @ x @ np.linalg.inv(root)))
    assert_allclose(a.operator_norm(), np.linalg.norm(root @ x @ np.linalg.inv(root), 2))
    assert_allclose(a.trace(), np.trace(x), atol=1e-11)


@given(cases())
def test_actions_match_matrices(case):
    a, _, x, *_ = case
    f = np.arange(1.0, 1 + 2 * len(x)).reshape(-1, 2)
    assert_allclose(a.apply(f), x @ f, atol=1e-10)
    assert_allclose(a.apply(f[:, 0].tolist()), x @ f[:, 0], atol=1e-10)
    assert_allclose(a.apply(a.space.vectors(f)).coefficients, x @ f, atol=1e-10)
    assert_allclose(a.propagate(f, 0.2), x @ x @ f, atol=1e-8)
    assert_allclose(a.as_linear_operator() @ f, x @ f, atol=1e-10)
    assert_allclose(a.as_linear_operator().H @ f, x.conj().T @ f, atol=1e-10)


@given(cases(), st.booleans(), st.booleans())
def test_a_change_of_basis_keeps_distances(case, real, diagonal):
    a, b, x, _, gram = case
    rng = np.random.default_rng(len(x))
    given = gaussian(rng, len(x), real) if diagonal else gaussian(rng, x.shape, real)
    basis = np.diag(given) if diagonal else given
    moved = a.change_basis(given)
    assert_is(moved, np.linalg.solve(basis, x @ basis))
    units = moved.space.vectors(np.eye(len(x)))
    assert_allclose(units.inner(units), basis.conj().T @ gram @ basis, atol=1e-12)
    assert d(moved, b.change_basis(given)) == pytest.approx(d(a, b), abs=1e-7)
    assert d(a.resample(1).change_basis(given), moved) < 1e-7


@given(cases(), cases())
def test_a_direct_sum_is_block_diagonal(first, second):
    total = first[0].direct_sum(second[0])
    assert_is(total, scipy.linalg.block_diag(first[2], second[2]))
    assert total.norm() == pytest.approx(np.hypot(first[0].norm(), second[0].norm()))


def test_feature_maps_stay_part_of_derived_spaces():
    a, b = (step([[0.5]], space=ks.Projection([scale]).space(1, dt=1)) for scale in (1, 2))
    for derive in (lambda x: x.direct_sum(x), lambda x: x.change_basis([[3]])):
        assert derive(a).space == derive(a).space != derive(b).space


def test_propagation_has_the_polynomial_terms_of_a_jordan_block():
    generator = -0.3 * np.eye(3) + np.eye(3, k=1)
    for operator in flow(generator), step(scipy.linalg.expm(generator)):
        result = operator.propagate([0, 0, 1], 2.5)
        assert result.dtype == float
        assert_allclose(result, np.exp(-0.75) * np.array([2.5**2 / 2, 2.5, 1]))


def test_resampling_keeps_the_generator(rng):
    operator, atoms = jordan_system(rng, 6, [(2,), (1,), (1, 1)])
    expected = sum(np.exp(0.07 * v) * scipy.linalg.expm(0.07 * n) @ p for v, p, n in atoms)
    assert_is(operator.resample(0.07), expected, dt=0.07)
    assert operator.resample(0.07).is_real
    assert d(operator.resample(0.07), operator) == 0


def test_the_adjoint_of_a_given_spectrum_matches_its_matrix(rng):
    operator = jordan_system(rng, 6, [(3,), (1,)], real=False)[0].resample(0.5)
    assert d(operator.adjoint(), step(operator.to_matrix().conj().T, 0.5)) < 1e-9


@pytest.fixture
def layered():
    """A slow pair at 1 Hz, a 2-block at 0 Hz, and a fast pair at 3 Hz."""
    blocks = [spiral(1, 0.1), np.array([[-1, 1], [0, -1]]), spiral(3, 2)]
    steps = [scipy.linalg.expm(0.1 * block) for block in blocks]
    return lambda *kept: scipy.linalg.block_diag(*(s * (i in kept) for i, s in enumerate(steps)))


@pytest.mark.parametrize(
    ("rank", "kept"), [(1, [0]), (2, [0]), (3, [0, 1]), (5, [0, 1, 2]), (9, [0, 1, 2])]
)
def test_truncation_splits_neither_a_pair_nor_a_block(layered, rank, kept):
    assert_is(step(layered(0, 1, 2), 0.1).truncate(rank), layered(*kept))


@pytest.mark.parametrize(
    ("band", "kept"), [((0, 0), [1]), ((1, 1), [0]), ((0.5, 3), [0, 2]), ((2,), [2])]
)
def test_a_band_includes_its_ends_and_both_signs(layered, band, kept):
    assert_is(step(layered(0, 1, 2), 0.1).band(*band), layered(*kept))


def test_a_product_that_cancels_has_no_atom(rng):
    basis = unitary(rng, 5)
    a, b = (ks.Operator.from_factors(basis[:, i], basis[:, 0] + basis[:, 2], dt=1) for i in (0, 1))
    assert len((a @ b).spectrum()) == 0


def test_the_kernel_algebra_matches_coordinates(rng):
    """Under the linear kernel, the expansion with coefficients c on points X is the vector Xᵀ c."""
    space, pairs = ks.KernelSpace(ks.LinearKernel()), []
    for _ in range(2):
        points, coefficients = rng.normal(size=(2, 9, 6)), rng.normal(size=(2, 9, 3)) / 5
        factors = map(space.vectors, coefficients, points)
        pairs.append(
            [ks.Operator.from_factors(*f, dt=1) for f in (factors, points.mT @ coefficients)]
        )
    for combine in [
        lambda a, b: a @ b,
        lambda a, b: a + b - 0.5 * a,
        lambda a, b: (a**2).adjoint(),
        lambda a, b: a.resample(0.3).truncate(2),
        lambda a, b: a.direct_sum(b),
    ]:
        results = [(combine(a, b), combine(b, a)) for a, b in zip(*pairs, strict=True)]
        for metric in d, ks.HilbertSchmidt(), ks.OperatorNorm(), ks.MartinDistance(horizon=4):
            assert metric(*results[0]) == pytest.approx(metric(*results[1]), abs=1e-7)
        assert results[0][0].rank == results[1][0].rank
        assert results[0][0].trace() == pytest.approx(results[1][0].trace())


@pytest.mark.parametrize("dim", [100_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_memory_is_proportional_to_the_factors(rng, dim):
    a, b = (simple_system(rng, dim, 8) for _ in range(2))
    tracemalloc.start()
    combined = ((a @ b).adjoint() + 0.5 * a**2).resample(0.1).truncate(8)
    distance = d(combined.change_basis(np.full(dim, 2.0)), b.change_basis(np.full(dim, 2.0)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert distance == pytest.approx(d(combined, b))
    assert peak < 30 * (2 * dim * 8 * 8)
    with pytest.raises(ks.SizeLimitError, match="10,000"):
        a.to_matrix()


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda a: a + step(rotation(1), 2), ks.InvalidValueError, r"dt differs \(1.0 and 2.0\)"),
        (lambda a: a.direct_sum(step([[1]], 2)), ks.InvalidValueError, "dt differs"),
        (lambda a: a @ a.change_basis([1, 2]), ks.SpaceMismatchError, "different spaces"),
        (lambda a: a + step([[1]]), ks.SpaceMismatchError, "different spaces"),
        (lambda a: a**0, ks.InvalidValueError, "exponent must be at least 1"),
        (lambda a: (2 * a) ** 5000, ks.InvalidValueError, "past floating point"),
        (lambda a: a / 0, ks.InvalidValueError, "divisor must not be zero"),
        (lambda a: np.nan * a, ks.InvalidValueError, "factor must be finite"),
        (lambda a: a.change_basis(np.ones((2, 2))), ks.InvalidValueError, "invertible"),
        (lambda a: a.change_basis([1, 0]), ks.InvalidValueError, "invertible"),
        (lambda a: a.band(5, 6), ks.EmptySpectrumError, "0.159"),
        (lambda a: a.band(0, np.ones(2)), ks.InvalidTypeError, "high must be a real number"),
        (lambda a: a.apply([1, 2, 3]), ks.InvalidValueError, "observables has 3 rows"),
        (lambda a: a**0.5, TypeError, "unsupported"),
        (lambda a: a + 1, TypeError, "unsupported"),
        (lambda a: np.ones(2) * a, TypeError, "unsupported"),
    ],
)
def test_misuse_is_refused(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(step(rotation(1)))


def test_rescaled_channels_are_still_matched_by_name(rng):
    matrix, scales, order = rng.normal(size=(3, 3)), np.array([1, -2, 3]), [2, 0, 1]
    a, b = (
        ks.Operator.from_matrix(
            matrix[np.ix_(i, i)], dt=1, space=ks.CoordinateSpace(3, names=np.array(list("xyz"))[i])
        ).change_basis(scales[i])
        for i in ([0, 1, 2], order)
    )
    assert d(a, b) < 1e-12


def test_features_in_another_basis_are_not_compared_across_orders_of_channels(rng):
    matrix, basis = rng.normal(size=(2, 4, 4))
    space = ks.Delay(2).space(2, dt=1)
    a, b = (
        ks.Operator.from_matrix(matrix, dt=1, space=space.with_names(names)).change_basis(basis)
        for names in (("x", "y"), ("y", "x"))
    )
    with pytest.raises(ks.SpaceMismatchError):
        d(a, b)


def test_a_step_taken_from_time_stamps_is_the_nominal_one():
    times = 6000 + 0.05 * np.arange(2)
    a, b = step([[0.5]], 0.05), step([[0.25]], times[1] - times[0])
    assert a.dt != b.dt
    assert_allclose((a - b).to_matrix(), [[0.25]])
