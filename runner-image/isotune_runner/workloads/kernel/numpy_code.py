"""Runs a user's `fill`, `expect` or `check`. Only builders and workers may."""

import ast
import functools
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.random import default_rng

from isotune_runner.build import user_modules
from isotune_runner.errors import WorkloadError
from isotune_runner.workloads.kernel.configuration import mistake


@functools.cache
def names_in(code: str) -> frozenset[str]:
    """The variables that it may read. Finding them runs nothing."""
    nodes = ast.walk(ast.parse(code.strip()))
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name))


def generator(seed: int, draw: int, purpose: str) -> np.random.Generator:
    """One for each purpose, so that one array's shape has no bearing on another's contents."""
    return default_rng([seed, draw % 2**64, zlib.crc32(purpose.encode())])


@dataclass(frozen=True)
class NumpyCode:
    field: str
    text: str
    folder: Path
    """Holds the run's files."""

    def run(self, values: Mapping[str, Any], rng: np.random.Generator) -> Any:
        """The value of its last line. A `WorkloadError` has what it raised as its cause."""
        *statements, last = ast.parse(self.text.strip()).body
        assert isinstance(last, ast.Expr)
        scope = {"np": np, "rng": rng, **values}
        try:
            for name in names_in(self.text) - set(scope):
                if module := _module(self.folder, name):
                    scope[name] = module
            with np.errstate(all="ignore"):
                exec(compile(ast.Module(statements, []), self.field, "exec"), scope)
                return eval(compile(ast.Expression(last.value), self.field, "eval"), scope)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise self.mistake(self._describe(error)) from error

    def mistake(self, message: str) -> WorkloadError:
        return mistake(self.field, message)

    def _describe(self, error: BaseException) -> str:
        place = user_modules.location(error, self.folder)
        where = f" in {place}" if place else ""
        remedy = "correct it"
        if isinstance(error, NameError):
            remedy = (
                "it may use np, rng, the parameters, the arguments (for fill, scalars and earlier "
                "arrays), and the .py files in spec.files or spec.filesFrom"
            )
        return f"raised {type(error).__name__}{where}: {str(error).strip()}; {remedy}"


@functools.cache
def _module(folder: Path, name: str) -> ModuleType | None:
    """The run's file of that name that lies nearest the top."""
    path = min(folder.rglob(f"{name}.py"), key=lambda p: (len(p.parts), p), default=None)
    return user_modules.load(path, folder) if path else None
