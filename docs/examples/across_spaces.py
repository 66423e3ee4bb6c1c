"""Three kinds of oscillator, each recorded by its own random sensors, and compared all the same.

No two recordings share a channel, or even the number of channels. All three kinds turn at about
1 rad/s, so their frequencies do not tell them apart.
"""

import matplotlib.pyplot as plt
import numpy as np

import koopspace as ks
from koopspace.datasets import LinearSystem, VanDerPol

KINDS = {
    "resonance": LinearSystem([[-0.1, 1], [-1, -0.1]], diffusion=1.0),
    "non-normal": LinearSystem([[-0.1, 4], [-0.25, -0.1]], diffusion=1.0),
    "limit cycle": VanDerPol(0.2),
}
MEMBERS, DT = 5, 0.2

rng, recordings = np.random.default_rng(0), []
for source in KINDS.values():
    for _ in range(MEMBERS):
        states = source.sample(1000, dt=DT, rng=rng)
        clean = states @ rng.normal(size=(2, rng.integers(6, 21)))
        recordings.append(clean + 0.1 * clean.std(axis=0) * rng.normal(size=clean.shape))

systems = ks.fit_many(ks.ReducedRank(2), recordings, dt=DT)
distances = ks.IntrinsicDistance.from_data(systems).pairwise(systems)

labels = np.repeat(list(KINDS), MEMBERS)
nearest = np.argsort(distances, axis=1)[:, 1]
accuracy = np.mean(labels[nearest] == labels)
print(f"The nearest recording is of the same kind for {accuracy:.0%} of them.")

figure, ax = plt.subplots(figsize=(5.5, 4.2), layout="constrained")
figure.colorbar(ax.imshow(distances), label="intrinsic distance")
middles = MEMBERS * np.arange(len(KINDS)) + MEMBERS // 2
ax.set(xticks=middles, xticklabels=list(KINDS), yticks=middles, yticklabels=list(KINDS))
figure.savefig("across_spaces.png", bbox_inches="tight")
