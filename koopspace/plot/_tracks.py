"""Modes over time."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from koopspace import _checks as check
from koopspace.monitor import Tracks
from koopspace.plot._axes import axes, rate_units, unit

_NORMAL_QUANTILE, _MAX_LEGEND = 1.96, 10


def tracks(
    result: Tracks,
    *,
    quantity: Literal["frequency", "damping_ratio", "decay_rate"] = "frequency",
    time_unit: str = "s",
    ax: Axes | None = None,
) -> Axes:
    """Draw a line for each mode over time, in a band that holds the truth 95% of the time.

    A line breaks where windows lack the mode. A mode has one colour, whatever the `quantity`.

    Parameters
    ----------
    result
        From `koopspace.monitor.track`.
    quantity
        What to draw.
    time_unit
        The unit that `dt` was given in. It only names the axes.
    ax
        Where to draw; by default, on a new figure.

    Returns
    -------
    Axes
        The axes, with a legend if there are up to ten modes.

    Examples
    --------
    >>> from koopspace import monitor, plot
    >>> x = ks.datasets.Oscillators([2.0], decay_rates=0.5, diffusion=1).sample(100, dt=0.05)
    >>> plot.tracks(monitor.track(x, dt=0.05), quantity="damping_ratio").get_ylabel()
    'damping ratio'
    """
    check.instance(Tracks, "monitor.track(x, dt=dt)")(result, "result")
    hertz, rate = rate_units(time_unit)
    names = {
        "frequency": f"frequency ({hertz})",
        "damping_ratio": "damping ratio",
        "decay_rate": f"decay rate ({rate})",
    }
    check.one_of(*names)(quantity, "quantity")
    columns, modes = result.columns(), result.lives

    ax = axes(ax)
    for mode in modes:
        rows, colour = columns["mode"] == mode, f"C{mode}"
        values, errors = np.full((2, len(result)), np.nan)
        windows = np.searchsorted(result.times, columns["time"][rows])
        values[windows], errors[windows] = (columns[quantity + x][rows] for x in ("", "_error"))
        band = values - _NORMAL_QUANTILE * errors, values + _NORMAL_QUANTILE * errors
        ax.fill_between(result.times, *band, color=colour, alpha=0.25, lw=0)
        label = f"{mode}: {np.median(columns['frequency'][rows]):.3g} {hertz}"
        # Dots show a mode that lasts for one window.
        ax.plot(result.times, values, ".-", color=colour, lw=1, ms=2, label=label)
    ax.set(xlabel=f"time ({unit(time_unit, 'time_unit')})", ylabel=names[quantity])
    if 0 < len(modes) <= _MAX_LEGEND:
        ax.legend(title="mode", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
