"""Made-up values of the kinds that a fit gives its atoms, for the costs that read them."""

import numpy as np

from koopspace.typing import Array, ComplexArray

_LEVELS = (np.arange(16) + 0.5) / 16


def fitted_values(
    eigenvalues: ComplexArray, shapes: Array, *, seed: int, turn: float, dt: float
) -> dict[str, Array]:
    """The six columns, for atoms with these eigenvalues and (atoms, channels) `shapes`.

    They have the ranges of real ones, and agree between conjugates. Each is smooth in the
    eigenvalue and in `turn`, so systems that lie on a line have values that do.
    """
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, (5, 1))
    position = np.arcsinh(eigenvalues.real) + np.arcsinh(np.abs(eigenvalues.imag)) / 2 + turn
    size, decay_error, frequency_error, coupling, spread = np.sin(phases + position)
    # From a constant modulus, as on a limit cycle, to Rayleigh's, as under noise.
    quantiles = (-np.log1p(-_LEVELS)) ** ((1 + spread[:, None]) / 4)
    oscillates = eigenvalues.imag != 0
    return {
        "amplitude": 100**size,
        "standard_error": (10**decay_error + 1j * oscillates * 10**frequency_error) * 1e-3 / dt,
        "sensor_shape": shapes / np.linalg.norm(shapes, axis=1, keepdims=True),
        "coupling": np.pi / 4 * (1 + coupling),
        "value_quantiles": quantiles / np.sqrt(np.mean(quantiles**2, axis=1, keepdims=True)),
        "shear": oscillates * coupling * spread,
    }
