"""From matrices to atoms, with a derivative that stays finite where eigenvalues are equal.

The host finds A = V B V⁻¹, where B has one block for each atom, just as `Operator.spectrum` does.
The derivative is then first-order perturbation theory in E = V⁻¹ dA V: the blocks of E change B,
and the rest turns each atom's subspace towards the others. Nothing is divided by the gap between
two eigenvalues of one atom, as it is in the frameworks' own `eig`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from koopspace._arrays import is_tensor
from koopspace.errors import EmptySpectrumError
from koopspace.interop._differentiable._backend import (
    AnyArray,
    Backend,
    HostArray,
    adjoint,
    may_hold,
    member,
    require_finite,
    times,
)
from koopspace.interop._differentiable._systems import TensorOperator
from koopspace.operators import Operator
from koopspace.spectra import are_plainly_simple, scaled_exponential

# Each round takes one more power of the Jordan parts into account, in the turn of the subspaces.
_JORDAN_ROUNDS = 4


class _Options(NamedTuple):
    is_generator: bool
    precision: float
    scale: float
    name: str


class _Decomposition(NamedTuple):
    """One system's, or a batch's. A *rate* is a logarithm of a multiplier, or an eigenvalue."""

    rates: AnyArray
    slopes: AnyArray  # of the rates in the eigenvalues of the matrix
    right: AnyArray  # V
    inverse: AnyArray  # V⁻¹
    inverse_gaps: AnyArray  # 1 / (Bⱼⱼ − Bᵢᵢ), and 0 within a block
    is_special: AnyArray  # whether the rest is needed
    masses: AnyArray  # 0 at a zero multiplier, and otherwise 1
    # Four matrices that are zero for a simple spectrum: which other columns share an atom; B less
    # its eigenvalues; n, in the unit of the rates; and c exp(n) − I, in the metric's unit.
    blocks: AnyArray


class Eigenspaces(NamedTuple):
    """The arguments of `of_any_atoms`, and the masses. Simple spectra have the first three only."""

    values: AnyArray
    right: AnyArray
    left: AnyArray
    same: AnyArray | None = None
    jordan: tuple[AnyArray, AnyArray] | None = None
    masses: AnyArray | None = None


def decompose(
    backend: Backend, operator: TensorOperator[AnyArray], scale: AnyArray, name: str
) -> Eigenspaces:
    """The spectrum of each `core`. `scale` takes rates to the metric's unit, as in `times`."""
    matrix, is_generator = backend.working(operator.core), operator.is_generator
    xp, size = backend.xp, matrix.shape[-1]
    row, square = (complex, (size,)), (complex, (size, size))
    scales = scale if is_tensor(scale) else None
    options = _Options(is_generator, operator.precision, scale if scales is None else 1.0, name)
    flag, reals, stack = (bool, ()), (float, (size,)), (complex, (4, size, size))
    results = _Decomposition(row, row, square, square, square, flag, reals, stack)
    batch, arguments = tuple(matrix.shape[:-2]), [(matrix, 2), (scales, 1)]
    found = _Decomposition(*backend.on_host(partial(_on_host, options), batch, arguments, results))
    change = found.inverse @ backend.complex(backend.variation(matrix)) @ found.right
    inverse_gaps = found.inverse_gaps
    if operator.min_gap:
        inverse_gaps = inverse_gaps / xp.maximum(abs(inverse_gaps) * operator.min_gap, 1.0) ** 2
    moves, turns = xp.linalg.diagonal(change), inverse_gaps * change
    same = jordan = masses = None
    if may_hold(found.is_special):
        same, remainder, nilpotent, exponential = (found.blocks[..., k, :, :] for k in range(4))
        identity, masses = backend.real(np.eye(size)), found.masses
        same, exponential = same.real + identity, exponential + identity
        # B X − X B = −E between the blocks, by a series that ends because they are nilpotent.
        for _ in range(_JORDAN_ROUNDS):
            turns = inverse_gaps * (change + remainder @ turns - turns @ remainder)
        sizes, slopes = same.sum(-1), found.slopes[..., None]
        means = (same * moves[..., None, :]).sum(-1) / sizes
        # Copies of an eigenvalue move on their own, so that a step can part them; a chain cannot.
        in_chain = (same * abs(nilpotent).sum(-1)[..., None, :]).sum(-1) > 0
        moves = xp.where(in_chain, means, moves)
        # The rest of a block's change is a Jordan part, which turns the atom's shape.
        mean_moves = identity * means[..., None]
        core = nilpotent + slopes * (same * change - mean_moves)
        if not is_generator:  # N = D / ν for a block of size 2, and ν moves too
            core = core - slopes * nilpotent * means[..., None]
        core = core * (scale if scales is None else scales[..., None])
        multiples = (same * xp.linalg.diagonal(exponential)[..., None, :]).sum(-1) / sizes
        jordan = core, exponential + multiples[..., None] * backend.variation(core)
    values = times(found.rates + (moves if is_generator else found.slopes * moves), scale)
    right, left = found.right + found.right @ turns, adjoint(found.inverse - turns @ found.inverse)
    return Eigenspaces(values, right, left, same, jordan, masses)


def _on_host(options: _Options, matrices: HostArray, scales: HostArray | None) -> _Decomposition:
    """All at once where the spectrum is plainly simple, and otherwise one matrix at a time."""
    is_generator, precision, scale, name = options
    require_finite(matrices, name)
    count, size = matrices.shape[:2]
    values, right = (np.asarray(part, complex) for part in np.linalg.eig(matrices))
    with np.errstate(all="ignore"):  # what overflows here is not plainly simple
        inverse = _inverses(right)
        conditions = np.sqrt(np.vecdot(inverse, inverse).real)
        is_special = ~are_plainly_simple(
            matrices, values, conditions, precision, is_step=not is_generator
        )
        gaps = values[:, None] - values[:, :, None]
        gaps.reshape(count, -1)[:, :: size + 1] = np.inf
        rates, slopes = (
            (values, np.ones_like(values)) if is_generator else (np.log(values), 1 / values)
        )
        inverse_gaps = 1 / gaps
    masses, blocks = np.ones(values.shape), np.zeros((count, 4, size, size), complex)
    found = _Decomposition(rates, slopes, right, inverse, inverse_gaps, is_special, masses, blocks)
    for index in np.flatnonzero(is_special):
        own_scale = scale if scales is None else scales[index, 0]
        own = options._replace(scale=own_scale, name=member(name, index, count))
        one = _of_any_matrix(own, matrices[index])
        for array, value in zip(found, one, strict=True):
            array[index] = value
    return found


def _inverses(matrices: HostArray) -> HostArray:
    """NaN in place of the inverse of a singular matrix."""
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full_like(matrices, np.nan)
        return np.concatenate([_inverses(half) for half in np.array_split(matrices, 2)])


def _of_any_matrix(options: _Options, matrix: HostArray) -> _Decomposition:
    is_generator, precision, scale, name = options
    size, basis = len(matrix), np.eye(len(matrix))
    # The step of a generator is never used, and is short so that it cannot overflow.
    step = 1 / (1 + np.abs(matrix).sum()) if is_generator else 1.0
    operator = Operator.from_biorthogonal(
        basis, matrix, basis, dt=step, is_generator=is_generator, precision=precision
    )
    if not len(table := operator.spectrum().table):
        raise EmptySpectrumError(
            f"{name} has no atom, so it has no distance: all its multipliers are zero within "
            "rounding. Start from another matrix, or build it from its generator"
        )
    # The zero multipliers carry no atom, but the others turn towards their subspace too.
    live, duals = table.right.array, adjoint(table.left.array)
    rank = len(duals)
    null = adjoint(np.linalg.svd(duals)[2][rank:])
    right = np.hstack([live, null])
    inverse = np.vstack([duals, adjoint(null) @ (basis - live @ duals)])
    atom = np.repeat(np.arange(len(table) + 1), [*table.multiplicities, size - rank])
    has_mass, blocks = atom < len(table), atom[:, None] == atom
    rates = np.append(table.eigenvalues, 1)[atom]
    values = rates if is_generator else np.exp(rates) * has_mass
    core, exponential = np.zeros((size, size), complex), basis.astype(complex)
    for position, nilpotent in table.nilpotents.items():
        span = table.directions.span(position)
        core[span, span], exponential[span, span] = nilpotent, scaled_exponential(scale * nilpotent)
    remainder = blocks * (inverse @ matrix @ right) - np.diag(values)
    return _Decomposition(
        rates,
        np.ones(size) if is_generator else has_mass * np.exp(-rates),
        right,
        inverse,
        1 / np.where(blocks, np.inf, values - values[:, None]),
        True,
        has_mass,
        [np.where(has_mass, blocks - basis, 0), remainder, core, exponential - basis],
    )
