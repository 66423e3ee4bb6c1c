"""One writer at a time for a file, across threads and processes."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from koopspace.errors import StorageError


def hidden_beside(path: Path, suffix: str) -> Path:
    """A hidden name that belongs to `path`, so that its next writer finds what a killed one left.

    It holds a digest, since the name itself may leave no room for a suffix.
    """
    digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]
    return path.with_name(f".koopspace-{digest}{suffix}")


@contextmanager
def sole_writer(path: Path, *, wait: bool) -> Iterator[None]:
    """Hold the right to write `path`. The operating system takes it back from a killed process."""
    from filelock import FileLock, Timeout

    marker = hidden_beside(path, ".lock")
    try:
        held = FileLock(marker).acquire(blocking=wait, poll_interval=0.01)
    except Timeout:
        raise StorageError(
            f"another job is writing {path}: wait for it to end, or pass another path"
        ) from None
    with held:
        try:
            yield
        finally:
            # filelock lets no waiter keep a lock on a file that was removed while it was held.
            with suppress(OSError):  # Windows refuses, and there filelock removes it
                marker.unlink()
