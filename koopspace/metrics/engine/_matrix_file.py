"""A distance matrix on disk, which an interrupted job can finish later.

The file is a `.npy` array followed by a record that NumPy ignores. It is written under the name
`<path>.partial`, so whatever has the name `path` is complete.
"""

import time
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import final

import numpy as np
from attrs import frozen
from numpy.lib.format import open_memmap

from koopspace.errors import StorageError
from koopspace.metrics.engine._fingerprint import fingerprint
from koopspace.typing import FloatArray

_RECORD = np.dtype([("magic", "S16"), ("inputs", "V32"), ("layout", "V32"), ("done", "<i8")])
_MAGIC = b"koopspace.tiles1"
_CHECKPOINT_SECONDS = 10.0

_mapped: "Callable[..., np.memmap[tuple[int, ...], np.dtype[np.float64]]]" = open_memmap


@final
@frozen
class MatrixFile:
    """The matrix at `path`, for one job: `inputs` decide its values and `layout` its steps."""

    path: str | PathLike[str]
    shape: tuple[int, int]
    inputs: object
    layout: object

    def complete(
        self,
        fill: Callable[[FloatArray, int], Iterable[int]],
        is_reproduced: Callable[[FloatArray], bool],
    ) -> FloatArray:
        """The finished matrix, mapped read-only.

        `fill(matrix, done)` does the steps after the first `done`, and yields the running count.
        `is_reproduced` repeats the first step, which catches a cost whose code has been edited.
        """
        final_path = Path(self.path)
        partial = final_path.with_name(f"{final_path.name}.partial")
        record = np.array((_MAGIC, fingerprint(self.inputs), fingerprint(self.layout), 0), _RECORD)
        if not final_path.parent.is_dir():
            raise StorageError(
                f"out is in {final_path.parent}, which is no folder: create it first"
            )
        if final_path.exists():
            self._steps_done(final_path, record, is_reproduced)
        else:
            if not partial.exists():
                self._create(partial, record)
            done = self._steps_done(partial, record, is_reproduced)
            if _read_record(partial)["layout"] != record["layout"]:
                done = 0
            self._resume(partial, record, fill, done)
            partial.replace(final_path)
        return _mapped(final_path, "r")

    def _create(self, partial: Path, record: np.ndarray) -> None:
        draft = partial.with_suffix(".new")
        _mapped(draft, "w+", np.float64, self.shape)
        with draft.open("ab") as file:
            file.write(record.tobytes())
        draft.replace(partial)

    def _steps_done(
        self, path: Path, record: np.ndarray, is_reproduced: Callable[[FloatArray], bool]
    ) -> int:
        found = _read_record(path)
        way_out = "delete it, or pass another path as out"
        if found["magic"] != _MAGIC:
            raise StorageError(f"{path} exists, and is not a matrix from pairwise: {way_out}")
        done = int(found["done"])
        if found["inputs"] != record["inputs"] or (done and not is_reproduced(_mapped(path, "r"))):
            raise StorageError(f"{path} was left by other systems or another metric: {way_out}")
        return done

    def _resume(
        self,
        partial: Path,
        record: np.ndarray,
        fill: Callable[[FloatArray, int], Iterable[int]],
        done: int,
    ) -> None:
        matrix = _mapped(partial, "r+")

        def checkpoint() -> None:
            matrix.flush()  # the record must never claim more than the disk holds
            with partial.open("r+b") as file:
                file.seek(-_RECORD.itemsize, 2)
                file.write(record.tobytes())

        record["done"], due = done, time.monotonic()
        try:
            for record["done"] in fill(matrix, done):
                if time.monotonic() >= due:
                    checkpoint()
                    due = time.monotonic() + _CHECKPOINT_SECONDS
        finally:
            checkpoint()


def _read_record(path: Path) -> np.ndarray:
    offset = path.stat().st_size - _RECORD.itemsize
    if offset < 0 or not path.is_file():
        return np.zeros((), _RECORD)
    return np.fromfile(path, _RECORD, count=1, offset=offset).reshape(())
