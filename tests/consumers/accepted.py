"""A strictly typed program that extends koopspace at every extension point, with no cast."""

from dataclasses import dataclass
from typing import assert_type

import numpy as np

import koopspace as ks
from koopspace import learn, storage, testing
from koopspace.typing import Array, FloatArray


@dataclass(frozen=True)
class Damping(ks.GroundCost):
    def evaluate(self, pairs: ks.AtomPairs) -> FloatArray:
        gap: FloatArray = np.abs(pairs.source.decay_rate - pairs.target.decay_rate)
        return gap + pairs.sine

    @property
    def laws(self) -> ks.Law:
        return ks.Law.SYMMETRIC | ks.Law.ZERO_ON_DIAGONAL


@dataclass(frozen=True)
class Quadratic(ks.Kernel):
    def __call__(self, x: FloatArray, y: FloatArray, /) -> FloatArray:
        return np.square(1 + x @ y.T)


@dataclass(frozen=True)
class Angles(ks.FeatureMap):
    def __call__(self, trajectory: Array, /, *, dt: float) -> Array:
        return np.hstack([np.cos(trajectory), np.sin(trajectory)])


class TraceGap(ks.Metric):
    def __call__(self, a: ks.Operator, b: ks.Operator, /) -> float:
        return abs(a.trace() - b.trace())


def least_squares(trajectory: FloatArray, /, *, dt: float) -> ks.Operator:
    return ks.Operator.from_matrix(np.linalg.pinv(trajectory[:-1]) @ trajectory[1:], dt=dt)


def conditioning(a: ks.SpectralAtom, b: ks.SpectralAtom) -> float:
    return abs(a.condition_number - b.condition_number)


def main() -> None:
    recording = ks.datasets.Oscillators([0.5]).sample(5.0, dt=0.1, noise=0.01)
    estimators: list[ks.Estimator] = [
        least_squares,
        ks.ReducedRank(2, features=Angles() >> ks.Delay(0.3)),
        ks.ReducedRank(rank=2, kernel=Quadratic()),
        ks.PrincipalComponents(rank="auto"),
    ]
    a, *_ = (estimator(recording, dt=0.1) for estimator in estimators)
    b = assert_type((a @ a + 0.5 * a**2).resample(0.1), ks.Operator)
    cost = assert_type(0.3 * Damping() + ks.FunctionCost(conditioning) ** 0.5, ks.GroundCost)
    metrics: list[ks.Metric] = [ks.Wasserstein(cost, p=2), ks.SGOT(eta=0.3), ks.GOT(), TraceGap()]
    for metric in metrics:
        assert_type(metric(a, b), float)
        assert_type(metric.pairwise([a, b]), FloatArray)
        assert_type(metric.index([a]).query([b]), ks.Neighbors)
    assert_type(ks.SGOT().transport(a.spectrum(), b).moves[0].source.frequency, float)
    assert_type(ks.SGOT().cost, ks.GroundCost)
    assert_type(ks.barycenter([a, b], weights=[1, 3]).operator, ks.Operator)
    assert_type(a.apply([1, 0]), Array)
    assert_type(a.apply(a.spectrum().right), ks.Vectors)
    assert_type(ks.fit_many(least_squares, [recording], dt=0.1), list[ks.Operator])
    storage.save("a.npz", a)
    assert_type(storage.load("a.npz", expect=ks.Operator), ks.Operator)
    testing.check_ground_cost(Damping())
    learn.SpectralClassifier(n_jobs=None)

    configured = storage.TransportMetricSpec.model_validate({"type": "SGOT", "p": 2}).build()
    mean = ks.barycenter((system for system in (a, b)), metric=configured)
    storage.save("mean.npz", {"ours": mean})
    assert_type(storage.load("mean.npz", expect=dict[str, ks.Barycenter])["ours"], ks.Barycenter)
    storage.save("models.npz", [ks.ReducedRank(2).fit(recording, dt=0.1)])
    assert_type(storage.load("models.npz", expect=list[ks.FittedModel])[0], ks.FittedModel)

    fitted = learn.OperatorTransformer(estimators[3], dt=0.1).fit_transform([recording] * 2)
    assert_type(configured.pairwise(fitted, {"a": fitted[0]}.values(), n_jobs=None), FloatArray)
    learn.KMedoids(1).set_output(transform="default").fit(fitted)
    learn.KMedoids(1, metric=ks.ViewSum(configured)).fit([(a, b), (b, a)])


if __name__ == "__main__":
    main()
