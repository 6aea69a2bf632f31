"""A scheduled function as a cubin or as OpenCL source, with its launches."""

import math
import os
from collections.abc import Sequence
from typing import Any

import tvm
from tvm import tirx
from tvm.tirx.build import codegen_build

from isotune.schema.trial import Outcome
from isotune_runner.build.nvrtc import compile_cubin, version
from isotune_runner.build.program import Launch, Program
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda.limits import LARGEST_BLOCK, LARGEST_GRID
from isotune_runner.errors import CandidateError
from isotune_runner.workloads.tvm.scheduling import cuda_source, gpu_lowering, launches, stale_loads
from isotune_runner.workloads.tvm.scheduling.computation import Computation, nodes
from isotune_runner.workloads.tvm.scheduling.targets import CUDA_STATIC_SHARED_MEMORY

# TVM leaves unused variables about, and the warnings would bury an error. Nor do its kernels use
# textures or the device runtime, whose declarations --minimal spares NVRTC.
_NVRTC_OPTIONS = ("--disable-warnings",)
_FIRST_WITH_MINIMAL = (12, 4)
# NVRTC finds common subexpressions again by itself, and TVM is slow to in unrolled code.
_LEFT_TO_NVRTC = {"tirx.disable_cse_tir": True}


def build(
    computation: Computation, function: Any, target: Any, device: DeviceInfo, fast_math: bool
) -> Program:
    return build_all([(computation, function)], target, device, fast_math)[0]


def build_all(
    scheduled: Sequence[tuple[Computation, Any]], target: Any, device: DeviceInfo, fast_math: bool
) -> list[Program]:
    """A program for each function. All have one binary."""
    every, read = dict[Any, Any](), []
    for computation, function in scheduled:
        host, kernels = _lower(function, computation.name, target)
        calls, scratch = launches.read(host, [each.name for each in computation.parameters])
        for launch in calls:
            _check_limits(launch, _static_shared_memory(kernels[launch.kernel]), device)
        every |= dict(kernels.functions_items())
        read.append((calls, scratch))
    kernels, is_opencl = tvm.IRModule(every), device.kind == "opencl"
    options = ("-cl-fast-relaxed-math",) if fast_math and is_opencl else ()
    if is_opencl:
        binary = _source(kernels, target).encode()
    else:
        flags = [*_NVRTC_OPTIONS, *(["--use_fast_math"] if fast_math else [])]
        flags += ["--minimal"] if version() >= _FIRST_WITH_MINIMAL else []
        source = cuda_source.repair(_source(stale_loads.prevent(kernels), target))
        binary = compile_cubin(source, device.architecture, flags)
    return [Program(binary, calls, scratch, options) for calls, scratch in read]


def _lower(function: Any, name: str, target: Any) -> tuple[Any, Any]:
    """Returns the host function, while its launches can still be read, and the kernels."""
    skipped = _LEFT_TO_NVRTC if target.kind.name == "cuda" else {}
    host, module = gpu_lowering.lower(function, name, target, skipped)
    _, _, finish_kernels = tirx.get_tir_pipeline("s_tir")
    kernels = tirx.transform.Filter(lambda each: "tirx.kernel_launch_params" in each.attrs)(module)
    return host, finish_kernels()(kernels)


def _source(kernels: Any, target: Any) -> str:
    # Where it finds a driver, TVM would otherwise compile the source too, with fast math, and
    # ask the GPU for its architecture.
    os.environ["TVM_COMPILE_FORCE_FALLBACK"] = "1"
    return str(codegen_build(kernels, target).inspect_source())


def _static_shared_memory(kernel: Any) -> int:
    buffers = (each.buffer for each in nodes(kernel.body, tirx.AllocBuffer))
    return sum(launches.size_in_bytes(each) for each in buffers if each.scope() == "shared")


def _check_limits(launch: Launch, static: int, device: DeviceInfo) -> None:
    shared = static + launch.shared_memory
    needs = [
        (math.prod(launch.block), device.max_threads_per_block, "threads in a block"),
        (shared, device.max_shared_memory_per_block, "bytes of shared memory"),
    ]
    if device.kind == "cuda":
        needs.append((static, CUDA_STATIC_SHARED_MEMORY, "bytes of static shared memory"))
        for index, axis in enumerate("xyz"):
            needs.append((launch.grid[index], LARGEST_GRID[index], f"blocks along {axis}"))
            needs.append((launch.block[index], LARGEST_BLOCK[index], f"threads along {axis}"))
    for needed, limit, what in needs:
        if needed > limit:
            raise CandidateError(
                Outcome.BUILD_FAILED,
                f"{launch.kernel} needs {needed} {what}, but {device.model} allows {limit}",
            )
