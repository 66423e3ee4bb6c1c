"""Following each mode from window to window."""

import math
from typing import NamedTuple

import numpy as np

from koopspace.metrics import TransportMetric
from koopspace.monitor._matching import counterparts, is_listed
from koopspace.operators import Operator
from koopspace.spectra import SpectralMeasure
from koopspace.typing import IntArray


class _Seen(NamedTuple):
    """Modes that were missed in `age` windows since `spectrum`. Other atoms are labelled −1."""

    spectrum: SpectralMeasure
    labels: IntArray
    age: int = 0


class Links(NamedTuple):
    """The modes that are alive, the latest first, and how many have been `born`.

    A mode keeps its label while it is missed in up to `patience` windows of so many `seconds`.
    """

    patience: int
    seconds: float
    alive: tuple[_Seen, ...] = ()
    born: int = 0

    def extended(
        self, operator: Operator | None, metric: TransportMetric
    ) -> tuple["Links", IntArray]:
        """The links after one more window, and its labels."""
        if operator is None:
            aged = [seen._replace(age=seen.age + 1) for seen in self.alive]
            return self._with(aged, self.born), np.empty(0, np.intp)
        spectrum = operator.spectrum()
        labels, is_open = np.full(len(spectrum), -1), is_listed(spectrum)
        is_clear, alive = np.ones(len(spectrum), bool), []
        for seen in self.alive:
            ahead, is_known = np.full(len(seen.labels), -1), seen.labels >= 0
            if is_open.any():
                plan = metric.transport(seen.spectrum.select(is_known), spectrum.select(is_open))
                ahead[is_known] = np.append(np.flatnonzero(is_open), -1)[counterparts(plan)]
            is_linked = ahead >= 0
            labels[ahead[is_linked]], is_open[ahead[is_linked]] = seen.labels[is_linked], False
            # Modes that cross are one for a while. Both are remembered as they were before, since
            # the shape of their blend does not tell which is which.
            missed = seen.spectrum.eigenvalues[is_known & ~is_linked]
            gaps = np.abs(spectrum.eigenvalues[ahead, None].imag - missed.imag)
            widths = np.minimum.outer(spectrum.decay_rates[ahead], -missed.real)
            is_blend = is_linked & (gaps < math.tau / self.seconds + widths).any(axis=1)
            is_clear[ahead[is_blend]] = False
            left = np.where(is_linked & ~is_blend, -1, seen.labels)
            alive.append(_Seen(seen.spectrum, left, seen.age + (not is_blend.any())))
        (births,) = np.nonzero(is_open)
        order = np.argsort(spectrum.frequencies[births])
        labels[births[order]] = self.born + np.arange(len(births))
        latest = _Seen(spectrum, np.where(is_clear, labels, -1))
        return self._with([latest, *alive], self.born + len(births)), labels

    def _with(self, alive: list[_Seen], born: int) -> "Links":
        kept = (seen for seen in alive if seen.labels.max() >= 0 and seen.age <= self.patience)
        return self._replace(alive=tuple(kept), born=born)
