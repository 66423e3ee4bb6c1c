"""Linear systems, which are simulated without any discretisation error."""

import math
from collections.abc import Iterable
from typing import final

import numpy as np
import scipy.linalg
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays, by_value
from koopspace._linalg import real_form
from koopspace.data import Recording, real_rows
from koopspace.datasets._simulator import Simulator
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.operators import Operator
from koopspace.spaces import CoordinateSpace, FeatureMap, check_feature_map
from koopspace.typing import Array, ArrayLike, ComplexArray, FloatArray, Seed


@final
@frozen(init=False, repr=False)
class LinearSystem(HoldsArrays, Simulator):
    """dx = A x dt + `diffusion` · dW, recorded as C x.

    Parameters
    ----------
    matrix
        The real (n, n) matrix A, in 1/s.
    readout
        The (channels, n) matrix C. By default the state itself is recorded.
    diffusion
        The strength of the white noise that drives each coordinate of the state.

    Examples
    --------
    >>> ks.datasets.LinearSystem([[-np.log(2)]]).sample(3, dt=1, start=8).ravel()
    array([8., 4., 2.])
    """

    matrix: FloatArray = field(eq=by_value)
    readout: FloatArray | None = field(eq=by_value)
    diffusion: float

    def __init__(
        self, matrix: ArrayLike, *, readout: ArrayLike | None = None, diffusion: float = 0.0
    ) -> None:
        drift = check.real_array(check.square_matrix(matrix, "matrix"), "matrix")
        sensors = None if readout is None else check.real_array(readout, "readout", ndim=2)
        if sensors is not None and (sensors.shape[1] != len(drift) or not len(sensors)):
            raise InvalidValueError(
                f"readout must have shape (channels, {len(drift)}), got {sensors.shape}"
            )
        self.__attrs_init__(drift, sensors, check.non_negative(diffusion, "diffusion"))

    @staticmethod
    def from_jordan_blocks(
        blocks: Iterable[tuple[complex, int]],
        *,
        condition: float = 1.0,
        diffusion: float = 0.0,
        rng: Seed = 0,
    ) -> "LinearSystem":
        """A = S J S⁻¹, where J has a Jordan block for each (eigenvalue in 1/s, size) in `blocks`.

        A complex eigenvalue brings its conjugate with it. S is random, with the given `condition`
        number.

        Parameters
        ----------
        blocks
            Pairs of an eigenvalue and a size.
        condition
            At least 1.
        diffusion
            As in `LinearSystem`.
        rng
            The seed of S.

        Returns
        -------
        LinearSystem
            With the whole state recorded.

        Examples
        --------
        >>> system = ks.datasets.LinearSystem.from_jordan_blocks([(-0.2, 3)], condition=10)
        >>> system.operator(dt=0.1).spectrum().atoms[0].jordan_blocks
        (3,)
        """
        pairs = check.items(blocks, "blocks")
        check.count(len(pairs), "the number of blocks")
        jordan = scipy.linalg.block_diag(
            *(_jordan_block(pair, f"blocks[{index}]") for index, pair in enumerate(pairs))
        )
        stretch = np.geomspace(1, check.at_least_one(condition, "condition"), len(jordan))
        u, v = np.linalg.qr(check.generator(rng, "rng").normal(size=(2, *jordan.shape))).Q
        matrix = (u * stretch) @ (v @ jordan @ v.T) @ (u / stretch).T
        return LinearSystem(matrix, diffusion=diffusion)

    def __repr__(self) -> str:
        states, channels = self.sizes
        return f"<LinearSystem with {states=}, {channels=}, diffusion={self.diffusion:g}>"

    def eigenvalues(self) -> ComplexArray:
        """The eigenvalues of A in 1/s, slowest first, each as often as its multiplicity."""
        # The spectrum gathers the eigenvalues of a Jordan block, which `eig` would scatter.
        measure = Operator.from_ode(self.matrix, dt=self._short_time).spectrum()
        return np.repeat(measure.eigenvalues, measure.multiplicities)

    def operator(self, *, dt: float, features: FeatureMap | None = None) -> Operator:
        """The true operator on the channels, or on linear `features` of them such as a `Delay`.

        It lives in the same space as an estimate with those features, and is what that estimate
        tends to. The features must determine the state.
        """
        dt, channels = check.positive(dt, "dt"), self.sizes[1]
        space = CoordinateSpace(channels)
        view: Array = self._read(np.eye(len(self.matrix))).T
        if features is not None:
            check_feature_map(features, "features")
            space, view = features.space(channels, dt=dt), self._view_through(features, dt)
        if (seen := np.linalg.matrix_rank(view)) < len(self.matrix):
            raise InvalidValueError(
                f"{space!r} shows {seen} of the {len(self.matrix)} dimensions of the state: record "
                "more channels, or pass a long enough delay as features=Delay(window)"
            )
        # The observables are `view` @ x, so they advance by view · exp(A dt) · view⁺.
        right, left = space.vectors(np.linalg.pinv(view).T), space.functionals(view.conj())
        return Operator.from_biorthogonal(right, self.matrix.T, left, dt=dt, is_generator=True)

    @property
    def sizes(self) -> tuple[int, int]:
        """The dimension of the state, and the number of channels."""
        return len(self.matrix), len(self.matrix if self.readout is None else self.readout)

    @property
    def _short_time(self) -> float:
        """A time over which the state changes by no more than its own size."""
        return 1 / (float(np.linalg.norm(self.matrix, 1)) or 1)

    def draw_start(self, random: np.random.Generator) -> FloatArray:
        """A draw from the stationary distribution, or a standard normal one if there is none."""
        draw = random.standard_normal(len(self.matrix))
        if not self.diffusion:
            return draw
        slowest = -np.linalg.eigvals(self.matrix).real.max()
        if slowest * self._short_time < 1e-12:
            return draw  # nothing is stationary
        covariance = scipy.linalg.solve_continuous_lyapunov(self.matrix, -np.eye(len(draw)))
        return self.diffusion * _root(np.asarray(covariance, float)) @ draw

    def record(
        self, start: FloatArray, samples: int, dt: float, random: np.random.Generator
    ) -> FloatArray:
        """The exact path, as the readout sees it."""
        return self._path(start, np.zeros((samples, len(start))), dt, random)

    def record_at(
        self, start: FloatArray, times: FloatArray, random: np.random.Generator
    ) -> FloatArray:
        """The exact path at any `times`."""
        states = np.empty((len(times), len(start)))
        states[0] = start
        for row, step in enumerate(np.diff(times).tolist()):
            states[row + 1] = scipy.linalg.expm(self.matrix * step) @ states[row]
            if self.diffusion:
                states[row + 1] += random.standard_normal(len(start)) @ self._noise_factor(step)
        return self._read(states)

    def sample_forced(
        self,
        inputs: ArrayLike,
        *,
        dt: float,
        input_matrix: ArrayLike | None = None,
        noise: float = 0.0,
        start: ArrayLike | None = None,
        rng: Seed = 0,
    ) -> Recording:
        """The exact response of dx = (A x + B u) dt + `diffusion` · dW to known inputs u.

        Parameters
        ----------
        inputs
            A (time, inputs) or (time,) array. Each row is held from its sample to the next.
        dt, noise, rng
            As for `sample`.
        input_matrix
            B, of shape (states, inputs). By default a single input pushes every state alike.
        start
            The first state. By default the system is at rest.

        Returns
        -------
        Recording
            One sample for each row of `inputs`, which it carries.

        Examples
        --------
        >>> leak = ks.datasets.LinearSystem([[-1]])
        >>> leak.sample_forced([1, 1, 0, 0], dt=np.log(2)).trials[0].samples().ravel()
        array([0.   , 0.5  , 0.75 , 0.375])
        """
        forces, dt, size = real_rows(inputs, "inputs"), check.positive(dt, "dt"), len(self.matrix)
        given = np.ones(size) if input_matrix is None else input_matrix
        gains, count = real_rows(given, "input_matrix"), forces.shape[1]
        check.count(len(forces), "the number of rows of inputs")
        if gains.shape != (size, count):
            got = None if input_matrix is None else gains.shape
            raise InvalidValueError(
                f"input_matrix must have shape ({size}, {count}), one column for each input; got "
                f"{got}: put time along the first axis of inputs"
            )
        joint = np.block([[self.matrix, gains], [np.zeros((count, size + count))]])
        pushes = np.roll(forces, 1, axis=0) @ scipy.linalg.expm(joint * dt)[:size, size:].T
        values = self._measured(
            lambda state, random: self._path(state, pushes, dt, random),
            len(forces),
            len(forces) * dt,
            noise=noise,
            start=np.zeros(size) if start is None else start,
            rng=rng,
        )
        return Recording(values, dt, inputs=forces.copy(), keep_glitches=True)

    def _path(
        self, start: FloatArray, pushes: FloatArray, dt: float, random: np.random.Generator
    ) -> FloatArray:
        """The channels when step k adds `pushes[k]` to the state. It overwrites `pushes`."""
        if self.diffusion:
            pushes += random.standard_normal(pushes.shape) @ self._noise_factor(dt)
        pushes[0] = start
        _accumulate(pushes, np.asarray(scipy.linalg.expm(self.matrix.T * dt), float))
        return self._read(pushes)

    def _read(self, states: FloatArray) -> FloatArray:
        return states if self.readout is None else states @ self.readout.T

    def _noise_factor(self, dt: float) -> FloatArray:
        """The square root of diffusion² ∫ exp(A t) exp(Aᵀ t) dt over one step (Van Loan, 1978)."""
        # Van Loan's matrix holds exp(−A t), which overflows unless t is short. So double up to dt.
        doublings = max(0, math.ceil(math.log2(dt / self._short_time)))
        size, a = len(self.matrix), self.matrix
        joint = np.block([[-a, np.eye(size)], [np.zeros_like(a), a.T]])
        blocks = np.asarray(scipy.linalg.expm(joint * (dt / 2**doublings)), float)
        step = blocks[size:, size:].T
        covariance = step @ blocks[:size, size:]
        for _ in range(doublings):
            covariance, step = covariance + step @ covariance @ step.T, step @ step
        return self.diffusion * _root(covariance) if np.isfinite(covariance).all() else covariance

    def _view_through(self, features: FeatureMap, dt: float) -> Array:
        """The matrix that takes the state at the start of a window to that window's features."""
        span = features.memory(dt=dt) + 1
        if span > 1 and self.diffusion:
            raise InvalidValueError(
                f"with diffusion={self.diffusion:g} the state does not determine {features!r}, so "
                "no exact operator is known there: compare with eigenvalues() instead"
            )
        free = LinearSystem(self.matrix, readout=self.readout)
        mixture = -np.linspace(2, 3, len(self.matrix))
        rows = [
            features(free.sample(span * dt, dt=dt, start=start), dt=dt)[0]
            for start in [*np.eye(len(mixture)), mixture]
        ]
        view: Array = np.transpose(rows[:-1])
        if not np.allclose(view @ mixture, rows[-1], rtol=0, atol=1e-9 * np.abs(rows).max()):
            raise InvalidValueError(
                f"features must be linear, and {features!r} is not: compare with eigenvalues() "
                "instead"
            )
        return view


def _jordan_block(pair: object, name: str) -> FloatArray:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InvalidTypeError(
            f"{name} must be (eigenvalue, size), such as (-0.2, 3); got {check.describe(pair)}"
        )
    value = complex(check.array(pair[0], f"the eigenvalue of {name}", ndim=0))
    size = check.count(pair[1], f"the size of {name}")
    cell = real_form(value) if value.imag else np.array([[value.real]])
    return np.asarray(np.kron(np.eye(size), cell) + np.eye(size * len(cell), k=len(cell)), float)


def _root(covariance: FloatArray) -> FloatArray:
    """The symmetric square root. Unlike a Cholesky factor, it exists for a singular matrix too."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray((axes * np.sqrt(np.maximum(variances, 0))) @ axes.T, float)


def _accumulate(rows: FloatArray, step: FloatArray) -> None:
    """Run rows[k] += rows[k − 1] @ step for every k in turn, in place, as a parallel prefix sum."""
    if len(rows) > 1:
        rows[1::2] += rows[:-1:2] @ step
        _accumulate(rows[1::2], step @ step)
        rows[2::2] += rows[1:-1:2] @ step
