"""The container: a few flat arrays in an .npz, written atomically and read with care."""

import io
import os
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any, Final

import numpy as np

from koopspace._locks import hidden_beside, sole_writer
from koopspace.errors import SizeLimitError, StorageError
from koopspace.storage._arrays import DTYPES, AnyArray

VERSION: Final = 2
_MARK: Final = "koopspace"
_MEMBERS: Final = {_MARK: DTYPES["int64"], "header": np.dtype(np.uint8), **DTYPES}
# What zipfile and NumPy raise on damaged bytes. RuntimeError is for encryption and unknown methods.
_DAMAGE: Final = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError),
    *(ValueError, TypeError, LookupError, SyntaxError, TokenError),
)


def write(path: Path, header: bytes, pools: Mapping[str, AnyArray]) -> None:
    """Replace the file at `path`, or leave it whole."""
    target = path.resolve()  # write through a link, and not over it
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise StorageError(f"path must name a file in a folder that exists, got {str(path)!r}")
    members: dict[str, Any] = {
        _MARK: np.array([VERSION], _MEMBERS[_MARK]),
        "header": np.frombuffer(header, np.uint8),
        **pools,
    }
    draft = hidden_beside(target, ".tmp")
    with sole_writer(target, wait=True):
        try:
            draft.unlink(missing_ok=True)  # left by a save that was killed
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                np.savez(file, **members)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def read(path: Path, max_bytes: int) -> tuple[bytes, dict[str, AnyArray]]:
    """The header and the read-only flat arrays. No size is trusted before it has been checked."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = _members(archive, max_bytes)
        except (StorageError, SizeLimitError):
            raise
        except _DAMAGE as error:
            raise StorageError(
                f"it is truncated, damaged or no .npz file ({error}): copy or save it again"
            ) from error
    return members.pop("header").tobytes(), members


def _members(archive: zipfile.ZipFile, max_bytes: int) -> dict[str, AnyArray]:
    names = sorted(archive.namelist())
    if f"{_MARK}.npy" not in names or archive.getinfo(f"{_MARK}.npy").file_size > 1024:
        raise StorageError("it is not a koopspace file: numpy.load reads plain .npz files")
    if (version := _member(archive, _MARK).tolist()) not in ([1], [VERSION]):
        raise StorageError(
            f"it has format version {', '.join(map(str, version))}, and this koopspace reads "
            f"versions up to {VERSION}: upgrade koopspace"
        )
    if names != (expected := sorted(f"{name}.npy" for name in _MEMBERS)):
        raise StorageError(f"it must hold exactly {expected}, but holds {names[:10]}")
    if (size := sum(info.file_size for info in archive.infolist())) > max_bytes:
        raise SizeLimitError(
            f"it declares {size:,} bytes, above max_bytes={max_bytes:,}: raise that if you trust it"
        )
    return {name: _member(archive, name) for name in _MEMBERS if name != _MARK}


def _member(archive: zipfile.ZipFile, name: str) -> AnyArray:
    npy: Any = np.lib.format  # untyped in some versions of NumPy
    info, wanted = archive.getinfo(f"{name}.npy"), _MEMBERS[name]
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise StorageError(f"{name} must be stored or deflated, as NumPy writes it")
    with archive.open(info) as file:
        content = file.read(info.file_size)  # zipfile checks the CRC before anything is parsed
    stream = io.BytesIO(content)
    if npy.read_magic(stream) != (1, 0):
        raise StorageError(f"{name} must be in version 1.0 of the .npy format")
    shape, _, dtype = npy.read_array_header_1_0(stream)
    room = len(content) - stream.tell()
    if dtype != wanted or len(shape) != 1 or shape[0] * dtype.itemsize != room:
        raise StorageError(
            f"{name} must be a flat array of {wanted} that fills its {room:,} bytes, but "
            f"declares {dtype} of shape {shape}"
        )
    array = np.frombuffer(content, wanted, offset=stream.tell())
    if (is_nan := np.isnan(array)).any():
        raise StorageError(f"entry {is_nan.argmax():,} of the {name} arrays is not a number")
    return array
