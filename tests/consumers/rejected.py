"""Each marked line is a mistake that a type checker must catch, and no other line is one."""

import numpy as np

import koopspace as ks
from koopspace import learn, storage
from koopspace.typing import FloatArray

a = ks.Operator.from_matrix(np.eye(2), dt=0.1)
metric = ks.SGOT()
raw: FloatArray = np.zeros((4, 50, 2))
configured = storage.MetricSpec.from_object(metric).build()


class Unfinished(ks.GroundCost):
    pass


def forgets_dt(trajectory: FloatArray) -> ks.Operator:
    return a


ks.Wasserstein("chordal")  # rejected
ks.SGOT(grassmann="chordal")  # rejected
ks.SGOT(0.5)  # rejected
ks.SGTO()  # rejected
ks.Operator.from_matrix(np.eye(2))  # rejected
ks.HilbertSchmidt()(a.spectrum(), a)  # rejected
ks.OperatorNorm().pairwise([a.spectrum()])  # rejected
ks.barycenter([a], metric=ks.HilbertSchmidt())  # rejected
ks.fit_many(forgets_dt, [np.eye(2)], dt=0.1)  # rejected
ks.ReducedRank(rank="automatic")  # rejected
metric(np.eye(2), a)  # rejected
metric.pairwise(raw)  # rejected
metric.pairwise([a], [raw])  # rejected
metric.index(raw)  # rejected
metric.index([a]).query(raw)  # rejected
ks.SGOT.from_data(raw)  # rejected
ks.ViewSum(metric).pairwise([raw])  # rejected
ks.barycenter(raw)  # rejected
ks.hilbert_schmidt_mean(raw)  # rejected
learn.KMeans().fit(raw)  # rejected
learn.KMeans().fit([raw])  # rejected
learn.KMeans().fit_predict(raw)  # rejected
learn.DictionaryLearning().fit_transform([raw])  # rejected
learn.KNeighborsClassifier().score(raw, [0, 1, 0, 1])  # rejected
learn.barycentric_coordinates(raw, [a])  # rejected
storage.save("a.npz", raw)  # rejected
storage.load("a.npz", expect=ks.SGOT)  # rejected
ks.barycenter([a], metric=configured)  # rejected
Unfinished()  # rejected
product = ks.Chordal() * ks.Geodesic()  # rejected
a.dt = 0.2  # rejected
metric.eta = 0.3  # rejected
a.spectrum().atoms[0].eigenvalue = 0  # rejected
a.spectrum().weights = np.ones(1)  # rejected
