"""Gives each runner a device, and the cores on which it does everything else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from isotune.protocol.subcommands import DeviceAllocation
from isotune_runner.devices import host
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import Unavailable
from isotune_runner.processes.cpu_affinity import PausableProcessesAndLedger
from isotune_runner.processes.fork_server import CpuPlacement
from isotune_runner.processes.pauses import PausableProcesses

# Beyond this, memory grows and the search must choose too far ahead of its results.
MOST_BUILDERS = 32


@dataclass(frozen=True)
class Assignment:
    device: DeviceInfo
    spare: tuple[int, ...]
    """Cores that belong to no device."""
    quota: float
    """The runner's CPU time, in cores, that of a device on the host included."""
    gate: int | None = None

    def pausable(self) -> PausableProcesses:
        return PausableProcesses() if self.gate is None else PausableProcessesAndLedger(self.gate)

    def placements(self, pausable: PausableProcesses) -> list[CpuPlacement]:
        """One for each builder, the least disturbed first."""
        whole, own = max(1, math.floor(self.quota)), self.device.cores
        free = [CpuPlacement(self.spare)] * min(len(self.spare), whole - len(own))
        borrowed = [CpuPlacement(own, pausable)] * min(len(own), whole)
        return (free + borrowed)[:MOST_BUILDERS]


def allocated(allocation: DeviceAllocation) -> Assignment:
    device = TypeAdapter(DeviceInfo).validate_json(allocation.device.details)
    if device.on_host:
        device = _on_cores(device, tuple(allocation.cores))
    return Assignment(device, tuple(allocation.spare), allocation.quota, allocation.gate)


def for_pod(
    found: Sequence[DeviceInfo], cores: int, turn: int, node: str, quota: float
) -> Assignment:
    """Runners on one node can't see each other, so they take its cores in `turn`."""
    allowed = host.allowed_cores()
    if found[0].on_host:
        groups = _groups(allowed, cores)
        device = _on_cores(found[0], groups[turn % len(groups)], node)
        return Assignment(device, tuple(c for c in allowed if c not in device.cores), quota)
    if (count := sum(not each.on_host for each in found)) > 1:
        raise Unavailable(
            f"this pod was given one GPU but sees {count}, so it can't tell which is its own; "
            "check that its image does not set NVIDIA_VISIBLE_DEVICES=all"
        )
    return Assignment(found[0], allowed, quota)


def _groups(cores: Sequence[int], size: int) -> list[tuple[int, ...]]:
    if size > len(cores):
        raise Unavailable(f"device.cores is {size}, but there are only {len(cores)}; lower it")
    starts = range(len(cores) % size, len(cores), size)
    return [tuple(cores[start : start + size]) for start in starts]


def _on_cores(device: DeviceInfo, cores: tuple[int, ...], node: str | None = None) -> DeviceInfo:
    return replace(device, cores=cores, id=host.device_id(cores, node))
