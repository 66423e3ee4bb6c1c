"""Whether a collection holds gestures: series that are neither steady nor ring-downs.

The default fit takes a gesture for a few lifetimes of modes that noise drives. Their errors are
then so large that they merge at random, and two gestures of one kind get different ones.
"""

import math
from collections.abc import Sequence

import numpy as np

from koopspace.estimators._identification import Identified, Signal
from koopspace.typing import FloatArray

# Modes are vague if their errors are this share of their eigenvalues.
_VAGUE = 0.2
# Recordings swell together if they move this many times as much in one of so many parts as in
# another, by more than this chance would give, over at least so many recordings.
_PARTS, _SWELL, _CHANCE, _LEAST_MEMBERS = 6, 2.0, 1e-3, 10
# Recordings share their noise if their finest details are this correlated.
_SAME_NOISE = 0.2


def vague_motion(signal: Signal, found: Identified) -> FloatArray | None:
    """The squared steps of `signal`, if noise seems to drive its modes and they are vague."""
    variances = np.array([mode.variance for mode in found.modes])
    doubts = [abs(m.error) / max(abs(m.eigenvalue), abs(m.error), 1e-300) for m in found.modes]
    is_vague = found.is_driven and variances @ doubts >= _VAGUE * variances.sum()
    # Known inputs explain a swell, and plain regression has no place for them.
    if not is_vague or signal.inputs or signal.count(2) < _PARTS:
        return None
    steps = (np.diff(rows, axis=0) for rows in signal.chunks(2))
    return np.concatenate([np.sum(np.abs(part) ** 2, axis=1) for part in steps])


def are_gestures(members: Sequence[FloatArray | None]) -> bool:
    """Whether most have a `vague_motion`, and one that swells in the same part of each."""
    motions = [motion for motion in members if motion is not None and motion.any()]
    if len(motions) < _LEAST_MEMBERS or 2 * len(motions) <= len(members):
        return False
    from scipy.special import stdtrit

    shares = np.array([[p.mean() / m.mean() for p in np.array_split(m, _PARTS)] for m in motions])
    means = shares.mean(axis=0)
    rises = shares[:, means.argmax()] - shares[:, means.argmin()]
    # Student's test, of the best of all ordered pairs of parts.
    bar = stdtrit(len(rises) - 1, 1 - _CHANCE / (_PARTS * (_PARTS - 1)))
    is_sure = rises.mean() > bar * rises.std(ddof=1) / math.sqrt(len(rises))
    return bool(is_sure and means.max() > _SWELL * means.min()) and not _share_noise(motions)


def _share_noise(motions: Sequence[FloatArray]) -> bool:
    """Whether they are like simulations from one seed, which swell together by one accident."""
    length = min(map(len, motions))
    details = np.diff(np.sqrt([motion[:length] for motion in motions]), 2)
    details /= np.maximum(np.linalg.norm(details, axis=1, keepdims=True), 1e-300)
    return bool(np.median((details @ details.T)[np.triu_indices(len(motions), 1)]) > _SAME_NOISE)
