"""Interpolation and convex minimisation on the simplex of weights, in plain arrays."""

import math
from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import final

import numpy as np
from attrs import frozen

from koopspace._frozen import HoldsArrays
from koopspace._linalg import least_norm_weights
from koopspace.typing import FloatArray, IntArray

_CALLS_EACH = 16  # the most gradients in one minimisation, for each weight

# A direction with less than this share of the largest curvature is treated as flat.
_FLATTEST = 1e-7


@final
@frozen(eq=False)
class Lattice(HoldsArrays):
    """Points of the simplex at which a polynomial of some degree is determined.

    On each edge they are Chebyshev points, so that high degrees do not oscillate.

    Attributes
    ----------
    nodes
        (m, k) weights, among which are the k corners.
    powers
        (m, k) exponents of the monomials.
    inverse
        The inverse of the monomials' values at the nodes.
    """

    nodes: FloatArray
    powers: IntArray
    inverse: FloatArray

    @staticmethod
    def of(corners: int, degree: int) -> "Lattice":
        """The lattice for polynomials of `degree` in so many weights."""
        factors = combinations_with_replacement(range(corners), degree)
        powers = np.array([np.bincount(factor, minlength=corners) for factor in factors])
        heights = np.sin(np.pi / 2 * powers / degree) ** 2
        nodes = heights / heights.sum(axis=1, keepdims=True)
        return Lattice(nodes, powers, np.asarray(np.linalg.inv(_monomials(nodes, powers)), float))

    @staticmethod
    def within(corners: int, *, nodes: int, degree: int) -> "Lattice":
        """The finest lattice within both limits, but at least a quadratic one."""
        while degree > 2 and math.comb(degree + corners - 1, degree) > nodes:
            degree -= 1
        return Lattice.of(corners, degree)

    def shares(self, weights: FloatArray) -> FloatArray:
        """For each row of weights, the share of each node in the interpolated value there."""
        return _monomials(weights, self.powers) @ self.inverse

    def interpolant(self, values: FloatArray) -> Callable[[FloatArray], FloatArray]:
        """The polynomial that has the rows of `values` at the nodes."""
        coefficients = self.inverse @ values
        return lambda weights: _monomials(weights, self.powers) @ coefficients


def _monomials(weights: FloatArray, powers: IntArray) -> FloatArray:
    return np.asarray(np.multiply.reduce(weights[..., None, :] ** powers, axis=-1))


def curvature_of(squares: FloatArray) -> FloatArray:
    """The Hessian of −½ wᵀ · squares · w along the simplex, made positive definite."""
    centring = np.eye(len(squares)) - 1 / len(squares)
    values, vectors = np.linalg.eigh(centring @ (squares + squares.T) @ centring / -2)
    sizes = np.abs(values) + _FLATTEST * (np.abs(values).max() or 1.0)
    return np.asarray((vectors * sizes) @ vectors.T + sizes.max() / len(squares))


def newton_step(weights: FloatArray, slope: FloatArray, curvature: FloatArray) -> FloatArray:
    """The point of the simplex that minimises the parabola with this slope at `weights`."""
    values, vectors = np.linalg.eigh(curvature)
    roots = np.sqrt(np.maximum(values / values[-1], _FLATTEST**2))[:, None]
    gradient = vectors.T @ (slope - slope @ weights) / values[-1]
    # On the simplex the parabola is, up to a constant, the squared length of this mix.
    return least_norm_weights(roots * (vectors - weights @ vectors).T + gradient[:, None] / roots)


def minimise(
    gradient: Callable[[FloatArray], FloatArray],
    weights: FloatArray,
    curvature: FloatArray,
    tol: float,
) -> FloatArray:
    """Minimise the convex function w · gradient(w) on the simplex, by BFGS from this curvature.

    Slopes steer, as values would resolve only half the digits of the weights. A minimum in a kink
    is approached slowly, and the result is then the lowest point within a fixed budget.
    """
    slope, level = gradient(weights), 1e-2 * tol * np.abs(curvature).max()
    step, tried = None, [(slope @ weights, weights)]
    while len(tried) < _CALLS_EACH * len(weights):
        if step is None:
            step = newton_step(weights, slope, curvature) - weights
            if np.abs(step).max() <= tol or slope @ weights - slope.min() <= level:
                return np.maximum(weights + step, 0)
        reached = np.maximum(weights + step, 0)
        onward = gradient(reached)
        tried.append((onward @ reached, reached))
        descent, ascent = abs(slope @ step), onward @ step
        if ascent > descent / 2 and tried[-1][0] >= slope @ weights and np.abs(step).max() > tol:
            step *= descent / (descent + ascent)
        else:
            curvature = _updated(curvature, reached - weights, onward - slope)
            weights, slope, step = reached, onward, None
    return min(tried, key=lambda entry: entry[0])[1]


def _updated(curvature: FloatArray, step: FloatArray, change: FloatArray) -> FloatArray:
    """The BFGS update, with Powell's damping to keep it positive where the function is flat."""
    expected, change = curvature @ step, change - change.mean()
    bend, seen = step @ expected, step @ change
    if not bend > 0:
        return curvature
    if seen < 0.2 * bend:
        change = expected + 0.8 * bend / (bend - seen) * (change - expected)
    gained, lost = np.outer(change, change) / (step @ change), np.outer(expected, expected) / bend
    return np.asarray(curvature + gained - lost)
