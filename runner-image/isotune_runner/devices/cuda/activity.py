"""Who else has run kernels on a GPU, from NVML's utilization samples.

An unknown PID in them shows little. It may be the host's number for a process of ours, or belong
to one that has died, as an earlier worker or a command that has ended. So only a PID that outlasts
the samples' lag counts, and only if there are more of those than we have processes to explain.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from isotune_runner.devices.cuda.nvml import UtilizationSample
from isotune_runner.devices.cuda.own_processes import OwnProcesses
from isotune_runner.devices.cuda.process_monitor import GpuUsers

LAG = 1.5
"""Seconds for which work that has ended may still show, with a margin. NVIDIA says up to one."""


@dataclass(frozen=True)
class _FirstSeen:
    when: float
    taken: float
    we_had_no_context: bool


class ActivityTracker:
    """Times are in seconds since 1970, as in the samples."""

    def __init__(self, now: float) -> None:
        self._first: dict[int, _FirstSeen] = {}
        self._unsampled: dict[int, float] = {}
        """When each holder was last alive, unless a sample has borne one of its own numbers."""
        self._sampled: set[int] = set()
        self._alone_since = now

    def judge(
        self, samples: Sequence[UtilizationSample], users: GpuUsers, now: float
    ) -> str | None:
        ours_now, proxies = users.ours_now, users.proxies
        latest: dict[int, UtilizationSample] = {
            each.pid: each for each in sorted(samples, key=lambda each: each.taken)
        }
        self._note_holders(latest.keys(), ours_now, now)
        unknown = [
            each
            for pid, each in latest.items()
            if pid not in ours_now.numbers and pid not in proxies
        ]
        for each in unknown:
            self._first.setdefault(each.pid, _FirstSeen(now, each.taken, not ours_now.holders))

        def outlasts(each: UtilizationSample, *moments: float) -> bool:
            return each.taken > max(moments) + LAG

        first = self._first
        # By the driver's clock too, which may be ahead of ours.
        lasting = [e for e in unknown if outlasts(e, first[e.pid].when, first[e.pid].taken)]
        if certain := [each for each in lasting if first[each.pid].we_had_no_context]:
            return _at_work(certain, users)
        # Nothing of ours has died lately, so these need not be seen twice.
        lasting += [
            each
            for each in unknown
            if each not in lasting and each.taken <= now and outlasts(each, self._alone_since)
        ]
        since = min((first[each.pid].when for each in lasting), default=now)
        ours = sum(alive >= since for alive in self._unsampled.values())
        if len(lasting) <= ours:
            return None
        if not ours:
            return _at_work(lasting, users)
        return f"{len(lasting)} processes ran kernels on the GPU, and at most {ours} can be ours"

    def _note_holders(self, sampled: Collection[int], ours_now: OwnProcesses, now: float) -> None:
        if not ours_now.alone:
            self._alone_since = now
        for pid, numbers in ours_now.holders.items():
            if pid in self._sampled or not numbers.isdisjoint(sampled):
                self._sampled.add(pid)
                self._unsampled.pop(pid, None)
            else:
                self._unsampled[pid] = now


def _at_work(samples: Sequence[UtilizationSample], users: GpuUsers) -> str:
    busiest = max(samples, key=lambda each: each.utilization)
    who = users.bystanders.get(busiest.pid, f"another process (PID {busiest.pid})")
    return f"{who} kept the GPU {busiest.utilization}% busy"
