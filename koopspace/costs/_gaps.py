"""Squared distances between the rows that atoms carry.

SciPy's `cdist` takes longer to import than a matrix of a hundred systems takes to compute.
"""

import numpy as np

from koopspace._numba import compile_kernel, interpreting, numba_is_loaded
from koopspace.typing import FloatArray


def squared_gaps(source: FloatArray, target: FloatArray) -> FloatArray:
    """Σ (source − target)² over the last axis."""
    size, shape = source.shape[-1], np.broadcast(source[..., 0], target[..., 0]).shape
    # In a tile one side runs along the last axis alone, so the pairs are a table of distances.
    for down, across in (source, target), (target, source):
        if down.ndim == 4 and down.shape[-2] == 1 and across.size == across.shape[-2] * size:
            sides = (np.array(x.reshape(-1, size).T, float, order="C") for x in (down, across))
            return _table(*sides).reshape(shape)
    return np.asarray(np.sum((source - target) ** 2, axis=-1))


def _table(rows: FloatArray, columns: FloatArray) -> FloatArray:
    """Between the columns of the two, with no temporary larger than the result, or with none."""
    table = np.zeros((rows.shape[1], columns.shape[1]))
    if numba_is_loaded():
        compile_kernel(_add_squares, ", ".join(["float64[:, ::1]"] * 3))(rows, columns, table)
    else:
        with interpreting():
            for own, others in zip(rows, columns, strict=True):
                table += (own[:, None] - others) ** 2
    return table


def _add_squares(rows: FloatArray, columns: FloatArray, table: FloatArray) -> None:
    for i in range(len(table)):
        for k in range(len(rows)):
            own, others, totals = rows[k, i], columns[k], table[i]
            for j in range(len(others)):
                totals[j] += (own - others[j]) * (own - others[j])
