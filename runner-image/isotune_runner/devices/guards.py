"""Evidence of other users of a device."""

from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cpu.guard import CpuGuard
from isotune_runner.devices.cuda.guard import NvidiaGuard
from isotune_runner.devices.guard import Guard
from isotune_runner.devices.unwatched import Unwatched


def guard_for(device: DeviceInfo) -> Guard:
    """Call it before the device is opened, so that the guard sees it without us."""
    if device.on_host:
        return CpuGuard(device.cores)
    if device.id.startswith(("GPU-", "MIG-")):
        return NvidiaGuard(device)
    return Unwatched(f"nothing checks for other users of {device.model}")


def guard_from_outside(device: DeviceInfo, parent: int) -> Guard:
    """For the runner's main process, when the candidate is all that `parent` starts.

    Call `before` while `parent` has started nothing, and `after` while it still lives.
    """
    return CpuGuard(device.cores, parent) if device.on_host else guard_for(device)
