"""From recordings to operators, and how far to trust them."""

from koopspace.data import Trajectory
from koopspace.estimators._many import fit_many
from koopspace.estimators._model import FittedModel
from koopspace.estimators._noise_floor import NoiseFloor, noise_floor
from koopspace.estimators._regressors import Estimator, PrincipalComponents, ReducedRank, Regressor
from koopspace.estimators._scores import Spread, evaluate, spread
from koopspace.estimators._transitions import Transitions, steps_of

__all__ = [
    "Estimator",
    "FittedModel",
    "NoiseFloor",
    "PrincipalComponents",
    "ReducedRank",
    "Regressor",
    "Spread",
    "Trajectory",
    "Transitions",
    "evaluate",
    "fit_many",
    "noise_floor",
    "spread",
    "steps_of",
]
