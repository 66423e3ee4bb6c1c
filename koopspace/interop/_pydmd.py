"""Operators from PyDMD's models."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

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
# Unless it is told to write zeros, SpDMD leaves rounding in the amplitudes that it drops.
_DROPPED_BELOW = 1e-12

Step: TypeAlias = int | Array
"""Preprocessing: a number of delays, or the matrix that undoes a projection."""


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
    values, modes = _active_modes(core, name)
    modes, delays = _in_channels(modes, [*_own_steps(core, name), *map(_step, wrappers)])
    if name == "DMDc":
        dt *= core._lag  # private: no public attribute or result of PyDMD 2025.8 shows the lag
    if delays > 1:
        space = space or Delay(delays * dt).space(modes.shape[1], dt=dt)
    return from_modes(
        values,
        modes.reshape(-1, modes.shape[2]) if modes.size else np.zeros((1, 0)),
        dt=dt,
        space=space,
        continuous=name in _CONTINUOUS,
        may_be_exact=name != "PiDMD",
    )


def _unwrapped(model: Any) -> tuple[Any, list[Any]]:  # noqa: ANN401
    """The model that has the modes, and those that preprocess for it, from the inside out."""
    wrappers: list[Any] = []
    while class_name(model, "pydmd") == "PrePostProcessingDMD":
        wrappers.insert(0, model)
        model = model.pre_post_processed_dmd
    return model, wrappers


def _active_modes(model: Any, name: str) -> tuple[Array, Array]:  # noqa: ANN401
    """The eigenvalues and modes of the last fit, without those that are switched off."""
    # The first look at `modes` leaves a cache on the model, which VarProDMD keeps through a refit.
    model = copy.copy(model)
    values, modes = model.eigs, model.modes
    if name == "VarProDMD":
        mask, fitted = model.modes_activation_bitmask, model.operator
        if len(mask) != len(fitted.eigenvalues) or not np.array_equal(modes, fitted.modes[:, mask]):
            return fitted.eigenvalues, fitted.modes
    if name == "SpDMD":
        sizes = np.abs(model.amplitudes)
        is_kept = sizes > _DROPPED_BELOW * np.abs(model.snapshots).max()
        return values[is_kept], modes[:, is_kept]
    return values, modes


def _own_steps(model: Any, name: str) -> Iterator[Step]:  # noqa: ANN401
    """The delays inside a model, and the projection that `HODMD` makes before them."""
    if name in _DELAYED:
        snapshots, windows = model.snapshots, model.ho_snapshots
        delays = snapshots.shape[1] - windows.shape[1] + 1
        yield delays
        if name == "HODMD":
            # The first window and the newest sample of each later one are the projected recording.
            blocks = windows.reshape(delays, -1, windows.shape[1])
            projected = np.vstack([blocks[:-1, :, 0], blocks[-1].T])
            yield np.linalg.lstsq(projected, snapshots.T)[0].T


def _step(wrapper: Any) -> Step:  # noqa: ANN401
    """What a `PrePostProcessingDMD` does."""
    # Private: in PyDMD 2025.8 a wrapper's public names give only the model inside and its results,
    # and neither the step, whose classes and `d` are private too, nor the basis that it has learnt.
    step, basis = wrapper._pre_post_processing, wrapper._pre_processing_output
    name = supported(step, "pydmd", _STEPS, "pass model.pre_post_processed_dmd, with its space=")
    if name == "_SvdProjectionPrePostProcessing":
        # PyDMD projects with the transpose, which for complex data is not the adjoint.
        return np.linalg.solve(basis.T @ basis, basis.T).T
    if name == "_RandomizedPrePostProcessing":
        return np.asarray(basis.conj().T)
    return int(step._d) if name == "_HankelPrePostProcessing" else 1


def _in_channels(modes: Array, steps: Iterable[Step]) -> tuple[Array, int]:
    """Modes of shape (delays, channels, rank), oldest sample first, and the number of delays.

    A projection is undone, because its basis differs from one recording to the next.
    """
    modes = modes[None]
    for step in steps:
        if not isinstance(step, int):
            modes = step @ modes
        elif step > 1:
            if len(modes) > 1:
                raise InvalidValueError("model embeds delays twice: fit it with one larger d")
            modes = modes.reshape(step, modes.shape[1] // step, modes.shape[2])
    return modes, len(modes)
