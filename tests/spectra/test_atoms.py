"""The table of atoms: its further columns, and its one rule for conjugates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import koopspace as ks
from koopspace.spectra import conjugate_positions
from tests.systems import jordan_system, simple_system


def labelled(system):
    """The spectrum, with columns that can be recomputed from each atom."""
    measure = system.spectrum()
    shape = np.column_stack([measure.eigenvalues, measure.multiplicities])
    return measure.with_columns(pitch=measure.frequencies, shape=shape)


def assert_columns_follow(measure):
    assert_array_equal(measure.table.columns["pitch"], measure.frequencies)
    for atom in measure.atoms:
        assert_array_equal(atom.columns["shape"], [atom.eigenvalue, atom.multiplicity])


class PitchGap(ks.GroundCost):
    def evaluate(self, pairs):
        return np.abs(pairs.source.column("pitch") - 2 * pairs.target.column("pitch")) + pairs.sine


class FrequencyGap(ks.GroundCost):
    def evaluate(self, pairs):
        return np.abs(pairs.source.frequency - 2 * pairs.target.frequency) + pairs.sine


def test_columns_stay_with_their_atoms(rng):
    measure = labelled(jordan_system(rng, 7, [(2,), (1,), (1, 1)], real=False)[0])
    operator = ks.Operator.from_spectrum(measure, dt=0.1)
    for derived in [
        measure.select(np.array([True, False, True])),
        measure.with_weights([3, 2, 1]),
        ks.SpectralMeasure.from_atoms(measure.atoms[::-1]),
        ks.SpectralMeasure.from_table(ks.Atoms.concatenate([measure.table] * 2)),
        operator.truncate(1).spectrum(),
        operator.resample(0.3).spectrum(),
        operator.change_basis(np.arange(1, 8)).spectrum(),
    ]:
        assert_columns_follow(derived)
    for other_system in operator.adjoint(), 2 * operator, operator @ operator:
        assert other_system.spectrum().table.columns.names == ()


def test_joined_tables_keep_the_columns_that_all_have(rng):
    table = simple_system(rng, 4, 2).spectrum().table
    first = table.with_columns(a=[1, 2], b=[3, 4], c=np.ones((2, 3)))
    joined = ks.Atoms.concatenate([first, table.with_columns(c=np.ones((2, 2)), a=[5, 6])])
    assert joined.columns.names == ("a",)
    assert_array_equal(joined.columns["a"], [1, 2, 5, 6])


def test_a_cost_reads_columns_in_one_distance_in_bulk_and_in_a_gradient(rng):
    measures = [labelled(simple_system(rng, 6, 4, real=index % 3 > 0)) for index in range(7)]
    metric, expected = ks.Wasserstein(PitchGap()), ks.Wasserstein(FrequencyGap()).pairwise(measures)
    assert metric(*measures[:2]) == pytest.approx(expected[0, 1])
    assert_allclose(metric.pairwise(measures), expected, atol=1e-12)
    gradients = [
        ks.distance_gradient(*measures[::3][:2], metric=ks.Wasserstein(cost))
        for cost in (PitchGap(), FrequencyGap())
    ]
    assert_allclose(gradients[0].right.array, gradients[1].right.array, atol=1e-7)
    assert not gradients[0].eigenvalues.any()  # a column is a constant


def test_a_mean_has_no_columns_of_its_inputs(rng):
    mean = ks.barycenter([labelled(simple_system(rng, 4, 2)) for _ in range(2)])
    assert mean.operator.spectrum().table.columns.names == ()


def test_faults_in_columns_are_named(rng):
    measure = simple_system(rng, 4, 2).spectrum()
    side = ks.AtomArray(measure.eigenvalues, measure.multiplicities)
    ragged = [measure.with_columns(a=np.ones((2, size))).table for size in (1, 2)]
    for call, message in [
        (lambda: measure.with_columns(a=[1]), "a has 1 entries for 2 atoms"),
        (lambda: measure.with_columns(a=[1, np.nan]), "a must be finite"),
        (lambda: measure.table.with_eigenvalues(np.ones(3)), r"shape \(3,\) for 2 atoms"),
        (lambda: PitchGap().matrix(measure, measure), r"measure.with_columns\(pitch="),
        (lambda: side.column("a"), "Reads.ATOMS"),
        (lambda: ks.AtomArray.of(ragged, np.arange(4)).column("a"), "rows of one length"),
    ]:
        with pytest.raises(ks.InvalidValueError, match=message):
            call()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], []),
        ([-1, 2j, 0, -2j, 3j], [0, 3, 2, 1, -1]),
        ([1j, 1j, -1j, -1j, 1j], [2, 3, 0, 1, -1]),
        ([-1 + 1e-15j, 1j, -1j * (1 + 1e-13)], [0, 2, 1]),
        ([1j, -1j * (1 + 1e-9)], [-1, -1]),
        ([-1 + 1e-15j, -1 - 1e-15j], [1, 0]),
    ],
)
def test_conjugates_pair_off_within_rounding(values, expected):
    assert conjugate_positions(np.array(values, complex)).tolist() == expected


def test_unmerged_eigenpairs_are_one_atom_each():
    basis = np.eye(3)
    measure = ks.SpectralMeasure.from_eigenpairs([-1, -2, -1], right=basis, left=basis, merge=False)
    assert measure.eigenvalues.tolist() == [-1, -2, -1]


@pytest.mark.parametrize(
    "join", [ks.Atoms.concatenate, lambda ts: ks.Atoms.from_members([t.members[0] for t in ts])]
)
def test_joined_sensor_shapes_follow_the_names_of_their_channels(join):
    shape = {"a": 1, "b": 2, "c": 3}

    def table(names):
        vector, space = [shape[name] for name in names], ks.CoordinateSpace(3, names=list(names))
        operator = ks.Operator.from_factors(vector, vector, dt=1, space=space)
        return operator.spectrum().table.with_columns(sensor_shape=[vector])

    joined = join([table("abc"), table("cab")])
    assert joined.space.names == ("a", "b", "c")
    assert_array_equal(joined.columns["sensor_shape"], [[1, 2, 3], [1, 2, 3]])
