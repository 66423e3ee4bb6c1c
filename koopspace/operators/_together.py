"""Many small operators at once, with their spectra."""

from koopspace.operators._operator import Operator
from koopspace.spaces import CoordinateSpace, Factors, Vectors
from koopspace.spectra import SpectralMeasure, decompose_together
from koopspace.typing import Array


def biorthogonal_together(
    right: Array, cores: Array, left: Array, space: CoordinateSpace, *, dt: float, precision: float
) -> list[Operator]:
    """`Operator.from_biorthogonal`, unchecked, for the stacks that `decompose_together` takes."""
    tables = decompose_together(right, cores, left, space, dt=dt, precision=precision)
    return [
        Operator._unchecked(
            Factors(Vectors(space, columns), core, Vectors(space, duals)),
            dt,
            precision,
            None,
            None if table is None else SpectralMeasure.from_table(table, dt=dt, known_real=True),
        )
        for columns, core, duals, table in zip(right, cores, left, tables, strict=True)
    ]
