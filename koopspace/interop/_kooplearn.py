"""Operators from kooplearn's estimators."""

from typing import Any

import numpy as np

from koopspace import _checks as check
from koopspace.errors import InvalidValueError
from koopspace.interop._models import supported, unfitted
from koopspace.kernels import GaussianKernel, PolynomialKernel
from koopspace.operators import Operator
from koopspace.spaces import Kernel, KernelSpace, Space
from koopspace.typing import FloatArray

_MODELS = "Ridge", "KernelRidge", "NystroemKernelRidge"
_PROBE_POINTS = 32


def from_kooplearn(model: object, *, dt: float, space: Space | None = None) -> Operator:
    """The operator of a fitted `Ridge`, `KernelRidge` or `NystroemKernelRidge` of kooplearn 2.

    It is read from the model's factors, so repeated eigenvalues and Jordan blocks are kept.

    Parameters
    ----------
    model
        The fitted estimator.
    dt
        The sampling step of its data, in seconds. The operator spans `lag_time` such steps.
    space
        The default is the Euclidean space for `Ridge` and the "linear" kernel, and the space of
        `GaussianKernel` for "rbf" or of `PolynomialKernel` for "poly". Any other kernel needs a
        `KernelSpace`, which is checked against the model's Gram matrix.

    Returns
    -------
    Operator
        The same dynamics, acting on observables.

    Examples
    --------
    >>> from kooplearn.linear_model import Ridge
    >>> from koopspace.interop import from_kooplearn
    >>> series = ks.datasets.Oscillators([0.5]).sample(10, dt=0.1)
    >>> from_kooplearn(Ridge(n_components=2).fit(series), dt=0.1).spectrum().frequencies.round(3)
    array([ 0.5, -0.5])
    """
    name = supported(model, "kooplearn", _MODELS, "or use Operator.from_factors")
    fitted: Any = model
    if not hasattr(fitted, "U_"):
        raise unfitted(model)
    step = check.positive(dt, "dt") * fitted.lag_time
    if name != "Ridge":
        return _from_kernel_model(fitted, step, space)
    if fitted.reduced_rank and not fitted.alpha:
        raise InvalidValueError(
            f"model has alpha={fitted.alpha}, for which kooplearn's reduced-rank fit has wrong "
            "eigenvalues: fit it with a small alpha such as 1e-12, or with reduced_rank=False"
        )
    return Operator.from_factors(fitted.U_, fitted.cov_XY_.T @ fitted.U_, dt=step, space=space)


def _from_kernel_model(model: Any, dt: float, space: Space | None) -> Operator:  # noqa: ANN401
    """T f = Σᵢ k(xᵢ, ·) (U Vᵀ f(y))ᵢ / n, over the n pairs (x, y) that the model kept."""
    kept = getattr(model, "nys_centers_idxs_", slice(None))
    before, after = model.X_fit_[: -model.lag_time][kept], model.X_fit_[model.lag_time :][kept]
    right, left = model.U_ / len(before), model.V_.conj()
    if model.kernel == "linear" and not isinstance(space, KernelSpace):
        return Operator.from_factors(before.T @ right, after.T @ left, dt=dt, space=space)
    if space is None:
        space = KernelSpace(_kernel(model.kernel, model.gamma_, model.degree, model.coef0))
    space = _matching(space, after, before, model.kernel_YX_)
    operator = Operator.from_factors(
        space.vectors(right, before), space.vectors(left, after), dt=dt
    )
    return Operator(factors=operator.factors, dt=dt, precision=check.precision(model.U_))


def _kernel(name: object, gamma: float, degree: float, offset: float) -> Kernel:
    if name == "rbf" and gamma > 0:
        return GaussianKernel(_length(2 * gamma))
    if name in ("poly", "polynomial") and gamma > 0 and degree == int(degree) > 0 and offset >= 0:
        return PolynomialKernel(int(degree), length_scale=_length(gamma), offset=offset)
    raise InvalidValueError(
        f"model has kernel={check.describe(name)}, which with its settings is none of koopspace's "
        "kernels: if it is positive definite, write it as a Kernel and pass space=KernelSpace(...)"
    )


def _length(inverse_square: float) -> float:
    # Spaces are compared exactly, so the rounding in gamma = 1 / 2ℓ² must not show in ℓ.
    return float(f"{inverse_square**-0.5:.15g}")


def _matching(space: Space, rows: FloatArray, columns: FloatArray, gram: FloatArray) -> KernelSpace:
    """`space`, if its kernel gives the Gram matrix `gram` on a sample of the points."""
    if isinstance(space, KernelSpace):
        some = slice(None, None, 1 + len(gram) // _PROBE_POINTS)
        ours = space.kernel(rows[some].astype(float), columns[some].astype(float))
        error = np.abs(ours - gram[some, some]).max()
        if error <= np.sqrt(check.precision(gram)) * np.abs(ours).max():
            return space
    raise InvalidValueError(
        f"model's Gram matrix is not that of space={space!r}: pass the KernelSpace of the kernel "
        "that it was fitted with"
    )
