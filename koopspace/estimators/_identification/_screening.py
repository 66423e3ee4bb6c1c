"""Which modes of a noise-driven signal are the system's.

A long real recording supports far more states than the system has. Coloured forcing, anti-aliasing
filters, drifting stiffness and slightly nonlinear sensors each add some. They must be fitted, or
they would bias the rest, but they are not returned.
"""

from collections.abc import Sequence

import numpy as np

from koopspace.estimators._identification._modes import Mode

# A mode counts from so many times the predictability of chance, and is marginal up to so many.
_CLEAR, _MARGINAL = 1.15, 1.5
# A multiplier with this relative error is hardly known.
_VAGUE = 0.1
# Only a mode below this share of the variance of the resonances can be an artefact.
FAINT = 0.02
# A mode is steady if it decays by less than this over the recording.
_STEADY = 0.2
# An artefact's predictability is this far behind the typical resonance's, and under this limit.
_BEHIND, PREDICTABLE = 2.0, 1.4


def screened(
    modes: Sequence[Mode], *, duration: float, is_hidden: bool, is_forced: bool = False
) -> list[Mode]:
    """The modes that are more than chance and, if their state `is_hidden`, no artefacts.

    If the signal `is_forced` by known inputs, a faint peak is no sign of an artefact.
    """
    slight = FAINT * sum(mode.whole_variance for mode in modes)
    clear = [m for m in modes if is_clear(m) and (m.variance > slight or not _is_flimsy(m))]
    # A steady tone, such as mains hum, is no measure of the modes that noise drives.
    peaks = [m for m in clear if not m.is_broad and not is_steady(m, duration)]
    if not (peaks and is_hidden):
        return clear
    variances = np.array([mode.whole_variance for mode in peaks])
    predictability, error, decay_rate = np.quantile(
        [(mode.predictability, abs(mode.error), mode.decay_rate) for mode in peaks],
        0.5,
        axis=0,
        weights=variances,
        method="inverted_cdf",
    )
    bar = 0 if is_forced else min(predictability - _BEHIND, PREDICTABLE)

    def is_artefact(mode: Mode) -> bool:
        is_colour = mode.is_broad and mode.decay_rate > decay_rate
        is_colour &= mode.is_real or (mode.predictability < PREDICTABLE and not is_forced)
        # A faint steady tone is hard to predict too, but its error is tiny.
        return is_colour or (mode.predictability < bar and abs(mode.error) > error / 2)

    faint = FAINT * variances.sum()
    return [mode for mode in clear if mode.whole_variance > faint or not is_artefact(mode)]


def is_clear(mode: Mode) -> bool:
    """Whether `mode` is more than chance."""
    # In a short record chance is so high that even a plain oscillation clears it narrowly.
    return mode.predictability > min(_CLEAR * mode.chance, max(mode.chance, 1))


def _is_flimsy(mode: Mode) -> bool:
    """Whether `mode` is marginal, and either hardly known or growing, as no driven mode can be."""
    is_vague = abs(mode.error) * mode.dt > _VAGUE
    return is_marginal(mode) and (is_vague or mode.decay_rate < -mode.error.real)


def is_marginal(mode: Mode) -> bool:
    """Whether `mode` is not far above chance."""
    return mode.predictability < _MARGINAL * mode.chance


def is_sharp(mode: Mode) -> bool:
    """Whether `mode` is far beyond chance."""
    return mode.predictability > 3 * mode.chance


def is_steady(mode: Mode, duration: float) -> bool:
    """Whether `mode` hardly decays in `duration` seconds."""
    return abs(mode.decay_rate) * duration < _STEADY
