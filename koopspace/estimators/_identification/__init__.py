"""From a noisy signal to the modes that it supports, whatever space they are then placed in."""

from koopspace.estimators._identification._components import components
from koopspace.estimators._identification._identify import (
    Identified,
    Search,
    identify,
    search_variates,
)
from koopspace.estimators._identification._influence import block_sums, complex_errors, solve_pencil
from koopspace.estimators._identification._modes import Mode, free_response
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._subspace import MAX_ORDER
from koopspace.estimators._identification._whiteness import is_white, periodogram

__all__ = [
    "MAX_ORDER",
    "Identified",
    "Mode",
    "Search",
    "Signal",
    "block_sums",
    "complex_errors",
    "components",
    "free_response",
    "identify",
    "is_white",
    "periodogram",
    "search_variates",
    "solve_pencil",
]
