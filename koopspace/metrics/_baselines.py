"""Distances between whole operators: two norms, and Martin's distance."""

from collections.abc import Sequence
from typing import Any, final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._checks import checked, optional
from koopspace.errors import EmptySpectrumError, InvalidValueError
from koopspace.metrics._metric import BatchedMetric, as_operator
from koopspace.metrics.engine._batch import Batch
from koopspace.operators import Operator
from koopspace.spaces import Factors, Space, Vectors
from koopspace.spectra import CANCELLATION, MapStack, cross_grams, distances
from koopspace.typing import Array, BoolArray, FloatArray

# A floor on squared cosines keeps orthogonal systems a finite distance apart.
_SMALLEST_COSINE_SQUARED = 1e-12
# 2⁴⁰ steps bring a multiplier of modulus 1 − 1e-10 below rounding.
_STABLE_BELOW, _ENDLESS = 1 - 1e-10, 2**40


class _OperatorMetric(BatchedMetric[Operator]):
    __slots__ = ()

    @property
    def requires_same_space(self) -> bool:
        """True."""
        return True


@final
@frozen
class HilbertSchmidt(_OperatorMetric):
    """‖T − T'‖ in the Hilbert–Schmidt norm. It compares single steps, whatever their `dt`.

    Examples
    --------
    >>> a, b = (ks.Operator.from_matrix(np.diag(d), dt=1) for d in ([0.8, 0.9], [0.5, 0.5]))
    >>> round(ks.HilbertSchmidt()(a, b), 4)
    0.5
    """

    @property
    def is_metric(self) -> bool:
        """True: it is a metric on operators."""
        return True

    def batch(self) -> Batch[Any, Any]:
        """Tiles from the inner products between the singular vectors of the operators."""
        return _NormBatch(spectral=False)


@final
@frozen
class OperatorNorm(_OperatorMetric):
    """The largest singular value of T − T'. It compares single steps, whatever their `dt`.

    Examples
    --------
    >>> a, b = (ks.Operator.from_matrix(np.diag(d), dt=1) for d in ([0.8, 0.9], [0.5, 0.5]))
    >>> round(ks.OperatorNorm()(a, b), 4)
    0.4
    """

    @property
    def is_metric(self) -> bool:
        """True: it is a metric on operators."""
        return True

    def batch(self) -> Batch[Any, Any]:
        """Tiles from the inner products between the singular vectors of the operators."""
        return _NormBatch(spectral=True)


@final
@frozen(kw_only=True)
class MartinDistance(_OperatorMetric):
    """√(−log Π cos² θᵢ), over the principal angles between two observability subspaces.

    The subspace of T holds every sequence x, A x, A² x, … with A = Tᵀ and x in the range of A.
    Systems of unequal rank have as many angles as the smaller. Each cos² θ is kept above 1e-12,
    and distances below about 1e-7 are not resolved. The triangle inequality does not hold.

    Parameters
    ----------
    horizon
        The length of the sequences, in samples. The default, endless, needs stable systems.

    Examples
    --------
    >>> a, b = (ks.Operator.from_matrix(np.diag(d), dt=1) for d in ([0.8, 0.9], [0.5, 0.5]))
    >>> round(ks.MartinDistance()(a, b), 4)
    1.02
    """

    horizon: int | None = field(default=None, validator=checked(optional(check.count)))

    def batch(self) -> Batch[Any, Any]:
        """Tiles from the inner products between the singular vectors of the operators."""
        return _MartinBatch(self.horizon)


def _blocks(gram: Array, wanted: BoolArray) -> Array:
    """The wanted blocks of a cross-Gram matrix between equal-rank systems, as a stack."""
    rows, columns = wanted.shape
    return gram.reshape(rows, -1, columns, gram.shape[1] // columns).swapaxes(1, 2)[wanted]


def _all_if_none(wanted: BoolArray | None, rows: int, columns: int) -> BoolArray:
    return np.ones((rows, columns), bool) if wanted is None else wanted


@final
@frozen
class _NormBatch(Batch[MapStack, MapStack]):
    spectral: bool

    def prepare(self, system: object, name: str) -> MapStack:
        svd = as_operator(system, name).svd
        if (size := svd.core.real.max(initial=0)) > 1e150:
            raise InvalidValueError(f"{name} has norm {size:.3g}, whose square overflows: scale it")
        right, left = svd.right, svd.left @ svd.core
        if not len(right):  # the zero operator still needs a place in the panel
            right = left = right.with_array(np.zeros((len(right.array), 1)))
        return MapStack(right, left, np.array([len(right)]))

    def space(self, item: MapStack) -> Space:
        return item.right.space

    def width(self, item: MapStack) -> int:
        return len(item.right)

    def kind(self, item: MapStack) -> int:
        return len(item.right) if self.spectral else 0

    def stack(self, items: Sequence[MapStack]) -> MapStack:
        return MapStack.concatenate(items)

    def tile(self, rows: MapStack, columns: MapStack, wanted: BoolArray | None) -> FloatArray:
        grams = cross_grams(rows, columns)
        result = distances(rows, columns, grams.terms)
        if self.spectral:
            apart = _all_if_none(wanted, *result.shape) & (result > 0)
            near = apart & (
                result**2 < CANCELLATION * np.add.outer(rows.norms**2, columns.norms**2)
            )
            result[apart & ~near] = _largest_gaps(rows, columns, grams[:2], apart & ~near)
            for i, j in np.argwhere(near).tolist():
                result[i, j] = Factors.sum([_map(rows, i, 1), _map(columns, j, -1)]).core.real.max(
                    initial=0
                )
        return result


def _map(stack: MapStack, index: int, sign: int) -> Factors:
    span = stack.span(index)
    return Factors(stack.right.take(span), sign * np.eye(stack.ranks[index]), stack.left.take(span))


def _largest_gaps(
    rows: MapStack, columns: MapStack, grams: tuple[Array, Array], wanted: BoolArray
) -> FloatArray:
    """‖F Hᴴ − F' H'ᴴ‖₂ for the wanted pairs, where the columns of each H are orthogonal."""
    i, j = np.nonzero(wanted)
    overlap, cross = (_blocks(gram, wanted) for gram in grams)
    own = rows.left.norms().reshape(len(wanted), -1)[i] ** 2
    other = columns.left.norms().reshape(wanted.shape[1], -1)[j] ** 2
    # With F' = F · overlap + F⊥ · rest, the difference is [F, F⊥] Kᴴ for K = [H − H' overlapᴴ,
    # −H' restᴴ]. Its singular values are those of K, whose Gram matrix is `square`.
    sines, axes = np.linalg.eigh(np.eye(other.shape[1]) - overlap.conj().mT @ overlap)
    rest = (axes * np.sqrt(np.abs(sines))[:, None]).conj().mT
    mixing = np.concatenate([overlap, rest], axis=1)
    square = (mixing * other[:, None]) @ mixing.conj().mT
    rank, coupling = own.shape[1], cross @ mixing.conj().mT
    square[:, :rank] -= coupling
    square[:, :, :rank] -= coupling.conj().mT
    square[:, range(rank), range(rank)] += own
    return np.asarray(np.sqrt(np.abs(np.linalg.eigvalsh(square)[:, -1])))


@final
@frozen(eq=False)
class _Realizations:
    """Linear systems of one rank, z[k+1] = dynamics · z[k], seen as outputs · z[k].

    `whitening` turns the columns of each observability matrix into an orthonormal basis.
    """

    outputs: Vectors
    dynamics: Array
    whitening: Array


@final
@frozen
class _MartinBatch(Batch[_Realizations, _Realizations]):
    horizon: int | None

    def prepare(self, system: object, name: str) -> _Realizations:
        svd = as_operator(system, name).svd
        if not len(svd.left):
            raise EmptySpectrumError(f"{name} is zero, so it has no observability subspace")
        # These are the conjugates of the state's sequences, which have the same angles.
        dynamics = svd.core @ svd.right.inner(svd.left)
        radius = np.abs(np.linalg.eigvals(dynamics)).max()
        if self.horizon is None and radius >= _STABLE_BELOW:
            raise InvalidValueError(
                f"{name} has a multiplier of modulus {radius:.6g}, so its sequences never die out: "
                "pass MartinDistance(horizon=) a number of samples"
            )
        with np.errstate(over="ignore", invalid="ignore"):
            gram = self._sum_over_time(dynamics, np.eye(len(dynamics)), dynamics)
        if not np.abs(gram).max() < 1e14:
            raise InvalidValueError(
                f"{name} grows too much in horizon={self.horizon} samples for its slower modes to "
                f"be seen (its largest multiplier has modulus {radius:.6g}): use a shorter horizon"
            )
        whitening = np.linalg.inv(np.linalg.cholesky(gram)).conj().T
        return _Realizations(svd.left, dynamics[None], whitening[None])

    def space(self, item: _Realizations) -> Space:
        return item.outputs.space

    def width(self, item: _Realizations) -> int:
        return len(item.outputs)

    def kind(self, item: _Realizations) -> int:
        return len(item.outputs)

    def stack(self, items: Sequence[_Realizations]) -> _Realizations:
        return _Realizations(
            Vectors.concatenate([item.outputs for item in items]),
            np.concatenate([item.dynamics for item in items]),
            np.concatenate([item.whitening for item in items]),
        )

    def tile(
        self, rows: _Realizations, columns: _Realizations, wanted: BoolArray | None
    ) -> FloatArray:
        result = np.zeros((len(rows.dynamics), len(columns.dynamics)))
        wanted = _all_if_none(wanted, *result.shape)
        i, j = np.nonzero(wanted)
        first = _blocks(rows.outputs.inner(columns.outputs), wanted)
        gram = self._sum_over_time(rows.dynamics[i], first, columns.dynamics[j])
        cosines = np.linalg.svd(
            rows.whitening[i].conj().mT @ gram @ columns.whitening[j], compute_uv=False
        )
        squares = -np.log(np.clip(cosines**2, _SMALLEST_COSINE_SQUARED, 1)).sum(axis=1)
        result[wanted] = np.sqrt(np.abs(squares))
        if rows.dynamics.shape[1:] == columns.dynamics.shape[1:]:
            for pair in np.flatnonzero((rows.dynamics[i] == columns.dynamics[j]).all(axis=(1, 2))):
                if _outputs(rows, i[pair]).equals(_outputs(columns, j[pair])):
                    result[i[pair], j[pair]] = 0
        return result

    def _sum_over_time(self, a: Array, first: Array, b: Array) -> Array:
        """Σ (aᵏ)ᴴ · first · bᵏ for k below the horizon, by doubling."""
        a, total, steps = a.conj().mT, np.zeros_like(first), self.horizon or _ENDLESS
        # After n rounds `first` sums 2ⁿ terms, and a and b are 2ⁿ-th powers.
        while steps > 1:
            if np.abs(a).max(initial=0) * np.abs(b).max(initial=0) < 1e-18:
                return first
            if steps & 1:
                total = first + a @ total @ b
            first, a, b, steps = first + a @ first @ b, a @ a, b @ b, steps >> 1
        return first + a @ total @ b


def _outputs(systems: _Realizations, index: int) -> Vectors:
    rank = systems.dynamics.shape[1]
    return systems.outputs.take(slice(index * rank, (index + 1) * rank))
