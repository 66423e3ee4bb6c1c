"""Fit the matrix of dx/dt = A x to a target system, by gradient descent on the SGOT distance."""

import numpy as np
import torch
from matplotlib.figure import Figure

import koopspace as ks
from koopspace.interop.torch import TensorOperator, spectral_loss

STEPS = 400


def springs(stiffness: list[list[float]], damping: float) -> torch.Tensor:
    """Two masses on springs, with the state (positions, velocities)."""
    blocks = [[np.zeros((2, 2)), np.eye(2)], [-np.array(stiffness), -damping * np.eye(2)]]
    return torch.tensor(np.block(blocks))


def main() -> None:
    truth = springs([[2, -1], [-1, 4]], damping=0.1)
    target = ks.Operator.from_ode(truth.numpy(), dt=0.1)
    matrix = springs([[0.5, 0], [0, 9]], damping=0.8).requires_grad_()
    optimizer = torch.optim.Adam([matrix], lr=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    losses, path = [], []
    for _ in range(STEPS):
        optimizer.zero_grad()
        path.append(np.linalg.eigvals(matrix.detach().numpy()))
        loss = spectral_loss(TensorOperator.from_ode(matrix), target, metric=ks.SGOT(p=2, q=2))
        torch.autograd.backward(loss**2)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    print(f"distance: {losses[0]:.3f} at first, {losses[-1]:.1e} after {STEPS} steps")
    print(f"largest error in A: {(matrix - truth).abs().max().item():.1e}")

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    curve, plane = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    curve.semilogy(losses)
    curve.set(xlabel="step", ylabel="distance to the target")
    visited, goal = np.array(path), target.spectrum()
    hertz, decay = visited.imag / (2 * np.pi), -visited.real
    plane.plot(hertz.ravel(), decay.ravel(), ".", markersize=3, label="descent")
    plane.plot(hertz[0], decay[0], "o", label="start")
    plane.plot(goal.frequencies, goal.decay_rates, "kx", markersize=9, label="target")
    plane.set(xlabel="frequency (Hz)", ylabel="decay rate (1/s)")
    plane.legend(loc="lower center")
    figure.savefig("gradient_descent.png", dpi=100)


if __name__ == "__main__":
    main()
