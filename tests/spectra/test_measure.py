import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import koopspace as ks
from tests.systems import eigenpairs, flow, gaussian, jordan_system, rotation, step, unitary

build = ks.SpectralMeasure.from_eigenpairs


@pytest.mark.parametrize("real", [True, False])
def test_atoms_hold_the_dunford_decomposition(rng, real):
    blocks = [(1,), (1, 1), (3, 1)]
    operator, expected = jordan_system(rng, 8, blocks, real=real)
    measure = operator.spectrum()
    assert_allclose(measure.weights, np.array([1, 2, 4]) / 7)
    for atom, sizes, (value, projector, nilpotent) in zip(
        measure.atoms, blocks, expected, strict=True
    ):
        assert (atom.jordan_blocks, atom.multiplicity) == (sizes, sum(sizes))
        assert_allclose([-atom.decay_rate, 2 * np.pi * atom.frequency], [value.real, value.imag])
        assert_allclose(atom.projector.to_matrix(), projector, atol=1e-9)
        assert_allclose(atom.nilpotent.to_matrix(), nilpotent, atol=1e-9)
        assert_allclose(atom.condition_number, np.linalg.norm(projector, 2))
    assert_allclose(measure.left.inner(measure.right), np.eye(7), atol=1e-9)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_eigenvectors_may_have_any_scaling_and_order(rng, scale):
    values, right, left = eigenpairs(rng, 6, 4)
    order, (a, b) = rng.permutation(4), scale * gaussian(rng, (2, 4), real=False)
    other = build(values[order], right=right[:, order] * a, left=left[:, order] * b)
    assert other.isclose(build(values, right=right, left=left), atol=1e-12)
    assert other.is_self_conjugate


@pytest.mark.parametrize("scale", [-1e-200, -1e200])
def test_an_eigenvector_may_have_no_positive_entry(scale):
    (atom,) = build([-1], right=[scale, 0], left=[scale, scale]).atoms
    assert_allclose(atom.projector.to_matrix(), [[1, 1], [0, 0]])


def test_a_repeated_eigenvalue_is_one_atom_in_any_eigenbasis(rng):
    basis = rng.normal(size=(4, 4))
    generator = basis @ np.diag([-1, -2, -1, -1]) @ np.linalg.inv(basis)
    values, left, right = scipy.linalg.eig(generator, left=True)
    measure = build(values, right=right, left=left, weights=1 + (values.real < -1.5))
    assert sorted(zip(measure.multiplicities, measure.weights, strict=True)) == [(1, 0.4), (3, 0.6)]
    assert build(values, right=right, left=left).isclose(flow(generator).spectrum(), atol=1e-11)


def test_eigenvalues_that_agree_to_eleven_digits_become_their_mean():
    values = [-1 - 4e-12, -3, -1, -3 - 3e-9]
    measure = build(values, right=np.eye(4), left=np.eye(4))
    assert_allclose(measure.eigenvalues, [-1 - 2e-12, -3, -3 - 3e-9], rtol=1e-15)


def test_conjugate_eigenvalues_with_unrelated_vectors_are_not_partners(rng):
    values, _, _ = eigenpairs(rng, 5, 2)
    _, right, left = eigenpairs(rng, 5, 2, real=False)
    assert build(values, right=right, left=left).partners is None


def test_conjugate_projectors_with_unrelated_jordan_parts_are_not_partners(rng):
    basis = unitary(rng, 4, real=False)[:, :2]

    def pair(coupling):
        return ks.SpectralMeasure.from_atoms(
            ks.SpectralAtom.from_vectors(value, right=v, left=v, nilpotent=[[0, n], [0, 0]])
            for value, v, n in [(1j, basis, 1j), (-1j, basis.conj(), coupling)]
        )

    assert pair(-1j).is_self_conjugate
    assert not any(pair(coupling).is_self_conjugate for coupling in (1j, -2j, 0))


def test_an_atom_is_built_from_any_basis_of_its_subspaces(rng):
    right, left, core = *rng.normal(size=(2, 5, 3)), np.diag([2.0, 0.0], k=1)
    atom = ks.SpectralAtom.from_vectors(-1, right=right, left=left, nilpotent=core)
    dual = np.linalg.solve(left.T @ right, left.T)
    assert atom.jordan_blocks == (2, 1)
    assert_allclose(atom.projector.to_matrix(), right @ dual)
    assert_allclose(atom.nilpotent.to_matrix(), right @ core @ dual)


@pytest.mark.parametrize("size", [1, 3])
def test_an_atom_has_no_jordan_part_by_default(rng, size):
    right, left = rng.normal(size=(2, 5, size))
    atom = ks.SpectralAtom.from_vectors(-1, right=right, left=left)
    assert atom.jordan_blocks == (1,) * size
    assert not atom.nilpotent_core.any()


def test_an_atom_merged_by_tolerance_is_rebuilt_from_its_vectors():
    (atom,) = flow(np.diag([-1, -1.01])).spectrum(tolerance=0.1).atoms
    copy = ks.SpectralAtom.from_vectors(
        atom.eigenvalue, right=atom.right, left=atom.left, nilpotent=atom.nilpotent_core
    )
    assert_allclose(copy.nilpotent.to_matrix(), np.diag([0.005, -0.005]), atol=1e-14)


def test_a_measure_is_rebuilt_from_its_atoms(rng):
    measure = jordan_system(rng, 7, [(2,), (1,), (2, 1)], real=False)[0].spectrum()
    assert ks.SpectralMeasure.from_atoms(measure.atoms[::-1]).isclose(measure, atol=1e-12)


def test_closeness_sees_each_kind_of_difference():
    base = np.array([[-1.0, 1, 0], [0, -1, 0], [0, 0, -2]])
    measure, turn = flow(base).spectrum(), scipy.linalg.block_diag(1, rotation(1e-6))
    others = [flow(g).spectrum() for g in (base - 1e-6 * np.eye(3), turn @ base @ turn.T)]
    others += [
        flow(base + 1e-6 * np.diag([1, 0], k=1)).spectrum(),
        measure.with_weights([2, 1 + 1e-6]),
    ]
    assert [measure.isclose(other) for other in others] == [False] * 4
    assert [measure.isclose(other, atol=1e-5) for other in others] == [True] * 4


def test_an_empty_measure_is_close_to_no_other():
    empty, other = step([[0]]).spectrum(), step([[1]]).spectrum()
    assert (empty.isclose(empty), empty.isclose(other), other.isclose(empty)) == (
        True,
        False,
        False,
    )


def test_a_selection_is_self_conjugate_only_if_it_keeps_whole_pairs():
    measure = step(scipy.linalg.block_diag(0.9, 0.8 * rotation(1), 0.7 * rotation(2))).spectrum()
    whole, split = (measure.select(np.array(k, bool)) for k in ([1, 0, 0, 1, 1], [1, 1, 0, 1, 1]))
    assert whole.partners.tolist() == [0, 2, 1]
    assert not split.is_self_conjugate


def test_selection_renormalises_and_keeps_jordan_parts(rng):
    operator, atoms = jordan_system(rng, 7, [(1,), (2,), (3,)])
    part = operator.spectrum().select(np.array([True, False, True]))
    assert_allclose(part.weights, [0.25, 0.75])
    assert_allclose(part.atoms[1].nilpotent.to_matrix(), atoms[2][2], atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"eigenvalues": [-1, np.nan, -3]}, r"eigenvalues must be finite.*\[1\]"),
        ({"eigenvalues": [-1, -2]}, "2 values for 3 columns"),
        ({"right": np.diag([1, np.inf, 1])}, r"right must be finite.*\[1, 1\]"),
        ({"right": np.diag([1, 0, 1])}, "column 1 of right is zero"),
        ({"left": np.eye(3)[:, :2]}, "right has 3 columns and left has 2"),
        ({"left": np.eye(4)[:, :3]}, "left has 4 rows"),
        ({"left": np.eye(3)[::-1]}, "left and right are orthogonal"),
        ({"eigenvalues": [-1, -1, -3], "right": np.eye(3)[:, [0, 0, 2]]}, "defective"),
        ({"weights": [1, -1, 1]}, "weights must not be negative"),
        ({"weights": [1, 1]}, "weights has 2 entries for 3"),
        ({"weights": [0, 0, 0]}, "weights are all zero"),
        ({"weights": [1e308] * 3}, "weights go up to"),
        ({"dt": 0}, "dt must be positive"),
    ],
)
def test_bad_eigenpairs_are_named(change, message):
    with pytest.raises(ks.InvalidValueError, match=message):
        build(**{"eigenvalues": [-1, -2, -3], "right": np.eye(3), "left": np.eye(3), **change})


def plane_atom(**options):
    return ks.SpectralAtom.from_vectors(-1, **{"right": np.eye(2), "left": np.eye(2), **options})


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda m: plane_atom(nilpotent=np.zeros((3, 3))), "nilpotent must be a 2 × 2"),
        (lambda m: plane_atom(nilpotent=[[-1, 1], [0, -1]]), "leave the eigenvalue out"),
        (lambda m: plane_atom(left=np.ones((2, 2))), "left and right are orthogonal"),
        (lambda m: plane_atom(space="plane"), "space must be"),
        (lambda m: ks.SpectralMeasure.from_atoms([]), "atoms is empty"),
        (lambda m: ks.SpectralMeasure.from_atoms([plane_atom(), m]), r"atoms\[1\] must be"),
        (lambda m: m.select(np.array([0, 1])), "kept must be 2 booleans"),
        (lambda m: m.select(np.array([True])), "kept must be 2 booleans"),
        (lambda m: m.with_weights([0, 1]).select(np.array([True, False])), "zero weight"),
        (lambda m: m.isclose(step(np.eye(2))), "other must be"),
        (lambda m: m.isclose(step([[1]]).spectrum()), "different spaces"),
        (lambda m: ks.Chordal().matrix(m, step(np.eye(2))), r"target must be.*spectrum\(\)"),
        (lambda m: ks.Chordal().matrix(step(np.zeros((2, 2))).spectrum(), m), "source has no atom"),
    ],
)
def test_misuse_of_atoms_and_measures_is_named(misuse, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        misuse(step(np.diag([0.9, 0.5])).spectrum())


def test_a_measure_prints_as_a_table():
    measure = step(0.9 * rotation(np.pi / 2)).spectrum()
    assert str(measure).splitlines()[2].split() == ["0.25", "0.1054", "0.5", "(1,)"]
    assert "<td>-0.25</td>" in measure._repr_html_()
    assert str(step(np.diag(np.linspace(0.1, 0.9, 25))).spectrum()).endswith("... and 5 more")


def test_text_in_a_notebook_table_stays_text():
    class Marked(ks.FeatureMap):
        def __call__(self, trajectory, *, dt):
            return trajectory

        def __repr__(self):
            return "<script>"

    html = step([[0.5]], space=Marked().space(1, dt=1))._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


def test_damping_ratios_agree_on_measures_atoms_and_pairs():
    omega, zeta = 20.0, 0.05
    spring = ks.Operator.from_ode([[0, 1], [-(omega**2), -2 * zeta * omega]], dt=0.01)
    measure = spring.direct_sum(ks.Operator.from_ode(np.diag([2, 0, -3]), dt=0.01)).spectrum()
    expected = pytest.approx([-1, 0, zeta, zeta, 1])
    assert measure.damping_ratios == expected
    assert [atom.damping_ratio for atom in measure.atoms] == expected
    assert ks.AtomPairs.between(measure, measure).source.damping_ratio[:, 0] == expected


def test_the_damping_ratio_keeps_the_shape_and_survives_any_scale():
    ratios = ks.spectra.damping_ratio(np.outer([1e-300, 1, 1e300], [-3 + 4j, 1j, 0]))
    assert ratios == pytest.approx(np.tile([0.6, 0, 0], (3, 1)))
    assert not np.signbit(ratios).any()
