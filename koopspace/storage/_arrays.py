"""Arrays in documents: written out in JSON, or placed in a file's flat arrays."""

import math
from collections.abc import Hashable, Mapping
from typing import Annotated, Any, Final, Literal, TypeAlias, final, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from koopspace._frozen import by_value, read_only
from koopspace.errors import StorageError

AnyArray: TypeAlias = NDArray[Any]
Document: TypeAlias = dict[str, JsonValue]
Count: TypeAlias = Annotated[int, Field(ge=0, lt=2**63)]
Dtype: TypeAlias = Literal["float64", "complex128", "int64"]

DTYPES: Final[dict[str, np.dtype[Any]]] = {
    name: np.dtype(name).newbyteorder("<") for name in get_args(Dtype)
}
_NAMES: Final = {np.dtype(name): name for name in DTYPES}


class Strict(BaseModel):
    """Base of every part of a document: no unknown keys, no NaN, and no "1" or true for 1."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, frozen=True)


def _dtype(array: AnyArray) -> str:
    if array.dtype not in _NAMES:
        raise StorageError(
            f"an array of {array.dtype} cannot be stored: hold it as one of {', '.join(DTYPES)}"
        )
    return _NAMES[array.dtype]


@final
class Inline(Strict):
    """An array with its entries in row-major order, a complex one as real then imaginary part."""

    model_config = ConfigDict(title="Array")

    dtype: Dtype = "float64"
    shape: Annotated[list[Count], Field(max_length=8)]
    data: list[Annotated[int, Field(ge=-(2**63), lt=2**63)] | float]

    @staticmethod
    def write(array: AnyArray) -> Document:
        """The document of `array`."""
        dtype, flat = _dtype(array), array.flatten()
        entries = flat.view(np.float64) if dtype == "complex128" else flat
        data: list[JsonValue] = [*entries.tolist()]
        return {"dtype": dtype, "shape": list(array.shape), "data": data}

    def read(self) -> AnyArray:
        """The array, read-only."""
        size = math.prod(self.shape) * (2 if self.dtype == "complex128" else 1)
        if size != len(self.data):
            raise StorageError(f"shape {self.shape} needs {size} numbers, got {len(self.data)}")
        if self.dtype == "int64" and not all(type(x) is int for x in self.data):
            raise StorageError("data must hold integers, as dtype is int64")
        flat = np.array(self.data, np.int64 if self.dtype == "int64" else np.float64)
        return read_only(flat.view(self.dtype).reshape(self.shape))


@final
class Placed(Strict):
    """An array whose entries begin at `start` in the file's flat array of its `dtype`."""

    dtype: Dtype
    shape: Annotated[list[Count], Field(max_length=8)]
    start: Count
    order: Literal["C", "F"] = "C"

    def read(self, pools: Mapping[str, AnyArray], *, is_finite: bool = True) -> AnyArray:
        """A view of the entries, whatever the shape claims. Unless `is_finite`, inf may be one."""
        pool, stop = pools[self.dtype], self.start + math.prod(self.shape)
        if stop > len(pool):
            raise StorageError(
                f"an array of shape {self.shape} ends at entry {stop:,} of {self.dtype}, which has "
                f"{len(pool):,}"
            )
        entries = pool[self.start : stop]
        if not (allowed := np.isfinite(entries) if is_finite else ~np.isnan(entries)).all():
            raise StorageError(
                f"an array of shape {self.shape} holds {entries[allowed.argmin()]}, not finite"
            )
        return entries.reshape(self.shape, order=self.order)


@final
class Pools:
    """The flat arrays of a file that is being written. A shared array is placed once."""

    def __init__(self) -> None:
        self._parts: dict[str, list[AnyArray]] = {name: [] for name in DTYPES}
        self._sizes = dict.fromkeys(DTYPES, 0)
        self._by_content: dict[Hashable, Document] = {}
        # Each array is kept with its place, so that no other can take over its address.
        self._by_address: dict[Hashable, tuple[AnyArray, Document]] = {}

    def place(self, array: AnyArray, *, merge_equal: bool = False) -> Document:
        """The `Placed` document of `array`; with `merge_equal`, that of any equal one before it."""
        address = array.ctypes.data, array.shape, array.strides, array.dtype
        if address not in self._by_address:
            content = by_value(array) if merge_equal else address
            if content not in self._by_content:
                self._by_content[content] = self._append(array)
            self._by_address[address] = array, self._by_content[content]
        return self._by_address[address][1]

    def arrays(self) -> dict[str, AnyArray]:
        """One flat array for each type."""
        return {
            name: np.concatenate([np.empty(0, dtype), *self._parts[name]], dtype=dtype)
            for name, dtype in DTYPES.items()
        }

    def _append(self, array: AnyArray) -> Document:
        name = _dtype(array)
        placed: Document = {"dtype": name, "shape": list(array.shape), "start": self._sizes[name]}
        # BLAS rounds differently in the two layouts, and a loaded operator must round as its
        # original does.
        if array.ndim == 2 and not array.flags.c_contiguous and array.strides[0] < array.strides[1]:
            placed["order"], array = "F", array.T
        self._parts[name].append(array.ravel())
        self._sizes[name] += array.size
        return placed
