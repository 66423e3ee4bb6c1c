"""The estimator of the SGOT paper: a ridge regression of each step on the one before."""

import numpy as np

from koopspace import _checks as check
from koopspace.estimators import _kernel, _linear
from koopspace.estimators._linear import Regression
from koopspace.estimators._transitions import Transitions
from koopspace.operators import Operator
from koopspace.spaces import CoordinateSpace, Factors, KernelSpace
from koopspace.typing import Array

_MAX_CORE_CONDITION = 1e4
# Sums over many samples leave more rounding than one operation does. Allowing for it lets
# noise-free data show its repeated eigenvalues and Jordan blocks.
CORE_PRECISION = 1e-12
# Half precision averages out over the samples, and taken at face value would merge slow modes.
_COARSEST = check.SINGLE_EPS


def ridge_operator(
    transitions: Transitions, space: CoordinateSpace | KernelSpace, problem: Regression
) -> Operator:
    """T = right · leftᴴ, written around its matrix on `right` where that can be inverted.

    Those observables have unit variance, so that matrix is well conditioned even if T, in channels
    of very different sizes, is so far from normal that its eigenvalues would be lost.
    """
    if isinstance(space, KernelSpace):
        right, left = _kernel.solve(transitions, space, problem)
    else:
        columns, duals = _linear.solve(transitions, problem)
        right, left = space.vectors(columns), space.functionals(duals)
        if (around := around_core(columns, duals)) is not None:
            core, left = around[0], space.functionals(around[1])
            precision = max(CORE_PRECISION, min(transitions.recording.precision, _COARSEST))
            return Operator.from_biorthogonal(
                right, core, left, dt=transitions.step, precision=precision
            )
    return Operator(factors=Factors(right, np.eye(len(right)), left), dt=transitions.step)


def around_core(right: Array, left: Array) -> tuple[Array, Array] | None:
    """(C, G) with right · leftᴴ = right · C · Gᴴ and Gᴴ right = I, for one map or a stack.

    It is None if any C is badly conditioned.
    """
    core = left.conj().mT @ right
    gains = np.linalg.svd(core, compute_uv=False)
    if not (gains[..., -1] * _MAX_CORE_CONDITION > gains[..., 0]).all():
        return None
    return core, left @ np.linalg.inv(core).conj().mT
