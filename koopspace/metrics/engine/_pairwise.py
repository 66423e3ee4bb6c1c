"""The distance matrix of a collection, one pair of blocks at a time."""

from collections.abc import Callable, Iterable
from itertools import combinations_with_replacement, product
from os import PathLike
from pathlib import Path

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
from koopspace.metrics.engine._matrix_file import Area, Job, Tiles, complete
from koopspace.typing import FloatArray

# With no more jobs than this, starting workers takes longer than the work.
_FEW_JOBS = 3


def pairwise(
    batch: Batch[Item, Panel],
    xs: Iterable[object],
    ys: Iterable[object] | None,
    *,
    out: str | PathLike[str] | FloatArray | None,
    n_jobs: int | None,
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
        blocks = split(tuned, rows)
        jobs = list(combinations_with_replacement(blocks, 2))
    else:
        row_blocks = split(tuned, rows, against=columns)
        column_blocks = split(tuned, columns, against=rows)
        blocks, jobs = row_blocks + column_blocks, list(product(row_blocks, column_blocks))

    compare = there_and_back if is_square else between

    def fill(steps: Iterable[int], put: Callable[[int, Tiles], None]) -> None:
        chosen = {step: jobs[step] for step in steps}
        with run_jobs(
            compare,
            ((tuned, a, None if a is b else b) for a, b in chosen.values()),
            n_jobs=n_jobs if len(chosen) > _FEW_JOBS else 1,
            shared=blocks,
        ) as results:
            shown = with_progress(results, total=len(chosen), label="pairwise", show=progress)
            for tiles, step in zip(shown, chosen, strict=True):
                put(step, tiles)

    def areas(step: int) -> list[Area]:
        a, b = jobs[step]
        return [(a.span, b.span), (b.span, a.span)][: 1 + (is_square and a is not b)]

    if isinstance(out, str | PathLike):

        def repeat(step: int) -> FloatArray:
            return between(tuned, *jobs[step])[0]

        layout = [block.stop for block in blocks]
        job = Job(batch, systems, layout, shape, len(jobs), areas, fill, repeat)
        return complete(Path(out), job)

    matrix = np.empty(batch.layers + shape) if out is None else _checked_array(out, shape)

    def put(step: int, tiles: Tiles) -> None:
        for area, tile in zip(areas(step), tiles, strict=False):
            matrix[..., *area] = tile

    fill(range(len(jobs)), put)
    return matrix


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
