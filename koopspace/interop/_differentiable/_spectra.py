"""A batch of spectral measures in arrays of one shape, as tracing and batching need."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Final, NamedTuple, final

import numpy as np

from koopspace.interop._differentiable._backend import AnyArray, Backend, Shape, adjoint, squared
from koopspace.spaces import CoordinateSpace, Space
from koopspace.spectra import SpectralMeasure

_FEW_ENTRIES = 256

euclidean: Final = lru_cache(maxsize=16)(CoordinateSpace)
"""The space of so many coordinates. One object for each is quick to get and to compare."""


@final
class Spectra(NamedTuple):
    """Measures with a column for each mode. An atom of multiplicity m is m equal atoms of mass 1.

    Every array has all the batch's axes first. A column without mass is padding, and holds ones.

    Attributes
    ----------
    eigenvalues
        Shape (..., r), in the metric's unit of time.
    right, left
        Shape (..., dim, r), in orthonormal coordinates. Within an atom `right` is orthonormal, and
        if there is a `core`, leftᴴ right = I.
    line
        The left vectors that give, with `right`, each atom's shape exp(N) P at unit norm.
    same
        Shape (..., r, r): 1 where two columns belong to one atom. None if no two do.
    core
        Shape (..., r, r): n in N = right · n · leftᴴ. None if it is zero and stays so.
    masses
        Shape (..., r), in any scale. None if all are 1.
    steps
        Shape (..., r): `dt` in the metric's unit of time, if it is known.
    has_moving_masses
        Whether `masses` may have a derivative.
    """

    eigenvalues: AnyArray
    right: AnyArray
    left: AnyArray
    line: AnyArray
    same: AnyArray | None = None
    core: AnyArray | None = None
    masses: AnyArray | None = None
    steps: AnyArray | None = None
    has_moving_masses: bool = False

    @property
    def batch(self) -> Shape:
        """The batch's axes."""
        return tuple(self.eigenvalues.shape[:-1])

    @property
    def size(self) -> int:
        """r."""  # noqa: D403
        return int(self.eigenvalues.shape[-1])

    def mapped(self, change: Callable[[AnyArray], AnyArray]) -> "Spectra":
        """These with `change` applied to every array."""
        arrays = list(zip(self._fields, self, strict=True))[:-1]
        return self._replace(**{name: change(array) for name, array in arrays if array is not None})

    def over_atoms(self, values: AnyArray) -> AnyArray:
        """For each column, the sum of the real (..., r) `values` over its atom."""
        return values if self.same is None else (self.same * values[..., None, :]).sum(-1)

    def multiplicities(self, xp: Any) -> AnyArray:  # noqa: ANN401
        """For each column, the number of columns in its atom."""
        return self.over_atoms(xp.ones_like(self.eigenvalues.real))


def of_simple_atoms(backend: Backend, values: AnyArray, right: AnyArray, left: AnyArray) -> Spectra:
    """Each column as an atom, from vectors in any scaling."""
    left = _unit(backend.xp, left)
    return Spectra(values, _unit(backend.xp, right), left, left)


def _unit(xp: Any, vectors: AnyArray) -> AnyArray:  # noqa: ANN401
    # PyTorch's norm is fewer operations, but three times as slow for each entry.
    if math.prod(vectors.shape) <= _FEW_ENTRIES:
        return vectors / xp.linalg.vector_norm(vectors, axis=-2, keepdims=True)
    return vectors * (vectors * vectors.conj()).sum(-2, keepdims=True).real ** -0.5


def of_any_atoms(
    backend: Backend,
    values: AnyArray,
    right: AnyArray,
    left: AnyArray,
    same: AnyArray,
    jordan: tuple[AnyArray, AnyArray] | None = None,
) -> Spectra:
    """The atoms that `same` marks, from any bases of their subspaces.

    `jordan` holds n and a multiple of exp(n), in the basis `right`.
    """
    right, change, inverse = orthonormal(backend, right, same)
    left = line = left @ backend.xp.linalg.inv(same * (adjoint(right) @ left))
    core = None
    if jordan is not None:
        core, exponential = (change @ matrix @ inverse for matrix in jordan)
        line = left @ adjoint(exponential)
    spectra = Spectra(values, right, left, line, same, core)
    norms = backend.xp.sqrt(spectra.over_atoms(squared(line).sum(-2)))
    return spectra._replace(line=line / norms[..., None, :])


def orthonormal(
    backend: Backend, vectors: AnyArray, same: AnyArray
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Q, R and R⁻¹ with `vectors` = Q R, where Q is orthonormal within each atom."""
    change = adjoint(backend.xp.linalg.cholesky(same * (adjoint(vectors) @ vectors)))
    inverse = backend.xp.linalg.inv(change)
    return vectors @ inverse, change, inverse


def of_measure(measure: SpectralMeasure, space: Space | None) -> Spectra:
    """One measure in NumPy's arrays, with its channels in the order of `space` if there is one."""
    table = measure.table
    sides = table.right, table.left, table.shapes.lines.left
    right, left, line = (
        np.asarray((v.aligned(space) if space else v).array, complex) for v in sides
    )
    atom = np.repeat(np.arange(len(table)), table.multiplicities)
    values, masses = table.eigenvalues[atom], (measure.masses / table.multiplicities)[atom]
    return Spectra(
        values,
        right,
        left,
        line,
        None if len(atom) == len(table) else np.asarray(atom[:, None] == atom, float),
        table.generator() - np.diag(values) if table.defective else None,
        None if (masses == 1).all() else masses / masses.max(),
        None if table.steps is None else table.steps[atom],
    )


def stacked(members: Sequence[Spectra], xp: Any) -> Spectra:  # noqa: ANN401
    """`members` along a new first axis, padded to the highest rank and dimension."""
    size, dim = max(m.size for m in members), max(m.right.shape[-2] for m in members)
    like, is_ragged = members[0].eigenvalues, any(m.size < size for m in members)

    def full(shape: Shape, value: float, dtype: object) -> AnyArray:
        return xp.full(shape, value, dtype=dtype, device=getattr(like, "device", None))

    def padded(array: AnyArray, axis: int, length: int, value: float) -> AnyArray:
        shape = list(array.shape)
        shape[axis] = length - shape[axis]
        if not shape[axis]:
            return array
        return xp.concat([array, full(tuple(shape), value, array.dtype)], axis=axis)

    def rows(arrays: Sequence[AnyArray], value: float) -> AnyArray:
        return xp.stack([padded(array, -1, size, value) for array in arrays])

    def vectors(arrays: Sequence[AnyArray]) -> AnyArray:
        return rows([padded(array, -2, dim, 0) for array in arrays], dim**-0.5)

    def squares(arrays: Sequence[AnyArray | None], dtype: object) -> AnyArray | None:
        if all(array is None for array in arrays):
            return None
        zero = full((*like.shape[:-1], size, size), 0, dtype)
        return rows([zero if a is None else padded(a, -2, size, 0) for a in arrays], 0)

    values, right, left, line, sames, cores, masses, steps, moving = zip(*members, strict=True)
    if (same := squares(sames, like.real.dtype)) is not None:
        same = xp.maximum(
            same, xp.eye(size, dtype=same.dtype, device=getattr(like, "device", None))
        )
    has_masses = is_ragged or any(each is not None for each in masses)
    ones = (xp.ones_like(v.real) if m is None else m for v, m in zip(values, masses, strict=True))
    return Spectra(
        rows(values, 1),
        vectors(right),
        vectors(left),
        vectors(line),
        same,
        squares(cores, like.dtype),
        rows(list(ones), 0) if has_masses else None,
        None if any(each is None for each in steps) else rows(steps, 1),
        any(moving),
    )
