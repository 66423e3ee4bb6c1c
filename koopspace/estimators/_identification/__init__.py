"""From a noisy signal to the modes that it supports, whatever space they are then placed in."""

from koopspace.estimators._identification._autoregression import autoregression
from koopspace.estimators._identification._components import components
from koopspace.estimators._identification._fourier import periodogram
from koopspace.estimators._identification._identify import (
    Identified,
    Search,
    concluded,
    identify,
    search_variates,
)
from koopspace.estimators._identification._influence import (
    Sums,
    block_sums,
    complex_errors,
    solve_pencil,
)
from koopspace.estimators._identification._modes import Mode, free_response, total_variance
from koopspace.estimators._identification._signal import Signal
from koopspace.estimators._identification._subspace import (
    MAX_ORDER,
    ROWS_AN_ENTRY,
    Layout,
    Variates,
    variates_of,
)
from koopspace.estimators._identification._whiteness import is_white, white_cell
from koopspace.estimators._identification._whitening import cholesky

__all__ = [
    "MAX_ORDER",
    "ROWS_AN_ENTRY",
    "Identified",
    "Layout",
    "Mode",
    "Search",
    "Signal",
    "Sums",
    "Variates",
    "autoregression",
    "block_sums",
    "cholesky",
    "complex_errors",
    "components",
    "concluded",
    "free_response",
    "identify",
    "is_white",
    "periodogram",
    "search_variates",
    "solve_pencil",
    "total_variance",
    "variates_of",
    "white_cell",
]
