"""The loss: read both sides, price every move between them, and solve the transport."""

from collections.abc import Iterator, Sequence
from typing import Final, TypeAlias, TypeVar, cast, final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace.costs import NEEDS_ONE_SPACE
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.interop._differentiable._backend import (
    AnyArray,
    Backend,
    HostArray,
    Shape,
    backend_of,
    batch_of,
    shape_of,
)
from koopspace.interop._differentiable._costs import cost_matrices, needs_of, tensors_in, terms_of
from koopspace.interop._differentiable._fixed import fixed_costs
from koopspace.interop._differentiable._reading import Moving, is_traceable, read
from koopspace.interop._differentiable._spectra import Spectra, euclidean, of_measure, stacked
from koopspace.interop._differentiable._systems import Eigenpairs, TensorOperator
from koopspace.interop._differentiable._transport import distances
from koopspace.interop._differentiable._whole_atoms import whole_atom_distances
from koopspace.metrics import SGOT, System, TransportMetric, check_transport_metric
from koopspace.operators import Operator
from koopspace.spaces import Space
from koopspace.spectra import SpectralMeasure

T = TypeVar("T")
Systems: TypeAlias = (
    Eigenpairs[T]
    | TensorOperator[T]
    | System
    | Sequence[Eigenpairs[T] | TensorOperator[T] | System]
)
"""One side of a loss, in tensors of the type T."""

DEFAULT_METRIC: Final[TransportMetric] = SGOT()

_UNEVEN: Final = "pass pairwise=True to compare all against all"


@final
@frozen(eq=False)
class _Side:
    """The systems of one argument, by the names that errors give them. A list is a batch axis."""

    members: dict[str, Moving | System]
    is_list: bool

    @staticmethod
    def of(given: object, name: str) -> "_Side":
        is_list = isinstance(given, list) or type(given) is tuple  # Eigenpairs is a tuple too
        listed = cast("Sequence[object]", given) if is_list else ()
        members = {f"{name}[{index}]": each for index, each in enumerate(listed)} or {name: given}
        for label, each in members.items():
            if not isinstance(each, Eigenpairs | TensorOperator | Operator | SpectralMeasure):
                raise InvalidTypeError(
                    f"{name} must be Eigenpairs(eigenvalues, right, left), a TensorOperator, an "
                    f"Operator, a SpectralMeasure or a list of those; {label} is "
                    f"{check.describe(each)}"
                )
        return _Side(cast("dict[str, Moving | System]", members), is_list)

    @property
    def is_fixed(self) -> bool:
        return not any(isinstance(m, Eigenpairs | TensorOperator) for m in self.members.values())

    @property
    def fixed_batch(self) -> Shape:
        return (len(self.members),) if self.is_list else ()

    def first_tensors(self) -> Iterator[tuple[AnyArray, float | None]]:
        """A tensor of each member that has any, with the member's precision if it states one."""
        for name, member in self.members.items():
            if isinstance(member, Eigenpairs):
                shape_of(member.eigenvalues, f"{name}.eigenvalues")
                yield member.eigenvalues, None
            elif isinstance(member, TensorOperator):
                yield member.core, member.precision

    def spectra(self, backend: Backend, metric: TransportMetric, space: Space | None) -> Spectra:
        def one(name: str, member: Moving | System) -> Spectra:
            if isinstance(member, Eigenpairs | TensorOperator):
                return read(backend, member, metric, space, name)
            spectra = of_measure(metric.measure(member, name=name), space)
            return spectra if is_fixed else spectra.mapped(backend.working)

        is_fixed = self.is_fixed
        parts = [one(*item) for item in self.members.items()]
        if len(batches := {part.batch for part in parts}) > 1:
            raise InvalidValueError(
                f"the members of a list must have one batch shape, got {sorted(batches)}"
            )
        whole = stacked(parts, np if is_fixed else backend.xp) if self.is_list else parts[0]
        return whole.mapped(backend.working) if is_fixed else whole


def loss(a: object, b: object, metric: TransportMetric, *, pairwise: bool) -> AnyArray:
    """See `spectral_loss`."""
    check_transport_metric(metric, "metric")
    sides, pairwise = (_Side.of(a, "a"), _Side.of(b, "b")), check.flag(pairwise, "pairwise")
    factors = tensors_in(metric.cost)
    tensors = [*sides[0].first_tensors(), *sides[1].first_tensors()]
    if not tensors and not factors:
        raise InvalidTypeError(
            "a or b must be Eigenpairs or a TensorOperator, or a factor of the cost a tensor: for "
            "fixed systems under a fixed cost, call the metric"
        )
    backend = backend_of(*(tensor for tensor, _ in tensors), *factors)
    if sides[0].is_fixed and sides[1].is_fixed:
        values = _between_fixed(backend, metric, sides, pairwise=pairwise)
    else:
        values = _between_tensors(backend, metric, sides, pairwise=pairwise)
    tensors = tensors or [(factor, None) for factor in factors]
    return backend.result(values, (stated or backend.precision(x) for x, stated in tensors))


def _between_fixed(
    backend: Backend, metric: TransportMetric, sides: Sequence[_Side], *, pairwise: bool
) -> AnyArray:
    a, b = ([metric.measure(m, name=name) for name, m in side.members.items()] for side in sides)  # type: ignore[arg-type]
    batches = [side.fixed_batch for side in sides]
    batch = batches[0] + batches[1] if pairwise else batch_of(batches, "a and b", _UNEVEN)
    is_matched = not pairwise and len(a) == len(b)
    costs, masses = fixed_costs(backend, metric.capped_cost, a, b, is_matched=is_matched)
    values = distances(backend, metric.objective, costs, masses, has_moving_masses=False)
    return backend.xp.reshape(values, batch)


def _between_tensors(
    backend: Backend, metric: TransportMetric, sides: Sequence[_Side], *, pairwise: bool
) -> AnyArray:
    needs = {id(term): needs_of(term) for term in terms_of(metric.cost)}
    if not is_traceable(metric) or any(each.whole_atoms for each in needs.values()):
        return _with_whole_atoms(backend, metric, sides, pairwise=pairwise)
    reads_vectors = any(each.reads & NEEDS_ONE_SPACE for each in needs.values())
    space = _shared_space(sides) if reads_vectors else None
    a, b = (side.spectra(backend, metric, space) for side in sides)
    if pairwise:
        a = _before(a, b.batch)
    batch_of([a.batch, b.batch], "a and b", _UNEVEN)
    costs = cost_matrices(backend, metric.capped_cost, a, b, needs)
    is_moving = a.has_moving_masses or b.has_moving_masses
    return distances(
        backend, metric.objective, costs, (a.masses, b.masses), has_moving_masses=is_moving
    )


def _with_whole_atoms(
    backend: Backend, metric: TransportMetric, sides: Sequence[_Side], *, pairwise: bool
) -> AnyArray:
    space = _shared_space(sides)
    parts: list[Spectra | HostArray] = [
        np.fromiter(side.members.values(), object).reshape(side.fixed_batch)
        if side.is_fixed
        else side.spectra(backend, DEFAULT_METRIC, space)
        for side in sides
    ]
    if tensors_in(metric.cost) or any(getattr(part, "has_moving_masses", False) for part in parts):
        raise InvalidValueError(
            f"{metric!r} needs whole atoms, so it has a gradient in eigenvalues and vectors only: "
            "pass no weights= and no tensor as a factor, or write the cost on the arrays of pairs"
        )
    batches = [part.batch if isinstance(part, Spectra) else part.shape for part in parts]
    if pairwise:
        batches[0] += (1,) * len(batches[1])
        first = parts[0]
        parts[0] = (
            _before(first, batches[1]) if isinstance(first, Spectra) else first.reshape(batches[0])
        )
    return whole_atom_distances(
        backend, metric, parts, batch_of(batches, "a and b", _UNEVEN), space
    )


def _before(spectra: Spectra, batch: Shape) -> Spectra:
    """`spectra` with new axes after their own, along which they meet all of another `batch`."""
    index = (slice(None),) * len(spectra.batch) + (None,) * len(batch)
    return spectra.mapped(lambda array: array[index])


def _shared_space(sides: Sequence[_Side]) -> Space:
    """The one space of all the systems that have any. Tensors go by the order of its channels."""
    members = [item for side in sides for item in side.members.items()]
    spaces = {name: m.space for name, m in members if not isinstance(m, Eigenpairs) and m.space}
    if not spaces:  # Euclidean, of the first system's dimension
        name, member = members[0]
        vectors = member.right if isinstance(member, Eigenpairs) else getattr(member, "core", None)
        return euclidean((1, 1, *shape_of(vectors, f"{name}.right"))[-2])
    first = next((name for name, space in spaces.items() if space.names), next(iter(spaces)))
    for name, space in spaces.items():
        spaces[first].require_same(space, f"{first} and {name}")
    return spaces[first]
