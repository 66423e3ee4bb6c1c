"""POT's `ot.sgot` functions, with the same arguments, defaults and formulas.

They take NumPy's arrays, PyTorch's or JAX's, and return the same kind, with its gradients.

Each column is one atom, as in POT, whether or not eigenvalues repeat. New code should use `SGOT`,
which does not depend on the eigenbasis of a repeated eigenvalue and sees Jordan blocks.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Final, ParamSpec, Protocol, TypeGuard, TypeVar, cast, overload

import numpy as np

from koopspace import _checks as check
from koopspace._arrays import Tensor, power
from koopspace._frozen import read_only
from koopspace.costs import (
    Chordal,
    EigenvalueDistance,
    Geodesic,
    GroundCost,
    Martin,
    Procrustes,
    Scaled,
    complement,
    or_tensor,
)
from koopspace.errors import EmptySpectrumError, InvalidValueError
from koopspace.interop._differentiable import _pot as on_tensors
from koopspace.interop._differentiable._spectra import euclidean
from koopspace.solvers import optimal_value
from koopspace.spaces import Vectors
from koopspace.spectra import (
    EQUAL_SHAPES,
    AtomArray,
    AtomPairs,
    Geometry,
    MapStack,
    ShapeGeometry,
    Shapes,
    unit_vectors,
)
from koopspace.typing import Array, ArrayLike, ComplexArray, FloatArray, IntArray

__all__ = ["eigenvalue_cost_matrix", "sgot_cost_matrix", "sgot_metric"]

_GRASSMANN: Final = {"chordal": Chordal(), "geodesic": Geodesic(), "procrustes": Procrustes()}
_UNSCALED: Final = 1.0, 1.0
_SAFE_SQUARE: Final = 1e200
_DOUBLES: Final = np.dtype(np.float64), np.dtype(np.complex128)
_check_eta: Final = or_tensor(check.fraction)

_Arguments = ParamSpec("_Arguments")
_Result_co = TypeVar("_Result_co", covariant=True)
_Kind = TypeVar("_Kind", bound=Tensor)


class _ForAnyArrays(Protocol[_Arguments, _Result_co]):
    @overload
    def __call__(self, Ds: _Kind, *arguments: Any, **options: Any) -> _Kind: ...  # noqa: ANN401
    @overload
    def __call__(self, *arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result_co: ...


def _for_any_arrays(
    function: Callable[_Arguments, _Result_co],
) -> _ForAnyArrays[_Arguments, _Result_co]:
    """Tell a type checker that tensors give a tensor. The function itself is unchanged."""
    return cast("_ForAnyArrays[_Arguments, _Result_co]", function)


@_for_any_arrays
def eigenvalue_cost_matrix(
    Ds: ArrayLike,
    Dt: ArrayLike,
    q: float = 1,
    eigen_scaling: ArrayLike | None = None,
    nx: object = None,
) -> FloatArray:
    """The (n, m) matrix of |λᵢ − λ'ⱼ|^q.

    Parameters
    ----------
    Ds, Dt
        n source and m target eigenvalues.
    q
        A positive exponent.
    eigen_scaling
        The factors of the real and of the imaginary parts. The default is (1, 1).
    nx
        POT's back end for NumPy, PyTorch or JAX, whose kind of array is returned. By default it is
        that of the arguments. Any argument but an exponent may be a tensor, and gets a gradient.

    Returns
    -------
    FloatArray
        The costs, with a row for each source.

    Examples
    --------
    >>> from koopspace.interop.pot import eigenvalue_cost_matrix
    >>> eigenvalue_cost_matrix([0, 1], [3 + 4j]).round(3)
    array([[5.   ],
           [4.472]])
    """
    q = check.positive(q, "q")
    call = on_tensors.Call.of(nx, Ds, Dt, eigen_scaling)
    cost = _eigenvalue_cost(q, _scales(eigen_scaling, call))
    if call is not None:
        return cast("FloatArray", call.result(call.costs(cost, [Ds], [Dt], eigen_scaling)))
    return cost(_pairs(_eigenvalues(Ds, "Ds"), _eigenvalues(Dt, "Dt"), EQUAL_SHAPES))


@_for_any_arrays
def sgot_cost_matrix(
    Ds: ArrayLike,
    Rs: ArrayLike,
    Ls: ArrayLike,
    Dt: ArrayLike,
    Rt: ArrayLike,
    Lt: ArrayLike,
    eta: float = 0.5,
    p: float = 2,
    q: float = 1,
    grassmann_metric: str = "chordal",
    eigen_scaling: ArrayLike | None = None,
    nx: object = None,
    eps: float = 1e-12,
) -> FloatArray:
    """The (n, m) matrix of (η |λᵢ − λ'ⱼ|^q + (1 − η) d_G^q)^(p/2).

    d_G is a function of the angle θ with cos θ = |⟨rᵢ, r'ⱼ⟩ ⟨lᵢ, l'ⱼ⟩|, for unit columns.

    Parameters
    ----------
    Ds, Rs, Ls
        The n eigenvalues of the source, and its (dim, n) right and left vectors in any scaling.
    Dt, Rt, Lt
        The same for the target's m.
    eta
        η, from 0 to 1.
    p, q
        Positive exponents.
    grassmann_metric
        d_G: "chordal" is sin θ, "geodesic" θ, "procrustes" 2 sin(θ/2) and "martin" √(−log cos² θ).
    eigen_scaling, nx
        As in `eigenvalue_cost_matrix`.
    eps
        The floor of cos² θ under "martin".

    Returns
    -------
    FloatArray
        The costs, with a row for each source.

    Examples
    --------
    >>> from koopspace.interop.pot import sgot_cost_matrix
    >>> basis = np.eye(2)
    >>> sgot_cost_matrix([-1, -2], basis, basis, [-1, -4], basis, basis)
    array([[0., 2.],
           [1., 1.]])
    """
    call = on_tensors.Call.of(nx, Ds, Rs, Ls, Dt, Rt, Lt, eta, eigen_scaling)
    costs = _costs(
        call, [Ds, Rs, Ls], [Dt, Rt, Lt], eta, p, q, grassmann_metric, eigen_scaling, eps
    )
    return costs if call is None else call.result(costs)


@_for_any_arrays
def sgot_metric(
    Ds: ArrayLike,
    Rs: ArrayLike,
    Ls: ArrayLike,
    Dt: ArrayLike,
    Rt: ArrayLike,
    Lt: ArrayLike,
    eta: float = 0.5,
    p: float = 2,
    q: float = 1,
    r: float = 2,
    grassmann_metric: str = "chordal",
    eigen_scaling: ArrayLike | None = None,
    Ws: ArrayLike | None = None,
    Wt: ArrayLike | None = None,
    nx: object = None,
    eps: float = 1e-12,
) -> float:
    """(min over couplings of Σ `sgot_cost_matrix` · plan)^(1/(p r)), solved exactly.

    The defaults give the fourth root of a 1-Wasserstein distance. The arguments are those of
    `sgot_cost_matrix`, and:

    Parameters
    ----------
    r
        The positive order of the outer root.
    Ws, Wt
        Non-negative weights, one for each column, normalised here. The default is uniform.

    Returns
    -------
    float
        The distance.

    Examples
    --------
    >>> from koopspace.interop.pot import sgot_metric
    >>> basis = np.eye(2)
    >>> sgot_metric([-1, -2], basis, basis, [-1, -4], basis, basis, p=2, r=0.5)
    0.5
    """
    r = check.positive(r, "r")
    call = on_tensors.Call.of(nx, Ds, Rs, Ls, Dt, Rt, Lt, eta, eigen_scaling, Ws, Wt)
    costs = _costs(
        call, [Ds, Rs, Ls], [Dt, Rt, Lt], eta, p, q, grassmann_metric, eigen_scaling, eps
    )
    if call is not None:
        return cast("float", call.result(power(call.transport(costs, Ws, Wt), 1 / (float(p) * r))))
    source, target = (
        np.ones(size) if given is None else check.masses(given, name, size=size, of="eigenvalues")
        for given, name, size in zip((Ws, Wt), ("Ws", "Wt"), costs.shape, strict=True)
    )
    return float(optimal_value(costs, source, target) ** (1 / (float(p) * r)))


def _costs(
    call: on_tensors.Call | None,
    source: list[ArrayLike],
    target: list[ArrayLike],
    eta: float,
    p: float,
    q: float,
    grassmann_metric: str,
    eigen_scaling: ArrayLike | None,
    eps: float,
) -> FloatArray:
    """`sgot_cost_matrix`, in the working precision. Each side is its D, R and L."""
    eta, p, q = _check_eta(eta, "eta"), check.positive(p, "p"), check.positive(q, "q")
    scales = _scales(eigen_scaling, call)
    build = _cost if type(eta) is float else _cost.__wrapped__  # a tensor must not be kept
    cost = build(eta, p, q, scales, _grassmann(grassmann_metric, eps))
    if call is not None:
        return cast("FloatArray", call.costs(cost, source, target, eigen_scaling))
    (rows, row_shapes), (columns, column_shapes) = _columns(source, "s"), _columns(target, "t")
    row_shapes.projectors.right.space.require_same(
        column_shapes.projectors.right.space, "Rs and Rt"
    )
    return cost(_pairs(rows, columns, ShapeGeometry(row_shapes, column_shapes)))


def _scales(eigen_scaling: ArrayLike | None, call: on_tensors.Call | None) -> tuple[float, float]:
    """The checked factors for the cost. A `call` on tensors scales the eigenvalues itself."""
    if eigen_scaling is None:
        return _UNSCALED
    given = eigen_scaling if call is None else on_tensors.with_ones_for_tensors(eigen_scaling)
    scales = check.real_array(given, "eigen_scaling", ndim=1).tolist()
    if len(scales) != 2:
        raise InvalidValueError(
            f"eigen_scaling must be (real_scale, imag_scale), got {check.describe(eigen_scaling)}"
        )
    return (abs(scales[0]), abs(scales[1])) if call is None else _UNSCALED


def _grassmann(name: str, eps: float) -> GroundCost:
    check.one_of(*_GRASSMANN, "martin")(name, "grassmann_metric")
    return Martin(eps=eps) if name == "martin" else _GRASSMANN[name]


def _power(cost: GroundCost, exponent: float) -> GroundCost:
    return cost if exponent == 1 else cost**exponent


@lru_cache(maxsize=64)
def _eigenvalue_cost(q: float, scales: tuple[float, float]) -> GroundCost:
    return _power(EigenvalueDistance(real_scale=scales[0], imag_scale=scales[1]), q)


@lru_cache(maxsize=64)
def _cost(
    eta: float, p: float, q: float, scales: tuple[float, float], grassmann: GroundCost
) -> GroundCost:
    return _power(
        Scaled(_eigenvalue_cost(q, scales), eta) + Scaled(_power(grassmann, q), complement(eta)),
        p / 2,
    )


def _is_clean(value: object, ndim: int) -> TypeGuard[Array]:
    """Whether this is already an array of doubles, so that one norm can stand in for the checks."""
    return (
        type(value) is np.ndarray
        and value.ndim == ndim
        and value.dtype in _DOUBLES
        and value.size > 0
    )


def _eigenvalues(value: ArrayLike, name: str) -> ComplexArray:
    if not (_is_clean(value, 1) and abs(np.vdot(value, value)) < _SAFE_SQUARE):
        value = check.array(value, name, ndim=1)
        if not len(value):
            raise EmptySpectrumError(f"{name} is empty: give at least one eigenvalue")
    return read_only(np.asarray(value, complex))


def _columns(given: list[ArrayLike], side: str) -> tuple[ComplexArray, Shapes]:
    """An eigenvalue and a shape for each column. `side` is the last letter of their names."""
    values, right, left = given
    eigenvalues = _eigenvalues(values, f"D{side}")
    with np.errstate(over="ignore", invalid="ignore"):
        rights, lefts = _units(right, f"R{side}"), _units(left, f"L{side}")
    size, shapes = len(eigenvalues), (rights.array.shape, lefts.array.shape)
    if shapes[0] != shapes[1] or shapes[0][1] != size:
        raise InvalidValueError(
            f"R{side} and L{side} must have one shape, with a column for each of the {size} "
            f"eigenvalues in D{side}; got {shapes[0]} and {shapes[1]}"
        )
    # A cost sees only the direction of r lᴴ, which exists even if r and l are orthogonal.
    return eigenvalues, Shapes(MapStack(rights, lefts, _ones(size)))


def _units(value: ArrayLike, name: str) -> Vectors:
    """The columns at length 1."""
    if _is_clean(value, 2):
        # Lengths in this range prove the entries finite, and lose nothing when squared.
        squares = np.vecdot(value.T, value.T).real
        if min(listed := squares.tolist()) > 1 / _SAFE_SQUARE and sum(listed) < _SAFE_SQUARE:
            return Vectors(euclidean(len(value)), value * squares**-0.5)
    columns = check.array(value, name, ndim=2)
    dim = check.count(len(columns), f"the number of rows of {name}")
    return unit_vectors(Vectors(euclidean(dim), columns), name)


@lru_cache(maxsize=64)
def _ones(size: int) -> IntArray:
    """The multiplicities of `size` simple atoms."""
    return read_only(np.ones(size, np.intp))


def _pairs(source: ComplexArray, target: ComplexArray, geometry: Geometry) -> AtomPairs:
    return AtomPairs(AtomArray(source[:, None], _ones(1)), AtomArray(target, _ones(1)), geometry)
