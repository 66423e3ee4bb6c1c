import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace import plot
from koopspace.datasets import Oscillators
from tests.systems import gaussian, step


def assert_parallel(actual, expected, atol=1e-9):
    expected = np.asarray(expected)
    factor = np.vdot(expected, actual) / np.vdot(expected, expected)
    assert_allclose(actual, factor * expected, atol=atol)
    assert np.abs(actual).max() == pytest.approx(1)


def atom_with_mode(shape):
    """The atom of a system whose one state mode is `shape`, with an unrelated eigenfunction."""
    shape = np.ravel(shape)
    right = shape.conj() + np.linspace(0, 0.1, shape.size)
    return ks.SpectralAtom.from_vectors(-0.25 + 1j * np.pi, right=right, left=shape.conj())


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("gram", [None, [1, 2, 3, 4], np.eye(4) + 0.5])
def test_state_modes_are_eigenvectors_of_a_and_eigenfunctions_of_its_transpose(rng, real, gram):
    a = gaussian(rng, (4, 4), real)
    system = ks.Operator.from_state_matrix(a, dt=1.0, space=ks.CoordinateSpace(4, gram))
    for atom in system.spectrum().atoms:
        v, w = plot.mode_shape(atom), plot.mode_shape(atom, kind="eigenfunction")
        assert_allclose([abs(v).max(), abs(w).max()], 1)
        assert_allclose(a @ v, np.exp(atom.eigenvalue) * v, atol=1e-12)
        assert_allclose(a.T @ w, np.exp(atom.eigenvalue) * w, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"features": ks.Delay(0.3)},
        {"features": ks.Delay(1.0, max_frequency=2.0)},
        {"features": ks.Projection(np.ones(4)) >> ks.Delay(0.3)},
        {"kernel": ks.LinearKernel()},
        {"kernel": ks.LinearKernel(), "features": ks.Delay(0.3)},
    ],
    ids=str,
)
def test_a_fitted_mode_is_the_wave_that_crosses_the_channels(options):
    recording = Oscillators([0.5, 1.2], decay_rates=0.1).sample(10, dt=0.05)
    spectrum = ks.ReducedRank(4, **options)(recording, dt=0.05).spectrum()
    atom = spectrum.atoms[np.abs(spectrum.frequencies - 0.5).argmin()]
    assert_parallel(plot.mode_shape(atom), np.exp(-0.25j * np.pi * np.arange(4)), atol=1e-6)


@pytest.mark.parametrize("factor", [-1, 1j, 1e-8 * np.exp(2j), 1e8])
def test_a_shape_does_not_depend_on_the_scaling_of_its_vector(factor):
    wave = np.exp(1j * np.arange(5))
    assert_allclose(plot.mode_shape(atom_with_mode(factor * wave)), wave, atol=1e-12)


def test_the_columns_of_a_repeated_atom_span_its_modes():
    a = np.array([[0.9, 0, 1], [0, 0.9, 2], [0, 0, 0.5]])
    atom = ks.Operator.from_state_matrix(a, dt=1.0).spectrum().atoms[0]
    shapes = np.column_stack([plot.mode_shape(atom, column=column) for column in (0, 1)])
    assert np.linalg.matrix_rank(shapes) == 2
    assert_allclose(a @ shapes, 0.9 * shapes, atol=1e-12)


def test_bars_show_each_part_of_each_channel():
    ax = plot.mode(atom_with_mode([2, 1j, -1]), labels=["x", "y", "z"])
    bars = {group.get_label(): group.datavalues for group in ax.containers}
    assert_allclose([bars["real"], bars["imaginary"]], [[1, 0, -0.5], [0, 0.5, 0]], atol=1e-12)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["x", "y", "z"]
    assert (ax.get_title(), ax.get_xlabel()) == ("0.5 Hz, decay 0.25 per s", "channel")


def test_many_channels_give_a_curve_and_a_real_mode_only_one():
    shape = np.cos(np.linspace(0, 5, 100))
    ax = plot.mode(atom_with_mode(shape))
    assert_allclose(ax.lines[0].get_ydata(), shape, atol=1e-12)
    assert ax.get_legend() is None


def test_features_are_not_called_channels():
    space = ks.Polynomial(2).space(1, dt=1.0)
    system = step(np.diag(0.9 ** np.arange(1, space.dim + 1)), space=space)
    alone, summed = (one.spectrum().atoms[0] for one in (system, system.direct_sum(0.5 * system)))
    assert plot.mode(alone).get_xlabel() == plot.mode(summed).get_xlabel() == "coordinate"
    with pytest.raises(ks.InvalidValueError, match="direct sum"):
        plot.eigenfunction(summed, np.ones((3, summed.space.dim)))


@pytest.mark.parametrize("layout", ["vectors", "xy", "ij"])
@pytest.mark.parametrize(
    ("part", "take"), [("real", np.real), ("imaginary", np.imag), ("modulus", np.abs)]
)
def test_each_cell_of_a_grid_shows_the_mode_at_its_centre(layout, part, take):
    def wave(x, y):
        return np.exp(1j * x - y)

    lines = np.arange(5.0), np.arange(3.0)
    grid = np.meshgrid(*lines, indexing="ij" if layout == "ij" else "xy")
    given = lines if layout == "vectors" else grid
    ax = plot.mode_on_grid(atom_with_mode(wave(*grid)), *given, part=part, length_unit="mm")
    corners = ax.collections[0].get_coordinates()
    x, y = np.moveaxis(corners[1:, 1:] + corners[:-1, :-1], -1, 0) / 2
    assert_allclose(ax.collections[0].get_array(), take(wave(x, y)), atol=1e-12)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x (mm)", "y (mm)")


def test_a_mesh_shows_one_of_several_fields_on_the_scale_of_both(rng):
    nodes, fields = rng.normal(size=(30, 2)), rng.uniform(-0.5, 0.5, (30, 2))
    fields[0, 0] = 1
    ax = plot.mode_on_mesh(atom_with_mode(fields), nodes, entries=slice(1, None, 2))
    assert_allclose(ax.collections[0].get_array(), fields[:, 1], atol=1e-12)
    assert ax.collections[0].get_clim() == (-1, 1)


def test_given_triangles_leave_a_hole_empty():
    square = [[0, 0], [1, 0], [0, 1], [1, 1]]
    ax = plot.mode_on_mesh(atom_with_mode([1.0, 2, 3, 4]), square, triangles=[[0, 1, 2]])
    assert len(ax.collections[0].get_paths()) == 1


def test_the_shedding_mode_of_a_cylinder_lies_behind_it(public_data):
    wake = public_data("CylinderWakeRe100")
    system = ks.ReducedRank(2)(wake["X"].reshape(150, -1), dt=0.1)
    ax = plot.mode_on_mesh(
        system.spectrum().atoms[0], wake["xy"], entries=slice(1, None, 2), part="modulus"
    )
    x, y = wake["xy"][ax.collections[0].get_array().argmax()]
    assert 1 < x < 6
    assert abs(y) < 0.5


@pytest.mark.parametrize(
    "options", [{"features": ks.Polynomial(2)}, {"kernel": ks.PolynomialKernel(2)}], ids=str
)
def test_an_eigenfunction_is_evaluated_through_its_features_or_kernel(rng, options):
    # Under x → 0.9 x the eigenfunction with multiplier 0.81 is x².
    trials = [x * 0.9 ** np.arange(10)[:, None] for x in (-2, -1, 1, 3)]
    spectrum = ks.ReducedRank(3, center=False, **options)(trials, dt=1.0).spectrum()
    atom = spectrum.atoms[np.abs(np.exp(spectrum.eigenvalues) - 0.81).argmin()]
    x, values = plot.eigenfunction(atom, rng.normal(size=20)).lines[0].get_data()
    assert (np.diff(x) > 0).all()
    assert_parallel(values, x**2, atol=1e-6)


def test_an_eigenfunction_colours_states_in_the_plane(rng):
    atom = ks.Operator.from_state_matrix([[0.9, 0.4], [0, 0.5]], dt=1.0).spectrum().atoms[0]
    states = rng.normal(size=(20, 2))
    ax = plot.eigenfunction(atom, states, labels=["angle (rad)", "speed (rad/s)"])
    assert_parallel(ax.collections[0].get_array(), states @ [1, 1])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("angle (rad)", "speed (rad/s)")


@pytest.mark.parametrize("kernel", [None, ks.LinearKernel()])
def test_the_columns_of_a_frame_of_states_are_matched_by_name(kernel):
    step_matrix = np.array([[0.9, 0.8], [0, 0.5]])  # x + 2 y shrinks by 0.9
    rows = [np.linalg.matrix_power(step_matrix, k) @ [1, 1] for k in range(12)]
    frame = pd.DataFrame(rows, columns=["x", "y"], index=pd.to_timedelta(range(12), "s"))
    atom = ks.ReducedRank(2, kernel=kernel, center=False)(frame).spectrum().atoms[0]
    states = frame[["y", "x"]].iloc[[7, 0, 3, 1]]
    (cloud,) = plot.eigenfunction(atom, states).collections
    assert_parallel(cloud.get_array(), states["x"] + 2 * states["y"], atol=1e-6)
    assert_allclose(cloud.get_offsets(), states)
    with pytest.raises(ks.SpaceMismatchError, match="are not in both"):
        plot.eigenfunction(atom, states.rename(columns={"x": "z"}))


@pytest.mark.parametrize("delay", [ks.Delay(0.5), ks.Delay(1.0, max_frequency=3)])
@pytest.mark.parametrize("scaled_first", [True, False])
def test_a_shape_is_in_the_units_of_the_channels_after_scaling_and_delays(delay, scaled_first):
    system = ks.datasets.Oscillators([0.5, 1.2], channels=3)
    x = system.sample(20, dt=0.05, noise=0.01) * [1, 30, 0.1]
    scaling = ks.Standardize.from_data([x], after=None if scaled_first else delay, dt=0.05)
    features = scaling >> delay if scaled_first else delay >> scaling
    model = ks.ReducedRank(features=features).fit(x, dt=0.05)
    for atom, mode in zip(model.operator.spectrum().atoms, model.modes, strict=True):
        shape = plot.mode_shape(atom)
        assert abs(np.vdot(shape, mode)) == pytest.approx(np.linalg.norm(shape), rel=1e-9)
        assert_allclose(np.abs(shape), np.array([1, 30, 0.1]) / 30, rtol=0.01)
    assert plot.mode(atom).get_xlabel() == "channel"
