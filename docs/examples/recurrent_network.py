"""Train a small recurrent network until its dynamics match those of a noise-driven recording.

The network is driven by noise of its own, so no sample of its output can be compared with one of
the recording. Their operators can, and the gradient passes through the fit to the weights.
"""

import matplotlib.pyplot as plt
import torch

import koopspace as ks
from koopspace.interop.torch import TensorOperator, spectral_loss

DT, STEPS, UNITS = 0.1, 100, 8

system = ks.datasets.Oscillators([0.6, 1.7], decay_rates=[0.4, 0.8], diffusion=1.0, channels=3)
recording = system.sample(1000, dt=DT, rng=0)
estimator = ks.ReducedRank(4, features=ks.Delay(0.4), debias=False)
target = estimator(recording, dt=DT)
metric = ks.SGOT(p=2, q=2)

torch.manual_seed(0)
network, readout = (
    torch.nn.RNN(UNITS, UNITS, bias=False, batch_first=True),
    torch.nn.Linear(UNITS, 3),
)
# Start from oscillations: no gradient leads a lone real multiplier off the real axis.
with torch.no_grad():
    turn = 0.2 * torch.randn(UNITS, UNITS)
    network.weight_hh_l0[:] = 0.9 * torch.matrix_exp(turn - turn.T)


def run(trials: int, samples: int) -> torch.Tensor:
    """(trials, samples, channels) outputs, after the network has forgotten its start."""
    states, _ = network(0.05 * torch.randn(trials, 30 + samples, UNITS))
    return readout(states[:, 30:])


def fit_network() -> ks.Operator:
    """The ordinary NumPy fit, to fresh noise."""
    return estimator(list(run(50, 200).detach().double().numpy()), dt=DT)


before, losses = fit_network(), []
optimizer = torch.optim.Adam([*network.parameters(), *readout.parameters()], lr=0.02)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
for _ in range(STEPS):
    fit = TensorOperator.from_trajectories(run(64, 40), estimator=estimator, dt=DT, trials=True)
    loss = spectral_loss(fit.with_min_gap(0.2), target, metric=metric)
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
    optimizer.step()
    schedule.step()
    losses.append(loss.item())

after, again = fit_network(), estimator(system.sample(1000, dt=DT, rng=1), dt=DT)
print(f"distance to the recording: {metric(before, target):.3f} before training, ", end="")
print(f"{metric(after, target):.3f} after, and {metric(again, target):.3f} for a second recording")
print(metric.transport(after, target))

figure, (curve, plane) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
curve.semilogy(losses)
curve.set(xlabel="step", ylabel="distance to the recording")
for label, operator, marker in (
    ("before", before, "s"),
    ("after", after, "o"),
    ("recording", target, "kx"),
):
    plane.plot(
        operator.spectrum().frequencies, operator.spectrum().decay_rates, marker, label=label
    )
plane.set(xlabel="frequency (Hz)", ylabel="decay rate (1/s)")
plane.legend()
figure.savefig("recurrent_network.png", dpi=100)
