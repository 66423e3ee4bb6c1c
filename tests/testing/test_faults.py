"""The kit catches every seeded fault and clears every built-in object, whatever the seed."""

import textwrap
from unittest.mock import Mock

import pytest
from hypothesis import find

import koopspace as ks
from koopspace import testing as kt
from tests.testing import faults
from tests.testing.estimator_faults import ESTIMATOR_FAULTS
from tests.testing.estimators import RIGHT
from tests.testing.faults import DEFECTIVE, SIMPLE, WEIGHTS

FAULTS = faults.FAULTS | ESTIMATOR_FAULTS
DEFAULT_EXAMPLES = 100
SEEDS = range(20)

BUILT_IN = {
    kt.check_ground_cost: [
        ks.EigenvalueDistance(),
        ks.ProjectorDistance(),
        ks.Chordal(),
        ks.Geodesic(),
        ks.Procrustes(),
        ks.Martin(),
    ],
    kt.check_metric: [
        ks.SGOT(),
        ks.SOT(),
        ks.GOT(),
        ks.HilbertSchmidt(),
        ks.OperatorNorm(),
        ks.MartinDistance(),
    ],
    kt.check_estimator: [ks.ReducedRank(), ks.PrincipalComponents(4), *RIGHT],
}


def test_every_law_has_a_fault_that_breaks_it():
    laws = {
        kt.check_ground_cost: kt.COST_LAWS,
        kt.check_metric: kt.METRIC_LAWS,
        kt.check_estimator: kt.ESTIMATOR_LAWS,
        kt.check_barycenter: kt.BARYCENTER_LAWS,
    }
    broken = {(fault.check, fault.law) for fault in FAULTS.values()}
    assert broken == {(check, law) for check in laws for law in laws[check]}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_breaks_its_law_and_the_printed_code_repeats_it(name):
    fault = FAULTS[name]
    with pytest.raises(AssertionError, match=f"^{fault.law} fails for ") as failure:
        fault.run(law=fault.law, examples=DEFAULT_EXAMPLES)
    _, code = str(failure.value).split("To repeat it:\n")
    assert len(code) < 1000
    with pytest.raises(AssertionError, match=f"^{fault.law} fails for "):
        exec(textwrap.dedent(code), fault.names())


@pytest.mark.parametrize("estimator", RIGHT)
def test_a_textbook_estimator_passes_and_the_report_names_its_noise(estimator):
    report = kt.check_estimator(estimator, examples=50)  # every fixed hard case
    assert report.notes["improves_with_more_data"] == RIGHT[estimator]


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught_on_every_seed(name, monkeypatch):
    monkeypatch.setattr("koopspace.testing._runner._SHRINK_ATTEMPTS", 0)  # only the find matters
    monkeypatch.setattr("koopspace.testing._runner.find", draws := Mock(wraps=find))
    for seed in SEEDS:
        with pytest.raises(kt.LawViolationError):
            FAULTS[name].run(examples=DEFAULT_EXAMPLES, rng=seed)
        if not draws.called:  # a fixed case caught it, and those are the same for every seed
            break


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "subject"),
    [
        pytest.param(check, subject, id=getattr(subject, "__name__", type(subject).__name__))
        for check, subjects in BUILT_IN.items()
        for subject in subjects
    ],
)
def test_a_right_object_passes_as_many_draws_as_all_the_seeds_make(check, subject):
    fixed = 46 if check is kt.check_estimator else 5  # which one search need not repeat
    assert check(subject, examples=fixed + len(SEEDS) * (DEFAULT_EXAMPLES - fixed)).passed


@pytest.mark.slow
@pytest.mark.parametrize("problem", [SIMPLE, DEFECTIVE], ids=["simple", "defective"])
def test_the_built_in_barycenter_passes_on_every_seed(problem):
    result = ks.barycenter(problem, WEIGHTS)
    for seed in SEEDS:
        assert kt.check_barycenter(result, problem, examples=DEFAULT_EXAMPLES, rng=seed).passed
