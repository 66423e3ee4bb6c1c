"""Operators from deeptime's models."""

from typing import Any

import numpy as np

from koopspace import _checks as check
from koopspace.errors import InvalidValueError, SizeLimitError
from koopspace.interop._models import class_name, from_modes, supported, unfitted
from koopspace.operators import Operator
from koopspace.spaces import MAX_DENSE_DIM, CoordinateSpace, Space
from koopspace.typing import FloatArray

_MARKOV = "MarkovStateModel", "MarkovStateModelCollection", "KoopmanReweightedMSM", "AugmentedMSM"
_MODELS = ("DMDModel", "EDMDModel", "CovarianceKoopmanModel", *_MARKOV)


def from_deeptime(model: object, *, dt: float, space: Space | None = None) -> Operator:
    """The operator of a deeptime model, or of the fitted estimator that holds one.

    `DMD` keeps no left vectors: its state matrix is taken to be Φ Λ Φ⁺, as in its `transform`.
    `VAMP` and `TICA` give C₀₀⁻¹ C₀ₜ on the dimensions that they keep. A Markov model gives its
    transition matrix, with each state at the position of its symbol.

    Parameters
    ----------
    model
        From `DMD`, `EDMD`, `VAMP`, `TICA`, or a Markov state model.
    dt
        The sampling step in seconds. The operator spans the model's `lagtime` such steps. `DMD`
        and `EDMD` record no lag, so for them pass the time between the two samples of a pair.
    space
        The default is the Euclidean space of the coordinates, basis functions or states. For
        Markov models, a larger space makes room for states that this one never saw.

    Returns
    -------
    Operator
        The same dynamics, acting on observables.

    Examples
    --------
    >>> from deeptime.markov.msm import MarkovStateModel
    >>> from koopspace.interop import from_deeptime
    >>> from_deeptime(MarkovStateModel([[0.9, 0.1], [0.2, 0.8]]), dt=1).to_matrix()
    array([[0.9, 0.1],
           [0.2, 0.8]])
    """
    dt = check.positive(dt, "dt")
    fitted = _fetched(model)
    name = supported(
        fitted,
        "deeptime",
        _MODELS,
        "for a Bayesian posterior pass one of its samples, and for a kernel model fit "
        "ReducedRank(kernel=), as deeptime keeps no left eigenfunctions",
    )
    if name == "DMDModel":
        return from_modes(fitted.eigenvalues, fitted.modes.T, dt=dt, space=space)
    if name == "EDMDModel":
        return Operator.from_matrix(fitted.operator, dt=dt, space=space)
    step = dt * (fitted.lagtime or 1)
    return (_from_markov if name in _MARKOV else _from_covariances)(fitted, step, space)


def _fetched(model: Any) -> Any:  # noqa: ANN401
    name = class_name(model, "deeptime")
    if name is None or not hasattr(model, "fetch_model"):
        return model
    if name == "EDMD" and model.operator != "koopman":
        raise InvalidValueError(
            f'model estimates the {model.operator} operator: fit it with operator="koopman"'
        )
    if (fitted := model.fetch_model()) is None:
        raise unfitted(model)
    return fitted


def _from_covariances(model: Any, dt: float, space: Space | None) -> Operator:  # noqa: ANN401
    """U Uᵀ C₀ₜ, where the kept singular functions U are rescaled to unit variance."""
    functions = model.instantaneous_coefficients
    if model.scaling == "commute_map":  # which multiplies those of fast modes by zero
        functions = _independent_components(model.cov_00, model.cov_0t, model.whitening_rank_0)
    kept = functions[:, : model.output_dimension]
    variances = np.sum(kept * (model.cov_00 @ kept), axis=0)
    whitened = kept[:, variances > 0] / np.sqrt(variances[variances > 0])
    return Operator.from_factors(whitened, model.cov_0t.T @ whitened, dt=dt, space=space)


def _independent_components(now: FloatArray, lagged: FloatArray, rank: int) -> FloatArray:
    """TICA's functions in the `rank` leading directions of `now`, the slowest first."""
    variances, directions = np.linalg.eigh(now)
    whitening = directions[:, -rank:] / np.sqrt(variances[-rank:])
    multipliers, components = np.linalg.eigh(whitening.T @ lagged @ whitening)
    return np.asarray(whitening @ components[:, np.argsort(-np.abs(multipliers))])


def _from_markov(model: Any, dt: float, space: Space | None) -> Operator:  # noqa: ANN401
    size, counts = model.n_states, model.count_model
    if size > MAX_DENSE_DIM:
        raise SizeLimitError(
            f"model has {size:,} states, above {MAX_DENSE_DIM:,}: use "
            "Operator.from_sparse(model.transition_matrix, rank=, dt=)"
        )
    matrix = model.transition_matrix.toarray() if model.sparse else model.transition_matrix
    # An estimator keeps one connected set of states, and numbers it anew for each data set.
    symbols = np.arange(size) if counts is None else counts.state_symbols
    dim = size if counts is None else counts.n_states_full
    if isinstance(space, CoordinateSpace) and space.dim > symbols.max():
        dim = space.dim
    if np.array_equal(symbols, np.arange(dim)):
        return Operator.from_matrix(matrix, dt=dt, space=space)
    indicators = np.zeros((dim, size), matrix.dtype)
    indicators[symbols, np.arange(size)] = 1
    return Operator.from_factors(indicators @ matrix, indicators, dt=dt, space=space)
