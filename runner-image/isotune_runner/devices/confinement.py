"""What a user's code may see of the machine: its own device, and nothing of the ledger."""

import math
import os

from isotune.schema.names import LEDGER_VARIABLE, TOKEN_FILE_VARIABLE
from isotune.schema.registry import DEVICES
from isotune_runner.devices import monitor_of
from isotune_runner.devices.assignment import Assignment
from isotune_runner.processes.fork_server import CpuPlacement

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def placement(assignment: Assignment) -> CpuPlacement:
    return CpuPlacement(assignment.device.cores or assignment.spare)


def hidden_devices() -> dict[str, str]:
    """The variables that keep a process off every GPU."""
    return {each.visibility_variable: "" for each in DEVICES.values() if each.visibility_variable}


def environment(assignment: Assignment) -> dict[str, str]:
    device, private = assignment.device, (LEDGER_VARIABLE, TOKEN_FILE_VARIABLE)
    inherited = {name: value for name, value in os.environ.items() if name not in private}
    # Unbuffered, so that a metric arrives when it is printed and last words survive a crash.
    defaults = {"PYTHONUNBUFFERED": "1"}
    if not any(name in inherited for name in _THREAD_COUNTS):
        # Libraries size their pools by the machine. They all heed this one, which a user's code
        # can then still override with any of the others.
        cores = len(device.cores) or min(len(assignment.spare), math.floor(assignment.quota))
        defaults["OMP_NUM_THREADS"] = str(max(1, cores))
    return defaults | inherited | hidden_devices() | monitor_of(device).variables()
