"""A Hilbert space of observables, and finitely many of its vectors.

`Vectors` has the same few operations in every kind of space, and leaves each to its `Space`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays, read_only
from koopspace._linalg import REAL_WITHIN, real_basis
from koopspace.data import Names, channel_order, listed
from koopspace.errors import InvalidValueError, SpaceMismatchError
from koopspace.typing import Array, ArrayLike, BoolArray, FloatArray, IntArray


class Space(HoldsArrays, ABC):
    """A Hilbert space of observables: a `CoordinateSpace` or a `KernelSpace`.

    Spaces compare by value. Objects in unequal spaces are never compared or combined, but for two
    cases: the same channel `names` in another order are aligned, and unnamed channels match any.
    """

    __slots__ = ()

    if TYPE_CHECKING:  # a field of each subclass

        @property
        def names(self) -> Names:
            """The name of each channel, or None if they go by position."""

    @abstractmethod
    def with_names(self, names: Names) -> "Space":
        """The same space on channels that have these names."""

    @property
    @abstractmethod
    def has_coordinates(self) -> bool:
        """Whether every `Vectors.array` holds coordinates in one orthonormal basis.

        Arrays of different vectors can then be stacked, subtracted and multiplied as they are.
        """

    @abstractmethod
    def inner(self, u: "Vectors", v: "Vectors") -> Array:
        """The matrix of ⟨uᵢ, vⱼ⟩, conjugate-linear in u. `Vectors.inner` also checks the spaces."""

    def inner_twice(
        self, us: "tuple[Vectors, Vectors]", vs: "tuple[Vectors, Vectors]"
    ) -> tuple[Array, Array]:
        """`inner` of the first members of `us` and `vs`, and of the second members."""
        return self.inner(us[0], vs[0]), self.inner(us[1], vs[1])

    def joint_qr(self, groups: "Sequence[Vectors]") -> "tuple[Vectors, Array]":
        """`Vectors.qr` of all the vectors of `groups` together."""
        return Vectors.concatenate(groups).qr()

    def require_same(self, other: "Space", what: str = "the operands") -> None:
        """Raise `SpaceMismatchError` unless `other` is this space but for the order of channels.

        `what` names the two owners. Arrays from the two may meet only after `Vectors.aligned`.
        """
        if self is not other and self != other:
            self._order_in(other, what)

    def _order_in(self, other: "Space", what: str) -> IntArray | None:
        """Where each feature of this space is among those of `other`, if they differ in order."""
        channels = channel_order(other.names, self.names, what)
        order = None if channels is None else self._feature_order(channels)
        if not self._matches(other, order, what):
            raise SpaceMismatchError(
                f"{what} act on different spaces, {self!r} and {other!r}: fit both with one "
                "estimator on the same channels, or build both with the same space="
            )
        if channels is not None and order is None:
            raise SpaceMismatchError(
                f"{what} have their channels in the orders {listed(self.names or ())} and "
                f"{listed(other.names or ())}, and {self!r} reads them by position: put the "
                "columns in one order, as fit_many does"
            )
        return order

    @abstractmethod
    def _feature_order(self, channels: IntArray) -> IntArray | None:
        """How the features move when the channels are taken in this order, if they only move."""

    @abstractmethod
    def _matches(self, other: "Space", order: IntArray | None, what: str) -> bool:
        """Whether `other`, with its features in this `order`, is this space but for the names."""

    @abstractmethod
    def _reordered(self, vectors: "Vectors", order: IntArray) -> "Vectors":
        """The vectors of this space that are `vectors` with their features in this `order`."""

    # Each of these is the `Vectors` member of the same name.

    @abstractmethod
    def _coefficients(self, array: Array, *, dual: bool = False) -> Array: ...
    @abstractmethod
    def _concatenate(self, parts: "Sequence[Vectors]") -> "Vectors": ...
    @abstractmethod
    def _inner_magnitudes(self, u: "Vectors", v: "Vectors") -> FloatArray: ...
    @abstractmethod
    def _input_dim(self, vectors: "Vectors") -> int: ...
    @abstractmethod
    def _norms(self, vectors: "Vectors") -> FloatArray: ...
    @abstractmethod
    def _qr(self, vectors: "Vectors") -> tuple[Array, Array]: ...
    @abstractmethod
    def _resolution(self, units: "Vectors") -> float: ...
    @abstractmethod
    def _values(self, vectors: "Vectors", rows: Array) -> Array: ...


@final
@frozen(eq=False, repr=False)
class Vectors(HoldsArrays):
    """The columns of a tall matrix whose rows may be infinite. Build them with `space.vectors`.

    Attributes
    ----------
    space
        Where the vectors live.
    array
        One vector in each column. In a coordinate space these are coordinates in an orthonormal
        basis, which differ from `coefficients` only under a `gram`. In a kernel space they are the
        coefficients of an expansion on `points`.
    points
        The (n, d) centres of a kernel expansion, or None in a coordinate space.

    Examples
    --------
    >>> vectors = ks.CoordinateSpace(2).vectors([[3, 0], [4, 1]])
    >>> vectors.inner(vectors)
    array([[25.,  4.],
           [ 4.,  1.]])
    """

    space: Space
    array: Array
    points: FloatArray | None = None

    __array_ufunc__ = None

    def __attrs_post_init__(self) -> None:
        # The inherited loop over fields is measurable on an object this short-lived.
        object.__setattr__(self, "array", read_only(self.array))
        if self.points is not None:
            object.__setattr__(self, "points", read_only(self.points))

    def __repr__(self) -> str:
        return f"<{len(self)} vectors in {self.space!r}>"

    def __len__(self) -> int:
        return int(self.array.shape[1])

    def __matmul__(self, matrix: Array) -> "Vectors":
        """The linear combinations given by the columns of `matrix`."""
        return self.with_array(self.array @ matrix)

    @property
    def coefficients(self) -> Array:
        """The columns in the space's own basis, or as coefficients on `points`."""
        return self.space._coefficients(self.array)

    @property
    def dual_coefficients(self) -> Array:
        """For each vector g of a coordinate space, the column w that has ⟨g, f⟩ = wᴴ f."""
        return self.space._coefficients(self.array, dual=True)

    @property
    def input_dim(self) -> int:
        """The number of features that these observables are functions of."""
        return self.space._input_dim(self)

    @property
    def is_real(self) -> bool:
        """Whether the vectors are held as real numbers."""
        return self.array.dtype.kind == "f"

    def with_array(self, array: Array) -> "Vectors":
        """Other vectors in the same space and on the same points."""
        return Vectors(self.space, array, self.points)

    def aligned(self, space: Space) -> "Vectors":
        """The same observables in `space`, which may have these channels in another order."""
        if self.space.names == space.names:
            return self
        if (order := space._order_in(self.space, "the operands")) is None:
            return Vectors(space, self.array, self.points)
        return space._reordered(self, order)

    @staticmethod
    def all_aligned(parts: "Sequence[Vectors]") -> "Sequence[Vectors]":
        """`parts`, with their channels in the order of the first that has names."""
        orders = {part.space.names for part in parts}
        if len(orders) == 1:
            return parts
        space = next(part.space for part in parts if part.space.names)
        aligned = [part.aligned(space) for part in parts]
        if None in orders and len(orders) > 2:
            raise SpaceMismatchError(
                "some of the systems have unnamed channels, and the others have "
                f"{listed(space.names or ())} in several orders: name the channels of all"
            )
        return aligned

    def take(self, columns: slice | IntArray | BoolArray) -> "Vectors":
        """Some of the vectors."""
        if isinstance(columns, np.ndarray) and columns.dtype == bool:  # three times as fast
            return self.with_array(self.array.compress(columns, axis=1))
        return self.with_array(np.ascontiguousarray(self.array[:, columns]))

    def conj(self) -> "Vectors":
        """The complex conjugates."""
        return self.with_array(self.array.conj())

    def inner(self, other: "Vectors") -> Array:
        """The matrix of ⟨selfᵢ, otherⱼ⟩, conjugate-linear in `self`."""
        self.space.require_same(other.space)
        return self.space.inner(self, other)

    def inner_magnitudes(self, other: "Vectors") -> FloatArray:
        """What `inner` would be if none of its terms cancelled. Its rounding errors follow this."""
        return self.space._inner_magnitudes(self, other.aligned(self.space))

    def norms(self) -> FloatArray:
        """The length of each vector."""
        return self.space._norms(self)

    def resolution(self) -> float:
        """For unit vectors, the shortest difference between two that is more than rounding."""
        return self.space._resolution(self)

    def values(self, rows: Array) -> Array:
        """The (n, len(self)) values of these observables at (n, `input_dim`) feature rows."""
        return self.space._values(self, rows)

    def qr(self) -> "tuple[Vectors, Array]":
        """Orthonormal Q and a matrix R, not always triangular or square, with `self` = Q R."""
        basis, coordinates = self.space._qr(self)
        return self.with_array(basis), coordinates

    def real_span(self) -> "Vectors | None":
        """Real vectors with orthonormal arrays and the same span, or None if there are none."""
        basis, misfit = real_basis(self.array / np.linalg.norm(self.array, axis=0))
        return self.with_array(basis) if misfit <= REAL_WITHIN else None

    def shares_points(self, other: "Vectors") -> bool:
        """Whether the two arrays can be added row by row."""
        if self.space.names and other.space.names not in (None, self.space.names):
            return False
        if self.points is None or other.points is None or self.points is other.points:
            return self.points is other.points
        return np.array_equal(self.points, other.points)

    def equals(self, other: "Vectors") -> bool:
        """Whether these are the very same numbers."""
        return self.shares_points(other) and np.array_equal(self.array, other.array)

    @staticmethod
    def concatenate(parts: "Sequence[Vectors]") -> "Vectors":
        """The vectors of `parts`, in order. Expansions move to the union of their points."""
        first = parts[0]
        for part in parts:
            first.space.require_same(part.space)
        parts = Vectors.all_aligned(parts)
        return parts[0].space._concatenate(parts)


def as_columns(value: ArrayLike, name: str, *, rows: int, because: Callable[[], str]) -> Array:
    """An argument as a matrix of so many `rows`; `because` says why, for the error."""
    columns = check.array(value, name, ndim=(1, 2))
    if len(columns) != rows:
        raise InvalidValueError(
            f"{name} has {len(columns)} rows, but {because()}: put one vector in each column"
        )
    return columns[:, None] if columns.ndim == 1 else columns
