"""Warnings that a collection of fits gives once, and not once for each series."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from koopspace._warnings import warn
from koopspace.errors import FilteredModesWarning

# `warnings.catch_warnings` would do, if threads did not share its state.
_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


def report_filtering(message: str) -> None:
    """Give a `FilteredModesWarning`, unless the caller is inside `held_back`."""
    held = _held.get()
    if held is None:
        warn(message, FilteredModesWarning)
    else:
        held.append(message)


@contextmanager
def held_back() -> Iterator[list[str]]:
    """Collect what this thread reports, in place of warning."""
    messages: list[str] = []
    token = _held.set(messages)
    try:
        yield messages
    finally:
        _held.reset(token)
