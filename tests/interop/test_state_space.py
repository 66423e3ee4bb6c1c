import control
import numpy as np
import pytest
from scipy import linalg, signal

import koopspace as ks
from koopspace.interop import from_control, from_scipy
from tests.interop.recordings import DT, ODE, TRUTH, A, assert_same_system, trajectory
from tests.systems import unitary

PORTS = np.ones((3, 1)), np.eye(3), np.zeros((3, 1))
ONE_OUTPUT = np.ones((3, 1)), np.array([[1.0, 2, 3]]), 0


@pytest.mark.parametrize(
    ("adapter", "model", "dt"),
    [
        (from_control, control.ss(ODE, *PORTS), DT),
        (from_control, control.ss(ODE, *PORTS).sample(DT), None),
        (from_control, control.ss(A, *PORTS, dt=DT), 0.3 - 0.2),
        (from_control, control.ss(A, *PORTS, dt=True), DT),
        (from_scipy, signal.StateSpace(ODE, *PORTS), DT),
        (from_scipy, signal.lti(ODE, *PORTS).to_discrete(DT), None),
        (from_scipy, signal.dlti(A, *PORTS), DT),
        (from_scipy, signal.dlti(A, *PORTS, dt=None), DT),
        (from_scipy, signal.StateSpace(A, *PORTS, dt=0), DT),
    ],
)
def test_every_time_base_lands_on_the_true_operator(adapter, model, dt):
    assert_same_system(adapter(model, dt=dt), within=1e-12)


def test_a_step_of_one_is_not_taken_for_true():
    assert from_control(control.ss(A, *PORTS, dt=1)).dt == 1
    assert from_scipy(signal.StateSpace(A, *PORTS, dt=1)).dt == 1


@pytest.mark.parametrize(
    ("adapter", "model", "dt", "message"),
    [
        (from_control, control.ss(ODE, *PORTS), None, "is continuous: pass dt="),
        (from_control, control.ss(A, *PORTS, dt=True), None, "no known sampling step"),
        (from_control, control.ss(A, *PORTS, dt=None), DT, "dt=None"),
        (from_control, control.ss(A, *PORTS, dt=DT), 0.2, "own step is 0.1"),
        (from_control, control.ss(ODE, *PORTS), -1, "dt must be positive"),
        (from_control, control.tf([1], [1, 1]), DT, "control.ss"),
        (from_control, signal.StateSpace(ODE, *PORTS), DT, "got StateSpaceContinuous"),
        (from_scipy, signal.dlti(A, *PORTS), None, "no known sampling step"),
        (from_scipy, signal.dlti(A, *PORTS, dt=None), None, "no known sampling step"),
        (from_scipy, signal.StateSpace(A, *PORTS, dt=0), None, "no known sampling step"),
        (from_scipy, signal.lti([1], [1, 1]), DT, "to_ss"),
    ],
)
def test_what_fixes_no_operator_is_refused(adapter, model, dt, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        adapter(model, dt=dt)


@pytest.mark.parametrize("features", [None, ks.Delay(1.0), ks.Delay(1.0, max_frequency=2)])
@pytest.mark.parametrize("outputs", [1, 2, 3, 5])
def test_the_basis_of_the_state_does_not_matter(rng, outputs, features):
    c = rng.normal(size=(outputs, 3))
    basis = rng.normal(size=(3, 3)) * [1e-4, 1, 1e5]
    moved = np.linalg.solve(basis, ODE @ basis), np.ones((3, 1)), c @ basis, 0
    first, *others = (
        from_control(model, dt=DT, features=features)
        for model in (
            control.ss(ODE, np.ones((3, 1)), c, 0),
            control.ss(A, np.ones((3, 1)), c, 0, DT),
            control.ss(*moved),
        )
    )
    np.testing.assert_allclose(first.spectrum().eigenvalues, TRUTH.spectrum().eigenvalues)
    for other in others:
        assert_same_system(other, first)


def test_realisations_of_one_transfer_function_are_at_distance_zero():
    plant = control.ss(control.tf([1, 30], np.poly([-1 + 60j, -1 - 60j, -2 + 200j, -2 - 200j])))
    forms = [plant, control.canonical_form(plant, "observable")[0]]
    forms.append(signal.TransferFunction(*map(np.ravel, control.tfdata(plant))).to_ss())
    adapted = [(from_control, forms[0]), (from_control, forms[1]), (from_scipy, forms[2])]
    assert ks.SGOT().pairwise([adapt(form, dt=0.002) for adapt, form in adapted]).max() < 1e-6
    assert ks.SGOT()(*(from_control(form, dt=0.002, on="states") for form in forms[:2])) > 0.1


def test_the_outputs_follow_their_own_recurrence():
    """y[k+2] = 1.2 y[k+1] − 0.5 y[k], so two samples move by the companion matrix."""
    operator = from_scipy(signal.dlti([1, 0.3], [1, -1.2, 0.5], dt=DT).to_ss())
    assert operator.space == ks.Delay(2 * DT).space(1, dt=DT)
    np.testing.assert_allclose(operator.to_matrix().T, [[0, 1], [-0.5, 1.2]], atol=1e-12)


def test_a_mode_that_no_output_sees_is_left_out(rng):
    q, c = unitary(rng, 4), ONE_OUTPUT[1]
    larger = q @ linalg.block_diag(ODE, -7) @ q.T, np.ones((4, 1)), np.c_[c, 0] @ q.T, 0
    assert_same_system(*(from_control(control.ss(*m), dt=DT) for m in (larger, (ODE, *ONE_OUTPUT))))


def test_a_jordan_block_survives_on_the_outputs():
    (atom,) = from_scipy(signal.lti([1], [1, 4, 4]).to_ss(), dt=DT).spectrum().atoms
    assert (atom.eigenvalue, atom.jordan_blocks) == (pytest.approx(-2), (2,))


@pytest.mark.parametrize("features", [ks.Delay(0.5), ks.Delay(1.0, max_frequency=2)])
def test_a_model_lands_on_the_fit_of_its_own_outputs(rng, features):
    c = rng.normal(size=(2, 3))
    fit = ks.ReducedRank(3, features=features, center=False)(trajectory() @ c.T, dt=DT)
    model = control.ss(ODE, np.ones((3, 1)), c, 0)
    assert_same_system(from_control(model, dt=DT, features=features), fit)


def test_states_and_outputs_take_a_space():
    space = ks.CoordinateSpace(3, [[2, 1, 0], [1, 3, 0], [0, 0, 9]])
    truth = ks.Operator.from_ode(ODE, dt=DT, space=space)
    for ports, on in (PORTS, "outputs"), (ONE_OUTPUT, "states"):
        assert_same_system(from_control(control.ss(ODE, *ports), dt=DT, on=on, space=space), truth)


@pytest.mark.parametrize(
    ("c", "options", "message"),
    [
        ([[0, 0, 0]], {}, 'no output.*on="states"'),
        ([[1, 2, 3]], {"dt": 1e-9}, "cannot tell the 3 states.*features=Delay"),
        ([[1, 2, 3]], {"features": ks.Delay(0.2)}, "cannot tell the 3 states"),
        ([[1, 2, 3]], {"space": ks.CoordinateSpace(3)}, 'on="states"'),
        ([[1, 2, 3]], {"on": "inputs"}, "on must be"),
        ([[1, 2, 3]], {"on": "states", "features": ks.Delay(1)}, "no features"),
        ([[1, 2, 3]], {"features": ks.Polynomial(2)}, "features must be of type Delay"),
    ],
)
def test_outputs_that_fix_no_operator_are_refused(c, options, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        from_control(control.ss(ODE, np.ones((3, 1)), c, 0), **{"dt": DT, **options})


def test_a_forced_fit_goes_to_python_control_and_comes_back(rng):
    plant = control.ss(A, rng.normal(size=(3, 2)), rng.normal(size=(2, 3)), [[0, 1], [0, 0]], DT)
    inputs, features = rng.normal(size=(2, 3000)), ks.Delay(0.5)
    clean = control.forced_response(plant, None, inputs).outputs
    noisy = clean + 0.01 * clean.std() * rng.normal(size=clean.shape)
    model = ks.ReducedRank(3, features=features).fit(ks.Recording(noisy.T, DT, inputs=inputs.T))

    system = model.to_scipy()
    exported = control.ss(system.A, system.B, system.C, system.D, system.dt)

    assert exported.dt == DT
    hertz = np.array([0.1, 0.45, 2])
    gains = exported(np.exp(2j * np.pi * hertz * DT)).transpose(2, 0, 1)
    np.testing.assert_allclose(gains, model.frequency_response(hertz))
    fresh = rng.normal(size=(2, 200))
    found, true = (control.forced_response(each, None, fresh).outputs for each in (exported, plant))
    assert np.std(found - true) < 0.01 * true.std()
    back, truth = (from_control(each, features=features) for each in (exported, plant))
    assert max(ks.SGOT()(back, truth), ks.SGOT()(model.operator, truth)) < 0.02
