"""The monitor of any device that computes on the host's cores."""

import contextlib
from collections.abc import Callable

from isotune_runner.devices import host
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cpu.guard import CpuGuard
from isotune_runner.devices.guard import Guard
from isotune_runner.devices.monitor import Flusher, Monitor


class HostMonitor(Monitor):
    def guard(self, parent: int | None = None) -> Guard:
        return CpuGuard(self.device.cores, parent)

    def flusher(self) -> Flusher:
        return lambda: contextlib.nullcontext(host.Evictor().evict)


class CpuMonitor(HostMonitor):
    def synchronizer(self) -> Callable[[], None]:
        return lambda: None  # A call that has returned is done.


def monitor(device: DeviceInfo) -> Monitor:
    return CpuMonitor(device)
