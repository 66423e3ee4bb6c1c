"""Transport problems to test on, and judges of a solution that share no code with the solvers."""

from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

MASSES = {
    "equal": lambda rng, size: np.ones(size),
    "equal fractions": lambda rng, size: np.full(size, 1 / size),
    "folded": lambda rng, size: rng.integers(1, 3, size).astype(float),
    "with zeros": lambda rng, size: rng.permutation(np.append(rng.integers(0, 3, size - 1), 1.0)),
    "tenths": lambda rng, size: rng.integers(1, 5, size) / 10,
    "real": lambda rng, size: rng.uniform(0.01, 1, size),
}

COSTS = {
    "random": lambda rng, m, n: rng.random((m, n)),
    "tied": lambda rng, m, n: rng.integers(0, 3, (m, n)).astype(float),
    "constant": lambda rng, m, n: np.full((m, n), float(rng.integers(2))),
    "on a line": lambda rng, m, n: np.abs(np.sort(rng.random(m))[:, None] - np.sort(rng.random(n))),
}

generators = st.integers(0, 2**32).map(np.random.default_rng)


@st.composite
def problems(draw, largest=9):
    rng, m, n = draw(generators), draw(st.integers(1, largest)), draw(st.integers(1, largest))
    cost = COSTS[draw(st.sampled_from(list(COSTS)))](rng, m, n)
    source, target = (MASSES[draw(st.sampled_from(list(MASSES)))](rng, size) for size in (m, n))
    return cost, source, target


def one_block(cost, source, target):
    """The arguments for a tile that holds just this problem."""
    return cost, np.array([0, len(source)]), np.array([0, len(target)]), source, target


def assert_certified(coupling, cost, source, target, mass=1.0, tolerance=1e-12):
    """A feasible plan and feasible potentials of equal value: by duality, both are optimal."""
    a, b = source / source.sum(), target / target.sum()
    plan, u, v = coupling.plan, coupling.source_potential, coupling.target_potential
    slack = cost - u[:, None] - v
    assert plan.min() >= 0
    assert abs(plan.sum() - mass) <= tolerance * mass
    assert np.all(plan.sum(axis=1) <= a + tolerance)
    assert np.all(plan.sum(axis=0) <= b + tolerance)
    assert slack.min() >= -tolerance
    assert slack[plan > 0].max() <= tolerance
    assert abs(np.vdot(plan, cost) - coupling.value) <= tolerance
    assert abs(a @ u + b @ v - (1 - mass) * (u.max() + v.max()) - coupling.value) <= tolerance


def can_be_improved(plan, cost, by=1e-11):
    """Is there a cycle that saves more than `by` a step? Bellman–Ford, in exact arithmetic."""
    m, n = cost.shape
    edges = [(i, m + j, Fraction(cost[i, j])) for i, j in np.ndindex(m, n)]
    edges += [(m + j, i, -Fraction(cost[i, j])) for i, j in np.argwhere(plan > 0)]
    edges = [(tail, head, length + Fraction(by)) for tail, head, length in edges]
    distance = [Fraction(0)] * (m + n)
    for _ in range(m + n + 1):
        before = list(distance)
        for tail, head, length in edges:
            distance[head] = min(distance[head], distance[tail] + length)
        if distance == before:
            return False
    return True
