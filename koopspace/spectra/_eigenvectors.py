"""Eigenvectors as users give them: in any scaling, and in any basis of a repeated eigenvalue."""

import math
from typing import Final

import numpy as np

from koopspace import _checks as check
from koopspace._linalg import components
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.spaces import CoordinateSpace, Factors, Space, Vectors
from koopspace.typing import Array, ArrayLike, FloatArray, IntArray

# Eigensolvers scatter a repeated eigenvalue by rounding times the condition of the basis.
_EQUAL_WITHIN = 1e-11

check_space: Final[check.Check[None]] = check.optional(check.instance(Space, "CoordinateSpace(3)"))


def paired_vectors(
    right: ArrayLike | Vectors,
    left: ArrayLike | Vectors,
    space: Space | None,
    *,
    values: int | None = None,
) -> tuple[Vectors, Vectors]:
    """A constructor's `right` and `left` as vectors, one pair for each of `values`."""
    check_space(space, "space")
    if space is None:
        given = [side.space for side in (right, left) if isinstance(side, Vectors)]
        space = given[0] if given else CoordinateSpace(_rows(right))
    columns = as_vectors(right, "right", space)
    duals = as_vectors(left, "left", space, dual=True)
    if len(columns) != len(duals):
        raise InvalidValueError(
            f"right has {len(columns)} columns and left has {len(duals)}: give them in pairs"
        )
    if values is not None and values != len(columns):
        raise InvalidValueError(
            f"there are {values} values for {len(columns)} columns of right: give one each"
        )
    return columns, duals


def _rows(right: object) -> int:
    return check.count(len(check.array(right, "right", ndim=(1, 2))), "the number of rows of right")


def as_vectors(
    value: ArrayLike | Vectors, name: str, space: Space, *, dual: bool = False
) -> Vectors:
    """An argument as vectors of `space`. If `dual`, an array holds linear functionals."""
    if isinstance(value, Vectors):
        space.require_same(value.space, f"{name} and the other arguments")
        return value
    if not isinstance(space, CoordinateSpace):
        raise InvalidTypeError(
            f"{name} needs its points in {space!r}: pass space.vectors(coefficients, points)"
        )
    return (space.functionals if dual else space.vectors)(value, name=name)


def unit_vectors(vectors: Vectors, name: str) -> Vectors:
    """The same directions at length 1, from any scaling that floating point can hold."""
    peaks = np.abs(vectors.array).max(axis=0, initial=0)
    scaled = vectors.with_array(vectors.array / np.where(peaks > 0, peaks, 1))
    if not (norms := scaled.norms()).all():
        raise InvalidValueError(f"column {norms.argmin()} of {name} is zero: remove that mode")
    return scaled.with_array(scaled.array / norms)


def dual_basis(
    right: Vectors, left: Vectors, eigenvalue: complex
) -> tuple[Vectors, Vectors, Array]:
    """Orthonormal F, G in the span of `left` with Gᴴ F = I, and R with `right` = F R."""
    basis, coordinates = unit_vectors(right, "right").qr()
    duals = unit_vectors(left, "left")
    pairing = basis.inner(duals)
    if len(basis) < len(right) or np.linalg.matrix_rank(coordinates, rtol=1e-12) < len(right):
        raise too_few_eigenvectors(eigenvalue)
    if np.linalg.svd(pairing, compute_uv=False)[-1] <= check.EPS:
        raise orthogonal_pair(eigenvalue)
    return basis, duals @ np.linalg.inv(pairing), basis.inner(right)


def too_few_eigenvectors(value: complex) -> InvalidValueError:
    """The error for the eigenvectors of an operator that is not diagonalisable, or barely so."""
    return InvalidValueError(
        f"near the value {value:.6g}, right has nearly dependent columns or left is nearly "
        "orthogonal to it: a defective operator has too few eigenvectors, so build it from its "
        "matrix"
    )


def orthogonal_pair(eigenvalue: complex) -> InvalidValueError:
    """The error for left and right vectors that define no projector."""
    return InvalidValueError(
        f"left and right are orthogonal for the eigenvalue {eigenvalue:.6g}, so they define no "
        "projector: check that the columns are in the same order, and that leftᴴ T = ν leftᴴ"
    )


def rounding_radius(values: Array, precision: float) -> FloatArray:
    """How far rounding may have moved each of these computed eigenvalues."""
    sizes = np.abs(values)
    floor = check.ROUNDING * sizes.max(axis=-1, initial=0, keepdims=True)
    return np.asarray(max(_EQUAL_WITHIN, 4 * precision) * sizes + floor)


def doubtful_gap(largest: FloatArray, precision: float) -> FloatArray:
    """The widest gap that rounding may have opened in a spectrum of this `largest` modulus."""
    return 10 * math.sqrt(precision) * largest


def eigenvalue_errors(values: Array, right: Vectors, left: Vectors, precision: float) -> FloatArray:
    """`rounding_radius`, widened by each value's condition number, for unit eigenvectors."""
    radius = rounding_radius(values, precision)
    widest = doubtful_gap(np.abs(values).max(initial=0), precision)
    gaps = np.abs(values[:, None] - np.append(values, 0))
    if not ((gaps > radius[:, None]) & (gaps <= widest)).any():  # no decision is in doubt
        return radius
    operator = Factors(right, np.diag(values), left @ np.linalg.pinv(right.inner(left)))
    size = np.linalg.norm(operator.orthonormalized().core)
    errors = max(check.ROUNDING, precision) * size * operator.left.norms()
    np.maximum(radius, np.minimum(errors, widest), out=radius)
    shifts = values - values[equal_groups(values, radius)]
    # Calling two values equal must not change the operator, as it would for a Jordan block.
    change = operator.with_core(np.diag(shifts)).orthonormalized().core
    if np.linalg.norm(change) > 30 * np.sqrt(precision) * size:
        raise too_few_eigenvectors(complex(values[np.abs(shifts).argmax()]))
    return radius


def equal_groups(values: Array, radius: FloatArray) -> IntArray:
    """For each value, the position of the first one that it equals, within `radius` of each."""
    return components(np.abs(values[:, None] - values) <= radius)
