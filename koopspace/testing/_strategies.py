"""Hypothesis strategies. They construct their examples and never filter, so answers are known."""

import math
from functools import cache
from typing import Literal, TypeAlias, TypeVar, cast

import attrs
import numpy as np
from hypothesis import strategies as st

from koopspace import _checks as check
from koopspace._checks import Check, optional
from koopspace.errors import InvalidValueError
from koopspace.testing._systems import KnownSystem, Mode, conditioned
from koopspace.typing import Array

T = TypeVar("T")

Structure: TypeAlias = Literal["simple", "repeated", "defective"]
"""Every eigenvalue simple; one repeated and none defective; or one with a Jordan block."""

Triple: TypeAlias = tuple[KnownSystem, KnownSystem, KnownSystem]
"""Three systems in one space."""

Option: TypeAlias = T | st.SearchStrategy[T] | None

_BLOCKS: dict[Structure, list[tuple[int, ...]]] = {
    "simple": [(1,)],
    "repeated": [(1, 1), (1, 1, 1)],
    "defective": [(2,), (3,), (2, 1), (4,), (2, 2), (3, 1)],
}
_STRUCTURES: tuple[Structure, ...] = tuple(_BLOCKS)
_LARGEST_DEFAULT_DIM = 6
# Eigenvalues are laid out for this step, at which the fastest turns by a quarter of a cycle. For a
# longer step they are slowed in proportion.
_LONGEST_STEP = 0.25

seeds = st.integers(0, 999)


def _structure(value: object, name: str) -> Structure:
    check.one_of(*_STRUCTURES)(value, name)
    return cast("Structure", value)


def given_option(value: Option[T], clean: Check[T], name: str) -> st.SearchStrategy[T | None]:
    """An option as a strategy. A plain value is checked at once, and others as they are drawn."""
    if isinstance(value, st.SearchStrategy):
        return value.map(lambda drawn: clean(drawn, name))
    return st.just(optional(clean)(value, name))


def smallest_dim(dim: object, rank: object, structure: object) -> int:
    """The dimension that the options need. Those that are still strategies need nothing."""
    needed = 2 if structure in ("repeated", "defective") else 1
    for name, size in ("rank", rank), ("dim", dim):
        if isinstance(size, int | np.integer):
            if size < needed:
                raise InvalidValueError(
                    f"{name}={size} is too small for rank={rank} and structure={structure!r}: "
                    f"raise it to {needed}"
                )
            needed = int(size)
    return needed


def sampling_rates(*, low: float = 4.0, high: float = 200.0) -> st.SearchStrategy[float]:
    """Rates in Hz from `low` to `high`, spread evenly on a logarithmic scale.

    Parameters
    ----------
    low, high
        The limits, in Hz.

    Returns
    -------
    SearchStrategy
        Of floats.

    Examples
    --------
    >>> from hypothesis import find
    >>> from koopspace import testing as kt
    >>> find(kt.sampling_rates(low=10, high=100), lambda rate: rate >= 50)
    50.0
    """
    low, high = check.positive(low, "low"), check.positive(high, "high")
    if low > high:
        raise InvalidValueError(f"low={low:g} is above high={high:g}: exchange them")
    rounded = (float(f"{low * (high / low) ** (step / 40):.2g}") for step in range(1, 40))
    return st.sampled_from(sorted({low, high, *(r for r in rounded if low < r < high)}))


def _conditions(largest: float) -> st.SearchStrategy[float]:
    largest = check.at_least_one(largest, "max_condition")
    return st.sampled_from(sorted({1.0, min(2.0, largest), math.isqrt(int(largest)), largest}))


def basis_changes(
    dim: int, *, real: bool | st.SearchStrategy[bool] | None = None, max_condition: float = 10.0
) -> st.SearchStrategy[Array]:
    """Invertible (dim, dim) matrices, which shrink to the identity. Condition 1 means unitary.

    Parameters
    ----------
    dim
        The number of rows and of columns.
    real
        A flag, a strategy for one, or None for either.
    max_condition
        The largest condition number.

    Returns
    -------
    SearchStrategy
        Of arrays.

    Examples
    --------
    >>> from hypothesis import find
    >>> from koopspace import testing as kt
    >>> find(kt.basis_changes(2, real=True), lambda basis: True)
    array([[1., 0.],
           [0., 1.]])
    """
    return st.builds(
        conditioned,
        st.just(check.count(dim, "dim")),
        _conditions(max_condition),
        seed=seeds,
        real=st.booleans() if real is None else given_option(real, check.flag, "real"),
    )


def _draw_modes(
    draw: st.DrawFn,
    rank: int,
    structure: Structure,
    *,
    real: bool,
    stable: bool,
    negative: bool,
    speed: float,
) -> tuple[Mode, ...]:
    """Modes in distinct cells of a grid, whose multiplicities add up to `rank`."""
    decays = [step / 4 for step in range(1, max(8, rank) + 1)]
    decays[1:1] = [] if stable else [0, -0.25]
    kinds = _STRUCTURES[: _STRUCTURES.index(structure) + 1]
    taken: set[tuple[float, int]] = set()
    modes: list[Mode] = []
    while rank:
        fitting = [b for kind in kinds for b in _BLOCKS[kind] if sum(b) <= rank]
        if modes:
            blocks = draw(st.sampled_from([(1,)] * len(fitting) + fitting))
        else:
            blocks = draw(st.sampled_from([b for b in fitting if b in _BLOCKS[structure]]))
        oscillates = (not real or 2 * sum(blocks) <= rank) and draw(st.booleans())
        turns = [1, 2, 3, 4, 5, 6] + ([] if real else [-1, -2, -3, -4, -5, -6])
        angular = draw(st.sampled_from(turns)) if oscillates else 0
        free = [d for d in decays if (d, angular) not in taken]
        # Most formulas that break at all do so where nothing decays, so that is drawn more often.
        decay = draw(st.sampled_from(free + [0] * 2 * (0 in free)))
        taken.add((decay, angular))
        offset = draw(st.integers(0, 5)) / 100
        value = complex(
            round(-decay - offset * bool(decay), 2), round(angular + 4 * offset * oscillates, 2)
        )
        coupling = draw(st.sampled_from([1.0, 0.5, 2.0])) * speed if blocks[0] > 1 else 1.0
        flips = negative and not oscillates and draw(st.booleans())
        modes.append(Mode(value * speed, blocks=blocks, coupling=coupling, negative=flips))
        rank -= sum(blocks) * (2 if real and oscillates else 1)
    return tuple(modes)


def known_systems(
    *,
    dim: int | st.SearchStrategy[int] | None = None,
    rank: int | st.SearchStrategy[int] | None = None,
    real: bool | st.SearchStrategy[bool] | None = None,
    structure: Structure | st.SearchStrategy[Structure] | None = None,
    dt: float | st.SearchStrategy[float] | None = None,
    stable: bool = True,
    max_condition: float = 10.0,
    negative: bool = False,
    kernel: bool = False,
    fitted: bool = False,
) -> st.SearchStrategy[KnownSystem]:
    """Systems with their true spectrum, matrix and generator. They shrink to small diagonal ones.

    Eigenvalues are at least 0.2/s apart and below 1 Hz. If `dt` is above 0.25 s they are slowed in
    proportion, so they always lie below half the Nyquist frequency. Each of the first five options
    is a value, a strategy, or None for the default range.

    Parameters
    ----------
    dim
        The dimension; by default up to 6.
    rank
        The sum of the multiplicities; by default up to `dim`.
    real
        Whether the operator is real.
    structure
        "simple", "repeated" or "defective". Multiplicities go up to 4.
    dt
        The sampling step in seconds; by default that of one of the `sampling_rates()`.
    stable
        Whether every mode decays. If not, some may be undamped, grow, or have λ = 0.
    max_condition
        The largest condition number of the Jordan basis.
    negative
        Whether some multipliers may be negative, which puts them at the Nyquist frequency.
    kernel, fitted
        As in `KnownSystem`: a kernel's space, and atoms that carry the values of a fit.

    Returns
    -------
    SearchStrategy
        Of `KnownSystem`.

    Examples
    --------
    >>> from hypothesis import find
    >>> from koopspace import testing as kt
    >>> find(kt.known_systems(dim=2, structure="defective"), lambda system: True).modes
    (Mode((-0.25+0j), blocks=(2,)),)
    """
    structures: st.SearchStrategy[Structure | None] = given_option(
        structure, _structure, "structure"
    )
    options = st.tuples(
        given_option(dim, check.count, "dim"),
        given_option(rank, check.count, "rank"),
        given_option(real, check.flag, "real"),
        structures,
        given_option(dt, check.positive, "dt"),
    )
    smallest_dim(dim, rank, structure)
    stable, conditions = check.flag(stable, "stable"), _conditions(max_condition)
    negative, rates = check.flag(negative, "negative"), sampling_rates()
    flags = {"kernel": check.flag(kernel, "kernel"), "fitted": check.flag(fitted, "fitted")}

    @st.composite
    def systems(draw: st.DrawFn) -> KnownSystem:
        size, used, is_real, kind, step = draw(options)
        least = smallest_dim(size, used, kind)
        size = size or draw(st.integers(least, max(least, _LARGEST_DEFAULT_DIM)))
        kind = kind or draw(st.sampled_from(_STRUCTURES if (used or size) > 1 else _STRUCTURES[:1]))
        used = used or draw(st.integers(smallest_dim(None, None, kind), size))
        is_real = not draw(st.booleans()) if is_real is None else is_real
        step = step or 1 / draw(rates)
        speed = min(1, _LONGEST_STEP / step)
        modes = _draw_modes(
            draw, used, kind, real=is_real, stable=stable, negative=negative, speed=speed
        )
        basis, condition = draw(seeds), draw(conditions)
        return KnownSystem(
            modes,
            dim=size,
            dt=step,
            real=is_real,
            basis=basis,
            condition=condition if basis else 1,
            **flags,
        )

    return systems()


def triples(
    *,
    dim: int | st.SearchStrategy[int] | None = None,
    rank: int | st.SearchStrategy[int] | None = None,
    real: bool | st.SearchStrategy[bool] | None = None,
    structure: Structure | st.SearchStrategy[Structure] | None = None,
    dt: float | st.SearchStrategy[float] | None = None,
    stable: bool = True,
    max_condition: float = 10.0,
    negative: bool = False,
    kernel: bool = False,
    fitted: bool = False,
) -> st.SearchStrategy[Triple]:
    """Three `known_systems` in one space: unrelated, in one basis, or nearly on a line.

    Unrelated systems are far from each other, and hardly ever break a triangle inequality. Those
    on a line differ by steps from 1 down to 1e-6, and the second lies between the other two.

    Parameters
    ----------
    dim, rank, real, structure, dt, stable, max_condition, negative, kernel, fitted
        As in `known_systems`.

    Returns
    -------
    SearchStrategy
        Of tuples of three `KnownSystem`.

    Examples
    --------
    >>> from hypothesis import find
    >>> from koopspace import testing as kt
    >>> [system.dim for system in find(kt.triples(dim=2), lambda triple: True)]
    [2, 2, 2]
    """

    @cache
    def systems(size: Option[int]) -> st.SearchStrategy[KnownSystem]:
        return known_systems(
            dim=size,
            rank=rank,
            real=real,
            structure=structure,
            dt=dt,
            stable=stable,
            max_condition=max_condition,
            negative=negative,
            kernel=kernel,
            fitted=fitted,
        )

    firsts = systems(dim)

    @st.composite
    def drawn(draw: st.DrawFn) -> Triple:
        first = draw(firsts)
        relation = draw(st.sampled_from(["line", "unrelated", "line", "basis", "unrelated"]))
        if relation == "line":
            size = draw(st.sampled_from([1.0, 0.5, 0.125, 2**-10, 2**-20]))
            # Bit i of `parts` says whether the i-th quantity moves.
            parts, between = draw(st.integers(1, 15)), draw(st.sampled_from([0.5, 0.25, 0.875]))
            reach = {
                "turn": 1,
                "decay": min(0.5, 0.125 / first.dt),
                "frequency": -0.25,
                "coupling": 1,
            }
            steps = {name: size * x for i, (name, x) in enumerate(reach.items()) if parts >> i & 1}
            middle = first.moved(**{name: between * step for name, step in steps.items()})
            return first, middle, first.moved(**steps)
        second, third = draw(systems(first.dim)), draw(systems(first.dim))
        if relation == "basis":
            second = attrs.evolve(second, basis=first.basis, condition=first.condition)
            third = attrs.evolve(third, basis=first.basis, condition=first.condition)
        return first, second, third

    return drawn()
