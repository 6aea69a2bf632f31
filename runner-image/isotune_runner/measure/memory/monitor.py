"""Kills a candidate that nears a memory limit, before the kernel kills the whole pod for it."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from isotune_runner.measure.memory.host import HostMemory, MemoryLimit
from isotune_runner.processes import process_tree

_MIB = 2**20
_LEAST_MARGIN, _MOST_MARGIN = 64 * _MIB, 1024 * _MIB
# In bytes a second. The watch looks again before this rate could use up what is left.
_FASTEST_GROWTH = 16 * 2**30
_SHORTEST_NAP, _LONGEST_NAP = 0.002, 0.1
_ADVICE = "give the runner more in runner.resources.limits.memory, or rule this configuration out"


@dataclass(eq=False)
class MonitoredProcess:
    """A watched process, with all that it starts."""

    pid: int
    kills_before: int
    killed_because: str | None = None


class MemoryWatch:
    """It runs in a thread, so that a busy event loop can't make it late."""

    def __init__(self, host: HostMemory) -> None:
        self._host = host
        self._monitored: list[MonitoredProcess] = []
        self._lock = threading.Lock()
        self._idle = threading.Event()
        self._left_at_start = {room.limit: room.left for room in host.rooms()}

    def spare(self) -> int | None:
        """How many more bytes could be used before it would kill. None if no limit is known."""
        return min((room.left - self._margin(room) for room in self._host.rooms()), default=None)

    @contextlib.contextmanager
    def over(self, pid: int) -> Iterator[MonitoredProcess]:
        # If the kernel acts first and picks one process, let it be the candidate's.
        with contextlib.suppress(OSError):
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
        monitored = MonitoredProcess(pid, self._host.kills())
        with self._lock:
            if not self._monitored:
                self._idle = threading.Event()
                threading.Thread(target=self._poll, args=(self._idle,), daemon=True).start()
            self._monitored.append(monitored)
        try:
            yield monitored
        finally:
            with self._lock:
                self._monitored.remove(monitored)
                if not self._monitored:
                    self._idle.set()

    def explain(self, monitored: MonitoredProcess) -> str | None:
        """Why a process that has failed did so, if it was for want of memory."""
        if not monitored.killed_because and self._host.kills() > monitored.kills_before:
            return f"the kernel killed a process for want of memory; {_ADVICE}"
        return monitored.killed_because

    def _margin(self, room: MemoryLimit) -> int:
        usual = min(max(room.limit // 10, _LEAST_MARGIN), _MOST_MARGIN)
        # Where little was left to begin with, a modest candidate must still be able to run.
        return min(usual, self._left_at_start.get(room.limit, room.limit) // 2)

    def _poll(self, idle: threading.Event) -> None:
        nap = 0.0
        while not idle.wait(nap):
            nap = _LONGEST_NAP
            for room in self._host.rooms():
                spare = room.left - self._margin(room)
                nap = min(nap, max(spare / _FASTEST_GROWTH, _SHORTEST_NAP))
                if spare < 0:
                    self._kill_largest(room)

    def _kill_largest(self, room: MemoryLimit) -> None:
        with self._lock:
            living = [monitored for monitored in self._monitored if not monitored.killed_because]
            # A killed process takes a moment to give its memory back, which may be enough.
            waiting = len(living) < len(self._monitored) and room.left > self._margin(room) // 2
            if waiting or not living:
                return
            sizes = {
                monitored: process_tree.resident(process_tree.members(monitored.pid))
                for monitored in living
            }
            largest = max(sizes, key=sizes.__getitem__)
            largest.killed_because = (
                f"killed near {room.name} of {room.limit // _MIB} MiB, holding "
                f"{sizes[largest] // _MIB} MiB; {_ADVICE}"
            )
            process_tree.kill(largest.pid)
