"""What all plots share: the axes, their units, and users' text."""

import math
import numbers
from collections.abc import Iterable, Sequence, Sized

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba

from koopspace import _checks as check
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.typing import FloatArray

MAX_CLASSES = 60
"""Ten colours times six markers."""

# Each marker, with the share of its nominal area that it covers.
_MARKERS = ("o", math.pi / 4), ("D", 1.0), ("^", 0.5), ("s", 1.0), ("v", 0.5), ("P", 5 / 9)
_MAX_TICKS = 30
_LEGEND_ROWS = 15
_TEX = str.maketrans(
    {c: f"\\{c}" for c in "#$%&_{}"} | {c: f"\\symbol{{{ord(c)}}}" for c in "\\^~"}
)


def axes(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new figure. Call it last, so that an error leaves no figure behind."""
    check.optional(check.instance(Axes, "plt.subplots()[1]"))(ax, "ax")
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def literal(label: object) -> str:
    """The string that Matplotlib shows as `label` reads, whoever builds the legend."""
    text = str(label)
    if mpl.rcParams["text.usetex"]:
        return text.translate(_TEX)
    if mpl.rcParams["text.parse_math"]:
        text = text.replace("$", r"\$")
    # A legend skips every label that starts with an underscore.
    return f" {text}" if text.startswith("_") else text


def literals(labels: Iterable[object], name: str, *, size: int, of: str) -> list[str]:
    """One `literal` for each of `size` things called `of`."""
    given = check.items(labels, name)
    _require_one_each(given, name, size, of)
    return [literal(label) for label in given]


def color_values(values: object, name: str, *, size: int, of: str) -> FloatArray:
    """The number that colours each of `size` things called `of`."""
    given = check.real_array(values, name, ndim=1)
    _require_one_each(given, name, size, of)
    return given


def _require_one_each(given: Sized, name: str, size: int, of: str) -> None:
    if len(given) != size:
        raise InvalidValueError(f"{name} has {len(given)} entries for {size} {of}: give one each")


def unit(value: object, name: str) -> str:
    """The name of a unit, as a `literal`."""
    check.instance(str, '"s" or "mm"')(value, name)
    return literal(value)


def rate_units(time_unit: object) -> tuple[str, str]:
    """The units of frequency and of decay rate."""
    name = unit(time_unit, "time_unit")
    return ("Hz", "1/s") if name == "s" else (f"cycles per {name}", f"per {name}")


def name_ticks(axis: Axis, positions: Sequence[float], names: Sequence[str]) -> None:
    """Label `positions`, or every k-th of them where all would overlap."""
    step = math.ceil(len(names) / _MAX_TICKS)
    axis.set_ticks(positions[::step], names[::step])
    if axis is axis.axes.xaxis and len(names[::step]) * max(map(len, names)) > 40:
        axis.set_tick_params(labelrotation=90)


def dots(ax: Axes, points: FloatArray, area: FloatArray | float, label: str | None) -> None:
    """Draw (n, 2) points in a style of their own, translucent so that none hides another."""
    style = len(ax.collections)
    # Colours and markers come round together after 30 styles, so the markers then skip one.
    marker, share = _MARKERS[(style + style // 30) % len(_MARKERS)]
    ax.scatter(
        points[:, 0],
        points[:, 1],
        s=area / share,
        marker=marker,
        facecolors=[to_rgba(f"C{style}", 0.6)],
        edgecolors=f"C{style}",
        linewidths=1,
        label=label,
        zorder=2,
    )


def classes(labels: Iterable[object], name: str, *, size: int, of: str) -> dict[str, list[int]]:
    """The positions of each distinct label: by value for numbers, else by first appearance."""
    given = check.items(labels, name)
    names, groups = literals(given, name, size=size, of=of), dict[str, list[int]]()
    numeric = all(isinstance(label, numbers.Real) for label in given)
    for index in np.argsort(np.array(given), kind="stable").tolist() if numeric else range(size):
        groups.setdefault(names[index], []).append(index)
    return groups


def legend_classes(labels: Iterable[object], *, size: int, of: str) -> dict[str, list[int]]:
    """The `classes` of `labels`, if each can have a style of its own."""
    groups = classes(labels, "labels", size=size, of=of)
    if len(groups) > MAX_CLASSES:
        raise SizeLimitError(
            f"labels has {len(groups)} classes, and a legend holds {MAX_CLASSES}: merge some"
        )
    return groups


def side_legend(ax: Axes, *, marker_scale: float | None = None) -> None:
    """A legend to the right of `ax`, where it hides no data, in as many columns as it needs."""
    handles, labels = ax.get_legend_handles_labels()
    ax.legend(
        handles,
        labels,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=math.ceil(len(labels) / _LEGEND_ROWS),
        markerscale=marker_scale,
        frameon=False,
    )


def color_bar(ax: Axes, colored: ScalarMappable, label: str) -> None:
    """A colour scale that is as tall as `ax`, whatever its aspect ratio."""
    bar = ax.inset_axes((1.03, 0, 0.03, 1))
    ax.figure.colorbar(colored, cax=bar, label=label)
