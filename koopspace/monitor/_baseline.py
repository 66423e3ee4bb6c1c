"""What healthy records look like, and whether a new one is like them."""

from collections.abc import Iterator, Sequence, ValuesView
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import cast, final

import attrs
import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._blas import one_blas_thread
from koopspace._checks import checked
from koopspace.costs import GroundCost
from koopspace.data import (
    Collection,
    Names,
    Recording,
    Steps,
    Trajectory,
    check_names,
    first_labels,
    read_members,
    trials_of,
)
from koopspace.errors import InvalidValueError, SpaceMismatchError
from koopspace.estimators import ReducedRank, Regressor, blaming, halves, held_back
from koopspace.metrics import TransportMetric, as_operator
from koopspace.monitor._comparison import FLOOR, SPLITS, STEADINESS, Comparison, pairing
from koopspace.monitor._findings import findings
from koopspace.monitor._matching import (
    ShapeAngle,
    check_estimator,
    check_metric,
    counterparts,
    matching_metric,
    scales_of,
)
from koopspace.monitor._records import as_read_by, between, end_of
from koopspace.monitor._verdict import Verdict
from koopspace.operators import Operator
from koopspace.spectra import require_atoms
from koopspace.typing import FloatArray

# Room for two more oscillations than any healthy record has.
_SPARE_RANK = 4
# A lone record is cut into so many parts, if none is this many times louder than another.
_PARTS, _ALIKE = 4, 4
_NEEDED = "standard_error", "amplitude", "sensor_shape", FLOOR, SPLITS, STEADINESS


def _check_fits(value: Sequence[object], name: str) -> tuple[Operator, ...]:
    systems = tuple(as_operator(member, name) for member in check.items(value, name))
    for system in systems:
        if missing := set(_NEEDED) - set(system.spectrum().table.columns.names):
            raise InvalidValueError(
                f"the atoms of {name} lack {sorted(missing)}: build it with Baseline.from_data"
            )
    return systems


@final
@frozen(eq=False, repr=False, kw_only=True)
class Baseline:
    """The modes of a healthy system, and how much they vary. Build it with `from_data`.

    It keeps no samples, and `koopspace.storage` saves it.

    Attributes
    ----------
    estimator, metric
        What fits a record, and the metric if one was given.
    systems
        The fit of each healthy record.
    parts
        If there was only one, the fits of its quarters, which show how the system drifts.
    labels
        The names or numbers of their columns, if they have any. A bare array is taken to be in this
        order.

    Examples
    --------
    >>> from koopspace.monitor import Baseline
    >>> def record(hertz, seed):
    ...     system = ks.datasets.Oscillators([2, hertz], decay_rates=0.2, diffusion=1, channels=1)
    ...     return system.sample(300, dt=0.05, noise=0.1, rng=seed)
    >>> baseline = Baseline.from_data([record(5, seed) for seed in range(4)], dt=0.05)
    >>> baseline.test(record(5, 4), dt=0.05).p_value > 0.05
    True
    >>> finding = baseline.test(record(4.9, 5), dt=0.05).findings[0]
    >>> finding.kind, round(finding.mode.frequency), round(finding.change, 1)
    ('frequency', 5, -0.1)
    """

    estimator: Regressor = field(validator=checked(check_estimator))
    metric: TransportMetric | None = field(default=None, validator=checked(check_metric))
    systems: tuple[Operator, ...] = field()
    parts: tuple[Operator, ...] = field(default=())
    labels: Names = field(default=None)

    def __attrs_post_init__(self) -> None:
        for name in ("systems", "parts"):
            object.__setattr__(self, name, _check_fits(getattr(self, name), name))
        object.__setattr__(self, "labels", check_names(self.labels, "labels"))
        if not self.systems:
            raise InvalidValueError("systems is empty: a baseline needs a healthy record")

    def __repr__(self) -> str:
        count = len(self.systems)
        return f"<Baseline of {check.counted(count, 'record')}, fitted by {self.estimator!r}>"

    @staticmethod
    def from_data(
        healthy: Trajectory | Collection,
        *,
        dt: Steps = None,
        estimator: Regressor | None = None,
        metric: TransportMetric | None = None,
    ) -> "Baseline":
        """Learn the modes of a system, and their ordinary variation.

        Parameters
        ----------
        healthy
            One record; or a list or a (series, time, channels) array of them, of any lengths and
            rates. Records from different days teach it how much the days differ.
        dt
            The seconds between samples: one number, or one for each record. It may be left out for
            records that carry a clock.
        estimator
            By default, what `ReducedRank.from_data` chooses, with room for two more oscillations.
        metric
            A transport metric. Its cost is then tested for each mode, in place of the frequency,
            the decay rate and the shape.

        Returns
        -------
        Baseline
            Call its `test`.

        Examples
        --------
        >>> from koopspace.monitor import Baseline
        >>> x = ks.datasets.Oscillators([2.0], decay_rates=0.5, diffusion=1).sample(200, dt=0.05)
        >>> Baseline.from_data(x, dt=0.05).reference.spectrum().frequencies.round(1)
        array([ 2., -2.])
        """
        check.optional(check_estimator)(estimator, "estimator")
        check_metric(metric, "metric")
        given = _read(healthy, dt)
        if estimator is None:
            chosen = ReducedRank.from_data(given, debias=True)
            estimator = attrs.evolve(chosen, rank=int(chosen.rank) + _SPARE_RANK)
        records = [as_read_by(estimator, record) for record in given]
        fitter, systems = _Fitter(estimator, metric), []
        for index, record in enumerate(records):
            with blaming(f"healthy[{index}]" if len(records) > 1 else "healthy"):
                systems.append(fitter.measured(record, splits=7 if len(records) < 3 else 3))
        parts = fitter.parts(records[0]) if len(records) == 1 else ()
        return Baseline(
            estimator=estimator,
            metric=metric,
            systems=tuple(systems),
            parts=parts,
            labels=first_labels(given),
        )

    @cached_property
    def reference(self) -> Operator:
        """The most typical of `systems`: the one that is nearest to the others on the whole."""
        metric = self._fitter.matching
        sums = metric.pairwise(self.systems, n_jobs=1).sum(axis=1)
        return self.systems[int(sums.argmin())]

    def test(self, recording: Trajectory, *, dt: float | None = None) -> Verdict:
        """Whether `recording` could be one more healthy record, and if not, why.

        Parameters
        ----------
        recording
            A record of the same channels, at any length, rate and level of excitation.
        dt
            The seconds between samples. It may be left out if `recording` carries a clock.

        Returns
        -------
        Verdict
            The `p_value`, and the modes that are `responsible`.

        Examples
        --------
        >>> from koopspace.monitor import Baseline
        >>> x = ks.datasets.Oscillators([2.0], decay_rates=0.1).sample(20, dt=0.05, noise=0.01)
        >>> Baseline.from_data(x, dt=0.05).test(x, dt=0.051).p_value < 0.001
        True
        """
        record = Recording.read(recording, dt, "recording")
        record = record.aligned(self.labels or self.reference.space.names, "the healthy records")
        record = as_read_by(self.estimator, record)
        channels = self.reference.spectrum().table.columns["sensor_shape"].shape[1]
        if record.channels != channels:
            raise SpaceMismatchError(
                f"recording has {record.channels} channels and the healthy records have "
                f"{channels}: pass a (time, channels) record of the same sensors"
            )
        healthy, new = self._healthy, self._compared([self._fitter.measured(record, splits=7)])
        together = attrs.evolve(
            healthy,
            systems=[*healthy.systems, *new.systems],
            pairings=[*healthy.pairings, *new.pairings],
        )
        found = findings(self.reference, together, self._varied, self._fitter.cost)
        return Verdict(found, new.pairings[0].transport)

    @cached_property
    def _fitter(self) -> "_Fitter":
        return _Fitter(self.estimator, self.metric)

    @cached_property
    def _healthy(self) -> Comparison:
        return self._compared(self.systems)

    @cached_property
    def _varied(self) -> Comparison:
        return self._compared(self.parts) if self.parts else self._healthy

    def _compared(self, systems: Sequence[Operator]) -> Comparison:
        metric, scales = self._fitter.matching, scales_of(self.estimator)
        pairings = [pairing(self.reference, system, metric, scales) for system in systems]
        return Comparison(systems, pairings, metric)


def _read(healthy: Trajectory | Collection, dt: Steps) -> list[Recording]:
    """The records, with their channels in one order."""
    if isinstance(healthy, Iterator | ValuesView):
        healthy = list(healthy)
    records = read_members(cast("Collection", trials_of(healthy, "healthy") or [healthy]), dt)
    names, first = first_labels(records), records[0]
    for index, record in enumerate(records):
        if record.channels != first.channels:
            raise SpaceMismatchError(
                f"healthy[{index}] has {record.channels} channels and healthy[0] has "
                f"{first.channels}: each record must be (time, channels), of the same sensors"
            )
    return [record.aligned(names, "the first named record") for record in records]


@final
@frozen
class _Fitter:
    """Fits records, and measures the errors that a fit does not report."""

    estimator: Regressor
    metric: TransportMetric | None

    @cached_property
    def matching(self) -> TransportMetric:
        return matching_metric(self.metric, self.estimator)

    @cached_property
    def cost(self) -> GroundCost:
        return self.metric.cost if self.metric else ShapeAngle(scales_of(self.estimator))

    @one_blas_thread()
    def measured(self, record: Recording, *, splits: int) -> Operator:
        """The fit, whose atoms carry their errors in `cost`, from the halves of a noise floor."""
        system = self.estimator.fit(record).operator
        require_atoms(system.spectrum(), "the fit")
        if "standard_error" not in system.spectrum().table.columns:
            raise InvalidValueError(
                f"a record of {len(record)} samples is too short to tell the errors of its modes: "
                "record for longer"
            )
        splits = splits if self.metric or record.channels > 1 else 1
        costs = np.array(
            [self._between(system, pair) for pair in halves(self.estimator, record, splits=splits)]
        )
        counts = np.isfinite(costs).sum(axis=0)
        # Each half has twice the variance of the whole.
        variances = np.nansum(costs**2, axis=0) / (4 * np.maximum(counts, 1))
        columns = {FLOOR: variances, SPLITS: counts, STEADINESS: counts / len(costs)}
        return system.with_columns(**columns)

    def _between(self, system: Operator, pair: Sequence[Recording]) -> FloatArray:
        """For each atom of `system`, the cost between two halves, or NaN if either lacks it."""
        with suppress(InvalidValueError), held_back():
            fits = [self.estimator.fit(half).operator for half in pair]
            rows, columns = (counterparts(self.matching.transport(system, fit)) for fit in fits)
            costs = self.cost.matrix(*map(self.matching.measure, fits))[rows, columns]
            return np.where((rows >= 0) & (columns >= 0), costs, np.nan)
        return np.full(len(system.spectrum()), np.nan)

    def parts(self, record: Recording) -> tuple[Operator, ...]:
        """The fits of consecutive parts, or none if the record fades or is too short for that."""
        if record.trial_count > 1:  # trials share no clock
            return ()
        edges = np.linspace(0, end_of(record), _PARTS + 1)
        quarters = filter(None, (between(record, *ends) for ends in pairwise(edges)))
        with suppress(InvalidValueError), held_back():
            parts = tuple(self.measured(part, splits=3) for part in quarters)
            sizes = [np.linalg.norm(p.spectrum().table.columns["amplitude"]) for p in parts]
            if max(sizes) < _ALIKE * min(sizes):
                return parts
        return ()
