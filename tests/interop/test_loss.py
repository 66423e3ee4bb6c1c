"""The loss on `Eigenpairs`, against the NumPy metric and against differences."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import koopspace as ks
from tests.barycenters.helpers import METRICS, READ_WHOLE_ATOMS
from tests.systems import eigenpairs, from_eigenpairs, gaussian, simple_system


class Portable(ks.GroundCost):
    """In `pairs.xp`, with a root that has no finite slope at zero."""

    def evaluate(self, pairs):
        xp, (a, b) = pairs.xp, (pairs.source, pairs.target)
        gaps = xp.abs(a.multiplier - b.multiplier), a.damping_ratio - b.damping_ratio, pairs.angle
        return xp.sqrt(sum(gap**2 for gap in gaps))

    def in_domain(self, atoms):
        return atoms.decay_rate > 0


class Special(ks.GroundCost):
    """In NumPy and SciPy."""

    def evaluate(self, pairs):
        gap = np.abs(pairs.source.multiplier - pairs.target.multiplier)
        return scipy.special.erf(gap) + np.interp(pairs.sine, [0, 1], [0, 2])


class Around(ks.GroundCost):
    """A function of a built-in expression, from NumPy or from `pairs.xp`."""

    def __init__(self, *, in_numpy):
        self.in_numpy = in_numpy

    def evaluate(self, pairs):
        inner = ks.EigenvalueDistance() + ks.Martin()
        return (np if self.in_numpy else pairs.xp).log1p(inner(pairs))


ALL_METRICS = METRICS | READ_WHOLE_ATOMS
ALL_METRICS |= {
    "namespace": ks.Wasserstein(Portable()),
    "scipy": ks.Wasserstein(Special() + ks.Chordal() ** 0.5),
    "around": ks.Wasserstein(Around(in_numpy=True) + Around(in_numpy=False)),
    "sharpness": ks.SGOT(weighting=ks.SharpnessWeights()),
    "lifetimes": ks.SGOT(weighting=ks.LifetimeWeights(2.0)),
    "own step": ks.SGOT(weighting=ks.ModulusWeights(), normalization=ks.PhysicalTime(unit=3)),
    "low order": ks.Wasserstein(ks.WeightedNorm([ks.Martin(), ks.EigenvalueDistance()], order=0.5)),
}


@pytest.fixture(params=ALL_METRICS)
def metric(request):
    return ALL_METRICS[request.param]


def scaled_modes(rng, dim, rank, count=None):
    if count:
        members = [scaled_modes(rng, dim, rank) for _ in range(count)]
        return [np.array(part) for part in zip(*members, strict=True)]
    values, right, left = eigenpairs(rng, dim, rank, real=False)
    return values, right * gaussian(rng, rank, False), left * gaussian(rng, rank, False)


def measures(values, right, left, weights=None, **options):
    weights = [None] * len(values) if weights is None else weights
    return [
        ks.SpectralMeasure.from_eigenpairs(v, right=r, left=w, weights=m, dt=0.1, **options)
        for v, r, w, m in zip(values, right, left, weights, strict=True)
    ]


def test_the_loss_is_the_metric_and_has_its_gradient_on_both_sides(framework, metric, rng):
    a, b = scaled_modes(rng, 4, 2, count=3), scaled_modes(rng, 4, 3, count=3)

    def function(*tensors):
        sides = (framework.Eigenpairs(*part, dt=0.1) for part in (tensors[:3], tensors[3:]))
        return framework.loss(*sides, metric=metric)

    values = framework.assert_gradient(function, [*a, *b])
    assert_allclose(values, list(map(metric, measures(*a), measures(*b))), rtol=1e-12)


def test_the_loss_and_its_gradient_vanish_at_distance_zero(framework, metric, rng):
    modes = scaled_modes(rng, 4, 3, count=2)
    values, gradients = framework.with_gradients(
        lambda *x: framework.loss(framework.Eigenpairs(*x, dt=0.1), measures(*modes), metric=metric)
    )(*modes)
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    if metric in READ_WHOLE_ATOMS.values():  # these see the rounding in the vectors
        assert values.max() < 1e-7
    else:
        assert not values.any()
        assert not any(gradient.any() for gradient in gradients)


@pytest.mark.parametrize("name", ["paper", "unmatched", "function"])
def test_all_against_all_with_mixed_ranks_is_pairwise(framework, name, rng):
    metric, a = ALL_METRICS[name], scaled_modes(rng, 5, 3, count=2)
    b = [simple_system(rng, 5, rank) for rank in (1, 4, 2)]
    b.append(ks.Operator.from_generator(np.diag([-1, -1, -1, -2, -3]) + np.eye(5, k=1), dt=0.1))
    values = framework.assert_gradient(
        lambda *x: framework.loss(framework.Eigenpairs(*x), b, metric=metric, pairwise=True), a
    )
    assert_allclose(values, metric.pairwise(measures(*a), b), rtol=1e-10)


@pytest.mark.parametrize("name", ["paper", "partial", "unmatched"])
def test_weights_have_gradients_and_zero_weights_are_padding(framework, name, rng):
    metric, (a, b) = METRICS[name], (scaled_modes(rng, 5, rank, count=3) for rank in (4, 3))
    kept = np.arange(4) < np.array([[4], [2], [3]])
    weights, others = rng.uniform(1, 2, (3, 4)), rng.uniform(1, 2, (3, 3))
    padded = [np.where(kept, a[0], np.nan), *(vectors * kept[:, None] for vectors in a[1:])]

    def function(weights, others, *vectors):
        own = framework.tensor(padded[0]), *vectors, None, weights * framework.tensor(kept)
        target = framework.Eigenpairs(*map(framework.tensor, b), weights=others)
        return framework.loss(framework.Eigenpairs(*own), target, metric=metric)

    values = framework.assert_gradient(function, [weights, others, *padded[1:]])
    cut = ([x[..., mask] for x, mask in zip(part, kept, strict=True)] for part in (*a, weights))
    assert_allclose(values, list(map(metric, measures(*cut), measures(*b, others))), rtol=1e-12)


def test_padding_sets_no_scale_for_a_system_that_takes_millennia(framework):
    unit, basis = 1e11, np.eye(3)
    metric = ks.SGOT(normalization=ks.PhysicalTime(unit=unit), weighting=ks.SharpnessWeights())
    values = np.array([[0, -0.1 + 1j, -1], [0, -0.2 + 2j, -3]]) / unit
    a, b = (from_eigenpairs(row[1:], basis[:, 1:], basis[:, 1:], dt=unit) for row in values)
    *modes, weights = map(framework.tensor, (values[0], basis, basis, [0, 1, 1]))
    padded = framework.Eigenpairs(*modes, weights=weights)
    assert_allclose(framework.loss(padded, b, metric=metric), metric(a, b), rtol=1e-12)


def test_a_list_holds_systems_of_any_kind_and_rank(framework, rng):
    metric, ranks = ks.Wasserstein(Portable(), unmatched=1.5), (1, 3)
    modes, fixed = [scaled_modes(rng, 4, rank) for rank in ranks], simple_system(rng, 4, 2)
    matrix = rng.normal(size=(4, 4)) - 5 * np.eye(4)

    def function(matrix, *x):
        systems = [framework.Eigenpairs(*part, dt=0.1) for part in (x[:3], x[3:])]
        systems += [fixed, framework.TensorOperator.from_ode(matrix, dt=0.1)]
        return framework.loss(systems, systems, metric=metric, pairwise=True)

    values = framework.assert_gradient(function, [matrix, *modes[0], *modes[1]])
    systems = [*(from_eigenpairs(*m) for m in modes), fixed, ks.Operator.from_ode(matrix, dt=0.1)]
    assert_allclose(values, metric.pairwise(systems), atol=1e-12)


@pytest.mark.parametrize("name", ["paper", "one-sided", "function"])
def test_repeated_eigenvalues_form_one_atom_in_any_basis(framework, name, rng):
    metric, values = ALL_METRICS[name], np.array([[-1 + 2j, -3, -1 + 2j, -1 + 2j]] * 2)
    (_, *a), (_, *b) = (scaled_modes(rng, 9, 4, count=2) for _ in range(2))
    mixing = gaussian(rng, (3, 3), False)
    for own, other, change in zip(a, b, (mixing, np.linalg.inv(mixing).conj().T), strict=True):
        other[1] = own[1]  # the second pair is one system in two bases
        other[1][:, [0, 2, 3]] = own[1][:, [0, 2, 3]] @ change

    def function(shift, *vectors):
        own = framework.Eigenpairs(framework.tensor(values) + shift, *vectors)
        return framework.loss(
            own, framework.Eigenpairs(*map(framework.tensor, (values, *b))), metric=metric
        )

    assert framework.with_gradients(function)(0j, *a)[0][1] < 1e-13
    found = framework.assert_gradient(lambda *x: function(*x)[:1], [0.1 + 0.2j, *a])
    expected = map(metric, measures(values + 0.1 + 0.2j, *a), measures(values, *b))
    assert_allclose(found, next(expected), rtol=1e-11)


def test_identical_oscillators_are_at_zero_from_their_own_operator(framework, rng):
    turn = rng.normal(size=(4, 4))
    generator = turn @ np.kron(np.eye(2), [[-0.1, 2], [-2, -0.1]]) @ np.linalg.inv(turn)
    values, right = np.linalg.eig(generator)
    target = ks.Operator.from_generator(generator, dt=0.1)
    evaluate = framework.with_gradients(lambda *x: framework.loss(framework.Eigenpairs(*x), target))
    assert evaluate(values, right, np.linalg.inv(right).conj().T)[0] < 1e-12


def test_small_angles_keep_their_digits(framework):
    angles, target = 10.0 ** -np.arange(1, 13), ks.Operator.from_factors([0.5, 0], [1, 0], dt=1)
    right = np.stack([np.cos(angles), np.sin(angles)], axis=1)[..., None]
    rate, left = framework.tensor([-1.0]), framework.tensor([[1.0], [0]])
    values, (slopes,) = framework.with_gradients(
        lambda x: framework.loss(framework.Eigenpairs(rate, x, left), target, metric=ks.GOT())
    )(right)
    assert_allclose(values, 2**0.5 * np.sin(angles), rtol=1e-8)
    assert_allclose(slopes[:, 1, 0], 2**0.5 * np.cos(angles) ** 2, rtol=1e-8)


@pytest.mark.parametrize("gram", [[1.0, 4, 9], [[2, 1, 0], [1, 2, 0], [0, 0, 5]]])
def test_a_fixed_side_lends_its_inner_product(framework, gram, rng):
    space, modes = ks.CoordinateSpace(3, gram), scaled_modes(rng, 3, 2, count=1)
    target = ks.Operator.from_ode(rng.normal(size=(3, 3)), dt=0.1, space=space)
    value = framework.assert_gradient(
        lambda *x: framework.loss(target, framework.Eigenpairs(*x)), modes
    )
    assert_allclose(value, ks.SGOT()(target, *measures(*modes, space=space)))


def test_limits_drop_modes_and_eigenvalues_alone_need_no_shared_space(framework, rng):
    metric = ks.SOT(normalization=ks.PhysicalTime(max_decay_rate=5, max_frequency=1, unit=2))
    values, basis = np.array([-1, -9, -2 + 9j, -3 + 1j]), framework.tensor(np.eye(4))
    target = [ks.Operator.from_ode(np.diag(rates), dt=0.1) for rates in ([-2], [-1, -7])]
    found = framework.assert_gradient(
        lambda x: framework.loss(framework.Eigenpairs(x, basis, basis), target, metric=metric),
        [values - 0.5],
    )
    assert_allclose(found, [0.5 + abs(1.5 - 1j), 0.5 + abs(2.5 - 1j)])


def test_single_precision_comes_back_as_single_precision(framework, rng):
    modes, target = scaled_modes(rng, 4, 3), simple_system(rng, 4, 2, real=False)
    evaluate = framework.with_gradients(lambda *x: framework.loss(framework.Eigenpairs(*x), target))
    single, double = evaluate(*(x.astype(np.complex64) for x in modes)), evaluate(*modes)
    assert (single[0].dtype, double[0].dtype) == (np.float32, np.float64)
    for low, high in zip(single[1], double[1], strict=True):
        assert_allclose(low, high, atol=1e-5)


def test_eta_and_the_factors_of_a_cost_have_gradients(framework, rng):
    modes, target = scaled_modes(rng, 4, 3, count=2), simple_system(rng, 4, 2)

    def metric(eta, factor, weights):
        norm = ks.WeightedNorm([Special(), ks.Geodesic()], weights=weights, order=3)
        return ks.SGOT(eta=eta, q=2, grassmann=factor * ks.Chordal() + norm / factor, unmatched=9)

    def function(*factors):
        own = framework.Eigenpairs(*map(framework.tensor, modes), dt=0.1)
        return framework.loss(own, target, metric=metric(*factors))

    factors = 0.3, 2.0, [0.5, 1.5]
    expected = metric(*factors).pairwise(measures(*modes), [target]).ravel()
    assert_allclose(framework.assert_gradient(function, factors), expected, rtol=1e-12)
    learned = metric(*map(framework.tensor, factors))  # which also serves outside a loss
    assert_allclose(learned.pairwise(measures(*modes), [target]).ravel(), expected, rtol=1e-12)
    assert ks.distance_gradient(
        measures(*modes)[0], target, metric=learned
    ).distance == pytest.approx(expected[0])


@pytest.mark.parametrize("pairwise", [False, True])
def test_a_cost_on_fitted_values_is_learned_between_fixed_systems(framework, pairwise, rng):
    tones = [ks.datasets.Oscillators(hertz, channels=4) for hertz in ([1.0], [0.5, 2.0], [1.2])]
    fit = ks.ReducedRank(features=ks.Delay(0.2))
    a = [fit(system.sample(20, dt=0.05, noise=0.05), dt=0.05) for system in tones]
    b = [a[1], a[2], a[2].spectrum().with_weights([1, 3])]
    terms = ks.EigenvalueDistance(), ks.Geodesic(), ks.ModalAssurance(), ks.ValueDistribution()

    def metric(weights):
        return ks.Wasserstein(ks.WeightedNorm(terms, weights=weights), p=2, unmatched=4)

    weights = rng.uniform(0.5, 2, 4)
    values = framework.assert_gradient(
        lambda w: framework.loss(a, b, metric=metric(w), pairwise=pairwise), [weights]
    )
    expected = metric(weights).pairwise(a, b)
    assert_allclose(values, expected if pairwise else expected.diagonal(), atol=1e-12)


def test_bad_input_is_refused_by_name(framework, rng):
    values, right, left = map(framework.tensor, scaled_modes(rng, 4, 3, count=2))
    target, pairs, ones = (
        simple_system(rng, 4, 2),
        framework.Eigenpairs,
        framework.tensor(np.ones(3)),
    )
    good, basis = pairs(values, right, left), framework.tensor(np.eye(4))
    kernel = ks.ReducedRank(2, kernel=ks.GaussianKernel(1.0), debias=False)(
        rng.normal(size=(30, 4)), dt=1
    )
    for a, b, metric, message in [
        (
            pairs(values * np.nan, right, left),
            target,
            None,
            r"a\.eigenvalues \(system 0.* must be finite",
        ),
        (pairs(values, right, np.ones((4, 3))), target, None, r"a\.left must be of type Tensor"),
        (pairs(values[:, :2], right, left), target, None, r"vectors of shape \(\.\.\., dim, r\)"),
        (pairs(values, 0 * right, left), target, None, "column 0 of the vectors of a .* is zero"),
        (pairs(values, basis[:, :3], basis[:, 1:]), target, None, "left and right are orthogonal"),
        (good._replace(weights=-ones), target, None, r"a\.weights .* must not be negative"),
        (good._replace(weights=0 * ones), target, None, r"a\.weights .* are all zero"),
        (good._replace(dt=-ones[0]), target, None, r"a\.dt must be positive"),
        (good._replace(dt=ones[:, None]), target, None, r"a\.dt has shape"),
        (good, target, METRICS["per sample"], r"a\.dt is None"),
        (good, target, ALL_METRICS["scipy"], "needs a sampling step"),
        (pairs(-values, right, left, 0.1), target, ALL_METRICS["namespace"], "is not defined for"),
        (good, target, ks.Wasserstein(ks.Coupling()), "only a fit can measure"),
        (good._replace(weights=ones), target, ALL_METRICS["function"], "needs whole atoms"),
        (good, [target] * 3, None, "pairwise=True"),
        (good, simple_system(rng, 5, 2), None, "a has dimension 4"),
        (good, pairs(values, right[:, :3], left[:, :3]), None, "b has dimension 3"),
        (good, kernel, None, "Nyström"),
        ((values, right, left), target, None, "a must be Eigenpairs"),
        (good, [], None, "b must be Eigenpairs"),
        (target, target, None, "a or b must be Eigenpairs"),
    ]:
        with pytest.raises(ks.KoopspaceError, match=message):
            framework.loss(a, b, metric=metric or ks.SGOT())
    for build, message in [
        (lambda: ks.SGOT(eta=2 * ones[0]), "eta must be between 0 and 1"),
        (lambda: ones * ks.Chordal(), "factor must have no axes"),
        (lambda: ks.WeightedNorm([ks.Chordal()], weights=ones), "3 entries for 1 costs"),
    ]:
        with pytest.raises(ks.KoopspaceError, match=message):
            build()
