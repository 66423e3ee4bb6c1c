"""The transport distance on tensors, written once for PyTorch and JAX. It imports neither.

Whatever is discrete is decided on the host, in NumPy, and held constant: the plan, and which
eigenvalues are equal. The rest is arithmetic in the tensors' own namespace.
"""
