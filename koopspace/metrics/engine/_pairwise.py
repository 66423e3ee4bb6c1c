"""The distance matrix of a collection, one pair of blocks at a time."""

from collections.abc import Iterable
from itertools import combinations_with_replacement, product
from os import PathLike

import numpy as np

from koopspace import _checks as check
from koopspace._jobs import job_count, run_jobs, with_progress
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.metrics.engine._batch import (
    Batch,
    Item,
    Panel,
    between,
    prepare,
    split,
    there_and_back,
)
from koopspace.metrics.engine._matrix_file import MatrixFile
from koopspace.typing import FloatArray

# With no more jobs than this, starting workers takes longer than the work.
_FEW_JOBS = 3


def pairwise(
    batch: Batch[Item, Panel],
    xs: Iterable[object],
    ys: Iterable[object] | None,
    *,
    out: str | PathLike[str] | FloatArray | None,
    n_jobs: int,
    progress: bool,
) -> FloatArray:
    """See `Metric.pairwise`. A batch with `layers` takes no `out`."""
    n_jobs, progress = job_count(n_jobs, "n_jobs"), check.flag(progress, "progress")
    systems = {"xs": check.items(xs, "xs")}
    if ys is not None:
        systems["ys"] = check.items(ys, "ys")
    sides = prepare(batch, systems)
    rows, columns, is_square = sides[0], sides[-1], ys is None
    shape = len(rows), len(columns)
    tuned = batch.tuned(rows, columns, shape[0] * shape[1] // (1 + is_square))
    if is_square:
        blocks = split(batch, rows)
        jobs = list(combinations_with_replacement(blocks, 2))
    else:
        row_blocks = split(batch, rows, against=columns)
        column_blocks = split(batch, columns, against=rows)
        blocks, jobs = row_blocks + column_blocks, list(product(row_blocks, column_blocks))

    def fill(matrix: FloatArray, first: int) -> Iterable[int]:
        """Do the jobs from `first` on, yielding how many are finished after each."""
        tiles = run_jobs(
            there_and_back if is_square else between,
            ((tuned, a, None if a is b else b) for a, b in jobs[first:]),
            n_jobs=n_jobs if len(jobs) > _FEW_JOBS else 1,
            shared=blocks,
        )
        shown = with_progress(tiles, total=len(jobs) - first, label="pairwise", show=progress)
        for done, (forward, backward) in enumerate(shown, first):
            a, b = jobs[done]
            matrix[..., a.span, b.span] = forward
            if backward is not None:
                matrix[..., b.span, a.span] = backward
            yield done + 1

    if not isinstance(out, str | PathLike):
        matrix = np.empty(batch.layers + shape) if out is None else _checked_array(out, shape)
        for _ in fill(matrix, 0):
            pass
        return matrix

    def is_reproduced(matrix: FloatArray) -> bool:
        a, b = jobs[0]
        return np.allclose(matrix[a.span, b.span], between(tuned, a, b)[0], rtol=1e-9, atol=1e-12)

    layout = [block.stop for block in blocks]
    return MatrixFile(out, shape, inputs=(batch, systems), layout=layout).complete(
        fill, is_reproduced
    )


def _checked_array(out: object, shape: tuple[int, int]) -> FloatArray:
    if not isinstance(out, np.ndarray):
        raise InvalidTypeError(f"out must be a path or an array, got {check.describe(out)}")
    if out.shape != shape or out.dtype != np.float64 or not out.flags.writeable:
        state = "writable" if out.flags.writeable else "read-only"
        raise InvalidValueError(
            f"out must be a writable float64 array of shape {shape}, got a {state} {out.dtype} "
            f"array of shape {out.shape}"
        )
    return out
