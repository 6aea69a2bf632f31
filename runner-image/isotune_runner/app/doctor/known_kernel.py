"""A kernel whose length is known without the timer that is being checked."""

import struct
import time
from contextlib import closing

from isotune.protocol.messages import Sampling
from isotune_runner.build.program import Launch, Program
from isotune_runner.devices import guard_for
from isotune_runner.devices.base import Backend, DeviceInfo, Executable, SpinBinary
from isotune_runner.measure.sampling import sample_until_precise
from isotune_runner.measure.timed_call import TimedCall
from isotune_runner.measure.timing import Timing

_SAMPLING = Sampling(precision=0.01, max_samples=15)
_ALLOWANCE = 5.0
_FEWEST_STEPS, _MOST_STEPS = 10_000, 10**11


class SpinKernel:
    """What a worker holds, be it the one that is timed or the intruder."""

    def __init__(self, backend: Backend, info: DeviceInfo, spin: SpinBinary, guarded: bool) -> None:
        self._guard = guard_for(info) if guarded else None
        self._device, self._binary = backend.open_device(info), spin.binary
        if self._guard:
            self._guard.attach()
        self._out = self._device.allocate(8)
        self._has_clock = spin.has_clock
        self._per_second = 1e9 if self._has_clock else self._steps_per_second()

    def time(self, seconds: float) -> tuple[Timing, list[float]]:
        """As a candidate is timed. Also gives each run's time, over the time that it truly took."""
        assert self._guard
        ratios = []
        with closing(self._load(round(seconds * self._per_second))) as executable:

            def run(repeats: int) -> float:
                start = time.perf_counter()
                measured = executable.run(repeats)
                ratios.append(measured / (time.perf_counter() - start))
                return measured

            executable.run(1)
            timing = sample_until_precise(
                TimedCall(run, shortest=0), self._guard, _SAMPLING, _ALLOWANCE
            )
        return timing, [each / seconds for each in timing.samples] if self._has_clock else ratios

    def spin(self, seconds: float, lifetime: float) -> None:
        end = time.monotonic() + lifetime
        with closing(self._load(round(seconds * self._per_second))) as executable:
            while time.monotonic() < end:
                executable.run(1)

    def _load(self, length: int) -> Executable:
        launch = Launch("isotune_spin", ("out", "length"))
        program = Program(self._binary, (launch,), scalars={"length": struct.pack("Q", length)})
        return self._device.load(program, {"out": self._out})

    def _steps_per_second(self) -> float:
        steps = _FEWEST_STEPS
        while True:
            with closing(self._load(steps)) as executable:
                executable.run(1)
                start = time.perf_counter()
                executable.run(1)
                if (elapsed := time.perf_counter() - start) > 0.01 or steps >= _MOST_STEPS:
                    return steps / elapsed
            steps *= 30
