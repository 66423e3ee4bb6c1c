"""What a regression hands back."""

from typing import final

from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked, optional
from koopspace._frozen import HoldsArrays
from koopspace.errors import InvalidValueError
from koopspace.operators import Operator, check_operator
from koopspace.typing import Array

_check_operator = checked(check_operator)
_check_table = checked(optional(lambda value, name: check.array(value, name, ndim=2)))
_check_column = checked(optional(lambda value, name: check.array(value, name, ndim=1)))
_SIZES = (
    ("standard_errors", 0, "atom"),
    ("amplitudes", 0, "atom"),
    ("modes", 0, "mode"),
    ("values", 1, "mode"),
)


@final
@frozen(eq=False)
class Estimate(HoldsArrays):
    """The result of `Regressor.regress`: an operator, and whatever else the method knows.

    `fit` works out from the recording what is left out.

    Parameters
    ----------
    operator
        The operator.
    standard_errors, amplitudes
        As in `FittedModel`, with one entry for each atom of `operator.spectrum()`. The default
        errors are the scatter of least squares on the operator's own observables.
    modes
        A (rank, channels) array: how each column of `operator.spectrum().right` shows in the newest
        sample. The default is a regression.
    values
        A (times, rank) array: those eigenfunctions at successive times, from which the atoms get
        their `coupling`, `value_quantiles` and `shear`. Those of one atom may share any scale. The
        default is to evaluate them.

    Examples
    --------
    >>> ks.Estimate(ks.Operator.from_matrix([[0.5]], dt=1), standard_errors=[0.1]).operator.rank
    1
    """

    operator: Operator = field(validator=_check_operator)
    standard_errors: Array | None = field(default=None, kw_only=True, validator=_check_column)
    amplitudes: Array | None = field(default=None, kw_only=True, validator=_check_column)
    modes: Array | None = field(default=None, kw_only=True, validator=_check_table)
    values: Array | None = field(default=None, kw_only=True, validator=_check_table)

    def __attrs_post_init__(self) -> None:
        HoldsArrays.__attrs_post_init__(self)
        for name, axis, of in _SIZES:
            if (given := getattr(self, name)) is not None:
                spectrum = self.operator.spectrum()
                if given.shape[axis] != (size := len(spectrum.right if of == "mode" else spectrum)):
                    raise InvalidValueError(
                        f"{name} has {given.shape[axis]} entries, and needs {size}: one for each "
                        f"{of} of operator.spectrum()"
                    )
