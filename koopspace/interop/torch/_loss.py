"""A transport distance as a PyTorch loss."""

import torch

from koopspace.interop._differentiable._loss import DEFAULT_METRIC, Systems, loss
from koopspace.metrics import TransportMetric


def spectral_loss(
    a: Systems[torch.Tensor],
    b: Systems[torch.Tensor],
    /,
    *,
    metric: TransportMetric = DEFAULT_METRIC,
    pairwise: bool = False,
) -> torch.Tensor:
    """`metric(a, b)` for a batch of systems, differentiable once, and also under `torch.func`.

    The gradient is that under one optimal plan. It is finite everywhere, and zero at distance zero.

    Parameters
    ----------
    a, b
        `Eigenpairs` or a `TensorOperator`, with any batch axes; or an operator or a measure, which
        is a constant and lends its space; or a list of those, of any ranks, as one more first axis.
    metric
        Any transport metric. Its η and the factors of its cost may be tensors.
    pairwise
        Whether to compare all of `a` against all of `b`. By default their batch axes broadcast.

    Returns
    -------
    torch.Tensor
        One distance for each pair of systems, in the precision and on the device of the tensors.

    Examples
    --------
    >>> import torch
    >>> from koopspace.interop.torch import Eigenpairs, spectral_loss
    >>> rates, vector = torch.tensor([[-1.0], [-4.0]], requires_grad=True), torch.ones(1, 1)
    >>> target = ks.Operator.from_ode([[-3]], dt=0.1)
    >>> spectral_loss(Eigenpairs(rates, vector, vector), target).sum().backward()
    >>> rates.grad.ravel()
    tensor([ 0.5000, -0.5000])
    """
    distances: torch.Tensor = loss(a, b, metric, pairwise=pairwise)
    return distances
