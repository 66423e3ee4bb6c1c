"""Which modes of a noise-driven signal are the system's.

A long real recording supports far more states than the system has. Coloured forcing, anti-aliasing
filters, drifting stiffness and slightly nonlinear sensors each add some. They must be fitted, or
they would bias the rest, but they are not returned.
"""

from collections.abc import Sequence

import numpy as np

from koopspace.estimators._identification._modes import Mode

# A mode counts if its predictability is this many times what chance gives.
_CLEAR = 1.15
# Only a mode below this share of the variance of the resonances can be an artefact.
_FAINT = 0.02
# A mode above this damping ratio makes no peak in a spectrum.
_BROAD = 0.2
# An artefact's predictability is this far behind the typical resonance's, and under this limit.
_BEHIND, _PREDICTABLE = 2.0, 1.4


def screened(modes: Sequence[Mode], *, is_hidden: bool) -> list[Mode]:
    """The modes that are more than chance and, if their state `is_hidden`, no artefacts."""
    clear = [mode for mode in modes if mode.predictability > _CLEAR * mode.chance]
    peaks = [mode for mode in clear if not _is_broad(mode)]
    if not (peaks and is_hidden):
        return clear
    variances = np.array([_whole_variance(mode) for mode in peaks])
    predictability, error, decay_rate = np.quantile(
        [(mode.predictability, abs(mode.error), mode.decay_rate) for mode in peaks],
        0.5,
        axis=0,
        weights=variances,
        method="inverted_cdf",
    )
    bar = min(predictability - _BEHIND, _PREDICTABLE)

    def is_artefact(mode: Mode) -> bool:
        is_colour = _is_broad(mode) and mode.decay_rate > decay_rate
        # A faint steady tone is hard to predict too, but its error is tiny.
        return is_colour or (mode.predictability < bar and abs(mode.error) > error / 2)

    faint = _FAINT * variances.sum()
    return [mode for mode in clear if _whole_variance(mode) > faint or not is_artefact(mode)]


def _whole_variance(mode: Mode) -> float:
    return float(np.vdot(mode.shape, mode.shape).real) * (1 + mode.is_paired)


def _is_broad(mode: Mode) -> bool:
    return mode.decay_rate > _BROAD * abs(mode.eigenvalue)
