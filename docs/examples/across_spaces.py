"""Three kinds of oscillator, each recorded by its own random sensors, and compared all the same.

No two recordings share a channel, or even the number of channels. All three kinds turn at about
1 rad/s, so their frequencies do not tell them apart.
"""

import matplotlib.pyplot as plt
import numpy as np

import koopspace as ks

FORCES = {
    "linear": lambda x, v: -x - 0.2 * v,
    "hardening": lambda x, v: -0.5 * x - 0.5 * x**3 - 0.2 * v,
    "self-excited": lambda x, v: -x + 0.2 * (1 - x**2) * v,
}
MEMBERS, STEP, DT = 5, 0.05, 0.2

rng, recordings = np.random.default_rng(0), []
for force in FORCES.values():
    (x, v), path = rng.normal(size=(2, MEMBERS)), []
    for kicks in rng.normal(0, 0.3 * STEP**0.5, (20_000, MEMBERS)):
        v = v + STEP * force(x, v) + kicks
        x = x + STEP * v
        path.append([x, v])
    for states in np.transpose(path[:: round(DT / STEP)], (2, 0, 1)):
        clean = states @ rng.normal(size=(2, rng.integers(6, 21)))
        recordings.append(clean + 0.1 * clean.std(axis=0) * rng.normal(size=clean.shape))

systems = ks.fit_many(ks.ReducedRank(2), recordings, dt=DT)
distances = ks.IntrinsicDistance.from_data(systems).pairwise(systems)

labels = np.repeat(list(FORCES), MEMBERS)
nearest = np.argsort(distances, axis=1)[:, 1]
accuracy = np.mean(labels[nearest] == labels)
print(f"The nearest recording is of the same kind for {accuracy:.0%} of them.")

figure, ax = plt.subplots(figsize=(5.5, 4.2), layout="constrained")
figure.colorbar(ax.imshow(distances), label="intrinsic distance")
middles = MEMBERS * np.arange(len(FORCES)) + MEMBERS // 2
ax.set(xticks=middles, xticklabels=list(FORCES), yticks=middles, yticklabels=list(FORCES))
figure.savefig("across_spaces.png", bbox_inches="tight")
