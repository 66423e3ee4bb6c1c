from functools import partial

import numpy as np
import pydmd
import pytest
import scipy.linalg
from pydmd import preprocessing
from pydmd.preprocessing.pre_post_processing import PrePostProcessingDMD
from pydmd.preprocessing.randomized import randomized_preprocessing
from pydmd.preprocessing.svd_projection import svd_projection_preprocessing

import koopspace as ks
from koopspace.interop import from_pydmd
from tests.interop.recordings import DT, ODE, TRUTH, A, assert_same_system, trajectory
from tests.systems import gaussian, unitary

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydmd")


def fitted(model, data, *more):
    model.fit(data.T, *more)
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda: pydmd.DMD(3),
        lambda: pydmd.DMD(3, exact=True, rescale_mode="auto", sorted_eigs="abs"),
        lambda: pydmd.CDMD(3, compression_matrix=np.eye(3)),
        lambda: pydmd.RDMD(svd_rank=3, seed=0),
        lambda: pydmd.SpDMD(3, verbose=False),
        lambda: pydmd.PiDMD("diagonal", manifold_opt=3, svd_rank=3, compute_A=True),
        lambda: pydmd.SubspaceDMD(3),
        lambda: pydmd.HankelDMD(3, d=1),
        lambda: pydmd.HODMD(3, d=1, svd_rank_extra=-1),
        lambda: svd_projection_preprocessing(pydmd.DMD(3), 3),
        lambda: randomized_preprocessing(pydmd.DMD(3), 3, seed=0),
        lambda: type("Mine", (pydmd.DMD,), {})(3),
    ],
)
def test_discrete_models_land_on_the_true_operator(make):
    operator = from_pydmd(fitted(make(), trajectory()), dt=DT)
    assert_same_system(operator)
    assert operator.is_real


def test_forward_backward_dmd_gives_the_map_that_it_predicts_with():
    model = fitted(pydmd.FbDMD(3), trajectory())
    np.testing.assert_allclose(
        from_pydmd(model, dt=DT).to_matrix().T, model.predict(np.eye(3)), atol=1e-12
    )


@pytest.mark.parametrize("kind", [pydmd.BOPDMD, pydmd.VarProDMD])
@pytest.mark.parametrize("dt", [DT, 5.0])
def test_continuous_eigenvalues_are_read_as_such_and_never_alias(kind, dt):
    options = {"varpro_opts_dict": {"tol": 1e-12}} if kind is pydmd.BOPDMD else {}
    model = fitted(kind(svd_rank=3, **options), trajectory(), DT * np.arange(60))
    assert_same_system(from_pydmd(model, dt=dt), TRUTH.resample(dt))


@pytest.mark.parametrize("lag", [1, 2])
def test_a_controlled_system_gives_its_free_response_over_its_lag(rng, lag):
    inputs, states = rng.normal(size=(1, 40)), [np.ones(3)] * lag
    for push in inputs.T:
        states.append(A @ states[-lag] + [1, 0, 2] * push)
    model = fitted(pydmd.DMDc(svd_rank=-1, lag=lag), np.array(states), inputs)
    assert_same_system(from_pydmd(model, dt=DT / lag))


@pytest.mark.parametrize(
    "make",
    [
        lambda: pydmd.HankelDMD(3, d=4),
        lambda: pydmd.HODMD(3, d=4, svd_rank_extra=2),
        lambda: pydmd.HODMD(3, d=4, svd_rank_extra=-1),
        lambda: preprocessing.hankel_preprocessing(pydmd.DMD(3), d=4),
        lambda: preprocessing.hankel_preprocessing(
            svd_projection_preprocessing(pydmd.DMD(3), 3), 4
        ),
    ],
)
@pytest.mark.parametrize("real", [True, False])
def test_delay_models_land_in_the_space_of_delay(rng, make, real):
    readout, delay = gaussian(rng, (5, 2), real) @ gaussian(rng, (2, 3)), ks.Delay(0.4)
    window = np.vstack([readout @ np.linalg.matrix_power(A, k) for k in range(4)])
    truth = ks.Operator.from_state_matrix(
        window @ A @ np.linalg.pinv(window), dt=DT, space=delay.space(5, dt=DT)
    )
    data = trajectory() @ readout.T
    np.testing.assert_allclose(delay(data, dt=DT)[0], window @ trajectory()[0])
    assert_same_system(from_pydmd(fitted(make(), data), dt=DT), truth)


def test_a_hankel_model_compares_with_our_own_delay_fit():
    ours = ks.ReducedRank(3, features=ks.Delay(0.3), center=False)(trajectory(), dt=DT)
    assert_same_system(from_pydmd(fitted(pydmd.HankelDMD(3, d=3), trajectory()), dt=DT), ours)


def test_a_low_rank_model_is_the_map_that_pydmd_predicts_with(rng):
    data = trajectory() @ rng.normal(size=(3, 30)) + 0.01 * rng.normal(size=(60, 30))
    model = fitted(preprocessing.zero_mean_preprocessing(pydmd.DMD(3), axis=1), data)
    for active in [True] * 3, model.eigs.imag != 0:
        model.modes_activation_bitmask = active
        operator = from_pydmd(model, dt=DT)
        assert operator.rank == sum(active)
        np.testing.assert_allclose(operator.to_matrix().T, model.predict(np.eye(30)), atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("core", "blocks"), [([[-1, 1], [0, -1]], (2,)), ([[-1, 0], [0, -1]], (1, 1))]
)
def test_repeated_eigenvalues_keep_their_structure(seed, core, blocks):
    rng = np.random.default_rng(seed)
    basis = unitary(rng, 3)
    truth = ks.Operator.from_ode(basis @ scipy.linalg.block_diag(core, -3) @ basis.T, dt=DT)
    before = rng.normal(size=(20, 3))
    operator = from_pydmd(fitted(pydmd.DMD(3), before, (before @ truth.to_matrix()).T), dt=DT)
    assert operator.spectrum().atoms[0].jordan_blocks == blocks
    assert_same_system(operator, truth)


@pytest.mark.filterwarnings("ignore::koopspace.ConditioningWarning")
@pytest.mark.parametrize("delays", [8, 12, 50])
def test_close_eigenvalues_with_nearly_parallel_modes_stay_apart(delays):
    signal = sum(np.cos(2 * np.pi * f * np.arange(4000) / 1000 + f) for f in (0.5, 1, 2))
    model = fitted(pydmd.HankelDMD(6, d=delays), signal[:, None])
    found = np.sort(from_pydmd(model, dt=1e-3).spectrum().frequencies)
    np.testing.assert_allclose(found, [-2, -1, -0.5, 0.5, 1, 2], atol=0.02)


def test_the_cylinder_wake_keeps_its_shedding_frequency(public_data):
    field = public_data("CylinderWakeRe100")["X"].reshape(150, -1)
    operator = from_pydmd(fitted(pydmd.DMD(2), field - field.mean(axis=0)), dt=0.1)
    np.testing.assert_allclose(np.abs(operator.spectrum().frequencies), [0.149] * 2, atol=0.002)


def test_a_zero_multiplier_needs_projected_modes(rng):
    matrix, before = np.array([[0.9, 1, 0], [0, 0.5, 2], [0, 0, 0]]), rng.normal(size=(9, 3))
    projected, exact = (fitted(pydmd.DMD(3, exact=e), before, matrix @ before.T) for e in (0, 1))
    assert_same_system(from_pydmd(projected, dt=1), ks.Operator.from_state_matrix(matrix, dt=1))
    with pytest.raises(ks.InvalidValueError, match="exact=False"):
        from_pydmd(exact, dt=1)


@pytest.mark.parametrize("enforce_zero", [True, False])
def test_a_sparse_model_has_only_the_modes_with_an_amplitude(rng, enforce_zero):
    hertz, sizes = np.array([0.3, 0.7, 1.1, 1.6, 2.2, 2.9]), [50, 40, 0.5, 0.5, 0.5, 0.5]
    waves = sizes * np.exp(DT * np.arange(100)[:, None] * (2j * np.pi * hertz - 0.05))
    data = (waves @ gaussian(rng, (6, 20), real=False)).real
    model = fitted(
        pydmd.SpDMD(12, gamma=3000, rho=100, verbose=False, enforce_zero=enforce_zero), data
    )
    assert len(model.eigs) == 12
    operator = from_pydmd(model, dt=DT)
    assert operator.is_real
    np.testing.assert_allclose(np.sort(operator.spectrum().frequencies), [-0.7, -0.3, 0.3, 0.7])


@pytest.mark.parametrize("is_looked_at", [False, True])
@pytest.mark.parametrize(
    "kind",
    [
        *(pydmd.DMD, pydmd.RDMD, pydmd.SubspaceDMD, pydmd.HankelDMD, pydmd.VarProDMD),
        partial(pydmd.SpDMD, verbose=False),
        partial(pydmd.HODMD, svd_rank_extra=-1),
        partial(pydmd.PiDMD, "diagonal", manifold_opt=3, compute_A=True),
    ],
)
def test_a_refitted_model_gives_its_new_fit(kind, is_looked_at):
    model, times = kind(svd_rank=3), [DT * np.arange(60)] * (kind is pydmd.VarProDMD)
    for power in 1, 2:
        fitted(model, trajectory(np.linalg.matrix_power(A, power)), *times)
        truth = ks.Operator.from_ode(power * ODE, dt=DT)
        assert_same_system(from_pydmd(model, dt=DT), truth)
        if is_looked_at:
            assert len(model.eigs) == 3
    if times and not is_looked_at:  # the adapter has left no stale cache for the user to find
        assert model.eigs.real.min() == pytest.approx(-1.2)


def test_variable_projection_leaves_out_the_modes_that_are_switched_off():
    model = fitted(pydmd.VarProDMD(3), trajectory(), DT * np.arange(60))
    model.modes_activation_bitmask = np.abs(model.eigs.imag) > 1
    assert from_pydmd(model, dt=DT).rank == 2


@pytest.mark.parametrize("compute_A", [False, True])
@pytest.mark.parametrize(("symmetry", "sign"), [("skewsymmetric", -1), ("symmetric", 1)])
def test_a_circulant_model_may_have_zero_multipliers(rng, symmetry, sign, compute_A):
    matrix = scipy.linalg.circulant([0, 0.4, 0, 0, 0, 0, 0, 0.4 * sign])
    before = rng.normal(size=(30, 8))
    model = pydmd.PiDMD(f"circulant_{symmetry}", svd_rank=-1, compute_A=compute_A)
    operator = from_pydmd(fitted(model, before, matrix @ before.T), dt=1)
    assert_same_system(operator, ks.Operator.from_state_matrix(matrix, dt=1))


def test_modes_that_define_no_operator_are_refused():
    scalar = fitted(pydmd.BOPDMD(svd_rank=2), trajectory(), DT * np.arange(60))
    scalar.operator._modes[:, 1] = scalar.operator._modes[:, 0]
    with pytest.raises(ks.InvalidValueError, match="dependent"):
        from_pydmd(scalar, dt=DT)
    silent = fitted(pydmd.DMD(3), trajectory())
    silent.modes_activation_bitmask = [False] * 3
    with pytest.raises(ks.InvalidValueError, match="no active mode"):
        from_pydmd(silent, dt=DT)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (pydmd.DMD, "unfitted DMD"),
        (pydmd.HankelDMD, "unfitted"),
        (pydmd.BOPDMD, "unfitted BOPDMD"),
        (pydmd.VarProDMD, "unfitted VarProDMD"),
        (pydmd.DMDc, "unfitted DMDc"),
        (lambda: fitted(pydmd.EDMD(svd_rank=3), trajectory()), "got EDMD"),
        (lambda: pydmd.MrDMD(pydmd.DMD()), "got MrDMD"),
        (lambda: fitted(PrePostProcessingDMD(pydmd.DMD()), trajectory()), "pre_post_processed"),
        (lambda: preprocessing.hankel_preprocessing(pydmd.HankelDMD(3, d=2), 2), "unfitted"),
        (
            lambda: fitted(
                preprocessing.hankel_preprocessing(pydmd.HankelDMD(d=2), 2), trajectory()
            ),
            "twice",
        ),
    ],
)
def test_unfitted_and_unsupported_models_are_refused(make, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        from_pydmd(make(), dt=DT)
