"""Single distances, against closed forms, a dense reference and POT."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from ot.sgot import sgot_metric
from pytest import approx  # noqa: PT013

import koopspace as ks
from tests.systems import (
    dense_table,
    eigenpairs,
    flow,
    from_eigenpairs,
    jordan_system,
    linear_program,
    mixed_collection,
    rotation,
    simple_system,
    spiral,
    step,
    unitary,
)

d = ks.SGOT()


def block(coupling):
    return flow([[-0.2, coupling], [0, -0.2]])


def test_an_operator_is_exactly_zero_from_itself(rng):
    assert {d(a, a) for a in mixed_collection(rng)} == {0.0}


def test_a_kernel_operator_is_exactly_zero_from_its_copy(rng):
    space, parts = ks.KernelSpace(ks.GaussianKernel(3)), rng.normal(size=(2, 2, 30, 3))
    a, b = (ks.Operator.from_factors(*(space.vectors(*p) for p in parts), dt=1) for _ in range(2))
    assert d(a, b) == ks.HilbertSchmidt()(a, b) == ks.OperatorNorm()(a, b) == 0


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (step(rotation(0.1)), step(rotation(0.5)), 0.2),
        (step(np.diag([0.9, 0])), step(np.diag([0, 0.9])), np.sqrt(2) / 2),
        (step(0.9 * np.eye(2)), step(np.diag([0.9, 0.8])), 0.5 + np.log(9 / 8) / 4),
        (block(1), block(5), 4 / 9),
        (block(1), block(0), 1 / np.sqrt(6)),
    ],
)
def test_closed_forms(a, b, expected):
    assert type(d(a, b)) is float
    assert d(a, b) == approx(expected, abs=1e-13)


def test_a_turn_of_a_nanoradian_is_resolved():
    a, b = (step(0.9 * np.outer(*[rotation(angle)[0]] * 2)) for angle in (0.3, 0.3 + 1e-9))
    assert d(a, b) == approx(1e-9, rel=1e-6, abs=0)


def test_the_eigenbasis_of_a_repeated_eigenvalue_does_not_matter(rng):
    basis = rng.normal(size=(3, 3))
    a, b = (
        ks.Operator.from_multipliers([0.9, 0.9, 0.5], right=v, left=np.linalg.inv(v).T, dt=1)
        for v in (basis, basis @ scipy.linalg.block_diag(rng.normal(size=(2, 2)), 1))
    )
    assert d(a, b) < 1e-12


@pytest.mark.parametrize("real", [True, False])
def test_a_negative_multiplier_never_changes_sides(rng, real):
    matrices = (
        np.diag([-0.5, 0.9, 0.3]),
        scipy.linalg.block_diag(0.8 * rotation(2), 0.4) * np.exp(0.3j),
    )
    for basis in (unitary(rng, 3, real) for _ in range(20)):
        a, b = (step(basis @ matrix @ basis.conj().T) for matrix in matrices)
        assert a.spectrum().eigenvalues.imag.max() == np.pi
        assert d(a, b) == approx(d(*map(step, matrices)), abs=1e-11)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_292_atoms_against_2(dtype):
    values, weights = np.arange(1, 293), 1 + np.arange(292) % 3
    a = step(np.diag(values).astype(dtype)).spectrum().with_weights(weights[::-1].astype(dtype))
    b = step(np.diag([3, 200] + [0] * 290).astype(dtype))
    costs = 0.5 * abs(np.log(values[:, None] / [3, 200])) + 0.5**0.5 * (1 - np.eye(292, 2))
    assert d(a, b) == approx(linear_program(costs, weights, np.ones(2)), abs=1e-9)


@pytest.mark.parametrize("scale", [1e-14, 1e14])
def test_the_scale_of_a_cost_does_not_change_the_plan(rng, scale):
    a, b = (simple_system(rng, 8, rank, real=False) for rank in (5, 7))
    assert_allclose(ks.Wasserstein(scale * d.cost).transport(a, b).plan, d.transport(a, b).plan)


def test_a_block_of_huge_costs_does_not_hide_the_optimum(rng):
    parts = [eigenpairs(rng, 6, 4, real=False) for _ in range(2)]
    small = [ks.SpectralMeasure.from_eigenpairs(v, right=r, left=g) for v, r, g in parts]
    stiff = ks.SpectralAtom.from_vectors(-1e16, right=np.ones(6), left=np.ones(6))
    a, b = (ks.SpectralMeasure.from_atoms([*measure.atoms, stiff]) for measure in small)
    assert d(a, b) == approx(0.8 * d(*small), abs=1e-13)


@pytest.mark.parametrize(
    ("eta", "p", "q", "mass"), [(0.5, 1, 1, 1), (0.2, 2, 2, 1), (0.9, 3, 1.5, 1), (0.5, 2, 1, 0.6)]
)
@pytest.mark.parametrize("real", [True, False])
def test_distances_match_a_dense_reference(rng, real, eta, p, q, mass):
    structures = [(1,), (2, 1), (1, 1)], [(3,), (1,)]
    (a, atoms), (b, others) = (jordan_system(rng, 7, s, real=real) for s in structures)
    gap, cosine = (dense_table(atoms, others, k) for k in ("gap", "cosine"))
    costs = (eta * abs(gap) ** q + (1 - eta) * (2 - 2 * cosine**2) ** (q / 2)) ** (1 / q)
    expected = linear_program(costs**p, np.array([1, 3, 2]), np.array([3, 1]), mass) ** (1 / p)
    metric = ks.SGOT(eta=eta, p=p, q=q, mass=mass)
    transport = metric.transport(a, b)
    assert [metric(a, b), transport.distance] == approx([expected] * 2, abs=1e-8)
    assert_allclose(transport.cost_matrix, costs, atol=1e-8)
    assert np.sum(transport.plan * costs**p) == approx(expected**p)
    assert transport.plan.sum() == approx(mass)


@pytest.mark.parametrize(("eta", "p"), [(0.5, 1), (0.1, 2), (0.9, 1.5)])
@pytest.mark.parametrize("real", [True, False])
def test_distances_match_pot(rng, real, eta, p):
    first, second = eigenpairs(rng, 10, 4, real=real), eigenpairs(rng, 10, 7, real=real)
    scale = eta + np.sqrt(2) * (1 - eta)
    expected = scale * sgot_metric(*first, *second, eta=eta / scale, p=2 * p, q=1, r=0.5)
    assert ks.SGOT(eta=eta, p=p)(from_eigenpairs(*first), from_eigenpairs(*second)) == approx(
        expected, abs=1e-12
    )


def test_potentials_prove_the_plan_optimal(rng):
    a, b = (simple_system(rng, 8, rank) for rank in (5, 6))
    t = ks.SGOT(p=2).transport(a, b)
    slack = t.cost_matrix**2 - t.source_potential[:, None] - t.target_potential
    assert slack.min() > -1e-12
    assert np.abs(slack[t.plan > 0]).max() < 1e-12
    assert_allclose(t.plan.sum(axis=1), t.source.weights)
    assert_allclose(t.plan.sum(axis=0), t.target.weights)


@pytest.mark.parametrize("q", [1, 2])
def test_moves_split_their_cost_between_eigenvalue_and_shape(q):
    a, b = flow(np.diag([-1, -9])), flow(rotation(0.3) @ np.diag([-1.5, -9]) @ rotation(-0.3))
    first, second = ks.SGOT(eta=0.25, q=q).transport(a, b).moves
    parts = np.array([0.25 * 0.5**q, 0.75 * (2 - 2 * np.cos(0.3) ** 4) ** (q / 2)])
    assert (first.source.decay_rate, first.target.decay_rate, first.mass) == approx((1, 1.5, 0.5))
    assert first.cost == approx(parts.sum() ** (1 / q))
    assert (first.eigenvalue_share, first.shape_share) == approx(parts / parts.sum())
    assert (second.eigenvalue_share, second.shape_share) == approx((0, 1))


def test_moves_are_the_entries_of_a_plan_that_splits_and_crosses(rng):
    a, b = (simple_system(rng, 6, rank, real=False).spectrum() for rank in (3, 5))
    transport, shapes = d.transport(a, b), 0.5 * ks.ProjectorDistance().matrix(a, b)
    for move, (i, j) in zip(transport.moves, np.argwhere(transport.plan), strict=True):
        assert (move.source, move.target) == (a.atoms[i], b.atoms[j])
        assert (move.mass, move.cost) == (transport.plan[i, j], transport.cost_matrix[i, j])
        assert move.shape_share * move.cost == approx(shapes[i, j])


def test_a_jordan_part_counts_with_the_shape():
    assert d.transport(block(1), block(5)).moves[0].shape_share == 1
    still = d.transport(block(1), block(1)).moves[0]
    assert (still.cost, still.eigenvalue_share, still.shape_share) == (0, 0, 0)


def test_a_plan_prints_as_a_table():
    lines = str(d.transport(flow(spiral(1)), flow(spiral(2, 0.1)))).splitlines()
    assert lines[0] == "Transport from 2 to 2 atoms, distance 3.142"
    assert lines[2].split() == ["1", "0.1", "2", "0.1", "0.5", "3.142", "100%", "0%"]


def test_the_balanced_metric_prices_nyquist_as_an_orthogonal_shape():
    metric, (e1, e2) = ks.SGOT.balanced(100), np.eye(2)
    base, shifted, turned = (
        ks.SpectralMeasure.from_eigenpairs([value], right=v, left=v)
        for value, v in [(0, e1), (2j * np.pi * 50, e1), (0, e2)]
    )
    assert metric.eta == approx(1 / (1 + 100 / (2 * np.sqrt(2))))
    assert metric(base, shifted) == approx(metric(base, turned))
    assert ks.SGOT.balanced(100, p=2, q=3).cost.order == 3


def test_limits_keep_the_modes_that_both_recordings_see():
    a = flow(scipy.linalg.block_diag(spiral(1), spiral(40), -500))
    b = flow(scipy.linalg.block_diag(spiral(2), spiral(70), -900))
    limited = ks.SGOT(normalization=ks.PhysicalTime(max_frequency=2, max_decay_rate=100))
    assert limited(a, b) == approx(np.pi)
    assert len(ks.PhysicalTime(max_frequency=2)(a.spectrum())) == 3
    assert len(ks.PhysicalTime(max_decay_rate=100)(a.spectrum())) == 4
    with pytest.raises(ks.EmptySpectrumError, match=r"xs\[1\]: PhysicalTime.*leaves no atom"):
        limited.pairwise([a, flow(-200 * np.eye(5))])


def test_per_sample_distances_ignore_dt(rng):
    matrices = [jordan_system(rng, 4, s)[0].to_matrix() for s in ([(2,), (1,)], [(3,)])]
    metric = ks.SGOT(normalization=ks.PerSample())
    assert metric(*map(step, matrices, (0.01, 7))) == approx(d(*map(step, matrices)))
    measure = metric.measure(step(matrices[0], 7))
    assert ks.PerSample()(measure).isclose(measure)
    assert "from cycles/sample" in str(metric.transport(*map(step, matrices)))
    with pytest.raises(ks.InvalidValueError, match=r"PerSample.*dt is None"):
        metric(*[ks.SpectralMeasure.from_eigenpairs([-1], right=[1], left=[1])] * 2)


def test_weightings():
    operator = step(np.diag([0.9, 0.3, 0.3]), 0.5)
    for weighting, expected in [
        (ks.ModulusWeights(), [0.6, 0.4]),
        (ks.ModulusWeights(horizon=1), [0.81 / 0.99, 0.18 / 0.99]),
        (lambda measure: [1, 4], [0.2, 0.8]),
    ]:
        assert_allclose(
            ks.SGOT(weighting=weighting).transport(operator, operator).source.weights, expected
        )


def test_partial_transport_leaves_a_spurious_mode_unmatched():
    a, b = flow(np.diag([-1, -2, -3, -4])), flow(np.diag([-1, -2, -3, -50]))
    assert d(a, b) == approx(0.5 * 46 / 4)
    assert ks.SGOT(mass=0.75)(a, b) == approx(0, abs=1e-14)


def test_each_transport_baseline_sees_one_half(rng):
    first, second = eigenpairs(rng, 6, 4), eigenpairs(rng, 6, 4)
    a, reshaped = from_eigenpairs(*first), from_eigenpairs(first[0], *second[1:])
    shifted = from_eigenpairs(second[0], *first[1:])
    assert [ks.SOT()(a, reshaped), ks.SOT()(block(1), block(5)), ks.GOT()(a, shifted)] == [0, 0, 0]
    assert ks.SOT()(a, shifted) == ks.SGOT(eta=1)(a, shifted) > 0
    assert ks.GOT()(a, reshaped) == ks.SGOT(eta=0)(a, reshaped) > 0


@pytest.mark.parametrize(
    ("metric", "pseudometric", "is_metric"),
    [
        (ks.SGOT(p=2, q=2), True, True),
        (ks.Wasserstein(ks.EigenvalueDistance() + ks.Geodesic()), True, True),
        (ks.SGOT(eta=0), True, False),
        (ks.SGOT(eta=1), True, False),
        (ks.SGOT(grassmann=ks.Martin()), False, False),
        (ks.SGOT(normalization=ks.PerSample()), True, False),
        (ks.SGOT(normalization=ks.PhysicalTime(max_frequency=1)), True, False),
        (ks.SGOT(normalization=ks.PhysicalTime(max_decay_rate=1)), True, False),
        (ks.SGOT(weighting=ks.ModulusWeights()), True, False),
        (ks.SGOT(mass=0.9), False, False),
        (ks.HilbertSchmidt(), True, True),
        (ks.OperatorNorm(), True, True),
        (ks.MartinDistance(), False, False),
    ],
)
def test_claims_follow_from_the_laws(metric, pseudometric, is_metric):
    assert (metric.is_pseudometric, metric.is_metric) == (pseudometric, is_metric)
    assert eval(repr(metric), vars(ks).copy()) == metric


def test_a_metric_prints_only_what_was_chosen():
    for text in "SGOT()", "SOT()", "SGOT(eta=0.2, p=2.0)", "Wasserstein(Chordal(), mass=0.5)":
        assert repr(eval(text, vars(ks).copy())) == text


def test_a_large_exponent_is_right_or_refused():
    assert ks.SGOT(p=50)(step(rotation(0.1)), step(rotation(0.5))) == approx(0.2)
    for gap in 1e-9, 1e9:
        with pytest.raises(ks.InvalidValueError, match="p=50"):
            ks.SGOT(p=50)(flow([[-1]]), flow([[-1 - gap]]))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: ks.SGOT(eta=1.5), "eta must be between 0 and 1, got 1.5"),
        (lambda: ks.SGOT(eta=np.nan), "eta must be finite"),
        (lambda: ks.SGOT(p=0.5), "p must be at least 1"),
        (lambda: ks.SGOT(q=0.5), "q must be at least 1"),
        (lambda: ks.SGOT(mass=0), "mass must be above 0"),
        (lambda: ks.SGOT(grassmann="chordal"), r"grassmann must be.*Chordal\(\)"),
        (lambda: ks.SGOT(normalization=None), "normalization must be"),
        (lambda: ks.SGOT.balanced(0), "sampling_rate must be positive"),
        (lambda: ks.Wasserstein(ks.Chordal), "cost must be"),
        (lambda: d(np.eye(2), block(1)), "a must be an Operator"),
        (lambda: d(block(1), step([[0, 1], [0, 0]])), "b has no atom"),
        (
            lambda: d(block(1), step(np.eye(2), space=ks.CoordinateSpace(2, [1, 2]))),
            "different spaces",
        ),
        (lambda: ks.HilbertSchmidt()(block(1).spectrum(), block(1)), "a must be of type Operator"),
    ],
)
def test_bad_input_is_named(misuse, message):
    with pytest.raises(ks.KoopspaceError, match=message):
        misuse()
