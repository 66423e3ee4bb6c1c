"""Spectra of matrices that users have, through the public interface."""

import numpy as np
import pytest
import scipy.linalg
from scipy.linalg import block_diag, expm

import koopspace as ks
from koopspace.errors import ConditioningWarning
from tests.spectra.matrices import (
    birth_death,
    grcar,
    in_random_basis,
    jordan,
    laplacian,
    real_jordan,
)
from tests.systems import flow, step


def blocks(operator, **options):
    return [atom.jordan_blocks for atom in operator.spectrum(**options).atoms]


def multipliers(matrix):
    return np.exp(step(matrix).spectrum().eigenvalues)


def worst_miss(found, exact):
    return np.abs(np.subtract.outer(found, exact)).min(axis=0).max()


@pytest.mark.parametrize("real", [True, False])
def test_a_rotated_block_is_one_atom(rng, real):
    for _ in range(20):
        assert blocks(step(in_random_basis(rng, jordan(0.8, 4), real=real))) == [(4,)]


@pytest.mark.parametrize("real", [True, False])
def test_a_long_block_at_zero_spares_a_small_multiplier(rng, real):
    matrix = block_diag(jordan(0.0, 8), 0.01, 0.9)
    for turned in [matrix, *(in_random_basis(rng, matrix, real=real) for _ in range(20))]:
        np.testing.assert_allclose(multipliers(turned), [0.9, 0.01], atol=1e-11)


def test_single_precision_adds_no_atoms(rng):
    for _ in range(30):
        basis = in_random_basis(rng, np.diag([0.9, 0.5] + [0] * 18), condition=5)
        np.testing.assert_allclose(multipliers(basis.astype(np.float32)), [0.9, 0.5], atol=1e-5)


def test_single_precision_keeps_a_jordan_block(rng):
    for _ in range(10):
        matrix = in_random_basis(rng, block_diag(jordan(0.8, 3, 1), 0.2), condition=3)
        assert blocks(step(matrix.astype(np.float32))) == [(3, 1), (1,)]


@pytest.mark.parametrize("transpose", [False, True])
def test_a_drifting_chain_has_no_jordan_block(transpose):
    operator = step(birth_death(100).T if transpose else birth_death(100))
    with pytest.warns(ConditioningWarning):
        assert blocks(operator) == [(1,)] * 100
    second = 0.5 + np.sqrt(0.21) * np.cos(np.pi / 100)
    assert np.exp(operator.spectrum().eigenvalues[1]) == pytest.approx(second, abs=2e-3)


@pytest.mark.filterwarnings("ignore::koopspace.errors.ConditioningWarning")
@pytest.mark.parametrize("build", [birth_death, grcar])
def test_non_normal_bands_stay_distinct_at_every_size(rng, build):
    for size in range(40, 101, 6):
        for matrix in (build(size), in_random_basis(rng, build(size))):
            assert blocks(step(matrix)) == [(1,)] * size


def test_a_companion_matrix_is_no_worse_than_eig():
    exact = np.exp(2j * np.pi * np.array([0.5, 1, 2, -0.5, -1, -2]) / 1000)
    matrix = scipy.linalg.companion(np.poly(exact).real)
    with pytest.warns(ConditioningWarning, match="condition numbers up to"):
        found = multipliers(matrix)
    assert len(found) == 6
    assert worst_miss(found, exact) <= 1.01 * worst_miss(scipy.linalg.eigvals(matrix), exact)


def test_a_grcar_matrix_has_the_eigenvalues_of_eig():
    with pytest.warns(ConditioningWarning):
        found = multipliers(grcar(100))
    assert worst_miss(found, scipy.linalg.eig(grcar(100))[0]) < 1e-6


def test_copies_of_an_ill_conditioned_system_warn_too():
    cascade = np.diag(np.linspace(0.5, 0.9, 30)) + np.eye(30, k=1)
    with pytest.warns(ConditioningWarning):
        assert blocks(step(block_diag(cascade, cascade))) == [(1, 1)] * 30


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("sizes", [(1,), (1, 1), (2,), (3, 1), (4,)])
def test_the_spectrum_does_not_depend_on_the_step(rng, sizes, real):
    core = block_diag(jordan(-0.2, *sizes), real_jordan(-0.5 + 3j, *sizes), -1.5)
    for _ in range(3):
        generator = in_random_basis(rng, core, condition=3, real=real)
        fine, coarse = step(expm(0.01 * generator), 0.01), step(expm(0.3 * generator), 0.3)
        assert ks.SGOT()(fine, coarse) < 1e-9
        assert ks.SGOT()(fine, flow(generator)) < 1e-9


@pytest.mark.parametrize("dt", [1e-4, 1e-6, 1e-8])
def test_blocks_survive_a_tiny_step(rng, dt):
    generator = in_random_basis(rng, block_diag(jordan(-0.2, 3, 1), jordan(-1, 1, 1)), condition=5)
    assert blocks(step(expm(dt * generator), dt)) == [(3, 1), (1, 1)]


@pytest.mark.parametrize("rate", [1e-9, 1e-3, 1.0, 1e4, 1e9])
@pytest.mark.parametrize("damping", [0.1, 1.0, 2.0])
def test_an_oscillator_is_defective_only_at_critical_damping_in_any_units(rate, damping):
    operator = ks.Operator.from_ode([[0, 1], [-(rate**2), -2 * damping * rate]], dt=0.1 / rate)
    assert blocks(operator) == ([(2,)] if damping == 1 else [(1,), (1,)])
    exact = -damping + np.array([1, -1]) * np.emath.sqrt(damping**2 - 1)
    assert worst_miss(operator.spectrum().eigenvalues / rate, exact) < 1e-12


@pytest.mark.parametrize("rate", [1e-6, 1e-4, 1.0, 3e3, 1e4, 1e6])
@pytest.mark.parametrize("turn", [0.1, 1.0])
def test_an_oscillator_in_single_precision_oscillates_in_any_units(rate, turn):
    generator, dt = np.array([[0, 1], [-(rate**2), -0.2 * rate]]), turn / rate
    exact = -0.1 + np.array([1j, -1j]) * np.sqrt(0.99)
    for operator in (
        flow(generator.astype(np.float32), dt),
        step(expm(dt * generator).astype(np.float32), dt),
    ):
        np.testing.assert_allclose(operator.spectrum().eigenvalues / rate, exact, atol=1e-5)


def test_a_stiff_generator_keeps_its_slow_modes():
    rates = np.array([0, 1e-3, 1, 1e9])
    found = flow(np.diag(-rates) + np.diag(rates[1:], k=-1)).spectrum().eigenvalues
    np.testing.assert_allclose(found, -rates, rtol=1e-12)


def test_a_permutation_has_one_atom_for_each_root_of_unity():
    cycles = [np.roll(np.eye(length), 1, axis=0) for length in (2, 3, 4, 6)]
    atoms = step(block_diag(*cycles)).spectrum().atoms
    found = {round(12 * atom.frequency): atom.jordan_blocks for atom in atoms}
    counts = {0: 4, 6: 3, 4: 2, -4: 2, 3: 1, -3: 1, 2: 1, -2: 1}
    assert found == {twelfths: (1,) * count for twelfths, count in counts.items()}


def test_upwind_advection_is_one_long_block_for_each_copy():
    assert blocks(step(np.kron(np.eye(2), jordan(1.0, 60) / 2))) == [(60, 60)]


def test_diffusion_on_a_square_has_double_modes():
    line = laplacian(6)
    found = blocks(flow(np.kron(line, np.eye(6)) + np.kron(np.eye(6), line)))
    assert sorted(found) == [(1,)] * 6 + [(1, 1)] * 12 + [(1,) * 6]


def test_multipliers_that_fade_into_rounding_make_no_jordan_block():
    operator = step(expm(20 * laplacian(100)), 20.0)
    assert {sizes[0] for sizes in blocks(operator)} == {1}
    exact = 2 * np.cos(np.pi * np.arange(1, 21) / 101) - 2
    np.testing.assert_allclose(operator.spectrum().eigenvalues[:20], exact, rtol=1e-9)


def test_hundreds_of_equal_eigenvalues_are_one_atom(rng):
    matrix = in_random_basis(rng, np.diag([0.9] * 100 + [0.5] * 150 + [0] * 50))
    assert blocks(step(matrix)) == [(1,) * 100, (1,) * 150]


def test_coupled_copies_share_their_atoms(rng):
    copies = in_random_basis(rng, np.kron(np.eye(12), rng.normal(size=(5, 5))), condition=100)
    assert blocks(step(copies)) == [(1,) * 12] * 5


def test_the_condition_number_is_the_norm_of_the_projector():
    for atom in step([[0.9, 3], [0, 0.5]]).spectrum().atoms:
        assert atom.condition_number == pytest.approx(np.hypot(1, 3 / 0.4))


def test_a_small_multiplier_drags_no_zero_along_in_single_precision(rng):
    core = block_diag(0.5, [[2e-3, 1], [0, 0]], np.zeros((17, 17)))
    for _ in range(50):
        found = multipliers(in_random_basis(rng, core).astype(np.float32))
        np.testing.assert_allclose(found, [0.5, 2e-3], atol=5e-5)
