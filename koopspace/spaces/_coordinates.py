"""Coordinate spaces, and the feature maps that give their coordinates a meaning.

The two share a module because each names the other: a map defines a space, which remembers it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Final, final

import numpy as np
import scipy.linalg
from attrs import evolve, field, frozen

from koopspace import _checks as check
from koopspace._checks import optional
from koopspace._frozen import by_value, read_only
from koopspace._lapack import lapack
from koopspace._linalg import is_diagonal
from koopspace.data import Names, channel_order, check_names, listed
from koopspace.errors import InvalidValueError
from koopspace.spaces._vectors import Space, Vectors, as_columns
from koopspace.typing import Array, ArrayLike, FloatArray, IntArray


def _simplest_gram(value: ArrayLike, dim: int) -> Array | None:
    """One form for each inner product, so that equal spaces compare equal."""
    gram = check.array(value, "gram", ndim=(1, 2))
    if gram.shape not in {(dim,), (dim, dim)}:
        raise InvalidValueError(
            f"gram must have shape ({dim},) or ({dim}, {dim}), got {gram.shape}"
        )
    if gram.ndim == 2:
        asymmetry = np.abs(gram - gram.conj().T).max()
        if asymmetry > 100 * dim * check.precision(value) * np.abs(gram).max():
            raise InvalidValueError(
                f"gram must be Hermitian, but differs from its adjoint by {asymmetry:.3g}"
            )
        gram = check.real_if_exact((gram + gram.conj().T) / 2)
        if not is_diagonal(gram):
            return gram
        gram = gram.diagonal()
    weights = check.real_array(gram, "gram")
    if weights.min() <= 0:
        raise InvalidValueError(
            f"gram must be positive, got a weight of {weights.min():g} at index "
            f"{weights.argmin()}: drop that coordinate"
        )
    return None if (weights == 1).all() else weights


def _ten_digits(dt: float | None) -> str | None:
    """A step taken from time stamps, as t[1] − t[0], differs from the nominal one by rounding."""
    return None if dt is None else f"{dt:.10g}"


@final
@frozen(init=False, repr=False, eq=False)
class CoordinateSpace(Space):
    """Coefficient vectors of length `dim`, with the inner product ⟨f, g⟩ = fᴴ · gram · g.

    Parameters
    ----------
    dim
        The number of coefficients.
    gram
        A positive-definite (dim, dim) matrix, or `dim` positive weights such as the cell areas of
        a mesh. The default is the Euclidean inner product.
    features, channels, dt
        Set by `FeatureMap.space`: the map that gives the coordinates their meaning, the number of
        channels that it reads, and the sampling step if the meaning depends on it.
    summands
        Set by a direct sum of spaces that carry feature maps.
    names
        The name of each channel. A fit takes them from its recording.

    Examples
    --------
    >>> ks.CoordinateSpace(2, gram=[9, 16]).vectors([1, 1]).norms()
    array([5.])
    """

    dim: int
    gram: Array | None
    features: "FeatureMap | None"
    channels: int | None
    dt: float | None
    summands: "tuple[CoordinateSpace, ...]"
    names: Names

    def __init__(
        self,
        dim: int,
        gram: ArrayLike | None = None,
        *,
        features: "FeatureMap | None" = None,
        channels: int | None = None,
        dt: float | None = None,
        summands: "tuple[CoordinateSpace, ...]" = (),
        names: Iterable[str] | None = None,
    ) -> None:
        dim = check.count(dim, "dim")
        self.__attrs_init__(
            dim,
            None if gram is None else _simplest_gram(gram, dim),
            features,
            optional(check.count)(channels, "channels"),
            optional(check.positive)(dt, "dt"),
            tuple(summands),
            check_names(names, "names", count=channels or dim),
        )
        _ = self._root  # refuses a gram that is not positive definite

    def __eq__(self, other: object) -> bool:
        return self._key == other._key if isinstance(other, CoordinateSpace) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key)

    @cached_property
    def _key(self) -> tuple[object, ...]:
        """What is compared. It is kept, as a collection compares every system's space."""
        return self._meaning(None), self.summands, self.names

    def _meaning(self, order: IntArray | None) -> tuple[object, ...]:
        """What defines the space besides its summands and names, with features in this `order`."""
        gram = self.gram
        if gram is not None and order is not None:
            gram = gram[np.ix_(*[order] * gram.ndim)]
        return self.dim, by_value(gram), self.features, self.channels, _ten_digits(self.dt)

    def __repr__(self) -> str:
        gram = None if self.gram is None else f"<{'×'.join(map(str, self.gram.shape))} array>"
        options = {
            "gram": gram,
            "features": self.features,
            "channels": self.channels,
            "dt": self.dt,
            "summands": self.summands or None,
            "names": self.names and listed(self.names),
        }
        shown = "".join(f", {name}={value}" for name, value in options.items() if value is not None)
        return f"CoordinateSpace({self.dim}{shown})"

    def vectors(self, coefficients: ArrayLike, *, name: str = "coefficients") -> Vectors:
        """The observables whose coefficients are the columns of a (dim, n) array.

        `name` is what an error calls the argument.
        """
        columns = self._columns(coefficients, name)
        return Vectors(self, self._times_root(columns))

    def functionals(self, coefficients: ArrayLike, *, name: str = "coefficients") -> Vectors:
        """For each column w, the vector g that has ⟨g, f⟩ = wᴴ f. Left vectors come in this way."""
        columns = self._columns(coefficients, name)
        return Vectors(self, self._over_root(columns, adjoint=True))

    def _columns(self, value: ArrayLike, name: str) -> Array:
        return as_columns(value, name, rows=self.dim, because=lambda: f"the space is {self!r}")

    def with_names(self, names: Names) -> "CoordinateSpace":
        """The same space on channels that have these names."""
        return self if names == self.names else evolve(self, names=names)

    def _feature_order(self, channels: IntArray) -> IntArray | None:
        if self.features is None:
            return channels
        return self.features.feature_order(channels, dt=self.dt or 1.0)

    def _matches(self, other: Space, order: IntArray | None, what: str) -> bool:
        if not isinstance(other, CoordinateSpace) or (self.dim, len(self.summands)) != (
            other.dim,
            len(other.summands),
        ):
            return False
        for own, theirs in zip(self.summands, other.summands, strict=True):
            if channel_order(theirs.names, own.names, what) is not None:
                return False
            if not own._matches(theirs, None, what):
                return False
        return self._meaning(None) == other._meaning(order)

    def _reordered(self, vectors: Vectors, order: IntArray) -> Vectors:
        return Vectors(self, self._times_root(vectors.coefficients[order]))

    @cached_property
    def _root(self) -> Array | None:
        """R with gram = Rᴴ R. Vectors are held as R f, where the inner product is Euclidean."""
        if self.gram is None:
            return None
        if self.gram.ndim == 1:
            return read_only(np.sqrt(self.gram))
        try:
            return read_only(scipy.linalg.cholesky(self.gram))
        except np.linalg.LinAlgError:
            raise InvalidValueError(
                "gram must be positive definite, but its smallest eigenvalue is "
                f"{np.linalg.eigvalsh(self.gram)[0]:.3g}: remove the dependent basis functions"
            ) from None

    def _times_root(self, columns: Array, *, adjoint: bool = False) -> Array:
        if (root := self._root) is None:
            return columns
        if root.ndim == 1:
            return root[:, None] * columns
        return (root.conj().T if adjoint else root) @ columns

    def _over_root(self, columns: Array, *, adjoint: bool = False) -> Array:
        if (root := self._root) is None:
            return columns
        if root.ndim == 1:
            return columns / root[:, None]
        return scipy.linalg.solve_triangular(root, columns, trans="C" if adjoint else "N")

    @property
    def has_coordinates(self) -> bool:
        """True."""
        return True

    def inner(self, u: Vectors, v: Vectors) -> Array:
        """The matrix of ⟨uᵢ, vⱼ⟩, for vectors that are known to lie in this space."""
        if v.space.names != self.names:
            v = v.aligned(self)
        products: Array = u.array.conj().T.dot(v.array)  # a microsecond quicker than `@`
        return products

    def _inner_magnitudes(self, u: Vectors, v: Vectors) -> FloatArray:
        return np.asarray(np.abs(u.array).T @ np.abs(v.array))

    def _norms(self, vectors: Vectors) -> FloatArray:
        array = vectors.array
        norms: FloatArray = np.sqrt(np.einsum("ij,ij->j", array.conj(), array).real)
        if all(1e-150 < norm < 1e150 for norm in norms.tolist()):
            return norms
        return np.asarray(np.hypot.reduce(np.abs(array)))  # slower, but squares nothing

    def _resolution(self, units: Vectors) -> float:
        return check.ROUNDING

    def _input_dim(self, vectors: Vectors) -> int:
        return self.dim

    def _values(self, vectors: Vectors, rows: Array) -> Array:
        return rows @ vectors.coefficients

    def _concatenate(self, parts: Sequence[Vectors]) -> Vectors:
        return Vectors(self, np.concatenate([part.array for part in parts], axis=1))

    def _qr(self, vectors: Vectors) -> tuple[Array, Array]:
        rows, columns = vectors.array.shape
        if not 0 < columns <= rows:
            return np.linalg.qr(vectors.array)
        # The recursive factorisation is several times faster on tall arrays.
        geqrt, gemqrt = (lapack(name, vectors.array) for name in ("geqrt", "gemqrt"))
        reflectors, blocks, _ = geqrt(min(columns, 128), vectors.array)
        start = np.eye(rows, columns, dtype=reflectors.dtype, order="F")
        return gemqrt(reflectors, blocks, start, overwrite_c=True)[0], np.triu(reflectors[:columns])

    def _coefficients(self, array: Array, *, dual: bool = False) -> Array:
        return self._times_root(array, adjoint=True) if dual else self._over_root(array)


class FeatureMap(ABC):
    """A dictionary of observables: it turns a trajectory into rows of features.

    A custom map writes `__call__`, and `memory` too if a row looks back in time. A map is part of
    the space that it defines, and spaces are equal when their maps are, so make the class a frozen
    dataclass or attrs class. `first >> second` applies one map after another.

    Examples
    --------
    >>> class Increments(ks.FeatureMap):
    ...     def __call__(self, trajectory, *, dt):
    ...         return np.diff(trajectory, axis=0) / dt
    ...     def memory(self, *, dt):
    ...         return 1
    >>> Increments().space(3, dt=0.1).dim
    3
    """

    __slots__ = ()

    @abstractmethod
    def __call__(self, trajectory: Array, /, *, dt: float) -> Array:
        """The (time − memory, features) rows for a (time, channels) array sampled every `dt` s.

        Row i depends on samples i to i + memory alone, so a long series can be cut into chunks.
        """

    def memory(self, *, dt: float) -> int:
        """How many earlier samples a row needs besides the current one."""
        return 0

    @property
    def channel_names(self) -> Names:
        """The named channels that the map was learnt on, in whose order an estimator feeds it."""
        return None

    @property
    def depends_on_dt(self) -> bool:
        """Whether the features mean something else at another sampling rate."""
        return False

    def feature_order(self, channels: IntArray, *, dt: float) -> IntArray | None:
        """The order `i` with `self(x[:, channels]) == self(x)[:, i]`, if the map has one.

        Operators on the same named channels in two orders can then be compared.
        """
        return None

    def space(self, channels: int, *, dt: float) -> CoordinateSpace:
        """The space spanned by these features of `channels` channels sampled every `dt` seconds."""
        channels, dt = check.count(channels, "channels"), check.positive(dt, "dt")
        step = dt if self.depends_on_dt else None
        return CoordinateSpace(self._width(channels, dt), features=self, channels=channels, dt=step)

    def _width(self, channels: int, dt: float) -> int:
        # Only the shape of the answer is read, so its values need not be defined.
        with np.errstate(all="ignore"):
            shape = np.shape(self(np.ones((self.memory(dt=dt) + 1, channels)), dt=dt))
        if len(shape) != 2 or shape[0] != 1:
            raise InvalidValueError(
                f"{self!r} must return one row of features for memory + 1 samples, got shape "
                f"{shape}: return a 2-D array, and override memory if a row looks back in time"
            )
        return int(shape[1])

    def __rshift__(self, other: "FeatureMap") -> "Chain":
        if not isinstance(other, FeatureMap):
            return NotImplemented
        return Chain((self, other))


check_feature_map: Final[check.Check[None]] = check.instance(FeatureMap, "Delay(1.0)")


def _flat_steps(value: object, name: str) -> tuple[FeatureMap, ...]:
    maps = check.list_of(check_feature_map, "feature maps")(value, name)
    groups = (each.steps if isinstance(each, Chain) else (each,) for each in maps)
    return tuple(step for group in groups for step in group)


@final
@frozen(repr=False)
class Chain(FeatureMap):
    """Feature maps applied one after another: the value of `first >> second`.

    Parameters
    ----------
    steps
        The maps, in the order in which they are applied.

    Examples
    --------
    >>> chain = ks.Delay(2.0) >> ks.Projection([[-1], [1]])
    >>> chain(np.array([[1.0], [3.0], [8.0]]), dt=1).ravel()
    array([2., 5.])
    """

    steps: tuple[FeatureMap, ...] = field(validator=check.checked(_flat_steps))

    def __repr__(self) -> str:
        return " >> ".join(map(repr, self.steps))

    def __call__(self, trajectory: Array, /, *, dt: float) -> Array:
        for step in self.steps:
            trajectory = step(trajectory, dt=dt)
        return trajectory

    def memory(self, *, dt: float) -> int:
        """The memories of the steps, added up."""
        return sum(step.memory(dt=dt) for step in self.steps)

    @property
    def depends_on_dt(self) -> bool:
        """Whether any step does."""
        return any(step.depends_on_dt for step in self.steps)

    @property
    def channel_names(self) -> Names:
        """Those of the first step that has any."""
        return next((step.channel_names for step in self.steps if step.channel_names), None)

    def feature_order(self, channels: IntArray, *, dt: float) -> IntArray | None:
        """Each step's in turn, if all have one."""
        order: IntArray | None = channels
        for step in self.steps:
            order = None if order is None else step.feature_order(order, dt=dt)
        return order

    def _width(self, channels: int, dt: float) -> int:
        for step in self.steps:
            channels = step.space(channels, dt=dt).dim
        return channels
