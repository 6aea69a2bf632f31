"""Counts a program's launches of autotuned kernels. `isotune record` puts it on PYTHONPATH.

Each process has a file with a line for each key, and a mapped file of counts in the same order.
So nothing is lost if it is killed, as a server's workers are.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import mmap
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

KEYS, COUNTS, REFUSAL = ".keys", ".counts", "refusal"
_HERE = Path(__file__).parent
_MOST_KEYS = 2**20


class _Counts:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._places: dict[str, int] = {}

    def add(self, line: str) -> None:
        if not self._places:
            descriptor, name = tempfile.mkstemp(COUNTS, dir=_HERE)
            os.ftruncate(descriptor, 8 * _MOST_KEYS)
            self._counts = memoryview(mmap.mmap(descriptor, 0)).cast("Q")
            self._keys = Path(name).with_suffix(KEYS)
            os.close(descriptor)
        if line not in self._places and len(self._places) < _MOST_KEYS:
            with self._keys.open("a", encoding="ascii") as file:
                print(line, file=file)
            self._places[line] = len(self._places)
        if line in self._places:
            self._counts[self._places[line]] += 1


def _watch() -> None:
    internals, by_process = importlib.import_module("_isotune_triton"), dict[int, _Counts]()

    def count(kernel: Any, args: Sequence[Any], kwargs: Any, as_usual: Callable[[], Any]) -> Any:
        key = kernel.key_of({**dict(zip(kernel.arguments, args, strict=False)), **kwargs})
        counts = by_process.get(os.getpid()) or by_process.setdefault(os.getpid(), _Counts())
        with counts.lock:
            # The recording may be over, for a process that outlives the command.
            if _HERE.exists():
                counts.add(json.dumps([kernel.name, kernel.keys, key]))
        return as_usual()

    try:
        internals.require_tested()
        internals.on_autotuned_launch(count)
    except internals.Unsupported as error:
        (_HERE / REFUSAL).write_text(str(error), encoding="utf-8")


class _AfterTritonLoads:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "triton":
            return None
        others = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec: Any = next(filter(None, others), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_watch(module: Any) -> None:
                load(module)
                _watch()

            spec.loader.exec_module = load_and_watch
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AfterTritonLoads())
    _others = [each for each in sys.path if each != str(_HERE)]
    if (_hidden := importlib.machinery.PathFinder.find_spec(__name__, _others)) and _hidden.loader:
        _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
