"""Warnings that a collection of fits gives once, and errors that name the fit that failed."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

from koopspace._warnings import warn
from koopspace.errors import KoopspaceError, KoopspaceWarning

Notices: TypeAlias = dict[type[KoopspaceWarning], str]
"""The first message of each kind of warning."""

# `warnings.catch_warnings` would do, if threads did not share its state.
_held: ContextVar[Notices | None] = ContextVar("held", default=None)


def report(message: str, kind: type[KoopspaceWarning]) -> None:
    """Give a warning, unless the caller is inside `held_back`."""
    held = _held.get()
    if held is None:
        warn(message, kind)
    else:
        held.setdefault(kind, message)


@contextmanager
def held_back() -> Iterator[Notices]:
    """Collect what this thread reports, in place of warning."""
    notices: Notices = {}
    token = _held.set(notices)
    try:
        yield notices
    finally:
        _held.reset(token)


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Name `culprit` in any error, whose type is kept."""
    try:
        yield
    except KoopspaceError as error:
        raise type(error)(f"{culprit}: {error}") from error
    except Exception as error:
        error.add_note(f"while fitting {culprit}")
        raise
