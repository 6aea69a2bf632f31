"""A GPU whose launches give recorded samples, on a clock that moves only when it is told to."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, cycle
from typing import Any

from isotune_runner.build.program import Program
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda.guard import NvidiaGuard
from isotune_runner.devices.guard import Findings
from isotune_runner.measure.device_session import DeviceSession, Setting
from isotune_runner.measure.worker import Worker

INFO = DeviceInfo("cuda", "replayed", "replayed")


class ReplayedGpu:
    """The back end, the device and its guard, which sees no stranger. A binary is a row's key."""

    stretch = NvidiaGuard.stretch

    def __init__(self, samples: Mapping[str, Sequence[float]]) -> None:
        self.now, self.step = 0.0, ""
        self.seconds: Counter[str] = Counter()
        """Of every launch, by the step that made it."""
        self.launches = self.flushes = self.stretches = 0
        self._samples = samples
        self._later: dict[str, Iterator[float]] = {}

    def clock(self) -> float:
        return self.now

    def open_device(self, info: DeviceInfo) -> "ReplayedGpu":
        return self

    def load(self, program: Program, buffers: object) -> "_Executable":
        """Each load begins with the first sample, which holds what a first launch costs. The
        others follow in their order, from where the last load stopped, and then over again."""
        first, *others = self._samples[key := program.binary.decode()]
        later = self._later.setdefault(key, cycle(others or [first]))
        return _Executable(self, chain([first], later))

    def tick(self) -> float:
        return 0.0

    def flush_cache(self) -> None:
        self.flushes += 1

    def attach(self) -> None:
        pass

    def begin(self) -> None:
        pass

    def before(self) -> None:
        pass

    def after(self) -> None:
        self.stretches += 1

    def findings(self) -> Findings:
        return Findings()


@dataclass
class _Executable:
    gpu: ReplayedGpu
    samples: Iterator[float]
    host_seconds: float = 0.0

    def run(self, repeats: int) -> float:
        gpu, seconds = self.gpu, sum(next(self.samples) for _ in range(repeats))
        gpu.now += seconds
        gpu.seconds[gpu.step] += seconds
        gpu.launches += repeats
        return seconds

    def close(self) -> None:
        pass


class InProcess(Worker):
    """A worker that calls the real bench here, where the clock is."""

    alive = True

    def __init__(self, gpu: ReplayedGpu, setting: Setting) -> None:
        self._gpu, self._bench = gpu, DeviceSession(gpu, setting, lambda _: gpu, gpu.clock)
        self.setting, self.loaded = setting, set()

    def undisturbed(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    async def open(self) -> None:
        pass

    async def stop(self) -> None:
        pass

    async def call(
        self, seconds: float, limit: str, method: Callable[..., Any], *arguments: Any
    ) -> Any:
        self._gpu.step = method.__name__
        return method(self._bench, *arguments)
