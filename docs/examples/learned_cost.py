"""Learn the factors of a ground cost from labels, so that it classifies better than `SGOT()`.

Worn machines differ from sound ones in damping alone. Their speeds and the places of their sensors
vary much more, and mean nothing.
"""

import numpy as np
import torch

import koopspace as ks
from koopspace.interop.torch import spectral_loss

DT = 0.05
TERMS = {
    "decay rate": ks.EigenvalueDistance(imag_scale=0),
    "frequency": ks.EigenvalueDistance(real_scale=0),
    "shape": ks.Chordal(),
    "sensor shape": ks.ModalAssurance(),
}
rng, estimator = np.random.default_rng(0), ks.ReducedRank(4, features=ks.Delay(0.5))


def machine(wear: int) -> ks.Operator:
    hertz = rng.uniform([0.8, 2.5], [1.6, 4.0])
    decay = (0.2 + 0.15 * wear) * rng.lognormal(sigma=0.1, size=2)
    system = ks.datasets.Oscillators(hertz, decay_rates=decay, channels=3)
    sensors = np.eye(3) + 0.3 * rng.normal(size=(3, 3))
    return estimator(system.sample(10, dt=DT, noise=0.05, rng=rng) @ sensors, dt=DT)


labels = np.arange(30) % 3
train, test = ([machine(wear) for wear in labels] for _ in range(2))


def metric_of(factors: torch.Tensor) -> ks.Wasserstein:
    return ks.Wasserstein(ks.WeightedNorm(TERMS.values(), weights=factors, order=1))


# Neighbourhood components analysis: raise the chance that a near neighbour has the same label.
logs = torch.zeros(len(TERMS), dtype=torch.float64, requires_grad=True)
is_other, is_alike = (
    ~torch.eye(len(labels), dtype=torch.bool),
    torch.tensor(labels[:, None] == labels),
)
optimizer = torch.optim.Adam([logs], lr=0.15)
for _ in range(40):
    distances = spectral_loss(train, train, metric=metric_of(logs.exp()), pairwise=True)
    chances = torch.softmax(torch.where(is_other, -distances, -torch.inf), dim=1)
    optimizer.zero_grad()
    (-(chances * is_alike).sum(dim=1).log().mean()).backward()
    optimizer.step()

factors = logs.exp().detach()
print(", ".join(f"{name} × {factor:.2g}" for name, factor in zip(TERMS, factors, strict=True)))
metrics = {
    "SGOT()": ks.SGOT(),
    "SGOT.from_data": ks.SGOT.from_data(train),
    "learned": metric_of(factors),
}
accuracies = {
    name: np.mean(labels[metric.pairwise(test, train).argmin(axis=1)] == labels)
    for name, metric in metrics.items()
}
for name, accuracy in accuracies.items():
    print(f"{name}: {accuracy:.0%} of new machines have a nearest neighbour of their own class")
