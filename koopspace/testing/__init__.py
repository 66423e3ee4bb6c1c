"""Hypothesis strategies with known answers, and checks for estimators, costs, metrics and means."""

from koopspace._extras import needs_extra
from koopspace.testing._systems import KnownSystem, Mode

with needs_extra("testing"):
    from koopspace.testing._barycenters import BARYCENTER_LAWS, BarycenterLaw, check_barycenter
    from koopspace.testing._costs import COST_LAWS, CostLaw, check_ground_cost, cost_expressions
    from koopspace.testing._estimators import ESTIMATOR_LAWS, EstimatorLaw, check_estimator
    from koopspace.testing._metrics import METRIC_LAWS, MetricLaw, check_metric
    from koopspace.testing._noise import Noise
    from koopspace.testing._object_strategies import atoms, operators, spectral_measures
    from koopspace.testing._recordings import KnownRecording, linear_systems
    from koopspace.testing._report import LawViolationError, NotApplicableError, Report
    from koopspace.testing._strategies import (
        Structure,
        Triple,
        basis_changes,
        known_systems,
        sampling_rates,
        triples,
    )

__all__ = [
    "BARYCENTER_LAWS",
    "COST_LAWS",
    "ESTIMATOR_LAWS",
    "METRIC_LAWS",
    "BarycenterLaw",
    "CostLaw",
    "EstimatorLaw",
    "KnownRecording",
    "KnownSystem",
    "LawViolationError",
    "MetricLaw",
    "Mode",
    "Noise",
    "NotApplicableError",
    "Report",
    "Structure",
    "Triple",
    "atoms",
    "basis_changes",
    "check_barycenter",
    "check_estimator",
    "check_ground_cost",
    "check_metric",
    "cost_expressions",
    "known_systems",
    "linear_systems",
    "operators",
    "sampling_rates",
    "spectral_measures",
    "triples",
]
