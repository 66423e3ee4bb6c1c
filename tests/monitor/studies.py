"""Seeded experiments on simulated records. The tests run them small, the benchmarks report them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.signal

import koopspace as ks
from koopspace.monitor import Baseline
from tests.estimators.structures import Structure

DT = 0.02


def ambient(rng, samples, hertz, damping, shapes, *, dt=DT, gain=1.0, noise=0.1):
    """Modes of unit variance that noise drives, seen through real `shapes`, with sensor noise."""
    hertz, damping = np.broadcast_arrays(hertz, damping)
    states = []
    for pole in np.exp(2 * np.pi * hertz * (1j - damping) * dt):
        kicks = rng.normal(size=(samples, 2)) @ [1, 1j]
        kicks[1:] *= np.sqrt(1 - abs(pole) ** 2)
        states.append(scipy.signal.lfilter([1], [1, -pole], kicks).real)
    x = (gain * np.transpose(states)) @ np.asarray(shapes, float)
    return x + noise * rng.normal(size=x.shape)


HERTZ = np.array([2.0, 5.0, 8.0])
SHAPES = np.sin(np.outer([1, 2, 3], np.arange(1, 5)) * np.pi / 5)


def beam(rng, samples=5000, *, scale=1.0, damping=0.02, channels=4, dt=DT, gain=1.0):
    """Three modes of a beam, as a `Recording`. `scale` multiplies the frequencies."""
    x = ambient(rng, samples, HERTZ * scale, damping, SHAPES[:, :channels], dt=dt, gain=gain)
    return ks.Recording(x, dt)


def ring_down(rng, *, scale=1.0):
    tones = ks.datasets.Oscillators(HERTZ[:2] * scale, decay_rates=[0.2, 0.4], channels=2)
    return ks.Recording(tones.sample(10, dt=DT, noise=0.05, rng=rng), DT)


def relaxing(rng):
    system = ks.datasets.LinearSystem([[-1, 2], [0, -6]], diffusion=1)
    return ks.Recording(system.sample(100, dt=DT, noise=0.02, rng=rng), DT)


def other_conditions(rng):
    """The beam at half to twice the length, another rate, and a third to three times the force."""
    dt = rng.choice([0.01, 0.04])
    seconds, gain = 100 * 2 ** rng.uniform(-1, 1), 3 ** rng.uniform(-1, 1)
    return beam(rng, round(seconds / dt), dt=dt, gain=gain)


def other_days(rng):
    """The beam with a stiffness that varies by more than the error of a fit."""
    return beam(rng, scale=1 + 0.008 * rng.normal() + 0.004 * rng.normal(size=3))


class Kind(NamedTuple):
    """How to draw a healthy record, how many, and how to draw a new one if that differs."""

    healthy: Callable
    count: int
    new: Callable | None = None


STATIONARY = {
    "three driven modes, 4 channels, 6 records": Kind(beam, 6),
    "three driven modes, 1 channel, 6 records": Kind(lambda rng: beam(rng, channels=1), 6),
    "one long record": Kind(lambda rng: beam(rng, 20_000), 1, beam),
    "other lengths, rates and forces": Kind(beam, 6, other_conditions),
    "stiffness varies from record to record": Kind(other_days, 8),
    "ring-downs": Kind(ring_down, 4),
    "two relaxations": Kind(relaxing, 6),
}


def verdicts(kind, rng, *, baselines, each):
    """The verdicts on `each` new records, for each of several baselines."""
    for _ in range(baselines):
        baseline = Baseline.from_data([kind.healthy(rng) for _ in range(kind.count)])
        for _ in range(each):
            yield baseline.test((kind.new or kind.healthy)(rng))


def changing(kind, rng, *, samples=6000, channels=12):
    """Three driven modes, of which the second changes once at the same variance; and the row."""
    at, shapes = int(samples * rng.uniform(0.3, 0.7)), rng.normal(size=(3, channels))
    hertz, damping, later = HERTZ.copy(), np.full(3, 0.02), shapes.copy()
    if kind == "frequency":
        hertz[1] *= 1.05
    elif kind == "damping":
        damping[1] *= 3
    else:
        later[1] = np.cos(0.2) * shapes[1] + np.sin(0.2) * rng.normal(size=channels)
    before = ambient(rng, at, HERTZ, 0.02, shapes, noise=0.3)
    return np.vstack([before, ambient(rng, samples - at, hertz, damping, later, noise=0.3)]), at


def errors(found, truth, tolerance):
    """The changes that were missed, plus those that were made up."""
    hits = sum(any(abs(row - true) <= tolerance for row in found) for true in truth)
    return len(truth) + len(found) - 2 * hits


def slowly_varying(rng, samples, lifetime):
    pole = np.exp(-1 / lifetime)
    return scipy.signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=samples))


def brain(rng, alphas, *, samples=9600, channels=64):
    """A stand-in for EEG at 160 Hz, with one stretch for each strength of the alpha rhythm.

    It has 1/f sources whose power wanders, muscle noise in bursts, blinks and mains hum.
    """
    total, mixing = samples * len(alphas), rng.normal(size=(40, channels))
    sources = [
        sum(slowly_varying(rng, total, life) for life in (2, 16, 128))
        * np.exp(0.25 * slowly_varying(rng, total, 800))
        / (1 + index) ** 0.8
        for index in range(30)
    ]
    strength = np.repeat(alphas, samples)
    sources += list(strength * ambient(rng, total, [9.8, 10, 10.3], 0.04, np.eye(3), dt=1 / 160).T)
    for _ in range(5):
        sources.append(0.1 * rng.normal(size=total) * np.exp(0.7 * slowly_varying(rng, total, 600)))
    sources.append(10 * np.convolve(rng.random(total) < 1 / 900, np.hanning(50), "same"))
    sources.append(0.1 * np.sin(2 * np.pi * 60 / 160 * np.arange(total)))
    return np.transpose(sources) @ mixing + 0.1 * rng.normal(size=(total, channels))


def waveforms(rng, classes):
    """Repeats of a waveform that scatter about the template of each class in turn; and the rows."""
    period, harmonics = rng.integers(20, 130), np.arange(1, 11)

    def drawn(size):
        return size * (rng.normal(size=(10, 2)) @ [1, 1j]) / harmonics**roughness

    roughness, scatter, noise = (
        rng.uniform(0.7, 2),
        rng.uniform(0.1, 0.3),
        10 ** rng.uniform(-3, -1),
    )
    base, parts = drawn(1), []
    waves = np.exp(1j * np.pi * np.outer(np.arange(period) / period, harmonics))
    for _ in range(classes):
        template = base + drawn(2 * scatter)
        repeats = [(waves @ (template + drawn(scatter))).real for _ in range(rng.integers(13, 40))]
        parts.append(np.concatenate([(x - x.mean()) / x.std() for x in repeats]))
    x = np.concatenate(parts)
    return x + noise * rng.normal(size=len(x)), np.cumsum(
        [len(part) for part in parts[:-1]], dtype=int
    )


def forced(kind, rng, *, samples=6000, later=None):
    """Three modes in one to three channels, under one of `FORCES`.

    A function `later` gives the structure in the second half, from that in the first.
    """
    structure = Structure.draw(rng, 3, rng.integers(1, 4), damping=(0.003, 0.03))
    strengths = np.ones(samples)
    if kind == "gusts":
        strengths = np.exp(0.8 * slowly_varying(rng, samples, 300))
    elif kind == "blows":
        strengths[137::500] = 10 ** rng.uniform(1.5, 3, len(strengths[137::500]))
    else:
        strengths[rng.integers(samples // 4, 3 * samples // 4) :] = 4
    x = structure.ambient(rng, samples, DT, 0, gusts=strengths).values
    if later:
        second = later(structure).ambient(rng, samples, DT, 0, gusts=strengths).values
        x[samples // 2 :] = second[samples // 2 :]
    return x + 10 ** rng.uniform(-2.3, -0.7) * x.std() * rng.normal(size=x.shape)


FORCES = "gusts", "blows", "a force that grows fourfold"

UNCHANGING = {
    "white noise": lambda rng: rng.normal(size=(4000, 2)),
    "three driven modes, 1 channel": lambda rng: ambient(rng, 5000, HERTZ, 0.02, SHAPES[:, :1]),
    "three driven modes, 4 channels": lambda rng: ambient(rng, 5000, HERTZ, 0.02, SHAPES),
    "a mode with 0.2% damping": lambda rng: ambient(rng, 5000, [2.0], 0.002, [[1]]),
    "steady tones in noise": lambda rng: ks.datasets.Oscillators([1, 2.3], channels=1).sample(
        80, dt=DT, noise=0.2, rng=rng
    ),
    "a relaxation under heavy-tailed noise": lambda rng: scipy.signal.lfilter(
        [1], [1, -0.95], rng.standard_t(3, 4000)
    ),
    "the Lorenz system": lambda rng: ks.datasets.Lorenz().sample(80, dt=DT, noise=0.1, rng=rng),
    "one coordinate of it": lambda rng: UNCHANGING["the Lorenz system"](rng)[:, 0],
    "repeated waveforms": lambda rng: waveforms(rng, 1)[0],
    **{f"three modes under {kind}": partial(forced, kind) for kind in FORCES},
}


def covering(truth, found, samples):
    """The mean over true segments, by length, of the best Jaccard overlap with a found one."""
    a, b = (np.concatenate([[0], np.sort(rows), [samples]]) for rows in (truth, found))
    shared = np.maximum(np.minimum.outer(a[1:], b[1:]) - np.maximum.outer(a[:-1], b[:-1]), 0)
    overlaps = shared / (np.add.outer(np.diff(a), np.diff(b)) - shared)
    return float(np.diff(a) @ overlaps.max(axis=1) / samples)
