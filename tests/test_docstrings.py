"""Every example in a docstring runs, with `np` and `ks` imported, and shows its real output."""

import doctest
import enum
import importlib
import importlib.util
import inspect
from pathlib import Path

import numpy as np
import pytest

import koopspace as ks
from tests.test_docs import framework_marks

PACKAGE = Path(ks.__file__).parent
PUBLIC = [
    f"koopspace{name}"
    for name in (
        "",
        ".datasets",
        ".interop",
        ".interop.jax",
        ".interop.pot",
        ".interop.torch",
        ".learn",
        ".monitor",
        ".plot",
        ".storage",
        ".testing",
    )
]
# Results and protocols, whose examples are on the functions that return or take them.
NOT_CALLED = {
    "AtomArray",
    "Barycenter",
    "ChangePoints",
    "Compression",
    "DistanceGradient",
    "Eigenpairs",
    "Estimator",
    "Finding",
    "FittedModel",
    "Move",
    "NeighborIndex",
    "Neighbors",
    "NoiseFloor",
    "Progress",
    "Report",
    "Space",
    "Tracks",
    "Transport",
    "TwoSampleResult",
    "Unmatched",
    "Verdict",
}


def modules_with_examples():
    for path in sorted(PACKAGE.rglob("*.py")):
        lines = path.read_text(encoding="utf-8").splitlines()
        if code := "".join(line for line in lines if ">>> " in line):
            parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
            name = ".".join(parts).removesuffix(".__init__")
            yield pytest.param(name, marks=framework_marks(name + code))


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(
        importlib.import_module(name),
        globs={"np": np, "ks": ks, "__name__": "__main__"},
        optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE,
    )
    assert attempted
    assert not failed


def entry_points():
    """What a user calls: functions, classes that are not mere results, and `from_` methods."""
    for package in PUBLIC:
        if not all(importlib.util.find_spec(mark.name) for mark in framework_marks(package)):
            continue
        module = importlib.import_module(package)
        for value in (getattr(module, name) for name in module.__all__):
            if inspect.isfunction(value):
                yield value
            elif inspect.isclass(value) and not issubclass(value, (BaseException, enum.Enum)):
                if value.__name__ not in NOT_CALLED and not value.__name__.endswith("Spec"):
                    yield value
                members = inspect.getmembers(value, inspect.isroutine)
                for name, method in members:
                    if name.startswith("from_") and method.__module__.startswith("koopspace"):
                        yield method


def missing_sections(entry):
    text, signature = entry.__doc__, inspect.signature(entry)
    needed = ["Examples"]
    if signature.parameters and "Attributes\n" not in text:
        needed.append("Parameters")
    if not inspect.isclass(entry) and signature.return_annotation is not None:
        needed.append("Returns")
    return [section for section in needed if f"{section}\n" not in text]


def test_every_entry_point_has_parameters_returns_and_an_example():
    missing = {entry.__qualname__: missing_sections(entry) for entry in entry_points()}
    assert len(missing) > 100
    assert {name: sections for name, sections in missing.items() if sections} == {}
