"""What import-linter cannot see: attributes, and names that a package does not export."""

import ast
from collections import defaultdict
from pathlib import Path

import koopspace as ks

ROOT = Path(ks.__file__).parent
# Python's own, and the state of other libraries' models that has no public name.
FOREIGN = {"_getframe", "_replace", "_asdict", "_fields"}
FOREIGN_IN_ADAPTERS = {"_d", "_lag", "_pre_post_processing", "_pre_processing_output"}


def nodes_by_package():
    nodes = defaultdict(list)
    for path in sorted(ROOT.rglob("*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        nodes[path.relative_to(ROOT).parts[0]] += ast.walk(tree)
    return nodes


def defined_names(nodes):
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            yield getattr(node, "id", None) or getattr(node, "attr", None)


def foreign_private_attributes(nodes):
    read = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    private = {name for name in read if name.startswith("_") and not name.startswith("__")}
    return private - set(defined_names(nodes)) - FOREIGN


def test_no_package_reads_a_private_attribute_that_it_does_not_define():
    found = {name: foreign_private_attributes(nodes) for name, nodes in nodes_by_package().items()}
    assert {name: names for name, names in found.items() if names} == {
        "interop": FOREIGN_IN_ADAPTERS
    }


def test_no_private_name_is_imported_from_another_package():
    imported = [
        f"{package}: {node.module}.{alias.name}"
        for package, nodes in nodes_by_package().items()
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("koopspace.")
        for alias in node.names
        if alias.name.startswith("_") and node.module.split(".")[1] != package
    ]
    assert imported == []
