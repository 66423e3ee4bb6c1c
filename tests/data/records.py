"""Two tones at any times, and what a fit of them must find."""

import attrs
import numpy as np

import koopspace as ks

FIT = ks.ReducedRank(4, features=ks.Delay(1.0, max_frequency=3.0))
# It reads runs as separate trials, where the default carries a ring-down's phase across a gap.
REGRESSION = attrs.evolve(FIT, debias=False)
TIMES = np.arange(2000) * 0.01
POLES = np.array([-0.1 + 1j * np.pi, -0.2 + 2.4j * np.pi])


def two_tones(times=TIMES, *, channels=2, noise=0.01, seed=0):
    """0.5 and 1.2 Hz, decaying at 0.1 and 0.2 /s. No two channels can be swapped unnoticed."""
    shapes = np.exp(1j * np.outer([0.9, 2.1], np.arange(channels))) * (1 + np.arange(channels))
    clean = (np.exp(np.outer(times, POLES)) @ shapes).real
    return clean + noise * np.random.default_rng(seed).normal(size=clean.shape)


def upper_modes(model):
    """The eigenvalues and standard errors of positive frequency, slowest oscillation first."""
    kept = np.flatnonzero(model.eigenvalues.imag > 0)
    kept = kept[np.argsort(model.eigenvalues.imag[kept])]
    return model.eigenvalues[kept], model.standard_errors[kept]


def assert_two_tones(model, within=0.01):
    np.testing.assert_allclose(upper_modes(model)[0], POLES, rtol=0, atol=within)


def assert_same_operator(found, expected):
    assert found.dt == expected.dt
    np.testing.assert_allclose(found.to_matrix(), expected.to_matrix(), rtol=0, atol=1e-9)
