"""Whether two collections of systems come from one distribution."""

from typing import final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays
from koopspace.learn._estimator import (
    Distance,
    metric_for,
    read_systems,
    symmetric_distances,
)
from koopspace.learn._sklearn import Systems
from koopspace.typing import FloatArray, Seed

_CHUNK_PERMUTATIONS = 500


@final
@frozen(eq=False)
class TwoSampleResult(HoldsArrays):
    """The outcome of `two_sample_test`.

    Attributes
    ----------
    statistic
        The energy distance between the two collections.
    p_value
        The share of the groupings, the given one included, whose statistic is at least that.
    null_distribution
        The statistic of each random grouping.
    """

    statistic: float
    p_value: float
    null_distribution: FloatArray


def two_sample_test(
    xs: Systems,
    ys: Systems,
    *,
    metric: Distance | None = None,
    permutations: int = 9999,
    rng: Seed = 0,
    n_jobs: int | None = -1,
) -> TwoSampleResult:
    """A permutation test on the energy distance, 2 E d(x, y) − E d(x, x') − E d(y, y').

    The level is exact for any metric, provided that the systems are exchangeable: overlapping
    stretches of one recording are not. Each distance is computed once (Székely and Rizzo, 2004).

    Parameters
    ----------
    xs, ys
        The two collections.
    metric
        Any `Metric`, a `ViewSum` included. The default is `SGOT.from_data` of both samples
        together.
    permutations
        The number of random groupings. The smallest p-value is 1 / (permutations + 1).
    rng
        Their seed.
    n_jobs
        The number of workers, as in joblib.

    Returns
    -------
    TwoSampleResult
        The statistic and its p-value.

    Examples
    --------
    >>> from koopspace.learn import two_sample_test
    >>> systems = [ks.Operator.from_ode([[-rate]], dt=0.1) for rate in (1, 2, 8, 9)]
    >>> result = two_sample_test(systems[:2], systems[2:], metric=ks.SOT())
    >>> result.statistic, round(result.p_value, 1)
    (13.0, 0.3)
    """
    first, second = read_systems(xs, "xs"), read_systems(ys, "ys")
    count, random = check.count(permutations, "permutations"), check.generator(rng, "rng")
    distances = symmetric_distances(metric_for(metric, first + second), first + second, n_jobs)
    signs = np.repeat([1 / len(first), -1 / len(second)], [len(first), len(second)])

    def energies(groupings: FloatArray) -> FloatArray:
        return np.asarray(-np.einsum("ij,ij->i", groupings @ distances, groupings))

    sizes = np.diff([*range(0, count, _CHUNK_PERMUTATIONS), count])
    null = np.concatenate(
        [energies(random.permuted(np.tile(signs, (size, 1)), axis=1)) for size in sizes]
    )
    statistic = float(energies(signs[None])[0])
    # Groupings that tie with the given one must count, however their sums were rounded.
    extreme = np.count_nonzero(null >= statistic - 1e-12 * distances.max())
    return TwoSampleResult(statistic, (int(extreme) + 1) / (count + 1), null)
