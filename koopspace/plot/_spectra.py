"""Systems as clouds of atoms, and the moves between them."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle, FancyArrowPatch

from koopspace import _checks as check
from koopspace._collections import Many
from koopspace.barycenters import DEFAULT_METRIC
from koopspace.errors import InvalidValueError
from koopspace.metrics import (
    System,
    Transport,
    TransportMetric,
    check_transport_metric,
    spectrum_of,
)
from koopspace.plot._axes import (
    axes,
    color_bar,
    color_values,
    dots,
    legend_classes,
    rate_units,
    side_legend,
    unit,
)
from koopspace.spectra import SpectralMeasure
from koopspace.typing import ArrayLike, FloatArray

_Groups: TypeAlias = Sequence[tuple[str | None, list[int]]]

_LARGEST_AREA = 100.0  # in points²
_COLORS = 10
# A legend this short can find an empty corner, and so needs no margin around the caller's axes.
_SHORT_LEGEND = 4
_GREY = "0.75"


def atoms(
    systems: System | Many[System],
    *,
    labels: str | Iterable[object] | None = None,
    time_unit: str = "s",
    ax: Axes | None = None,
) -> Axes:
    """Draw each atom at its frequency and decay rate, with an area in proportion to its weight.

    Parameters
    ----------
    systems
        An operator or a spectral measure, or several. Up to ten get a colour each.
    labels
        One for each system, for the legend. Equal labels share a colour; at most 60 may differ.
        A legend of more than four stands beside the axes.
    time_unit
        The unit that `dt` was given in. It only names the axes.
    ax
        Where to draw; by default, on a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from koopspace import plot
    >>> system = ks.datasets.Oscillators([1.0, 2.0]).operator(dt=0.1)
    >>> plot.atoms(system).get_xlabel()
    'frequency (Hz)'
    """
    measures = _measures(systems)
    groups = _groups(labels, len(measures))
    ax = _plane(ax, measures, time_unit)
    _clouds(ax, [_positions(measure) for measure in measures], _areas(measures), groups)
    return ax


def unit_disc(
    systems: System | Many[System],
    *,
    labels: str | Iterable[object] | None = None,
    dt: float | None = None,
    time_unit: str = "s",
    ax: Axes | None = None,
) -> Axes:
    """Draw the multipliers ν = exp(λ dt) and the unit circle, inside which modes decay.

    Parameters
    ----------
    systems, labels, time_unit, ax
        As in `atoms`.
    dt
        The one step over which all systems are shown; by default the shortest of theirs. A longer
        step spreads out a finely sampled spectrum.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from koopspace import plot
    >>> system = ks.datasets.Oscillators([1.0, 2.0]).operator(dt=0.1)
    >>> plot.unit_disc(system).has_data()
    True
    """
    measures = _measures(systems)
    groups = _groups(labels, len(measures))
    if dt is None:
        dt = min((measure.dt for measure in measures if measure.dt is not None), default=None)
    if dt is None:
        raise InvalidValueError("dt is None and no system has a sampling step: pass dt=")
    dt = check.positive(dt, "dt")
    if (growth := -dt * min(measure.decay_rates.min() for measure in measures)) > 100:
        raise InvalidValueError(
            f"a mode grows by exp({growth:.3g}) over dt={dt:g}: pass a shorter dt"
        )
    over = f"multiplier over {dt:g} {unit(time_unit, 'time_unit')}"
    multipliers = [np.exp(measure.eigenvalues * dt) for measure in measures]

    ax = axes(ax)
    ax.add_patch(Circle((0, 0), 1, fill=False, color=_GREY, zorder=0))
    ax.axhline(0, color=_GREY, linewidth=0.5, zorder=0)
    ax.axvline(0, color=_GREY, linewidth=0.5, zorder=0)
    ax.set(xlabel=f"{over}, real part", ylabel="imaginary part", aspect="equal")
    _clouds(ax, [np.column_stack([z.real, z.imag]) for z in multipliers], _areas(measures), groups)
    return ax


def transport(
    plan: Transport,
    *,
    labels: Iterable[object] = ("source", "target"),
    show_costs: bool = False,
    time_unit: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw two clouds of atoms, and each move as an arrow whose width is in proportion to its mass.

    A move that changes only the shape of a mode has no length: its two markers coincide. Under
    `unmatched`, a mode that vanished or appeared has no arrow, and is labelled so.

    Parameters
    ----------
    plan
        The result of `metric.transport(a, b)`.
    labels
        The names of the two systems.
    show_costs
        Whether to write each move's ground cost on its arrow.
    time_unit, ax
        As in `atoms`. The default unit is the plan's own: "s", or "sample" under `PerSample`.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from koopspace import plot
    >>> system = ks.datasets.Oscillators([1.0, 2.0]).operator(dt=0.1)
    >>> plot.transport(ks.SGOT().transport(system, system @ system)).has_data()
    True
    """
    check.instance(Transport, "metric.transport(a, b)")(plan, "plan")
    measures = plan.source, plan.target
    groups, show_costs = _groups(labels, 2), check.flag(show_costs, "show_costs")
    (starts, ends), areas = map(_positions, measures), _areas(measures)

    ax = _plane(ax, measures, plan.time_unit if time_unit is None else time_unit)
    _clouds(ax, [starts, ends], areas, groups)
    for i, j in np.argwhere(plan.plan).tolist():
        arrow = FancyArrowPatch(
            tuple(starts[i]),
            tuple(ends[j]),
            arrowstyle="-|>",
            mutation_scale=13,
            shrinkA=math.sqrt(areas[0][i]) * 0.6 + 2,
            shrinkB=math.sqrt(areas[1][j]) * 0.6 + 2,
            linewidth=2 * plan.plan[i, j] / plan.plan.max(),
            color="0.35",
        )
        ax.add_artist(arrow)
        if show_costs:
            ax.annotate(
                f"{plan.cost_matrix[i, j]:.3g}",
                tuple((starts[i] + ends[j]) / 2),
                ha="center",
                va="center",
                bbox={"boxstyle": "round,pad=0.15", "color": ax.get_facecolor()},
                fontsize="small",
                color="0.25",
            )
    for word, modes in ("vanished", plan.vanished), ("appeared", plan.appeared):
        for mode in modes:
            ax.annotate(
                word,
                (mode.atom.frequency, mode.atom.decay_rate),
                xytext=(0, 8),
                textcoords="offset points",
                ha="center",
                fontsize="small",
                color="0.25",
            )
    return ax


def interpolation(
    path: Many[System],
    *,
    positions: ArrayLike | None = None,
    metric: TransportMetric | None = None,
    time_unit: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the atoms of a sequence of systems, with a line along the track of each mode.

    Parameters
    ----------
    path
        Two or more systems in one space, such as `[interpolate(a, b, t) for t in positions]`.
    positions
        The number that colours each system. The default runs evenly from 0 to 1.
    metric
        Its plans join each system to the next. The default is the barycenter's, `SGOT(p=2, q=2)`.
    time_unit, ax
        As in `transport`.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from koopspace import plot
    >>> system = ks.datasets.Oscillators([1.0, 2.0]).operator(dt=0.1)
    >>> plot.interpolation([system, 0.9 * system]).has_data()
    True
    """
    metric = DEFAULT_METRIC if metric is None else metric
    check_transport_metric(metric, "metric")
    systems = _measures(path, "path")
    size = check.count(len(systems), "the number of systems in path", minimum=2)
    given = np.linspace(0, 1, size) if positions is None else positions
    colors = color_values(given, "positions", size=size, of="systems")
    plans = [metric.transport(a, b) for a, b in pairwise(systems)]
    measures = [plans[0].source, *(plan.target for plan in plans)]
    points = [_positions(measure) for measure in measures]
    tracks = [
        (starts[i], ends[j])
        for plan, (starts, ends) in zip(plans, pairwise(points), strict=True)
        for i, j in np.argwhere(plan.plan).tolist()
    ]

    ax = _plane(ax, measures, plans[0].time_unit if time_unit is None else time_unit)
    ax.add_collection(LineCollection(tracks, color=_GREY, zorder=1))
    x, y = np.concatenate(points).T
    colored = ax.scatter(
        x,
        y,
        s=np.concatenate(_areas(measures)) / 2,
        c=np.repeat(colors, [len(measure) for measure in measures]),
        edgecolors="white",
        linewidths=0.5,
        zorder=2,
    )
    color_bar(ax, colored, "position along the path")
    return ax


def _measures(systems: System | Many[System], name: str = "systems") -> list[SpectralMeasure]:
    if not isinstance(systems, Iterable) or (isinstance(systems, np.ndarray) and systems.ndim != 1):
        return [spectrum_of(systems, name)]
    members = check.items(systems, name)
    check.count(len(members), f"the length of {name}")
    return [spectrum_of(system, f"{name}[{index}]") for index, system in enumerate(members)]


def _groups(labels: str | Iterable[object] | None, size: int) -> _Groups:
    """Each label with the systems that have it. Without labels, a few systems stand alone."""
    if labels is None and size > _COLORS:
        return [(None, list(range(size)))]
    if labels is None:
        return [(None, [index]) for index in range(size)]
    given = [labels] if isinstance(labels, str) else labels
    return list(legend_classes(given, size=size, of="systems").items())


def _positions(measure: SpectralMeasure) -> FloatArray:
    return np.column_stack([measure.frequencies, measure.decay_rates])


def _areas(measures: Sequence[SpectralMeasure]) -> list[FloatArray]:
    heaviest = max(measure.weights.max() for measure in measures)
    return [_LARGEST_AREA * measure.weights / heaviest for measure in measures]


def _plane(ax: Axes | None, measures: Sequence[SpectralMeasure], time_unit: str) -> Axes:
    """Axes of frequency and decay rate, with a line at the edge of stability."""
    hertz, rate = rate_units(time_unit)
    ax = axes(ax)
    ax.set(xlabel=f"frequency ({hertz})", ylabel=f"decay rate ({rate})")
    ax.axhline(0, color=_GREY, linewidth=0.8, zorder=0)
    values = np.concatenate([measure.eigenvalues for measure in measures])
    # Left alone, the rounding errors of undamped modes would fill the picture.
    if np.abs(values.real).max() < 1e-9 * (size := np.abs(values).max()):
        ax.update_datalim([(0, -size / 100), (0, size / 100)], updatex=False)
    ax.margins(0.08)
    return ax


def _clouds(
    ax: Axes, points: Sequence[FloatArray], areas: Sequence[FloatArray], groups: _Groups
) -> None:
    for label, members in groups:
        places, sizes = (np.concatenate([part[i] for i in members]) for part in (points, areas))
        dots(ax, places, sizes, label)
    if not any(label for label, _ in groups):
        return
    if len(ax.get_legend_handles_labels()[1]) > _SHORT_LEGEND:
        side_legend(ax)
    else:
        ax.legend()
