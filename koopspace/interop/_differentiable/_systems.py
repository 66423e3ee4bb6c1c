"""The two ways to give a loss a batch of systems that are made of tensors."""

from typing import Generic, NamedTuple, TypeVar, final

from attrs import evolve, frozen

from koopspace import _checks as check
from koopspace._arrays import is_tensor
from koopspace.errors import InvalidValueError
from koopspace.estimators import PrincipalComponents, ReducedRank
from koopspace.interop._differentiable._backend import AnyArray, adjoint, backend_of, shape_of
from koopspace.interop._differentiable._regression import regress
from koopspace.spaces import CoordinateSpace

Tensor_co = TypeVar("Tensor_co", covariant=True)
T = TypeVar("T")


@final
class Eigenpairs(NamedTuple, Generic[Tensor_co]):
    """The modes of a batch of generators, as real or complex tensors whose batch axes broadcast.

    Eigenvalues that agree within rounding form one atom, as in `SpectralMeasure.from_eigenpairs`.

    Attributes
    ----------
    eigenvalues
        Shape (..., r), in 1/s.
    right, left
        Shape (..., dim, r), in any scaling, with leftᴴ L = diag(λ) leftᴴ.
    dt
        The sampling step in seconds, for the metrics that read it: a number, or shape (...).
    weights
        Shape (..., r), not negative, and normalised here. A column of weight zero is padding: it
        may hold anything, does not count towards the rank, and has no gradient.
    """

    eigenvalues: Tensor_co
    right: Tensor_co
    left: Tensor_co
    dt: float | Tensor_co | None = None
    weights: Tensor_co | None = None


@final
@frozen(eq=False)
class TensorOperator(Generic[Tensor_co]):
    """A batch of operators made of tensors, whose spectra `spectral_loss` finds and follows.

    Build one with a `from_` method. Each gives the systems that the `Operator` method of the same
    name would, with repeated eigenvalues and Jordan blocks, and with no atom at a zero multiplier.

    Attributes
    ----------
    core
        The (..., r, r) matrices whose eigenvalues are the operators'.
    factors
        (right, left), each (..., dim, r), for T = right · leftᴴ; or None if `core` is the operator.
    dt
        The length of a step in seconds: a number, or a tensor with the batch's shape.
    is_generator
        Whether `core` is the generator, and not one step.
    space
        Where the operators act. With None it is that of the other side, or else Euclidean.
    precision
        The relative error of `core`, which decides what is equal within rounding.
    min_gap
        See `with_min_gap`.

    Examples
    --------
    >>> import torch
    >>> from koopspace.interop.torch import TensorOperator, spectral_loss
    >>> start = torch.eye(2, requires_grad=True)
    >>> target = ks.Operator.from_ode([[0, 1], [-4, -1]], dt=0.1)
    >>> spectral_loss(TensorOperator.from_state_matrix(start, dt=0.1), target).backward()
    >>> bool(start.grad.isfinite().all())
    True
    """

    core: Tensor_co
    factors: tuple[Tensor_co, Tensor_co] | None
    dt: float | Tensor_co | None
    is_generator: bool
    space: CoordinateSpace | None
    precision: float
    min_gap: float = 0.0

    @staticmethod
    def from_matrix(matrix: T, *, dt: float | T) -> "TensorOperator[T]":
        """From the matrices T that act on the coefficient vectors of observables.

        Parameters
        ----------
        matrix
            Shape (..., dim, dim), real or complex.
        dt
            The length of the step in seconds: a number, or shape (...).

        Returns
        -------
        TensorOperator
            T.

        Examples
        --------
        >>> import torch
        >>> from koopspace.interop.torch import TensorOperator
        >>> TensorOperator.from_matrix(torch.rand(64, 8, 8), dt=0.1).core.shape
        torch.Size([64, 8, 8])
        """
        return _dense(_square(matrix), _step(dt), is_generator=False)

    @staticmethod
    def from_state_matrix(matrix: T, *, dt: float | T) -> "TensorOperator[T]":
        """From the matrices A of x[k+1] = A x[k].

        Parameters
        ----------
        matrix, dt
            As in `from_matrix`.

        Returns
        -------
        TensorOperator
            Aᵀ.

        Examples
        --------
        >>> import torch
        >>> from koopspace.interop.torch import TensorOperator
        >>> TensorOperator.from_state_matrix(torch.tensor([[1.0, 2], [0, 3]]), dt=1).to_matrix()
        tensor([[1., 0.],
                [2., 3.]])
        """
        return _dense(_square(matrix).mT, _step(dt), is_generator=False)

    @staticmethod
    def from_ode(matrix: T, *, dt: float | T | None = None) -> "TensorOperator[T]":
        """From the matrices A of dx/dt = A x, in 1/s.

        Parameters
        ----------
        matrix, dt
            As in `from_matrix`. Only some metrics read `dt`.

        Returns
        -------
        TensorOperator
            The systems whose generators are Aᵀ.

        Examples
        --------
        >>> import torch
        >>> from koopspace.interop.torch import TensorOperator, spectral_loss
        >>> decays = TensorOperator.from_ode(torch.tensor([[[-1.0]], [[-5.0]]]))
        >>> spectral_loss(decays, ks.Operator.from_ode([[-2]], dt=0.1))
        tensor([0.5000, 1.5000])
        """
        return _dense(_square(matrix).mT, None if dt is None else _step(dt), is_generator=True)

    @staticmethod
    def from_trajectories(
        trajectories: T,
        *,
        estimator: ReducedRank | PrincipalComponents,
        dt: float,
        trials: bool = False,
    ) -> "TensorOperator[T]":
        """What `estimator` fits to each trajectory, as a differentiable function of the samples.

        Parameters
        ----------
        trajectories
            Shape (..., time, channels), evenly sampled and without gaps.
        estimator
            One with `debias=False`, a given rank and no kernel. Its features may be any chain of
            `Delay`, `Standardize` and `Projection`.
        dt
            The seconds between samples.
        trials
            Whether the shape is (..., trials, time, channels), with several trials of each system.

        Returns
        -------
        TensorOperator
            In the space of the features, where the same estimator's NumPy fits are too.

        Examples
        --------
        >>> import torch
        >>> from koopspace.interop.torch import TensorOperator, spectral_loss
        >>> fit = ks.ReducedRank(2, features=ks.Delay(1.0), debias=False)
        >>> x = ks.datasets.Oscillators([1.0]).sample(20, dt=0.1, noise=0.1)
        >>> fitted = TensorOperator.from_trajectories(torch.tensor(x), estimator=fit, dt=0.1)
        >>> round(spectral_loss(fitted, fit(x, dt=0.1)).item(), 9)
        0.0
        """
        dt, trials = check.positive(dt, "dt"), check.flag(trials, "trials")
        right, left, step, space, precision = regress(trajectories, estimator, dt, trials=trials)
        return TensorOperator(adjoint(left) @ right, (right, left), step, False, space, precision)

    def with_min_gap(self, min_gap: float) -> "TensorOperator[Tensor_co]":
        """The same systems and distances, with a bounded gradient where eigenvalues are close.

        Two eigenvectors turn as 1 / gap, which swamps the rest of the gradient and can trap a
        descent. Below `min_gap` they turn as gap / min_gap² instead.

        Parameters
        ----------
        min_gap
            A gap between multipliers, or for `from_ode` between eigenvalues in 1/s.

        Returns
        -------
        TensorOperator
            Its gradient is still exact where no two eigenvalues are that close.

        Examples
        --------
        >>> import torch
        >>> from koopspace.interop.torch import TensorOperator, spectral_loss
        >>> matrix = torch.tensor([[0.9, 0], [0, 0.9001]], requires_grad=True)
        >>> target = ks.Operator.from_matrix([[0.9, 0.1], [0, 0.5]], dt=1)
        >>> operator = TensorOperator.from_matrix(matrix, dt=1).with_min_gap(0.1)
        >>> spectral_loss(operator, target).backward()
        >>> bool(matrix.grad.abs().max() < 1)
        True
        """
        return evolve(self, min_gap=check.non_negative(min_gap, "min_gap"))

    def to_matrix(self) -> Tensor_co:
        """The (..., dim, dim) matrices on observables: of one step, or else of the generator."""
        matrix: Tensor_co = (
            self.core if self.factors is None else self.factors[0] @ adjoint(self.factors[1])
        )
        return matrix


def _square(matrix: AnyArray) -> AnyArray:
    if len(shape := shape_of(matrix, "matrix")) < 2 or shape[-1] != shape[-2]:
        raise InvalidValueError(f"matrix must have shape (..., dim, dim), got {shape}")
    return matrix


def _step(dt: AnyArray) -> AnyArray:
    return dt if is_tensor(dt) else check.positive(dt, "dt")


def _dense(core: AnyArray, dt: AnyArray, *, is_generator: bool) -> TensorOperator[AnyArray]:
    return TensorOperator(core, None, dt, is_generator, None, backend_of(core).precision(core))
