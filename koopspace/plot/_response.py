"""The frequency response of a forced system."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from koopspace import _checks as check
from koopspace.estimators import FittedModel
from koopspace.plot._axes import axes, literal, rate_units
from koopspace.spectra import in_hertz
from koopspace.typing import ArrayLike, FloatArray

_MAX_LABELS = 12


def frequency_response(
    model: FittedModel,
    frequencies: ArrayLike | None = None,
    *,
    part: Literal["magnitude", "phase"] = "magnitude",
    time_unit: str = "s",
    ax: Axes | None = None,
) -> Axes:
    """Draw `model.frequency_response`: one curve for each input and channel.

    Parameters
    ----------
    model
        The fit to a recording with known inputs.
    frequencies
        In Hz. The default runs up to the Nyquist frequency, and resolves every peak.
    part
        "magnitude", on a logarithmic scale, or "phase", in degrees.
    time_unit
        The unit that `dt` was given in. It only names the axis.
    ax
        Where to draw; by default, on a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from koopspace import plot
    >>> push = np.random.default_rng(0).normal(size=300)
    >>> x = np.convolve(push, 0.8 ** np.arange(300))[:300]
    >>> model = ks.ReducedRank().fit(ks.Recording(x, dt=0.1, inputs=push))
    >>> plot.frequency_response(model).get_yscale()
    'log'
    """
    check.instance(FittedModel, "estimator.fit(recording)")(model, "model")
    check.one_of("magnitude", "phase")(part, "part")
    hertz = rate_units(time_unit)[0]
    given = _resolving(model) if frequencies is None else frequencies
    x = np.sort(check.real_array(given, "frequencies", ndim=1))
    gains = model.frequency_response(x)
    curves = (
        np.abs(gains) if part == "magnitude" else np.degrees(np.unwrap(np.angle(gains), axis=0))
    )
    names = model.names or [f"channel {index}" for index in range(gains.shape[1])]

    ax = axes(ax)
    for channel, source in np.ndindex(gains.shape[1:]):
        origin = f" from input {source}" * (gains.shape[2] > 1)
        ax.plot(x, curves[:, channel, source], label=literal(f"{names[channel]}{origin}"))
    ax.set(xlabel=f"frequency ({hertz})", ylabel="gain" if part == "magnitude" else "phase (°)")
    ax.set_yscale("log" if part == "magnitude" else "linear")
    if gains[0].size <= _MAX_LABELS:
        ax.legend(fontsize="small", frameon=False)
    return ax


def _resolving(model: FittedModel) -> FloatArray:
    """An even grid, and points across each peak that are even in its phase."""
    nyquist, values = 0.5 / model.dt, model.eigenvalues
    across = values.imag + np.outer(np.tan(np.linspace(-1.5, 1.5, 24)), values.real)
    lowest = 0 if model.operator.is_real else -nyquist
    points = np.append(np.linspace(lowest, nyquist, 401)[1:], in_hertz(across))
    return np.asarray(points[(lowest < points) & (points <= nyquist)])
