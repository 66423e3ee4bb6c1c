"""An outsider can write what the library does, with public names alone."""

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import koopspace as ks
from koopspace import testing as kt
from koopspace.costs import Gap
from koopspace.metrics import Batch, BatchedMetric
from tests.barycenters.helpers import assert_local_minimum, family
from tests.systems import simple_system


@attrs.frozen
class MomentBatch(Batch):
    orders: int

    def prepare(self, system, name):
        return [(system**order).trace().real for order in range(1, self.orders + 1)]

    def stack(self, items):
        return np.array(items)

    def tile(self, rows, columns, wanted):
        return cdist(rows, columns)


@attrs.frozen
class MomentDistance(BatchedMetric):
    """The gap between the traces of the first few powers. It is no transport, and has no space."""

    orders: int = 3

    def batch(self):
        return MomentBatch(self.orders)


def test_a_batched_metric_gets_matrices_files_search_and_views(rng, tmp_path):
    matrices = [rng.normal(size=(size, size)) / 3 for size in rng.integers(2, 5, 800)]
    systems, metric = [ks.Operator.from_matrix(m, dt=1) for m in matrices], MomentDistance()
    moments = [[np.linalg.matrix_power(m, k).trace() for k in (1, 2, 3)] for m in matrices]
    expected = cdist(moments, moments)
    assert metric(systems[0], systems[1]) == pytest.approx(expected[0, 1])
    assert_allclose(
        metric.pairwise(systems, out=tmp_path / "d.npy", n_jobs=2), expected, atol=1e-12
    )
    found = metric.index(systems).query(systems[:5], k=3)
    assert_array_equal(found.indices, expected[:5].argsort()[:, :3])
    twice = ks.ViewSum(metric).pairwise([(system, system) for system in systems[:9]])
    assert_allclose(twice, 2 * expected[:9, :9], atol=1e-12)


class Autoregression(ks.datasets.Simulator):
    sizes = 1, 1

    def draw_start(self, random):
        return random.normal(size=1)

    def record(self, start, samples, dt, random):
        path, keep = np.full((samples, 1), start), np.exp(-dt)
        for k in range(1, samples):
            path[k] = keep * path[k - 1] + np.sqrt(1 - keep**2) * random.normal()
        return path


def test_a_simulator_gets_seeds_noise_and_checks():
    clean, noisy = (Autoregression().sample(2000, dt=0.5, noise=x, rng=3)[:, 0] for x in (0, 0.1))
    assert np.corrcoef(clean[1:], clean[:-1])[0, 1] == pytest.approx(np.exp(-0.5), abs=0.04)
    assert np.std(noisy - clean) == pytest.approx(0.1, rel=0.05)
    with pytest.raises(ks.InvalidValueError, match="start has 2 entries"):
        Autoregression().sample(1, dt=0.5, start=[0, 0])


def test_a_simulator_that_breaks_its_contract_is_told_so():
    class Flat(Autoregression):
        def record(self, start, samples, dt, random):
            return np.zeros(samples)

    with pytest.raises(ks.InvalidValueError, match=r"Flat.record returned shape \(4,\)"):
        Flat().sample(2, dt=0.5)


@attrs.frozen
class Saturating(ks.GroundCost):
    """tanh θ + |Δλ|, with nothing declared."""

    def evaluate(self, pairs):
        return np.tanh(pairs.angle) + np.abs(pairs.source.eigenvalue - pairs.target.eigenvalue)


@attrs.frozen
class Declared(Saturating):
    reads = ks.Reads.EIGENVALUES | ks.Reads.PROJECTORS
    symmetries = ks.Symmetry.CONJUGATION | ks.Symmetry.SHIFT | ks.Symmetry.REFLECTION

    def slopes(self, pairs):
        direction = np.sign(pairs.source.eigenvalue - pairs.target.eigenvalue)
        bend = 1 / np.cosh(pairs.angle) ** 2
        return {Gap.REAL: direction.real, Gap.IMAG: direction.imag, Gap.ANGLE: bend}


def test_declarations_pass_the_kit_and_change_no_result(rng):
    passed = kt.check_ground_cost(Declared(), examples=10).passed
    assert {"has_its_symmetries", "slopes_match_differences"} < set(passed)
    assert "reads_only_what_it_declares" in passed
    systems = family(rng, 6, 4, 3)
    plain, declared = (ks.Wasserstein(cost, p=2) for cost in (Saturating(), Declared()))
    assert_allclose(declared.pairwise(systems), plain.pairwise(systems), atol=1e-14)
    means = [ks.barycenter(systems, metric=metric) for metric in (plain, declared)]
    # The minimum is in a kink, which differences must smooth a thousand times more than slopes.
    assert 0 < means[0].objective - means[1].objective < 1e-6
    assert_local_minimum(means[1], rng)


def test_the_engine_saves_work_on_the_word_of_a_cost(rng, monkeypatch):
    systems = [simple_system(rng, 5, 2) for _ in range(30)]

    def sines_taken(cost):
        calls, sine = [], ks.AtomPairs.sine.fget
        with monkeypatch.context() as patch:
            patch.setattr(
                ks.AtomPairs, "sine", property(lambda p: calls.append(sine(p)) or calls[-1])
            )
            ks.Wasserstein(cost).pairwise(systems)
        return sum(values.size for values in calls)

    # Conjugates are not tried.
    assert 0 < sines_taken(Declared()) <= 0.5 * sines_taken(Saturating())


@pytest.mark.parametrize("base", [ks.Chordal, ks.Chordal.__base__, ks.EigenvalueDistance, Declared])
def test_a_new_formula_in_a_subclass_inherits_no_declaration(base, rng):
    class Lopsided(base):
        def evaluate(self, pairs):
            gap = pairs.source.eigenvalue - 2 * pairs.target.eigenvalue
            return np.sqrt(np.abs(gap) ** 2 + np.tanh(pairs.sine) ** 2 + 1 - pairs.left_cosine**2)

    cost = Lopsided()
    assert (cost.reads, cost.symmetries) == (None, ks.Symmetry(0))
    result = ks.barycenter(family(rng, 5, 2, 3), metric=ks.Wasserstein(2 * cost, p=2))
    assert_local_minimum(result, rng, slack=1e-7)
