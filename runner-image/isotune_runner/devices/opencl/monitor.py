"""OpenCL tells nothing of a device's other users, so its vendor's monitor is used."""

from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cpu.monitor import HostMonitor
from isotune_runner.devices.cuda.monitor import NvidiaMonitor
from isotune_runner.devices.monitor import Monitor


def monitor(device: DeviceInfo) -> Monitor:
    if device.on_host:
        return HostMonitor(device)
    # The back end gives such an id to a GPU with a UUID, by which NVML may know it.
    return NvidiaMonitor(device) if device.id.startswith("GPU-") else Monitor(device)
