"""The search that every check shares: try each law on drawn examples, and report the outcome."""

import contextlib
import math
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from random import Random
from typing import Generic, TypeVar, final

from attrs import define, field
from hypothesis import Phase, Verbosity, find, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from koopspace import _checks as check
from koopspace.errors import InvalidValueError
from koopspace.testing._report import (
    LawViolationError,
    NotApplicableError,
    RefusalError,
    Report,
    evidence_of,
    only_if,
)
from koopspace.typing import Seed

Example = TypeVar("Example", bound=Hashable)

# Hypothesis would shrink for up to five minutes. Examples are small long before this many tries.
_SHRINK_ATTEMPTS = 300
# A law with a limit is slow even where it turns out not to apply.
_TRIES_PER_EXAMPLE = 5


def call(function: str, *arguments: str, **options: object) -> str:
    """The source of a call. Options that are None are left out, and strings stand as written."""
    given = (f"{name}={value}" for name, value in options.items() if value is not None)
    return f"{function}({', '.join([*arguments, *given])})"


def _origin(error: Exception) -> object:
    """The same for two crashes of one kind on one line, whichever law met them."""
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    return type(error), frame.f_code, line


class _StopShrinking(BaseException):
    """Ends the shrinking. Hypothesis would take an `Exception` for another failure."""


@final
@define(kw_only=True)
class Search(Generic[Example]):
    """One run of a check.

    Attributes
    ----------
    subject
        What is checked.
    laws
        The names of the laws, the most basic first.
    trial
        Builds, for one example, the object that has a method for each law. The laws share its
        cached work, and one may return a note for the report.
    source
        Gives the lines that repeat one law on one example.
    limits
        The most examples for each law that is slow, or that does not depend on the example. Their
        failures are not shrunk.
    corners
        Examples to try before any is drawn. They count among the `examples`.
    """

    subject: str
    laws: Sequence[str]
    trial: Callable[[Example], object]
    source: Callable[[str, Example], list[str]]
    limits: Mapping[str, int] = field(factory=dict)
    corners: Sequence[Example] = ()
    _passed: Counter[str] = field(init=False, factory=Counter)
    _tried: Counter[str] = field(init=False, factory=Counter)
    _seen: set[tuple[str, Example]] = field(init=False, factory=set)
    _held: set[tuple[str, Example]] = field(init=False, factory=set)
    _notes: dict[str, str] = field(init=False, factory=dict)
    _reasons: dict[str, str] = field(init=False, factory=dict)
    _refused: defaultdict[str, set[Example]] = field(init=False, factory=lambda: defaultdict(set))
    _errors: dict[tuple[str, Example], Exception] = field(init=False, factory=dict)
    _crashes: set[object] = field(init=False, factory=set)
    _failure: tuple[str, Example] | None = field(init=False, default=None)
    _attempts: int = field(init=False, default=0)

    def run(
        self,
        cases: st.SearchStrategy[Example] | Example,
        *,
        law: str | None,
        skip: Iterable[str],
        report_all: bool,
        examples: int | None,
        rng: Seed,
    ) -> Report:
        """Try the chosen laws on a strategy's examples, or on one example."""
        left_out = check.items(skip, "skip")
        for name in *left_out, *([] if law is None else [law]):
            if name not in self.laws:
                raise InvalidValueError(
                    f"there is no law {check.describe(name)}: choose from {', '.join(self.laws)}"
                )
        chosen = self.laws if law is None else (law,)
        self._reasons.update(dict.fromkeys(left_out, "listed in skip"))
        report_all = check.flag(report_all, "report_all")
        count = check.optional(check.count)(examples, "examples") or settings().max_examples
        seed = int(check.generator(rng, "rng").integers(2**63))
        failures: dict[str, Example] = {}
        # A search ends at one failure. The next leaves that law out, and repeats nothing that held.
        while laws := [name for name in chosen if name not in (*left_out, *failures)]:
            self.laws = laws
            if (failure := self._search(cases, count, seed)) is not None:
                failures[failure[0]] = failure[1]
                if not isinstance(error := self._errors[failure], LawViolationError):
                    self._crashes.add(_origin(error))
            if failure is None or not report_all:
                break
        return self._outcome(chosen, failures)

    def _search(
        self, cases: st.SearchStrategy[Example] | Example, count: int, seed: int
    ) -> tuple[str, Example] | None:
        self._passed, self._tried, self._failure, self._attempts = Counter(), Counter(), None, 0
        if not isinstance(cases, st.SearchStrategy):
            self._fails(cases)
        elif not any(map(self._fails, self.corners[:count])) and count > len(self.corners):
            budget = settings(
                max_examples=count - len(self.corners),
                phases=[Phase.generate, Phase.shrink],
                database=None,
                deadline=None,
                verbosity=Verbosity.quiet,
            )
            with contextlib.suppress(NoSuchExample, _StopShrinking):
                find(cases, self._fails, settings=budget, random=Random(seed))
        return self._failure

    def _fails(self, example: Example) -> bool:
        if self._failure is not None:
            self._attempts += 1
            if self._attempts > _SHRINK_ATTEMPTS or self._failure[0] in self.limits:
                raise _StopShrinking
        trial = self.trial(example)
        for law in self.laws if self._failure is None else self._failure[:1]:
            limit = self.limits.get(law, math.inf)
            if self._passed[law] >= limit or self._tried[law] >= _TRIES_PER_EXAMPLE * limit:
                continue
            self._tried[law] += 1
            # Outcomes are kept, or a fault that comes and goes would look like a flaky test.
            if (law, example) not in self._seen:
                self._seen.add((law, example))
                self._try(law, trial, example)
            if (law, example) in self._errors:
                self._failure = law, example
                return True
            self._passed[law] += (law, example) in self._held
        return False

    def _try(self, law: str, trial: object, example: Example) -> None:
        try:
            note = getattr(trial, law)()
        except RefusalError as refusal:
            self._refused[str(refusal)].add(example)
            self._reasons.setdefault(law, f"refused by {refusal}")
        except NotApplicableError as reason:
            self._reasons.setdefault(law, str(reason))
        except Exception as error:
            if _origin(error) in self._crashes:
                self._reasons.setdefault(law, "it crashes as for another law")
            else:
                self._errors[law, example] = error
        else:
            self._held.add((law, example))
            if note is not None:
                self._notes[law] = note

    def _outcome(self, chosen: Sequence[str], failures: Mapping[str, Example]) -> Report:
        others = [law for law in chosen if law not in failures]
        report = Report(
            self.subject,
            passed=tuple((law, self._passed[law]) for law in others if self._passed[law]),
            skipped=tuple(
                (law, self._reasons.get(law, "another law failed first"))
                for law in others
                if not self._passed[law]
            ),
            failed=tuple(
                (law, self._message(law, failures[law])) for law in chosen if law in failures
            ),
            notes=tuple((law, self._notes[law]) for law in others if law in self._notes),
            refused=tuple((message, len(examples)) for message, examples in self._refused.items()),
        )
        if failures:
            violation = LawViolationError("\n\n".join(report.failed.values()))
            violation.report = report
            errors = (self._errors[failure] for failure in failures.items())
            raise violation from next((e for e in errors if type(e) is not LawViolationError), None)
        reasons = (f"{law} was not tried: {reason}" for law, reason in report.skipped.items())
        only_if(report.passed, "; ".join(reasons))
        return report

    def _message(self, law: str, example: Example) -> str:
        evidence = evidence_of(self._errors[law, example])
        source = "\n".join(f"    {line}" for line in self.source(law, example))
        return f"{law} fails for {self.subject}\n{evidence}\n\nTo repeat it:\n\n{source}"
