import numpy as np
import pytest
import scipy.sparse
from deeptime.basis import Identity, Monomials
from deeptime.decomposition import DMD, EDMD, TICA, VAMP, KernelEDMD
from deeptime.kernels import GaussianKernel
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.msm import MarkovStateModel, MaximumLikelihoodMSM
from scipy.signal import lfilter

import koopspace as ks
from koopspace.interop import from_deeptime
from tests.interop.recordings import DT, TRUTH, A, assert_same_system, trajectory

CHAIN = np.array([[0.8, 0.2, 0], [0.05, 0.7, 0.25], [0.3, 0.1, 0.6]])


def pairs():
    return trajectory()[:-1], trajectory()[1:]


@pytest.mark.parametrize("estimator", [DMD(), DMD("standard"), EDMD(Identity()), VAMP()])
def test_estimators_and_their_models_land_on_the_true_operator(estimator):
    for model in estimator.fit(pairs()), estimator.fetch_model():
        operator = from_deeptime(model, dt=DT)
        assert_same_system(operator)
        assert operator.is_real


@pytest.mark.parametrize("scaling", [None, "kinetic_map"])
def test_vamp_spans_its_lag_whatever_its_scaling(scaling):
    model = VAMP(lagtime=3, scaling=scaling).fit(trajectory())
    assert_same_system(from_deeptime(model, dt=DT), TRUTH**3)


def test_vamp_with_dependent_channels_keeps_the_true_eigenvalues():
    operator = from_deeptime(VAMP(lagtime=1).fit(trajectory()[:, [0, 1, 2, 2]]), dt=DT)
    np.testing.assert_allclose(operator.spectrum().eigenvalues, TRUTH.spectrum().eigenvalues)


def test_tica_keeps_its_dimension_and_time_scales(rng):
    data = np.cumsum(rng.normal(size=(500, 4)), axis=0) + 3 * rng.normal(size=(500, 4))
    model = TICA(lagtime=2, dim=2).fit_fetch(data)
    measure = from_deeptime(model, dt=DT).spectrum()
    np.testing.assert_allclose(1 / measure.decay_rates, DT * model.timescales()[:2])


@pytest.mark.parametrize("dim", [None, 3])
def test_tica_has_every_kept_dimension_whatever_its_scaling(rng, dim):
    noise = rng.normal(size=(4, 20_000))
    poles = 0.99, 0.7, 0.5, 0.3
    slow = [lfilter([1], [1, -pole], row) for pole, row in zip(poles, noise, strict=True)]
    data = np.transpose(slow) @ rng.normal(size=(4, 5))  # one channel depends on the others
    plain, *scaled = (
        TICA(lagtime=5, dim=dim, scaling=scaling).fit_fetch(data)
        for scaling in (None, "kinetic_map", "commute_map")
    )
    assert not scaled[1].instantaneous_coefficients[:, 2].any()
    for model in scaled:
        operator = from_deeptime(model, dt=DT)
        assert operator.rank == (dim or 4)
        assert_same_system(operator, from_deeptime(plain, dt=DT))


def test_edmd_acts_on_the_coefficients_of_its_basis(rng):
    before, basis = rng.normal(size=(200, 3)), Monomials(2, 3)
    operator = from_deeptime(EDMD(basis).fit((before, before @ A.T)), dt=DT)
    observable, point = rng.normal(size=10), rng.normal(size=(1, 3))
    assert basis(point) @ operator.apply(observable) == pytest.approx(
        basis(point @ A.T) @ observable
    )


@pytest.mark.parametrize("held", [np.array, scipy.sparse.csr_matrix])
def test_a_markov_model_is_its_transition_matrix_over_its_lag(held):
    operator = from_deeptime(MarkovStateModel(held(CHAIN), lagtime=5), dt=DT)
    assert_same_system(operator, ks.Operator.from_matrix(CHAIN, dt=0.5), 1e-12)


def test_markov_states_keep_their_symbols():
    path = MarkovStateModel(CHAIN).simulate(2000, seed=0)

    def estimated(symbols):
        counts = TransitionCountEstimator(2, "sliding").fit_fetch(np.array(symbols)[path])
        return MaximumLikelihoodMSM(reversible=False).fit(counts.submodel_largest())

    model, space = estimated([0, 2, 3]), ks.CoordinateSpace(5)
    expected = np.zeros((5, 5))
    expected[np.ix_([0, 2, 3], [0, 2, 3])] = model.fetch_model().transition_matrix
    np.testing.assert_allclose(from_deeptime(model, dt=DT).to_matrix(), expected[:4, :4])
    operator = from_deeptime(model, dt=DT, space=space)
    assert_same_system(operator, ks.Operator.from_matrix(expected, dt=2 * DT), 1e-12)
    assert ks.SGOT()(operator, from_deeptime(estimated([0, 1, 2]), dt=DT, space=space)) > 0.1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (DMD, "unfitted DMD"),
        (lambda: VAMP(lagtime=1), "unfitted VAMP"),
        (MaximumLikelihoodMSM, "unfitted MaximumLikelihoodMSM"),
        (lambda: EDMD(Identity(), operator="perron-frobenius").fit(pairs()), 'operator="koopman"'),
        (lambda: KernelEDMD(GaussianKernel(1.0), 1e-3).fit(pairs()), "got KernelEDMDModel"),
        (lambda: CHAIN, "got ndarray"),
    ],
)
def test_unfitted_and_unsupported_models_are_refused(make, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        from_deeptime(make(), dt=DT)
