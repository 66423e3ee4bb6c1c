"""A dynamical system as a probability measure over spectral atoms."""

from collections.abc import Iterable
from functools import cached_property
from typing import Final, final

import attrs
import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays, read_only
from koopspace._tables import PrintsAsTable, Table
from koopspace.errors import EmptySpectrumError, InvalidValueError
from koopspace.solvers import optimal_value
from koopspace.spaces import Space, Vectors
from koopspace.spectra._atom import SpectralAtom, damping_ratio, in_hertz
from koopspace.spectra._atom_array import AtomArray
from koopspace.spectra._atoms import Atoms
from koopspace.spectra._conjugates import exact_conjugates
from koopspace.spectra._eigenvectors import (
    dual_basis,
    eigenvalue_errors,
    equal_groups,
    orthogonal_pair,
    paired_vectors,
    rounding_radius,
    unit_vectors,
)
from koopspace.spectra._geometry import ShapeGeometry
from koopspace.typing import ArrayLike, BoolArray, ComplexArray, FloatArray, IntArray


@final
@frozen(eq=False, repr=False)
class SpectralMeasure(HoldsArrays, PrintsAsTable):
    """A probability measure over spectral atoms.

    Measures come from `Operator.spectrum`, `from_eigenpairs` or `from_atoms`.

    Attributes
    ----------
    table
        The atoms, as parallel arrays.
    masses
        The weights before they are divided by their sum; by default, the multiplicities.
    dt
        The sampling step in seconds, or None if the measure did not come from one.
    partners
        The position of each atom's complex conjugate, or None unless every atom has one.

    Examples
    --------
    >>> measure = ks.Operator.from_ode(np.diag([-1, -1, -4]), dt=0.1).spectrum()
    >>> measure.decay_rates, measure.weights.round(2)
    (array([1., 4.]), array([0.67, 0.33]))
    """

    table: Atoms
    masses: FloatArray
    dt: float | None
    partners: IntArray | None

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "table", self.table.with_step(self.dt))
        HoldsArrays.__attrs_post_init__(self)

    @staticmethod
    def from_table(
        table: Atoms,
        *,
        weights: ArrayLike | None = None,
        dt: float | None = None,
        known_real: bool = False,
    ) -> "SpectralMeasure":
        """The measure on the atoms of `table`.

        Parameters
        ----------
        table
            The atoms.
        weights
            One non-negative number for each atom, normalised here. The default is the
            multiplicities.
        dt
            The sampling step in seconds, if there is one.
        known_real
            Whether their operator is sure to be real. Conjugate eigenvalues are then taken to have
            conjugate shapes, without comparing them.

        Returns
        -------
        SpectralMeasure
            The atoms in the order given.

        Examples
        --------
        >>> table = ks.Operator.from_ode([[-2]], dt=0.1).spectrum().table
        >>> ks.SpectralMeasure.from_table(table.in_time_unit(60)).decay_rates
        array([120.])
        """
        masses = table.multiplicities.astype(float)
        if weights is not None:
            masses = check.masses(weights, "weights", size=len(table), of="atoms")
        step = check.optional(check.positive)(dt, "dt")
        positions = exact_conjugates(table.eigenvalues)
        partners = np.array(positions, np.intp)
        is_closed = -1 not in positions and (
            known_real or table.are_conjugate(np.arange(len(table)), partners).all()
        )
        return SpectralMeasure(table, masses, step, partners if is_closed else None)

    @staticmethod
    def from_eigenpairs(
        eigenvalues: ArrayLike,
        *,
        right: ArrayLike | Vectors,
        left: ArrayLike | Vectors,
        weights: ArrayLike | None = None,
        dt: float | None = None,
        space: Space | None = None,
        merge: bool = True,
    ) -> "SpectralMeasure":
        """The measure of a diagonalisable generator L, from its eigenvalues and eigenvectors.

        Parameters
        ----------
        eigenvalues
            r eigenvalues of L, in 1/s. Those that agree within rounding form one atom.
        right, left
            (dim, r) columns in any scaling, with L right = right diag(λ) and
            leftᴴ L = diag(λ) leftᴴ, as `scipy.linalg.eig` returns them.
        weights
            r non-negative numbers, normalised here. The default weights all columns equally.
        dt
            The sampling step, if there is one. Only `PerSample` and `ModulusWeights` read it.
        space
            Where the vectors live. The default is Euclidean.
        merge
            If False, each column is an atom of its own, even where eigenvalues are equal.

        Returns
        -------
        SpectralMeasure
            The atoms in the order of their first columns.

        Examples
        --------
        >>> basis = np.eye(3)
        >>> ks.SpectralMeasure.from_eigenpairs([-1, -2, -1], right=basis, left=basis).multiplicities
        array([2, 1])
        """
        values = check.array(eigenvalues, "eigenvalues", ndim=1)
        columns, duals = paired_vectors(right, left, space, values=len(values))
        columns, duals = unit_vectors(columns, "right"), unit_vectors(duals, "left")
        labels = np.arange(len(values))
        if check.flag(merge, "merge"):
            errors = eigenvalue_errors(values, columns, duals, check.precision(eigenvalues))
            labels = equal_groups(values, errors)
        _, group, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        order, starts = np.argsort(group, kind="stable"), np.cumsum(sizes) - sizes
        if weights is not None:
            masses = check.masses(weights, "weights", size=len(values), of="eigenvalues")
            weights = np.add.reduceat(masses[order], starts)
        first = values[order[starts]]
        means = first + np.add.reduceat((values - values[labels])[order], starts) / sizes
        columns, duals = columns.take(order), duals.take(order)

        pairing = np.where(np.repeat(sizes, sizes) == 1, columns.inner(duals).diagonal(), 1)
        if (np.abs(pairing) <= check.EPS).any():
            raise orthogonal_pair(complex(values[order[np.abs(pairing).argmin()]]))
        bases, biorthogonal = columns.array.copy(), duals.array / pairing
        for atom in np.flatnonzero(sizes > 1):
            span = slice(starts[atom], starts[atom] + sizes[atom])
            basis, dual, _ = dual_basis(columns.take(span), duals.take(span), complex(means[atom]))
            bases[:, span], biorthogonal[:, span] = basis.array, dual.array
        table = Atoms.build(means, sizes, columns.with_array(bases), duals.with_array(biorthogonal))
        return SpectralMeasure.from_table(table, weights=weights, dt=dt)

    @staticmethod
    def from_atoms(
        atoms: Iterable[SpectralAtom], *, weights: ArrayLike | None = None, dt: float | None = None
    ) -> "SpectralMeasure":
        """The measure on exactly these atoms.

        Parameters
        ----------
        atoms
            At least one `SpectralAtom`, all in one space.
        weights
            One non-negative number for each atom, normalised here. The default is the
            multiplicities.
        dt
            The sampling step in seconds, if there is one.

        Returns
        -------
        SpectralMeasure
            The atoms in the order given. Equal eigenvalues are not merged.

        Examples
        --------
        >>> atoms = ks.Operator.from_ode(np.diag([-1, -2, -3]), dt=0.1).spectrum().atoms
        >>> ks.SpectralMeasure.from_atoms(atoms[1:], weights=[3, 1]).weights
        array([0.75, 0.25])
        """
        members = check.items(atoms, "atoms")
        if not members:
            raise EmptySpectrumError("atoms is empty: a measure needs at least one atom")
        for index, atom in enumerate(members):
            check.instance(SpectralAtom, "operator.spectrum().atoms[0]")(atom, f"atoms[{index}]")
        return SpectralMeasure.from_table(Atoms.from_members(members), weights=weights, dt=dt)

    def __len__(self) -> int:
        return len(self.masses)

    def __repr__(self) -> str:
        return f"<{self._title()}>"

    @property
    def space(self) -> Space:
        """The space that the projectors act on."""
        return self.table.directions.right.space

    @property
    def atoms(self) -> tuple[SpectralAtom, ...]:
        """The atoms, in the order given; or, if found from a matrix or factors, slowest first."""
        return self.table.members

    @property
    def weights(self) -> FloatArray:
        """The probability of each atom."""
        return read_only(self.masses / self.masses.sum())

    @property
    def eigenvalues(self) -> ComplexArray:
        """λ for each atom, in 1/s."""
        return self.table.eigenvalues

    @property
    def frequencies(self) -> FloatArray:
        """Im λ / 2π for each atom, in Hz."""
        return in_hertz(self.eigenvalues.imag)

    @property
    def decay_rates(self) -> FloatArray:
        """−Re λ for each atom, in 1/s."""
        return -self.eigenvalues.real

    @property
    def damping_ratios(self) -> FloatArray:
        """−Re λ / |λ| for each atom, and 0 at λ = 0."""
        return damping_ratio(self.eigenvalues)

    @property
    def multiplicities(self) -> IntArray:
        """The rank of each atom's projector."""
        return self.table.multiplicities

    @cached_property
    def rank(self) -> int:
        """The number of modes that have weight, counted with their multiplicities."""
        return int(self.multiplicities @ (self.masses > 0))

    @property
    def right(self) -> Vectors:
        """The right vectors of all atoms, in order."""
        return self.table.directions.right

    @property
    def left(self) -> Vectors:
        """The left vectors of all atoms, in order, each atom's biorthogonal to its right ones."""
        return self.table.left

    @cached_property
    def is_self_conjugate(self) -> bool:
        """Whether each atom has a conjugate of the same weight, as a real generator's atoms do."""
        return self.partners is not None and bool((self.masses == self.masses[self.partners]).all())

    def with_weights(self, weights: ArrayLike) -> "SpectralMeasure":
        """The same atoms under other weights, one for each atom, which are normalised here."""
        return attrs.evolve(
            self, masses=check.masses(weights, "weights", size=len(self), of="atoms")
        )

    def with_columns(self, **columns: ArrayLike) -> "SpectralMeasure":
        """The same measure, whose atoms carry further values that costs can read and files keep.

        Parameters
        ----------
        **columns
            For each name, a number or a row of numbers for each atom.

        Returns
        -------
        SpectralMeasure
            Read the values as `table.columns[name]`, `atom.columns[name]` or, in a cost,
            `pairs.source.column(name)`.

        Examples
        --------
        >>> measure = ks.Operator.from_ode(np.diag([-1, -2]), dt=0.1).spectrum()
        >>> float(measure.with_columns(amplitude=[3, 4]).atoms[1].columns["amplitude"])
        4.0
        """
        return attrs.evolve(self, table=self.table.with_columns(**columns))

    def in_band(self, low: float, high: float) -> BoolArray:
        """Which atoms have a frequency, of either sign, from `low` to `high` Hz inclusive."""
        sizes, slack = np.abs(self.frequencies), rounding_radius(self.eigenvalues, check.EPS)
        return (sizes >= low - slack) & (sizes <= high + slack)

    def select(self, kept: BoolArray) -> "SpectralMeasure":
        """The atoms for which `kept` is true, with their weights renormalised."""
        mask = np.asarray(kept)
        if mask.dtype != bool or mask.shape != (len(self),):
            raise InvalidValueError(
                f"kept must be {len(self)} booleans, one for each atom; got {check.describe(kept)}"
            )
        if mask.all():
            return self
        if mask.any() and not self.masses[mask].any():
            raise EmptySpectrumError("every atom that is kept has zero weight: keep more atoms")
        partners = None
        if self.partners is not None and (mask == mask[self.partners]).all():
            partners = (np.cumsum(mask) - 1)[self.partners[mask]]
        return SpectralMeasure(self.table.select(mask), self.masses[mask], self.dt, partners)

    def isclose(self, other: "SpectralMeasure", *, atol: float = 1e-9) -> bool:
        """Whether the atoms can be matched so that λ, θ, N and weight agree within `atol`."""
        check_measure(other, "other")
        atol = check.non_negative(atol, "atol")
        self.space.require_same(other.space, "the two measures")
        if not len(self) or not len(other):
            return len(self) == len(other)
        geometry = ShapeGeometry(self.table.shapes, other.table.shapes)
        gaps = np.abs(self.eigenvalues[:, None] - other.eigenvalues)
        apart = (gaps > atol) | (geometry["sine"] > atol) | (geometry["nilpotent_gap"] > atol)
        return optimal_value(apart.astype(float), self.masses, other.masses) <= min(atol, 1e-3)

    @cached_property
    def _as_column(self) -> AtomArray:
        return AtomArray.of((self.table,), np.arange(len(self))[:, None])

    @cached_property
    def _as_row(self) -> AtomArray:
        return AtomArray.of((self.table,), np.arange(len(self))[None, :])

    def _title(self) -> str:
        return f"SpectralMeasure of {check.counted(len(self), 'atom')} on {self.space!r}"

    def _table(self) -> Table:
        columns = self.frequencies, self.decay_rates, self.weights, self.table.jordan_blocks
        header = "frequency (Hz)", "decay rate (1/s)", "weight", "Jordan blocks"
        return Table(self._title(), header, list(zip(*columns, strict=True)))


check_measure: Final[check.Check[None]] = check.instance(SpectralMeasure, "operator.spectrum()")
