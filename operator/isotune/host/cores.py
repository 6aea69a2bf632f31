"""Keeps isotune's own processes off the cores that any run on this machine holds as a device."""

import contextlib
import functools
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from isotune.host.locks import is_held

LOOK_SECONDS = 0.25
"""How soon a process notices that one of its cores has become a device."""


@functools.cache
def allowed() -> tuple[int, ...]:
    """The cores that this process was started on, before it stepped aside."""
    return tuple(sorted(os.sched_getaffinity(0)))


def key(core: int) -> str:
    return f"core {core}"


def untaken(cores: Iterable[int]) -> tuple[int, ...]:
    return tuple(core for core in cores if not is_held(key(core)))


def step_aside(otherwise: Collection[int] = ()) -> None:
    """Moves this process to cores that are no device. If all are, to `otherwise`, if given."""
    if cores := untaken(allowed()) or otherwise:
        for thread in Path("/proc/self/task").iterdir():
            move(int(thread.name), cores)


def move(thread: int, cores: Collection[int]) -> None:
    # It may have ended, or its cpuset may have shrunk.
    with contextlib.suppress(OSError):
        if os.sched_getaffinity(thread) != set(cores):
            os.sched_setaffinity(thread, cores)
