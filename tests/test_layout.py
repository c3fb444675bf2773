"""Imports run down the rows of docs/design.md."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from helpers import ROOT

ROWS = [
    "cli web",
    "jobs evaluation training export",
    "decomposition",
    "editing render augment",
    "methods datasets materials",
    "engines zoo",
    "formats images",
    "system",
]
ROW_INDICES = {subpackage: index for index, row in enumerate(ROWS) for subpackage in row.split()}
PACKAGE = ROOT / "caffe_intrinsic"


def iter_imported_subpackages(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for name in node.names:
                top, second, *_ = f"{module}.{name.name}".split(".")
                if top == PACKAGE.name and second in ROW_INDICES:
                    yield second


def test_every_directory_has_a_row():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= set(ROW_INDICES)


def test_imports_run_one_way():
    dependencies = {subpackage: set() for subpackage in ROW_INDICES}
    for subpackage in ROW_INDICES:
        for path in (PACKAGE / subpackage).rglob("*.py"):
            for other in set(iter_imported_subpackages(path)) - {subpackage}:
                assert ROW_INDICES[other] >= ROW_INDICES[subpackage], (
                    f"{path} imports from {other}, which is above it"
                )
                dependencies[subpackage].add(other)
    assert "engines" in dependencies["methods"]
    TopologicalSorter(dependencies).prepare()  # raises at a cycle within a row


def test_the_modules_at_the_top_import_no_subpackage():
    for path in set(PACKAGE.glob("[!_]*.py")) - {PACKAGE / "torch.py"}:  # an entry point
        assert not set(iter_imported_subpackages(path)), path
