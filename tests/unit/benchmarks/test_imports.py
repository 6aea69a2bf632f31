"""No test runs most benchmarks and scripts, so at least what they import must exist."""

import ast
import pkgutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
FILES = sorted(file for name in ("benchmarks", "scripts") for file in (ROOT / name).rglob("*.py"))


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(ROOT)))
def test_what_it_imports_from_isotune_exists(file):
    imported = [
        f"{node.module}.{each.name}"
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("isotune")
        for each in node.names
    ]
    assert [name for name in imported if not exists(name)] == []
