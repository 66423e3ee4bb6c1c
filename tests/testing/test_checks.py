"""How a check behaves: its report, its seed, its options and its errors."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import settings

import koopspace as ks
from koopspace import testing as kt
from tests.testing.faults import FAULTS, SIMPLE, WEIGHTS, dmd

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
    assert "12 passed, 2 skipped" in run.stdout


def seen_by_the_estimator(**options):
    seen = []

    def spy(x, *, dt):
        seen.append(x.sum())
        return dmd(x, dt=dt)

    kt.check_estimator(spy, law="returns_an_operator", systems=kt.linear_systems(), **options)
    return seen


def test_a_check_is_seeded_and_follows_the_active_profile():
    assert seen_by_the_estimator(examples=9) == seen_by_the_estimator(examples=9)
    assert seen_by_the_estimator(examples=9) != seen_by_the_estimator(examples=9, rng=1)
    assert len(seen_by_the_estimator(examples=9, rng=np.random.default_rng(0))) == 9
    assert len(seen_by_the_estimator()) == settings().max_examples


def test_a_crash_is_a_failure_that_keeps_its_cause():
    def two_channels_only(x, *, dt):
        return dmd(x @ np.eye(2), dt=dt)

    with pytest.raises(kt.LawViolationError, match=r"(?s)ValueError was raised.*dim=3") as failure:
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
    damped = FAULTS["slight_false_damping"].subject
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
    def hankel(x, *, dt):
        return ks.ReducedRank(4)(np.hstack([x[:-2], x[1:-1], x[2:]]), dt=dt)

    report = kt.check_estimator(hankel, examples=5)
    assert dict(report.skipped) == {"recovers_mode_shapes": "the space does not name its features"}
    assert "one undamped oscillation" in report.subject


def test_a_fixed_rank_limits_the_systems_and_the_report_says_so():
    assert "up to 2 modes" in kt.check_estimator(ks.ReducedRank(2), examples=5).subject
    with pytest.raises(kt.LawViolationError, match=r"^recovers_eigenvalues"):
        kt.check_estimator(ks.ReducedRank(2), systems=kt.linear_systems(dim=4))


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
