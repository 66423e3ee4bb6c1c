"""Validate a small estimator with `koopspace.testing`: two faults are found, then repaired."""

import numpy as np

import koopspace as ks
from koopspace.testing import LawViolationError, check_estimator
from koopspace.typing import Array, FloatArray


def state_matrix(trajectory: Array, ridge: float) -> Array:
    """The matrix A of x[k+1] ≈ A x[k], by ridge regression."""
    past, future = trajectory[:-1], trajectory[1:]
    gram = past.conj().T @ past
    gram += ridge * np.trace(gram) * np.eye(len(gram))
    return np.asarray(np.linalg.solve(gram, past.conj().T @ future).T)


def first_draft(trajectory: FloatArray, /, *, dt: float) -> ks.Operator:
    """The ridge reads as damping, and A is passed where its transpose is meant."""
    return ks.Operator.from_matrix(state_matrix(trajectory, ridge=1e-3), dt=dt)


def second_draft(trajectory: FloatArray, /, *, dt: float) -> ks.Operator:
    """The eigenvalues are now right, but left and right eigenvectors are still swapped."""
    return ks.Operator.from_matrix(state_matrix(trajectory, ridge=1e-10), dt=dt)


def repaired(trajectory: FloatArray, /, *, dt: float) -> ks.Operator:
    """A moves states, so it goes to `from_state_matrix`."""
    return ks.Operator.from_state_matrix(state_matrix(trajectory, ridge=1e-10), dt=dt)


if __name__ == "__main__":
    for draft in first_draft, second_draft:
        try:
            check_estimator(draft)
        except LawViolationError as failure:
            print(failure, end="\n\n")
        else:
            raise SystemExit(f"{draft.__name__} should have failed")
    print(check_estimator(repaired))
