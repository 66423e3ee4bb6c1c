"""The parts of koopspace that need PyTorch, from the extra `koopspace[torch]`."""

from koopspace._extras import needs_extra
from koopspace.interop._differentiable._systems import Eigenpairs, TensorOperator

with needs_extra("torch"):
    from koopspace.interop.torch._encoder import train_encoder
    from koopspace.interop.torch._loss import spectral_loss

__all__ = ["Eigenpairs", "TensorOperator", "spectral_loss", "train_encoder"]
