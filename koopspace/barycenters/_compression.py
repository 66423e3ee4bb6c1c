"""A kernel barycenter on a few control points."""

from typing import final

import attrs
import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace import _checks as check
from koopspace._blas import one_blas_thread
from koopspace._frozen import HoldsArrays
from koopspace.barycenters._inputs import Inputs, problem_in
from koopspace.barycenters._landmarks import span_on
from koopspace.barycenters._result import Barycenter, result_of
from koopspace.barycenters._search import MultiStart
from koopspace.barycenters._starts import start_at
from koopspace.errors import InvalidValueError
from koopspace.operators import Operator
from koopspace.spaces import KernelSpace, Vectors, gram_cholesky
from koopspace.typing import FloatArray

# Added to the diagonal of the Gram matrix, as a share of it, so that points which meet do no harm.
_RIDGE = 1e-10

# The step of the differences in a point, as a share of the spread of the data.
_STEP = 1e-5


@final
@frozen(eq=False, repr=False, kw_only=True)
class Compression(HoldsArrays):
    """A barycenter on a few control points, and what that costs.

    Attributes
    ----------
    operator
        The compressed barycenter.
    points
        The (m, d) control points that all its vectors are expanded on.
    objective
        Σ wᵢ metric(operator, Tᵢ)².
    excess
        By how much that is above the objective of the full barycenter.
    distance
        The metric from `operator` to the full barycenter.
    """

    operator: Operator
    points: FloatArray
    objective: float
    excess: float
    distance: float

    def __repr__(self) -> str:
        return (
            f"<Compression to {len(self.points)} points: objective {self.objective:.6g}, "
            f"excess {self.excess:.2g}, distance {self.distance:.2g}>"
        )


def compress(mean: Barycenter, /, *, points: int, moves: int = 200) -> Compression:
    """Rewrite a barycenter in a kernel space on at most `points` control points.

    A barycenter is an expansion on the points of all its inputs. As in Germain et al.,
    arXiv:2509.24920, the control points are free and move by gradient steps: here, until their span
    holds as much of the barycenter's unit eigenvectors as it can. The objective is then minimised
    again within that span.

    Parameters
    ----------
    mean
        The result of `barycenter`.
    points
        The number of control points, at least the rank. Fewer are used if more would add nothing.
    moves
        The most steps that the points take. With 0 they stay on the data, which suits a kernel
        that is not defined between its points.

    Returns
    -------
    Compression
        The compressed mean as its `operator`, with its points and what was lost.

    Examples
    --------
    >>> space, points = ks.KernelSpace(ks.GaussianKernel(1.0)), np.linspace(0, 1, 30)
    >>> bumps = [space.vectors(np.full(30, 1 / 40), points + shift) for shift in (0, 0.5)]
    >>> mean = ks.barycenter([ks.Operator.from_factors(f, f, dt=1) for f in bumps])
    >>> small = ks.compress(mean, points=4)
    >>> small.points.shape, small.distance < 0.01
    ((4, 1), True)
    """
    check.instance(Barycenter, "barycenter(systems)")(mean, "mean")
    full, metric = mean.metric.measure(mean.operator), mean.metric
    space, stack = full.space, full.table.directions
    if not isinstance(space, KernelSpace):
        raise InvalidValueError(
            f"mean acts on {space!r}, which has no points to compress: only a KernelSpace has"
        )
    count = check.count(points, "points", minimum=len(stack.right))
    moves = check.count(moves, "moves", minimum=0)
    inputs = Inputs.of(mean.systems, mean.weights, metric, mean.operator.dt)
    inputs = attrs.evolve(inputs, is_real=mean.operator.is_real)
    with one_blas_thread():
        both = Vectors.concatenate([stack.right, stack.left])
        wanted = both.with_array(np.ascontiguousarray(both.array).view(np.float64))
        controls = _chosen(space, wanted, count)
        if moves:
            controls = _moved(space, wanted, controls, moves)
        tables = [*(inputs.measures[i].table for i in inputs.active), full.table]
        span = span_on(space, controls, tables)
        problem, modes = start_at(mean.operator, span.tables[-1], inputs, problem_in(span, inputs))
        search = MultiStart(tol=None, max_iterations=2000)
        result = result_of(search.best_from([(problem, modes, 0)]), inputs, search, None)
    return Compression(
        operator=result.operator,
        points=controls,
        objective=result.objective,
        excess=result.objective - mean.objective,
        distance=metric(result.operator, mean.operator),
    )


def _chosen(space: KernelSpace, wanted: Vectors, count: int) -> FloatArray:
    """Points of `wanted`, each in turn where the interpolant on the earlier ones errs most."""
    data = space.points_of(wanted)
    errors = space.evaluate(wanted, data).real
    cholesky = gram_cholesky(space.kernel, data, min(count, len(data)))
    error_floor, residual_floors = 1e-7 * np.abs(errors).max(), _RIDGE * cholesky.residuals
    for _ in range(min(count, len(data))):
        pivot = int(np.linalg.norm(errors, axis=1).argmax())
        is_new = cholesky.residuals[pivot] > residual_floors[pivot]
        if np.abs(errors[pivot]).max() <= error_floor or not is_new:
            break
        # The new row vanishes at the earlier points, so subtracting it keeps them interpolated.
        (row,) = cholesky.extend(np.array([pivot]), floor=0)
        errors = errors - np.outer(row, errors[pivot] / row[pivot])
    return data[cholesky.pivots]


def _moved(space: KernelSpace, wanted: Vectors, controls: FloatArray, moves: int) -> FloatArray:
    """The points, moved to lower the squared distance from `wanted` to their span."""
    from scipy.optimize import minimize

    # A coordinate that is the same everywhere has no scale, and stays as it is.
    spread, total = space.points_of(wanted).std(axis=0), float(np.sum(wanted.norms() ** 2))
    shifts = _STEP * np.multiply.outer([1, -1], np.diag(spread))[:, :, None]

    def placed(offsets: FloatArray) -> FloatArray:
        return np.asarray(controls + spread * offsets.reshape(controls.shape))

    def loss(offsets: FloatArray) -> tuple[float, FloatArray]:
        points = placed(offsets)
        gram, values = space.kernel(points, points), space.evaluate(wanted, points).real
        gram = gram + _RIDGE * np.diag(gram.diagonal())
        shares = scipy.linalg.lu_solve(scipy.linalg.lu_factor(gram), values)
        # Moving a point pays in proportion to the slope of the error there.
        near = (points + shifts).reshape(-1, points.shape[1])
        errors = space.evaluate(wanted, near).real - space.kernel(near, points) @ shares
        ahead, behind = (errors.reshape(2, -1, *shares.shape) * shares).sum(axis=-1)
        lost = max(total - float(np.vdot(shares, values)), 0) + _RIDGE * total
        return float(np.log(lost)), ((behind - ahead) / (_STEP * lost)).T.ravel()

    found = minimize(
        loss,
        np.zeros(controls.size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": moves, "ftol": 1e-5},
    )
    return placed(found.x)
