"""Finitely many features whose dot products approximate a kernel.

Operators on these features share coordinates, so comparing them needs no cross-Gram matrix.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Self, final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import EPS
from koopspace._frozen import HoldsArrays, by_value, read_only
from koopspace.data import (
    Collection,
    Names,
    Steps,
    check_names,
    read_collection,
    real_rows,
    sample_rows,
)
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.kernels._builtin import RadialKernel
from koopspace.spaces import FeatureMap, Kernel, check_kernel, gram_cholesky, gram_matrix
from koopspace.typing import ArrayLike, FloatArray, IntArray, Seed

MAX_LANDMARKS = 10_000
"""The most landmarks of a `Nystroem` map: their Gram matrix takes 0.8 GB."""

_CANDIDATES = 4000
_STRIP = 1024


@final
@frozen(init=False, repr=False)
class Nystroem(HoldsArrays, FeatureMap):
    """φ(x) = k(x, Z) K^(−1/2), for (m, channels) `landmarks` Z with Gram matrix K = k(Z, Z).

    These are coordinates of the projection of k(x, ·) on the span of the landmarks, so
    φ(x) · φ(y) = k(x, y) whenever x or y is a landmark (Williams and Seeger, 2001).

    Parameters
    ----------
    kernel
        Any `Kernel`.
    landmarks
        An (m, channels) array of points. `from_data` chooses them.
    channel_names
        The named channels of the recordings that it was learnt on. An estimator then feeds it those
        in this order, whatever their order in a frame.

    Examples
    --------
    >>> features = ks.Nystroem(ks.GaussianKernel(1.0), [[0], [1]])([[0], [1]], dt=1)
    >>> (features @ features.T).round(4)
    array([[1.    , 0.6065],
           [0.6065, 1.    ]])
    """

    kernel: Kernel
    landmarks: FloatArray = field(eq=by_value)
    channel_names: Names = field(eq=False)

    def __init__(
        self, kernel: Kernel, landmarks: ArrayLike, *, channel_names: Iterable[str] | None = None
    ) -> None:
        check_kernel(kernel, "kernel")
        points = real_rows(landmarks, "landmarks").copy()
        _landmark_count(len(points), "the number of landmarks")
        self.__attrs_init__(kernel, points, check_names(channel_names, "channel_names"))

    @classmethod
    def from_data(
        cls,
        collection: Collection,
        *,
        kernel: Kernel,
        landmarks: int = 100,
        after: FeatureMap | None = None,
        dt: Steps = None,
        rng: Seed = 0,
    ) -> Self:
        """Choose `landmarks` samples of `collection`, or fewer if those span the rest.

        Each is drawn in proportion to what the earlier ones fail to represent: randomly pivoted
        Cholesky (Chen, Epperly, Tropp and Webber, 2022).

        Parameters
        ----------
        collection
            A list of recordings, or a (series, time, channels) array.
        kernel
            Any `Kernel`.
        landmarks
            The most landmarks to choose.
        after
            A feature map to apply first. Use the result on its features, as in `after >> result`.
        dt
            The seconds between samples, for `after`: one number, or one for each series.
        rng
            A seed, or a NumPy generator.

        Returns
        -------
        Nystroem
            One map for the whole collection.

        Examples
        --------
        >>> series = np.random.default_rng(0).normal(size=(200, 2))
        >>> ks.Nystroem.from_data([series], kernel=ks.GaussianKernel(1.0), landmarks=20)
        Nystroem(GaussianKernel(length_scale=1.0), <20 landmarks>)
        """
        check_kernel(kernel, "kernel")
        count, random = _landmark_count(landmarks, "landmarks"), check.generator(rng, "rng")
        recordings = read_collection(collection, after=after, dt=dt)
        pool = sample_rows(recordings, max(_CANDIDATES, 2 * count), after=after, rng=random)
        return cls(
            kernel, pool[_pivots(kernel, pool, count, random)], channel_names=recordings[0].labels
        )

    def __repr__(self) -> str:
        return f"Nystroem({self.kernel!r}, <{len(self.landmarks)} landmarks>)"

    def __call__(self, trajectory: ArrayLike, /, *, dt: float) -> FloatArray:
        rows = real_rows(trajectory, "trajectory", reader=(self, self.landmarks.shape[1]))
        features = np.empty((len(rows), len(self.landmarks)))
        for start in range(0, len(rows), _STRIP):
            strip = slice(start, start + _STRIP)
            np.matmul(self.kernel(rows[strip], self.landmarks), self._whitener, features[strip])
        return features

    @cached_property
    def _whitener(self) -> FloatArray:
        """K^(−1/2) on the range of K. The symmetric root is the same whichever LAPACK finds it."""
        values, vectors = np.linalg.eigh(gram_matrix(self.kernel, self.landmarks, self.landmarks))
        kept = values > len(values) * EPS * values[-1]
        half = vectors[:, kept] / values[kept] ** 0.25
        return read_only(half @ half.T)


@final
@frozen(init=False, repr=False)
class RandomFourier(HoldsArrays, FeatureMap):
    """φ(x) = (cos x W, sin x W) / √m, for the m `wavevectors` in the columns of W.

    When those are drawn from the spectral density of a kernel, φ(x) · φ(y) is k(x, y) on average,
    with an error of order 1 / √m (Rahimi and Recht, 2007).

    Parameters
    ----------
    wavevectors
        W, of shape (channels, m). `from_kernel` draws it.

    Examples
    --------
    >>> ks.RandomFourier([[np.pi / 2]])([[0], [1]], dt=1).round(6)
    array([[1., 0.],
           [0., 1.]])
    """

    wavevectors: FloatArray = field(eq=by_value)

    def __init__(self, wavevectors: ArrayLike) -> None:
        matrix = check.real_array(wavevectors, "wavevectors", ndim=2)
        check.count(matrix.size, "the size of wavevectors")
        self.__attrs_init__(matrix)

    @classmethod
    def from_kernel(
        cls, kernel: RadialKernel, *, channels: int, waves: int = 100, rng: Seed = 0
    ) -> Self:
        """Draw 2 · `waves` features for a Gaussian, Laplacian or Matérn kernel.

        Parameters
        ----------
        kernel
            The kernel to approximate.
        channels
            The number of coordinates of a point.
        waves
            The number of wavevectors.
        rng
            A seed, or a NumPy generator.

        Returns
        -------
        RandomFourier
            A map that needs no data.

        Examples
        --------
        >>> ks.RandomFourier.from_kernel(ks.GaussianKernel(1.0), channels=3, waves=50)
        RandomFourier(<50 waves in 3 channels>)
        """
        check.instance(RadialKernel, "GaussianKernel(1.0); Nystroem takes any kernel")(
            kernel, "kernel"
        )
        random, waves = check.generator(rng, "rng"), check.count(waves, "waves")
        draws = random.standard_normal((check.count(channels, "channels"), waves))
        if math.isfinite(nu := kernel.smoothness):
            # A Matérn kernel's density is Student's t, with 2ν degrees of freedom.
            draws /= np.sqrt(np.maximum(random.gamma(nu, 1 / nu, waves), EPS**2))
        return cls(draws / kernel.length_scale)

    def __repr__(self) -> str:
        channels, waves = self.wavevectors.shape
        return f"RandomFourier(<{waves} waves in {channels} channels>)"

    def __call__(self, trajectory: ArrayLike, /, *, dt: float) -> FloatArray:
        channels, waves = self.wavevectors.shape
        phases = real_rows(trajectory, "trajectory", reader=(self, channels)) @ self.wavevectors
        features = np.empty((len(phases), 2 * waves))
        np.cos(phases, out=features[:, :waves])
        np.sin(phases, out=features[:, waves:])
        features *= 1 / math.sqrt(waves)
        return features


def _landmark_count(value: object, name: str) -> int:
    if (count := check.count(value, name)) > MAX_LANDMARKS:
        raise SizeLimitError(
            f"{name} must be at most {MAX_LANDMARKS:,}, got {count:,}: let Nystroem.from_data "
            "choose a few hundred"
        )
    return count


def _pivots(
    kernel: Kernel, points: FloatArray, count: int, random: np.random.Generator
) -> IntArray:
    """The positions of up to `count` pivots of a randomly pivoted Cholesky factorisation."""
    count = min(count, len(points))
    cholesky = gram_cholesky(kernel, points, count)
    floor = 1e-12 * cholesky.residuals.max()
    if floor <= 0:
        raise InvalidValueError(f"{kernel!r} is zero on the whole collection: choose another")
    while (done := len(cholesky.pivots)) < count and cholesky.residuals.max() > floor:
        odds = np.where(cholesky.residuals > floor, cholesky.residuals, 0)
        drawn = random.choice(len(points), min(count - done, 1 + done // 8), p=odds / odds.sum())
        cholesky.extend(np.unique(drawn), floor=floor)
    return cholesky.pivots
