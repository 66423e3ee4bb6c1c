"""The transitions of a recording in feature space, visited a chunk at a time."""

from collections.abc import Iterator, Sequence
from typing import final

import attrs
import numpy as np
from attrs import define, field

from koopspace.data import Recording, Series, doubles
from koopspace.errors import InvalidValueError
from koopspace.features import Delay
from koopspace.spaces import Chain, FeatureMap, Vectors
from koopspace.typing import Array

# A chunk of features has about this many entries, and enough rows for fast matrix products.
_CHUNK_ENTRIES = 2**19
_CHUNK_ROWS = 1024
# It also spans several windows, up to this many entries.
_MOST_ENTRIES = 2**23


def steps_of(features: FeatureMap | None) -> tuple[FeatureMap, ...]:
    """The maps that `features` applies in turn."""
    if isinstance(features, Chain):
        return features.steps
    return () if features is None else (features,)


def _apply(step: FeatureMap, samples: Array, dt: float) -> Array:
    """The rows of one map, once it is sure that the map has kept its contract."""
    rows = np.asarray(step(samples, dt=dt))
    if rows.ndim != 2 or len(rows) != len(samples) - step.memory(dt=dt):
        raise InvalidValueError(
            f"features {step!r} turned shape {samples.shape} into {rows.shape}: a map must "
            f"return (time − memory, features), and its memory is {step.memory(dt=dt)}"
        )
    rows = doubles(rows)
    if not isinstance(step, Delay) and not np.isfinite(rows).all():
        raise InvalidValueError(
            f"features {step!r} returned values that are not finite: rescale the data"
        )
    return rows


@final
@define(eq=False)
class Transitions:
    """Pairs of feature rows `lag` samples apart, never across trials: what a `Regressor` reads.

    `arrays` gives them all at once, and `pairs` a few megabytes at a time.

    Attributes
    ----------
    recording, steps
        The data, and the feature maps to apply to it.
    dim
        The number of features.
    lag
        In samples.
    energies
        For each band-limited delay among `steps`, the centred energy that it has kept and seen.
    spans_gaps
        Whether the regressor has read even the runs that are too short for a transition.
    """

    recording: Recording
    steps: Sequence[FeatureMap]
    dim: int
    lag: int
    energies: dict[Delay, tuple[float, float]] = field(factory=dict, kw_only=True)
    spans_gaps: bool = field(default=False, kw_only=True)
    memory: int = field(init=False)
    count: int = field(init=False)
    _only_chunk: tuple[Array, Array] | None = field(default=None, init=False)

    def __attrs_post_init__(self) -> None:
        self.memory = sum(step.memory(dt=self.recording.dt) for step in self.steps)
        self.count = sum(len(trial) - self.memory - self.lag for trial in self.trials)

    @staticmethod
    def of(recording: Recording, features: FeatureMap | None, dim: int, lag: int) -> "Transitions":
        """With the channels in the order that `features` read, and holes bridged if need be."""
        reach = lag
        if features is not None:
            reach += features.memory(dt=recording.dt)
            if features.channel_names is not None:
                recording = recording.aligned(features.channel_names, repr(features))
        return Transitions(recording.for_windows(reach), steps_of(features), dim, lag)

    @staticmethod
    def between(parts: Sequence[Array], lag: int) -> "Transitions":
        """The transitions within each of `parts`, whose rows are features already."""
        recording = Recording.of_runs(Series(part, 1.0, "features") for part in parts)
        return Transitions(recording, (), parts[0].shape[1], lag)

    @property
    def trials(self) -> list[Series]:
        """The trials that are long enough to hold a transition."""
        return [trial for trial in self.recording.trials if len(trial) > self.memory + self.lag]

    @property
    def rows(self) -> int:
        """The number of feature rows in those trials."""
        return self.count + self.lag * len(self.trials)

    @property
    def unused(self) -> int:
        """The number of samples in runs that are too short to hold a transition."""
        if self.spans_gaps:
            return 0
        short = (run for run in self.recording.trials if len(run) <= self.memory + self.lag)
        return sum(len(run.observed()[0]) if run.recorded else len(run) for run in short)

    @property
    def step(self) -> float:
        """The lag in seconds."""
        return self.lag * self.recording.dt

    def chunks(self) -> Iterator[tuple[Array, Array]]:
        """Runs of feature rows, each with the newest sample behind each row.

        The transitions of a run go from `rows[:-lag]` to `rows[lag:]`, and each is in one run.
        """
        if self._only_chunk is not None:
            yield self._only_chunk
            return
        for samples in self._samples(self.dim):
            chunk = self.features(samples), samples[self.memory :]
            if len(chunk[0]) - self.lag == self.count:
                self._only_chunk = chunk
            yield chunk

    def _samples(self, width: int) -> Iterator[Array]:
        """The samples behind each run, when a row has `width` entries."""
        reach = self.memory + self.lag
        size = max(_CHUNK_ENTRIES // width, _CHUNK_ROWS, min(4 * reach, _MOST_ENTRIES // width))
        for trial in self.trials:
            for start in range(0, len(trial) - reach, size):
                yield trial.samples(start, start + size + reach)

    def values(self, observables: Vectors) -> Iterator[tuple[Array, Array]]:
        """`chunks`, with the values of `observables` in place of the features."""
        last = self.steps[-1] if self.steps else None
        is_filter = isinstance(last, Delay) and observables.space.has_coordinates
        if not is_filter or self._only_chunk is not None:
            return ((observables.values(rows), samples) for rows, samples in self.chunks())
        # A few combinations of a delay's features are much less work than all of them.
        assert isinstance(last, Delay)
        combine = last.combination(observables.coefficients, dt=self.recording.dt)
        before = attrs.evolve(self, steps=self.steps[:-1])
        width = len(observables) + self.recording.channels
        return ((combine(before.features(x)), x[self.memory :]) for x in self._samples(width))

    def pairs(self) -> Iterator[tuple[Array, Array]]:
        """(X, Y) for each chunk: the features before and after its transitions."""
        return ((rows[: -self.lag], rows[self.lag :]) for rows, _ in self.chunks())

    def arrays(self, *, center: bool = False) -> tuple[Array, Array]:
        """(X, Y) for all transitions at once, each less its mean if `center`."""
        x, y = (np.concatenate(side) for side in zip(*self.pairs(), strict=True))
        return x - center * x.mean(axis=0), y - center * y.mean(axis=0)

    def stacked(self) -> tuple[Array, list[int]]:
        """All feature rows in one array, and the row at which each trial ends."""
        parts = [self.features(trial.samples()) for trial in self.trials]
        ends = np.cumsum([len(part) for part in parts]).tolist()
        return parts[0] if len(parts) == 1 else np.concatenate(parts), ends

    def features(self, samples: Array) -> Array:
        """The feature rows of consecutive samples. Band-limited delays add to `energies`."""
        rows, dt = samples, self.recording.dt
        for step in self.steps:
            given, rows = rows, _apply(step, rows, dt)
            if isinstance(step, Delay) and step.max_frequency is not None:
                with np.errstate(over="ignore", invalid="ignore"):
                    kept, seen = step.energies(given, rows, dt=dt)
                kept_before, seen_before = self.energies.get(step, (0.0, 0.0))
                self.energies[step] = kept_before + kept, seen_before + seen
        return rows

    def require(self, count: int, *, purpose: str = "a fit") -> None:
        """Raise unless there are `count` transitions."""
        if self.count >= count:
            return
        longest, dt = max(self.recording.trials, key=len), self.recording.dt
        window = f"a window of {self.memory + 1} samples and " if self.memory else ""
        way_out = "record for longer, or shorten the window or lag, which are in seconds"
        if self.recording.observed is not None:
            way_out = f"that is its longest run between gaps, so fill those or {way_out}"
        elif self.recording.channels > len(longest):
            way_out = (
                "transpose it if time runs along its second axis, since (time, channels) is read"
            )
        raise InvalidValueError(
            f"{longest.name} is too short: with shape {longest.values.shape}, {window}a lag of "
            f"{self.lag} at dt={dt:g}, there are {self.count} transitions, and {purpose} needs "
            f"{count}; {way_out}"
        )
