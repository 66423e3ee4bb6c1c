"""The outcomes of a check, and the calls by which a law arrives at one."""

import dis
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import zip_longest
from textwrap import wrap
from types import MappingProxyType
from typing import final
from unittest import SkipTest

from attrs import frozen

from koopspace._tables import PrintsAsTable, Table
from koopspace.errors import KoopspaceError


@final
@frozen(repr=False)
class Report(PrintsAsTable):
    """What a check did. Every chosen law is in `passed`, `skipped` or `failed`.

    Attributes
    ----------
    subject
        What was checked.
    """

    subject: str
    _passed: tuple[tuple[str, int], ...]
    _skipped: tuple[tuple[str, str], ...]
    _failed: tuple[tuple[str, str], ...]
    _notes: tuple[tuple[str, str], ...]
    _refused: tuple[tuple[str, int], ...]

    def __repr__(self) -> str:
        return f"<Report on {self._title()}>"

    @property
    def passed(self) -> Mapping[str, int]:
        """The laws that held, each with the number of examples that it applied to."""
        return MappingProxyType(dict(self._passed))

    @property
    def skipped(self) -> Mapping[str, str]:
        """The laws that were never tried, each with the reason."""
        return MappingProxyType(dict(self._skipped))

    @property
    def failed(self) -> Mapping[str, str]:
        """The laws that broke, each with its message. Only an error's `report` has any."""
        return MappingProxyType(dict(self._failed))

    @property
    def notes(self) -> Mapping[str, str]:
        """How some laws held, such as under which noise an estimator converges."""
        return MappingProxyType(dict(self._notes))

    @property
    def refused(self) -> Mapping[str, int]:
        """The errors by which the subject declined examples, each with their number."""
        return MappingProxyType(dict(self._refused))

    def _title(self) -> str:
        counts = f"{len(self._passed)} passed, {len(self._skipped)} skipped"
        counts += f", {len(self._failed)} failed" * bool(self._failed)
        counts += f", {sum(self.refused.values())} examples refused" * bool(self._refused)
        return f"{self.subject}: {counts}"

    def _table(self) -> Table:
        rows = [(law, "FAILED") for law in self.failed]
        rows += [(law, f"held on {n} {self.notes.get(law, '')}") for law, n in self._passed]
        rows += [(law, f"skipped: {reason}") for law, reason in self._skipped]
        rows += [(f"(refused {count})", message) for message, count in self._refused]
        lines = [
            row for law, text in rows for row in zip_longest([law], wrap(text, 60), fillvalue="")
        ]
        return Table(self._title(), ("law", "examples"), lines, max_rows=None)


class LawViolationError(KoopspaceError, AssertionError):
    """A check found an example that breaks a law. The message starts with the name of the law.

    Attributes
    ----------
    report
        The outcome of every chosen law, up to the end of the search.
    """

    __module__ = "koopspace.testing"

    report: Report


class NotApplicableError(KoopspaceError, SkipTest):
    """None of the chosen laws could be tried. pytest and unittest show this as a skipped test."""

    __module__ = "koopspace.testing"


class RefusalError(NotApplicableError):
    """The subject of a check declined an example."""


def require(holds: object, evidence: str) -> None:
    """Fail the current law with `evidence`, unless `holds`."""
    if not holds:
        raise LawViolationError(evidence)


def only_if(applies: object, reason: str) -> None:
    """Leave the current law untried on this example for `reason`, unless `applies`."""
    if not applies:
        raise NotApplicableError(reason)


def evidence_of(error: Exception) -> str:
    """What a violation or a crash showed."""
    is_crash = not isinstance(error, LawViolationError)
    return f"{type(error).__name__} was raised: " * is_crash + str(error)


@contextmanager
def refusals(
    *, faults: tuple[type[Exception], ...] = (), inside: tuple[str, ...] = ()
) -> Iterator[None]:
    """Leave the current law untried if the subject declines the example.

    It declines by a `raise` statement. An error from an operation that went wrong is a crash, and
    so is one among `faults`, or from within NumPy, SciPy or the packages `inside`.
    """
    try:
        yield
    except (ValueError, TypeError, NotImplementedError) as error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        modules = [f"{frame.f_globals.get('__name__')}." for frame in frames]
        last = error.__traceback__
        while last is not None and last.tb_next is not None:
            last = last.tb_next
        assert last is not None
        if (
            isinstance(error, faults)
            or dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] != "RAISE_VARARGS"
            or modules[-1].startswith(("numpy.", "scipy."))
            or any(module.startswith(f"{name}.") for module in modules for name in inside)
        ):
            raise
        raise RefusalError(f"{type(error).__name__}: {error}") from error
