import numpy as np
import pytest
from kooplearn.kernel import GeneratorDirichlet, KernelRidge, NystroemKernelRidge
from kooplearn.linear_model import Ridge

import koopspace as ks
from koopspace.interop import from_kooplearn
from tests.interop.recordings import DT, TRUTH, A, assert_same_system, trajectory
from tests.systems import rotation

NYSTROEM = {"n_centers": 6, "random_state": 0}


@pytest.mark.parametrize("lag", [1, 3])
@pytest.mark.parametrize("reduced_rank", [True, False])
@pytest.mark.parametrize(
    ("kind", "options"), [(Ridge, {}), (KernelRidge, {}), (NystroemKernelRidge, NYSTROEM)]
)
def test_every_estimator_lands_on_the_true_operator(kind, options, reduced_rank, lag):
    model = kind(3, alpha=1e-10, lag_time=lag, reduced_rank=reduced_rank, **options)
    operator = from_kooplearn(model.fit(trajectory()), dt=DT)
    assert_same_system(operator, TRUTH**lag)
    assert operator.is_real


def test_repeated_pairs_stay_one_atom(rng):
    matrix, before = np.kron(np.eye(2), 0.9 * rotation(0.5)), rng.normal(size=(50, 4))
    # At a lag of 50 the first half of the rows is paired with the second.
    model = Ridge(lag_time=50, alpha=0, reduced_rank=False)
    operator = from_kooplearn(model.fit(np.vstack([before, before @ matrix.T])), dt=0.02)
    assert_same_system(operator, ks.Operator.from_state_matrix(matrix, dt=1.0), 1e-12)


@pytest.mark.parametrize(("kind", "options"), [(KernelRidge, {}), (NystroemKernelRidge, NYSTROEM)])
@pytest.mark.parametrize(
    ("settings", "kernel"),
    [
        ({"kernel": "rbf", "gamma": 1 / (2 * 1.7**2)}, ks.GaussianKernel(1.7)),
        (
            {"kernel": "poly", "gamma": 1 / 9, "degree": 2, "coef0": 0.5},
            ks.PolynomialKernel(2, length_scale=3, offset=0.5),
        ),
    ],
)
def test_kernel_models_keep_their_eigenfunctions(rng, kind, options, settings, kernel):
    model = kind(4, alpha=1e-4, lag_time=2, **settings, **options).fit(trajectory())
    operator, points = from_kooplearn(model, dt=DT), rng.normal(size=(20, 3))
    assert operator.space == ks.KernelSpace(kernel)
    values, left, right = model.eig(eval_left_on=points, eval_right_on=points)
    assert len(operator.spectrum().atoms) == len(values) == 4
    for atom in operator.spectrum().atoms:
        multiplier = np.exp(atom.eigenvalue * 2 * DT)
        at = np.abs(values - multiplier).argmin()
        assert values[at] == pytest.approx(multiplier, abs=1e-8)
        for vector, theirs in (atom.right, right[:, at]), (atom.left.conj(), left[:, at]):
            mine = operator.space.evaluate(vector, points)[:, 0]
            cosine = abs(np.vdot(mine, theirs)) / np.linalg.norm(mine) / np.linalg.norm(theirs)
            assert cosine == pytest.approx(1, abs=1e-8)


def test_a_callable_kernel_needs_the_space_that_matches_it():
    model = KernelRidge(3, kernel=np.dot, alpha=1e-10).fit(trajectory(steps=30))
    operator = from_kooplearn(model, dt=DT, space=ks.KernelSpace(ks.LinearKernel()))
    coordinates = operator.space.vectors(np.eye(3), np.eye(3))
    np.testing.assert_allclose(coordinates.inner(operator.apply(coordinates)), A.T, atol=1e-6)
    with pytest.raises(ks.InvalidValueError, match="pass space=KernelSpace"):
        from_kooplearn(model, dt=DT)
    for wrong in ks.KernelSpace(ks.GaussianKernel(1.0)), ks.CoordinateSpace(3):
        with pytest.raises(ks.InvalidValueError, match="Gram matrix is not that of"):
            from_kooplearn(model, dt=DT, space=wrong)


@pytest.mark.parametrize("alpha", [0, None])
def test_the_unregularised_fit_is_wrong_and_refused(alpha):
    model = Ridge(alpha=alpha).fit(trajectory())
    assert np.abs(model.estimator_ - A.T).max() > 0.01
    with pytest.raises(ks.InvalidValueError, match=f"alpha={alpha}"):
        from_kooplearn(model, dt=DT)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Ridge(), "unfitted Ridge"),
        (NystroemKernelRidge(), "unfitted Nystroem"),
        (Ridge, "got Ridge itself"),
        (GeneratorDirichlet(1.0), "got GeneratorDirichlet"),
        (A, "got ndarray"),
    ],
)
def test_unfitted_and_unsupported_models_are_refused(model, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        from_kooplearn(model, dt=DT)
