"""A transport distance as a JAX loss."""

import jax

from koopspace.interop._differentiable._loss import DEFAULT_METRIC, Systems, loss
from koopspace.metrics import TransportMetric


def spectral_loss(
    a: Systems[jax.Array],
    b: Systems[jax.Array],
    /,
    *,
    metric: TransportMetric = DEFAULT_METRIC,
    pairwise: bool = False,
) -> jax.Array:
    """`metric(a, b)` for a batch of systems, under `grad`, `jit` and `vmap`.

    Parameters
    ----------
    a, b, metric, pairwise
        As in `koopspace.interop.torch.spectral_loss`, with JAX's arrays for tensors.

    Returns
    -------
    jax.Array
        One distance for each pair of systems.

    Examples
    --------
    >>> import jax
    >>> from koopspace.interop.jax import TensorOperator, spectral_loss
    >>> target = ks.Operator.from_ode([[-3]], dt=0.1)
    >>> slope = jax.jit(jax.grad(lambda a: spectral_loss(TensorOperator.from_ode(a), target)))
    >>> slope(jax.numpy.array([[-1.0]])).tolist()
    [[0.5]]
    """
    distances: jax.Array = loss(a, b, metric, pairwise=pairwise)
    return distances
