"""Imports of optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from koopspace.errors import MissingExtraError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional dependency, so that its absence names the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this feature needs {error.name}, which comes with the extra koopspace[{extra}]: "
            f'run pip install ".[{extra}]" in the koopspace checkout'
        ) from error
