"""Whatever takes two systems gives one result, whichever order their named channels are in."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import koopspace as ks
from tests.data.records import FIT, TIMES, two_tones

X = two_tones(TIMES[::5], channels=4)
FIRST = pd.DataFrame(X, TIMES[::5], columns=list("qpsr"))
SECOND = pd.DataFrame(X * [1, 2, -1, 0.5], 1.1 * TIMES[::5], columns=list("qpsr"))
MEETINGS = {
    "distance": lambda a, b: ks.SGOT()(a, b),
    "plan": lambda a, b: ks.SGOT().transport(a, b).cost_matrix,
    "within": lambda a, b: ks.SGOT().pairwise([a, b, a]),
    "between": lambda a, b: ks.SGOT().pairwise([a], [b, a]),
    "index": lambda a, b: ks.SGOT().index([a, b]).query([b], k=2).distances,
    "norm": lambda a, b: ks.HilbertSchmidt().pairwise([a], [b]),
    "operator norm": lambda a, b: ks.OperatorNorm()(a, b),
    "mean": lambda a, b: ks.SGOT()(ks.barycenter([a, b], weights=[3, 2]).operator, a),
    "linear mean": lambda a, b: ks.hilbert_schmidt_mean([a, b.resample(a.dt)]).to_matrix(),
    "gradient": lambda a, b: ks.distance_gradient(a, b).right.coefficients,
}


@pytest.mark.parametrize("estimator", [ks.ReducedRank(4), FIT])
@pytest.mark.parametrize("meet", MEETINGS.values(), ids=MEETINGS)
def test_the_order_of_the_second_system_does_not_matter(meet, estimator):
    first, second = estimator(FIRST), estimator(SECOND)
    moved = estimator(SECOND.iloc[:, [1, 2, 0, 3]])
    assert_allclose(meet(first, moved), meet(first, second), atol=1e-5)
