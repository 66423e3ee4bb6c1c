"""The tests of a record, mode by mode, with p-values that allow for their number."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from koopspace.costs import GroundCost
from koopspace.monitor._comparison import Comparison, on_a_line
from koopspace.monitor._matching import ShapeAngle, is_listed
from koopspace.monitor._prediction import chances, distance_from_mean
from koopspace.monitor._verdict import Finding, Kind
from koopspace.operators import Operator
from koopspace.spectra import SpectralMeasure
from koopspace.typing import BoolArray, FloatArray, IntArray

# How the false alarms are shared out among the kinds that a record can be tested for.
_BUDGETS: dict[Kind, float] = {
    "frequency": 0.4,
    "all frequencies": 0.2,
    "decay rate": 0.28,
    "shape": 0.12,
    "cost": 1.0,
}
_PRESENCE_BUDGET = 0.02
# Modes with about this share of the variance come and go by chance, with tails as heavy as this.
_STRAY, _STRAY_FREEDOM = 0.02, 4
_EVENNESS = 2


class _Tests(NamedTuple):
    """For some atoms of the reference, or −1 for all of them at once: changes and their chances."""

    kind: Kind
    modes: IntArray
    changes: FloatArray
    chances: FloatArray


def findings(
    reference: Operator, records: Comparison, varied: Comparison, cost: GroundCost
) -> tuple[Finding, ...]:
    """How the last of `records` differs from the others, given how the `varied` ones differ."""
    spectrum, is_found = reference.spectrum(), records.is_found
    is_usual = is_listed(spectrum) & (is_found[:, :-1].mean(axis=1) > 0.5)
    modes = np.flatnonzero(is_usual & is_found[:, -1])
    tests = list(_of_cost(spectrum, records, varied, modes, cost))
    if isinstance(cost, ShapeAngle):
        tests += _of_eigenvalues(spectrum, records, varied, modes)
    scale = (1 - _PRESENCE_BUDGET) / (sum(_BUDGETS[test.kind] for test in tests) or 1)
    found = [
        Finding(
            test.kind,
            None if mode < 0 else spectrum.atoms[mode],
            float(change),
            _among(chance, len(test.modes) / (scale * _BUDGETS[test.kind])),
        )
        for test in tests
        for mode, change, chance in zip(test.modes.tolist(), *test[2:], strict=True)
    ]
    found += _of_presence(spectrum, records, varied, is_usual)
    return tuple(sorted(found, key=lambda finding: finding.p_value))


def _among(chance: float, count: float) -> float:
    """Šidák: the chance that any of `count` tests is so extreme."""
    return 1.0 if chance >= 1 else -math.expm1(count * math.log1p(-chance))


def _of_eigenvalues(
    spectrum: SpectralMeasure, records: Comparison, varied: Comparison, modes: IntArray
) -> Iterator[_Tests]:
    def tested(rows: IntArray, direction: complex) -> list[tuple[FloatArray, FloatArray]]:
        # In units of each eigenvalue, in which the modes of one system vary alike.
        units = sizes[rows, None]
        parts = (comparison.part(direction) for comparison in (records, varied))
        return [(values[rows] / units, errors[rows] / units**2) for values, errors in parts]

    sizes = np.abs(spectrum.eigenvalues) + np.abs(spectrum.table.columns["standard_error"])
    sizes[sizes == 0] = 1
    if len(modes):
        changes, odds = _on_a_line(*tested(modes, 1))
        yield _Tests("decay rate", modes, -changes * sizes[modes], odds)
    # The imaginary part of a real multiplier has no error, and only tells the sampling rate.
    turning = modes[spectrum.table.columns["standard_error"].imag[modes] > 0]
    if len(turning):
        changes, odds = _on_a_line(*(parts := tested(turning, 1j)))
        yield _Tests("frequency", turning, changes * sizes[turning] / math.tau, odds)
        always = np.isfinite(np.hstack([variances for _, variances in parts])).all(axis=1)
        if np.count_nonzero(always) > 1:
            signs = np.sign(spectrum.frequencies[turning])
            # A mode that wanders, such as the tone of a fan, gets little weight. None gets far more
            # than the typical one, since a few records can agree by chance.
            spreads = parts[0][1][always].mean(axis=1) + parts[1][0][always].var(axis=1)
            weights = 1 / (spreads + _EVENNESS * np.median(spreads))
            weights *= signs[always] / weights.sum()
            means = [(weights @ x[always], weights**2 @ v[always]) for x, v in parts]
            changes, odds = _on_a_line(*((x[None], v[None]) for x, v in means))
            yield _Tests("all frequencies", np.array([-1]), changes, odds)


def _on_a_line(
    records: tuple[FloatArray, FloatArray], varied: tuple[FloatArray, FloatArray]
) -> tuple[FloatArray, FloatArray]:
    """The last record's gaps from the mean of the others, and their chances."""
    values, variances = records
    means = np.average(values[:, :-1], axis=1, weights=np.isfinite(variances[:, :-1]))
    return values[:, -1] - means, chances(on_a_line(*records), on_a_line(*varied))


def _of_cost(
    spectrum: SpectralMeasure,
    records: Comparison,
    varied: Comparison,
    modes: IntArray,
    cost: GroundCost,
) -> Iterator[_Tests]:
    is_shape = isinstance(cost, ShapeAngle)
    if is_shape and records.systems[0].spectrum().table.columns["sensor_shape"].shape[1] == 1:
        return
    is_known = np.isfinite(records.cost_variances()[modes])
    if len(modes := modes[is_known[:, -1] & is_known[:, :-1].any(axis=1)]):
        # A shape errs in size and, if it turns, in phase. A cost may have one error that dominates.
        has_phase = is_shape and bool(spectrum.table.columns["standard_error"].imag[modes].all())
        estimates, others = (c.costs(cost, modes, 1 + has_phase) for c in (records, varied))
        changes = distance_from_mean(estimates)
        yield _Tests("shape" if is_shape else "cost", modes, changes, chances(estimates, others))


def _of_presence(
    spectrum: SpectralMeasure, records: Comparison, varied: Comparison, is_usual: BoolArray
) -> Iterator[Finding]:
    from scipy.special import stdtr

    strays = [max(p.vanished.max(), p.appeared.max()) for p in varied.pairings]
    usual = max(_STRAY, math.sqrt(np.mean(np.square(strays))))
    last, new = records.pairings[-1], records.systems[-1].spectrum()
    sides: list[tuple[Kind, SpectralMeasure, FloatArray]] = [
        ("vanished", spectrum, last.vanished * is_usual),
        ("appeared", new, last.appeared * is_listed(new)),
    ]
    for kind, measure, shares in sides:
        for atom in np.flatnonzero(shares).tolist():
            chance = 2 * float(stdtr(_STRAY_FREEDOM, -shares[atom] / usual))
            p_value = _among(chance, 1 / _PRESENCE_BUDGET)
            yield Finding(kind, measure.atoms[atom], float(shares[atom]), p_value)
