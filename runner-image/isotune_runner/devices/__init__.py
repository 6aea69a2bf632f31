"""Back ends that run programs. Importing one opens no context and starts no thread.

A kind of device is a package with the modules `backend` and `monitor`, and an entry in
`isotune.schema.registry`.
"""

import importlib
from typing import cast

from isotune.schema.registry import DEVICES, DeviceKind
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.devices.guard import Guard
from isotune_runner.devices.monitor import Monitor


def backend(kind: DeviceKind) -> Backend:
    """The module that drives this kind. If its extra is missing, its `discover` says so."""
    return cast(Backend, importlib.import_module(f"{DEVICES[kind].package}.backend"))


def monitor_of(device: DeviceInfo) -> Monitor:
    module = importlib.import_module(f"{device.traits.package}.monitor")
    return cast(Monitor, module.monitor(device))


def guard_for(device: DeviceInfo) -> Guard:
    return monitor_of(device).guard()
