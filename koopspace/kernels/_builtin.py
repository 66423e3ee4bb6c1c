"""The built-in kernels."""

import math
from abc import abstractmethod
from typing import Self, final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked
from koopspace.data import Collection, Steps, read_collection, real_rows, sample_rows
from koopspace.errors import InvalidValueError
from koopspace.kernels._distances import squared_distances
from koopspace.spaces import FeatureMap, Kernel
from koopspace.typing import ArrayLike, FloatArray, Seed

_MEDIAN_SAMPLES = 1000

# Past this, the Bessel function overflows at distances where the kernel is not yet 1.
_smoothness = check.number_where(lambda nu: 0 < nu <= 30, "in (0, 30]; ∞ is GaussianKernel")


@frozen
class RadialKernel(Kernel):
    """Base of the kernels that depend on r = ‖x − y‖ / `length_scale` alone, with k(x, x) = 1.

    Parameters
    ----------
    length_scale
        In the units of the points.

    Examples
    --------
    >>> [kind(1.0).smoothness for kind in (ks.LaplacianKernel, ks.MaternKernel, ks.GaussianKernel)]
    [0.5, 1.5, inf]
    """

    length_scale: float = field(validator=checked(check.positive))

    @property
    def treats_coordinates_alike(self) -> bool:
        """True."""
        return True

    @classmethod
    def from_data(
        cls,
        collection: Collection,
        *,
        after: FeatureMap | None = None,
        dt: Steps = None,
        rng: Seed = 0,
    ) -> Self:
        """The kernel whose length scale is the median distance between unequal samples.

        The median is over 1,000 samples drawn from all series of `collection`.

        Parameters
        ----------
        collection
            A list of recordings, or a (series, time, channels) array.
        after
            A feature map to apply first. The result is then meant for its features.
        dt
            The seconds between samples, for `after`: one number, or one for each series.
        rng
            A seed, or a NumPy generator.

        Returns
        -------
        RadialKernel
            A kernel of the class on which this is called.

        Examples
        --------
        >>> ks.GaussianKernel.from_data([np.array([0.0, 1.0, 4.0])])
        GaussianKernel(length_scale=3.0)
        """
        random = check.generator(rng, "rng")
        recordings = read_collection(collection, after=after, dt=dt)
        points = sample_rows(recordings, _MEDIAN_SAMPLES, after=after, rng=random)
        unit = float(np.ptp(points, axis=0).max())
        if unit <= 100 * check.EPS * np.abs(points).max():
            raise InvalidValueError(
                f"collection is constant in all {len(points)} samples drawn, so it has no length "
                "scale: give length_scale yourself"
            )
        squares = squared_distances(points, points, unit=unit, smooth=False)
        return cls(unit * math.sqrt(np.median(squares[squares > 0])))

    @property
    @abstractmethod
    def smoothness(self) -> float:
        """The kernel's ν in the Matérn family, which ends with the Gaussian kernel at ∞."""


@final
@frozen
class GaussianKernel(RadialKernel):
    """k(x, y) = exp(−r² / 2), where r = ‖x − y‖ / `length_scale`.

    scikit-learn's `gamma` is 1 / (2 · length_scale²).

    Parameters
    ----------
    length_scale
        In the units of the points.

    Examples
    --------
    >>> ks.GaussianKernel(1.0)([[0]], [[0], [1]]).round(4)
    array([[1.    , 0.6065]])
    """

    @property
    def smoothness(self) -> float:
        """∞."""
        return math.inf

    def __call__(self, x: ArrayLike, y: ArrayLike, /) -> FloatArray:
        gram = squared_distances(*_points(x, y), unit=self.length_scale * math.sqrt(2), smooth=True)
        return _decay(gram)


@final
@frozen
class LaplacianKernel(RadialKernel):
    """k(x, y) = exp(−r), where r = ‖x − y‖ / `length_scale`: the Matérn kernel with ν = ½.

    The norm is Euclidean, so that rotating the data changes nothing. scikit-learn's
    `laplacian_kernel` uses the 1-norm.

    Parameters
    ----------
    length_scale
        In the units of the points.

    Examples
    --------
    >>> ks.LaplacianKernel(1.0)([[0]], [[0], [1]]).round(4)
    array([[1.    , 0.3679]])
    """

    @property
    def smoothness(self) -> float:
        """½."""
        return 0.5

    def __call__(self, x: ArrayLike, y: ArrayLike, /) -> FloatArray:
        return _matern(*_points(x, y), self.length_scale, 0.5)


@final
@frozen
class MaternKernel(RadialKernel):
    """k(x, y) = 2^(1−ν) sᵛ K_ν(s) / Γ(ν), where s = √(2ν) ‖x − y‖ / `length_scale`.

    The smoothness `nu` is at most 30. The values 0.5, 1.5 and 2.5 have closed forms, and are many
    times faster than the rest.

    Parameters
    ----------
    length_scale
        In the units of the points.
    nu
        The smoothness ν.

    Examples
    --------
    >>> ks.MaternKernel(1.0, nu=2.5)([[0]], [[0], [1]]).round(4)
    array([[1.   , 0.524]])
    """

    nu: float = field(default=1.5, kw_only=True, validator=checked(_smoothness))

    @property
    def smoothness(self) -> float:
        """`nu`."""
        return self.nu

    def __call__(self, x: ArrayLike, y: ArrayLike, /) -> FloatArray:
        return _matern(*_points(x, y), self.length_scale, self.nu)


@final
@frozen
class PolynomialKernel(Kernel):
    """k(x, y) = (x · y / `length_scale`² + `offset`) ^ `degree`.

    It spans the polynomials up to that degree, or of exactly that degree if `offset` is 0.

    Parameters
    ----------
    degree
        A positive integer.
    length_scale
        In the units of the points.
    offset
        Zero or positive. It weights the lower degrees.

    Examples
    --------
    >>> ks.PolynomialKernel(2)([[1, 2]], [[3, 0]])
    array([[16.]])
    """

    degree: int = field(validator=checked(check.count))
    length_scale: float = field(default=1.0, kw_only=True, validator=checked(check.positive))
    offset: float = field(default=1.0, kw_only=True, validator=checked(check.non_negative))

    @property
    def treats_coordinates_alike(self) -> bool:
        """True."""
        return True

    def dimension(self, inputs: int) -> int:
        """The number of monomials in `inputs` coordinates that the kernel spans."""
        return math.comb(inputs + self.degree - (self.offset == 0), self.degree)

    def __call__(self, x: ArrayLike, y: ArrayLike, /) -> FloatArray:
        x, y = _points(x, y)
        base = (x / self.length_scale / self.length_scale) @ y.T
        base += self.offset
        # Square and multiply: NumPy's general power is many times slower.
        gram = base
        for bit in f"{self.degree:b}"[1:]:
            gram = np.square(gram, out=None if gram is base else gram)
            if bit == "1":
                gram *= base
        return gram


@final
@frozen
class LinearKernel(Kernel):
    """k(x, y) = x · y. Its space is the plain coordinate space, written as kernel expansions.

    Examples
    --------
    >>> ks.LinearKernel()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    @property
    def treats_coordinates_alike(self) -> bool:
        """True."""
        return True

    def dimension(self, inputs: int) -> int:
        """`inputs`."""
        return inputs

    def __call__(self, x: ArrayLike, y: ArrayLike, /) -> FloatArray:
        x, y = _points(x, y)
        return x @ y.T


def _points(x: ArrayLike, y: ArrayLike) -> tuple[FloatArray, FloatArray]:
    x, y = real_rows(x, "x"), real_rows(y, "y")
    if x.shape[1] != y.shape[1]:
        raise InvalidValueError(
            f"x and y have {x.shape[1]} and {y.shape[1]} coordinates: give both as "
            "(points, coordinates) arrays with the same coordinates"
        )
    return x, y


def _decay(values: FloatArray) -> FloatArray:
    """exp(−values), in place."""
    np.negative(values, out=values)
    np.exp(values, out=values)
    return values


def _matern(x: FloatArray, y: FloatArray, length_scale: float, nu: float) -> FloatArray:
    s = squared_distances(x, y, unit=length_scale / math.sqrt(2 * nu), smooth=nu >= 1.5)
    if nu >= 1.5:
        np.abs(s, out=s)
    np.sqrt(s, out=s)
    if nu == 0.5:
        return _decay(s)
    if nu in {1.5, 2.5}:
        if nu == 1.5:
            gram = s + 1
        else:
            gram = s * (1 / 3)
            gram += 1
            gram *= s
            gram += 1
        gram *= _decay(s)
        return gram

    from scipy.special import kv

    np.minimum(s, 1e3, out=s)  # K is 0 from here on, and sᵛ must stay finite
    bessel = kv(nu, s)
    near = np.isinf(bessel)
    bessel[near] = 0
    return np.where(near, 1.0, s**nu * bessel * (2 ** (1 - nu) / math.gamma(nu)))
