"""Imports a user's Python file. Only builders and workers may."""

import contextlib
import importlib
import importlib.machinery
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType


def load(file: Path, folder: Path) -> ModuleType:
    """Runs it once in each process. `folder` holds the run's files, which it may import.

    It gets its own name if `import` would give it that, so that other files and processes find the
    same module. Otherwise the name stays with the library that has it.
    """
    neighbours = dict.fromkeys([str(folder), str(file.parent)])
    sys.path += [each for each in neighbours if each not in sys.path]
    found = importlib.machinery.PathFinder.find_spec(file.stem)
    name = file.stem if found and found.origin == str(file) else f"{file.stem}_"
    while known := sys.modules.get(name):
        if getattr(known, "__file__", None) == str(file):
            return known
        name += "_"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


@contextlib.contextmanager
def ahead_of_libraries(file: Path, folder: Path) -> Iterator[None]:
    """Meanwhile, the file's neighbours are found before installed modules, as a script's are."""
    sys.path[:0] = neighbours = [str(file.parent), str(folder)]
    try:
        yield
    finally:
        for each in neighbours:
            sys.path.remove(each)


def location(error: BaseException, folder: Path) -> str | None:
    """The last line of the run's files that it passed through, such as `a.py, line 3`."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).is_relative_to(folder):
            return f"{Path(frame.filename).relative_to(folder)}, line {frame.lineno}"
    return None
