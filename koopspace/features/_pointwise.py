"""Feature maps given by a formula in the current sample."""

import math
from collections.abc import Iterable
from itertools import combinations_with_replacement, pairwise
from typing import Self, final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import EPS, checked
from koopspace._frozen import HoldsArrays, by_value
from koopspace.data import (
    Collection,
    Names,
    Steps,
    as_rows,
    check_names,
    feature_chunks,
    read_collection,
    real_rows,
)
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.spaces import FeatureMap
from koopspace.typing import Array, ArrayLike, FloatArray, IntArray

MAX_MONOMIALS = 20_000
"""The most features of a `Polynomial`."""


@final
@frozen
class Polynomial(FeatureMap):
    """The monomials of the channels up to `degree`, lowest first: x, y, x², x y, y², ….

    `constant` puts the monomial 1 in front, which only an estimator without centring needs.

    Parameters
    ----------
    degree
        The highest total degree.
    constant
        Whether to include the monomial 1.

    Examples
    --------
    >>> ks.Polynomial(2)([[2, 3]], dt=1)
    array([[2., 3., 4., 6., 9.]])
    """

    degree: int = field(validator=checked(check.count))
    constant: bool = field(default=False, kw_only=True, validator=checked(check.flag))

    def __call__(self, trajectory: ArrayLike, /, *, dt: float) -> Array:
        rows = as_rows(trajectory, "trajectory")
        channels = rows.shape[1]
        if (count := math.comb(channels + self.degree, self.degree)) - 1 > MAX_MONOMIALS:
            raise SizeLimitError(
                f"degree={self.degree} in {channels} channels gives more than {MAX_MONOMIALS:,} "
                "monomials: lower the degree, or use a PolynomialKernel"
            )
        # One monomial in each row, so that every product runs over contiguous memory.
        table = np.empty((count, len(rows)), rows.dtype)
        table[0], table[1 : channels + 1] = 1, rows.T
        # The last degree's monomials in channels c and above are table[starts[c]:end].
        starts, end = list(range(1, channels + 1)), channels + 1
        for _ in range(self.degree - 1):
            filled = end
            for channel, start in enumerate(starts):
                starts[channel], filled = filled, filled + end - start
                np.multiply(table[start:end], table[channel + 1], table[starts[channel] : filled])
            end = filled
        return table[0 if self.constant else 1 :].T

    def feature_order(self, channels: IntArray, *, dt: float) -> IntArray:
        """Each monomial moves to that of the channels which have taken the places of its own."""
        degrees, moved = range(not self.constant, self.degree + 1), channels.tolist()
        monomials = [
            m for d in degrees for m in combinations_with_replacement(range(len(moved)), d)
        ]
        places = {monomial: place for place, monomial in enumerate(monomials)}
        return np.array([places[tuple(sorted(moved[c] for c in m))] for m in monomials], np.intp)


@final
@frozen(init=False, repr=False)
class Standardize(HoldsArrays, FeatureMap):
    """(x − `offset`) / `scale`, with one offset and one positive scale for each channel.

    Estimators rank modes by variance, so channels in different units need this.

    Parameters
    ----------
    offset, scale
        One number of each for every channel. `from_data` learns them.
    channel_names
        The named channels of the recordings that it was learnt on. An estimator then feeds it those
        in this order, whatever their order in a frame.

    Examples
    --------
    >>> ks.Standardize([10, 0], [2, 0.5])([[14, 1]], dt=1)
    array([[2., 2.]])
    """

    offset: Array = field(eq=by_value)
    scale: FloatArray = field(eq=by_value)
    channel_names: Names = field(eq=False)

    def __init__(
        self, offset: ArrayLike, scale: ArrayLike, *, channel_names: Iterable[str] | None = None
    ) -> None:
        origins, units = check.array(offset, "offset", ndim=1), check.real_array(scale, "scale")
        if origins.shape != units.shape or not len(units):
            raise InvalidValueError(
                f"offset and scale have shapes {origins.shape} and {units.shape}: give one number "
                "of each for every channel"
            )
        check.positive(units.min(), "scale")
        self.__attrs_init__(origins, units, check_names(channel_names, "channel_names"))

    @classmethod
    def from_data(
        cls, collection: Collection, *, after: FeatureMap | None = None, dt: Steps = None
    ) -> Self:
        """The mean and standard deviation over all samples of all series of `collection`.

        A channel that is constant within rounding keeps the scale 1.

        Parameters
        ----------
        collection
            A list of recordings, or a (series, time, channels) array.
        after
            A feature map to apply first. Use the result on its features, as in `after >> result`.
        dt
            The seconds between samples, for `after`: one number, or one for each series.

        Returns
        -------
        Standardize
            One map for the whole collection.

        Examples
        --------
        >>> learnt = ks.Standardize.from_data([np.array([1.0, 1.0]), np.array([5.0, 5.0])])
        >>> learnt.offset, learnt.scale
        (array([3.]), array([2.]))
        """
        recordings = read_collection(collection, after=after, dt=dt)
        sizes, means, variances = zip(
            *(
                (len(rows), rows[0] + (moved := rows - rows[0]).mean(axis=0), moved.var(axis=0))
                for rows in feature_chunks(recordings, after=after)
            ),
            strict=True,
        )
        mean = means[0] + np.average(np.subtract(means, means[0]), axis=0, weights=sizes)
        spread = np.sqrt(np.average(variances + np.abs(means - mean) ** 2, axis=0, weights=sizes))
        constant = spread <= 100 * EPS * np.abs(mean)
        if after is not None:
            # A filter turns a constant channel into one constant, and its rounding errors.
            constant |= spread <= 100 * EPS * np.abs(mean[constant]).max(initial=0)
        return cls(mean, np.where(constant, 1, spread), channel_names=recordings[0].labels)

    def __repr__(self) -> str:
        return f"Standardize(<{len(self.scale)} channels>)"

    def __call__(self, trajectory: ArrayLike, /, *, dt: float) -> Array:
        rows = as_rows(trajectory, "trajectory", reader=(self, len(self.scale))) - self.offset
        rows /= self.scale
        return rows


@final
@frozen(init=False, repr=False)
class Network(HoldsArrays, FeatureMap):
    """A fixed multilayer perceptron: layers x ↦ x @ W + b, with tanh between each and the next.

    `koopspace.interop.torch.train_encoder` returns one. Using it needs only NumPy.

    Parameters
    ----------
    weights, biases
        The (inputs, outputs) matrix W and the vector b of each layer.
    channel_names
        The named channels of the recordings that it was learnt on. An estimator then feeds it those
        in this order, whatever their order in a frame.

    Examples
    --------
    >>> ks.Network([[[1.0]], [[2.0]]], [[0.0], [1.0]])([[0.0], [100.0]], dt=1).ravel()
    array([1., 3.])
    """

    weights: tuple[FloatArray, ...] = field(eq=by_value)
    biases: tuple[FloatArray, ...] = field(eq=by_value)
    channel_names: Names = field(eq=False)

    def __init__(
        self,
        weights: Iterable[ArrayLike],
        biases: Iterable[ArrayLike],
        *,
        channel_names: Iterable[str] | None = None,
    ) -> None:
        matrices, vectors = _arrays(weights, "weights", 2), _arrays(biases, "biases", 1)
        if (
            not matrices
            or any(first.shape[1] != len(second) for first, second in pairwise(matrices))
            or [matrix.shape[1] for matrix in matrices] != [len(vector) for vector in vectors]
        ):
            raise InvalidValueError(
                f"weights of shapes {[matrix.shape for matrix in matrices]} and biases of lengths "
                f"{[len(vector) for vector in vectors]} do not chain: each layer needs an "
                "(inputs, outputs) matrix and one bias for each output"
            )
        self.__attrs_init__(matrices, vectors, check_names(channel_names, "channel_names"))

    def __repr__(self) -> str:
        widths = len(self.weights[0]), *map(len, self.biases)
        return f"Network(<{' → '.join(map(str, widths))}>)"

    def __call__(self, trajectory: ArrayLike, /, *, dt: float) -> FloatArray:
        rows = real_rows(trajectory, "trajectory", reader=(self, len(self.weights[0])))
        for layer, (matrix, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            rows = (np.tanh(rows, out=rows) if layer else rows) @ matrix
            rows += bias
        return rows


def _arrays(values: Iterable[ArrayLike], name: str, ndim: int) -> tuple[FloatArray, ...]:
    return tuple(
        check.real_array(value, f"{name}[{index}]", ndim=ndim)
        for index, value in enumerate(check.items(values, name))
    )


@final
@frozen(repr=False)
class Projection(HoldsArrays, FeatureMap):
    """Fixed linear combinations of the channels: each row x becomes x @ `matrix`.

    A one-dimensional `matrix` stands for a diagonal one.

    Parameters
    ----------
    matrix
        Of shape (channels, features), or (channels,).

    Examples
    --------
    >>> ks.Projection([[1], [-1]])(np.array([[5.0, 3.0]]), dt=1)
    array([[2.]])
    """

    matrix: Array = field(
        eq=by_value, validator=check.checked(lambda v, name: check.array(v, name, ndim=(1, 2)))
    )

    def __repr__(self) -> str:
        return f"Projection(<{'×'.join(map(str, self.matrix.shape))} array>)"

    def __call__(self, trajectory: Array, /, *, dt: float) -> Array:
        rows = as_rows(trajectory, "trajectory", reader=(self, len(self.matrix)))
        return rows * self.matrix if self.matrix.ndim == 1 else rows @ self.matrix
