"""A penalty that keeps each eigenvalue within the range of those that it is matched with.

Along a direction that a cost does not see, the least error of smoothing or of differences would
carry the mean away. The penalty is zero inside the range, so it moves no minimum that lies there.
"""

import numpy as np

from koopspace.gradients import Matching, Modes, Problem
from koopspace.typing import ComplexArray

# A step of the size of the eigenvalues outside the range costs this many times the objective.
_STIFFNESS = 1e3


def stiffness(problem: Problem, value: float) -> float:
    """The factor on the squared `overshoot`. A cost with exact slopes needs none."""
    return 0.0 if problem.has_exact_slopes else _STIFFNESS * value / problem.unit**2


def overshoot(problem: Problem, modes: Modes, matching: Matching) -> ComplexArray:
    """How far each eigenvalue is outside the rectangle around its counterparts."""
    is_matched, parts = matching.plan > 0, []
    for part in np.real, np.imag:
        own, fixed = part(modes.eigenvalues), part(problem.fixed.eigenvalues)
        low = np.where(is_matched, fixed, np.inf).min(axis=1)
        high = np.where(is_matched, fixed, -np.inf).max(axis=1)
        parts.append(np.where(low <= high, own - np.clip(own, low, high), 0))
    return np.asarray(parts[0] + 1j * parts[1])
