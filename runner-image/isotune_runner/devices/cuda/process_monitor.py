"""Who else has a context on a GPU, from NVML's process lists and from its count of memory."""

import platform
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from isotune_runner.devices.cuda.nvml import MPS_SERVER, Gpu, Process
from isotune_runner.devices.cuda.own_processes import OwnProcesses, ProcessScanner, managed_memory

MIB = 2**20
# The driver's own needs grow with ours, as page tables do.
_MOST_UNACCOUNTED, _OVERHEAD_SHARE = 256 * MIB, 0.02
# A display server keeps about 4 MiB on each GPU that it does not draw with.
_LEAST_FOR_A_SCREEN = 16 * MIB
_DISPLAY_SERVERS = ("xorg", "xwayland", "gnome-shell", "kwin", "mutter", "sway", "hyprland")
# There the GPU's memory may also serve the host, as on Grace Hopper and Jetson.
_HOST_USES_GPU_MEMORY = platform.machine() == "aarch64"
MOST_NAMED = 3
# In seconds: how long the driver and /proc may disagree about a process that starts or ends.
_SETTLING, _NAP = 0.5, 0.05


@dataclass(frozen=True)
class GpuUsers:
    ours_now: OwnProcesses
    listed: bool = False
    """Whether the driver lists processes."""
    unaccounted: int | None = None
    """Bytes that no listed process holds. None if some might be ours."""
    trouble: str | None = None
    bystanders: dict[int, str] = field(default_factory=dict)
    """Graphics processes, described, by PID. They are harmless while they stay idle."""
    screen: str | None = None
    """One of them that may draw with this GPU."""
    proxies: frozenset[int] = frozenset()
    """Processes to which our own work may be charged."""


class ProcessMonitor:
    def __init__(self, gpu: Gpu, scanner: ProcessScanner) -> None:
        self._gpu, self._scanner = gpu, scanner
        self._troubled = False
        self._unexplained_since: dict[int, float] = {}
        self._strangers: set[int] = set()

    def poll(self) -> GpuUsers:
        """New trouble counts only if it lasts, so reporting it takes half a second."""
        end = time.monotonic() + (0 if self._troubled else _SETTLING)
        while (users := self._read()).trouble and time.monotonic() < end:
            time.sleep(_NAP)
        self._troubled = bool(users.trouble)
        return users

    def _read(self) -> GpuUsers:
        # Memory is read twice, since a process of ours may allocate or free some meanwhile.
        earlier, listed = self._gpu.memory_allocated(), self._gpu.processes()
        later, ours_now = self._gpu.memory_allocated(), self._scanner.take()
        allocated = None if earlier is None or later is None else min(earlier, later)
        unaccounted = _unaccounted(allocated, listed, ours_now)

        unknown = [each for each in listed or () if each.pid not in ours_now.numbers]
        names = {each.pid: self._name(each.pid) for each in unknown}
        # It runs its clients' kernels, ours too. They are listed by themselves.
        proxies = frozenset(pid for pid, name in names.items() if name == MPS_SERVER)
        drawing = [e for e in unknown if e.kind == "graphics" or _is_display_server(names[e.pid])]
        suspects = [each for each in unknown if each not in drawing and each.pid not in proxies]
        trouble = self._describe_foreign(suspects, _unlisted(ours_now, listed or ()), names)
        if (
            not trouble
            and allocated
            and unaccounted
            and _is_too_much(unaccounted, allocated, ours_now)
        ):
            trouble = (
                f"{unaccounted // MIB} MiB of the GPU's memory is held by a process that NVML "
                "does not list, as one in another container would be"
            )
        drawing.sort(key=lambda each: not _is_display_server(names[each.pid]))
        bystanders = {each.pid: _described(each, names[each.pid]) for each in drawing}
        screen = next((bystanders[each.pid] for each in drawing if _may_draw(each)), None)
        return GpuUsers(
            ours_now, listed is not None, unaccounted, trouble, bystanders, screen, proxies
        )

    def _name(self, pid: int) -> str:
        return PurePath((self._gpu.process_name(pid) or "").partition(" ")[0]).name[:40]

    def _describe_foreign(
        self, suspects: list[Process], ours: int, names: dict[int, str]
    ) -> str | None:
        """As many as `ours` of the suspects may be our own processes under other numbers."""
        now, pids = time.monotonic(), {each.pid for each in suspects}
        since = {} if ours else {pid: self._unexplained_since.get(pid, now) for pid in pids}
        # One that was there while we had no context is a stranger still, once we have one.
        lasting = {pid for pid, start in since.items() if now - start > _SETTLING / 2}
        self._unexplained_since, self._strangers = since, (self._strangers & pids) | lasting
        if certain := [each for each in suspects if not ours or each.pid in self._strangers]:
            named = [_described(each, names[each.pid]) for each in certain[:MOST_NAMED]]
            more = f" and {len(certain) - len(named)} more" if len(certain) > len(named) else ""
            return f"the GPU is also used by {', '.join(named)}{more}"
        if len(suspects) > ours:
            return (
                f"NVML lists {len(suspects)} processes on the GPU, and at most {ours} can be ours"
            )
        return None


def _unlisted(ours_now: OwnProcesses, listed: Sequence[Process]) -> int:
    """How many of ours may have a context, yet are not listed under a number of their own."""
    pids = {each.pid for each in listed}
    return sum(pids.isdisjoint(numbers) for numbers in ours_now.holders.values())


def _unaccounted(
    allocated: int | None, listed: Sequence[Process] | None, ours_now: OwnProcesses
) -> int | None:
    listed = listed or ()
    computing = [each for each in listed if each.kind != "graphics"]
    if allocated is None or len(computing) < len(ours_now.holders):
        return None
    if any(each.memory is None for each in listed):
        return None
    return max(allocated - sum(each.memory or 0 for each in listed), 0)


def _is_too_much(unaccounted: int, allocated: int, ours_now: OwnProcesses) -> bool:
    excess = unaccounted - _MOST_UNACCOUNTED - _OVERHEAD_SHARE * (allocated - unaccounted)
    return excess > 0 and not _HOST_USES_GPU_MEMORY and excess > managed_memory(ours_now)


def _may_draw(process: Process) -> bool:
    return process.memory is None or process.memory >= _LEAST_FOR_A_SCREEN


def _is_display_server(name: str) -> bool:
    return name == "X" or name.lower().startswith(_DISPLAY_SERVERS)


def _described(process: Process, name: str) -> str:
    if _is_display_server(name):
        title = f"the display server {name}"
    else:
        title = name or ("a graphics process" if process.kind == "graphics" else "a process")
    size = f", {process.memory // MIB} MiB" if process.memory else ""
    return f"{title} (PID {process.pid}{size})"
