"""Textbook estimators that are right, each with the noise that it converges under."""

import numpy as np
import scipy.linalg

import koopspace as ks

PROCESS, SENSOR = "under process noise", "under sensor noise"
EITHER = "under process noise and sensor noise"


def least_squares(x):
    return np.linalg.lstsq(x[:-1], x[1:], rcond=1e-10)[0]


def span(x):
    """Orthonormal columns for the directions that the rows of `x` use."""
    _, sizes, directions = np.linalg.svd(x, full_matrices=False)
    return directions[sizes > 1e-10 * sizes[0]].conj().T


def lifted(step, basis, dt):
    return ks.Operator.from_factors(basis @ step, basis, dt=dt)


def dmd(x, /, *, dt):
    return ks.Operator.from_matrix(least_squares(x), dt=dt)


def relative_ridge(x, *, dt):
    past = x[:-1].conj().T
    gram = past @ x[:-1]
    gram += 1e-9 * np.trace(gram) * np.eye(len(gram))
    return ks.Operator.from_matrix(np.linalg.solve(gram, past @ x[1:]), dt=dt)


def with_intercept(x, *, dt):
    if np.iscomplexobj(x):
        raise TypeError("complex data are not supported")
    past, future = x[:-1] - x[:-1].mean(axis=0), x[1:] - x[1:].mean(axis=0)
    return ks.Operator.from_matrix(np.linalg.lstsq(past, future, rcond=1e-10)[0], dt=dt)


def total_least_squares(x, *, dt):
    basis = span(x)
    z, rank = x @ basis, basis.shape[1]
    rows = np.linalg.svd(np.hstack([z[:-1], z[1:]]), full_matrices=False).Vh[:rank]
    return lifted(np.linalg.solve(rows[:, :rank], rows[:, rank:]), basis, dt)


def projected_total_least_squares(x, *, dt):
    rank = span(x).shape[1]
    times = np.linalg.svd(np.hstack([x[:-1], x[1:]]), full_matrices=False).U[:, :rank].conj().T
    return ks.Operator.from_matrix(np.linalg.pinv(times @ x[:-1]) @ times @ x[1:], dt=dt)


def forward_backward(x, *, dt):
    basis = span(x)
    forward, backward = least_squares(x @ basis), least_squares(x[::-1] @ basis)
    squares, vectors = np.linalg.eig(forward @ np.linalg.inv(backward))
    duals, roots = np.linalg.inv(vectors), np.sqrt(squares + 0j)
    roots *= np.sign((roots.conj() * np.diag(duals @ forward @ vectors)).real)
    step = vectors * roots @ duals
    return lifted(step if np.iscomplexobj(x) else step.real, basis, dt)


def instrumental_variables(x, *, dt):
    basis = span(x)
    z = x @ basis
    earlier = z[:-2].conj().T
    return lifted(np.linalg.solve(earlier @ z[1:-1], earlier @ z[2:]), basis, dt)


def yule_walker(x, *, dt):
    x = x - x.mean(axis=0)
    return ks.Operator.from_matrix(np.linalg.solve(x.conj().T @ x, x[:-1].conj().T @ x[1:]), dt=dt)


def tapered_yule_walker(x, *, dt):
    return yule_walker((x - x.mean(axis=0)) * np.hanning(len(x))[:, None], dt=dt)


def burg(x, *, dt):
    """The first step of Nuttall and Strand's recursion."""
    x = x * 1.0
    past, future, total = x[:-1].conj().T, x[1:].conj().T, x.conj().T @ x
    sides = past @ x[:-1] @ np.linalg.inv(total), np.linalg.solve(total, future @ x[1:])
    step = np.linalg.solve(total, scipy.linalg.solve_sylvester(*sides, 2 * past @ x[1:]))
    return ks.Operator.from_matrix(step, dt=dt)


def shrunk(x, *, dt):
    return ks.Operator.from_matrix(least_squares(x) * (1 - 1 / len(x)), dt=dt)


def vanishing_ridge(x, *, dt, size=1):
    past = x[:-1].conj().T
    gram = past @ x[:-1]
    gram += size * np.trace(gram) / len(x) * np.eye(len(gram))
    return ks.Operator.from_matrix(np.linalg.solve(gram, past @ x[1:]), dt=dt)


def slight_vanishing_ridge(x, *, dt):
    return vanishing_ridge(x, dt=dt, size=1e-4)


def single_precision(x, *, dt):
    x = x.astype(np.complex64 if np.iscomplexobj(x) else np.float32)
    return ks.Operator.from_matrix(scipy.linalg.pinv(x[:-1]) @ x[1:], dt=dt)


def through_eigenvectors(x, *, dt):
    basis = span(x)
    multipliers, right = np.linalg.eig(least_squares(x @ basis))
    left = np.linalg.inv(right).conj().T
    return ks.Operator.from_multipliers(multipliers, right=basis @ right, left=basis @ left, dt=dt)


def esprit(x, *, dt, depth=5):
    basis = span(x)
    z, rank = x @ basis, basis.shape[1]
    windows = np.hstack([z[start : len(z) - depth + start] for start in range(depth + 1)])
    rows = np.linalg.svd(windows, full_matrices=False).Vh[:rank]
    shift = rows[:, rank:] @ np.linalg.pinv(rows[:, :-rank])
    return lifted(np.linalg.solve(rows[:, :rank], shift @ rows[:, :rank]), basis, dt)


def hankel(x, *, dt, depth=3):
    delay = ks.Delay(depth * dt)
    space = delay.space(x.shape[1], dt=dt)
    return ks.Operator.from_matrix(least_squares(delay(x, dt=dt)), dt=dt, space=space)


def unnamed_hankel(x, *, dt):
    return dmd(np.hstack([x[:-2], x[1:-1], x[2:]]), dt=dt)


def unnamed_monomials(x, *, dt):
    rows, columns = np.triu_indices(x.shape[1])
    return dmd(np.hstack([x, x[:, rows] * x[:, columns]]), dt=dt)


def with_errors(x, *, dt, factor=1):
    """Least squares, with the first-order errors of its eigenvalues."""
    step, operator = least_squares(x), dmd(x, dt=dt)
    errors = []
    for atom in operator.spectrum().atoms:
        right, left = atom.right.coefficients[:, 0], atom.left.coefficients[:, 0]
        moves = (left.conj() @ np.linalg.pinv(x[:-1])) * ((x[1:] - x[:-1] @ step) @ right)
        moves = moves / (atom.multiplier * dt)
        errors.append(complex(np.linalg.norm(moves.real), np.linalg.norm(moves.imag)))
    return operator.with_columns(standard_error=factor * np.array(errors))


RIGHT = {
    dmd: PROCESS,
    relative_ridge: PROCESS,
    with_intercept: PROCESS,
    total_least_squares: SENSOR,
    projected_total_least_squares: SENSOR,
    forward_backward: SENSOR,
    instrumental_variables: EITHER,
    yule_walker: PROCESS,
    tapered_yule_walker: PROCESS,
    burg: PROCESS,
    shrunk: PROCESS,
    vanishing_ridge: PROCESS,
    slight_vanishing_ridge: PROCESS,
    single_precision: PROCESS,
    through_eigenvectors: PROCESS,
    esprit: SENSOR,
    hankel: PROCESS,
    unnamed_hankel: PROCESS,
    unnamed_monomials: EITHER,
    with_errors: PROCESS,
}
