"""A problem with its buffers on the device, which every candidate for that problem shares."""

from contextlib import ExitStack, closing
from pathlib import Path

from isotune_runner.check import problem_cache
from isotune_runner.check.guard_zone import GuardedBuffer
from isotune_runner.check.problem import Problem
from isotune_runner.devices.base import Executable, OpenDevice


class DeviceBuffers:
    def __init__(self, device: OpenDevice, file: Path) -> None:
        self.file, self.users = file, 0
        self.problem: Problem = problem_cache.load(file)
        self.last_run: Executable | None = None
        """Whose results the buffers hold."""
        self.arrays: dict[str, GuardedBuffer] = {}
        with ExitStack() as held:
            for each in self.problem.arguments:
                size, zone = each.initial.nbytes, self.problem.guard_zone
                buffer = GuardedBuffer(device, each.name, size, zone)
                self.arrays[each.name] = held.enter_context(closing(buffer))
            self._held = held.pop_all()

    def close(self) -> None:
        self._held.close()
