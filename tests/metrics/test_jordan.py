"""Jordan parts enter a distance through the shape exp(N) P."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import koopspace as ks
from tests.systems import flow, jordan_system


def oscillator(damping, omega=20.0):
    return ks.Operator.from_ode([[0, 1], [-(omega**2), -2 * damping * omega]], dt=0.01)


def test_a_sweep_through_critical_damping_shows_no_spike():
    # ‖N‖ = 1 + ω² and S = I + N, so the shapes add 1 / 401. The eigenvalues are ω √(2e-8) apart.
    distance = ks.SGOT()(oscillator(1), oscillator(1 + 1e-8))
    assert_allclose(distance, 1 / 401 + 0.5 * 20 * np.sqrt(2e-8), rtol=1e-4)
    path = [oscillator(damping) for damping in np.arange(90, 111) / 100]
    from_start = ks.SGOT().pairwise(path[:1], path)[0]
    assert (np.diff(from_start) > 0).all()


@pytest.mark.parametrize("metric", [ks.SOT(), ks.SGOT(eta=1)])
def test_eigenvalues_alone_ignore_any_change_of_basis(metric, rng):
    a = jordan_system(rng, 6, [(3,), (2, 1)])[0]
    basis = rng.normal(size=(6, 6))
    b = ks.Operator.from_matrix(basis @ a.to_matrix() @ np.linalg.inv(basis), dt=a.dt)
    assert metric(a, b) < 1e-9


@pytest.mark.parametrize(("size", "coupling"), [(2, 1e12), (6, 1e4), (150, 1e5)])
def test_no_coupling_is_too_strong(size, coupling):
    shift = coupling * np.eye(size, k=1)
    strong, corner = (
        ks.SpectralMeasure.from_atoms(
            [ks.SpectralAtom.from_vectors(-1, right=np.eye(size), left=np.eye(size), nilpotent=n)]
        )
        for n in (shift, coupling**2 * np.eye(size, k=size - 1))
    )
    # The highest power of N takes over. The next has two entries of (size − 1) / coupling of it,
    # which gives sin θ, and the distance is √2 sin θ.
    assert_allclose(ks.GOT()(strong, corner), 2 * (size - 1) / coupling, rtol=1e-5)


def test_a_merged_atom_has_the_shape_of_its_whole_generator():
    generators = np.array([[[-1, 2], [0, -1.4]], [[-1, 0.3], [-0.1, -1]]])
    a, b = (flow(generator).spectrum(tolerance=0.5) for generator in generators)
    s, t = map(scipy.linalg.expm, generators)
    cosine = np.vdot(s, t) / np.linalg.norm(s) / np.linalg.norm(t)
    assert_allclose(ks.AtomPairs.between(a, b).cosine, [[cosine]], rtol=1e-12)
