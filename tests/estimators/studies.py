"""Seeded statistical experiments. The tests run them small, and the benchmarks report them."""

from typing import NamedTuple

import numpy as np

import koopspace as ks
from tests.estimators.reference import BAND, tones
from tests.estimators.structures import Structure

# Features, channels and seconds, at 50 Hz.
AUTO_RANK_SETTINGS = {
    "cosine delays": (ks.Delay(2.0, max_frequency=3.0), 1, 20),
    "raw delays": (ks.Delay(0.6), 2, 10),
    "no features": (None, 12, 10),
}


def auto_rank_success(setting, rank, draws, rng):
    """The share of random damped tones, with 1% to 10% noise, whose rank is found."""
    features, channels, duration = AUTO_RANK_SETTINGS[setting]
    found, count = 0, rank // 2
    for _ in range(draws):
        system = ks.datasets.Oscillators(
            np.array([0.5, 1.3, 2.2])[:count] + rng.uniform(-0.2, 0.2, count),
            decay_rates=rng.uniform(0, 0.2, count),
            amplitudes=rng.uniform(0.4, 1, count),
            channels=channels,
        )
        x = system.sample(duration, dt=0.02, rng=rng)
        x = x + rng.uniform(0.01, 0.1) * x.std() * rng.normal(size=x.shape)
        found += ks.ReducedRank("auto", features=features)(x, dt=0.02).rank == rank
    return found / draws


# An estimator, a system from its first frequency, the noise, and the seconds recorded at 20 Hz.
NOISE_FLOOR_SETTINGS = {
    "measurement noise": (
        ks.ReducedRank(4, features=BAND),
        lambda f: ks.datasets.Oscillators([f, 1.5], channels=2),
        0.05,
        30,
    ),
    "driven by noise": (
        ks.ReducedRank(4),
        lambda f: ks.datasets.Oscillators([f, 1.5], decay_rates=0.3, diffusion=1.0),
        0.0,
        150,
    ),
}


def significant_share(setting, shift, draws, rng):
    """How often a recording of a system shifted by `shift` Hz is called different."""
    estimator, system, noise, duration = NOISE_FLOOR_SETTINGS[setting]
    metric, called = ks.SGOT(), 0
    for _ in range(draws):
        x, y = (
            system(f).sample(duration, dt=0.05, noise=noise, rng=rng) for f in (0.5, 0.5 + shift)
        )
        floor = ks.noise_floor(estimator, x, metric=metric, dt=0.05)
        called += floor.is_significant(metric(estimator(x, dt=0.05), estimator(y, dt=0.05)))
    return called / draws


def spread_across_rates(rng):
    """The largest distance among four recordings of two tones, over that of a 0.1 Hz shift."""

    def fit(frequencies, rate):
        x = tones(frequencies, dt=1 / rate, noise=0.01, rng=rng)
        return ks.ReducedRank(4, features=BAND)(x, dt=1 / rate)

    same = [fit([0.5, 1.0], rate) for rate in (44.1, 100, 300, 2000)]
    return ks.SGOT().pairwise(same).max() / ks.SGOT()(same[1], fit([0.6, 1.1], 100))


def distance_errors(sizes, draws, rng):
    """The mean error of the distance between two noise-driven systems, and its log-log slope."""
    systems = [
        ks.datasets.LinearSystem([[-0.5, -f, 0], [f, -0.5, tilt], [0, 0, -1.5]], diffusion=1.0)
        for f, tilt in [(3.0, 0.0), (4.0, 2.0)]
    ]
    metric, estimator = ks.SGOT(), ks.ReducedRank(3)
    truth = metric(*(system.operator(dt=0.1) for system in systems))

    def error(size):
        fits = (estimator(s.sample(size * 0.1, dt=0.1, rng=rng), dt=0.1) for s in systems)
        return abs(metric(*fits) - truth)

    errors = [np.mean([error(size) for _ in range(draws)]) for size in sizes]
    return errors, np.polyfit(np.log(sizes), np.log(errors), 1)[0]


DT, SAMPLES = 0.02, {"ring-down": 1000, "ambient": 10_000}


def records(kind, rng, *, structures, draws, modes, channels, noise):
    """Recordings of random structures, each with the Cramér–Rao bound of its poles."""
    found = []
    for _ in range(structures):
        structure = Structure.draw(rng, modes, channels)
        if kind == "ring-down":
            made = [structure.ring_down(rng, SAMPLES[kind], DT, noise) for _ in range(draws)]
            found += [(record, record.ring_down_bound()) for record in made]
        else:
            made = [structure.ambient(rng, SAMPLES[kind], DT, noise) for _ in range(draws)]
            bound = made[0].ambient_bound()
            found += [(record, bound) for record in made]
    return found


def default_fit(record):
    """The eigenvalues and their errors, with no settings."""
    model = ks.ReducedRank.from_data([record.values], dt=DT).fit(record.values, dt=DT)
    return model.eigenvalues, model.standard_errors


class Score(NamedTuple):
    """`over_bound` is the root mean square, over all poles, of the error over its bound."""

    over_bound: float
    coverage: float
    right_rank: float


def score(cases, fit):
    """`fit` takes a record, and gives eigenvalues and either their errors or None."""
    ratios, covered, right = [], [], []
    for record, bound in cases:
        eigenvalues, errors = fit(record)
        columns, misses = record.structure.misses(eigenvalues)
        ratios += list(np.abs(misses) ** 2 / bound)
        right.append(len(eigenvalues) == 2 * len(bound))
        if errors is not None:
            covered += [
                np.abs(part(misses)) < 1.96 * part(errors[columns]) for part in (np.real, np.imag)
            ]
    return Score(np.sqrt(np.mean(ratios)), np.mean(covered or np.nan), np.mean(right))


# The kind of recording, the modes to choose from, the channels, and options for the draw.
RANK_SETTINGS = {
    "ring-down, 1 to 12 modes, 4 channels": ("ring-down", range(1, 13), 4, {}),
    "ring-down, 1 to 6 modes, 1 channel": ("ring-down", range(1, 7), 1, {}),
    "ring-down, close modes, 3 channels": ("ring-down", range(2, 5), 3, {"close": True}),
    "ambient, 1 to 12 modes, 4 channels": ("ambient", range(1, 13), 4, {}),
    "ambient, 1 to 6 modes, 1 channel": ("ambient", range(1, 7), 1, {}),
    "ambient, close modes, 3 channels": ("ambient", range(2, 5), 3, {"close": True}),
    "coloured forcing, 1 to 12 modes, 4 channels": ("coloured", range(1, 13), 4, {}),
}
HARD_RANK_SETTINGS = {
    "ring-down, 7 to 12 modes, 1 channel": ("ring-down", range(7, 13), 1, {}),
    "ambient, 7 to 12 modes, 1 channel": ("ambient", range(7, 13), 1, {}),
    "ring-down, close modes, 1 channel": ("ring-down", range(2, 5), 1, {"close": True}),
    "ambient, close modes, 1 channel": ("ambient", range(2, 5), 1, {"close": True}),
}


def right_rank(setting, draws, rng):
    """The share of draws, at 1% to 30% noise, with one atom for each pole and no other.

    The colour of a force is a real pole of the recording too, which may be returned or not.
    """
    kind, counts, channels, options = (RANK_SETTINGS | HARD_RANK_SETTINGS)[setting]
    right = 0
    for _ in range(draws):
        structure = Structure.draw(rng, modes := rng.choice(counts), channels, **options)
        noise, colour = 0.01 * 30 ** rng.random(), rng.uniform(0.3, 0.95) * (kind == "coloured")
        if kind == "ring-down":
            record = structure.ring_down(rng, SAMPLES[kind], DT, noise)
        else:
            record = structure.ambient(rng, 20_000, DT, noise, colour=colour)
        fit = ks.ReducedRank.from_data([record.values], dt=DT)
        spectrum = fit(record.values, dt=DT).spectrum()
        is_colour = (spectrum.frequencies == 0) & (colour > 0)
        is_colour &= np.abs(np.exp(spectrum.eigenvalues * DT) - colour) < 0.15
        right += spectrum.multiplicities[~is_colour].tolist() == [1] * 2 * modes
    return right / draws


def steel_frame(data):
    """For each record: which reference modes are found within 0.5%, their damping, and the rest."""
    dt, reference = float(data["dt"]), data["frequency"]
    fit, rows = ks.ReducedRank.from_data(data["X"], dt=dt), []
    for x in data["X"]:
        table = fit.fit(x, dt=dt).to_frame()
        nearest = table.iloc[np.abs(table.frequency.to_numpy()[:, None] - reference).argmin(axis=0)]
        is_found = np.abs(nearest.frequency.to_numpy() / reference - 1) < 0.005
        damping = np.where(is_found, nearest.damping_ratio, np.nan)
        rows.append((is_found, damping, len(table) - is_found.sum()))
    return map(np.array, zip(*rows, strict=True))
