"""Reproducing-kernel Hilbert spaces, whose vectors are expansions on points of their own."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import final

import numpy as np
import scipy.linalg
from attrs import evolve, field, frozen

from koopspace import _checks as check
from koopspace._checks import checked, optional
from koopspace.data import Names, check_names, listed, real_rows
from koopspace.errors import InvalidValueError, SpaceMismatchError
from koopspace.spaces._coordinates import CoordinateSpace
from koopspace.spaces._kernel import Kernel, check_kernel
from koopspace.spaces._vectors import Space, Vectors, as_columns
from koopspace.typing import Array, ArrayLike, FloatArray, IntArray

# A cross-Gram matrix is evaluated in strips of this many entries, which stay in cache.
_STRIP_ENTRIES = 2**17


@final
@frozen(repr=False)
class KernelSpace(Space):
    """The reproducing-kernel Hilbert space of `kernel`: expansions Σᵢ cᵢ k(xᵢ, ·).

    Each vector has its own points xᵢ, and inner products use cross-Gram matrices.

    Parameters
    ----------
    kernel
        The kernel.
    domain
        Where the points live, if they are features of the state and not the state itself.
    names
        The name of each channel. A fit takes them from its recording.

    Examples
    --------
    >>> space = ks.KernelSpace(ks.GaussianKernel(1.0))
    >>> bump = space.vectors([1.0], points=[[0.0]])
    >>> bump.values(np.array([[0.0], [1.0]])).ravel().round(4)
    array([1.    , 0.6065])
    """

    kernel: Kernel = field(validator=checked(check_kernel))
    domain: CoordinateSpace | None = field(
        default=None,
        kw_only=True,
        validator=checked(optional(check.instance(CoordinateSpace, "features.space(channels)"))),
    )
    names: Names = field(default=None, kw_only=True, validator=checked(check_names))

    def __repr__(self) -> str:
        domain = "" if self.domain is None else f", domain={self.domain!r}"
        names = "" if self.names is None else f", names={listed(self.names)}"
        return f"KernelSpace({self.kernel!r}{domain}{names})"

    def vectors(self, coefficients: ArrayLike, points: ArrayLike) -> Vectors:
        """The r expansions on (n, d) `points` that have these (n, r) coefficients."""
        centres = check.real_array(points, "points", ndim=(1, 2))
        centres = centres[:, None] if centres.ndim == 1 else centres
        count = len(centres)
        columns = as_columns(
            coefficients, "coefficients", rows=count, because=lambda: f"there are {count} points"
        )
        return Vectors(self, columns, centres)

    @staticmethod
    def over(kernel: Kernel, coordinates: CoordinateSpace) -> "KernelSpace":
        """The space of `kernel` on points that have these `coordinates`."""
        domain = None if coordinates.features is None else coordinates.with_names(None)
        return KernelSpace(kernel, domain=domain, names=coordinates.names)

    def with_names(self, names: Names) -> "KernelSpace":
        """The same space on channels that have these names."""
        return evolve(self, names=names)

    def _feature_order(self, channels: IntArray) -> IntArray | None:
        if not self.kernel.treats_coordinates_alike:
            return None
        return channels if self.domain is None else self.domain._feature_order(channels)

    def _matches(self, other: Space, order: IntArray | None, what: str) -> bool:
        return self.with_names(None) == other.with_names(None)

    def _reordered(self, vectors: Vectors, order: IntArray) -> Vectors:
        return Vectors(self, vectors.array, self.points_of(vectors).take(order, axis=1))

    @property
    def has_coordinates(self) -> bool:
        """False."""
        return False

    def points_of(self, vectors: Vectors) -> FloatArray:
        """The (n, d) points that `vectors` are expanded on."""
        if vectors.points is None:
            raise SpaceMismatchError(
                f"{vectors!r} have no points, so they are not in {self!r}: build them with "
                "space.vectors(coefficients, points)"
            )
        return vectors.points

    def evaluate(self, vectors: Vectors, points: FloatArray) -> Array:
        """The (n, r) values of r expansions at (n, d) `points`, without holding the Gram matrix."""
        centres = self.points_of(vectors)
        if points.shape[1] != centres.shape[1]:
            raise _other_widths(points.shape[1], centres.shape[1])
        # Complex coefficients go through the real Gram matrix as interleaved real columns.
        columns = np.ascontiguousarray(vectors.array).view(np.float64)
        values = np.empty((len(points), columns.shape[1]))
        step = max(16, _STRIP_ENTRIES // max(len(centres), 1))
        for start in range(0, len(points), step):
            values[start : start + step] = (
                self.kernel(points[start : start + step], centres) @ columns
            )
        if not np.isfinite(values).all():
            raise InvalidValueError(
                f"kernel {self.kernel!r} returned values that are not finite: rescale the data"
            )
        return values.view(vectors.array.dtype)

    def inner(self, u: Vectors, v: Vectors) -> Array:
        """The matrix of ⟨uᵢ, vⱼ⟩, for vectors that are known to lie in this space."""
        return u.array.conj().T @ self.evaluate(v.aligned(self), self.points_of(u.aligned(self)))

    def inner_twice(
        self, us: tuple[Vectors, Vectors], vs: tuple[Vectors, Vectors]
    ) -> tuple[Array, Array]:
        """As in `Space`. Where each side shares its points, the kernel is evaluated only once."""
        if not (us[0].shares_points(us[1]) and vs[0].shares_points(vs[1])):
            return super().inner_twice(us, vs)
        joint = self.inner(self._concatenate(us), self._concatenate(vs))
        rows, columns = len(us[0]), len(vs[0])
        return joint[:rows, :columns], joint[rows:, columns:]

    def joint_qr(self, groups: Sequence[Vectors]) -> tuple[Vectors, Array]:
        """As in `Space`. The Gram matrix is built for two groups at a time, on their own points.

        That costs a small share of the product of two arrays on the union of all the points.
        """
        union = Vectors.concatenate(groups)
        ends = np.cumsum([0, *map(len, groups)])
        gram = np.zeros((len(union), len(union)), union.array.dtype)
        for i, j in combinations_with_replacement(range(len(groups)), 2):
            gram[ends[j] : ends[j + 1], ends[i] : ends[i + 1]] = self.inner(groups[j], groups[i])
        combinations, coordinates = _qr_of_gram(gram)
        return union @ combinations, coordinates

    def _inner_magnitudes(self, u: Vectors, v: Vectors) -> FloatArray:
        return np.outer(u.norms(), v.norms())

    def _norms(self, vectors: Vectors) -> FloatArray:
        return np.asarray(np.sqrt(np.abs(self.inner(vectors, vectors).diagonal())))

    def _resolution(self, units: Vectors) -> float:
        # A Gram matrix gives squared lengths, to ε times those of the terms of an expansion.
        points = self.points_of(units)
        some = points[:: len(points) // 32 + 1]
        terms = np.sum(np.abs(units.array) ** 2, axis=0) * self.kernel(some, some).max()
        return float(np.sqrt(check.EPS * terms.max(initial=0)))

    def _input_dim(self, vectors: Vectors) -> int:
        return int(self.points_of(vectors).shape[1])

    def _values(self, vectors: Vectors, rows: Array) -> Array:
        return self.evaluate(vectors, real_rows(rows, "a kernel's points"))

    def _concatenate(self, parts: Sequence[Vectors]) -> Vectors:
        if all(parts[0].shares_points(part) for part in parts):
            return parts[0].with_array(np.concatenate([part.array for part in parts], axis=1))
        centres = [self.points_of(part) for part in parts]
        if len(widths := sorted({points.shape[1] for points in centres})) > 1:
            raise _other_widths(widths[0], widths[-1])
        # Without merging equal points, a chain of sums would double the expansion at every step.
        points, position = np.unique(np.concatenate(centres), axis=0, return_inverse=True)
        stacked = scipy.linalg.block_diag(*(part.array for part in parts))
        array = np.zeros((len(points), stacked.shape[1]), stacked.dtype)
        np.add.at(array, position.ravel(), stacked)
        return Vectors(self, array, points)

    def _qr(self, vectors: Vectors) -> tuple[Array, Array]:
        combinations, coordinates = _qr_of_gram(self.inner(vectors, vectors))
        return vectors.array @ combinations, coordinates

    def _coefficients(self, array: Array, *, dual: bool = False) -> Array:
        return array


def _other_widths(one: int, other: int) -> SpaceMismatchError:
    return SpaceMismatchError(
        f"the points have {one} and {other} coordinates, so they lie in different spaces: use the "
        "same channels for both"
    )


def _qr_of_gram(gram: Array) -> tuple[Array, Array]:
    """(C, R) such that V C is orthonormal and V = V C R, from the lower triangle of ⟨V, V⟩."""
    norms = np.sqrt(np.abs(gram.diagonal()))
    norms[norms == 0] = 1
    squares, directions = np.linalg.eigh(gram / np.outer(norms, norms))
    # A Gram matrix cannot tell a shorter direction from none. Negative squares show its noise.
    noise = max(10 * len(gram) * check.EPS, -10 * squares.min(initial=0))
    lengths, directions = np.sqrt(squares[squares > noise]), directions[:, squares > noise]
    return directions / lengths / norms[:, None], (directions * lengths * norms[:, None]).conj().T


def domain_of(space: Space) -> CoordinateSpace | None:
    """The coordinates in which `space` describes a state, if it names any."""
    domain = space.domain if isinstance(space, KernelSpace) else space
    return domain if isinstance(domain, CoordinateSpace) else None
