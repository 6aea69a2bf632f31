"""Finds the names in `expect`, `fill` and `check` that will have no value. It runs none of them."""

import ast
import builtins
import difflib
import symtable
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

import numpy as np

from isotune_runner.workloads.kernel.configuration import Configuration, mistake
from isotune_runner.workloads.kernel.contents import fill_code


def check(configuration: Configuration, files: Collection[str]) -> None:
    spec = configuration.spec
    modules = [path.stem for path in map(PurePosixPath, files) if path.suffix == ".py"]
    given = ["np", "rng", *configuration.numbers(), *modules]
    arrays = [each for each in spec.arguments if each.shape]
    shared = [each.name for each in arrays if each.role != "scratch"]
    for each in arrays:
        earlier = shared[: shared.index(each.name)] if each.name in shared else []
        _check(configuration.field(each, "fill"), fill_code(each), [*given, *earlier])
        _check(configuration.field(each, "expect"), each.expect, [*given, *shared])
    _check("check", spec.check, [*given, *(each.name for each in arrays)])


def _check(field: str, code: str | None, known: list[str]) -> None:
    if code is None:
        return
    nodes = [*ast.walk(ast.parse(code.strip()))]
    if any(isinstance(node, ast.alias) and node.name == "*" for node in nodes):
        return
    try:
        symbols = [*_globals(symtable.symtable(code.strip(), field, "exec"))]
    except SyntaxError as error:
        raise mistake(field, f"is not Python: {error.msg}") from None
    own = {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}
    used = {each.get_name() for each in symbols if each.is_referenced()}
    for name in sorted(used - own - {*known, *dir(builtins)}):
        raise mistake(field, f"{name} has no value here; {_advice(name, known)}")
    for node in nodes:
        match node:
            case ast.Attribute(ast.Name("np"), name) if "np" not in own and not hasattr(np, name):
                near = difflib.get_close_matches(name, dir(np), n=1)
                advice = f"did you mean np.{near[0]}?" if near else "correct it"
                raise mistake(field, f"NumPy has no {name}; {advice}")


def _globals(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    yield from (each for each in table.get_symbols() if each.is_global())
    for inner in table.get_children():
        yield from _globals(inner)


def _advice(name: str, known: list[str]) -> str:
    near = difflib.get_close_matches(name, known, n=1)
    return f"did you mean {near[0]}?" if near else f"the names here are {', '.join(known)}"
