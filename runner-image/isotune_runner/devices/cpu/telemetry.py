"""What Linux counts of who ran on which core, and who waited. Times are in seconds."""

import contextlib
import os
import resource
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from isotune_runner.processes import process_tree

TICK = 1 / os.sysconf("SC_CLK_TCK")
"""The grain of /proc/stat, and of a process's total for its ended children."""


@dataclass(frozen=True)
class CpuUsage:
    """Of a process and its descendants, so far."""

    ran: float
    """With that of the threads and processes that have ended."""
    threads: dict[int, tuple[float, float]] = field(default_factory=dict)
    """How long each live thread has run, and how long it has waited for a core."""


@dataclass(frozen=True)
class CoreTimes:
    busy: float = 0.0
    idle: float = 0.0
    stolen: float = 0.0
    """By interrupts, or by the hypervisor."""


def read(path: str | Path) -> bytes:
    """A third of the cost of `Path.read_bytes`, which counts around every sample."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)


def thread_times(folder: str = "/proc/thread-self") -> tuple[float, float]:
    ran, waited, _ = read(f"{folder}/schedstat").split()
    return 1e-9 * int(ran), 1e-9 * int(waited)


def counts_waiting() -> bool:
    """A kernel may lack the file, or fill it with zeros."""
    try:
        return int(read("/proc/thread-self/schedstat").split()[2]) > 0
    except (OSError, ValueError, IndexError):
        return False


def process_time(pid: int) -> float:
    """0 if it has gone. The clock's number is the one that `clock_getcpuclockid` would give."""
    try:
        return time.clock_gettime((~pid << 3) | 2)
    except OSError:
        return 0.0


def usage(pids: Collection[int], without: int | None = None) -> CpuUsage:
    """Of the process `without`, only its ended children count."""
    ran, threads = 0.0, {}
    for pid in pids:
        ran += _ended_children(pid)
        if pid == without:
            continue
        # Before the threads, since it also brings the calling thread's counter up to date.
        ran += process_time(pid)
        for thread in process_tree.threads(pid):
            with contextlib.suppress(OSError, ValueError):
                threads[thread] = thread_times(f"/proc/{pid}/task/{thread}")
    return CpuUsage(ran, threads)


def core_times() -> dict[int, CoreTimes]:
    found = {}
    with contextlib.suppress(OSError, ValueError), Path("/proc/stat").open("rb") as lines:
        for line in lines:
            if not line.startswith(b"cpu"):
                break
            name, *ticks = line.split()
            user, nice, system, idle, disk, hard, soft, steal = map(int, ticks[:8])
            if name != b"cpu":
                times = user + nice + system, idle + disk, hard + soft + steal
                found[int(name[3:])] = CoreTimes(*(TICK * each for each in times))
    return found


def users_of(cores: Collection[int]) -> dict[tuple[int, str], float]:
    """CPU time by process, over the threads that last ran on these cores."""
    found: dict[tuple[int, str], float] = {}
    for pid in (int(each.name) for each in Path("/proc").iterdir() if each.name.isdigit()):
        name = ""
        for thread in process_tree.threads(pid):
            with contextlib.suppress(OSError, ValueError, IndexError):
                called, fields = _stat(f"/proc/{pid}/task/{thread}")
                name = name or called
                if int(fields[36]) in cores:
                    ran = TICK * (int(fields[11]) + int(fields[12]))
                    found[pid, name] = found.get((pid, name), 0.0) + ran
    return found


def _ended_children(pid: int) -> float:
    if pid == os.getpid():
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        return ended.ru_utime + ended.ru_stime
    try:
        fields = _stat(f"/proc/{pid}")[1]
        return TICK * (int(fields[13]) + int(fields[14]))
    except (OSError, IndexError):
        return 0.0


def _stat(folder: str) -> tuple[str, list[bytes]]:
    """The name, which may hold anything, and the fields after it."""
    head, _, tail = read(f"{folder}/stat").rpartition(b")")
    return head.partition(b"(")[2].decode(errors="replace"), tail.split()
