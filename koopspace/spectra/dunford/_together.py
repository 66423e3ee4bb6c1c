"""The atoms of many small real maps at once, where all their eigenvalues are plainly simple."""

import numpy as np

from koopspace._frozen import read_only
from koopspace._linalg import slowest_first
from koopspace.spaces import CoordinateSpace, Vectors
from koopspace.spectra._atoms import Atoms
from koopspace.spectra._stack import MapStack
from koopspace.spectra.dunford._matrix import are_plainly_simple
from koopspace.typing import Array


def decompose_together(
    right: Array, cores: Array, left: Array, space: CoordinateSpace, *, dt: float, precision: float
) -> list[Atoms | None]:
    """`decompose_biorthogonal` for stacks of real factors, or None for a map that needs its care.

    `right` and `left` are (maps, dim, rank), in orthonormal coordinates of `space`.
    """
    try:
        values, vectors = np.linalg.eig(cores)
        duals = np.linalg.inv(vectors).conj().mT
    except np.linalg.LinAlgError:  # as for a Jordan block
        return [None] * len(cores)
    with np.errstate(all="ignore"):  # only maps that are not plain can leave floating point
        conditions = np.linalg.norm(duals, axis=1)
        is_plain = are_plainly_simple(cores, values, conditions, precision, is_step=True)
        logs = np.log(values.astype(complex))
        rates = logs.real / dt + 1j * (logs.imag / dt)
        order = slowest_first(rates)
        maps = np.arange(len(cores))[:, None]
        heights = values.imag[maps, order]
        # The lower of two conjugates is an exact copy of the upper, which comes just before it.
        sources = order[maps, np.arange(order.shape[1]) - (heights < 0)]

        def in_order(rows: Array) -> Array:
            taken: Array = rows.astype(complex, copy=False)[maps, sources]
            taken.imag *= np.sign(heights)[:, :, None]
            return taken

        sides = in_order(vectors.mT @ right.mT), in_order(duals.mT @ left.mT)
        lengths = [np.sqrt(np.vecdot(side, side).real) for side in sides]
        units = [(side / size[:, :, None]).mT for side, size in zip(sides, lengths, strict=True)]
        rates, norms = rates[maps, sources], lengths[0] * lengths[1]
        np.conjugate(rates, out=rates, where=heights < 0)
    rank, has_pairs = order.shape[1], np.count_nonzero(heights, axis=1)
    blocks = ((1,),) * rank
    # The rows of a read-only stack are read-only, which saves each table that step.
    ones, steps = read_only(np.ones(rank, np.intp)), read_only(np.full(rank, dt))
    rates, norms, units = read_only(rates), read_only(norms), list(map(read_only, units))

    def atoms(i: int) -> Atoms:
        f, g = (Vectors(space, side[i] if has_pairs[i] else side[i].real.copy()) for side in units)
        return Atoms(rates[i], MapStack(f, g, ones), norms[i], (), (), blocks, steps=steps)

    return [atoms(index) if plain else None for index, plain in enumerate(is_plain.tolist())]
