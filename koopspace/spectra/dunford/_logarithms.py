"""From eigenvalues of a matrix to those of its generator, with their Jordan parts."""

import cmath

import numpy as np
import scipy.linalg

from koopspace.errors import InvalidValueError
from koopspace.spectra._jordan import jordan_blocks, nilpotent_log
from koopspace.spectra.dunford._balancing import BalancedMatrix
from koopspace.spectra.dunford._clusters import Cluster, trace_free
from koopspace.typing import Array


def generator_eigenvalue(
    value: complex, error: float, balanced: BalancedMatrix, dt: float | None
) -> complex:
    """λ for an eigenvalue of `balanced`, with Im λ = +π/dt within `error` of the negative axis."""
    if dt is None:
        return value * balanced.unit
    log = cmath.log(value * balanced.unit)
    # Conjugate pairs of a real matrix that are this close to the axis have already been merged.
    on_cut = value.real < 0 and abs(value.imag) <= (0 if balanced.is_real else error)
    return complex(log.real / dt, (cmath.pi if on_cut else log.imag) / dt)


def of_repeated(
    cluster: Cluster, balanced: BalancedMatrix, dt: float | None
) -> tuple[complex, Array | None, tuple[int, ...]]:
    """λ, N and the blocks of a repeated eigenvalue that only rounding has split."""
    mean, remainder = cluster.mean, trace_free(cluster.subspace.core)
    # A chain of members, each within rounding of the next, can span more than the error bound.
    # That spread must not be read as a Jordan block.
    spread = float(np.abs(cluster.values - mean).max())
    noise = cluster.error + (spread if spread <= len(remainder) * cluster.error else 0)
    blocks = jordan_blocks(remainder, noise=noise)
    eigenvalue = generator_eigenvalue(complex(mean), cluster.error, balanced, dt)
    if blocks[0] == 1:
        return eigenvalue, None, blocks
    if dt is None:
        return eigenvalue, remainder * balanced.unit, blocks
    with np.errstate(over="ignore", invalid="ignore"):
        nilpotent = nilpotent_log(remainder / mean, index=blocks[0]) / dt
    if not np.isfinite(nilpotent).all():
        raise InvalidValueError(
            f"the logarithm of the Jordan block of size {blocks[0]} at the multiplier "
            f"{mean * balanced.unit:.6g} overflows: build the operator from its generator"
        )
    return eigenvalue, nilpotent, blocks


def of_joined(
    cluster: Cluster, balanced: BalancedMatrix, dt: float | None, tolerance: float
) -> tuple[complex, Array | None, tuple[int, ...]]:
    """The same for eigenvalues within `tolerance`: λ is their generator's mean, and N the rest."""
    right, left, core, _ = cluster.subspace
    generator: Array
    if dt is None:
        mean, generator, rates = cluster.mean, core * balanced.unit, cluster.values * balanced.unit
    else:
        # Logarithms are taken from the middle of the group, away from the branch cut.
        direction = np.sign(cluster.values).sum()
        turn = np.sign(direction.real if cluster.is_real else direction) or 1.0
        centre = turn * np.abs(cluster.values).max()
        logs = np.log(cluster.values / centre)
        if np.ptp(logs.imag) >= np.pi:
            raise InvalidValueError(
                f"tolerance={tolerance:g} merges modes that span half of the frequencies that "
                f"dt={dt:g} can show, so they have no mean frequency: pass a smaller tolerance"
            )
        mean = centre * np.exp(logs.real.mean() if cluster.is_real else logs.mean())
        generator, rates = scipy.linalg.logm(core / centre) / dt, logs / dt
    nilpotent = trace_free(generator.real if cluster.is_real else generator)
    # The noise is in the user's coordinates, in which a balanced basis is not orthonormal.
    skew = np.linalg.qr(balanced.restore(right, left)[0], mode="r")
    noise = max(tolerance, 2 * float(np.abs(rates - rates.mean()).max()))
    blocks = jordan_blocks(skew @ nilpotent @ np.linalg.inv(skew), noise=noise)
    return generator_eigenvalue(complex(mean), cluster.error, balanced, dt), nilpotent, blocks
