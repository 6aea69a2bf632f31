"""Which of a GPU's users are ours: this process and its descendants."""

import contextlib
import os
import resource
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from isotune_runner.processes import process_tree

# Every context of CUDA or OpenCL maps this. A process that only uses NVML may have it open.
_UNIFIED_MEMORY = "/dev/nvidia-uvm"
# Graphics keeps the first open, and anything under WSL the second.
_OTHER_DEVICES = ("/dev/nvidia-modeset", "/dev/dxg")


@dataclass(frozen=True)
class OwnProcesses:
    """Our processes at one moment."""

    numbers: frozenset[int]
    """Of the living and the dead, with their threads', which some drivers give for a PID."""
    holders: dict[int, frozenset[int]]
    """Those that may have a context, each with its own numbers."""
    alone: bool
    """Whether this process has no child, and has lost none since the last scan."""

    @property
    def other_holders(self) -> bool:
        return bool(self.holders.keys() - {os.getpid()})


class ProcessScanner:
    def __init__(self) -> None:
        self.attached = False
        self._numbers: set[int] = set()
        self._reaped = _page_faults_of_reaped_children()

    def take(self) -> OwnProcesses:
        own = os.getpid()
        members = {
            pid: frozenset([pid, *process_tree.threads(pid)]) for pid in process_tree.members(own)
        }
        self._numbers.update(*members.values())
        holders = {
            pid: numbers
            for pid, numbers in members.items()
            if (pid == own and self.attached) or _may_have_a_context(pid)
        }
        earlier, self._reaped = self._reaped, _page_faults_of_reaped_children()
        return OwnProcesses(
            frozenset(self._numbers), holders, len(members) == 1 and earlier == self._reaped
        )


def managed_memory(ours_now: OwnProcesses) -> int:
    """At most so many bytes of ours are managed memory, which NVML charges to no process."""
    total = 0
    for pid in ours_now.holders:
        with contextlib.suppress(OSError):
            total += _unified_memory(pid)
    return total


def _page_faults_of_reaped_children() -> int:
    """It grows with each child that is waited for, however briefly that lived."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt


def _may_have_a_context(pid: int) -> bool:
    try:
        return _unified_memory(pid) > 0 or any(each in _OTHER_DEVICES for each in _open_files(pid))
    except PermissionError:
        return True
    except OSError:
        return False


def _unified_memory(pid: int) -> int:
    lines = Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines()
    ranges = [line.split()[0].split("-") for line in lines if _UNIFIED_MEMORY in line]
    return sum(int(end, 16) - int(start, 16) for start, end in ranges)


def _open_files(pid: int) -> Iterator[str]:
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            yield str(link.readlink())
