"""What a cost says about its own formula, so that the engine and the gradients can save work."""

from collections.abc import Callable, Mapping
from enum import Flag, IntEnum, auto
from typing import Final, TypeAlias, cast, final

import numpy as np

from koopspace.spectra import (
    EQUAL_SHAPES,
    AtomArray,
    AtomPairs,
    Atoms,
    Geometry,
    LazyGeometry,
    Quantity,
)
from koopspace.typing import FloatArray


@final
class Reads(Flag):
    """The parts of an `AtomPairs` that a cost depends on. Multiplicities need no mention."""

    EIGENVALUES = auto()
    """The `eigenvalue` of either side, or what follows from it."""
    NILPOTENTS = auto()
    """`nilpotent_gap`."""
    PROJECTORS = auto()
    """`sine`, `cosine` or `angle`."""
    RIGHT_VECTORS = auto()
    """`right_cosine`."""
    LEFT_VECTORS = auto()
    """`left_cosine`."""
    ATOMS = auto()
    """The `atom` of either side. It covers `COLUMNS` too."""
    COLUMNS = auto()
    """A further `column` of either side, a value from a fit, `dt` or `multiplier`."""


@final
class Symmetry(Flag):
    """Changes to both atoms of a pair that leave a cost as it is."""

    CONJUGATION = auto()
    """Both become their complex conjugates. This halves the transport between real systems."""
    SHIFT = auto()
    """One complex number is added to both eigenvalues."""
    REFLECTION = auto()
    """The real parts of both eigenvalues change sign, or the imaginary parts do."""


@final
class Gap(IntEnum):
    """The six numbers in which a cost between two atoms is differentiated."""

    REAL = 0
    """Re λ of the source, less that of the target."""
    IMAG = 1
    """The same for Im λ."""
    NILPOTENT = 2
    """`nilpotent_gap`."""
    ANGLE = 3
    """`angle`."""
    RIGHT = 4
    """The angle whose cosine is `right_cosine`."""
    LEFT = 5
    """The angle whose cosine is `left_cosine`."""


Slopes: TypeAlias = Mapping[Gap, FloatArray | float]
"""The derivatives of a cost, which broadcast to the shape of the pairs. A missing one is zero."""

NO_SYMMETRY: Final = Symmetry(0)
ALL_SYMMETRIES: Final = ~NO_SYMMETRY

NEEDS_TABLES: Final = Reads.ATOMS | Reads.COLUMNS
"""What cannot be had from the gaps between two atoms."""

NEEDS_ONE_SPACE: Final = ~(Reads.EIGENVALUES | Reads.COLUMNS)
"""What has no meaning between systems in different spaces."""

READ_WITH: Final[Mapping[Quantity, Reads]] = {
    "cosine": Reads.PROJECTORS,
    "sine": Reads.PROJECTORS,
    "right_cosine": Reads.RIGHT_VECTORS,
    "left_cosine": Reads.LEFT_VECTORS,
    "nilpotent_gap": Reads.NILPOTENTS,
}
"""The flag that covers each quantity of a `Geometry`."""


@final
class _WatchedTable:
    """A stand-in for a table of an `AtomArray`, which notes what was read from it."""

    def __init__(self, table: Atoms) -> None:
        self._table, self.reads = table, Reads(0)

    def __len__(self) -> int:
        return len(self._table)

    def __getattr__(self, name: str) -> object:
        self.reads |= Reads.COLUMNS if name in {"columns", "steps", "space"} else Reads.ATOMS
        return getattr(self._table, name)


def observed_reads(evaluate: Callable[[AtomPairs], object], atoms: Atoms) -> Reads:
    """What a formula asks for between the first of `atoms` and itself. Eigenvalues always count."""
    first, reads = atoms.select(np.arange(len(atoms)) == 0), Reads.EIGENVALUES

    def quantity(name: Quantity) -> FloatArray:
        nonlocal reads
        reads |= READ_WITH[name]
        return EQUAL_SHAPES[name]

    watched = _WatchedTable(first)
    tables = [cast("Atoms", watched)]
    side = AtomArray(first.eigenvalues, first.multiplicities, tables, np.zeros(1, np.intp))
    evaluate(AtomPairs(side, side, LazyGeometry(quantity, has_nilpotents=True)))
    return reads | watched.reads


def geometry_of_gaps(gaps: FloatArray, has_nilpotents: bool) -> Geometry:
    """The geometry of pairs whose gaps are the rows of `gaps`, in the order of `Gap`."""

    def quantity(name: Quantity) -> FloatArray:
        if name == "nilpotent_gap":
            return np.asarray(gaps[Gap.NILPOTENT])
        angles = gaps[{"right_cosine": Gap.RIGHT, "left_cosine": Gap.LEFT}.get(name, Gap.ANGLE)]
        return np.asarray(np.sin(angles) if name == "sine" else np.cos(angles))

    return LazyGeometry(quantity, has_nilpotents)
