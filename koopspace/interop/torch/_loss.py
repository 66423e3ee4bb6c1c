"""A transport distance as a PyTorch loss."""

from typing import Any, Final, Literal, NamedTuple, final

import numpy as np

from koopspace import _checks as check
from koopspace._extras import needs_extra
from koopspace.errors import InvalidTypeError, InvalidValueError
from koopspace.gradients import distance_gradient
from koopspace.metrics import SGOT, System, TransportMetric, check_transport_metric
from koopspace.operators import Operator
from koopspace.spaces import Space
from koopspace.spectra import MapStack, SpectralMeasure
from koopspace.typing import Array, IntArray

with needs_extra("torch"):
    import torch

_SGOT: Final[TransportMetric] = SGOT()


@final
class Eigenpairs(NamedTuple):
    """A generator's modes as real or complex tensors. Each column is an atom of its own.

    The exception is against a constant system with a repeated eigenvalue: equal eigenvalues then
    form one atom here too, so that a system is at zero from its own operator.

    Attributes
    ----------
    eigenvalues
        Shape (r,), in 1/s.
    right, left
        Shape (dim, r), in any scaling, as in `SpectralMeasure.from_eigenpairs`.
    dt
        The sampling step in seconds, for the metrics that read it.
    """

    eigenvalues: torch.Tensor
    right: torch.Tensor
    left: torch.Tensor
    dt: float | None = None


def spectral_loss(
    a: Eigenpairs | System, b: Eigenpairs | System, /, *, metric: TransportMetric = _SGOT
) -> torch.Tensor:
    """`metric(a, b)` as a scalar tensor, differentiable once in the tensors of either side.

    A side that is an operator or a measure is a constant, and its space is used for both. The work
    is done on the CPU in double precision, by `distance_gradient`; the loss and the gradients come
    back in the dtype and on the device of the tensors. The gradient at distance zero is zero.

    Parameters
    ----------
    a, b
        `Eigenpairs` on at least one side. The other may be an operator or a spectral measure.
    metric
        Any transport metric under `PhysicalTime` or `PerSample`.

    Returns
    -------
    torch.Tensor
        The distance, with no axes.

    Examples
    --------
    >>> import torch
    >>> from koopspace.interop.torch import Eigenpairs, spectral_loss
    >>> rate, vector = torch.tensor([-1.0], requires_grad=True), torch.ones(1, 1)
    >>> target = ks.Operator.from_ode([[-3]], dt=0.1)
    >>> spectral_loss(Eigenpairs(rate, vector, vector), target).backward()
    >>> rate.grad
    tensor([0.5000])
    """
    check_transport_metric(metric, "metric")
    spaces = [side.space for side in (a, b) if isinstance(side, Operator | SpectralMeasure)]
    space = spaces[0] if spaces else None
    systems = (
        _system(a, "a", space, merge=_is_repeated(b)),
        _system(b, "b", space, merge=_is_repeated(a)),
    )
    tensors = [x for side in (a, b) if isinstance(side, Eigenpairs) for x in side[:3]]
    moving = [name for name, side in (("a", a), ("b", b)) if isinstance(side, Eigenpairs)]
    if not moving:
        raise InvalidTypeError("a or b must be Eigenpairs: for two fixed systems, call the metric")
    loss: torch.Tensor = _Distance.apply(metric, systems, moving, *tensors)  # type: ignore[no-untyped-call]
    return loss


def _array(tensor: object, name: str) -> Array:
    check.instance(torch.Tensor, "torch.ones(3, 2)")(tensor, name)
    assert isinstance(tensor, torch.Tensor)
    return check.array(tensor.detach().cpu().to(torch.complex128).numpy(force=True), name)


def _is_repeated(side: object) -> bool:
    """Whether `side` is a constant system with a repeated eigenvalue."""
    measure = side.spectrum() if isinstance(side, Operator) else side
    return isinstance(measure, SpectralMeasure) and len(measure) < len(measure.right)


def _system(side: Eigenpairs | System, name: str, space: Space | None, *, merge: bool) -> System:
    if not isinstance(side, Eigenpairs):
        if not isinstance(side, Operator | SpectralMeasure):
            raise InvalidTypeError(
                f"{name} must be Eigenpairs(eigenvalues, right, left), an Operator or a "
                f"SpectralMeasure, got {check.describe(side)}"
            )
        return side
    values, right, left = (
        _array(x, f"{name}.{field}") for field, x in zip(side._fields[:3], side[:3], strict=True)
    )
    if values.ndim != 1 or right.ndim != 2 or left.ndim != 2:
        raise InvalidValueError(
            f"{name} must have shapes (r,), (dim, r) and (dim, r), got {values.shape}, "
            f"{right.shape} and {left.shape}: call the loss once for each system of a batch"
        )
    # The distance jumps where equal eigenvalues merge, so they do only to meet a repeated one.
    return SpectralMeasure.from_eigenpairs(
        values, right=right, left=left, dt=side.dt, space=space, merge=merge
    )


@final
class _Distance(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,  # noqa: ANN401
        metric: TransportMetric,
        systems: tuple[System, System],
        moving: list[Literal["a", "b"]],
        *tensors: torch.Tensor,
    ) -> torch.Tensor:
        context.save_for_backward(*tensors)
        context.problem = metric, systems, moving
        dtype = torch.promote_types(tensors[0].real.dtype, torch.float32)
        return torch.tensor(metric(*systems), dtype=dtype, device=tensors[0].device)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:  # noqa: ANN401
        metric, systems, moving = context.problem
        results: list[torch.Tensor | None] = []
        for name, start in zip(moving, (0, 3), strict=False):
            tensors = context.saved_tensors[start : start + 3]
            if not any(tensor.requires_grad for tensor in tensors):
                results += [None] * 3
                continue
            measure = systems["ab".index(name)]
            found = distance_gradient(*systems, metric=metric, with_respect_to=name)
            atoms = np.arange(len(measure))
            if len(measure) < len(measure.right):
                values = _array(tensors[0], "the eigenvalues")
                atoms = np.abs(values[:, None] - measure.eigenvalues).argmin(axis=1)
            spans = measure.table.directions, atoms
            arrays = (
                (found.eigenvalues / measure.multiplicities)[atoms],
                _rescaled(
                    found.right.dual_coefficients, measure.right.coefficients, tensors[1], *spans
                ),
                _rescaled(
                    found.left.coefficients, measure.left.dual_coefficients, tensors[2], *spans
                ),
            )
            results += [
                upstream * torch.tensor(array if like.is_complex() else array.real).to(like)
                for array, like in zip(arrays, tensors, strict=True)
            ]
        return None, None, None, *results


def _rescaled(
    gradient: Array, used: Array, given: torch.Tensor, stack: MapStack, atoms: IntArray
) -> Array:
    """The gradient in the `given` columns, from that in the bases of `stack` that were `used`.

    `atoms` is the atom of each given column.
    """
    columns, firsts = _array(given, "the columns"), stack.starts[atoms]
    peaks = np.abs(columns).argmax(axis=0)
    factors = used[peaks, firsts] / columns[peaks, np.arange(len(atoms))]
    result = np.asarray(gradient[:, firsts] * np.conj(factors), complex)
    for atom in np.flatnonzero(stack.ranks > 1).tolist():
        mixing = np.linalg.lstsq(columns[:, atoms == atom], used[:, stack.span(atom)])[0]
        result[:, atoms == atom] = gradient[:, stack.span(atom)] @ mixing.conj().T
    return result
