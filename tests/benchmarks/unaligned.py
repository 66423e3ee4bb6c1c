"""Families of systems, each seen through its own random map to 6–20 noisy channels.

A family gives (states, labels, dt), with eight systems in each class.
"""

import numpy as np
import scipy.linalg

MEMBERS = 8


def _simulate(drift, start, rng, *, noise, dt, samples, substeps=10):
    """Heun's method on all members at once, after a fifth more that is thrown away."""
    x, h, path = start, dt / substeps, []
    for _ in range(samples + samples // 5):
        for kick in noise * np.sqrt(h) * rng.normal(size=(substeps, *x.shape)):
            slope = drift(x)
            x = x + h * (slope + drift(x + h * slope + kick)) / 2 + kick
        path.append(x)
    return list(np.transpose(path[-samples:], (2, 0, 1)))


def _family(drifts, dim, rng, **options):
    states = [
        x
        for drift in drifts
        for x in _simulate(drift, rng.normal(size=(dim, MEMBERS)), rng, **options)
    ]
    return states, np.repeat(np.arange(len(drifts)), MEMBERS), options["dt"]


def lorenz(rng):
    """Five regimes: two fixed points under noise, chaos, and two periodic orbits."""

    def regime(rho):
        return lambda x: np.array(
            [10 * (x[1] - x[0]), x[0] * (rho - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]]
        )

    return _family(
        list(map(regime, (10, 20, 75, 152, 220))), 3, rng, noise=0.5, dt=0.02, samples=3000
    )


def attractors(rng):
    """A point, a line, two wells, a ring and a limit cycle."""

    def ring(x):
        return 2 * x * (1 - np.sum(x**2, axis=0))

    drifts = [
        lambda x: -x * [[1], [1.5]],
        lambda x: -x * [[0.02], [1.5]],
        lambda x: np.array([x[0] - x[0] ** 3, -1.5 * x[1]]),
        ring,
        lambda x: ring(x) + np.array([-x[1], x[0]]),
    ]
    return _family(drifts, 2, rng, noise=0.5, dt=0.1, samples=3000, substeps=4)


def feed_forward(rng):
    """A chain with one spectrum and three gains."""

    def chain(gain):
        return (np.diag([-0.5, -1.2, -2.5]) + gain * np.eye(3, k=-1)).dot

    return _family(list(map(chain, (0, 1, 3))), 3, rng, noise=1, dt=0.1, samples=3000, substeps=2)


def oscillators(rng):
    """A linear, a hardening, a self-excited and a relaxation oscillator, all near 1 rad/s."""
    forces = [
        lambda x: -x[0] - 0.2 * x[1],
        lambda x: -0.5 * x[0] - 0.5 * x[0] ** 3 - 0.2 * x[1],
        lambda x: -x[0] + 0.2 * (1 - x[0] ** 2) * x[1],
        lambda x: -x[0] + 1.5 * (1 - x[0] ** 2) * x[1],
    ]
    drifts = [lambda x, force=force: np.array([x[1], force(x)]) for force in forces]
    return _family(drifts, 2, rng, noise=0.3, dt=0.2, samples=3000, substeps=4)


def _task(name, pulses):
    """The target for (time, batch, 2) pulses."""
    state, targets = np.zeros(pulses.shape[1:]), []
    turn = scipy.linalg.expm(np.array([[-0.03, 0.3], [-0.3, -0.03]]))
    for pulse in pulses:
        state = {
            "flip-flop": np.where(pulse != 0, pulse, state),
            "integrator": 0.98 * state + 0.3 * pulse,
            "filter": 0.8 * state + pulse,
            "resonator": state @ turn + 0.5 * pulse,
        }[name]
        targets.append(state)
    return np.array(targets)


def networks(rng):
    """Recurrent networks of 12–32 units, each trained from its own start on one of four tasks."""
    import torch

    def pulses(steps, batch):
        return rng.choice([-1.0, 0, 1], (steps, batch, 2), p=[0.04, 0.92, 0.04])

    tasks, states = ("flip-flop", "integrator", "filter", "resonator"), []
    for task in np.repeat(tasks, MEMBERS):
        torch.manual_seed(int(rng.integers(2**31)))
        units = int(rng.integers(12, 33))
        network, readout = torch.nn.RNN(2, units), torch.nn.Linear(units, 2)
        optimizer = torch.optim.Adam([*network.parameters(), *readout.parameters()], 0.01)
        for _ in range(250):
            inputs = pulses(40, 16)
            outputs = readout(network(torch.tensor(inputs).float())[0])
            optimizer.zero_grad()
            (outputs - torch.tensor(_task(task, inputs))).square().mean().backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
        hidden = network(torch.tensor(pulses(3100, 1)).float())[0]
        states.append(hidden.detach().double().numpy()[100:, 0])
    return states, np.repeat(np.arange(len(tasks)), MEMBERS), 1.0


FAMILIES = lorenz, attractors, feed_forward, oscillators, networks


def observed(family, seed):
    """(recordings, labels, dt), with noise at 10% of each channel."""
    rng = np.random.default_rng(seed)
    states, labels, dt = family(rng)
    recordings = []
    for x in states:
        clean = x @ rng.normal(size=(x.shape[1], rng.integers(6, 21)))
        recordings.append(clean + 0.1 * clean.std(axis=0) * rng.normal(size=clean.shape))
    return recordings, labels, dt


def accuracy(distances, labels):
    """Of the nearest neighbour, leaving one out."""
    others = distances + np.diag(np.full(len(labels), np.inf))
    return float(np.mean(labels[others.argmin(axis=1)] == labels))
