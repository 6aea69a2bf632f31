"""A built program on the device: how it is loaded, checked, and run for timing."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from isotune.protocol.messages import Sampling
from isotune.schema.trial import Outcome
from isotune_runner.build.program import Program
from isotune_runner.check.comparison import difference
from isotune_runner.check.device_buffers import DeviceBuffers
from isotune_runner.check.guard_zone import GuardedBuffer
from isotune_runner.check.problem import Argument, BufferCheck
from isotune_runner.devices.base import Backend, DeviceInfo, OpenDevice
from isotune_runner.errors import CandidateError, Unavailable
from isotune_runner.measure import clock
from isotune_runner.measure.loader import BuiltCandidate
from isotune_runner.measure.new_inputs import NewInputs
from isotune_runner.measure.timed_call import TimedCall
from isotune_runner.measure.timer_error import Ticks
from isotune_runner.processes.leak_detector import LeakDetector

# Restoring or flushing may take far longer than the kernel, so a sample's repeats end after this.
_LONGEST_ONE_BY_ONE = 0.01
# On a GPU, and on the host, where an interrupt takes ten microseconds.
_SHORTEST_SAMPLE = {False: 1e-4, True: 1e-3}


@dataclass(frozen=True)
class BuiltProgram(BuiltCandidate):
    program: Program
    check: BufferCheck | None = None


class ProgramLoader:
    interpreted = False

    def __init__(self, problem_file: Path | None = None) -> None:
        """`problem_file` holds a problem that every candidate has, to go on the device at once."""
        self._common_problem = problem_file

    def open(self, backend: Backend, device: DeviceInfo, sampling: Sampling) -> None:
        self._device, self._info, self._sampling = backend.open_device(device), device, sampling
        self._leak_detector = LeakDetector(device.traits.is_host, len(device.cores))
        self._buffers: dict[Path, DeviceBuffers] = {}
        try:
            if self._common_problem:
                self._buffers_for(self._common_problem)
        except CandidateError as error:
            message = f"{device.model} can't hold the inputs and outputs: {error}"
            raise Unavailable(message) from None

    def has_device(self) -> bool:
        return True

    def prepare(self, built: BuiltProgram) -> bool:
        return False

    def load(self, built: BuiltProgram) -> "LoadedProgram":
        buffers = self._buffers_for(built.problem_file)
        return LoadedProgram(
            self._device, self._info.on_host, self._sampling, buffers, built.program, built.check
        )

    def is_tidy(self, for_a_trial: bool) -> bool:
        return not self._leak_detector.exist()

    def _buffers_for(self, file: Path) -> DeviceBuffers:
        if file not in self._buffers:
            # Those that are not in use go first, to make room.
            for unused in [name for name, each in self._buffers.items() if not each.users]:
                self._buffers.pop(unused).close()
            self._buffers[file] = DeviceBuffers(self._device, file)
        return self._buffers[file]


class LoadedProgram:
    def __init__(
        self,
        device: OpenDevice,
        on_host: bool,
        sampling: Sampling,
        buffers_of_problem: DeviceBuffers,
        program: Program,
        check: BufferCheck | None = None,
    ) -> None:
        self._check, self._on_host = check, on_host
        self.buffers_of_problem, self._device, self._program = buffers_of_problem, device, program
        self._buffers = dict(buffers_of_problem.arrays)
        self.last_launch = 0.0
        self._by_wall = sampling.clock == "wall"
        self._ticks = Ticks(0.0 if self._by_wall else device.tick())
        with ExitStack() as held:
            for name, size in program.scratch.items():
                buffer = GuardedBuffer(device, name, size, buffers_of_problem.problem.guard_zone)
                self._buffers[name] = held.enter_context(closing(buffer))
            self._load()
            held.callback(lambda: self._executable.close())
            self._arm()
            self._held = held.pop_all()
        buffers_of_problem.users += 1

        arguments = buffers_of_problem.problem.arguments
        self._restored = {each.name: each.initial for each in arguments if each.restored}
        self._filled = {name: np.frombuffer(v, np.uint8) for name, v in program.filled.items()}
        self._restored |= self._filled
        self._is_cold = (sampling.cache or ("warm" if on_host else "cold")) == "cold"
        shortest = self._ticks.shortest_sample(sampling.precision)
        if not self._is_cold:
            shortest = max(shortest, _SHORTEST_SAMPLE[on_host or self._by_wall])
        singly = self._is_cold or self._restored or self._by_wall
        run = self._run_one_by_one if singly else self._run_batch
        self.timed_call = TimedCall(
            run, self._prepare if self._is_cold else None, shortest, self._ticks
        )

    def run_in_a_row(self, repeats: int) -> float:
        if not self._restored:
            return self._run(repeats)
        seconds = 0.0
        for _ in range(repeats):
            self._restore()
            seconds += self._run(1)
        return seconds

    def set_up(self, arguments: Sequence[Argument] = ()) -> None:
        for argument in arguments or self.buffers_of_problem.problem.arguments:
            self._buffers[argument.name].memory.write(argument.initial)
        for name, size in self._program.scratch.items():
            # New memory may still hold an earlier candidate's partial results.
            contents = self._filled.get(name)
            junk = np.broadcast_to(np.uint8(0xFF), size)
            self._buffers[name].memory.write(junk if contents is None else contents)

    def launch(self) -> float:
        seconds = self._run(1)
        self.last_launch = seconds - self._executable.host_seconds
        return seconds

    def judge(self, arguments: Sequence[Argument] = ()) -> None:
        """Makes every check that there is, of a run that started from these contents."""
        arguments = arguments or self.buffers_of_problem.problem.arguments
        # These are read first, so that work which is still going on has no time to end.
        outputs = [(each, self.contents(each)) for each in arguments if each.expected is not None]
        self.check_bounds()
        self._check_inputs(arguments)
        for each, found in outputs:
            if message := difference(each, found):
                _wrong(message)
        if self._check and (message := self._check(self.read)):
            _wrong(message)

    def run_on(self, arguments: Sequence[Argument] = ()) -> None:
        self.set_up(arguments)
        self.launch()
        self.judge(arguments)

    def check_again(self, *, alone: bool = True) -> NewInputs:
        problem = self.buffers_of_problem.problem
        if not (alone and self.buffers_of_problem.last_run is self._executable):
            if alone:
                self._check_inputs(problem.arguments)
            else:
                self._arm()
            self.set_up()
            self.run_in_a_row(2 if self.timed_call.fastest < _LONGEST_ONE_BY_ONE else 1)
        self.judge()
        self.run_on(problem.fresh or problem.arguments)
        return self._beside_a_repeat(flush=False)

    def time_new_inputs(self) -> NewInputs:
        """A program that is loaded again remembers nothing."""
        problem = self.buffers_of_problem.problem
        self._executable.close()
        self._load()
        self.set_up()
        self.launch()
        self.set_up(fresh := problem.fresh or problem.arguments)
        self._device.flush_cache()  # Filling the outputs may have evicted the inputs.
        self.launch()
        self.judge(fresh)
        return self._beside_a_repeat(flush=True)

    def _beside_a_repeat(self, *, flush: bool) -> NewInputs:
        """Outputs and scratch stay as they are, as between timed calls."""
        problem, usual = self.buffers_of_problem.problem, self.timed_call.fastest
        found = NewInputs(max(self.last_launch - self._device.tick(), 0.0), usual, usual)
        if usual < math.inf and found.is_as_fast(self._on_host):
            return found
        for each in problem.fresh or problem.arguments:
            if each.constant or each.restored:
                self._buffers[each.name].memory.write(each.initial)
        for name, contents in self._filled.items():
            self._buffers[name].memory.write(contents)
        if flush:
            self._device.flush_cache()
        return replace(found, repeated=self.launch())

    def check_bounds(self) -> None:
        for name, buffer in self._buffers.items():
            if where := buffer.stray_write():
                _wrong(f"{name}: written {where}")

    def contents(self, argument: Argument) -> NDArray[Any]:
        actual = np.empty(argument.initial.shape, argument.initial.dtype)
        self.read(argument.name, actual)
        return actual

    def end_timing(self) -> None:
        """The device keeps what a flush needs."""

    def close(self) -> None:
        self._held.close()
        self.buffers_of_problem.users -= 1
        # Its timed call refers back to it, so without this they would last until a collection.
        self._restored, self._buffers = {}, {}
        del self.timed_call

    def _load(self) -> None:
        memory = {name: buffer.memory for name, buffer in self._buffers.items()}
        self._executable = self._device.load(self._program, memory)

    def _arm(self) -> None:
        for buffer in self._buffers.values():
            buffer.arm()

    def _run(self, repeats: int) -> float:
        self.buffers_of_problem.last_run = self._executable
        return self._executable.run(repeats)

    def read(self, name: str, destination: NDArray[Any]) -> None:
        self._buffers[name].memory.read(destination)

    def _check_inputs(self, arguments: Sequence[Argument]) -> None:
        for each in arguments:
            if not each.constant:
                continue
            # As floats, a NaN would differ from itself. No integer is as wide as a complex128.
            bits = f"u{size}" if (size := each.initial.itemsize) <= 8 else f"V{size}"
            changed = self.contents(each).view(bits) != each.initial.view(bits)
            if changed.any():
                place = [int(n) for n in np.unravel_index(changed.argmax(), changed.shape)]
                _wrong(
                    f"{each.name}: an input was changed, first at {place}; if that is meant, "
                    "give it role: inout"
                )

    def _restore(self) -> None:
        for name, contents in self._restored.items():
            self._buffers[name].memory.write(contents)

    def _prepare(self) -> None:
        self._restore()
        if self._is_cold:
            self._device.flush_cache()

    def _run_batch(self, repeats: int) -> float:
        seconds = self._run(repeats)
        self._ticks.note([seconds], repeats, self._executable.host_seconds)
        return seconds

    def _run_one_by_one(self, repeats: int) -> float:
        """Times each run by itself, so that the copies and flushes between runs don't count."""
        deadline, readings, waited = time.monotonic() + _LONGEST_ONE_BY_ONE, list[float](), 0.0
        while len(readings) < repeats and (not readings or time.monotonic() < deadline):
            if readings or not self._is_cold:  # `TimedCall.get_ready` has made the first one cold.
                self._prepare()
            start = clock.now()
            seconds = self._run(1)
            readings.append(clock.now() - start if self._by_wall else seconds)
            waited += self._executable.host_seconds
        self._ticks.note(readings, len(readings), waited)
        return sum(readings) * repeats / len(readings)


def _wrong(message: str) -> NoReturn:
    # It may have written out of bounds, too.
    raise CandidateError(Outcome.WRONG_RESULT, message, spoils_process=True)
