"""Changes of basis, which rewrite an operator's vectors and its inner product together."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from koopspace import _checks as check
from koopspace.errors import InvalidValueError
from koopspace.features import Projection
from koopspace.spaces import CoordinateSpace, Space, Vectors
from koopspace.typing import Array, ArrayLike

Rewrite: TypeAlias = Callable[[Vectors], Vectors]

# The new inner product has the square of this condition number.
_MAX_CONDITION = 1e7


def basis_change(space: Space, value: ArrayLike) -> tuple[Rewrite, Rewrite]:
    """How right and left vectors are rewritten when the columns of `value` become the basis."""
    if not isinstance(space, CoordinateSpace):
        raise InvalidValueError(f"{space!r} has no basis to change: only a CoordinateSpace has")
    basis = check.array(value, "basis", ndim=(1, 2))
    if basis.shape not in {(space.dim,), (space.dim, space.dim)}:
        raise InvalidValueError(
            f"basis must have shape ({space.dim}, {space.dim}), or ({space.dim},) for a diagonal "
            f"one; got {basis.shape}"
        )
    weights = np.ones(space.dim) if space.gram is None else space.gram
    if basis.ndim == weights.ndim == 1:
        _require_invertible(1.0 if basis.all() else np.inf)
        target, phases = _rebased(space, basis, weights * np.abs(basis) ** 2), np.sign(basis).conj()

        def rotate(vectors: Vectors) -> Vectors:
            return Vectors(target, phases[:, None] * vectors.array)

        return rotate, rotate
    columns = space.vectors(np.diag(basis) if basis.ndim == 1 else basis)
    _require_invertible(np.linalg.cond(columns.array / np.maximum(columns.norms(), 1e-300)))
    target = _rebased(space, basis, columns.inner(columns))
    # Between the two orthonormal coordinate systems the change is unitary. Forming it once keeps
    # the conditioning of the basis out of the operator.
    change = np.linalg.solve(columns.array.T, target.vectors(np.eye(space.dim)).array.T).T
    return (
        lambda right: Vectors(target, change @ right.array),
        lambda left: Vectors(target, np.linalg.solve(change.conj().T, left.array)),
    )


def _require_invertible(condition: float) -> None:
    if not condition <= _MAX_CONDITION:
        raise InvalidValueError(
            f"basis must be invertible, but its condition number is {condition:.3g}, above "
            f"{_MAX_CONDITION:g}: make its columns independent"
        )


def _rebased(space: CoordinateSpace, basis: Array, gram: Array) -> CoordinateSpace:
    # Without features the names are those of the coordinates, which a full matrix mixes.
    keeps_names = space.features is not None or basis.ndim == 1
    return CoordinateSpace(
        space.dim,
        gram,
        features=None if space.features is None else space.features >> Projection(basis),
        channels=space.channels,
        dt=space.dt,
        summands=space.summands,
        names=space.names if keeps_names else None,
    )
