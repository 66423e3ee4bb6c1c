"""A ground cost on tensors: each term by the most exact means that its formula allows."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Final, NamedTuple, cast, final

import numpy as np

from koopspace._arrays import power
from koopspace.costs import (
    NEEDS_TABLES,
    READ_WITH,
    Combination,
    Gap,
    GeometricCost,
    GroundCost,
    Reads,
    geometry_of_gaps,
    tensor_in,
)
from koopspace.errors import InvalidValueError
from koopspace.interop._differentiable._backend import AnyArray, Backend, HostArray
from koopspace.interop._differentiable._geometry import pairs_of
from koopspace.interop._differentiable._spectra import Spectra
from koopspace.spectra import AtomArray, AtomPairs, LazyGeometry, Quantity

# The real numbers that describe a pair. The first six rows are laid out as `Gap`, but hold the
# source's eigenvalue in place of the difference.
_TARGET_REAL, _TARGET_IMAG, _SOURCE_STEP, _TARGET_STEP, _SOURCE_SIZE, _TARGET_SIZE = range(6, 12)
_ROWS: Final = 12

# Central differences over this share of a number lose as much to rounding as to curvature.
_DIFFERENCE = 1e-6


@final
class Needs(NamedTuple):
    """What one term of a cost reads, and whether it takes its functions from `pairs.xp`."""

    reads: Reads
    uses_namespace: bool = False

    @property
    def whole_atoms(self) -> bool:
        """Whether it reads more of an atom than a `Spectra` has."""
        return Reads.ATOMS in self.reads


def terms_of(cost: GroundCost) -> Iterator[GroundCost]:
    """The costs in an expression that are not expressions themselves."""
    if isinstance(cost, Combination):
        for operand in cost.operands:
            yield from terms_of(operand)
    else:
        yield cost


def tensors_in(cost: GroundCost) -> list[AnyArray]:
    """The factors in an expression that are tensors."""
    if not isinstance(cost, Combination):
        return []
    own = [tensor for tensor in map(tensor_in, cost.factors) if tensor is not None]
    return own + [tensor for operand in cost.operands for tensor in tensors_in(operand)]


def combined(cost: GroundCost, of_term: Callable[[GroundCost], AnyArray]) -> AnyArray:
    """An expression, from the values of its terms."""
    if isinstance(cost, Combination):
        return cost.combine([combined(operand, of_term) for operand in cost.operands])
    return of_term(cost)


@final
class _WatchedPairs:
    """A stand-in for one pair of atoms with no tables, which notes what is read from it."""

    def __init__(self, step: HostArray | None) -> None:
        self.reads, self.uses_namespace = Reads.EIGENVALUES, False
        source, target = (
            AtomArray(np.full(1, value), np.ones(1, np.intp), step=step)
            for value in (-1 + 1j, -2 + 3j)
        )
        self._pairs = AtomPairs(source, target, LazyGeometry(self._quantity, has_nilpotents=True))

    def _quantity(self, name: Quantity) -> HostArray:
        self.reads |= READ_WITH[name]
        return np.full(1, 0.5**0.5)

    def __getattr__(self, name: str) -> object:
        self.uses_namespace |= name == "xp"
        return getattr(self._pairs, name)


def needs_of(term: GroundCost) -> Needs:
    """Found by running the formula. `Reads.COLUMNS` stands for the step alone."""
    if isinstance(term, GeometricCost):
        return Needs(term.reads or Reads.EIGENVALUES, uses_namespace=True)
    for step, extra in (None, Reads(0)), (np.full(1, 0.1), Reads.COLUMNS):
        watched = _WatchedPairs(step)
        try:
            with np.errstate(all="ignore"):
                term.evaluate(cast("AtomPairs", watched))
        except Exception:  # a fault in the formula is raised again, when it gets whole atoms
            continue
        declared = (term.reads or Reads.EIGENVALUES) & ~NEEDS_TABLES
        return Needs(watched.reads | declared | extra, watched.uses_namespace)
    return Needs(Reads.ATOMS)


def cost_matrices(
    backend: Backend, cost: GroundCost, a: Spectra, b: Spectra, needs: Mapping[int, Needs]
) -> AnyArray:
    """The (..., m, n) costs between the columns. `needs` has those of each term, by its `id`."""
    is_built_in = all(isinstance(term, GeometricCost) for term in terms_of(cost))
    pairs = pairs_of(backend, a, b, with_sizes=not is_built_in)

    def of_term(term: GroundCost) -> AnyArray:
        if isinstance(term, GeometricCost):
            return term.evaluate(pairs)
        return _of_users_term(backend, term, needs[id(term)], pairs, (a.masses, b.masses))

    return combined(cost, of_term)


def _of_users_term(
    backend: Backend, term: GroundCost, needs: Needs, pairs: AtomPairs, masses: tuple[AnyArray, ...]
) -> AnyArray:
    """The host checks the term as `metric(a, b)` would, and differences one in plain NumPy."""
    xp, rows = backend.xp, _numbers(pairs, needs.reads, term)
    moved = [] if needs.uses_namespace else [row for row in rows if row < _SOURCE_SIZE]
    batch, shape = pairs.shape[:-2], pairs.shape[-2:]
    values, *slopes = backend.on_host(
        partial(_on_host, term, list(rows), moved),
        batch,
        [*((each, 1) for each in masses), *((numbers, 2) for numbers in rows.values())],
        [(float, shape)] * (1 + len(moved)),
    )
    if not needs.uses_namespace:
        changes = (s * backend.variation(rows[row]) for s, row in zip(slopes, moved, strict=True))
        return sum(changes, values)
    return xp.where(values > 0, term.evaluate(_Held(backend, pairs, values > 0).pairs), values)


@final
class _Held:
    """A `Geometry`, and pairs on it, through which a derivative passes only where they `move`.

    A root has no finite slope where the cost is zero, and padding may be outside its domain.
    """

    def __init__(self, backend: Backend, given: AtomPairs, move: AnyArray) -> None:
        self._backend, self._geometry, self._move = backend, given.geometry, move
        self.has_nilpotents = given.geometry.has_nilpotents
        source, target = (
            AtomArray(self._held(side.eigenvalue), side.multiplicity, step=self._held(side.step))
            for side in (given.source, given.target)
        )
        self.pairs = AtomPairs(source, target, self)

    def __getitem__(self, quantity: Quantity, /) -> AnyArray:
        return self._held(self._geometry[quantity])

    def _held(self, array: AnyArray) -> AnyArray:
        if array is None:
            return None
        return self._backend.xp.where(self._move, array, self._backend.constant(array))


def _numbers(pairs: AtomPairs, reads: Reads, term: GroundCost) -> dict[int, AnyArray]:
    """The rows that `reads` calls for, each of which broadcasts to the pairs."""
    source, target = pairs.source, pairs.target
    rows: dict[int, AnyArray] = {
        Gap.REAL: source.eigenvalue.real,
        Gap.IMAG: source.eigenvalue.imag,
        _TARGET_REAL: target.eigenvalue.real,
        _TARGET_IMAG: target.eigenvalue.imag,
        _SOURCE_SIZE: source.multiplicity,
        _TARGET_SIZE: target.multiplicity,
    }
    if Reads.COLUMNS in reads:
        if source.step is None or target.step is None:
            raise InvalidValueError(f"{term!r} needs a sampling step: give both systems a dt=")
        rows |= {_SOURCE_STEP: source.step, _TARGET_STEP: target.step}
    if Reads.NILPOTENTS in reads and pairs.geometry.has_nilpotents:
        rows[Gap.NILPOTENT] = pairs.nilpotent_gap
    if Reads.PROJECTORS in reads:
        rows[Gap.ANGLE] = pairs.angle
    if Reads.RIGHT_VECTORS in reads:
        rows[Gap.RIGHT] = pairs.xp.atan2(power(1 - pairs.right_cosine**2, 0.5), pairs.right_cosine)
    if Reads.LEFT_VECTORS in reads:
        rows[Gap.LEFT] = pairs.xp.atan2(power(1 - pairs.left_cosine**2, 0.5), pairs.left_cosine)
    return rows


def _on_host(
    term: GroundCost, rows: list[int], moved: list[int], *arrays: AnyArray
) -> list[HostArray]:
    """The term between the columns that have mass, and then its slope in each of `moved`."""
    source_masses, target_masses, *given = arrays
    is_live = np.ones(np.broadcast_shapes(*(array.shape for array in given)), bool)
    if source_masses is not None:
        is_live &= source_masses[:, :, None] > 0
    if target_masses is not None:
        is_live &= target_masses[:, None] > 0
    numbers = np.zeros((_ROWS, np.count_nonzero(is_live)))
    numbers[rows] = [np.broadcast_to(array, is_live.shape)[is_live] for array in given]
    results = np.zeros((1 + len(moved), *is_live.shape))
    results[0, is_live] = values = term(_pairs_at(numbers, rows))

    sizes = np.ones_like(numbers)
    sizes[[Gap.REAL, Gap.IMAG]] = np.hypot(numbers[Gap.REAL], numbers[Gap.IMAG])
    sizes[[_TARGET_REAL, _TARGET_IMAG]] = np.hypot(numbers[_TARGET_REAL], numbers[_TARGET_IMAG])
    positive = [Gap.NILPOTENT, _SOURCE_STEP, _TARGET_STEP]
    sizes[positive] = numbers[positive]
    for slopes, row in zip(results[1:], moved, strict=True):
        step = _DIFFERENCE * np.where(sizes[row] > 0, sizes[row], sizes[row].max() or 1)
        shift = np.outer(np.arange(_ROWS) == row, step)
        with np.errstate(all="ignore"):
            above, below = (term.evaluate(_pairs_at(numbers + s * shift, rows)) for s in (1, -1))
            sides = np.stack(np.broadcast_arrays(above - values, values - below)) / step
        is_known = np.isfinite(sides) & (values > 0)  # one side may lie outside the domain
        slopes[is_live] = sides.sum(0, where=is_known) / np.maximum(is_known.sum(0), 1)
    return list(results)


def _pairs_at(numbers: HostArray, rows: list[int]) -> AtomPairs:
    gaps = np.abs(numbers[:6])
    gaps[Gap.ANGLE :] = np.minimum(gaps[Gap.ANGLE :], np.pi - gaps[Gap.ANGLE :])
    source, target = (
        AtomArray(
            numbers[real] + 1j * numbers[real + 1],
            numbers[size].astype(np.intp),
            step=numbers[step],
        )
        for real, step, size in [
            (0, _SOURCE_STEP, _SOURCE_SIZE),
            (_TARGET_REAL, _TARGET_STEP, _TARGET_SIZE),
        ]
    )
    return AtomPairs(source, target, geometry_of_gaps(gaps, Gap.NILPOTENT in rows))
