"""Opens a user's functions on a worker, and loads candidates that call them."""

import functools
import gc
import os
import threading
from pathlib import Path

from isotune.protocol.messages import Definition, Sampling
from isotune.protocol.warning_codes import CodedWarning
from isotune.schema.trial import Parameters
from isotune.schema.workloads.python import PythonWorkload
from isotune_runner.check import wrong_answers
from isotune_runner.devices import monitor_of
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.processes import process_tree
from isotune_runner.workloads.python import comparison
from isotune_runner.workloads.python.loaded_function import LoadedFunction
from isotune_runner.workloads.python.problems import (
    DRAWS,
    FunctionCall,
    FunctionProblems,
)


class FunctionLoader:
    interpreted = True

    def __init__(self, definition: Definition, files: Path) -> None:
        self._workload = definition.workload.of(PythonWorkload)
        self._files, self._seed = files, definition.seed

    def open(self, backend: None, device: DeviceInfo, sampling: Sampling) -> None:
        self._monitor, self._sampling = monitor_of(device), sampling
        self._problems = self._load_files()
        self._running = _running()
        # Each trial on a GPU starts with a collection, which need not go through PyTorch's modules.
        gc.freeze()

    def _load_files(self) -> FunctionProblems:
        given = self._workload, self._files, self._seed, self._monitor, self._sampling
        return FunctionProblems(*given)

    def names(self, parameters: Parameters) -> dict[str, list[str]]:
        """The parameters that each function takes, by its field."""
        functions = self._problems.functions.items()
        return {role: list(each.deciding(parameters)) for role, each in functions}

    def require_fit(self, call: FunctionCall) -> None:
        self._problems.require_fit(call)

    def complete(self, call: FunctionCall) -> None:
        self._problems.complete(call)

    def elements(self, call: FunctionCall) -> int:
        return self._problems.elements(call)

    def default_types(self, call: FunctionCall) -> comparison.Types:
        return self._problems.default_types(call)

    def types_of_inputs(self, call: FunctionCall) -> comparison.Types:
        """For where the default fails: outputs may be as narrow as the narrowest input."""
        problems = self._problems
        problems.complete(call)
        kinds = [
            each.kind for each in problems.stored_inputs(call, 0).values() if each.text is None
        ]
        right = problems.answers(call, 0).outputs
        return {
            path: functools.reduce(comparison.coarser, kinds, each.kind)
            for path, each in right.items()
        }

    def doubts(self, call: FunctionCall) -> list[CodedWarning]:
        """Why a function that passes may still be wrong."""
        problems, found = self._problems, []
        first, second = (problems.stored_inputs(call, draw) for draw in DRAWS)
        if first.keys() == second.keys() and all(
            leaf.comparable and leaf.same_as(second[path]) for path, leaf in first.items()
        ):
            found.append(wrong_answers.same_inputs("draw some input from the seed"))
        if "check" not in problems.functions:
            found += comparison.doubts(problems.answers(call, 0), call.types, self._sampling)
        return found

    def has_device(self) -> bool:
        return self._monitor.is_open()

    def prepare(self, built: FunctionCall) -> bool:
        return self._problems.complete(built)

    def load(self, built: FunctionCall) -> LoadedFunction:
        flusher = self._monitor.flusher() if self._sampling.cache == "cold" else None
        on_host = self._monitor.device.on_host
        return LoadedFunction(self._problems, built, self._sampling, on_host, flusher)

    def is_tidy(self, for_a_trial: bool) -> bool:
        return _running() <= self._running and not (for_a_trial and self._problems.use.is_spent())


def _running() -> set[object]:
    """Libraries keep pools of native threads, so only Python's own count."""
    return {*threading.enumerate(), *process_tree.members(os.getpid())}
