"""Which mode of one fit is which mode of another."""

from typing import Final, final

import numpy as np
from attrs import field, frozen

from koopspace import _checks as check
from koopspace._frozen import by_value
from koopspace.costs import GroundCost, Reads
from koopspace.estimators import Regressor, steps_of
from koopspace.features import Standardize
from koopspace.metrics import Transport, TransportMetric, Wasserstein, check_transport_metric
from koopspace.spectra import AtomPairs, SpectralMeasure
from koopspace.typing import BoolArray, FloatArray, IntArray

# An orthogonal shape costs as much as a shift of 22%, and a mode that shifts by half is another.
_SHAPE_WEIGHT, _UNMATCHED = 0.1, 0.2
# Eigenvalues near zero are compared on the scale of so many standard errors.
_ERRORS = 10

check_estimator: Final = check.instance(Regressor, "ReducedRank(4, features=Delay(1.0))")
check_metric: Final = check.optional(check_transport_metric)


@final
@frozen
class ShapeAngle(GroundCost):
    """The angle between two sensor shapes, with each channel divided by its entry in `scales`."""

    scales: FloatArray = field(eq=by_value, repr=False)

    @property
    def reads(self) -> Reads:
        """Further columns."""
        return Reads.COLUMNS

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The angle."""
        a, b = (side.sensor_shape / self.scales for side in (pairs.source, pairs.target))
        sizes = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
        cosines = np.abs(np.vecdot(a, b)) / np.where(sizes > 0, sizes, np.inf)
        return np.asarray(np.arccos(np.minimum(cosines, 1)))


@final
@frozen
class ModeGap(GroundCost):
    """|λ − λ'| / (|λ| + |λ'|), plus a tenth of 1 − MAC. It has no unit, and needs no one space."""

    angle: ShapeAngle = field(repr=False)

    @property
    def reads(self) -> Reads:
        """Eigenvalues and further columns."""
        return Reads.EIGENVALUES | Reads.COLUMNS

    def evaluate(self, pairs: AtomPairs) -> FloatArray:
        """The cost."""
        a, b = pairs.source, pairs.target
        sizes = sum(np.abs(x.eigenvalue) + _ERRORS * np.abs(x.standard_error) for x in (a, b))
        gaps = np.abs(a.eigenvalue - b.eigenvalue) / np.maximum(sizes, 1e-300)
        return np.asarray(gaps + _SHAPE_WEIGHT * np.sin(self.angle.evaluate(pairs)) ** 2)


def scales_of(estimator: Regressor) -> FloatArray:
    """The size of each channel, if the estimator starts by scaling them, and otherwise a lone 1."""
    steps = steps_of(estimator.features)
    return steps[0].scale if steps and isinstance(steps[0], Standardize) else np.ones(1)


def matching_metric(metric: TransportMetric | None, estimator: Regressor) -> TransportMetric:
    """The user's metric, or else the one that suits fits of a single system by `estimator`."""
    return metric or Wasserstein(ModeGap(ShapeAngle(scales_of(estimator))), unmatched=_UNMATCHED)


def is_listed(spectrum: SpectralMeasure) -> BoolArray:
    """One atom of each conjugate pair, and all others."""
    values, conjugates = spectrum.eigenvalues, spectrum.table.conjugates
    return np.asarray((conjugates < 0) | (values.imag >= values.imag[conjugates]))


def counterparts(transport: Transport) -> IntArray:
    """For each source atom, the target atom with which it trades most of its mass, or −1."""
    plan = transport.plan
    ahead, back = plan.argmax(axis=1), plan.argmax(axis=0)
    return np.where((back[ahead] == np.arange(len(plan))) & plan.any(axis=1), ahead, -1)
