"""The shape of one atom: over channels, on a grid, on a mesh, or as a function of the state."""

from collections.abc import Iterable
from typing import Literal, TypeAlias, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator
from matplotlib.tri import Triangulation

from koopspace import _checks as check
from koopspace.data import read_states, real_rows
from koopspace.errors import InvalidValueError
from koopspace.plot._axes import axes, color_bar, literals, name_ticks, rate_units, unit
from koopspace.plot._shapes import Kind, eigenfunction_values, has_channels, mode_shape
from koopspace.spectra import SpectralAtom
from koopspace.typing import Array, ArrayLike, FloatArray

Part: TypeAlias = Literal["real", "imaginary", "modulus"]

_MAX_BARS = 24


def mode(
    atom: SpectralAtom,
    *,
    kind: Kind = "state mode",
    column: int | None = None,
    labels: Iterable[object] | None = None,
    time_unit: str = "s",
    ax: Axes | None = None,
) -> Axes:
    """Draw `mode_shape` for each channel or coordinate: as bars, or as curves if there are many.

    Parameters
    ----------
    atom, kind, column
        As in `mode_shape`. State modes are the left vectors of the Koopman operator, and
        eigenfunctions the right ones.
    labels
        A name for each channel or coordinate.
    time_unit
        The unit that `dt` was given in, for the title.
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
    >>> atom = system.spectrum().atoms[0]
    >>> plot.mode(atom).get_xlabel()
    'channel'
    """
    shape, title = mode_shape(atom, kind=kind, column=column), _title(atom, time_unit)
    entry = "channel" if kind == "state mode" and has_channels(atom.space) else "coordinate"
    size = len(shape)
    names = None if labels is None else literals(labels, "labels", size=size, of=f"{entry}s")

    ax = axes(ax)
    _profile(ax, np.arange(size, dtype=float), shape, bars=size <= _MAX_BARS)
    ax.set(title=title, xlabel=entry, ylabel=f"{kind} (largest = 1)")
    ax.xaxis.set_major_locator(MaxNLocator(nbins="auto", integer=True, min_n_ticks=1))
    if names:
        name_ticks(ax.xaxis, range(size), names)
    return ax


def mode_on_grid(
    atom: SpectralAtom,
    x: ArrayLike,
    y: ArrayLike,
    *,
    kind: Kind = "state mode",
    column: int | None = None,
    entries: slice = slice(None),
    part: Part = "real",
    length_unit: str = "",
    time_unit: str = "s",
    ax: Axes | None = None,
) -> Axes:
    """Draw `mode_shape` as a field on a grid.

    Parameters
    ----------
    atom, kind, column, time_unit, ax
        As in `mode`.
    x, y
        The centres of the cells: two arrays with the shape of one snapshot before it was flattened,
        as from `np.meshgrid`. Or two vectors, for snapshots of shape (len(y), len(x)).
    entries
        Which entries form the field, if the state holds several: `slice(1, None, 2)` is v in
        snapshots whose last axis was (u, v). Colours keep the scale of the whole mode.
    part
        "real", "imaginary" or "modulus".
    length_unit
        The unit of x and y.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from koopspace import plot
    >>> system = ks.datasets.Oscillators([1.0, 2.0]).operator(dt=0.1)
    >>> atom = system.spectrum().atoms[0]
    >>> plot.mode_on_grid(atom, [0, 1], [0, 1]).has_data()
    True
    """
    xs, ys = _grid_lines(x, "x"), _grid_lines(y, "y")
    if xs.ndim == ys.ndim == 1:
        xs, ys = np.broadcast_arrays(xs, ys[:, None])
    if xs.shape != ys.shape or min(xs.shape) < 2:
        raise InvalidValueError(
            f"x and y must be two vectors, or two matrices of one shape, that span at least 2 × 2 "
            f"cells; got shapes {np.shape(x)} and {np.shape(y)}"
        )
    field = _field(mode_shape(atom, kind=kind, column=column), entries, xs.size, "cells")
    values, colors, scale = _colors(field.reshape(xs.shape), part)

    ax = _field_axes(ax, _title(atom, time_unit), length_unit)
    cells = ax.pcolormesh(xs, ys, values, cmap=colors, norm=scale, rasterized=True)
    color_bar(ax, cells, _part_label(kind, part))
    return ax


def mode_on_mesh(
    atom: SpectralAtom,
    nodes: ArrayLike,
    *,
    triangles: ArrayLike | None = None,
    kind: Kind = "state mode",
    column: int | None = None,
    entries: slice = slice(None),
    part: Part = "real",
    length_unit: str = "",
    time_unit: str = "s",
    ax: Axes | None = None,
) -> Axes:
    """Draw `mode_shape` as a field that is interpolated between scattered (n, 2) `nodes`.

    Parameters
    ----------
    atom, nodes, kind, column, entries, part, length_unit, time_unit, ax
        As in `mode_on_grid`, with the nodes in place of the cells.
    triangles
        Three node indices in each row. The default, a Delaunay triangulation, also fills the holes
        of a mesh.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from koopspace import plot
    >>> system = ks.datasets.Oscillators([1.0, 2.0]).operator(dt=0.1)
    >>> atom = system.spectrum().atoms[0]
    >>> plot.mode_on_mesh(atom, [[0, 0], [1, 0], [0, 1], [1, 1]]).has_data()
    True
    """
    mesh = _triangulation(nodes, triangles)
    field = _field(mode_shape(atom, kind=kind, column=column), entries, len(mesh.x), "nodes")
    values, colors, scale = _colors(field, part)

    ax = _field_axes(ax, _title(atom, time_unit), length_unit)
    cells = ax.tripcolor(mesh, values, shading="gouraud", cmap=colors, norm=scale, rasterized=True)
    ax.margins(0)
    color_bar(ax, cells, _part_label(kind, part))
    return ax


def eigenfunction(
    atom: SpectralAtom,
    states: ArrayLike,
    *,
    column: int | None = None,
    part: Part = "real",
    labels: Iterable[object] | None = None,
    time_unit: str = "s",
    ax: Axes | None = None,
) -> Axes:
    """Draw the values of an atom's eigenfunction, a right vector of the Koopman operator.

    The features or the kernel of the atom's space are evaluated at each state. An estimator that
    centres its data gives eigenfunctions up to an added constant.

    Parameters
    ----------
    atom, column, time_unit, ax
        As in `mode`.
    states
        (n, channels). One channel gives a curve; more give points, placed by the first two.
        Named columns are matched to the system's channels by name.
    part
        What the colours show: "real", "imaginary" or "modulus". A curve shows every part.
    labels
        The name and unit of each channel.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from koopspace import plot
    >>> system = ks.datasets.Oscillators([1.0, 2.0]).operator(dt=0.1)
    >>> atom = system.spectrum().atoms[0]
    >>> plot.eigenfunction(atom, np.eye(4)).has_data()
    True
    """
    points = real_rows(states, "states")
    check.count(len(points), "the number of states")
    # States have no clock, so any step will do.
    named = read_states(states, 1.0, "states", channels=points.shape[1], last=False).labels
    shape, title = eigenfunction_values(atom, points, named, column), _title(atom, time_unit)
    values, colors, scale = _colors(shape, part)
    channels = points.shape[1]
    given = (f"channel {index}" for index in range(channels)) if labels is None else labels
    names = literals(given, "labels", size=channels, of="channels")

    ax = axes(ax)
    if channels == 1:
        order = np.argsort(points[:, 0])
        _profile(ax, points[order, 0], shape[order], bars=False)
        ax.set(title=title, xlabel=names[0], ylabel="eigenfunction (largest = 1)")
    else:
        colored = ax.scatter(points[:, 0], points[:, 1], s=12, c=values, cmap=colors, norm=scale)
        ax.set(title=title, xlabel=names[0], ylabel=names[1])
        color_bar(ax, colored, _part_label("eigenfunction", part))
    return ax


def _title(atom: SpectralAtom, time_unit: str) -> str:
    hertz, per = rate_units(time_unit)[0], unit(time_unit, "time_unit")
    decay_rate = atom.decay_rate if abs(atom.decay_rate) > 1e-12 * abs(atom.eigenvalue) else 0
    return f"{atom.frequency + 0:.3g} {hertz}, decay {decay_rate:.2g} per {per}"


def _profile(ax: Axes, x: FloatArray, shape: Array, *, bars: bool) -> None:
    """The real and imaginary parts of `shape`, inside the envelope of its modulus."""
    parts = {"real": shape.real}
    if is_complex := np.abs(shape.imag).max() > 1e-9:
        parts["imaginary"] = shape.imag
        size = np.abs(shape)
        if bars:
            ax.bar(x, 2 * size, 0.8, bottom=-size, color="0.9", label="modulus")
            ax.use_sticky_edges = False
        else:
            ax.fill_between(x, -size, size, color="0.9", label="modulus")
    for index, (name, values) in enumerate(parts.items()):
        if bars:
            width = 0.7 / len(parts)
            ax.bar(x + width * (index - is_complex / 2), values, width, label=name)
        else:
            ax.plot(x, values, label=name)
    ax.axhline(0, color="0.5", linewidth=0.8)
    if is_complex:
        ax.set_ylim(-1.1, 1.4)
        ax.legend(loc="upper center", ncols=3, fontsize="small", frameon=False, handlelength=1)


def _field(shape: Array, entries: slice, size: int, of: str) -> Array:
    check.instance(slice, "slice(1, None, 2)")(entries, "entries")
    try:
        field = shape[entries]
    except (TypeError, ValueError) as error:
        raise InvalidValueError(f"entries={entries} cannot be used: {error}") from None
    if len(field) != size:
        raise InvalidValueError(
            f"entries={entries} takes {len(field)} of the mode's {len(shape)} entries, for {size} "
            f"{of}: choose one field, such as slice(0, None, 2) of two interleaved ones"
        )
    return field


def _colors(field: Array, part: Part) -> tuple[FloatArray, str, Normalize]:
    """The values to draw, with their colour map and its range."""
    check.one_of(*get_args(Part))(part, "part")
    if part == "modulus":
        return np.abs(field), "viridis", Normalize(0, 1)
    return field.real if part == "real" else field.imag, "RdBu_r", Normalize(-1, 1)


def _part_label(kind: Kind, part: Part) -> str:
    return f"{kind},\n{part}{'' if part == 'modulus' else ' part'}"


def _field_axes(ax: Axes | None, title: str, length_unit: str) -> Axes:
    name = unit(length_unit, "length_unit")
    suffix = f" ({name})" if name else ""
    ax = axes(ax)
    ax.set(title=title, xlabel=f"x{suffix}", ylabel=f"y{suffix}", aspect="equal")
    return ax


def _grid_lines(value: ArrayLike, name: str) -> FloatArray:
    lines = check.real_array(value, name, ndim=(1, 2))
    if lines.ndim == 1 and not ((np.diff(lines) > 0).all() or (np.diff(lines) < 0).all()):
        raise InvalidValueError(
            f"{name} must rise or fall throughout, got {check.describe(lines.tolist())}: draw "
            "scattered points with plot.mode_on_mesh"
        )
    return lines


def _triangulation(nodes: ArrayLike, triangles: ArrayLike | None) -> Triangulation:
    points = check.real_array(nodes, "nodes", ndim=2)
    if points.shape[1] != 2:
        raise InvalidValueError(
            f"nodes must have shape (n, 2), got {points.shape}: put x and y in the columns"
        )
    corners = None if triangles is None else check.real_array(triangles, "triangles", ndim=2)
    if corners is not None and not np.isin(corners, np.arange(len(points))).all():
        raise InvalidValueError(
            f"triangles must hold whole numbers from 0 to {len(points) - 1}, got values from "
            f"{corners.min():g} to {corners.max():g}: number the nodes from 0"
        )
    try:
        return Triangulation(points[:, 0], points[:, 1], corners)
    except (RuntimeError, ValueError) as error:
        raise InvalidValueError(
            f"nodes and triangles form no mesh ({error}): give at least three nodes that are not "
            "in line, and three corners for each triangle"
        ) from None
