"""The public gradient agrees with differences of the public metric."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from tests.barycenters.helpers import METRICS, READ_WHOLE_ATOMS, family
from tests.systems import gaussian, jordan_system, rotation, simple_system, step

ALL = METRICS | READ_WHOLE_ATOMS
ALL["limits"] = ks.SGOT(normalization=ks.PhysicalTime(max_decay_rate=0.7))


def assert_matches_differences(a, b, metric, side, rng):
    found = ks.distance_gradient(a, b, metric=metric, with_respect_to=side)
    assert_allclose(found.distance, metric(a, b), rtol=1e-10)
    measure = {"a": a, "b": b}[side].spectrum()
    values = gaussian(rng, len(measure), real=False)
    right, left = (
        vectors.with_array(gaussian(rng, vectors.array.shape, real=False))
        for vectors in (measure.right, measure.left)
    )
    # A nilpotent part stays nilpotent when it is stretched, or rewritten in another basis.
    turns = [gaussian(rng, (m, m), real=False) for m in measure.multiplicities]

    def core(index, size):
        basis = np.eye(len(turns[index])) + size * turns[index]
        return (1 + size) * basis @ measure.atoms[index].nilpotent_core @ np.linalg.inv(basis)

    cores = [(core(index, 1e-6) - core(index, -1e-6)) / 2e-6 for index in range(len(measure))]

    def distance(size):
        atoms = []
        for index, atom in enumerate(measure.atoms):
            span = measure.table.directions.span(index)
            atoms.append(
                ks.SpectralAtom.from_vectors(
                    atom.eigenvalue + size * values[index],
                    right=atom.right.with_array(atom.right.array + size * right.array[:, span]),
                    left=atom.left.with_array(atom.left.array + size * left.array[:, span]),
                    nilpotent=core(index, size),
                )
            )
        moved = ks.SpectralMeasure.from_atoms(atoms, dt=measure.dt)
        return metric(moved, b) if side == "a" else metric(a, moved)

    slope = np.vdot(found.eigenvalues, values) + sum(map(np.vdot, found.nilpotents, cores))
    slope += np.trace(found.right.inner(right)) + np.trace(found.left.inner(left))
    assert_allclose(slope.real, (distance(1e-6) - distance(-1e-6)) / 2e-6, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("side", ["a", "b"])
@pytest.mark.parametrize("name", ALL)
def test_the_gradient_matches_differences_for_simple_atoms(name, side, rng):
    a, b = simple_system(rng, 5, 3, real=False), simple_system(rng, 5, 4, real=False)
    assert_matches_differences(a, b, ALL[name], side, rng)


@pytest.mark.parametrize("name", ALL)
def test_the_gradient_matches_differences_for_repeated_and_defective_atoms(name, rng):
    a = jordan_system(rng, 7, [(2, 1), (1,), (1, 1)], real=False)[0]
    b = jordan_system(rng, 7, [(1,), (3,), (2,)], real=False)[0]
    assert_matches_differences(a, b, ALL[name], "a", rng)


def test_the_gradient_matches_differences_under_another_inner_product(rng):
    basis = np.eye(4) + 0.3 * rng.normal(size=(4, 4))
    a, b = (system.change_basis(basis) for system in family(rng, 4, 3, 2, real=False))
    assert_matches_differences(a, b, ks.SGOT(), "a", rng)


def test_the_gradient_matches_differences_in_a_kernel_space(rng):
    space = ks.KernelSpace(ks.GaussianKernel(1.0))

    def system():
        right, left = (space.vectors(*rng.normal(size=(2, 6, 2))) for _ in range(2))
        return ks.Operator.from_factors(right, left, dt=1)

    assert_matches_differences(system(), system(), ks.SGOT(), "b", rng)


@pytest.mark.parametrize("name", METRICS)
def test_the_gradient_is_zero_at_distance_zero(name, rng):
    system = jordan_system(rng, 5, [(2,), (1,), (1, 1)])[0]
    found = ks.distance_gradient(system, system, metric=METRICS[name])
    parts = found.eigenvalues, found.right.array, found.left.array, *found.nilpotents
    assert found.distance == 0
    assert not any(part.any() for part in parts)


@pytest.mark.parametrize("angle", [1e-3, 1e-10])
def test_the_gradient_keeps_its_direction_at_tiny_angles(angle):
    a, b = (step(0.9 * np.outer(v, v)) for v in (rotation(0)[0], rotation(-angle)[0]))
    found = ks.distance_gradient(a, b)
    sign = a.spectrum().right.array[0, 0]
    assert_allclose(found.right.array[:, 0], [0, -0.5 * sign], atol=1e-5)


def test_the_side_must_be_named():
    with pytest.raises(ks.InvalidValueError, match="with_respect_to must be"):
        ks.distance_gradient(step([[0.5]]), step([[0.4]]), with_respect_to="both")
