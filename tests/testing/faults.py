"""Realistic mistakes in costs, metrics and means, each with the law that it breaks."""

import attrs
import numpy as np

import koopspace as ks
from koopspace import testing as kt
from koopspace.costs import ALL_LAWS, NO_LAWS, PSEUDOMETRIC


@attrs.frozen
class Fault:
    check: object
    subject: object
    law: str
    options: dict = attrs.Factory(dict)

    def run(self, **options):
        return self.check(self.subject, **self.options, **options)

    def names(self):
        """What the code in a failure calls the subject."""
        return dict.fromkeys(["cost", "metric", "estimator"], self.subject)


@attrs.frozen
class SolverFault:
    solver: object
    systems: list
    law: str
    check = staticmethod(kt.check_barycenter)

    def run(self, **options):
        return self.check(self.solver(self.systems), self.systems, weights=WEIGHTS, **options)

    def names(self):
        return {"result": self.solver(self.systems), "systems": self.systems}


FAULTS = {}


def cost_fault(law, claims=PSEUDOMETRIC, **declared):
    def register(formula):
        members = {"evaluate": staticmethod(formula), "laws": claims} | declared
        cost = attrs.frozen(type(formula.__name__, (ks.GroundCost,), members))()
        FAULTS[formula.__name__] = Fault(kt.check_ground_cost, cost, law)

    return register


def metric_fault(law, *, is_metric=False, **overrides):
    def register(formula):
        claims = {"is_metric": is_metric, "is_pseudometric": True}
        members = {"__call__": staticmethod(formula)} | claims | overrides
        metric = attrs.frozen(type(formula.__name__, (ks.Metric,), members))()
        FAULTS[formula.__name__] = Fault(kt.check_metric, metric, law)

    return register


def eigenvalue_gap(pairs):
    return np.abs(pairs.source.eigenvalue - pairs.target.eigenvalue)


@cost_fault("triangle_inequality")
def squared_cost(pairs):
    return pairs.sine**2


@cost_fault("triangle_inequality")
def slightly_convex_cost(pairs):
    return pairs.angle**1.02


@cost_fault("triangle_inequality")
def martin_claims_the_triangle(pairs):
    return ks.Martin().evaluate(pairs)


@cost_fault("triangle_inequality")
def product_of_two_distances(pairs):
    return eigenvalue_gap(pairs) * (1 + pairs.sine)


@cost_fault("symmetric")
def relative_to_the_source(pairs):
    return eigenvalue_gap(pairs) / np.abs(pairs.source.eigenvalue)


@cost_fault("symmetric")
def weighted_by_source_multiplicity(pairs):
    return pairs.source.multiplicity * pairs.sine


@cost_fault("zero_on_diagonal")
def epsilon_under_the_root(pairs):
    return np.sqrt(pairs.sine**2 + 1e-8)


@cost_fault("finite_and_non_negative", NO_LAWS)
def forgotten_absolute_value(pairs):
    return pairs.source.decay_rate - pairs.target.decay_rate


@cost_fault("finite_and_non_negative", NO_LAWS)
def period_of_a_real_mode(pairs):
    with np.errstate(all="ignore"):
        return np.abs(1 / pairs.source.frequency - 1 / pairs.target.frequency)


@cost_fault("same_alone_and_in_a_batch")
def normalised_by_the_batch(pairs):
    return eigenvalue_gap(pairs) / (1 + eigenvalue_gap(pairs).max())


@cost_fault("repeatable", NO_LAWS)
def ties_broken_at_random(pairs):
    return pairs.sine + 1e-6 * np.random.default_rng().random(pairs.shape)


@cost_fault("separates_nilpotents", ALL_LAWS)
def dropped_nilpotent_part(pairs):
    one_sided = 2 - pairs.right_cosine**2 - pairs.left_cosine**2
    return eigenvalue_gap(pairs) + np.sqrt(np.where(one_sided < 1e-14, 0, one_sided))


@cost_fault("separates_eigenvalues", ks.Law.SEPARATES_EIGENVALUES)
def unsigned_frequencies(pairs):
    source, target = pairs.source, pairs.target
    frequencies = np.abs(source.frequency) - np.abs(target.frequency)
    return np.hypot(frequencies, source.decay_rate - target.decay_rate)


@cost_fault("separates_projectors", ks.Law.SEPARATES_PROJECTORS)
def right_vectors_only(pairs):
    return 1 - pairs.right_cosine


@cost_fault("reads_only_what_it_declares", reads=ks.Reads.EIGENVALUES)
def undeclared_angle(pairs):
    return eigenvalue_gap(pairs) + pairs.sine


@cost_fault("has_its_symmetries", NO_LAWS, symmetries=ks.Symmetry.SHIFT)
def relative_gap_claims_to_ignore_shifts(pairs):
    return eigenvalue_gap(pairs) / (1 + np.abs(pairs.source.eigenvalue))


@cost_fault(
    "slopes_match_differences",
    symmetries=~ks.Symmetry(0),
    slopes=staticmethod(lambda pairs: {ks.costs.Gap.ANGLE: 1.0}),
)
def slope_in_the_sine_for_that_in_the_angle(pairs):
    return pairs.sine


@cost_fault("finite_and_non_negative", NO_LAWS)
def lifetime_of_an_undamped_mode(pairs):
    with np.errstate(all="ignore"):
        return np.abs(1 / pairs.source.decay_rate - 1 / pairs.target.decay_rate)


@cost_fault("finite_and_non_negative", NO_LAWS)
def root_of_a_growth_rate(pairs):
    with np.errstate(all="ignore"):
        return np.abs(np.sqrt(pairs.source.decay_rate) - np.sqrt(pairs.target.decay_rate))


@cost_fault("finite_and_non_negative", NO_LAWS)
def direction_of_a_zero_eigenvalue(pairs):
    a, b = pairs.source.eigenvalue, pairs.target.eigenvalue
    with np.errstate(all="ignore"):
        return np.abs(a / np.abs(a) - b / np.abs(b))


@cost_fault("finite_and_non_negative", NO_LAWS)
def root_of_a_negative_multiplier(pairs):
    a, b = pairs.source.multiplier.real, pairs.target.multiplier.real
    with np.errstate(all="ignore"):
        return np.abs(np.sqrt(a + 0.5) - np.sqrt(b + 0.5))


@cost_fault("triangle_inequality")
def squared_gap_in_coupling(pairs):
    return (pairs.source.coupling - pairs.target.coupling) ** 2


@cost_fault("symmetric")
def in_errors_of_the_source(pairs):
    return eigenvalue_gap(pairs) / np.abs(pairs.source.standard_error)


@cost_fault("symmetric")
def weighted_by_source_amplitude(pairs):
    return pairs.source.amplitude * pairs.sine


@cost_fault("zero_on_diagonal")
def assurance_without_a_conjugate(pairs):
    overlap = np.sum(pairs.source.sensor_shape * pairs.target.sensor_shape, axis=-1)
    return np.abs(1 - np.abs(overlap))


@cost_fault("zero_on_diagonal")
def quantiles_in_reverse(pairs):
    gaps = pairs.source.value_quantiles - pairs.target.value_quantiles[..., ::-1]
    return np.linalg.norm(gaps, axis=-1)


def _ignores_the_kernel(a, b):
    return abs(np.linalg.norm(a.right.array.conj().T @ b.right.array) ** 2 - a.multiplicity)


def _without_conjugate(a, b):
    overlap = np.linalg.norm(a.right.coefficients.T @ b.right.coefficients) ** 2
    return abs(1 - overlap / np.sqrt(a.multiplicity * b.multiplicity))


def _vector_difference(a, b):
    return np.linalg.norm(a.right.coefficients[:, 0] - b.right.coefficients[:, 0])


FAULTS["missing_conjugate"] = Fault(
    kt.check_ground_cost,
    ks.FunctionCost(_without_conjugate, claims=ks.Law.ZERO_ON_DIAGONAL),
    "zero_on_diagonal",
)
FAULTS["ignores_the_kernel"] = Fault(
    kt.check_ground_cost,
    ks.FunctionCost(_ignores_the_kernel, claims=ks.Law.ZERO_ON_DIAGONAL),
    "zero_on_diagonal",
)
FAULTS["depends_on_the_phase"] = Fault(
    kt.check_ground_cost, ks.FunctionCost(_vector_difference), "invariant_to_eigenvector_scaling"
)

sgot = ks.SGOT()


@metric_fault("triangle_inequality")
def forgotten_root(a, b):
    return ks.SGOT(p=2)(a, b) ** 2


@metric_fault("symmetric")
def nearest_atoms_one_way(a, b):
    return a.spectrum().weights @ sgot.cost.matrix(a.spectrum(), b.spectrum()).min(axis=1)


@metric_fault("zero_on_diagonal")
def independent_coupling(a, b):
    source, target = a.spectrum(), b.spectrum()
    return source.weights @ sgot.cost.matrix(source, target) @ target.weights


@metric_fault("separates_systems", is_metric=True)
def eigenvalues_only(a, b):
    return ks.SOT()(a, b)


@metric_fault("finite_and_non_negative")
def logarithm_of_the_distance(a, b):
    return np.log(sgot(a, b) + 1e-12)


@metric_fault("repeatable")
def unseeded_trace_estimate(a, b):
    return ks.HilbertSchmidt()(a, b) * np.random.default_rng().uniform(0.999, 1)


@metric_fault("invariant_to_permutation")
def first_atoms_only(a, b):
    return abs(a.spectrum().eigenvalues[0] - b.spectrum().eigenvalues[0])


@metric_fault("invariant_to_eigenvector_scaling")
def sums_the_eigenvectors(a, b):
    return abs(a.spectrum().right.array.sum() - b.spectrum().right.array.sum())


@metric_fault("invariant_to_basis")
def ignores_the_inner_product(a, b):
    return np.linalg.norm(a.to_matrix() - b.to_matrix())


@metric_fault("invariant_to_rotation")
def largest_entry(a, b):
    return np.abs(a.to_matrix() - b.to_matrix()).max()


@metric_fault(
    "pairwise_matches_single_calls",
    pairwise=lambda self, *args, **options: sgot.pairwise(*args, **options).astype(np.float16),
)
def half_precision_matrix(a, b):
    return sgot(a, b)


@attrs.frozen
class MultipliersInPhysicalTime(ks.Normalization):
    is_identity = True

    def __call__(self, measure):
        return ks.PerSample()(measure)


FAULTS["depends_on_the_sampling_rate"] = Fault(
    kt.check_metric,
    ks.SGOT(normalization=MultipliersInPhysicalTime()),
    "invariant_to_sampling_rate",
)


@attrs.frozen
class PerSampleInName(ks.TransportMetric):
    cost = sgot.cost

    def __call__(self, a, b):
        return sgot(a, b)

    def pairwise(self, *args, **options):
        return sgot.pairwise(*args, **options)


FAULTS["ignores_its_normalization"] = Fault(
    kt.check_metric, PerSampleInName(normalization=ks.PerSample()), "invariant_to_time_unit"
)


WEIGHTS = [0.2, 0.5, 0.3]


def _family(*modes):
    first = kt.KnownSystem(modes, dim=6, dt=0.1, basis=1, condition=3)
    steps = [{}, {"turn": 0.5, "decay": 0.2, "coupling": 1}, {"turn": -0.2, "frequency": 0.3}]
    return [first.moved(**step).operator for step in steps]


SIMPLE = _family(kt.Mode(-0.25 + 1j), kt.Mode(-0.5 + 4j))
DEFECTIVE = _family(kt.Mode(-0.25 + 2j), kt.Mode(-1, blocks=(2,)))


def solver_fault(law, systems=SIMPLE):
    def register(solver):
        FAULTS[solver.__name__] = SolverFault(solver, systems, law)

    return register


def _edited_mean(systems, edit):
    atoms = ks.barycenter(systems, WEIGHTS).operator.spectrum().atoms
    return ks.Operator.from_spectrum(ks.SpectralMeasure.from_atoms(map(edit, atoms)), dt=0.1)


@solver_fault("stationary_in_eigenvalues")
def averages_the_matrices(systems):
    mean = sum(w * system.to_matrix() for w, system in zip(WEIGHTS, systems, strict=True))
    return ks.Operator.from_matrix(mean, dt=0.1).truncate(4)


@solver_fault("stationary_in_eigenvalues")
def ignores_the_weights(systems):
    return ks.barycenter(systems).operator


@solver_fault("stationary_in_shapes")
def keeps_the_shapes_of_one_input(systems):
    atoms = iter(systems[1].spectrum().atoms)
    return _edited_mean(systems, lambda mean: attrs.evolve(next(atoms), eigenvalue=mean.eigenvalue))


@solver_fault("stationary_in_shapes")
def stops_early(systems):
    return ks.barycenter(systems, WEIGHTS, tol=0.1).operator


@solver_fault("stationary_in_jordan_parts", DEFECTIVE)
def shrinks_the_jordan_part(systems):
    return _edited_mean(
        systems, lambda atom: attrs.evolve(atom, nilpotent_core=0.9 * atom.nilpotent_core)
    )


@solver_fault("stays_real")
def leaves_the_real_operators(systems):
    return _edited_mean(
        systems, lambda atom: attrs.evolve(atom, eigenvalue=atom.eigenvalue + 0.01j)
    )


@solver_fault("no_input_is_better")
def returns_the_last_input(systems):
    return systems[-1]


@solver_fault("reports_its_objective")
def reports_the_root(systems):
    result = ks.barycenter(systems, WEIGHTS)
    return attrs.evolve(result, objective=result.objective**0.5)


@solver_fault("reports_optimal_plans")
def reports_stale_plans(systems):
    result = ks.barycenter(systems, WEIGHTS)
    return attrs.evolve(result, plans=tuple(plan[::-1] for plan in result.plans))
