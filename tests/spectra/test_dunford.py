"""Laws of the decomposition on plain arrays."""

import numpy as np
import pytest
import scipy.linalg
from scipy.linalg import block_diag

import koopspace as ks
from koopspace.errors import InvalidValueError
from koopspace.spectra import jordan_blocks
from koopspace.spectra.dunford import _matrix
from koopspace.spectra.dunford._schur import SchurForm
from tests.spectra.matrices import (
    birth_death,
    grcar,
    has_structure,
    in_random_basis,
    jordan,
    random_structure,
    real_jordan,
)
from tests.systems import gaussian, rotation, unitary

both_fields = pytest.mark.parametrize("real", [True, False], ids=["real", "complex"])


def decompose(matrix, **options):
    dim = max(len(matrix), 1)
    basis = ks.Vectors(ks.CoordinateSpace(dim), np.eye(dim, len(matrix)))
    return _matrix.decompose(matrix, _matrix.Embedding(basis, basis), **options)


def spans(found):
    ends = found.multiplicities.cumsum()
    return [slice(end - m, end) for end, m in zip(ends, found.multiplicities, strict=True)]


def rebuilt(found, dt):
    core = np.diag(found.eigenvalues.repeat(found.multiplicities))
    for atom, nilpotent in found.nilpotents.items():
        core[spans(found)[atom], spans(found)[atom]] += nilpotent
    return (
        found.right.array
        @ (core if dt is None else scipy.linalg.expm(core * dt))
        @ found.left.array.conj().T
    )


def mixed(rng, real=True):
    core = block_diag(
        jordan(0.9, 3, 1),
        jordan(-0.5, 2),
        real_jordan(0.3 + 0.6j, 2, 1),
        real_jordan(0.1 + 0.2j, 1),
        jordan(0.6, 1, 1),
        0.4,
    )
    return in_random_basis(rng, core, condition=10, real=real)


@both_fields
def test_block_sizes_are_found_under_bases_of_condition_100(rng, real):
    right = 0
    for _ in range(150):
        matrix, atoms = random_structure(rng, real=real)
        found = decompose(matrix, dt=1.0)
        right += has_structure(np.exp(found.eigenvalues), found.jordan_blocks, atoms)
    assert right >= 0.98 * 150


@both_fields
@pytest.mark.parametrize("dt", [None, 0.1])
@pytest.mark.parametrize("build", [mixed, lambda rng, real: gaussian(rng, (9, 9), real)])
def test_atoms_are_biorthogonal_ordered_and_rebuild_the_matrix(rng, build, dt, real):
    matrix = build(rng, real)
    matrix.setflags(write=False)
    found = decompose(matrix, dt=dt)
    np.testing.assert_allclose(
        found.left.array.conj().T @ found.right.array, np.eye(len(matrix)), atol=1e-12
    )
    np.testing.assert_allclose(rebuilt(found, dt), matrix, atol=1e-11)
    assert (np.diff(found.eigenvalues.real) <= 0).all()


@both_fields
@pytest.mark.parametrize("core", [jordan(0.8, 2), jordan(0.8, 1), real_jordan(0.5 + 0.5j, 2)])
def test_a_sensitive_pair_does_not_spoil_the_other_projectors(rng, core, real):
    sensitive = [[0.3, 1], [0, 0.3 + 1e-6]]
    whole = block_diag(core, 0.6 * rotation(1), 0.5, -0.45, 0.55 * rotation(2.5), sensitive)
    for _ in range(10):
        basis = unitary(rng, len(whole), real) * np.linspace(1, 2, len(whole))
        basis = basis @ unitary(rng, len(whole), real)
        inverse, sound = np.linalg.inv(basis), slice(len(whole) - 2)
        found = decompose(basis @ whole @ inverse, dt=1.0)
        assert found.jordan_blocks[-3:] == ((1,),) * 3
        np.testing.assert_allclose(
            found.right.array[:, sound] @ found.left.array[:, sound].conj().T,
            basis[:, sound] @ inverse[sound],
            atol=1e-10,
        )


@pytest.mark.parametrize("phase", [1, np.exp(0.3j)])
def test_sensitive_eigenvectors_of_an_unevenly_scaled_matrix_rebuild_it(phase):
    units = np.geomspace(1, 100, 30)
    matrix = phase * birth_death(30) * units[:, None] / units
    np.testing.assert_allclose(rebuilt(decompose(matrix, dt=1.0), 1.0), matrix, atol=1e-9)


@pytest.mark.parametrize("tolerance", [None, 0.5])
@pytest.mark.parametrize("build", [mixed, lambda rng: gaussian(rng, (9, 9))])
def test_a_real_matrix_gives_exactly_conjugate_atoms(rng, build, tolerance):
    for _ in range(10):
        found = decompose(build(rng), dt=1.0, tolerance=tolerance)
        columns, atoms = spans(found), iter(range(len(found.eigenvalues)))
        for j in atoms:
            partner = j if found.eigenvalues[j].imag in (0, np.pi) else next(atoms)
            if partner != j:
                assert found.eigenvalues[j].imag > 0
                assert found.eigenvalues[partner] == found.eigenvalues[j].conjugate()
            for side in (found.right.array, found.left.array):
                assert (side[:, columns[partner]] == side[:, columns[j]].conj()).all()
            assert np.all(found.nilpotents.get(partner, 0) == np.conj(found.nilpotents.get(j, 0)))


def test_atoms_of_equal_decay_come_by_rising_frequency_and_the_positive_one_first():
    found = decompose(np.diag([-2j, 3j, -1j, 0, 2j, 1j]), dt=None)
    assert found.eigenvalues.tolist() == [0, 1j, -1j, 2j, -2j, 3j]


def test_real_multipliers_give_real_arrays(rng):
    found = decompose(in_random_basis(rng, block_diag(jordan(-0.5, 4), 0.3)), dt=1.0)
    assert (
        found.right.array.dtype == found.left.array.dtype == found.nilpotents[0].dtype == np.float64
    )


def test_only_defective_atoms_have_a_nilpotent_part(rng):
    found = decompose(mixed(rng), dt=1e-6)
    assert set(found.nilpotents) == {j for j, b in enumerate(found.jordan_blocks) if b[0] > 1}
    assert (1, 1) in found.jordan_blocks


@pytest.mark.parametrize("size", [2, 3, 4, 5, 10, 17])
def test_the_nilpotent_part_is_the_matrix_logarithm(size):
    found = decompose(jordan(0.8, size), dt=0.5)
    nilpotent = found.right.array @ found.nilpotents[0] @ found.left.array.T
    np.testing.assert_allclose(
        nilpotent, scipy.linalg.logm(jordan(0.8, size) / 0.8) / 0.5, atol=1e-9
    )


def test_a_logarithm_past_floating_point_is_refused():
    with pytest.raises(InvalidValueError, match="from its generator"):
        decompose(jordan(1e-3, 120), dt=1.0)


@both_fields
@pytest.mark.parametrize("sizes", [(1,), (1, 1), (2,), (4,), (3, 2)])
def test_a_negative_multiplier_has_the_positive_nyquist_frequency(rng, sizes, real):
    for _ in range(10):
        matrix = in_random_basis(
            rng, block_diag(jordan(-0.5, *sizes), 0.3), condition=10, real=real
        )
        found = decompose(matrix, dt=0.3)
        assert found.jordan_blocks == (sizes, (1,))
        assert found.eigenvalues[0].imag == np.pi / 0.3


@both_fields
@pytest.mark.parametrize("scale", [1e-6, 1.0])
def test_sensitive_multipliers_are_still_seen_to_be_zero_or_negative(rng, scale, real):
    """Rounding moves them a thousand times further than it would in a normal matrix."""
    core = block_diag([[0.001, 1], [0, 0]], [[-0.5, 1], [0, -0.501]])
    for _ in range(10):
        found = decompose(scale * in_random_basis(rng, core, real=real), dt=1.0)
        expected = np.log(scale * np.array([-0.501 + 0j, -0.5, 0.001]))
        np.testing.assert_allclose(found.eigenvalues, expected, atol=1e-8)


def test_a_small_multiplier_is_judged_by_the_largest_and_not_by_their_number():
    assert len(decompose(np.diag([*np.linspace(0.8, 1, 99), 1e-13]), dt=1.0).eigenvalues) == 100


@pytest.mark.parametrize("matrix", [np.zeros((0, 0)), np.zeros((3, 3)), jordan(0.0, 4, 2)])
def test_zero_is_an_eigenvalue_of_a_generator_but_no_multiplier(matrix):
    assert len(decompose(matrix, dt=1.0).right) == 0
    found = decompose(matrix, dt=None)
    assert found.multiplicities.sum() == len(matrix)
    assert not found.eigenvalues.any()


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_rounding_is_relative_to_the_full_operator(scale):
    matrix = scale * np.diag([1e-3, 1e-16])
    assert len(decompose(matrix, dt=1.0).eigenvalues) == 2
    assert len(decompose(matrix, dt=1.0, scale=scale).eigenvalues) == 1


@pytest.mark.parametrize("factor", [1e-300, 1e-150, 1e150, 1e300])
def test_overall_scale_changes_only_the_eigenvalues(rng, factor):
    matrix = mixed(rng)
    plain, scaled = decompose(matrix, dt=None), decompose(factor * matrix, dt=None)
    assert scaled.jordan_blocks == plain.jordan_blocks
    np.testing.assert_allclose(rebuilt(scaled, None) / factor, matrix, atol=1e-11)
    step = decompose(factor * matrix, dt=1.0).eigenvalues - np.log(factor)
    np.testing.assert_allclose(step, decompose(matrix, dt=1.0).eigenvalues, atol=1e-11)


@both_fields
@pytest.mark.parametrize("gap", [1e-9, 1e-12])
def test_close_normal_eigenvalues_stay_apart(rng, gap, real):
    matrix = in_random_basis(rng, np.diag([0.9, 0.9 - gap, 0.5, 0.5]), real=real)
    assert decompose(matrix, dt=1.0).jordan_blocks == ((1,), (1,), (1, 1))


@both_fields
@pytest.mark.parametrize("coupling", [1e-4, 1e-8, 1e-12])
def test_a_weak_coupling_is_a_jordan_block(rng, coupling, real):
    matrix = in_random_basis(rng, block_diag([[0.9, coupling], [0, 0.9]], 0.5), real=real)
    found = decompose(matrix, dt=1.0)
    assert found.jordan_blocks == ((2,), (1,))
    np.testing.assert_allclose(np.linalg.norm(found.nilpotents[0]), coupling / 0.9, rtol=1e-2)


@pytest.mark.parametrize("size", [3, 4, 5])
def test_eigenvalues_on_a_ring_wider_than_rounding_are_no_jordan_block(size):
    matrix = jordan(0.5, size) + 1e-13 * np.eye(size, k=1 - size)
    assert decompose(matrix, dt=1.0).jordan_blocks == ((1,),) * size


def test_a_normal_matrix_has_no_jordan_block_at_any_gap(rng):
    for gap in np.geomspace(1e-16, 1e-13, 60):
        for count in (2, 3, 8):
            matrix = in_random_basis(rng, np.diag(0.9 + gap * np.arange(count)))
            assert not decompose(matrix, dt=1.0).nilpotents


@both_fields
def test_a_simple_eigenvalue_inside_the_scatter_of_a_block_stays_apart(rng, real):
    for _ in range(20):
        matrix = in_random_basis(rng, block_diag(jordan(0.5, 8), 0.51, 0.9), real=real)
        found = decompose(matrix, dt=1.0)
        assert found.jordan_blocks == ((1,), (1,), (8,))
        # Rounding alone couples the two, and their projectors of this norm then cancel.
        within = max(1e-11, 1e-14 * found.norms.max())
        np.testing.assert_allclose(rebuilt(found, 1.0), matrix, atol=within)


@pytest.mark.parametrize("value", [0.0, -0.005, -0.2])
def test_rounding_in_the_zeros_of_a_jordan_block_does_not_split_it(rng, value):
    matrix = jordan(value, 3) + 1e-16 * rng.normal(size=(3, 3))
    assert decompose(matrix, dt=None).jordan_blocks == ((3,),)


@both_fields
@pytest.mark.parametrize("value", [0.8, -0.8])
@pytest.mark.parametrize("sizes", [(1, 1), (2,), (3, 1), (2, 2), (4, 2)])
def test_tolerance_finds_the_blocks_that_noise_hid(rng, sizes, value, real):
    matrix = in_random_basis(rng, block_diag(jordan(value, *sizes), 0.3), condition=3, real=real)
    matrix += 1e-9 * gaussian(rng, matrix.shape, real)
    found = decompose(matrix, dt=0.5, tolerance=0.1)
    assert found.jordan_blocks == (sizes, (1,))
    assert np.exp(0.5 * found.eigenvalues[0]) == pytest.approx(value, abs=1e-5)
    assert np.trace(found.nilpotents[0]) == pytest.approx(0, abs=1e-13)
    np.testing.assert_allclose(rebuilt(found, 0.5), matrix, atol=1e-12)


@pytest.mark.parametrize(("tolerance", "expected"), [(0.09, [-1, -1.1, -3]), (0.11, [-1.05, -3])])
@pytest.mark.parametrize("dt", [None, 0.01, 2.0])
def test_tolerance_is_a_gap_between_generator_eigenvalues(dt, tolerance, expected):
    rates = np.array([-1, -1.1, -3])
    found = decompose(
        np.diag(rates if dt is None else np.exp(rates * dt)), dt=dt, tolerance=tolerance
    )
    np.testing.assert_allclose(found.eigenvalues, expected)


@pytest.mark.parametrize("dt", [None, 1e-3])
def test_tolerance_makes_no_jordan_block_of_normal_modes(rng, dt):
    """A chain of neighbours spans more than the tolerance, and all of that span is noise."""
    rates, basis = np.array([-10, -10.09, -10.18, -10.27, -10.36, -30]), unitary(rng, 6)
    matrix = basis * (rates if dt is None else np.exp(rates * dt)) @ basis.T
    found = decompose(matrix, dt=dt, tolerance=0.1)
    assert found.jordan_blocks == ((1,) * 5, (1,))
    np.testing.assert_allclose(rebuilt(found, dt), matrix, atol=1e-12)


def test_tolerance_does_not_revive_zero_multipliers():
    assert decompose(np.diag([0, 0, 0.9, 0.8]), dt=1.0, tolerance=1e3).jordan_blocks == ((1, 1),)


def test_a_tolerance_that_merges_opposite_multipliers_is_refused():
    with pytest.raises(InvalidValueError, match="smaller tolerance"):
        decompose(np.diag([0.9, -0.9]), dt=1.0, tolerance=4.0)


@pytest.mark.parametrize("sizes", [(1,), (1, 1), (2, 1), (3, 3), (4, 2), (5, 3, 3, 1), (40, 40, 7)])
def test_block_sizes_of_a_noisy_nilpotent(rng, sizes):
    nilpotent = in_random_basis(rng, jordan(0.0, *sizes), condition=10)
    nilpotent += 1e-11 * rng.normal(size=nilpotent.shape)
    assert jordan_blocks(nilpotent, noise=1e-9) == sizes


def test_separated_spectra_need_no_schur_form(rng, monkeypatch):
    monkeypatch.delattr(SchurForm, "of")
    assert len(decompose(rng.normal(size=(100, 100)), dt=1.0).eigenvalues) == 100


@pytest.mark.filterwarnings("ignore::koopspace.errors.ConditioningWarning")
@pytest.mark.parametrize("core", [grcar(120), np.diag([0.0] * 70 + [0.5] * 50), jordan(0.9, 120)])
def test_hard_spectra_reorder_each_eigenvalue_only_a_few_times(rng, monkeypatch, core):
    moved, subspace = [], SchurForm.subspace

    def counted(schur, members):
        moved.append(len(members))
        return subspace(schur, members)

    monkeypatch.setattr(SchurForm, "subspace", counted)
    decompose(in_random_basis(rng, core, condition=10), dt=1.0)
    assert sum(moved) <= 4 * len(core)  # each costs O(n²)


def test_tolerance_joins_an_exact_block_with_its_neighbour():
    matrix = block_diag(jordan(0.8, 3), 0.79, 0.2)
    found = decompose(matrix, dt=1.0, tolerance=0.05)
    assert found.jordan_blocks == ((3, 1), (1,))
    assert found.eigenvalues[0] == pytest.approx(np.log([0.8, 0.8, 0.8, 0.79]).mean())
    np.testing.assert_allclose(rebuilt(found, 1.0), matrix, atol=1e-14)


@pytest.mark.filterwarnings("ignore::koopspace.errors.ConditioningWarning")
@pytest.mark.parametrize(
    ("radius", "coupling", "error", "is_one_eigenvalue"),
    [
        (0.05, 1, 7e-3, True),  # a narrow group may have an error bound of 1% of its clearance
        (0.05, 1, 14e-3, False),
        (0.08, 6, 5e-3, True),  # it is narrow up to a radius of 10%
        (0.12, 6, 5e-3, False),
        (0.3, 3e5, 7e-7, True),  # and a wide group may have a bound of one millionth
        (0.3, 3e5, 14e-7, False),
    ],
)
def test_when_an_ill_conditioned_pair_counts_as_one_eigenvalue(
    radius, coupling, error, is_one_eigenvalue
):
    """The pair ±radius lies 1 from a third eigenvalue, and its projector has norm 10.

    Rounding could have made it of a Jordan block, but only by way of that projector.
    """
    basis = block_diag(1, [[1, 10], [0, 1]])
    matrix = (
        basis @ block_diag([[0, coupling], [radius**2 / coupling, 0]], 1) @ np.linalg.inv(basis)
    )
    norm = np.linalg.norm(matrix, 2)
    found = decompose(matrix, dt=None, precision=error / 10 / norm, scale=norm)
    assert found.jordan_blocks == (((1,), (2,)) if is_one_eigenvalue else ((1,),) * 3)


@pytest.mark.parametrize(("bounds", "blocks"), [(3.5, ((2,),)), (4.5, ((1,), (1,)))])
def test_two_eigenvalues_are_one_within_four_of_their_error_bounds(bounds, blocks):
    precision = 1e-6
    gap = np.sqrt(bounds * precision)  # each has the error bound precision / gap
    found = decompose(np.array([[0, 1], [0, gap]]), dt=None, precision=precision, scale=1)
    assert found.jordan_blocks == blocks
