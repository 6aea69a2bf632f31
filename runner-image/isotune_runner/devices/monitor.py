"""What isotune can learn of a device, and do to it, without opening it."""

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.guard import Guard, Unwatched

Flusher = Callable[[], contextlib.AbstractContextManager[Callable[[], None]]]
"""Gives a function that flushes the device's cache. Its memory is given back at the end."""


@dataclass(frozen=True)
class Usage:
    """None stands for what the driver does not tell."""

    shared: str | None = None
    """What the device is, if it is not whole. Time-slicing can't be seen from here."""
    mps: bool = False
    exclusive: bool = False
    utilization: int | None = None
    memory_used: int | None = None
    memory_total: int | None = None
    processes: int | None = None


class MemoryUsage(Protocol):
    """In bytes, or None if the driver does not tell."""

    def free(self) -> int | None: ...

    def held_by(self, pids: Collection[int]) -> int | None: ...


class UseDetector(Protocol):
    def touched(self) -> bool | None:
        """Whether this process, or one that it started, has used the device. None if unknown."""


class CallTimer(Protocol):
    @property
    def tick(self) -> float: ...

    @property
    def sees_all_streams(self) -> bool:
        """If not, it sees those that wait for the default stream, and that it waits for."""

    def time_call(self, call: Callable[[], object]) -> float | None:
        """The device's seconds for what the call queues. None if the call waited for the device.

        The timer's own mean cost is taken off, so a reading of no work may be below zero.
        """


class Monitor:
    """This one knows nothing. A kind of device overrides what its driver can tell or do."""

    longest_gap: float | None = None
    """If its guard probes for others' turns on the device, the longest gap that is harmless."""

    def __init__(self, device: DeviceInfo) -> None:
        self.device = device

    def guard(self, parent: int | None = None) -> Guard:
        """Make it before the device is opened, so that it sees the device without us.

        With `parent`, it is for the runner's main process, and the candidate is all that `parent`
        starts. Call `before` while that has started nothing, and `after` while it still lives.
        """
        return Unwatched(f"nothing checks for other users of {self.device.model}")

    def usage(self) -> Usage:
        return Usage()

    def memory(self) -> MemoryUsage | None:
        return None

    def energy_counter(self) -> Callable[[], int | None] | None:
        """Reads the millijoules used so far."""
        return None

    # The rest serve users' code that opens the device by itself.

    def variables(self) -> dict[str, str]:
        """Those that let a process see this device and no other."""
        return {}

    def use_detector(self) -> UseDetector | None:
        """Make it before the candidate runs."""
        return None

    def is_open(self) -> bool:
        """Whether the code has opened the device in this process."""
        return False

    def synchronizer(self) -> Callable[[], None] | None:
        """Waits for all work on the device, whichever library queued it. None if nothing can."""
        return None

    def flusher(self) -> Flusher | None:
        return None

    def call_timer(self) -> Callable[[], CallTimer] | None:
        """Call what it gives once the code has opened the device."""
        return None
