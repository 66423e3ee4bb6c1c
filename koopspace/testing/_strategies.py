"""Hypothesis strategies. They construct their examples and never filter, so answers are known."""

import math
from functools import cache
from typing import Literal, TypeAlias, TypeVar

import attrs
import numpy as np
from hypothesis import strategies as st

from koopspace import _checks as check
from koopspace._checks import Check, optional
from koopspace.errors import InvalidValueError
from koopspace.testing._systems import KnownRecording, KnownSystem, Mode, conditioned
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
    for structure in _BLOCKS:
        if isinstance(value, str) and value == structure:
            return structure
    raise InvalidValueError(f"{name} must be one of {_STRUCTURES}, got {check.describe(value)}")


def _given(value: Option[T], clean: Check[T], name: str) -> st.SearchStrategy[T | None]:
    """An option as a strategy. A plain value is checked at once, and others as they are drawn."""
    if isinstance(value, st.SearchStrategy):
        return value.map(lambda drawn: clean(drawn, name))
    return st.just(optional(clean)(value, name))


def _smallest_dim(dim: object, rank: object, structure: object) -> int:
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
        real=st.booleans() if real is None else _given(real, check.flag, "real"),
    )


def _draw_modes(
    draw: st.DrawFn, rank: int, structure: Structure, *, real: bool, stable: bool, speed: float
) -> tuple[Mode, ...]:
    """Modes in distinct cells of a grid, whose multiplicities add up to `rank`."""
    decays = [step / 4 for step in range(1, max(8, rank) + 1)] + ([] if stable else [0, -0.25])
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
        decay = draw(st.sampled_from([d for d in decays if (d, angular) not in taken]))
        taken.add((decay, angular))
        offset = draw(st.integers(0, 5)) / 100
        value = complex(round(-decay - offset, 2), round(angular + 4 * offset * oscillates, 2))
        coupling = draw(st.sampled_from([1.0, 0.5, 2.0])) * speed if blocks[0] > 1 else 1.0
        modes.append(Mode(value * speed, blocks=blocks, coupling=coupling))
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
        Whether every mode decays. If not, some may be undamped or grow.
    max_condition
        The largest condition number of the Jordan basis.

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
    structures: st.SearchStrategy[Structure | None] = _given(structure, _structure, "structure")
    options = st.tuples(
        _given(dim, check.count, "dim"),
        _given(rank, check.count, "rank"),
        _given(real, check.flag, "real"),
        structures,
        _given(dt, check.positive, "dt"),
    )
    _smallest_dim(dim, rank, structure)
    stable, conditions = check.flag(stable, "stable"), _conditions(max_condition)
    rates = sampling_rates()

    @st.composite
    def systems(draw: st.DrawFn) -> KnownSystem:
        size, used, is_real, kind, step = draw(options)
        least = _smallest_dim(size, used, kind)
        size = size or draw(st.integers(least, max(least, _LARGEST_DEFAULT_DIM)))
        kind = kind or draw(st.sampled_from(_STRUCTURES if (used or size) > 1 else _STRUCTURES[:1]))
        used = used or draw(st.integers(_smallest_dim(None, None, kind), size))
        is_real = not draw(st.booleans()) if is_real is None else is_real
        step = step or 1 / draw(rates)
        speed = min(1, _LONGEST_STEP / step)
        modes = _draw_modes(draw, used, kind, real=is_real, stable=stable, speed=speed)
        basis, condition = draw(seeds), draw(conditions)
        return KnownSystem(
            modes, dim=size, dt=step, real=is_real, basis=basis, condition=condition if basis else 1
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
) -> st.SearchStrategy[Triple]:
    """Three `known_systems` in one space: unrelated, in one basis, or nearly on a line.

    Unrelated systems are far from each other, and hardly ever break a triangle inequality. Those
    on a line differ by steps from 1 down to 1e-6, and the second lies between the other two.

    Parameters
    ----------
    dim, rank, real, structure, dt, stable, max_condition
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


def linear_systems(
    *,
    dim: int | st.SearchStrategy[int] | None = None,
    rank: int | st.SearchStrategy[int] | None = None,
    real: bool | st.SearchStrategy[bool] | None = True,
    structure: Structure | st.SearchStrategy[Structure] | None = "simple",
    dt: float | st.SearchStrategy[float] | None = None,
    stable: bool = True,
    max_condition: float = 3.0,
    duration: float = 12.0,
    noise: float = 0.0,
) -> st.SearchStrategy[KnownRecording]:
    """Recordings of `duration` seconds, with their true operators, forced by `noise` per √s.

    The other options are those of `known_systems`, with defaults under which one recording
    determines the operator well: `rank` is `dim`, which is 2 to 4, the rate is 10, 20 or 40 Hz,
    and simple modes are lightly damped and have distinct frequencies. Without noise, a recording
    shows only one Jordan block of a repeated eigenvalue.

    Parameters
    ----------
    dim, rank, real, structure, dt, stable, max_condition
        As in `known_systems`.
    duration
        The length of each recording, in seconds.
    noise
        The size of the forcing, per √s.

    Returns
    -------
    SearchStrategy
        Of `KnownRecording`.

    Examples
    --------
    >>> from hypothesis import find
    >>> from koopspace import testing as kt
    >>> find(kt.linear_systems(dim=2, dt=0.1), lambda recording: True).trajectory.shape
    (120, 2)
    """
    duration, noise = check.positive(duration, "duration"), check.non_negative(noise, "noise")
    least = _smallest_dim(dim, rank, structure)
    dims = st.integers(max(2, least), max(4, least)) if dim is None else dim

    @cache
    def systems(size: int | None) -> st.SearchStrategy[KnownSystem]:
        return known_systems(
            dim=size,
            rank=size if rank is None else rank,
            real=real,
            structure=structure,
            dt=st.sampled_from([0.1, 0.05, 0.025]) if dt is None else dt,
            stable=stable,
            max_condition=max_condition,
        )

    sizes = _given(dims, check.count, "dim")
    systems(least)  # refuses bad options now, and not at the first draw

    @st.composite
    def recordings(draw: st.DrawFn) -> KnownRecording:
        truth = draw(systems(draw(sizes)))
        if all(mode.blocks == (1,) for mode in truth.modes):
            truth = attrs.evolve(truth, modes=_draw_tones(draw, truth, stable=stable))
        samples = max(2, round(duration / truth.dt))
        return KnownRecording(truth, samples=samples, noise=noise, seed=draw(seeds))

    return recordings()


def _draw_tones(draw: st.DrawFn, like: KnownSystem, *, stable: bool) -> tuple[Mode, ...]:
    """Simple modes at distinct frequencies: decays alone look too alike in a recording."""
    pairs, single = divmod(like.rank, 2) if like.real else (like.rank, 0)
    slots = max(6, pairs)
    free = [round(6 * step / slots, 3) for step in range(1, slots + 1)]
    free += [] if like.real else [-angular for angular in free]
    angulars = [free.pop(draw(st.integers(0, len(free) - 1))) for _ in range(pairs)] + [0] * single
    decays = [0.25, 0.125, 0.5] + ([] if stable else [-0.125])
    # A mode that neither turns nor decays could not be told from an offset.
    kinds = [st.sampled_from(decays + [0] * (not stable and angular != 0)) for angular in angulars]
    speed = min(1, _LONGEST_STEP / like.dt)
    return tuple(
        Mode(complex(-draw(kind), angular) * speed)
        for kind, angular in zip(kinds, angulars, strict=True)
    )
