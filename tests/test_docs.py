"""Every Python block of the README and the manual runs, and every shown output is the real one."""

import doctest
import re
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest

from koopspace.storage import _families

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def framework_marks(code):
    """The marks that send code to the session which has its framework."""
    return [getattr(pytest.mark, name) for name in ("torch", "jax") if name in code]


def pages():
    """The blocks of each page. Sections that need a framework run apart, in its own session."""
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        runs = defaultdict(list)
        for section in path.read_text(encoding="utf-8").split("\n## "):
            if blocks := BLOCK.findall(section):
                runs[tuple(mark.name for mark in framework_marks(str(blocks)))] += blocks
        for frameworks, blocks in runs.items():
            name = "-".join([str(path.relative_to(ROOT)), *frameworks])
            yield pytest.param(path, blocks, id=name, marks=framework_marks(frameworks))


@pytest.fixture(autouse=True)
def _forget_registered_classes():
    """A page may register a class for storage, which no later test should find."""
    with ExitStack() as stack:
        for family in vars(_families).values():
            if isinstance(family, _families.Family):
                stack.enter_context(mock.patch.dict(family.classes))
        yield


@pytest.mark.parametrize(("page", "blocks"), list(pages()))
def test_page_runs(page, blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for kind, block in blocks:
        if kind == "python":
            exec(compile(block, str(page), "exec"), names)
        else:
            session = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
            assert runner.run(session, clear_globs=False).failed == 0
            names = session.globs
