"""How far apart two estimates of one system lie, and so which distances mean something."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from operator import add, sub
from typing import Literal, TypeAlias, final

import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays
from koopspace.costs import Reads
from koopspace.data import Recording, Series, Trajectory
from koopspace.errors import InvalidValueError
from koopspace.estimators._identification import Search, free_response, identify
from koopspace.estimators._low_rank import LowRankRegressor
from koopspace.estimators._many import estimate
from koopspace.estimators._notices import blaming, held_back, report
from koopspace.estimators._regressor import Estimator, Regressor
from koopspace.estimators._view import View
from koopspace.operators import Operator
from koopspace.typing import Array, FloatArray, IntArray

# Noise-free fits of one system differ by less than this, and two halves need not show it.
_ROUNDING = 1e-9
# Blocks are alike enough when the weakest has this share of the strongest one's energy.
_ALIKE = 0.25
_MAX_PIECES = 512
_POWER_SAMPLES = 2**14
_MAX_MIRRORED_ENTRIES = 2**20

Halves: TypeAlias = tuple[Recording, Recording]

_check_level = check.number_where(lambda x: 0 < x < 1, "strictly between 0 and 1")


@final
@frozen(eq=False, repr=False)
class NoiseFloor(HoldsArrays):
    """The result of `noise_floor`.

    Attributes
    ----------
    distances
        The distance between the two halves of each split.
    """

    distances: FloatArray

    def __repr__(self) -> str:
        return f"<NoiseFloor of {self.value:.3g}; significant above {self.threshold():.3g}>"

    @property
    def value(self) -> float:
        """The root-mean-square distance to expect from a second, equally long recording.

        A half has twice the variance of the whole, so this is √(mean of `distances`² / 2).
        """
        return math.sqrt(np.mean(self.distances**2) / 2)

    def threshold(self, *, level: float = 0.05) -> float:
        """The distance that such a second recording exceeds with probability `level` at most.

        It is `value` times Student's two-sided quantile, with one degree of freedom for each
        split. That is exact if one Gaussian error dominates, and cautious if several add up.
        """
        from scipy.special import stdtrit

        quantile = stdtrit(len(self.distances), 1 - _check_level(level, "level") / 2)
        return max(self.value * float(quantile), _ROUNDING)

    def is_significant(self, distance: float, *, level: float = 0.05) -> bool:
        """Whether `distance` is above `threshold`."""
        return check.non_negative(distance, "distance") > self.threshold(level=level)


def noise_floor(
    estimator: Estimator,
    trajectory: Trajectory,
    *,
    metric: Callable[[Operator, Operator], float],
    dt: float | None = None,
    blocks: Literal[2, 4, 8, 16] | None = None,
) -> NoiseFloor:
    """The distance between operators fitted to disjoint halves of one recording.

    The recording is cut into equal blocks, which are dealt into two halves in `blocks` − 1
    orthogonal ways (balanced repeated replication, McCarthy 1969). Each half is fitted as a list
    of trials. Trials are kept whole if there are at least `blocks` of them. Where the signal fades
    or swells, each block is made of short pieces from all along it, so that the halves are alike.
    A ring-down in white noise is not cut for a debiased estimator, unless `blocks` is given. Its
    fitted curve plus and minus its residual, under random signs, takes the place of the halves.

    Parameters
    ----------
    estimator, trajectory, dt
        As for `estimator(trajectory, dt=dt)`.
    metric
        Any distance between operators, such as `SGOT()`.
    blocks
        By default 8, or fewer if a block would be under twice the window and lag. For an estimator
        from elsewhere, which need not take trials, the default is 2.

    Returns
    -------
    NoiseFloor
        The distances between the halves, and the threshold that follows from them.

    Examples
    --------
    >>> x = ks.datasets.Oscillators([1.0]).sample(60, dt=0.05, noise=0.1)
    >>> floor = ks.noise_floor(ks.ReducedRank(), x, metric=ks.SGOT(), dt=0.05)
    >>> floor.is_significant(0.001), floor.is_significant(0.1)
    (False, True)
    """
    check.function(estimator, "estimator")
    check.function(metric, "metric")
    recording = Recording.read(trajectory, dt)
    if blocks is not None and check.count(blocks, "blocks") not in (2, 4, 8, 16):
        raise InvalidValueError(f"blocks must be 2, 4, 8 or 16, got {blocks}")

    def fit(half: Recording) -> Operator:
        with blaming("half of the recording"):
            if isinstance(estimator, Regressor) and not _reads_fitted_values(metric):
                return estimator._regressed(half)[0].operator
            return estimate(estimator, half)

    with held_back() as notices:
        distances = [metric(fit(a), fit(b)) for a, b in halves(estimator, recording, blocks=blocks)]
    for kind, message in notices.items():
        report(message, kind)
    return NoiseFloor(np.array([check.non_negative(d, "the metric's result") for d in distances]))


def _reads_fitted_values(metric: object) -> bool:
    """Whether `metric` may read more of an atom than its eigenvalue and its projector."""
    reads = getattr(getattr(metric, "cost", None), "reads", None)
    is_weighted = getattr(metric, "weighting", None) is not None
    return (
        not isinstance(reads, Reads) or bool(reads & (Reads.ATOMS | Reads.COLUMNS)) or is_weighted
    )


def halves(
    estimator: Estimator, recording: Recording, *, blocks: int | None = None, splits: int = 7
) -> Iterator[Halves]:
    """Pairs of recordings whose fits differ with four times the variance of a fit to `recording`.

    They are made as `noise_floor` says. Without `blocks` there are up to `splits` pairs: 1, 3 or 7.
    """
    count, pieces, whole = 2, 0, recording
    if isinstance(estimator, Regressor):
        transitions = estimator._transitions(recording)[0]
        whole = transitions.recording
        recording = Recording.of_runs(transitions.trials, like=whole)
        reach = 2 * (transitions.memory + transitions.lag)
        pieces = max(map(len, recording.trials)) // max(8, reach)
        room = min(max(len(recording.trials), pieces), splits + 1)
        count = next((n for n in (8, 4) if room >= n), 2)
    may_mirror = isinstance(estimator, LowRankRegressor) and estimator.debias and blocks is None
    mirrored = _mirrored(whole, splits) if may_mirror else None
    return mirrored or _dealt_halves(
        recording, blocks or count, min(pieces, _MAX_PIECES), joins=isinstance(estimator, Regressor)
    )


def _dealt_halves(recording: Recording, count: int, most: int, *, joins: bool) -> Iterator[Halves]:
    """The two halves of each orthogonal split of `count` blocks.

    Every cut costs a window, so it `joins` neighbours again unless trials must be equally long.
    """
    trials = recording.trials
    owners = _owners(trials, count, most)
    for signs in scipy.linalg.hadamard(count, dtype=np.float64)[1:]:
        runs: dict[float, list[Series]] = {1: [], -1: []}
        for trial, blocks in zip(trials, owners, strict=True):
            sides = signs[blocks]
            starts = np.flatnonzero(np.diff(sides, prepend=0) if joins else sides)
            edges = np.append(starts, len(sides)) * len(trial) // len(sides)
            for side, (start, stop) in zip(sides[starts], pairwise(edges.tolist()), strict=True):
                runs[side].append(trial.cut(start, stop))
        yield (
            Recording.of_runs(runs[1], like=recording),
            Recording.of_runs(runs[-1], like=recording),
        )


def _mirrored(recording: Recording, splits: int) -> Iterator[Halves] | None:
    """For a ring-down, its fitted curve plus and minus its residual under random signs.

    Those differ as much as two halves do. True halves would differ far more, since cutting a
    ring-down loses the phase that ties its start to its end.
    """
    size = sum(trial.values.size for trial in recording.trials)
    if size > _MAX_MIRRORED_ENTRIES or recording.input_count:
        return None
    found = identify(View.of_channels(recording).signal, Search(is_hidden=True))
    if found.is_driven or not found.modes:
        return None
    observed = recording.observed or [trial.observed() for trial in recording.trials]
    curves = [free_response(found.modes, values, times - times[0]) for times, values in observed]
    random = np.random.default_rng(0)

    def holding(trials: list[Array]) -> Recording:
        if recording.observed:
            clocks = [times for times, _ in observed]
            return Recording(trials, recording.dt, clocks, recording.names, keep_glitches=True)
        runs = map(Series.with_samples, recording.trials, trials)
        return Recording.of_runs(runs, like=recording)

    def pair() -> Halves:
        noises = [
            (values - curve) * random.choice([-1, 1], (len(values), 1))
            for (_, values), curve in zip(observed, curves, strict=True)
        ]
        return holding(list(map(add, curves, noises))), holding(list(map(sub, curves, noises)))

    return (pair() for _ in range(splits))


def _owners(trials: Sequence[Series], count: int, most: int) -> list[IntArray]:
    """For each trial, the block of each of its equal pieces: as few as will do, up to `most`."""
    if len(trials) >= count:
        return [np.array([index % count]) for index in range(len(trials))]
    powers, pieces = [_power(trial) for trial in trials], count // math.gcd(count, len(trials))
    while True:
        owners = list(_dealt(np.arange(len(trials) * pieces), count).reshape(len(trials), pieces))
        if 2 * pieces > max(most, count) or _are_alike(powers, owners, count):
            return owners
        pieces *= 2


def _dealt(pieces: IntArray, count: int) -> IntArray:
    """The block of each piece. Dealing forth and back evens out a trend."""
    rounds, seats = np.divmod(pieces, count)
    return np.where(rounds % 2, count - 1 - seats, seats)


def _power(trial: Series) -> FloatArray:
    """The squared distance from the mean, at evenly spaced times."""
    with np.errstate(all="ignore"):
        values = trial.values[:: len(trial) // _POWER_SAMPLES + 1].astype(complex)
        return np.asarray(np.sum(np.abs(values - values.mean(axis=0)) ** 2, axis=1))


def _are_alike(powers: Sequence[FloatArray], owners: Sequence[IntArray], count: int) -> bool:
    energies = np.zeros(count)
    for power, blocks in zip(powers, owners, strict=True):
        pieces = np.arange(len(power)) * len(blocks) // len(power)
        energies += np.bincount(blocks[pieces], power, count)
    return not energies.min() < _ALIKE * energies.max()
