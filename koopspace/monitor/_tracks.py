"""Modes over time, as a table."""

from typing import TYPE_CHECKING, final

import numpy as np
from attrs import frozen

from koopspace import _checks as check
from koopspace._frozen import HoldsArrays
from koopspace._tables import PrintsAsTable, Table
from koopspace.estimators import HEADINGS, modal_columns
from koopspace.operators import Operator
from koopspace.typing import FloatArray, IntArray

if TYPE_CHECKING:
    import pandas as pd


@final
@frozen(eq=False, repr=False)
class Tracks(HoldsArrays, PrintsAsTable):
    """The result of `track`. Printing it gives the life of each mode, and `a + b` joins two.

    Attributes
    ----------
    times
        The middle of each window, in seconds from the start of the recording.
    operators
        The fit of each window, or None where no mode stands out from noise.
    labels
        For each window, the number of the mode that each atom of its spectrum continues. Modes are
        numbered as they are born. An oscillation's conjugate, of negative frequency, has −1.
    """

    times: FloatArray
    operators: tuple[Operator | None, ...]
    labels: tuple[IntArray, ...]

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        count = len(self.lives)
        return f"<Tracks of {check.counted(count, 'mode')} over {len(self)} windows>"

    def __add__(self, later: "Tracks") -> "Tracks":
        """These windows followed by `later` ones, from the same `Tracker`."""
        if not isinstance(later, Tracks):
            return NotImplemented
        times = np.append(self.times, later.times)
        return Tracks(times, self.operators + later.operators, self.labels + later.labels)

    @property
    def lives(self) -> dict[int, tuple[float, float]]:
        """For each mode, the times of the first and the last window that show it."""
        lives: dict[int, tuple[float, float]] = {}
        for time, labels in zip(self.times.tolist(), self.labels, strict=True):
            for label in np.sort(labels[labels >= 0]).tolist():
                lives[label] = lives.get(label, (time,))[0], time
        return lives

    def columns(self) -> dict[str, FloatArray]:
        """The table, with a row for each mode in each window.

        The columns are `time`, `mode`, then `frequency` in Hz, `damping_ratio` and `decay_rate` in
        1/s, each followed by its `_error`, and `amplitude`.
        """
        parts = [np.empty((5, 0), complex)]
        for time, operator, labels in zip(self.times, self.operators, self.labels, strict=True):
            if operator is not None:
                spectrum = operator.spectrum()
                known = spectrum.table.columns
                values = spectrum.eigenvalues, known["standard_error"], known["amplitude"]
                listed = np.argsort(labels)[np.count_nonzero(labels < 0) :]
                parts.append(np.array([np.full(len(labels), time), labels, *values])[:, listed])
        times, modes, eigenvalues, errors, amplitudes = np.hstack(parts)
        modal = modal_columns(eigenvalues, errors, amplitudes.real, np.empty(0))[:-1]
        return {"time": times.real, "mode": modes.real, **dict(zip(HEADINGS, modal, strict=False))}

    def to_frame(self) -> "pd.DataFrame":
        """`columns` as a pandas `DataFrame`."""
        import pandas as pd

        return pd.DataFrame(self.columns()).astype({"mode": int})

    def _table(self) -> Table:
        columns, rows = self.columns(), []
        for label, life in self.lives.items():
            hertz, damping = (
                columns[name][columns["mode"] == label] for name in ("frequency", "damping_ratio")
            )
            rows.append((label, *life, hertz[0], hertz[-1], np.median(damping)))
        header = "mode", "from (s)", "to (s)", "first (Hz)", "last (Hz)", "median damping ratio"
        return Table(repr(self)[1:-1], header, rows, max_rows=40)
