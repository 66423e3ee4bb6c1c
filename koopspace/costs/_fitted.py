"""Costs on what a fit knows about its atoms. None of them needs the two spaces to agree."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal, cast, final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked
from koopspace.costs._base import GroundCost
from koopspace.costs._declarations import Reads
from koopspace.costs._laws import PSEUDOMETRIC, Law
from koopspace.data import Names, channel_order
from koopspace.errors import InvalidValueError, SpaceMismatchError
from koopspace.spectra import CANCELLATION, AtomArray, AtomPairs, Atoms
from koopspace.typing import Array, FloatArray, IntArray


class _ColumnCost(GroundCost):
    """A distance between two further values, which tells no eigenvalue or projector apart."""

    __slots__ = ()

    _needs_checking: ClassVar[bool] = False

    @property
    def laws(self) -> Law:
        """A pseudometric."""
        return PSEUDOMETRIC

    @property
    def reads(self) -> Reads:
        """Further columns."""
        return Reads.COLUMNS


@final
@frozen
class Coupling(_ColumnCost):
    """The absolute difference between two atoms' `coupling`, in radians.

    It tells modes that feed each other from independent ones with the same eigenvalues.

    Examples
    --------
    >>> a = ks.Operator.from_ode([[-1]], dt=0.1)
    >>> ks.Wasserstein(ks.Coupling())(a.with_columns(coupling=[0]), a.with_columns(coupling=[1]))
    1.0
    """

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The cost."""
        return np.abs(pairs.source.coupling - pairs.target.coupling)


@final
@frozen
class Shear(_ColumnCost):
    """The absolute difference between two atoms' `shear`, in radians.

    It tells a hardening spring, which speeds up as it swells, from a linear one.

    Examples
    --------
    >>> a = ks.Operator.from_ode([[-1 + 2j]], dt=0.1)
    >>> ks.Wasserstein(ks.Shear())(a.with_columns(shear=[0]), a.with_columns(shear=[0.5]))
    0.5
    """

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The cost."""
        return np.abs(pairs.source.shear - pairs.target.shear)


@final
@frozen
class ValueDistribution(_ColumnCost):
    """The root-mean-square difference between two atoms' `value_quantiles`.

    It tells a limit cycle, whose eigenfunction keeps its modulus, from a noise-driven resonance.

    Examples
    --------
    >>> cycle = ks.datasets.Oscillators([1.0], decay_rates=0).sample(200, dt=0.05, noise=0.01)
    >>> driven = ks.datasets.Oscillators([1.0], decay_rates=1, diffusion=1).sample(200, dt=0.05)
    >>> a, b = ks.fit_many(ks.ReducedRank(2, features=ks.Delay(1)), [cycle, driven], dt=0.05)
    >>> round(ks.Wasserstein(ks.ValueDistribution())(a, b), 1)
    0.5
    """

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The cost."""
        source, target = pairs.source.value_quantiles, pairs.target.value_quantiles
        size = source.shape[-1]
        # In a tile one side runs along the last axis alone, so the pairs are a table of distances.
        for down, across in (source, target), (target, source):
            if (
                min(down.ndim, across.ndim) > 2
                and down.shape[-2] == 1
                and across.size == across.shape[-2] * size
            ):
                from scipy.spatial.distance import cdist

                table = cdist(down.reshape(-1, size), across.reshape(-1, size))
                return np.asarray(table.reshape(pairs.shape) / size**0.5, float)
        return np.asarray(np.sqrt(np.mean((source - target) ** 2, axis=-1)))


def _check_channels(value: object, name: str) -> tuple[object, ...] | str | None:
    if value is None or (isinstance(value, str) and value == "shared"):
        return value
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    members: tuple[object, ...] = tuple(cast("Iterable[object]", value)) if is_list else ()
    if not all(isinstance(member, str) for member in members):
        members = tuple(check.count(m, f"each position in {name}", minimum=0) for m in members)
    if not members or len(set(members)) < len(members):
        raise InvalidValueError(
            f'{name} must be None, "shared", or a list of distinct names or positions; got '
            f"{check.describe(value)}"
        )
    return members


@final
@frozen(kw_only=True)
class ModalAssurance(_ColumnCost):
    """The angle between two sensor shapes, in radians: its squared cosine is their MAC.

    Unlike the angle between projectors, it does not depend on the features or the frequency. A
    shape that is zero on the chosen channels is at a right angle to all but another such.

    Parameters
    ----------
    channels
        None compares all channels, which both systems must have. A list of names or positions
        compares those. "shared" compares the names that the two systems of a pair have in common,
        and so loses the triangle inequality.

    Examples
    --------
    >>> a = ks.Operator.from_ode([[-1]], dt=0.1)
    >>> x, y = (a.with_columns(sensor_shape=[shape]) for shape in ([1, 0, 0], [1, 1, 0]))
    >>> round(float(np.cos(ks.Wasserstein(ks.ModalAssurance())(x, y)) ** 2), 6)
    0.5
    >>> ks.Wasserstein(ks.ModalAssurance(channels=[0, 2]))(x, y)
    0.0
    """

    channels: Sequence[str] | Sequence[int] | Literal["shared"] | None = field(
        default=None, validator=checked(_check_channels)
    )

    @property
    def laws(self) -> Law:
        """A pseudometric, if all pairs are compared on the same channels."""
        return PSEUDOMETRIC & ~Law.TRIANGLE if self.channels == "shared" else PSEUDOMETRIC

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The angle."""
        labels = self._labels([*pairs.source.tables, *pairs.target.tables])
        (a, in_a), (b, in_b) = (self._on(side, labels) for side in (pairs.source, pairs.target))
        if self.channels == "shared" and not np.vecdot(in_a, in_b).all():
            raise SpaceMismatchError(
                f"{self!r} met two systems with no channel name in common: leave one of them out"
            )
        sizes = np.sqrt(np.vecdot(np.abs(a) ** 2, in_b)), np.sqrt(np.vecdot(in_a, np.abs(b) ** 2))
        product = sizes[0] * sizes[1]
        cosines = np.abs(np.vecdot(a, b)) / np.where(product > 0, product, np.inf)
        angles: FloatArray = np.arccos(np.minimum(cosines, 1))
        # Use the residual here: arccos cannot resolve angles below about 1e-8.
        if (near := cosines > 1 - CANCELLATION).any():
            full = (*near.shape, len(labels))
            a, in_a, b, in_b = (np.broadcast_to(x, full)[near] for x in (a, in_a, b, in_b))
            angles[near] = _small_angles(a * in_b, b * in_a)
        angles[sizes[0] + sizes[1] == 0] = 0
        return angles

    def _labels(self, tables: Sequence[Atoms]) -> Sequence[str] | Sequence[int]:
        """The channels that any pair is compared on."""
        if self.channels is not None and not isinstance(self.channels, str):
            return self.channels
        named = dict.fromkeys(table.space.names for table in tables)
        if self.channels == "shared":
            if None in named:
                raise InvalidValueError(
                    f"{self!r} needs named channels: fit data frames, or Recording(channels=)"
                )
            return list(dict.fromkeys(name for names in named for name in names or ()))
        counts = {table.columns["sensor_shape"].shape[-1] for table in tables}
        kinds = [names for names in named if names is not None]
        if len(counts) > 1 or len(set(map(frozenset, kinds))) > 1:
            found = f"{sorted(counts)} channels" if len(counts) > 1 else f"the channels {kinds}"
            raise SpaceMismatchError(
                f'{self!r} met systems with {found}: pass channels="shared", or a list'
            )
        return kinds[0] if kinds else range(counts.pop())

    def _on(self, side: AtomArray, labels: Sequence[object]) -> tuple[Array, FloatArray]:
        """The shapes of one side on `labels`, and a mask of those that each atom's system has."""
        owns = [table.columns["sensor_shape"].reshape(len(table), -1) for table in side.tables]
        layouts = [(t.space.names, own.shape[1]) for t, own in zip(side.tables, owns, strict=True)]
        places = {layout: self._places(*layout, labels) for layout in dict.fromkeys(layouts)}
        if len(places) == 1:  # as is usual, so that all the tables are read at once
            (positions,) = places.values()
            shapes = side.arranged(owns)[..., positions]
            masks = np.broadcast_to(positions >= 0, shapes.shape)
        else:
            each = [(own, places[layout]) for own, layout in zip(owns, layouts, strict=True)]
            shapes = side.arranged([own[:, at] for own, at in each])
            masks = side.arranged([np.tile(at >= 0, (len(own), 1)) for own, at in each])
        return shapes * masks, masks.astype(float)

    def _places(self, names: Names, count: int, labels: Sequence[object]) -> IntArray:
        """Where each of `labels` is among `count` channels with these `names`, or else −1."""
        by_name = isinstance(labels[0], str) and (names or self.channels)
        if isinstance(labels[0], str) and not by_name:  # they may be shuffled column numbers
            order = channel_order(None, tuple(map(str, labels)), "the two systems")
            return np.arange(count) if order is None else order
        keys = (names or ()) if by_name else range(count)
        places: dict[object, int] = {key: index for index, key in enumerate(keys)}
        positions = np.array([places.get(label, -1) for label in labels])
        if self.channels != "shared" and positions.min() < 0:
            raise InvalidValueError(
                f"{self!r} met a system without the channel {labels[int(positions.argmin())]!r}: "
                f"it has {count}, named {names}; list only those that all have"
            )
        return positions


def _small_angles(a: Array, b: Array) -> FloatArray:
    """The angle between each row of `a` and of `b`. Equal rows give exactly zero."""
    along = np.vecdot(a, b) / np.vecdot(a, a)
    sines = np.linalg.norm(b - along[:, None] * a, axis=1) / np.linalg.norm(b, axis=1)
    return np.asarray(np.where((a == b).all(axis=1), 0, np.arcsin(sines)))
