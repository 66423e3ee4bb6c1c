"""The transport distance as a loss in JAX, from the extra `koopspace[jax]`."""

from koopspace._extras import needs_extra

with needs_extra("jax"):
    from koopspace.interop.jax._loss import spectral_loss
    from koopspace.interop.jax._trees import TensorOperator

from koopspace.interop._differentiable._systems import Eigenpairs

__all__ = ["Eigenpairs", "TensorOperator", "spectral_loss"]
