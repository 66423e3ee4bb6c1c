"""Immutability for objects that hold arrays."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Scalar = TypeVar("Scalar", bound=np.generic)
Holder = TypeVar("Holder", bound="HoldsArrays")


def read_only(array: NDArray[Scalar]) -> NDArray[Scalar]:
    """A view of `array` that cannot be written through. The array itself is left as it is."""
    if array.flags.writeable:
        array = array.view()
        array.setflags(write=False)
    return array


def by_value(value: object) -> Hashable:
    """An attrs `eq` key under which arrays, and tuples of them, compare and hash by content."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, (value + 0).tobytes()  # adding 0 turns −0.0 into 0.0
    if isinstance(value, tuple):
        return tuple(map(by_value, value))
    return value


def _freeze(value: object) -> object:
    if isinstance(value, np.ndarray):
        return read_only(value)
    if type(value) is tuple and value and isinstance(value[0], np.ndarray):
        return tuple(map(_freeze, value))
    return value


class HoldsArrays:
    """Base of frozen attrs classes with array fields, which it keeps read-only.

    Pickle and `deepcopy` hand back writable arrays, so restoring freezes them again.
    """

    __slots__ = ()

    def __attrs_post_init__(self) -> None:
        for field in getattr(self, "__attrs_attrs__", ()):
            value = getattr(self, field.name)
            if isinstance(value, (np.ndarray, tuple)) and (kept := _freeze(value)) is not value:
                object.__setattr__(self, field.name, kept)

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        names = (field.name for field in getattr(self, "__attrs_attrs__", ()))
        return restore, (type(self), {name: getattr(self, name) for name in names})


def restore(kind: type[Holder], state: dict[str, object]) -> Holder:
    """The object that had these fields, without running its constructor or its checks."""
    restored = object.__new__(kind)
    for name, value in state.items():
        object.__setattr__(restored, name, _freeze(value))
    return restored
