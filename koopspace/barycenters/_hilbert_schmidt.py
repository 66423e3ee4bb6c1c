"""The linear means that the barycenter is compared with."""

from koopspace import _checks as check
from koopspace._collections import Many
from koopspace.barycenters._inputs import in_one_space, smallest_step, weighted
from koopspace.metrics import as_operator
from koopspace.operators import Operator
from koopspace.spaces import Factors
from koopspace.typing import ArrayLike


def hilbert_schmidt_mean(
    systems: Many[Operator],
    weights: ArrayLike | None = None,
    *,
    rank: int | None = None,
    dt: float | None = None,
) -> Operator:
    """The operator that minimises Σ wᵢ ‖T − Tᵢ‖² in the Hilbert–Schmidt norm.

    These are the two baselines of Germain et al., arXiv:2509.24920. Modes that are out of phase
    after one step cancel, so this mean is more damped than its inputs, and depends on `dt`.

    Parameters
    ----------
    systems, weights
        Operators in one space, and one non-negative number for each, normalised here.
    rank
        With None the result is Σ wᵢ Tᵢ. Otherwise it is the minimiser of at most this rank, which
        by the Eckart–Young theorem keeps that sum's leading singular values.
    dt
        The step at which the operators are added, in seconds. The default is the smallest input's.

    Returns
    -------
    Operator
        The mean.

    Examples
    --------
    >>> a, b = (ks.Operator.from_matrix([[x]], dt=1) for x in (0.9, -0.5))
    >>> ks.hilbert_schmidt_mean([a, b]).to_matrix()
    array([[0.2]])
    """
    members, shares = weighted(systems, weights)
    operators = [as_operator(system, f"systems[{index}]") for index, system in enumerate(members)]
    in_one_space(operators, "systems")
    rank = check.optional(check.count)(rank, "rank")
    step = smallest_step(operators) if dt is None else check.positive(dt, "dt")
    terms = [
        (share * (operator if operator.dt == step else operator.resample(step))).factors
        for share, operator in zip(shares.tolist(), operators, strict=True)
        if share
    ]
    total = Factors.sum(terms)
    return Operator(
        factors=total if rank is None else total.compressed(rank=rank),
        dt=step,
        precision=max(operator.precision for operator in operators),
    )
