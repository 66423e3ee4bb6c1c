"""The false modes that filling its holes adds to a driven signal."""

import math
from collections.abc import Sequence

import numpy as np

from koopspace.estimators._identification._modes import Mode, total_variance
from koopspace.estimators._identification._signal import Signal
from koopspace.typing import FloatArray

# The kinks of an interpolant pass for fast modes with up to this share of the variance.
_KINKS = 3e-3
# An image is within so many errors of its place. Its amplitude is at most so many times that of its
# line if the holes were bridged straight, and the second if their values were drawn.
_APART, _BRIDGED_GAIN, _DRAWN_GAIN = 4, 4, 0.3


def without_bridges(modes: Sequence[Mode], signal: Signal) -> list[Mode]:
    """The modes that are neither kinks, nor images that regular holes make of stronger modes."""
    faint, hole = _KINKS * total_variance(modes), signal.overlap * signal.dt
    angles, sizes = signal.clock_lines
    sizes = sizes * (_BRIDGED_GAIN if signal.overlap else _DRAWN_GAIN)
    kept: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: mode.whole_variance, reverse=True):
        is_kink = mode.variance <= faint and abs(mode.eigenvalue) * hole >= math.pi
        if not (is_kink or any(_is_image(mode, p, angles, sizes, signal.dt) for p in kept)):
            kept.append(mode)
    return kept


def _is_image(mode: Mode, parent: Mode, angles: FloatArray, sizes: FloatArray, dt: float) -> bool:
    """Whether `mode` is `parent`, or its conjugate, moved in frequency by one of those lines."""
    sources = [parent.eigenvalue, parent.eigenvalue.conjugate()][: 1 + parent.is_paired]
    is_strong = sizes**2 * parent.whole_variance > mode.whole_variance / len(mode.shape)
    gaps = (mode.eigenvalue - np.array(sources))[:, None] * dt - 1j * angles[is_strong]
    reach = _APART * (abs(mode.error) + abs(parent.error)) * dt
    return bool((np.abs(np.exp(gaps) - 1) < reach).any())
