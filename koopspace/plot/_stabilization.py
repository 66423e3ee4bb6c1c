"""The stabilisation diagram."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from koopspace import estimators
from koopspace.data import Trajectory
from koopspace.plot._axes import axes, rate_units, unit
from koopspace.spectra import in_hertz

_DECADES = 8


def stabilization(
    trajectory: Trajectory,
    *,
    dt: float | None = None,
    max_order: int | None = None,
    lags: Iterable[float] | None = None,
    time_unit: str = "s",
    ax: Axes | None = None,
) -> Axes:
    """Draw the frequencies of models of every order and several lags, over the power spectrum.

    A true mode is a column of coloured dots: it keeps its frequency and damping as the order rises,
    at every lag. Dashed lines mark the modes that the default estimator keeps.

    Parameters
    ----------
    trajectory, dt, max_order, lags
        As in `koopspace.estimators.stabilization`, which returns the numbers.
    time_unit
        The unit that `dt` was given in. It only names the axis and the lags.
    ax
        Where to draw; by default, on a new figure.

    Returns
    -------
    Axes
        The axes. The spectrum is drawn in decibels, to no scale.

    Examples
    --------
    >>> from koopspace import plot
    >>> x = ks.datasets.Oscillators([2.0], channels=1).sample(20, dt=0.05, noise=0.1)
    >>> plot.stabilization(x, dt=0.05).get_ylabel()
    'model order'
    """
    hertz, seconds = rate_units(time_unit)[0], unit(time_unit, "time_unit")
    found = estimators.stabilization(trajectory, dt=dt, max_order=max_order, lags=lags)
    distinct, series = np.unique(found.lags, return_inverse=True)
    # The lags of one order stand a little apart, so that none hides another.
    x, y = in_hertz(found.eigenvalues.imag), found.orders + series / (len(distinct) + 1)
    levels = np.log10(np.maximum(found.power / found.power.max(), 10.0**-_DECADES))
    heights = 0.05 + 0.9 * (levels - levels.min()) / (np.ptp(levels) or 1)

    ax = axes(ax)
    upright = ax.get_xaxis_transform()
    ax.fill_between(found.frequencies, heights, color="0.88", transform=upright, label="power")
    ax.scatter(x[~found.is_stable], y[~found.is_stable], s=2, c="0.55", lw=0, label="not stable")
    for index, lag in enumerate(distinct):
        shown = found.is_stable & (series == index)
        ax.scatter(x[shown], y[shown], s=9, c=f"C{index}", lw=0, label=f"lag {lag:.3g} {seconds}")
    kept = in_hertz(found.supported.imag)
    ax.vlines(kept, 0, 1, "k", "dashed", label="kept", transform=upright, lw=0.6, zorder=2)
    ax.set(xlabel=f"frequency ({hertz})", ylabel="model order", ylim=(0, None))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize="small", frameon=False)
    return ax
