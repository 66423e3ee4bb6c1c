"""The loss under a metric that needs whole atoms, such as a `FunctionCost` or a user's weighting.

The vectors then visit the host, where `distance_gradient` takes one pair of systems at a time.
"""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple, final

import numpy as np
import scipy.linalg

from koopspace.gradients import DistanceGradient, distance_gradient
from koopspace.interop._differentiable._backend import AnyArray, Backend, HostArray, Shape, adjoint
from koopspace.interop._differentiable._spectra import Spectra
from koopspace.metrics import System, TransportMetric
from koopspace.spaces import Space, Vectors
from koopspace.spectra import SpectralAtom, SpectralMeasure


@final
class _Columns(NamedTuple):
    """The fields of `Spectra` that the host needs. The first four have derivatives."""

    eigenvalues: AnyArray
    right: AnyArray
    left: AnyArray
    core: AnyArray
    same: AnyArray
    masses: AnyArray
    steps: AnyArray


_AXES = _Columns(1, 2, 2, 2, 2, 1, 1)


def whole_atom_distances(
    backend: Backend,
    metric: TransportMetric,
    sides: Sequence[Spectra | HostArray],
    batch: Shape,
    space: Space,
) -> AnyArray:
    """`metric(a, b)`, where a side is `Spectra` in seconds or an array of fixed systems."""
    arguments: list[tuple[AnyArray, int]] = []
    moved: list[tuple[AnyArray, int]] = []
    for side in sides:
        if not isinstance(side, Spectra):
            arguments.append((backend.real(np.arange(side.size).reshape(side.shape)), 0))
            continue
        core = backend.complex(np.zeros((side.size,) * 2)) if side.core is None else side.core
        columns = _Columns(*side[:3], core, side.same, side.masses, side.steps)
        arguments += zip(columns, _AXES, strict=True)
        moved += zip(columns[:4], _AXES, strict=False)
    fixed = [None if isinstance(side, Spectra) else side.ravel() for side in sides]
    values, *slopes = backend.on_host(
        partial(_on_host, metric, fixed, space),
        batch,
        arguments,
        [(float, ()), *((complex, tuple(array.shape[-axes:])) for array, axes in moved)],
    )
    for slope, (array, axes) in zip(slopes, moved, strict=True):
        values = values + (slope.conj() * backend.variation(array)).real.sum((-2, -1)[-axes:])
    return values


def _on_host(
    metric: TransportMetric, fixed: list[HostArray | None], space: Space, *arrays: AnyArray
) -> list[HostArray]:
    results = []
    for index in range(len(arrays[0])):
        given = (None if array is None else array[index] for array in arrays)
        systems: list[System] = []
        moving: dict[Literal["a", "b"], tuple[_Columns, HostArray, SpectralMeasure]] = {}
        for members in fixed:
            if members is not None:
                systems.append(members[int(np.asarray(next(given)))])
                continue
            columns = _Columns(*[next(given) for _ in _AXES])
            order, measure = _measure(columns, space)
            moving["b" if systems else "a"] = columns, order, measure
            systems.append(measure)
        row: list[object] = [metric(*systems)]
        for name, side in moving.items():
            row += _slopes(distance_gradient(*systems, metric=metric, with_respect_to=name), *side)
        results.append(row)
    return [np.array(column) for column in zip(*results, strict=True)]


def _measure(columns: _Columns, space: Space) -> tuple[HostArray, SpectralMeasure]:
    """The column behind each vector of a measure, and that measure."""
    size = len(columns.eigenvalues)
    same = np.eye(size) if columns.same is None else columns.same
    masses = np.ones(size) if columns.masses is None else columns.masses
    groups = [np.flatnonzero(same[i]) for i in np.unique(same.argmax(axis=1)) if masses[i]]
    cores = (columns.core[np.ix_(group, group)] for group in groups)
    atoms = [
        SpectralAtom.from_vectors(
            columns.eigenvalues[group[0]],
            right=Vectors(space, columns.right[:, group]),
            left=Vectors(space, columns.left[:, group]),
            nilpotent=core - np.trace(core) / len(core) * np.eye(len(core)),
        )
        for group, core in zip(groups, cores, strict=True)
    ]
    weights = [masses[group].sum() for group in groups]
    dt = None if columns.steps is None else columns.steps[0]
    return np.concatenate(groups), SpectralMeasure.from_atoms(atoms, weights=weights, dt=dt)


def _slopes(
    found: DistanceGradient, columns: _Columns, order: HostArray, measure: SpectralMeasure
) -> list[HostArray]:
    """The gradient in the given columns, from that in the bases which the measure chose."""
    right, left, sizes = columns.right[:, order], columns.left[:, order], measure.multiplicities
    atom = np.repeat(np.arange(len(sizes)), sizes)
    # measure.right = right · turn, where turn is unitary, and measure.left = left · dual_turn.
    turn = (atom[:, None] == atom) * (adjoint(right) @ measure.right.array)
    dual_turn = np.linalg.solve((atom[:, None] == atom) * (adjoint(right) @ left), turn)
    slopes = [np.zeros_like(array) for array in columns[:4]]
    slopes[0][order] = (found.eigenvalues / sizes)[atom]
    slopes[1][:, order] = found.right.array @ adjoint(turn)
    slopes[2][:, order] = found.left.array @ adjoint(dual_turn)
    slopes[3][np.ix_(order, order)] = (
        turn @ scipy.linalg.block_diag(*found.nilpotents) @ adjoint(turn)
    )
    return slopes
