"""Operators from the state-space models of python-control and `scipy.signal`."""

import math
from typing import Any

from koopspace import _checks as check
from koopspace.errors import InvalidValueError
from koopspace.interop._models import supported
from koopspace.operators import Operator
from koopspace.spaces import Space
from koopspace.typing import ArrayLike

_NO_STATE = "other forms fix no state coordinates, so choose them by converting with"


def from_control(model: object, *, dt: float | None = None, space: Space | None = None) -> Operator:
    """The operator of the free response of a python-control `StateSpace`: only its A is read.

    Parameters
    ----------
    model
        A continuous (`dt=0`) or discrete system. `dt=None` could mean either, and is refused.
    dt
        The step in seconds. It may be left out if the model is discrete and knows its own.
    space
        The default is the Euclidean space of the state.

    Returns
    -------
    Operator
        The same dynamics, acting on observables.

    Examples
    --------
    >>> import control
    >>> from koopspace.interop import from_control
    >>> from_control(control.ss([[-2]], [[1]], [[1]], 0), dt=0.1).spectrum().decay_rates
    array([2.])
    """
    supported(model, "control", ("StateSpace", "LinearICSystem"), f"{_NO_STATE} control.ss")
    system: Any = model
    if system.dt is None:
        raise InvalidValueError(
            "model has dt=None, so its A could be a derivative or a step: build it with dt=0 if it "
            "is continuous, and otherwise with its sampling step"
        )
    return _free_response(system.A, system.dt, dt, space)


def from_scipy(model: object, *, dt: float | None = None, space: Space | None = None) -> Operator:
    """The operator of the free response of a `scipy.signal.StateSpace`: only its A is read.

    Parameters
    ----------
    model
        A continuous or discrete system.
    dt
        The step in seconds. It may be left out if the model is discrete and knows its own.
    space
        The default is the Euclidean space of the state.

    Returns
    -------
    Operator
        The same dynamics, acting on observables.

    Examples
    --------
    >>> from scipy.signal import StateSpace
    >>> from koopspace.interop import from_scipy
    >>> from_scipy(StateSpace([[0.5]], [[1]], [[1]], [[0]], dt=0.1)).to_matrix()
    array([[0.5]])
    """
    names = "StateSpaceContinuous", "StateSpaceDiscrete"
    supported(model, "scipy", names, f"{_NO_STATE} its to_ss()")
    system: Any = model
    return _free_response(system.A, system.dt or 0, dt, space)


def _free_response(
    matrix: ArrayLike, own_step: float, dt: float | None, space: Space | None
) -> Operator:
    """`own_step` is 0 for a continuous system, and True for a discrete one with no known step."""
    dt = check.optional(check.positive)(dt, "dt")
    if own_step is not True and own_step != 0:
        if dt is not None and not math.isclose(dt, own_step, rel_tol=1e-12):
            raise InvalidValueError(
                f"dt is {dt:g}, but model's own step is {own_step:g}: leave dt out, and call "
                "resample on the result for another step"
            )
        dt = own_step
    if dt is None:
        kind = "has no known sampling step" if own_step else "is continuous"
        raise InvalidValueError(f"model {kind}: pass dt=, the operator's step in seconds")
    build = Operator.from_state_matrix if own_step else Operator.from_ode
    return build(matrix, dt=dt, space=space)
