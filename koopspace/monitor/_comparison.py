"""Fits of one system, laid out mode by mode beside a reference."""

import math
from collections.abc import Sequence
from typing import NamedTuple, final

import numpy as np
from attrs import frozen

from koopspace.costs import GroundCost
from koopspace.metrics import Transport, TransportMetric
from koopspace.monitor._matching import counterparts
from koopspace.monitor._prediction import Estimates
from koopspace.operators import Operator
from koopspace.spectra import SpectralMeasure
from koopspace.typing import Array, BoolArray, FloatArray, IntArray

FLOOR, SPLITS, STEADINESS = "cost_variance", "cost_splits", "steadiness"
"""Columns: the mean square error in a cost, from how many splits, and what share those were."""

# A standard error is widened for its own uncertainty already, so little of that is left.
_FREEDOM = 200
_ROUNDING = 1e-9
# Two modes can be fitted as one if they are within this many decay rates and standard errors.
_BLEND = 4
# Beyond this relative shift, a faint mode that comes and goes is taken for another.
_FAR, _FAINT = 0.05, 0.05


class Pairing(NamedTuple):
    """The atoms of a fit, for each atom of the reference.

    Attributes
    ----------
    atoms
        The counterpart, or −1.
    slack
        The square of the shift that is explained if either stands for two modes of the other fit.
    vanished, appeared
        For each atom of the reference and of the fit, its share of the variance if it has no
        counterpart and no such excuse, or else 0.
    """

    transport: Transport
    atoms: IntArray
    slack: FloatArray
    vanished: FloatArray
    appeared: FloatArray


def pairing(
    reference: Operator, system: Operator, metric: TransportMetric, scales: FloatArray
) -> Pairing:
    """Match the modes of `system` to those of `reference`."""
    transport = metric.transport(reference, system)
    ours, theirs, atoms = reference.spectrum(), system.spectrum(), counterparts(transport)
    own_shares, other_shares = _shares(ours, scales), _shares(theirs, scales)
    errors = np.hypot(np.abs(_errors(ours)), np.abs(_errors(theirs))[atoms])
    gaps = np.abs(ours.eigenvalues - theirs.eigenvalues[atoms])
    is_doubtful = _is_doubtful(ours, own_shares) | _is_doubtful(theirs, other_shares)[atoms]
    atoms[is_doubtful & (gaps > _FAR * np.abs(ours.eigenvalues) + _BLEND * errors)] = -1
    (rows,) = np.nonzero(atoms >= 0)
    slack, lone = np.zeros(len(ours)), []
    for measure, shares, matched in (ours, own_shares, rows), (theirs, other_shares, atoms[rows]):
        values, rates = measure.eigenvalues, np.abs(measure.decay_rates)
        gaps = np.abs(values[:, None] - values[matched])
        blends = gaps < _BLEND * (np.minimum.outer(rates, rates[matched]) + errors[rows])
        blends[matched] = False
        pulls = np.minimum(2 * shares[:, None] / (shares[:, None] + shares[matched]), 1)
        slack[rows] += np.sum(blends * (gaps * pulls) ** 2, axis=0)
        lone.append(shares * ~blends.any(axis=1))
        lone[-1][matched] = 0
    # A record cannot show what is faster than its own Nyquist frequency.
    is_visible = np.abs(ours.eigenvalues.imag) * system.dt < 0.8 * math.pi
    vanished = lone[0] * (is_visible | (system.dt <= reference.dt)) * (transport.source.masses > 0)
    return Pairing(transport, atoms, slack, vanished, lone[1] * (transport.target.masses > 0))


def _errors(measure: SpectralMeasure) -> Array:
    return measure.table.columns["standard_error"]


def _shares(measure: SpectralMeasure, scales: FloatArray) -> FloatArray:
    """Each atom's share of the variance of the scaled channels, with its conjugate's."""
    columns = measure.table.columns
    sizes = columns["amplitude"].real * np.linalg.norm(columns["sensor_shape"] / scales, axis=1)
    variances = np.maximum(sizes / (sizes.max() or 1), _ROUNDING) ** 2 * measure.multiplicities
    is_paired = measure.partners is not None and measure.partners != np.arange(len(measure))
    return np.asarray(variances * (1 + is_paired) / variances.sum())


def _is_doubtful(measure: SpectralMeasure, shares: FloatArray) -> BoolArray:
    return (shares < _FAINT) & (measure.table.columns[STEADINESS].real < 1)


@final
@frozen(eq=False)
class Comparison:
    """Some `systems`, and their `pairings` with one reference under a `metric`."""

    systems: Sequence[Operator]
    pairings: Sequence[Pairing]
    metric: TransportMetric

    @property
    def is_found(self) -> BoolArray:
        """Which of the (modes, records) have a counterpart."""
        return np.column_stack([pairing.atoms >= 0 for pairing in self.pairings])

    def eigenvalues(self) -> Array:
        """The (modes, records) eigenvalues."""
        return self._gathered([system.spectrum().eigenvalues for system in self.systems])

    def column(self, name: str) -> Array:
        """The (modes, records) values of a further column."""
        return self._gathered([system.spectrum().table.columns[name] for system in self.systems])

    def part(self, direction: complex) -> tuple[FloatArray, FloatArray]:
        """The real (1) or imaginary (1j) parts of the eigenvalues, and their variances."""
        values = self.eigenvalues()
        errors = (self.column("standard_error") / direction).real
        variances = errors**2 + self._slack() + (_ROUNDING * np.abs(values).max()) ** 2
        return (values / direction).real, np.where(self.is_found, variances, np.inf)

    def costs(self, cost: GroundCost, modes: IntArray, dimension: int) -> Estimates:
        """Those `modes` under the `cost` whose errors were measured on halves of each record."""
        pairs = zip(self.systems, self.pairings, strict=True)
        targets = [(self.metric.measure(system), p.atoms[modes]) for system, p in pairs]
        squares = np.zeros((len(modes), len(targets), len(targets)))
        for i, (first, rows) in enumerate(targets):
            for j, (second, columns) in enumerate(targets[:i]):
                squares[:, i, j] = squares[:, j, i] = cost.matrix(first, second)[rows, columns] ** 2
        freedom = np.maximum(self.column(SPLITS).real[modes], 1)
        return Estimates(squares, self.cost_variances()[modes], freedom, dimension)

    def cost_variances(self) -> FloatArray:
        """The (modes, records) mean square errors in that cost, or infinity where not known."""
        is_known = self.is_found & (self.column(SPLITS).real > 0) & (self._slack() == 0)
        # An angle near zero has only half the digits.
        return np.where(is_known, self.column(FLOOR).real + 1e-14, np.inf)

    def _slack(self) -> FloatArray:
        return np.column_stack([pairing.slack for pairing in self.pairings])

    def _gathered(self, arrays: Sequence[Array]) -> Array:
        pairs = zip(arrays, self.pairings, strict=True)
        return np.column_stack([array[pairing.atoms] for array, pairing in pairs])


def on_a_line(values: FloatArray, variances: FloatArray) -> Estimates:
    """(modes, records) numbers whose variances come from standard errors."""
    squares = (values[:, :, None] - values[:, None, :]) ** 2
    return Estimates(squares, variances, np.full(values.shape, float(_FREEDOM)))
