"""From a user's eigenvalues and eigenvectors to atoms."""

from contextlib import suppress
from functools import partial

import numpy as np

from koopspace import _checks as check
from koopspace.errors import InvalidValueError
from koopspace.interop._differentiable._backend import (
    AnyArray,
    Backend,
    HostArray,
    batch_of,
    may_hold,
    member,
    require_finite,
    shape_of,
)
from koopspace.interop._differentiable._spectra import Spectra, of_any_atoms, of_simple_atoms
from koopspace.interop._differentiable._systems import Eigenpairs
from koopspace.spaces import CoordinateSpace, Vectors
from koopspace.spectra import doubtful_gap, eigenvalue_errors, equal_groups, orthogonal_pair


def columns_of(backend: Backend, given: Eigenpairs[AnyArray], name: str) -> list[AnyArray]:
    """The eigenvalues, both vectors and the weights, in the working types and with one batch."""
    fields = {"eigenvalues": 1, "right": 2, "left": 2}  # the axes that follow the batch's
    if given.weights is not None:
        fields["weights"] = 1
    shapes = [shape_of(getattr(given, field), f"{name}.{field}") for field in fields]
    cores = [shape[-axes:] for shape, axes in zip(shapes, fields.values(), strict=True)]
    vectors = cores[1]
    if len(vectors) != 2 or cores != [vectors[-axes:] for axes in fields.values()]:
        raise InvalidValueError(
            f"{name} must have eigenvalues and weights of shape (..., r) and vectors of shape "
            f"(..., dim, r), got {dict(zip(fields, shapes, strict=True))}"
        )
    leading = [shape[: -len(core)] for shape, core in zip(shapes, cores, strict=True)]
    batch, xp = batch_of(leading, f"the tensors of {name}"), backend.xp
    arrays = [*map(backend.complex, given[:3])]
    if given.weights is not None:
        arrays.append(backend.real(given.weights))
    values, right, left, *weights = (
        array if own == batch else xp.broadcast_to(array, batch + core)
        for array, own, core in zip(arrays, leading, cores, strict=True)
    )
    if not weights:
        return [values, right, left, None]
    is_padding = weights[0] == 0
    right, left = (xp.where(is_padding[..., None, :], 1, side) for side in (right, left))
    return [xp.where(is_padding, 1, values), right, left, weights[0]]


def merged(backend: Backend, columns: list[AnyArray], precision: float, name: str) -> Spectra:
    """The atoms of `columns_of`."""
    (values, right, left, weights), xp = columns, backend.xp
    spectra = of_simple_atoms(backend, values, right, left)
    units, size = [backend.constant(side) for side in (spectra.right, spectra.left)], spectra.size
    pairings = (units[0].conj() * units[1]).sum(-2)
    (in_doubt,) = backend.on_host(
        partial(_screen, precision=precision, name=name),
        spectra.batch,
        [(values, 1), (pairings, 1), (weights, 1)],
        [(bool, ())],
    )
    if may_hold(in_doubt):
        vectors = xp.concat(units, axis=-1)
        if vectors.shape[-2] > 2 * size:  # only their angles matter, so the host gets no more
            vectors = xp.linalg.qr(vectors)[1]
        same, shifts, is_repeated = backend.on_host(
            partial(_groups, precision=precision, eps=backend.eps),
            spectra.batch,
            [(values, 1), (vectors, 2), (weights, 1), (in_doubt, 0)],
            [(float, (size, size)), (complex, (size,)), (bool, ())],
        )
        # Each copy of an eigenvalue keeps its own derivative, so that a step can part them.
        if may_hold(is_repeated):
            spectra = of_any_atoms(backend, values + shifts, spectra.right, spectra.left, same)
    return spectra._replace(masses=weights)


def _require_weights(weights: HostArray, name: str) -> None:
    """Refuse a flattened batch of weights, unless each row can be normalised."""
    is_valid = ((weights >= 0) & np.isfinite(weights)).all(axis=1) & weights.any(axis=1)
    if not is_valid.all():
        index = is_valid.argmin()
        label = member(name, index, len(weights))
        check.masses(weights[index], label, size=weights.shape[1], of="modes")


def _screen(
    values: HostArray,
    pairings: HostArray,
    weights: HostArray | None,
    *,
    precision: float,
    name: str,
) -> tuple[HostArray]:
    """Check the columns, and say which systems may have a repeated eigenvalue."""
    require_finite(values, f"{name}.eigenvalues")
    if not (is_valid := np.abs(pairings) > check.EPS).all():
        index, column = np.argwhere(~is_valid)[0]
        if np.isfinite(pairings[index, column]):
            raise orthogonal_pair(complex(values[index, column]))
        raise InvalidValueError(
            f"column {column} of the vectors of {member(name, index, len(values))} is zero or not "
            "finite: remove that mode, or give it the weight zero"
        )
    if weights is not None:
        _require_weights(weights, f"{name}.weights")
        values = np.where(weights > 0, values, np.nan)
    reach = doubtful_gap(np.fmax.reduce(np.abs(values), axis=1), precision)
    is_close = np.abs(values[:, :, None] - values[:, None]) <= reach[:, None, None]
    return ((is_close.sum(axis=2) > 1).any(axis=1),)


def _groups(
    values: HostArray,
    vectors: HostArray,
    weights: HostArray | None,
    in_doubt: HostArray,
    *,
    precision: float,
    eps: float,
) -> tuple[HostArray, HostArray, HostArray]:
    """Which columns form one atom, how far each is from the atom's mean, and whether any do."""
    size, space = values.shape[1], CoordinateSpace(vectors.shape[1])
    same = np.tile(np.eye(size), (len(values), 1, 1))
    for index in np.flatnonzero(in_doubt):
        kept = np.arange(size) if weights is None else np.flatnonzero(weights[index])
        own = values[index, kept]
        right, left = vectors[index][:, kept], vectors[index][:, size + kept]
        # A Jordan block has too few eigenvectors to form an atom. Its columns stay apart, which
        # is the limit of the distances of the simple spectra around it.
        with suppress(InvalidValueError):
            errors = eigenvalue_errors(own, Vectors(space, right), Vectors(space, left), precision)
            labels = equal_groups(own, errors)
            for label in np.flatnonzero(np.bincount(labels) > 1):
                basis, columns = right[:, labels == label], kept[labels == label]
                if np.linalg.matrix_rank(basis, rtol=30 * eps**0.5) == len(columns):
                    same[index][np.ix_(columns, columns)] = 1
    sizes = same.sum(axis=2)
    shifts = (same * (values[:, None] - values[:, :, None])).sum(axis=2) / sizes
    return same, shifts, (sizes > 1).any(axis=1)
