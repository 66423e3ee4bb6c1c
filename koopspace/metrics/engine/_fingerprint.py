"""A digest of what an object holds, which is the same in every process."""

import hashlib
import inspect
from collections.abc import Iterable, Mapping
from enum import Enum

import attrs
import numpy as np


def fingerprint(value: object) -> bytes:
    """32 bytes that tell `value` from any object with other contents.

    Unlike a hash of a pickle, it ignores caches and which parts are shared, and accepts lambdas.
    Code counts by its name alone.
    """
    seen: dict[int, tuple[object, bytes]] = {}

    def digest(part: object) -> bytes:
        if id(part) not in seen:
            seen[id(part)] = part, b"cycle"  # holding `part` keeps its id from being reused
            label, members = _open(part)
            state = hashlib.sha256(f"{type(part).__name__} {label}".encode())
            if isinstance(part, np.ndarray) and part.dtype != object:
                state.update(part.tobytes())
            for member in members:
                state.update(digest(member))
            seen[id(part)] = part, state.digest()
        return seen[id(part)][1]

    return digest(value)


def _open(value: object) -> tuple[object, Iterable[object]]:
    """A label for `value`, and the objects that it holds."""
    if value is None or isinstance(value, int | float | complex | str | bytes | Enum):
        return repr(value), ()
    if isinstance(value, np.ndarray):
        return (value.shape, value.dtype.str), value.flat if value.dtype == object else ()
    if isinstance(value, tuple | list):
        return "", value
    if isinstance(value, Mapping):
        return "", value.items()
    if isinstance(value, set | frozenset):
        return "", sorted(value, key=repr)
    if attrs.has(kind := type(value)):
        return "", [getattr(value, field.name) for field in attrs.fields(kind)]
    if inspect.ismethod(value):
        return value.__name__, [value.__self__]
    if inspect.isfunction(value):
        return value.__qualname__, [value.__defaults__, inspect.getclosurevars(value).nonlocals]
    if hasattr(value, "__name__"):  # a class, a module or a compiled function
        return value.__name__, ()
    return "", [value.__getstate__()]
