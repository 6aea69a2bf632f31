"""Every kind of workload, device and strategy. The schema and the runner both follow these tables.

An entry names its code, which is imported only where it is needed. The modules that the variable
`ISOTUNE_PLUGINS` lists, with commas between them, are imported first, and may add entries.
"""

import importlib
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal


@dataclass(frozen=True)
class WorkloadEntry:
    schema: str
    """Its `WorkloadModel`, as MODULE:NAME."""
    adapter: str
    """Its `WorkloadAdapter`, as MODULE:NAME."""
    description: str


@dataclass(frozen=True)
class DeviceEntry:
    package: str
    """Holds the modules `backend` and `monitor`."""
    is_host: bool = False
    """Whether programs are functions that the worker calls itself, so that a pod needs no GPU."""
    cache: Literal["cold", "warm"] | None = None
    """What an absent `measurement.cache` means, unless that differs from device to device."""
    counts_energy: bool = False
    compiles_on_load: bool = False
    """Whether a program is source, which only a worker can compile."""
    visibility_variable: str | None = None
    """Left empty, it hides all devices of this kind from a process."""
    compiler: str | None = None
    """The function that describes what compiles for it, as MODULE:NAME."""


@dataclass(frozen=True)
class StrategyEntry:
    module: str
    """Has `make(search: SearchSetting) -> Strategy`."""
    learns: bool = False
    """Whether it can use `search.warmStart`."""
    for_problems: str = "isotune_runner.search.each_problem"
    """Has `make(search: ProblemsSetting) -> Strategy`. This one runs `module`'s on each problem."""


WORKLOADS = {
    "tvm": WorkloadEntry(
        "isotune.schema.workloads.tvm:TvmWorkload",
        "isotune_runner.workloads.tvm.adapter:TvmAdapter",
        "A tensor computation, scheduled by TVM's MetaSchedule.",
    ),
    "kernel": WorkloadEntry(
        "isotune.schema.workloads.kernel:KernelWorkload",
        "isotune_runner.workloads.kernel.adapter:KernelAdapter",
        "A kernel in CUDA, OpenCL or C.",
    ),
    "python": WorkloadEntry(
        "isotune.schema.workloads.python:PythonWorkload",
        "isotune_runner.workloads.python.adapter:PythonAdapter",
        "A Python function: NumPy, PyTorch, Triton, CuPy.",
    ),
    "command": WorkloadEntry(
        "isotune.schema.workloads.command:CommandWorkload",
        "isotune_runner.workloads.command.adapter:CommandAdapter",
        "Any program.",
    ),
    "replay": WorkloadEntry(
        "isotune.schema.workloads.replay:ReplayWorkload",
        "isotune_runner.workloads.replay.executor:ReplayAdapter",
        "Recorded timings, in place of a device.",
    ),
}

# In the order in which `auto` prefers them.
DEVICES = {
    "cuda": DeviceEntry(
        "isotune_runner.devices.cuda",
        cache="cold",
        counts_energy=True,
        visibility_variable="CUDA_VISIBLE_DEVICES",
        compiler="isotune_runner.provenance.compilers:nvrtc",
    ),
    "opencl": DeviceEntry(
        "isotune_runner.devices.opencl",
        compiles_on_load=True,
        compiler="isotune_runner.provenance.compilers:opencl",
    ),
    "cpu": DeviceEntry(
        "isotune_runner.devices.cpu",
        is_host=True,
        cache="warm",
        compiler="isotune_runner.provenance.compilers:host",
    ),
}
USUAL_DEVICE, HOST_DEVICE = "cuda", "cpu"
"""What `auto` means in a cluster, and on a machine with no GPU."""

# Those that search `spec.space`. A workload that makes its own space may bring its own strategy.
STRATEGIES = {
    "model": StrategyEntry(
        "isotune_runner.search.model", learns=True, for_problems="isotune_runner.search.joint_model"
    ),
    "random": StrategyEntry("isotune_runner.search.random"),
    "grid": StrategyEntry("isotune_runner.search.grid"),
}


def is_host(kind: str) -> bool:
    """False too of `auto`, and of a recording."""
    return kind in DEVICES and DEVICES[kind].is_host


for _plugin in filter(None, os.environ.get("ISOTUNE_PLUGINS", "").split(",")):
    importlib.import_module(_plugin.strip())

if TYPE_CHECKING:
    DeviceKind = str
else:
    DeviceKind = Literal[*DEVICES]
