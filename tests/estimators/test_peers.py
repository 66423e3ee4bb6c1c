import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace.interop import from_kooplearn
from tests.estimators.reference import assert_eigenvalues, coloured_noise

PAPER = {"center": False, "debias": False}
both_estimators = pytest.mark.parametrize("kind", [ks.ReducedRank, ks.PrincipalComponents])


@both_estimators
def test_the_papers_estimator_is_kooplearns_ridge(kind, rng):
    from kooplearn.linear_model import Ridge

    x = coloured_noise(rng, 300, 7)
    alpha = 1e-2 * np.mean(x[:-2] ** 2)
    peer = Ridge(4, lag_time=2, alpha=alpha, reduced_rank=kind is ks.ReducedRank).fit(x)
    assert_allclose(kind(4, lag=2, **PAPER)(x, dt=1).to_matrix(), peer.estimator_, atol=1e-10)


@pytest.mark.parametrize("channels", [1, 8])
def test_the_papers_estimator_is_kooplearns_kernel_ridge(channels, rng):
    from kooplearn.kernel import KernelRidge

    x = coloured_noise(rng, 501, channels)
    peer = KernelRidge(3, kernel="rbf", gamma=1 / 32, alpha=1e-2 / 500).fit(x)
    ours = ks.ReducedRank(3, kernel=ks.GaussianKernel(4.0), **PAPER)(x, dt=1)
    theirs = from_kooplearn(peer, dt=1, space=ours.space)
    assert_eigenvalues(ours, theirs.spectrum().eigenvalues, 1e-7)
    assert ks.SGOT()(ours, theirs) < 1e-5


def test_principal_components_without_a_ridge_is_exact_dmd(rng):
    from pydmd import DMD

    x = coloured_noise(rng, 40, 100)
    peer = DMD(svd_rank=5, exact=True).fit(x.T)
    model = ks.PrincipalComponents(5, ridge=0, **PAPER).fit(x, dt=1)
    order = np.abs(np.exp(model.eigenvalues)[:, None] - peer.eigs).argmin(axis=1)
    assert_allclose(np.exp(model.eigenvalues), peer.eigs[order])
    shapes = peer.modes[:, order] / np.linalg.norm(peer.modes[:, order], axis=0)
    assert_allclose(np.abs(np.sum(model.modes.conj().T * shapes, axis=0)), 1)
