"""A user's function as a candidate on the worker: how it is called, judged, and run for timing."""

import contextlib
import copy
import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from isotune.protocol.messages import Sampling
from isotune.protocol.warning_codes import CodedWarning
from isotune.schema.trial import Outcome
from isotune_runner.devices.monitor import Flusher
from isotune_runner.errors import CandidateError
from isotune_runner.measure import clock
from isotune_runner.measure.new_inputs import NewInputs
from isotune_runner.measure.timed_call import TimedCall
from isotune_runner.measure.timer_error import Ticks
from isotune_runner.workloads.python import check, comparison, libraries, snapshots
from isotune_runner.workloads.python.device_clock import ClockReadings
from isotune_runner.workloads.python.problems import (
    DRAWS,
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
_LEAST_SECONDS = 1e-9
_COMPARED_CALLS = 3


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
        self._by_device = sampling.clock == "device"
        function = problems.functions["baseline" if call.candidate.baseline else "function"]
        self._function = function.given(call.candidate.values)
        self._inputs, self._draw = problems.spare.take(call.problem_file), 0
        self._for_check: tuple[Any, ...] = ()
        """Inputs that the function has not touched."""
        self._returned: Any = None
        self._on_return: snapshots.Snapshot = {}
        """Its outputs as they were when the last checked call returned."""
        self._in_place: dict[str, Any] | None = None
        """The inputs that its first call changed, once that is known."""
        self._is_plain: bool | None = None
        """Whether its first call's outputs were complete. If not, reading them is timed too."""
        self._was_timed, self._usual, self.last_launch = False, math.inf, 0.0
        if self._inputs:
            self._give(0)
        else:
            self._inputs = problems.inputs(call)
        with problems.blaming():
            libraries.release_cached_memory()

    def set_up(self) -> None:
        problems = self._problems
        if "check" in problems.functions:
            field = problems.functions[INPUTS].field
            with problems.blaming(f"{field}: copying them for check raised "):
                self._for_check = copy.deepcopy(self._inputs)
        with problems.blaming():
            libraries.poison(problems.output_blocks, self._draw)
            problems.wait()

    def launch(self) -> float:
        return self._launch(lambda: self._in_a_row(1))

    def _launch(self, once: Callable[[], float]) -> float:
        problems = self._problems
        with problems.blaming():
            with libraries.junk_in_new_memory(problems.output_blocks):
                self.last_launch = once()
            problems.note_blocks(self._returned)
        self._note_outputs()
        # A baseline on the CPU is a fair thing to beat.
        if not self._call.candidate.baseline:
            problems.use.require()
        return self.last_launch

    def judge(self) -> None:
        problems, actual, self._on_return = self._problems, self._on_return, {}
        returned, self._returned, self._was_timed = self._returned, None, False
        if judge := problems.functions.get("check"):
            given, self._for_check = self._for_check, ()
            results = self._inputs if returned is None else returned
            wrong = self._changed_since(returned, actual) or check.verdict_of(
                judge, given, results, self._call.candidate.values
            )
        elif wrong := self._mismatch(actual):
            is_kept = returned is not None or self._draw in DRAWS
            wrong = (is_kept and self._changed_since(returned, actual)) or wrong
        if wrong:
            # On a GPU it may have written out of bounds, too.
            raise CandidateError(Outcome.WRONG_RESULT, wrong, spoils_process=not self._on_host)

    def run_once(self) -> None:
        self.set_up()
        self.launch()

    def judge_and_keep(self) -> None:
        results = self._inputs if self._returned is None else self._returned
        self.judge()
        with self._problems.blaming():
            self._returned = _copied(results)  # An output may be an array that the function keeps.

    def test_check(self) -> list[CodedWarning]:
        """Feeds `check` wrong results, made from those that `judge_and_keep` has kept."""
        problems, parameters = self._problems, self._call.candidate.values
        given = problems.inputs(self._call)
        with problems.blaming():
            return check.doubts(problems.functions["check"], given, self._returned, parameters)

    def check_bounds(self) -> None:
        """Its libraries allocate its memory, so that has no guard zones."""

    def check_again(self, *, alone: bool = True) -> NewInputs:
        problems = self._problems
        self.end_timing()
        with problems.blaming():
            if self._in_place == {} and (changed := self._changed()):
                message = f"{next(iter(changed))} was changed, which the first call did not do"
                raise CandidateError(Outcome.WRONG_RESULT, message)
        if self._was_timed:
            self._note_outputs()
            if "check" in problems.functions:
                self._for_check = problems.inputs(self._call)
            self.judge()
        elif self.last_launch < _LONGEST_WARMED:
            self.timed_call.sample()
            self.end_timing()
        return self._beside_a_repeat(1)

    def time_new_inputs(self) -> NewInputs:
        with self._problems.new_draw(self._call) as draw:
            return self._beside_a_repeat(draw)

    def by_both_clocks(self) -> ClockReadings:
        """Call it after a `launch`."""
        problems, restore = self._problems, self._restorer()
        wall = min(self._warm_runner(_COMPARED_CALLS) / _COMPARED_CALLS, self._warm_runner(1))
        with problems.blaming():
            device = problems.clock.attempt(restore, self._queue)
        return ClockReadings(wall, device, problems.clock.timer.sees_all_streams)

    @functools.cached_property
    def timed_call(self) -> TimedCall:
        flush = None
        if self._flusher:
            with self._problems.blaming():
                flush = self._held.enter_context(self._flusher())
        if self._by_device:
            return self._timed_on_device(self._restorer(flush))
        if flush:
            return TimedCall(self._one_by_one(self._restorer(flush)), shortest=0)
        timed_call = TimedCall(self._warm_runner)
        if self.last_launch < _LONGEST_WARMED:
            timed_call.run(1)  # Checking has filled the caches with other things.
        return timed_call

    def run_in_a_row(self, repeats: int) -> float:
        return self._warm_runner(repeats)

    def close(self) -> None:
        self.end_timing()
        # Only those that it has left as they were, since a call can change more than their values.
        if self._problems.reuses_inputs(self._call) and self._in_place == {}:
            self._problems.spare.keep(self._call.problem_file, self._inputs)
        self._inputs, self._in_place, self._returned, self._on_return = (), None, None, {}

    def end_timing(self) -> None:
        self._held.close()
        if timed_call := vars(self).pop("timed_call", None):
            self._usual = min(self._usual, timed_call.fastest)
        vars(self).pop("_warm_runner", None)

    @functools.cached_property
    def _warm_runner(self) -> Callable[[int], float]:
        restore = self._restorer()
        if self._in_place:
            return self._one_by_one(restore)
        return self._problems.blaming()(self._in_a_row)

    def _restorer(self, flush: Callable[[], None] | None = None) -> Callable[[], None]:
        """What it gives makes ready for a timed call, on the inputs as they first were."""
        problems, self._on_return, self._was_timed = self._problems, {}, True
        with problems.blaming():
            if self._in_place is None:
                self._in_place = self._changed()
            changed = self._in_place
            # Unless it is needed, its memory is the candidate's to use.
            before = problems.stored_inputs(self._call, 0) if changed else {}

        def restore() -> None:
            if not snapshots.restore(changed, before):
                self._inputs = problems.inputs(self._call)
            problems.wait()
            if flush:
                flush()

        return restore

    def _one_by_one(
        self, restore: Callable[[], None], ticks: Ticks | None = None
    ) -> Callable[[int], float]:
        """Gives the seconds for so many calls. With `ticks`, they are the device's."""

        def by_wall() -> float:
            restore()
            return self._in_a_row(1)

        def run(repeats: int) -> float:
            end, readings = clock.now() + _LONGEST_RESTORED_SAMPLE, list[float]()
            while len(readings) < repeats and (not readings or clock.now() < end):
                read = self._problems.clock.read
                readings.append(read(restore, self._queue) if ticks else by_wall())
            if ticks:
                ticks.note(readings, len(readings), 0.0)
            return max(sum(readings) / len(readings), _LEAST_SECONDS) * repeats

        return self._problems.blaming()(run)

    def _timed_on_device(self, restore: Callable[[], None]) -> TimedCall:
        with self._problems.blaming():
            self._problems.clock.require_work(restore, self._queue)
        ticks = Ticks(self._problems.clock.timer.tick)
        shortest = ticks.shortest_sample(self._sampling.precision)
        return TimedCall(self._one_by_one(restore, ticks), shortest=shortest, ticks=ticks)

    def _once_on_device(self) -> float:
        """One that waits may be compiling for new inputs, and counts as slow."""
        timer, start = self._problems.clock.timer, clock.now()
        seconds = timer.time_call(self._queue)
        self._problems.wait()
        return clock.now() - start if seconds is None else max(seconds - timer.tick, 0.0)

    def _queue(self) -> None:
        self._in_a_row(1, waits=False)

    def _in_a_row(self, repeats: int, *, waits: bool = True) -> float:
        """Keeps what the last call returned, to be judged."""
        call, inputs, wait = self._function, self._inputs, self._problems.wait
        reads, self._returned = self._is_plain is False, None
        start = clock.now()
        for _ in range(repeats - 1):
            if reads:
                snapshots.read(call(*inputs))
            else:
                call(*inputs)
        self._returned = call(*inputs)
        if reads:
            snapshots.read(self._returned)
        if waits:
            wait()
        seconds = clock.now() - start
        if not reads:
            is_plain = snapshots.is_plain(self._returned)
            if self._is_plain and not is_plain:
                message = "it returned an object that may put off its work, unlike its first call"
                raise CandidateError(Outcome.WRONG_RESULT, message)
            self._is_plain = is_plain
            if not is_plain:
                snapshots.read(self._returned)
        return seconds

    def _note_outputs(self) -> None:
        with self._problems.blaming("reading its outputs raised "):
            self._on_return = snapshots.take(outputs(self._returned, self._inputs), OUTPUTS)

    def _changed_since(self, returned: Any, before: snapshots.Snapshot) -> str | None:
        with self._problems.blaming("reading its outputs raised "):
            changed = snapshots.changed(outputs(returned, self._inputs), OUTPUTS, before)
        late = "was still being written after the call had returned; wait for that work"
        return f"{next(iter(changed))} {late}" if changed else None

    def _mismatch(self, actual: snapshots.Snapshot) -> str | None:
        problems, call, draw = self._problems, self._call, self._draw

        def against(answers: comparison.Answers) -> str | None:
            return comparison.mismatch(actual, answers, call.types, self._sampling)

        if draw in DRAWS:
            return against(problems.answers(call, draw))
        self._give(draw)
        right = problems.right_outputs(call, self._inputs)
        # The first inputs' tolerances save several runs of the reference, and nearly always serve.
        first = problems.answers(call, 0)
        if _shapes(first.outputs) == _shapes(right) and not against(replace(first, outputs=right)):
            return None
        return against(problems.with_sensitivity(call, draw, right))

    def _beside_a_repeat(self, draw: int) -> NewInputs:
        found = NewInputs(self._run_on(draw), self._usual, self._usual)
        if self._usual < math.inf and found.is_as_fast(on_host=not self._by_device):
            return found
        one, other = (self._problems.stored_inputs(self._call, each) for each in (0, draw))
        if _shapes(one) != _shapes(other):  # It may have compiled for the new ones.
            return replace(found, repeated=found.new)
        del one, other
        return replace(found, repeated=self._run_on(draw))

    def _run_on(self, draw: int) -> float:
        self._returned = None
        if draw not in DRAWS:
            self._problems.inputs(self._call, draw)  # Each time, so that both calls start alike.
        self._give(draw)
        self.set_up()
        seconds = self._launch(self._once_on_device) if self._by_device else self.launch()
        self.judge()
        return seconds

    def _give(self, draw: int) -> None:
        """In the same memory where that can be, as an answer may be remembered by address."""
        problems, self._draw = self._problems, draw
        with problems.blaming():
            if not snapshots.refill(self._inputs, INPUTS, problems.stored_inputs(self._call, draw)):
                self._inputs, self._in_place = (), None
                self._inputs = problems.inputs(self._call, draw)

    def _changed(self) -> dict[str, Any]:
        return snapshots.changed(self._inputs, INPUTS, self._problems.stored_inputs(self._call, 0))


def _shapes(found: snapshots.Snapshot) -> dict[str, tuple[int, ...] | None]:
    return {path: None if e.numbers is None else e.numbers.shape for path, e in found.items()}


def _copied(results: Any) -> Any:
    """None if they can't be, as tensors that are part of a graph can't."""
    with contextlib.suppress(RuntimeError, TypeError):
        return copy.deepcopy(results)
    return None
