"""A chain of four masses that noise shakes, seen by two noisy sensors, with no settings."""

import numpy as np

import koopspace as ks
from koopspace import plot

DT = 0.02

stiffness = 2500 * (2 * np.eye(4) - np.eye(4, k=1) - np.eye(4, k=-1))
matrix = np.block(
    [[np.zeros((4, 4)), np.eye(4)], [-stiffness, -0.3 * np.eye(4) - 1e-4 * stiffness]]
)
velocities = np.eye(8)[[4, 6]]
chain = ks.datasets.LinearSystem(matrix, readout=velocities, diffusion=0.02)
recording = chain.sample(600, dt=DT, noise=0.3)

model = ks.ReducedRank.from_data([recording], dt=DT).fit(recording, dt=DT)
print(model)
truth = np.sort_complex(1j * chain.eigenvalues().conj())[4:]
print("\nThe true frequencies are", (truth.real / (2 * np.pi)).round(3), "Hz")
print("and the true decay rates", (-truth.imag).round(3), "per second.")

figure = plot.stabilization(recording, dt=DT).figure
figure.savefig("modal_analysis.png", dpi=110)
