"""The options of `barycenter`, its spaces, and what it refuses."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from koopspace.barycenters._search import MAX_SCORED
from tests.barycenters.helpers import DEFAULT, assert_local_minimum, family, objective
from tests.systems import jordan_system, mixed_collection, rotation, simple_system, step


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("rank", [1, 2, 3, 4, 5, 6])
def test_any_rank_can_be_asked_for(rank, real, rng):
    result = ks.barycenter(family(rng, 30, 4, 3, real=real), rank=rank)
    assert result.operator.rank == rank
    assert result.operator.is_real == real
    assert_local_minimum(result, rng, tries=3)


@pytest.mark.parametrize("rank", [1, 2, 3, 5])
def test_the_rank_can_differ_from_that_of_a_lone_defective_system(rank, rng):
    result = ks.barycenter([jordan_system(rng, 12, [(3,), (1,)])[0]], rank=rank)
    assert result.operator.rank == rank
    assert_local_minimum(result, rng, tries=3)


def test_without_a_rank_the_best_structure_wins(rng):
    systems = [system for system in mixed_collection(rng) if system.is_real][::2]
    result = ks.barycenter(systems)
    assert result.operator.is_real
    for system in systems[:3]:
        assert result.objective <= ks.barycenter(systems, init=system).objective + 1e-9


def test_init_is_the_only_start_and_a_finished_mean_does_not_move(rng):
    systems, start = family(rng, 20, 4, 3), simple_system(rng, 20, 2)
    result = ks.barycenter(systems, init=start)
    assert result.operator.rank == 2
    assert_allclose(result.history[0], objective(start, systems))
    again = ks.barycenter(systems, init=result.operator)
    assert again.operator is result.operator
    assert again.converged


def test_restarts_are_seeded_and_can_leave_a_poor_start(rng):
    systems = [simple_system(rng, 12, 1) for _ in range(3)]
    options = {"weights": [1, 5, 1], "init": systems[0]}
    poor = ks.barycenter(systems, **options)
    one, same = (ks.barycenter(systems, **options, restarts=3, rng=1) for _ in range(2))
    assert one.objective == same.objective < 0.7 * poor.objective
    assert_allclose(one.history[0], objective(systems[0], systems, [1, 5, 1]))
    assert_allclose(one.history[-1], objective(one.operator, systems, [1, 5, 1]))


def test_the_callback_sees_the_history(rng):
    seen = []
    result = ks.barycenter(family(rng, 6, 4, 3), callback=seen.append)
    assert_allclose([progress.objective for progress in seen], result.history[1:])
    assert seen[-1].iteration == result.iterations > seen[0].iteration
    assert seen[-1].residual < 1e-8 < seen[0].residual


def test_many_systems_give_the_mean_of_their_eigenvalues(rng):
    systems = family(rng, 5, 2, MAX_SCORED + 20, spread=0.1)
    expected = np.mean([np.sort(system.spectrum().eigenvalues) for system in systems], axis=0)
    assert_allclose(np.sort(ks.barycenter(systems).operator.spectrum().eigenvalues), expected)


def test_equal_copies_count_as_weight(rng):
    a, b = family(rng, 5, 3, 2)
    repeated = ks.barycenter(system for system in [a, b, copy.deepcopy(a), a])
    assert repeated.objective == ks.barycenter([a, b], np.array([3, 1], np.float32)).objective
    assert_allclose(repeated.plans[2], repeated.plans[0])


def test_measures_are_averaged_with_their_own_weights(rng):
    measures = [system.spectrum().with_weights([1, 1, 5]) for system in family(rng, 5, 3, 2)]
    assert_local_minimum(ks.barycenter(measures), rng)


def test_the_inner_product_of_the_space_is_respected(rng):
    systems, basis = family(rng, 20, 2, 3), np.eye(20) + 0.3 * rng.normal(size=(20, 20))
    mean = ks.barycenter([system.change_basis(basis) for system in systems]).operator
    assert DEFAULT(mean, ks.barycenter(systems).operator.change_basis(basis)) < 1e-7


def test_a_linear_kernel_gives_the_mean_in_coordinates(rng):
    systems, space = family(rng, 4, 3, 3), ks.KernelSpace(ks.LinearKernel())

    def on_points(system):
        points, factors = rng.normal(size=(6, 4)), system.factors.coefficients()
        right, left = (space.vectors(np.linalg.pinv(points.T) @ x, points) for x in factors)
        return ks.Operator.from_factors(right, left, dt=system.dt)

    result = ks.barycenter(map(on_points, systems))
    assert result.operator.is_real
    assert DEFAULT(result.operator, on_points(ks.barycenter(systems).operator)) < 1e-6
    assert_allclose(result.objective, objective(result.operator, result.systems))


def test_a_huge_dimension_never_becomes_a_matrix(rng):
    systems = family(rng, 200_000, 2, 2)
    result = ks.barycenter(systems)
    assert_allclose(result.objective, objective(result.operator, systems))


def test_the_result_survives_pickle_and_stays_read_only(rng):
    result = pickle.loads(pickle.dumps(ks.barycenter(family(rng, 4, 2, 2))))
    assert repr(result).startswith("<Barycenter of 2 systems: rank 2, objective")
    assert not any(array.flags.writeable for array in (*result.plans, result.history))


class Reversed(ks.Normalization):
    def __call__(self, measure):
        return ks.SpectralMeasure.from_table(measure.table.in_time_unit(2))


A, B = step(0.9 * rotation(1)), step(0.8 * rotation(0.5))
NO_STEP = ks.SpectralMeasure.from_eigenpairs([-1], right=[[1]], left=[[1]])


@pytest.mark.parametrize(
    ("systems", "options", "message"),
    [
        ([], {}, "systems is empty"),
        (A, {}, "systems must be a list"),
        ([A, np.eye(2)], {}, r"systems\[1\] must be an Operator"),
        ([A, step(np.zeros((2, 2)))], {}, r"systems\[1\] has no atom"),
        ([A, step(np.eye(3))], {}, r"systems\[0\] and systems\[1\] act on different spaces"),
        ([A, B], {"weights": [1]}, "weights has 1 entries for 2 systems"),
        ([A, B], {"weights": [1, -1]}, "weights must not be negative"),
        ([A, B], {"weights": [0, 0]}, "weights are all zero"),
        ([A, B], {"weights": [1, np.nan]}, "weights must be finite"),
        ([A, B], {"metric": ks.HilbertSchmidt()}, "metric must be of type TransportMetric"),
        ([A, B], {"metric": ks.SGOT(normalization=Reversed())}, "no operator stands for it"),
        ([A, B], {"rank": 0}, "rank must be at least 1"),
        ([A, B], {"rank": 3}, "rank must be at most 2"),
        ([A, B], {"rank": 201}, "rank is at most 200"),
        ([A, B], {"dt": 0}, "dt must be positive"),
        ([NO_STEP], {}, "dt is needed"),
        ([A, B], {"tol": -1}, "tol must be positive"),
        ([A, B], {"max_iterations": 1.5}, "max_iterations must be an integer"),
        ([A, B], {"restarts": -1}, "restarts must be at least 0"),
        ([A, B], {"callback": 3}, "callback must be a function"),
        ([A, B], {"init": step(np.eye(3))}, "systems and init act on different spaces"),
        ([A, B], {"init": 1j * A}, "init is complex"),
    ],
)
def test_bad_input_is_named(systems, options, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        ks.barycenter(systems, **options)


def test_interpolation_does_not_extrapolate():
    with pytest.raises(ks.InvalidValueError, match="t must be between 0 and 1"):
        ks.interpolate(A, B, 1.5)
