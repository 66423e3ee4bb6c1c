"""Further values that atoms carry, by name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Final, final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays
from koopspace.errors import InvalidValueError
from koopspace.typing import Array, ArrayLike, BoolArray

_FITTED = "amplitude", "standard_error", "sensor_shape", "coupling", "value_quantiles", "shear"


@final
@frozen(eq=False, repr=False)
class AtomColumns(HoldsArrays):
    """Named arrays with one entry, or one row, for each atom. `columns[name]` reads one.

    On a single `SpectralAtom` the axis over atoms is left out.

    Attributes
    ----------
    names, arrays
        The columns, in the order in which they were added.
    """

    names: tuple[str, ...] = ()
    arrays: tuple[Array, ...] = ()

    def __repr__(self) -> str:
        return f"<AtomColumns {list(self.names)}>"

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Array:
        if name in _FITTED and name not in self.names:
            raise InvalidValueError(
                f"these atoms have no {name}, which only a fit can measure: use ReducedRank, or "
                "with debias=False take estimator.fit(x).operator. Sums, products and barycenters "
                f"have none; to give your own, use with_columns({name}=...)"
            )
        if name not in self.names:
            raise InvalidValueError(
                f"these atoms have no column {check.describe(name)}, only {list(self.names)}: add "
                f"it with measure.with_columns({name}=...)"
            )
        return self.arrays[self.names.index(name)]

    def items(self) -> Iterator[tuple[str, Array]]:
        """Each name with its array."""
        return zip(self.names, self.arrays, strict=True)

    def updated(self, columns: Mapping[str, ArrayLike], *, atoms: int) -> "AtomColumns":
        """These columns, with `columns` added or put in their place, for so many `atoms`."""
        merged = dict(self.items())
        for name, values in columns.items():
            merged[name] = array = check.array(values, name, ndim=(1, 2))
            if len(array) != atoms:
                raise InvalidValueError(
                    f"{name} has {len(array)} entries for {atoms} atoms: give one each"
                )
        return AtomColumns(tuple(merged), tuple(merged.values()))

    def take(self, index: int | BoolArray | None) -> "AtomColumns":
        """Those of one atom or of some. None gives a single atom's columns their axis back."""
        if not self.names:
            return self
        return AtomColumns(self.names, tuple(array[index, ...] for array in self.arrays))

    def mapped(self, name: str, change: Callable[[Array], Array]) -> "AtomColumns":
        """These columns, with `change` applied to the one of this `name` if there is one."""
        if name not in self.names:
            return self
        arrays = (
            np.asarray(change(array)) if key == name else array for key, array in self.items()
        )
        return AtomColumns(self.names, tuple(arrays))

    @staticmethod
    def concatenate(parts: "Sequence[AtomColumns]") -> "AtomColumns":
        """The columns that all `parts` have, with rows of one shape, laid end to end."""
        joined = {
            name: np.concatenate([part[name] for part in parts])
            for name, first in parts[0].items()
            if all(name in part.names and part[name].shape[1:] == first.shape[1:] for part in parts)
        }
        return AtomColumns(tuple(joined), tuple(joined.values()))


NO_COLUMNS: Final = AtomColumns()
