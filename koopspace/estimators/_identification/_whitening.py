"""Whitening by a covariance."""

import numpy as np
import scipy.linalg

from koopspace._lapack import lapack
from koopspace.typing import Array


def cholesky(covariance: Array, floor: float) -> Array:
    """The lower Cholesky factor, once the floor has been added as if it were white noise."""
    return np.linalg.cholesky(covariance + floor * np.eye(len(covariance)))


def is_positive(covariance: Array, floor: float) -> bool:
    """Whether every direction has more variance than `floor`."""
    return not lapack("potrf", covariance)(covariance - floor * np.eye(len(covariance)))[1]


def whiten(root: Array, target: Array, *, adjoint: bool = False) -> Array:
    """root⁻¹ · target, or root⁻ᴴ · target."""
    # SciPy's own solver spends longer on its checks than a small system takes.
    trsm = scipy.linalg.get_blas_funcs("trsm", (root, target))
    return np.asarray(trsm(1.0, root, target, lower=True, trans_a=2 * adjoint))
