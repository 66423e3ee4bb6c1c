"""Strategies for the operators, measures and atoms of `known_systems`."""

from typing import TypeVar

from hypothesis import currently_in_test_context, note
from hypothesis import strategies as st

from koopspace import _checks as check
from koopspace.operators import Operator
from koopspace.spectra import SpectralAtom, SpectralMeasure
from koopspace.testing._strategies import Structure, known_systems

T = TypeVar("T")


def operators(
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
) -> st.SearchStrategy[Operator]:
    """The operators of `known_systems`.

    Parameters
    ----------
    dim, rank, real, structure, dt, stable, max_condition, negative, kernel, fitted
        As in `known_systems`.

    Returns
    -------
    SearchStrategy
        Of `Operator`.

    Examples
    --------
    >>> from hypothesis import find
    >>> from koopspace import testing as kt
    >>> find(kt.operators(dim=3, rank=2), lambda operator: True).rank
    2
    """
    systems = known_systems(
        dim=dim,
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
    return _noted(systems, ".operator").map(lambda system: system.operator)


def spectral_measures(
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
    weighted: bool = False,
) -> st.SearchStrategy[SpectralMeasure]:
    """The spectra of `known_systems`; if `weighted`, under any positive weights.

    Parameters
    ----------
    dim, rank, real, structure, dt, stable, max_condition, negative, kernel, fitted
        As in `known_systems`.
    weighted
        Whether to draw the weights too.

    Returns
    -------
    SearchStrategy
        Of `SpectralMeasure`.

    Examples
    --------
    >>> from hypothesis import find
    >>> from koopspace import testing as kt
    >>> len(find(kt.spectral_measures(rank=3, structure="simple"), lambda measure: True))
    3
    """
    systems = known_systems(
        dim=dim,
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
    measures = _noted(systems, ".spectrum").map(lambda system: system.spectrum)

    def reweighted(measure: SpectralMeasure) -> st.SearchStrategy[SpectralMeasure]:
        weights = st.lists(st.integers(1, 100), min_size=len(measure), max_size=len(measure))
        return _noted(weights, " as weights").map(measure.with_weights)

    return measures.flatmap(reweighted) if check.flag(weighted, "weighted") else measures


def atoms(
    *,
    dim: int | st.SearchStrategy[int] | None = None,
    real: bool | st.SearchStrategy[bool] | None = None,
    structure: Structure | st.SearchStrategy[Structure] | None = None,
    stable: bool = True,
    max_condition: float = 10.0,
    negative: bool = False,
    kernel: bool = False,
    fitted: bool = False,
) -> st.SearchStrategy[SpectralAtom]:
    """Single atoms of `known_systems`, each with the `structure` that is asked for.

    Parameters
    ----------
    dim, real, structure, stable, max_condition, negative, kernel, fitted
        As in `known_systems`.

    Returns
    -------
    SearchStrategy
        Of `SpectralAtom`.

    Examples
    --------
    >>> from hypothesis import find
    >>> from koopspace import testing as kt
    >>> find(kt.atoms(structure="repeated"), lambda atom: True).jordan_blocks
    (1, 1)
    """
    systems = known_systems(
        dim=dim,
        real=real,
        structure=structure,
        stable=stable,
        max_condition=max_condition,
        negative=negative,
        kernel=kernel,
        fitted=fitted,
    )
    return _noted(systems, ".spectrum.atoms[0]").map(lambda system: system.spectrum.atoms[0])


def _noted(recipes: st.SearchStrategy[T], suffix: str) -> st.SearchStrategy[T]:
    """Print each recipe beside a failure, since the `repr` of what it builds cannot be pasted."""

    def noted(recipe: T) -> T:
        if currently_in_test_context():
            note(f"Drew {recipe!r}{suffix}")
        return recipe

    return recipes.map(noted)
