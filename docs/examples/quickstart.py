"""Three simulated systems, each recorded at three sampling rates: their distances, and one plan."""

import numpy as np

import koopspace as ks

TONES = {"base": [0.5, 1.0], "near": [0.5, 1.1], "far": [0.8, 2.0]}  # Hz
RATES = [44.1, 100, 300]  # Hz

recordings, steps = {}, []
for name, tones in TONES.items():
    simulator = ks.datasets.Oscillators(tones, decay_rates=0.05, channels=2)
    for rate in RATES:
        steps.append(1 / rate)
        recordings[f"{name} at {rate} Hz"] = simulator.sample(
            20.0, dt=1 / rate, noise=0.01, rng=len(recordings)
        )

fit = ks.ReducedRank.from_data(recordings.values(), dt=steps)
systems = dict(zip(recordings, ks.fit_many(fit, recordings.values(), dt=steps), strict=True))

metric = ks.SGOT()
distances = metric.pairwise(systems.values())

print(fit.fit(recordings["base at 100 Hz"], dt=1 / 100), end="\n\n")
print("The distance follows the system, and not its sampling rate:\n")
for label, row in zip(systems, distances, strict=True):
    print(f"{label:>16}", np.array2string(row, precision=3, floatmode="fixed", suppress_small=True))
print("\nWhich mode moved where, from base at 44.1 Hz to near at 300 Hz:\n")
print(metric.transport(systems["base at 44.1 Hz"], systems["near at 300 Hz"]))
