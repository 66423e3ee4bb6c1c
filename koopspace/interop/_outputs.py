"""The free response of a state-space model as its outputs see it, whatever its state basis."""

import numpy as np
import scipy.linalg

from koopspace import _checks as check
from koopspace.errors import InvalidValueError
from koopspace.features import Delay
from koopspace.interop._models import MAX_CONDITION
from koopspace.operators import Operator
from koopspace.spaces import Space
from koopspace.typing import Array, ArrayLike

# A direction of the state that reaches the outputs more weakly than this is taken for rounding.
_UNSEEN_BELOW = 1e-11
_ON_STATES = 'pass on="states" for the model\'s own coordinates'


def on_outputs(
    A: ArrayLike,
    C: ArrayLike,
    *,
    dt: float,
    is_continuous: bool,
    features: Delay | None,
    space: Space | None,
) -> Operator:
    """The operator of the state matrix O A O⁺, where O maps a state to a window of its outputs."""
    precision = check.precision(A, C)
    a, c = check.square_matrix(A, "model's A"), check.array(C, "model's C", ndim=2)
    # The coefficients of a transfer function span many orders of magnitude.
    a, (scales, _) = scipy.linalg.matrix_balance(a, permute=False, separate=True)
    c = c * scales
    seen, samples = _observable(a, c, max(_UNSEEN_BELOW, 10 * precision))
    if not samples:
        raise InvalidValueError(f"no output of model depends on its state: {_ON_STATES}")
    if len(seen) < len(a):
        a, c = seen @ a @ seen.conj().T, c @ seen.conj().T
    if features is None and samples > 1:
        features = Delay(samples * dt)
    if space is not None and features is not None:
        raise InvalidValueError(
            f"model's outputs are read through {features!r}, which has its own space: leave space "
            f"out, or {_ON_STATES}"
        )
    window = c
    if features is not None:
        window = _window(scipy.linalg.expm(a * dt) if is_continuous else a, c, features, dt)
        space = features.space(len(c), dt=dt)
    sizes = np.hypot.reduce(np.abs(window), axis=0) + 1e-300
    condition = np.linalg.cond(window / sizes) if len(window) >= len(a) else np.inf
    if not condition <= MAX_CONDITION:
        raise InvalidValueError(
            f"{features or 'one sample'} of the outputs at dt={dt:g} cannot tell the {len(a)} "
            f"states of model apart (condition number {condition:.3g}): pass a features=Delay(...) "
            f"that spans its slowest mode, with a dt that resolves its fastest; or {_ON_STATES}"
        )
    q, r = np.linalg.qr(window / sizes)
    inverse = scipy.linalg.solve_triangular(r, q.conj().T) / sizes[:, None]
    return Operator.from_biorthogonal(
        inverse.T,
        a.T,
        window.conj(),
        dt=dt,
        is_generator=is_continuous,
        precision=precision,
        space=space,
    )


def _observable(a: Array, c: Array, tolerance: float) -> tuple[Array, int]:
    """Orthonormal rows that span C, C A, C A² and so on, and how many of those terms it takes.

    Each term is orthogonalised before the next is formed, since the powers themselves soon become
    parallel within rounding.
    """
    seen, terms = c[:0], 0
    newest, a = c / (np.hypot.reduce(np.abs(c), axis=1)[:, None] + 1e-300), a / _size(a)
    while len(newest) and len(seen) < len(a):
        for _ in range(2):  # the second pass removes the rounding of the first
            newest = newest - newest @ seen.conj().T @ seen
        _, strengths, rows = np.linalg.svd(newest, full_matrices=False)
        rows = rows[strengths > tolerance][: len(a) - len(seen)]
        seen, terms, newest = np.vstack([seen, rows]), terms + bool(len(rows)), rows @ a
    return seen, terms


def _size(matrix: Array) -> float:
    return float(np.abs(matrix).max()) or 1.0


def _window(step: Array, c: Array, features: Delay, dt: float) -> Array:
    """The (features, states) matrix from the state at the start of a window to its features."""
    outputs = [c]
    for _ in range(features.memory(dt=dt)):
        outputs.append(outputs[-1] @ step)
    # Each state's response counts as further channels.
    return features(np.reshape(outputs, (len(outputs), -1)), dt=dt).reshape(-1, len(step))
