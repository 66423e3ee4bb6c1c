"""The strategies keep their promises, and their answers are right by dense linear algebra."""

import copy
import pickle

import attrs
import numpy as np
import pytest
import scipy.linalg
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import koopspace as ks
from koopspace import testing as kt


@given(kt.known_systems(stable=False, negative=True))
def test_the_true_spectrum_rebuilds_the_generator_and_the_matrix(system):
    atoms = system.spectrum.atoms
    projectors = [atom.projector.to_matrix() for atom in atoms]
    parts = [a.eigenvalue * a.projector.to_matrix() + a.nilpotent.to_matrix() for a in atoms]
    np.testing.assert_allclose(sum(parts), system.generator, atol=1e-11)
    step = scipy.linalg.expm(system.generator * system.dt) @ sum(projectors)
    np.testing.assert_allclose(step, system.matrix, atol=1e-11)
    np.testing.assert_allclose(system.operator.to_matrix(), system.matrix, atol=1e-11)
    assert {atom.jordan_blocks for atom in atoms} == {mode.blocks for mode in system.modes}


@given(kt.known_systems(stable=False, negative=True, real=True) | kt.known_systems(stable=False))
def test_the_computed_spectrum_is_the_true_one(system):
    found, true = system.operator.spectrum(), system.spectrum
    assert found.isclose(true, atol=1e-6)
    assert sorted(a.jordan_blocks for a in found.atoms) == sorted(
        a.jordan_blocks for a in true.atoms
    )


@pytest.mark.parametrize("structure", ["simple", "repeated", "defective"])
@given(data=st.data(), real=st.booleans(), rank=st.integers(2, 12), dt=st.sampled_from([0.01, 5]))
def test_options_are_kept(structure, data, real, rank, dt):
    options = {"rank": rank, "real": real, "structure": structure, "dt": dt, "max_condition": 3}
    system = data.draw(kt.known_systems(dim=12, **options))
    spectrum, blocks = system.spectrum, [mode.blocks for mode in system.modes]
    assert (system.dim, system.dt, np.linalg.matrix_rank(system.matrix)) == (12, dt, rank)
    assert np.isrealobj(system.matrix) == real
    assert any(sizes[0] > 1 for sizes in blocks) == (structure == "defective")
    assert all(sizes == (1,) for sizes in blocks) == (structure == "simple")
    assert spectrum.decay_rates.min() > 0
    assert np.abs(spectrum.frequencies).max() < 1 / (4 * dt)
    assert max(atom.condition_number for atom in spectrum.atoms) <= 3
    gaps = np.abs(spectrum.eigenvalues[:, None] - spectrum.eigenvalues) + np.eye(len(spectrum))
    assert gaps.min() >= 0.199 * min(1, 0.25 / dt)


@given(kt.linear_systems(real=None, structure=None, stable=False))
def test_a_recording_follows_its_operator(system):
    x = system.trajectory
    assert x.shape == (round(12 / system.dt), system.truth.dim)
    moved = x[:-1] @ system.operator.to_matrix()
    np.testing.assert_allclose(x[1:], moved, atol=1e-9 * np.abs(x).max())


@given(kt.linear_systems())
def test_a_default_recording_determines_its_operator(system):
    assert np.linalg.cond(system.trajectory) < 100


def test_noise_has_the_stated_size():
    truth = kt.KnownSystem([kt.Mode(-0.5 + 2j)], dim=2, dt=0.04)
    x = kt.KnownRecording(truth, samples=5000, noise=3).trajectory
    assert np.std(x[1:] - x[:-1] @ truth.matrix) == pytest.approx(3 * 0.2, rel=0.03)


def test_sensor_noise_is_a_share_of_the_signal_in_any_unit():
    clean = kt.KnownRecording(kt.KnownSystem([kt.Mode(2j)], dim=2, dt=0.1), samples=500, scale=1e6)
    x, y = clean.trajectory, attrs.evolve(clean, sensor_noise=0.2).trajectory
    assert np.linalg.norm(y - x) == pytest.approx(0.2 * np.linalg.norm(x))
    assert 1e5 < np.abs(x).max() < 2e6


@given(kt.linear_systems(dt=0.001, max_frequency=20, samples=st.integers(50, 60)))
def test_recordings_keep_their_band_and_length(recording):
    assert np.abs(recording.truth.spectrum.frequencies).max() < 20.01
    assert 50 <= len(recording.trajectory) <= 60


@given(kt.known_systems(kernel=True, max_condition=3))
def test_a_system_in_a_kernel_space_is_an_isometric_copy(system):
    plain = attrs.evolve(system, kernel=False)
    assert isinstance(system.operator.space, ks.KernelSpace)
    assert system.operator.norm() == pytest.approx(np.linalg.norm(plain.matrix))
    distances = [ks.SGOT()(a.operator, a.moved(turn=0.3).spectrum) for a in (system, plain)]
    assert distances[0] == pytest.approx(distances[1], abs=1e-6)


@given(kt.known_systems(fitted=True, structure="simple", stable=False))
def test_fitted_values_are_like_those_of_a_fit(system):
    for atom in system.operator.spectrum().atoms:
        shape = atom.sensor_shape
        np.testing.assert_allclose(shape @ system.matrix, atom.multiplier * shape, atol=1e-9)
        assert np.linalg.norm(shape) == pytest.approx(1)
        assert min(atom.amplitude, atom.standard_error.real) > 0 <= atom.coupling <= np.pi / 2
        assert np.mean(atom.value_quantiles**2) == pytest.approx(1)
        assert (np.diff(atom.value_quantiles) >= 0).all()
    if system.real:
        columns, partners = system.spectrum.table.columns, system.spectrum.partners
        for name, values in columns.items():
            mirrored = values.conj() if name == "sensor_shape" else values
            np.testing.assert_allclose(values[partners], mirrored)


@given(
    st.one_of(
        kt.triples(negative=True, kernel=True, fitted=True),
        kt.linear_systems(noise=0.1, sensor_noise=0.2, scale=1e-9),
    )
)
def test_examples_survive_repr_and_pickle(example):
    assert eval(repr(example), vars(kt)) == example
    assert pickle.loads(pickle.dumps(example)) == example


def test_a_copied_system_stays_read_only():
    system = kt.KnownSystem([kt.Mode(-1)], dim=2, dt=0.1)
    assert not system.matrix.flags.writeable
    assert not copy.deepcopy(system).matrix.flags.writeable


@given(kt.triples(dim=st.integers(2, 3)))
def test_a_triple_shares_one_space(triple):
    assert len({system.operator.space for system in triple}) == 1


@given(kt.atoms(dim=4, structure="defective"), kt.spectral_measures(rank=3, weighted=True))
def test_atoms_and_measures_take_the_options(atom, measure):
    assert atom.jordan_blocks[0] > 1
    assert atom.space == ks.CoordinateSpace(4)
    assert measure.multiplicities.sum() == 3
    assert measure.weights.min() > 0


@given(kt.basis_changes(4, max_condition=50), kt.basis_changes(3, real=True, max_condition=1))
def test_basis_changes_have_bounded_condition(basis, rotation):
    assert np.linalg.cond(basis) < 50.001
    np.testing.assert_allclose(rotation.T @ rotation, np.eye(3), atol=1e-14)


@given(kt.sampling_rates(low=44.1, high=2000))
def test_sampling_rates_keep_their_bounds(rate):
    assert 44.1 <= rate <= 2000


@pytest.mark.parametrize(
    ("strategy", "wanted"),
    [
        (kt.operators(stable=False), lambda op: op.spectrum().decay_rates.min() < 0),
        (kt.atoms(stable=False), lambda atom: atom.eigenvalue == 0),
        (kt.atoms(stable=False), lambda atom: atom.decay_rate == 0 and atom.frequency != 0),
        (kt.atoms(negative=True), lambda atom: atom.multiplier.real < -0.5),
        (kt.operators(), lambda op: op.rank < op.space.dim and not op.is_real),
        (kt.spectral_measures(structure="simple", weighted=True), lambda m: np.ptp(m.weights) > 0),
        (kt.cost_expressions(), lambda cost: cost.is_metric),
        (kt.cost_expressions(), lambda cost: isinstance(cost, ks.Power) and cost.exponent > 1),
    ],
)
def test_strategies_reach_their_corners(strategy, wanted):
    generate_only = settings(max_examples=500, phases=[Phase.generate], database=None)
    assert wanted(find(strategy, wanted, settings=generate_only))


def test_systems_shrink_to_the_smallest_of_their_kind():
    smallest = find(kt.known_systems(), lambda system: system.modes[0].blocks[0] > 1)
    assert repr(smallest) == "KnownSystem((Mode((-0.25+0j), blocks=(2,)),), dim=2, dt=0.25)"


def test_a_failure_on_an_operator_prints_its_recipe():
    @given(kt.operators())
    def never_oscillates(operator):
        assert not operator.spectrum().frequencies.any()

    with pytest.raises(AssertionError) as failure:
        never_oscillates()
    (recipe,) = (note[5:] for note in failure.value.__notes__ if note.startswith("Drew "))
    assert eval(recipe, vars(kt)).spectrum().frequencies.any()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: kt.operators(dim=2, rank=3), "dim=2 is too small"),
        (lambda: kt.operators(dim=np.int64(2), rank=np.int64(3)), "dim=2 is too small"),
        (lambda: kt.triples(rank=1, structure="defective"), "rank=1 is too small"),
        (lambda: kt.atoms(structure="jordan"), "structure must be one of"),
        (lambda: kt.spectral_measures(dt=0), "dt must be positive"),
        (lambda: kt.known_systems(dim=2.5), "dim must be an integer"),
        (lambda: kt.linear_systems(max_condition=0.5), "max_condition must be at least 1"),
        (lambda: kt.linear_systems(noise=-1), "noise must be zero or positive"),
        (lambda: kt.sampling_rates(low=10, high=5), "low=10 is above high=5"),
        (lambda: kt.cost_expressions(leaves=[ks.Chordal()]), "leaves must be of type"),
        (lambda: kt.KnownSystem([kt.Mode(1j)], dim=1, dt=1), "need 2 dimensions"),
        (lambda: kt.KnownSystem([kt.Mode(1j), kt.Mode(-1j)], dim=4, dt=1), "repeat an eigenvalue"),
        (lambda: kt.KnownSystem([-1], dim=1, dt=1), r"modes\[0\] must be of type Mode"),
        (lambda: kt.Mode(1j, negative=True), "needs a real eigenvalue"),
        (lambda: kt.linear_systems(scale=0), "scale must be positive"),
        (lambda: kt.Mode(-1, blocks=2), "blocks must be sizes"),
    ],
)
def test_impossible_options_are_refused_at_once(build, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        build()
