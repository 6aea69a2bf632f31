"""A program that is loaded on the device: how it is checked, and how it is run for timing."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from isotune.protocol.messages import Sampling
from isotune.schema.trial import Outcome
from isotune_runner.build.program import Argument, Program
from isotune_runner.check.comparison import difference
from isotune_runner.check.device_buffers import DeviceBuffers
from isotune_runner.check.guard_zone import GuardedBuffer
from isotune_runner.devices.base import OpenDevice
from isotune_runner.errors import CandidateError
from isotune_runner.measure.timed_call import TimedCall
from isotune_runner.measure.timer_error import Ticks

# Restoring or flushing may take far longer than the kernel, so a sample's repeats end after this.
_LONGEST_ONE_BY_ONE = 0.01
# On a GPU, and on the host, where an interrupt takes ten microseconds.
_SHORTEST_SAMPLE = {False: 1e-4, True: 1e-3}


class LoadedProgram:
    def __init__(
        self,
        device: OpenDevice,
        on_host: bool,
        sampling: Sampling,
        buffers_of_problem: DeviceBuffers,
        program: Program,
    ) -> None:
        self.buffers_of_problem, self._device, self._program = buffers_of_problem, device, program
        self._buffers = dict(buffers_of_problem.arrays)
        self.last_launch = 0.0
        """The device's seconds for the last checked run, less any in which it may have waited."""
        self._by_wall = sampling.clock == "wall"
        self._ticks = Ticks(0.0 if self._by_wall else device.tick())
        with ExitStack() as held:
            for name, size in program.scratch.items():
                buffer = GuardedBuffer(device, name, size, buffers_of_problem.problem.guard_zone)
                self._buffers[name] = held.enter_context(closing(buffer))
            executable = device.load(program, {n: b.memory for n, b in self._buffers.items()})
            self._executable = held.enter_context(closing(executable))
            for buffer in self._buffers.values():
                buffer.arm()
            self._held = held.pop_all()

        arguments = buffers_of_problem.problem.arguments
        self._restored = {each.name: each.initial for each in arguments if each.restored}
        self._restored |= program.filled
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
        """With no flush between runs, whose energy would count as theirs."""
        if not self._restored:
            return self._executable.run(repeats)
        seconds = 0.0
        for _ in range(repeats):
            self._restore()
            seconds += self._executable.run(1)
        return seconds

    def set_up(self, arguments: Sequence[Argument]) -> None:
        """Leaves nothing of any earlier candidate in the buffers."""
        for argument in arguments:
            self._buffers[argument.name].memory.write(argument.initial)
        for name, size in self._program.scratch.items():
            # New memory may still hold an earlier candidate's partial results.
            contents = self._program.filled.get(name)
            junk = np.broadcast_to(np.uint8(0xFF), size)
            self._buffers[name].memory.write(junk if contents is None else contents)

    def launch(self) -> float:
        seconds = self._executable.run(1)
        self.last_launch = seconds - self._executable.host_seconds
        return seconds

    def judge(self, arguments: Sequence[Argument]) -> None:
        """Makes every check that there is, of a run that started from these contents."""
        self.check_zones()
        self._check_inputs(arguments)
        for each in arguments:
            if each.expected is not None and (message := difference(each, self.contents(each))):
                _wrong(message)
        if self._program.check and (message := self._program.check(self._read)):
            _wrong(message)

    def run_on(self, arguments: Sequence[Argument]) -> None:
        self.set_up(arguments)
        self.launch()
        self.judge(arguments)

    def check_again(self, *, alone: bool = True) -> None:
        """After timing, on other inputs, which shows an answer that was only remembered.

        Unless it was `alone` on its table, what the buffers hold now may be another's doing.
        """
        problem = self.buffers_of_problem.problem
        try:
            if alone:
                self._check_inputs(problem.arguments)
            else:
                for buffer in self._buffers.values():
                    buffer.arm()
            self.run_on(problem.fresh or problem.arguments)
        except CandidateError as error:
            if error.outcome is Outcome.WRONG_RESULT:
                _wrong(f"right at first, but not after timing: {error}")
            raise

    def check_zones(self) -> None:
        for name, buffer in self._buffers.items():
            if (offset := buffer.overrun()) is not None:
                _wrong(f"{name}: written past its end, first at {offset} bytes beyond it")

    def contents(self, argument: Argument) -> NDArray[Any]:
        actual = np.empty(argument.initial.shape, argument.initial.dtype)
        self._read(argument.name, actual)
        return actual

    def close(self) -> None:
        self._held.close()
        # Its timed call refers back to it, so without this they would last until a collection.
        self._restored, self._buffers = {}, {}
        del self.timed_call

    def _read(self, name: str, destination: NDArray[Any]) -> None:
        self._buffers[name].memory.read(destination)

    def _check_inputs(self, arguments: Sequence[Argument]) -> None:
        for each in arguments:
            if not each.constant:
                continue
            bits = f"u{each.initial.itemsize}"  # As floats, a NaN would differ from itself.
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
        seconds = self._executable.run(repeats)
        self._ticks.note([seconds], repeats, self._executable.host_seconds)
        return seconds

    def _run_one_by_one(self, repeats: int) -> float:
        """Times each run by itself, so that the copies and flushes between runs don't count."""
        deadline, readings, waited = time.monotonic() + _LONGEST_ONE_BY_ONE, list[float](), 0.0
        while len(readings) < repeats and (not readings or time.monotonic() < deadline):
            if readings or not self._is_cold:  # `TimedCall.get_ready` has made the first one cold.
                self._prepare()
            start = time.perf_counter()
            seconds = self._executable.run(1)
            readings.append(time.perf_counter() - start if self._by_wall else seconds)
            waited += self._executable.host_seconds
        self._ticks.note(readings, len(readings), waited)
        return sum(readings) * repeats / len(readings)


def _wrong(message: str) -> NoReturn:
    # It may have written out of bounds, too.
    raise CandidateError(Outcome.WRONG_RESULT, message, spoils_process=True)
