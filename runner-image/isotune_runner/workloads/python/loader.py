"""What a python worker holds: the user's functions, and one candidate with its inputs."""

import contextlib
import copy
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isotune.protocol.messages import Sampling
from isotune.schema.trial import Candidate, Outcome, Parameters
from isotune.schema.workloads.python import PythonWorkload
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda import driver_library
from isotune_runner.devices.guards import guard_for
from isotune_runner.errors import CandidateError, Unavailable, WorkloadError
from isotune_runner.measure import warm_up
from isotune_runner.measure.energy import in_joules
from isotune_runner.measure.pruning import PruneThreshold, Timed
from isotune_runner.measure.sampling import sample_until_precise
from isotune_runner.measure.timed_call import TimedCall
from isotune_runner.measure.timing import Timing
from isotune_runner.workloads.python import comparison, libraries, snapshots
from isotune_runner.workloads.python.cold_cache import flushing
from isotune_runner.workloads.python.device_use import DeviceUseCheck
from isotune_runner.workloads.python.faults import describe, outcome_of
from isotune_runner.workloads.python.functions import Function
from isotune_runner.workloads.python.input_cache import InputCache
from isotune_runner.workloads.python.synchronizing import waiter

_INPUTS, _OUTPUTS = "inputs", "outputs"
# Where every call needs its inputs put back, a sample holds only the calls that fit in this.
_LONGEST_RESTORED_SAMPLE = 0.05
# In seconds. A device that has been idle for so long may have lowered its clocks.
_IDLE_SECONDS = 1.0
_WARMED_BY_ONE_CALL = 0.1


@dataclass(frozen=True)
class Setup:
    workload: PythonWorkload
    files: Path
    input_cache: Path
    device: DeviceInfo
    seed: int
    sampling: Sampling


@dataclass
class _LoadedFunction:
    function: Function
    parameters: Parameters
    inputs: tuple[Any, ...]
    for_check: tuple[Any, ...] = ()
    """Inputs that the function has not touched."""
    returned: Any = None
    draw: int = 0
    """0 for the inputs that it is timed on, and 1 for those of the second check."""
    first_seconds: float = 0.0
    in_place: dict[str, Any] | None = None
    """The inputs that its first call changed, once that is known."""


class FunctionSession:
    """A trial is `answer`, `load`, `first_call`, `judge`, `time`, `check_again` and `unload`."""

    def __init__(self, _: None, setup: Setup) -> None:
        self._setup, self._input_cache = setup, InputCache(setup.input_cache)
        self._wait = waiter(setup.device)
        os.chdir(setup.files)
        sys.path.insert(0, str(setup.files))
        # Both before the user's files, which may open the device.
        self._guard, self._attached = guard_for(setup.device), False
        self._use = DeviceUseCheck(setup.device, setup.sampling.require_device)
        with self._use.shared_step():
            self._functions = {
                role: Function(role, reference, setup.files)
                for role, reference in setup.workload.functions().items()
            }
        self._last_timed = -math.inf
        self._loaded: _LoadedFunction | None = None
        self._output_blocks: list[tuple[str, int]] = []
        self._threads = set(threading.enumerate())

    def names(self, parameters: Parameters) -> dict[str, list[str]]:
        """The parameters that each function takes, by its field."""
        return {role: list(each.named(parameters)) for role, each in self._functions.items()}

    def inspect(self, parameters: Parameters) -> None:
        """Makes sure that the functions fit each other."""
        self._functions[_INPUTS].require_fit([self._setup.seed], parameters)
        inputs = self._inputs(parameters)
        for role, function in self._functions.items():
            if role != _INPUTS:
                function.require_fit([inputs, None] if role == "check" else inputs, parameters)

    def answer(self, parameters: Parameters, standard: Parameters) -> bool:
        """Caches the right outputs for these parameters, and tells if they are all zero.

        Without a reference, they come from the baseline or the function, given `standard`.
        """
        if "check" in self._functions:
            if not self._input_cache.has(self._shape(parameters), _inputs_name(1), {}):
                self._inputs(parameters, 1)
            return False
        all_zero, _ = (self._answer(parameters, standard, draw) for draw in (0, 1))
        return all_zero

    def _answer(self, parameters: Parameters, standard: Parameters, draw: int) -> bool:
        function, given = self._judge(parameters, standard)
        place = (self._shape(parameters), f"answers{draw}", given)
        if (found := self._input_cache.get(*place)) is None:
            inputs = self._inputs(parameters, draw)
            with self._blaming(f"{function.field}, in giving the right outputs, raised "):
                returned = function.call(*inputs, **given)
                self._wait()
                found = snapshots.take(_outputs(returned, inputs), _OUTPUTS)
                self._note_blocks(returned)
            if path := next((path for path, leaf in found.items() if not leaf.comparable), None):
                raise WorkloadError(
                    f"{function.field}: {path} is a {found[path].kind}, which can't be compared; "
                    "return arrays, tensors or numbers, or give a check"
                )
            self._input_cache.put(*place, found)
        return comparison.all_zero(found)

    def load(self, candidate: Candidate) -> None:
        function = self._functions["baseline" if candidate.baseline else "function"]
        inputs = self._inputs(candidate.parameters)
        self._loaded = loaded = _LoadedFunction(function, candidate.parameters, inputs)
        self._copy_for_check(loaded)
        with self._blaming():
            libraries.release_cached_memory()

    def first_call(self) -> None:
        """It is not timed, as it may compile."""
        loaded = self._loaded
        assert loaded
        with self._blaming():
            given = loaded.function.named(loaded.parameters)
            libraries.poison(self._output_blocks)
            self._wait()
            start = time.perf_counter()
            loaded.returned = loaded.function.call(*loaded.inputs, **given)
            self._wait()
            loaded.first_seconds = time.perf_counter() - start
            self._note_blocks(loaded.returned)
        # A baseline on the CPU is a fair thing to beat.
        if loaded.function is self._functions["function"]:
            self._use.require()

    def judge(self, standard: Parameters) -> None:
        loaded = self._loaded
        assert loaded
        returned, loaded.returned = loaded.returned, None
        if check := self._functions.get("check"):
            given, loaded.for_check = loaded.for_check, ()
            outputs = loaded.inputs if returned is None else returned
            wrong = self._ask(check, given, outputs, loaded.parameters)
        else:
            given_to_judge = self._judge(loaded.parameters, standard)[1]
            shape = self._shape(loaded.parameters)
            expected = self._input_cache.get(shape, f"answers{loaded.draw}", given_to_judge)
            assert expected is not None
            with self._blaming("reading its outputs raised "):
                actual = snapshots.take(_outputs(returned, loaded.inputs), _OUTPUTS)
                wrong = comparison.mismatch(actual, expected, self._setup.sampling)
        if wrong:
            # On a GPU it may have written out of bounds, too.
            spoils = not self._setup.device.on_host
            raise CandidateError(Outcome.WRONG_RESULT, wrong, spoils_process=spoils)

    def time(self, sampling: Sampling, allowance: float, best: Sequence[Timed]) -> Timing:
        """One attempt. It is pruned if it is clearly slower than `best`."""
        loaded, device = self._loaded, self._setup.device
        assert loaded
        if not self._attached and driver_library.has_context():
            self._guard.attach()
            self._attached = True
        with self._blaming(), contextlib.ExitStack() as stack:
            is_cold = sampling.cache == "cold"
            flush = stack.enter_context(flushing(device)) if is_cold else None
            timed_call, start = TimedCall(self._runner(loaded, flush)), time.monotonic()
            if sampling.warmup is None:
                self._warm_up(timed_call, loaded.first_seconds, is_cold, allowance)
            if is_cold:
                timed_call = TimedCall(timed_call.run, shortest=0)
            # A wall clock drifts with the host, whatever the device.
            threshold = PruneThreshold(best, True, sampling.precision) if best else None
            left = allowance - (time.monotonic() - start)
            timing = sample_until_precise(timed_call, self._guard, sampling, left, threshold)
        self._last_timed = time.monotonic()
        return timing

    def _warm_up(
        self, timed_call: TimedCall, seconds: float, is_cold: bool, allowance: float
    ) -> None:
        on_host = self._setup.device.on_host
        was_idle = time.monotonic() - self._last_timed > _IDLE_SECONDS
        if was_idle and not on_host and _WARMED_BY_ONE_CALL <= seconds < allowance / 3:
            seconds = timed_call.run(1)  # The first call may have spent its time in a compiler.
        if seconds >= _WARMED_BY_ONE_CALL:
            return
        if was_idle:
            warm_up.wake(timed_call, on_host, allowance / 4)
        elif not is_cold:
            timed_call.run(1)  # Checking has filled the caches with other things.

    def energy(self, timing: Timing) -> Timing:
        assert self._loaded
        with self._blaming():
            run = self._runner(self._loaded, None)
            return in_joules(timing, self._setup.device, self._guard, run)

    def check_again(self, standard: Parameters) -> None:
        """After timing, on other inputs, which shows an answer that was only remembered."""
        loaded = self._loaded
        assert loaded
        try:
            with self._blaming():
                if loaded.in_place == {} and (changed := self._changed(loaded)):
                    message = f"{next(iter(changed))} was changed, which the first call did not do"
                    raise CandidateError(Outcome.WRONG_RESULT, message)
                # In the same memory where that can be, as an answer may be remembered by address.
                fresh = (
                    self._input_cache.get(self._shape(loaded.parameters), _inputs_name(1), {}) or {}
                )
                if not snapshots.refill(loaded.inputs, _INPUTS, fresh):
                    loaded.inputs, loaded.in_place = (), None
                    loaded.inputs = self._inputs(loaded.parameters, 1)
                fresh.clear()
            loaded.draw = 1
            self._copy_for_check(loaded)
            self.first_call()
            self.judge(standard)
        except CandidateError as error:
            if error.outcome is not Outcome.WRONG_RESULT:
                raise
            message = f"right at first, but not after timing: {error}"
            raise CandidateError(error.outcome, message, spoils_process=True) from None

    @contextlib.contextmanager
    def timed_call(self) -> Iterator[TimedCall]:
        """The candidate, for a caller that takes its own samples."""
        assert self._loaded
        with self._blaming(), contextlib.ExitStack() as stack:
            if self._setup.sampling.cache == "cold":
                flush = stack.enter_context(flushing(self._setup.device))
                yield TimedCall(self._runner(self._loaded, flush), shortest=0)
            else:
                yield TimedCall(self._runner(self._loaded, None))

    def look(self) -> str | None:
        return self._guard.look()

    def unload(self, for_a_trial: bool) -> bool:
        """Whether it is fit for another candidate, which a thread left running could disturb."""
        self._loaded = None
        is_spent = for_a_trial and self._use.is_spent()
        return set(threading.enumerate()) <= self._threads and not is_spent

    def _runner(
        self, loaded: _LoadedFunction, flush: Callable[[], None] | None
    ) -> Callable[[int], float]:
        """Gives the seconds for so many calls, each on its inputs as they first were."""
        call, wait, clock = loaded.function.call, self._wait, time.perf_counter
        given = loaded.function.named(loaded.parameters)
        if loaded.in_place is None:
            loaded.in_place = self._changed(loaded)
        changed = loaded.in_place
        # Unless it is needed, its memory is the candidate's to use.
        before = self._first_inputs(loaded) if changed else {}

        def in_a_row(repeats: int) -> float:
            inputs, start = loaded.inputs, clock()
            for _ in range(repeats):
                call(*inputs, **given)
            wait()
            return clock() - start

        def one_by_one(repeats: int) -> float:
            start, calls, elapsed = clock(), 0, 0.0
            while calls < repeats and (not calls or clock() - start < _LONGEST_RESTORED_SAMPLE):
                if not snapshots.restore(changed, before):
                    loaded.inputs = self._inputs(loaded.parameters)
                wait()
                if flush:
                    flush()
                calls, elapsed = calls + 1, elapsed + in_a_row(1)
            return elapsed * repeats / calls

        return one_by_one if changed or flush else in_a_row

    def _first_inputs(self, loaded: _LoadedFunction) -> snapshots.Snapshot:
        return self._input_cache.get(self._shape(loaded.parameters), _inputs_name(0), {}) or {}

    def _changed(self, loaded: _LoadedFunction) -> dict[str, Any]:
        return snapshots.changed(loaded.inputs, _INPUTS, self._first_inputs(loaded))

    def _copy_for_check(self, loaded: _LoadedFunction) -> None:
        with self._blaming(f"{self._functions[_INPUTS].field}: copying them for check raised "):
            if "check" in self._functions:
                loaded.for_check = copy.deepcopy(loaded.inputs)

    def _note_blocks(self, returned: Any) -> None:
        blocks = (libraries.block(each) for _, each in snapshots.leaves(returned, _OUTPUTS))
        self._output_blocks = [each for each in blocks if each]

    def _shape(self, parameters: Parameters) -> Parameters:
        return self._functions[_INPUTS].named(parameters)

    def _judge(self, parameters: Parameters, standard: Parameters) -> tuple[Function, Parameters]:
        if reference := self._functions.get("reference"):
            return reference, reference.named(parameters)
        function = self._functions.get("baseline") or self._functions["function"]
        return function, function.named(standard | self._shape(parameters))

    def _inputs(self, parameters: Parameters, draw: int = 0) -> tuple[Any, ...]:
        """Made anew, so that they lie in memory as the user meant, with the first time's values."""
        maker, shape, name = self._functions[_INPUTS], self._shape(parameters), _inputs_name(draw)
        seed = self._setup.seed ^ draw
        with self._blaming(f"{maker.field} raised "), self._use.shared_step():
            libraries.seed_generators(seed)
            made = maker.call(seed, **shape)
            if made is None:
                raise WorkloadError(f"{maker.field}: it returned None; return a tuple of inputs")
            inputs = _as_tuple(made)
            self._wait()
            if (first := self._input_cache.get(shape, name, {})) is None:
                self._input_cache.put(shape, name, {}, snapshots.take(inputs, _INPUTS))
            elif not snapshots.restore(snapshots.changed(inputs, _INPUTS, first), first):
                raise WorkloadError(
                    f"{maker.field}: it gave other inputs for the same seed; make new ones on "
                    "each call, and draw all that is random from the seed"
                )
            self._wait()
        return inputs

    def _ask(
        self, check: Function, inputs: tuple[Any, ...], outputs: Any, parameters: Parameters
    ) -> str | None:
        try:
            verdict = check.call(inputs, outputs, **check.named(parameters))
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

    @contextlib.contextmanager
    def _blaming(self, preface: str = "") -> Iterator[None]:
        try:
            yield
        except (CandidateError, Unavailable, WorkloadError):
            raise
        except BaseException as error:
            outcome = outcome_of(error)
            # A library may keep what it had allocated, or be left half way.
            spoils = outcome is Outcome.OUT_OF_MEMORY
            try:
                self._wait()
            except CandidateError:
                spoils = True
            message = preface + describe(error)
            raise CandidateError(outcome, message, spoils_process=spoils) from None


def _inputs_name(draw: int) -> str:
    return f"{_INPUTS}{draw}"


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _outputs(returned: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """A function that returns nothing has left its outputs in its inputs."""
    if returned is None:
        return inputs
    return (returned,) if libraries.is_list_of_numbers(returned) else _as_tuple(returned)
