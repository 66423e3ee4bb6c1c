"""Many systems at once: their distance matrix, and their places in an embedding."""

import math
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from koopspace import _checks as check
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.plot._axes import (
    MAX_CLASSES,
    axes,
    classes,
    color_bar,
    color_values,
    dots,
    legend_classes,
    literal,
    name_ticks,
    side_legend,
)
from koopspace.typing import ArrayLike, IntArray

_MAX_ENTRIES = 25_000_000


def distance_matrix(
    distances: ArrayLike,
    *,
    labels: Iterable[object] | None = None,
    column_labels: Iterable[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a matrix of distances, on a colour scale that starts at zero.

    Parameters
    ----------
    distances
        The (n, n) or (n, m) result of `metric.pairwise`, of at most 25 million entries.
    labels
        A name or a class for each row. Rows with equal labels are gathered into one block, and
        blocks come in order of first appearance, or of value for numbers.
    column_labels
        The same for the columns. A square matrix takes `labels` by default.
    ax
        Where to draw; by default, on a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from koopspace import plot
    >>> plot.distance_matrix([[0, 1], [1, 0]], labels=["a", "b"]).has_data()
    True
    """
    if isinstance(distances, np.ndarray) and distances.size > _MAX_ENTRIES:
        raise SizeLimitError(
            f"distances has shape {distances.shape}, which is more than {_MAX_ENTRIES:,} entries: "
            "draw a sample, such as distances[::10, ::10]"
        )
    matrix = check.real_array(distances, "distances", ndim=2)
    check.count(matrix.size, "the number of distances")
    check.non_negative(matrix.min(), "every entry of distances")
    height, width = matrix.shape
    rows = None if labels is None else classes(labels, "labels", size=height, of="rows")
    columns = rows if height == width else None
    if column_labels is not None:
        columns = classes(column_labels, "column_labels", size=width, of="columns")

    ax = axes(ax)
    order = np.ix_(_blocks(ax.yaxis, rows, height), _blocks(ax.xaxis, columns, width))
    image = ax.imshow(
        matrix[order], vmin=0, vmax=matrix.max() or 1, aspect="equal" if height == width else "auto"
    )
    color_bar(ax, image, "distance")
    return ax


def embedding(
    points: ArrayLike,
    *,
    labels: Iterable[object] | None = None,
    values: ArrayLike | None = None,
    value_label: str = "value",
    ax: Axes | None = None,
) -> Axes:
    """Draw one point for each system, on two axes of equal scale.

    Parameters
    ----------
    points
        (n, 2) coordinates, such as those of t-SNE or multidimensional scaling on a distance matrix.
    labels
        The class of each system, for a legend of at most 60 classes.
    values, value_label
        In place of `labels`, a number for each system, and the name and unit of its colour scale.
    ax
        Where to draw; by default, on a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from koopspace import plot
    >>> plot.embedding([[0, 1], [1, 0]], labels=["a", "b"]).has_data()
    True
    """
    places = check.real_array(points, "points", ndim=2)
    if places.shape[1] != 2 or not len(places):
        raise InvalidValueError(
            f"points must have shape (systems, 2), got {places.shape}: keep two coordinates, or "
            'embed a distance matrix first, as with TSNE(metric="precomputed", init="random")'
        )
    if labels is not None and values is not None:
        raise InvalidValueError("labels and values both set the colours: pass only one of them")
    size = len(places)
    groups = {} if labels is None else legend_classes(labels, size=size, of="points")
    colors = None if values is None else color_values(values, "values", size=size, of="points")

    ax = axes(ax)
    ax.set(xlabel="coordinate 1", ylabel="coordinate 2")
    ax.set_aspect("equal", adjustable="datalim")
    area = min(max(5000 / size, 2), 30)
    for name, members in groups.items():
        dots(ax, places[members], area, name)
    if groups:
        side_legend(ax, marker_scale=math.sqrt(30 / area))
    else:
        colored = ax.scatter(places[:, 0], places[:, 1], s=area, c=colors, linewidths=0)
        if colors is not None:
            color_bar(ax, colored, literal(value_label))
    return ax


def _blocks(axis: Axis, groups: dict[str, list[int]] | None, size: int) -> IntArray:
    """Put a tick in the middle of each class, and return the order that gathers the classes."""
    if groups is None:
        axis.set_major_locator(MaxNLocator(nbins="auto", integer=True, min_n_ticks=1))
        axis.set_label_text("system")
        return np.arange(size)
    sizes = np.array([len(members) for members in groups.values()])
    name_ticks(axis, (np.cumsum(sizes) - (sizes + 1) / 2).tolist(), list(groups))
    if len(groups) <= min(size / 2, MAX_CLASSES):
        rule = axis.axes.axvline if axis is axis.axes.xaxis else axis.axes.axhline
        for edge in np.cumsum(sizes)[:-1] - 0.5:
            rule(edge, color="white", linewidth=0.8)
    return np.concatenate(list(groups.values()))
