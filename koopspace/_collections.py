"""The static type of a collection of systems."""

from collections.abc import Iterator, Sequence, Set, ValuesView
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")

Many: TypeAlias = Sequence[T] | Iterator[T] | Set[T] | ValuesView[T] | NDArray[np.object_]
"""Not `Iterable`, since to a type checker an array of numbers is an iterable of anything."""
