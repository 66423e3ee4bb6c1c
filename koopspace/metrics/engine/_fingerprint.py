"""A digest of what an object holds and of the user's code in it, the same in every process."""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, final

import attrs
import numpy as np

_SPECIAL_METHODS = "__call__", "__getitem__", "__init__"


@final
class Fingerprint:
    """What tells a value from any other. Unlike a pickle's hash, it ignores which parts are shared.

    Attributes
    ----------
    contents
        32 bytes for the data that the value holds. Classes and functions count by their names,
        and the user's own functions also by their code.
    settings
        A digest of each thing that such code reads by name: a global, a variable of an enclosing
        function, or a method or other attribute of the user's class.
    """

    def __init__(self, value: object) -> None:
        self.settings: dict[str, bytes] = {}
        self._seen: dict[int, tuple[object, bytes]] = {}
        self.contents = self._digest(value)
        self._seen.clear()

    def _digest(self, part: object) -> bytes:
        if id(part) not in self._seen:
            self._seen[id(part)] = part, b"cycle"  # holding `part` keeps its id from being reused
            label, members = _open(part)
            state = hashlib.sha256(f"{type(part).__name__} {label}".encode())
            if isinstance(part, np.ndarray) and part.dtype != object:
                state.update(part.tobytes())
            for member in members:
                state.update(self._digest(member))
            self._seen[id(part)] = part, state.digest()
            if isinstance(part, type | FunctionType):
                for name, setting in _settings(part):
                    digest = self._digest(setting)
                    self.settings[name] = self.settings.get(name, b"") + digest
        return self._seen[id(part)][1]


def _open(value: Any) -> tuple[object, Iterable[object]]:  # noqa: ANN401
    """A label for `value`, and the objects that it holds."""
    if value is None or isinstance(value, int | float | complex | str | bytes | Enum):
        return repr(value), ()
    if isinstance(value, np.ndarray):
        return (value.shape, value.dtype.str), value.flat if value.dtype == object else ()
    if isinstance(value, tuple | list):
        return "", value
    if attrs.has(kind := type(value)):
        return "", [kind, *(getattr(value, field.name) for field in attrs.fields(kind))]
    if isinstance(value, Mapping):
        return "", value.items()
    if isinstance(value, set | frozenset):
        return "", sorted(value, key=repr)
    return _open_code(value) or _open_other(value)


def _open_code(value: Any) -> tuple[object, Iterable[object]] | None:  # noqa: ANN401
    if inspect.isclass(value) or inspect.ismodule(value):
        return value.__name__, ()
    if inspect.ismethod(value):
        return "", [value.__func__, value.__self__]
    if inspect.isfunction(value):
        code = value.__code__ if _is_users(value.__module__) else None
        return value.__qualname__, [code, value.__defaults__, value.__kwdefaults__]
    if isinstance(value, CodeType):
        return value.co_names, [value.co_code, value.co_consts]
    if isinstance(value, property | cached_property):
        return "", [value.fget if isinstance(value, property) else value.func]
    if hasattr(value, "__wrapped__"):  # a static method, or a cached or compiled function
        return "", [value.__wrapped__]
    return (value.__name__, ()) if callable(value) and hasattr(value, "__name__") else None


def _open_other(value: Any) -> tuple[object, Iterable[object]]:  # noqa: ANN401
    if hasattr(value, "tolist"):  # a scalar, or another library's array
        return "", [value.tolist()]
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # a lock, an open file or the like, which may refuse with any error
        kind = type(value)
        return "", [kind, getattr(value, "__dict__", None) if _is_users(kind.__module__) else None]
    return "", [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _settings(owner: type | FunctionType) -> Iterator[tuple[str, object]]:
    if isinstance(owner, type):
        for base in owner.__mro__:
            for name, member in [*vars(base).items()] if _is_users(base.__module__) else ():
                if not name.startswith("__") or name in _SPECIAL_METHODS:
                    yield f"{base.__name__}.{name}", member
        return
    for name, cell in zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            yield name, cell.cell_contents
    if _is_users(owner.__module__):
        reads = list(_reads(owner.__code__))
        names = {name for operation, name in reads if operation in ("LOAD_GLOBAL", "LOAD_NAME")}
        yield from _named(owner.__globals__, names, {name for _, name in reads}, ())


def _named(
    namespace: Mapping[str, object], names: set[str], attributes: set[str], path: tuple[str, ...]
) -> Iterator[tuple[str, object]]:
    """Those of `names` in `namespace`, and the `attributes` of the user's modules among them."""
    for name in sorted(names.intersection(namespace).difference(path)):
        if not name.startswith("__"):
            yield ".".join((*path, name)), (value := namespace[name])
            if inspect.ismodule(value) and _is_users(value.__name__):
                yield from _named(vars(value), attributes, attributes, (*path, name))


def _reads(code: CodeType) -> Iterator[tuple[str, str]]:
    """Each instruction that uses a global or an attribute, with its name. Inner code counts too."""
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname:
            yield instruction.opname, instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _reads(instruction.argval)


def _is_users(module: str | None) -> bool:
    """Whether a module is neither Python's, ours nor installed: one that changes between runs."""
    if module is None or module.partition(".")[0] in {"koopspace", *sys.stdlib_module_names}:
        return False
    folders = Path(getattr(sys.modules.get(module), "__file__", None) or "").parts
    return {"site-packages", "dist-packages"}.isdisjoint(folders)
