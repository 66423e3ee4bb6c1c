"""From factors to a spectral measure and back.

A *frame* is a `Factors` whose vectors are biorthogonal, ⟨left, right⟩ = I. Its core is then the
matrix of the map on its own range, and functions of the map are functions of the core.
"""

import attrs
import numpy as np
import scipy.linalg

from koopspace import _checks as check
from koopspace._checks import EPS, real_if_exact
from koopspace.errors import InvalidValueError
from koopspace.spaces import CoordinateSpace, Factors, Vectors
from koopspace.spectra import Atoms, SpectralMeasure
from koopspace.spectra._dunford import Decomposition, decompose
from koopspace.spectra._eigenvectors import (
    equal_groups,
    scatter,
    too_few_eigenvectors,
    unit_vectors,
)
from koopspace.typing import Array, BoolArray, IntArray

# Eigenvectors from a solver are conjugate, and biorthogonal, only to rounding times conditioning.
_REAL_WITHIN = 1e-12
_BIORTHOGONAL_WITHIN = 1e-4


def measure_of_frame(
    frame: Factors, *, dt: float, is_generator: bool, precision: float, tolerance: float | None
) -> SpectralMeasure:
    """The spectrum of a frame whose core is the generator, or else one step."""
    step = None if is_generator else dt
    parts = decompose(frame.core, dt=step, precision=precision, tolerance=tolerance)
    right, left = _combine(frame.right, parts.right), _combine(frame.left, parts.left)
    return _measure(parts, right, left, dt, frame.is_real)


def _combine(vectors: Vectors, matrix: Array) -> Vectors:
    """`vectors @ matrix`, without a cubic product for the diagonal frame of a dense operator."""
    if vectors.array.shape == (len(matrix),) * 2 and _is_diagonal(vectors.array):
        return vectors.with_array(vectors.array.diagonal()[:, None] * matrix)
    return vectors @ matrix


def _is_diagonal(matrix: Array) -> bool:
    return bool(np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()))


def measure_of_factors(
    factors: Factors, *, dt: float, precision: float, tolerance: float | None
) -> SpectralMeasure:
    """The spectrum of one step T, from its compression to its own range."""
    if not factors.space.has_coordinates:
        return _measure_of_expansions(factors, dt, precision, tolerance)
    basis, coordinates = factors.right.qr()
    rows = factors.left @ (coordinates @ factors.core).conj().T  # T = basis · rowsᴴ
    core = rows.inner(basis)
    # Rounding errors follow the sizes of the terms, which cancel in a non-normal T.
    sizes = np.outer(np.hypot.reduce(np.abs(coordinates)), factors.left.norms()) * factors.core
    scale = float(scipy.linalg.norm(sizes.ravel()))
    parts = decompose(core, dt=dt, precision=precision, scale=scale, tolerance=tolerance)
    if len(basis) == len(basis.array):
        left = basis @ parts.left
    else:
        # A left vector leaves the range. With T F = F B on an atom, it is Tᴴ applied to the
        # compression's left vector, times B⁻ᴴ.
        left = rows @ (parts.left @ _on_atoms(parts, -dt).conj().T)
    return _measure(parts, basis @ parts.right, left, dt, factors.is_real)


def _measure_of_expansions(
    factors: Factors, dt: float, precision: float, tolerance: float | None
) -> SpectralMeasure:
    """Work in orthonormal coordinates of the factors' span, so the kernel is evaluated once."""
    basis, coordinates = Vectors.concatenate([factors.right, factors.left]).qr()
    if not len(basis):  # the zero map
        basis, coordinates = basis @ np.zeros((0, 1)), np.zeros((1, coordinates.shape[1]))
    span = CoordinateSpace(len(basis))
    right, left = (Vectors(span, side) for side in np.hsplit(coordinates, [len(factors.right)]))
    measure = measure_of_factors(
        Factors(right, factors.core, left), dt=dt, precision=precision, tolerance=tolerance
    )
    units = measure.table.directions
    lifted = attrs.evolve(units, right=basis @ units.right.array, left=basis @ units.left.array)
    return attrs.evolve(measure, table=attrs.evolve(measure.table, directions=lifted))


def _on_atoms(parts: Decomposition, time: float) -> Array:
    generator = block_generator(parts.eigenvalues, parts.multiplicities, parts.nilpotents)
    return real_if_close(exponential(generator, time))


def _measure(
    parts: Decomposition, right: Vectors, left: Vectors, dt: float, is_real: bool
) -> SpectralMeasure:
    table = Atoms.build(
        parts.eigenvalues, parts.multiplicities, right, left, parts.nilpotents, parts.jordan_blocks
    )
    return SpectralMeasure.from_table(table, dt=dt, known_real=is_real)


def block_generator(
    eigenvalues: Array, multiplicities: IntArray, nilpotents: dict[int, Array]
) -> Array:
    """The matrix with a block λI + n for each atom."""
    generator = np.diag(np.repeat(eigenvalues, multiplicities).astype(complex))
    for atom, core in nilpotents.items():
        start = multiplicities[:atom].sum()
        generator[start : start + len(core), start : start + len(core)] += core
    return generator


def exponential(generator: Array, time: float) -> Array:
    """exp(generator · time), or an error if that is past floating point."""
    with np.errstate(over="ignore", invalid="ignore"):
        if _is_diagonal(generator):
            result: Array = np.diag(np.exp(generator.diagonal() * time))
        else:
            result = scipy.linalg.expm(generator * time)
    if not np.isfinite(result).all():
        raise InvalidValueError(
            f"the system grows past floating point in {time:g} s: use a shorter time or dt"
        )
    return result


def real_if_close(matrix: Array) -> Array:
    """The real part of `matrix`, if its imaginary part is only rounding."""
    size = np.abs(matrix).max(initial=0)
    return matrix.real.copy() if (np.abs(matrix.imag) <= _REAL_WITHIN * size).all() else matrix


def frames_of_measure(measure: SpectralMeasure, dt: float) -> tuple[Factors, Array]:
    """A frame for one step with this spectrum, real if it can be, and its generator."""
    table, right, left = measure.table, measure.right, measure.left
    generator = block_generator(table.eigenvalues, measure.multiplicities, table.nilpotents)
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
            return Factors(
                basis, real_step, duals @ np.linalg.inv(basis.inner(duals))
            ), real_generator
    frame = Factors(right, real_if_close(step), left @ np.linalg.inv(pairing.conj().T))
    return frame, real_if_exact(generator)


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
    radius = scatter(multipliers, right, left, precision)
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


def moved(measure: SpectralMeasure, right: Vectors, left: Vectors) -> SpectralMeasure:
    """The same spectrum, with its vectors rewritten in another basis."""
    table = measure.table
    rewritten = Atoms.build(
        table.eigenvalues,
        measure.multiplicities,
        right,
        left,
        table.nilpotents,
        table.jordan_blocks,
    )
    return SpectralMeasure.from_table(rewritten, dt=measure.dt)


def adjoint_measure(measure: SpectralMeasure, dt: float) -> SpectralMeasure:
    """The spectrum of the adjoint, on which a negative multiplier keeps Im λ = +π / dt."""
    table, values = measure.table, measure.eigenvalues
    adjoint = Atoms.build(
        np.where(at_nyquist(measure, dt), values, values.conj()),
        measure.multiplicities,
        measure.left,
        measure.right,
        {atom: core.conj().T for atom, core in table.nilpotents.items()},
        table.jordan_blocks,
    )
    return SpectralMeasure.from_table(adjoint, dt=dt)
