"""What the adapters share: telling foreign models apart, and operators from modes alone."""

from collections.abc import Collection
from typing import Final

import numpy as np
import scipy.linalg

from koopspace import _checks as check
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.operators import Operator
from koopspace.spaces import CoordinateSpace, Space
from koopspace.spectra import conjugate_positions, unit_vectors
from koopspace.typing import Array

MAX_CONDITION: Final = 1e12
"""Past this condition number of its modes, fewer than four digits of an operator are left."""

_ZERO_BELOW = 1e-10
# A fit magnifies the rounding in its data, and would otherwise split some Jordan blocks.
_FIT_PRECISION = 1e-13


def class_name(model: object, library: str) -> str | None:
    """The name of the nearest class of `model` that `library` defines, found without importing it.

    `isinstance` would not do: a library's own subclasses change what the attributes mean.
    """
    owned = (c for c in type(model).__mro__ if c.__module__.partition(".")[0] == library)
    return next((kind.__name__ for kind in owned), None)


def supported(model: object, library: str, names: Collection[str], way_out: str) -> str:
    """The `class_name` of `model`, which must be one of `names`."""
    name = class_name(model, library)
    if name is None or name not in names:
        given = model.__name__ + " itself" if isinstance(model, type) else type(model).__name__
        raise InvalidTypeError(
            f"model must be an instance of one of {library}'s {', '.join(names)}; got {given}: "
            f"{way_out}"
        )
    return name


def unfitted(model: object) -> InvalidValueError:
    """The error for a model that holds no result."""
    return InvalidValueError(f"model is an unfitted {type(model).__name__}: call its fit() first")


def from_modes(
    values: Array,
    modes: Array,
    *,
    dt: float,
    space: Space | None,
    continuous: bool = False,
    may_be_exact: bool = True,
) -> Operator:
    """The operator of the state matrix Φ diag(values) Φ⁺, where the modes Φ are columns.

    The matrix is rebuilt on an orthonormal basis of the modes and decomposed afresh, because an
    eigensolver returns a Jordan block as nearly parallel modes with scattered eigenvalues.
    `may_be_exact` is false for modes that are known not to be images under the matrix.
    """
    precision = max(check.precision(values, modes), _FIT_PRECISION)
    values = check.array(values, "the eigenvalues of model")
    modes = check.array(modes, "the modes of model")
    if not len(values):
        raise InvalidValueError("model has no active mode: fit it with a rank of at least 1")
    if may_be_exact and not continuous:
        _require_known_null_modes(values, modes)
    columns = unit_vectors(CoordinateSpace(len(modes)).vectors(modes), "the modes of model")
    basis = columns.real_span() or columns.qr()[0]
    coordinates = basis.inner(columns)
    condition = np.linalg.cond(coordinates) if len(basis) == len(columns) else np.inf
    if not condition <= MAX_CONDITION:
        raise InvalidValueError(
            f"the {len(values)} modes of model are dependent (condition number {condition:.3g}), "
            "so they define no operator: fit it with a lower rank, or with more delays"
        )
    core = scipy.linalg.solve(coordinates.T, (coordinates * values).T).T
    noise = check.ROUNDING * condition * np.abs(core).max()
    is_closed = (conjugate_positions(values.astype(complex)) >= 0).all()
    if basis.is_real and is_closed and np.abs(core.imag).max() <= noise:
        core = core.real
    observables = basis.array.conj()
    return Operator.from_biorthogonal(
        observables,
        core.T,
        observables,
        dt=dt,
        is_generator=continuous,
        precision=precision,
        space=space,
    )


def _require_known_null_modes(multipliers: Array, modes: Array) -> None:
    """Projected modes have length 1. An exact mode is an image under A, so at ν = 0 it is noise."""
    null = modes[:, np.abs(multipliers) <= _ZERO_BELOW * np.abs(multipliers).max()]
    if (np.abs(np.linalg.norm(null, axis=0) - 1) > 1e-6).any():
        raise InvalidValueError(
            "model has a zero multiplier, whose exact mode is only rounding and would corrupt the "
            'others: fit it with projected modes (exact=False, or mode="standard")'
        )
