"""Turns the functions of a notebook or script into a file that a runner can load.

What can be imported is. Anything else is written out, with all the names that it uses.
"""

import ast
import base64
import dis
import inspect
import io
import linecache
import math
import pickle
import sys
import sysconfig
import textwrap
from collections.abc import Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from isotune.sdk.errors import InputError
from isotune.triton.internals import function_of, instructions

FILE = "notebook.py"
_LOADER = """import base64 as _base64, io as _io, pickle as _pickle


def _unpickled(text):
    class Reader(_pickle.Unpickler):
        persistent_load = staticmethod(globals().get)

    return Reader(_io.BytesIO(_base64.b64decode(text))).load()
"""
_ADVICE = "define it at the top of a cell, or pass its source as text"


def with_sources(manifest: Mapping[str, Any]) -> Mapping[str, Any]:
    """With FILE.py:NAME in place of each function and kernel of `workload.python`."""
    match manifest:
        case {"spec": {"workload": {"python": Mapping() as python} as workload} as spec}:
            source = _Source()
            named = {field: source.reference(field, each) for field, each in python.items()}
            if source.parts:
                files = {**spec.get("files", {}), FILE: "\n\n".join(source.parts) + "\n"}
                changes = {"workload": {**workload, "python": named}, "files": files}
                return {**manifest, "spec": {**spec, **changes}}
    return manifest


class _Source:
    def __init__(self) -> None:
        self.parts: list[str] = []
        self._bound: dict[str, object] = {}

    def reference(self, field: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: self.reference(name, each) for name, each in value.items()}
        if not (callable(value) or hasattr(value, "fn")):
            return value
        self._bind(name := f"_{field}", value)
        return f"{FILE}:{name}"

    def _add(self, part: str) -> None:
        self.parts += [part] * (part not in self.parts)

    def _is_new(self, name: str, value: object) -> bool:
        known = name in self._bound
        if self._bound.setdefault(name, value) is not value:
            raise InputError(
                f"the functions use two different things called {name}; rename one, or run the "
                "cells that define them again"
            )
        return not known

    def _bind(self, name: str, value: Any, attributes: frozenset[str] = frozenset()) -> None:
        if isinstance(value, ModuleType):
            self._reach(value)
            inner = sorted(
                n for each in attributes if (n := f"{value.__name__}.{each}") in sys.modules
            )
            for each in (
                n for n in inner if sys.modules[n].__spec__ and sys.modules[n].__name__ == n
            ):
                self._add(f"__import__({each!r})")
        if not self._is_new(name, value):
            return
        if isinstance(value, ModuleType):
            self._add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif _is_literal(value):
            self._add(f"{name} = {value!r}")
        elif place := _importable(value):
            self._reach(sys.modules[place[0]])
            self._add(f"from {place[0]} import {place[1]} as {name}")
        elif _is_definition(value):
            self._define(name, value)
        else:
            self._pickle(name, value)

    def _reach(self, module: ModuleType) -> None:
        root = _root(module)
        is_own = root and root.is_relative_to(sysconfig.get_path("stdlib"))
        if root and not (is_own or root.name.endswith("-packages")):
            self._add(f"import sys; sys.path.append({str(root)!r})")

    def _define(self, name: str, value: Any) -> None:
        inner = inspect.unwrap(function_of(value))
        try:
            text = _text_of(inner)
            node, code = ast.parse(text).body[0], compile(text, FILE, "exec")
        except (OSError, TypeError, SyntaxError, LookupError):
            raise InputError(f"Python has no source for {inner.__name__}; {_ADVICE}") from None
        if inner is not value and not getattr(node, "decorator_list", None):
            raise InputError(f"{inner.__name__} was wrapped after its def; use @ lines to wrap it")
        own = getattr(node, "name", None)
        if own in (None, name) or self._is_new(own, value):
            scope = _scope_of(inner)
            steps = [*instructions(code)]
            attributes = frozenset(each.argval for each in steps if each.opcode in dis.hasname)
            for step in steps:
                is_read = step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in scope
                if is_read and step.argval not in (own, "__name__"):
                    self._bind(step.argval, scope[step.argval], attributes)
            self.parts.append(text.strip() if own else f"{name} = {text}")
        if own not in (None, name):
            self.parts.append(f"{name} = {own}")

    def _pickle(self, name: str, value: Any) -> None:
        source = self

        class Writer(pickle.Pickler):
            def persistent_id(self, each: Any) -> str | None:
                if not _is_definition(each) or _is_installed(each):
                    return None
                known = (name for name, bound in source._bound.items() if bound is each)
                source._bind(own := next(known, f"_{len(source._bound)}"), each)
                return own

        try:
            Writer(file := io.BytesIO()).dump(value)
        except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
            advice = "make it in the function that uses it"
            raise InputError(f"{name} can't be sent to a runner ({error}); {advice}") from None
        self._add(_LOADER)
        self._add(f"{name} = _unpickled({base64.b64encode(file.getvalue()).decode()!r})")


def _is_literal(value: object) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_literal, value))  # type: ignore[call-overload]
    is_number = type(value) is float and math.isfinite(value)
    return is_number or type(value) in (bool, int, str, bytes, type(None))


def _is_definition(value: Any) -> bool:
    if isinstance(value, type):
        return True
    is_wrapper = any(name in getattr(value, "__dict__", ()) for name in ("fn", "__wrapped__"))
    inner = inspect.unwrap(function_of(value)) if is_wrapper else value
    return isinstance(inner, FunctionType)


def _is_installed(value: Any) -> bool:
    module = sys.modules.get(getattr(function_of(value), "__module__", ""))
    if module is None or module.__name__ == "__main__":
        return False
    root = _root(module)
    return not root or root.name.endswith("-packages") or module.__name__ in sys.stdlib_module_names


def _importable(value: Any) -> tuple[str, str] | None:
    """A module and a name."""
    inner = function_of(value) if _is_definition(value) else value
    module = sys.modules.get(getattr(inner, "__module__", None) or "")
    if not (module and module.__name__ != "__main__" and getattr(module, "__spec__", None)):
        return None
    if getattr(module, "__file__", None) and not _root(module):
        return None
    names = (name for name, each in vars(module).items() if each is value and name.isidentifier())
    return next(((module.__name__, name) for name in names), None)


def _root(module: ModuleType) -> Path | None:
    """The folder from which its name leads to its file."""
    file = Path(getattr(module, "__file__", None) or "/").absolute()
    parts = [*file.parts[:-1], file.name.partition(".")[0]]
    parts, names = parts[:-1] if parts[-1] == "__init__" else parts, module.__name__.split(".")
    return Path(*parts[: -len(names)]) if parts[-len(names) :] == names else None


def _scope_of(definition: Any) -> dict[str, Any]:
    if isinstance(definition, type):
        return vars(sys.modules[definition.__module__])
    cells = zip(definition.__code__.co_freevars, definition.__closure__ or (), strict=True)
    return {**definition.__globals__, **{name: cell.cell_contents for name, cell in cells}}


def _class_text(kind: type) -> str:
    """Python does not know a class's cell, but it knows those of its methods."""
    for each in vars(kind).values():
        method = inspect.unwrap(getattr(each, "__func__", each))
        if isinstance(method, FunctionType) and method.__qualname__.startswith(kind.__qualname__):
            lines = linecache.getlines(method.__code__.co_filename)
            for node in ast.walk(ast.parse("".join(lines))):
                if isinstance(node, ast.ClassDef) and node.name == kind.__name__:
                    first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
                    if first <= method.__code__.co_firstlineno <= (node.end_lineno or 0):
                        return "".join(lines[first - 1 : node.end_lineno])
    return inspect.getsource(kind)


def _text_of(definition: Any) -> str:
    if isinstance(definition, type):
        return textwrap.dedent(_class_text(definition))
    if definition.__name__ != "<lambda>":
        return textwrap.dedent(inspect.getsource(definition))
    # Its line may hold others, and the rest of a call.
    whole, code = "".join(inspect.findsource(definition)[0]), definition.__code__
    places = [(line, at) for line, _, at, end in code.co_positions() if line and end and at]
    found = [
        each
        for each in ast.walk(ast.parse(whole))
        if isinstance(each, ast.Lambda)
        and each.lineno == code.co_firstlineno
        and (each.body.lineno, each.body.col_offset) <= min(places)
        and max(places) <= (each.end_lineno or 0, each.end_col_offset or 0)
    ]
    return ast.unparse(found[-1])
