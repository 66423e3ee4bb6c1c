"""A distance matrix on disk, which an interrupted job can finish later.

The file is a `.npy` array followed by a record that NumPy ignores. It is written under the name
`<path>.partial`, so whatever has the name `path` was complete. A step counts as done only while its
entries match its checksum, so neither a crash nor later damage can pass for a result.
"""

import errno
import hashlib
import io
import os
import shutil
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, final

import numpy as np
from attrs import frozen

from koopspace._locks import hidden_beside, sole_writer
from koopspace.errors import StorageError
from koopspace.metrics.engine._fingerprint import Fingerprint
from koopspace.typing import FloatArray

Area: TypeAlias = tuple[slice, slice]
Tiles: TypeAlias = tuple[FloatArray, FloatArray | None]

_ENTRY, _CHECKSUM = np.dtype("<f8"), np.dtype("<i8")
_SETTING = np.dtype([("name", "<u8"), ("value", "<u8")])
_END = np.dtype([("magic", "S16"), ("inputs", "V32"), ("layout", "V32"), ("settings", "<u8")])
_MAGIC = b"koopspace.tiles2"
_WAY_OUT = "delete it, or pass another path as out"


@final
@frozen(eq=False)
class Job:
    """The making of one matrix, in `steps`.

    Attributes
    ----------
    metric, systems
        What decides the entries.
    layout
        What decides the steps.
    areas
        The places in the matrix of a step's tiles.
    fill
        Computes some steps, and hands each with its tiles to a function.
    repeat
        Computes the first tile of one step.
    """

    metric: object
    systems: object
    layout: object
    shape: tuple[int, int]
    steps: int
    areas: Callable[[int], list[Area]]
    fill: Callable[[Iterable[int], Callable[[int, Tiles], None]], None]
    repeat: Callable[[int], FloatArray]


def complete(path: Path, job: Job) -> FloatArray:
    """The finished matrix at `path`, mapped read-only. Only what is missing there is computed."""
    path = path.resolve()  # two names of one file must meet at one lock
    if not path.parent.is_dir():
        raise StorageError(f"out is in {path.parent}, which is no folder: create it first")
    matrix, partial = _MatrixFile(job), path.with_name(f"{path.name}.partial")
    if path.exists() and matrix.inspect(path) == []:  # readers need no lock, and no right to write
        return matrix.mapped(path)
    with sole_writer(path, wait=False):
        found = next((place for place in (path, partial) if place.exists()), None)
        missing = None if found is None else matrix.inspect(found)
        if found is None or missing is None:
            matrix.create(partial, draft=hidden_beside(path, ".tmp"))
        else:
            found.replace(partial)
        with partial.open("r+b") as file:
            matrix.fill(file, range(job.steps) if missing is None else missing)
            written = os.fstat(file.fileno())
        if not (partial.exists() and os.path.samestat(written, partial.stat())):
            raise StorageError(
                f"{partial} was deleted or replaced while this job wrote it: repeat the call"
            )
        partial.replace(path)
        return matrix.mapped(path)


@final
class _MatrixFile:
    """The bytes of a job's file: header, entries, a checksum for each step, settings and end."""

    def __init__(self, job: Job) -> None:
        self._job, self._inputs = job, Fingerprint((job.metric, job.systems))
        self._layout = Fingerprint(job.layout).contents
        npy: Any = np.lib.format  # untyped in some versions of NumPy
        header = io.BytesIO()
        npy.write_array_header_1_0(
            header, {"descr": _ENTRY.str, "fortran_order": False, "shape": job.shape}
        )
        self._header = header.getvalue()
        self._checksums_at = self._offset(job.shape[0], 0)
        self._settings_at = self._checksums_at + job.steps * _CHECKSUM.itemsize

    def mapped(self, path: Path) -> FloatArray:
        return np.memmap(path, _ENTRY, "r", len(self._header), self._job.shape)

    def create(self, path: Path, *, draft: Path) -> None:
        draft.unlink(missing_ok=True)  # left by a job that was killed
        if (disk := shutil.disk_usage(path.parent)).total > 0 and disk.free < self._settings_at:
            raise OSError(
                errno.ENOSPC,
                f"out needs {self._settings_at:,} bytes, and {path.parent} has {disk.free:,} "
                "free: make room, or pass a path on another disk",
            )
        settings = _as_table(self._inputs.settings)
        end = np.array((_MAGIC, self._inputs.contents, self._layout, len(settings)), _END)
        try:
            with draft.open("xb") as file:
                file.write(self._header)
                file.seek(self._settings_at)
                file.write(settings.tobytes() + end.tobytes())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def inspect(self, path: Path) -> list[int] | None:
        """The steps that the file lacks, or None if it has others. Another job's is refused."""
        size = path.stat().st_size if path.is_file() else 0
        end = np.fromfile(path, _END, 1, offset=size - _END.itemsize) if size > 128 else None
        if end is None or end["magic"] != _MAGIC:
            raise StorageError(
                f"{path} exists, and is not a matrix from pairwise, or one of an older koopspace, "
                f"or has lost its end: {_WAY_OUT}"
            )
        other = f"{path} was left by other systems or another metric"
        if end["inputs"].tobytes() != self._inputs.contents:
            raise StorageError(f"{other}: {_WAY_OUT}")
        count = int(end["settings"][0])
        settings_at = size - _END.itemsize - count * _SETTING.itemsize
        if settings_at < self._checksums_at:
            raise StorageError(f"{path} is damaged: {_WAY_OUT}")
        if changed := self._changed(np.fromfile(path, _SETTING, count, offset=settings_at)):
            raise StorageError(f"{other}, since {changed} has changed: {_WAY_OUT}")
        if (end["layout"].tobytes(), settings_at) != (self._layout, self._settings_at):
            return None
        job, matrix = self._job, self.mapped(path)
        checksums = np.fromfile(path, _CHECKSUM, job.steps, offset=self._checksums_at)
        done = [
            step
            for step in np.flatnonzero(checksums).tolist()
            if checksums[step] == _checksum(matrix[area] for area in job.areas(step))
        ]
        # A cost may also read what no fingerprint sees, such as a file or an installed package.
        for step in {*done[:1], *done[-1:]}:
            if not np.allclose(matrix[job.areas(step)[0]], job.repeat(step), 1e-9, 1e-12):
                raise StorageError(f"{other}: {_WAY_OUT}")
        if np.fromfile(path, np.uint8, len(self._header)).tobytes() != self._header:
            if not job.steps:
                return None
            done = done[1:]  # `fill` writes the header again
        return sorted(set(range(job.steps)).difference(done))

    def fill(self, file: BinaryIO, steps: Iterable[int]) -> None:
        # These are plain writes. Through a memory map, a full disk would kill the interpreter.
        def put(step: int, tiles: Tiles) -> None:
            kept = [np.ascontiguousarray(tile, _ENTRY) for tile in tiles if tile is not None]
            for (rows, columns), tile in zip(self._job.areas(step), kept, strict=True):
                for index, row in enumerate(tile, rows.start):
                    file.seek(self._offset(index, columns.start))
                    file.write(row.data)
            file.seek(self._checksums_at + step * _CHECKSUM.itemsize)
            file.write(np.array(_checksum(kept), _CHECKSUM).tobytes())
            file.flush()

        file.write(self._header)
        before = Fingerprint(self._job.metric).settings
        try:
            self._job.fill(steps, put)
        finally:
            # What the job itself has changed, such as a cache or a counter, is not a setting.
            after = Fingerprint(self._job.metric).settings
            moved = _as_table({name: b"" for name in before if after.get(name) != before[name]})
            file.seek(self._settings_at)
            settings = np.frombuffer(bytearray(file.read()[: -_END.itemsize]), _SETTING)
            settings["name"][np.isin(settings["name"], moved["name"])] = 0
            file.seek(self._settings_at)
            file.write(settings.tobytes())
        file.flush()
        os.fsync(file.fileno())

    def _offset(self, row: int, column: int) -> int:
        return len(self._header) + (row * self._job.shape[1] + column) * _ENTRY.itemsize

    def _changed(self, saved: np.ndarray) -> str | None:
        """The first of the `saved` settings that has another value now."""
        table = _as_table(self._inputs.settings)
        names = dict(zip(table["name"].tolist(), self._inputs.settings, strict=True))
        lost = sorted(set(saved.tolist()) - set(table.tolist()))
        return next((names.get(name, "its code") for name, _ in lost if name), None)


def _as_table(settings: Mapping[str, bytes]) -> np.ndarray:
    parts = (part for name, value in settings.items() for part in (name.encode(), value))
    return np.frombuffer(b"".join(hashlib.sha256(part).digest()[:8] for part in parts), _SETTING)


def _checksum(tiles: Iterable[FloatArray]) -> int:
    """CRC-32 plus 1, so that the zeros of a new file claim no step."""
    value = 0
    for tile in tiles:
        value = zlib.crc32(np.ascontiguousarray(tile).data, value)
    return value + 1
