"""What TVM is told of a device."""

from typing import Any

import tvm
from tvm.target import Target, codegen

from isotune_runner.devices.base import DeviceInfo

# On any NVIDIA GPU. Only dynamic shared memory can go beyond it.
CUDA_STATIC_SHARED_MEMORY = 48 * 1024


def target_for(device: DeviceInfo, fast_math: bool) -> Any:
    if device.kind == "cpu":
        return host_target(len(device.cores) or 1, fast_math)
    threads = device.max_threads_per_block
    description: dict[str, Any] = {
        "kind": device.kind,
        "max_num_threads": threads,
        "max_threads_per_block": threads,
        "max_shared_memory_per_block": device.max_shared_memory_per_block,
        # OpenCL promises no lockstep, and TVM drops the barriers within what it takes for a warp.
        "thread_warp_size": device.warp_size if device.kind == "cuda" else 1,
    }
    if device.kind == "cuda":
        # TVM's schedules use no instruction that needs the suffix.
        description["arch"] = device.architecture.removesuffix("a")
    return Target(description)


def capped(target: Any, limit: str, most: int) -> Any:
    """The same target, with one of its limits no higher than `most`."""
    return Target(dict(target.export()) | {limit: min(most, int(target.attrs[limit]))})


def host_target(cores: int = 1, fast_math: bool = False) -> Any:
    # A virtual machine may hide features that its processor's name implies, so list each one.
    features = tvm.get_global_func("tvm.codegen.llvm.GetHostCPUFeatures")()
    return Target(
        {
            "kind": "llvm",
            "mtriple": codegen.llvm_get_system_triple(),
            "mcpu": codegen.llvm_get_system_cpu(),
            "mattr": sorted(("+" if has else "-") + name for name, has in features.items()),
            "num-cores": cores,
            "fast-math": fast_math,
        }
    )


def lanes_of(target: Any) -> int:
    """How many float32 values a vector of that processor is taken to hold."""
    return 16 if "+avx512f" in [*target.attrs.get("mattr", ())] else 8
