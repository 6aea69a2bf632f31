"""Whether an NVIDIA GPU is whole. Time-slicing can't be seen from here."""

import os

from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda.nvml import Reading


def sharing(device: DeviceInfo, reading: Reading) -> str | None:
    """What it is, if it is not whole."""
    if reading.mig or device.id.startswith("MIG-"):
        return "a MIG slice"
    if reading.vgpu:
        return "a vGPU"
    return "shared through MPS" if is_under_mps(device, reading) else None


def is_under_mps(device: DeviceInfo, reading: Reading) -> bool:
    # OpenCL does not go through MPS.
    by_variable = device.kind == "cuda" and os.environ.get("CUDA_MPS_PIPE_DIRECTORY")
    has_clients = any(each.kind == "mps" for each in reading.processes or ())
    return bool(device.mps or by_variable or reading.mps_server or has_clients)
