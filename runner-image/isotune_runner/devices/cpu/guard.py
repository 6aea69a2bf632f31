"""The guard of a device that computes on the host's cores."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from isotune_runner.devices.cpu import run_queue
from isotune_runner.devices.cpu import telemetry as counters
from isotune_runner.devices.cpu.throttling import Throttling
from isotune_runner.devices.guard import Findings
from isotune_runner.processes import process_tree

# Shares of a stretch that may be lost: by our threads' waits, and by the cores' coarser times.
_TOLERATED, _TOLERATED_ROUGHLY = 0.01, 0.02
_LOOK_SECONDS, _SHORTEST_LOOK, _BUSY = 0.15, 0.02, 0.1


@dataclass(frozen=True)
class _Reading:
    at: float
    usage: counters.CpuUsage
    runner: float
    throttled: int


class CpuGuard:
    """Watches this process and its descendants, or else only the descendants of `head`."""

    stretch = 0.0

    def __init__(
        self, cores: Sequence[int], head: int | None = None, throttling: Throttling | None = None
    ) -> None:
        self._cores, self._head = tuple(cores), head or os.getpid()
        self._is_inside = self._head == os.getpid()
        self._grain = 0.0 if self._is_inside else 2 * counters.TICK
        self._throttling = throttling or Throttling()
        self._counts_waiting = counters.counts_waiting()
        runner = process_tree.runner() if self._is_inside else os.getpid()
        # It has cores of its own, unless every core is a device.
        self._runner = runner if runner and process_tree.cores(runner) <= set(cores) else None
        self.begin()

    def attach(self) -> None:
        pass

    def begin(self) -> None:
        self._members = process_tree.members(self._head)
        self._first_times = counters.core_times()
        self._start = self._read()
        self._window = self._start, self._first_times
        self._worst, self._throttled = 0.0, 0

    def before(self) -> None:
        self._start = self._read()

    def during(self) -> None:
        """The counters miss nothing between two readings."""

    def after(self) -> str | None:
        start, end = self._start, self._read()
        seconds, own = end.at - start.at, end.runner - start.runner
        # A command can't be run again for every line of it that the runner reads.
        excused = 0.0 if self._is_inside else own
        loss = run_queue.loss(start.usage, end.usage, seconds, len(self._cores), excused)
        allowed = _TOLERATED * seconds + self._grain
        if end.throttled > start.throttled and loss.unused > allowed:
            self._throttled += 1
            return "the cgroup's CPU limit stopped the candidate; raise the limit"
        if not self._counts_waiting:
            return None
        lost = loss.least
        if lost <= allowed < loss.most:
            lost = max(lost, self._taken_by_others(end, loss.most))
        self._worst = max(self._worst, share := min(1.0, lost / seconds))
        if lost <= allowed:
            return None
        who = "the runner itself" if lost - (own - excused) <= allowed else "another process"
        return f"{who} kept the candidate off {self._named()} for {share:.0%} of a sample"

    def look(self) -> str | None:
        """Asks for each core. Its load would not do: a stranger may move once we want the core."""
        if not self._counts_waiting:
            return None
        seconds = max(_SHORTEST_LOOK, _LOOK_SECONDS / len(self._cores))
        for core in self._cores:
            if self._share_denied(core, seconds) > _BUSY:
                # Twice, so that a passing process is not waited for.
                earlier = counters.users_of([core])
                if (share := self._share_denied(core, _LOOK_SECONDS)) > _BUSY:
                    return f"{self._busiest(core, earlier)} takes {share:.0%} of core {core}"
        return None

    def findings(self) -> Findings:
        evidence: dict[str, JsonValue] = {"throttledSamples": self._throttled}
        if self._counts_waiting:
            evidence["runQueueWait"] = round(self._worst, 4)
        if (load := self._load_elsewhere()) is not None:
            evidence["otherCoresLoad"] = round(load, 2)
        gaps = [self._throttling.unverified]
        if not self._counts_waiting:
            gaps.insert(0, "run-queue wait can't be seen, as this kernel keeps no schedstat")
        return Findings("; ".join(filter(None, gaps)), evidence)

    def _read(self) -> _Reading:
        if not self._is_inside or len(self._members) > 1 or process_tree.has_children():
            self._members = process_tree.members(self._head)
        runner = counters.process_time(self._runner) if self._runner else 0.0
        if self._runner and not self._is_inside:
            runner += counters.process_time(self._head)
        throttled, now = self._throttling.count(), time.monotonic()
        usage = counters.usage(self._members, without=None if self._is_inside else self._head)
        return _Reading(now, usage, runner, throttled)

    def _taken_by_others(self, now: _Reading, at_most: float) -> float:
        """Several of our threads ran, and left a gap: were the cores idle in it, or another's?

        Idle time is counted only in ticks, so the answer comes from a window of many stretches.
        """
        (since, earlier), times = self._window, counters.core_times()
        idle = stolen = 0.0
        for core in set(self._cores) & set(times) & set(earlier):
            idle += times[core].idle - earlier[core].idle
            stolen += times[core].stolen - earlier[core].stolen
        seconds = now.at - since.at
        if not idle and self._is_inside and at_most < counters.TICK:
            return at_most
        ours = now.usage.ran - since.usage.ran
        others = len(self._cores) * seconds - ours - idle - stolen - (now.runner - since.runner)
        others -= counters.TICK * len(self._cores) * bool(idle) + self._grain
        # What a stranger does while we sleep costs us nothing.
        harm = others * ours / (ours + idle) if ours > 0 else 0.0
        if harm <= _TOLERATED_ROUGHLY * seconds:
            return 0.0
        self._window = now, times
        return min(at_most, harm)

    def _share_denied(self, core: int, seconds: float) -> float:
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [core])
        try:
            before, waited = self._read(), counters.thread_times()[1]
            mine, end = time.thread_time(), time.monotonic() + seconds
            while time.monotonic() < end:
                pass
            waited, after = counters.thread_times()[1] - waited, self._read()
            mine = time.thread_time() - mine
        finally:
            os.sched_setaffinity(0, allowed)
        ours = after.usage.ran - before.usage.ran + after.runner - before.runner
        if self._is_inside or self._runner:
            ours -= mine
        if after.throttled > before.throttled:
            # Some kernels count the time stopped as waiting. Only a stranger's time is wanted.
            return 0.0
        return (waited - max(0.0, ours)) / (after.at - before.at)

    def _busiest(self, core: int, earlier: dict[tuple[int, str], float]) -> str:
        ours = {*self._members, os.getpid(), self._runner}
        used = {
            (pid, name): seconds - earlier[pid, name]
            for (pid, name), seconds in counters.users_of([core]).items()
            if pid not in ours and seconds > earlier.get((pid, name), seconds)
        }
        if not used:
            return "another process"  # In another container, or short-lived.
        pid, name = max(used, key=used.__getitem__)
        return f"{name} (pid {pid})"

    def _load_elsewhere(self) -> float | None:
        """The busy share of the other cores, our builders included. None if too brief to tell."""
        busy = idle = 0.0
        for core, now in counters.core_times().items():
            if core not in self._cores and (then := self._first_times.get(core)):
                busy, idle = busy + now.busy - then.busy, idle + now.idle - then.idle
        return busy / (busy + idle) if busy + idle > 0 else None

    def _named(self) -> str:
        return f"core{'s' * (len(self._cores) > 1)} {','.join(map(str, self._cores))}"
