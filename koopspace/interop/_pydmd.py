"""Operators from PyDMD's models."""

from typing import Any

import numpy as np

from koopspace import _checks as check
from koopspace.errors import InvalidValueError
from koopspace.features import Delay
from koopspace.interop._models import class_name, from_modes, supported, unfitted
from koopspace.operators import Operator
from koopspace.spaces import Space
from koopspace.typing import Array

_DISCRETE = "DMD", "FbDMD", "CDMD", "RDMD", "SpDMD", "PiDMD", "SubspaceDMD", "DMDc"
_DELAYED = "HankelDMD", "HODMD"
_CONTINUOUS = "BOPDMD", "VarProDMD"
_STEPS = (
    "_ZeroMeanPrePostProcessing",
    "_HankelPrePostProcessing",
    "_SvdProjectionPrePostProcessing",
    "_RandomizedPrePostProcessing",
)


def from_pydmd(model: object, *, dt: float, space: Space | None = None) -> Operator:
    """The operator of a fitted PyDMD model, with any of PyDMD's own preprocessing around it.

    PyDMD keeps no left vectors. The state matrix is taken to be Φ Λ Φ⁺ for the active modes Φ, as
    in its `predict`: a state orthogonal to every mode has no future. That is exact when the data
    lie in the span of the modes.

    Parameters
    ----------
    model
        A `DMD`, `FbDMD`, `CDMD`, `RDMD`, `SpDMD`, `PiDMD`, `SubspaceDMD`, `DMDc` (without its
        input), `HankelDMD`, `HODMD`, `BOPDMD` or `VarProDMD`.
    dt
        The sampling step in seconds; PyDMD's own `original_time["dt"]` is not read. `BOPDMD` and
        `VarProDMD` must have been given times in seconds, and `dt` is then any step.
    space
        The default is the Euclidean space of the snapshots or, with d delays, the space of
        `Delay(d * dt)`.

    Returns
    -------
    Operator
        The same dynamics, acting on observables.

    Examples
    --------
    >>> from pydmd import DMD
    >>> from koopspace.interop import from_pydmd
    >>> series = ks.datasets.Oscillators([0.5]).sample(10, dt=0.1)
    >>> from_pydmd(DMD(svd_rank=2).fit(series.T), dt=0.1).spectrum().frequencies.round(3)
    array([ 0.5, -0.5])
    """
    dt = check.positive(dt, "dt")
    core, wrappers = _unwrapped(model)
    name = supported(
        core,
        "pydmd",
        _DISCRETE + _DELAYED + _CONTINUOUS,
        "the others hold no single linear map of the state",
    )
    if not core.fitted:
        raise unfitted(core)
    modes, delays = _in_channels(core.modes, wrappers)
    if delays > 1:
        space = space or Delay(delays * dt).space(modes.shape[1], dt=dt)
    return from_modes(
        core.eigs,
        modes.reshape(-1, modes.shape[2]) if modes.size else np.zeros((1, 0)),
        dt=dt * core._lag if name == "DMDc" else dt,
        space=space,
        continuous=name in _CONTINUOUS,
    )


def _unwrapped(model: Any) -> tuple[Any, list[Any]]:  # noqa: ANN401
    """The model that did the fit, and the preprocessing around it from the inside out."""
    wrappers: list[Any] = []
    while True:
        name = class_name(model, "pydmd")
        if name in _DELAYED:
            model = model._sub_dmd
        elif name == "PrePostProcessingDMD":
            wrappers.insert(0, model)
            model = model.pre_post_processed_dmd
        else:
            return model, wrappers


def _in_channels(modes: Array, wrappers: list[Any]) -> tuple[Array, int]:
    """Modes of shape (delays, channels, rank), oldest sample first, and the number of delays.

    A projection is undone, because its basis differs from one recording to the next.
    """
    modes = modes[None]
    for wrapper in wrappers:
        step, basis = wrapper._pre_post_processing, wrapper._pre_processing_output
        name = supported(
            step, "pydmd", _STEPS, "pass model.pre_post_processed_dmd, with its space="
        )
        if name == "_HankelPrePostProcessing" and step._d > 1:
            if len(modes) > 1:
                raise InvalidValueError("model embeds delays twice: fit it with one larger d")
            modes = modes.reshape(step._d, modes.shape[1] // step._d, modes.shape[2])
        elif name == "_SvdProjectionPrePostProcessing":
            # PyDMD projects with the transpose, which for complex data is not the adjoint.
            modes = basis @ np.linalg.solve(basis.T @ basis, modes)
        elif name == "_RandomizedPrePostProcessing":
            modes = basis.conj().T @ modes
    return modes, len(modes)
