"""What the test of a record against a baseline finds."""

from typing import Literal, TypeAlias, final

from attrs import frozen

from koopspace import _checks as check
from koopspace._tables import PrintsAsTable, Table
from koopspace.metrics import Transport
from koopspace.spectra import SpectralAtom

Kind: TypeAlias = Literal[
    "frequency", "decay rate", "shape", "cost", "all frequencies", "vanished", "appeared"
]

_PRINTED = 5
_FORMATS: dict[Kind, str] = {
    "frequency": "{:+.3g} Hz",
    "decay rate": "{:+.3g} /s",
    "shape": "{:.3g} rad",
    "cost": "{:.3g}",
    "all frequencies": "{:+.2%}",
    "vanished": "{:.0%} of the variance",
    "appeared": "{:.0%} of the variance",
}


@final
@frozen(eq=False)
class Finding:
    """One way in which a record differs from the healthy ones.

    Attributes
    ----------
    kind
        "frequency", "decay rate" or "shape"; "cost" in their place under a given metric;
        "all frequencies", for their common shift; "vanished" or "appeared".
    mode
        The healthy mode, or the one that appeared. It is None for "all frequencies".
    change
        From the mean of the healthy records: in Hz, in 1/s, in radians or in the metric's cost. A
        common shift is a fraction of the frequencies, and a mode that vanished or appeared has its
        share of the variance.
    p_value
        The chance that a healthy record has any finding as strong as this.
    """

    kind: Kind
    mode: SpectralAtom | None
    change: float
    p_value: float


@final
@frozen(eq=False, repr=False)
class Verdict(PrintsAsTable):
    """The result of `Baseline.test`. Printing it lists the strongest findings.

    Attributes
    ----------
    findings
        Everything that was compared, the most significant first.
    transport
        From the most typical healthy record to this one.
    """

    findings: tuple[Finding, ...]
    transport: Transport

    def __repr__(self) -> str:
        return f"<Verdict with p = {self.p_value:.2g}>"

    @property
    def p_value(self) -> float:
        """The chance that a healthy record differs this much."""
        return self.findings[0].p_value if self.findings else 1.0

    def responsible(self, *, level: float = 0.05) -> tuple[Finding, ...]:
        """The findings that are significant at this `level`, each with its mode."""
        level = check.fraction(level, "level")
        return tuple(finding for finding in self.findings if finding.p_value <= level)

    def _table(self) -> Table:
        rows = [
            (
                "" if finding.mode is None else finding.mode.frequency,
                finding.kind,
                _FORMATS[finding.kind].format(finding.change),
                f"{finding.p_value:.2g}",
            )
            for finding in self.findings
        ]
        shown = max(len(self.responsible()), _PRINTED)
        return Table(repr(self)[1:-1], ("mode (Hz)", "what", "change", "p"), rows, max_rows=shown)
