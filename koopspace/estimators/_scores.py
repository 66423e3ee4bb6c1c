"""The second moments of rows that come in chunks."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from koopspace.errors import InvalidValueError
from koopspace.typing import Array


class Spread(NamedTuple):
    """The means of xᴴx and xᴴy over rows, taken about `x_origin` and `y_origin`."""

    xx: Array
    xy: Array
    x_origin: Array
    y_origin: Array


def spread(chunks: Iterable[tuple[Array, Array]], *, center: bool) -> Spread:
    """The second moments of rows (x, y) that come in chunks: about their means if `center`."""
    total, seen, size = None, 0, 0.0
    for x, y in chunks:
        x_mean, y_mean = center * x.mean(axis=0), center * y.mean(axis=0)
        moved = x - x_mean
        adjoint = moved.conj().T / len(x)
        seen, size = seen + len(x), max(size, np.abs(moved).max())
        with np.errstate(over="ignore", invalid="ignore"):
            part = Spread(adjoint @ moved, adjoint @ (y - y_mean), x_mean, y_mean)
            total = part if total is None else _pooled(total, part, len(x) / seen)
    assert total is not None
    if size and not 1e-120 < size < 1e120:
        raise InvalidValueError(
            f"trajectory varies by {size:.1g}, which cannot be squared: rescale it"
        )
    return total


def _pooled(old: Spread, new: Spread, share: float) -> Spread:
    """The law of total covariance, where `new` holds `share` of the rows."""
    x_gap, y_gap = new.x_origin - old.x_origin, new.y_origin - old.y_origin
    between = (1 - share) * x_gap.conj()[:, None]
    return Spread(
        old.xx + share * (new.xx - old.xx + between * x_gap),
        old.xy + share * (new.xy - old.xy + between * y_gap),
        old.x_origin + share * x_gap,
        old.y_origin + share * y_gap,
    )
