"""A user's function as a candidate on the worker: how it is called, judged, and run for timing."""

import contextlib
import copy
import functools
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from isotune.protocol.messages import Sampling
from isotune.schema.trial import Outcome, Parameters
from isotune.schema.workloads.python import PythonWorkload
from isotune_runner.devices import monitor_of
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.monitor import Flusher
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.measure.timed_call import TimedCall
from isotune_runner.processes import process_tree
from isotune_runner.workloads.python import comparison, libraries, snapshots
from isotune_runner.workloads.python.faults import describe, outcome_of
from isotune_runner.workloads.python.functions import Function
from isotune_runner.workloads.python.problems import (
    INPUTS,
    OUTPUTS,
    FunctionCall,
    FunctionProblems,
    outputs,
)

# Where every call needs its inputs put back, a sample holds only the calls that fit in this.
_LONGEST_RESTORED_SAMPLE = 0.05
# In seconds. To a longer call it matters little what it finds in the caches.
_LONGEST_WARMED = 0.1


class FunctionLoader:
    interpreted = True

    def __init__(self, workload: PythonWorkload, files: Path, seed: int) -> None:
        self._workload, self._files, self._seed = workload, files, seed

    def open(self, backend: None, device: DeviceInfo, sampling: Sampling) -> None:
        self._monitor, self._sampling = monitor_of(device), sampling
        self._problems = FunctionProblems(
            self._workload, self._files, self._seed, self._monitor, sampling.require_device
        )
        self._running = _running()

    def names(self, parameters: Parameters) -> dict[str, list[str]]:
        """The parameters that each function takes, by its field."""
        functions = self._problems.functions.items()
        return {role: list(each.named(parameters)) for role, each in functions}

    def require_fit(self, call: FunctionCall) -> None:
        self._problems.require_fit(call)

    def answers_are_zero(self, call: FunctionCall) -> bool:
        self._problems.complete(call)
        return comparison.all_zero(self._problems.answers(call, 0))

    def has_device(self) -> bool:
        return self._monitor.is_open()

    def prepare(self, built: FunctionCall) -> bool:
        return self._problems.complete(built)

    def load(self, built: FunctionCall) -> "LoadedFunction":
        flusher = self._monitor.flusher() if self._sampling.cache == "cold" else None
        on_host = self._monitor.device.on_host
        return LoadedFunction(self._problems, built, self._sampling, on_host, flusher)

    def is_tidy(self, for_a_trial: bool) -> bool:
        return _running() <= self._running and not (for_a_trial and self._problems.use.is_spent())


def _running() -> set[object]:
    """Libraries keep pools of native threads, so only Python's own count."""
    return {*threading.enumerate(), *process_tree.members(os.getpid())}


class LoadedFunction:
    def __init__(
        self,
        problems: FunctionProblems,
        call: FunctionCall,
        sampling: Sampling,
        on_host: bool,
        flusher: Flusher | None,
    ) -> None:
        self._problems, self._call, self._sampling = problems, call, sampling
        self._on_host, self._flusher, self._held = on_host, flusher, contextlib.ExitStack()
        self._function = problems.functions["baseline" if call.candidate.baseline else "function"]
        self._given = self._function.named(call.candidate.parameters)
        self._inputs, self._draw = problems.inputs(call), 0
        self._for_check: tuple[Any, ...] = ()
        """Inputs that the function has not touched."""
        self._returned: Any = None
        self._in_place: dict[str, Any] | None = None
        """The inputs that its first call changed, once that is known."""
        self.last_launch = 0.0
        with problems.blaming():
            libraries.release_cached_memory()

    def set_up(self) -> None:
        problems = self._problems
        if "check" in problems.functions:
            field = problems.functions[INPUTS].field
            with problems.blaming(f"{field}: copying them for check raised "):
                self._for_check = copy.deepcopy(self._inputs)
        with problems.blaming():
            libraries.poison(problems.output_blocks)
            problems.wait()

    def launch(self) -> float:
        problems = self._problems
        with problems.blaming():
            start = time.perf_counter()
            self._returned = self._function.call(*self._inputs, **self._given)
            problems.wait()
            self.last_launch = time.perf_counter() - start
            problems.note_blocks(self._returned)
        # A baseline on the CPU is a fair thing to beat.
        if not self._call.candidate.baseline:
            problems.use.require()
        return self.last_launch

    def judge(self) -> None:
        problems, returned, self._returned = self._problems, self._returned, None
        if check := problems.functions.get("check"):
            given, self._for_check = self._for_check, ()
            results = self._inputs if returned is None else returned
            wrong = _ask(check, given, results, self._call.candidate.parameters)
        else:
            expected = problems.answers(self._call, self._draw)
            with problems.blaming("reading its outputs raised "):
                actual = snapshots.take(outputs(returned, self._inputs), OUTPUTS)
                wrong = comparison.mismatch(actual, expected, self._sampling)
        if wrong:
            # On a GPU it may have written out of bounds, too.
            raise CandidateError(Outcome.WRONG_RESULT, wrong, spoils_process=not self._on_host)

    def check_bounds(self) -> None:
        """Its libraries allocate its memory, so that has no guard zones."""

    def check_again(self, *, alone: bool = True) -> None:
        problems = self._problems
        self.end_timing()
        with problems.blaming():
            if self._in_place == {} and (changed := self._changed()):
                message = f"{next(iter(changed))} was changed, which the first call did not do"
                raise CandidateError(Outcome.WRONG_RESULT, message)
            # In the same memory where that can be, as an answer may be remembered by address.
            if not snapshots.refill(self._inputs, INPUTS, problems.stored_inputs(self._call, 1)):
                self._inputs, self._in_place = (), None
                self._inputs = problems.inputs(self._call, 1)
        self._draw = 1
        self.set_up()
        self.launch()
        self.judge()

    @functools.cached_property
    def timed_call(self) -> TimedCall:
        if self._flusher:
            with self._problems.blaming():
                flush = self._held.enter_context(self._flusher())
            return TimedCall(self._runner(flush), shortest=0)
        timed_call = TimedCall(self._warm_runner)
        if self.last_launch < _LONGEST_WARMED:
            timed_call.run(1)  # Checking has filled the caches with other things.
        return timed_call

    def run_in_a_row(self, repeats: int) -> float:
        return self._warm_runner(repeats)

    def close(self) -> None:
        self.end_timing()
        self._inputs, self._in_place, self._returned = (), None, None

    def end_timing(self) -> None:
        self._held.close()
        for name in ("timed_call", "_warm_runner"):
            vars(self).pop(name, None)

    @functools.cached_property
    def _warm_runner(self) -> Callable[[int], float]:
        return self._runner(None)

    def _runner(self, flush: Callable[[], None] | None) -> Callable[[int], float]:
        """Gives the seconds for so many calls, each on its inputs as they first were."""
        problems, call, given = self._problems, self._function.call, self._given
        wait, clock = problems.wait, time.perf_counter
        self._returned = None
        with problems.blaming():
            if self._in_place is None:
                self._in_place = self._changed()
            changed = self._in_place
            # Unless it is needed, its memory is the candidate's to use.
            before = problems.stored_inputs(self._call, 0) if changed else {}

        def in_a_row(repeats: int) -> float:
            inputs, start = self._inputs, clock()
            for _ in range(repeats):
                call(*inputs, **given)
            wait()
            return clock() - start

        def one_by_one(repeats: int) -> float:
            start, calls, elapsed = clock(), 0, 0.0
            while calls < repeats and (not calls or clock() - start < _LONGEST_RESTORED_SAMPLE):
                if not snapshots.restore(changed, before):
                    self._inputs = problems.inputs(self._call)
                wait()
                if flush:
                    flush()
                calls, elapsed = calls + 1, elapsed + in_a_row(1)
            return elapsed * repeats / calls

        return problems.blaming()(one_by_one if changed or flush else in_a_row)

    def _changed(self) -> dict[str, Any]:
        return snapshots.changed(self._inputs, INPUTS, self._problems.stored_inputs(self._call, 0))


def _ask(
    check: Function, inputs: tuple[Any, ...], results: Any, parameters: Parameters
) -> str | None:
    try:
        verdict = check.call(inputs, results, **check.named(parameters))
    except (NameError, ImportError) as error:  # No output could have caused these.
        raise WorkloadError(f"{check.field} raised {describe(error)}") from None
    except BaseException as error:
        outcome = outcome_of(error)
        raise CandidateError(
            outcome if outcome is Outcome.OUT_OF_MEMORY else Outcome.WRONG_RESULT,
            f"{check.field} raised {describe(error)}",
            spoils_process=True,
        ) from None
    numbers = snapshots.leaf(verdict).numbers
    if numbers is None or numbers.size != 1:
        raise WorkloadError(
            f"{check.field}: it returned a {type(verdict).__name__}; return True or False"
        )
    return None if numbers.item() else f"{check.field} returned False"
