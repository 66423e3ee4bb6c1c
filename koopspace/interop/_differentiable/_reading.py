"""The systems that a loss is given, as the `Spectra` that its metric transports."""

from functools import partial
from typing import TypeAlias

import numpy as np

from koopspace import _checks as check
from koopspace._arrays import is_tensor
from koopspace.errors import EmptySpectrumError, InvalidValueError, SpaceMismatchError
from koopspace.interop._differentiable._backend import (
    AnyArray,
    Backend,
    HostArray,
    Shape,
    batch_of,
    may_hold,
    member,
    times,
)
from koopspace.interop._differentiable._decomposition import decompose
from koopspace.interop._differentiable._eigenpairs import columns_of, merged
from koopspace.interop._differentiable._spectra import Spectra, of_any_atoms, of_simple_atoms
from koopspace.interop._differentiable._systems import Eigenpairs, TensorOperator
from koopspace.metrics import EigenvalueWeights, PerSample, PhysicalTime, TransportMetric
from koopspace.spaces import CoordinateSpace, Space

Moving: TypeAlias = Eigenpairs[AnyArray] | TensorOperator[AnyArray]


def is_traceable(metric: TransportMetric) -> bool:
    """Whether `read` knows the metric's weighting and normalisation."""
    is_known = isinstance(metric.weighting, EigenvalueWeights | None)
    return is_known and isinstance(metric.normalization, PhysicalTime | PerSample)


def read(
    backend: Backend, system: Moving, metric: TransportMetric, space: Space | None, name: str
) -> Spectra:
    """What `metric.measure` is to an operator. The vectors are taken to be in `space`, if given."""
    xp, normalization = backend.xp, metric.normalization
    dt = _checked_step(backend, system.dt, name)
    if isinstance(normalization, PhysicalTime):
        unit, limits = normalization.unit, None if normalization.is_lossless else normalization
    else:
        unit, limits = _required_step(dt, normalization, name), None
    if isinstance(system, Eigenpairs):
        values, right, left, weights = columns_of(backend, system, name)
        _require_batch(dt, tuple(values.shape[:-1]), name)
        columns = [values, *_in_coordinates(backend, right, left, space, name), weights]
        spectra = merged(backend, columns, backend.precision(system.eigenvalues), name)
        is_moving = system.weights is not None and backend.is_inexact(system.weights)
        values = times(spectra.eigenvalues, unit)
        spectra = spectra._replace(eigenvalues=values, has_moving_masses=is_moving)
    else:
        _require_batch(dt, tuple(system.core.shape[:-2]), name)
        scale = unit if system.is_generator else unit / _required_step(dt, "a matrix", name)
        spectra = _of_operator(backend, system, scale, space, name)
    if dt is not None:
        steps = xp.broadcast_to(backend.real(dt / unit), spectra.eigenvalues.shape)
        spectra = spectra._replace(steps=steps)
    if metric.weighting is None and limits is None:
        return spectra

    values = _with_neutral_padding(backend, spectra.eigenvalues / unit, spectra.masses)
    masses = xp.ones_like(values.real) if spectra.masses is None else spectra.masses
    if limits is not None:
        arguments, results = [(values, 1), (masses, 1)], [(float, (spectra.size,))]
        kept = partial(_within_limits, limits, name)
        masses = masses * backend.on_host(kept, spectra.batch, arguments, results)[0]
    if isinstance(weighting := metric.weighting, EigenvalueWeights):
        masses = weighting.weigh(masses, values, partial(_required_step, dt, weighting, name))
    is_moving = spectra.has_moving_masses or weighting is not None
    return spectra._replace(masses=masses, has_moving_masses=is_moving)


def _with_neutral_padding(backend: Backend, values: AnyArray, masses: AnyArray) -> AnyArray:
    """Padding repeats a true eigenvalue, since weights and limits take a scale from the largest."""
    if masses is None:
        return values
    is_live = masses > 0
    first = (values * (is_live & (is_live.cumsum(-1) == 1))).sum(-1)
    return backend.xp.where(is_live, values, first[..., None])


def _checked_step(backend: Backend, dt: AnyArray, name: str) -> AnyArray:
    """None, a number, or a tensor that broadcasts against the eigenvalues."""
    if not is_tensor(dt):
        return check.optional(check.positive)(dt, f"{name}.dt")
    if not may_hold(backend.xp.all((dt > 0) & backend.xp.isfinite(dt))):
        raise InvalidValueError(f"{name}.dt must be positive and finite, got {dt}")
    return backend.real(dt)[..., None]


def _required_step(dt: AnyArray, user: object, name: str) -> AnyArray:
    if dt is None:
        raise InvalidValueError(f"{user!r} needs a sampling step, but {name}.dt is None: give one")
    return dt


def _require_batch(dt: AnyArray, batch: Shape, name: str) -> None:
    if is_tensor(dt) and batch_of([batch, tuple(dt.shape[:-1])], f"{name} and its dt") != batch:
        raise InvalidValueError(
            f"{name}.dt has shape {tuple(dt.shape[:-1])} for a batch of shape {batch}: give one "
            "step, or one for each system"
        )


def _of_operator(
    backend: Backend,
    operator: TensorOperator[AnyArray],
    scale: AnyArray,
    space: Space | None,
    name: str,
) -> Spectra:
    values, right, left, same, jordan, masses = decompose(backend, operator, scale, name)
    if operator.factors is not None:
        # These left vectors have been through Tᴴ once, which keeps each atom's subspace.
        right, left = (
            backend.complex(f) @ v for f, v in zip(operator.factors, (right, left), strict=True)
        )
    right, left = _in_coordinates(backend, right, left, space, name)
    if masses is None:
        return of_simple_atoms(backend, values, right, left)
    right, left = (backend.xp.where(masses[..., None, :] > 0, side, 1) for side in (right, left))
    return of_any_atoms(backend, values, right, left, same, jordan)._replace(masses=masses)


def _in_coordinates(
    backend: Backend, right: AnyArray, left: AnyArray, space: Space | None, name: str
) -> tuple[AnyArray, AnyArray]:
    """Coefficients and functionals, in an orthonormal basis of `space`."""
    if space is None:
        return right, left
    if not isinstance(space, CoordinateSpace) or space.dim != right.shape[-2]:
        way_out = "give both the same features" if space.has_coordinates else "use Nyström features"
        raise SpaceMismatchError(
            f"{name} has dimension {right.shape[-2]}, and the other systems act on {space!r}: "
            f"{way_out}, or compare eigenvalues alone with SOT()"
        )
    if space.gram is None:
        return right, left
    basis = np.ones((space.dim, 1)) if space.gram.ndim == 1 else np.eye(space.dim)
    root, dual = (backend.complex(to(basis).array) for to in (space.vectors, space.functionals))
    return (root * right, dual * left) if space.gram.ndim == 1 else (root @ right, dual @ left)


def _within_limits(
    normalization: PhysicalTime, name: str, values: HostArray, masses: HostArray
) -> tuple[HostArray]:
    kept = normalization.keeps(values) & (masses > 0)
    if not (has_atom := kept.any(axis=1)).all():
        raise EmptySpectrumError(
            f"{normalization!r} leaves {member(name, has_atom.argmin(), len(kept))} no atom, so "
            "there is no distance: raise the limits"
        )
    return (kept,)
