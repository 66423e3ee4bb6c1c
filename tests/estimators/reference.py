"""The paper's estimators written straight from their formulas, and signals with known modes."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment

import koopspace as ks

BAND = ks.Delay(1.0, max_frequency=3.0)


def dense_estimate(estimator, parts, lag=1, dimension=None):
    """The matrix T without debiasing, from trials whose rows are features already."""
    x, y = np.vstack([p[:-lag] for p in parts]), np.vstack([p[lag:] for p in parts])
    if estimator.center:
        x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    variances, axes = np.linalg.eigh(x.conj().T @ x)
    damped = variances + estimator.ridge * variances.sum() / (dimension or len(axes))
    root, cross, rank = axes / np.sqrt(damped) @ axes.conj().T, x.conj().T @ y, estimator.rank
    principal = isinstance(estimator, ks.PrincipalComponents)
    right = root @ (axes[:, -rank:] if principal else np.linalg.svd(root @ cross)[0][:, :rank])
    return right @ right.conj().T @ cross


def tones(frequencies, *, duration=20.0, dt=0.01, noise=0.0, rng=None):
    times = np.arange(round(duration / dt)) * dt
    signal = sum(np.sin(2 * np.pi * f * times + phase) for phase, f in enumerate(frequencies))
    return signal + noise * signal.std() * rng.normal(size=len(times)) if noise else signal


def coloured_noise(rng, length, channels, *, is_complex=False):
    """Correlated in time and across channels, with an offset."""
    white = rng.normal(size=(length + 2, channels))
    white = white + 1j * rng.normal(size=white.shape) if is_complex else white
    return 1 + (white[2:] + np.roll(white[1:-1], 1, axis=1) + white[:-2]) * np.linspace(
        1, 2, channels
    )


def driven(rng, length, channels):
    """A damped rotation and relaxations that noise drives, mixed into channels with an offset."""
    step = np.diag(np.linspace(0.9, 0.6, channels))
    step[:2, :2] = [[0.8, -0.45], [0.45, 0.8]]
    states = rng.normal(size=(length, channels))
    for time in range(1, length):
        states[time] += states[time - 1] @ step
    return 1 + states @ (np.eye(channels) + 0.3 * np.eye(channels, k=1))


def with_conjugates(poles):
    return np.append(poles, np.conj(poles))


def _paired(found, expected):
    """The positions of `found`, and the `expected` values that are nearest to them as a whole."""
    assert len(found) == len(expected), found
    rows, columns = linear_sum_assignment(np.abs(found[:, None] - expected))
    return rows, np.asarray(expected)[columns]


def assert_eigenvalues(operator, expected, atol):
    spectrum = operator.spectrum()
    found = np.repeat(spectrum.eigenvalues, spectrum.multiplicities)
    rows, partners = _paired(found, expected)
    assert_allclose(found[rows], partners, atol=atol, rtol=0)


def oscillating(*frequencies):
    return [sign * 2j * np.pi * f for f in frequencies for sign in (1, -1)]


def assert_within_errors(model, expected, limit=3.5):
    """The model has these eigenvalues, with each part within `limit` standard errors."""
    rows, partners = _paired(model.eigenvalues, expected)
    misses, errors = model.eigenvalues[rows] - partners, model.standard_errors
    assert (np.abs(misses.real) <= limit * errors[rows].real).all(), model
    assert (np.abs(misses.imag) <= limit * errors[rows].imag).all(), model
