"""How far apart two estimates of one system lie, and so which distances mean something."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, TypeAlias, final

import numpy as np
import scipy.linalg
from attrs import frozen

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays
from koopspace.data import Recording, Series, Trajectory
from koopspace.errors import InvalidValueError
from koopspace.estimators._identification import Search, free_response, identify
from koopspace.estimators._low_rank import LowRankRegressor
from koopspace.estimators._many import estimate
from koopspace.estimators._notices import blaming, held_back, report
from koopspace.estimators._regressor import Estimator, Regressor
from koopspace.estimators._view import View
from koopspace.operators import Operator
from koopspace.typing import FloatArray, IntArray

# Noise-free fits of one system differ by less than this, and two halves need not show it.
_ROUNDING = 1e-9
# Blocks are alike enough when the weakest has this share of the strongest one's energy.
_ALIKE = 0.25
_MAX_PIECES = 512
_POWER_SAMPLES = 2**14
_MIRRORED_PAIRS = 7
_MAX_MIRRORED_ENTRIES = 2**20

_Pair: TypeAlias = tuple[list[Series], list[Series]]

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
    count, pieces, pairs = 2, 0, None
    if isinstance(estimator, Regressor):
        transitions = estimator._transitions(recording)[0]
        recording = Recording.of_runs(transitions.trials, like=transitions.recording)
        reach = 2 * (transitions.memory + transitions.lag)
        pieces = max(map(len, recording.trials)) // max(8, reach)
        count = next((n for n in (8, 4) if max(len(recording.trials), pieces) >= n), 2)
    if blocks is not None and (count := check.count(blocks, "blocks")) not in (2, 4, 8, 16):
        raise InvalidValueError(f"blocks must be 2, 4, 8 or 16, got {count}")
    if isinstance(estimator, LowRankRegressor) and estimator.debias and blocks is None:
        pairs = _mirrored(recording)
    pairs = pairs or _halves(recording.trials, count, min(pieces, _MAX_PIECES))

    def fit(trials: Sequence[Series]) -> Operator:
        with blaming(f"half of the recording, cut into {count} blocks"):
            return estimate(estimator, Recording.of_runs(trials, like=recording))

    with held_back() as notices:
        distances = [metric(fit(first), fit(second)) for first, second in pairs]
    for kind, message in notices.items():
        report(message, kind)
    return NoiseFloor(np.array([check.non_negative(d, "the metric's result") for d in distances]))


def _halves(trials: Sequence[Series], count: int, most: int) -> Iterator[_Pair]:
    """The two halves of each orthogonal split of `count` blocks."""
    blocks = _cut(trials, count, most)
    for signs in scipy.linalg.hadamard(count, dtype=np.float64)[1:]:
        first, second = (
            [trial for block in np.flatnonzero(side > 0) for trial in blocks[block]]
            for side in (signs, -signs)
        )
        yield first, second


def _mirrored(recording: Recording) -> Iterator[_Pair] | None:
    """For a ring-down, its fitted curve plus and minus its residual under random signs.

    Those differ as much as two halves do. True halves would differ far more, since cutting a
    ring-down loses the phase that ties its start to its end.
    """
    size = sum(trial.values.size for trial in recording.trials)
    if size > _MAX_MIRRORED_ENTRIES or recording.overlap or recording.input_count:
        return None
    found = identify(View.of_channels(recording).signal, Search(is_hidden=True))
    if found.is_driven or not found.modes:
        return None
    samples = [trial.samples() for trial in recording.trials]
    curves = [
        free_response(found.modes, x, recording.dt * np.arange(len(x) + 0.0)) for x in samples
    ]
    random = np.random.default_rng(0)

    def pair() -> _Pair:
        noises = [
            (values - curve) * random.choice([-1, 1], (len(values), 1))
            for values, curve in zip(samples, curves, strict=True)
        ]
        first, second = (
            [
                trial.with_samples(curve + sign * noise)
                for trial, curve, noise in zip(recording.trials, curves, noises, strict=True)
            ]
            for sign in (1, -1)
        )
        return first, second

    return (pair() for _ in range(_MIRRORED_PAIRS))


def _cut(trials: Sequence[Series], count: int, most: int) -> list[list[Series]]:
    """The trials of each of `count` blocks. A trial is cut into `count` pieces, or up to `most`."""
    if len(trials) >= count:
        return [list(trials[block::count]) for block in range(count)]
    powers, pieces = [_power(trial) for trial in trials], count
    while 2 * pieces <= most and not _are_alike(powers, pieces, count):
        pieces *= 2
    blocks: list[list[Series]] = [[] for _ in range(count)]
    for trial in trials:
        for i, block in enumerate(_dealt(np.arange(pieces), count)):
            blocks[block].append(
                trial.cut(len(trial) * i // pieces, len(trial) * (i + 1) // pieces)
            )
    return blocks


def _dealt(pieces: IntArray, count: int) -> IntArray:
    """The block of each piece. Dealing forth and back evens out a trend."""
    rounds, seats = np.divmod(pieces, count)
    return np.where(rounds % 2, count - 1 - seats, seats)


def _power(trial: Series) -> FloatArray:
    """The squared distance from the mean, at evenly spaced times."""
    with np.errstate(all="ignore"):
        values = trial.values[:: len(trial) // _POWER_SAMPLES + 1].astype(complex)
        return np.asarray(np.sum(np.abs(values - values.mean(axis=0)) ** 2, axis=1))


def _are_alike(powers: Sequence[FloatArray], pieces: int, count: int) -> bool:
    energies = np.zeros(count)
    for power in powers:
        owners = _dealt(np.arange(len(power)) * pieces // len(power), count)
        energies += np.bincount(owners, power, count)
    return not energies.min() < _ALIKE * energies.max()
