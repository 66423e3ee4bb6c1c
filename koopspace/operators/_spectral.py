"""From a spectral measure to the factors of its operator, and between measures."""

import numpy as np

from koopspace import _checks as check
from koopspace._checks import EPS, real_if_exact
from koopspace._linalg import exponential, real_if_close
from koopspace.errors import InvalidValueError
from koopspace.spaces import Factors, Vectors
from koopspace.spectra import (
    SpectralMeasure,
    eigenvalue_errors,
    equal_groups,
    too_few_eigenvectors,
    unit_vectors,
)
from koopspace.typing import Array, BoolArray

# Eigenvectors from a solver are biorthogonal only to rounding times their conditioning.
_BIORTHOGONAL_WITHIN = 1e-4


def factors_of_measure(measure: SpectralMeasure, dt: float) -> tuple[Factors, Array]:
    """Biorthogonal factors of one step with this spectrum, real if possible, and its generator."""
    right, left, generator = measure.right, measure.left, measure.table.generator()
    step = exponential(generator, dt)
    if not len(measure):
        return Factors(right, step.real, left), generator.real
    pairing = left.inner(right)
    _require_biorthogonal(pairing, measure)
    basis, duals = right.real_span(), left.real_span()
    if basis is not None and duals is not None:
        into_basis = basis.array.T @ right.array
        out_of_basis = np.linalg.inv(into_basis)
        real_step, real_generator = (
            real_if_close(into_basis @ matrix @ out_of_basis) for matrix in (step, generator)
        )
        if real_step.dtype.kind == "f":
            duals = duals @ np.linalg.inv(basis.inner(duals))
            return Factors(basis, real_step, duals), real_generator
    factors = Factors(right, real_if_close(step), left @ np.linalg.inv(pairing.conj().T))
    return factors, real_if_exact(generator)


def require_duals(right: Vectors, left: Vectors, precision: float) -> None:
    """Refuse vectors unless ⟨left, right⟩ = I, to half the digits of `precision`."""
    pairing = left.inner(right)
    errors = np.abs(pairing - np.eye(len(pairing)))
    if check.largest(errors) <= precision**0.5:
        return
    # Long vectors have a rounding error to match, but past 1% it no longer excuses anything.
    allowed = np.clip(100 * EPS * np.outer(left.norms(), right.norms()), precision**0.5, 1e-2)
    if not (errors <= allowed).all():
        row, column = np.unravel_index((errors / allowed).argmax(), errors.shape)
        raise InvalidValueError(
            f"left and right must be biorthogonal, but entry ({row}, {column}) of leftᴴ right is "
            f"{pairing[row, column]:.6g} and not {int(row == column)}: for any other factors, use "
            "Operator.from_factors(right @ core, left)"
        )


def _require_biorthogonal(pairing: Array, measure: SpectralMeasure) -> None:
    atom = np.repeat(np.arange(len(measure)), measure.multiplicities)
    overlaps = np.abs(pairing - np.eye(len(pairing))) / measure.table.norms[atom, None]
    if overlaps.max() > _BIORTHOGONAL_WITHIN:
        raise _not_biorthogonal(overlaps)


def _not_biorthogonal(overlaps: Array) -> InvalidValueError:
    row, column = np.unravel_index(overlaps.argmax(), overlaps.shape)
    return InvalidValueError(
        f"left vector {row} and right vector {column} belong to different eigenvalues but are not "
        "orthogonal, so no operator has them both. Left vectors must satisfy leftᴴ T = ν leftᴴ; "
        "pinv(right)ᴴ does, if only right vectors are known"
    )


def measure_of_multipliers(
    multipliers: Array, right: Vectors, left: Vectors, dt: float, precision: float
) -> SpectralMeasure:
    """The spectrum with these eigenpairs, read with the rounding errors of an eigensolver."""
    right, left = unit_vectors(right, "right"), unit_vectors(left, "left")
    # Rounding is uniform in ν, so equal and zero values are found before the logarithm.
    radius = eigenvalue_errors(multipliers, right, left, precision)
    values = multipliers[equal_groups(multipliers, radius)]
    kept = np.abs(values) > np.maximum(radius, precision * np.abs(values).max(initial=0))
    values, radius, right, left = values[kept], radius[kept], right.take(kept), left.take(kept)
    pairing = right.inner(left)
    # leftᴴ T = ν leftᴴ makes (νᵢ − νⱼ) ⟨leftⱼ, rightᵢ⟩ vanish.
    residuals = np.abs((values[:, None] - values) * pairing)
    if (
        residuals > max(_BIORTHOGONAL_WITHIN, 1e4 * precision) * np.abs(values).max(initial=0)
    ).any():
        raise _not_biorthogonal(residuals.T)
    if len(values) and np.linalg.norm(pairing, -2) < 3 * np.sqrt(precision):
        raise too_few_eigenvectors(complex(values[np.abs(pairing).max(axis=1).argmin()]))
    on_axis = (values.real < 0) & (np.abs(values.imag) <= radius)
    logarithms = np.log(np.where(on_axis, values.real + 0j, values))
    eigenvalues = logarithms.real / dt + 1j * (logarithms.imag / dt)
    return SpectralMeasure.from_eigenpairs(
        eigenvalues, right=right, left=left @ np.linalg.inv(pairing)
    )


def at_nyquist(measure: SpectralMeasure, dt: float) -> BoolArray:
    """Which atoms have Im λ = +π / dt only because their multiplier is negative."""
    is_negative = np.isclose(measure.eigenvalues.imag, np.pi / dt, rtol=1e-11, atol=0)
    return is_negative & (measure.partners is None)


def adjoint_measure(measure: SpectralMeasure, dt: float) -> SpectralMeasure:
    """The spectrum of the adjoint, on which a negative multiplier keeps Im λ = +π / dt."""
    values = measure.eigenvalues
    conjugates = np.where(at_nyquist(measure, dt), values, values.conj())
    table = measure.table.adjoint().with_eigenvalues(conjugates)
    return SpectralMeasure.from_table(table, weights=measure.masses, dt=dt)
