"""isotune's side of the cubins benchmark: what a builder does once it has replayed a schedule."""

from functools import partial
from typing import Any
from unittest.mock import patch

from benchmarks.cubins_stages import Stages
from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.build.nvrtc import compile_cubin
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.workloads.tvm.scheduling import gpu_program, operators
from isotune_runner.workloads.tvm.scheduling.targets import target_for

H100 = DeviceInfo(
    "cuda",
    "H100",
    "H100",
    architecture="sm_90",
    max_threads_per_block=1024,
    max_shared_memory_per_block=227 * 1024,
    warp_size=32,
)


def main() -> None:
    import tvm  # Only after isotune has imported it, without PyTorch.

    stages = Stages()
    target = target_for(H100, fast_math=False)

    def nvrtc(source: str, architecture: str, options: list[str]) -> Any:
        options = [*options, stages.nvrtc_option]
        return stages.timed("NVRTC", compile_cubin, source, architecture, options)

    def build(computation: Any, function: Any) -> bytes:
        return gpu_program.build(computation, function, target, H100, fast_math=False).binary

    source = partial(stages.timed, "source", gpu_program._source)
    with patch.multiple(gpu_program, compile_cubin=nvrtc, _source=source):
        for schedule in stages.schedules:
            computation = operators.define(TvmWorkload.model_validate(schedule["spec"]))
            stages.build(build, computation, tvm.ir.load_json(schedule["function"]))
    stages.report()


if __name__ == "__main__":
    main()
