"""Our estimators pass the checks that we offer for other people's."""

import pytest

import koopspace as ks
from koopspace import testing as kt
from tests.testing.budget import share

VARIANTS = {
    "rank 1": ks.ReducedRank(1),
    "rank above the truth": ks.ReducedRank(8),
    "principal components": ks.PrincipalComponents(4),
    "lag": ks.ReducedRank(4, lag=0.2),
    "not centred": ks.ReducedRank(4, center=False),
    "polynomials": ks.ReducedRank(5, features=ks.Polynomial(2)),
    "linear kernel": ks.ReducedRank(4, kernel=ks.LinearKernel()),
    "Gaussian kernel": ks.ReducedRank(4, kernel=ks.GaussianKernel(1.0)),
}
DELAYS = [ks.Delay(0.5), ks.Delay(1.0, max_frequency=3)]
# These take hundreds of long fits, so the variants are spared them unless the run is a slow one.
STUDIES = ["improves_with_more_data", "standard_errors_cover"]


def test_the_default_obeys_every_law_under_both_kinds_of_noise():
    report = kt.check_estimator(
        ks.ReducedRank(), noise="both", report_all=True, examples=share(1, least=50)
    )
    print(report)
    assert not report.skipped
    assert not report.refused


@pytest.mark.parametrize("delay", DELAYS, ids=repr)
def test_so_it_does_with_delays(delay):
    estimator = ks.ReducedRank(features=delay)
    report = kt.check_estimator(
        estimator, noise="both", report_all=True, examples=share(100, least=12)
    )
    assert not report.skipped
    assert not report.refused


def test_reduced_rank_is_exact_without_noise():
    tolerances = {"eigenvalue_tolerance": 1e-8, "shape_tolerance": 1e-8}
    systems = kt.linear_systems(real=None, stable=False)
    for law in "recovers_eigenvalues", "recovers_mode_shapes":
        kt.check_estimator(ks.ReducedRank(4), law=law, systems=systems, **tolerances)


@pytest.mark.parametrize(
    "skip", [STUDIES, pytest.param([], marks=pytest.mark.slow)], ids=["quick", "all"]
)
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_obeys_every_law(variant, skip):
    report = kt.check_estimator(VARIANTS[variant], skip=skip, examples=share(100, least=8))
    assert {"recovers_eigenvalues", "recovers_mode_shapes"} <= set(report.passed)


def test_without_debiasing_the_ridge_reads_as_damping():
    with pytest.raises(kt.LawViolationError, match=r"^recovers_eigenvalues"):
        kt.check_estimator(ks.ReducedRank(4, center=False, debias=False))
    plain = ks.ReducedRank(4, center=False, debias=False, ridge=1e-9)
    report = kt.check_estimator(plain, examples=10)
    assert report.notes["improves_with_more_data"] == "under process noise"


def test_without_debiasing_overlapping_windows_hide_the_damping():
    plain = ks.ReducedRank(2, features=ks.Delay(1.0), debias=False, ridge=1e-9)
    with pytest.raises(kt.LawViolationError, match=r"^improves_with_more_data"):
        kt.check_estimator(plain, noise="process")
