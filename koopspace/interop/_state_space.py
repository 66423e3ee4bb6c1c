"""Operators from the state-space models of python-control and `scipy.signal`."""

from typing import Any, Literal

from koopspace import _checks as check
from koopspace.data import is_same_step
from koopspace.errors import InvalidValueError
from koopspace.features import Delay
from koopspace.interop._models import supported
from koopspace.interop._outputs import on_outputs
from koopspace.operators import Operator
from koopspace.spaces import Space

_CONVERT = "convert any other form with"


def from_control(
    model: object,
    *,
    dt: float | None = None,
    on: Literal["outputs", "states"] = "outputs",
    features: Delay | None = None,
    space: Space | None = None,
) -> Operator:
    """The operator of the free response of a python-control `StateSpace`. B and D are not read.

    Parameters
    ----------
    model
        A continuous (`dt=0`) or discrete system. `dt=None` could mean either, and is refused.
    dt
        The step in seconds. It may be left out if the model is discrete and knows its own.
    on
        On the "outputs", the result does not depend on the basis of the state, and modes that no
        output sees are left out. On the "states" only A is read.
    features
        The window of outputs that the operator acts on. Give one to compare models of different
        orders, or a model with a fit. The default is the fewest samples that tell the state.
    space
        That of the states, or of outputs that need no window. The default is Euclidean.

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
    supported(model, "control", ("StateSpace", "LinearICSystem"), f"{_CONVERT} control.ss")
    system: Any = model
    if system.dt is None:
        raise InvalidValueError(
            "model has dt=None, so its A could be a derivative or a step: build it with dt=0 if it "
            "is continuous, and otherwise with its sampling step"
        )
    return _free_response(system, system.dt, dt, on, features, space)


def from_scipy(
    model: object,
    *,
    dt: float | None = None,
    on: Literal["outputs", "states"] = "outputs",
    features: Delay | None = None,
    space: Space | None = None,
) -> Operator:
    """The operator of the free response of a `scipy.signal.StateSpace`. B and D are not read.

    Parameters
    ----------
    model
        A continuous or discrete system, as its class says.
    dt, on, features, space
        As in `from_control`.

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
    is_discrete = supported(model, "scipy", names, f"{_CONVERT} its to_ss()") == names[1]
    system: Any = model
    # SciPy's discrete class also comes with dt=None or 0, which give no step.
    return _free_response(system, is_discrete and (system.dt or True), dt, on, features, space)


def _free_response(
    system: Any,  # noqa: ANN401
    own_step: float,
    dt: float | None,
    on: str,
    features: Delay | None,
    space: Space | None,
) -> Operator:
    """`own_step` is 0 for a continuous system, and True for a discrete one with no known step."""
    dt = check.optional(check.positive)(dt, "dt")
    if own_step is not True and own_step != 0:
        if dt is not None and not is_same_step(dt, own_step):
            raise InvalidValueError(
                f"dt is {dt:g}, but model's own step is {own_step:g}: leave dt out, and call "
                "resample on the result for another step"
            )
        dt = own_step
    if dt is None:
        kind = "has no known sampling step" if own_step else "is continuous"
        raise InvalidValueError(f"model {kind}: pass dt=, the operator's step in seconds")
    check.optional(check.instance(Delay, "Delay(1.0)"))(features, "features")
    if on == "outputs":
        return on_outputs(
            system.A, system.C, dt=dt, is_continuous=not own_step, features=features, space=space
        )
    if on != "states" or features is not None:
        raise InvalidValueError(
            f'on must be "outputs", or "states" with no features; got {check.describe(on)} and '
            f"features={features!r}"
        )
    build = Operator.from_state_matrix if own_step else Operator.from_ode
    return build(system.A, dt=dt, space=space)
