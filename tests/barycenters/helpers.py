"""Metrics of every kind, and the objective as the public metric measures it."""

import numpy as np
from hypothesis import strategies as st

import koopspace as ks
from tests.systems import eigenpairs, from_eigenpairs, gaussian


class Lopsided(ks.GroundCost):
    """Not symmetric, and with a kink in each gap."""

    def evaluate(self, pairs):
        faster = pairs.source.decay_rate - pairs.target.decay_rate
        shift = np.abs(pairs.source.frequency - pairs.target.frequency)
        return (
            shift + np.abs(faster) + 2 * np.maximum(faster, 0) + pairs.angle + pairs.nilpotent_gap
        )


class OneSided(ks.GroundCost):
    def evaluate(self, pairs):
        gap = np.abs(pairs.source.eigenvalue - pairs.target.eigenvalue)
        return np.sqrt(gap**2 + 3 - pairs.right_cosine**2 - 2 * pairs.left_cosine**2)


def first_coordinates(source, target):
    """It reads the vectors themselves, and changes with the basis."""
    corners = [
        atom.projector.to_matrix()[0] + atom.nilpotent.to_matrix()[0] for atom in (source, target)
    ]
    return np.hypot(
        abs(source.eigenvalue - target.eigenvalue), np.linalg.norm(np.subtract(*corners))
    )


def by_conditioning(measure):
    return [atom.condition_number for atom in measure.atoms]


EIGENVALUE = ks.EigenvalueDistance()
METRICS = {
    "default": ks.SGOT(p=2, q=2),
    "paper": ks.SGOT(),
    "balanced": ks.SGOT.balanced(10, p=2),
    "high powers": ks.SGOT(p=3, q=4, grassmann=ks.Chordal()),
    "geodesic": ks.SGOT(q=2, grassmann=ks.Geodesic()),
    "procrustes": ks.SGOT(p=1.5, q=1.5, grassmann=ks.Procrustes()),
    "martin": ks.SGOT(p=2, q=2, grassmann=ks.Martin()),
    "nilpotent gap": ks.SGOT(p=2, q=2, eigenvalue=ks.EigenvalueDistance(jordan=True)),
    "eigenvalues": ks.SOT(),
    "shapes": ks.GOT(p=2),
    "maximum": ks.Wasserstein(ks.Maximum(EIGENVALUE, 2 * ks.Chordal()), p=2),
    "capped root": ks.Wasserstein(EIGENVALUE.capped(3) ** 0.5 + ks.Chordal(), p=2),
    "partial": ks.SGOT(p=2, q=2, mass=0.7),
    "unmatched": ks.SGOT(p=2, q=2, unmatched=2.5),
    "unmatched weights": ks.SGOT(p=2, q=2, unmatched=3, weighting=ks.ModulusWeights(horizon=1)),
    "unit": ks.SGOT(p=2, q=2, normalization=ks.PhysicalTime(unit=0.3)),
    "per sample": ks.SGOT(p=2, q=2, normalization=ks.PerSample()),
    "modulus": ks.SGOT(p=2, q=2, weighting=ks.ModulusWeights(horizon=1)),
    "lopsided": ks.Wasserstein(Lopsided()),
    "one-sided": ks.Wasserstein(OneSided(), p=2),
}
READ_WHOLE_ATOMS = {
    "function": ks.Wasserstein(ks.FunctionCost(first_coordinates), p=2),
    "weights from vectors": ks.SGOT(p=2, q=2, weighting=by_conditioning),
}
DEFAULT = METRICS["default"]

weight_lists = st.lists(st.integers(1, 9), min_size=3, max_size=3)


def objective(system, systems, weights=None, metric=DEFAULT):
    return np.average([metric(system, other) ** 2 for other in systems], weights=weights)


def family(rng, dim, rank, count, spread=0.4, *, real=True):
    """Systems of one structure, scattered about a common one."""
    centre, members = eigenpairs(rng, dim, rank, real=real), []
    for _ in range(count):
        values, right, left = (
            base + spread * scale * change
            for base, change, scale in zip(
                centre, eigenpairs(rng, dim, rank, real=real), (0.2, 1, 1), strict=True
            )
        )
        members.append(from_eigenpairs(values, right, left @ np.linalg.inv(right.conj().T @ left)))
    return members


def nudged(operator, rng, size):
    """A nearby spectrum of the same structure and weights, which is real if `operator` is."""
    measure, real = operator.spectrum(), operator.is_real
    basis = np.eye(measure.space.dim) + size * gaussian(rng, (measure.space.dim,) * 2, real)
    shifts = size * gaussian(rng, len(measure), real=False)
    if real:
        partners = np.arange(len(measure)) if measure.partners is None else measure.partners
        shifts = shifts + shifts[partners].conj()
    stretch = 1 + size * rng.normal()
    atoms = [
        ks.SpectralAtom.from_vectors(
            atom.eigenvalue + shift,
            right=basis @ atom.right.array,
            left=np.linalg.solve(basis.conj().T, atom.left.array),
            nilpotent=stretch * atom.nilpotent_core,
        )
        for atom, shift in zip(measure.atoms, shifts, strict=True)
    ]
    return ks.SpectralMeasure.from_atoms(atoms, weights=measure.weights, dt=operator.dt)


def assert_local_minimum(result, rng, *, sizes=(1e-3, 1e-5), slack=1e-9, tries=8):
    def value(system):
        return objective(system, result.systems, result.weights, result.metric)

    assert result.converged
    # If rebuilding the mean from its atoms raised the objective, any nudge would pass.
    for same in result.operator, nudged(result.operator, np.random.default_rng(0), 0):
        assert abs(value(same) - result.objective) <= 1e-11 * max(result.objective, 1)
    for size in sizes:
        for _ in range(tries):
            assert value(nudged(result.operator, rng, size)) >= result.objective - slack
