"""`unmatched=` is the OSPA metric, wherever a distance is used."""

import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment

import koopspace as ks
from koopspace import testing as kt
from tests.systems import flow, linear_program, mixed_collection, simple_system


def ospa(metric, a, b):
    """The definition, as an assignment between modes."""
    a, b, cap = a.spectrum(), b.spectrum(), metric.unmatched
    costs = np.minimum(metric.cost.matrix(a, b), cap) ** metric.p
    costs = np.repeat(np.repeat(costs, a.multiplicities, axis=0), b.multiplicities, axis=1)
    total = costs[linear_sum_assignment(costs)].sum() + cap**metric.p * np.ptp(costs.shape)
    return (total / max(costs.shape)) ** (1 / metric.p)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("cap", [0.8, 2, 50])
def test_every_way_to_a_distance_follows_the_definition(p, cap, rng):
    metric, systems = ks.SGOT(p=p, unmatched=cap), mixed_collection(rng)
    expected = np.array([[ospa(metric, a, b) for b in systems] for a in systems])
    assert_allclose(metric.pairwise(systems), expected, atol=1e-12)
    assert_allclose(metric.pairwise(systems[:3], systems), expected[:3], atol=1e-12)
    assert_allclose(ks.sweep_eta(metric, [0.5], systems)[0], expected, atol=1e-12)
    found = metric.index(systems).query(systems, k=3)
    assert_allclose(found.distances, np.sort(expected)[:, :3], atol=1e-12)
    for b, value in zip(systems, expected[4], strict=True):
        transport = metric.transport(systems[4], b)
        assert_allclose([metric(systems[4], b), transport.distance], value, atol=1e-12)
        paid = sum(move.mass * move.cost**p for move in transport.moves)
        left = max(sum(m.mass for m in side) for side in (transport.vanished, transport.appeared))
        assert_allclose(paid + left * cap**p, value**p, rtol=1e-12, atol=1e-12)


def test_weights_are_scaled_to_the_rank(rng):
    a = simple_system(rng, 6, 3).spectrum().with_weights([1, 2, 5])
    b = simple_system(rng, 6, 6).spectrum().with_weights([1, 0, 3, 1, 1, 2])
    metric = ks.SGOT(unmatched=2)
    costs = np.vstack([np.minimum(metric.cost.matrix(a, b), 2), np.full(6, 2)])
    expected = linear_program(costs, np.append(3 * a.weights, 2), b.weights)
    assert_allclose([metric(a, b), metric.pairwise([a, b])[0, 1]], expected, atol=1e-9)


@pytest.mark.parametrize("p", [1, 2])
def test_it_is_a_metric_across_ranks(p):
    metric = ks.SGOT(p=p, unmatched=1.5)
    assert metric.is_metric
    report = kt.check_metric(metric, systems=kt.triples(dim=st.integers(2, 6)))
    assert "triangle_inequality" not in report.skipped


def test_a_transport_lists_the_modes_that_came_and_went():
    a = flow(np.diag([-1, -2, -9]))
    transport = ks.SOT(unmatched=1).transport(a, a.truncate(2))
    assert [mode.atom.decay_rate for mode in transport.vanished] == [9]
    b = flow(np.diag([-1.1, -5, -20])).truncate(2)
    transport = ks.SOT(unmatched=1).transport(a, b)
    assert [(m.source.decay_rate, m.target.decay_rate) for m in transport.moves] == [(1, 1.1)]
    assert [mode.atom.decay_rate for mode in transport.vanished] == [2, 9]
    assert [mode.atom.decay_rate for mode in transport.appeared] == [5]
    assert (str(transport).count("vanished"), str(transport).count("appeared")) == (2, 1)
    assert ks.SOT().transport(a, b).vanished == ()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"unmatched": 0}, "unmatched must be"), ({"unmatched": 1, "mass": 0.5}, "pass only one")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ks.InvalidValueError, match=message):
        ks.SGOT(**options)
