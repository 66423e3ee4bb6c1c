"""How a check behaves: its report, its seed, its options and its errors."""

import pickle
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

import koopspace as ks
from koopspace import testing as kt
from tests.testing.estimator_faults import ESTIMATOR_FAULTS
from tests.testing.estimators import (
    dmd,
    instrumental_variables,
    least_squares,
    relative_ridge,
    shrunk,
    through_eigenvectors,
    total_least_squares,
    unnamed_hankel,
    with_errors,
    yule_walker,
)
from tests.testing.faults import FAULTS, SIMPLE, WEIGHTS

A = kt.KnownSystem([kt.Mode(-0.5 + 2j)], dim=3, dt=0.1, basis=1, condition=2)
TRIPLE = A, A.moved(turn=0.1), A.moved(turn=0.3, decay=0.1)


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)


def test_importing_the_kit_does_not_import_pytest():
    run = python("import sys, koopspace.testing; print('pytest' in sys.modules)")
    assert run.stdout == "False\n"


def test_without_hypothesis_the_error_names_the_extra():
    run = python("import sys; sys.modules['hypothesis'] = None; import koopspace.testing")
    assert "koopspace[testing]" in run.stderr


def test_a_report_tells_what_held_from_what_was_never_tried():
    report = kt.check_ground_cost(ks.Martin(), skip=["repeatable"], examples=5)
    assert report.passed["symmetric"] == 5
    assert report.skipped["triangle_inequality"] == "not claimed"
    assert report.skipped["repeatable"] == "listed in skip"
    assert sorted([*report.passed, *report.skipped]) == sorted(kt.COST_LAWS)
    assert str(report).count("skipped: not claimed") == 2
    assert pickle.loads(pickle.dumps(report)) == report


def test_a_law_that_does_not_apply_is_a_skip_in_pytest_and_never_a_pass(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import pytest, koopspace as ks, koopspace.testing as kt\n"
        "@pytest.mark.parametrize('law', kt.COST_LAWS)\n"
        "def test_cost(law):\n"
        "    kt.check_ground_cost(ks.Martin(), law=law, examples=2)\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert "11 passed, 2 skipped" in run.stdout


def seen_by_the_estimator(**options):
    seen = []

    def spy(x, *, dt):
        seen.append(x.sum())
        return dmd(x, dt=dt)

    kt.check_estimator(spy, law="returns_an_operator", systems=kt.linear_systems(), **options)
    return seen[5:]  # the first five fits show what kind of estimator it is


def test_a_check_is_seeded_and_follows_the_active_profile():
    assert seen_by_the_estimator(examples=9) == seen_by_the_estimator(examples=9)
    assert seen_by_the_estimator(examples=9) != seen_by_the_estimator(examples=9, rng=1)
    assert len(seen_by_the_estimator(examples=9, rng=np.random.default_rng(0))) == 9
    report = kt.check_estimator(dmd, law="returns_an_operator")
    assert report.passed["returns_an_operator"] == settings().max_examples


def test_a_crash_is_a_failure_that_keeps_its_cause():
    def two_channels_only(x, *, dt):
        return dmd(x @ np.eye(2), dt=dt)

    with pytest.raises(kt.LawViolationError, match=r"(?s)ValueError was raised.*dim=4") as failure:
        kt.check_estimator(two_channels_only)
    assert isinstance(failure.value.__cause__, ValueError)
    assert kt.check_estimator(
        two_channels_only, systems=kt.linear_systems(dim=2), examples=3
    ).passed


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_the_verdict_does_not_depend_on_the_unit_of_a_cost(scale):
    assert kt.check_ground_cost(scale * ks.Geodesic() ** 0.25, examples=10).passed
    with pytest.raises(kt.LawViolationError, match=r"^triangle_inequality"):
        kt.check_ground_cost(scale * FAULTS["slightly_convex_cost"].subject, systems=TRIPLE)


def test_tolerances_are_options_and_are_printed_with_a_failure():
    damped = ESTIMATOR_FAULTS["slight_false_damping"].subject
    assert kt.check_estimator(damped, eigenvalue_tolerance=0.02, examples=5).passed
    with pytest.raises(kt.LawViolationError, match=r"eigenvalue_tolerance=1e-05\)$"):
        kt.check_estimator(damped, eigenvalue_tolerance=1e-5)
    assert kt.check_ground_cost(
        FAULTS["epsilon_under_the_root"].subject, tolerance=1e-3, examples=5
    ).passed


def test_a_custom_metric_can_claim_rate_invariance():
    law = "invariant_to_sampling_rate"
    with pytest.raises(kt.NotApplicableError, match="not claimed"):
        kt.check_metric(ks.HilbertSchmidt(), law=law, systems=TRIPLE)
    with pytest.raises(kt.LawViolationError, match=r"rate_invariant=True\)$"):
        kt.check_metric(ks.HilbertSchmidt(), law=law, systems=TRIPLE, rate_invariant=True)


def test_an_estimator_in_unnamed_coordinates_is_judged_on_its_eigenvalues():
    report = kt.check_estimator(unnamed_hankel, examples=5)
    assert report.skipped["recovers_mode_shapes"] == "the space does not name its features"
    assert "up to 24 modes" in report.subject
    with pytest.raises(kt.LawViolationError, match=r"^recovers_eigenvalues"):
        kt.check_estimator(lambda x, dt: 0.999 * unnamed_hankel(x, dt=dt))


def test_a_stated_rank_limits_the_systems_and_the_report_says_so():
    law, capped = "recovers_eigenvalues", ESTIMATOR_FAULTS["rank_capped_at_four"].subject
    assert "up to 2 modes" in kt.check_estimator(ks.ReducedRank(2), law=law, examples=5).subject
    with pytest.raises(kt.LawViolationError, match="at most 4 modes on purpose, say so with rank="):
        kt.check_estimator(capped, law=law)
    assert "up to 4 modes" in kt.check_estimator(capped, law=law, rank=4).subject
    with pytest.raises(kt.LawViolationError, match=r"^recovers_eigenvalues"):
        kt.check_estimator(ks.ReducedRank(2), law=law, systems=kt.linear_systems(dim=4))


def test_the_default_draws_reach_every_kind_of_data():
    seen = []

    def spy(x, *, dt):
        seen.append((x, dt, np.linalg.eigvals(least_squares(x))))
        return dmd(x, dt=dt)

    kt.check_estimator(spy, law="returns_an_operator", examples=60)
    multipliers = np.concatenate([values[np.abs(values) > 0.01] for _, _, values in seen])
    angles, sizes = np.abs(np.angle(multipliers)) / np.pi, [np.abs(x).max() for x, _, _ in seen]
    assert angles[angles < 0.99].max() == pytest.approx(0.98, abs=2e-3)
    assert angles.max() == 1
    assert np.abs(multipliers).max() > 1.1
    assert (min(sizes) < 2e-9, max(sizes) > 1e8) == (True, True)
    assert {np.linalg.matrix_rank(x) for x, _, _ in seen} >= {1, 2, 3, 4, 8, 24}
    assert {x.dtype.kind for x, _, _ in seen} == {"f", "c"}
    assert {round(1 / dt, 2) for _, dt, _ in seen} >= {7.3, 29.97, 0.37, 44_100}


def test_a_refusal_is_listed_and_a_wrong_answer_fails():
    def refuses(x, *, dt):
        if np.iscomplexobj(x):
            raise NotImplementedError("real data only")
        return dmd(x, dt=dt)

    report = kt.check_estimator(refuses, examples=5)
    assert dict(report.refused) == {"NotImplementedError: real data only": 1}
    assert report.passed["recovers_eigenvalues"] == 4
    assert "real data only" in str(report)
    with pytest.raises(kt.NotApplicableError, match="refused by NotImplementedError"):
        kt.check_estimator(refuses, systems=kt.linear_systems(real=False), examples=3)
    with pytest.raises(kt.LawViolationError, match=r"(?s)^recovers_eigenvalues.*real=False"):
        kt.check_estimator(lambda x, dt: dmd(x.real + 1e-3 * x.imag, dt=dt))


def test_an_estimate_that_is_no_operator_is_not_a_refusal():
    def overflows(x, *, dt):
        return ks.Operator.from_matrix(least_squares(x) * (np.nan if dt > 1 else 1), dt=dt)

    with pytest.raises(kt.LawViolationError, match="InvalidValueError was raised"):
        kt.check_estimator(overflows, law="returns_an_operator")


def test_a_consistent_estimator_needs_no_tolerance_and_exactness_can_be_set():
    centred = ESTIMATOR_FAULTS["mean_removed_with_no_intercept"].subject
    with pytest.raises(kt.LawViolationError, match="pass exact=False"):
        kt.check_estimator(centred)
    assert "stationary" in kt.check_estimator(centred, exact=False, examples=10).subject
    with pytest.raises(kt.LawViolationError, match=r"(?s)^recovers_eigenvalues.*exact=True\)$"):
        kt.check_estimator(yule_walker, exact=True)
    with pytest.raises(kt.LawViolationError, match=r"^improves_with_more_data"):
        kt.check_estimator(lambda x, dt: 0.99 * yule_walker(x, dt=dt), exact=False)


def test_the_report_says_whether_an_error_vanishes_as_the_recording_grows():
    # The error of `shrunk` is 1 / (samples · dt).
    law, trend = "recovers_eigenvalues", "0.0026/s with 3840 samples, and by 0.00016/s with 61440"
    note = kt.check_estimator(shrunk, law=law, examples=2).notes[law]
    assert note.startswith("only in the limit")
    assert note.endswith(trend)
    assert law not in kt.check_estimator(dmd, law=law, examples=2).notes
    with pytest.raises(kt.LawViolationError, match=r"does not vanish.*by 0\.01/s with 61440"):
        kt.check_estimator(lambda x, dt: 0.999 * dmd(x, dt=dt))


def test_a_method_that_slight_noise_suits_passes_unless_sensor_noise_is_demanded():
    def local_search(x, *, dt):
        is_near = np.linalg.norm(x[1:] - x[:-1] @ least_squares(x)) < 0.15 * np.linalg.norm(x)
        return total_least_squares(x, dt=dt) if is_near else 0.9 * dmd(x, dt=dt)

    law = "improves_with_more_data"
    assert kt.check_estimator(local_search, law=law).notes[law] == "under slight sensor noise"
    with pytest.raises(kt.LawViolationError):
        kt.check_estimator(local_search, law=law, noise="sensor")


def test_a_gross_error_that_ill_conditioned_data_excuse_is_a_skip_and_never_a_pass():
    truth = kt.KnownSystem([kt.Mode(-0.25 + 8j), kt.Mode(-0.25 + 20j)], dim=4, dt=0.1, basis=1)
    faint = kt.KnownRecording(truth, samples=120, last_amplitude=3e-5)
    assert kt.check_estimator(dmd, law="recovers_eigenvalues", systems=faint).passed
    with pytest.raises(kt.NotApplicableError, match="too ill-conditioned"):
        kt.check_estimator(relative_ridge, law="recovers_eigenvalues", systems=faint)


def test_an_estimator_may_decline_a_jordan_block_that_eigenvectors_cannot_hold():
    block = kt.KnownSystem([kt.Mode(-0.5, blocks=(2,))], dim=2, dt=0.1, basis=1, condition=2)
    recording = kt.KnownRecording(block, samples=120)
    assert "recovers_mode_shapes" in kt.check_estimator(dmd, systems=recording).passed
    with pytest.raises(kt.NotApplicableError, match="too few eigenvectors"):
        kt.check_estimator(through_eigenvectors, law="returns_an_operator", systems=recording)


def test_either_noise_will_do_only_if_it_is_the_same_for_every_system():
    def fickle(x, *, dt):
        return (dmd if x.shape[1] == 2 else total_least_squares)(x, dt=dt)

    with pytest.raises(kt.LawViolationError, match=r"noise='process'\)$") as failure:
        kt.check_estimator(fickle)
    assert repeats(failure.value.report.failed["improves_with_more_data"], fickle)


def test_both_noises_are_demanded_alone_and_at_once():
    law = "improves_with_more_data"
    report = kt.check_estimator(instrumental_variables, law=law, noise="both")
    assert report.notes[law] == "under process noise, sensor noise and both at once"
    with pytest.raises(kt.LawViolationError, match=r"(?s)under sensor noise.*under both at once"):
        kt.check_estimator(dmd, law=law, noise="both")


def test_standard_errors_may_come_from_a_method_fit():
    class Fitted:
        __call__ = staticmethod(dmd)

        def fit(self, x, *, dt):
            atoms = with_errors(x, dt=dt, factor=0.5).spectrum().table
            errors = atoms.columns["standard_error"]
            return SimpleNamespace(eigenvalues=atoms.eigenvalues, standard_errors=errors)

    with pytest.raises(kt.LawViolationError, match="95% intervals for the decay rates cover"):
        kt.check_estimator(Fitted(), law="standard_errors_cover")


def repeats(message, estimator):
    """Whether the code in a failure fails with the same evidence."""
    evidence, code = message.split("To repeat it:\n")
    with pytest.raises(kt.LawViolationError) as again:
        exec(textwrap.dedent(code), {"estimator": estimator})
    return evidence.split("\n", 1)[1] in str(again.value)


def test_one_run_reports_every_failing_law():
    def three_faults(x, *, dt):
        x /= 2
        return ks.Operator.from_state_matrix(least_squares(x[:100]), dt=dt)

    with pytest.raises(kt.LawViolationError) as first:
        kt.check_estimator(three_faults, examples=3)
    assert list(first.value.report.failed) == ["leaves_its_input_alone"]
    with pytest.raises(kt.LawViolationError) as every:
        kt.check_estimator(three_faults, report_all=True, examples=3)
    report = pickle.loads(pickle.dumps(every.value)).report
    laws = ["leaves_its_input_alone", "recovers_mode_shapes", "improves_with_more_data"]
    assert list(report.failed) == laws
    assert report.passed["recovers_eigenvalues"] == 3
    assert sorted([*report.passed, *report.skipped, *laws]) == sorted(kt.ESTIMATOR_LAWS)
    for message in report.failed.values():
        assert message in str(every.value)
        assert repeats(message, three_faults)


def test_one_crash_is_reported_once():
    with pytest.raises(kt.LawViolationError) as failure:
        kt.check_estimator(lambda x, dt: dmd(x @ np.eye(2), dt=dt), report_all=True, examples=3)
    assert list(failure.value.report.failed) == ["returns_an_operator"]


def test_an_estimator_whose_memory_is_quadratic_gets_no_long_recording():
    def full_svd(x, *, dt):
        assert len(x) <= 2000
        np.empty((len(x), len(x)))
        return total_least_squares(x, dt=dt)

    assert kt.check_estimator(full_svd).notes["improves_with_more_data"] == "under sensor noise"


class Hyperbolic(ks.GroundCost):
    laws = ks.costs.PSEUDOMETRIC | ks.Law.SEPARATES_EIGENVALUES

    def evaluate(self, pairs):
        a, b = pairs.source.eigenvalue, pairs.target.eigenvalue
        with np.errstate(all="ignore"):
            return np.arcsinh(np.abs(a - b) / (2 * np.sqrt(a.real * b.real)))


class StableHyperbolic(Hyperbolic):
    def in_domain(self, atoms):
        return atoms.decay_rate > 0


def test_a_cost_is_judged_on_the_domain_that_it_declares():
    for check, wrap in (kt.check_ground_cost, lambda cost: cost), (kt.check_metric, ks.Wasserstein):
        with pytest.raises(kt.LawViolationError, match=r"^finite_and_non_negative"):
            check(wrap(Hyperbolic()))
        report = check(wrap(StableHyperbolic() + ks.Chordal()), examples=15)
        assert report.passed["triangle_inequality"] > 5
        assert not report.refused


def test_a_cost_that_needs_coordinates_is_excused_from_kernel_spaces():
    cost = ks.FunctionCost(lambda a, b: np.linalg.norm(a.projector.to_matrix()))
    (refusal,) = kt.check_ground_cost(cost, law="repeatable", examples=5).refused
    assert "KernelSpace" in refusal


def test_an_operator_that_holds_a_view_of_its_input_is_refused():
    def keeps_a_view(x, *, dt):
        vectors = ks.Vectors(ks.KernelSpace(ks.LinearKernel()), np.eye(3, 1), x[:3])
        return ks.Operator.from_factors(vectors, vectors, dt=dt)

    with pytest.raises(kt.LawViolationError, match="holds a view"):
        kt.check_estimator(keeps_a_view, law="leaves_its_input_alone")


def test_a_bare_operator_is_checked_on_what_it_has():
    mean = ks.barycenter(SIMPLE, WEIGHTS).operator
    report = kt.check_barycenter(mean, SIMPLE, weights=WEIGHTS, examples=5)
    assert report.skipped["reports_its_objective"] == "the result is a bare operator"
    assert (report.passed["no_input_is_better"], report.passed["stationary_in_shapes"]) == (1, 5)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_verdict_on_a_mean_does_not_depend_on_the_unit_of_the_metric(scale):
    systems = [ks.Operator.from_ode([[rate]], dt=0.1) for rate in (-1, -2, -3)]
    options = {"metric": ks.Wasserstein(scale * ks.SGOT().cost), "law": "no_input_is_better"}
    assert kt.check_barycenter(systems[1], systems, **options).passed
    with pytest.raises(kt.LawViolationError, match=r"systems\[1\] scores"):
        kt.check_barycenter(systems[0], systems, **options)


def test_a_mean_with_a_negative_multiplier_is_moved_among_real_operators():
    systems = [ks.Operator.from_matrix([[x, 0.2], [0, 0.9]], dt=1) for x in (-0.4, -0.6)]
    assert kt.check_barycenter(ks.barycenter(systems), systems, examples=10).passed
    with pytest.raises(kt.LawViolationError, match=r"^stationary_in_eigenvalues"):
        kt.check_barycenter(systems[0], systems, law="stationary_in_eigenvalues")


def test_the_first_move_finds_a_slope_that_random_ones_would_miss():
    first = kt.KnownSystem([kt.Mode(-0.25 + 1j * k) for k in range(1, 5)], dim=60, dt=0.1, basis=1)
    systems = [first.moved(turn=turn).operator for turn in (-1, -0.3, 0.4, 1)]
    biased = ks.barycenter(systems, [1, 1, 1, 1.02]).operator
    with pytest.raises(kt.LawViolationError, match="direction=0"):
        kt.check_barycenter(biased, systems, law="stationary_in_shapes")
    assert kt.check_barycenter(biased, systems, law="stationary_in_shapes", direction=1).passed


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: kt.check_ground_cost("chordal"), "cost must be of type GroundCost"),
        (lambda: kt.check_metric(ks.Chordal()), "metric must be of type Metric"),
        (lambda: kt.check_estimator(None), "estimator must be a function"),
        (lambda: kt.check_metric(ks.SGOT(), law="triangle"), "no law 'triangle': choose from"),
        (lambda: kt.check_metric(ks.SGOT(), skip="symmetric"), "skip must be a list"),
        (lambda: kt.check_metric(ks.SGOT(), examples=0), "examples must be at least 1"),
        (lambda: kt.check_metric(ks.SGOT(), tolerance=0), "tolerance must be positive"),
        (lambda: kt.check_metric(ks.SGOT(), rng="seed"), "rng.* must be an integer"),
        (lambda: kt.check_metric(ks.SGOT(), systems=kt.operators()), "three KnownSystem"),
        (lambda: kt.check_estimator(dmd, systems=kt.known_systems()), "of type KnownRecording"),
        (lambda: kt.check_estimator(dmd, noise="either"), "noise must be one of"),
        (lambda: kt.check_estimator(dmd, rank="full"), "rank.* must be an integer"),
        (lambda: kt.check_estimator(dmd, exact="no"), "exact must be"),
        (lambda: kt.check_estimator(dmd, report_all=1), "report_all must be"),
        (lambda: kt.check_barycenter(SIMPLE[0], []), "systems is empty"),
        (lambda: kt.check_barycenter(SIMPLE[0], SIMPLE, weights=[1]), "1 entries for 3 systems"),
        (lambda: kt.check_barycenter(A.operator, SIMPLE), "different spaces"),
        (lambda: kt.check_barycenter(A.matrix, SIMPLE), "result must be of type Operator"),
        (
            lambda: kt.check_barycenter(SIMPLE[0], SIMPLE, metric=ks.HilbertSchmidt()),
            "metric must be of type TransportMetric",
        ),
    ],
)
def test_a_bad_argument_is_an_error_and_not_a_verdict(run, message):
    with pytest.raises((ks.InvalidValueError, ks.InvalidTypeError), match=message):
        run()
