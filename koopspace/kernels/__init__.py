"""The built-in kernels, and the feature maps that approximate a kernel."""

from koopspace.kernels._approximations import Nystroem, RandomFourier
from koopspace.kernels._builtin import (
    GaussianKernel,
    LaplacianKernel,
    LinearKernel,
    MaternKernel,
    PolynomialKernel,
    RadialKernel,
)

__all__ = [
    "GaussianKernel",
    "LaplacianKernel",
    "LinearKernel",
    "MaternKernel",
    "Nystroem",
    "PolynomialKernel",
    "RadialKernel",
    "RandomFourier",
]
