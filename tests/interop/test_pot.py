import copy
import inspect
import itertools

import numpy as np
import ot
import pytest
from ot import sgot as theirs
from ot.backend import NumpyBackend, get_backend

import koopspace as ks
from koopspace.interop import pot as ours
from tests.systems import eigenpairs, gaussian

GRASSMANN = ["chordal", "geodesic", "procrustes", "martin"]
NAMES = "Ds", "Rs", "Ls", "Dt", "Rt", "Lt"


def columns(rng, dim=6, ranks=(4, 3), real=False):
    """Eigenvalues with right and left vectors that are not biorthogonal, for two systems."""
    return [gaussian(rng, shape, real) for n in ranks for shape in (n, (dim, n), (dim, n))]


def assert_agree(name, arrays, **options):
    mine, reference = (getattr(module, name)(*arrays, **options) for module in (ours, theirs))
    np.testing.assert_allclose(mine, reference, rtol=1e-9, atol=0)


@pytest.mark.parametrize("name", ours.__all__)
def test_arguments_and_defaults_are_those_of_pot(name):
    def parameters(module):
        listed = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in listed]

    assert parameters(ours) == parameters(theirs)


@pytest.mark.parametrize("q", [0.5, 1, 2, 3])
@pytest.mark.parametrize("scaling", [None, (2, 0.1), [0, 1], np.array([-1.5, 3.0])])
def test_eigenvalue_costs_match_pot(rng, q, scaling):
    assert_agree("eigenvalue_cost_matrix", columns(rng)[::3], q=q, eigen_scaling=scaling)


@pytest.mark.parametrize("grassmann", GRASSMANN)
@pytest.mark.parametrize("real", [False, True])
def test_costs_and_distances_match_pot_across_options(rng, grassmann, real):
    grid = itertools.product([0, 0.3, 1], [0.5, 1, 2, 3], [0.5, 1, 2], [None, (0.2, 3)])
    for eta, p, q, scaling in grid:
        arrays = columns(rng, real=real)
        options = {"eta": eta, "p": p, "q": q, "eigen_scaling": scaling}
        options |= {"grassmann_metric": grassmann, "eps": rng.choice([1e-12, 1e-3, 0.2])}
        assert_agree("sgot_cost_matrix", arrays, **options)
        weights = {"Ws": rng.uniform(0, 5, 4), "Wt": np.array([2.0, 0, 1])} if scaling else {}
        assert_agree("sgot_metric", arrays, r=rng.choice([0.5, 1, 2, 3]), **weights, **options)


@pytest.mark.parametrize("grassmann", GRASSMANN)
def test_each_column_is_an_atom_even_if_repeated_or_without_a_projector(rng, grassmann):
    arrays = columns(rng)
    arrays[0] = np.full(4, -0.5)
    arrays[1], arrays[2] = np.eye(6)[:, :4], np.eye(6)[:, 2:]  # each left ⟂ its right
    arrays[4][:4, 0] = 0  # and one pair of atoms at a right angle
    assert_agree("sgot_cost_matrix", arrays, grassmann_metric=grassmann)
    assert_agree("sgot_metric", arrays, grassmann_metric=grassmann, nx=NumpyBackend())


@pytest.mark.parametrize("grassmann", GRASSMANN)
def test_a_system_is_at_zero_from_itself(rng, grassmann):
    one = columns(rng, ranks=[8])
    assert ours.sgot_metric(*one, *one, grassmann_metric=grassmann) == 0.0
    assert theirs.sgot_metric(*one, *one, grassmann_metric=grassmann) > 1e-3


@pytest.mark.parametrize("scale", [1e-200, 1e-14, 1e200])
def test_the_scale_of_the_vectors_does_not_matter(rng, scale):
    arrays = columns(rng)
    scaled = [array * scale if array.ndim == 2 else array for array in arrays]
    assert ours.sgot_metric(*scaled) == pytest.approx(theirs.sgot_metric(*arrays), rel=1e-12)


def test_tiny_costs_still_get_the_optimal_plan(rng):
    arrays = columns(rng, ranks=(12, 9))
    tiny = [array * 1e-16 if array.ndim == 1 else array for array in arrays]
    expected = 1e-4 * theirs.sgot_metric(*arrays, eta=1)
    assert ours.sgot_metric(*tiny, eta=1) == pytest.approx(expected, rel=1e-12, abs=0)
    assert theirs.sgot_metric(*tiny, eta=1) > 1.01 * expected


@pytest.mark.parametrize(
    "held",
    [
        np.asarray,
        lambda a: a.astype(complex),
        np.ndarray.tolist,
        np.asfortranarray,
        lambda a: a.astype(int),
        lambda a: a.astype(np.float32),
        lambda a: a.astype(">f8"),
        lambda a: a.repeat(2, axis=-1)[..., ::2],
    ],
)
def test_arrays_as_users_hold_them_give_the_same_distance(rng, held):
    arrays = [np.round(100 * array) for array in columns(rng, real=True)]
    given = list(map(held, copy.deepcopy(arrays)))
    distance = ours.sgot_metric(*given, Ws=[1, 2, 3, 4])
    reference = theirs.sgot_metric(*arrays, Ws=np.arange(1.0, 5))
    assert distance == pytest.approx(reference, rel=1e-12)
    assert all(map(np.array_equal, given, arrays))


@pytest.mark.parametrize(("eta", "p"), [(0.5, 1), (0.2, 2)])
def test_sgot_is_a_rescaled_sgot_metric_on_simple_spectra(rng, eta, p):
    a, b = eigenpairs(rng, 7, 4), eigenpairs(rng, 7, 3)
    measures = (ks.SpectralMeasure.from_eigenpairs(d, right=r, left=w) for d, r, w in (a, b))
    s = eta + np.sqrt(2) * (1 - eta)
    expected = s * ours.sgot_metric(*a, *b, eta=eta / s, p=2 * p, r=0.5)
    assert ks.SGOT(eta=eta, p=p)(*measures) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_entries_that_are_not_finite_are_refused_by_name(rng, name, value):
    arrays = dict(zip(NAMES, columns(rng), strict=True))
    arrays[name].flat[1] = value
    with pytest.raises(ks.InvalidValueError, match=f"^{name} must be finite"):
        ours.sgot_metric(**arrays)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Ws": [1, -1, 1, 1]}, "Ws must not be negative"),
        ({"Ws": [1, np.nan, 1, 1]}, "Ws must be finite"),
        ({"Wt": [1, 1]}, "Wt has 2 entries for 3"),
        ({"Wt": [0, 0, 0]}, "Wt are all zero"),
        ({"eta": 1.5}, "eta must be between"),
        ({"p": 0}, "p must be positive"),
        ({"q": -1}, "q must be positive"),
        ({"r": np.nan}, "r must be finite"),
        ({"grassmann_metric": "martin", "eps": 0}, "eps must be above 0"),
        ({"grassmann_metric": "cordal"}, "one of .*'chordal'"),
        ({"eigen_scaling": (1, 2, 3)}, "eigen_scaling must be"),
        ({"nx": "torch"}, "nx must be POT's back end"),
        ({"Ds": []}, "Ds is empty"),
        ({"Ds": np.eye(4)}, "Ds must be 1-dimensional"),
        ({"Dt": [1, 2]}, "Rt and Lt must have one shape"),
        ({"Ls": np.ones((5, 4))}, "Rs and Ls must have one shape"),
        ({"Rs": np.zeros((6, 4))}, "column 0 of Rs is zero"),
        ({"Rt": np.ones((5, 3)), "Lt": np.ones((5, 3))}, "Rs and Rt act on different spaces"),
    ],
)
def test_bad_input_is_refused_by_name(rng, change, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        ours.sgot_metric(**dict(zip(NAMES, columns(rng), strict=True)) | change)


def pot_backend(framework):
    return type(get_backend(framework.tensor(0.0)))()


def pot_gradients(framework, arrays, options):
    """The value and the gradients of POT's `sgot_metric`, for the arguments of `named`."""
    if framework.name == "torch":
        return framework.with_gradients(lambda *x: theirs.sgot_metric(**named(x), **options))(
            *arrays
        )
    # POT's solver fails under JAX's `grad`, so its costs and its dual value are joined here.
    root = 1 / (options.get("p", 2) * options.get("r", 2))
    of_costs = {name: value for name, value in options.items() if name != "r"}
    weights = [each / each.sum() for each in arrays[8:]]
    plan, log = ot.emd(*weights, theirs.sgot_cost_matrix(**named(arrays[:8]), **of_costs), log=True)

    def distance(*x):
        dual = sum(w @ log[key] / w.sum() for w, key in zip(x[8:], "uv", strict=True)) - log["cost"]
        return ((theirs.sgot_cost_matrix(**named(x[:8]), **of_costs) * plan).sum() + dual) ** root

    import jax  # with no `jit`, under which POT's checks fail

    value, gradients = jax.value_and_grad(lambda x: distance(*x))([*map(framework.tensor, arrays)])
    return value, list(map(np.conj, gradients))


def named(arrays):
    return dict(zip([*NAMES, "eta", "eigen_scaling", "Ws", "Wt"], arrays, strict=False))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"grassmann_metric": "geodesic", "p": 1, "q": 2, "r": 1},
        {"grassmann_metric": "procrustes", "p": 3, "q": 0.5},
        {"grassmann_metric": "martin", "eps": 1e-3},
    ],
)
def test_tensors_get_the_values_and_gradients_of_pot(framework, options, rng):
    arrays = [*columns(rng), 0.3, np.array([2, 0.5]), rng.uniform(1, 2, 4), rng.uniform(1, 2, 3)]

    evaluate = framework.with_gradients(lambda *x: ours.sgot_metric(**named(x), **options))
    (value, gradients), (expected, slopes) = (
        evaluate(*arrays),
        pot_gradients(framework, arrays, options),
    )
    np.testing.assert_allclose(value, expected, rtol=1e-12)
    for gradient, slope in zip(gradients, slopes, strict=True):
        np.testing.assert_allclose(gradient, slope, rtol=1e-9, atol=1e-13)


def test_the_result_has_the_kind_and_precision_of_the_arrays_or_of_nx(framework, rng):
    arrays = columns(rng)
    doubles = [framework.tensor(array.conj()).conj() for array in arrays]  # lazily, in PyTorch
    singles = [framework.tensor(array.astype(np.complex64)) for array in arrays]
    for name in ours.__all__:
        function, step = getattr(ours, name), 3 if name == "eigenvalue_cost_matrix" else 1
        expected = getattr(theirs, name)(*arrays[::step])
        for result, dtype in [
            (function(*doubles[::step]), np.float64),
            (function(*singles[::step]), np.float32),
            (function(*arrays[::step], nx=pot_backend(framework)), np.float64),
            (function(*arrays[::step][:-1], doubles[::step][-1]), np.float64),
        ]:
            assert type(result) is type(doubles[0])
            assert np.asarray(result).dtype == dtype
            np.testing.assert_allclose(result, expected, rtol=100 * np.finfo(dtype).eps)


def test_tensors_at_distance_zero_have_the_gradient_zero(framework, rng):
    one = columns(rng, ranks=[4])
    value, gradients = framework.with_gradients(lambda *x: ours.sgot_metric(*x, *one))(*one)
    assert value == 0
    assert not any(gradient.any() for gradient in gradients)


def test_bad_tensors_are_refused_by_name(framework, rng):
    given = dict(zip(NAMES, map(framework.tensor, columns(rng)), strict=True))
    for change, message in [
        ({"nx": NumpyBackend()}, "that of any tensors"),
        ({"Dt": given["Dt"] * np.nan}, "Dt must be finite"),
        ({"Ls": 0 * given["Ls"]}, "Ls must be finite, and have no column of zeros"),
        ({"Rs": given["Rs"][None]}, "use spectral_loss"),
        ({"Rt": given["Rt"][:5], "Lt": given["Lt"][:5]}, "different spaces"),
        ({"Ws": framework.tensor([1.0, -1, 1, 1])}, "Ws must be finite, not negative"),
        ({"Wt": framework.tensor([1.0, 1])}, "Wt has shape"),
        ({"Wt": [1, 1]}, "Wt has 2 entries"),
        ({"eigen_scaling": 2.0}, "eigen_scaling must be 1-dimensional"),
        ({"eigen_scaling": framework.tensor(np.eye(2))}, "eigen_scaling must be 1-dimensional"),
        ({"eigen_scaling": (framework.tensor(1.0), np.nan)}, "eigen_scaling must be finite"),
        ({"eigen_scaling": (1, 1j)}, "eigen_scaling must be real"),
        ({"eigen_scaling": (1, 2, 3)}, "eigen_scaling must be"),
    ]:
        with pytest.raises(ks.KoopspaceError, match=message):
            ours.sgot_metric(**given | change)
