"""From recordings to operators, and how far to trust them."""

from koopspace.data import Trajectory
from koopspace.estimators._estimate import Estimate
from koopspace.estimators._forced import ForcedSystem
from koopspace.estimators._linear import ConstantError
from koopspace.estimators._low_rank import PrincipalComponents, ReducedRank
from koopspace.estimators._many import fit_many
from koopspace.estimators._modal_table import HEADINGS, modal_columns
from koopspace.estimators._model import AffineMap, FittedModel
from koopspace.estimators._moments import Moments
from koopspace.estimators._noise_floor import NoiseFloor, halves, noise_floor
from koopspace.estimators._notices import blaming, held_back, report
from koopspace.estimators._regressor import Estimator, Regressor
from koopspace.estimators._sliding import sliding_fits
from koopspace.estimators._stabilization import Stabilization, stabilization
from koopspace.estimators._states import States, predicted_states
from koopspace.estimators._stuck import unstuck
from koopspace.estimators._transitions import Transitions, steps_of

__all__ = [
    "HEADINGS",
    "AffineMap",
    "ConstantError",
    "Estimate",
    "Estimator",
    "FittedModel",
    "ForcedSystem",
    "Moments",
    "NoiseFloor",
    "PrincipalComponents",
    "ReducedRank",
    "Regressor",
    "Stabilization",
    "States",
    "Trajectory",
    "Transitions",
    "blaming",
    "fit_many",
    "halves",
    "held_back",
    "modal_columns",
    "noise_floor",
    "predicted_states",
    "report",
    "sliding_fits",
    "stabilization",
    "steps_of",
    "unstuck",
]
