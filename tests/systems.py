"""Systems with known structure, and dense references that share no code with the library."""

import numpy as np
import scipy.linalg
from scipy.optimize import linprog

import koopspace as ks


def rotation(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def spiral(frequency, decay=0.1):
    """The generator of one damped oscillation, at `frequency` in Hz."""
    return np.array([[-decay, 2 * np.pi * frequency], [-2 * np.pi * frequency, -decay]])


def step(matrix, dt=1.0, **options):
    return ks.Operator.from_matrix(matrix, dt=dt, **options)


def flow(generator, dt=1.0, **options):
    return ks.Operator.from_generator(generator, dt=dt, **options)


def gaussian(rng, shape, real=True):
    return rng.normal(size=shape) if real else rng.normal(size=shape) + 1j * rng.normal(size=shape)


def unitary(rng, dim, real=True):
    return np.linalg.qr(gaussian(rng, (dim, dim), real))[0]


def eigenpairs(rng, dim, rank, *, real=True, real_modes=None):
    """Generator eigenvalues with biorthogonal right and left vectors, closed if `real`."""
    values = -rng.uniform(0.05, 1, rank) + 1j * rng.uniform(-6, 6, rank)
    right, tilt = gaussian(rng, (2, dim, rank), real=False)
    if real:
        pairs = (rank - (rank % 2 if real_modes is None else real_modes)) // 2
        values, right, tilt = (
            np.concatenate([x[..., :pairs], x[..., :pairs].conj(), x[..., 2 * pairs :].real], -1)
            for x in (values, right, tilt)
        )
    left = right + 0.5 * tilt
    return values, right, left @ np.linalg.inv(right.conj().T @ left)


def from_eigenpairs(values, right, left, dt=0.1):
    return ks.Operator.from_multipliers(np.exp(values * dt), right=right, left=left, dt=dt)


def simple_system(rng, dim, rank, **options):
    return from_eigenpairs(*eigenpairs(rng, dim, rank, **options))


def jordan_system(rng, dim, blocks, *, real=True):
    """An operator and its dense atoms (λ, P, N); `blocks` has one tuple of sizes for each atom."""
    basis = unitary(rng, dim, real) * rng.uniform(1, 2, dim) @ unitary(rng, dim, real)
    inverse, atoms, start = np.linalg.inv(basis), [], 0
    for index, sizes in enumerate(blocks):
        shift = scipy.linalg.block_diag(*(np.eye(size, k=1) for size in sizes))
        span = slice(start, start + sum(sizes))
        value = -0.4 * index - rng.uniform(0.05, 0.25) + (0 if real else 1j * rng.uniform(-2, 2))
        atoms.append(
            (value, basis[:, span] @ inverse[span], basis[:, span] @ shift @ inverse[span])
        )
        start = span.stop
    matrix = sum(np.exp(v / 2) * scipy.linalg.expm(n / 2) @ p for v, p, n in atoms)
    return step(matrix, 0.5), atoms


def dense_pair(one, other):
    """Every quantity of `AtomPairs`, from two dense atoms."""
    (value, p, n), (value2, p2, n2) = one, other
    m, m2 = round(np.trace(p).real), round(np.trace(p2).real)

    def one_sided(a, b):
        overlap = np.linalg.svd(a)[0][:, :m].conj().T @ np.linalg.svd(b)[0][:, :m2]
        return np.linalg.norm(overlap) / (m * m2) ** 0.25

    s, s2 = scipy.linalg.expm(n) @ p, scipy.linalg.expm(n2) @ p2
    return {
        "gap": value - value2,
        "cosine": abs(np.vdot(s, s2)) / np.linalg.norm(s) / np.linalg.norm(s2),
        "nilpotent_gap": np.linalg.norm(n / np.sqrt(m) - n2 / np.sqrt(m2)),
        "right_cosine": one_sided(p, p2),
        "left_cosine": one_sided(p.conj().T, p2.conj().T),
    }


def dense_table(atoms, others, quantity):
    return np.array([[dense_pair(a, b)[quantity] for b in others] for a in atoms])


def linear_program(costs, source, target, mass=1.0):
    """The least cost of moving the fraction `mass`, by HiGHS."""
    rows, columns = costs.shape
    marginals = np.vstack([np.kron(np.eye(rows), np.ones(columns)), np.tile(np.eye(columns), rows)])
    limits = np.concatenate([source / np.sum(source), target / np.sum(target)])
    return linprog(costs.ravel(), marginals, limits, np.ones((1, costs.size)), [mass]).fun


def mixed_collection(rng, dim=9, copies=1):
    """Real, complex, repeated, defective, negative and duplicate systems of several ranks."""
    systems = []
    for _ in range(copies):
        systems += [simple_system(rng, dim, rank) for rank in (1, 2, 3, 4, 6)]
        systems += [simple_system(rng, dim, 4, real_modes=modes) for modes in (2, 4)]
        systems += [simple_system(rng, dim, rank, real=False) for rank in (2, 5)]
        systems += [jordan_system(rng, dim, b)[0] for b in ([(2,), (1,)], [(1, 1), (3, 1)])]
        twice = np.kron(np.eye(2), 0.8 * rotation(rng.uniform(0.3, 1)))
        chain = twice + np.kron(np.eye(2, k=1), np.eye(2))
        flipped = scipy.linalg.block_diag(-0.5, 0.9 * rotation(1), chain)
        for core in (twice, chain, flipped):
            basis = unitary(rng, dim)[:, : len(core)]
            systems.append(ks.Operator.from_factors(basis @ core, basis, dt=0.2))
    return [*systems, systems[3], systems[3].resample(0.03)]
