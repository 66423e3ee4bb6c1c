"""The work of `koopspace.interop.pot` when its arrays are tensors."""

from collections.abc import Sequence
from functools import partial
from typing import Any, final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._arrays import is_tensor
from koopspace.costs import GroundCost
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.interop._differentiable._backend import (
    AnyArray,
    Backend,
    backend_of,
    may_hold,
    shape_of,
)
from koopspace.interop._differentiable._costs import cost_matrices
from koopspace.interop._differentiable._spectra import Spectra, euclidean, of_simple_atoms
from koopspace.interop._differentiable._transport import distances
from koopspace.metrics import Objective

_PLAIN = frozenset({np.ndarray, float, type(None)})


def with_ones_for_tensors(value: AnyArray) -> object:
    """A stand-in for an argument, on which NumPy's checks can judge all but a tensor's values."""
    if isinstance(value, list | tuple):
        return list(map(with_ones_for_tensors, value))
    return np.ones(tuple(value.shape)) if is_tensor(value) else value


@final
@frozen(eq=False)
class Call:
    """One call's framework, and the precision of each of its tensors."""

    backend: Backend
    precisions: list[float]

    @staticmethod
    def of(nx: Any, *arguments: AnyArray) -> "Call | None":  # noqa: ANN401
        """The call with these arguments under POT's back end `nx`, or None if it is NumPy's."""
        tensors: list[AnyArray] = []
        for argument in arguments:
            if (kind := type(argument)) not in _PLAIN:
                is_pair = kind in (tuple, list) and len(argument) == 2  # as eigen_scaling may be
                tensors += filter(is_tensor, argument if is_pair else [argument])
        name = getattr(nx, "__name__", None)
        if not tensors and (nx is None or name == "numpy"):
            return None
        if not tensors and name in {"torch", "jax"}:
            tensors = [nx.from_numpy(check.array(arguments[0], "Ds"))]
        backend = backend_of(*tensors) if tensors else None
        if backend is None or (nx is not None and name != backend.name):
            raise InvalidTypeError(
                "nx must be POT's back end for NumPy, PyTorch or JAX, and that of any tensors "
                f"given; got {check.describe(name or nx)}: leave it out"
            )
        return Call(backend, [backend.precision(tensor) for tensor in tensors])

    def result(self, values: AnyArray) -> AnyArray:
        """`values` in the precision of the arguments."""
        return self.backend.result(values, self.precisions)

    def costs(
        self,
        cost: GroundCost,
        source: Sequence[object],
        target: Sequence[object],
        scaling: AnyArray,
    ) -> AnyArray:
        """The cost matrix between two sides, each of which is [D] or [D, R, L]."""
        a, b = self._spectra(source, "s", scaling), self._spectra(target, "t", scaling)
        if a.right is not None:
            euclidean(len(a.right)).require_same(euclidean(len(b.right)), "Rs and Rt")
        return cost_matrices(self.backend, cost, a, b, {})

    def transport(self, costs: AnyArray, source: AnyArray, target: AnyArray) -> AnyArray:
        """The least total cost between the weights of the two sides."""
        masses = []
        for given, name, size in zip((source, target), ("Ws", "Wt"), costs.shape, strict=True):
            if not is_tensor(given):
                given = check.optional(partial(check.masses, size=size, of="eigenvalues"))(
                    given, name
                )
            elif (shape := shape_of(given, name)) != (size,):
                raise InvalidValueError(
                    f"{name} has shape {shape} for {size} eigenvalues: give one each"
                )
            elif not may_hold((given >= 0).all() & (given > 0).any() & (given < np.inf).all()):
                raise InvalidValueError(
                    f"{name} must be finite, not negative and not all zero, got {given}"
                )
            masses.append(None if given is None else self.backend.real(given))
        is_moving = is_tensor(source) or is_tensor(target)
        return distances(
            self.backend,
            Objective(1.0, 1.0),
            costs,
            (masses[0], masses[1]),
            has_moving_masses=is_moving,
        )

    def _spectra(self, given: Sequence[object], side: str, scaling: AnyArray) -> Spectra:
        names = [f"{letter}{side}" for letter in "DRL"[: len(given)]]
        values, *vectors = (
            self.backend.complex(array if is_tensor(array) else check.array(array, name))
            for array, name in zip(given, names, strict=True)
        )
        shapes = list(map(shape_of, (values, *vectors), names))
        if len(shapes[0]) != 1 or any(s != (*shapes[1][:1], *shapes[0]) for s in shapes[1:]):
            raise InvalidValueError(
                f"D{side} must have shape (n,), and R{side} and L{side} one shape (dim, n); got "
                f"{shapes}: for a batch of systems use spectral_loss"
            )
        if scaling is not None:
            real, imag = (self.backend.real(scaling[index]) for index in (0, 1))
            values = real * values.real + 1j * imag * values.imag
        spectra = (
            of_simple_atoms(self.backend, values, *vectors)
            if vectors
            else Spectra(values, None, None, None)
        )
        for array, name in zip(spectra, names, strict=False):  # a zero column has become NaN
            if not may_hold(self.backend.xp.isfinite(self.backend.constant(array).sum())):
                raise InvalidValueError(f"{name} must be finite, and have no column of zeros")
        return spectra
